"""Counts and scans in tables of bits, on as many rows at once as fit a word."""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.attempts import Operation
from rasher.kernels.kinds import BIT
from rasher.primitives.folds import scan_parity
from rasher.primitives.jobs import BLOCK, Job, bit_length, index_kind, is_interrupted, run_job
from rasher.primitives.replicate import ones_in
from rasher.primitives.select import gather
from rasher.primitives.take import cells_from
from rasher.runtime.bits import copy_bits, fill_bits, find_bit, low_mask, read_bits
from rasher.runtime.c import BLANK, Bytes, Kernel, Words, count_ones, memcpy, memset, u8, u64
from rasher.runtime.split import THREADED
from rasher.runtime.table import family
from rasher.values.array import Array, cell_size, new_array, new_header, new_like
from rasher.values.elements import copy, spread
from rasher.values.storage import put_integer
from rasher.values.words import ONE, ZERO

# The longest row that the counting kernel takes.
_SHORT_ROW: Final[int] = 56
# Up to this many rows are quicker without it.
_FEW_ROWS: Final[int] = 8
# A scan down a long table first tries whether this many rows settle it.
_SETTLING: Final[int] = 64

# Functions of bits that may be regrouped. ∧ is ∨ and = is ≠, on inverted bits.
ANY: Final[int] = 0
ALL: Final[int] = 1
UNEQUAL: Final[int] = 2
EQUAL: Final[int] = 3

_scan_rows: Kernel = family("scan_bit_rows")[0].run
_count_rows: Kernel = family("count_rows")[0].run


@cfunc
@inline
@nogil
def ones_from(data: Bytes, start: int, count: int) -> int:
    head: int = count if count <= 64 else -start & 63
    total: int = count_ones(read_bits(data, start, head)) if head else 0
    words: Words = cast(Words, data) + ((start + head) >> 6)
    rest: int = count - head
    index: int
    if rest > 512:
        return total + ones_in(cast(Bytes, words), rest)
    for index in range(rest >> 6):
        total += count_ones(words[index])
    return total + count_ones(words[rest >> 6] & low_mask(rest & 63)) if rest & 63 else total


@no_gc
@final
@cclass
class _Counting(Job):
    x: Array
    out: Array
    length: int
    # For a result of bits: the function, and in short rows its answer for each count.
    answers: u64
    logic: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        counts: Annotated[pointer[u8], 4 * BLOCK] = BLANK
        length, data, kind = self.length, self.x.data, self.out.kind
        end = start + count
        if length <= _SHORT_ROW and self.out.size > _FEW_ROWS:
            while start < end:
                count = min(4 * BLOCK, end - start)
                _count_rows(
                    cast(Bytes, counts) if kind == BIT else self.out.data + start,
                    NULL,
                    data + start * length // 8,
                    count,
                    length,
                )
                if kind == BIT:
                    gather(
                        self.out.data + start // 8,
                        counts,
                        BIT,
                        cast(Bytes, address(self.answers)),
                        BIT,
                        count,
                        64,
                    )
                start += count
        for row in range(start, end):
            put_integer(self.out.data, kind, row, _fold_row(self.logic, data, row * length, length))
        return 0


@cfunc
@inline
@nogil
def _answer(logic: int, ones: int, length: int) -> int:
    if logic <= ALL:
        return ones if logic < 0 else ones > 0 if logic == ANY else ones == length
    return (ones if logic == UNEQUAL else ones + length + 1) & 1


@cfunc
@inline
@nogil
def _fold_row(logic: int, data: Bytes, first: int, length: int) -> int:
    if 0 <= logic <= ALL and length > 64:
        decided: bool = read_bits(data, first, 64) != -cast(u64, logic)
        return (decided or find_bit(data, first, first + length, logic == ANY) < first + length) ^ logic
    return _answer(logic, ones_from(data, first, length), length)


