"""Flat arrays whose elements can be made a block at a time: ranges, repeats, shifts and rotations."""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.fusion.pending import DEFERRED_SIZE, Term, defer
from rasher.kernels.kinds import BIT, F64, I8
from rasher.runtime.bits import fill_bits
from rasher.runtime.c import BLANK, Bytes, Entry, Ints, Ref, Word, Words, magnitude, memcpy, memset, u8, u64
from rasher.runtime.permutations import Permutation, permute_bits, plan_bit_permutation
from rasher.runtime.split import PART, STREAM_BUFFER, STREAMED, THREADED_BYTES, stream
from rasher.runtime.table import family
from rasher.runtime.threads import Task, run_parts
from rasher.values.array import Array, element, new_framed, wrap
from rasher.values.elements import copy_flat, fill_flat, place_of
from rasher.values.storage import data_bytes, integer_in, integer_kind, kind_of, put_word, width_shift
from rasher.values.words import UNSET

# Bits are repeated into this many bytes at a time.
_SPREAD_BYTES: Final[int] = 8192

_count_up: pointer[Entry] = family("count_up")
_stretches: pointer[Entry] = family("stretch")
_eithers: pointer[Entry] = family("either")
_fills: pointer[Entry] = family("fill")


@no_gc
@cclass
class Source(Term):
    kind: int
    x: Array

    @cfunc
    @nogil
    def write(self, out: Bytes, start: int, count: int) -> None:
        """Write elements from `start` on to the beginning of `out`."""

    @cfunc
    @nogil
    def read(self, buffer: Bytes, start: int, count: int) -> Bytes:
        """As `write`, but the elements may be found elsewhere."""
        self.write(buffer, start, count)
        return buffer

    @cfunc
    def compute(self, array: Array) -> Array:
        return written(self, array.rank, array.shape, 0, array.shape)


