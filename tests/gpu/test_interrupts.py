"""Ctrl-C ends a wait for a driver call that never returns by itself, and the device is usable afterwards."""

import os
import signal
import threading

import numpy as np
import pytest

from rasher import gpu
from rasher.gpu.cpu import device as cpu
from rasher.runtime import safepoint

from .conftest import activated
from .cuda_shim import Module


@pytest.fixture(params=["python", "repl"])
def interrupted(request):
    """Checks that an action raises, given Python's handler of the signal or the command line's."""

    def check(action):
        with pytest.raises(KeyboardInterrupt):
            action() if request.param == "python" else safepoint.on_deep_stack(action)

    return check


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def work():
    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    with gpu.hold(x) as a:
        assert (gpu.sort(gpu.matmul(a, a) + 1).read() == x @ x + 1).all()


@pytest.mark.parametrize(
    ("backend", "place"),
    [
        ("webgpu", lambda device: (device.queue, "submit")),
        ("webgpu", lambda device: (type(device.numbers), "map_sync")),
        ("webgpu", lambda device: (device.gpu, "create_compute_pipeline")),
        ("shim", lambda device: (Module, "load")),
        ("shim", lambda device: (device.cupy, "matmul")),
    ],
)
def test_a_call_that_is_held_up(backend, place, interrupted, monkeypatch):
    device = activated(backend)
    (owner, name), go_on, returned = place(device), threading.Event(), threading.Event()
    call = getattr(owner, name)

    def held_up(*arguments, **options):
        # Python's own waits heed the signal on the main thread, which a driver's do not.
        assert threading.current_thread() is not threading.main_thread()
        ctrl_c()
        go_on.wait(30)
        returned.set()
        return call(*arguments, **options)

    (device._pipeline if backend == "webgpu" else device._function).cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, held_up)
        interrupted(work)
    threading.Timer(0.05, ctrl_c).start()
    interrupted(work)
    assert not returned.is_set()
    go_on.set()
    work()


def test_cuda_work_that_does_not_end(interrupted, monkeypatch):
    device = activated("shim")
    a = gpu.hold(np.ones(4, np.float32))
    monkeypatch.setattr(device.stream, "done", False)
    for action in a.read, lambda: a.write([2.0]), lambda: [gpu.Buffer.alloc(1) for _ in range(1000)]:
        threading.Timer(0.05, ctrl_c).start()
        interrupted(action)
    monkeypatch.undo()
    assert a.read().tolist() == [1] * 4


def test_a_long_sort_on_the_cpu(interrupted, monkeypatch):
    activated("cpu")
    call, go_on = cpu._sort, threading.Event()

    def held_up(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        ctrl_c()
        go_on.wait(30)
        call(*arguments)

    monkeypatch.setattr(cpu, "_LONG_SORT", 1)
    with monkeypatch.context() as patch:
        patch.setattr(cpu, "_sort", held_up)
        interrupted(work)
    go_on.set()
    work()


@pytest.mark.parametrize("shape", [(70, 50, 90), (1, 300, 200), (200, 300, 1), (3, 9000, 3), (500, 90)])
def test_a_long_product_on_the_cpu_is_made_in_tiles(shape, monkeypatch):
    activated("cpu")
    a, b = (np.arange(np.prod(part), dtype=float).reshape(part) % 7 for part in (shape[:2], shape[1:]))
    checks = []
    monkeypatch.setattr(cpu, "_TILE_WORK", 1000)
    monkeypatch.setattr(safepoint, "check", lambda: checks.append(1))
    assert np.array_equal((gpu.matmul if b.ndim == 2 else gpu.matvec)(gpu.hold(a), b).read(), a @ b)
    assert checks
