"""One suite for every back end. `shim` is the CUDA back end, with its kernels run on the CPU."""

import os
import shutil
import subprocess
import sys
from copy import copy

import pytest

from rasher import gpu
from rasher.gpu import backends
from rasher.offload import entry
from rasher.system.evaluation import evaluate
from rasher.values import accelerator

from .cuda_shim import shim_device

BACKENDS = ["cpu", "webgpu", "shim", pytest.param("cuda", marks=pytest.mark.cuda)]


def need(name):
    """Skip what this machine lacks, except in CI, which must have all but a real GPU."""
    if name == "shim" and name not in backends.BACKENDS and shutil.which("g++"):
        backends.register("shim", lambda software: shim_device())
    if not gpu.has_backend(name):
        (pytest.fail if os.environ.get("CI") and name != "cuda" else pytest.skip)(f"no {name} back end")


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    monkeypatch.delenv("RASHER_GPU_CALIBRATE", raising=False)
    monkeypatch.delenv("RASHER_GPU_BACKEND", raising=False)
    yield
    gpu.set_backend("cpu")


def activated(name):
    need(name)
    gpu.set_backend(name)
    return gpu.active_device()


@pytest.fixture(params=BACKENDS)
def device(request):
    return activated(request.param)


@pytest.fixture
def webgpu():
    return activated("webgpu")


@pytest.fixture
def cpu():
    return activated("cpu")


@pytest.fixture
def dispatch(monkeypatch):
    """Sets RASHER_GPU, as a new process would find it."""

    def choose(mode):
        monkeypatch.setenv("RASHER_GPU", mode)
        monkeypatch.setenv("RASHER_GPU_BACKEND", gpu.active_backend())
        monkeypatch.setattr(entry, "state", entry.State())
        accelerator.configure(tensors=True)

    choose("auto")
    yield choose
    monkeypatch.undo()
    accelerator.configure()


@pytest.fixture(params=BACKENDS[1:])
def accelerated(request, dispatch):
    return activated(request.param)


@pytest.fixture(params=["webgpu", BACKENDS[-1]])
def fast_device(request, dispatch):
    """As `accelerated` without the shim, for tests that compile too many kernels for it."""
    return activated(request.param)


def traffic(device, source):
    """A program's value, and the uploads, dispatches and downloads that it took."""
    before = copy(device.counts)
    value = evaluate(source)
    return value, tuple(
        getattr(device.counts, name) - getattr(before, name)
        for name in ("uploads", "dispatches", "downloads")
    )


def command(*arguments, **variables):
    return subprocess.run(
        [sys.executable, "-m", "rasher", *arguments],
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
