"""Group Indices and Group. The keys are counted; then cells are dealt out, or copied by runs of one key."""

from typing import Annotated, Final

from cython import address, cast, cfunc, inline, pointer

from rasher.kernels.kinds import BIT, I8, I32
from rasher.primitives.arguments import AXES, as_array, as_list, is_nested
from rasher.primitives.flatsort import is_ordered
from rasher.primitives.jobs import BLOCK, Bounds, bounds_of, inverted, scratch
from rasher.primitives.properties import list_of_integers
from rasher.primitives.replicate import replicate
from rasher.primitives.reshape import counted, index_range
from rasher.primitives.select import select_axes
from rasher.primitives.short import (
    MODERATE,
    SHORT,
    cells_at,
    cells_within,
    copy_short,
    is_short,
    kind_in,
    length_in,
    list_like,
    list_size,
)
from rasher.primitives.tally import aim, deal, tally, total_of
from rasher.runtime.c import BLANK, Bytes, Ints, Word, Words, count_ones, i8, memset, trailing_zeros, u64
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    MAX_RANK,
    Array,
    cell_size,
    element,
    integer_at,
    item,
    new_array,
    new_list,
    put,
    same_lengths,
    wrap,
)
from rasher.values.elements import as_integers, convert, copied, copy, new_from, sliced, spread, to_array
from rasher.values.function import add_shortcut, define
from rasher.values.storage import BOXED, data_bytes, integer_in
from rasher.values.words import NOTHING, UNSET, at, keep, lend

# Copying by runs pays when they hold this many elements on average.
_LONG_RUN: Final[int] = 48


@cfunc
def _has_long_runs(keys: Array, count: int, size: int) -> bool:
    """A guess, from the start of the keys."""
    sample = min(count, 4 * _LONG_RUN)
    changes: int = 1
    for index in range(1, sample if count * size > BLOCK else 0):
        changes += integer_at(keys, index) != integer_at(keys, index - 1)
    return size > 32 or (count * size > BLOCK and changes * _LONG_RUN <= sample * size)


@cfunc
def _copy_runs(result: Array, keys: Array, count: int, x: Array, size: int) -> int:
    room = scratch(8 * result.size, 0)
    filled = cast(Ints, room.data)
    start: int = 0
    while start < count:
        key, end = integer_in(keys.data, keys.kind, start), start + 1
        while end < count and integer_in(keys.data, keys.kind, end) == key:
            end += 1
        if key >= 0:
            copy(cast(Array, at(element(result, key))), filled[key], x, start * size, (end - start) * size)
            filled[key] += (end - start) * size
        start = end + poll()
    return 0


@cfunc
@inline
def _end_of_run(keys: Array, start: int, count: int, key: int) -> int:
    """The first position from `start` with a larger key. The steps double until they pass it."""
    step: int = 1
    end: int = min(count, start + 16)
    while start < end and integer_in(keys.data, keys.kind, start) <= key:
        start += 1
    if start < end:
        return start
    while start + step <= count and integer_in(keys.data, keys.kind, start + step - 1) <= key:
        start, step = start + step, 2 * step
    while step > 1:
        step >>= 1
        if start + step <= count and integer_in(keys.data, keys.kind, start + step - 1) <= key:
            start += step
    return start


@cfunc
def _cut(result: Array, keys: Array, count: int, x: Array, frame: int) -> Array:
    """Keys that ascend make each group a slice."""
    words, size = cast(Words, result.data), cell_size(x, frame)
    start = _end_of_run(keys, 0, count, -1)
    for key in range(result.size):
        length: int = _end_of_run(keys, start, count, key) - start + poll()
        if length == 0:
            words[key] = keep(result.fill)
        elif x.rank == frame == 1 and length <= SHORT // 4:
            words[key] = list_like(lend(x), length)
            copy_short(words[key], 0, lend(x), start, length)
        else:
            words[key] = wrap(sliced(x, start * size, 1, address(length), x.rank - frame, x.shape + frame))
        start += length
    return result


@cfunc
def _group_cells(w: Array, x: Array) -> Array:
    """Group the cells of `x` under the axes of `w`. A list `w` may end with a least number of groups."""
    bounds: Bounds = BLANK
    frame: int = w.rank
    bounded: bool = frame == 1 and x.rank > 0 and w.size == x.shape[0] + 1
    if frame > x.rank or not (bounded or same_lengths(w.shape, x.shape, frame)):
        raise Refusal("the shape of 𝕨 must begin that of 𝕩, though a list may have one more element")
    keys: Array | None = w if w.kind <= I32 else as_integers(w)
    count: int = w.size - bounded
    size = cell_size(x, frame)
    bounds.low, bounds.high = 0, -1
    if keys is not None and count:
        bounds = bounds_of(keys, count)
    least: int = integer_at(keys, count) if bounded and keys is not None else 0
    if keys is None or min(bounds.low, least) < -1:
        raise Refusal("each group index must be an integer from ¯1 to 2147483647")
    in_order: bool = count > 0 and is_ordered(keys, 0, count, False)
    by_runs: bool = (
        in_order or x.kind == BOXED or (x.kind == BIT and count < 64) or _has_long_runs(keys, count, size)
    )
    if x.kind == BIT and not by_runs:
        x = copied(x, I8)
    result = new_list(BOXED, max(least, bounds.high + 1))
    length: int = 0
    empty = new_from(x, 1, address(length), frame)
    result.fill = wrap(empty)
    if bounds.high < 0:
        spread(result, 0, result.size, lend(empty))
        return result
    if in_order:
        return _cut(result, keys, count, x, frame)
    if keys.kind == BIT and x.rank == frame == 1 and not bounded:
        for key in range(result.size):
            put(result, key, wrap(replicate(keys if key else inverted(keys), x)))
        return result
    counted = tally(keys, 0, count, bounds.low, bounds.high)
    cell_bytes, is_list = data_bytes(x.kind, size), x.rank == frame == 1 and x.kind != BOXED
    for key in range(result.size):
        length = poll() + (total_of(counted, key) if bounds.low <= key <= bounds.high else 0)
        if length == 0:
            cast(Words, result.data)[key] = keep(result.fill)
            continue
        part: Array = new_list(x.kind, length) if is_list else new_from(x, 1, address(length), frame)
        cast(Words, result.data)[key] = wrap(part)
        aim(counted, key, part.data, cell_bytes)
    if by_runs:
        _copy_runs(result, keys, count, x, size)
    elif size:
        counted.drops_lowest = bounds.low < 0
        deal(counted, x.data, x.kind, cell_bytes)
    return result