@no_gc
@final
@cclass
class _Writing(Task):
    source: Source
    out: Array
    step: int

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        buffer: Annotated[pointer[u64], STREAM_BUFFER // 8] = BLANK
        start, end, kind = part * self.step, min(self.out.size, (part + 1) * self.step), self.out.kind
        if kind == BIT or data_bytes(kind, self.out.size) < STREAMED:
            self.source.write(place_of(self.out.data, kind, start), start, end - start)
            return 0
        while start < end:
            count = min(STREAM_BUFFER >> width_shift(kind), end - start)
            block = self.source.read(cast(Bytes, buffer), start, count)
            stream(place_of(self.out.data, kind, start), block, data_bytes(kind, count))
            start += count
        return 0


@cfunc
def written(source: Source, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> Array:
    """A source's elements under a shape given in two parts."""
    result = new_framed(source.kind, rank, shape, cell_rank, cell)
    if 2 * data_bytes(source.kind, result.size) >= THREADED_BYTES:
        task: _Writing = _Writing.__new__(_Writing)
        task.source, task.out, task.step = source, result, 32 * PART if source.kind == BIT else PART
        run_parts(task, (result.size + task.step - 1) // task.step)
    elif result.size:
        source.write(result.data, 0, result.size)
    return result


@cfunc
def offered(source: Source, size: int, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> Word:
    """As `written`, but deferred if it is numeric and would not stay in the cache."""
    if size >= DEFERRED_SIZE * (64 if source.kind == BIT else 1) and source.kind <= F64:
        return defer(source, rank, shape, cell_rank, cell)
    return wrap(written(source, rank, shape, cell_rank, cell))


@cfunc
@nogil
def count_up(out: Bytes, kind: int, start: int, count: int) -> None:
    _count_up[kind].run(out, NULL, NULL, count, start)


@no_gc
@final
@cclass
class _Counting(Source):
    @cfunc
    @nogil
    def write(self, out: Bytes, start: int, count: int) -> None:
        count_up(out, self.kind, start, count)


@cfunc
def counting(length: int) -> Source:
    source: _Counting = _Counting.__new__(_Counting)
    source.kind = max(I8, integer_kind(0, length - 1))
    return source


@no_gc
@final
@cclass
class _Stretched(Source):
    times: int
    # For bits, if it has any.
    plan: Permutation

    @cfunc
    @nogil
    def write(self, out: Bytes, start: int, count: int) -> None:
        buffer: Annotated[pointer[u8], _SPREAD_BYTES + 64] = BLANK
        if self.plan.into == 0:
            _stretch(out, self.x.data, self.kind, self.times, start, count)
            return
        # Each byte of bits gives `times` whole bytes.
        size, first, whole = (count + 7) >> 3, start >> 3, data_bytes(BIT, self.x.size)
        if start == 0:
            permute_bits(out, address(self.plan), self.x.data, size, whole)
            return
        for done in range(0, size, _SPREAD_BYTES):
            length, read = min(_SPREAD_BYTES, size - done), (first + done) // self.times
            skipped = first + done - read * self.times
            target: Bytes = cast(Bytes, buffer) if skipped else out + done
            permute_bits(target, address(self.plan), self.x.data + read, skipped + length, whole - read)
            if skipped:
                memcpy(out + done, buffer + skipped, length)


@cfunc
@nogil
def _stretch(out: Bytes, x: Bytes, kind: int, times: int, start: int, count: int) -> None:
    index = start // times
    run = times - start % times
    done: int = 0
    while done < count:
        whole: int = (count - done) // times if run == times <= 64 and kind != BIT else 0
        if whole and not _stretches[kind].run(
            place_of(out, kind, done), NULL, place_of(x, kind, index), whole, times
        ):
            done, index = done + whole * times, index + whole
            continue
        run = min(run, count - done)
        if kind == BIT:
            fill_bits(out, done, run, integer_in(x, BIT, index) != 0)
        else:
            _fills[kind].run(place_of(out, kind, done), NULL, place_of(x, kind, index), run, 0)
        done, index, run = done + run, index + 1, times


@cfunc
def stretched(x: Array, times: int) -> Source:
    """Each element of `x`, repeated."""
    places: Annotated[Ints, 64] = BLANK
    source: _Stretched = _Stretched.__new__(_Stretched)
    source.kind, source.x, source.times = x.kind, x, times
    if x.kind == BIT and 0 < times <= 64 and x.size > 8:
        memset(places, 0, 8 * times)
        plan_bit_permutation(cast(Ref[Permutation], address(source.plan)), places, times, 1)
    return source


@no_gc
@final
@cclass
class _Chosen(Source):
    pair: Annotated[Words, 2]

    @cfunc
    @nogil
    def write(self, out: Bytes, start: int, count: int) -> None:
        _eithers[self.kind].run(out, self.pair, self.x.data + start // 8, count, 0)


@cfunc
def either_of(x: Array, no: Word, yes: Word) -> Source:
    """One of two numbers, or of two characters, for each of some bits."""
    source: _Chosen = _Chosen.__new__(_Chosen)
    source.kind, source.x = max(I8, kind_of(no), kind_of(yes)), x
    put_word(cast(Bytes, source.pair), source.kind, 0, no)
    put_word(cast(Bytes, source.pair), source.kind, 1, yes)
    return source


@no_gc
@final
@cclass
class _Cycled(Source):
    @cfunc
    @nogil
    def write(self, out: Bytes, start: int, count: int) -> None:
        period = self.x.size
        if period == 1:
            fill_flat(out, 0, count, self.kind, element(self.x, 0))
            return
        offset = start % period
        done = min(count, period - offset)
        copy_flat(out, 0, self.x.data, offset, done, self.kind)
        run = min(count - done, offset)
        copy_flat(out, done, self.x.data, 0, run, self.kind)
        done += run
        while done < count:
            run = min(done, count - done)
            copy_flat(out, done, out, 0, run, self.kind)
            done += run

    @cfunc
    @nogil
    def read(self, buffer: Bytes, start: int, count: int) -> Bytes:
        offset = start % self.x.size
        if offset + count <= self.x.size and self.kind != BIT:
            return place_of(self.x.data, self.kind, offset)
        self.write(buffer, start, count)
        return buffer


@cfunc
def cycled(x: Array) -> Source:
    """All of `x`, over and over."""
    source: _Cycled = _Cycled.__new__(_Cycled)
    source.kind, source.x = x.kind, x
    return source


@cfunc
@nogil
def write_shifted(
    out: Bytes, x: Array, period: int, offset: int, padding: Word, start: int, count: int
) -> None:
    """Elements of what `shifted` gives. One copy moves everything, and then each row's edge is put right."""
    kind: int = x.kind
    end = start + count
    low, high = max(start, -offset), min(end, x.size - offset)
    if low < high:
        copy_flat(out, low - start, x.data, low + offset, high - low, kind)
    edge = period - offset if offset > 0 else 0
    wrapped = offset - period if offset > 0 else offset + period
    row: int = start - start % period if start else 0
    while row < end:
        low, high = max(start, row + edge), min(end, row + edge + magnitude(offset))
        if high - low == 1:
            put_word(out, kind, low - start, element(x, low + wrapped) if padding == UNSET else padding)
        elif low < high and padding == UNSET:
            copy_flat(out, low - start, x.data, low + wrapped, high - low, kind)
        elif low < high:
            fill_flat(out, low - start, high - low, kind, padding)
        row += period


@no_gc
@final
@cclass
class _Shifted(Source):
    period: int
    offset: int
    padding: Word

    @cfunc
    @nogil
    def write(self, out: Bytes, start: int, count: int) -> None:
        write_shifted(out, self.x, self.period, self.offset, self.padding, start, count)

    @cfunc
    @nogil
    def read(self, buffer: Bytes, start: int, count: int) -> Bytes:
        within = start % self.period
        if min(within, within + self.offset) >= 0 and self.kind != BIT:
            if max(within, within + self.offset) + count <= self.period:
                return place_of(self.x.data, self.kind, start + self.offset)
        self.write(buffer, start, count)
        return buffer


@cfunc
def shifted(x: Array, period: int, offset: int, padding: Word) -> Source:
    """In each row of `period` elements, element i is the one at i + offset.

    Past the row's end it is the atom `padding`, or if that is UNSET it wraps round.
    """
    source: _Shifted = _Shifted.__new__(_Shifted)
    source.kind, source.x, source.period, source.padding = x.kind, x, period, padding
    source.offset = offset - period if padding == UNSET and 2 * offset > period else offset
    return source
