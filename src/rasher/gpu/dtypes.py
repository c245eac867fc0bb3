"""Element types: their NumPy forms, and the types that arithmetic on them is done in."""

import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rasher.gpu.quantised import Format
from rasher.kernels.expression import Type, bf16, bit, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32

Host: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

_NATIVE = {
    **{f16: "f2", f32: "f4", f64: "f8"},
    **{i8: "i1", i16: "i2", i32: "i4", i64: "i8", u8: "u1", u16: "u2", u32: "u4"},
}
TYPES = {kind.name: kind for kind in (*_NATIVE, bf16, bit)}
FROM_NUMPY = {np.dtype(code): kind for kind, code in _NATIVE.items()}
# By name, which is quicker to look up. NumPy has no bf16 or packed bits, so they show as their storage.
TO_NUMPY = {kind.name: np.dtype(code) for kind, code in (_NATIVE | {bf16: "u2", bit: "u1"}).items()}


def named(dtype: Any) -> Type:
    """The type given by one of our names, or by anything that `numpy.dtype` takes."""
    name = dtype.name if isinstance(dtype, Type) else dtype
    kind = TYPES.get(name) or FROM_NUMPY.get(np.dtype(name))
    if kind is None:
        raise TypeError(f"dtype must be one of {', '.join(TYPES)}, not {dtype!r}")
    return kind


def host_array(data: Any) -> Host:
    """Contiguous numbers of a type that we have, copied only if they are not so already."""
    if type(data) is not np.ndarray and hasattr(data, "mask") and np.ma.is_masked(data):
        raise TypeError("a masked array has missing values: fill or compress it first")
    array = np.asarray(memoryview(data) if isinstance(data, bytes) else data, order="C")
    if array.dtype in FROM_NUMPY and array.flags.aligned:
        return array
    if array.dtype == np.bool_:
        return array.view(np.uint8)
    if array.dtype == np.uint64 and array.max(initial=0) < 2**63:
        return array.view(np.int64)
    if array.dtype.newbyteorder("=") in FROM_NUMPY:
        return array.astype(array.dtype.newbyteorder("="))
    raise TypeError(f"expected real numbers that fit f64 or i64, not {array.dtype}")


def as_shape(size: int | Shape) -> Shape:
    shape = tuple(map(operator.index, size if isinstance(size, tuple | list) else (size,)))
    if any(length < 0 for length in shape):
        raise ValueError(f"a size cannot be negative: {size}")
    return shape


def raw(array: Host) -> Host:
    """The bytes of a contiguous array, in place."""
    return array.reshape(-1).view(np.uint8)


def byte_count(kind: Type, size: int) -> int:
    return (
        size // kind.weights * kind.block_bytes if isinstance(kind, Format) else (size * kind.bits + 7) // 8
    )


def computed(kind: Type) -> Type:
    if kind is f32 or kind is f64 or kind is i64:
        return kind
    if isinstance(kind, Format):
        raise TypeError(f"a {kind.name} buffer can only be the matrix of matvec")
    return f32 if kind.floating else i64 if kind is u32 else i32


def summed(kind: Type) -> Type:
    return computed(kind) if kind.floating else i64


def real(kind: Type) -> Type:
    return f64 if computed(kind).bits == 64 else f32


def common(first: Type, second: Type) -> Type:
    """A float wins over an integer, and then the wider type."""
    first, second = computed(first), computed(second)
    return first if (first.floating, first.bits) >= (second.floating, second.bits) else second


def bf16_bits(values: Host) -> Host:
    """Round to nearest even."""
    with np.errstate(over="ignore", invalid="ignore"):
        single = values.astype(np.float32).reshape(-1)
    bits, exact = single.view(np.uint32), values.reshape(-1)
    if values.dtype != np.float32:
        # Rounding to odd first keeps the second rounding from seeing a tie that was not there.
        bits = (bits - (abs(single) > abs(exact.astype(np.float64)))) | (single != exact)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(single), 0x7FC0, rounded).astype(np.uint16).reshape(values.shape)


def narrowed_to(kind: Type, values: Host) -> Host:
    """The stored form of numbers. They are rounded to a float type, and must fit an integer type exactly."""
    if kind.bits < 8:
        raise TypeError(f"{kind.name} cannot be made from numbers: give its bytes")
    if kind is bf16:
        return bf16_bits(values)
    if values.dtype == TO_NUMPY[kind.name]:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        converted = values.astype(TO_NUMPY[kind.name])
    if not kind.floating and not np.array_equal(converted, values):
        raise ValueError(f"not every value fits {kind.name}")
    return converted


def kept(kind: Type) -> Type:
    """The type of a result that only moves elements."""
    return computed(kind) if kind.floating or kind is bit else kind
