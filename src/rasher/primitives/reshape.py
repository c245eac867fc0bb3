"""Deshape, Reshape and Range."""

from typing import Annotated

from cython import NULL, address, cast, cclass, cfunc, final, inline

from rasher.fusion.pending import DEFERRED_SIZE
from rasher.fusion.sources import count_up, counting, cycled, written
from rasher.kernels.kinds import BIT, C8, F64, I8, I32
from rasher.primitives.arguments import AXES, as_list, natural
from rasher.primitives.jobs import BLOCK
from rasher.primitives.short import (
    MODERATE,
    SHORT,
    copy_short,
    flat_rank,
    kind_in,
    length_in,
    list_size,
    quick_run,
    short_list,
    small_integer,
    spread_short,
)
from rasher.runtime.c import BLANK, Bytes, Ints, Kernel, Word, Words, attempt
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.runtime.split import THREADED
from rasher.runtime.table import family
from rasher.values.array import (
    LIKE_FIRST,
    MAX_RANK,
    Array,
    checked_size,
    element,
    fill_of,
    fresh,
    integer_at,
    is_array,
    is_deferred,
    new_array,
    new_list,
    peek,
    set_fill,
    wrap,
)
from rasher.values.elements import copy, copy_flat, enclosed, new_from, reshaped, run_of, spread
from rasher.values.fills import fill_value
from rasher.values.function import (
    FUNCTION,
    Primitive,
    add_shortcut,
    apply_primitive,
    glyph_of,
    named,
    register,
)
from rasher.values.storage import (
    BOXED,
    DEFERRED,
    data_bytes,
    element_bits,
    integer_kind,
    kind_of,
    put_integer,
)
from rasher.values.words import NOTHING, UNSET, at, is_number, is_object, is_unique, keep, lend, passed_on

_fill_words: Kernel = family("fill")[F64].run


@cfunc
def ravel(x: Array) -> Array:
    return x if x.rank == 1 else reshaped(x, 1, address(x.size))


@cfunc
def deshape(x: object) -> object:
    return ravel(cast(Array, x)) if type(x) is Array else enclosed(peek(x), 1)


