"""Small host arrays, straight to one of the CPU's kernels on the calling thread.

Chains and placement take a few microseconds, which is more than the work on a few thousand elements.
"""

import math
from array import array
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import empty, ndarray

from rasher.gpu.backends import state
from rasher.gpu.chain import STORED, Chain, combine, fuse
from rasher.gpu.cpu.device import CPU, PART, THREADED, compiled, on_cpu
from rasher.gpu.cpu.launcher import launch
from rasher.gpu.dtypes import TO_NUMPY, TYPES, Host
from rasher.gpu.formula import Formula
from rasher.gpu.placement import SMALL
from rasher.kernels.expression import Expr

_FLOATS: dict[Any, str] = {np.dtype(np.float32): "f32", np.dtype(np.float64): "f64"}
_ONE = {32: array("f", [0]), 64: array("d", [0])}
_INDICES: dict[Any, str] = {np.dtype(np.int32): "i32", np.dtype(np.int64): "i64"}


def suited(a: Any, kinds: dict[Any, str] = _FLOATS) -> str | None:
    """The element type of an argument that can take this way."""
    if type(a) is ndarray and state.small_on_cpu and 0 < a.size < SMALL and a.flags.carray:
        return kinds.get(a.dtype)
    return None


def alike(a: Any, b: Any) -> bool:
    return (kind := suited(a)) is not None and kind == suited(b)


@lru_cache(64)
def _kernel(name: str, kind: str, *settings: Any) -> tuple[int, object]:
    return compiled(name, STORED[kind], *settings)


def reduce(a: Host, kind: str, op: str, axis: int | None) -> Any:
    """`axis` is within the rank."""
    CPU.counts.dispatches += 1
    CPU.counts.launches += 1
    if axis is None or a.ndim == 1:
        one, size = empty(1, a.dtype), a.size
        launch(_kernel("fold_rows", kind, op)[0], 1, 1, 1, size, size, 1, one, a)
        return one.item()
    shape, axis = a.shape, axis % a.ndim
    length, after = shape[axis], shape[axis + 1 :]
    out = empty(shape[:axis] + after, a.dtype)
    if after:
        inner = math.prod(after)
        items = out.size // inner
        launch(_kernel("fold_columns", kind, op)[0], 1, items, items, length, length, 1, inner, out, a)
    else:
        launch(_kernel("fold_rows", kind, op)[0], 1, out.size, out.size, length, length, 1, out, a)
    return out


@lru_cache
def _dot_kernel(kind: str) -> tuple[int, object]:
    a, b = (on_cpu(empty(0, TO_NUMPY[kind])) for _ in range(2))
    return compiled("fold_rows", combine(Expr.__mul__, TYPES[kind], a, b).formula, "sum")


def dot(a: Host, b: Host) -> float:
    out, size = empty(1, a.dtype), a.size
    launch(_dot_kernel(_FLOATS[a.dtype])[0], 1, 1, 1, size, size, 1, out, a, b)
    return out.item()  # type: ignore[no-any-return]


@lru_cache
def _take_kernel(kind: str, index_kind: str) -> tuple[int, object]:
    return compiled("take", STORED[kind], STORED[index_kind])


def take(a: Any, indices: Any) -> Host | None:
    """None if the arguments do not suit, or an index is out of range."""
    if (kind := suited(a)) and (index_kind := suited(indices, _INDICES)):
        out, count = empty(indices.shape, a.dtype), indices.size
        each = count if count < THREADED // 4 else PART // 4
        if not launch(
            _take_kernel(kind, index_kind)[0], -(-count // each), count, each, a.size, out, a, indices
        ):
            return out
    return None


@lru_cache(1024)
def _map_kernel(formula: Formula, kind: str) -> tuple[int, object, list[int]]:
    """A kernel, and for each of its inputs the operand that it is."""
    slots = [int(leaf.detail) for leaf in formula.leaves]
    operands: list[Any] = [on_cpu(empty(0, TO_NUMPY[kind])), *[0] * max(slots, default=0)]
    return *compiled("map_chain", fuse(formula, operands, CPU, (0,)).formula), slots


def mapped(formula: Formula, kind: str, a: Host, numbers: list[float]) -> Host:
    """A formula whose first input is the array, and whose others are the numbers."""
    CPU.counts.dispatches += 1
    entry, _, slots = _map_kernel(formula, kind)
    out, size = empty(a.shape, a.dtype), a.size
    each = size if size < THREADED else PART // 4
    inputs = [numbers[slot - 1] if slot else a for slot in slots] if numbers else [a] * len(slots)
    launch(entry, -(-size // each), size, each, out, *inputs)
    return out


def total(chain: Chain, op: str) -> Any:
    """Fold a small float chain that is on the CPU."""
    CPU.counts.dispatches += 1
    # Python's array is quicker than NumPy's to make, and to lend its memory.
    out, size = _ONE[chain.type.bits][:], chain.size
    launch(compiled("fold_rows", chain.formula, op)[0], 1, 1, 1, size, size, 1, out, *chain.inputs)
    return out[0]


def scan(a: Host, kind: str, inclusive: bool) -> Host:
    out, size = empty(a.size, a.dtype), a.size
    launch(_kernel("scan", kind, "sum", inclusive)[0], 1, size, size, out, out, a)
    return out


def softmax(a: Host, kind: str) -> Host:
    out, length = empty(a.shape, a.dtype), a.shape[-1]
    rows = a.size // length
    launch(_kernel("softmax", kind, PART)[0], 1, rows, rows, length, out, a)
    return out
