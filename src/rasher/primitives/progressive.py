"""Progressive Index of.

a short flat 𝕨         a word for each value, with a bit for each place that is still unused
a far longer 𝕩         only the cells that have a match at all
anything else          each cell gets a key, and the places with one key are linked in a list
"""

from typing import Annotated, Final

from cython import address, cast, cfunc, nogil, pointer

from rasher.kernels.kinds import ATOM_RIGHT, BIT, F64, FLAT_KINDS, I8, I32
from rasher.primitives.arguments import with_axis
from rasher.primitives.cellkeys import exact_keys, float_keys
from rasher.primitives.jobs import (
    BLOCK,
    bounds_of,
    index_kind,
    integers_for,
    integers_from,
    put_integers,
)
from rasher.primitives.join import couple
from rasher.primitives.keytable import classify_both
from rasher.primitives.pervasion import NOT_EQUALS
from rasher.primitives.replicate import indices_of, ones_in
from rasher.primitives.reshape import ravel
from rasher.primitives.search import FEW, few_indices, has_nan, index_of, search
from rasher.primitives.select import select_cells
from rasher.primitives.short import SHORT
from rasher.runtime.bits import low_mask
from rasher.runtime.c import (
    BLANK,
    Entry,
    Ref,
    i32,
    memset,
    prefetch,
    trailing_zeros,
    u8,
    u64,
)
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    Array,
    cell_size,
    integer_at,
    new_like,
    new_list,
    same_lengths,
)
from rasher.values.elements import (
    place_of,
    reshaped,
    spread,
    to_array,
)
from rasher.values.function import invoke, primitive
from rasher.values.storage import BOXED, common_kind, element_bits, put_integer
from rasher.values.words import number

# With more cells than this to search among, Progressive Index of fetches its links ahead.
_CACHED_LINKS: Final[int] = 1 << 18
_UNLIKE: Ref[Entry] = NOT_EQUALS.first[ATOM_RIGHT * FLAT_KINDS + I8]


@cfunc
def progressive_index_of(w: object, x: object) -> object:
    among, sought = with_axis(w, "𝕨"), to_array(x)
    length = among.shape[0]
    if length >> 31:
        return _progressive_long(among, sought)
    if among.rank == sought.rank == 1 and BIT < among.kind == sought.kind < BOXED and 0 < length <= FEW:
        return _take_from_few(among, sought)
    if among.rank == sought.rank > 1 and among.kind == sought.kind != BOXED and length and sought.size:
        size = cell_size(among, 1)
        if size * element_bits(among.kind) <= 56 and same_lengths(
            among.shape + 1, sought.shape + 1, among.rank - 1
        ):
            return progressive_index_of(
                exact_keys(among, length, size), exact_keys(sought, sought.shape[0], size)
            )
    if among.rank == sought.rank and sought.size > SHORT + 8 * among.size and among.size:
        # Most cells may have no match at all.
        present = search(among, sought, True)
        if 4 * ones_in(present.data, present.size) < present.size:
            places, result = indices_of(present), new_like(index_kind(length), present)
            spread(result, 0, result.size, number(length))
            found = cast(Array, progressive_index_of(among, select_cells(places, sought, 1)))
            for index in range(places.size):
                put_integer(result.data, result.kind, integer_at(places, index), integer_at(found, index))
            return result
    if among.rank == 1 and among.size and sought.size and common_kind(among.kind, sought.kind) != BOXED:
        if among.kind != F64 and sought.kind != F64:
            bounds = bounds_of(among, length)
            if bounds.high - bounds.low < max(1 << 16, 4 * (length + sought.size)):
                return _take_in_turn(among, sought, bounds.low, bounds.high - bounds.low + 1)
            own, other = classify_both(among, sought)
            return _take_in_turn(cast(Array, own), cast(Array, other), 0, length)
        if among.kind == F64 == sought.kind and not has_nan(among):
            own, other = classify_both(float_keys(among), float_keys(sought))
            return _take_in_turn(cast(Array, own), cast(Array, other), 0, length)
    firsts = search(among, sought, False)
    return _take_in_turn(search(among, among, False), firsts, 0, length)


