"""Runs flat arrays of one kind and cell shape together, as Join and Merge mostly do."""

from typing import Final

from cython import address, cast, cclass, cfunc, final, inline, no_gc, nogil

from rasher.kernels.kinds import BIT
from rasher.primitives.jobs import Job, is_interrupted, run_in_steps, scratch
from rasher.primitives.short import kind_in, length_in, major_size
from rasher.runtime.c import Address, Bytes, Ints, Word, Words, likely, memcpy, prefetch
from rasher.runtime.memory import class_bytes
from rasher.runtime.safepoint import poll
from rasher.runtime.split import THREADED
from rasher.values.array import HEADER_BYTES, MAX_SIZE, OWNED, Array, is_array, same_lengths
from rasher.values.elements import copy, move_bytes, new_from
from rasher.values.storage import BOXED, width_shift
from rasher.values.words import at

# A list's block has room for this many bytes if it has any, so a short one is copied in one move.
_MOVED: Final[int] = 32
# How many parts ahead one is fetched.
_AHEAD: Final[int] = 16
# The parts that a thread takes at a time. With fewer than _STEPS times as many, one thread takes all.
_STEP: Final[int] = 4096
_STEPS: Final[int] = 8


@cfunc
@inline
@nogil
def _total_length(first: Word, parts: Words, count: int, may_differ: bool) -> int:
    """¯1 unless all are like `first`."""
    total: int = 0
    kind, rank, shape = kind_in(first), cast(Array, at(first)).rank, cast(Array, at(first)).shape
    for index in range(count):
        word = parts[index]
        prefetch(at(parts[min(index + _AHEAD, count - 1)]))
        if not is_array(word) or cast(Array, at(word)).rank != rank:
            return -1
        own = cast(Array, at(word)).shape
        if (kind_in(word) != kind and own[0]) or (not may_differ and own[0] != shape[0]):
            return -1
        if rank > 1 and not same_lengths(own + 1, shape + 1, rank - 1):
            return -1
        total = min(total + own[0], MAX_SIZE)
    return total


@cfunc
@inline
@nogil
def _copy_part(out: Bytes, end: Bytes, word: Word, shift: int) -> Bytes:
    """Nothing is written from `end` on. Gives the place after the part."""
    size = cast(Array, at(word)).size << shift
    is_whole: bool = cast(Array, at(word)).rank == 1 and cast(Array, at(word)).storage == OWNED
    if likely(0 < size <= _MOVED and end - out >= _MOVED and is_whole):
        memcpy(out, cast(Array, at(word)).data, _MOVED)
    else:
        move_bytes(out, cast(Array, at(word)).data, size)
    return out + size


@no_gc
@final
@cclass
class _Gathering(Job):
    """Two passes: the first finds each step's total length, from which the second knows where it starts."""

    parts: Words
    may_differ: bool
    starts: Ints
    out: Array | None

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        parts, starts = self.parts + start, self.starts + start // _STEP
        if self.out is None:
            starts[1] = _total_length(self.parts[0], parts, count, self.may_differ)
            return starts[1] < 0
        shift = width_shift(self.out.kind)
        size = major_size(self.parts[0]) << shift
        out, end = self.out.data + starts[0] * size, self.out.data + starts[1] * size
        for index in range(count):
            prefetch(cast(Bytes, at(parts[min(index + _AHEAD, count - 1)])) + HEADER_BYTES)
            out = _copy_part(out, end, parts[index], shift)
            if is_interrupted():
                return -1
        return 0


@cfunc
@inline
def _room_for(first: Word, frame: Array | None, total: int) -> Array:
    if frame is None:
        return new_from(cast(Array, at(first)), 1, address(total), 1)
    return new_from(cast(Array, at(first)), frame.rank, frame.shape, 0)


@cfunc
def _on_threads(parts: Words, count: int, frame: Array | None) -> Array | None:
    job: _Gathering = _Gathering.__new__(_Gathering)
    steps = (count + _STEP - 1) // _STEP
    room = scratch(8 * steps + 8, 0)
    job.parts, job.may_differ, job.starts = parts, frame is None, cast(Ints, room.data)
    if run_in_steps(job, count, _STEP):
        return None
    for step in range(steps):
        job.starts[step + 1] = min(job.starts[step + 1] + job.starts[step], MAX_SIZE)
    if job.starts[steps] == 0:
        return None
    job.out = _room_for(parts[0], frame, job.starts[steps])
    run_in_steps(job, count, _STEP)
    return job.out


@cfunc
def run_alike_together(parts: Words, count: int, frame: Array | None) -> Array | None:
    """Join the parts, or merge them under the shape of `frame`. None unless they are alike, and not bits."""
    first: Word = parts[0]
    if length_in(first) < 0 or not BIT < kind_in(first) < BOXED:
        return None
    if count >= _STEPS * _STEP:
        return _on_threads(parts, count, frame)
    total = _total_length(first, parts, count, frame is None)
    if total <= 0:
        return None
    result, shift = _room_for(first, frame, total), width_shift(kind_in(first))
    out, end = result.data, cast(Bytes, cast(Address, result)) + class_bytes(result.block)
    for index in range(count):
        word = parts[index]
        prefetch(cast(Bytes, at(parts[min(index + _AHEAD, count - 1)])) + HEADER_BYTES)
        if likely(cast(Array, at(word)).size < THREADED):
            out = _copy_part(out, end, word, shift) + poll()
        else:
            copy(result, (out - result.data) >> shift, cast(Array, at(word)), 0, cast(Array, at(word)).size)
            out += cast(Array, at(word)).size << shift
    return result
