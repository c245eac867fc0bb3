"""`simd_map` against the same function, called by Python."""

import math
from math import sqrt

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rasher import gpu

X = np.linspace(-3, 3, 1001, dtype=np.float32)
GAIN = 2.5


def plainly(fn, values):
    return [fn(x, i) if fn.__code__.co_argcount == 2 else fn(x) for i, x in enumerate(values.tolist())]


def compiled(device, fn, values):
    before = device.counts.dispatches
    result = gpu.simd_map(fn, values)
    assert device.counts.dispatches == before + 1
    return result


def branching(x, i):
    y = x * GAIN
    if -1 < x <= 1 and i % 3:
        return min(y, 0.5, -x)
    elif not x > 2 or i in (990, 991):
        y += sqrt(abs(x))
    for _ in range(3):
        y = y / 2 + (x > 0)
    return y


def rounding(x):
    return math.floor(x) + 10 * math.ceil(x) + 100 * round(x) + int(x) / 8 + x // 0.75 + x % -0.75


@pytest.mark.parametrize(
    "fn",
    [
        branching,
        rounding,
        eval("lambda x: x**3 - 2**x if x < 0 else (x + 1) ** -2 + x**0.5 + x**1.7"),
        lambda x, i: branching(x, i + 1) * math.pi,
        lambda x: 4,
    ],
)
def test_language(device, fn):
    assert_allclose(compiled(device, fn, X), plainly(fn, X), 1e-5, 1e-5)


def trigonometry(x):
    inverses = math.asin(x / 3) - math.acos(x / 4) + math.atan(x) + math.atan2(x, -1)
    return math.sin(x) + math.cos(9 * x) + math.tan(x / 3) + inverses + math.degrees(x) / 50


def exponentials(x):
    logarithms = (
        math.log(x + 4) + math.log(x + 5, 3) + math.log2(x + 4) + math.log10(x + 4) + math.log1p(x / 4)
    )
    hyperbolic = (
        math.sinh(x) + math.cosh(x) + math.tanh(x) + math.atanh(x / 4) + math.asinh(x) + math.acosh(x + 4)
    )
    return (
        math.exp(x)
        + math.expm1(x)
        + logarithms
        + hyperbolic
        + math.cbrt(x)
        + math.hypot(x, 2)
        + math.pow(x, 3)
    )


@pytest.mark.parametrize("fn", [trigonometry, exponentials])
def test_math(device, fn):
    assert_allclose(compiled(device, fn, X), plainly(fn, X), 2e-5, 5e-5)


def test_what_a_device_lacks_runs_on_the_cpu(device):
    result = gpu.simd_map(lambda x: math.erf(x) + math.gamma(x + 4), gpu.hold(X))
    assert result.backend == device.name
    assert_allclose(result, [math.erf(x) + math.gamma(x + 4) for x in X.tolist()], 1e-5, 1e-6)


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "cos"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vector_functions_over_their_range(cpu, name, dtype):
    limits = np.finfo(dtype)
    sizes = np.concatenate(
        [np.geomspace(limits.smallest_subnormal, limits.max / 2, 20001), np.linspace(0, 800, 20001)]
    )
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan], np.arange(99) * np.pi / 2]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(dtype)
    assert_allclose(
        compiled(cpu, getattr(math, name), x), expected, 4 * limits.eps, limits.smallest_subnormal
    )


def test_nan_and_infinity(device):
    def fn(x):
        return (
            1
            if math.isnan(x)
            else 2
            if math.isinf(x)
            else math.copysign(3, x)
            if x == 0
            else max(x, 0) + (x != x)
        )

    x = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 5, -5], np.float32)
    assert_array_equal(compiled(device, fn, x), plainly(fn, x))


def test_integers_do_not_wrap_at_32_bits(device):
    def fn(x, i):
        return x * x - x // -1 + x % (i + 1) + (x >> 2 ^ i) + (-x << 3)

    x = np.array([0, 7, -7, 2**31 - 1, -(2**31)], np.int32)
    assert compiled(device, fn, x).tolist() == plainly(fn, x)


def test_captured_numbers_are_read_at_each_call(device):
    for factor in 2.0, 3.5:
        assert_array_equal(compiled(device, lambda x, k=factor: x * k + factor, X[:0]), [])  # noqa: B023
        assert_allclose(gpu.simd_map(lambda x, k=factor: x * k + factor, X), X * factor + factor, atol=1e-6)  # noqa: B023


def collatz(x):
    n, steps = int(x), 0
    while n > 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


def guarded(x):
    try:
        return 1 / (x - 3)
    except ZeroDivisionError:
        return -1


@pytest.mark.parametrize(
    "fn",
    [
        collatz,
        guarded,
        lambda x: len(f"{x}"),
        lambda x: [5, 6][int(x) % 2],
        lambda x: (x > 4) is True,
        lambda x: round(x / 7, 1),
    ],
)
def test_anything_else_means_the_same(cpu, fn):
    x = np.arange(1.0, 20)
    assert gpu.simd_map(fn, x).tolist() == plainly(fn, x)


def test_effects_happen_once_each_in_order(device):
    seen = []
    result = gpu.simd_map(lambda x, i: seen.append(x) or i, gpu.hold(X.reshape(7, -1)))
    assert seen == X.tolist()
    assert_array_equal(result.read(), np.arange(X.size).reshape(7, -1))


def test_errors_are_the_functions_own(cpu):
    with pytest.raises(NameError):
        gpu.simd_map(lambda x: missing, X)  # noqa: F821
    with pytest.raises(TypeError, match="not NoneType"):
        gpu.simd_map(lambda x: None, X)
