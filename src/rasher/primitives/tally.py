"""Counts small integers, and deals elements out by them: the core of Group and of counting sorts."""

from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.sources import count_up
from rasher.kernels.kinds import F64
from rasher.primitives.jobs import (
    BLOCK,
    Job,
    index_kind,
    integers_for,
    integers_from,
    is_interrupted,
    put_integers,
    run_in_steps,
    scratch,
)
from rasher.runtime.c import BLANK, Bytes, Floats, Ints, Unsigned, i32, memcpy, prefetch, u8, u16, u32, u64
from rasher.runtime.split import PART, THREADED
from rasher.runtime.threads import thread_count
from rasher.values.array import Array, new_list
from rasher.values.storage import put_integer

# A thread has its own counts only if it has this many keys for each.
_KEYS_FOR_COUNT: Final[int] = 8
# With more targets than this, the CPU no longer sees each as a stream to fetch ahead.
_STREAMS: Final[int] = 16


@cfunc
@inline
@nogil
def _deal(
    cursors: pointer[pointer[Unsigned]], keys: pointer[i32], source: pointer[Unsigned], count: int, ahead: int
) -> None:
    for index in range(count):
        place: pointer[Unsigned] = cursors[keys[index]]
        cursors[keys[index]] = place + 1
        place[0] = source[index]
        if ahead:
            prefetch(cast(Bytes, place) + ahead)


