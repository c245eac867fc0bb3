"""Buffers: transfers, lifetimes, lazy arithmetic and DLPack."""

import dataclasses
import operator
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rasher import gpu
from rasher.gpu import Buffer

X = np.arange(1, 12, dtype=np.float32)


def test_round_trip(device):
    for dtype, name in (np.float32, "f32"), (np.float16, "f16"), (np.int32, "i32"), (np.uint8, "u8"):
        for shape in (), (0,), (1,), (3, 5), (1 << 20,):
            x = (np.arange(np.prod(shape, dtype=int)) % 251).astype(dtype).reshape(shape)
            with Buffer.upload(x) as held:
                assert (held.shape, held.dtype, held.nbytes, held.valid) == (shape, name, x.nbytes, True)
                assert held.handle
                assert_array_equal(held.read(), x, strict=True)
                assert_array_equal(held.read_f32(), x.astype(np.float32), strict=True)
            assert (held.valid, held.handle) == (False, 0)


def test_f64_where_the_device_has_it(device):
    if "f64" in device.lacks:
        with pytest.raises(gpu.DeviceError, match="has no f64"):
            gpu.hold(np.ones(3))
        assert (gpu.hold(X) + np.full(11, 1e-12)).read()[0] == 1 + 1e-12
    else:
        assert (gpu.hold(np.ones(3)) + 1e-12).read()[0] == 1 + 1e-12


def test_16_bit_rounding(device):
    ties = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40, 3.4e38, -np.inf, np.nan]
    assert_array_equal(
        Buffer.upload_bf16(ties).read_f32(), [1, 1 + 2**-6, 1 + 2**-7, np.inf, -np.inf, np.nan]
    )
    assert_array_equal(Buffer.upload_f16([2049, 2051, 1e6]).read_f32(), [2048, 2052, np.inf])
    bits = np.arange(1 << 16, dtype=np.uint16)
    assert_array_equal((Buffer.upload_bits(bits, "f16") * 1).read(), bits.view(np.float16).astype(np.float32))


def test_prefixes(device):
    held = Buffer.upload_f16(X)
    held.write(np.array([20, 30, 40], np.float16))
    held.write([0.5])
    assert_array_equal(held.read_f32(np.empty(5, np.float32)), [0.5, 30, 40, 4, 5])
    assert held.read(bytearray(3)) == np.array([0.5, 30], np.float16).tobytes()[:3]
    for oversized in (
        lambda: held.read(bytearray(23)),
        lambda: held.write(bytes(23)),
        lambda: held.read_f32(np.empty(12, "f4")),
    ):
        with pytest.raises(ValueError, match="the buffer has"):
            oversized()
    with pytest.raises(ValueError, match="contiguous"):
        held.read(np.empty(8, np.uint8)[::2])
    with pytest.raises(ValueError, match="fits i32"):
        Buffer.alloc(1, "i32").write([0.5])


def test_queued_work_sees_freed_memory(device):
    results = []
    for value in range(20):
        held = gpu.hold(np.full(3000, value, np.float32))
        results.append((gpu.scan(held, inclusive=True), held * 2))
        held.write(np.zeros(3000, np.float32))
        gpu.release(held)
        held.free()
        assert not Buffer.alloc(3000).read().any()
    assert [(sums.read()[-1], doubled.read()[0]) for sums, doubled in results] == [
        (3000 * n, 2 * n) for n in range(20)
    ]


def test_garbage_keeps_memory_flat(webgpu):
    def churn():
        for _ in range(100):
            gpu.scan(gpu.hold(X))
        return webgpu.bytes_held()

    assert churn() == churn()


def test_errors_leave_the_device_usable(device):
    freed, held = gpu.hold(X), gpu.hold(X)
    freed.free()
    for use in freed.read, lambda: freed.write(X), lambda: held + freed, lambda: gpu.sort(freed):
        with pytest.raises(ValueError, match="freed"):
            use()
    with pytest.raises(ValueError, match="shapes differ"):
        held + gpu.hold(X[1:])
    with pytest.raises(MemoryError, match="out of memory"):
        Buffer.alloc(1 << 42)
    assert gpu.reduce(held, "sum") == 66


