"""Bins.

a long 𝕩 of bits, bytes or pairs   the answer for every value, and then Select
a short flat 𝕨                     vector comparisons with each element
other flat lists                   a table of evenly spaced buckets, then a few steps of binary search
anything else, or a short 𝕩        a binary search
"""

from typing import Annotated, Final

from cython import cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.attempts import MAXIMUM
from rasher.fusion.mapping import answers_for_bits, map_flat
from rasher.kernels.kinds import BIT, F64, I8
from rasher.primitives.arguments import with_axis
from rasher.primitives.flatsort import is_ordered, mark_ordered
from rasher.primitives.folds import scan_numbers
from rasher.primitives.jobs import (
    BLOCK,
    Job,
    bit_length,
    index_kind,
    integers_for,
    integers_from,
    put_integers,
    run_job,
    scratch,
)
from rasher.primitives.join import join_to
from rasher.primitives.pervasion import NOT_EQUALS
from rasher.primitives.replicate import indices_of
from rasher.primitives.select import every_value, is_worth_tabulating, select_cells, tabulated
from rasher.primitives.shift import reversed_along, rotated_along
from rasher.primitives.short import MODERATE, SHORT, is_short, kind_in, list_size, short_list
from rasher.primitives.take import cells_from
from rasher.runtime.bits import find_bit
from rasher.runtime.c import BLANK, INFINITY, NAN, Bytes, Entry, Floats, Word, i32, unlikely
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.runtime.split import run_kernel
from rasher.runtime.table import family
from rasher.values.array import (
    Array,
    cell_size,
    element,
    integer_at,
    new_array,
    new_like,
    new_list,
    same_lengths,
    take,
)
from rasher.values.comparison import EARLIER, LATER, compare, compare_objects, compare_runs, matches
from rasher.values.elements import (
    cell_of,
    convert,
    convert_on_threads,
    converted,
    flattened,
    place_of,
    spread,
    to_array,
)
from rasher.values.storage import BOXED, common_kind, data_bytes, element_bits, kind_of, put_integer
from rasher.values.words import NOTHING, ONE, UNSET, ZERO, at, lend, number, to_float

# Comparing with every element pays up to this many bytes of them.
_FEW_BYTES: Final[int] = 256
# Searches that advance together, so that none waits for memory.
_TOGETHER: Final[int] = 256
# With more elements than this for each value of its kind, searching 𝕨 for every value beats reading it.
_SCANNED: Final[int] = 1024
_MOST_BUCKETS: Final[int] = 1 << 22

_few_up: pointer[Entry] = family("few_bins_up")
_few_down: pointer[Entry] = family("few_bins_down")


@cfunc
def _check_order(w: Array, size: int, down: bool, remember: bool) -> bool:
    """Gives whether `w` is a flat list with no NaN. With `remember`, a loop of searches checks it once."""
    if w.rank == 1 and w.kind != BOXED and w.size and is_ordered(w, 0, w.size, down):
        if remember:
            mark_ordered(w, down)
        return matches(element(w, 0), element(w, 0))
    for index in range(1, w.shape[0] if size else 0):
        poll()
        if compare_runs(w, (index - 1) * size, w, index * size, size) == (EARLIER if down else LATER):
            raise Refusal("𝕨 must be in descending order" if down else "𝕨 must be in ascending order")
    return False


@no_gc
@final
@cclass
class _Bucketed(Job):
    """A search among floats that ascend. For Bins Down, all are negated."""

    x: Array
    out: Array
    sign: float
    # Followed by NaNs, which no search passes.
    edges: Floats
    low: float
    scale: float
    last: float
    # For each bucket, the edges in those before it; and a power of two above the most in any one.
    starts: pointer[i32]
    reach: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        values: Annotated[Floats, _TOGETHER] = BLANK
        buffer: Annotated[pointer[i32], _TOGETHER] = BLANK
        sign, low, scale, last, starts = self.sign, self.low, self.scale, self.last, self.starts
        for done in range(start, start + count, _TOGETHER):
            length = min(_TOGETHER, start + count - done)
            convert(cast(Bytes, values), F64, place_of(self.x.data, self.x.kind, done), self.x.kind, length)
            places = integers_for(self.out, done, buffer)
            for index in range(length):
                value = values[index] * sign
                if unlikely(value != value) and sign > 0:
                    value = INFINITY
                values[index], places[index] = value, starts[_bucket(value, low, scale, last)]
            step = self.reach >> 1
            while step:
                edges = self.edges + (step - 1)
                for index in range(length):
                    places[index] += step & -cast(int, edges[places[index]] <= values[index])
                step >>= 1
            put_integers(self.out, done, length, places)
        return 0


