"""Back ends, calibration, and where a call on host arrays runs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rasher import gpu
from rasher.gpu import backends, calibration
from rasher.gpu.model import TRAFFIC, Line, Model
from rasher.runtime import cache

X = np.ones(1 << 18, np.float32)


def python(code, **variables):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True, timeout=60
    )


@pytest.fixture
def as_hardware(webgpu, monkeypatch):
    """The adapter, as the one that "auto" finds."""
    monkeypatch.setitem(backends.BACKENDS, "webgpu", backends.Backend(lambda software: webgpu))
    monkeypatch.setattr(backends, "ORDER", ["webgpu", "cpu"])
    monkeypatch.setattr(backends, "_models", {})
    gpu.set_backend("auto")
    return webgpu


def test_names(cpu):
    assert (gpu.active_backend(), gpu.has_backend("cpu"), gpu.has_backend("abacus")) == ("cpu", True, False)
    assert not gpu.wins_for_size("matmul", 10**9, 4)
    with pytest.raises(ValueError, match="abacus"):
        gpu.set_backend("abacus")


def test_a_missing_library_is_named():
    result = python(
        "import sys; sys.modules['wgpu'] = None; from rasher import gpu; gpu.set_backend('webgpu')"
    )
    assert "pip install 'rasher[webgpu]'" in result.stderr


def test_small_calls_touch_no_gpu_library():
    result = python(
        "import sys; from rasher import gpu; print(gpu.dot([2], [3]), {'wgpu', 'cupy'} & set(sys.modules))"
    )
    assert result.stdout == "6 set()\n"


def test_software_only_when_asked_for(webgpu):
    if "llvmpipe" not in webgpu.adapter:
        pytest.skip("the adapter is real")
    gpu.set_backend("auto")
    assert gpu.active_backend() != "webgpu"
    result = python("from rasher import gpu; print(gpu.active_backend())", RASHER_GPU_BACKEND="webgpu")
    assert (result.stdout, result.stderr) == ("webgpu\n", "")


def test_calibration_is_saved(webgpu, monkeypatch, tmp_path):
    monkeypatch.setenv("RASHER_CACHE_DIR", str(tmp_path))
    model = gpu.calibrate()
    assert model.correct and model.device.keys() == model.cpu.keys() == TRAFFIC.keys()
    assert all(line.per_byte > 0 for line in (model.upload, model.download, *model.device.values()))
    assert calibration.load(webgpu) == model
    monkeypatch.setattr(calibration, "measured", lambda device: "measured")
    for setting in "0", "1":
        with monkeypatch.context() as patch:
            patch.setenv("RASHER_GPU_CALIBRATE", setting)
            assert calibration.load(webgpu) == "measured"
    for entry in Path(cache.folder()).iterdir():
        entry.write_bytes(entry.read_bytes()[:-5])
    assert calibration.load(webgpu) == "measured"


def test_a_wrong_device_is_not_chosen(as_hardware, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RASHER_CACHE_DIR", str(tmp_path / "file" / "unwritable"))
    monkeypatch.setattr(as_hardware, "sort", as_hardware.map)
    assert gpu.active_backend() == "cpu"


def test_auto_follows_the_model(as_hardware, monkeypatch):
    device, cpu = dict.fromkeys(TRAFFIC, Line(2e-5, 1e-12)), dict.fromkeys(TRAFFIC, Line(0, 2e-11))
    model = Model(True, Line(1e-5, 1e-10), Line(1e-5, 1e-10), device, cpu | {"scan": Line(0, 1e-9)})
    monkeypatch.setattr(calibration, "load", lambda device: model)
    assert gpu.active_backend() == "webgpu"
    assert gpu.wins_for_size("scan", X.size, 4) and gpu.wins_for_size("matmul", X.size, 4)
    assert not any(
        gpu.wins_for_size(*case) for case in [("scan", 100, 4), ("scan", X.size, 8), ("argmax", 10**9, 4)]
    )
    before = as_hardware.counts.dispatches
    assert (gpu.reduce(X, "sum"), gpu.scan(X[:9])[-1], as_hardware.counts.dispatches) == (X.size, 8, before)
    assert (gpu.scan(X)[-1], as_hardware.counts.dispatches) == (X.size - 1, before + 1)
    monkeypatch.setitem(as_hardware.limits, "max-buffer-size", 1000)
    assert gpu.scan(X)[-1] == X.size - 1
