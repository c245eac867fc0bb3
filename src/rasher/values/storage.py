"""The kinds of storage: the room that elements take, how they are read and written, and which kind suits."""

from typing import Final

from cython import cast, cfunc, inline, nogil, pointer

from rasher.kernels.kinds import BIT, C8, C16, C32, F64, I8, I16, I32
from rasher.runtime.c import (
    Bytes,
    Floats,
    Word,
    Words,
    i8,
    i16,
    i32,
    u8,
    u16,
    u32,
)
from rasher.values.words import (
    is_character,
    is_number,
    to_code,
    to_float,
)

BOXED: Final[int] = 8
DEFERRED: Final[int] = 9


@cfunc
@inline
@nogil
def width_shift(kind: int) -> int:
    """The base-2 logarithm of an element's bytes, for any kind but BIT."""
    return 3 if kind == BOXED else (0x21032100 >> (4 * kind)) & 3


@cfunc
@inline
@nogil
def element_bits(kind: int) -> int:
    return 1 if kind == BIT else 8 << width_shift(kind)


@cfunc
@inline
@nogil
def data_bytes(kind: int, size: int) -> int:
    return (size + 63) >> 6 << 3 if kind == BIT else size << width_shift(kind)


@cfunc
@inline
@nogil
def integer_in(data: Bytes, kind: int, index: int) -> int:
    """An element of a flat kind other than F64; for a character, its code point."""
    if kind == I8:
        return cast(pointer[i8], data)[index]
    if kind == I16:
        return cast(pointer[i16], data)[index]
    if kind == I32 or kind == C32:
        return cast(pointer[i32], data)[index]
    if kind == BIT:
        return (data[index >> 3] >> (index & 7)) & 1
    return data[index] if kind == C8 else cast(pointer[u16], data)[index]


@cfunc
@inline
@nogil
def put_integer(data: Bytes, kind: int, index: int, value: int) -> None:
    """Write an integer or code point that fits a flat kind."""
    if kind == I8 or kind == C8:
        data[index] = cast(u8, value)
    elif kind == I16 or kind == C16:
        cast(pointer[u16], data)[index] = cast(u16, value)
    elif kind == I32 or kind == C32:
        cast(pointer[u32], data)[index] = cast(u32, value)
    elif kind == F64:
        cast(Floats, data)[index] = value
    else:
        data[index >> 3] = (data[index >> 3] & ~(1 << (index & 7))) | (value << (index & 7))


@cfunc
@inline
@nogil
def put_word(data: Bytes, kind: int, index: int, word: Word) -> None:
    """Write an element that fits, consuming it. What was there is not dropped."""
    if kind == BOXED:
        cast(Words, data)[index] = word
    elif kind == F64:
        cast(Floats, data)[index] = to_float(word)
    else:
        put_integer(data, kind, index, to_code(word) if kind >= C8 else cast(int, to_float(word)))


@cfunc
@inline
@nogil
def integer_kind(low: int, high: int) -> int:
    """The narrowest kind for the integers in a range."""
    reach: int = max(high, ~low)
    if low >= 0 and high <= 1:
        return BIT
    return I8 if reach < 128 else I16 if reach < 32768 else I32 if reach <= 0x7FFFFFFF else F64


@cfunc
@inline
@nogil
def kind_of(word: Word) -> int:
    """The narrowest kind that holds a value."""
    whole: i32
    if is_number(word):
        whole = cast(i32, to_float(word))
        return integer_kind(whole, whole) if whole == to_float(word) else F64
    if is_character(word):
        return C8 if to_code(word) < 256 else C16 if to_code(word) < 65536 else C32
    return BOXED


@cfunc
@inline
@nogil
def common_kind(first: int, second: int) -> int:
    return max(first, second) if (first <= F64) == (second <= F64) else BOXED
