"""The CPU as a device. Its memory is any contiguous NumPy array, so host arguments need no copy."""

import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import product
from math import isqrt
from typing import Any

import numpy as np

from rasher.gpu.chain import STORED, Chain
from rasher.gpu.cpu.launcher import Block, launch
from rasher.gpu.device import Device
from rasher.gpu.dtypes import FROM_NUMPY, TO_NUMPY, Host, host_array, raw
from rasher.gpu.errors import DeviceMemoryError
from rasher.gpu.quantised import Format
from rasher.gpu.waiting import aside
from rasher.kernels.expression import Type, f32, i64, u8
from rasher.runtime import codecache, host, memory, safepoint, threads
from rasher.runtime.errors import BQNError

# Elements in a part. It also bounds the run that is summed in one set of lanes, and so the rounding error.
PART = 1 << 15
# Below this many elements, waking the other threads costs more than they save.
THREADED = 1 << 16
# From this size up, the runtime's pool is quicker than NumPy's allocator.
_POOLED_BYTES = 1 << 17
# Below this many elements, starting threads costs more than it saves a sort.
_THREADED_SORT = 1 << 18
# Parts for each thread, where each part needs memory of its own.
_FEW_PARTS = 4
# Sorting this many elements takes some 20 ms.
_LONG_SORT = 1 << 22
# In multiply-adds: one thread's work in a tile of a product, some 0.1 s, and the cost of reading an element.
_TILE_WORK, _READ_COST = 1 << 32, 16

# A long kernel lets Ctrl-C in at ticks.
safepoint.start_ticking()


@lru_cache(1024)
def compiled(name: str, *settings: Any) -> tuple[int, codecache.Linked]:
    """A kernel's address, and the code that must be kept while it runs."""
    from rasher.gpu.cpu import kernels, render

    builder = render.Kernel(codecache.LEVEL)
    getattr(kernels, name)(builder, *settings)
    code = codecache.Linked(builder.source(), "kernel")
    return code.address, code


