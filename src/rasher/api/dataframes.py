"""Columns and tables of pandas, Polars and Arrow, as NumPy arrays that hold exactly the same values.

Each library's own `__array__` turns nulls into NaN, rounds to a common type, or makes characters of strings.
A library is looked up among the imported modules, so none is imported here and none needs another.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def is_instance(value: object, module_name: str, *class_names: str) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in class_names))


def _check_complete(has_nulls: object) -> None:
    if has_nulls:
        raise ValueError("the column has missing values, which BQN cannot hold: fill or drop them first")


def _check_not_temporal(is_temporal: bool, dtype: object) -> None:
    if is_temporal:
        raise TypeError(f"BQN has no dates or durations: convert the {dtype} data to numbers first")


def _make_object_array(items: list[object]) -> Any:
    _check_complete(any(item is None for item in items))
    return np.fromiter(items, object, len(items))


def _convert_pandas_column(column: Any) -> Any:
    if is_instance(column.dtype, "pandas", "ArrowDtype"):
        return _convert_arrow_column(sys.modules["pyarrow"].array(column))
    # A NaN among NumPy's floats is a number. In any other type of column, it is a missing value.
    if not isinstance(column.dtype, np.dtype) or column.dtype.kind == "O":
        _check_complete(column.isna().any())
    return np.asarray(column)


def _convert_polars_column(column: Any) -> Any:
    dtype = column.dtype
    _check_not_temporal(dtype.is_temporal(), dtype)
    _check_complete(column.null_count())
    # NumPy has no 128-bit integers.
    is_numeric = dtype.is_float() or (dtype.is_integer() and not str(dtype).endswith("128"))
    if is_numeric or dtype == sys.modules["polars"].Boolean:
        return column.to_numpy()
    return _make_object_array(column.to_list())


def _convert_arrow_column(column: Any) -> Any:
    types, dtype = sys.modules["pyarrow"].types, column.type
    _check_not_temporal(types.is_temporal(dtype), dtype)
    _check_complete(column.null_count)
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_boolean(dtype):
        return np.asarray(column)
    return _make_object_array(column.to_pylist())


def convert_column(value: Any) -> Any:
    """The NumPy array of a column, or None if `value` is not a column."""
    if is_instance(value, "pandas", "Series", "Index") or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    ):
        return _convert_pandas_column(value)
    if is_instance(value, "polars", "Series"):
        return _convert_polars_column(value)
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return _convert_arrow_column(value)
    return None


def list_columns(value: Any) -> list[Any] | None:
    """The columns of a table, or None if `value` is not a table."""
    if is_instance(value, "pandas", "DataFrame"):
        return [column for _, column in value.items()]
    if is_instance(value, "polars", "DataFrame"):
        return list(value.get_columns())
    if is_instance(value, "pyarrow", "Table", "RecordBatch"):
        return list(value.columns)
    return None
