"""A CUDA GPU. Memory is CuPy's, and all work goes in order on the default stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from rasher.gpu.chain import STORED, Chain
from rasher.gpu.cuda import render
from rasher.gpu.cuda.compilation import compile_for
from rasher.gpu.dtypes import FROM_NUMPY, TO_NUMPY, Host
from rasher.gpu.errors import DeviceError, DeviceMemoryError
from rasher.gpu.simt.device import Simt
from rasher.gpu.simt.source import THREADS, Storage
from rasher.gpu.waiting import aside
from rasher.runtime import safepoint

# A launch would wait, deaf to Ctrl-C, if it found the driver's queue of about a thousand full.
_MOST_QUEUED = 512
# A transfer cannot be interrupted, so it goes in pieces of this many bytes.
_PIECE = 128 << 20


def probe() -> "CudaDevice":
    cupy, nvrtc = (aside(import_module, name) for name in ("cupy", "cuda.bindings.nvrtc"))
    try:
        aside(nvrtc.nvrtcVersion)
        # This starts the driver. The device is then chosen on the caller's thread, which may have set one.
        aside(cupy.cuda.runtime.getDeviceCount)
        return CudaDevice(cupy)
    except RuntimeError as error:
        raise DeviceError(f"no usable CUDA device: {error}") from error


class CudaDevice(Simt):
    name = "cuda"
    dialect = render.Cuda
    alignment = 256

    def __init__(self, cupy: Any) -> None:
        super().__init__()
        self.cupy, self.gpu, self.stream = cupy, cupy.cuda.Device(), cupy.cuda.Stream.null
        self.adapter = cupy.cuda.runtime.getDeviceProperties(self.gpu.id)["name"].decode()
        self.driver = str(cupy.cuda.runtime.driverGetVersion())
        self.dlpack = 2, self.gpu.id
        self._function = lru_cache(1024)(partial(self._aside, self._compile))
        self.queued = 0
        # This makes the device's context.
        self._aside(self.stream.synchronize)

    @contextmanager
    def _current(self) -> Iterator[None]:
        """The caller may have another device or stream in use."""
        try:
            with self.gpu, self.stream:
                yield
        except MemoryError as error:
            raise DeviceMemoryError(f"out of memory on cuda: {error}") from None
        except DeviceError:
            raise
        except RuntimeError as error:
            raise DeviceError(f"cuda failed: {error}") from error

    def _aside(self, action: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return aside(self._current()(action), *arguments, **options)

    def _make_room(self) -> None:
        self.queued += 1
        if self.queued > _MOST_QUEUED:
            self.sync()

    def allocate(self, nbytes: int) -> Any:
        # Kernels write narrow elements a word at a time.
        with self._current():
            return self.cupy.empty(max(4, nbytes + -nbytes % 4), np.uint8)

    def handle(self, memory: Any) -> int:
        return int(memory.data.ptr)

    def clear(self, memory: Any) -> None:
        self._make_room()
        with self._current():
            memory.fill(0)

    def copy(self, target: Any, source: Any, nbytes: int) -> None:
        self._make_room()
        with self._current():
            target[:nbytes] = source[:nbytes]

    def _pieces(self, memory: Any, data: Host, offset: int) -> Iterator[tuple[Any, Host]]:
        for start in range(0, data.size, _PIECE):
            self.sync()
            piece = data[start : start + _PIECE]
            yield memory[offset + start : offset + start + piece.size], piece

    def copy_in(self, memory: Any, data: Host) -> None:
        with self._current():
            for there, here in self._pieces(memory, data, 0):
                there.set(here)

    def copy_out(self, memory: Any, data: Host, offset: int) -> None:
        with self._current():
            for there, here in self._pieces(memory, data, offset):
                there.get(out=here)

    def sync(self) -> None:
        with self._current():
            # CUDA's own wait spins too, but does not let Ctrl-C in.
            safepoint.check()
            while not self.stream.done:
                safepoint.check()
        self.queued = 0

    def bytes_held(self) -> int:
        with self._current():
            return int(self.cupy.get_default_memory_pool().total_bytes())

    def host_memory(self, nbytes: int) -> Host:
        block = self._aside(self.cupy.cuda.alloc_pinned_memory, max(1, nbytes))
        pinned = np.frombuffer(block, np.uint8, nbytes)
        pinned.fill(0)
        return pinned

    def exported(self, chain: Chain) -> Any:
        return chain.memory[: chain.nbytes].view(TO_NUMPY[chain.type.name]).reshape(chain.shape)

    def export_capsule(self, array: Any, **options: Any) -> Any:
        # CuPy orders the consumer's stream after the current one.
        with self._current():
            return array.__dlpack__(**options)

    def import_array(self, tensor: Any) -> Any:
        device_type, device_id = tensor.__dlpack_device__()
        if device_type == self.dlpack[0] and device_id != self.gpu.id:
            raise BufferError(
                f"the tensor is on CUDA device {device_id}, but the cuda back end uses device {self.gpu.id}"
            )
        with self._current():
            array = self.cupy.from_dlpack(tensor)
        if array.dtype not in FROM_NUMPY:
            raise TypeError(f"a buffer cannot hold {array.dtype}")
        return array

    def can_address(self, array: Any) -> bool:
        # Kernels read a pixel's bytes as one word.
        return bool(array.flags.c_contiguous and array.data.ptr % 4 == 0)

    def pack_array(self, array: Any) -> Chain:
        self._make_room()
        with self._current():
            packed = array if self.can_address(array) else array.copy(order="C")
        memory = packed.reshape(-1).view(np.uint8)
        return Chain(self, array.shape, STORED[FROM_NUMPY[array.dtype].name], [memory])

    def unpack_array(self, chain: Chain, array: Any) -> None:
        self._make_room()
        with self._current():
            array[...] = self.exported(chain)

    def machine_code(self, text: str) -> bytes:
        return compile_for(text, int(self.gpu.compute_capability))

    def _compile(self, kernel: tuple[Any, ...]) -> tuple[Any, list[Any]]:
        source = render.Cuda()
        self.written(kernel, source)
        module = self.cupy.cuda.Module()
        module.load(self.machine_code(source.text()))
        converters = [
            _address if isinstance(one, Storage) else np.float64 if one.floating else np.int64
            for one in source.parameters
        ]
        return module.get_function("kernel"), converters

    def launch(self, kernel: tuple[Any, ...], groups: int, arguments: tuple[Any, ...]) -> None:
        function, converters = self._function(kernel)
        self._make_room()
        with self._current():
            values = tuple([convert(value) for convert, value in zip(converters, arguments, strict=True)])
            function((groups,), (THREADS,), values)

    def sort(self, chain: Chain) -> Chain:
        out = self.map(chain)
        self._aside(self.exported(out).sort)
        return out

    def matmul(self, a: Chain, b: Chain) -> Chain:
        """cuBLAS, for floats."""
        if not a.type.floating:
            return super().matmul(a, b)
        self.counts.dispatches += 1
        left, right, out = self.exported(a), self.exported(b), self.empty(a.type, a.shape[0], b.shape[1])
        self._aside(self.cupy.matmul, left, right, out=self.exported(out))
        return out


def _address(memory: Any) -> np.uint64:
    return np.uint64(memory.data.ptr)
