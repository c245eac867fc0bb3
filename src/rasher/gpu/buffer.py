"""Arrays that stay on a device, and their lazy arithmetic."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self
from weakref import ref

import numpy as np

from rasher.gpu import arithmetic
from rasher.gpu.backends import active_device
from rasher.gpu.chain import Chain, combine, extended
from rasher.gpu.cpu.device import CPU, on_cpu
from rasher.gpu.device import Device
from rasher.gpu.dtypes import (
    Host,
    Shape,
    as_shape,
    byte_count,
    common,
    computed,
    host_array,
    named,
    narrowed_to,
    real,
)
from rasher.gpu.errors import DeviceError, Unsupported
from rasher.kernels.expression import Expr, bf16, f32

_ALONE = object()
_INTEGERS = int, np.integer
_NUMBERS = *_INTEGERS, float, np.floating

# Buffers that were made as formulas. They are evaluated before any memory that they read is changed.
_lazy: list[ref[Buffer]] = []
_sweeping = threading.Lock()
_next_sweep = 64


def _sweep() -> None:
    """Forget those that are gone or stored, which is cheaper in batches than by a callback for each."""
    global _next_sweep
    with _sweeping:
        count = len(_lazy)
        _lazy[:count] = [it for it in _lazy[:count] if (one := it()) is not None and one._is_lazy()]
        _next_sweep = 2 * len(_lazy) + 64


def _operator(meaning: Callable[..., Expr], swapped: bool = False) -> Callable[[Buffer, Any], Buffer]:
    plain = meaning in (operator.add, operator.sub, operator.mul, operator.truediv)
    ordered = arithmetic.swapped_order(meaning) if swapped else meaning

    def method(self: Buffer, other: Any) -> Buffer:
        # Short chains in one float type, which are the usual case, need none of the checks and conversions.
        if plain and (chain := self._chain) and chain.formula.extensible and not self._shared:
            if type(other) is float or type(other) is int:
                return Buffer(extended(ordered, chain, float(other)))
            if type(other) is Buffer and (second := other._chain) and second.formula.extensible:
                if (
                    second.type is chain.type
                    and second.device is chain.device
                    and second.shape == chain.shape
                ):
                    if not other._shared:
                        return Buffer(extended(ordered, chain, second))
        return self.combined(meaning, other, swapped)

    return method


def _has_negative(operand: Chain | float) -> bool:
    """Whether an integer operand has a negative element. For an array, this waits for its device."""
    if not isinstance(operand, Chain):
        return operand < 0
    return bool(operand.size and operand.device.total(operand.to(computed(operand.type)), "min") < 0)


class Buffer:
    """An array on a device. Its memory is freed by `free`, by `with`, or when it is garbage."""

    __slots__ = ("__weakref__", "_chain", "_shared", "_type", "device", "shape", "size")
    # NumPy's operators then leave `array + buffer` to ours.
    __array_ufunc__ = None

    def __init__(self, chain: Chain, shared: bool = False) -> None:
        """`shared` memory can be written by another library at any time, so nothing may read it lazily."""
        self._chain: Chain | None = chain
        self.device = chain.device
        self._shared = shared
        self.shape: Shape = chain.shape
        self.size = chain.size
        self._type = chain.type
        if not chain.formula.stored:
            _lazy.append(ref(self))
            if len(_lazy) > _next_sweep:
                _sweep()

    def _is_lazy(self) -> bool:
        return (chain := self._chain) is not None and not chain.formula.stored

    @staticmethod
    def alloc(n: int | Shape, dtype: Any = "f32") -> Buffer:
        """Zeros, on the active device."""
        return Buffer(active_device().zeros(named(dtype), *as_shape(n)))

    @staticmethod
    def upload(host: Any, dtype: Any = None) -> Buffer:
        """Copy an array to the active device, in its own type or rounded to a float `dtype`."""
        array = host_array(host)
        kind = named(array.dtype if dtype is None else dtype)
        return Buffer(active_device().upload(narrowed_to(kind, array), kind, array.shape))

    @staticmethod
    def upload_f16(host: Any) -> Buffer:
        return Buffer.upload(host, "f16")

    @staticmethod
    def upload_bf16(host: Any) -> Buffer:
        return Buffer.upload(host, "bf16")

    @staticmethod
    def upload_bits(uint16s: Any, dtype: Any) -> Buffer:
        """Copy the bit patterns of f16 or bf16 values."""
        bits, kind = host_array(uint16s), named(dtype)
        if bits.dtype != np.uint16 or kind.name not in ("f16", "bf16"):
            raise TypeError(f"upload_bits takes uint16 as f16 or bf16, not {bits.dtype} as {kind.name}")
        return Buffer(active_device().upload(bits, kind, bits.shape))

    @property
    def dtype(self) -> str:
        return self._type.name

    @property
    def nbytes(self) -> int:
        return byte_count(self._type, self.size)

    @property
    def valid(self) -> bool:
        return self._chain is not None

    @property
    def backend(self) -> str:
        return self.device.name

    @property
    def handle(self) -> int:
        """An address on `cpu` and `cuda`, and an identity on the others. It is 0 once freed."""
        return self.device.handle(self.stored().memory) if self.valid else 0

    @property
    def chain(self) -> Chain:
        if self._chain is None:
            raise ValueError("the buffer has been freed")
        if self.device.lost:
            raise DeviceError(f"a forked process cannot use its parent's {self.backend} buffer")
        return self._chain

    def chain_beside(self, device: Device | None) -> Chain:
        if device is not None and device is not self.device:
            raise ValueError(f"the buffers are on different back ends: {device.name} and {self.backend}")
        return self.chain

    def stored(self) -> Chain:
        """Evaluate what is lazy, and keep the result."""
        chain = self.chain
        if not chain.formula.stored:
            try:
                chain = chain.stored()
            except Unsupported:
                chain = chain.moved(CPU).stored().moved(self.device)
            self._chain = chain
        return chain

    def changing(self) -> Chain:
        """The stored chain, once no lazy buffer depends on its present contents."""
        chain = self.stored()
        _sweep()
        for reference in _lazy.copy():
            other = reference()
            if (
                other is not None
                and other._chain
                and any(one is chain.inputs[0] for one in other._chain.inputs)
            ):
                other.stored()
        return chain

    def shared(self) -> Chain:
        """The stored chain, for another owner to read and write from now on."""
        self._shared = True
        return self.changing()

    def open_for_write(self) -> AbstractContextManager[Chain]:
        """The stored chain, whose memory the caller may write until the context exits."""
        return nullcontext(self.changing())

    def export_array(self) -> Any:
        """An array of the device's own library that shares this buffer's memory."""
        return self.device.exported(self.shared())

    def create_alias(self) -> Buffer:
        """Another buffer that shares this one's memory."""
        return Buffer(self.shared(), shared=True)

    def free(self) -> None:
        self._chain = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.free()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a buffer of rank 0 has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Buffer {self.dtype} {self.shape} {f'on {self.backend}' if self.valid else 'freed'}>"

    def __reduce__(self) -> Any:
        raise TypeError("a buffer cannot be pickled or copied: read it, or use numpy.asarray")

    def _fitting(self, data: Host, limit: int, action: str) -> Host:
        if data.nbytes > limit:
            raise ValueError(f"cannot {action} {data.nbytes} bytes: the buffer has {limit}")
        return data

    def read(self, dst: Any = None) -> Any:
        """Copy the stored bytes into `dst`, or into a new array of the buffer's shape and storage type."""
        chain = self.stored()
        self.device.read(
            chain, self._fitting(writable(dst := chain.blank() if dst is None else dst), self.nbytes, "read")
        )
        return dst

    def read_f32(self, dst: Any = None) -> Any:
        """Convert the elements to f32, into `dst` or a new array."""
        chain = self.stored()
        target = writable(dst := np.empty(self.shape, np.float32) if dst is None else dst)
        if target.dtype != np.float32:
            raise TypeError(f"read_f32 fills float32, not {target.dtype}")
        self._fitting(target, 4 * self.size, "read")
        computed(chain.type)
        if chain.type is f32:
            return self.read(dst)
        prefix = chain.reshaped(target.size)
        values = Chain(CPU, prefix.shape, prefix.formula, [self.device.read(prefix, prefix.blank())])
        target.reshape(-1)[:] = CPU.download(values.to(f32))
        return dst

    def write(self, src: Any) -> None:
        """Copy in bytes, or numbers as the buffer's type. A 16-bit float buffer takes uint16 as bits."""
        kind, data = self.chain.type, host_array(src)
        as_bytes = isinstance(src, bytes | bytearray | memoryview) and data.dtype == np.uint8
        as_bits = (
            kind.floating
            and data.dtype.kind == "u"
            and data.itemsize == (2 if kind.bits == 16 else kind.bits < 8)
        )
        data = self._fitting(data if as_bytes or as_bits else narrowed_to(kind, data), self.nbytes, "write")
        with self.open_for_write() as chain:
            self.device.write(chain, data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        if copy is False:
            raise ValueError("reading a buffer makes a copy")
        return np.asarray(self.read_f32() if self.chain.type is bf16 else self.read(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device.dlpack

    def __dlpack__(
        self, *, dl_device: tuple[int, int] | None = None, copy: bool | None = None, **options: Any
    ) -> Any:
        if self.dtype in ("bf16", "q4k", "q6k", "bit"):
            raise BufferError(f"a {self.dtype} buffer cannot be shared through DLPack")
        if dl_device == CPU.dlpack and self.device is not CPU and copy is not False:
            return self.read().__dlpack__(**options)
        return self.device.export_capsule(self.export_array(), dl_device=dl_device, copy=copy, **options)

    def _operand(self) -> Chain:
        chain = self.chain
        return chain if chain.formula.short else self.stored()

    def combined(self, meaning: Callable[..., Expr], other: Any = _ALONE, swapped: bool = False) -> Buffer:
        """The lazy result of an operator, with a buffer, a host array of the same shape, or a number."""
        chain, shared = self._operand(), self._shared
        kind = computed(chain.type)
        rest: list[Chain | float] = []
        if isinstance(other, _NUMBERS):
            kind = kind if isinstance(other, _INTEGERS) else real(kind)
            other = int(other) if isinstance(other, _INTEGERS) else float(other)
            rest.append(other)
        elif other is not _ALONE:
            if isinstance(other, Buffer):
                other.chain_beside(self.device)
                second, shared = other._operand(), shared or other._shared
            else:
                second = on_cpu(host_array(other))
                # The caller may change a host array, so the CPU cannot read it later.
                shared = shared or self.device is CPU or common(kind, second.type).name in self.device.lacks
            if second.shape != self.shape:
                raise ValueError(f"shapes differ: {self.shape} and {second.shape}")
            kind = common(kind, second.type)
            rest.append(second)
        if (
            meaning is arithmetic.power
            and not kind.floating
            and not _has_negative(chain if swapped else rest[0])
        ):
            meaning = arithmetic.integer_power
        meaning, kind = arithmetic.specialised(meaning, kind, other, swapped)
        device = CPU if kind.name in self.device.lacks else self.device
        if rest and isinstance(rest[0], Chain):
            rest[0] = rest[0].moved(device)
        result = Buffer(combine(meaning, kind, chain.moved(device), *rest))
        if result.chain.formula.stored:
            return Buffer(device.map(result.chain))
        if shared:
            result.stored()
        return result

    __add__ = __radd__ = _operator(operator.add)
    __mul__ = __rmul__ = _operator(operator.mul)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __rfloordiv__ = (
        _operator(arithmetic.floor_quotient),
        _operator(arithmetic.floor_quotient, True),
    )
    __mod__, __rmod__ = _operator(arithmetic.remainder), _operator(arithmetic.remainder, True)
    __pow__, __rpow__ = _operator(arithmetic.power), _operator(arithmetic.power, True)

    def __neg__(self) -> Buffer:
        return self.combined(arithmetic.negative)

    def __abs__(self) -> Buffer:
        return self.combined(arithmetic.absolute)

    def __pos__(self) -> Buffer:
        return self * 1


def writable(target: Any) -> Host:
    """An array over the memory of something that is to be filled."""
    array = target if isinstance(target, np.ndarray) else np.asarray(memoryview(target))
    if not (array.flags.writeable and array.flags.c_contiguous) or array.dtype.hasobject:
        raise ValueError("the destination must be a writable, contiguous array of numbers")
    return array
