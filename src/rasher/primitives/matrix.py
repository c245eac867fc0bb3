"""The matrix product. Each sum is taken from the right, as `+˝∘×⎉1‿∞` takes it.

A thread takes a block of the result. For each stretch of the inner axis it packs the right factor into
panels, which stay in its L2 cache, and sweeps a tile of registers over them. Integers whose sums are sure
to fit i32 are multiplied in pairs of i16.
"""

from typing import Annotated, Final

from cython import NULL, cast, ccall, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.kernels.kinds import BIT, F64, I8, I16, I32, TILE_ROWS
from rasher.primitives.jobs import Job, bounds_of, is_interrupted, run_in_steps, scratch, whole_if_possible
from rasher.primitives.strided import transpose_block
from rasher.runtime.c import BLANK, INFINITY, Bytes, Entry, Ints, Kernel, memcpy, memset, u8
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.runtime.split import THREADED
from rasher.runtime.table import family
from rasher.runtime.threads import thread_count
from rasher.values.array import Array, new_framed
from rasher.values.elements import convert, copied, flattened, place_of, spread
from rasher.values.storage import width_shift
from rasher.values.words import ZERO

# A block's rows, the bytes in each, and the steps of the inner axis in its panels.
_ROWS: Final[int] = 64 * TILE_ROWS
_ROW_BYTES: Final[int] = 2048
_STEPS: Final[int] = 192
# The bytes between rows of the left factor's copy.
_LEFT_STRIDE: Final[int] = 8 * _STEPS + 64

_tiles: pointer[Entry] = family("product_tile")
_TILE_BYTES: int = _tiles[0].run(NULL, NULL, NULL, 0, 0)


@no_gc
@final
@cclass
class _Product(Job):
    """An item is a block. A step is one position on the inner axis for floats, and two for integers."""

    kernel: Kernel
    w: Array
    x: Array
    out: Array
    rows: int
    inner: int
    columns: int
    block_rows: int
    block_columns: int
    panels: Bytes
    panel_bytes: int

    @cfunc
    @nogil
    def pack(self, panels: Bytes, first: int, steps: int, column: int, columns: int) -> None:
        """Copy part of the right factor, from row `first`, so that each tile's columns lie together."""
        row: Annotated[pointer[u8], _ROW_BYTES] = BLANK
        pair: Annotated[pointer[u8], _ROW_BYTES] = BLANK
        x, kind = self.x.data, self.x.kind
        count = ((columns << width_shift(self.out.kind)) + _TILE_BYTES - 1) // _TILE_BYTES
        memset(row, 0, count * _TILE_BYTES)
        for step in range(steps):
            if self.out.kind == F64:
                convert(row, F64, place_of(x, kind, (first + step) * self.columns + column), kind, columns)
            else:
                for half in range(2):
                    # The left factor is padded with zero, so any row will do past the end.
                    start = min(first + 2 * step + half, self.inner - 1) * self.columns + column
                    convert(pair + 2 * half * columns, I16, place_of(x, kind, start), kind, columns)
                transpose_block(row, 2, pair, columns, I16, 2, columns)
            for panel in range(count):
                memcpy(panels + (panel * steps + step) * _TILE_BYTES, row + panel * _TILE_BYTES, _TILE_BYTES)

    @cfunc
    @nogil
    def sweep(self, out: Bytes, left: Ints, panels: Bytes, steps: int, rows: int, size: int) -> None:
        """Add to up to a tile's rows, which have `size` bytes in this block."""
        edge: Annotated[pointer[u8], 256 * TILE_ROWS] = BLANK
        stride = self.columns << width_shift(self.out.kind)
        while size > 0:
            if rows == TILE_ROWS and size >= _TILE_BYTES:
                self.kernel(out, left, panels, steps, stride)
            else:
                for row in range(0 if left[2] else TILE_ROWS):
                    memset(edge + row * _TILE_BYTES, 0, _TILE_BYTES)
                    memcpy(
                        edge + row * _TILE_BYTES, out + row * stride, min(size, _TILE_BYTES) * (row < rows)
                    )
                self.kernel(edge, left, panels, steps, _TILE_BYTES)
                for row in range(rows):
                    memcpy(out + row * stride, edge + row * _TILE_BYTES, min(size, _TILE_BYTES))
            out, panels, size = out + _TILE_BYTES, panels + steps * _TILE_BYTES, size - _TILE_BYTES

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        strip: Annotated[pointer[u8], TILE_ROWS * _LEFT_STRIDE] = BLANK
        left: Annotated[Ints, 3] = BLANK
        paired: int = self.out.kind == I32
        kind: int = I16 if paired else F64
        across = (self.columns + self.block_columns - 1) // self.block_columns
        panels = self.panels + worker * self.panel_bytes
        left[0], left[1] = cast(int, strip), _LEFT_STRIDE
        for block in range(start, start + count):
            top, column = block // across * self.block_rows, block % across * self.block_columns
            bottom, columns = (
                min(self.rows, top + self.block_rows),
                min(self.block_columns, self.columns - column),
            )
            end = self.inner
            while end and not is_interrupted():
                length = min(end, _STEPS << paired)
                first, steps = end - length, (length + paired) >> paired
                self.pack(panels, first, steps, column, columns)
                left[2] = end == self.inner
                for row in range(top, bottom, TILE_ROWS):
                    rows = min(TILE_ROWS, bottom - row)
                    for line in range(TILE_ROWS):
                        source = place_of(
                            self.w.data, self.w.kind, (row + min(line, rows - 1)) * self.inner + first
                        )
                        convert(strip + line * _LEFT_STRIDE, kind, source, self.w.kind, length)
                        memset(strip + line * _LEFT_STRIDE + (length << width_shift(kind)), 0, 2)
                    out = place_of(self.out.data, self.out.kind, row * self.columns + column)
                    self.sweep(out, left, panels, steps, rows, columns << (3 - paired))
                end = first
        return 0


