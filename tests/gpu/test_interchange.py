"""DLPack: a write through an imported buffer reaches the tensor or is refused, and streams stay ordered."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rasher
from rasher import gpu
from rasher.gpu import backends

from .conftest import activated

VIEWS = {
    "contiguous": lambda base: base[1],
    "offset": lambda base: base.reshape(-1)[1:10].reshape(3, 3),
    "sliced": lambda base: base[:, 1],
    "transposed": lambda base: base[1].T,
}


def wrap_as_cuda_tensor(array, device_id=0):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=lambda: (2, device_id))


@pytest.fixture(params=["cpu", "shim", pytest.param("cuda", marks=pytest.mark.cuda)])
def producer(request, monkeypatch):
    """An array library whose memory the active back end can share."""
    device = activated(request.param)
    if request.param == "cuda":
        return SimpleNamespace(asarray=device.cupy.asarray, to_host=device.cupy.asnumpy, wrap=lambda x: x)
    if request.param == "shim":
        monkeypatch.setitem(backends.BACKENDS, "cuda", backends.BACKENDS["shim"])
    wrap = wrap_as_cuda_tensor if request.param == "shim" else np.asarray
    return SimpleNamespace(asarray=np.array, to_host=np.array, wrap=wrap)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("view_name", VIEWS)
def test_any_layout_is_shared(producer, view_name, dtype):
    expected = np.arange(27, dtype=dtype).reshape(3, 3, 3)
    base, get_view = producer.asarray(expected), VIEWS[view_name]
    buffer = gpu.from_dlpack(producer.wrap(get_view(base)))
    doubled, doubled_expected = buffer * 2, get_view(expected) * 2
    base += 100
    expected += 100
    assert_array_equal(buffer.read(), get_view(expected), strict=True)
    assert gpu.reduce(buffer, "sum") == get_view(expected).sum(dtype=np.float32)
    gpu.from_dlpack(buffer).write([-1, -2])
    get_view(expected)[0, :2] = -1, -2
    assert_array_equal(producer.to_host(base), expected)
    assert_array_equal(doubled.read(), doubled_expected)


@pytest.mark.parametrize("view_name", VIEWS)
def test_matmul_writes_to_the_tensor(producer, view_name):
    expected, a = np.zeros((3, 3, 3), np.float32), np.arange(9, dtype=np.float32).reshape(3, 3)
    base = producer.asarray(expected)
    gpu.matmul(a, a, out=gpu.from_dlpack(producer.wrap(VIEWS[view_name](base))))
    VIEWS[view_name](expected)[...] = a @ a
    assert_array_equal(producer.to_host(base), expected)


def test_a_strided_buffer_exports_the_tensor(cpu):
    base = np.zeros((2, 3), np.float32)
    buffer = gpu.from_dlpack(base[:, 1])
    np.from_dlpack(buffer)[:] = 5
    assert (base.tolist(), buffer.handle) == ([[0, 5, 0]] * 2, base[:, 1].ctypes.data)
    buffer.free()
    with pytest.raises(ValueError, match="freed"):
        buffer.__dlpack__()


@pytest.mark.parametrize("step", [1, 2])
def test_a_read_only_tensor_is_shared_and_refuses_writes(cpu, step):
    base = np.zeros(4, np.float32)
    view = base[::step]
    view.flags.writeable = False
    buffer = gpu.from_dlpack(view)
    base += 1
    with pytest.raises(ValueError, match="read-only"):
        buffer.write([2.0])
    assert_array_equal(buffer.read(), np.ones(4 // step))


def test_a_strided_host_destination_is_refused(cpu):
    with pytest.raises(ValueError, match="contiguous"):
        gpu.matmul(np.eye(2), np.eye(2), out=np.zeros((2, 4))[:, ::2])


def test_the_cuda_copy_of_a_host_tensor_refuses_writes():
    activated("shim")
    buffer = gpu.from_dlpack(np.ones((1, 1), np.float32))
    for write in lambda: buffer.write([2.0]), lambda: gpu.matmul(buffer, buffer, out=buffer):
        with pytest.raises(ValueError, match="through its copy"):
            write()
    assert buffer.read().tolist() == [[1]]


def test_a_tensor_on_another_gpu_is_refused():
    with pytest.raises(BufferError, match="device 1, but the cuda back end uses device 0"):
        activated("shim").import_array(wrap_as_cuda_tensor(np.ones(2, np.float32), device_id=1))


@pytest.mark.cuda
def test_a_strided_cuda_tensor_passes_into_bqn():
    cupy = activated("cuda").cupy
    assert rasher.eval("+˝t", t=cupy.arange(6, dtype="f4").reshape(2, 3).T).tolist() == [3, 12]


@pytest.mark.cuda
def test_a_consumer_on_another_stream_waits_for_queued_work():
    cupy = activated("cuda").cupy
    ones = gpu.hold(np.ones((4096, 4096), np.float32))
    with cupy.cuda.Stream(non_blocking=True):
        for factor in range(1, 5):
            result = gpu.matmul(ones * factor, ones)
            assert cupy.from_dlpack(result)[-1, -1].item() == 4096 * factor


@pytest.mark.cuda
def test_memory_is_shared_with_pytorch():
    activated("cuda")
    torch = pytest.importorskip("torch")
    tensor = torch.zeros((2, 3), device="cuda")
    buffer = gpu.from_dlpack(tensor[:, 1])
    buffer.write([1, 2])
    assert tensor.tolist() == [[0, 1, 0], [0, 2, 0]]
    assert torch.from_dlpack(buffer * 2).tolist() == [2, 4]
