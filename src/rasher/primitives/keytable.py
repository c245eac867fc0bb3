"""Searches among integer keys. A key is an element of any flat kind, with f64 standing for 64 plain bits.

a small range      a table with a slot for each value, or with a bit if only presence matters
a few thousand     a sparse hash table, with a word for each key and its value
otherwise          a hash table with vector buckets

Lookups run on all threads. So does making a table, once new keys are rare enough to enter afterwards.
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.attempts import Operation, operation
from rasher.fusion.sources import count_up
from rasher.kernels.kinds import ATOM_RIGHT, BIT, BUCKET, F64, FLAT_KINDS, I32
from rasher.primitives.jobs import (
    BLOCK,
    Job,
    bounds_of,
    index_kind,
    integers_for,
    integers_from,
    put_integers,
    run_job,
    scratch,
)
from rasher.primitives.take import cells_from
from rasher.runtime.bits import fill_bits, find_bit
from rasher.runtime.c import (
    BLANK,
    Bytes,
    Entry,
    Ints,
    Words,
    i8,
    i32,
    leading_zeros,
    memcpy,
    u32,
    u64,
    unlikely,
)
from rasher.runtime.memory import out_of_memory
from rasher.runtime.safepoint import poll
from rasher.runtime.table import family
from rasher.values.array import Array, new_like, new_list
from rasher.values.elements import place_of
from rasher.values.storage import put_integer

# A hash table has a bucket for this many keys, so that few spill.
_LOAD: Final[int] = BUCKET // 2
_FIRST_ROOM: Final[int] = 1 << 14
# A table takes this many keys at a time, and turns to threads when fewer than 1 in _RARE are new.
_WAVE: Final[int] = 1 << 18
_RARE: Final[int] = 24
# Up to this many keys, a table with four slots for each stays in the cache.
_FEW_KEYS: Final[int] = 4096
_MULTIPLIER: Final[int] = 0x2545F4914F6CDD1D
_MOST_KEYS: Final[int] = (1 << 31) - 2 * BLOCK

_LESS: Operation = operation("less")
_AT_LEAST: Operation = operation("greater_or_equal")
hash_enters: pointer[Entry] = family("hash_enter")
_finds: pointer[Entry] = family("hash_find")
first_equal: pointer[Entry] = family("first_equal")


@cfunc
@inline
@nogil
def _sparse_slot(words: Words, shift: int, key: u32) -> Words:
    """The word that holds a key above its value, or else the vacant one where it belongs."""
    place: u64 = key * cast(u64, _MULTIPLIER) >> shift
    while unlikely(~words[place] != 0 and words[place] >> 32 != key):
        place = (place + 1) & (~cast(u64, 0) >> shift)
    return words + place


@no_gc
@final
@cclass
class _Table(Job):
    """Maps keys to natural numbers. As a job, it looks up the keys `x` from `first` on."""

    # The hash kernels read these two. There are no buckets if each value from `low` has a slot, or a bit.
    header: Annotated[Ints, 2]
    low: int
    span: int
    # Whether only presence is kept, and if so whether in bytes, which are quicker than bits.
    has_bits: bool
    has_bytes: bool
    # For a sparse table, what leaves a slot's number in a hash; else zero.
    shift: int
    wide: int
    room: Array
    count: int
    x: Array
    first: int
    out: Array
    # What a lookup gives for a key that is absent. In bits, that key gives this one and others its opposite.
    missing: int

    @cfunc
    @nogil
    def keys_from(self, x: Array, start: int, count: int, buffer: pointer[i32]) -> pointer[i32]:
        if self.wide:
            return cast(pointer[i32], x.data + 8 * start)
        return integers_from(x, start, count, buffer)

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        buffer: Annotated[pointer[i32], BLOCK] = BLANK
        found: Annotated[pointer[i32], BLOCK] = BLANK
        slots, low = cast(pointer[u32], self.room.data), self.low
        span: u64 = self.span
        missing: u32 = cast(u32, -1 if self.out.kind == BIT else self.missing)
        for done in range(self.first + start, self.first + start + count, BLOCK):
            length = min(BLOCK, self.first + start + count - done)
            keys, out = self.keys_from(self.x, done, length, buffer), integers_for(self.out, done, found)
            if self.has_bytes:
                for index in range(length):
                    out[index] = cast(pointer[i8], slots)[min(cast(u64, keys[index] - low), span)]
            elif self.has_bits and not self.shift:
                for index in range(length):
                    slot: u64 = min(cast(u64, keys[index] - low), span)
                    out[index] = ((slots[slot >> 5] >> (slot & 31)) & 1) - 1
            elif self.shift:
                words, shift = cast(Words, slots), self.shift
                for index in range(length):
                    out[index] = min(cast(u32, _sparse_slot(words, shift, keys[index])[0]), missing)
            elif self.header[1]:
                _finds[self.wide].run(out, self.header, keys, length, missing)
            else:
                for index in range(length):
                    out[index] = min(slots[min(cast(u64, keys[index] - low), span)], missing)
            if self.out.kind == BIT:
                zero: i32 = 0
                test = _AT_LEAST.first[ATOM_RIGHT * FLAT_KINDS + I32]
                if self.missing:
                    test = _LESS.first[ATOM_RIGHT * FLAT_KINDS + I32]
                test.run(self.out.data + (done >> 3), out, address(zero), length, 0)
            else:
                put_integers(self.out, done, length, out)
        return 0

    @cfunc
    def look_up(self, out: Array, x: Array, first: int, count: int, missing: int) -> Array:
        self.out, self.x, self.first, self.missing = out, x, first, missing
        run_job(self, count, 4, 64)
        return out

    @cfunc
    def make_room(self, keys: int) -> int:
        """Move to a hash table that holds this many."""
        buffer: Annotated[pointer[i32], 2 * BLOCK] = BLANK
        values: Annotated[pointer[i32], BLOCK] = BLANK
        old, buckets, size = self.room, self.header[1], BUCKET * (8 + 4 * self.wide)
        self.header[1] = keys // _LOAD + 1
        self.room = scratch(self.header[1] * size, 255)
        self.header[0] = cast(int, self.room.data)
        count: int = 0
        for bucket in range(buckets):
            stored = old.data + bucket * size
            memcpy(buffer + (count << self.wide), stored, BUCKET * 4 << self.wide)
            memcpy(values + count, stored + size - BUCKET * 4, BUCKET * 4)
            taken: int = 0
            for slot in range(BUCKET):
                taken += values[count + slot] >= 0
            count += taken
            if count > BLOCK - BUCKET or bucket == buckets - 1:
                hash_enters[self.wide].run(values, self.header, buffer, count, -1)
                count = poll()
        return 0

    @cfunc
    def enter(self, x: Array, start: int, count: int, out: pointer[i32], classes: bool) -> int:
        """Enter up to a block of keys, and give their values: classes, or else first indices.

        A table of bits gives instead whether each was new.
        """
        buffer: Annotated[pointer[i32], BLOCK] = BLANK
        keys = self.keys_from(x, start, count, buffer)
        total: int = self.count
        low, slots = self.low, cast(pointer[u32], self.room.data)
        if self.has_bytes:
            for index in range(count):
                absent = cast(pointer[i8], slots) + (keys[index] - low)
                new: int = absent[0] & 1
                out[index], absent[0], total = new, 0, total + new
        elif self.has_bits and not self.shift:
            for index in range(count):
                slot = keys[index] - low
                word: u32 = slots[slot >> 5]
                mask: u32 = cast(u32, 1) << (slot & 31)
                slots[slot >> 5], out[index] = word | mask, word & mask == 0
                total += word & mask == 0
        elif self.shift:
            words, shift, marks = cast(Words, slots), self.shift, self.has_bits
            for index in range(count):
                entry = _sparse_slot(words, shift, keys[index])
                if ~entry[0] == 0:
                    entry[0] = cast(u64, keys[index]) << 32 | (total if classes else start + index)
                    out[index], total = 1 if marks else total, total + 1
                else:
                    out[index] = 0 if marks else cast(i32, entry[0])
        elif self.header[1]:
            if total + count > _MOST_KEYS:
                raise out_of_memory()
            if total + count > (_LOAD + 1) * self.header[1]:
                # While nearly all keys are new, the rest are likely to be.
                growth: int = 16 if 16 * total > 15 * start else 3
                self.make_room(min(growth * total, total + x.size - start, _MOST_KEYS) + count)
            if not classes:
                count_up(cast(Bytes, out), I32, start, count)
            total += hash_enters[self.wide].run(out, self.header, keys, count, total if classes else -1)
        elif classes:
            for index in range(count):
                value: u32 = slots[keys[index] - low]
                slots[keys[index] - low] = out[index] = min(value, cast(u32, total))
                total += value >> 31
        else:
            for index in range(count):
                value = slots[keys[index] - low]
                slots[keys[index] - low] = min(value, cast(u32, start + index))
                total += value >> 31
        self.count = total
        return poll()


@cfunc
def is_small_range(span: int, work: int) -> bool:
    """Whether a slot for each value repays clearing it, and the cache that it takes."""
    return span <= (32 * work if span <= 1 << 16 else 4 * work)


@cfunc
def _table_for(keys: Array, sought: Array | None, bits_suffice: bool) -> _Table:
    lookups: int = 0 if sought is None else sought.size
    table: _Table = _Table.__new__(_Table)
    table.wide = keys.kind == F64
    if not table.wide:
        bounds = bounds_of(keys, keys.size)
        table.low, table.span = bounds.low, bounds.high - bounds.low + 1
        work = keys.size + lookups
        if bits_suffice and table.span <= min(1 << 18, 64 * work):
            table.has_bits, table.has_bytes, table.room = True, True, scratch(table.span + 1, 255)
            return table
        if keys.size <= _FEW_KEYS and table.span > 8 * work:
            table.shift, table.has_bits = leading_zeros(4 * keys.size - 1), bits_suffice
            table.room = scratch(cast(int, 8) << (64 - table.shift), 255)
            return table
        if bits_suffice and is_small_range(table.span // 32, work if table.span >> 21 == 0 else work // 2):
            table.has_bits, table.room = True, scratch(table.span // 8 + 8, 0)
            return table
        if is_small_range(table.span, work):
            table.room = scratch(4 * table.span + 4, 255)
            return table
    table.make_room(
        min(keys.size, 8 * _FIRST_ROOM if lookups or keys.size < 8 * _FIRST_ROOM else _FIRST_ROOM)
    )
    return table


@cfunc
def search_keys(w: Array, x: Array, membership: bool) -> Array:
    """For each key of `x`, its first index in `w`, or whether it has one. Neither is empty."""
    values: Annotated[pointer[i32], BLOCK] = BLANK
    table = _table_for(w, x, membership)
    start: int = 0
    rare: bool = False
    while start < w.size and not 0 < table.count == table.span:
        count, before = min(_WAVE if start else _WAVE // 8, w.size - start), table.count
        if rare:
            wave = cells_from(w, start, count)
            missed = table.look_up(new_list(BIT, count), wave, 0, count, 1)
            place = find_bit(missed.data, 0, count, True)
            while place < count:
                table.enter(w, start + place, 1, values, membership)
                place = find_bit(missed.data, place + 1, count, True)
        else:
            for done in range(start, start + count, BLOCK):
                table.enter(w, done, min(BLOCK, start + count - done), values, membership)
        start, rare = start + count, (table.count - before) * _RARE < count
    result = new_like(BIT if membership else index_kind(w.size), x)
    return table.look_up(result, x, 0, x.size, 0 if membership else w.size)


@cfunc
def classify_both(w: Array, x: Array) -> tuple[object, object]:
    """The class of each key of `w`, and that of each of `x` or else the length of `w`."""
    table = _table_for(w, x, False)
    classes = new_list(I32, w.size)
    for start in range(0, w.size, BLOCK):
        table.enter(w, start, min(BLOCK, w.size - start), cast(pointer[i32], classes.data) + start, True)
    return classes, table.look_up(new_like(I32, x), x, 0, x.size, w.size)


@cfunc
def _enter_block(table: _Table, result: Array, x: Array, start: int, count: int) -> int:
    buffer: Annotated[pointer[i32], BLOCK] = BLANK
    out, classes = integers_for(result, start, buffer), table.count
    table.enter(x, start, count, out, True)
    if result.kind == BIT and table.count - classes in (0, count):
        fill_bits(result.data, start, count, table.count != classes)
        return 0
    if result.kind == BIT and not table.has_bits:
        for index in range(count):
            new: bool = out[index] == classes
            out[index], classes = new, classes + new
    put_integers(result, start, count, out)
    return 0


@cfunc
def _enter_missed(table: _Table, result: Array, x: Array, start: int, end: int) -> int:
    """Enter the keys that a lookup left as ¯1, or as set bits."""
    value: Annotated[pointer[i32], 1] = BLANK
    absent: int = -1
    kind: int = result.kind
    while True:
        if kind == BIT:
            start = find_bit(result.data, start, end, True)
        else:
            start += first_equal[kind].run(
                NULL, address(absent), place_of(result.data, kind, start), end - start, 0
            )
        if start == end:
            return 0
        before = table.count
        table.enter(x, start, 1, value, True)
        put_integer(result.data, kind, start, table.count - before if kind == BIT else value[0])
        start += 1


@cfunc
def classify_keys(x: Array, marks: bool) -> Array:
    """The class of each key in a list that is not empty, or whether it is the first of its class."""
    table = _table_for(x, None, marks)
    most: int = x.size if table.header[1] or table.shift else min(x.size, table.span)
    result = new_list(BIT if marks else min(I32, index_kind(most - 1)), x.size)
    start: int = 0
    rare: bool = False
    while start < x.size:
        count, before = min(_WAVE if start else _WAVE // 8, x.size - start), table.count
        if marks and 0 < table.count == table.span:
            fill_bits(result.data, start, x.size - start, False)
            break
        if 0 < table.count == table.span:
            return table.look_up(result, x, start, x.size - start, -1)
        if rare:
            table.look_up(result, x, start, count, 1 if marks else -1)
            _enter_missed(table, result, x, start, start + count)
        else:
            for done in range(start, start + count, BLOCK):
                _enter_block(table, result, x, done, min(BLOCK, start + count - done))
        start, rare = start + count, (table.count - before) * _RARE < count
    return result