@cfunc
def fold_bit_rows(logic: int, x: Array) -> Array:
    """Fold along the last axis. A negative `logic` sums."""
    length = x.shape[x.rank - 1]
    if x.rank == 2 and x.shape[0] <= _FEW_ROWS and (x.size < THREADED or 0 <= logic <= ALL):
        result = new_header(index_kind(length) if logic < 0 else BIT, 1, x.shape[0], 8 * _FEW_ROWS)
        for row in range(result.size):
            put_integer(result.data, result.kind, row, _fold_row(logic, x.data, row * length, length))
        return result
    job: _Counting = _Counting.__new__(_Counting)
    job.x, job.length, job.logic = x, length, logic
    job.out = new_array(index_kind(length) if logic < 0 else BIT, x.rank - 1, x.shape)
    for ones in range(length + 1 if logic >= 0 and length <= _SHORT_ROW and job.out.size > _FEW_ROWS else 0):
        job.answers |= cast(u64, _answer(logic, ones, length)) << ones
    run_job(job, job.out.size, 1 + length // 32, 64)
    return job.out


@no_gc
@final
@cclass
class _Scanning(Job):
    """An item is a run of `period` bits, in which each is combined with the one `width` before."""

    x: Array
    out: Array
    logic: int
    period: int
    width: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        masks: Annotated[pointer[u64], 6] = BLANK
        period, width, data = self.period, self.width, self.x.data
        flip: u64 = -cast(u64, self.logic & 1)
        parity: u64 = -cast(u64, self.logic >> 1)
        # A step takes whole runs, or else whole rows of one run.
        unit: int = period if period <= 64 else width
        step = 64 // unit * unit
        firsts = _multiples(unit) & low_mask(step)
        levels = bit_length(min(period, step) // width - 1)
        for level in range(levels):
            masks[level] = ~(firsts * low_mask(width << level)) if period <= 64 else ~cast(u64, 0)
        run: int = period if period > 64 else count * period
        place, end = start * period, (start + count) * period
        out: Words = cast(Words, self.out.data) + (place >> 6)
        pending: u64 = 0
        while place < end:
            carry: u64 = 0
            stop = place + run
            while place < stop:
                if is_interrupted():
                    return -1
                size = min(step, stop - place)
                word = read_bits(data, place, size) ^ flip
                for level in range(levels):
                    word = _joined(word, (word << (width << level)) & masks[level], parity)
                word = _joined(word, carry, parity)
                if period > 64:
                    carry = ((word >> (step - width)) & low_mask(width)) * firsts
                word = (word ^ flip) & low_mask(size)
                offset = place & 63
                out[0] = pending = pending | (word << offset)
                if offset + size >= 64:
                    out, pending = out + 1, word >> 1 >> (63 - offset)
                place += size
        if end & 63:
            out[0] = pending
        return 0


@cfunc
@inline
@nogil
def _joined(first: u64, second: u64, parity: u64) -> u64:
    return (first | second) ^ (first & second & parity)


@cfunc
@nogil
def _scan_down(out: Words, x: Words, size: int, width: int, op: Operation, logic: int) -> None:
    """Combine each bit with the result `width` before it, which is at least a word."""
    flip, parity = -cast(u64, logic & 1), -cast(u64, logic >> 1)
    back, offset, words = (width + 63) >> 6, -width & 63, (size + 63) >> 6
    memcpy(out, x, 8 * back)
    if offset:
        # The first row ends within this word.
        out[back - 1] = _joined(x[back - 1] ^ flip, (out[0] ^ flip) << (64 - offset), parity) ^ flip
    done = back
    while done < words:
        count = min(width >> 6, words - done, BLOCK)
        if count < 8:
            count, before = 1, read_bits(cast(Bytes, out), 64 * done - width, 64)
            out[done] = _joined(x[done] ^ flip, before ^ flip, parity) ^ flip
        elif offset == 0:
            op.first[BIT].run(out + done, out + (done - back), x + done, 64 * count, 0)
        else:
            copy_bits(cast(Bytes, out), 64 * done, cast(Bytes, out), 64 * done - width, 64 * count)
            op.first[BIT].run(out + done, out + done, x + done, 64 * count, 0)
        done += count


@cfunc
@nogil
def _scan_long_rows(out: Bytes, x: Bytes, size: int, length: int, logic: int) -> None:
    if logic <= ALL:
        memset(out, 255 if logic == ANY else 0, (size + 7) >> 3)
        for start in range(0, size, length):
            if before := find_bit(x, start, start + length, logic == ANY) - start:
                fill_bits(out, start, before, logic == ALL)
        return
    for start in range(0, size, length):
        # The scan starts with the row's first word, so it begins with what cancels the bits before the row.
        first, skipped = cast(Words, out) + (start >> 6), start & 63
        earlier: u64 = low_mask(skipped) if skipped else 0
        kept = first[0] & earlier
        carry: u8 = (count_ones(cast(Words, x)[start >> 6] & earlier) + (logic == EQUAL) * (skipped + 1)) & 1
        flips: u64 = ~cast(u64, 0) // 3 if logic == EQUAL else 0
        scan_parity(first, address(carry), x + 8 * (start >> 6), (skipped + length + 63) >> 6, flips)
        first[0] = (first[0] & ~earlier) | kept


@cfunc
def scan_bit_rows(op: Operation, logic: int, x: Array, axis: int) -> Array:
    """Scan along the first axis, or along one whose cells have 64 bits at most."""
    settings: Annotated[pointer[u64], 3] = BLANK
    result, period, width = new_like(BIT, x), cell_size(x, axis), cell_size(x, axis + 1)
    if axis == 0 and x.size <= 64:
        flip, parity = -cast(u64, logic & 1), -cast(u64, logic >> 1)
        word: u64 = cast(Words, x.data)[0] ^ flip
        while width < period:
            word, width = _joined(word, word << width, parity), 2 * width
        cast(Words, result.data)[0] = word ^ flip
        return result
    if logic <= ALL and axis == 0 and width > 1 and x.shape[0] > 16 * _SETTLING:
        # Once a row is all ones under ∨, or all zeros under ∧, so is every later one.
        head = scan_bit_rows(op, logic, cells_from(x, 0, _SETTLING), 0)
        if find_bit(head.data, head.size - width, head.size, logic == ALL) == head.size:
            copy(result, 0, head, 0, head.size)
            spread(result, head.size, x.size - head.size, ZERO if logic == ALL else ONE)
            return result
    if width > 64:
        _scan_down(cast(Words, result.data), cast(Words, x.data), x.size, width, op, logic)
    elif width == 1 and period > 64:
        _scan_long_rows(result.data, x.data, x.size, period, logic)
    elif width == 1:
        settings[0], settings[1] = -cast(u64, logic & 1), -cast(u64, logic >> 1)
        settings[2] = _multiples(period)
        _scan_rows(result.data, settings, x.data, (x.size + 63) >> 6, period)
    else:
        job: _Scanning = _Scanning.__new__(_Scanning)
        job.x, job.out, job.logic, job.period, job.width = x, result, logic, period, width
        run_job(job, x.size // period, 1 + period // 8, 64)
    return result


@cfunc
@inline
@nogil
def _multiples(step: int) -> u64:
    """A word with a bit set at each multiple of a number."""
    word: u64 = 1
    while step < 64:
        word, step = word | word << step, 2 * step
    return word
