"""Python's operators, as expressions. Where Python would raise an error, they do as NumPy does."""

import operator
from collections.abc import Callable
from functools import cache

from rasher.gpu.dtypes import real
from rasher.kernels.expression import Expr, Type, call, select

# A whole power up to this is a few multiplications.
MULTIPLIED = 64


def negative(x: Expr) -> Expr:
    return x.apply("neg")


def absolute(x: Expr) -> Expr:
    return x.apply("abs")


def _truncated(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The remainder with the sign of `a`, and whether Python's differs from it."""
    rest = call("fmod", a, b) if a.type.floating else a % _harmless(b)
    return rest, rest.ne(0) & ((rest < 0) ^ (b < 0))


def _harmless(divisor: Expr) -> Expr:
    """Integer division by 0, and of the least integer by -1, would trap."""
    return select(divisor.ne(0) & divisor.ne(-1), divisor, 1)


def remainder(a: Expr, b: Expr) -> Expr:
    rest, differs = _truncated(a, b)
    return select(differs, rest + b, rest)


def floor_quotient(a: Expr, b: Expr) -> Expr:
    rest, differs = _truncated(a, b)
    if a.type.floating:
        return select(b.eq(0), a / b, ((a - rest) / b).apply("rint") - differs.to(a.type))
    return select(b.eq(0) | b.eq(-1), a * b, a // _harmless(b) - differs.to(a.type))


def power(a: Expr, b: Expr) -> Expr:
    return call("pow", a, b)


def integer_power(base: Expr, exponent: Expr) -> Expr:
    """Square and multiply, for an `exponent` that is not negative. The result wraps, as a product does."""
    result = base.like(1)
    for bit_index in range(exponent.type.bits - 1):
        result = select((exponent & 1 << bit_index).ne(0), result * base, result)
        base = base * base
    return result


def whole_power(a: Expr, exponent: int) -> Expr:
    if exponent < 0:
        return whole_power(a.like(1) / a, -exponent)
    if exponent < 2:
        return a if exponent else a.like(1)
    half = whole_power(a, exponent // 2)
    return half * half * a if exponent % 2 else half * half


@cache
def _fixed_power(exponent: int) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: whole_power(a, exponent)


@cache
def swapped_order(meaning: Callable[..., Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: meaning(b, a)


def specialised(
    meaning: Callable[..., Expr], kind: Type, other: object, swapped: bool
) -> tuple[Callable[..., Expr], Type]:
    """An operator's meaning with the buffer first, and the type that it works in."""
    if (
        meaning in (power, integer_power)
        and not swapped
        and isinstance(other, int)
        and abs(other) <= MULTIPLIED
    ):
        return _fixed_power(other), real(kind) if other < 0 else kind
    return swapped_order(meaning) if swapped else meaning, real(kind) if meaning in (
        power,
        operator.truediv,
    ) else kind