@cfunc
def repeat_to(x: Array, rank: int, shape: Ints) -> Array:
    """The elements of `x`, as many times over as a shape needs."""
    size = checked_size(rank, shape, 0, shape)
    if size <= x.size:
        return reshaped(x, rank, shape)
    if x.size == 0:
        raise Refusal("𝕩 is empty, so the result must be too")
    if size <= (SHORT if x.kind == BOXED else MODERATE):
        result = new_from(x, rank, shape, x.rank)
        cycled_short(lend(result), lend(x))
        return result
    if x.kind != BOXED and x.size > 1:
        if x.size < BLOCK and size > 8 * THREADED:
            # With a long period, most blocks are one copy.
            length = 64 * x.size * (1 + MODERATE // (128 * x.size))
            x = repeat_to(x, 1, address(length))
        return written(cycled(x), rank, shape, 0, shape)
    result = new_from(x, rank, shape, x.rank)
    if x.size == 1:
        spread(result, 0, size, element(x, 0))
        return result
    for turn in range((size + x.size - 1) // x.size):
        poll()
        start = turn * x.size
        copy(result, start, x, 0, min(x.size, size - start))
    return result


@cfunc
def reshape(w: object, x: object) -> object:
    shape: Annotated[Ints, AXES] = BLANK
    source = cast(Array, x) if type(x) is Array else enclosed(peek(x), 0)
    lengths = cast(Array, w) if type(w) is Array else enclosed(peek(w), 0)
    if lengths.rank > 1 or lengths.size > MAX_RANK:
        raise Refusal(f"𝕨 must have rank 0 or 1, and no more than {MAX_RANK} elements")
    computed: int = -1
    for axis in range(lengths.size):
        if is_object(element(lengths, axis)) and computed < 0:
            computed, shape[axis] = axis, 1
        else:
            shape[axis] = natural(element(lengths, axis), "each length in 𝕨")
    if computed < 0:
        return repeat_to(source, lengths.size, shape)
    code = glyph_of(element(lengths, computed))
    if code != ord("∘") and code != ord("⌊") and code != ord("⌽") and code != ord("↑"):
        raise Refusal("each length in 𝕨 must be a natural number, or for one of them ∘, ⌊, ⌽ or ↑")
    others = checked_size(lengths.size, shape, 0, shape)
    if others == 0:
        raise Refusal("a length cannot be computed when another is 0")
    uneven: bool = source.size % others != 0
    if uneven and code == ord("∘"):
        raise Refusal("the lengths in 𝕨 must divide the number of elements exactly")
    shape[computed] = source.size // others + (uneven and code != ord("⌊"))
    if not uneven or code != ord("↑"):
        return repeat_to(source, lengths.size, shape)
    fill = fill_value(source)
    result = new_array(source.kind, lengths.size, shape)
    copy(result, 0, source, 0, source.size)
    spread(result, source.size, result.size - source.size, peek(fill))
    set_fill(result, fill_of(source))
    return result


@cfunc
def counted(rank: int, shape: Ints) -> Array:
    """The numbers from 0, under a shape."""
    size = checked_size(rank, shape, 0, shape)
    if size >= DEFERRED_SIZE:
        return written(counting(size), rank, shape, 0, shape)
    result = new_array(max(I8, integer_kind(0, size - 1)), rank, shape)
    count_up(result.data, result.kind, 0, size)
    return result


@cfunc
def index_range(x: object) -> object:
    shape: Annotated[Ints, AXES] = BLANK
    index: Annotated[Ints, AXES] = BLANK
    if type(x) is not Array:
        shape[0] = natural(peek(x), "𝕩")
        return counted(1, shape)
    lengths = as_list(x, "𝕩, if an array,")
    if lengths.size > MAX_RANK:
        raise Refusal(f"𝕩 must not have more than {MAX_RANK} elements")
    rank = lengths.size
    longest: int = 0
    for axis in range(rank):
        shape[axis], index[axis] = natural(element(lengths, axis), "each element of 𝕩"), 0
        longest = max(longest, shape[axis])
    result = new_array(BOXED, rank, shape)
    kind = max(I8, integer_kind(0, longest))
    for place in range(result.size):
        poll()
        cast(Words, result.data)[place] = entry = short_list(kind, rank)
        for axis in range(rank):
            put_integer(cast(Array, at(entry)).data, kind, axis, index[axis])
        for axis in range(rank - 1, -1, -1):
            index[axis] += 1
            if index[axis] < shape[axis]:
                break
            index[axis] = 0
    result.fill = LIKE_FIRST if result.size else wrap(lengths)
    return result


@cfunc
def _table_short(w: Word, x: Word) -> Word:
    rows: int
    columns: int
    if kind_in(w) <= I32:
        rows, columns = integer_at(cast(Array, at(w)), 0), integer_at(cast(Array, at(w)), 1)
    else:
        code, columns = (
            glyph_of(element(cast(Array, at(w)), 0)),
            small_integer(element(cast(Array, at(w)), 1)),
        )
        if columns <= 0 or not is_array(x) or chr(code) not in "∘⌊⌽↑":
            return UNSET
        rows = cast(Array, at(x)).size // columns
        if code != ord("⌊") and rows * columns != cast(Array, at(x)).size:
            return UNSET
    result = _reshaped_short(x, rows * columns, 2) if rows > 0 and columns > 0 else UNSET
    if result != UNSET:
        cast(Array, at(result)).shape[0], cast(Array, at(result)).shape[1] = rows, columns
    return result


@cfunc
@inline
def _reshaped_short(x: Word, size: int, rank: int) -> Word:
    """An array of at least one element, whose shape above rank 1 is not set."""
    result: Word
    if not is_object(x):
        if size > MODERATE:
            return UNSET
        result = fresh(kind_of(x), rank, size)
        spread_short(result, 0, size, x)
        return result
    if not is_array(x) or kind_in(x) == DEFERRED or cast(Array, at(x)).size == 0:
        return UNSET
    if size <= cast(Array, at(x)).size:
        return run_of(x, 0, size, rank)
    if size > MODERATE or (kind_in(x) == BOXED and size > SHORT):
        return UNSET
    result = fresh(kind_in(x), rank, size)
    set_fill(cast(Array, at(result)), fill_of(cast(Array, at(x))))
    return cycled_short(result, x)


# A bit times an atom, as in `mask⥊¨values`, is empty as often as not.
_NO_NUMBERS: Array = new_list(BIT, 0)
_NO_CHARACTERS: Array = new_list(C8, 0)


@cfunc
def _reshape_short(w: Word, x: Word) -> Word:
    if w == NOTHING:
        if is_array(x) and cast(Array, at(x)).rank == 1:
            return keep(x)
        if length_in(x) >= 0:
            return run_of(x, 0, cast(Array, at(x)).size, 1)
        if not (is_deferred(x) and is_unique(x)):
            return UNSET
        # Nothing else sees its shape, and its term works on elements alone, so a chain goes on.
        cast(Array, at(x)).rank, cast(Array, at(x)).shape = 1, address(cast(Array, at(x)).size)
        return keep(x)
    if list_size(w) == 2:
        return attempt(_table_short(w, x))
    size = small_integer(element(cast(Array, at(w)), 0) if list_size(w) == 1 else w)
    if size > 0:
        return _reshaped_short(x, size, 1)
    if size == 0 and not is_object(x):
        return keep(lend(_NO_NUMBERS if is_number(x) else _NO_CHARACTERS))
    return run_of(x, 0, 0, 1) if size == 0 and length_in(x) >= 0 else UNSET


@cfunc
def cycled_short(result: Word, x: Word) -> Word:
    """Fill a new array of moderate size with the elements of another of its kind, over and over."""
    size, kind = cast(Array, at(result)).size, kind_in(x)
    done = min(size, cast(Array, at(x)).size)
    bits = done * element_bits(kind)
    if bits <= 64 and bits & (bits - 1) == 0 and kind != BOXED and size > 16:
        pattern: Word = 0
        copy_flat(cast(Bytes, address(pattern)), 0, cast(Array, at(x)).data, 0, done, kind)
        while bits < 64:
            pattern, bits = pattern | pattern << bits, 2 * bits
        # A block is whole words.
        _fill_words(
            cast(Array, at(result)).data, NULL, address(pattern), (data_bytes(kind, size) + 7) >> 3, 0
        )
        return result
    copy_short(result, 0, x, 0, done)
    while done < size:
        copy_short(result, done, result, 0, min(done, size - done))
        done += done
    return result


@final
@cclass
class _Reshaping(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        rank = flat_rank(x)
        if rank == 1 and w == NOTHING:
            return x
        if rank >= 0:
            size: int = cast(Array, at(x)).size if w == NOTHING else small_integer(w)
            if 0 < size <= cast(Array, at(x)).size and (result := quick_run(x, 0, size, 1)):
                return passed_on(result, x, UNSET)
        return attempt(apply_primitive(self, w, x))


register("⥊", named("⥊", _Reshaping(), deshape, reshape), FUNCTION)
add_shortcut("⥊", _reshape_short)
