"""BQN arrays as NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rasher.api.buffers import data_address, fresh_floats
from rasher.api.crossing import python_items, to_python
from rasher.kernels.kinds import BIT, C8, C16, C32, F64, I8, I16, I32
from rasher.values import bridge
from rasher.values.array import Array

_TYPES = {I8: "|i1", I16: "<i2", I32: "<i4", F64: "<f8", C8: "|u1", C16: "<u2", C32: "<u4"}


class _Memory:
    """Shows an array's memory to NumPy, and keeps it alive."""

    def __init__(self, array: Array, shape: tuple[int, ...], code: str, read_only: bool) -> None:
        self.array = array
        data = data_address(array), read_only
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": code, "data": data}


def _flat(array: Array) -> Array:
    if bridge.stored_kind(array) <= C32:
        return array
    if bridge.size_of(array):
        return bridge.narrowed(array)
    return bridge.make_array(bridge.shape_of(array), bridge.from_bytes(b"", F64, 0))


def stored(array: Array) -> NDArray[Any]:
    array = _flat(array)
    kind, shape = bridge.stored_kind(array), bridge.shape_of(array)
    if kind > C32:
        raise TypeError("a nested or mixed array has no flat storage")
    if kind != BIT:
        return np.asarray(_Memory(array, shape, _TYPES[kind], True))
    size = bridge.size_of(array)
    packed = np.asarray(_Memory(array, ((size + 7) // 8,), "|u1", True))
    result = np.unpackbits(packed, count=size, bitorder="little").view(bool).reshape(shape)
    result.flags.writeable = False
    return result


def as_numpy(array: Array, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    array = _flat(array)
    kind, shape = bridge.stored_kind(array), bridge.shape_of(array)
    usual = np.float64 if kind <= F64 else "U1" if kind <= C32 else object
    wanted = np.dtype(usual if dtype is None else dtype)
    if copy is False:
        if not BIT < kind <= F64 or wanted != _TYPES[kind]:
            raise ValueError(f"the array is not stored as {wanted}, so it must be copied")
        return stored(array)
    if kind > C32 and wanted.kind != "O":
        return np.array(to_python(array).tolist(), wanted)
    if kind > C32:
        return np.fromiter(python_items(array), object).reshape(shape)
    if kind > F64:
        return stored(array).astype("<u4").view("<U1").astype(wanted, copy=False)
    if wanted.kind in "biu":
        return _integers(stored(array), wanted)
    return np.asarray(_Memory(fresh_floats(array), shape, "<f8", False)).astype(wanted, copy=False)


def _integers(numbers: NDArray[Any], wanted: np.dtype[Any]) -> NDArray[Any]:
    """NumPy would wrap a number that does not fit, and how would depend on how it was stored."""
    if wanted.kind != "b" and numbers.size and not np.can_cast(numbers.dtype, wanted):
        limits = np.iinfo(wanted)
        if not limits.min - 1 < float(numbers.min()) <= float(numbers.max()) < limits.max + 1:
            raise OverflowError(f"the array has a number that does not fit in {wanted}")
    return numbers.astype(wanted)
