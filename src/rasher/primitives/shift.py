"""Reverse, Rotate and the shifts."""

from typing import Annotated

from cython import NULL, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.pending import DEFERRED_SIZE
from rasher.fusion.sources import Source, offered, shifted, write_shifted, written
from rasher.kernels.kinds import BIT
from rasher.primitives.arguments import AXES, as_array, axis_numbers, with_axis
from rasher.primitives.select import permuted_cells
from rasher.primitives.short import (
    MODERATE,
    SHORT,
    bits_in,
    cells_at,
    copy_short,
    gather_short,
    is_moderate,
    is_short,
    kind_in,
    length_in,
    list_like,
    major_size,
    small_integer,
    spread_short,
)
from rasher.primitives.strided import PERMUTED, rearranged, reversals, strides_of
from rasher.runtime.bits import copy_bits
from rasher.runtime.c import BLANK, Bytes, Ints, Word, Words, attempt, fabs, u64
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.runtime.split import PART, THREADED
from rasher.values.accelerator import offer, offloading
from rasher.values.array import (
    Array,
    cell_size,
    fill_of,
    fresh_like,
    is_array,
    new_like,
    peek,
    same_lengths,
    set_fill,
    take,
    wrap,
)
from rasher.values.elements import converted, copy, new_from, place_of, spread, to_array
from rasher.values.fills import fill_value, shared_fill
from rasher.values.function import FUNCTION, Primitive, add_shortcut, call_primitive, named, register
from rasher.values.storage import BOXED, common_kind, kind_of
from rasher.values.words import NOTHING, UNSET, at, is_number, is_object, keep, lend, to_float


