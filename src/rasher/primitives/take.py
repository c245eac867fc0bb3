"""Take, Drop, Prefixes and Suffixes. A result that is a run of the argument is a view of it."""

from typing import Annotated

from cython import NULL, address, cast, cclass, cfunc, final, inline, nogil

from rasher.kernels.kinds import BIT, I8
from rasher.primitives.arguments import AXES, axis_numbers, with_axis
from rasher.primitives.jobs import as_bits
from rasher.primitives.resizing import finish_slice, truncate_array
from rasher.primitives.short import (
    MODERATE,
    NOT_SMALL,
    cells_within,
    copy_short,
    flat_rank,
    kind_in,
    length_in,
    major_size,
    quick_run,
    quick_table,
    small_integer,
    spread_short,
    with_length,
)
from rasher.primitives.strided import LONG_BIT_RUN, copy_strided, rearranged, strides_of
from rasher.runtime.c import BLANK, Ints, Word, Words, attempt, magnitude, unlikely
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, array_of, cell_size, element, fill_of, fresh, new_list, peek, put, wrap
from rasher.values.capacity import get_copy_count, unwrap_view
from rasher.values.elements import copied, copy, new_from, sliced, spread, to_array
from rasher.values.fills import fill_value
from rasher.values.function import FUNCTION, Primitive, add_shortcut, apply_primitive, named, register
from rasher.values.storage import BOXED
from rasher.values.transactions import newest_transaction
from rasher.values.words import UNSET, at, failed_holding, has_failed, is_unique, keep, lend, passed_on


@cfunc
def cells_from(x: Array, start: int, count: int) -> Array:
    """A run of major cells."""
    if count == x.shape[0]:
        return x
    return array_of(cells_within(lend(x), start, count))


@cfunc
def _with_rank(x: Array, rank: int) -> Array:
    """Add leading axes of length 1 if there are too few."""
    shape: Annotated[Ints, AXES] = BLANK
    if rank <= x.rank:
        return x
    for axis in range(rank - x.rank):
        shape[axis] = 1
    return sliced(x, 0, rank - x.rank, shape, x.rank, x.shape)


@cfunc
def _take_major(x: Array, amount: int) -> Array:
    count = magnitude(amount)
    if count <= x.shape[0]:
        return cells_from(x, x.shape[0] - count if amount < 0 else 0, count)
    result = new_from(x, 1, address(count), 1)
    padding = result.size - x.size
    if padding:
        fill = fill_value(x)
        spread(result, 0 if amount < 0 else x.size, padding, peek(fill))
    copy(result, padding if amount < 0 else 0, x, 0, x.size)
    return result


@cfunc
def take_axes(x: Array, amounts: Ints, count: int) -> Array:
    """Take along the first `count` axes, which `x` has."""
    shape: Annotated[Ints, AXES] = BLANK
    kept: Annotated[Ints, AXES] = BLANK
    own: Annotated[Ints, AXES] = BLANK
    strides: Annotated[Ints, AXES] = BLANK
    while count > 1 and magnitude(amounts[count - 1]) == x.shape[count - 1]:
        count -= 1
    if count <= 1:
        return _take_major(x, amounts[0]) if count else x
    for axis in range(count):
        shape[axis] = magnitude(amounts[axis])
    result = new_from(x, count, shape, count)
    strides_of(result.shape, result.rank, own)
    strides_of(x.shape, x.rank, strides)
    offset: int = 0
    start: int = 0
    padded: bool = False
    for axis in range(x.rank):
        kept[axis] = min(result.shape[axis], x.shape[axis])
        padded = padded or kept[axis] < result.shape[axis]
        if axis < count and amounts[axis] < 0:
            offset += (result.shape[axis] - kept[axis]) * own[axis]
            start += (x.shape[axis] - kept[axis]) * strides[axis]
    if not padded:
        return rearranged(result, x, start, strides)
    if x.kind == BIT and x.size > 64 and kept[count - 1] * cell_size(x, count) < LONG_BIT_RUN:
        return as_bits(take_axes(copied(x, I8), amounts, count))
    if result.kind != BOXED:
        spread(result, 0, result.size, fill_of(x))
    copy_strided(result, offset, own, x, start, strides, kept, x.rank)
    if result.kind == BOXED:
        fill = fill_value(x)
        for index in range(result.size):
            if element(result, index) == UNSET:
                put(result, index, wrap(fill))
    return result


@cfunc
def take(w: object, x: object) -> object:
    amounts: Annotated[Ints, AXES] = BLANK
    count = axis_numbers(w, amounts)
    return take_axes(_with_rank(to_array(x), count), amounts, count)


