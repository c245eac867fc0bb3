"""Filters on images."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from rasher.gpu.chain import Chain
from rasher.gpu.dtypes import Host, common, summed
from rasher.gpu.placement import operands, run
from rasher.kernels.expression import u8

# Past this, the table of weights alone would take gigabytes.
_LARGEST_SIGMA = 1e7


def _conv2d(image: Chain, kernel: Chain) -> Chain:
    kind = summed(common(image.type, kernel.type))
    return image.device.conv2d(image.to(kind), kernel.to(kind))


def conv2d(image: Any, kernel: Any) -> Any:
    """Correlation, at the places where the whole kernel fits in the image."""
    home, chains = operands(image, kernel)
    outer, inner = chains[0].shape, chains[1].shape
    if len(outer) != 2 or len(inner) != 2 or not (0 < inner[0] <= outer[0] and 0 < inner[1] <= outer[1]):
        raise ValueError(
            f"conv2d needs a matrix and a kernel that fits in it, not shapes {outer} and {inner}"
        )
    return run("conv2d", home, _conv2d, chains, chains[0].size * chains[1].size)


@lru_cache(16)
def _weights(sigma: float, length: int) -> Host:
    """Taps that would always be clamped to an edge are merged into the last that is kept."""
    radius = math.ceil(3 * sigma)
    with np.errstate(over="ignore"):
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma or 1)) ** 2)
    reach = min(radius, length)
    kept = weights[radius - reach : radius + reach + 1].copy()
    kept[[0, -1]] += weights[: radius - reach].sum()
    return np.asarray(kept / weights.sum(), np.float32)


def blur_rgba(image: Any, sigma: float) -> Any:
    """A Gaussian blur of radius ⌈3σ⌉, with clamped edges, on bytes of shape (height, width, 4)."""
    home, chains = operands(image)
    shape = chains[0].shape
    if chains[0].type is not u8:
        raise TypeError(f"blur_rgba needs u8, not {chains[0].type.name}")
    if len(shape) != 3 or shape[2] != 4:
        raise ValueError(f"blur_rgba needs shape (height, width, 4), not {shape}")
    if not 0 <= sigma <= _LARGEST_SIGMA:
        raise ValueError(f"sigma must be from 0 to {_LARGEST_SIGMA:g}, not {sigma}")
    down, across = _weights(float(sigma), shape[0]), _weights(float(sigma), shape[1])

    def blurred(x: Chain) -> Chain:
        return x.device.blur(x, down, across) if x.size else x.device.empty(u8, *shape)

    return run("blur_rgba", home, blurred, chains, chains[0].size * (down.size + across.size))
