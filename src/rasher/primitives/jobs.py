"""What the fast paths share: work in ranges on all threads, scratch memory, and integers read in blocks."""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.attempts import Operation, operation
from rasher.kernels.kinds import ATOM_RIGHT, BIT, C32, F64, FLAT_KINDS, I8, I32
from rasher.runtime.bits import find_bit
from rasher.runtime.c import BLANK, Bytes, Entry, Kernel, Struct, Word, i8, i32, leading_zeros, memset
from rasher.runtime.safepoint import attend, window
from rasher.runtime.split import PART, THREADED, run_kernel
from rasher.runtime.table import family
from rasher.runtime.threads import MAX_THREADS, Task, run_parts, thread_count
from rasher.values.array import Array, new_like, new_list
from rasher.values.elements import convert, flattened, place_of, recast, spread
from rasher.values.storage import BOXED, integer_in, integer_kind
from rasher.values.words import number

# Elements that a scalar loop takes at a time. They are converted to i32, so that it is compiled only once.
BLOCK: Final[int] = 1024
# The weight, in a job, of a look at one of the arrays in a nested one.
HEADER_WEIGHT: Final[int] = 4

_NOT_EQUALS: Operation = operation("not_equals")
_not: pointer[Entry] = family("not")
_unpack_rows: Kernel = family("unpack_rows")[0].run
_bounds: pointer[Entry] = family("bounds")


@no_gc
@cclass
class Job(Task):
    """Work on numbered items, in ranges that may run at once."""

    items: int
    step: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        return 0

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        return self.cover(part * self.step, min(self.step, self.items - part * self.step), worker)


@cfunc
def run_in_steps(job: Job, items: int, step: int) -> int:
    job.items, job.step = items, step
    outcome = run_parts(job, (items + step - 1) // step)
    return attend() if outcome < 0 else outcome


@cfunc
def run_job(job: Job, items: int, weight: int, multiple: int) -> int:
    """An item costs as much as `weight` simple elements. Ranges start on multiples of a power of two."""
    if items * weight < THREADED:
        outcome: int = job.cover(0, items, 0) if items else 0
        return attend() if outcome < 0 else outcome
    return run_in_steps(job, items, (PART // weight + multiple) & -multiple)


@cfunc
@inline
@nogil
def is_interrupted() -> bool:
    """A long range asks this now and then, and if so returns -1."""
    return window.interrupted != 0


@cfunc
def scratch(size: int, byte: int) -> Array:
    """An array that holds `size` bytes, set to `byte` unless that is negative."""
    result = new_list(I8, size)
    if byte >= 0 and size < 8 * THREADED:
        memset(result.data, byte, size)
    elif byte >= 0:
        spread(result, 0, size, number(cast(i8, byte)))
    return result


@cfunc
@inline
@nogil
def index_kind(highest: int) -> int:
    return max(I8, integer_kind(0, highest))


@cfunc
@inline
@nogil
def bit_length(value: int) -> int:
    return 64 - leading_zeros(value) if value else 0


@cfunc
@nogil
def integers_from(x: Array, start: int, count: int, buffer: pointer[i32]) -> pointer[i32]:
    """Up to a block of integers or code points. For bits, `start` is a multiple of 8."""
    source = place_of(x.data, x.kind, start)
    if x.kind == I32 or x.kind == C32:
        return cast(pointer[i32], source)
    convert(cast(Bytes, buffer), I32, source, x.kind, count)
    return buffer


@cfunc
@inline
@nogil
def integers_for(result: Array, start: int, buffer: pointer[i32]) -> pointer[i32]:
    """Where to write a block of integers, which `put_integers` then stores."""
    return cast(pointer[i32], result.data) + start if result.kind == I32 else buffer


@cfunc
@inline
@nogil
def put_integers(result: Array, start: int, count: int, values: pointer[i32]) -> None:
    if result.kind != I32:
        convert(place_of(result.data, result.kind, start), result.kind, cast(Bytes, values), I32, count)


class Bounds(Struct):
    low: int
    high: int


@no_gc
@final
@cclass
class _Bounding(Job):
    x: Array
    found: Annotated[pointer[Bounds], MAX_THREADS]

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        kind: int = self.x.kind
        return _bounds[kind].run(self.found + worker, NULL, place_of(self.x.data, kind, start), count, 0)


@cfunc
def bounds_of(x: Array, count: int) -> Bounds:
    """The least and greatest of the first `count` integers or code points, of which there is one at least."""
    found: Bounds = BLANK
    found.low = found.high = integer_in(x.data, x.kind, 0)
    if x.kind == BIT:
        if find_bit(x.data, 0, count, not found.low) < count:
            found.low, found.high = 0, 1
    elif count < 4 * THREADED:
        _bounds[x.kind].run(address(found), NULL, x.data, count, 0)
    else:
        job: _Bounding = _Bounding.__new__(_Bounding)
        job.x = x
        for worker in range(thread_count()):
            job.found[worker] = found
        run_in_steps(job, count, 4 * PART)
        for worker in range(thread_count()):
            found.low, found.high = (
                min(found.low, job.found[worker].low),
                max(found.high, job.found[worker].high),
            )
    return found


@cfunc
def whole_if_possible(x: Array) -> Array:
    """Boxed atoms as a flat array, and f64 as i32, where they allow it."""
    if x.kind == BOXED:
        return flattened(x)
    whole: Array | None = recast(x, I32) if x.kind == F64 else None
    return x if whole is None else whole


@cfunc
def inverted(x: Array) -> Array:
    result = new_like(BIT, x)
    _not[0].run(result.data, NULL, x.data, x.size, 0)
    return result


@cfunc
def as_bits(x: Array) -> Array:
    """Bits that were widened to bytes for a kernel, packed again."""
    result = new_like(BIT, x)
    zero: Word = 0
    kernel = _NOT_EQUALS.first[ATOM_RIGHT * FLAT_KINDS + I8].run
    run_kernel(kernel, result.data, 1, x.data, 8, address(zero), 0, x.size, 0)
    return result


@cfunc
def rows_as_bytes(x: Array, count: int, size: int) -> Array:
    """A byte for each of some rows of up to 8 bits."""
    result = new_list(I8, count)
    run_kernel(_unpack_rows, result.data, 8, NULL, 0, x.data, size, count, size)
    return result
