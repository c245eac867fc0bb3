"""Sorting and selecting."""

from typing import Any

from rasher.gpu import direct
from rasher.gpu.chain import Chain
from rasher.gpu.dtypes import kept
from rasher.gpu.placement import operands, run


def _sort(a: Chain) -> Chain:
    return a.device.sort(a.to(kept(a.type))) if a.size else a.device.empty(kept(a.type), *a.shape)


def sort(a: Any) -> Any:
    """Along the last axis, with NaN last."""
    if direct.suited(a) and a.ndim:
        ordered = a.copy()
        ordered.sort()
        return ordered
    home, chains = operands(a)
    if not chains[0].shape:
        raise ValueError("sort needs an array with an axis")
    return run("sort", home, _sort, chains)


def _take(a: Chain, indices: Chain) -> Chain:
    if not indices.size:
        return a.device.empty(kept(a.type), *indices.shape)
    result = a.device.take(a, indices, kept(a.type)) if a.size else None
    if result is None:
        raise IndexError(f"an index is out of range for {a.size} elements")
    return result


def take(a: Any, indices: Any) -> Any:
    """Elements of the flattened array, in the shape of `indices`. A negative index counts from the end."""
    if (taken := direct.take(a, indices)) is not None:
        return taken
    home, chains = operands(a, indices)
    if chains[1].type.floating and chains[1].size:
        raise TypeError(f"indices must be integers, not {chains[1].type.name}")
    return run("take", home, _take, chains, chains[1].size)
