"""Imports another library's tensors through DLPack, so that no write is lost in a copy."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from rasher.gpu.backends import active_device, open_device
from rasher.gpu.buffer import Buffer
from rasher.gpu.chain import Chain
from rasher.gpu.cpu.device import CPU
from rasher.gpu.device import Device

# DLPack's device types for CUDA memory and CUDA managed memory.
_CUDA_DEVICE_TYPES = (2, 13)


class StridedBuffer(Buffer):
    """A tensor that kernels cannot address, because it is not contiguous or not aligned.

    Each use packs the tensor's current elements, and each write is copied back into the tensor.
    """

    __slots__ = ("_array",)

    def __init__(self, device: Device, array: Any) -> None:
        super().__init__(device.pack_array(array), shared=True)
        self._array = array

    @property
    def chain(self) -> Chain:
        self._chain = super().chain.device.pack_array(self._array)
        return self._chain

    @property
    def handle(self) -> int:
        return self.device.handle(self._array) if self.valid else 0

    @contextmanager
    def open_for_write(self) -> Iterator[Chain]:
        chain = self.chain
        yield chain
        self.device.unpack_array(chain, self._array)

    def export_array(self) -> Any:
        super().export_array()
        return self._array

    def create_alias(self) -> Buffer:
        return StridedBuffer(self.device, self.export_array())

    def free(self) -> None:
        super().free()
        self._array = None


class HostCopyBuffer(Buffer):
    """A host tensor that was imported while a device with memory of its own was active."""

    __slots__ = ()

    def create_alias(self) -> Buffer:
        return HostCopyBuffer(self.shared(), shared=True)

    def open_for_write(self) -> AbstractContextManager[Chain]:
        raise ValueError(
            f"cannot write to a host tensor through its copy on {self.backend}: "
            "use gpu.hold for a writable copy, or the cpu back end to share the tensor"
        )


def from_dlpack(tensor: Any) -> Buffer:
    """A buffer that shares a tensor's memory, if that is on `cuda`, or on the host while `cpu` is active."""
    if isinstance(tensor, Buffer):
        return tensor.create_alias()
    device = open_device("cuda") if tensor.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES else CPU
    array = device.import_array(tensor)
    if device is CPU and (active := active_device()) is not CPU:
        # A wgpu device shares nothing, so its copy is an ordinary buffer.
        buffer_class = HostCopyBuffer if active.dlpack[0] in _CUDA_DEVICE_TYPES else Buffer
        return buffer_class(Buffer.upload(array).chain)
    if device.can_address(array):
        return Buffer(device.pack_array(array), shared=True)
    return StridedBuffer(device, array)
