"""Occurrence Count of so many distinct keys that one hash table would be far larger than the caches.

The keys are dealt into piles by their hashes. Each pile is then searched by itself, on any thread.
"""

from typing import Annotated, Final

from cython import cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.kernels.kinds import BUCKET, F64, I16, I32
from rasher.primitives.jobs import BLOCK, Job, bounds_of, run_in_steps, run_job, scratch
from rasher.primitives.keytable import classify_keys, hash_enters, is_small_range
from rasher.primitives.replicate import ones_in
from rasher.primitives.scatter import scatter
from rasher.primitives.select import select_cells
from rasher.primitives.take import cells_from
from rasher.primitives.tally import aim, numbered, tally
from rasher.runtime.c import BLANK, Bytes, Ints, Words, i32, memset, u16, u32, u64
from rasher.runtime.threads import thread_count
from rasher.values.array import Array, new_like, new_list
from rasher.values.comparison import mix
from rasher.values.elements import narrowest, place_of
from rasher.values.storage import element_bits

# Keys in a pile, whose table fits the L2 cache; and the most piles that are quick to deal into.
_PILE: Final[int] = 1 << 14
_MOST_PILES: Final[int] = 1 << 10
_FEWEST_PILES: Final[int] = 32
# With fewer keys, one table stays in the cache.
_MANY: Final[int] = 1 << 17
# The first sixteenth of the keys, up to this many, must nearly all differ.
_SAMPLE: Final[int] = 1 << 17


@no_gc
@final
@cclass
class _Hashing(Job):
    keys: Array
    out: pointer[u16]
    piles: u64

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        data, out, piles = self.keys.data, self.out, self.piles
        wide: bool = self.keys.kind == F64
        for index in range(start, start + count):
            key: u64 = cast(Words, data)[index] if wide else cast(pointer[u32], data)[index]
            out[index] = (mix(0, key) >> 32) * piles >> 32
        return 0


@no_gc
@final
@cclass
class _Counting(Job):
    """An item is a pile. A thread's room holds a count for each key, and then a hash table."""

    keys: Array
    out: pointer[i32]
    starts: Ints
    room: Array
    room_bytes: int

    @cfunc
    @nogil
    def cover(self, pile: int, count: int, worker: int) -> int:
        header: Annotated[Ints, 2] = BLANK
        start, end = self.starts[pile], self.starts[pile + 1]
        wide: int = self.keys.kind == F64
        seen = cast(pointer[i32], self.room.data + worker * self.room_bytes)
        header[0], header[1] = (
            cast(int, seen + ((end - start + 15) & -16)),
            (end - start) // (BUCKET // 2) + 1,
        )
        memset(seen, 0, 4 * (end - start))
        memset(cast(Bytes, header[0]), 255, header[1] * BUCKET * (8 + 4 * wide))
        classes: int = 0
        for done in range(start, end, BLOCK):
            out, length = self.out + done, min(BLOCK, end - done)
            classes += hash_enters[wide].run(
                out, header, place_of(self.keys.data, self.keys.kind, done), length, classes
            )
            for index in range(length):
                place = seen + out[index]
                out[index], place[0] = place[0], place[0] + 1
        return 0


@cfunc
def _mostly_differ(keys: Array, marks: bool) -> bool:
    sample = cells_from(keys, 0, min(_SAMPLE, keys.size // 16))
    if keys.kind != F64:
        bounds = bounds_of(sample, sample.size)
        if is_small_range((bounds.high - bounds.low) // (8 if marks else 1), keys.size):
            return False
    firsts = classify_keys(sample, True)
    return 32 * ones_in(firsts.data, sample.size) > 31 * sample.size


@cfunc
def partitioned_occurrences(keys: Array, marks: bool) -> Array | None:
    """For keys as in `keytable`. None unless there are very many that differ.

    Where only `marks` of the firsts are wanted, a table of bits is quicker for a wider range.
    """
    starts: Annotated[Ints, _MOST_PILES + 1] = BLANK
    if not _MANY <= keys.size < 1 << 31 or element_bits(keys.kind) < 32 or not _mostly_differ(keys, marks):
        return None
    piles, chosen = min(_MOST_PILES, max(_FEWEST_PILES, keys.size // _PILE)), new_list(I16, keys.size)
    hashing: _Hashing = _Hashing.__new__(_Hashing)
    hashing.keys, hashing.out, hashing.piles = keys, cast(pointer[u16], chosen.data), piles
    run_job(hashing, keys.size, 1, 64)
    counted = tally(chosen, 0, keys.size, 0, piles - 1)
    starts[0] = 0
    largest: int = 0
    for pile in range(piles):
        starts[pile + 1] = cast(int, aim(counted, pile, cast(Bytes, starts[pile]), 1))
        largest = max(largest, starts[pile + 1] - starts[pile])
    if largest > keys.size // 16:
        return None
    places = numbered(counted)
    job: _Counting = _Counting.__new__(_Counting)
    job.keys, job.starts, job.room_bytes = new_like(keys.kind, keys), starts, (28 * largest + 256) & -64
    scatter(job.keys, places, keys.data, True)
    counts: Array = new_like(I32, keys) if keys.kind == F64 else job.keys
    job.out, job.room = cast(pointer[i32], counts.data), scratch(job.room_bytes * thread_count(), -1)
    run_in_steps(job, piles, 1)
    counts.kind = I32
    return select_cells(places, narrowest(counts), 1)
