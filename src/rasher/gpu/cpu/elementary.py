"""Vector forms of the commonest transcendental functions, within a few units in the last place.

The rest go to the C library, a lane at a time.
"""

import math
from collections.abc import Callable
from functools import partial

from rasher.gpu.builder import Builder
from rasher.gpu.formula import bitcast, fma, greatest, least
from rasher.gpu.series import approximate_log, approximate_sin, evaluate_polynomial
from rasher.kernels.expression import Expr, call, f32, f64, i32, i64, select

# ln 2, as a part with few enough bits that its multiples are exact, and the rest.
_LN2_HIGH, _LN2_LOW = 355 / 512, -2.1219444005469057e-4
# Up to here, one product in f64 reduces an f32 angle accurately.
_LARGEST_ANGLE = 2.0**14


def _nearest(x: Expr, factor: float) -> tuple[Expr, Expr]:
    """The integer nearest to a product, as a float and as an integer."""
    word, fraction, bias = (i32, 23, 127) if x.type is f32 else (i64, 52, 1023)
    # Adding this leaves that integer in the low bits.
    rounder = 1.5 * 2**fraction
    shifted = fma(x, x.like(factor), rounder)
    return shifted - rounder, bitcast(shifted, word) - ((2 * (bias + fraction) + 1) << fraction - 1)


def _powers(x: Expr) -> tuple[Expr, Expr]:
    """n and m such that exp(x) is 2**n * (1 + m)."""
    whole, power = _nearest(x, 1 / math.log(2))
    rest = fma(whole, x.like(-_LN2_LOW), fma(whole, x.like(-_LN2_HIGH), x))
    degree = 7 if x.type is f32 else 13
    return power, rest * evaluate_polynomial(rest, [1 / math.factorial(n) for n in range(1, degree + 1)])


def _two_to(power: Expr) -> Expr:
    return bitcast((power + 127) << 23, f32) if power.type is i32 else bitcast((power + 1023) << 52, f64)


def _exp(k: Builder, x: Expr) -> Expr:
    """The power of two comes in halves, so that the ends of the range are right."""
    limit = 104 if x.type is f32 else 746
    power, excess = _powers(least(greatest(x, -limit), limit))
    return (excess + 1) * _two_to(power >> 1) * _two_to(power - (power >> 1))


def _tanh(k: Builder, x: Expr) -> Expr:
    power, excess = _powers(least(greatest(x, -20), 20) * 2)
    less_one = fma(excess, _two_to(power), _two_to(power) - 1)
    return less_one / (less_one + 2)


def _wave(name: str, k: Builder, x: Expr) -> Expr:
    """Take off the multiple of π that leaves the sine of an angle within ±π/2."""
    turns = x.to(f64) * (1 / math.pi) + (0.5 if name == "cos" else 0)
    whole = turns.apply("rint")
    sine = approximate_sin(((turns - whole) * math.pi).to(f32))
    result = k.variable(bitcast(bitcast(sine, i32) ^ whole.to(i32) << 31, f32))
    large = ~(x.apply("abs") < _LARGEST_ANGLE)
    with k.when(large):
        result.set(select(large, call(name, x.to(f64)).to(f32), result.get()))
    return result.get()


QUICK: dict[tuple[str, str], Callable[..., Expr]] = {
    **{
        (name, kind): form
        for name, form in [("exp", _exp), ("log", lambda k, x: approximate_log(x)), ("tanh", _tanh)]
        for kind in ("f32", "f64")
    },
    **{(name, "f32"): partial(_wave, name) for name in ("sin", "cos")},
}
