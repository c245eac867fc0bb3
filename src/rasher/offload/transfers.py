"""Arrays as NumPy sees them, for moving them to and from a device."""

import ctypes
from typing import Any

import numpy as np

from rasher.gpu.dtypes import FROM_NUMPY, TO_NUMPY, Host
from rasher.kernels.expression import STORED, bit, f64
from rasher.kernels.kinds import F64
from rasher.offload.residence import blank_array, extent
from rasher.values import bridge
from rasher.values.array import Array

KINDS = {kind.name: number for number, kind in enumerate(STORED[: F64 + 1])}


def elements(x: Array) -> Host:
    """The storage of a flat numeric array, which the caller keeps alive. Bits stay packed."""
    kind, size = STORED[bridge.stored_kind(x)], bridge.size_of(x)
    address, nbytes = extent(x)
    memory: Any = (ctypes.c_char * nbytes).from_address(address)
    return np.frombuffer(memory, TO_NUMPY[kind.name], (size + 7) // 8 if kind is bit else size)


def from_numpy(values: Host) -> Array:
    array = blank_array(KINDS.get(FROM_NUMPY.get(values.dtype, f64).name, F64), values.shape)
    with np.errstate(invalid="ignore"):
        elements(array)[:] = values.reshape(-1)
    return array
