"""Arrays as streams of machine values, for `•bit` and `•FFI`.

A format is a width in bits and a quality: signed or unsigned integers, floats, or characters. Packed data
is held in a flat array of that width, whose kind says nothing else.
"""

from typing import Final

from cython import address, cast, ccall, cfunc, inline, nogil, pointer

from rasher.kernels.kinds import BIT, C8, C32, F64, I8, I32
from rasher.runtime.c import Address, Floats, Ints, Words, f32, i64, memcpy, memset, u32, u64
from rasher.runtime.errors import Refusal
from rasher.values.array import (
    BORROWED,
    VIEW,
    Array,
    checked_size,
    element,
    integer_at,
    new_header,
    new_like,
    new_list,
    new_ranked,
    pass_loan,
    set_shape,
)
from rasher.values.elements import converted, flattened, recast
from rasher.values.storage import BOXED, element_bits, put_integer
from rasher.values.words import LAST_CHARACTER, keep, lend, to_float

SIGNED: Final[int] = 0x69  # i
UNSIGNED: Final[int] = 0x75  # u
FLOATING: Final[int] = 0x66  # f
CHARACTER: Final[int] = 0x63  # c
# For packing only: characters, or integers that fit as signed or as unsigned.
ANY: Final[int] = 0

# C and BQN both hold every integer of a smaller size than this.
_EXACT: Final[int] = 1 << 53
# Up to this many bytes, a copy is as quick as sharing.
_COPIED_BYTES: Final[int] = 128


@cfunc
@inline
@nogil
def kind_for(width: int, quality: int) -> int:
    """The kind that has a width."""
    if width == 1 or width == 64:
        return BIT if width == 1 else F64
    return (C8 if quality == CHARACTER else I8) + (width >> 4)


@cfunc
@inline
@nogil
def _normal(value: float) -> float:
    """Which zero or NaN a computation gave must not show. The NaN is the one that x86 makes."""
    bits: u64 = ~cast(u64, 0) << 51
    return value + 0.0 if value == value else cast(Floats, address(bits))[0]


@cfunc
def _with_normal_floats(x: Array) -> Array:
    source = cast(Floats, x.data)
    for first in range(x.size):
        if source[first] != source[first] or cast(Words, source)[first] == cast(u64, 1) << 63:
            result = new_like(F64, x)
            for index in range(x.size):
                cast(Floats, result.data)[index] = _normal(source[index])
            return result
    return x


@cfunc
def _misfit(width: int, quality: int) -> Exception:
    wanted = f"{chr(quality)}{width}" if quality else f"{width} bit{'s' * (width > 1)}"
    return Refusal(f"an element does not fit in {wanted}")


@cfunc
def _packed_integers(x: Array, width: int, quality: int) -> Array:
    """Element by element, for the ranges that no kind has."""
    span: float = cast(u64, 1) << min(width, 54)
    low: float = 0 if quality == UNSIGNED else -span / 2 + (width == 64)
    high: float = span / 2 if quality == SIGNED or width == 64 else span
    result = new_like(kind_for(width, quality), x)
    for index in range(x.size):
        value = to_float(element(x, index))
        if not (low <= value < high and value == cast(int, value)):
            raise _misfit(width, quality)
        if width == 64:
            cast(pointer[i64], result.data)[index] = cast(int, value)
        else:
            put_integer(result.data, result.kind, index, cast(int, value))
    return result


@ccall
def packed(x: Array, width: int, quality: int) -> Array:
    """The result may be `x` itself."""
    if x.size == 0:
        return new_like(kind_for(width, quality), x)
    x = flattened(x)
    textual: bool = C8 <= x.kind <= C32
    if x.kind == BOXED or (textual != (quality == CHARACTER) and (quality != ANY or width in (1, 64))):
        raise _misfit(width, quality)
    if quality == FLOATING or (quality == ANY and width == 64):
        x = _with_normal_floats(x) if x.kind == F64 else converted(x, F64)
        if width == 64:
            return x
        singles = new_like(I32, x)
        for index in range(x.size):
            cast(pointer[f32], singles.data)[index] = cast(Floats, x.data)[index]
        return singles
    if width == 64 or (quality == UNSIGNED and width > 1):
        return _packed_integers(x, width, quality)
    kind = kind_for(width, CHARACTER if textual else SIGNED)
    result = x if x.kind == kind else recast(x, kind)
    if result is not None:
        return result
    if textual or width == 1:
        raise _misfit(width, quality)
    return _packed_integers(x, width, quality)


@cfunc
def relabelled(block: Array, kind: int, rank: int, shape: Ints, last: int) -> Array:
    """The same bits as another kind, under the leading axes of a shape and a new last one."""
    size = checked_size(rank - 1, shape, 1, address(last))
    length: int = (size * element_bits(kind) + 7) >> 3
    if length <= _COPIED_BYTES or cast(int, block.data) & 7:
        result = new_ranked(kind, rank, size)
        memcpy(result.data, block.data, length)
    else:
        result = new_header(kind, rank, size, 0)
        owner = block.owner if block.storage == VIEW else lend(block)
        result.data, result.storage, result.owner = block.data, BORROWED, keep(owner)
        if block.storage == BORROWED:
            pass_loan(result, block)
    set_shape(result, rank - 1, shape, 1, address(last))
    return result


@cfunc
def decoded(x: Array, quality: int) -> Array:
    """The values of packed data that has the kind for its format."""
    width = element_bits(x.kind)
    if quality == CHARACTER and width == 32:
        for index in range(x.size):
            if cast(pointer[u32], x.data)[index] > LAST_CHARACTER:
                raise Refusal("the result is not a valid character")
    if quality == CHARACTER or width == 1 or (quality == SIGNED and width < 64):
        return x
    if quality == FLOATING and width == 64:
        return _with_normal_floats(x)
    result = new_like(F64 if width >= 32 else x.kind + 1, x)
    for index in range(x.size):
        if quality == FLOATING:
            cast(Floats, result.data)[index] = _normal(cast(pointer[f32], x.data)[index])
        elif width < 64:
            put_integer(result.data, result.kind, index, integer_at(x, index) & ((cast(i64, 1) << width) - 1))
        else:
            value = cast(pointer[i64], x.data)[index]
            if not (-1 if quality == UNSIGNED else -_EXACT) < value < _EXACT:
                raise Refusal("a 64-bit integer of 2⋆53 or more in size cannot be held exactly")
            cast(Floats, result.data)[index] = value
    return result


def unpacked(block: Array, width: int, quality: int) -> Array:
    """The list that the bits of a flat array spell."""
    count: int = block.size * element_bits(block.kind) // width
    return decoded(relabelled(block, kind_for(width, quality), 1, block.shape, count), quality)


def block_of(size: int, source: int = 0) -> Array:
    """New bytes: a copy of those at an address, or else zeros."""
    block = new_list(C8, size)
    if source:
        memcpy(block.data, cast(Address, source), size)
    else:
        memset(block.data, 0, size)
    return block


def address_of(block: Array) -> int:
    return cast(int, block.data)


def byte_size(block: Array) -> int:
    return block.size * element_bits(block.kind) >> 3
