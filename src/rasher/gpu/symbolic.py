"""Stand-ins for Python's numbers and their functions, which record what is done to them.

Whatever they cannot record raises an exception, and never gives a different answer.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any, NoReturn

from rasher.gpu import arithmetic
from rasher.gpu.formula import bitcast, convert_saturating, greatest, is_nan, least
from rasher.kernels.expression import Expr, Type, bit, call, constant, f32, i32, i64, select


class Fork(BaseException):
    """The function has asked whether a condition holds, and has no answer for it yet."""

    def __init__(self, condition: Expr) -> None:
        self.condition = condition


class Trace:
    def __init__(self, real: Type, floating: bool) -> None:
        """`real` stands for Python's float, and `floating` tells whether the result is one regardless."""
        self.real, self.floating = real, floating
        self.answers: list[bool] = []

    def expr(self, value: Any) -> Expr:
        if isinstance(value, Number):
            return value.expr
        if not isinstance(value, int | float):
            raise TypeError("not a number")
        if isinstance(value, float):
            return constant(self.real, value)
        if abs(value) >= 2**63:
            raise OverflowError("too large")
        return constant(bit if isinstance(value, bool) else i32 if abs(value) < 2**31 else i64, int(value))

    def alike(self, *values: Any, least_type: Type = i32) -> list[Expr]:
        exprs = [value if isinstance(value, Expr) else self.expr(value) for value in values]
        kind = max(least_type, *(expr.type for expr in exprs), key=lambda kind: (kind.floating, kind.bits))
        return [
            constant(kind, float(e.detail)) if e.op == "constant" and kind.floating else e.to(kind)
            for e in exprs
        ]


def _binary(meaning: Callable[[Expr, Expr], Expr], least_type: Type | None, swapped: bool = False) -> Any:
    """Integers are widened to `least_type` first. None makes them floats."""

    def method(self: Number, other: Any) -> Number:
        a, b = self.trace.alike(self, other, least_type=least_type or self.trace.real)
        return Number(self.trace, meaning(b, a) if swapped else meaning(a, b))

    return method


def _both(meaning: Callable[[Expr, Expr], Expr], least_type: Type | None) -> tuple[Any, Any]:
    return _binary(meaning, least_type), _binary(meaning, least_type, swapped=True)


