"""The attempts of `kernels.operations` give the same bits, and the same failures, on every device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rasher.gpu.chain import fuse
from rasher.gpu.cpu.device import CPU, on_cpu
from rasher.gpu.dtypes import FROM_NUMPY
from rasher.gpu.formula import formula_of
from rasher.kernels.expression import argument, bit, i32
from rasher.kernels.loops import parts
from rasher.kernels.operations import OPERATIONS

random = np.random.default_rng(1)


def attempted(device, name, number, *arrays):
    kind = FROM_NUMPY[arrays[0].dtype]
    attempt = OPERATIONS[name].attempts(*(argument(kind, index) for index in range(len(arrays))))[number]
    operands = [on_cpu(array).moved(device) for array in arrays]
    return device.attempt(fuse(formula_of(*parts(attempt)), operands, device, arrays[0].shape))


@pytest.mark.parametrize(
    ("name", "dtype", "meaning"),
    [("add", np.int8, np.add), ("multiply", np.int16, np.multiply), ("subtract", np.int32, np.subtract)],
)
def test_overflow_is_caught(device, name, dtype, meaning):
    w, x = random.integers(-9, 10, (2, 1027)).astype(dtype)
    assert_array_equal(device.download(attempted(device, name, 0, w, x)), meaning(w, x), strict=True)
    w[-1], x[-1] = np.iinfo(dtype).max, -2 if name == "subtract" else 2
    assert attempted(device, name, 0, w, x) is None


def test_bits_are_packed(device):
    w, x = random.integers(-9, 10, (2, 1027)).astype(np.int8)
    less = attempted(device, "less", 0, w, x)
    assert less.type is bit
    assert_array_equal(device.download(less), np.packbits(w < x, bitorder="little"))
    assert device.total(less.to(i32), "sum") == np.sum(w < x)


def test_f64_rounds_at_each_step(device):
    if "f64" in device.lacks:
        device = CPU
    w, x = random.standard_normal((2, 1027)) * [[1], [1e-310]]
    for a, b in (w, x), (w, w[::-1].copy()):
        assert_array_equal(device.download(attempted(device, "or", 0, a, b)), (a + b) - a * b)
    assert_array_equal(device.download(attempted(device, "divide", 0, x, w)), x / w)


def test_scan_of_extremes(device):
    x = random.integers(-9, 10, 70001).cumsum().astype(np.int32)
    assert_array_equal(
        device.download(device.scan(on_cpu(x).moved(device), "max", True)), np.maximum.accumulate(x)
    )
