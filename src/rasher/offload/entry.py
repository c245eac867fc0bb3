"""Where `rasher.values.accelerator` hands calls over. It imports little until a device is worth starting."""

from __future__ import annotations

import sys
import time

from rasher.offload import settings
from rasher.offload.residence import is_tensor, node_of
from rasher.values import bridge
from rasher.values.array import Array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from rasher.offload.automatic import Automatic

# To import NumPy and a GPU library, open a device and load its calibration.
START_SECONDS = 1.5
# Before anything is measured, a call is taken to cost the CPU this much for each element.
_ELEMENT_SECONDS = 2e-10
# The functions and modifiers that may run on a device.
NAMES = {*"+-×÷⋆√⌊⌈|¬∧∨<>≠=≤≥⍋⍒⊏/⥊↕⌽«»´˝`˘⎉", "•math.MatMul"}


class State:
    automatic: Automatic | None = None
    # Whether the device has been looked for.
    started = False
    # The CPU's time so far on calls that a device might have taken.
    spent = 0.0
    # The monotonic clock at the first of those calls.
    first_call_time = 0.0


state = State()


def _start(name: str, x: object) -> None:
    """Start-up is paid once the CPU has spent as long: at worst that doubles the time of those calls."""
    if not state.spent and not settings.is_possible():
        state.started = True
        return
    if not state.spent:
        state.first_call_time = time.monotonic()
    seconds = _ELEMENT_SECONDS * (bridge.size_of(x) if isinstance(x, Array) else 1 << 21)
    state.spent += seconds
    # The estimate is many times too high for bits, or on many cores, so the clock must agree with it.
    elapsed = time.monotonic() - state.first_call_time
    if min(state.spent, elapsed) < START_SECONDS and settings.mode() != "force":
        settings.log(
            f"{name}: cpu {seconds * 1e3:.3f} ms, gpu {START_SECONDS * 1e3:.3f} ms with start-up: cpu"
        )
        return
    state.started = True
    if device := settings.open_device():
        from rasher.offload.automatic import Automatic

        state.automatic = Automatic(device)


def offer(function: Any, f: Any, g: Any, w: Any, x: Any) -> object:
    """The result of a call, or None to leave it to the CPU. A modifier comes with its operands."""
    name = bridge.name_of(function) or ""
    if w is None and name in ("≢", "≠", "=") and isinstance(x, Array):
        shape = bridge.shape_of(x)
        return bridge.make_list(shape) if name == "≢" else len(shape) if name == "=" else (*shape, 1)[0]
    if is_tensor(w) or is_tensor(x):
        from rasher.offload import tensors

        return tensors.offer(name, function, f, w, x)
    if name not in NAMES:
        return None
    if not state.started:
        _start(name, x if isinstance(x, Array) else w)
    return state.automatic.offer(name, function, f, g, w, x) if state.automatic else None


def stays(array: Array, dropped: bool) -> bool:
    """Do a held array's work, which a variable may put off. Whether the array can stay as it is."""
    return bool(node_of(array).stays(dropped))


def finish() -> None:
    if pending := sys.modules.get("rasher.offload.record"):
        pending.finish()
