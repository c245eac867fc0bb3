"""The functions of `•gpu`, once there is a device and the valence is right."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rasher import gpu
from rasher.gpu.buffer import Buffer
from rasher.gpu.device import Device
from rasher.gpu.dtypes import Host
from rasher.gpu.quantised import Format
from rasher.kernels.kinds import C8
from rasher.offload.residence import is_tensor, resolved
from rasher.offload.tensors import as_value, buffer_of, fetched, in_f32, numbers_in, uploaded, working
from rasher.offload.transfers import from_numpy
from rasher.runtime.errors import Refusal
from rasher.values import bridge
from rasher.values.array import Array


def _single(value: object, what: str = "𝕩") -> Buffer:
    """16-bit floats are left as they are, for the kernel to read."""
    buffer = uploaded(value, what)
    return buffer if buffer.dtype in ("f16", "bf16") else in_f32(buffer)


def _numbers(w: object) -> Host:
    return np.array(w) if isinstance(w, float) else np.array(numbers_in(w, "𝕨")[1], np.float64)


def _naturals(numbers: Host, what: str) -> list[int]:
    if not all(0 <= number < 2**53 and number.is_integer() for number in numbers.flat):
        raise Refusal(f"{what} must be {'natural numbers' if numbers.ndim else 'a natural number'}")
    return [int(number) for number in numbers.flat]


def _number(w: object) -> float:
    if w is not None and not isinstance(w, float):
        raise Refusal("𝕨 must be a number")
    return 0 if w is None else w


def _tensor(w: object, x: Any) -> object:
    storage = bridge.text_of(resolved(w)) if isinstance(w, Array) else None
    if w is not None and storage not in ("f16", "bf16"):
        raise Refusal('𝕨 must be "f16" or "bf16"')
    if is_tensor(x) and storage in (None, buffer_of(x).dtype):
        return x
    array, values = numbers_in(x, "𝕩")
    if not values.size:
        return array
    if storage is None:
        with np.errstate(over="ignore", invalid="ignore"):
            single = values.astype(np.float32)
            if np.array_equal(single, values, equal_nan=True) or not np.array_equal(
                values.astype(np.int32), values
            ):
                values = single
            else:
                storage = "i32"
    return Buffer.upload(values, storage)


def _matmul(w: object, x: object) -> Any:
    a, b = _single(w, "𝕨"), _single(x)
    if not {len(a.shape), len(b.shape)} <= {1, 2} or a.shape[-1] != b.shape[0]:
        raise Refusal("the arguments must have rank 1 or 2, and the last axis of 𝕨 must match the first of 𝕩")
    rows, columns = a.shape[:-1], b.shape[1:]
    left, right = a.chain.reshaped(*rows or (1,), b.shape[0]), b.chain.reshaped(b.shape[0], *columns or (1,))
    return Buffer(gpu.matmul(Buffer(left), Buffer(right)).chain.reshaped(*rows, *columns))


def _matvec(w: object, x: object) -> Any:
    matrix = uploaded(w, "𝕨")
    return gpu.matvec(matrix if isinstance(matrix.chain.type, Format) else _single(w, "𝕨"), _single(x))


def _scan(w: object, x: object) -> Any:
    if w not in (None, 0.0, 1.0):
        raise Refusal("𝕨 must be 0 or 1")
    return gpu.scan(_single(x), inclusive=w != 0.0)


def _histogram(w: object, x: object) -> Any:
    numbers = _numbers(w)
    if numbers.shape != (3,):
        raise Refusal("𝕨 must be bins‿low‿high")
    [bins] = _naturals(numbers[:1].reshape(()), "the count of bins")
    return gpu.histogram(_single(x), bins, numbers[1], numbers[2])


def _conv2d(w: object, x: object) -> Any:
    """The smaller argument is the kernel."""
    return gpu.conv2d(*sorted([_single(w, "𝕨"), _single(x)], key=lambda buffer: -buffer.size))


def _blur(w: object, x: Any) -> Any:
    if is_tensor(x) and buffer_of(x).dtype == "u8":
        return gpu.blur_rgba(buffer_of(x), _number(w))
    return gpu.blur_rgba(Buffer.upload(_bytes(x), "u8"), _number(w))


def _bytes(x: Any) -> Host:
    if isinstance(x, Array) and (data := bridge.to_bytes(resolved(x), C8)) is not None:
        return np.frombuffer(data, np.uint8).reshape(bridge.shape_of(x))
    _array, values = numbers_in(x, "𝕩")
    if not np.isin(values, np.arange(256)).all():
        raise Refusal("𝕩 must hold bytes: whole numbers or characters from 0 to 255")
    return values.astype(np.uint8)


def _blocks(hold: Callable[..., Buffer], w: object, x: object) -> Buffer:
    return hold(_bytes(x), tuple(_naturals(_numbers(w), "𝕨")))


_ACTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Tensor": _tensor,
    "MatMul": _matmul,
    "Softmax": lambda w, x: gpu.softmax(_single(x)),
    "Dot": lambda w, x: gpu.dot(_single(w, "𝕨"), _single(x)),
    "MatVec": _matvec,
    "Scan": _scan,
    "ArgMin": lambda w, x: gpu.argmin(_single(x)),
    "ArgMax": lambda w, x: gpu.argmax(_single(x)),
    "Histogram": _histogram,
    "Median": lambda w, x: gpu.median(_single(x)),
    "Quantile": lambda w, x: gpu.quantile(_single(x), _numbers(w)),
    "Variance": lambda w, x: gpu.variance(_single(x), _number(w)),
    "StdDev": lambda w, x: gpu.stddev(_single(x), _number(w)),
    "Conv2D": _conv2d,
    "Blur": _blur,
    "Q4K": partial(_blocks, gpu.hold_q4k),
    "Q6K": partial(_blocks, gpu.hold_q6k),
}


def call(device: Device, name: str, w: object, x: object) -> object:
    if name == "Fetch":
        return fetched(x) if is_tensor(x) else numbers_in(x, "𝕩")[0]
    try:
        with working(device, f"•gpu.{name}"):
            result = _ACTIONS[name](w, x)
    except (ValueError, TypeError, OverflowError) as error:
        raise Refusal(str(error)) from None
    if isinstance(result, Buffer):
        return as_value(result)
    return from_numpy(result) if isinstance(result, np.ndarray) else result
