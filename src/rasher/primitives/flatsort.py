"""Sorts or grades each row of a flat array. A list is one row.

already in order     found by one vector pass
a small range        counting
otherwise            each element becomes an integer key, with its index in the low bits for a grade
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.sources import count_up
from rasher.kernels.kinds import BIT, C8, F64, FLAT_KINDS, I8, I32
from rasher.primitives.bitrows import ones_from
from rasher.primitives.jobs import (
    BLOCK,
    Bounds,
    Job,
    bit_length,
    bounds_of,
    index_kind,
    inverted,
    is_interrupted,
    run_job,
    scratch,
    whole_if_possible,
)
from rasher.primitives.quicksort import SPARE_KEYS, sort_keys, sort_on_threads, sort_rows
from rasher.primitives.replicate import expanded, put_indices
from rasher.primitives.reshape import counted
from rasher.primitives.shift import reversed_along
from rasher.primitives.short import kind_in
from rasher.primitives.tally import aim, deal, tally, totals
from rasher.runtime.bits import find_bit, low_mask
from rasher.runtime.c import (
    BLANK,
    Address,
    Bytes,
    Entry,
    Floats,
    Ints,
    Kernel,
    Ref,
    Struct,
    Word,
    Words,
    u64,
)
from rasher.runtime.safepoint import poll
from rasher.runtime.split import run_kernel
from rasher.runtime.table import family
from rasher.runtime.threads import thread_count
from rasher.values.array import ASCENDING, DESCENDING, OWNED, VIEW, Array, new_like, new_list
from rasher.values.elements import copied, copy, place_of, recast, spread
from rasher.values.storage import data_bytes, element_bits, width_shift
from rasher.values.words import ONE, ZERO, at, lend

# Rows up to these lengths are keyed on the stack, and by one thread each.
_TINY: Final[int] = 128
_SHORT: Final[int] = 1 << 15
# A grade by counting writes to one place for each value, and with more than this they leave the cache.
_MOST_TARGETS: Final[int] = 1 << 16

to_keys: pointer[Entry] = family("to_keys")
key_indices: pointer[Entry] = family("key_indices")
_key_values: pointer[Entry] = family("key_values")
_disordered: pointer[Entry] = family("disordered")


class Scheme(Struct):
    """How elements become keys and keys become results. The kernels read the first four fields."""

    flip: int
    mask: int
    low: int
    shift: int
    wide: int
    kind: int
    result_kind: int
    make: Kernel
    read: Kernel


@cfunc
@inline
@nogil
def holder_of(x: Word) -> Word:
    """The array that owns the elements of a view, if it sees them as the same kind."""
    owner: Word = cast(Array, at(x)).owner
    return owner if cast(Array, at(x)).storage == VIEW and kind_in(owner) == kind_in(x) else x


@cfunc
@inline
def is_marked(x: Array, down: bool) -> bool:
    return cast(Array, at(holder_of(lend(x)))).storage == (DESCENDING if down else ASCENDING)


@cfunc
def mark_ordered(x: Array, down: bool) -> Array:
    """Note that a flat list is in order, if it is no mere point and has no NaN."""
    holder = cast(Array, at(holder_of(lend(x))))
    if x.size > 8 and holder.storage == OWNED and holder.size == x.size:
        values = cast(Floats, x.data)
        if x.kind != F64 or (values[0] == values[0] and values[x.size - 1] == values[x.size - 1]):
            holder.storage = DESCENDING if down else ASCENDING
    return x


@cfunc
def is_ordered(x: Array, start: int, count: int, down: bool) -> bool:
    """Whether flat elements are in order. It may say no if there is a NaN."""
    if is_marked(x, down):
        return True
    if x.kind == BIT:
        end = start + count
        return find_bit(x.data, find_bit(x.data, start, end, not down), end, down) == end
    first, second = place_of(x.data, x.kind, start + down), place_of(x.data, x.kind, start + 1 - down)
    bits = element_bits(x.kind)
    kernel = _disordered[x.kind].run
    if kernel(NULL, second, first, min(count - 1, BLOCK), 0):
        return False
    return count <= BLOCK or not run_kernel(kernel, NULL, 0, second, bits, first, bits, count - 1, 0)


@cfunc
@inline
@nogil
def ordered_bits(value: float) -> u64:
    """An unsigned integer that sorts as a float does."""
    value += 0.0
    bits: u64 = cast(Words, address(value))[0]
    return (bits ^ (cast(u64, cast(int, bits) >> 63) | ~low_mask(63))) if value == value else ~cast(u64, 0)


@cfunc
@nogil
def _break_ties(keys: Ints, spare: Bytes, count: int, x: Floats, scheme: Ref[Scheme]) -> None:
    """The index took the place of a float's last bits, so keys that tie are sorted again by those."""
    start: int = 0
    mask = scheme.mask
    while start < count - 1 and not is_interrupted():
        end = start + 1
        while end < count and cast(u64, keys[end] ^ keys[start]) <= cast(u64, mask):
            end += 1
        if end > start + 1:
            differences: int = 0
            for index in range(start, end):
                last: int = (ordered_bits(x[keys[index] & mask]) ^ scheme.flip ^ (cast(u64, 1) << 31)) << 32
                keys[index] = last | (keys[index] & mask)
                differences |= keys[index] ^ keys[start]
            if differences >> 32:
                sort_keys(cast(Bytes, keys + start), spare, end - start, 1)
        start = end


