"""Copies between regular arrangements of elements, such as a block of a table or its transpose.

The last two axes make a plane, which one of these copies; large copies are split along an axis for threads.

short rows, written densely   one byte permutation for several rows
contiguous rows               a kernel for their size
rows reversed                 the reverse kernel
contiguous columns            tiles transposed in registers
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer, sizeof

from rasher.kernels.kinds import BIT, I8, ZIPPED
from rasher.primitives.arguments import AXES
from rasher.primitives.jobs import Job, as_bits, run_job
from rasher.primitives.short import SHORT, gather_short
from rasher.runtime.bits import copy_bits
from rasher.runtime.c import (
    BLANK,
    Address,
    Bytes,
    Entry,
    Ints,
    Kernel,
    Ref,
    Struct,
    Unsigned,
    magnitude,
    memcpy,
    u8,
    u16,
    u32,
    u64,
)
from rasher.runtime.permutations import (
    Permutation,
    permute_bits,
    permute_bytes,
    plan_bit_permutation,
    plan_permutation,
)
from rasher.runtime.safepoint import poll
from rasher.runtime.split import THREADED
from rasher.runtime.table import family
from rasher.values.array import Array, cell_size, element, new_like, new_list, put
from rasher.values.elements import copied, copy, place_of
from rasher.values.storage import BOXED, data_bytes, width_shift
from rasher.values.words import keep

# Rows and columns in a block of a plane, which is small enough that both its layouts stay in the cache.
_TILE: Final[int] = 128
# A run of bits at least this long is quicker to copy as it is than as bytes.
LONG_BIT_RUN: Final[int] = 96
# Rows of bits in a line that repay a permutation for that line alone.
_LONG_LINE: Final[int] = 1024
# Elements that repay working out a permutation.
PERMUTED: Final[int] = 192

copy_rows: Kernel = family("copy_rows")[0].run
_transposes: pointer[Entry] = family("transpose")
_zips: pointer[Entry] = family("zip")
_unzips: pointer[Entry] = family("unzip")
reversals: pointer[Entry] = family("reverse")


class Axis(Struct):
    length: int
    target_stride: int
    source_stride: int


@cfunc
@nogil
def strides_of(shape: Ints, rank: int, strides: Ints) -> None:
    stride: int = 1
    for axis in range(rank - 1, -1, -1):
        strides[axis] = stride
        stride *= shape[axis]


@cfunc
@nogil
def _permute_plane(target: Bytes, source: Bytes, shift: int, outer: Axis, inner: Axis) -> bool:
    places: Annotated[Ints, 64] = BLANK
    plan: Permutation = BLANK
    if inner.length > 32 or outer.source_stride < 0 or outer.length * inner.length < PERMUTED:
        return False
    if outer.target_stride != inner.length or (inner.length > 1 and inner.target_stride != 1):
        return False
    reach = (inner.length - 1) * inner.source_stride
    for index in range(inner.length):
        places[index] = index * inner.source_stride - min(0, reach)
    rows = plan_permutation(
        cast(Ref[Permutation], address(plan)),
        places,
        inner.length,
        outer.source_stride,
        1 << shift,
    )
    if rows * inner.length < 3:
        return False
    available = ((outer.length - 1) * outer.source_stride + magnitude(reach) + 1) << shift
    permute_bytes(
        target,
        address(plan),
        source + (min(0, reach) << shift),
        outer.length * inner.length << shift,
        available,
    )
    return True


@cfunc
@nogil
def _copy_each(target: pointer[Unsigned], source: pointer[Unsigned], outer: Axis, inner: Axis) -> None:
    for row in range(outer.length):
        into, out_of = target + row * outer.target_stride, source + row * outer.source_stride
        for _ in range(inner.length >> 1):
            into[0], into[inner.target_stride] = out_of[0], out_of[inner.source_stride]
            into, out_of = into + 2 * inner.target_stride, out_of + 2 * inner.source_stride
        if inner.length & 1:
            into[0] = out_of[0]


@cfunc
@nogil
def _copy_tile(target: Bytes, source: Bytes, kind: int, outer: Axis, inner: Axis) -> None:
    steps: Annotated[Ints, 2] = BLANK
    shift = width_shift(kind)
    steps[0], steps[1] = outer.target_stride << shift, inner.source_stride << shift
    if inner.target_stride == 1 and outer.source_stride == 1:
        if inner.source_stride == outer.length < 16:
            if not _unzips[kind].run(target, steps, source, inner.length, outer.length):
                return
        if outer.target_stride == inner.length <= ZIPPED:
            if not _zips[kind].run(target, steps + 1, source, outer.length, inner.length):
                return
        if not _transposes[kind].run(target, steps, source, inner.length, outer.length):
            return
    if inner.length < min(8, outer.length):
        outer, inner = inner, outer
    if shift == 0:
        _copy_each(cast(pointer[u8], target), cast(pointer[u8], source), outer, inner)
    elif shift == 1:
        _copy_each(cast(pointer[u16], target), cast(pointer[u16], source), outer, inner)
    elif shift == 2:
        _copy_each(cast(pointer[u32], target), cast(pointer[u32], source), outer, inner)
    else:
        _copy_each(cast(pointer[u64], target), cast(pointer[u64], source), outer, inner)


@cfunc
@nogil
def transpose_block(
    target: Bytes, into: int, source: Bytes, out_of: int, kind: int, rows: int, columns: int
) -> None:
    """Transpose rows that fit the cache. They are `out_of` elements apart, and those written `into`."""
    outer: Axis = BLANK
    inner: Axis = BLANK
    outer.length, outer.target_stride, outer.source_stride = columns, into, 1
    inner.length, inner.target_stride, inner.source_stride = rows, 1, out_of
    _copy_tile(target, source, kind, outer, inner)


@cfunc
@nogil
def _copy_plane(target: Bytes, source: Bytes, kind: int, outer: Axis, inner: Axis) -> None:
    steps: Annotated[Ints, 2] = BLANK
    shift = width_shift(kind)
    steps[0], steps[1] = outer.target_stride << shift, outer.source_stride << shift
    if outer.source_stride == inner.target_stride == 1 and outer.target_stride == inner.length <= ZIPPED:
        steps[0] = inner.source_stride << shift
        if not _zips[kind].run(target, steps, source, outer.length, inner.length):
            return
        steps[0] = outer.target_stride << shift
    if _permute_plane(target, source, shift, outer, inner):
        return
    if inner.target_stride == 1 and inner.source_stride == 1:
        copy_rows(target, steps, source, outer.length, inner.length << shift)
        return
    if inner.target_stride == 1 and inner.source_stride == -1 and inner.length >= 8:
        for row in range(outer.length):
            last = source + row * steps[1] - ((inner.length - 1) << shift)
            reversals[kind].run(target + row * steps[0], NULL, last, inner.length, 1)
        return
    if (
        outer.length < 16
        and not (outer.source_stride == 1 and inner.source_stride == outer.length)
        and inner.length >= PERMUTED
        and _permute_plane(target, source, shift, inner, _SINGLE)
    ):
        for row in range(1, outer.length):
            _permute_plane(target + row * steps[0], source + row * steps[1], shift, inner, _SINGLE)
        return
    rows, columns = outer, inner
    row = 0
    while row < outer.length:
        rows.length = _tile_length(outer.length - row, inner.length)
        column: int = 0
        while column < inner.length:
            columns.length = _tile_length(inner.length - column, outer.length)
            into = target + row * steps[0] + (column * inner.target_stride << shift)
            _copy_tile(
                into, source + row * steps[1] + (column * inner.source_stride << shift), kind, rows, columns
            )
            column += columns.length
        row += rows.length


@cfunc
@inline
@nogil
def _tile_length(left: int, other: int) -> int:
    """No sliver is left, since that would be too narrow for the vector kernel."""
    usual: int = _TILE if other >= 16 else 4 * _TILE
    return left if left < usual + 16 else usual


_SINGLE: Axis = BLANK
_SINGLE.length = 1


@cfunc
@nogil
def _copy_flat_axes(target: Bytes, source: Bytes, kind: int, axes: pointer[Axis], rank: int) -> None:
    if rank == 2:
        _copy_plane(target, source, kind, axes[0], axes[1])
        return
    for index in range(axes[0].length):
        into = place_of(target, kind, index * axes[0].target_stride)
        _copy_flat_axes(into, place_of(source, kind, index * axes[0].source_stride), kind, axes + 1, rank - 1)


@no_gc
@final
@cclass
class _Copying(Job):
    target: Bytes
    source: Bytes
    kind: int
    axes: pointer[Axis]
    rank: int
    split: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        axes: Annotated[pointer[Axis], 64] = BLANK
        memcpy(axes, self.axes, self.rank * sizeof(Axis))
        axes[self.split].length = count
        target = place_of(self.target, self.kind, start * axes[self.split].target_stride)
        source = place_of(self.source, self.kind, start * axes[self.split].source_stride)
        _copy_flat_axes(target, source, self.kind, axes, self.rank)
        return 0


@cfunc
def _copy_flat(target: Bytes, source: Bytes, kind: int, axes: pointer[Axis], rank: int) -> int:
    size: int = 1
    longest: int = 0
    for axis in range(rank):
        size *= axes[axis].length
    # The plane should have an axis along which the source is contiguous, and failing that a long one.
    for axis in range(rank - 2):
        if size >= PERMUTED and axes[axis].source_stride == 1 != axes[rank - 1].source_stride:
            axes[axis], axes[rank - 2] = axes[rank - 2], axes[axis]
    if size < THREADED:
        _copy_flat_axes(target, source, kind, axes, rank)
        return 0
    for axis in range(rank):
        if axes[longest].length < 64 and axes[axis].length > axes[longest].length:
            longest = axis
    job: _Copying = _Copying.__new__(_Copying)
    job.target, job.source, job.kind, job.axes, job.rank, job.split = (
        target,
        source,
        kind,
        axes,
        rank,
        longest,
    )
    length = axes[longest].length
    return run_job(
        job, length, size // length, 64 if magnitude(axes[longest].source_stride) < 64 <= length // 4 else 1
    )


@cfunc
def _copy_axes(target: Array, at: int, source: Array, start: int, axes: pointer[Axis], rank: int) -> int:
    axis = axes[0]
    if rank > 1:
        for index in range(axis.length):
            poll()
            offset = start + index * axis.source_stride
            _copy_axes(target, at + index * axis.target_stride, source, offset, axes + 1, rank - 1)
    elif axis.target_stride == 1 and axis.source_stride == 1:
        copy(target, at, source, start, axis.length)
    else:
        for index in range(axis.length):
            word = element(source, start + index * axis.source_stride + poll())
            put(target, at + index * axis.target_stride, keep(word))
    return 0


@cfunc
def copy_strided(
    target: Array,
    at: int,
    target_strides: Ints,
    source: Array,
    start: int,
    source_strides: Ints,
    shape: Ints,
    rank: int,
) -> int:
    """Copy a block of some shape to elements not yet set. Each array steps along an axis by its stride."""
    axes: Annotated[pointer[Axis], AXES + 2] = BLANK
    # Two axes of length 1 go in front, so that there is always a plane.
    count: int = 2
    for index in range(2):
        axes[index].length, axes[index].target_stride, axes[index].source_stride = 1, 0, 0
    for index in range(rank):
        length, into, out_of = shape[index], target_strides[index], source_strides[index]
        if length == 0:
            return 0
        if length == 1:
            continue
        if (
            count > 2
            and axes[count - 1].target_stride == length * into
            and axes[count - 1].source_stride == length * out_of
        ):
            count -= 1
            length *= axes[count].length
        axes[count].length, axes[count].target_stride, axes[count].source_stride = length, into, out_of
        count += 1
    first = min(2, count - 2)
    kind: int = target.kind
    if kind == source.kind and kind != BIT and kind != BOXED:
        into_place, place = place_of(target.data, kind, at), place_of(source.data, kind, start)
        return _copy_flat(into_place, place, kind, axes + first, count - first)
    return _copy_axes(target, at, source, start, axes + first, count - first)


@no_gc
@final
@cclass
class _Permuting(Job):
    """An item is a group of rows."""

    kernel: Kernel
    plan: Ref[Permutation]
    out: Bytes
    x: Bytes
    size: int
    available: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        written, read = start * self.plan.into, start * self.plan.out_of
        count = min(count * self.plan.into, self.size - written)
        return self.kernel(
            self.out + written, cast(Address, self.plan), self.x + read, count, self.available - read
        )


@cfunc
def permuted(result: Array, plan: Ref[Permutation], x: Array, skipped: int) -> Array:
    """Fill a new array by a plan, from the elements of `x` past so many bytes."""
    kernel: Kernel = permute_bits if x.kind == BIT else permute_bytes
    size: int = (result.size + 7) >> 3 if x.kind == BIT else data_bytes(x.kind, result.size)
    available = data_bytes(x.kind, x.size) - skipped
    if size + available < 2 * THREADED:
        kernel(result.data, cast(Address, plan), x.data + skipped, size, available)
        return result
    job: _Permuting = _Permuting.__new__(_Permuting)
    job.kernel, job.plan, job.out, job.x = kernel, plan, result.data, x.data + skipped
    job.size, job.available = size, available
    run_job(job, (size + plan.into - 1) // plan.into, 32, 64)
    return result


@cfunc
def _strided_places(places: Ints, start: int, shape: Ints, strides: Ints, rank: int) -> int:
    """List the positions of a few elements, and give how many there are."""
    places[0] = start
    done: int = 1
    for axis in range(rank - 1, -1, -1):
        for turn in range(1, shape[axis]):
            for index in range(done):
                places[turn * done + index] = places[index] + turn * strides[axis]
        done *= shape[axis]
    return done


@cfunc
def _rearranged_bits(result: Array, x: Array, start: int, strides: Ints) -> bool:
    """By a permutation of short rows along a long axis, if there is one with at most one axis before it."""
    places: Annotated[Ints, SHORT] = BLANK
    plan: Permutation = BLANK
    axis: int = result.rank > 1 and cell_size(result, 1) > SHORT
    length, step, count = result.shape[axis], strides[axis], cell_size(result, axis + 1)
    if count > SHORT or step < 0 or length < _LONG_LINE * axis:
        return False
    _strided_places(places, 0, result.shape + axis + 1, strides + axis + 1, result.rank - axis - 1)
    lowest: int = 0
    for index in range(count):
        lowest = min(lowest, places[index])
    part: Array = new_list(BIT, length * count) if axis else result
    for line in range(result.size // part.size):
        first = start + line * strides[0] + lowest
        _strided_places(
            places, (first & 7) - lowest, result.shape + axis + 1, strides + axis + 1, result.rank - axis - 1
        )
        if not plan_bit_permutation(cast(Ref[Permutation], address(plan)), places, count, step):
            return False
        permuted(part, cast(Ref[Permutation], address(plan)), x, first >> 3)
        if axis:
            copy_bits(result.data, line * part.size + poll(), part.data, 0, part.size)
    return True


@cfunc
def rearranged(result: Array, x: Array, start: int, strides: Ints) -> Array:
    """Fill a new array with the elements of `x` that lie at strides from `start`."""
    own: Annotated[Ints, AXES] = BLANK
    if 0 < result.size <= (SHORT if x.kind == BIT or x.kind == BOXED else SHORT // 2):
        _strided_places(own, start, result.shape, strides, result.rank)
        gather_short(result.data, x.data, x.kind, own, result.size)
        return result
    strides_of(result.shape, result.rank, own)
    if x.kind == BIT and result.size > 64 and x.size < 64 * result.size:
        run: int = 1
        for axis in range(result.rank - 1, -1, -1):
            run *= result.shape[axis] if strides[axis] == run == own[axis] else 1
        if run < LONG_BIT_RUN and _rearranged_bits(result, x, start, strides):
            return result
        if run < LONG_BIT_RUN and x.size < 16 * result.size:
            return as_bits(rearranged(new_like(I8, result), copied(x, I8), start, strides))
    copy_strided(result, 0, own, x, start, strides, result.shape, result.rank)
    return result