@cfunc
@inline
@nogil
def _bucket(value: float, low: float, scale: float, last: float) -> int:
    place: float = (value - low) * scale
    place = place if place > 0 else 0
    return cast(int, place if place < last else last)


@cfunc
def _by_buckets(result: Array, w: Array, x: Array, down: bool) -> int:
    length = w.size
    buckets = min(4 * length, x.size, _MOST_BUCKETS)
    room, table = new_list(F64, 3 * length), scratch(4 * buckets, 0)
    job: _Bucketed = _Bucketed.__new__(_Bucketed)
    edges, starts = cast(Floats, room.data), cast(pointer[i32], table.data)
    job.x, job.out, job.sign, job.edges, job.starts = x, result, 1 - 2 * down, edges, starts
    convert_on_threads(room.data, F64, w.data, w.kind, length)
    # The ends are left out of the scale, since they are often infinite.
    job.low, job.last = edges[1 % length] * job.sign, buckets - 1
    job.scale = buckets / (edges[max(0, length - 2)] * job.sign - job.low)
    if not 0 < job.scale < INFINITY:
        job.scale = 0
    for index in range(length):
        edges[index] *= job.sign
        poll()
        starts[_bucket(edges[index], job.low, job.scale, job.last)] += 1
    most: int = 0
    total: int = 0
    for index in range(buckets):
        most = max(most, starts[index])
        starts[index], total = total, total + starts[index]
    job.reach = cast(int, 1) << bit_length(most)
    for index in range(job.reach):
        edges[length + index] = NAN
    return run_job(job, x.size, 8, 64)


@cfunc
def _ends_of_runs(w: Array) -> Array:
    """The index of the last element in each run of equal ones."""
    earlier, later = cells_from(w, 0, w.size - 1), cells_from(w, 1, w.size - 1)
    changes = cast(Array, take(map_flat(NOT_EQUALS, lend(earlier), lend(later), False)))
    return cast(Array, join_to(indices_of(changes), cast(float, w.size - 1)))


@cfunc
def _every_bin(w: Array, down: bool) -> Array:
    """The answers for `every_value` of the kind of `w`, which has 8 or 16 bits."""
    buffer: Annotated[pointer[i32], BLOCK] = BLANK
    size: int = cast(int, 1) << element_bits(w.kind)
    ends = new_list(index_kind(w.size), size)
    spread(ends, 0, size, ZERO)
    # Exclusive or with this puts the values in the order of `w`.
    flip: int = (size >> 1 if w.kind < F64 else 0) ^ (size - 1 if down else 0)
    lasts = _ends_of_runs(w) if w.size > 4 * size else None
    values: Array = w if lasts is None else select_cells(lasts, w, 1)
    for start in range(0, values.size, BLOCK):
        count = min(BLOCK, values.size - start)
        keys, table, kind = integers_from(values, start, count, buffer), ends.data, ends.kind
        for index in range(count if lasts is None else 0):
            put_integer(table, kind, (keys[index] ^ flip) & (size - 1), start + index + 1)
        for index in range(0 if lasts is None else count):
            last = integer_at(cast(Array, lasts), start + index)
            put_integer(table, kind, (keys[index] ^ flip) & (size - 1), last + 1)
    ends = scan_numbers(MAXIMUM, NOTHING, ends)
    return rotated_along(reversed_along(ends, 0) if down else ends, 0, size >> 1 if w.kind < F64 else 0)


@cfunc
@inline
def _bin_of(w: Array, atom: Word, down: bool) -> int:
    low: int = 0
    high: int = w.size
    if w.kind == BIT and kind_of(atom) == BIT and high <= SHORT * BLOCK // 4:
        return high if (to_float(atom) != 0) != down else find_bit(w.data, 0, high, not down)
    while low < high:
        middle: int = (low + high) >> 1
        if compare(element(w, middle), atom) == (EARLIER if down else LATER):
            high = middle
        else:
            low = middle + 1
    return low


