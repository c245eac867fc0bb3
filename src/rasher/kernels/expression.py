"""Typed scalar expressions, which a back end renders for any number of lanes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Type:
    name: str
    bits: int
    floating: bool = False
    signed: bool = True


bit = Type("bit", 1, signed=False)
i8, i16, i32, i64 = (Type(f"i{bits}", bits) for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (Type(f"u{bits}", bits, signed=False) for bits in (8, 16, 32, 64))
f16, bf16 = Type("f16", 16, floating=True), Type("bf16", 16, floating=True)
f32, f64 = Type("f32", 32, floating=True), Type("f64", 64, floating=True)

# In the order of `rasher.kernels.kinds`.
STORED = [bit, i8, i16, i32, f64, u8, u16, u32]
UNSIGNED = [u8, u16, u32, u64]


@dataclass(frozen=True, eq=False)
class Expr:
    """One step of a computation. Integers wrap; a comparison with NaN is false, except for `ne`."""

    op: str
    type: Type
    operands: tuple[Expr, ...] = ()
    # The index of an "input", the value of a "constant", or the C function of a "call".
    detail: float | str = 0

    def _pair(self, op: str, other: Expr | float, result: Type | None = None) -> Expr:
        return Expr(op, result or self.type, (self, self.like(other)))

    def like(self, value: Expr | float) -> Expr:
        return value if isinstance(value, Expr) else constant(self.type, value)

    def __add__(self, other: Expr | float) -> Expr:
        return self._pair("add", other)

    def __sub__(self, other: Expr | float) -> Expr:
        return self._pair("sub", other)

    def __mul__(self, other: Expr | float) -> Expr:
        return self._pair("mul", other)

    def __truediv__(self, other: Expr | float) -> Expr:
        return self._pair("div", other)

    def __and__(self, other: Expr | int) -> Expr:
        return self._pair("and", other)

    def __or__(self, other: Expr | int) -> Expr:
        return self._pair("or", other)

    def __xor__(self, other: Expr | int) -> Expr:
        return self._pair("xor", other)

    def __floordiv__(self, other: Expr | int) -> Expr:
        """On integers, rounding towards zero as C does."""
        return self._pair("sdiv" if self.type.signed else "udiv", other)

    def __mod__(self, other: Expr | int) -> Expr:
        return self._pair("srem" if self.type.signed else "urem", other)

    def __lshift__(self, other: Expr | int) -> Expr:
        return self._pair("shl", other)

    def __rshift__(self, other: Expr | int) -> Expr:
        return self._pair("ashr" if self.type.signed else "lshr", other)

    def __invert__(self) -> Expr:
        return self ^ (1 if self.type is bit else -1)

    def __lt__(self, other: Expr | float) -> Expr:
        return self._pair("lt", other, bit)

    def __le__(self, other: Expr | float) -> Expr:
        return self._pair("le", other, bit)

    def __gt__(self, other: Expr | float) -> Expr:
        return self.like(other) < self

    def __ge__(self, other: Expr | float) -> Expr:
        return self.like(other) <= self

    def eq(self, other: Expr | float) -> Expr:
        return self._pair("eq", other, bit)

    def ne(self, other: Expr | float) -> Expr:
        return self._pair("ne", other, bit)

    def apply(self, op: str) -> Expr:
        """One of "neg", "abs", "floor", "ceil" and "sqrt"."""
        return Expr(op, self.type, (self,))

    def to(self, target: Type) -> Expr:
        """Convert. A float that is out of an integer type's range gives some value of that type."""
        if target is self.type:
            return self
        if target is bit:
            return self.ne(0)
        if self.type.floating and not target.floating and target.bits < 32:
            return self.to(i32).to(target)
        return Expr("cast", target, (self,))

    def walk(self, seen: set[Expr] | None = None) -> Iterator[Expr]:
        """Every step once, operands first."""
        seen = set() if seen is None else seen
        if self not in seen:
            seen.add(self)
            for operand in self.operands:
                yield from operand.walk(seen)
            yield self


def argument(kind: Type, index: int) -> Expr:
    return Expr("input", kind, detail=index)


def constant(kind: Type, value: float) -> Expr:
    return Expr("constant", kind, detail=value)


def select(condition: Expr, yes: Expr, no: Expr | float) -> Expr:
    return Expr("select", yes.type, (condition, yes, yes.like(no)))


def call(function: str, *arguments: Expr) -> Expr:
    """A function of the C library's math.h."""
    return Expr("call", arguments[0].type, arguments, function)
