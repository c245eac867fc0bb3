"""Writes a kernel in a language of the C family. A subclass has the spelling of one.

Integers narrower than 32 bits are held in 32, and cut back after each step that could overflow them.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from rasher.gpu.builder import Array, Builder, Variable
from rasher.gpu.formula import bitcast
from rasher.kernels.expression import Expr, Type, bf16, bit, f16, f32, i32, u8, u16, u32

# In every group.
THREADS = 256

SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "sdiv": "/", "udiv": "/", "srem": "%", "urem": "%"},
    **{"and": "&", "or": "|", "xor": "^", "shl": "<<", "ashr": ">>", "lshr": ">>"},
    **{"lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}
_MAY_OVERFLOW = ("add", "sub", "mul", "sdiv", "shl", "neg", "abs", "cast")


def held(kind: Type) -> Type:
    """The type of a register."""
    if kind.bits >= 32 or kind is bit:
        return kind
    return f32 if kind.floating else i32 if kind.signed else u32


class Storage(Array):
    """A kernel's array: a parameter, or with a `length`, one that a group shares."""

    def __init__(self, k: Source, kind: Type, writable: bool, atomic: bool = False, length: int = 0) -> None:
        self.k, self.name, self.kind = k, k.fresh("a"), kind
        self.writable, self.atomic, self.length = writable, atomic, length
        # The type that is read from memory.
        self.unit = u8 if kind is bit else u16 if kind is f16 or kind is bf16 else kind

    def __getitem__(self, index: Expr) -> Expr:
        if self.kind is bit:
            return ((self.k.load(self, index >> 3).to(u32) >> (index & 7).to(u32)) & 1).ne(0)
        value = self.k.load(self, index)
        if self.kind is bf16:
            return bitcast(value.to(u32) << 16, f32)
        return from_half(value.to(u32)) if self.kind is f16 else value

    def __setitem__(self, index: Expr, value: Expr) -> None:
        self.k.store(self, self.k.value(index), self.k.value(value))

    def add(self, index: Expr, amount: Expr) -> None:
        self.k.atomic_add(self, self.k.value(index), self.k.value(amount))


def from_half(bits: Expr) -> Expr:
    """The f16 in the low half of a u32."""
    return Expr("from_half", f32, (bits,))


class Local(Variable):
    def __init__(self, k: Source, initial: Expr) -> None:
        self.k, self.name, self.kind = k, k.fresh("m"), initial.type
        k.lines.append(k.declaration(self.name, held(self.kind), k.value(initial), mutable=True))

    def get(self) -> Expr:
        return self.k.let(self.kind, self.name)

    def set(self, value: Expr) -> None:
        self.k.lines.append(f"{self.name} = {self.k.value(value)};")


class Source(Builder):
    """The dialect declares `thread` and `group`, of the index type."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.known: dict[Expr, str] = {}
        self.count = 0
        # Arrays, and the types of numbers, in the order in which they are passed.
        self.parameters: list[Storage | Type] = []
        self.shared_arrays: list[Storage] = []
        self.thread, self.group = self.let(self.index_type, "thread"), self.let(self.index_type, "group")
        self.position = self.group * THREADS + self.thread

    @abstractmethod
    def declaration(self, name: str, kind: Type, text: str, mutable: bool = False) -> str: ...

    @abstractmethod
    def parameter(self, index: int, kind: Type) -> Expr: ...

    @abstractmethod
    def spell(self, step: Expr, *operands: str) -> str:
        """A step whose type is that of a register."""

    @abstractmethod
    def load(self, array: Storage, index: Expr) -> Expr: ...

    @abstractmethod
    def store(self, array: Storage, index: str, value: str) -> None: ...

    @abstractmethod
    def atomic_add(self, array: Storage, index: str, amount: str) -> None: ...

    @abstractmethod
    def barrier(self) -> None:
        """Wait for the whole group, which must all come here."""

    def byte_to_float(self, word: Expr, byte_index: int) -> Expr:
        """One byte of a u32, as an f32."""
        return ((word >> 8 * byte_index) & 255).to(f32)

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def let(self, kind: Type, text: str) -> Expr:
        leaf = Expr("name", kind, (), self.fresh("v"))
        self.lines.append(self.declaration(str(leaf.detail), held(kind), text))
        return leaf

    def value(self, step: Expr) -> str:
        if step.op == "name":
            return str(step.detail)
        if step not in self.known:
            kind = held(step.type)
            text = self.spell(
                Expr(step.op, kind, step.operands, step.detail), *map(self.value, step.operands)
            )
            result = self.let(kind, text)
            if kind is not step.type and not kind.floating and step.op in _MAY_OVERFLOW:
                result = (result << 32 - step.type.bits) >> 32 - step.type.bits
            self.known[step] = self.value(result)
        return self.known[step]

    def number(self, kind: Type | None = None) -> Expr:
        kind = kind or self.index_type
        self.parameters.append(i32 if kind is bit else held(kind))
        return self.parameter(len(self.parameters) - 1, i32 if kind is bit else held(kind)).to(kind)

    def array(self, kind: Type, writable: bool = False, atomic: bool = False) -> Storage:
        """Only an array of 32-bit elements or wider can be written."""
        array = Storage(self, kind, writable, atomic)
        self.parameters.append(array)
        return array

    def shared(self, kind: Type, length: int, atomic: bool = False) -> Storage:
        self.shared_arrays.append(Storage(self, kind, True, atomic, length))
        return self.shared_arrays[-1]

    def variable(self, initial: Expr) -> Local:
        return Local(self, initial)

    @contextmanager
    def _block(self, heading: str) -> Iterator[None]:
        self.lines.append(heading + " {")
        outer = dict(self.known)
        yield
        self.known = outer
        self.lines.append("}")

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._block(f"if ({self.value(condition)})"):
            yield

    def loop(self, start: Expr | int, end: Expr | int, step: Expr | int = 1) -> Iterator[Expr]:
        index, last, stride = (
            self.variable(self.size(start)),
            self.value(self.size(end)),
            self.value(self.size(step)),
        )
        with self._block(f"for (; {index.name} < {last}; {index.name} += {stride})"):
            yield index.get()
