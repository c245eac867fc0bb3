"""One compute library for CUDA, WebGPU, Metal and the CPU. See docs/gpu.md."""

from rasher.gpu.backends import (
    active_backend,
    active_device,
    calibrate,
    has_backend,
    set_backend,
    wins_for_size,
)
from rasher.gpu.buffer import Buffer
from rasher.gpu.errors import DeviceError, DeviceMemoryError
from rasher.gpu.images import blur_rgba, conv2d
from rasher.gpu.interchange import from_dlpack
from rasher.gpu.linear import dot, matmul, matvec, softmax
from rasher.gpu.mapping import simd_map
from rasher.gpu.ordering import sort, take
from rasher.gpu.reductions import argmax, argmin, histogram, median, quantile, reduce, scan, stddev, variance
from rasher.gpu.transfer import alloc, hold, hold_q4k, hold_q6k, is_aligned, release, sync

__all__ = [
    "Buffer",
    "DeviceError",
    "DeviceMemoryError",
    "active_backend",
    "active_device",
    "alloc",
    "argmax",
    "argmin",
    "blur_rgba",
    "calibrate",
    "conv2d",
    "dot",
    "from_dlpack",
    "has_backend",
    "histogram",
    "hold",
    "hold_q4k",
    "hold_q6k",
    "is_aligned",
    "matmul",
    "matvec",
    "median",
    "quantile",
    "reduce",
    "release",
    "scan",
    "set_backend",
    "simd_map",
    "softmax",
    "sort",
    "stddev",
    "sync",
    "take",
    "variance",
    "wins_for_size",
]
