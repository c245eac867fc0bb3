"""BQN on Dask arrays, a block of major cells at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed

import rasher
from rasher.api import dataframes
from rasher.runtime import threads

__all__ = ["fold_blocks", "map_blocks"]


def _function(f: str | Callable[..., Any]) -> Callable[..., Any]:
    function = rasher.eval(f) if isinstance(f, str) else f
    if not callable(function):
        raise TypeError(f"expected a BQN function or its source, not {function!r}")
    return function


def _convert_to_numpy(data: Any) -> Any:
    """The elements of a column or a table, converted by the rules for an argument."""
    return np.asarray(rasher.eval("x", x=data))


def _convert_to_dask_array(x: Any) -> Any:
    """Unlike `dask.array.asarray`, this keeps masks, and never rounds or fills a column or a table."""
    if dataframes.is_instance(x, "dask.dataframe", "DataFrame", "Series", "Index"):
        shape = (np.nan, len(x.columns)) if x.ndim == 2 else (np.nan,)
        convert = dask.delayed(_convert_to_numpy)
        blocks = [dask.array.from_delayed(convert(partition), shape, float) for partition in x.to_delayed()]
        return dask.array.concatenate(blocks)
    if (column := dataframes.convert_column(x)) is not None:
        x = column
    elif dataframes.list_columns(x) is not None:
        x = _convert_to_numpy(x)
    if isinstance(x, np.ndarray):
        # Dask cannot choose a block size for objects, so it is given that of numbers.
        chunks = (
            dask.array.core.normalize_chunks("auto", x.shape, dtype=float) if x.dtype == object else "auto"
        )
        return dask.array.from_array(x, chunks)
    return dask.array.asarray(x)


def _in_whole_cells(x: Any) -> Any:
    array = _convert_to_dask_array(x)
    if array.ndim == 0:
        raise ValueError("an array of rank 0 has no major cells")
    return (
        array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        if max(array.numblocks[1:], default=1) > 1
        else array
    )


def _run(f: Callable[..., Any], *arguments: object) -> Any:
    """Dask runs a task on each core, so a task keeps to one thread unless `RASHER_THREADS` says otherwise."""
    pause = not os.environ.get("RASHER_THREADS")
    threads.pause_pool(pause)
    try:
        return f(*arguments)
    finally:
        threads.pause_pool(-pause)


def _mapped(
    block: Any, f: Callable[..., Any], cell_shape: tuple[int, ...], keeps_length: bool, kind: Any
) -> Any:
    result = _run(lambda: np.asarray(f(block), kind))
    if result.ndim == 0 or result.shape[1:] != cell_shape:
        raise ValueError(f"a block's result has shape {result.shape}, but cell_shape is {cell_shape}")
    if keeps_length and len(result) != len(block):
        raise ValueError(f"a block of length {len(block)} gave one of {len(result)}: pass keeps_length=False")
    return result


def map_blocks(
    f: str | Callable[..., Any],
    x: Any,
    *,
    cell_shape: Sequence[int] | None = None,
    keeps_length: bool = True,
    dtype: Any = np.float64,
) -> Any:
    """The Dask array that joins the results of `f` on each block of major cells of `x`.

    `cell_shape` is that of the result's major cells. By default, it is found by calling `f` on two cells of
    ones. If `f` changes the number of cells, as a filter does, pass `keeps_length=False`.
    """
    function, array = _function(f), _in_whole_cells(x)
    if cell_shape is None:
        try:
            cell_shape = np.shape(function(np.ones((2, *array.shape[1:]))))[1:]
        except rasher.BQNError as error:
            error.add_note("This was a trial on two cells of ones. Pass cell_shape to skip it.")
            raise
    cell = tuple(cell_shape)
    lengths = array.chunks[0] if keeps_length else (np.nan,) * array.numblocks[0]
    return array.map_blocks(
        _mapped,
        function,
        cell,
        keeps_length,
        dtype,
        drop_axis=range(1, array.ndim),
        new_axis=range(1, 1 + len(cell)),
        chunks=(lengths, *cell),
        meta=np.empty((0, *cell), dtype),
    )


def fold_blocks(f: str | Callable[..., Any], combine: str | Callable[..., Any], x: Any) -> Delayed:
    """`Combine´ F¨ blocks`, for the blocks of major cells of `x`. Call `compute` for its value.

    As with `´`, the results are combined from the right, so `combine` need not be associative.
    """
    function, combiner = dask.delayed(_function(f)), dask.delayed(_function(combine))
    run = dask.delayed(_run)
    *others, total = [run(function, block) for block in _in_whole_cells(x).to_delayed().ravel()]
    for result in reversed(others):
        total = run(combiner, result, total)
    return total
