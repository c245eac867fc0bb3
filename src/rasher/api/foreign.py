"""Other libraries' data, brought to the few forms that `rasher.api.crossing` takes."""

from __future__ import annotations

import datetime
import functools
import numbers
import sys
from typing import Any, cast

import numpy as np

from rasher.api import dataframes
from rasher.api.crossing import to_bqn
from rasher.api.workspace import eval
from rasher.values import bridge
from rasher.values.array import Array

ndarray = np.ndarray

_HOST_MEMORY = (1, 3)
_REFUSED = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}


def resident(value: Any) -> object:
    """The BQN value for data that needs no further conversion, or else None."""
    if isinstance(value, bytes | bytearray):
        return bridge.make_string(value.decode("latin-1"))
    if type(value) is np.ndarray and value.dtype.kind in "OUST":
        return _boxed(value)
    # Arrow's arrays are in host memory, and raise when asked for a DLPack device unless they are numeric.
    if dataframes.is_instance(value, "pyarrow", "Array"):
        return None
    is_buffer = dataframes.is_instance(value, "rasher.gpu.buffer", "Buffer")
    if is_buffer or (
        hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] not in _HOST_MEMORY
    ):
        from rasher.gpu import from_dlpack
        from rasher.offload import tensors

        return tensors.resident(value if is_buffer else from_dlpack(value))
    return None


def _boxed(array: Any) -> object:
    if array.dtype.kind == "U" and array.itemsize == 4:
        codes = np.ascontiguousarray(array, "<U1").tobytes()
        elements = bridge.make_string(codes.decode("utf-32-le", "surrogatepass"))
    else:
        elements = cast(Array, to_bqn(array.ravel().tolist(), None))
    return bridge.make_array(array.shape, elements)


def simplified(value: Any) -> object:
    """One step towards a Python number, a string or a contiguous array of a usual type."""
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return _plain(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, numbers.Complex | datetime.date | datetime.time | datetime.timedelta):
        raise TypeError(
            f"BQN has no {'complex numbers' if isinstance(value, complex) else 'dates or durations'}"
        )
    if np.ma.is_masked(value):
        raise ValueError("the array has masked values, which BQN cannot hold: fill or drop them first")
    if (column := dataframes.convert_column(value)) is not None:
        return column
    if (columns := dataframes.list_columns(value)) is not None:
        return _join_columns(columns, len(value))
    if dataframes.is_instance(value, "pyarrow", "Scalar"):
        return dataframes.convert_column(sys.modules["pyarrow"].repeat(value, 1))[0]
    if (dask := sys.modules.get("dask")) and dask.is_dask_collection(value):
        return value.compute()
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return np.from_dlpack(value)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return np.asarray(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        raise TypeError(
            f"BQN has no value for {'None' if value is None else f'a {type(value).__name__}'}"
        ) from None


def _plain(value: Any) -> object:
    kind = value.dtype.kind
    if kind in _REFUSED:
        raise TypeError(f"BQN has no {_REFUSED[kind]}: convert the {value.dtype} data to numbers first")
    if isinstance(value, np.generic):
        return float(value) if kind == "f" else value.item()
    if kind not in "biuf":
        raise TypeError(f"BQN has no value for {value.dtype} data")
    usual = np.dtype({"e": "f", "g": "d"}.get(value.dtype.char, value.dtype.char))
    return np.require(value, usual, ["C", "A"]).view(usual)


def _join_columns(columns: list[Any], row_count: int) -> Any:
    columns = [dataframes.convert_column(column) for column in columns]
    if len({column.dtype for column in columns}) <= 1:
        return np.stack(columns, 1) if columns else np.empty((row_count, 0))
    # Each column is converted alone, since NumPy's common type could round an integer unseen.
    return _side_by_side()(columns)


@functools.cache
def _side_by_side() -> Any:
    return eval("⍉∘>")
