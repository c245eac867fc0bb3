"""The arrays of automatic dispatch: work that is not yet placed, and results that lie on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from rasher.gpu.chain import Chain
from rasher.gpu.dtypes import Shape
from rasher.kernels.expression import STORED, Expr, Type, bit, f64, i8, i16, i32, i64
from rasher.kernels.kinds import F64
from rasher.offload.costs import Account
from rasher.offload.residence import copies_of, extent, node_of
from rasher.values import bridge
from rasher.values.array import Array

if TYPE_CHECKING:
    from rasher.offload.automatic import Automatic

# Bounds on integers, or None for numbers that may be anything.
Span: TypeAlias = tuple[int, int] | None
# Past this, the CPU's arithmetic rounds.
EXACT = 2**53

_SPANS = {bit: (0, 1), **{kind: (-(1 << kind.bits - 1), (1 << kind.bits - 1) - 1) for kind in (i8, i16, i32)}}


def span_of(kind: Type) -> Span:
    return _SPANS.get(kind)


def narrowest(span: Span) -> Type:
    if span is None:
        return f64
    return next((kind for kind, (low, high) in _SPANS.items() if low <= span[0] and span[1] <= high), i64)


def reach(span: tuple[int, int]) -> int:
    return max(-span[0], span[1])


class Stored(NamedTuple):
    chain: Chain
    span: Span


class Call(NamedTuple):
    """A function's call, or with `f` that of a modifier."""

    function: Any
    f: Any
    g: Any
    w: Any
    x: Any


class Node:
    """At first it has a call, and then its result: `stored` on the device, or `on_cpu`, or both.

    A call is the scalar operation `name`, unless `move` makes its value, from a writer and the operands.
    """

    def __init__(self, engine: Automatic, shape: Shape, whole: bool) -> None:
        self.engine, self.shape, self.size, self.whole = engine, shape, math.prod(shape), whole
        self.call: Call | None = None
        self.name = ""
        self.move: Callable[..., tuple[Expr, Span]] | None = None
        self.operands: Sequence[Any] = ()
        # The steps in its kernel, and the identities of the arrays that they read.
        self.weight = 0
        self.arrays: frozenset[int] = frozenset()
        self.stored: Stored | None = None
        # It may be one of the CPU's deferred arrays.
        self.on_cpu: Array | None = None
        self.account: Account | None = None
        self.notes: dict[str, Any] = {}

    def done(self) -> None:
        self.call, self.move, self.operands, self.weight = None, None, (), 0

    def stays(self, dropped: bool) -> bool:
        return self.engine.place(self, wanted_here=False)

    def host(self) -> Array:
        return self.engine.for_cpu(self)


def waiting(operand: object) -> Node | None:
    """An operand's node, if its work is still to do."""
    node: Node | None = node_of(operand)
    return node if node and node.call else None


def is_flat(operand: object) -> bool:
    """Whether it is an array of numbers that a device can be given with no work by the CPU."""
    if node := node_of(operand):
        return bool(node.stored or node.call)
    return isinstance(operand, Array) and bridge.stored_kind(operand) <= F64 and bridge.size_of(operand) > 0


def is_whole(operand: Any) -> bool:
    """Whether it is known to hold integers, if nothing overflows."""
    if isinstance(operand, float):
        return operand.is_integer() and abs(operand) < EXACT
    if node := node_of(operand):
        return bool(node.stored.span if node.stored else node.whole)
    return bridge.stored_kind(operand) < F64


def copy_on_device(array: Array, key: str) -> Stored | None:
    node = node_of(array)
    found: Stored | None = node.stored if node else copies_of(array).get(key)
    return found


class Survey:
    """What some operands' work involves, for the cost model."""

    def __init__(self, key: str, operands: Sequence[Any]) -> None:
        self.key, self.steps, self.widest = key, 0, 1.0
        # The bytes of all arrays that are read, of each that only the host has, and only the device.
        self.read = 0
        self.uploads: list[int] = []
        self.downloads: list[int] = []
        self.seen: dict[int, int] = {}
        self.outline: list[Hashable] = []
        for operand in operands:
            self._visit(operand)

    def _visit(self, operand: Any) -> None:
        node = operand if isinstance(operand, Node) else node_of(operand)
        if node is None and not isinstance(operand, Array):
            self.outline.append(None)
        elif (identity := id(node or operand)) in self.seen:
            self.outline.append(self.seen[identity])
        else:
            self.seen[identity] = len(self.seen)
            self.outline.append(node.name if node and node.call else "array")
            if node and node.call:
                self.steps += node.size
                self.widest = max(self.widest, 1 if node.whole else 8)
                for inner in node.operands:
                    self._visit(inner)
            else:
                self._count(operand, node)

    def _count(self, array: Array, node: Node | None) -> None:
        if node is None:
            nbytes, bits = extent(array)[1], STORED[bridge.stored_kind(array)].bits
        elif node.stored:
            nbytes, bits = node.stored.chain.nbytes, node.stored.chain.type.bits
        else:
            nbytes, bits = node.size * 4, 32
        self.outline.append(bits)
        self.read, self.widest = self.read + nbytes, max(self.widest, bits / 8)
        if not copy_on_device(array, self.key):
            self.uploads.append(nbytes)
        elif node and node.on_cpu is None:
            self.downloads.append(nbytes)
