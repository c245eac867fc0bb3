"""Where variables are kept."""

from collections.abc import Callable

from rasher.jit.translate.emitter import Cell, Emitter
from rasher.jit.translate.known import ANY, Known, Path, listed
from rasher.kernels.expression import i64
from rasher.kernels.llvm import Value, literal


class Place:
    """By itself, a variable of an inlined call that never changes."""

    def __init__(self, e: Emitter, value: Known) -> None:
        self.e, self.value = e, value

    @property
    def is_dynamic(self) -> bool:
        return False

    def read(self) -> Known:
        return self.e.copy(self.value)

    def write(self, value: Known) -> None:
        raise AssertionError("a variable that was taken for a constant is changed")

    def lend(self, change: Callable[[Value], object]) -> None:
        """Let a call back replace the word at an address, which holds the value of a dynamic place."""
        raise NotImplementedError

    def close(self) -> None:
        self.e.drop(self.value)


class Provided(Place):
    """A variable outside the unit that does not change while it runs."""

    def read(self) -> Known:
        return self.e.taken(self.value)


class Changing(Place):
    """A variable of an inlined call, or the state of a loop. Its type holds all that is written to it."""

    def __init__(self, e: Emitter, key: Path, value: Known) -> None:
        self.e, self.key = e, key
        e.unit.release(value)
        self.cell = Cell(e, e.unit.widen(key, value))
        self.cell.put(value)
        e.live.append(self.cell)

    @property
    def is_dynamic(self) -> bool:
        return self.cell.kind == ANY

    def read(self) -> Known:
        return self.e.copy(self.cell.peek())

    def fit(self, value: Known) -> Known:
        """A cell of a wider type only lets the pass go on: its code is thrown away."""
        self.e.unit.release(value)
        kind = self.e.unit.widen(self.key, value)
        if kind != self.cell.kind:
            self.cell.kind, self.cell.pointers = kind, Cell(self.e, kind).pointers
        return self.e.coerced(value, kind)

    def write(self, value: Known) -> None:
        value = self.fit(value)
        old = self.cell.take()
        self.cell.put(value)
        self.e.drop(old)

    def take(self) -> Known:
        """The value, after which the place is not used until `put`."""
        self.e.live.remove(self.cell)
        return self.cell.take()

    def put(self, value: Known) -> None:
        value = self.fit(value)
        self.cell.put(value)
        self.e.live.append(self.cell)

    def lend(self, change: Callable[[Value], object]) -> None:
        e = self.e
        spilled = Cell(e, ANY)
        # As a cell, the word is dropped if the call fails, whatever it is by then.
        e.write(spilled.pointers[0], e.word(e.give(self.take())))
        e.live.append(spilled)
        change(e.address(spilled.pointers[0]))
        e.live.remove(spilled)
        self.put(e.own(e.unboxed(e.read(spilled.pointers[0]))))

    def close(self) -> None:
        self.e.drop(self.take())


class Unboxed(Place):
    """A number, character or short vector outside the unit. The entry reads it, and writes it back."""

    def __init__(self, e: Emitter, path: Path) -> None:
        self.e, self.path = e, path

    def cell(self) -> Cell:
        kind = self.e.unit.facts.types[self.path]
        return Cell(self.e, kind, self.e.environment(("registers", self.path, kind), len(kind.layout())))

    def read(self) -> Known:
        return self.cell().take()

    def write(self, value: Known) -> None:
        self.e.unit.release(value)
        self.e.unit.widen(self.path, value)
        self.cell().put(value)


def is_unboxed(kind: Known) -> bool:
    return kind.is_scalar or kind.is_vector


def without_origin(kind: Known) -> Known:
    return listed(*kind.parts) if kind.is_vector else kind if kind.is_scalar else ANY


def require_variable(e: Emitter, pointer: str, writes: bool) -> None:
    """Raise if the variable at `pointer` is not defined. One that a transaction has unset gets its value."""
    with e.when(e.rarely(e.read(pointer).eq(0))):
        e.callback("require_variable", e.address(pointer), literal(i64, int(writes)))


class Stored(Place):
    """A variable outside the unit, used where the interpreter keeps it."""

    def __init__(self, e: Emitter, pointer: str) -> None:
        e.unit.forgo_purity()
        self.e, self.pointer = e, pointer

    @property
    def is_dynamic(self) -> bool:
        return True

    def read(self) -> Known:
        # Another thread may have begun a transaction on it.
        require_variable(self.e, self.pointer, writes=False)
        return self.e.copy(self.e.unboxed(self.e.read(self.pointer, i64)))

    def write(self, value: Known) -> None:
        e = self.e
        word = e.word(e.give(e.boxed(value)))
        old = e.read(self.pointer)
        e.write(self.pointer, word)
        e.drop_word(old)

    def lend(self, change: Callable[[Value], object]) -> None:
        change(self.e.address(self.pointer))
