"""The f32 functions of math.h that WGSL lacks, or leaves undefined or inaccurate on part of their range.

A driver may reassociate float arithmetic, so every step that must be exact is done on integers.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from rasher.gpu.builder import Builder
from rasher.gpu.formula import bitcast, greatest, least
from rasher.gpu.series import approximate_log, approximate_sin, evaluate_polynomial
from rasher.kernels.expression import Expr, constant, f32, i32, select, u32

_INFINITY_BITS = 0x7F800000
# 1/(2π) in fixed point, most significant word first. The binary point follows the first word.
_INVERSE_TAU = (0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA)
# A 24-bit remainder can be shifted by this many bits within a u32.
_DIVISION_STEP_BITS = 8
# The steps of long division that share one test of whether any bits remain.
_DIVISION_BLOCK_STEPS = 4


def _call_builtin(name: str, *operands: Expr) -> Expr:
    return Expr(name, operands[0].type, operands)


def _get_magnitude_bits(x: Expr) -> Expr:
    return bitcast(x, u32) & 0x7FFFFFFF


def has_nan_bits(x: Expr) -> Expr:
    """Unlike `x != x`, a driver cannot fold this to false."""
    return _get_magnitude_bits(x) > _INFINITY_BITS


def _is_infinite(x: Expr) -> Expr:
    return _get_magnitude_bits(x).eq(_INFINITY_BITS)


def _multiply_sign(value: Expr, x: Expr) -> Expr:
    """Negate `value` if the sign bit of `x` is set."""
    return bitcast(bitcast(value, u32) ^ (bitcast(x, u32) & 0x80000000), f32)


def _decompose(x: Expr) -> tuple[Expr, Expr]:
    """The u32 significand and biased exponent: a finite |x| is significand * 2**(exponent - 150)."""
    bits = _get_magnitude_bits(x)
    exponent = greatest(bits >> 23, 1)
    return bits - ((exponent - 1) << 23), exponent


def _multiply_high(significand: Expr, word: Expr) -> Expr:
    """The high word of the 64-bit product of two u32."""
    low, high = significand & 0xFFFF, significand >> 16
    first = high * (word & 0xFFFF) + ((low * (word & 0xFFFF)) >> 16)
    second = low * (word >> 16) + (first & 0xFFFF)
    return high * (word >> 16) + (first >> 16) + (second >> 16)


def _reduce_angle(x: Expr) -> tuple[Expr, Expr]:
    """Payne-Hanek reduction: a quadrant and an angle within ±π/4, with |x| = quadrant * π/2 + angle mod 2π.

    Only 96 bits of 1/(2π) matter: the earlier ones give whole turns, and the later ones less than 2**-64.
    """
    significand, exponent = _decompose(x)
    offset = exponent - 118
    is_first_word, shift = [(offset >> 5).eq(index) for index in range(4)], offset & 31

    def select_word(position: int) -> Expr:
        words = [constant(u32, word) for word in _INVERSE_TAU[position : position + 5]]
        return reduce(
            lambda other, index: select(is_first_word[index], words[index], other), range(4), words[4]
        )

    words = [select_word(position) for position in range(4)]
    window = [words[i] << shift | (words[i + 1] >> 1) >> (shift ^ 31) for i in range(3)]
    partial_low = significand * window[1]
    low = partial_low + _multiply_high(significand, window[2])
    high = significand * window[0] + _multiply_high(significand, window[1]) + (low < partial_low).to(u32)
    quadrant = (high + (1 << 29)) >> 30
    high = high - (quadrant << 30)
    # The two words are converted as a magnitude, so that their sum does not cancel.
    sign_mask = bitcast(bitcast(high, i32) >> 31, u32)
    magnitude = (high ^ sign_mask).to(f32) + (low ^ sign_mask).to(f32) * 2.0**-32
    angle = _multiply_sign(magnitude * (math.tau * 2.0**-32), high)
    is_reduced = x.apply("abs") < math.pi / 4
    angle = select(_get_magnitude_bits(x) < _INFINITY_BITS, angle, math.nan)
    return select(is_reduced, constant(u32, 0), quadrant), select(is_reduced, x.apply("abs"), angle)


def _sin_in_quadrant(quadrant: Expr, angle: Expr) -> Expr:
    cosine = evaluate_polynomial(angle * angle, [(-1) ** n / math.factorial(2 * n) for n in range(6)])
    return _multiply_sign(select((quadrant & 1).ne(0), cosine, approximate_sin(angle)), quadrant << 30)


def _sin(x: Expr) -> Expr:
    return _multiply_sign(_sin_in_quadrant(*_reduce_angle(x)), x)


def _cos(x: Expr) -> Expr:
    quadrant, angle = _reduce_angle(x)
    return _sin_in_quadrant(quadrant + 1, angle)


def _tan(x: Expr) -> Expr:
    quadrant, angle = _reduce_angle(x)
    return _multiply_sign(_sin_in_quadrant(quadrant, angle) / _sin_in_quadrant(quadrant + 1, angle), x)


def _log2(x: Expr) -> Expr:
    """Exact for a power of two. The built-in has only an absolute error bound near 1."""
    is_near_one = (x > 0.5) & (x < 2)
    is_builtin_accurate = (x >= 2.0**-126) & (x < math.inf) & ~is_near_one
    return select(is_builtin_accurate, _call_builtin("log2", x), approximate_log(x) * math.log2(math.e))


def _use_series_near_zero(x: Expr, coefficients: Sequence[float], otherwise: Expr) -> Expr:
    """A series from the first power on, where the formula `otherwise` would cancel."""
    return select(x.apply("abs") < 0.125, x * evaluate_polynomial(x, coefficients), otherwise)


def _log1p(x: Expr) -> Expr:
    return _use_series_near_zero(x, [(-1) ** n / (n + 1) for n in range(8)], approximate_log(x + 1))


def _expm1(x: Expr) -> Expr:
    return _use_series_near_zero(
        x, [1 / math.factorial(n + 1) for n in range(6)], _call_builtin("exp", x) - 1
    )


def _halve_exp(x: Expr) -> Expr:
    """exp(x) / 2, which is finite for some x whose exp(x) is not."""
    return _call_builtin("exp", x - math.log(2))


def _sinh(x: Expr) -> Expr:
    coefficients = [(n + 1) % 2 / math.factorial(n + 1) for n in range(5)]
    return _use_series_near_zero(x, coefficients, _halve_exp(x) - _halve_exp(x.apply("neg")))


def _tanh(x: Expr) -> Expr:
    less_one = _expm1(least(x.apply("abs"), 10) * 2)
    return _multiply_sign(select(x.apply("abs") > 10, x.like(1), less_one / (less_one + 2)), x)


def _pow(x: Expr, y: Expr) -> Expr:
    base = x.apply("abs")
    magnitude = select(base.eq(1), base, _call_builtin("exp2", _log2(base) * y))
    is_integer, is_odd = y.apply("floor").eq(y), ((y * 0.5).apply("floor") * 2).ne(y)
    result = select(
        is_integer,
        select(is_odd, _multiply_sign(magnitude, x), magnitude),
        select((x < 0) & ~_is_infinite(x) | has_nan_bits(y), x.like(math.nan), magnitude),
    )
    return select(y.eq(0) | x.eq(1), x.like(1), result)


def _divide_magnitudes(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """The larger of |x| and |y|, and the smaller divided by it. The ratio is 1 where they are equal."""
    x_bits, y_bits = _get_magnitude_bits(x), _get_magnitude_bits(y)
    larger, smaller = bitcast(greatest(x_bits, y_bits), f32), bitcast(least(x_bits, y_bits), f32)
    # WGSL bounds the error of a division only for a divisor below 2**126.
    scale = select(larger > 2.0**100, x.like(2.0**-24), 1)
    return larger, select(larger.eq(smaller), x.like(1), (smaller * scale) / (larger * scale))


def _hypot(x: Expr, y: Expr) -> Expr:
    larger, ratio = _divide_magnitudes(x, y)
    return select(
        _is_infinite(x) | _is_infinite(y), x.like(math.inf), larger * (ratio * ratio + 1).apply("sqrt")
    )


def _atan2(y: Expr, x: Expr) -> Expr:
    """The built-in may be 4,096 units in the last place off, and is undefined on the axes."""
    ratio = select(y.eq(0) & ~has_nan_bits(x), x.like(0), _divide_magnitudes(x, y)[1])
    is_shifted = ratio > math.tan(math.pi / 8)
    reduced = select(is_shifted, (ratio - 1) / (ratio + 1), ratio)
    angle = reduced * evaluate_polynomial(reduced * reduced, [(-1) ** n / (2 * n + 1) for n in range(9)])
    angle = select(is_shifted, angle + math.pi / 4, angle)
    angle = select(y.apply("abs") > x.apply("abs"), x.like(math.pi / 2) - angle, angle)
    return _multiply_sign(select(bitcast(x, i32) < 0, x.like(math.pi) - angle, angle), y)


def _cos_of_asin(x: Expr) -> Expr:
    return ((x + 1) * (x.like(1) - x)).apply("sqrt")


def emit_fmod(k: Builder, x: Expr, y: Expr) -> Expr:
    """Exact long division of the significands. It is unrolled: lavapipe limits a thread's iterations."""
    (dividend, x_exponent), (divisor, y_exponent) = _decompose(x), _decompose(y)
    is_defined = (_get_magnitude_bits(x) < _INFINITY_BITS) & (divisor > 0) & ~has_nan_bits(y)
    divisor = greatest(divisor, 1)
    remainder, bits_left = (
        k.variable(dividend % divisor),
        k.variable(greatest(x_exponent, y_exponent) - y_exponent),
    )
    for _ in range(0, 256, _DIVISION_BLOCK_STEPS * _DIVISION_STEP_BITS):
        with k.when(bits_left.get() > 0):
            for _ in range(_DIVISION_BLOCK_STEPS):
                shift = least(bits_left.get(), _DIVISION_STEP_BITS)
                remainder.set((remainder.get() << shift) % divisor)
                bits_left.set(bits_left.get() - shift)
    significand = remainder.get()
    normal_bits = bitcast(significand.to(f32), i32) + ((y_exponent.to(i32) - 150) << 23)
    is_normal = (significand > 0) & (normal_bits >= 1 << 23)
    magnitude = bitcast(select(is_normal, normal_bits, (significand << (y_exponent - 1)).to(i32)), f32)
    result = select(_get_magnitude_bits(x) < _get_magnitude_bits(y), x, _multiply_sign(magnitude, x))
    return select(is_defined, result, math.nan)


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "sin": _sin,
    "cos": _cos,
    "tan": _tan,
    "asin": lambda x: _atan2(x, _cos_of_asin(x)),
    "acos": lambda x: _atan2(_cos_of_asin(x), x),
    "atan": lambda x: _atan2(x, x.like(1)),
    "atan2": _atan2,
    "sinh": _sinh,
    "cosh": lambda x: select(x.eq(0), x.like(1), _halve_exp(x) + _halve_exp(x.apply("neg"))),
    "tanh": _tanh,
    "atanh": lambda x: (_log1p(x) - _log1p(x.apply("neg"))) * 0.5,
    "exp": lambda x: _call_builtin("exp", x),
    "exp2": lambda x: _call_builtin("exp2", x),
    "expm1": _expm1,
    "log": approximate_log,
    "log2": _log2,
    "log10": lambda x: approximate_log(x) * math.log10(math.e),
    "log1p": _log1p,
    "pow": _pow,
    "cbrt": lambda x: _multiply_sign(_call_builtin("exp2", _log2(x.apply("abs")) / 3), x),
    "hypot": _hypot,
}
