"""`•gpu`: `rasher.gpu` for code that accepts f32 rounding. Every call dispatches, whatever its size."""

from __future__ import annotations

from rasher.offload import settings
from rasher.offload.residence import DeviceFunction
from rasher.runtime.errors import Refusal
from rasher.system.arguments import monadic, namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rasher.values.function import Value


def _function(name: str, left: bool | None) -> Value:
    """`left` says whether it needs a left argument or takes none, and is None if it may have one."""

    def call(w: object, x: object) -> object:
        device = settings.open_device()
        if device is None:
            raise Refusal("no GPU available")
        if left is not None and left != (w is not None):
            raise Refusal("needs a left argument" if left else "takes no left argument")
        from rasher.offload import bindings

        return bindings.call(device, name, w, x)

    return DeviceFunction(f"•gpu.{name}", call)


GPU = namespace(
    monadic("•gpu.Available", lambda x: settings.open_device() is not None),
    *[_function(name, False) for name in ("Fetch", "Softmax", "ArgMin", "ArgMax", "Median")],
    *[_function(name, None) for name in ("Tensor", "Scan", "Variance", "StdDev")],
    *[_function(name, True) for name in ("MatMul", "Dot", "MatVec", "Histogram", "Quantile")],
    *[_function(name, True) for name in ("Conv2D", "Blur", "Q4K", "Q6K")],
)