@cfunc
@nogil
def _order_rows(
    out: Bytes, x: Bytes, rows: int, length: int, scheme: Ref[Scheme], keys: Bytes, spare: Bytes
) -> None:
    step, key_step = length << width_shift(scheme.kind), length << (2 + scheme.wide)
    if scheme.mask == 0:
        scheme.make(keys, cast(Address, scheme), x, rows * length, 0)
    else:
        for row in range(rows):
            scheme.make(keys + row * key_step, cast(Address, scheme), x + row * step, length, 0)
    sort_rows(keys, spare, rows, length, scheme.wide)
    if scheme.mask and scheme.kind == F64:
        for row in range(rows):
            _break_ties(
                cast(Ints, keys) + row * length, spare, length, cast(Floats, x) + row * length, scheme
            )
    scheme.read(out, cast(Address, scheme), keys, rows * length, 0)


@no_gc
@final
@cclass
class _Rows(Job):
    scheme: Scheme
    out: Bytes
    x: Bytes
    length: int
    batch: int
    buffers: Bytes

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        size = 8 * self.batch * self.length
        keys = self.buffers + 2 * size * worker
        for batch in range((count + self.batch - 1) // self.batch):
            row = start + batch * self.batch
            out = place_of(self.out, self.scheme.result_kind, row * self.length)
            x = place_of(self.x, self.scheme.kind, row * self.length)
            rows = min(self.batch, start + count - row)
            _order_rows(out, x, rows, self.length, cast(Ref[Scheme], address(self.scheme)), keys, keys + size)
        return 0


@no_gc
@final
@cclass
class _Keying(Job):
    scheme: Ref[Scheme]
    keys: Bytes
    x: Bytes
    # NULL while the keys are made.
    out: Bytes

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        scheme = self.scheme
        keys = self.keys + (start << (2 + scheme.wide))
        if self.out == NULL:
            return scheme.make(
                keys, cast(Address, scheme), place_of(self.x, scheme.kind, start), count, start
            )
        return scheme.read(
            place_of(self.out, scheme.result_kind, start), cast(Address, scheme), keys, count, 0
        )


@cfunc
def _order_long_row(out: Bytes, x: Bytes, length: int, scheme: Ref[Scheme]) -> int:
    in_place: bool = width_shift(scheme.result_kind) == 2 + scheme.wide
    keys = scratch(0 if in_place else length << (2 + scheme.wide), -1)
    job: _Keying = _Keying.__new__(_Keying)
    job.scheme, job.x, job.keys = scheme, x, out if in_place else keys.data
    run_job(job, length, 1, 64)
    sort_on_threads(job.keys, length, scheme.wide)
    if scheme.mask and scheme.kind == F64:
        spare = scratch(8 * SPARE_KEYS, -1)
        _break_ties(cast(Ints, job.keys), spare.data, length, cast(Floats, x), scheme)
        poll()
    if in_place and scheme.kind != F64 and not scheme.flip and not scheme.mask:
        return 0
    job.out = out
    return run_job(job, length, 1, 64)


@cfunc
def _sort_by_counting(x: Array, start: int, length: int, bounds: Bounds, down: bool) -> Array:
    span = bounds.high - bounds.low + 1
    values = new_list(I32, span)
    count_up(values.data, I32, bounds.low, span)
    values = cast(Array, recast(reversed_along(values, 0) if down else values, x.kind))
    counted = tally(x, start, length, bounds.low, bounds.high)
    return expanded(totals(counted, bounds.high if down else bounds.low, span, 1 - 2 * down), values)


@cfunc
def _grade_by_counting(result: Array, x: Array, start: int, length: int, bounds: Bounds, down: bool) -> int:
    counted = tally(x, start, length, bounds.low, bounds.high)
    place, size = place_of(result.data, result.kind, start), data_bytes(result.kind, 1)
    for index in range(counted.span):
        place = aim(counted, bounds.high - index if down else bounds.low + index, place, size)
    return deal(counted, NULL, result.kind, size)


@cfunc
def _grade_bits(x: Array, down: bool) -> Array:
    result, zeros = new_list(index_kind(x.size - 1), x.size), inverted(x)
    put_indices(result, put_indices(result, 0, x if down else zeros), zeros if down else x)
    return result


@cfunc
def _sort_bits(x: Array, length: int, down: bool) -> Array:
    result = new_like(BIT, x)
    spread(result, 0, x.size, ZERO)
    for start in range(0, x.size, length):
        ones = ones_from(x.data, start, length) + poll()
        spread(result, start if down else start + length - ones, ones, ONE)
    return result


@cfunc
def order_rows(x: Array, length: int, down: bool, grade: bool) -> Array:
    """`x` is flat and not empty. For a grade of floats or of a wide range, `length` is at most 2**32."""
    scheme: Scheme = BLANK
    bounds: Bounds = BLANK
    buffers: Annotated[pointer[u64], 2 * _TINY] = BLANK
    if x.size == length > _TINY and is_ordered(x, 0, length, down):
        return counted(x.rank, x.shape) if grade else x
    if x.kind == BIT and not grade:
        return _sort_bits(x, length, down)
    if x.kind == BIT:
        return _grade_bits(x, down) if x.rank == 1 else order_rows(copied(x, I8), length, down, True)
    if x.size > _TINY:
        x = whole_if_possible(x)
    index_bits: int = bit_length(length - 1) + (length == 1) if grade else 0
    scheme.kind, scheme.result_kind = x.kind, index_kind(length - 1) if grade else x.kind
    scheme.flip, scheme.mask, scheme.low = -cast(int, down), (cast(int, 1) << index_bits) - 1, 0
    scheme.shift = 0 if x.kind == F64 else index_bits
    scheme.wide = element_bits(x.kind) + index_bits + (grade and x.kind >= C8) > 32
    counts: bool = False
    if x.kind != F64 and x.size > _TINY and (grade or length > _TINY):
        # A sample shows most wide ranges, and saves a pass.
        bounds = bounds_of(x, min(x.size, _TINY))
        if bounds.high - bounds.low < (length if not grade else cast(int, 1) << max(16, 32 - index_bits)):
            bounds = bounds_of(x, x.size)
            span = bounds.high - bounds.low + 1
            counts = length > _TINY and span <= (min(length // 2, _MOST_TARGETS) if grade else length // 6)
            if scheme.wide and bit_length(span - 1) + index_bits < 32:
                scheme.wide, scheme.low = False, ~bounds.high if down else bounds.low
    if counts and not grade and x.rank == 1:
        return _sort_by_counting(x, 0, length, bounds, down)
    slot = scheme.wide * FLAT_KINDS
    scheme.make = to_keys[slot + x.kind].run
    scheme.read = (key_indices if grade else _key_values)[slot + scheme.result_kind].run
    result = new_like(scheme.result_kind, x)
    if x.size <= _TINY:
        keys = cast(Bytes, buffers)
        _order_rows(
            result.data,
            x.data,
            1 if x.rank == 1 else x.size // length,
            length,
            cast(Ref[Scheme], address(scheme)),
            keys,
            keys + 8 * _TINY,
        )
    elif counts or length > _SHORT:
        for row in range(x.size // length):
            start = row * length
            if counts and grade:
                _grade_by_counting(result, x, start, length, bounds, down)
            elif counts:
                copy(result, start, _sort_by_counting(x, start, length, bounds, down), 0, length)
            else:
                out = place_of(result.data, result.kind, start)
                _order_long_row(
                    out, place_of(x.data, x.kind, start), length, cast(Ref[Scheme], address(scheme))
                )
    else:
        job: _Rows = _Rows.__new__(_Rows)
        job.scheme, job.out, job.x, job.length = scheme, result.data, x.data, length
        job.batch = max(1, min(BLOCK, x.size) // length)
        room = scratch(16 * job.batch * length * (thread_count() if x.size > length else 1), -1)
        job.buffers = room.data
        run_job(job, x.size // length, 4 * length, 1)
    poll()
    return result
