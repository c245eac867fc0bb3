"""Primitives on every cell under the first `frame` axes at once. No argument is empty."""

from typing import Annotated

from cython import NULL, cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.kernels.kinds import BIT, I8
from rasher.primitives.arguments import integer, position
from rasher.primitives.jobs import Job, as_bits, index_kind, run_job
from rasher.primitives.search import few_indices
from rasher.primitives.selfsearch import search_short_row
from rasher.primitives.short import SHORT, copy_short, flat_rank, quick_run
from rasher.primitives.strided import LONG_BIT_RUN, copy_rows, transpose_block
from rasher.runtime.bits import write_bits
from rasher.runtime.c import BLANK, Bytes, Ints, Word, Words
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    LIKE_FIRST,
    Array,
    cell_size,
    element,
    new_like,
    new_list,
    new_ranked,
    product,
    set_shape,
)
from rasher.values.elements import cell_at, converted, copy, new_from, place_of
from rasher.values.fills import same_fill
from rasher.values.storage import BOXED, data_bytes, put_integer, width_shift
from rasher.values.words import UNSET, lend


@cfunc
def enclosed_cells(x: Array, frame: int) -> Array:
    result, size = new_ranked(BOXED, frame, product(x.shape, frame)), cell_size(x, frame)
    set_shape(result, frame, x.shape, 0, NULL)
    words, kind = cast(Words, result.data), x.kind
    are_lists: bool = flat_rank(lend(x)) == frame + 1
    for index in range(result.size):
        poll()
        word: Word = quick_run(lend(x), index * size, size, 1) if are_lists else UNSET
        words[index] = word if word != UNSET else cell_at(lend(x), frame, index, size)
    for index in range(1, result.size if kind == BOXED else 0):
        if not same_fill(words[0], words[index]):
            return result
    result.fill = LIKE_FIRST
    return result


@no_gc
@final
@cclass
class _Joining(Job):
    out: Array
    # For each argument: its data, the bytes in a cell, and those from one cell to the next.
    sources: Annotated[pointer[Bytes], 2]
    sizes: Annotated[Ints, 2]
    strides: Annotated[Ints, 2]

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        steps: Annotated[Ints, 2] = BLANK
        steps[0], shift = self.sizes[0] + self.sizes[1], width_shift(self.out.kind)
        out = self.out.data + start * steps[0]
        if self.strides[0] == self.strides[1] == 1 << shift:
            apart = (self.sources[1] - self.sources[0]) >> shift
            transpose_block(out, 2, self.sources[0] + (start << shift), apart, self.out.kind, 2, count)
            return 0
        for side in range(2):
            steps[1] = self.strides[side]
            copy_rows(
                out + side * self.sizes[0],
                steps,
                self.sources[side] + start * steps[1],
                count,
                self.sizes[side],
            )
        return 0


@cfunc
def joined_cells(result: Array, frame: int, w: Array, x: Array) -> Array:
    """Fill each cell with a row of `w` and one of `x`. An argument that is a list serves every cell."""
    rows, size, kind = product(result.shape, frame), cell_size(result, frame), result.kind
    w_size = w.shape[w.rank - 1]
    if result.size <= SHORT:
        for row in range(rows):
            copy_short(lend(result), row * size, lend(w), row * w_size * (w.rank - 1), w_size)
            first = row * (size - w_size) * (x.rank - 1)
            copy_short(lend(result), row * size + w_size, lend(x), first, size - w_size)
        return result
    if kind == BIT and size < 2 * LONG_BIT_RUN and rows > 8:
        return as_bits(joined_cells(new_like(I8, result), frame, w, x))
    w, x = converted(w, kind), converted(x, kind)
    if kind == BIT or kind == BOXED:
        for row in range(rows):
            copy(result, row * size, w, row * w_size * (w.rank - 1), w_size + poll())
            copy(result, row * size + w_size, x, row * (size - w_size) * (x.rank - 1), size - w_size)
        return result
    job: _Joining = _Joining.__new__(_Joining)
    job.out, job.sources[0], job.sources[1] = result, w.data, x.data
    job.sizes[0], job.sizes[1] = data_bytes(kind, w_size), data_bytes(kind, size - w_size)
    job.strides[0], job.strides[1] = job.sizes[0] * (w.rank - 1), job.sizes[1] * (x.rank - 1)
    run_job(job, rows, size, 1)
    return result


@cfunc
def rotated_cells(w: Array, x: Array, frame: int) -> Array:
    """Rotate each cell by its own amount."""
    result, size, length = new_from(x, 0, NULL, 0), cell_size(x, frame), x.shape[frame]
    step = size // length
    for row in range(w.size):
        amount = integer(element(w, row), "𝕨")
        if not 0 <= amount < length:
            amount = (amount % length + length) % length
        start, offset = row * size + poll(), amount * step
        copy(result, start, x, start + offset, size - offset)
        copy(result, start + size - offset, x, start, offset)
    return result


@cfunc
def flat_indices(w: Array, axes: int, shape: Ints, rows: int) -> Array:
    """Each run of `axes` numbers indexes a shape. Gives its position, in each of `rows` arrays in turn."""
    size = product(shape, axes)
    result = new_list(index_kind(rows * size), w.size // axes)
    each = result.size // rows
    for row in range(rows):
        for index in range(row * each, row * each + each):
            place = row + poll()
            for axis in range(axes):
                place = place * shape[axis] + position(element(w, index * axes + axis), shape[axis])
            put_integer(result.data, result.kind, index, place)
    return result


@no_gc
@final
@cclass
class _Searching(Job):
    glyph: int
    # None in a self-search.
    w: Array | None
    x: Array
    out: Array
    length: int
    size: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        kind, size, length = self.x.kind, self.size, self.length
        for row in range(start, start + count):
            x = place_of(self.x.data, kind, row * size)
            if self.w is not None:
                w = place_of(self.w.data, kind, row * length)
                few_indices[kind].run(self.out.data + row * size, w, x, size, length)
            elif self.out.kind == BIT:
                write_bits(self.out.data, row * size, size, search_short_row(self.glyph, NULL, x, kind, size))
            else:
                search_short_row(self.glyph, self.out.data + row * size, x, kind, size)
        return 0


@cfunc
def searched_rows(glyph: int, w: Array | None, x: Array, frame: int) -> Array:
    """A self-search of each row of `x`, or Index of in each row of `w`.

    A row searched has FEW elements at most. They are flat, and both hold numbers or both characters.
    """
    job: _Searching = _Searching.__new__(_Searching)
    kind = max(I8, x.kind, x.kind if w is None else w.kind)
    job.glyph, job.x, job.size = glyph, converted(x, kind), cell_size(x, frame)
    if w is not None:
        job.w, job.length = converted(w, kind), w.shape[frame]
    job.out = new_like(BIT if glyph == ord("∊") else I8, x)
    run_job(job, x.size // job.size, 16 + job.size, 64)
    return job.out
