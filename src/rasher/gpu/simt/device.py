"""The operations of a GPU, as launches of `simt.kernels`."""

import math
from abc import abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np

from rasher.gpu.chain import Chain, combine, fuse
from rasher.gpu.device import Device
from rasher.gpu.dtypes import FROM_NUMPY, TYPES, Host, computed
from rasher.gpu.errors import Unsupported
from rasher.gpu.formula import Formula, formula_of
from rasher.gpu.quantised import Format
from rasher.gpu.simt import kernels
from rasher.gpu.simt.kernels import MATVEC_ROWS, SHARED_BINS, TILE, UNROLL, get_packed_run, get_scan_run
from rasher.gpu.simt.source import THREADS, Source
from rasher.kernels.expression import Expr, Type, argument, call, f32, i32, i64, select, u8, u32

# The most elements that one group folds: few enough to fill the device, and to bound the rounding error.
_SPAN = 1 << 14
# The most that one thread folds down a column.
_COLUMN_SPAN = 128
# The most of a row that one thread keeps in registers; more would spill.
_SOFTMAX_REGISTER_BITS = 64 * 32
# A thread's share of a row is a multiple of this many elements, which bounds the number of kernels.
_SOFTMAX_RUN_STEP = 8
# The results of a merge that one bisection serves.
_MERGE_RUN = 16


