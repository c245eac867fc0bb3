"""Moving elements between arrays, and changing the kind that stores them."""

from typing import Annotated, Final

from cython import NULL, address, cast, cfunc, inline, nogil, pointer

from rasher.kernels.kinds import BIT, C8, F64, FLAT_KINDS, I8, I16, I32
from rasher.runtime.bits import copy_bits, fill_bits, read_bits, shift_words
from rasher.runtime.c import (
    BLANK,
    Bytes,
    Entry,
    Floats,
    Ints,
    Raw,
    Word,
    Words,
    attempt,
    i8,
    i32,
    incref,
    memcpy,
    u8,
    u64,
    unlikely,
)
from rasher.runtime.safepoint import STRETCH, poll, poll_at
from rasher.runtime.split import THREADED, THREADED_BYTES, run_kernel
from rasher.runtime.table import family
from rasher.values.array import (
    BORROWED,
    LIKE_FIRST,
    VIEW,
    Array,
    array_of,
    checked_size,
    element,
    fill_of,
    fresh,
    new_block,
    new_framed,
    new_like,
    new_ranked,
    pass_loan,
    peek,
    put,
    set_fill,
    set_shape,
    take,
    wrap,
)
from rasher.values.capacity import get_copy_count, get_owner, is_small_slice, set_copy_count
from rasher.values.storage import (
    BOXED,
    common_kind,
    data_bytes,
    element_bits,
    integer_kind,
    kind_of,
    put_word,
    width_shift,
)
from rasher.values.words import (
    ONE,
    UNSET,
    ZERO,
    at,
    character,
    is_character,
    is_number,
    is_object,
    keep,
    lend,
    to_code,
    to_float,
)

# A slice of no more bytes than this is copied: that is as quick as a view, and pins no large array.
COPIED_BYTES: Final[int] = 128
# A flat slice of up to this many bytes of a much larger array is always copied.
_MAX_UNCHARGED_BYTES: Final[int] = 1024
# A boxed array up to this size is squeezed where it lies, which saves a block and wastes little.
_SQUEEZED_IN_PLACE: Final[int] = 32

conversions: pointer[Entry] = family("convert")
_fills: pointer[Entry] = family("fill")


@cfunc
@inline
@nogil
def place_of(data: Bytes, kind: int, index: int) -> Bytes:
    """The address of an element. For bits, `index` is a multiple of 8."""
    return data + (index >> 3 if kind == BIT else index << width_shift(kind))


@cfunc
@inline
@nogil
def convert(target: Bytes, kind: int, source: Bytes, source_kind: int, count: int) -> int:
    """Convert flat elements, characters by their code points. Nonzero if one does not fit."""
    return conversions[source_kind * FLAT_KINDS + kind].run(target, NULL, source, count, 0)


@cfunc
def convert_on_threads(target: Bytes, kind: int, source: Bytes, source_kind: int, count: int) -> int:
    kernel = conversions[source_kind * FLAT_KINDS + kind].run
    return run_kernel(
        kernel, target, element_bits(kind), NULL, 0, source, element_bits(source_kind), count, 0
    )


@cfunc
@inline
@nogil
def move_bytes(target: Bytes, source: Bytes, size: int) -> None:
    """As `memcpy`, but a few bytes take two moves, which may overlap, and no call."""
    if size > 64:
        memcpy(target, source, size)
    elif size > 32:
        memcpy(target, source, 32)
        memcpy(target + size - 32, source + size - 32, 32)
    elif size >= 16:
        memcpy(target, source, 16)
        memcpy(target + size - 16, source + size - 16, 16)
    elif size >= 8:
        memcpy(target, source, 8)
        memcpy(target + size - 8, source + size - 8, 8)
    elif size >= 4:
        memcpy(target, source, 4)
        memcpy(target + size - 4, source + size - 4, 4)
    elif size:
        target[0], target[size >> 1], target[size - 1] = source[0], source[size >> 1], source[size - 1]


@cfunc
@nogil
def copy_flat(target: Bytes, at: int, source: Bytes, start: int, count: int, kind: int) -> None:
    if kind == BIT:
        copy_bits(target, at, source, start, count)
    else:
        shift = width_shift(kind)
        move_bytes(target + (at << shift), source + (start << shift), count << shift)


@cfunc
def _copy_bits_on_threads(target: Bytes, at: int, source: Bytes, start: int, count: int) -> int:
    head = -at & 63
    words, first = (count - head) >> 6, start + head
    out, done = target + ((at + head) >> 3), head + 64 * words
    copy_bits(target, at, source, start, head)
    if first & 7:
        run_kernel(shift_words, out, 64, NULL, 0, source + 8 * (first >> 6), 64, words, first & 63)
    else:
        convert_on_threads(out, I32, source + (first >> 3), I32, 2 * words)
    copy_bits(target, at + done, source, start + done, count - done)
    return 0


