"""What each scalar operation means, for every element type.

An operation on given input types is a ladder of attempts. The first whose `failure` is zero on all
elements gives the result; the later ones have wider results or slower methods. If all fail, the
inputs are converted to f64, whose last attempt never does. Every attempt that succeeds gives the
same number.
"""

from collections.abc import Callable
from dataclasses import dataclass

from rasher.kernels.expression import (
    Expr,
    Type,
    bit,
    call,
    constant,
    f32,
    f64,
    i8,
    i16,
    i32,
    select,
    u8,
    u16,
    u32,
)


@dataclass(frozen=True)
class Attempt:
    value: Expr
    failure: Expr | None = None


Ladder = Callable[..., list[Attempt]]


@dataclass(frozen=True)
class Operation:
    name: str
    arity: int
    attempts: Ladder
    # The input types that it is generated for. Others are converted to the next wider one.
    types: tuple[Type, ...]
    # Its meaning on bits, as bitwise logic on any integer type, where the result is a bit too.
    logic: Callable[..., Expr] | None = None
    # Whether any grouping and order of a fold gives the same result.
    reorderable: bool = False


INTEGERS = (i8, i16, i32)
NUMBERS = (*INTEGERS, f64)
ORDERED = (*NUMBERS, u8, u16, u32)
_WIDER = {i8: i16, i16: i32, i32: f64}

# Below this, the floor of a rounded quotient of integers is right, and its product with the divisor exact.
_EXACT_QUOTIENT = 2.0**52


def narrowed(value: Expr, target: Type) -> Attempt:
    """Convert, failing where that changes the number."""
    result, source = value.to(target), value.type
    widens = target.bits > source.bits and (target.signed or not source.signed)
    if target is source or (widens and (target.floating or not source.floating)):
        return Attempt(result)
    if source.floating:
        return Attempt(result, result.to(source).ne(value))
    changed = result.to(source) ^ value
    if source.signed == target.signed or target.bits < source.bits - (not source.signed):
        negative = (result < 0).to(source) if target.signed and not source.signed else None
        return Attempt(result, changed | negative if negative else changed)
    return Attempt(result, value < 0 if source.signed else result < 0)


def _sign_bit(value: Expr) -> Expr:
    return value & -(1 << (value.type.bits - 1))


def _widening(exact: Callable[..., Expr], checked: Callable[..., Attempt] | None = None) -> Ladder:
    """Try the inputs' own integer type, then the next wider one, in which `exact` cannot overflow."""

    def attempts(*inputs: Expr) -> list[Attempt]:
        kind = inputs[0].type
        if kind.floating:
            return [Attempt(exact(*inputs))]
        wide = exact(*(value.to(_WIDER[kind]) for value in inputs))
        return [checked(*inputs) if checked else narrowed(wide, kind), Attempt(wide)]

    return attempts


def _plain(meaning: Callable[..., Expr]) -> Ladder:
    return lambda *inputs: [Attempt(meaning(*inputs))]


def checked_add(w: Expr, x: Expr) -> Attempt:
    total = w + x
    return Attempt(total, _sign_bit((w ^ total) & (x ^ total)))


def _checked_subtract(w: Expr, x: Expr) -> Attempt:
    difference = w - x
    return Attempt(difference, _sign_bit((w ^ x) & (w ^ difference)))


def _checked_multiply(w: Expr, x: Expr) -> Attempt:
    if w.type is not i32:
        return narrowed(w.to(_WIDER[w.type]) * x.to(_WIDER[w.type]), w.type)
    # An f32 estimate costs far less than 64-bit products. It gives up a little short of the limit.
    return Attempt(w * x, (w.to(f32) * x.to(f32)).apply("abs") > 2.0**31 - 1024)


def _checked_sign_change(op: str) -> Ladder:
    return _widening(lambda x: x.apply(op), lambda x: Attempt(x.apply(op), _sign_bit(x & x.apply("neg"))))


def _rounding(op: str) -> Ladder:
    return lambda x: [narrowed(x.apply(op), kind) for kind in (bit, *NUMBERS)]


def _positive_zero(x: Expr) -> Expr:
    return x + 0


def _divide(w: Expr, x: Expr) -> Expr:
    return w / _positive_zero(x)


def _power(w: Expr, x: Expr) -> list[Attempt]:
    return [Attempt(w * w, x.ne(2)), Attempt(select(x.eq(2), w * w, call("pow", _positive_zero(w), x)))]


def _either(first: Expr | None, second: Expr) -> Expr:
    return second if first is None else first.to(bit) | second


def _modulus(w: Expr, x: Expr) -> list[Attempt]:
    kind = w.type
    if kind.floating:
        remainder = x - (x / w).apply("floor") * w
        whole = w.apply("floor").eq(w) & x.apply("floor").eq(x)
        unfit = ~(whole & (x.apply("abs") < _EXACT_QUOTIENT) & (w.apply("abs") < _EXACT_QUOTIENT))
        truncated = call("fmod", x, w)
        general = [Attempt(select(truncated.ne(0) & ((w < 0) ^ (truncated < 0)), truncated + w, truncated))]
    else:
        # Moving x half a step keeps the quotient clear of integers, so a reciprocal is accurate enough.
        real = f64 if kind is i32 else f32
        divisor, dividend = w.to(real), x.to(real)
        half = select(divisor < 0, constant(real, -0.5), 0.5)
        quotient = ((dividend + half) * (constant(real, 1) / divisor)).apply("floor")
        remainder, unfit, general = (dividend - quotient * divisor).to(kind), w.eq(0), []
    tries = [narrowed(remainder, target) for target in (bit, *NUMBERS) if target.bits <= kind.bits]
    return [Attempt(attempt.value, _either(attempt.failure, unfit)) for attempt in tries] + general


