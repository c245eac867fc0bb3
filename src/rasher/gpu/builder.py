"""The statements that kernels are written in. Values are `Expr`, and a `for` writes a loop.

A kernel is a function of a builder. It declares its parameters in the order in which they are passed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from rasher.gpu.formula import Formula, substitute
from rasher.kernels.expression import Expr, Type, bit, constant, i32, select


class Array(ABC):
    """A read takes place where it is written, and not where its value is used."""

    @abstractmethod
    def __getitem__(self, index: Expr) -> Expr: ...

    @abstractmethod
    def __setitem__(self, index: Expr, value: Expr) -> None: ...

    def run(self, index: Expr) -> Expr:
        """As many elements from `index` on as the enclosing loop has lanes."""
        return self[index]

    def gather(self, index: Expr) -> Expr:
        """The element at each lane's index."""
        return self[index]


class Variable(ABC):
    @abstractmethod
    def get(self) -> Expr: ...

    @abstractmethod
    def set(self, value: Expr) -> None: ...


class Builder(ABC):
    index_type: Type

    @abstractmethod
    def number(self, kind: Type | None = None) -> Expr:
        """Declare a parameter, by default a size."""

    @abstractmethod
    def array(self, kind: Type, writable: bool = False) -> Array: ...

    @abstractmethod
    def when(self, condition: Expr) -> AbstractContextManager[None]: ...

    @abstractmethod
    def variable(self, initial: Expr) -> Variable: ...

    @abstractmethod
    def loop(self, start: Expr | int, end: Expr | int) -> Iterator[Expr]: ...

    def zero(self, kind: Type) -> Variable:
        return self.variable(constant(kind, 0))

    def bin_of(self, x: Expr, guess: Expr, edges: Array, bins: Expr) -> Expr:
        """The last bin whose lower edge is at most `x`. A right guess saves the search."""
        low = self.variable(guess)
        with self.when((x < edges[guess]) | ((x >= edges[guess + 1]) & (guess + 1 < bins))):
            high = self.variable(bins)
            low.set(self.size(0))
            for _ in self.loop(0, 31):
                middle = (low.get() + high.get()) >> 1
                below = x < edges[middle]
                high.set(select(below, middle, high.get()))
                low.set(select(below, low.get(), middle))
        return low.get()

    def size(self, value: Expr | int) -> Expr:
        return value if isinstance(value, Expr) else constant(self.index_type, value)

    def positions(self, index: Expr) -> Expr:
        """The position of each lane."""
        return index

    def chain(self, formula: Formula) -> Callable[..., Expr]:
        """Declare a chain's inputs. Gives the function from a position, and a column, to its value."""
        sources = [
            self.number(leaf.type) if leaf.op == "scalar" else self.array(leaf.type)
            for leaf in formula.leaves
        ]
        flag = self.array(i32, writable=True) if formula.fallible else None

        def at(index: Expr, column: Expr | None = None) -> Expr:
            def read(leaf: Expr) -> Expr:
                if leaf.op == "index":
                    return self.positions(index).to(leaf.type)
                source = sources[int(leaf.detail)]
                if isinstance(source, Expr):
                    return source
                if leaf.op == "gather":
                    return source.gather(leaf.operands[0].to(self.index_type))
                return source.run(column if column and leaf.op == "column" else index)

            value, *failure = substitute(formula, read)
            if flag:
                with self.when(failure[0].to(bit)):
                    flag[self.size(0)] = constant(i32, 1)
            return value

        return at