@cfunc
def _group_axes(w: Array, x: Array) -> Array:
    """Group along several axes: each element of `w` groups the positions along its own axes."""
    shape: Annotated[Ints, AXES] = BLANK
    merged: Annotated[Ints, AXES] = BLANK
    if w.rank != 1 or w.size > MAX_RANK:
        raise Refusal("a nested 𝕨 must be a list")
    positions: list[Array] = []
    frame: int = 0
    for axis in range(w.size):
        keys = to_array(item(w, axis))
        if frame + keys.rank > x.rank:
            raise Refusal("the ranks in 𝕨 must not add up to more than that of 𝕩")
        numbered = counted(keys.rank, x.shape + frame)
        groups = _group_cells(keys, numbered)
        positions.append(groups)
        shape[axis], merged[axis] = groups.size, numbered.size
        frame += keys.rank
    x = sliced(x, 0, w.size, merged, x.rank - frame, x.shape + frame)
    result = new_array(BOXED, w.size, shape)
    for place in range(result.size):
        poll()
        chosen = new_list(BOXED, w.size)
        rest = place
        for axis in range(w.size - 1, -1, -1):
            put(chosen, axis, wrap(item(positions[axis], rest % shape[axis])))
            rest //= shape[axis]
        put(result, place, wrap(select_axes(chosen, x)))
    memset(merged, 0, 8 * w.size)
    result.fill = wrap(new_from(x, w.size, merged, w.size))
    return result


@cfunc
def group(w: object, x: object) -> object:
    keys, array = to_array(w), as_array(x, "𝕩")
    return _group_axes(keys, array) if is_nested(keys) else _group_cells(keys, array)


@cfunc
def group_indices(x: object) -> object:
    shape: Annotated[Ints, AXES] = BLANK
    keys = as_list(x, "𝕩")
    if not is_nested(keys):
        return _group_cells(keys, counted(1, keys.shape))
    rank: int = 0
    for index in range(keys.size):
        part = to_array(item(keys, index))
        if rank + part.rank > MAX_RANK:
            raise Refusal(f"the ranks in 𝕩 must not add up to more than {MAX_RANK}")
        for axis in range(part.rank):
            shape[rank + axis] = part.shape[axis]
        rank += part.rank
    return _group_axes(keys, cast(Array, index_range(list_of_integers(shape, rank))))


@cfunc
def _group_short(w: Word, x: Word) -> Word:
    """Each key has a word, with a bit for each position where it stands."""
    members: Annotated[pointer[u64], 129] = BLANK
    places: Annotated[Ints, SHORT] = BLANK
    narrow: Annotated[pointer[i8], SHORT] = BLANK
    keys: Word = x if w == NOTHING else w
    if not is_short(keys) or kind_in(keys) > I32 or list_size(keys) != length_in(x):
        return UNSET
    if cast(Array, at(x)).size > MODERATE:
        return UNSET
    length, data = list_size(keys), cast(pointer[i8], cast(Array, at(keys)).data)
    if kind_in(keys) != I8:
        data = narrow
        if convert(cast(Bytes, narrow), I8, cast(Array, at(keys)).data, kind_in(keys), length):
            return UNSET
    groups: int = 0
    bits: u64 = 0
    members[0] = 0
    for index in range(length):
        bits |= cast(u64, 1) << index
        key: int = data[index]
        if index + 1 < length and data[index + 1] == key:
            continue
        if key < -1:
            return UNSET
        while groups <= key:
            groups += 1
            members[groups] = 0
        members[key + 1] |= bits
        bits = 0
    source: Array = counted(1, address(length)) if w == NOTHING else cast(Array, at(x))
    result = new_list(BOXED, groups)
    result.fill = cells_at(lend(source), places, 0)
    for key in range(groups):
        bits, out = members[key + 1], cast(Words, result.data) + key
        if bits == 0:
            out[0] = keep(result.fill)
        elif bits & (bits + (bits & -bits)) == 0:
            out[0] = cells_within(lend(source), trailing_zeros(bits), count_ones(bits))
        else:
            count: int = 0
            while bits:
                places[count], count, bits = trailing_zeros(bits), count + 1, bits & (bits - 1)
            out[0] = cells_at(lend(source), places, count)
    return wrap(result)


define("⊔", group_indices, group)
add_shortcut("⊔", _group_short)
