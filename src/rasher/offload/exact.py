"""Writes chains whose results are the CPU's, to the bit.

Integers carry bounds, which choose each step's type and each result's storage. A step whose bounds are
too wide is checked instead, and fails the whole chain if it overflows. Other numbers need f64 and IEEE 754.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any, NamedTuple, TypeAlias

from rasher.gpu import arithmetic
from rasher.gpu.chain import Chain, fuse
from rasher.gpu.device import Device
from rasher.gpu.dtypes import Shape
from rasher.gpu.errors import Unsupported
from rasher.gpu.formula import formula_of
from rasher.kernels.expression import Expr, Type, argument, f32, f64, i32, i64, select
from rasher.offload.meanings import meaning
from rasher.offload.nodes import EXACT, Node, Span, Stored, is_whole, narrowest, reach, span_of, waiting
from rasher.offload.residence import on_numbers
from rasher.values import bridge
from rasher.values.array import Array

Bounded: TypeAlias = tuple[Expr, Span]

# Operations whose result is an integer whatever they are given, with its bounds.
TESTS: dict[str, Span] = {
    **dict.fromkeys(["equals", "not_equals", "less", "greater", "less_or_equal", "greater_or_equal"], (0, 1)),
    "sign": (-1, 1),
}
# Those that take integers to integers. Except for modulus, their extremes are at the bounds or at zero.
CLOSED = {"add", "subtract", "multiply", "span", "or", "not", "negate", "absolute", "conjugate"}
CLOSED |= {"minimum", "maximum", "floor", "ceiling", "modulus"}
# The others that IEEE 754 defines exactly.
REAL = {"divide", "reciprocal", "square_root"}

# Where an f32 estimate is within these, the result fits. The margins cover the estimate's rounding.
_SAFE = {i32: 2**31 - 4096, i64: EXACT // 2}
_LIMIT = {i32: 2**31 - 1, i64: EXACT - 1}

POSITION = Expr("index", i32)


class Way(NamedTuple):
    """One attempt at a chain."""

    # Whether a result that may not fit i32 is stored so all the same, and checked.
    narrow: bool
    # Whether all arithmetic is in f64.
    real: bool


def ways(device: Device) -> list[Way]:
    wider = [(Way(False, False), "i64"), (Way(False, True), "f64")]
    return [Way(True, False), *[way for way, kind in wider if kind not in device.lacks]]


def inexact() -> Unsupported:
    return Unsupported("the device cannot give the exact result")


def _register(span: Span) -> Type:
    kind = narrowest(span)
    return kind if kind.bits >= 32 else i32


def _hull(*spans: Span) -> Span:
    known = [span for span in spans if span]
    return (
        (min(low for low, _ in known), max(high for _, high in known)) if len(known) == len(spans) else None
    )


def _bounds(name: str, spans: list[tuple[int, int]]) -> tuple[int, int]:
    corners = product(*[{low, high, min(max(0, low), high)} for low, high in spans])
    values = [on_numbers(name, corner[0], corner[-1]) for corner in corners]
    return int(min(values)), int(max(values))


class Writer:
    """Gathers the operands and the failures of one kernel. `store` puts an array on the device."""

    def __init__(self, device: Device, way: Way, store: Callable[[Array], Stored]) -> None:
        self.device, self.way, self.store = device, way, store
        self.operands: list[Chain | float] = []
        self.failures: list[Expr] = []
        self.known: dict[int, Bounded] = {}

    def input(self, kind: Type, operand: Chain | float) -> Expr:
        self.operands.append(operand)
        return argument(kind, len(self.operands) - 1)

    def size(self, value: int) -> Expr:
        return self.input(i32, value)

    def read(self, source: Stored, position: Expr | None = None) -> Bounded:
        leaf = self.input(source.chain.type, source.chain)
        if position:
            leaf = Expr("gather", leaf.type, (position,), leaf.detail)
        return leaf.to(_register(source.span)), source.span

    def at(self, operand: Array, position: Expr) -> Bounded:
        return self.read(self.store(operand), position)

    def value(self, operand: Any) -> Bounded:
        if isinstance(operand, float):
            span = (int(operand), int(operand)) if is_whole(operand) else None
            return self.input(_register(span), operand), span
        if id(operand) not in self.known:
            node = waiting(operand)
            self.known[id(operand)] = self.result(node) if node else self.read(self.store(operand))
        return self.known[id(operand)]

    def result(self, node: Node) -> Bounded:
        if node.move:
            return node.move(self, *node.operands)
        return self.apply(node.name, *[self._spread(operand, node.size) for operand in node.operands])

    def _spread(self, operand: Any, size: int) -> Bounded:
        if isinstance(operand, float) or bridge.size_of(operand) == size:
            return self.value(operand)
        return self.at(operand, POSITION // self.size(size // bridge.size_of(operand)))

    def choose(self, condition: Expr, yes: Bounded, no: Bounded) -> Bounded:
        span = _hull(yes[1], no[1])
        return select(condition, yes[0].to(_register(span)), no[0].to(_register(span))), span

    def apply(self, name: str, *inputs: Bounded) -> Bounded:
        spans = [span for _, span in inputs if span]
        if len(spans) < len(inputs) or name in REAL or (self.way.real and name not in TESTS):
            value = meaning(name, *[value.to(f64) for value, _ in inputs])
            return value.to(i32 if name in TESTS else f64), TESTS.get(name)
        if name in ("floor", "ceiling"):
            return inputs[0]
        if name == "modulus":
            return self._modulus(inputs[0][0], spans[0], inputs[1][0], spans[1])
        span = TESTS.get(name) or _bounds(name, spans)
        kind = _register(_hull(*spans) if "i64" in self.device.lacks else _hull(span, *spans))
        # The CPU rounds each step of Span and Or, so those must be exact too.
        largest = {"span": reach(span) + 1, "or": math.prod(reach(one) + 1 for one in spans)}.get(name, 0)
        if largest >= EXACT:
            self.failures += [
                value.to(f32).apply("abs") > 2.0 ** (26 if name == "or" else 51) for value, _ in inputs
            ]
        if reach(span) >= EXACT or narrowest(span).bits > kind.bits:
            estimate, limit = meaning(name, *[value.to(f32) for value, _ in inputs]), _LIMIT[kind]
            self.failures.append(estimate.apply("abs") > _SAFE[kind])
            span = min(max(span[0], -limit), limit), max(min(span[1], limit), -limit)
        return meaning(name, *[value.to(kind) for value, _ in inputs]).to(_register(span)), span

    def _modulus(self, w: Expr, w_span: tuple[int, int], x: Expr, x_span: tuple[int, int]) -> Bounded:
        kind, span = _register(_hull(w_span, x_span)), (min(0, w_span[0] + 1), max(0, w_span[1] - 1))
        if w_span[0] <= 0 <= w_span[1]:
            self.failures.append(w.eq(0))
        w, x = w.to(kind), x.to(kind)
        if w_span[0] == w_span[1] > 0 and w_span[0].bit_count() == 1:
            return (x & (w - 1)).to(_register(span)), span
        return arithmetic.remainder(x, w).to(_register(span)), span

    def chain(self, value: Expr, shape: Shape) -> Chain:
        failure = [reduce(Expr.__or__, self.failures)] if self.failures else []
        chain = fuse(formula_of(value, *failure), self.operands, self.device, shape)
        self.device.require(chain.formula)
        return chain

    def stored(self, bounded: Bounded, shape: Shape) -> Stored | None:
        """Run the kernel. None if it failed."""
        value, span = bounded
        if narrowest(span) is i64 and self.way.narrow:
            self.failures.append(value.to(i32).to(i64).ne(value))
            span = span_of(i32)
        chain = self.device.attempt(self.chain(value.to(narrowest(span)), shape))
        return Stored(chain, span) if chain else None
