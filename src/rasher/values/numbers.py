"""Numbers as BQN writes them: the shortest digits that read back exactly.

The digits come from Raffaello Giulietti's Schubfach method. It scales a float, and the midpoints to its
two neighbours, by a power of ten that leaves at most one multiple of ten between the midpoints.
"""

from typing import Annotated, Final

from cython import address, cast, ccall, cfunc, inline, nogil, pointer

from rasher.kernels.kinds import C8, C16, F64, I32
from rasher.runtime.c import (
    BLANK,
    INFINITY,
    Bytes,
    Floats,
    Ints,
    PyUnicode_FromKindAndData,
    Word,
    Words,
    fabs,
    leading_zeros,
    memcpy,
    u8,
    u16,
    u64,
)
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, element, new_list
from rasher.values.storage import element_bits
from rasher.values.words import to_float

# No number takes more characters than this.
LONGEST: Final[int] = 25
# The byte that stands for ∞, which is the one character of a number that is not in Latin-1.
_INFINITE: Final[int] = 0
# Numbers are written as bytes to a buffer of this size, and widened together.
_ROOM: Final[int] = 2048

# The leading 128 bits of each power of ten, rounded up, as high and low words. Each is made when needed.
_LOWEST_POWER: Final[int] = -292
# Within this power of ten, 64 bits of digits neither overflow nor lose precision.
_SAFE_POWER: Final[int] = 280
_powers: Annotated[pointer[Word], 2 * 620] = BLANK
_PAIRS: bytes = "".join([f"{pair:02}" for pair in range(100)]).encode()
_pairs: Bytes = cast(Bytes, _PAIRS)


