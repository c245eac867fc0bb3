"""Sorts keys, which are i32 or (if `wide`) i64, with vector partitions and sorting networks."""

from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.primitives.jobs import is_interrupted, scratch
from rasher.runtime.bits import low_mask
from rasher.runtime.c import BLANK, Bytes, Entry, Ints, i32, memcpy, prefetch, u64
from rasher.runtime.safepoint import poll
from rasher.runtime.table import family
from rasher.runtime.threads import Task, run_parts, thread_count
from rasher.values.comparison import mix

# Up to this many keys move back and forth to a spare buffer. More are partitioned in place, by blocks.
SPARE_KEYS: Final[int] = 1 << 14
_PARTITION_BLOCK: Final[int] = 128
# More keys than this are fetched ahead.
_CACHED_KEYS: Final[int] = 1 << 17
# The most keys that a thread sorts between safepoints.
_LARGEST_PIECE: Final[int] = 1 << 22

_networks: pointer[Entry] = family("network")
_partitions: pointer[Entry] = family("partition")


@cfunc
@inline
@nogil
def _key(keys: Bytes, index: int, wide: int) -> int:
    return cast(Ints, keys)[index] if wide else cast(pointer[i32], keys)[index]


@cfunc
@inline
@nogil
def _median(a: int, b: int, c: int) -> int:
    return max(min(a, b), min(max(a, b), c))