@cfunc
def copy(target: Array, at: int, source: Array, start: int, count: int) -> int:
    """Copy to elements not yet set. The target's kind must hold them."""
    kind: int = target.kind
    if kind == source.kind and kind != BOXED and count < (64 if kind == BIT else 8) * THREADED:
        copy_flat(target.data, at, source.data, start, count, kind)
    elif kind == BIT == source.kind:
        _copy_bits_on_threads(target.data, at, source.data, start, count)
    elif count > STRETCH and BOXED in (kind, source.kind):
        for done in range(0, count, STRETCH):
            copy(target, at + done + poll(), source, start + done, min(STRETCH, count - done))
    elif kind == BOXED == source.kind:
        words, out = cast(Words, source.data) + start, cast(Words, target.data) + at
        for index in range(count):
            out[index] = keep(words[index])
    elif source.kind == BOXED and (
        kind != BIT or (at & 63 == 0 and (count & 63 == 0 or at + count == target.size))
    ):
        pack_words(place_of(target.data, kind, at), kind, cast(Words, source.data) + start, count)
    elif kind == BOXED or kind == BIT or count < 4:
        for index in range(count):
            put(target, at + index, element(source, start + index))
    else:
        head = min(count, -start & 7) if source.kind == BIT else 0
        for index in range(head):
            put(target, at + index, element(source, start + index))
        into, out_of = (
            place_of(target.data, kind, at + head),
            place_of(source.data, source.kind, start + head),
        )
        convert_on_threads(into, kind, out_of, source.kind, count - head)
    return 0


@cfunc
@nogil
def fill_flat(target: Bytes, at: int, count: int, kind: int, word: Word) -> None:
    if kind == BIT:
        fill_bits(target, at, count, to_float(word) != 0)
        return
    pattern: Word = 0
    put_word(cast(Bytes, address(pattern)), kind, 0, word)
    _fills[kind].run(place_of(target, kind, at), NULL, address(pattern), count, 0)


@cfunc
def spread(target: Array, at: int, count: int, word: Word) -> int:
    """Give elements not yet set one borrowed value, which their kind must hold."""
    kind: int = target.kind
    pattern: Word = 0
    if kind == BOXED or count == 1:
        for index in range(count):
            poll_at(index)
            put(target, at + index, keep(word))
    elif count < (8 * THREADED_BYTES if kind == BIT else THREADED):
        fill_flat(target.data, at, count, kind, word)
    elif kind == BIT:
        head, pattern = -at & 63, -cast(u64, to_float(word) != 0)
        words = (count - head) >> 6
        fill_flat(target.data, at, head, BIT, word)
        run_kernel(
            _fills[I16].run, target.data + ((at + head) >> 3), 16, NULL, 0, address(pattern), 0, 4 * words, 0
        )
        fill_flat(target.data, at + head + 64 * words, (count - head) & 63, BIT, word)
    else:
        put_word(cast(Bytes, address(pattern)), kind, 0, word)
        start = place_of(target.data, kind, at)
        run_kernel(_fills[kind].run, start, element_bits(kind), NULL, 0, address(pattern), 0, count, 0)
    return 0


@cfunc
def copied(x: Array, kind: int) -> Array:
    """A new array of the same elements, in a kind that holds them."""
    result = new_like(kind, x)
    copy(result, 0, x, 0, x.size)
    set_fill(result, fill_of(x))
    return result


@cfunc
@inline
def converted(x: Array, kind: int) -> Array:
    return x if x.kind == kind else copied(x, kind)


@cfunc
def recast(x: Array, kind: int) -> Array | None:
    """A flat array in another flat kind, characters by their code points; None if it does not fit."""
    trial: Annotated[Words, 64] = BLANK
    # A short trial settles most failures at once, before a block is taken that would push idle ones out.
    if x.size > 256 and convert(cast(Bytes, trial), kind, x.data, x.kind, 64):
        return None
    result = new_like(kind, x)
    return None if convert_on_threads(result.data, kind, x.data, x.kind, x.size) else result


@cfunc
def narrowest(x: Array) -> Array:
    """The same elements in the narrowest kind."""
    if x.kind == BOXED:
        return flattened(x)
    for kind in range(BIT if x.kind <= F64 else C8, x.kind):
        result = recast(x, kind)
        if result is not None:
            return result
    return x


@cfunc
def as_integers(x: Array) -> Array | None:
    """The same elements in an integer kind other than BIT, or None if they are not all i32."""
    if x.size == 0:
        return new_like(I8, x)
    if x.kind == BOXED:
        x = flattened(x)
    if x.kind == BIT:
        return copied(x, I8)
    return x if x.kind <= I32 else recast(x, I32) if x.kind == F64 else None


