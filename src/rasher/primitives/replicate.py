"""Indices, its inverse, and Replicate.

a boolean 𝕨        a compress kernel, on all threads once each part's ones are counted
one small count    a byte permutation
other counts       a vector of each element, written over the end of the last
cells              the indices, then Select
"""

from typing import Annotated

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.attempts import ADD, MAXIMUM
from rasher.fusion.mapping import fold_flat
from rasher.fusion.sources import count_up, stretched, written
from rasher.kernels.kinds import BIT, F64, FLAT_KINDS, FOLD, I8, I32
from rasher.primitives.arguments import as_list, is_nested, natural, with_axis
from rasher.primitives.jobs import (
    BLOCK,
    Bounds,
    Job,
    as_bits,
    bounds_of,
    index_kind,
    integers_from,
    run_in_steps,
    scratch,
    whole_if_possible,
)
from rasher.primitives.properties import list_of_integers
from rasher.primitives.reshape import repeat_to
from rasher.primitives.select import select_axes, select_cells
from rasher.primitives.short import (
    MODERATE,
    SHORT,
    bits_in,
    cells_at,
    is_short,
    kind_in,
    length_in,
    list_size,
    short_list,
    small_integer,
)
from rasher.primitives.strided import permuted
from rasher.primitives.tally import tally, total_of, totals
from rasher.runtime.bits import low_mask, read_bits
from rasher.runtime.c import (
    BLANK,
    Bytes,
    Entry,
    Floats,
    Ints,
    Kernel,
    Ref,
    Word,
    count_ones,
    i32,
    trailing_zeros,
    u64,
)
from rasher.runtime.errors import Refusal
from rasher.runtime.memory import out_of_memory
from rasher.runtime.permutations import Permutation, plan_bit_permutation
from rasher.runtime.safepoint import poll
from rasher.runtime.split import PART, STREAM_BUFFER, STREAMED, THREADED, stream
from rasher.runtime.table import family
from rasher.runtime.threads import Task, run_parts
from rasher.values.array import MAX_SIZE, Array, element, integer_at, is_array, item, new_list, put, wrap
from rasher.values.elements import (
    convert,
    copied,
    narrowest,
    place_of,
    recast,
    spread,
    to_array,
)
from rasher.values.function import add_shortcut, define
from rasher.values.storage import BOXED, element_bits, integer_in, put_integer, width_shift
from rasher.values.words import NOTHING, UNSET, ZERO, at, lend, number

_compressions: pointer[Entry] = family("compress")
_expansions: pointer[Entry] = family("expand")
_index_lists: pointer[Entry] = family("indices")


@cfunc
@nogil
def ones_in(bits: Bytes, count: int) -> int:
    total: float = 0
    if 0 < count <= 64:
        return count_ones(read_bits(bits, 0, count))
    ADD.first[FOLD * FLAT_KINDS + BIT].run(address(total), NULL, bits, count, 0)
    return cast(int, total)


