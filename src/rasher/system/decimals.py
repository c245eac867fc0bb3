"""`•ParseFloat`."""

from typing import Annotated, Final

from cython import NULL, cast, cfunc

from rasher.kernels.kinds import C8
from rasher.primitives.arguments import as_list
from rasher.runtime.c import (
    BLANK,
    Floats,
    PyUnicode_FromKindAndData,
    magnitude,
    u64,
)
from rasher.runtime.errors import Refusal
from rasher.values.bridge import text_of
from rasher.values.elements import narrowest
from rasher.values.function import Primitive, named
from rasher.values.numbers import nearest_float

# A float holds every integer of this many digits, and every power of ten up to the other.
_EXACT_DIGITS: Final[int] = 15
_EXACT_POWER: Final[int] = 22
_WORD_DIGITS: Final[int] = 19
# No text has the digits to make up for this exponent.
_HUGE_POWER: Final[int] = 1 << 58

_tens: Annotated[Floats, _EXACT_POWER + 1] = BLANK
for _power in range(_EXACT_POWER + 1):
    _tens[_power] = float(f"1e{_power}")


@cfunc
def _malformed(text: object) -> Exception:
    return Refusal(f'"{(text_of(text) or "")[:40]}" is not a decimal number such as -1.5e3')


@cfunc
def _parse_float(x: object) -> object:
    text = as_list(x, "𝕩")
    if text.kind != C8:
        text = narrowest(text)
        if text.kind != C8:
            raise Refusal("𝕩 must be a string") if text_of(text) is None else _malformed(text)
    data, size = text.data, text.size
    negative: bool = size > 0 and data[0] == ord("-")
    index: int = negative
    point: int = -1
    digits: u64 = 0
    significant: int = 0
    value: float
    while index < size and (ord("0") <= data[index] <= ord("9") or (data[index] == ord(".") and point < 0)):
        if data[index] == ord("."):
            point = index
        else:
            digits = 10 * digits + data[index] - ord("0")
            significant += (significant > 0) | (digits > 0)
        index += 1
    count: int = index - negative - (point >= 0)
    power: int = 0 if point < 0 else point + 1 - index
    if index + 1 < size and data[index] | 32 == ord("e"):
        sign: int = -1 if data[index + 1] == ord("-") else 1
        index += 1 + (index + 2 < size and (sign < 0 or data[index + 1] == ord("+")))
        exponent: int = 0
        while index < size and ord("0") <= data[index] <= ord("9"):
            exponent, index = min(10 * exponent + data[index] - ord("0"), _HUGE_POWER), index + 1
        power += sign * exponent
    if count == 0 or index < size:
        raise _malformed(text)
    if count > _EXACT_DIGITS or magnitude(power) > _EXACT_POWER:
        value = nearest_float(digits, power) if significant <= _WORD_DIGITS else 0.0
        if value == 0:
            return float(PyUnicode_FromKindAndData(1, data, size))
    else:
        value = cast(int, digits)
        value = value * _tens[power] if power >= 0 else value / _tens[-power]
    return -value if negative else value


PARSE_FLOAT = named("•ParseFloat", Primitive(), _parse_float, NULL)