@cfunc
@nogil
def kind_of_words(words: Words, count: int) -> int:
    """The narrowest kind for one or more values."""
    bits: int = 0
    reach: int = 0
    if is_character(words[0]):
        for index in range(count):
            if not is_character(words[index]):
                return BOXED
            bits |= to_code(words[index])
        return kind_of(character(bits))
    for index in range(count):
        if not is_number(words[index]):
            return BOXED
        whole: i32 = cast(i32, to_float(words[index]))
        bits |= whole
        reach |= (whole ^ (whole >> 31)) | cast(int, whole != to_float(words[index])) << 31
    return BIT if (bits | reach) >> 1 == 0 else integer_kind(-1, reach)


@cfunc
@nogil
def pack_words(out: Bytes, kind: int, words: Words, count: int) -> None:
    """Store values in a flat kind that holds them, from its first element. `out` may be where they lie."""
    bits: u64 = 0
    if kind == BIT:
        for index in range(count):
            bits |= cast(u64, to_float(words[index]) != 0) << (index & 63)
            if index & 63 == 63 or index == count - 1:
                cast(Words, out)[index >> 6], bits = bits, 0
    elif kind == I8:
        for index in range(count):
            out[index] = cast(i32, to_float(words[index]))
    elif kind == F64:
        for index in range(count):
            cast(Floats, out)[index] = to_float(words[index])
    else:
        for index in range(count):
            put_word(out, kind, index, words[index])


@cfunc
def flattened(x: Array) -> Array:
    """A boxed array of numbers or of characters as a flat one. Any other array is returned as it is."""
    if x.kind != BOXED or x.size == 0:
        return x
    words, done = cast(Words, x.data), min(x.size, STRETCH)
    kind = kind_of_words(words, done)
    while done < x.size and kind != BOXED:
        kind = common_kind(kind, kind_of_words(words + done, min(x.size - done, STRETCH)))
        done += STRETCH + poll()
    return x if kind == BOXED else copied(x, kind)


@cfunc
def finished(x: Array) -> Array:
    """Narrow a boxed array that the caller has just made and filled, and that has no fill."""
    return array_of(finished_word(wrap(x)))


@cfunc
def finished_word(x: Word) -> Word:
    """As `finished`. It consumes the array."""
    size, words = cast(Array, at(x)).size, cast(Words, cast(Array, at(x)).data)
    if size == 0 or is_object(words[0]):
        return x
    if size > _SQUEEZED_IN_PLACE:
        return wrap(flattened(array_of(x)))
    # Most are truth values or points on a small grid, which one pass settles.
    bits: u64 = 0
    count: int = 0
    while count < size and (words[count] == ZERO or words[count] == ONE):
        bits, count = bits | cast(u64, words[count] == ONE) << count, count + 1
    if count == size:
        words[0], cast(Array, at(x)).kind = bits, BIT
        return x
    if size == 2 and is_number(words[0]) and is_number(words[1]):
        first, second = cast(i32, to_float(words[0])), cast(i32, to_float(words[1]))
        if cast(i8, first) == to_float(words[0]) and cast(i8, second) == to_float(words[1]):
            words[0], cast(Array, at(x)).kind = cast(u8, first) | cast(u8, second) << 8, I8
            return x
    kind = kind_of_words(words, size)
    if kind != BOXED:
        pack_words(cast(Bytes, words), kind, words, size)
        cast(Array, at(x)).kind = kind
    return x


@cfunc
def enclosed(word: Word, rank: int) -> Array:
    """An array of rank 0 or 1 that holds one borrowed value, which also gives its fill."""
    result = new_ranked(kind_of(word), rank, 1)
    put(result, 0, keep(word))
    if is_object(word):
        result.fill = LIKE_FIRST
    return result


@cfunc
@inline
def to_array(x: object) -> Array:
    return cast(Array, x) if type(x) is Array else enclosed(peek(x), 0)


@cfunc
@inline
def run_of(x: Word, start: int, size: int, rank: int) -> Word:
    """Consecutive elements of a borrowed array, with its fill. A shape above rank 1 is not set."""
    byte_count: int = data_bytes(cast(Array, at(x)).kind, size)
    if byte_count <= COPIED_BYTES or (is_small_slice(x, byte_count) and charge_copy(x, size)):
        return attempt(copied_run(x, start, size, rank))
    return attempt(share_run(x, start, size, rank))