def _bitwise(meaning: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    def checked(a: Expr, b: Expr) -> Expr:
        if a.type.floating:
            raise TypeError("not an integer")
        return meaning(a, b)

    return checked


def _rounding(op: str) -> Any:
    def method(self: Number) -> Number:
        [x] = self.trace.alike(self)
        if not x.type.floating:
            return Number(self.trace, x)
        rounded = x.apply(op)
        return Number(self.trace, rounded if self.trace.floating else convert_saturating(rounded, i64))

    return method


class Number:
    __slots__ = ("expr", "trace")

    def __init__(self, trace: Trace, expr: Expr) -> None:
        self.trace, self.expr = trace, expr

    def __bool__(self) -> bool:
        if not self.trace.answers:
            raise Fork(self.expr.to(bit))
        return self.trace.answers.pop()

    def __repr__(self) -> NoReturn:
        raise TypeError("the value is not known yet")

    __add__, __radd__ = _both(operator.add, i64)
    __sub__, __rsub__ = _both(operator.sub, i64)
    __mul__, __rmul__ = _both(operator.mul, i64)
    __truediv__, __rtruediv__ = _both(operator.truediv, None)
    __floordiv__, __rfloordiv__ = _both(arithmetic.floor_quotient, i64)
    __mod__, __rmod__ = _both(arithmetic.remainder, i32)
    __and__, __rand__ = _both(_bitwise(operator.and_), bit)
    __or__, __ror__ = _both(_bitwise(operator.or_), bit)
    __xor__, __rxor__ = _both(_bitwise(operator.xor), bit)
    __lt__, __gt__ = _both(operator.lt, i32)
    __le__, __ge__ = _both(operator.le, i32)
    __eq__, __ne__ = _binary(Expr.eq, i32), _binary(Expr.ne, i32)
    __floor__, __ceil__, __trunc__, __round__ = map(_rounding, ["floor", "ceil", "trunc", "rint"])

    def _unary(self, meaning: Callable[[Expr], Expr]) -> Number:
        return Number(self.trace, meaning(*self.trace.alike(self, least_type=i64)))

    def __neg__(self) -> Number:
        return self._unary(arithmetic.negative)

    def __abs__(self) -> Number:
        return self._unary(arithmetic.absolute)

    def __pos__(self) -> Number:
        return self._unary(lambda x: x)

    def _shifted(self, meaning: Callable[[Expr, Expr], Expr], count: int) -> Number:
        if not (isinstance(count, int) and 0 <= count < 64):
            raise TypeError("a shift must be by a constant")
        return self._unary(lambda x: _bitwise(meaning)(x, x.like(count)))

    def __lshift__(self, count: int) -> Number:
        return self._shifted(operator.lshift, count)

    def __rshift__(self, count: int) -> Number:
        return self._shifted(operator.rshift, count)

    def __pow__(self, other: Any) -> Number:
        if isinstance(other, int) and 0 <= other <= arithmetic.MULTIPLIED:
            return self._unary(lambda x: arithmetic.whole_power(x, other))
        x = self.expr.to(self.trace.real)
        if isinstance(other, int | float) and other == 0.5:
            return Number(self.trace, x.apply("sqrt"))
        if isinstance(other, int | float) and abs(other) <= arithmetic.MULTIPLIED and other == int(other):
            return Number(self.trace, arithmetic.whole_power(x, int(other)))
        return _power(self.trace, self, other)

    def __rpow__(self, other: Any) -> Number:
        return _power(self.trace, other, self)


def _power(trace: Trace, base: Any, exponent: Any) -> Number:
    """As in Python, an integer to a non-negative integer power is an exact integer, if i64 holds it."""
    operands = trace.alike(base, exponent)
    estimate = arithmetic.power(*trace.alike(base, exponent, least_type=trace.real))
    if operands[0].type.floating:
        return Number(trace, estimate)
    if not trace.floating:
        raise TypeError("the type of the result depends on the exponent's sign")
    if Number(trace, (operands[1] >= 0) & (estimate.apply("abs") < 2.0**62)):
        return Number(trace, arithmetic.integer_power(operands[0].to(i64), operands[1]))
    return Number(trace, estimate)


def _lifted(
    original: Callable[..., Any], meaning: Callable[..., Expr], real: bool = True
) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        trace = next((one.trace for one in arguments if isinstance(one, Number)), None)
        if trace is None:
            return original(*arguments)
        return Number(trace, meaning(*trace.alike(*arguments, least_type=trace.real if real else i32)))

    return function


def _copysign(size: Expr, sign: Expr) -> Expr:
    negative = bitcast(sign, i32 if sign.type is f32 else i64) < 0
    return select(negative, size.apply("abs").apply("neg"), size.apply("abs"))


def _library(name: str, arity: int) -> Callable[..., Expr]:
    def meaning(*operands: Expr) -> Expr:
        if len(operands) != arity:
            raise TypeError("the wrong number of arguments")
        return call(name, *operands)

    return meaning


def _extreme(choose: Callable[[Expr, Expr], Expr], first: Expr, second: Expr, *others: Expr) -> Expr:
    return reduce(choose, [first, second, *others])


_OF_ONE = """sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
exp exp2 expm1 log2 log10 log1p cbrt erf erfc lgamma"""
_MATH: dict[str, Callable[..., Expr]] = {
    **{name: _library(name, 1) for name in _OF_ONE.split()},
    **{name: _library(name, 2) for name in ("pow", "atan2", "fmod", "remainder")},
    "gamma": _library("tgamma", 1),
    "hypot": lambda x, *others: reduce(partial(call, "hypot"), others, x.apply("abs")),
    "log": lambda x, base=None: call("log", x) / call("log", base) if base else call("log", x),
    "sqrt": lambda x: x.apply("sqrt"),
    "fabs": arithmetic.absolute,
    "copysign": _copysign,
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "isnan": is_nan,
    "isinf": lambda x: x.apply("abs").eq(math.inf),
    "isfinite": lambda x: x.apply("abs") < math.inf,
}
# The stand-in for each function that has no effect but its result.
FUNCTIONS: dict[Any, Any] = {
    **{getattr(math, name): _lifted(getattr(math, name), meaning) for name, meaning in _MATH.items()},
    **{function: function for function in (abs, round, pow, bool, range, math.floor, math.ceil, math.trunc)},
    float: _lifted(float, lambda x: x),
    int: math.trunc,
    min: _lifted(min, partial(_extreme, least), real=False),
    max: _lifted(max, partial(_extreme, greatest), real=False),
}
FUNCTIONS[math] = SimpleNamespace(
    **{
        name: FUNCTIONS.get(value, value)
        for name, value in vars(math).items()
        if isinstance(value, float) or (callable(value) and value in FUNCTIONS)
    }
)