@no_gc
@final
@cclass
class Tally(Job):
    """For each part of the keys, a word for each key from `low`: first a count, and then an address."""

    keys: Array
    first: int
    low: int
    span: int
    parts: int
    stride: int
    table: Array
    # While dealing: the cells, or NULL for their indices in `kind`; and the bytes in one, else zero.
    source: Bytes
    kind: int
    size: int
    drops_lowest: bool
    # While numbering: where each key's count so far is written.
    numbers: Array | None

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        buffer: Annotated[pointer[i32], BLOCK] = BLANK
        counts = cast(Ints, self.table.data) + (start // self.step * self.stride - self.low)
        for done in range(start, start + count, BLOCK):
            length = min(BLOCK, start + count - done)
            keys = integers_from(self.keys, self.first + done, length, buffer)
            if self.size:
                self.deal_block(cast(pointer[Bytes], counts), keys, done, length)
            elif self.numbers is not None:
                self.number_block(counts, keys, done, length)
            else:
                for index in range(0, length - 3, 4):
                    counts[keys[index]] += 1
                    counts[keys[index + 1]] += 1
                    counts[keys[index + 2]] += 1
                    counts[keys[index + 3]] += 1
                for index in range(length & -4, length):
                    counts[keys[index]] += 1
            if is_interrupted():
                return -1
        return 0

    @cfunc
    @nogil
    def number_block(self, counts: Ints, keys: pointer[i32], start: int, count: int) -> None:
        buffer: Annotated[pointer[i32], BLOCK] = BLANK
        if cast(Array, self.numbers).kind == F64:
            for index in range(count):
                cast(Floats, cast(Array, self.numbers).data)[start + index] = counts[keys[index]]
                counts[keys[index]] += 1
            return
        out = integers_for(cast(Array, self.numbers), start, buffer)
        if self.span == 2:
            # Counts in memory would each wait for the last one's store.
            low, lower, upper = self.low, counts[self.low], counts[self.low + 1]
            for index in range(count):
                step: int = keys[index] - low
                out[index] = lower ^ ((lower ^ upper) & -step)
                lower, upper = lower + 1 - step, upper + step
            counts[low], counts[low + 1] = lower, upper
        for index in range(0 if self.span == 2 else count):
            place = counts + keys[index]
            before = place[0]
            out[index], place[0] = before, before + 1
        put_integers(cast(Array, self.numbers), start, count, out)

    @cfunc
    @nogil
    def deal_block(self, cursors: pointer[Bytes], keys: pointer[i32], start: int, count: int) -> None:
        indices: Annotated[pointer[u64], BLOCK] = BLANK
        dropped: Annotated[pointer[u64], BLOCK] = BLANK
        size = self.size
        source = self.source + start * size
        if self.source == NULL:
            source = cast(Bytes, indices)
            count_up(source, self.kind, start, count)
        if self.drops_lowest:
            cursors[self.low] = cast(Bytes, dropped)
        ahead: int = 64 if self.span > _STREAMS and self.items > THREADED else 0
        if size == 1:
            _deal(cast(pointer[pointer[u8]], cursors), keys, cast(pointer[u8], source), count, ahead)
        elif size == 2:
            _deal(cast(pointer[pointer[u16]], cursors), keys, cast(pointer[u16], source), count, ahead)
        elif size == 4:
            _deal(cast(pointer[pointer[u32]], cursors), keys, cast(pointer[u32], source), count, ahead)
        elif size == 8:
            _deal(cast(pointer[pointer[u64]], cursors), keys, cast(pointer[u64], source), count, ahead)
        else:
            for index in range(count):
                if keys[index] != self.low or not self.drops_lowest:
                    memcpy(cursors[keys[index]], source + index * size, size)
                    cursors[keys[index]] += size


@cfunc
def _blank_tally(keys: Array, first: int, count: int, low: int, high: int, most_parts: int) -> Tally:
    job: Tally = Tally.__new__(Tally)
    job.keys, job.first, job.low, job.span = keys, first, low, high - low + 1
    job.items, job.step, job.parts, job.stride = count, count, 1, job.span
    if count >= THREADED and thread_count() > 1:
        parts = max(1, min(most_parts, count // (_KEYS_FOR_COUNT * job.span), count // PART))
        job.step = (count // parts + BLOCK) & -BLOCK
        job.parts, job.stride = (count + job.step - 1) // job.step, job.span + 16
    job.table = scratch(8 * job.parts * job.stride, 0)
    return job


@cfunc
def tally(keys: Array, first: int, count: int, low: int, high: int) -> Tally:
    """Count a run of one or more keys, which lie between two bounds."""
    job = _blank_tally(keys, first, count, low, high, 4 * thread_count())
    run_in_steps(job, count, job.step)
    return job


@cfunc
def occurrences(keys: Array, low: int, high: int) -> Array:
    """How often each key has come before. Each part starts from the counts of those before it."""
    job = _blank_tally(keys, 0, keys.size, low, high, 2 * thread_count())
    if job.parts > 1:
        run_in_steps(job, (job.parts - 1) * job.step, job.step)
        for key in range(low, high + 1):
            aim(job, key, NULL, 1)
    return numbered(job)


@cfunc
def numbered(job: Tally) -> Array:
    """Once every key is aimed at a number, give its cells consecutive ones from there."""
    job.numbers = result = new_list(index_kind(job.keys.size - 1), job.keys.size)
    run_in_steps(job, job.keys.size, job.step)
    return result


@cfunc
@inline
def total_of(job: Tally, key: int) -> int:
    total: int = 0
    part: int
    for part in range(job.parts):
        total += cast(Ints, job.table.data)[part * job.stride + key - job.low]
    return total


@cfunc
@inline
def aim(job: Tally, key: int, place: Bytes, size: int) -> Bytes:
    """Send the cells with this key to an address. Gives the address after them."""
    part: int
    count: int
    slot: Ints
    for part in range(job.parts):
        slot = cast(Ints, job.table.data) + (part * job.stride + key - job.low)
        count, slot[0] = slot[0], cast(int, place)
        place += count * size
    return place


@cfunc
def deal(job: Tally, source: Bytes, kind: int, size: int) -> int:
    """Once every key is aimed, copy each cell of `size` bytes. With no source, a cell is its own index."""
    job.source, job.kind, job.size = source, kind, size
    return run_in_steps(job, job.items, job.step)


@cfunc
def totals(job: Tally, first: int, length: int, direction: int) -> Array:
    """The counts of keys from `first`, going up or down."""
    buffer: Annotated[pointer[i32], BLOCK] = BLANK
    result = new_list(index_kind(job.items), length)
    for start in range(0, length, BLOCK):
        count = min(BLOCK, length - start)
        out = integers_for(result, start, buffer)
        is_plain: bool = job.parts == 1 and result.kind != F64
        counts = cast(Ints, job.table.data) + (first + direction * start - job.low)
        for index in range(count if is_plain else 0):
            out[index] = counts[direction * index]
        for index in range(0 if is_plain else count):
            total = total_of(job, first + direction * (start + index))
            if result.kind == F64:
                put_integer(result.data, F64, start + index, total)
            out[index] = total
        if result.kind != F64:
            put_integers(result, start, count, out)
    return result
