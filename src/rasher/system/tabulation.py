"""The lines that display a table of numbers or of characters, each with a margin on both sides."""

from typing import Final

from cython import address, cast, ccall, cfunc, nogil, pointer, sizeof

from rasher.kernels.kinds import C16, C32, I8
from rasher.runtime.c import BLANK, PyUnicode_FromKindAndData, Ref, Struct, memset, u16, u32
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, new_list
from rasher.values.numbers import joined_numbers

_MARGIN: Final[int] = 2


class _Measure(Struct):
    """Of one number's text, or the greatest over a column."""

    length: int
    # The characters before the decimal point, or all if there is none, and the rest.
    whole: int
    rest: int
    # The characters after "e", packed. For a column, ¯1 if they differ.
    exponent: int


@cfunc
@nogil
def _measure(text: pointer[u16], number: Ref[_Measure]) -> None:
    """Read the number that ends at a space."""
    length: int = 0
    whole: int = 0
    exponent: int = 0
    while text[length] != ord(" "):
        if text[length] == ord("."):
            whole = length
        elif exponent or text[length] == ord("e"):
            exponent = exponent << 8 | text[length]
        length += 1
    whole = whole or length
    number.length, number.whole, number.rest, number.exponent = length, whole, length - whole, exponent


@ccall
def number_lines(x: Array, width: int) -> list[str]:
    """A column is aligned on its decimal points if all have one exponent, and otherwise on the right."""
    joined, measures = joined_numbers(x, "", " ", " "), new_list(I8, width * sizeof(_Measure))
    text = cast(pointer[u16], joined.data)
    number: _Measure = BLANK
    column: Ref[_Measure]
    memset(measures.data, 0, measures.size)
    for row in range(x.size // width):
        for index in range(width):
            poll()
            _measure(text, address(number))
            text, column = (
                text + number.length + 1,
                cast(Ref[_Measure], measures.data + index * sizeof(_Measure)),
            )
            column.length, column.whole = max(column.length, number.length), max(column.whole, number.whole)
            column.rest = max(column.rest, number.rest)
            column.exponent = number.exponent if row == 0 or column.exponent == number.exponent else -1
    length: int = 2 * _MARGIN - 1
    for index in range(width):
        column = cast(Ref[_Measure], measures.data + index * sizeof(_Measure))
        if column.exponent >= 0:
            column.length = column.whole + column.rest
        length += column.length + 1
    line, lines = new_list(C16, length), []
    text = cast(pointer[u16], joined.data)
    for _ in range(x.size // width):
        out = cast(pointer[u16], line.data)
        for place in range(length):
            out[place] = ord(" ")
        out += _MARGIN
        for index in range(width):
            poll()
            _measure(text, address(number))
            column = cast(Ref[_Measure], measures.data + index * sizeof(_Measure))
            start: int = (
                column.whole - number.whole if column.exponent >= 0 else column.length - number.length
            )
            for place in range(number.length):
                out[start + place] = text[place]
            text, out = text + number.length + 1, out + column.length + 1
        lines.append(PyUnicode_FromKindAndData(2, line.data, length))
    return lines


@ccall
def character_lines(text: str, width: int) -> list[str]:
    """Control characters are shown by their pictures."""
    line, lines = new_list(C32, width + 2 * _MARGIN), []
    out = cast(pointer[u32], line.data)
    for place in range(_MARGIN):
        out[place] = out[_MARGIN + width + place] = ord(" ")
    for row in range(len(text) // width):
        poll()
        for index in range(width):
            code: int = ord(text[row * width + index])
            out[_MARGIN + index] = code + ord("␀") if code < 32 else ord("␡") if code == 127 else code
        lines.append(PyUnicode_FromKindAndData(4, line.data, line.size))
    return lines