@cfunc
@nogil
def charge_copy(x: Word, size: int) -> bool:
    """Whether to copy a small slice of `size` elements of `x`, so that it does not retain its source.

    The copies total at most twice the source's size, so they never change a program's order of growth.
    """
    kind: int = cast(Array, at(x)).kind
    if kind != BOXED and data_bytes(kind, size) <= _MAX_UNCHARGED_BYTES:
        return True
    copy_count: int = get_copy_count(x) + size
    if copy_count > 2 * cast(Array, at(get_owner(x))).size:
        return False
    set_copy_count(x, copy_count)
    return True


@cfunc
@inline
def share_run(x: Word, start: int, size: int, rank: int) -> Word:
    """As `run_of`, but the result may retain a much larger source. For a value that is used at once."""
    kind: int = cast(Array, at(x)).kind
    if data_bytes(kind, size) <= COPIED_BYTES or (kind == BIT and start & 63):
        return attempt(copied_run(x, start, size, rank))
    if unlikely(cast(Array, at(x)).storage == BORROWED):
        return attempt(borrowed_run(x, start, size, rank))
    return view_of(x, start, size, rank)


@cfunc
@inline
def view_of(x: Word, start: int, size: int, rank: int) -> Word:
    kind: int = cast(Array, at(x)).kind
    result: Word = new_block(kind, rank, size, 0)
    cast(Array, at(result)).storage = VIEW
    cast(Array, at(result)).data = place_of(cast(Array, at(x)).data, kind, start)
    owner: Word = get_owner(x)
    cast(Array, at(result)).owner = owner
    incref(cast(Raw, owner))
    if kind == BOXED:
        cast(Array, at(result)).fill = keep(fill_of(cast(Array, at(x))))
    return result


@cfunc
def borrowed_run(x: Word, start: int, size: int, rank: int) -> Word:
    result = cast(Array, take(view_of(x, start, size, rank)))
    pass_loan(result, cast(Array, at(x)))
    return wrap(result)


@cfunc
def copied_run(x: Word, start: int, size: int, rank: int) -> Word:
    kind, data = cast(Array, at(x)).kind, cast(Array, at(x)).data
    result = fresh(kind, rank, size)
    out = cast(Array, at(result)).data
    if kind == BOXED:
        for index in range(size):
            cast(Words, out)[index] = keep(cast(Words, data)[start + index])
        cast(Array, at(result)).fill = keep(fill_of(cast(Array, at(x))))
    elif kind != BIT:
        move_bytes(out, place_of(data, kind, start), size << width_shift(kind))
    elif 0 < size <= 64:
        cast(Words, out)[0] = read_bits(data, start, size)
    elif size < 64 * THREADED:
        copy_bits(out, 0, data, start, size)
    else:
        array = array_of(result)
        copy(array, 0, cast(Array, at(x)), start, size)
        return wrap(array)
    return result


@cfunc
def sliced(x: Array, start: int, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> Array:
    """Consecutive elements from `start`, under a shape given in two parts, with the same fill."""
    word = run_of(lend(x), start, checked_size(rank, shape, cell_rank, cell), rank + cell_rank)
    set_shape(cast(Array, at(word)), rank, shape, cell_rank, cell)
    return array_of(word)


@cfunc
@inline
def reshaped(x: Array, rank: int, shape: Ints) -> Array:
    return sliced(x, 0, rank, shape, 0, shape)


@cfunc
@inline
def cell_at(x: Word, frame: int, index: int, size: int) -> Word:
    """One of the cells, each of `size` elements, under the first `frame` axes of a borrowed array."""
    rank: int = cast(Array, at(x)).rank - frame
    cell: Word = run_of(x, index * size, size, rank)
    set_shape(cast(Array, at(cell)), rank, cast(Array, at(x)).shape + frame, 0, NULL)
    return cell


@cfunc
def cell_of(x: Array, frame: int, index: int, size: int) -> Array:
    """As `cell_at`, for a cell that is used at once: it may retain `x`."""
    cell = array_of(share_run(lend(x), index * size, size, x.rank - frame))
    set_shape(cell, cell.rank, x.shape + frame, 0, NULL)
    return cell


@cfunc
def new_from(x: Array, rank: int, shape: Ints, frame: int) -> Array:
    """A new array with the kind and fill of `x`, in which `shape` replaces its first `frame` axes."""
    result = new_framed(x.kind, rank, shape, x.rank - frame, x.shape + frame)
    set_fill(result, fill_of(x))
    return result


@cfunc
def empty_like(model: Word, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> Array:
    """An array with no elements, whose fill a borrowed value stands for."""
    kind = BOXED if model == UNSET or is_object(model) else BIT if model >= cast(Word, ZERO) else C8
    result = new_framed(kind, rank, shape, cell_rank, cell)
    set_fill(result, model)
    return result