@cfunc
def _largest(x: Array) -> float:
    if x.kind == F64:
        return INFINITY
    bounds = bounds_of(x, x.size)
    return max(bounds.high, -bounds.low)


@cfunc
def _numbers(x: Array) -> Array:
    x = flattened(x)
    if x.kind > F64 and x.size:
        raise Refusal("the arguments must hold only numbers")
    return copied(x, I8) if x.kind == BIT else x


@ccall
def matrix_product(w: Array, x: Array, fused: bool) -> Array:
    """Sum products along the last axis of `w` and the first of `x`. `fused` rounds once for each term."""
    if w.rank == 0 or x.rank == 0 or w.shape[w.rank - 1] != x.shape[0]:
        raise Refusal("the last axis of 𝕨 must match the first of 𝕩")
    w, x = _numbers(w), _numbers(x)
    if w.size == 0 or x.size == 0:
        result = new_framed(BIT, w.rank - 1, w.shape, x.rank - 1, x.shape + 1)
        spread(result, 0, result.size, ZERO)
        return result
    job: _Product = _Product.__new__(_Product)
    inner = x.shape[0]
    rows, columns = w.size // inner, x.size // inner
    if min(rows, columns) >= 64:
        w, x = whole_if_possible(w), whole_if_possible(x)
    left, right = _largest(w), _largest(x)
    paired: bool = max(left, right) < 2.0**15 and left * right * inner < 2.0**31
    job.kernel = _tiles[2 if paired else fused].run
    job.out = new_framed(I32 if paired else F64, w.rank - 1, w.shape, x.rank - 1, x.shape + 1)
    job.w, job.x, job.rows, job.inner, job.columns = w, x, rows, inner, columns
    job.block_columns = _ROW_BYTES >> (3 - paired)
    across = (columns + job.block_columns - 1) // job.block_columns
    is_large: bool = cast(float, w.size) * columns >= 8 * THREADED
    workers: int = thread_count() if is_large else 1
    # Blocks are of one height, and there are enough to share out evenly.
    down: int = (rows + _ROWS - 1) // _ROWS
    down = max(down, min((4 * workers - 3) // across, rows // (8 * TILE_ROWS)))
    down += down * across & 1 if workers > 1 else 0
    job.block_rows = ((rows + down - 1) // down + TILE_ROWS - 1) // TILE_ROWS * TILE_ROWS
    job.panel_bytes = min(inner, _STEPS) * min(_ROW_BYTES, (8 * columns + _TILE_BYTES - 1) & -_TILE_BYTES)
    room = scratch(job.panel_bytes * workers, -1)
    job.panels = room.data
    blocks = (rows + job.block_rows - 1) // job.block_rows * across
    run_in_steps(job, blocks, 1 if is_large else blocks)
    poll()
    return job.out