@cfunc
def ones_before_parts(mask: Array) -> Array:
    """Room that holds, as C integers, the ones before each part of some bits, and then their total."""
    parts = (mask.size + PART - 1) // PART
    room = new_list(F64, parts + 1)
    starts = cast(Ints, room.data)
    starts[0] = 0
    for part in range(parts):
        starts[part + 1] = starts[part] + ones_in(
            mask.data + part * (PART // 8), min(PART, mask.size - part * PART)
        )
    return room


@no_gc
@final
@cclass
class _Compressing(Task):
    kernel: Kernel
    mask: Array
    # None for Indices.
    x: Array | None
    out: Array
    starts: Ints

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        buffer: Annotated[pointer[u64], STREAM_BUFFER] = BLANK
        start = part * PART
        source = cast(Bytes, address(start)) if self.x is None else place_of(self.x.data, self.x.kind, start)
        out = place_of(self.out.data, self.out.kind, self.starts[part])
        bits, length, shift = (
            self.mask.data + start // 8,
            min(PART, self.mask.size - start),
            width_shift(self.out.kind),
        )
        if self.out.size << shift < STREAMED:
            return self.kernel(out, bits, source, length, self.starts[part + 1] - self.starts[part])
        while length > 0:
            step = min(length, 8 * STREAM_BUFFER >> shift)
            count = ones_in(bits, step)
            self.kernel(buffer, bits, source, step, count)
            stream(out, buffer, count << shift)
            out, bits, length, start = out + (count << shift), bits + step // 8, length - step, start + step
            source += 0 if self.x is None else step << shift
        return 0


@cfunc
def _compress(mask: Array, x: Array | None) -> Array:
    """The elements of a flat list that bits choose, or with no list their indices."""
    kind: int = index_kind(mask.size - 1) if x is None else x.kind
    if mask.size < THREADED or kind == BIT:
        result = new_list(kind, ones_in(mask.data, mask.size))
        _compress_at_once(result, 0, mask, x, result.size)
        return result
    starts = ones_before_parts(mask)
    result = new_list(kind, cast(Ints, starts.data)[starts.size - 1])
    _compress_in_parts(result, mask, x, starts)
    return result


@cfunc
@inline
def _compress_at_once(result: Array, place: int, mask: Array, x: Array | None, count: int) -> int:
    origin: int = 0
    kernel = _index_lists[result.kind].run if x is None else _compressions[result.kind].run
    source = cast(Bytes, address(origin)) if x is None else x.data
    return kernel(place_of(result.data, result.kind, place), mask.data, source, mask.size, count)


@cfunc
def _compress_in_parts(result: Array, mask: Array, x: Array | None, starts: Array) -> int:
    task: _Compressing = _Compressing.__new__(_Compressing)
    task.kernel = _index_lists[result.kind].run if x is None else _compressions[result.kind].run
    task.mask, task.x, task.starts, task.out = mask, x, cast(Ints, starts.data), result
    return run_parts(task, starts.size - 1)


@cfunc
def put_indices(result: Array, place: int, mask: Array) -> int:
    """Write the indices of some bits from a place in a list. Gives the place after them."""
    if mask.size < THREADED:
        count = ones_in(mask.data, mask.size)
        _compress_at_once(result, place, mask, None, count)
        return place + count
    starts = ones_before_parts(mask)
    for part in range(starts.size):
        cast(Ints, starts.data)[part] += place
    _compress_in_parts(result, mask, None, starts)
    return cast(Ints, starts.data)[starts.size - 1]


@cfunc
def naturals(x: Array, name: str) -> Array:
    """A list of natural numbers in a flat kind, which is BIT if they allow it."""
    if x.kind == BIT or x.size == 0:
        return x if x.kind == BIT else new_list(BIT, 0)
    counts = whole_if_possible(x)
    if counts.kind >= F64:
        for index in range(x.size):
            natural(element(x, index), "each element of " + name)
        return counts
    bounds = bounds_of(counts, counts.size)
    if bounds.low < 0:
        raise Refusal(f"each element of {name} must not be negative")
    return cast(Array, recast(counts, BIT)) if bounds.high <= 1 else counts


@no_gc
@final
@cclass
class _Expanding(Job):
    counts: Array
    # None for Indices.
    x: Array | None
    out: Array | None
    # Until there is a result, each part's total follows its start.
    starts: Floats

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        buffer: Annotated[pointer[i32], BLOCK] = BLANK
        indices: Annotated[pointer[u64], BLOCK] = BLANK
        starts, kind = self.starts + start // self.step, self.counts.kind
        if self.out is None:
            counts = place_of(self.counts.data, kind, start)
            return ADD.first[FOLD * FLAT_KINDS + kind].run(starts + 1, NULL, counts, count, 0)
        written, kind = cast(int, starts[0]), self.out.kind
        for done in range(start, start + count, BLOCK):
            length = min(BLOCK, start + count - done)
            source: Bytes = cast(Bytes, indices) if self.x is None else place_of(self.x.data, kind, done)
            if self.x is None:
                count_up(source, kind, done, length)
            out, room = place_of(self.out.data, kind, written), cast(int, starts[1]) - written
            written += _expansions[kind].run(
                out, integers_from(self.counts, done, length, buffer), source, length, room
            )
        return 0


@cfunc
def expanded(counts: Array, x: Array | None) -> Array:
    """Replicate a flat list that is not bits, or with no list its indices, by counts that are not bits."""
    parts = (counts.size + PART - 1) // PART
    starts = scratch(8 * parts + 8, 0)
    job: _Expanding = _Expanding.__new__(_Expanding)
    job.counts, job.x, job.starts = counts, x, cast(Floats, starts.data)
    run_in_steps(job, counts.size, PART)
    for part in range(parts):
        job.starts[part + 1] += job.starts[part]
    if job.starts[parts] > MAX_SIZE:
        raise out_of_memory()
    job.out = result = new_list(
        index_kind(counts.size - 1) if x is None else x.kind, cast(int, job.starts[parts])
    )
    if counts.kind != F64 and result.size < 256 * counts.size:
        run_in_steps(job, counts.size, PART)
        return result
    done: int = 0
    for index in range(counts.size):
        spread(result, done, integer_at(counts, index), number(index) if x is None else element(x, index))
        done += integer_at(counts, index) + poll()
    return result


@cfunc
def indices_of(counts: Array) -> Array:
    """Indices, of counts that `naturals` has passed."""
    return _compress(counts, None) if counts.kind == BIT else expanded(counts, None)


@cfunc
def indices(x: object) -> object:
    return indices_of(naturals(as_list(x, "𝕩"), "𝕩"))


@cfunc
def undo_indices(x: object) -> object:
    counts: Annotated[Ints, 2] = BLANK
    values = whole_if_possible(as_list(x, "𝕩"))
    if values.size == 0 or values.kind == BIT:
        counts[1] = ones_in(values.data, values.size)
        counts[0] = values.size - counts[1]
        return list_of_integers(counts, 2 if counts[1] else min(1, values.size))
    if values.kind >= F64:
        naturals(values, "𝕩")
        return _count_sparse(values, cast(int, fold_flat(MAXIMUM, lend(values), 0)))
    # For a long list of a narrow kind, counting every value is quicker than finding the range.
    reach: int = cast(int, 1) << (element_bits(values.kind) - 1)
    bounds: Bounds = BLANK
    bounds.low, bounds.high = -reach, reach - 1
    if values.size < 256 * reach:
        bounds = bounds_of(values, values.size)
    if bounds.low < 0 and values.size < 256 * reach:
        naturals(values, "𝕩")
    if bounds.high > 2 * values.size or values.size <= SHORT:
        return _count_sparse(values, bounds.high)
    counted = tally(values, 0, values.size, min(0, bounds.low), bounds.high)
    for key in range(bounds.low, 0):
        if total_of(counted, key):
            naturals(values, "𝕩")
    while total_of(counted, bounds.high) == 0:
        bounds.high -= 1
    return narrowest(totals(counted, 0, bounds.high + 1, 1))


@cfunc
def _count_sparse(values: Array, highest: int) -> Array:
    """The inverse of Indices, where most counts are zero."""
    result = new_list(index_kind(values.size), highest + 1)
    spread(result, 0, result.size, ZERO)
    for index in range(values.size):
        value = integer_at(values, index) + poll()
        put_integer(result.data, result.kind, value, integer_at(result, value) + 1)
    return result


@cfunc
def counts_for(w: Array, length: int) -> Array:
    """The count for each of `length` cells."""
    if w.rank > 1:
        raise Refusal("the counts must have rank 0 or 1")
    if w.rank == 0:
        natural(element(w, 0), "𝕨")
        return naturals(repeat_to(w, 1, address(length)), "𝕨")
    if w.size != length:
        raise Refusal("there must be one count for each cell of 𝕩")
    return naturals(w, "𝕨")


@cfunc
def replicate(w: object, x: object) -> object:
    counts = to_array(w)
    if counts.rank == 1 and counts.size == 0:
        return to_array(x)
    array = with_axis(x, "𝕩")
    if is_nested(counts):
        if counts.rank > 1 or counts.size > array.rank:
            raise Refusal("a nested 𝕨 must be a list with no more elements than 𝕩 has axes")
        lists = new_list(BOXED, counts.size)
        for axis in range(counts.size):
            put(lists, axis, wrap(indices_of(counts_for(to_array(item(counts, axis)), array.shape[axis]))))
        return select_axes(lists, array)
    if counts.rank == 0 and array.rank == 1 and array.kind != BOXED:
        return _stretch(natural(element(counts, 0), "𝕨"), array)
    counts = counts_for(counts, array.shape[0])
    if array.rank > 1 or array.kind == BOXED:
        return select_cells(indices_of(counts), array, 1)
    if array.kind == BIT and (counts.kind != BIT or _compressions[BIT].run == NULL):
        return as_bits(cast(Array, replicate(counts, copied(array, I8))))
    return _compress(counts, array) if counts.kind == BIT else expanded(counts, array)


@cfunc
def _stretch(times: int, x: Array) -> Array:
    places: Annotated[Ints, 16] = BLANK
    plan: Permutation = BLANK
    if cast(float, times) * x.size > MAX_SIZE:
        raise out_of_memory()
    length = times * x.size
    if x.kind == BIT and 1 < times <= 16 and x.size:
        for index in range(times):
            places[index] = 0
        plan_bit_permutation(cast(Ref[Permutation], address(plan)), places, times, 1)
        return permuted(new_list(BIT, length), cast(Ref[Permutation], address(plan)), x, 0)
    return x if times == 1 else written(stretched(x, times), 1, address(length), 0, NULL)


@cfunc
@inline
def _short_indices(counts: Word, length: int, places: Ints) -> int:
    """The indices for a number or a short list of counts. Gives how many, or ¯1 if they are not few."""
    total: int = 0
    index: int
    bits: u64 = 0
    # Counts are often a mask that arithmetic has left in a wider kind.
    if is_array(counts) and (
        kind_in(counts) == BIT
        or not convert(cast(Bytes, address(bits)), BIT, cast(Array, at(counts)).data, kind_in(counts), length)
    ):
        bits = bits_in(counts) if kind_in(counts) == BIT else bits & low_mask(length)
        while bits:
            places[total], total, bits = trailing_zeros(bits), total + 1, bits & (bits - 1)
        return total
    times: int = small_integer(counts)
    for index in range(length):
        if is_array(counts):
            times = integer_in(cast(Array, at(counts)).data, kind_in(counts), index)
        if not 0 <= times <= SHORT - total:
            return -1
        places[total] = places[total + 1] = places[total + 2] = places[total + 3] = index
        for extra in range(4, times):
            places[total + extra] = index
        total += times
    return total


@cfunc
def _replicate_short(w: Word, x: Word) -> Word:
    places: Annotated[Ints, SHORT + 4] = BLANK
    counts: Word = x if w == NOTHING else w
    length = length_in(x)
    if is_short(counts):
        if list_size(counts) != length or kind_in(counts) > I32:
            return UNSET
    elif w == NOTHING or small_integer(w) < 0 or length <= 0:
        return UNSET
    elif length * small_integer(w) > SHORT // 4 and cast(Array, at(x)).rank == 1 and kind_in(x) != BOXED:
        return wrap(_stretch(small_integer(w), cast(Array, at(x))))
    elif length > SHORT:
        return UNSET
    if cast(Array, at(x)).size > MODERATE:
        return UNSET
    if length > 12 and is_array(w) and kind_in(w) == BIT and is_short(x) and BIT < kind_in(x) < BOXED:
        total: int = count_ones(bits_in(w))
        result: Word = short_list(kind_in(x), total)
        out, mask = cast(Array, at(result)).data, cast(Array, at(w)).data
        _compressions[kind_in(x)].run(out, mask, cast(Array, at(x)).data, length, total)
        return result
    total = _short_indices(counts, length, places)
    if total < 0 or w != NOTHING:
        return UNSET if total < 0 else cells_at(x, places, total)
    result = short_list(I8, total)
    for index in range(total):
        cast(Array, at(result)).data[index] = places[index]
    return result


define("/", indices, replicate)
add_shortcut("/", _replicate_short)