@cfunc
def _make_power(exponent: int, place: Words) -> int:
    ten: object = 10
    power = ten ** cast(object, max(exponent, -exponent))  # type: ignore[operator]
    numerator, denominator = (power << 128, 1 << power.bit_length()) if exponent >= 0 else (1, power)
    if exponent < 0:
        numerator = numerator << 127 + power.bit_length()
    place[0], place[1] = divmod(-(-numerator // denominator), 0x10000000000000000)
    return 0


@cfunc
@inline
def _power_of_ten(exponent: int) -> Words:
    power: Words = _powers + 2 * (exponent - _LOWEST_POWER)
    if power[0] == 0:
        _make_power(exponent, power)
    return power


@cfunc
@inline
@nogil
def _high_product(a: u64, b: u64) -> u64:
    a_low, b_low = a << 32 >> 32, b << 32 >> 32
    middle = (a >> 32) * b_low + (a_low * b_low >> 32)
    return (a >> 32) * (b >> 32) + (middle >> 32) + ((middle << 32 >> 32) + a_low * (b >> 32) >> 32)


@cfunc
@inline
@nogil
def _scaled(power: Words, factor: u64) -> u64:
    """The top word of the product, made odd if it is inexact."""
    low = power[0] * factor
    middle = low + _high_product(power[1], factor)
    return (_high_product(power[0], factor) + (middle < low)) | (middle > 1)


@cfunc
def nearest_float(digits: u64, exponent: int) -> float:
    """Digits times a power of ten, correctly rounded; or 0 where 128 bits of the product cannot tell."""
    if digits == 0 or not -_SAFE_POWER <= exponent <= _SAFE_POWER:
        return 0.0
    power = _power_of_ten(exponent)
    zeros: int = leading_zeros(digits)
    digits <<= zeros
    low: u64 = power[0] * digits
    middle: u64 = low + _high_product(power[1], digits)
    high: u64 = _high_product(power[0], digits) + (middle < low)
    # The product is out by less than one in `middle`, so that can reach `high` only from its very ends.
    if middle + 2 < 4:
        return 0.0
    spare: int = 9 + cast(int, high >> 63)
    scale: u64 = cast(u64, 1023 + spare + 2 - zeros + (exponent * 1741647 >> 19)) << 52
    return cast(int, ((high >> spare) + 1) >> 1) * cast(Floats, address(scale))[0]


@cfunc
def _shortest(value: float, exponent: Ints) -> u64:
    """The digits of a positive, finite number, perhaps with zeros at the end, and their power of ten."""
    bits = cast(Words, address(value))[0]
    fraction: u64 = bits << 12 >> 12
    biased = cast(int, bits >> 52)
    significand: u64 = fraction | cast(u64, biased != 0) << 52
    binary: int = max(biased, 1) - 1075
    # Below a power of two, the neighbour is half as far.
    lopsided: bool = fraction == 0 and biased > 1
    # These multipliers are the logarithms of 2, 4÷3 and 10 in fixed point.
    decimal: int = (binary * 1262611 - lopsided * 524031) >> 22
    shift: int = binary + (-decimal * 1741647 >> 19) + 1
    power = _power_of_ten(-decimal)
    lower = _scaled(power, (4 * significand - 2 + lopsided) << shift) + (significand & 1)
    middle = _scaled(power, 4 * significand << shift)
    upper = _scaled(power, (4 * significand + 2) << shift) - (significand & 1)
    digits = middle >> 2
    tens = digits // 10
    if digits >= 10 and (lower <= 40 * tens) != (40 * tens + 40 <= upper):
        exponent[0] = decimal + 1
        return tens + (40 * tens + 40 <= upper)
    exponent[0] = decimal
    if (lower <= 4 * digits) != (4 * digits + 4 <= upper):
        return digits + (4 * digits + 4 <= upper)
    return digits + (middle + (digits & 1) > 4 * digits + 2)


@cfunc
@inline
@nogil
def _digit_count(value: u64) -> int:
    count: int = 1
    while value >= 10000:
        value, count = value // 10000, count + 4
    return count + (value >= 10) + (value >= 100) + (value >= 1000)


@cfunc
@inline
@nogil
def _write_digits(out: Bytes, value: u64, count: int) -> Bytes:
    left = count
    while left > 1:
        left -= 2
        memcpy(out + left, _pairs + 2 * (value % 100), 2)
        value //= 100
    if left:
        out[0] = ord("0") + value
    return out + count


@cfunc
def _write_fraction(out: Bytes, value: float) -> Bytes:
    """A positive, finite number, with an exponent below 1e¯4 and from 1e15."""
    exponent: int = 0
    digits = _shortest(value, address(exponent))
    while digits % 10 == 0:
        digits, exponent = digits // 10, exponent + 1
    count = _digit_count(digits)
    point = count + exponent
    if -4 < point <= 0:
        memcpy(out, cast(Bytes, b"0.000"), 5)
        return _write_digits(out + 2 - point, digits, count)
    end: Bytes = _write_digits(out + 1, digits, count)
    whole: int = point if 0 < point <= 15 else 1
    for index in range(whole):
        out[index] = out[index + 1]
    out[whole] = ord(".")
    if whole == point:
        return end
    end -= count == 1
    end[0], end[1] = ord("e"), ord("¯")
    size: u64 = point - 1 if point > 0 else 1 - point
    return _write_digits(end + 1 + (point <= 0), size, _digit_count(size))


@cfunc
@inline
def _write(out: Bytes, value: float) -> Bytes:
    """Gives the end of what it wrote."""
    out[0] = ord("¯")
    out += value < 0
    value = fabs(value)
    if value < 1e15 and value == cast(int, value):
        return _write_digits(out, cast(int, value), _digit_count(cast(int, value)))
    if value < INFINITY:
        return _write_fraction(out, value)
    if value == INFINITY:
        out[0] = _INFINITE
        return out + 1
    memcpy(out, cast(Bytes, b"NaN"), 3)
    return out + 3


@cfunc
def number_string(value: float) -> Array:
    result = new_list(C8, LONGEST)
    result.size = _write(result.data, value) - result.data
    if result.data[result.size - 1] == _INFINITE:
        result.kind = C16
        cast(pointer[u16], result.data)[0], cast(pointer[u16], result.data)[result.size - 1] = (
            ord("¯"),
            ord("∞"),
        )
    return result


@ccall
def format_number(value: float) -> str:
    text = number_string(value)
    return PyUnicode_FromKindAndData(1 + text.kind - C8, text.data, text.size)


@cfunc
def joined_numbers(x: Array, opening: str, separator: str, closing: str) -> Array:
    """The elements of a numeric array as one string. All the characters given are below 2⋆16."""
    # The largest size is taken, but only the pages that are written cost anything.
    longest: int = LONGEST if x.kind == F64 else 2 + 3 * element_bits(x.kind) // 8 if x.kind != I32 else 11
    result = new_list(C16, len(opening) + x.size * (longest + 1) + len(closing) + LONGEST)
    out = cast(pointer[u16], result.data)
    text: Annotated[pointer[u8], _ROOM + 2 * LONGEST] = BLANK
    start = cast(Bytes, address(text))
    gap: u16 = ord(separator)
    for index in range(len(opening)):
        out[index] = ord(opening[index])
    out += len(opening)
    done: int = 0
    while done < x.size:
        poll()
        end: Bytes = start
        while done < x.size and end - start < _ROOM:
            end[0] = ord(" ")
            end = _write(end + (done > 0), to_float(element(x, done)))
            done += 1
        for block in range(0, end - start, 16):
            for index in range(16):
                code: u16 = start[block + index]
                code = gap if code == ord(" ") else code
                out[block + index] = ord("∞") if code == _INFINITE else code
        out += end - start
    for index in range(len(closing)):
        out[index] = ord(closing[index])
    result.size = out + len(closing) - cast(pointer[u16], result.data)
    return result


def join_numbers(x: Array, separator: str) -> str:
    text = joined_numbers(x, "", separator, "")
    return PyUnicode_FromKindAndData(2, text.data, text.size)