def _groups(count: int, each: int = THREADS) -> int:
    return -(-count // each)


def _team_levels(length: int, each: int) -> int:
    """The logarithm of the number of threads for an item, so that each has about `each` of its elements."""
    return min(max(length - 1, 0) // each, THREADS - 1).bit_length()


@lru_cache
def _taken(source: str, indices: str) -> Formula:
    index, length = argument(TYPES[indices], 1), argument(TYPES[indices], 2)
    place = select(index < 0, index + length, index)
    outside = (place < 0) | (place >= length)
    return formula_of(Expr("gather", TYPES[source], (select(~outside, place, 0),)), outside)


@lru_cache
def _repeated(kind: str, index: Type) -> Formula:
    return formula_of(Expr("gather", TYPES[kind], (Expr("index", index) // argument(index, 1),)))


@lru_cache
def _transposed(width: int) -> Formula:
    index, rows = Expr("index", i32), argument(i32, 1)
    return formula_of(Expr("gather", f32, (index % rows * width + index // rows,)))


def _power(x: Expr, peak: Expr) -> Expr:
    return call("exp", x - peak)


class Simt(Device):
    dialect: type[Source]
    # The most turns that all the loops of one thread may take.
    loop_limit = math.inf

    @abstractmethod
    def launch(self, kernel: tuple[Any, ...], groups: int, arguments: tuple[Any, ...]) -> None:
        """`kernel` is a function of `simt.kernels`, and its settings."""

    def written(self, kernel: tuple[Any, ...], source: Source) -> None:
        for setting in kernel[1:]:
            if isinstance(setting, Formula):
                self.require(setting)
        kernel[0](source, *kernel[1:])

    def _run(self, kernel: tuple[Any, ...], groups: int, *arguments: Any, turns: int = 0) -> None:
        if turns > self.loop_limit:
            raise Unsupported(f"a loop is too long for {self.name}")
        if groups:
            self.launch(kernel, groups, arguments)
            self.counts.launches += 1

    def _map(self, chain: Chain) -> Chain:
        out, bits = self.empty(chain.type, *chain.shape), chain.type.bits
        kernel, each = (
            (kernels.map_chain, UNROLL) if bits >= 32 else (kernels.map_packed, get_packed_run(chain.type))
        )
        self._run(
            (kernel, chain.formula),
            _groups(chain.size, THREADS * each),
            chain.size,
            *out.inputs,
            *chain.inputs,
        )
        return out

    def map(self, chain: Chain) -> Chain:
        self.counts.dispatches += 1
        return self._map(chain)

    def _segments(self, chain: Chain, op: str, outer: int, length: int, inner: int, span: int) -> Chain:
        """Fold each run of `span` along the middle axis."""
        segments, levels = (
            _groups(length, span) or 1,
            _team_levels(min(length, span), 4 * UNROLL) if inner == 1 else 0,
        )
        out = self.empty(chain.type, outer, segments, inner)
        sizes = out.size, levels, length, span, segments, inner
        self._run(
            (kernels.fold, chain.formula, op, inner == 1),
            _groups(out.size << levels),
            *sizes,
            *out.inputs,
            *chain.inputs,
        )
        return out

    def fold(self, chain: Chain, op: str, outer: int, length: int, inner: int) -> Chain:
        self.counts.dispatches += 1
        while True:
            chain = self._segments(chain, op, outer, length, inner, _SPAN if inner == 1 else _COLUMN_SPAN)
            length = chain.shape[1]
            if length == 1:
                return chain

    def _scan(self, chain: Chain, op: str, inclusive: bool) -> Chain:
        out, tile = self.empty(chain.type, chain.size), THREADS * get_scan_run(chain.type)
        offsets = (
            self._scan(self._segments(chain, op, 1, chain.size, 1, tile), op, inclusive=False)
            if chain.size > tile
            else self.empty(chain.type, 1)
        )
        arguments = chain.size, int(inclusive), *out.inputs, *offsets.inputs, *chain.inputs
        self._run((kernels.scan, chain.formula, op), _groups(chain.size, tile), *arguments)
        return out

    def scan(self, chain: Chain, op: str, inclusive: bool) -> Chain:
        self.counts.dispatches += 1
        return self._scan(chain, op, inclusive)

    def sort(self, chain: Chain) -> Chain:
        kind, length = computed(chain.type), chain.shape[-1]
        runs, spare = self.map(chain.to(kind)), self.empty(kind, *chain.shape)
        for level in range((length - 1).bit_length()):
            each = min(_MERGE_RUN, 2 << level)
            threads = chain.size // length * _groups(length, each)
            self._run(
                (kernels.merge, kind),
                _groups(threads),
                threads,
                length,
                level,
                each,
                *spare.inputs,
                *runs.inputs,
            )
            runs, spare = spare, runs
        return runs if kind is chain.type else self._map(runs.to(chain.type))

    def softmax(self, chain: Chain) -> Chain:
        length, kind = chain.shape[-1], chain.type
        rows = chain.size // length
        if length * kind.bits > THREADS * _SOFTMAX_REGISTER_BITS:

            def by_row(values: Chain, op: str) -> Chain:
                folded = self.fold(values, op, rows, length, 1)
                return fuse(
                    _repeated(kind.name, self.dialect.index_type), (folded, length), self, chain.shape
                )

            powers = combine(_power, kind, chain, by_row(chain, "max"))
            return self.map(combine(Expr.__truediv__, kind, powers, by_row(powers, "sum")))
        self.counts.dispatches += 1
        out, levels = self.empty(kind, *chain.shape), _team_levels(length, _SOFTMAX_RUN_STEP)
        run = _groups(length, _SOFTMAX_RUN_STEP << levels) * _SOFTMAX_RUN_STEP
        if run > _SOFTMAX_RUN_STEP and not chain.formula.stored:
            # The kernel would hold `run` copies of the formula, and take too long to compile.
            chain = self._map(chain)
        arguments = rows, levels, length, *out.inputs, *chain.inputs
        self._run((kernels.softmax, chain.formula, run), _groups(rows << levels), *arguments)
        return out

    def take(self, chain: Chain, indices: Chain, kind: Type) -> Chain | None:
        formula = _taken(kind.name, (computed(indices.type) if chain.size < 2**31 else i64).name)
        return self.attempt(fuse(formula, (chain.stored(), indices, chain.size), self, indices.shape))

    def histogram(self, chain: Chain, edges: Host) -> Chain:
        bins, low, high = len(edges) - 1, float(edges[0]), float(edges[-1])
        if chain.size >> 32:
            raise Unsupported("a count may not fit 32 bits")
        if computed(chain.type) is i32 and -(2**31) <= low and high <= 2**31 - 1:
            edges = np.append(np.ceil(edges[:-1]), math.floor(high)).astype(np.int32)
        kind = FROM_NUMPY[edges.dtype]
        chain, counts, limits = chain.to(kind), self.zeros(u32, bins), self.upload(edges, kind, edges.shape)
        self.counts.dispatches += 1
        numbers = chain.size, _SPAN, bins, low, bins / (high - low)
        kernel = kernels.histogram, chain.formula, bins <= SHARED_BINS
        self._run(kernel, _groups(chain.size, _SPAN), *numbers, *counts.inputs, *limits.inputs, *chain.inputs)
        return self._map(counts.to(i32 if "i64" in self.lacks else i64))

    def matmul(self, a: Chain, b: Chain) -> Chain:
        self.counts.dispatches += 1
        (rows, depth), columns = a.shape, b.shape[1]
        out, tiles = self.empty(a.type, rows, columns), _groups(rows, TILE) * _groups(columns, TILE)
        arguments = rows, depth, columns, *out.inputs, *a.inputs, *b.inputs
        self._run((kernels.matmul, a.formula, b.formula), tiles, *arguments, turns=depth * 5 // 4)
        return out

    def quantised_matvec(self, matrix: Chain, vector: Chain) -> Chain:
        layout, (rows, columns) = matrix.type, matrix.shape
        assert isinstance(layout, Format)
        self.counts.dispatches += 1
        width = layout.weights // layout.groups
        out, groups, levels = self.empty(f32, rows), columns // width, _team_levels(columns // width, 4)
        vector = self._map(fuse(_transposed(width), (vector.stored(), groups), self, vector.shape))
        items = _groups(rows, MATVEC_ROWS)
        arguments = items, levels, rows, groups, *out.inputs, *matrix.inputs, *vector.inputs
        self._run(
            (kernels.quantised_matvec, layout), _groups(items << levels), *arguments, turns=groups >> levels
        )
        return out

    def conv2d(self, image: Chain, kernel: Chain) -> Chain:
        self.counts.dispatches += 1
        (height, width), (tall, wide) = image.shape, kernel.shape
        out = self.empty(image.type, height - tall + 1, width - wide + 1)
        arguments = out.size, width, tall, wide, *out.inputs, kernel.memory, *image.inputs
        self._run((kernels.conv2d, image.formula), _groups(out.size), *arguments, turns=tall * (wide + 2))
        return out

    def blur(self, image: Chain, down: Host, across: Host) -> Chain:
        self.counts.dispatches += 1
        (height, width, _), pixels = image.shape, image.size // 4
        planes, out = self.empty(f32, image.size), self.empty(u8, *image.shape)
        for target, source, weights, length, stride in (
            (planes, image, down, height, width),
            (out, planes, across, width, 1),
        ):
            arguments = pixels, length, stride, weights.size, target.memory, source.memory, self.send(weights)
            self._run((kernels.blur, target is planes), _groups(pixels), *arguments, turns=weights.size)
        return out
