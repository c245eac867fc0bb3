"""The short ways of putting arrays on a device."""

import math
from typing import Any

import numpy as np

from rasher.gpu.backends import active_device
from rasher.gpu.buffer import Buffer
from rasher.gpu.dtypes import TO_NUMPY, Host, Shape, as_shape, byte_count, host_array, named, raw
from rasher.gpu.quantised import Q4_K, Q6_K, Format


def hold(array: Any) -> Buffer:
    """A copy of an array on the active device."""
    return Buffer.upload(array)


def release(buffer: Buffer) -> None:
    buffer.free()


def _hold_blocks(layout: Format, blocks: Any, size: int | Shape) -> Buffer:
    data, shape = raw(host_array(blocks)), as_shape(size)
    if not shape or shape[-1] % layout.weights:
        raise ValueError(
            f"a {layout.name} row must be a multiple of {layout.weights} weights, but the shape is {shape}"
        )
    if data.size != (needed := byte_count(layout, math.prod(shape))):
        raise ValueError(f"{layout.name} of shape {shape} takes {needed} bytes, not {data.size}")
    return Buffer(active_device().upload(data, layout, shape))


def hold_q4k(blocks: Any, shape: Shape) -> Buffer:
    """A matrix for `matvec`, from the bytes of ggml's Q4_K blocks."""
    return _hold_blocks(Q4_K, blocks, shape)


def hold_q6k(blocks: Any, shape: Shape) -> Buffer:
    """A matrix for `matvec`, from the bytes of ggml's Q6_K blocks."""
    return _hold_blocks(Q6_K, blocks, shape)


def alloc(n: int | Shape, dtype: Any = "f32") -> Host:
    """A host array of zeros, aligned for the active device, and pinned on `cuda`. bf16 comes as uint16."""
    shape, storage = as_shape(n), TO_NUMPY[named(dtype).name]
    return active_device().host_memory(math.prod(shape) * storage.itemsize).view(storage).reshape(shape)


def is_aligned(array: Any) -> bool:
    """Whether an array is contiguous, and starts where the active device reads it best."""
    found = np.asarray(array)
    return found.flags.c_contiguous and (
        found.size == 0 or found.ctypes.data % active_device().alignment == 0
    )


def sync() -> None:
    """Wait for the active device. Only a timing needs this."""
    active_device().sync()
