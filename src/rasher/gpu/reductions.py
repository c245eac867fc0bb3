"""Folds, scans and statistics. NaN, ties, bin edges and interpolation follow NumPy."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from rasher.gpu import direct
from rasher.gpu.buffer import Buffer
from rasher.gpu.chain import Chain, combine
from rasher.gpu.cpu.device import CPU, PART, THREADED
from rasher.gpu.dtypes import Host, computed, summed
from rasher.gpu.formula import FOLDS
from rasher.gpu.placement import computed_on, operands, run
from rasher.kernels.expression import f32, f64, i64

# A longer axis is summed in pieces, to bound the rounding error.
_DIRECT_RUN = 1 << 10
# Up to this size, a sort costs less than setting up a selection.
_SORTED = 1 << 12


def _folded(a: Chain, op: str) -> Chain:
    return a.to(computed(a.type) if op in ("min", "max") else summed(a.type))


def reduce(a: Any, op: str = "sum", axis: int | None = None) -> Any:
    """The "sum", "product", "min" or "max" of all elements, or along one axis."""
    if op not in FOLDS:
        raise ValueError(f"op must be one of {', '.join(FOLDS)}, not {op!r}")
    if (kind := direct.suited(a)) and (
        axis is None or (-a.ndim <= axis < a.ndim and a.shape[axis] <= _DIRECT_RUN)
    ):
        return direct.reduce(a, kind, op, axis)
    if type(a) is Buffer and axis is None and a.device is CPU and 0 < a.size < THREADED:
        if (chain := a.chain).formula.extensible:
            return direct.total(chain, op)
    home, chains = operands(a)
    shape = chains[0].shape
    if axis is not None:
        axis = normalize_axis_index(axis, len(shape))
    if op in ("min", "max") and not (chains[0].size if axis is None else shape[axis]):
        raise ValueError(f"there is no {op} of no elements")
    if axis is None or len(shape) == 1:
        return computed_on("reduce", home, lambda x: x.device.total(_folded(x, op), op), chains)
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]

    def along(x: Chain) -> Chain:
        return x.device.fold(_folded(x, op), op, math.prod(before), length, math.prod(after)).reshaped(
            *before, *after
        )

    return run("reduce", home, along, chains)


def scan(a: Any, inclusive: bool = False) -> Any:
    """The running sums of the flattened array. Each leaves out its own element, unless `inclusive`."""
    if (kind := direct.suited(a)) and a.size <= PART:
        return direct.scan(a, kind, bool(inclusive))
    home, chains = operands(a)
    return run("scan", home, lambda x: x.device.scan(x.to(summed(x.type)), "sum", bool(inclusive)), chains)


def _locate(a: Any, op: str) -> int:
    home, chains = operands(a)
    if not chains[0].size:
        raise ValueError(f"there is no arg{op} of no elements")
    return int(computed_on("arg" + op, home, lambda x: x.device.locate(x.to(computed(x.type)), op), chains))


def argmin(a: Any) -> int:
    """The first position, in the flattened array, of the least element or of NaN."""
    return int(a.argmin()) if direct.suited(a) else _locate(a, "min")


def argmax(a: Any) -> int:
    """The first position, in the flattened array, of the greatest element or of NaN."""
    return int(a.argmax()) if direct.suited(a) else _locate(a, "max")


@lru_cache(16)
def _edges(single: bool, bins: int, low: float, high: float) -> Host:
    return np.histogram_bin_edges(np.empty(0, np.float32 if single else np.float64), bins, (low, high))


def histogram(a: Any, bins: int, low: float, high: float) -> Any:
    """The counts in equal bins. The last includes `high`; NaN and what is out of range are left out."""
    home, chains = operands(a)
    if not 0 < operator.index(bins) < 2**30:
        raise ValueError(f"bins must be positive and below 2**30, not {bins}")
    edges = _edges(computed(chains[0].type) is f32, bins, float(low), float(high))
    return run("histogram", home, lambda x: x.device.histogram(x, edges), chains)


def _ranked(ranks: list[int], a: Chain) -> list[Any]:
    a = a.to(computed(a.type))
    if not a.size or (a.type.floating and math.isnan(a.device.total(a, "max"))):
        return [math.nan] * len(ranks)
    return a.device.ranked(a, ranks)


def _at_ranks(op: str, a: Any, ranks_for: Callable[[int], list[int]]) -> list[Any]:
    """`ranks_for` is given the last rank."""
    if direct.suited(a) and a.size <= _SORTED:
        ordered = a.flatten()
        ordered.sort()
        return [
            math.nan if math.isnan(ordered.item(-1)) else ordered.item(rank) for rank in ranks_for(a.size - 1)
        ]
    home, chains = operands(a)
    found: list[Any] = computed_on(op, home, partial(_ranked, ranks_for(chains[0].size - 1)), chains)
    return found


def median(a: Any) -> float:
    low, high = _at_ranks("median", a, lambda last: [last // 2, (last + 1) // 2])
    return float(low if low == high else low / 2 + high / 2)


def quantile(a: Any, q: Any) -> Any:
    """By linear interpolation. For several `q`, a host array of their shape."""
    shares = np.asarray(q, np.float64)
    places: list[float] = []
    if not all(0 <= share <= 1 for share in shares.ravel().tolist()):
        raise ValueError(f"q must be from 0 to 1, not {q}")

    def ranks_for(last: int) -> list[int]:
        places.extend([share * last for share in shares.ravel().tolist()])
        return [rank for place in places for rank in (math.floor(place), min(math.floor(place) + 1, last))]

    values = _at_ranks("quantile", a, ranks_for)
    found = [
        low + (high - low) * (place % 1) if place % 1 < 0.5 else high - (high - low) * (1 - place % 1)
        for place, low, high in zip(places, values[::2], values[1::2], strict=True)
    ]
    return np.reshape(found, shares.shape) if shares.ndim else float(found[0])


def _variance(ddof: float, a: Chain) -> float:
    """Deviations are taken from an estimate of the mean, whose error is then allowed for."""
    device, count, kind = a.device, a.size, summed(a.type)
    if count <= ddof or not count:
        return math.nan if not count or not _variance(0, a) > 0 else math.inf
    real = kind if kind.floating else f32 if "f64" in device.lacks else f64
    if a.type is i64:
        # Their sum, or their differences, could overflow.
        kind = real = f64
    total = device.total(a.to(kind), "sum")
    mean = total / count if kind.floating else total // count
    deviations = combine(operator.sub, kind, a, mean).to(real)
    squares: float = device.total(combine(operator.mul, real, deviations, deviations), "sum")
    if not kind.floating or mean * mean * count * (2.0**-14 if real is f32 else 2.0**-44) > squares:
        squares = max(0.0, squares - device.total(deviations, "sum") ** 2 / count)
    return squares / (count - ddof)


def variance(a: Any, ddof: float = 0) -> float:
    if (kind := direct.suited(a)) and a.ndim and ddof < a.size <= _DIRECT_RUN * 16:
        with np.errstate(all="ignore"):
            deviations = a - direct.reduce(a, kind, "sum", None) / a.size
        size: int = a.size
        excess: float = direct.reduce(deviations, kind, "sum", None)
        return max(direct.dot(deviations, deviations) - excess * excess / size, 0.0) / (size - ddof)
    home, chains = operands(a)
    return float(computed_on("variance", home, partial(_variance, ddof), chains))


def stddev(a: Any, ddof: float = 0) -> float:
    return math.sqrt(variance(a, ddof))