def _each(count: int, cost: int) -> int:
    """How many items make a part, when each costs as much as so many elements."""
    return (count if count * cost < THREADED else PART // cost) or 1


def _each_of_few(count: int, cost: int) -> int:
    return max(_each(count, cost), -(-count // (_FEW_PARTS * threads.threads())))


def on_cpu(array: Host) -> Chain:
    return Chain(CPU, array.shape, STORED[FROM_NUMPY[array.dtype].name], [array])


class Cpu(Device):
    name = "cpu"
    dlpack = 1, 0
    adapter = platform.machine()

    def allocate(self, nbytes: int) -> Host:
        if nbytes < _POOLED_BYTES:
            return np.empty(nbytes, np.uint8)
        try:
            if nbytes < host.physical_memory():
                return np.asarray(Block(nbytes))
        except BQNError:
            pass
        raise DeviceMemoryError(f"out of memory on cpu: cannot allocate {nbytes} bytes")

    def empty(self, kind: Type, *shape: int) -> Chain:
        chain = Chain(self, shape, STORED[kind.name], ())
        small = chain.size < _POOLED_BYTES // 8 and kind.bits >= 8
        chain.inputs = [np.empty(shape, TO_NUMPY[kind.name]) if small else self.allocate(chain.nbytes)]
        return chain

    def handle(self, memory: Host) -> int:
        return memory.ctypes.data

    def clear(self, memory: Host) -> None:
        memory.fill(0)

    def copy(self, target: Host, source: Host, nbytes: int) -> None:
        self.copy_in(target, raw(source)[:nbytes])

    def copy_in(self, memory: Host, data: Host) -> None:
        raw(memory)[: data.size] = data

    def copy_out(self, memory: Host, data: Host, offset: int) -> None:
        data[:] = raw(memory)[offset : offset + data.size]

    def sync(self) -> None:
        """Work ends before its call returns."""

    def bytes_held(self) -> int:
        return memory.bytes_held()

    def download(self, chain: Chain) -> Host:
        array: Host = chain.memory
        dtype = TO_NUMPY[chain.type.name]
        if chain.type.bits < 8:
            return raw(array)[: chain.nbytes]
        if array.dtype is dtype and array.shape == chain.shape:
            return array
        return np.ndarray(chain.shape, dtype, array)

    exported = download

    def import_array(self, tensor: Any) -> Host:
        return np.from_dlpack(tensor)

    def can_address(self, array: Host) -> bool:
        return array.flags.c_contiguous and array.flags.aligned

    def pack_array(self, array: Host) -> Chain:
        return on_cpu(host_array(array))

    def unpack_array(self, chain: Chain, array: Host) -> None:
        array[...] = self.download(chain)

    def item(self, chain: Chain, index: int = 0) -> Any:
        return self.download(chain).item(index)

    def _run(self, kernel: tuple[int, object], count: int, each: int, *arguments: Any) -> int:
        self.counts.launches += 1
        return launch(kernel[0], -(-count // each), count, each, *arguments)

    def map(self, chain: Chain) -> Chain:
        self.counts.dispatches += 1
        out, kernel = self.empty(chain.type, *chain.shape), compiled("map_chain", chain.formula)
        self._run(kernel, chain.size, _each(chain.size, 1), *out.inputs, *chain.inputs)
        return out

    def _segments(self, chain: Chain, op: str, outer: int, length: int, inner: int, span: int) -> Chain:
        """Fold each run of `span` along the middle axis."""
        segments = -(-length // span) or 1
        out, items = self.empty(chain.type, outer, segments, inner), outer * segments
        kernel = compiled("fold_rows" if inner == 1 else "fold_columns", chain.formula, op)
        sizes = (length, span, segments) if inner == 1 else (length, span, segments, inner)
        self._run(kernel, items, _each(items, min(span, length) * inner), *sizes, *out.inputs, *chain.inputs)
        return out

    def fold(self, chain: Chain, op: str, outer: int, length: int, inner: int) -> Chain:
        self.counts.dispatches += 1
        while True:
            chain = self._segments(chain, op, outer, length, inner, PART if inner == 1 else 256)
            length = chain.shape[1]
            if length == 1:
                return chain

    def locate(self, chain: Chain, op: str) -> int:
        """Only the part that holds the answer is read twice."""
        if not chain.formula.stored:
            return super().locate(chain, op)
        self.counts.dispatches += 1
        find, values, start = getattr(np.ndarray, "arg" + op), self.download(chain).reshape(-1), 0
        if chain.size > 8 * PART:
            start = PART * find(self.download(self._segments(chain, op, 1, chain.size, 1, PART)))
            values = values[start : start + PART]
        return int(start + find(values))

    def _scan(self, chain: Chain, op: str, inclusive: bool) -> Chain:
        out = offsets = self.empty(chain.type, chain.size)
        if chain.size > PART:
            offsets = self._scan(self._segments(chain, op, 1, chain.size, 1, PART), op, inclusive=False)
        kernel = compiled("scan", chain.formula, op, inclusive)
        self._run(kernel, chain.size, PART, *out.inputs, *offsets.inputs, *chain.inputs)
        return out

    def scan(self, chain: Chain, op: str, inclusive: bool) -> Chain:
        self.counts.dispatches += 1
        return self._scan(chain, op, inclusive)

    def sort(self, chain: Chain) -> Chain:
        """NumPy's vector sort, on a piece for each thread. One long row is first partitioned into pieces."""
        out = self.map(chain)
        rows = self.download(out).reshape(-1, chain.shape[-1])
        _interruptibly(chain.size, _sort, rows)
        return out

    def ranked(self, chain: Chain, ranks: Sequence[int]) -> list[Any]:
        """NumPy selects one rank with vector code, but not several. The next rank up is a minimum."""
        rest, start, found = self.download(self.map(chain)).reshape(-1), 0, {}
        for rank in sorted(set(ranks)):
            if rank - 1 in found:
                found[rank] = np.fmin.reduce(rest[rank - start :]).item()
            else:
                rest, start = rest[max(found, default=0) - start :], max(found, default=0)
                _interruptibly(rest.size, rest.partition, rank - start)
                found[rank] = rest.item(rank - start)
        return [found[rank] for rank in ranks]

    def _blas(self, a: Chain, b: Chain, *shape: int) -> Chain:
        self.counts.dispatches += 1
        out = self.empty(b.type, *shape)
        with np.errstate(all="ignore"):
            _multiply(self.download(a), self.download(b), self.download(out))
        return out

    def matmul(self, a: Chain, b: Chain) -> Chain:
        return self._blas(a, b, a.shape[0], b.shape[1])

    def matvec(self, matrix: Chain, vector: Chain) -> Chain:
        if matrix.formula.stored and matrix.type is vector.type and vector.type.floating:
            return self._blas(matrix, vector, matrix.shape[0])
        return super().matvec(matrix, vector)

    def quantised_matvec(self, matrix: Chain, vector: Chain) -> Chain:
        layout, (rows, columns), vector = matrix.type, matrix.shape, vector.stored()
        assert isinstance(layout, Format)
        self.counts.dispatches += 1
        out, group = self.empty(f32, rows), layout.weights // layout.groups
        sums = self._segments(vector, "sum", 1, columns, 1, group)
        memories = [chain.memory for chain in (out, matrix, vector, sums)]
        kernel = compiled("quantised_matvec", layout)
        self._run(kernel, rows, _each(rows, columns // 2), columns // layout.weights, *memories)
        return out

    def softmax(self, chain: Chain) -> Chain:
        self.counts.dispatches += 1
        out, length = self.empty(chain.type, *chain.shape), chain.shape[-1]
        rows, kernel = chain.size // length, compiled("softmax", chain.formula, PART)
        self._run(kernel, rows, _each(rows, 4 * length), length, *out.inputs, *chain.inputs)
        return out

    def take(self, chain: Chain, indices: Chain, kind: Type) -> Chain | None:
        self.counts.dispatches += 1
        out, source = self.empty(kind, *indices.shape), chain.to(kind)
        kernel, count = compiled("take", source.formula, indices.formula), indices.size
        arguments = chain.size, *out.inputs, *source.inputs, *indices.inputs
        return None if self._run(kernel, count, _each(count, 4), *arguments) else out

    def histogram(self, chain: Chain, edges: Host) -> Chain:
        self.counts.dispatches += 1
        chain, bins, each = chain.to(FROM_NUMPY[edges.dtype]), len(edges) - 1, _each_of_few(chain.size, 4)
        counts = np.zeros((-(-chain.size // each), bins + 1), TO_NUMPY[i64.name])
        self._run(compiled("histogram", chain.formula), chain.size, each, bins, counts, edges, *chain.inputs)
        return on_cpu(np.add.reduce(counts[:, :bins]))

    def conv2d(self, image: Chain, kernel: Chain) -> Chain:
        self.counts.dispatches += 1
        (height, width), (tall, wide) = image.shape, kernel.shape
        out = self.empty(image.type, rows := height - tall + 1, width - wide + 1)
        arguments = width, tall, wide, *out.inputs, kernel.memory, *image.inputs
        self._run(compiled("conv2d", image.formula), rows, _each(rows, width * kernel.size // 4), *arguments)
        return out

    def blur(self, image: Chain, down: Host, across: Host) -> Chain:
        self.counts.dispatches += 1
        out, (height, width, _) = self.empty(u8, *image.shape), image.shape
        each = _each_of_few(height, width * (down.size + across.size))
        lines = np.empty((-(-height // each), width + across.size, 4), np.float32)
        arguments = width, down.size, across.size, *out.inputs, image.memory, down, across, lines
        self._run(compiled("blur"), height, each, *arguments)
        return out


def _interruptibly(size: int, action: Callable[..., None], *arguments: Any) -> None:
    """NumPy heeds no Ctrl-C while it orders elements, so it orders many on another thread."""
    if size < _LONG_SORT:
        action(*arguments)
    else:
        aside(action, *arguments)


def _multiply(a: Host, b: Host, out: Host) -> None:
    """In tiles, with Ctrl-C heeded between them. On another thread, BLAS would hang the process's exit."""
    if a.size * max(_READ_COST, out.size // max(1, len(out))) <= _TILE_WORK:
        np.matmul(a, b, out=out)
        return
    cells = _TILE_WORK * threads.threads() // len(b)
    wide = 1 if b.ndim == 1 else min(b.shape[1], max(_READ_COST, isqrt(cells), cells // len(a)))
    tall = max(_READ_COST, cells // max(_READ_COST, wide))
    for row, column in product(range(0, len(a), tall), range(0, out.size // len(a), wide)):
        safepoint.check()
        rows, columns = slice(row, row + tall), (slice(column, column + wide),)[: b.ndim - 1]
        np.matmul(a[rows], b[:, *columns], out=out[rows, *columns])


def _sort(rows: Host) -> None:
    if rows.size < _THREADED_SORT or (count := threads.threads()) == 1:
        rows.sort()
        return
    with ThreadPoolExecutor(count) as pool:
        pieces: list[Host] = np.array_split(rows, min(count, len(rows)))
        while len(pieces) < count:
            pieces = [half for halves in pool.map(_halves, pieces) for half in halves]
        list(pool.map(np.ndarray.sort, pieces))


def _halves(rows: Host) -> tuple[Host, Host]:
    middle = rows.shape[1] // 2
    rows.partition(middle)
    return rows[:, :middle], rows[:, middle:]


CPU = Cpu()