@no_gc
@final
@cclass
class _Reversed(Source):
    @cfunc
    @nogil
    def write(self, out: Bytes, start: int, count: int) -> None:
        words: Annotated[pointer[u64], PART // 64 + 1] = BLANK
        first = self.x.size - start - count
        if self.kind != BIT:
            reversals[self.kind].run(out, NULL, place_of(self.x.data, self.kind, first), count, 1)
            return
        for done in range(0, count, PART):
            end, length = first + count - done, min(PART, count - done)
            low, high = (end - length) >> 6, (end + 63) >> 6
            reversals[BIT].run(words, NULL, self.x.data + 8 * low, high - low, 1)
            copy_bits(out, done, cast(Bytes, words), -end & 63, length)


@cfunc
def _backwards(x: Array) -> Source:
    source: _Reversed = _Reversed.__new__(_Reversed)
    source.kind, source.x = x.kind, x
    return source


@cfunc
def reversed_along(x: Array, axis: int) -> Array:
    strides: Annotated[Ints, AXES] = BLANK
    if x.size == 0 or x.shape[axis] == 1:
        return x
    if is_short(lend(x)):
        return cast(Array, take(_turn_short(NOTHING, lend(x))))
    if x.shape[axis] == x.size > SHORT and (x.kind == BIT or (x.kind != BOXED and x.size >= THREADED)):
        return written(_backwards(x), x.rank, x.shape, 0, NULL)
    result = new_from(x, 0, NULL, 0)
    if x.shape[axis] == x.size and BIT < x.kind < BOXED:
        reversals[x.kind].run(result.data, NULL, x.data, x.size, 1)
        return result
    if x.kind == BIT and axis == x.rank - 1 and x.shape[axis] > SHORT:
        # Reversing everything also reverses the order of the rows, and that is undone by runs.
        x = written(_backwards(x), x.rank, x.shape, 0, NULL)
        length = x.shape[axis]
        for row in range(x.size // length):
            copy_bits(result.data, row * length + poll(), x.data, x.size - (row + 1) * length, length)
        return result
    strides_of(x.shape, x.rank, strides)
    strides[axis] = -strides[axis]
    return rearranged(result, x, (1 - x.shape[axis]) * strides[axis], strides)


@cfunc
def reverse(x: object) -> object:
    return reversed_along(with_axis(x, "𝕩"), 0)


@cfunc
def _slide_short_cells(x: Array, frame: int, offset: int, padding: Word) -> Array | None:
    """As `shifted`, by a permutation, if the cells are many and short and the padding is usual."""
    places: Annotated[Ints, 64] = BLANK
    period = cell_size(x, frame)
    if period > SHORT or x.size < max(PERMUTED, 8 * period):
        return None
    if padding != UNSET and padding != fill_of(x):
        return None
    for index in range(period):
        place = index + offset
        places[index] = place if 0 <= place < period else place - period if padding == UNSET else -1
    return permuted_cells(places, period, x, frame, x.rank - frame, x.shape + frame)


@cfunc
def rotated_along(x: Array, axis: int, amount: int) -> Array:
    if x.size == 0 or amount % x.shape[axis] == 0:
        return x
    period = cell_size(x, axis)
    offset = (amount % x.shape[axis] + x.shape[axis]) % x.shape[axis] * cell_size(x, axis + 1)
    if x.kind != BOXED and (period < x.size or x.size >= DEFERRED_SIZE):
        short = _slide_short_cells(x, axis, offset, UNSET)
        return (
            written(shifted(x, period, offset, UNSET), x.rank, x.shape, 0, NULL) if short is None else short
        )
    result = new_from(x, 0, NULL, 0)
    for turn in range(x.size // period):
        row = turn * period
        copy(result, row, x, row + offset, period - offset)
        copy(result, row + period - offset, x, row, offset)
    return result


@cfunc
def _rotate_by(w: object, x: Array, direction: int) -> Array:
    amounts: Annotated[Ints, AXES] = BLANK
    count = axis_numbers(w, amounts)
    if count > x.rank:
        raise Refusal("𝕩 must have an axis for each element of 𝕨")
    for axis in range(count):
        x = rotated_along(x, axis, direction * amounts[axis])
    return x


@cfunc
def rotate(w: object, x: object) -> object:
    return _rotate_by(w, to_array(x), 1)


@cfunc
def undo_rotate(w: object, x: object) -> object:
    return _rotate_by(w, as_array(x, "𝕩"), -1)


@cfunc
def _shift(w: object, x: object, before: bool) -> Array:
    """Shift cells in, or with no `w` one cell of fills."""
    array = with_axis(x, "𝕩")
    if w is None:
        if array.size == 0:
            return array
        count = cell_size(array, 1)
        result = new_from(array, 0, NULL, 0)
        fill = fill_value(array)
        spread(result, 0 if before else array.size - count, count, peek(fill))
    else:
        entering = to_array(w)
        extra = entering.rank - array.rank + 1
        if (
            extra < 0
            or extra > 1
            or not same_lengths(entering.shape + extra, array.shape + 1, array.rank - 1)
        ):
            raise Refusal("𝕨 must be a major cell of 𝕩, or an array of such cells")
        count = min(entering.size, array.size)
        if count == 0:
            return array
        result = new_like(common_kind(entering.kind, array.kind), array)
        set_fill(result, shared_fill(fill_of(array), fill_of(entering)))
        copy(
            result,
            0 if before else array.size - count,
            entering,
            0 if before else entering.size - count,
            count,
        )
    copy(result, count if before else 0, array, 0 if before else count, array.size - count)
    return result


@cfunc
def nudge(x: object) -> object:
    return _shift(None, x, True)


@cfunc
def nudge_back(x: object) -> object:
    return _shift(None, x, False)


@cfunc
def shift_before(w: object, x: object) -> object:
    return _shift(w, x, True)


@cfunc
def shift_after(w: object, x: object) -> object:
    return _shift(w, x, False)


@cfunc
def slide(glyph: int, w: Word, x: Array, frame: int) -> Word:
    """A shift or rotation by an atom or Nothing, of each cell of a flat array, or else UNSET.

    The result is deferred if it is large, so that a stencil reads the argument where it lies.
    """
    if x.kind == BOXED or x.size == 0 or frame >= x.rank:
        return UNSET
    period, step = cell_size(x, frame), cell_size(x, frame + 1)
    padding: Word = UNSET
    if glyph == ord("⌽"):
        if not (is_number(w) and fabs(to_float(w)) < 2.0**31 and to_float(w) == cast(int, to_float(w))):
            return UNSET
        step *= (cast(int, to_float(w)) % x.shape[frame] + x.shape[frame]) % x.shape[frame]
    else:
        padding = fill_of(x) if w == NOTHING else w
        kind = x.kind if w == NOTHING else common_kind(x.kind, kind_of(w))
        if kind == BOXED or (w != NOTHING and frame != x.rank - 1):
            return UNSET
        x = converted(x, kind)
        step = -step if glyph == ord("»") else step
    short = _slide_short_cells(x, frame, step, padding)
    if short is not None:
        return wrap(short)
    if x.size > MODERATE:
        return offered(shifted(x, period, step, padding), x.size, x.rank, x.shape, 0, NULL)
    result = fresh_like(x.kind, lend(x))
    write_shifted(cast(Array, at(result)).data, x, period, step, padding, 0, x.size)
    return result


@cfunc
@inline
def _reverse_short(x: Word) -> Word:
    size, kind = cast(Array, at(x)).size, kind_in(x)
    if size > (SHORT if kind == BIT else MODERATE):
        return UNSET
    result = list_like(x, size)
    out, data = cast(Array, at(result)).data, cast(Array, at(x)).data
    if kind == BOXED:
        for index in range(size):
            cast(Words, out)[index] = keep(cast(Words, data)[size - 1 - index])
    else:
        reversals[kind].run(out, NULL, data, 1 if kind == BIT else size, 1)
        if kind == BIT:
            cast(Words, out)[0] >>= 64 - size
    return result


@cfunc
def _turn_short(w: Word, x: Word) -> Word:
    places: Annotated[Ints, 8] = BLANK
    length, amount = length_in(x), small_integer(w)
    if length <= 0 or not 0 < cast(Array, at(x)).size <= MODERATE:
        return UNSET
    if w == NOTHING:
        if cast(Array, at(x)).rank == 1:
            return _reverse_short(x)
        for index in range(length if length <= 8 else 0):
            places[index] = length - 1 - index
        return cells_at(x, places, length) if length <= 8 else UNSET
    if not -length <= amount <= length:
        return UNSET
    size, kind = cast(Array, at(x)).size, kind_in(x)
    offset = (amount + length if amount < 0 else amount) * major_size(x)
    result = fresh_like(kind, x)
    set_fill(cast(Array, at(result)), fill_of(cast(Array, at(x))))
    if size <= 8:
        for index in range(size):
            places[index] = index + offset - (size if index + offset >= size else 0)
        gather_short(cast(Array, at(result)).data, cast(Array, at(x)).data, kind, places, size)
    else:
        copy_short(result, 0, x, offset, size - offset)
        copy_short(result, size - offset, x, 0, offset)
    return result


@cfunc
@inline
def _shift_short(w: Word, x: Word, before: bool) -> Word:
    if not is_moderate(x) or is_object(w) or (w != NOTHING and cast(Array, at(x)).rank > 1):
        return UNSET
    size, step = cast(Array, at(x)).size, major_size(x)
    kind: int = kind_in(x) if w == NOTHING else common_kind(kind_in(x), kind_of(w))
    if kind == BOXED or (kind != kind_in(x) and size > SHORT):
        return UNSET
    result: Word = fresh_like(kind, x)
    if kind == BIT and size <= 64 and step == 1:
        entering: u64 = w != NOTHING and to_float(w) != 0
        bits: u64 = bits_in(x) << 1 | entering if before else bits_in(x) >> 1 | entering << (size - 1)
        cast(Words, cast(Array, at(result)).data)[0] = bits
        return result
    copy_short(result, step if before else 0, x, 0 if before else step, size - step)
    spread_short(
        result, 0 if before else size - step, step, fill_of(cast(Array, at(x))) if w == NOTHING else w
    )
    return result


@cfunc
def _shift_short_before(w: Word, x: Word) -> Word:
    return _shift_short(w, x, True)


@cfunc
def _shift_short_after(w: Word, x: Word) -> Word:
    return _shift_short(w, x, False)


@final
@cclass
class _Sliding(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if is_array(x) and cast(Array, at(x)).size >= DEFERRED_SIZE and (w == NOTHING or is_number(w)):
            return attempt(_slide_large(self, w, x))
        return attempt(call_primitive(self, w, x))


@cfunc
def _slide_large(function: Primitive, w: Word, x: Word) -> Word:
    if offloading and (taken := offer(0, lend(function), UNSET, UNSET, w, x)):
        return taken
    array = take(x)
    return slide(function.glyph, w, cast(Array, array), 0) or call_primitive(function, w, wrap(array))


register("⌽", named("⌽", _Sliding(), reverse, rotate), FUNCTION)
register("»", named("»", _Sliding(), nudge, shift_before), FUNCTION)
register("«", named("«", _Sliding(), nudge_back, shift_after), FUNCTION)
add_shortcut("⌽", _turn_short)
add_shortcut("»", _shift_short_before)
add_shortcut("«", _shift_short_after)
