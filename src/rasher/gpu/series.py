"""Polynomial approximations that several back ends use. They need only `+ - × ÷` and integer operations."""

import math
from collections.abc import Sequence

from rasher.gpu.formula import bitcast, fma
from rasher.kernels.expression import Expr, f32, i32, i64, select


def evaluate_polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """`coefficients` starts with the constant term."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def approximate_sin(angle: Expr) -> Expr:
    """The sine of an f32 `angle` within ±π/2."""
    return angle * evaluate_polynomial(
        angle * angle, [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]
    )


def approximate_log(x: Expr) -> Expr:
    """With x as 2**n * m, and m within a factor √2 of 1, this sums the series of 2 atanh((m-1) / (m+1))."""
    word, fraction, root_half = (i32, 23, 0x3F3504F3) if x.type is f32 else (i64, 52, 0x3FE6A09E667F3BCD)
    tiny = x < 2.0**-126
    bits = bitcast(select(tiny, x * 2.0**64, x), word)
    power = (bits - root_half) >> fraction
    near_one = bitcast(bits - (power << fraction), x.type)
    ratio = (near_one - 1) / (near_one + 1)
    coefficients = [2 / n for n in range(1, 10 if x.type is f32 else 22, 2)]
    series = ratio * evaluate_polynomial(ratio * ratio, coefficients)
    result = fma(power.to(i32).to(x.type) - select(tiny, x.like(64), 0), x.like(math.log(2)), series)
    return select(x > 0, select(x < math.inf, result, x), select(x.eq(0), x.like(-math.inf), math.nan))
