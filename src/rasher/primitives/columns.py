"""Sums and extremes, folded or scanned along one axis of a numeric array with no bits.

The array is taken as `planes` tables of `length` rows and `width` columns, and the axis runs down them.

several columns    a kernel keeps a vector of totals; strips of columns go to the threads
short lists        blocks of them are transposed into columns
long lists         the kernels for a list, on each
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.fusion.attempts import ADD, MAXIMUM, MINIMUM, Operation, next_attempt
from rasher.kernels.kinds import F64, FLAT_KINDS, FOLD, I32, SCAN
from rasher.primitives.jobs import Job, is_interrupted, run_job
from rasher.primitives.strided import transpose_block
from rasher.runtime.c import BLANK, Bytes, Entry, Ints, Kernel, Word
from rasher.runtime.split import PART
from rasher.runtime.table import family
from rasher.values.array import Array, cell_size, element, new_array, new_framed, new_like, product
from rasher.values.elements import converted, new_from, place_of
from rasher.values.storage import data_bytes, element_bits, integer_kind, put_word, width_shift
from rasher.values.words import number, to_float

# Columns in a strip, and rows of it taken at once: few enough that the CPU fetches each ahead as a stream.
_STRIP: Final[int] = 4096
_BAND: Final[int] = 4
_BAND_SIZE: Final[int] = 1024
# Elements in a block that stays in the L1 cache.
_BUFFERED: Final[int] = 3072
# Elements that one call of a kernel is sure to finish before Ctrl-C has waited long.
_AT_ONCE: Final[int] = 1 << 27
# The rows of a narrow table that are folded as one. A power of four.
TOGETHER: Final[int] = 16
# A list this long is quicker by itself than as a column.
_LONG_LIST: Final[int] = 48

_kernels: Annotated[pointer[pointer[Entry]], 6] = BLANK
for _index, _name in enumerate(["add", "minimum", "maximum"]):
    _kernels[2 * _index], _kernels[2 * _index + 1] = (
        family(_name + "_fold_down"),
        family(_name + "_scan_down"),
    )
_narrow_scans: Annotated[pointer[pointer[Entry]], 2] = BLANK
_narrow_scans[0], _narrow_scans[1] = family("minimum_scan_narrow"), family("maximum_scan_narrow")


@no_gc
@cclass
class _Along(Job):
    op: Operation
    kernel: Kernel
    scans: bool
    x: Array
    out: Array
    length: int
    width: int

    @cfunc
    @nogil
    def down(self, out: Bytes, x: Bytes, stride: int, columns: int, rows: int, start: Bytes) -> int:
        """Fold or scan a block whose rows are `stride` elements apart, from a row of totals if not NULL."""
        steps: Annotated[Ints, 3] = BLANK
        steps[0], steps[1] = stride << width_shift(self.out.kind), stride << width_shift(self.x.kind)
        steps[2] = cast(int, start)
        if not self.scans:
            x, steps[1] = x + (rows - 1) * steps[1], -steps[1]
        return self.kernel(out, steps, x, columns, rows)


@no_gc
@final
@cclass
class _Strips(_Along):
    strips: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        length, width, kind = self.length, self.width, self.out.kind
        for strip in range(start, start + count):
            plane: int = strip if self.strips == 1 else strip // self.strips
            column = (strip - plane * self.strips) * _STRIP
            columns = min(_STRIP, width - column)
            band: int = length if length * width <= PART else max(_BAND, _BAND_SIZE // width)
            totals: Bytes = NULL
            done: int = 0
            while done < length:
                rows = min(band, length - done)
                first: int = (
                    plane * length + (done if self.scans else length - done - rows)
                ) * width + column
                out = place_of(self.out.data, kind, first if self.scans else plane * width + column)
                if self.down(out, place_of(self.x.data, self.x.kind, first), width, columns, rows, totals):
                    return 1
                if is_interrupted():
                    return -1
                totals = place_of(out, kind, (rows - 1) * width) if self.scans else out
                done += rows
        return 0


@no_gc
@final
@cclass
class _ShortLists(_Along):
    """Only a fold takes lists that do not fit a block, a stretch at a time."""

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        columns: Annotated[pointer[Word], _BUFFERED] = BLANK
        scanned: Annotated[pointer[Word], _BUFFERED] = BLANK
        length, kind, buffer = self.length, self.x.kind, cast(Bytes, columns)
        step: int = 256 if length <= 12 else 64 if length < _LONG_LIST else 16
        while count:
            lists = min(step, count)
            totals: Bytes = NULL
            left = length
            while left:
                stretch: int = left if left * step <= _BUFFERED else 128
                left -= stretch
                source = place_of(self.x.data, kind, start * length + left)
                transpose_block(buffer, lists, source, length, kind, lists, stretch)
                out: Bytes = (
                    cast(Bytes, scanned) if self.scans else place_of(self.out.data, self.out.kind, start)
                )
                if self.down(out, buffer, lists, lists, stretch, totals):
                    return 1
                totals = out
            if self.scans:
                target = place_of(self.out.data, self.out.kind, start * length)
                transpose_block(target, length, totals, lists, self.out.kind, length, lists)
            start, count = start + lists, count - lists
        return 0


@no_gc
@final
@cclass
class _LongLists(_Along):
    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        length, kind = self.length, self.out.kind
        for index in range(start, start + count):
            total: float = 0 if self.op is ADD else to_float(element(self.x, index * length))
            source = place_of(self.x.data, self.x.kind, index * length)
            if not self.scans:
                self.kernel(address(total), NULL, source, length, 0)
                put_word(self.out.data, kind, index, number(total))
            elif self.kernel(
                place_of(self.out.data, kind, index * length), address(total), source, length, 0
            ):
                return 1
        return 0


@cfunc
def _safe_kind(kind: int, length: int) -> int:
    """One that holds any sum of so many elements."""
    return F64 if kind == F64 or length >> 31 else integer_kind(-length << (element_bits(kind) - 1), 0)


@cfunc
def fold_narrow(op: Operation, x: Array) -> Array:
    """An extreme down a table of at least TOGETHER rows and fewer columns, taking that many rows as one."""
    totals: Annotated[pointer[Word], TOGETHER * TOGETHER] = BLANK
    steps: Annotated[Ints, 3] = BLANK
    width, shift = cell_size(x, 1), width_shift(x.kind)
    kernel = _kernels[2 if op is MINIMUM else 4][x.kind * FLAT_KINDS + x.kind].run
    result = new_from(x, 0, NULL, 1)
    steps[1], steps[2] = TOGETHER * width << shift, 0
    kernel(totals, steps, x.data, TOGETHER * width, x.shape[0] // TOGETHER)
    # The last rows may be met twice, which an extreme ignores.
    steps[2] = cast(int, totals)
    kernel(totals, steps, x.data + ((x.size - TOGETHER * width) << shift), TOGETHER * width, 1)
    steps[2], rows = 0, TOGETHER
    while rows > 1:
        rows >>= 2
        steps[1] = rows * width << shift
        kernel(result.data if rows == 1 else cast(Bytes, totals), steps, totals, rows * width, 4)
    return result


@cfunc
def along_axis(op: Operation, x: Array, axis: int, scans: bool) -> Array:
    """`x` is not empty. If it has lists of i32 to sum, they are short enough that no sum is rounded."""
    steps: Annotated[Ints, 3] = BLANK
    length, width, planes = x.shape[axis], cell_size(x, axis + 1), product(x.shape, axis)
    kernels = _kernels[(0 if op is ADD else 2 if op is MINIMUM else 4) + scans]
    kind: int = x.kind
    if op is ADD and not scans and (kind < I32 or length >= _LONG_LIST or x.size < _LONG_LIST):
        kind = _safe_kind(kind, length)
    while axis == 0 and x.size < _LONG_LIST:
        step = width << width_shift(x.kind)
        steps[0], steps[1], steps[2] = width << width_shift(kind), step if scans else -step, 0
        result = new_like(kind, x) if scans else new_array(kind, x.rank - 1, x.shape + 1)
        first: Bytes = x.data if scans else x.data + (length - 1) * step
        if not kernels[x.kind * FLAT_KINDS + kind].run(result.data, steps, first, width, length):
            return result
        kind += 1
    if (
        scans
        and planes == 1
        and width > 1
        and op is not ADD
        and data_bytes(x.kind, width) < 64
        and x.size < _AT_ONCE
    ):
        result = new_like(x.kind, x)
        if not _narrow_scans[op is MAXIMUM][x.kind].run(result.data, NULL, x.data, x.size, width):
            return result
    items, weight = planes, length
    job: _Along
    by_lists: bool = width == 1 and length >= _LONG_LIST
    if by_lists and (scans or op is not ADD or x.kind != F64 or planes < 16 or length > PART):
        job = _LongLists.__new__(_LongLists)
    elif width == 1:
        job, by_lists = _ShortLists.__new__(_ShortLists), False
    else:
        job = _Strips.__new__(_Strips)
        cast(_Strips, job).strips = (width + _STRIP - 1) // _STRIP
        items, weight = planes * cast(_Strips, job).strips, length * min(width, _STRIP)
    job.op, job.scans, job.x, job.length, job.width = op, scans, x, length, width
    while True:
        job.kernel = kernels[x.kind * FLAT_KINDS + kind].run
        if by_lists:
            entry = op.first[(SCAN if scans else FOLD) * FLAT_KINDS + x.kind]
            while entry.result < kind:
                entry = next_attempt(op, entry)
            job.kernel, job.x = entry.run, converted(x, entry.input)
        job.out = (
            new_like(kind, x)
            if scans
            else new_framed(kind, axis, x.shape, x.rank - axis - 1, x.shape + axis + 1)
        )
        if not run_job(job, items, weight, 16 if type(job) is _ShortLists else 1):
            return job.out
        kind += 1
