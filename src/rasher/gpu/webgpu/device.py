"""A wgpu adapter. Every command goes in order on one queue, so freed memory can be reused at once."""

import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from rasher.gpu.chain import STORED, Chain
from rasher.gpu.dtypes import TO_NUMPY, Host, Shape, raw
from rasher.gpu.errors import DeviceError, DeviceMemoryError, Unsupported
from rasher.gpu.simt.device import Simt
from rasher.gpu.simt.source import Storage
from rasher.gpu.waiting import aside, catch_up
from rasher.gpu.webgpu.render import Wgsl
from rasher.kernels.expression import Type

# Kernels count elements and bytes in i32, and their last group may run past the end.
_LARGEST = 2**31 - 2**20
# Idle memory is dropped when an allocation finds more than this, and more than is in use.
_IDLE_BYTES = 256 << 20
# A transfer goes through a staging buffer of at most this size.
_PIECE = 32 << 20
# Below this size, a buffer from the heap and a copy cost less than a new mapped buffer.
_MAPPED_BYTES = 1 << 20
_NUMBER_BYTES = 4096
_PREFERRED = ["DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU"]
_USAGE = "STORAGE|COPY_SRC|COPY_DST"


@cache
def adapters() -> list[Any]:
    """Best first. OpenGL is left out: its compute shaders lack too much."""
    import wgpu

    # Mesa complains on stderr when this is unset, though nothing here opens a display.
    unset = "XDG_RUNTIME_DIR" not in os.environ
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    try:
        found = [one for one in wgpu.gpu.enumerate_adapters_sync() if one.info["backend_type"] != "OpenGL"]
    finally:
        if unset:
            del os.environ["XDG_RUNTIME_DIR"]
    return sorted(found, key=lambda one: _PREFERRED.index(one.info["adapter_type"]))


def probe(name: str, software: bool) -> "WebGpu":
    for adapter in aside(adapters):
        if (software or adapter.info["adapter_type"] != "CPU") and (
            name != "metal" or adapter.info["backend_type"] == "Metal"
        ):
            return aside(_opened, name, adapter)
    raise DeviceError(f"wgpu found no {'Metal ' * (name == 'metal')}adapter")


class Memory:
    __slots__ = ("buffer", "idle", "nbytes")

    def __init__(self, buffer: Any, nbytes: int, idle: list[Any]) -> None:
        self.buffer, self.nbytes, self.idle = buffer, nbytes, idle

    def __del__(self) -> None:
        self.idle.append(self.buffer)


def _capacity(nbytes: int) -> int:
    """Eight sizes to each doubling."""
    step = max(256, 1 << max(0, nbytes.bit_length() - 4))
    return min(max(step, nbytes + -nbytes % step), _LARGEST)


def _words(nbytes: int) -> int:
    return nbytes + -nbytes % 4


