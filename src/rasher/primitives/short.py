"""Tools for shortcuts: the paths for short arrays, on which deciding what to do costs more than doing it."""

from typing import Final

from cython import address, cast, cfunc, inline, nogil, pointer

from rasher.fusion.pending import DEFERRED_SIZE
from rasher.kernels.kinds import BIT
from rasher.runtime.bits import copy_bits, low_mask, read_bits, write_bits
from rasher.runtime.c import Bytes, Ints, Word, Words, i32, u16, u32, u64, unlikely
from rasher.values.accelerator import offloading
from rasher.values.array import (
    BORROWED,
    Array,
    cell_size,
    element,
    fill_of,
    fresh,
    fresh_like,
    has_block,
    is_array,
    new_block,
    put,
    set_fill,
    wrap,
)
from rasher.values.capacity import is_small_slice
from rasher.values.elements import (
    COPIED_BYTES,
    copied,
    copy,
    fill_flat,
    move_bytes,
    new_from,
    place_of,
    run_of,
    view_of,
)
from rasher.values.storage import BOXED, DEFERRED, data_bytes, integer_in, put_word, width_shift
from rasher.values.words import UNSET, at, is_number, keep, to_float

# The most cells that a shortcut takes or gives, so that their positions fit the stack and their bits a word.
SHORT: Final[int] = 64
# The most elements that a shortcut copies as a run. More would be shared among threads, or deferred.
MODERATE: Final[int] = DEFERRED_SIZE - 1
# What `small_integer` gives for anything else. It is further from zero than any axis is long.
NOT_SMALL: Final[int] = -(1 << 54)


@cfunc
@inline
@nogil
def list_size(word: Word) -> int:
    """The length of a list whose elements are at hand, or else ¯1."""
    if is_array(word) and cast(Array, at(word)).rank == 1 and cast(Array, at(word)).kind != DEFERRED:
        return cast(Array, at(word)).size
    return -1


@cfunc
@inline
@nogil
def is_short(word: Word) -> bool:
    """Whether a word is a list of 1 to SHORT elements."""
    return cast(u64, list_size(word) - 1) < SHORT


@cfunc
@inline
@nogil
def kind_in(word: Word) -> int:
    return cast(Array, at(word)).kind


@cfunc
@inline
@nogil
def bits_in(word: Word) -> u64:
    """The elements of a short list of bits."""
    return cast(Words, cast(Array, at(word)).data)[0] & low_mask(cast(Array, at(word)).size)


@cfunc
@inline
@nogil
def small_integer(word: Word) -> int:
    whole: i32 = cast(i32, to_float(word))
    return whole if is_number(word) and whole == to_float(word) else NOT_SMALL


@cfunc
@inline
def short_list(kind: int, size: int) -> Word:
    return fresh(kind, 1, size)


@cfunc
@inline
def list_like(x: Word, size: int) -> Word:
    """As `short_list`, with the kind and fill of an array."""
    result: Word = short_list(kind_in(x), size)
    if kind_in(x) == BOXED:
        cast(Array, at(result)).fill = keep(fill_of(cast(Array, at(x))))
    return result


@cfunc
@inline
def with_length(x: Word, result: Word, length: int) -> Word:
    """Give a new array the major cell shape of `x`."""
    axis: int
    if cast(Array, at(x)).rank > 1:
        cast(Array, at(result)).shape[0] = length
        for axis in range(1, cast(Array, at(x)).rank):
            cast(Array, at(result)).shape[axis] = cast(Array, at(x)).shape[axis]
    return result


@cfunc
@inline
@nogil
def major_size(x: Word) -> int:
    """The elements in a major cell."""
    rank: int = cast(Array, at(x)).rank
    return 1 if rank == 1 else cast(Array, at(x)).shape[1] if rank == 2 else cell_size(cast(Array, at(x)), 1)


@cfunc
@inline
def cells_within(x: Word, start: int, count: int) -> Word:
    """Consecutive major cells."""
    size: int = major_size(x)
    return with_length(x, run_of(x, start * size, count * size, cast(Array, at(x)).rank), count)


@cfunc
@inline
def list_of_bits(bits: u64, size: int) -> Word:
    result: Word = short_list(BIT, size)
    cast(Words, cast(Array, at(result)).data)[0] = bits
    return result


@cfunc
@inline
@nogil
def copy_short(target: Word, place: int, x: Word, start: int, count: int) -> None:
    """As `copy`, on one thread. It is slow for many elements of another kind."""
    kind: int = kind_in(target)
    out: Bytes = cast(Array, at(target)).data
    data: Bytes = cast(Array, at(x)).data
    index: int
    if kind != kind_in(x):
        for index in range(count):
            put_word(out, kind, place + index, keep(element(cast(Array, at(x)), start + index)))
    elif kind == BOXED:
        for index in range(count):
            cast(Words, out)[place + index] = keep(cast(Words, data)[start + index])
    elif kind != BIT:
        move_bytes(place_of(out, kind, place), place_of(data, kind, start), count << width_shift(kind))
    elif count > 64:
        copy_bits(out, place, data, start, count)
    elif count:
        write_bits(out, place, count, read_bits(data, start, count))


