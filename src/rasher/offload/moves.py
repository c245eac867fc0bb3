"""Calls that can be put off, because they cannot fail: arithmetic, and those that only move elements."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from rasher.gpu.dtypes import Shape
from rasher.kernels.expression import Expr, i32, select, u32
from rasher.offload.exact import CLOSED, POSITION, REAL, TESTS, Bounded, Writer
from rasher.offload.nodes import Call, is_flat, is_whole
from rasher.offload.residence import operation_name, resolved
from rasher.values import bridge
from rasher.values.array import Array

# Positions are counted in i32, and a kernel's last group may run past the end.
LARGEST = 2**31 - 2**20


class Step(NamedTuple):
    name: str
    shape: Shape
    operands: Sequence[Any]
    whole: bool
    move: Callable[..., Bounded] | None = None


def shape_of(operand: object) -> Shape:
    return bridge.shape_of(operand) if isinstance(operand, Array) else ()


def _arithmetic(call: Call, name: str) -> Step | None:
    operands = [call.x] if call.w is None else [call.w, call.x]
    if name == "power" and isinstance(call.x, float) and call.x == 2:
        name, operands = "multiply", [call.w, call.w]
    if name not in CLOSED and name not in REAL and name not in TESTS:
        return None
    low, high = sorted((shape_of(operands[0]), shape_of(operands[-1])), key=len)
    if high[: len(low)] != low:
        return None
    return Step(name, high, operands, name in TESTS or (name in CLOSED and all(map(is_whole, operands))))


def _counted(size: int, writer: Writer) -> Bounded:
    return POSITION, (0, size - 1)


def _cycled(size: int, writer: Writer, x: Any) -> Bounded:
    if isinstance(x, float) or bridge.size_of(x) == size:
        return writer.value(x)
    return writer.at(x, POSITION % writer.size(bridge.size_of(x)))


def _reshape(w: Any, x: Any) -> Step | None:
    if w is None:
        lengths: list[object] = [float(math.prod(shape_of(x)))]
    elif isinstance(w, float):
        lengths = [w]
    elif len(shape_of(w)) == 1 and bridge.size_of(w) < 64:
        lengths = bridge.items_of(resolved(w))
    else:
        return None
    shape = tuple(int(one) for one in lengths if isinstance(one, float) and is_whole(one) and one > 0)
    if len(shape) < len(lengths):
        return None
    return Step("⥊", shape, [x], is_whole(x), partial(_cycled, math.prod(shape)))


def _get_index_in_cell(writer: Writer, x: Array, cell_size: int) -> Expr:
    """An unsigned remainder takes a GPU fewer instructions than a signed one."""
    if cell_size == bridge.size_of(x):
        return POSITION
    return (POSITION.to(u32) % writer.size(cell_size).to(u32)).to(i32)


def _shifted(period: int, offset: int, writer: Writer, x: Array, padding: float) -> Bounded:
    within = _get_index_in_cell(writer, x, period)
    inside = within < writer.size(period - offset) if offset > 0 else within >= writer.size(-offset)
    moved = writer.at(x, select(inside, POSITION + writer.size(offset), POSITION))
    return writer.choose(inside, moved, writer.value(padding))


def _rotated(period: int, offset: int, writer: Writer, x: Array) -> Bounded:
    early = _get_index_in_cell(writer, x, period) < writer.size(period - offset)
    return writer.at(x, POSITION + select(early, writer.size(offset), writer.size(offset - period)))


def _slide(glyph: str, w: Any, x: Any, frame: int) -> Step | None:
    """Shift or rotate each cell under `frame` axes."""
    shape = shape_of(x)
    if frame >= len(shape) or isinstance(w, Array):
        return None
    period, step = math.prod(shape[frame:]), math.prod(shape[frame + 1 :])
    if glyph == "⌽":
        if w is None or not is_whole(w):
            return None
        return Step(glyph, shape, [x], is_whole(x), partial(_rotated, period, int(w) % shape[frame] * step))
    if w is not None and frame != len(shape) - 1:
        return None
    operands, move = [x, w or 0.0], partial(_shifted, period, step if glyph == "«" else -step)
    return Step(glyph, shape, operands, all(map(is_whole, operands)), move)


def frame_of(glyph: str, g: object, x: object) -> int | None:
    """The axes of `x` that Cells or Rank goes over."""
    axes = len(shape_of(x))
    if glyph == "˘":
        return min(1, axes)
    if not (isinstance(g, float) and is_whole(g)):
        return None
    return min(axes, -int(g)) if g < 0 else max(0, axes - int(g))


def glyph_of(f: Any) -> str:
    return bridge.name_of(f) or "" if bridge.is_primitive(f) else ""


def step_for(glyph: str, call: Call) -> Step | None:
    w, x = call.w, call.x
    if glyph == "⥊" and (isinstance(x, float) or is_flat(x)):
        return _reshape(w, x)
    if not all(one is None or isinstance(one, float) or is_flat(one) for one in (w, x)):
        return None
    if glyph == "↕" and w is None and isinstance(x, float) and is_whole(x) and x > 0:
        return Step(glyph, (int(x),), [], True, partial(_counted, int(x)))
    if glyph in ("⌽", "«", "»"):
        return _slide(glyph, w, x, 0)
    if glyph in ("˘", "⎉") and glyph_of(call.f) in ("⌽", "«", "»"):
        frame = frame_of(glyph, call.g, x)
        return None if frame is None else _slide(glyph_of(call.f), w, x, frame)
    name = operation_name(call.function, w is not None)
    return _arithmetic(call, name) if name else None