@cfunc
@nogil
def _pivot(keys: Bytes, count: int, wide: int) -> int:
    """The median of a sample, whose places vary with the address so that no pattern always defeats it."""
    sample: Annotated[Ints, 128] = BLANK
    state = cast(u64, keys) + count
    if count < 2048:
        step = count // 9
        keys += ((mix(0, state) >> 32) * step >> 32) << (2 + wide)
        for index in range(3):
            first = index * step
            sample[index] = _median(
                _key(keys, first, wide),
                _key(keys, first + 3 * step, wide),
                _key(keys, first + 6 * step, wide),
            )
        return _median(sample[0], sample[1], sample[2])
    size: int = min(_capacity[1], 16 if count < SPARE_KEYS else 128)
    step = count // size
    for index in range(size):
        state = mix(state, index)
        sample[index] = _key(keys, index * step + ((state >> 32) * step >> 32), wide)
    _networks[1].run(sample, NULL, sample, size, 1)
    return sample[size // 2]


@cfunc
@inline
@nogil
def _is_largest(key: int, wide: int) -> bool:
    return key == cast(int, low_mask(31 + 32 * wide))


@cfunc
@nogil
def _sort_between(keys: Bytes, other: Bytes, home: Bytes, count: int, wide: int) -> None:
    """Leave the sorted keys at `home`, which is one of the two buffers."""
    shift = 2 + wide
    while count > _capacity[wide]:
        pivot = _pivot(keys, count, wide)
        low = _partitions[wide].run(other, other + (count << shift), keys, count, pivot)
        if low:
            _sort_between(other, keys, home, low, wide)
            keys, other = other, keys
        else:
            # The pivot is the least key, so those equal to it are set aside.
            low = count
            if not _is_largest(pivot, wide):
                low = _partitions[wide].run(keys, keys + (count << shift), other, count, pivot + 1)
            if keys != home:
                memcpy(home, keys, low << shift)
        keys, other, home, count = (
            keys + (low << shift),
            other + (low << shift),
            home + (low << shift),
            count - low,
        )
    if count:
        _networks[wide].run(home, NULL, keys, count, 1)


@cfunc
@nogil
def _partition_in_place(keys: Bytes, spare: Bytes, count: int, pivot: int, wide: int) -> int:
    """Taking out two blocks at each end makes room. Each later block comes from the end that has less."""
    shift = 2 + wide
    size = cast(int, _PARTITION_BLOCK) << shift
    low, high = keys, keys + (count << shift)
    start, end = low + 2 * size, high - 2 * size
    memcpy(spare, low, 2 * size)
    memcpy(spare + 2 * size, end, 2 * size)
    while end - start >= size and not is_interrupted():
        from_start: bool = start - low <= high - end
        block: Bytes = start if from_start else end - size
        start, end = start + (size if from_start else 0), end - (0 if from_start else size)
        for line in range(0, size if count > _CACHED_KEYS else 0, 64):
            prefetch(block + (line + (4 * size if from_start else -4 * size)))
        below = _partitions[wide].run(low, high, block, _PARTITION_BLOCK, pivot) << shift
        low, high = low + below, high - (size - below)
    if end - start >= size:
        return count
    memcpy(spare + 4 * size, start, end - start)
    return ((low - keys) >> shift) + _partitions[wide].run(low, high, spare, (high - low) >> shift, pivot)


@cfunc
@nogil
def _split(keys: Bytes, spare: Bytes, count: int, wide: int, sizes: Ints) -> None:
    """Give the numbers of keys at the start and at the end that are left to sort, each by itself."""
    pivot = _pivot(keys, count, wide)
    low = sizes[0] = _partition_in_place(keys, spare, count, pivot, wide)
    if low == 0:
        low = count if _is_largest(pivot, wide) else _partition_in_place(keys, spare, count, pivot + 1, wide)
    sizes[1] = count - low


@cfunc
@nogil
def sort_keys(keys: Bytes, spare: Bytes, count: int, wide: int) -> None:
    """`spare` has room for as many keys, or for SPARE_KEYS. Ctrl-C can leave them unsorted."""
    sizes: Annotated[Ints, 2] = BLANK
    while count > SPARE_KEYS >> wide:
        _split(keys, spare, count, wide, sizes)
        if is_interrupted():
            return
        sort_keys(keys, spare, sizes[0], wide)
        keys, count = keys + ((count - sizes[1]) << (2 + wide)), sizes[1]
    _sort_between(keys, spare, keys, count, wide)


@cfunc
@nogil
def sort_rows(keys: Bytes, spare: Bytes, rows: int, length: int, wide: int) -> None:
    if _networks[wide].run(keys, NULL, keys, length, rows):
        for row in range(rows):
            sort_keys(keys + (row * length << (2 + wide)), spare, length, wide)


@no_gc
@final
@cclass
class _Round(Task):
    """Sorts each short piece and splits each long one. A piece is four words: start, count, and two sizes."""

    keys: Bytes
    wide: int
    short: int
    spare: Bytes
    pieces: Ints

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        piece = self.pieces + 4 * part
        keys, spare = self.keys + (piece[0] << (2 + self.wide)), self.spare + worker * 8 * SPARE_KEYS
        piece[2] = piece[3] = 0
        if piece[1] <= self.short:
            sort_keys(keys, spare, piece[1], self.wide)
        else:
            _split(keys, spare, piece[1], self.wide, piece + 2)
        return 0


@cfunc
def sort_on_threads(keys: Bytes, count: int, wide: int) -> int:
    if count <= 2 * SPARE_KEYS:
        spare = scratch(8 * min(count, SPARE_KEYS), -1)
        sort_keys(keys, spare.data, count, wide)
        return poll()
    spare, pieces = scratch(8 * SPARE_KEYS * thread_count(), -1), scratch(32, 0)
    task: _Round = _Round.__new__(_Round)
    task.keys, task.wide, task.spare = keys, wide, spare.data
    task.short = max(SPARE_KEYS, min(count // (8 * thread_count()), _LARGEST_PIECE))
    cast(Ints, pieces.data)[1] = count
    waiting: int = 1
    while waiting:
        task.pieces = cast(Ints, pieces.data)
        run_parts(task, waiting)
        poll()
        following = scratch(64 * waiting, -1)
        out: Ints = cast(Ints, following.data)
        for index in range(2 * waiting):
            piece = task.pieces + 4 * (index >> 1)
            out[1] = piece[2 + (index & 1)]
            out[0] = piece[0] + (piece[1] - out[1]) * (index & 1)
            out += 4 * (out[1] > 1)
        pieces, waiting = following, (out - cast(Ints, following.data)) // 4
    return 0


# The most keys of each width that one network sorts.
_capacity: Annotated[Ints, 2] = BLANK
_capacity[0] = _networks[0].run(NULL, NULL, NULL, SPARE_KEYS, 0)
_capacity[1] = _networks[1].run(NULL, NULL, NULL, SPARE_KEYS, 0)