@cfunc
@inline
@nogil
def complement(amount: int, length: int) -> int:
    """The amount to take that dropping this one leaves."""
    return max(0, length + amount) if amount < 0 else min(0, amount - length)


@cfunc
def drop(w: object, x: object) -> object:
    amounts: Annotated[Ints, AXES] = BLANK
    count = axis_numbers(w, amounts)
    array = _with_rank(to_array(x), count)
    for axis in range(count):
        amounts[axis] = complement(amounts[axis], array.shape[axis])
    return take_axes(array, amounts, count)


@cfunc
def _affixes(x: Array, from_start: bool) -> Array:
    length = x.shape[0]
    result = new_list(BOXED, length + 1)
    for index in range(length + 1):
        poll()
        count: int = index if from_start else length - index
        cast(Words, result.data)[index] = cells_within(lend(x), 0 if from_start else index, count)
    result.fill = keep(element(result, 0 if from_start else length))
    return result


@cfunc
def prefixes(x: object) -> object:
    return _affixes(with_axis(x, "𝕩"), True)


@cfunc
def suffixes(x: object) -> object:
    return _affixes(with_axis(x, "𝕩"), False)


@cfunc
@inline
def _run_of(x: Word, amount: int) -> Word:
    """Take along the first axis. Only a flat result of moderate size is padded."""
    length, count = cast(Array, at(x)).shape[0], magnitude(amount)
    if count == length:
        return keep(x)
    if count < length:
        return cells_within(x, length - count if amount < 0 else 0, count)
    return attempt(_padded(x, amount))


@cfunc
def _padded(x: Word, amount: int) -> Word:
    own, count = cast(Array, at(x)).size, magnitude(amount)
    if (
        kind_in(x) == BOXED
        or own > MODERATE
        or not 0 < major_size(x) <= MODERATE
        or count * major_size(x) > MODERATE
    ):
        return UNSET
    padding = count * major_size(x) - own
    result = with_length(x, fresh(kind_in(x), cast(Array, at(x)).rank, own + padding), count)
    spread_short(result, 0 if amount < 0 else own, padding, fill_of(cast(Array, at(x))))
    copy_short(result, padding if amount < 0 else 0, x, 0, own)
    return result


@cfunc
def _take_short(w: Word, x: Word) -> Word:
    return UNSET if length_in(x) < 0 or small_integer(w) == NOT_SMALL else _run_of(x, small_integer(w))


@cfunc
def _drop_short(w: Word, x: Word) -> Word:
    length, amount = length_in(x), small_integer(w)
    if magnitude(amount) <= length and amount != 0:
        return cells_within(x, max(0, amount), length - magnitude(amount))
    return UNSET if length < 0 or amount == NOT_SMALL else _run_of(x, complement(amount, length))


@final
@cclass
class _Taking(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        amount = _get_partial_amount(self.glyph, w, x)
        if amount == 0:
            return attempt(apply_primitive(self, w, x))
        if amount > 0 and (is_unique(x) or unlikely(newest_transaction != NULL)):
            is_truncated = attempt(truncate_array(x, amount))
            if is_truncated != UNSET:
                return failed_holding(x, UNSET) if has_failed(is_truncated) else x
        rank = flat_rank(x)
        if 1 <= rank <= 2:
            start, count = cast(Array, at(x)).shape[0] + amount if amount < 0 else 0, magnitude(amount)
            if rank == 1:
                result = quick_run(x, start, count, 1)
            else:
                result = quick_table(x, start * major_size(x), count, major_size(x))
            if result != UNSET:
                return passed_on(result, x, UNSET)
        # Only a result that keeps most of `x` continues its sequence of copies.
        copy_count: int = get_copy_count(x) if 2 * magnitude(amount) > cast(Array, at(x)).shape[0] else 0
        return attempt(finish_slice(apply_primitive(self, w, x), copy_count))

    @cfunc
    def update(self, place: Words, other: Word, on_left: bool) -> Word:
        amount: int = 0 if on_left else _get_partial_amount(self.glyph, other, place[0])
        if amount <= 0:
            return UNSET
        unwrap_view(place)
        return attempt(truncate_array(place[0], amount))


@cfunc
@inline
@nogil
def _get_partial_amount(glyph: int, w: Word, x: Word) -> int:
    """The amount to take, if `w` is a number that keeps some but not all major cells of `x`; else 0."""
    length, amount = length_in(x), small_integer(w)
    if not 0 < magnitude(amount) < length:
        return 0
    return complement(amount, length) if glyph == ord("↓") else amount


register("↑", named("↑", _Taking(), prefixes, take), FUNCTION)
register("↓", named("↓", _Taking(), suffixes, drop), FUNCTION)
add_shortcut("↑", _take_short)
add_shortcut("↓", _drop_short)
