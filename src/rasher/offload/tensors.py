"""The resident values of `•gpu`, and the primitives that work on them in f32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from rasher import gpu
from rasher.gpu.buffer import Buffer
from rasher.gpu.chain import Chain
from rasher.gpu.device import Device
from rasher.gpu.dtypes import Host
from rasher.gpu.formula import bitcast
from rasher.gpu.linear import dequantised
from rasher.gpu.quantised import Format
from rasher.kernels.expression import Expr, f32, i32, select
from rasher.kernels.kinds import BIT, F64
from rasher.offload.meanings import meaning
from rasher.offload.record import pending, watched
from rasher.offload.residence import (
    call_as_it_is,
    copies_of,
    held,
    is_tensor,
    node_of,
    on_numbers,
    operation_name,
    resolved,
)
from rasher.offload.transfers import elements, from_numpy
from rasher.runtime.errors import BQNError, Refusal
from rasher.values import accelerator, bridge
from rasher.values.array import Array

_LAZY = set("+-×÷⌊⌈|")
_FOLDS = {"+": "sum", "×": "product", "⌊": "min", "⌈": "max"}

accelerator.configure(tensors=True)


@contextmanager
def working(device: Device, what: str) -> Iterator[None]:
    try:
        with watched(device, what):
            yield
    except MemoryError as error:
        raise BQNError(f"Out of memory on the GPU, in {what}") from error
    except gpu.DeviceError as error:
        raise BQNError(f"The GPU failed in {what}: {error}") from error


class Tensor:
    def __init__(self, buffer: Buffer) -> None:
        self.buffer, self.device = buffer, buffer.device
        if not buffer.chain.formula.stored:
            pending[id(self)] = self

    def stays(self, dropped: bool) -> bool:
        if dropped:
            with working(self.device, "a chain"):
                self.buffer.stored()
        return True

    def host(self) -> Array:
        with working(self.device, "a tensor"):
            quantised = isinstance(self.buffer.chain.type, Format)
            array = from_numpy(np.asarray(in_f32(self.buffer) if quantised else self.buffer))
        copies_of(array, attach=True)["tensor"] = self.buffer
        return array


def as_value(buffer: Buffer) -> Array:
    """A buffer that nothing else will change or free, as a BQN array."""
    return (
        held(Tensor(buffer), buffer.shape, tensor=True) if buffer.size else from_numpy(np.zeros(buffer.shape))
    )


def resident(buffer: Buffer) -> Array:
    """A caller's buffer as a BQN array. It is copied, on its device, when it is needed or about to change."""
    return as_value(Buffer(buffer.chain) if isinstance(buffer.chain.type, Format) else +buffer)


def buffer_of(tensor: Array) -> Buffer:
    node = node_of(tensor)
    found: Buffer = node.buffer if node else copies_of(tensor)["tensor"]
    return found


def fetched(value: Any) -> Any:
    """A tensor's elements as an ordinary array. Any other value stays as it is."""
    return bridge.make_array(bridge.shape_of(value), resolved(value)) if is_tensor(value) else value


def in_f32(buffer: Buffer) -> Buffer:
    chain: Chain = buffer.chain
    if isinstance(chain.type, Format):
        return Buffer(dequantised(chain))
    return buffer if chain.type is f32 else Buffer(chain.to(f32))


def numbers_in(value: object, what: str) -> tuple[Array, Host]:
    """A numeric array on the host, and its elements, which are good while it lives."""
    if not isinstance(value, Array):
        raise Refusal(f"{what} must be an array of numbers")
    array = resolved(value)
    shape, size = bridge.shape_of(array), bridge.size_of(array)
    if not size:
        return array, np.zeros(shape)
    if bridge.stored_kind(array) > F64 and bridge.stored_kind(array := bridge.narrowed(array)) > F64:
        raise Refusal(f"{what} must hold only numbers")
    values = elements(array)
    if bridge.stored_kind(array) == BIT:
        values = np.unpackbits(values, count=size, bitorder="little")
    return array, values.reshape(shape)


def uploaded(value: object, what: str) -> Buffer:
    """A tensor's buffer, or a host array rounded to f32, which then stays on the device while it lives."""
    if isinstance(value, Array) and is_tensor(value):
        return buffer_of(value)
    array, values = numbers_in(value, what)
    copies, key = copies_of(array, attach=values.size > 0), f"f32 {gpu.active_backend()}"
    if key not in copies:
        copies[key] = Buffer.upload(values, "f32").chain
    return Buffer(copies[key].reshaped(*values.shape))


def _without_negative_zero(x: Expr) -> Expr:
    """A shader compiler drops the `x + 0` that the CPU does this with."""
    bits = bitcast(x, i32)
    return bitcast(select(bits.ne(-(2**31)), bits, 0), f32)


@cache
def _in_single(name: str) -> Callable[..., Expr]:
    def single(*inputs: Expr) -> Expr:
        *others, x = inputs
        return meaning(
            name, *others, _without_negative_zero(x) if name in ("divide", "reciprocal") else x
        ).to(f32)

    return single


def _arithmetic(name: str, w: Any, x: Any) -> Array | None:
    tensor, other = (x, w) if is_tensor(x) else (w, x)
    if is_tensor(other) and bridge.shape_of(other) == bridge.shape_of(tensor):
        other = buffer_of(other)
    elif other is not None and not isinstance(other, float):
        return None
    buffer = buffer_of(tensor)
    if isinstance(other, Buffer) and other.backend != buffer.backend:
        return None
    with working(buffer.device, "a chain"):
        if other is None:
            return as_value(
                in_f32(buffer) if name == "conjugate" else in_f32(buffer).combined(_in_single(name))
            )
        other = in_f32(other) if isinstance(other, Buffer) else other
        return as_value(in_f32(buffer).combined(_in_single(name), other, swapped=tensor is x))


def _fold(glyph: str, name: str, w: float | None, x: Array) -> float:
    buffer = buffer_of(x)
    with working(buffer.device, f"{glyph}´"):
        total = float(gpu.reduce(in_f32(buffer), _FOLDS[glyph]))
    with np.errstate(over="ignore"):
        return total if w is None else float(np.float32(on_numbers(name, total, float(np.float32(w)))))


def offer(glyph: str, function: Any, f: Any, w: Any, x: Any) -> object:
    """The result of a primitive on a tensor, or None to leave it to the primitive."""
    if glyph in _LAZY and (result := _arithmetic(operation_name(function, w is not None) or "", w, x)):
        return result
    if glyph == "´" and bridge.is_primitive(f) and (operand := bridge.name_of(f) or "") in _FOLDS:
        if is_tensor(x) and len(bridge.shape_of(x)) == 1 and (w is None or isinstance(w, float)):
            return _fold(operand, operation_name(f, True) or "", w, x)
    if f is None and bridge.is_primitive(function) and glyph not in "<⋈":
        # A primitive may return its argument, which would still be a tensor.
        return call_as_it_is(function, None, None, fetched(w), fetched(x))
    return None
