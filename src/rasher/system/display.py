"""How values look: the display of `•Fmt`."""

from __future__ import annotations

from rasher.kernels.kinds import F64
from rasher.runtime import safepoint
from rasher.runtime.errors import BQNError
from rasher.runtime.memory import check_room
from rasher.system.literals import literal, quoted
from rasher.system.tabulation import character_lines, number_lines
from rasher.values import bridge
from rasher.values.array import Array, Character
from rasher.values.function import Value
from rasher.values.namespace import Scope, fields_of
from rasher.values.numbers import format_number, join_numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Row = TypeVar("Row")
    # Rows of equal length. One may hold a line feed, which counts as any other character.
    Picture = list[str]

# Each level of boxes redraws all those inside it, so the time grows with the cube of the depth.
_DEEPEST = 1000
# What a character of a picture takes, with its copies. A short line takes no more than its value does.
_CHARACTER_BYTES, _SHORT = 8, 24

_BLOCKS = {3: "(function block)", 4: "(1-modifier block)", 5: "(2-modifier block)"}
_RANK_MARKS = "··╵╎┆┊"

# The codes of `•Decompose`.
_PRIMITIVE, _ATOP, _FORK, _MODIFIED1, _MODIFIED2 = 0, 2, 3, 4, 5


def display(value: object) -> str:
    try:
        return "\n".join(_picture(value, 0))
    except (MemoryError, RecursionError) as failure:
        raise bridge.exhausted(failure) from None


def _picture(value: object, depth: int) -> Picture:
    safepoint.check()
    if isinstance(value, float | Character):
        return [literal(value)]
    if depth > _DEEPEST:
        raise BQNError("Stack overflow")
    if isinstance(value, Array):
        return _array(value, depth + 1)
    if isinstance(value, Scope):
        return ["{" + "‿".join(fields_of(value)) + "⇐}"]
    assert isinstance(value, Value)
    if bridge.decompose(value)[0] < _ATOP:
        return [bridge.name_of(value) or _BLOCKS[bridge.type_of(value)]]

    def operand(part: object) -> str:
        rows = _picture(part, depth + 1)
        return rows[0] if len(rows) == 1 else "*array*"

    return [compound_text(value, operand)]


def _is_in_word(character: str) -> bool:
    return character.isalnum() or character in "¯∞•_"


def compound_text(function: Value, show: Callable[[object], str]) -> str:
    """A train or a derived function, with the parentheses that its parts need."""
    code, parts = bridge.decompose(function)
    texts: list[str] = []
    for index, part in enumerate(parts):
        inner, is_last = bridge.decompose(part)[0], index == len(parts) - 1
        if code == _MODIFIED2 and is_last:
            enclose = inner >= _ATOP
        else:
            enclose = inner == _ATOP or (inner == _FORK and not is_last)
        text = f"({show(part)})" if enclose else show(part)
        if texts and _is_in_word(texts[-1][-1]) and _is_in_word(text[0]):
            texts.append(" ")
        texts.append(text)
    if code <= _FORK and bridge.decompose(parts[-1])[0] < _PRIMITIVE:
        texts.append("{𝔽}")
    return "".join(texts)


def _array(x: Array, depth: int) -> Picture:
    shape = bridge.shape_of(x)
    if 0 in shape:
        return _empty(shape)
    text = bridge.text_of(x if len(shape) == 1 else bridge.make_array([bridge.size_of(x)], x))
    if text is not None:
        return [quoted(text)] if len(shape) == 1 else _characters(text, shape)
    if bridge.stored_kind(x) <= F64:
        if len(shape) == 1:
            return [f"⟨ {join_numbers(x, ' ')} ⟩"]
        return _framed(_planes(number_lines(x, shape[-1] if shape else 1), shape), shape)
    items = bridge.items_of(x)
    pictures, area = [], 0
    for item in items:
        pictures.append(picture := _picture(item, depth))
        if len(picture) > 1 or len(picture[0]) > _SHORT:
            check_room(area := area + _CHARACTER_BYTES * len(picture) * len(picture[0]))
    if len(shape) == 1 and all(len(picture) == 1 for picture in pictures):
        line = " ".join([picture[0] for picture in pictures])
        if _is_shallow(line):
            return [f"⟨ {line} ⟩"]
    planes = _planes(_grid(items, pictures, shape[-1] if shape else 1), shape)
    return _framed([[line for row in plane for line in row] for plane in planes], shape)


def _empty(shape: tuple[int, ...]) -> Picture:
    if len(shape) == 1:
        return ["⟨⟩"]
    if len(shape) > 2 or shape[1]:
        return ["↕" + "‿".join([format_number(length) for length in shape])]
    check_room(2 * _CHARACTER_BYTES * shape[0])
    return ["┌┐", "╵ ", *["  "] * (shape[0] - 1), " ┘"] if shape[0] else ["┌┐", "└┘"]


def _is_shallow(line: str) -> bool:
    """Whether brackets nest at most once. As in CBQN, those within quotes count too."""
    level = 0
    for piece in line.split("⟨")[:-1]:
        level += 1 - piece.count("⟩")
        if level > 1:
            return False
    return True


def _grid(items: list[object], pictures: list[Picture], columns: int) -> list[Picture]:
    """A picture of each row of elements."""
    widths = []
    for column in range(columns):
        safepoint.check()
        if all(isinstance(item, float) for item in items[column::columns]):
            lines = number_lines(bridge.make_list(items[column::columns]), 1)
            pictures[column::columns] = [[line[2:-2]] for line in lines]
        widths.append(max([len(picture[0]) for picture in pictures[column::columns]]))
    rows, area, row_width = [], 0, sum(widths)
    for start in range(0, len(pictures), columns):
        safepoint.check()
        row = pictures[start : start + columns]
        height = max(map(len, row))
        check_room(area := area + _CHARACTER_BYTES * height * row_width)
        padded = [
            [line.ljust(width) for line in picture] + [" " * width] * (height - len(picture))
            for picture, width in zip(row, widths, strict=True)
        ]
        rows.append([f"  {' '.join(parts)}  " for parts in zip(*padded, strict=True)])
    return rows


def _characters(text: str, shape: tuple[int, ...]) -> Picture:
    lines = character_lines(text, shape[-1] if shape else 1)
    if not shape:
        return _framed([[f" '{lines[0][2]}' "]], shape)
    planes = _planes(lines, shape)
    for plane in planes:
        plane[0] = (' "' if plane is planes[0] else " ·") + plane[0][2:]
    planes[-1][-1] = planes[-1][-1][:-2] + '" '
    return _framed(planes, shape)


def _planes(rows: list[Row], shape: tuple[int, ...]) -> list[list[Row]]:
    """The rows of each cell of rank 2."""
    if len(shape) < 3:
        return [rows]
    return [rows[start : start + shape[-2]] for start in range(0, len(rows), shape[-2])]


def _framed(planes: list[Picture], shape: tuple[int, ...]) -> Picture:
    """Stack planes that have margins, with a blank line for each axis that steps, and add the corners."""
    rank, width = len(shape), len(planes[0][0])
    corner = "┌·" if rank == 0 else "┌─" if rank <= 5 else f"┌{rank}"
    lines = [corner.ljust(width), *planes[0]]
    for number in range(1, len(planes)):
        lines.append(" " * width)
        index = number
        for length in shape[-3:0:-1]:
            index, rest = divmod(index, length)
            if rest:
                break
            lines.append(" " * width)
        lines += planes[number]
    lines[1] = _RANK_MARKS[min(rank, 5)] + lines[1][1:]
    lines.append("┘".rjust(width))
    return lines