def _low_bits(w: Expr, x: Expr) -> list[Attempt]:
    """Modulus by a power of two."""
    return [narrowed(x & (w - 1), target) for target in (bit, *INTEGERS) if target.bits <= w.type.bits]


def _extreme(prefer: Callable[[Expr, Expr], Expr]) -> Ladder:
    def meaning(w: Expr, x: Expr) -> Expr:
        chosen = select(prefer(w, x), w, x)
        return select(w.ne(w), w, chosen) if w.type.floating else chosen

    return _plain(meaning)


def _sign(x: Expr) -> Expr:
    return (x > 0).to(i8) - (~(x >= 0)).to(i8)


def _library(function: str) -> Operation:
    return Operation(function, 1, _plain(lambda x: call(function, x)), (f64,))


def _real(name: str, arity: int, meaning: Callable[..., Expr]) -> Operation:
    return Operation(name, arity, _plain(meaning), (f64,))


def _comparison(name: str, meaning: Callable[[Expr, Expr], Expr], logic: Callable[..., Expr]) -> Operation:
    return Operation(name, 2, _plain(meaning), ORDERED, logic)


_TABLE = [
    Operation("add", 2, _widening(lambda w, x: w + x, checked_add), NUMBERS),
    Operation("subtract", 2, _widening(lambda w, x: w - x, _checked_subtract), NUMBERS),
    Operation("multiply", 2, _widening(lambda w, x: w * x, _checked_multiply), NUMBERS, lambda w, x: w & x),
    Operation("span", 2, _widening(lambda w, x: (w - x) + 1), NUMBERS),
    Operation("or", 2, _widening(lambda w, x: (w + x) - w * x), NUMBERS, lambda w, x: w | x),
    Operation("minimum", 2, _extreme(lambda w, x: w < x), NUMBERS, lambda w, x: w & x, reorderable=True),
    Operation("maximum", 2, _extreme(lambda w, x: w > x), NUMBERS, lambda w, x: w | x, reorderable=True),
    Operation("modulus", 2, _modulus, NUMBERS),
    Operation("low_bits", 2, _low_bits, INTEGERS),
    # Two's complement, for `•bit`.
    Operation("bit_and", 2, _plain(lambda w, x: w & x), INTEGERS),
    Operation("bit_or", 2, _plain(lambda w, x: w | x), INTEGERS),
    Operation("bit_xor", 2, _plain(lambda w, x: w ^ x), INTEGERS),
    Operation("bit_add", 2, _plain(lambda w, x: w + x), INTEGERS),
    Operation("bit_sub", 2, _plain(lambda w, x: w - x), INTEGERS),
    Operation("bit_mul", 2, _plain(lambda w, x: w * x), INTEGERS),
    Operation("power", 2, _power, (f64,)),
    _real("divide", 2, _divide),
    _real("root", 2, lambda w, x: call("pow", _positive_zero(x), _divide(w.like(1), w))),
    _real("logarithm", 2, lambda w, x: call("log", x) / call("log", w)),
    _real("atan2", 2, lambda w, x: call("atan2", _positive_zero(x), _positive_zero(w))),
    _real("hypot", 2, lambda w, x: call("hypot", w, x)),
    _comparison("equals", Expr.eq, lambda w, x: ~(w ^ x)),
    _comparison("not_equals", Expr.ne, lambda w, x: w ^ x),
    _comparison("less", lambda w, x: w < x, lambda w, x: ~w & x),
    _comparison("greater", lambda w, x: w > x, lambda w, x: w & ~x),
    _comparison("less_or_equal", lambda w, x: w <= x, lambda w, x: ~w | x),
    _comparison("greater_or_equal", lambda w, x: w >= x, lambda w, x: w | ~x),
    Operation("conjugate", 1, _plain(lambda x: x), NUMBERS, lambda x: x),
    Operation("negate", 1, _checked_sign_change("neg"), NUMBERS),
    Operation("absolute", 1, _checked_sign_change("abs"), NUMBERS, lambda x: x),
    Operation("sign", 1, _plain(_sign), NUMBERS, lambda x: x),
    Operation("not", 1, _widening(lambda x: x.like(1) - x), NUMBERS, lambda x: ~x),
    Operation("floor", 1, _rounding("floor"), (f64,)),
    Operation("ceiling", 1, _rounding("ceil"), (f64,)),
    _real("reciprocal", 1, lambda x: _divide(x.like(1), x)),
    _real("square_root", 1, lambda x: x.apply("sqrt")),
    _real("fact", 1, lambda x: call("tgamma", x + 1)),
    _real("logfact", 1, lambda x: call("lgamma", x + 1)),
    *map(_library, ["exp", "log", "log2", "log10", "log1p", "expm1", "cbrt", "erf", "erfc"]),
    *(
        _library(prefix + name + suffix)
        for name in ("sin", "cos", "tan")
        for prefix in ("", "a")
        for suffix in ("", "h")
    ),
]

OPERATIONS = {operation.name: operation for operation in _TABLE}
