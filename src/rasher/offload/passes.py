"""Calls that run at once: folds, scans, Sort, Grade, Select, Replicate and the matrix product.

Each raises Unsupported if it finds that the device cannot give the CPU's result, or that there is an error.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from rasher.gpu.chain import Chain
from rasher.gpu.formula import least
from rasher.kernels.expression import Expr, Type, bit, f64, i32, i64, select
from rasher.offload.exact import POSITION, Bounded, Writer, inexact
from rasher.offload.moves import LARGEST, frame_of, glyph_of, shape_of
from rasher.offload.nodes import EXACT, Call, Span, Stored, is_flat, is_whole, narrowest, reach
from rasher.offload.residence import on_numbers, operation_name
from rasher.offload.runner import Runner
from rasher.values import bridge
from rasher.values.array import Array

# The last two are the minimum and the maximum of booleans, and are taken only for those.
_FOLDS = {"add": "sum", "minimum": "min", "maximum": "max", "multiply": "min", "or": "max"}


class Pass(NamedTuple):
    # The calibrated operation that it is like, its steps, and the elements of its result.
    like: str
    steps: int
    results: int
    operands: Sequence[Any]
    run: Callable[[Runner], Stored | float]


def _fit(run: Runner, span: Span) -> Type | None:
    """A type in which integers within these bounds add exactly, in any order."""
    if span is None or reach(span) >= EXACT:
        return None
    return i32 if narrowest(span) is not i64 else None if "i64" in run.device.lacks else i64


def _sums(span: Span, length: int, start: float) -> Span:
    if span is None or not is_whole(start):
        return None
    return min(0, span[0] * length) + min(0, int(start)), max(0, span[1] * length) + max(0, int(start))


def _foldable(run: Runner, name: str, x: Array, length: int, start: float | None) -> tuple[Chain, Span]:
    """The chain to fold or scan, in the type to do it in, and bounds on the results."""
    readings: list[Callable[[Writer], Bounded]] = [
        lambda writer: writer.value(x),
        lambda writer: writer.read(run.store(x)),
        lambda writer: writer.read(run.measured(x)),
    ]
    for reading in readings:
        value, span = reading(writer := run.writer())
        if name == "add":
            span = _sums(span, length, start or 0.0)
            kind = _fit(run, span)
        else:
            logical = narrowest(span) is bit and start in (None, 0, 1)
            kind = value.type if logical or name in ("minimum", "maximum") else None
        if kind and not writer.failures:
            return writer.chain(value.to(kind), shape_of(x)), span
    raise inexact()


def _total(name: str, w: float | None, x: Array, run: Runner) -> float:
    chain, _ = _foldable(run, name, x, bridge.size_of(x), w)
    total = float(run.device.total(chain, _FOLDS[name]))
    return total if w is None else on_numbers(name, total, w)


def _along(name: str, x: Array, axis: int, run: Runner) -> Stored:
    shape = shape_of(x)
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    chain, span = _foldable(run, name, x, length, None)
    folded = run.device.fold(chain, _FOLDS[name], math.prod(before), length, math.prod(after))
    return Stored(folded.reshaped(*before, *after), span)


def _scan(name: str, w: float | None, x: Array, run: Runner) -> Stored:
    chain, span = _foldable(run, name, x, bridge.size_of(x), w)
    scanned = Stored(run.device.scan(chain, _FOLDS[name], True), span)
    if w is None:
        return scanned
    return run.mapped(lambda writer: writer.apply(name, writer.value(w), writer.read(scanned)), chain.shape)


def _folding(glyph: str, f: object, w: Any, x: Array, frame: int) -> Pass | None:
    name, shape, size = operation_name(f, True) or "", shape_of(x), bridge.size_of(x)
    if name not in _FOLDS or frame >= len(shape) or (name not in ("minimum", "maximum") and not is_whole(x)):
        return None
    if glyph != "˝" and len(shape) == 1 and not isinstance(w, Array):
        if glyph == "´":
            return Pass("reduce", size, 0, [x], partial(_total, name, w, x))
        return Pass("scan", size, size, [x], partial(_scan, name, w, x))
    if w is None and (glyph == "˝" or (glyph == "´" and frame == len(shape) - 1)):
        return Pass("reduce", size, size // shape[frame], [x], partial(_along, name, x, frame))
    return None


def _sort(down: bool, x: Array, run: Runner) -> Stored:
    source = run.store(x)
    chain = source.chain.to(source.chain.type if source.chain.type.bits >= 32 else i32)
    if chain.type is f64 and math.isnan(run.device.total(chain, "max")):
        raise inexact()
    ordered = Stored(run.device.sort(chain), source.span)
    if not down and chain.type is source.chain.type:
        return ordered
    return run.mapped(
        lambda writer: writer.read(ordered, writer.size(chain.size - 1) - POSITION if down else None),
        chain.shape,
    )


def _grade(down: bool, x: Array, run: Runner) -> Stored:
    """Sorts keys that have the value above the position, so ties keep their order."""
    size = bridge.size_of(x)
    source, bits = run.store(x), (size - 1).bit_length()
    if source.span is None or (source.span[1] - source.span[0] + 1) << bits > 2**31:
        source = run.measured(x)
    assert source.span
    (low, high), writer = source.span, run.writer()
    keys = (high - low + 1) << bits
    kind = i32 if keys <= 2**31 else i64
    given, end = writer.read(source), writer.value(float(high if down else low))
    value, _ = writer.apply("subtract", *(end, given) if down else (given, end))
    if keys > 2**63 or writer.failures:
        raise inexact()
    key = value.to(kind) << writer.size(bits).to(kind) | POSITION.to(kind)
    ordered = run.device.sort(writer.chain(key, (size,)))

    def position(writer: Writer) -> Bounded:
        return writer.input(kind, ordered).to(i32) & writer.size((1 << bits) - 1), (0, size - 1)

    return run.mapped(position, (size,))


def _cells(writer: Writer, x: Array, index: Callable[[Expr], Expr]) -> Bounded:
    """The major cells of `x` at the indices that a function gives for each place in the result."""
    if (cell := math.prod(shape_of(x)[1:])) == 1:
        return writer.at(x, index(POSITION))
    size = writer.size(cell)
    return writer.at(x, index(POSITION // size) * size + POSITION % size)


def _select(w: Array, x: Array, run: Runner) -> Stored:
    length, *cell = shape_of(x)

    def index(writer: Writer, place: Expr) -> Expr:
        given, span = writer.at(w, place)
        if span is None:
            raise inexact()
        if span[0] >= 0 and span[1] < length:
            return given.to(i32)
        end = writer.size(length).to(given.type)
        found = select(given < 0, given + end, given)
        writer.failures.append(outside := (found < 0) | (found >= end))
        return select(~outside, found, 0).to(i32)

    return run.mapped(lambda writer: _cells(writer, x, partial(index, writer)), (*shape_of(w), *cell))


def _replicate(counts: Array, x: Array | None, run: Runner) -> Stored:
    """Each place of the result finds its source by bisecting the running sums."""
    length, cell = bridge.size_of(counts), shape_of(x)[1:]
    source = run.store(counts)
    if source.span is None or source.span[0] < 0 or source.span[1] * length > LARGEST:
        source = run.measured(counts)
    kind = _fit(run, _sums(source.span, length, 0.0))
    if not (kind and source.span and source.span[0] >= 0):
        raise inexact()
    sums = run.device.scan(source.chain.to(kind), "sum", True)
    total = run.device.item(sums, length - 1)
    if not 0 < total * math.prod(cell) <= LARGEST:
        raise inexact()

    def index(writer: Writer, place: Expr) -> Expr:
        found, last, ends = place.like(0), writer.size(length - 1), writer.input(sums.type, sums)
        # Lengths within a factor of 256 share a kernel.
        for level in reversed(range(min(31, -(-length.bit_length() // 8) * 8))):
            end = Expr("gather", sums.type, (least(found + ((1 << level) - 1), last),), ends.detail)
            found = select(end.to(i32) <= place, found + (1 << level), found)
        return found

    if x is None:
        return run.mapped(lambda writer: (index(writer, POSITION), (0, length - 1)), (total,))
    return run.mapped(lambda writer: _cells(writer, x, partial(index, writer)), (total, *cell))


def _matmul(w: Array, x: Array, run: Runner) -> Stored:
    """Integers whose every partial sum is exact. In f64 that is cuBLAS."""
    (left, w_span), (right, x_span) = run.measured(w), run.measured(x)
    assert w_span and x_span
    bound = reach(w_span) * reach(x_span) * right.shape[0]
    kind = _fit(run, (-bound, bound))
    if kind is None:
        raise inexact()
    working = kind if "f64" in run.device.lacks else f64
    product = run.device.matmul(left.to(working), right.to(working))
    return Stored(product.to(kind).stored(), (-bound, bound))


def _monadic(glyph: str, x: Array) -> Pass | None:
    size = bridge.size_of(x)
    if glyph in ("∧", "∨"):
        return Pass("sort", size, size, [x], partial(_sort, glyph == "∨", x))
    if glyph in ("⍋", "⍒") and is_whole(x):
        return Pass("sort", 2 * size, size, [x], partial(_grade, glyph == "⍒", x))
    if glyph == "/" and is_whole(x):
        return Pass("scan", 2 * size, size, [x], partial(_replicate, x, None))
    return None


def _dyadic(glyph: str, w: Array, x: Array) -> Pass | None:
    left, right = shape_of(w), shape_of(x)
    if not (right and is_whole(w)):
        return None
    if glyph == "⊏":
        size = math.prod(left + right[1:])
        return Pass("take", size, size, [w, x], partial(_select, w, x))
    if glyph == "/" and left == right[:1]:
        return Pass("scan", 2 * math.prod(right), math.prod(right), [w, x], partial(_replicate, w, x))
    if glyph == "•math.MatMul" and len(left) == len(right) == 2 and left[1] == right[0] and is_whole(x):
        return Pass("matmul", math.prod(left) * right[1], left[0] * right[1], [w, x], partial(_matmul, w, x))
    return None


def pass_for(glyph: str, call: Call) -> Pass | None:
    w, x = call.w, call.x
    if not is_flat(x) or not (w is None or isinstance(w, float) or is_flat(w)):
        return None
    if glyph in ("´", "˝", "`"):
        return _folding(glyph, call.f, w, x, 0)
    if glyph in ("˘", "⎉"):
        code, parts = bridge.decompose(call.f)
        frame = frame_of(glyph, call.g, x)
        if w is None and frame and code == 4 and glyph_of(parts[1]) in ("´", "˝"):
            return _folding(glyph_of(parts[1]), parts[0], None, x, frame)
        return None
    if w is None:
        return _monadic(glyph, x) if len(shape_of(x)) == 1 else None
    return _dyadic(glyph, w, x) if isinstance(w, Array) else None