@cfunc
@inline
def copy_array(x: Word, kind: int) -> Word:
    """A copy of the borrowed `x` in a `kind` that holds its elements."""
    if kind != cast(Array, at(x)).kind or cast(Array, at(x)).size > MODERATE:
        return wrap(copied(cast(Array, at(x)), kind))
    result: Word = fresh_like(kind, x)
    copy_short(result, 0, x, 0, cast(Array, at(x)).size)
    set_fill(cast(Array, at(result)), fill_of(cast(Array, at(x))))
    return result


@cfunc
@nogil
def gather_short(out: Bytes, data: Bytes, kind: int, places: Ints, count: int) -> None:
    """Copy the elements at up to SHORT places, to elements not yet set."""
    bits: u64 = 0
    if kind == BOXED:
        for index in range(count):
            cast(Words, out)[index] = keep(cast(Words, data)[places[index]])
    elif kind == BIT:
        for index in range(count):
            bits |= cast(u64, integer_in(data, BIT, places[index])) << index
        cast(Words, out)[0] = bits
    elif width_shift(kind) == 0:
        for index in range(count):
            out[index] = data[places[index]]
    elif width_shift(kind) == 1:
        for index in range(count):
            cast(pointer[u16], out)[index] = cast(pointer[u16], data)[places[index]]
    elif width_shift(kind) == 2:
        for index in range(count):
            cast(pointer[u32], out)[index] = cast(pointer[u32], data)[places[index]]
    else:
        for index in range(count):
            cast(Words, out)[index] = cast(Words, data)[places[index]]


@cfunc
def cells_at(x: Word, places: Ints, count: int) -> Word:
    """The major cells at up to SHORT places, which are in bounds."""
    result: Word
    if cast(Array, at(x)).rank == 1:
        result = list_like(x, count)
        if count:
            gather_short(cast(Array, at(result)).data, cast(Array, at(x)).data, kind_in(x), places, count)
        return result
    size = major_size(x)
    if size > MODERATE:
        return wrap(_long_cells_at(cast(Array, at(x)), places, count, size))
    result = with_length(x, fresh(kind_in(x), cast(Array, at(x)).rank, count * size), count)
    set_fill(cast(Array, at(result)), fill_of(cast(Array, at(x))))
    for index in range(count):
        copy_short(result, index * size, x, places[index] * size, size)
    return result


@cfunc
def _long_cells_at(x: Array, places: Ints, count: int, size: int) -> Array:
    result = new_from(x, 1, address(count), 1)
    for index in range(count):
        copy(result, index * size, x, places[index] * size, size)
    return result


@cfunc
@inline
@nogil
def length_in(word: Word) -> int:
    """The number of major cells of an array whose elements are at hand, or else ¯1."""
    if is_array(word) and cast(Array, at(word)).rank and kind_in(word) != DEFERRED:
        return cast(Array, at(word)).shape[0]
    return -1


@cfunc
@inline
@nogil
def is_moderate(word: Word) -> bool:
    """Whether a word is a flat array with an axis and 1 to MODERATE elements."""
    if not is_array(word) or kind_in(word) >= BOXED:
        return False
    return cast(u64, cast(Array, at(word)).size - 1) < MODERATE and cast(Array, at(word)).rank != 0


@cfunc
@inline
@nogil
def spread_short(target: Word, place: int, count: int, atom: Word) -> None:
    """As `spread`, for a flat array and on one thread."""
    if count == 1:
        put(cast(Array, at(target)), place, atom)
    else:
        fill_flat(cast(Array, at(target)).data, place, count, kind_in(target), atom)


@cfunc
@inline
@nogil
def flat_rank(word: Word) -> int:
    """The rank of a flat array that `quick_run` can take, or else ¯1."""
    if is_array(word) and kind_in(word) < BOXED and cast(Array, at(word)).storage != BORROWED:
        return -1 if unlikely(offloading) else cast(Array, at(word)).rank
    return -1


@cfunc
@inline
def quick_run(x: Word, start: int, size: int, rank: int) -> Word:
    """As `run_of`, if that takes no call, and otherwise UNSET."""
    kind: int = kind_in(x)
    room: int = data_bytes(kind, size)
    result: Word
    if room > COPIED_BYTES:
        if (kind == BIT and start & 63) or is_small_slice(x, room) or not has_block(rank, 0):
            return UNSET
        return view_of(x, start, size, rank)
    if not 0 < room <= (8 if kind == BIT else 64) or not has_block(rank, room):
        return UNSET
    result = new_block(kind, rank, size, room)
    if kind == BIT:
        cast(Words, cast(Array, at(result)).data)[0] = read_bits(cast(Array, at(x)).data, start, size)
    else:
        move_bytes(cast(Array, at(result)).data, place_of(cast(Array, at(x)).data, kind, start), room)
    return result


@cfunc
@inline
def quick_table(x: Word, start: int, rows: int, columns: int) -> Word:
    result: Word = quick_run(x, start, rows * columns, 2)
    if result != UNSET:
        cast(Array, at(result)).shape[0], cast(Array, at(result)).shape[1] = rows, columns
    return result