class WebGpu(Simt):
    dialect = Wgsl
    dlpack = 15, 0

    def __init__(self, name: str, adapter: Any) -> None:
        import wgpu

        super().__init__()
        self.name, self.adapter, self.error = name, adapter.info["device"], wgpu.GPUError
        self.driver = f"{adapter.info['backend_type']} {adapter.info['description']} wgpu {wgpu.__version__}"
        sharing = adapter.info["adapter_type"] in ("IntegratedGPU", "CPU")
        features = {"shader-int64", *["mappable-primary-buffers"] * sharing} & adapter.features
        self.lacks = frozenset({"f64", "u64"} if "shader-int64" in features else {"f64", "u64", "i64"})
        self.unified = "mappable-primary-buffers" in features
        if adapter.info["adapter_type"] == "CPU":
            # Lavapipe ends a thread's loops, without a word, after 65,535 turns.
            self.loop_limit = 60000
        try:
            self.gpu = adapter.request_device_sync(required_features=sorted(features))
        except (RuntimeError, self.error) as error:
            raise DeviceError(f"cannot open {self.adapter}: {error}") from error
        self.limits, self.queue = self.gpu.limits, self.gpu.queue
        self.window = 1 << min(self.limits["max-storage-buffer-binding-size"], 1 << 31).bit_length() - 1
        self.numbers = self.gpu.create_buffer(size=_NUMBER_BYTES, usage="UNIFORM|COPY_DST")
        self.idle: defaultdict[int, list[Any]] = defaultdict(list)
        self.staging: Any = None
        self.held, self.lock = 0, threading.RLock()
        self._pipeline = lru_cache(1024)(partial(aside, self._compile))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with self.lock:
                catch_up()
                yield
        except self.error as error:
            raise DeviceError(f"{self.name} failed: {error}") from error

    def _idle_bytes(self) -> int:
        return sum(size * len(buffers) for size, buffers in self.idle.items())

    def _trim(self) -> None:
        for size, buffers in self.idle.items():
            while buffers:
                buffers.pop()
                self.held -= size

    def _create(self, size: int, usage: str, mapped: bool = False) -> Any:
        if self._idle_bytes() > max(_IDLE_BYTES, self.held // 2):
            self._trim()
        try:
            return self.gpu.create_buffer(size=size, usage=usage, mapped_at_creation=mapped)
        except self.error as error:
            if not self._idle_bytes():
                raise DeviceMemoryError(
                    f"out of memory on {self.name}: cannot allocate {size} bytes"
                ) from error
        self._trim()
        self.sync()
        return self._create(size, usage, mapped)

    def allocate(self, nbytes: int, mapped: bool = False) -> Memory:
        size, largest = _capacity(nbytes), min(_LARGEST, self.limits["max-buffer-size"])
        if nbytes > largest:
            raise DeviceMemoryError(
                f"out of memory on {self.name}: a buffer holds at most {largest} bytes, not {nbytes}"
            )
        with self._turn():
            idle = self.idle[size]
            if idle and not mapped:
                return Memory(idle.pop(), nbytes, idle)
            buffer = self._create(min(size, largest), _USAGE + "|MAP_WRITE" * mapped, mapped)
            self.held += size
            return Memory(buffer, nbytes, idle)

    def upload(self, data: Host, kind: Type, shape: Shape) -> Chain:
        """On unified memory a new buffer is written in place, with no staging copy."""
        if (
            not self.unified
            or data.nbytes < _MAPPED_BYTES
            or data.nbytes % 4
            or self.idle.get(_capacity(data.nbytes))
        ):
            return super().upload(data, kind, shape)
        self.require(STORED[kind.name])
        memory = self.allocate(data.nbytes, mapped=True)
        try:
            memory.buffer.write_mapped(raw(data))
        finally:
            memory.buffer.unmap()
        self.counts.uploads += 1
        return Chain(self, shape, STORED[kind.name], [memory])

    def empty(self, kind: Type, *shape: int) -> Chain:
        chain = super().empty(kind, *shape)
        if chain.size > _LARGEST:
            raise Unsupported(f"{self.name} counts at most {_LARGEST} elements")
        return chain

    def handle(self, memory: Memory) -> int:
        return id(memory.buffer)

    def bytes_held(self) -> int:
        return self.held

    @contextmanager
    def _commands(self) -> Iterator[Any]:
        with self._turn():
            encoder = self.gpu.create_command_encoder()
            yield encoder
            aside(self.queue.submit, [encoder.finish()])

    def clear(self, memory: Memory) -> None:
        with self._commands() as encoder:
            encoder.clear_buffer(memory.buffer)

    def copy(self, target: Memory, source: Memory, nbytes: int) -> None:
        with self._commands() as encoder:
            encoder.copy_buffer_to_buffer(source.buffer, 0, target.buffer, 0, _words(nbytes))

    def copy_in(self, memory: Memory, data: Host) -> None:
        whole = data.size & -4
        for start in range(0, whole, _PIECE):
            with self._commands():
                self.queue.write_buffer(memory.buffer, start, data[start : min(whole, start + _PIECE)])
        if whole < data.size:
            last = np.zeros(4, np.uint8)
            if data.size < memory.nbytes:
                self.copy_out(memory, last, whole)
            last[: data.size - whole] = data[whole:]
            with self._commands():
                self.queue.write_buffer(memory.buffer, whole, last)

    def _stage(self, memory: Memory, offset: int, staging: Any, size: int) -> None:
        encoder = self.gpu.create_command_encoder()
        encoder.copy_buffer_to_buffer(memory.buffer, offset, staging, 0, size)
        self.queue.submit([encoder.finish()])
        staging.map_sync("READ", 0, size)

    def copy_out(self, memory: Memory, data: Host, offset: int) -> None:
        skipped = offset % 4
        for start in range(0, data.size, _PIECE):
            piece = data[start : start + _PIECE]
            size = _words(skipped + piece.size)
            with self._turn():
                # It is put back only once it is unmapped, so an interrupt cannot leave a mapped one in use.
                staging, self.staging = self.staging, None
                if staging is None or staging.size < size:
                    staging = self._create(_capacity(size), "MAP_READ|COPY_DST")
                aside(self._stage, memory, offset - skipped + start, staging, size)
                piece[:] = np.frombuffer(
                    staging.read_mapped(0, size, copy=False), np.uint8, piece.size, skipped
                )
                staging.unmap()
                self.staging = staging

    def sync(self) -> None:
        self.copy_out(self.allocate(4), np.empty(4, np.uint8), 0)

    def _compile(self, kernel: tuple[Any, ...], windows: tuple[int, ...]) -> tuple[Any, Any, np.dtype[Any]]:
        if sum(windows) > self.limits["max-storage-buffers-per-shader-stage"]:
            raise Unsupported(f"a kernel needs more bindings than {self.name} has")
        source = Wgsl()
        self.written(kernel, source)
        arrays = [one for one in source.parameters if isinstance(one, Storage)]
        kinds = ["uniform"]
        for array, count in zip(arrays, windows, strict=True):
            kinds += ["storage" if array.writable else "read-only-storage"] * count
        layout = self.gpu.create_bind_group_layout(
            entries=[
                {"binding": n, "visibility": "COMPUTE", "buffer": {"type": kind}}
                for n, kind in enumerate(kinds)
            ]
        )
        pipeline = self.gpu.create_compute_pipeline(
            layout=self.gpu.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={
                "module": self.gpu.create_shader_module(code=source.text(windows, self.window)),
                "entry_point": "main",
            },
        )
        fields = [("", TO_NUMPY[one.name]) for one in source.parameters if isinstance(one, Type)]
        return pipeline, layout, np.dtype([("", np.uint32), *fields], align=True)

    def launch(self, kernel: tuple[Any, ...], groups: int, arguments: tuple[Any, ...]) -> None:
        numbers, resources, windows = [groups], [self.numbers], []
        for argument in arguments:
            if isinstance(argument, Memory):
                size = argument.buffer.size
                starts = range(0, max(1, argument.nbytes), self.window)
                resources += [
                    {"buffer": argument.buffer, "offset": at, "size": min(self.window, size - at) & -8}
                    for at in starts
                ]
                windows.append(len(starts))
            else:
                numbers.append(argument)
        rows = -(-groups // self.limits["max-compute-workgroups-per-dimension"])
        with self._commands() as encoder:
            pipeline, layout, fields = self._pipeline(kernel, tuple(windows))
            with np.errstate(over="ignore"):
                self.queue.write_buffer(self.numbers, 0, np.array(tuple(numbers), fields).tobytes())
            entries = [{"binding": n, "resource": resource} for n, resource in enumerate(resources)]
            bindings = self.gpu.create_bind_group(layout=layout, entries=entries)
            stage = encoder.begin_compute_pass()
            stage.set_pipeline(pipeline)
            stage.set_bind_group(0, bindings)
            stage.dispatch_workgroups(-(-groups // rows), rows)
            stage.end()


_opened = cache(WebGpu)
