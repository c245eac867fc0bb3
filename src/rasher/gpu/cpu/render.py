"""Renders a kernel as LLVM IR. A value has one lane or many, and one lane is spread to meet many."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rasher.gpu.builder import Array, Builder, Variable
from rasher.gpu.cpu.elementary import QUICK
from rasher.gpu.formula import bitcast, least
from rasher.kernels import llvm
from rasher.kernels.expression import (
    Expr,
    Type,
    argument,
    bf16,
    bit,
    f16,
    f32,
    f64,
    i32,
    i64,
    select,
    u16,
)
from rasher.kernels.targets import Level


def _half_from_bits(bits: Expr) -> Expr:
    word = bits.to(i32)
    moved = (word & 0x7FFF) << 13
    size = select(moved >= 0x7C00 << 13, moved | 0x7F800000, bitcast(bitcast(moved, f32) * 2.0**112, i32))
    return bitcast(size | (word & 0x8000) << 16, f32)


class Memory(Array):
    def __init__(self, k: Kernel, pointer: str, kind: Type) -> None:
        self.k, self.pointer, self.kind = k, pointer, kind

    def __getitem__(self, index: Expr) -> Expr:
        return self.run(index, 1)

    def run(self, index: Expr, lanes: int = 0) -> Expr:
        k = self.k
        as_bits = self.kind is bf16 or (self.kind is f16 and k.level.name == "x86-64-v2")
        value = k.name(
            k.f.load(self.pointer, u16 if as_bits else self.kind, k.value(index), lanes or k.lanes)
        )
        if as_bits:
            return bitcast(value.to(i32) << 16, f32) if self.kind is bf16 else _half_from_bits(value)
        return value.to(f32) if self.kind is f16 else value

    def gather(self, index: Expr) -> Expr:
        return self.k.each_lane(index, self.__getitem__)

    def __setitem__(self, index: Expr, value: Expr) -> None:
        self.k.f.store(self.k.value(value), self.pointer, self.k.value(index))

    def at(self, index: Expr, kind: Type | None = None) -> Memory:
        """The array from `index` on, perhaps seen as another type."""
        return Memory(
            self.k, self.k.f.element(self.pointer, self.kind, self.k.value(index)), kind or self.kind
        )


class Slot(Variable):
    def __init__(self, k: Kernel, initial: Expr) -> None:
        self.k, self.slot = k, llvm.Variable(k.f, k.value(initial))

    def get(self) -> Expr:
        return self.k.name(self.slot.get())

    def set(self, value: Expr) -> None:
        self.slot.set(self.k.value(value))


class Kernel(Builder):
    index_type = i64

    def __init__(self, level: Level) -> None:
        self.level, self.module = level, llvm.Module(level.vector_bytes)
        self.f = self.module.function("kernel", "ptr %slots, ptr %w, ptr %x, i64 %part, i64 %worker")
        self.names: dict[Expr, llvm.Value] = {}
        self.known: dict[Expr, llvm.Value] = {}
        self.part = self.name(llvm.Value("%part", i64))
        self.lanes, self.slots, self.has_bits = 1, 0, False

    def source(self) -> str:
        self.f.finish()
        return str(self.module)

    def name(self, value: llvm.Value) -> Expr:
        leaf = Expr("name", value.type)
        self.names[leaf] = value
        return leaf

    def value(self, root: Expr) -> llvm.Value:
        if root in self.names:
            return self.names[root]
        if root not in self.known:
            self.known[root] = self._step(root)
        return self.known[root]

    def _step(self, step: Expr) -> llvm.Value:
        if step.op == "constant":
            assert not isinstance(step.detail, str)
            number = step.detail
            return (
                self.f.cast(llvm.literal(f64, number), step.type)
                if step.type.floating
                else llvm.literal(step.type, number)
            )
        if step.op == "call" and (quick := QUICK.get((str(step.detail), step.type.name))):
            return self.value(quick(self, *step.operands))
        values = [self.value(operand) for operand in step.operands]
        lanes = max(value.lanes for value in values)
        values = [self.f.broadcast(value, lanes) if value.lanes == 1 else value for value in values]
        if step.op == "bitcast":
            return self.f.reinterpret(values[0], step.type, lanes)
        if step.op == "fma":
            return self.f.call("llvm.fmuladd", values[0], *values)
        if step.op == "cast":
            return self.f.cast(values[0], step.type)
        inputs = tuple(argument(value.type, index) for index, value in enumerate(values))
        return self.f.evaluate([Expr(step.op, step.type, inputs, step.detail)], values)[0]

    def _slot(self) -> str:
        self.slots += 1
        return self.f.element("%slots", i64, llvm.literal(i64, self.slots - 1))

    def number(self, kind: Type | None = None) -> Expr:
        kind = kind or i64
        return self.name(self.f.load(self._slot(), f64 if kind.floating else i64)).to(kind)

    def array(self, kind: Type, writable: bool = False) -> Memory:
        self.has_bits |= kind is bit
        return Memory(self, self.f.emit(f"load ptr, ptr {self._slot()}"), kind)

    def local(self, kind: Type, count: int) -> Memory:
        return Memory(self, self.f.stack_slot(f"[{count} x {llvm.spelled(kind)}], align 64"), kind)

    def variable(self, initial: Expr) -> Slot:
        return Slot(self, self.spread(initial))

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer = dict(self.known)
        yield
        self.known = outer

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        """Where the condition holds in any lane."""
        with self.f.when(self.f.any_set(self.value(condition))), self._scope():
            yield

    @contextmanager
    def one_lane(self) -> Iterator[int]:
        """Scalar code within a vector loop. Gives that loop's lanes."""
        lanes, self.lanes = self.lanes, 1
        yield lanes
        self.lanes = lanes

    def give_up(self) -> None:
        self.f.returns(llvm.literal(i64, 1))

    def steps(self, index: Slot, end: Expr, step: int) -> Iterator[Expr]:
        with self.f.steps(index.slot, self.value(end), step) as position, self._scope():
            yield self.name(position)

    def loop(self, start: Expr | int, end: Expr | int) -> Iterator[Expr]:
        return self.steps(Slot(self, self.size(start)), self.size(end), 1)

    def share(self, count: Expr, each: Expr) -> tuple[Expr, Expr]:
        """The start and end of this part's items."""
        return self.part * each, least(self.part * each + each, count)

    def stages(self, start: Expr | int, kind: Type, *registers: int) -> Iterator[Slot]:
        """Set the lanes for vectors of so many registers in turn, and last to one. Gives a shared counter."""
        index = Slot(self, self.size(start))
        # A vector of bits must start on a byte, which a row need not.
        for count in () if self.has_bits else registers:
            self.lanes = count * self.level.vector_bytes * 8 // max(32, kind.bits)
            yield index
        self.lanes = 1
        yield index

    def sweep(self, start: Expr | int, end: Expr, kind: Type, *registers: int) -> Iterator[Expr]:
        """Loops that together cover a range, a vector at a time."""
        for index in self.stages(start, kind, *registers):
            yield from self.steps(index, end, self.lanes)

    def spread(self, value: Expr) -> Expr:
        found = self.value(value)
        return self.name(self.f.broadcast(found, self.lanes)) if found.lanes == 1 else value

    def positions(self, index: Expr) -> Expr:
        return index + self.name(llvm.vector(index.type, range(self.lanes)))

    def lane(self, value: Expr, index: Expr | int) -> Expr:
        return self.name(self.f.lane(self.value(value), self.value(self.size(index))))

    def each_lane(self, value: Expr, function: Callable[[Expr], Expr]) -> Expr:
        lanes = range(self.value(value).lanes)
        return self.name(self.f.assemble([self.value(function(self.lane(value, lane))) for lane in lanes]))

    def shuffle(self, value: Expr, order: Sequence[int], filler: Expr | None = None) -> Expr:
        """Lanes past the last take the filler."""
        found = self.value(value)
        other = self.f.broadcast(self.value(filler), found.lanes) if filler else found
        return self.name(self.f.shuffle(found, other, order))

    def across(self, value: Expr, combine: Callable[[Expr, Expr], Expr]) -> Expr:
        lanes = self.value(value).lanes
        while lanes > 2:
            lanes //= 2
            value = combine(self.shuffle(value, range(lanes)), self.shuffle(value, range(lanes, 2 * lanes)))
        return combine(self.lane(value, 0), self.lane(value, 1)) if lanes == 2 else value

    def fold(
        self,
        combine: Callable[[Expr, Expr], Expr],
        neutral: Expr,
        start: Expr | int,
        end: Expr,
        term: Callable[[Expr], Expr],
    ) -> Expr:
        """Fold a range. Four registers at a time hide the latency of each step."""
        result = neutral
        for index in self.stages(start, neutral.type, 4, 1):
            total = self.variable(neutral)
            for i in self.steps(index, end, self.lanes):
                total.set(combine(total.get(), term(i)))
            result = combine(result, self.across(total.get(), combine))
        return result