@cfunc
def _flat_bins(w: Array, x: Array, down: bool) -> Array:
    """`w` is a list in order with no NaN, and both hold numbers or both characters."""
    if x.kind == BIT:
        no, yes = _bin_of(w, ZERO, down), _bin_of(w, ONE, down)
        return cast(Array, take(answers_for_bits(x, number(no), number(yes))))
    if x.kind == w.kind and element_bits(x.kind) <= 16 and w.size < _SCANNED << element_bits(x.kind):
        if (
            x.size > SHORT + (cast(int, 1) << element_bits(x.kind)) // 8
            and w.size < 16 * x.size
            and data_bytes(w.kind, w.size) > 64
        ):
            return tabulated(_every_bin(w, down), x)
    if is_worth_tabulating(x):
        return tabulated(_flat_bins(w, every_value(x.kind), down), x)
    kind = max(I8, w.kind, x.kind)
    if w.size < 128 and (data_bytes(kind, w.size) <= _FEW_BYTES or x.size <= 64):
        w, x, result = converted(w, kind), converted(x, kind), new_like(I8, x)
        kernel = (_few_down if down else _few_up)[kind].run
        run_kernel(kernel, result.data, 8, w.data, 0, x.data, element_bits(kind), x.size, w.size)
        return result
    if x.size < 8 or x.size * 32 < w.size or w.size >> 30:
        return _by_halving(w, x, x.rank, True, down)
    result = new_like(index_kind(w.size), x)
    _by_buckets(result, w, x, down)
    return result


@cfunc
def _by_halving(w: Array, x: Array, frame: int, alike: bool, down: bool) -> Array:
    length, size = w.shape[0], cell_size(w, 1)
    result = new_array(index_kind(length), frame, x.shape)
    for index in range(result.size):
        poll()
        low: int = _bin_of(w, element(x, index), down) if alike and size == 1 else 0
        high: int = low if alike and size == 1 else length
        while low < high:
            middle = (low + high) >> 1
            if alike:
                order = compare_runs(w, middle * size, x, index * size, size)
            else:
                first, second = cell_of(w, 1, middle, size), cell_of(x, frame, index, cell_size(x, frame))
                order = compare_objects(lend(first), lend(second))
            if order == (EARLIER if down else LATER):
                high = middle
            else:
                low = middle + 1
        put_integer(result.data, result.kind, index, low)
    return result


@cfunc
def _bins(w: Array, x: Array, down: bool) -> Array:
    frame = x.rank - w.rank + 1
    if frame < 0:
        raise Refusal("the rank of 𝕩 must be that of a major cell of 𝕨 at least")
    w, x = flattened(w), flattened(x)
    plain = _check_order(w, cell_size(w, 1), down, x.size * 32 < w.size)
    if plain and x.size and x.kind != BOXED and common_kind(w.kind, x.kind) != BOXED:
        return _flat_bins(w, x, down)
    return _by_halving(w, x, frame, same_lengths(w.shape + 1, x.shape + frame, w.rank - 1), down)


@cfunc
def bins_up(w: object, x: object) -> object:
    return _bins(with_axis(w, "𝕨"), to_array(x), False)


@cfunc
def bins_down(w: object, x: object) -> object:
    return _bins(with_axis(w, "𝕨"), to_array(x), True)


@cfunc
@inline
def _bins_short(w: Word, x: Word, down: bool) -> Word:
    """A short flat list that is in order, and a list of its kind."""
    size = list_size(x)
    if not is_short(w) or not 0 < size <= MODERATE or not kind_in(w) == kind_in(x) < BOXED:
        return UNSET
    length, kind, among = list_size(w), kind_in(w), cast(Array, at(w))
    if kind == F64 or data_bytes(kind, length) > 64 or not is_ordered(among, 0, length, down):
        return UNSET
    if kind == BIT:
        no, yes = _bin_of(among, ZERO, down), _bin_of(among, ONE, down)
        return answers_for_bits(cast(Array, at(x)), number(no), number(yes))
    result = short_list(I8, size)
    kernel = (_few_down if down else _few_up)[kind].run
    kernel(cast(Array, at(result)).data, among.data, cast(Array, at(x)).data, size, length)
    return result


@cfunc
def bins_up_short(w: Word, x: Word) -> Word:
    return _bins_short(w, x, False)


@cfunc
def bins_down_short(w: Word, x: Word) -> Word:
    return _bins_short(w, x, True)