def test_back_ends_do_not_mix(webgpu):
    there = gpu.hold(X)
    gpu.set_backend("cpu")
    for use in operator.add, gpu.dot:
        with pytest.raises(ValueError, match="webgpu and cpu"):
            use(there, gpu.hold(X))
    assert gpu.sort(there).backend == "webgpu"


def test_a_chain_is_one_dispatch(device):
    a, b = gpu.hold(X), gpu.hold(X[::-1])
    before = dataclasses.replace(device.counts)
    chain = abs(1 - a * b) / 2 + (-a) ** 2
    assert device.counts == before
    assert gpu.reduce(chain, "sum") == np.sum(abs(1 - X * X[::-1]) / 2 + X**2)
    assert device.counts.dispatches == before.dispatches + 1
    assert (device.counts.uploads, device.counts.downloaded_bytes - before.downloaded_bytes <= 4) == (
        before.uploads,
        True,
    )


def test_operators(device):
    def floats(a, b):
        return (a % b) + 7 // b + 2**a + b / a - (X - a)

    def integers(a, b):
        return a // b * 1000 + a % b

    a, b = X - 5.5, X[::-1] - 3.25
    assert_allclose(floats(gpu.hold(a), gpu.hold(b)), floats(a, b), 1e-5)
    a, b = np.array([[7, -7, 7, -7, 5, -(2**31)], [2, 2, -2, -2, 0, -1]], np.int32)
    with np.errstate(all="ignore"):
        assert_array_equal(integers(gpu.hold(a), gpu.hold(b)).read(), integers(a, b), strict=True)


def test_a_lazy_result_keeps_its_value(cpu):
    host, held = X.copy(), gpu.hold(X)
    results = [held + host, held**1, held * 2]
    host[:] = 0
    held.write(host)
    assert_array_equal(results, [2 * X, X, 2 * X])


def test_a_long_chain_is_split(webgpu):
    total = gpu.hold(X)
    for _ in range(40):
        total = total + gpu.hold(X)
    assert_array_equal(total, 41 * X)
    assert total.backend == "webgpu"


def test_host_allocation(device):
    array = gpu.alloc((3, 5), "i32")
    assert_array_equal(array, np.zeros((3, 5), np.int32), strict=True)
    assert gpu.is_aligned(array)
    assert not gpu.is_aligned(array.ravel()[1:]) and not gpu.is_aligned(array.T)


def test_dlpack_shares_host_memory(cpu):
    host = X.copy()
    held = gpu.from_dlpack(host)
    doubled = held * 2
    host[0] = 50
    assert (held.read()[0], doubled.read()[0]) == (50, 2)
    tripled = doubled * 3
    view = np.from_dlpack(doubled)
    view[0] = 7
    assert (doubled.read()[0], tripled.read()[0]) == (7, 6)
    doubled.free()
    assert view[1] == 4


def test_dlpack_copies_from_webgpu(webgpu):
    held = gpu.from_dlpack(X)
    assert held.backend == "webgpu"
    assert_array_equal(np.from_dlpack(held, device="cpu"), X)
    with pytest.raises(BufferError, match="cannot share"):
        held.__dlpack__()


@pytest.mark.cuda
def test_dlpack_shares_with_cupy():
    if not gpu.has_backend("cuda"):
        pytest.skip("no cuda back end")
    import cupy

    array = cupy.asarray(X)
    held = gpu.from_dlpack(array)
    assert held.handle == array.data.ptr == cupy.from_dlpack(held).data.ptr
    assert_array_equal(cupy.from_dlpack(held * 2).get(), 2 * X)


def test_threads(webgpu):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: gpu.reduce(gpu.hold(X) * n, "sum"), range(40))) == [
            66 * n for n in range(40)
        ]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_the_cpu(webgpu):
    held = gpu.hold(X)
    if not (child := os.fork()):
        status = 1
        try:
            with pytest.raises(gpu.DeviceError, match="forked"):
                held.read()
            status = int((gpu.reduce(X, "sum"), gpu.active_backend()) != (66, "cpu"))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