@cfunc
def _take_from_few(w: Array, x: Array) -> Array:
    """Progressive Index of, for lists of one kind. Each value has a bit for each place unused."""
    firsts: Annotated[pointer[u8], FEW] = BLANK
    unused: Annotated[pointer[u64], FEW + 1] = BLANK
    marks: Annotated[pointer[u64], BLOCK // 64] = BLANK
    length, kind, result = w.size, w.kind, new_like(I8, x)
    few_indices[kind].run(firsts, w.data, w.data, length, length)
    memset(unused, 0, 8 * length + 8)
    for index in range(length):
        unused[firsts[index]] |= cast(u64, 1) << index
    memset(result.data, length, x.size)
    left: int = length
    for start in range(0, x.size, BLOCK):
        count, data = min(BLOCK, x.size - start) + poll(), result.data + start
        few_indices[kind].run(data, w.data, place_of(x.data, kind, start), count, length)
        _UNLIKE.run(marks, data, address(length), count, 0)
        for word in range((count + 63) >> 6):
            hits: u64 = marks[word] & low_mask(min(64, count - 64 * word))
            while hits:
                place, hits = 64 * word + trailing_zeros(hits), hits & (hits - 1)
                bits: u64 = unused[data[place]]
                unused[data[place]], left = bits & (bits - 1), left - (bits != 0)
                data[place] = trailing_zeros(bits) if bits else length
        if left == 0:
            break
    return result


@cfunc
@nogil
def _set_slots(slots: pointer[i32], x: Array, low: int, span: u64, value: int) -> None:
    """Only those that some keys will read, where they are far fewer than the slots."""
    buffer: Annotated[pointer[i32], BLOCK] = BLANK
    for start in range(0, x.size, BLOCK):
        count = min(BLOCK, x.size - start)
        keys = integers_from(x, start, count, buffer)
        for index in range(count):
            slots[min(cast(u64, keys[index] - low), span)] = value


@cfunc
def _take_in_turn(w: Array, x: Array, low: int, span: u64) -> Array:
    """Progressive Index of on integers, of which only those in a range can match."""
    buffer: Annotated[pointer[i32], BLOCK] = BLANK
    found: Annotated[pointer[i32], BLOCK] = BLANK
    length = w.size
    result, heads, links = new_like(index_kind(length), x), new_list(I32, span + 1), new_list(I32, length + 1)
    # For each key, its first index not yet used; and for each index, the next with its key.
    unused, later = cast(pointer[i32], heads.data), cast(pointer[i32], links.data)
    if cast(int, span) < 8 * (length + x.size):
        spread(heads, 0, heads.size, number(length))
    else:
        _set_slots(unused, w, low, span, length)
        _set_slots(unused, x, low, span, length)
    later[length] = length
    for start in range((length - 1) & -BLOCK, -1, -BLOCK):
        count = min(BLOCK, length - start) + poll()
        keys = integers_from(w, start, count, buffer)
        for index in range(count - 1, -1, -1):
            slot: u64 = min(cast(u64, keys[index] - low), span)
            later[start + index], unused[slot] = unused[slot], start + index
    unused[span] = length
    left = length
    # Misses that all wrote to one slot would wait on each other. While they are common, a branch skips them.
    is_sparse: bool = True
    for start in range(0, x.size, BLOCK):
        if left == 0:
            spread(result, start, x.size - start, number(length))
            break
        count = min(BLOCK, x.size - start) + poll()
        keys, out = integers_from(x, start, count, buffer), integers_for(result, start, found)
        before = left
        for index in range(count if length > _CACHED_LINKS else 0):
            prefetch(later + unused[min(cast(u64, keys[index] - low), span)])
        for index in range(count if is_sparse else 0):
            slot = min(cast(u64, keys[index] - low), span)
            out[index] = place = unused[slot]
            if place != length:
                unused[slot], left = later[place], left - 1
        for index in range(0 if is_sparse else count):
            slot = min(cast(u64, keys[index] - low), span)
            out[index] = place = unused[slot]
            unused[slot], left = later[place], left - cast(int, place != length)
        put_integers(result, start, count, out)
        is_sparse = 8 * (before - left) < count
    return result


@cfunc
def _progressive_long(w: Array, x: Array) -> Array:
    """With indices past i32: pair each cell's first index with its occurrence count, and search those."""
    pairs: list[object] = []
    for firsts in search(w, w, False), search(w, x, False):
        listed = ravel(cast(Array, firsts))
        pairs.append(invoke(primitive("⍉"), None, couple(listed, invoke(primitive("⊒"), None, listed))))
    return reshaped(
        cast(Array, index_of(pairs[0], pairs[1])), cast(Array, firsts).rank, cast(Array, firsts).shape
    )
