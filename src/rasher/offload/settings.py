"""What the user has asked for, and the device that gives. Nothing is imported until a device is opened."""

from __future__ import annotations

import os
import sys

from rasher.runtime import host
from rasher.runtime.errors import BQNError
from rasher.values import accelerator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rasher.gpu.device import Device


def mode() -> str:
    setting = os.environ.get("RASHER_GPU") or "auto"
    if setting not in ("auto", "off", "force"):
        raise BQNError(f"RASHER_GPU must be auto, off or force, not {setting!r}")
    return setting


def turn_off() -> None:
    os.environ["RASHER_GPU"] = "off"
    accelerator.configure()


def debugging() -> bool:
    return os.environ.get("RASHER_GPU_DEBUG", "") not in ("", "0")


def log(text: str) -> None:
    if debugging():
        print(f"[gpu] {text}", file=sys.stderr, flush=True)


def is_possible() -> bool:
    """False if there is surely no device."""
    if mode() == "off":
        return False
    if "rasher.gpu" in sys.modules or os.environ.get("RASHER_GPU_BACKEND"):
        return True
    if not host.may_have_gpu():
        return False
    from importlib.util import find_spec

    return bool(find_spec("cupy") or find_spec("wgpu"))


def open_device() -> Device | None:
    """The GPU that `rasher.gpu` has active."""
    if not is_possible():
        return None
    from rasher import gpu

    try:
        device = gpu.active_device()
    except gpu.DeviceError as error:
        log(f"no device: {error}")
        return None
    except ValueError as error:
        raise BQNError(f"RASHER_GPU_BACKEND: {error}") from None
    return None if device.name == "cpu" else device


def description() -> str:
    """For `--version`."""
    device = open_device()
    return device.adapter if device else "off" if mode() == "off" else "none"
