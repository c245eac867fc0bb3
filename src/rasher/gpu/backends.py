"""The back ends, and which of them is in use."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

from rasher.gpu.cpu.device import CPU
from rasher.gpu.device import Device
from rasher.gpu.errors import DeviceError
from rasher.gpu.model import Model
from rasher.runtime import host


@dataclass
class Backend:
    # Opens the device, whose attributes are its capabilities. A software adapter counts only if this is
    # given True. It raises ImportError or DeviceError where there is none.
    probe: Callable[[bool], Device]
    # The extra that installs its libraries.
    extra: str = ""
    device: Device | None = None
    # Whether the device was opened by name, and so may be a software one.
    by_name: bool = False


BACKENDS: dict[str, Backend] = {}
ORDER = ["metal", "cpu"] if host.is_macos() else ["cuda", "webgpu", "cpu"]


class State:
    # A back end's name or "auto". None until the environment has been read.
    wanted: str | None = None
    device: Device | None = None
    # Whether a call on small host arrays may go straight to the CPU.
    small_on_cpu = False


state = State()
_models: dict[Device, Model] = {}
_lock = threading.RLock()


def register(name: str, probe: Callable[[bool], Device], extra: str = "") -> None:
    """Add a back end. It is chosen automatically only if `ORDER` names it."""
    BACKENDS[name] = Backend(probe, extra)


def _cuda(software: bool) -> Device:
    from rasher.gpu.cuda.device import probe

    return probe()


def _wgpu(name: str) -> Callable[[bool], Device]:
    def opened(software: bool) -> Device:
        from rasher.gpu.webgpu.device import probe

        return probe(name, software)

    return opened


register("cpu", lambda software: CPU)
register("cuda", _cuda, "cuda")
register("webgpu", _wgpu("webgpu"), "webgpu")
register("metal", _wgpu("metal"), "webgpu")


def open_device(name: str, software: bool = True) -> Device:
    if name not in BACKENDS:
        raise ValueError(f"the back end must be auto or one of {', '.join(BACKENDS)}, not {name!r}")
    backend = BACKENDS[name]
    with _lock:
        if backend.device and backend.device.lost:
            raise DeviceError(f"a forked process cannot use its parent's {name} device: start it by spawn")
        if backend.device is None or (backend.by_name and not software):
            try:
                backend.device, backend.by_name = backend.probe(software), software
            except ImportError as error:
                raise DeviceError(f"{name} needs `pip install 'rasher[{backend.extra}]'`: {error}") from error
        return backend.device


def has_backend(name: str) -> bool:
    """Whether `set_backend(name)` would succeed."""
    try:
        return name in BACKENDS and open_device(name) is not None
    except DeviceError:
        return False


def set_backend(name: str) -> None:
    """Choose where new buffers go and calls on host arrays run. Existing buffers stay where they are."""
    device = None if name == "auto" else open_device(name)
    state.wanted, state.device, state.small_on_cpu = name, device, name in ("auto", "cpu")


def wanted() -> str:
    if state.wanted is None:
        set_backend(os.environ.get("RASHER_GPU_BACKEND") or "auto")
    assert state.wanted
    return state.wanted


def model_of(device: Device, again: bool = False) -> Model:
    from rasher.gpu import calibration

    with _lock:
        if again or device not in _models:
            _models[device] = calibration.measured(device) if again else calibration.load(device)
        return _models[device]


def _best() -> Device:
    for name in ORDER:
        try:
            device = open_device(name, software=False)
        except DeviceError:
            continue
        if device is CPU or model_of(device).correct:
            return device
    return CPU


def active_device() -> Device:
    if wanted() == "auto" and state.device is None:
        state.device = _best()
    assert state.device
    return state.device


def active_backend() -> str:
    return active_device().name


def calibrate() -> Model:
    """Time and check the active device against the CPU, and keep the result for later processes."""
    model = model_of(active_device(), again=True)
    if not model.correct and wanted() == "auto":
        state.device = None
    return model


def wins_for_size(op: str, n: int, elem_bytes: int) -> bool:
    """Whether `op`, on host arrays whose largest has `n` elements, is quicker on the active device."""
    device = active_device()
    if device is CPU or (elem_bytes == 8 and "f64" in device.lacks):
        return False
    return model_of(device).wins_for_size(op, n, elem_bytes)


def _leave_devices() -> None:
    global _lock
    _lock = threading.RLock()
    for backend in BACKENDS.values():
        if backend.device and backend.device is not CPU:
            backend.device.lost = True
    if state.device and state.device.lost:
        set_backend("cpu")


host.after_fork(_leave_devices)
