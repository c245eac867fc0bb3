"""Integer operations and math functions over their whole range, against Python and NumPy in f64."""

import math
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rasher import gpu
from rasher.gpu import calibration
from rasher.gpu.webgpu.render import Wgsl
from rasher.kernels.expression import Expr

F32 = np.finfo(np.float32)
SPECIAL_VALUES = [0, 1, 0.5, 2, 3, np.inf, np.nan, 2e38]


def create_integer_pairs(dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.min + 1, -1000003, -8, -7, -1, 0, 1, 2, 7, 1000003, limits.max]
    return np.array(list(product(values, repeat=2)), dtype).T.copy()


def add_negatives(*magnitudes):
    values = np.concatenate(magnitudes).astype(np.float32)
    return np.concatenate([values, -values])


def map_on_device(device, function, values):
    """Fails if the kernel ran on the CPU instead."""
    buffer, launch_count = gpu.hold(values), device.counts.launches
    result = gpu.simd_map(function, buffer).read()
    assert device.counts.launches == launch_count + 1
    return result


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_division_of_negative_and_extreme_integers(device, dtype):
    a, b = create_integer_pairs(dtype)
    with np.errstate(all="ignore"):
        assert_array_equal((gpu.hold(a) % gpu.hold(b)).read(), a % b, strict=True)
        assert_array_equal((gpu.hold(a) // gpu.hold(b)).read(), a // b, strict=True)


def test_wgsl_has_no_signed_remainder():
    source = Wgsl()
    source.value(source.thread % source.group)
    assert "%" not in "".join(source.lines)


def test_calibration_rejects_an_unsigned_remainder(webgpu, monkeypatch):
    spell = Wgsl.spell

    def spell_unsigned_remainder(self, step: Expr, *operands):
        if step.op == "srem" and step.type.bits == 32:
            return "i32(u32({}) % u32({}))".format(*operands)
        return spell(self, step, *operands)

    monkeypatch.setenv("RASHER_GPU_CALIBRATE", "0")
    monkeypatch.setattr(Wgsl, "spell", spell_unsigned_remainder)
    webgpu._pipeline.cache_clear()
    try:
        assert not calibration.measured(webgpu).correct
    finally:
        webgpu._pipeline.cache_clear()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_powers_are_exact(device, dtype):
    base = np.array([9, 6, -7, 0, 0, -1, 3, 2, 12345], dtype)
    exponent = np.array([9, 6, 11, 0, 5, np.iinfo(dtype).max, 1000003, 30, 77], dtype)
    for actual, expected in [
        (gpu.hold(base) ** gpu.hold(exponent), base**exponent),
        (gpu.hold(base) ** exponent, base**exponent),
        (base ** gpu.hold(exponent), base**exponent),
        (7 ** gpu.hold(exponent), 7**exponent),
        (gpu.hold(base) ** dtype(9), base**9),
        (gpu.hold(base) ** 101, base**101),
    ]:
        assert_array_equal(actual.read(), expected, strict=True)


def test_a_negative_exponent_gives_floats(device):
    base, exponent = np.int32([2, -4, 3]), np.int32([-1, -2, 2])
    assert_allclose((gpu.hold(base) ** gpu.hold(exponent)).read(), [0.5, 0.0625, 9], 1e-6)
    assert_allclose((gpu.hold(base) ** -1).read(), 1 / base, 1e-6)


def test_integer_powers_in_simd_map(device):
    def function(x, i):
        return x * (-1) ** i + 3 ** (i % 39) % 7 + 2 ** (3 - i)

    x = np.arange(100, dtype=np.float32)
    assert_allclose(map_on_device(device, function, x), [function(i, i) for i in range(100)], 1e-6)


def test_conversion_to_integer_saturates(device):
    x = np.int32([0, 1, -1, 5, -5])
    actual = map_on_device(device, lambda v: int(v / (abs(v) // 5) * (1e30 if v > 0 else 1.5)), x)
    assert actual.tolist() == [0, 2**63 - 1, -(2**63), 2**63 - 1, -7]


@pytest.mark.parametrize(
    "name",
    "sin cos tan asin acos atan sinh cosh tanh atanh exp exp2 expm1 log log2 log10 log1p cbrt sqrt".split(),
)
def test_functions_over_the_f32_range(device, name):
    # Of all f32, 16367173 * 2**72 is nearest to a multiple of π/2.
    x = add_negatives(
        np.geomspace(1e-37, 3e38, 3001),
        np.linspace(0, 90, 1801),
        1 + np.arange(-20, 20) * F32.eps,
        np.arange(99) * np.pi / 2,
        [16367173 * 2.0**72, 1e8, 1e10, 89.4, *SPECIAL_VALUES],
    )
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    # WGSL allows `exp` an error that grows with its argument, and may flush subnormal results.
    tolerance = 2e-5 if name in ("sinh", "cosh", "exp", "exp2", "expm1", "cbrt") else 2e-6
    assert_allclose(map_on_device(device, getattr(math, name), x), expected, tolerance, 2 * F32.tiny)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("fmod", 0), ("atan2", 2e-6), ("hypot", 2e-6), ("pow", 3e-5)]
)
def test_functions_of_two_arguments_over_the_f32_range(device, name, tolerance):
    function, x = (
        getattr(math, name),
        add_negatives(np.geomspace(1e-37, 3e38, 301), [1 + 1e-6, *SPECIAL_VALUES]),
    )
    for y in add_negatives([1e-30, 0.1, 1e7, 1e30], SPECIAL_VALUES).tolist():
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(x.astype(np.float64), np.full(x.size, y)).astype(np.float32)
        actual = map_on_device(device, lambda v, y=y: function(v, y), x)
        assert_allclose(actual, expected, tolerance, 2 * F32.tiny, err_msg=f"y = {y}")
