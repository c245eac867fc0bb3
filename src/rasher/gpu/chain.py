"""An array on a device, as a formula over stored inputs. A stored array is the simplest such chain."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from rasher.gpu.dtypes import TO_NUMPY, TYPES, Host, Shape, byte_count
from rasher.gpu.formula import Formula, formula_of, substitute, template
from rasher.gpu.quantised import Q4_K, Q6_K
from rasher.kernels.expression import Expr, Type, argument

if TYPE_CHECKING:
    from rasher.gpu.device import Device

STORED = {kind.name: formula_of(argument(kind, 0)) for kind in (*TYPES.values(), Q4_K, Q6_K)}
_blank = object.__new__


class Chain:
    """`inputs` has a device's memory or a number for each leaf, and then the flag of a fallible formula."""

    __slots__ = ("device", "formula", "inputs", "shape", "size", "type")

    def __init__(self, device: Device, shape: Shape, formula: Formula, inputs: Sequence[Any]) -> None:
        self.device = device
        self.shape = shape
        self.formula = formula
        self.inputs = inputs
        self.size = shape[0] if len(shape) == 1 else math.prod(shape)
        self.type = formula.type

    @property
    def nbytes(self) -> int:
        return byte_count(self.type, self.size)

    @property
    def memory(self) -> Any:
        return self.stored().inputs[0]

    def blank(self) -> Host:
        """A host array that has room for the stored form."""
        if self.type.bits < 8:
            return np.empty(self.nbytes, np.uint8)
        return np.empty(self.shape, TO_NUMPY[self.type.name])

    def stored(self) -> Chain:
        return self if self.formula.stored else self.device.map(self)

    def reshaped(self, *shape: int) -> Chain:
        return Chain(self.device, shape, self.formula, self.inputs)

    def to(self, kind: Type) -> Chain:
        if kind is self.type:
            return self
        return Chain(self.device, self.shape, _converted(self.formula, kind.name), self.inputs)

    def flagged(self, flag: Chain) -> Chain:
        """A fallible chain, with the i32 that is set wherever its evaluation fails."""
        return Chain(self.device, self.shape, self.formula, [*self.inputs, flag.memory])

    def moved(self, device: Device) -> Chain:
        """The same chain on another device. One of the two is the CPU."""
        if device is self.device:
            return self
        move = self.device.fetch if device.name == "cpu" else device.send
        device.require(self.formula)
        inputs = [source if type(source) in (int, float) else move(source) for source in self.inputs]
        return Chain(device, self.shape, self.formula, inputs)

    def as_columns(self) -> Chain:
        """This vector, as an operand that repeats for each row of a fold."""
        return Chain(self.device, self.shape, _columns(self.type.name), [self.memory])


@lru_cache(1024)
def _converted(formula: Formula, kind: str) -> Formula:
    return formula_of(formula.roots[0].to(TYPES[kind]), *formula.roots[1:])


@lru_cache
def _columns(kind: str) -> Formula:
    return formula_of(Expr("column", TYPES[kind]))


def fuse(outer: Formula, operands: Sequence[Chain | float], device: Device, shape: Shape) -> Chain:
    """Put chains or numbers in place of a formula's inputs. An array that recurs is read once.

    The operand of a "gather" must be stored.
    """
    inputs: list[Any] = []
    places: dict[int, int] = {}
    parts: list[tuple[Formula | None, tuple[int, ...]]] = []
    for leaf in outer.leaves:
        operand = operands[int(leaf.detail)]
        if isinstance(operand, Chain):
            formula, sources = operand.formula, operand.inputs
        else:
            formula, sources = None, [_number(operand, leaf.type)]
        slots = []
        for source in sources:
            slot = len(inputs) if type(source) in (int, float) else places.setdefault(id(source), len(inputs))
            if slot == len(inputs):
                inputs.append(source)
            slots.append(slot)
        parts.append((formula, tuple(slots)))
    return Chain(device, shape, _fused(outer, tuple(parts)), inputs)


def _number(value: float, kind: Type) -> float:
    if kind.floating:
        return float(value)
    low = -(1 << kind.bits - 1) if kind.signed else 0
    if not low <= value < low + (1 << kind.bits) or value != int(value):
        raise OverflowError(f"{value} does not fit {kind.name}")
    return int(value)


@lru_cache(4096)
def _fused(outer: Formula, parts: tuple[tuple[Formula | None, tuple[int, ...]], ...]) -> Formula:
    def moved(inner: Formula, slots: Sequence[int]) -> Expr:
        if inner.fallible:
            raise ValueError("a chain that may fail must be stored before it is used in another")
        return substitute(
            inner, lambda leaf: leaf if leaf.op == "index" else replace(leaf, detail=slots[int(leaf.detail)])
        )[0]

    def filled(leaf: Expr) -> Expr:
        if leaf.op == "index":
            return leaf
        inner, slots = by_slot[leaf.detail]
        if inner is None:
            return Expr("scalar", leaf.type, (), slots[0])
        if leaf.op == "gather":
            return Expr("gather", inner.type, leaf.operands, slots[0]).to(leaf.type)
        return moved(inner, slots).to(leaf.type)

    by_slot = {leaf.detail: part for leaf, part in zip(outer.leaves, parts, strict=True)}
    return formula_of(*substitute(outer, filled))


def combine(meaning: Callable[..., Expr], kind: Type, first: Chain, *others: Chain | float) -> Chain:
    """Apply `meaning` to operands that are converted to `kind`."""
    return fuse(template(meaning, kind.name, 1 + len(others)), (first, *others), first.device, first.shape)


def extended(meaning: Callable[..., Expr], first: Chain, second: Chain | float) -> Chain:
    """As `combine`, but quicker, for operands of one float type."""
    inputs = first.inputs
    # The fields are copied, since working them out again would take a fifth of a short chain's time.
    chain = _blank(Chain)
    chain.device = first.device
    chain.shape = first.shape
    chain.size = first.size
    chain.type = first.type
    if type(second) is float:
        chain.formula = _extended(meaning, first.formula, None, len(inputs))
        chain.inputs = [*inputs, second]
        return chain
    assert type(second) is Chain
    slots: tuple[int, ...] = ()
    for source in second.inputs:
        slot = 0
        for known in inputs:
            if known is source and type(source) is not float and type(source) is not int:
                break
            slot += 1
        else:
            inputs = [*inputs, source]
        slots += (slot,)
    chain.formula = _extended(meaning, first.formula, second.formula, *slots)
    chain.inputs = inputs
    return chain


@lru_cache(4096)
def _extended(meaning: Callable[..., Expr], first: Formula, second: Formula | None, *slots: int) -> Formula:
    return _fused(
        template(meaning, first.type.name, 2), ((first, tuple(range(len(first.leaves)))), (second, slots))
    )
