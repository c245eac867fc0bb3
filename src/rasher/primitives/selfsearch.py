"""Classify, Occurrence Count, Mark Firsts and Deduplicate.

a few flat elements     each is compared with all, in vectors
bits and bytes          from the places where each value first stands
thousands of 16 bits    a table with a slot for every value
very many that differ   see `partitioned`
other flat elements     see `keytable`
other cells             the same on their bits if those fit a key, and else on each one's first index
"""

from typing import Annotated, Final

from cython import NULL, cast, cfunc, inline, nogil, pointer

from rasher.fusion.attempts import ADD
from rasher.fusion.mapping import map_flat
from rasher.kernels.kinds import BIT, C8, F64, I8, I16
from rasher.primitives.arguments import with_axis
from rasher.primitives.cellkeys import exact_keys, float_keys, packed_cells
from rasher.primitives.find import find
from rasher.primitives.folds import scan_numbers
from rasher.primitives.jobs import (
    BLOCK,
    Bounds,
    bounds_of,
    inverted,
    whole_if_possible,
)
from rasher.primitives.keytable import classify_keys, is_small_range, search_keys
from rasher.primitives.partitioned import partitioned_occurrences
from rasher.primitives.pervasion import EQUALS
from rasher.primitives.progressive import progressive_index_of
from rasher.primitives.replicate import indices_of
from rasher.primitives.reshape import ravel, repeat_to
from rasher.primitives.scatter import scatter
from rasher.primitives.search import (
    FEW,
    cells_match,
    few_indices,
    first_places,
    has_nan,
    index_of,
    member_of,
    search_cells,
    search_flat,
    search_short,
)
from rasher.primitives.select import gather, select_cells
from rasher.primitives.short import is_short, kind_in, length_in, list_of_bits, list_size, short_list
from rasher.primitives.tally import occurrences
from rasher.runtime.bits import fill_bits, find_bit, low_mask
from rasher.runtime.c import BLANK, Bytes, Word, Words, count_ones, i16, memset, u8, u16, u64
from rasher.values.array import Array, array_of, cell_size, integer_at, new_list, take
from rasher.values.elements import converted, enclosed, recast, spread
from rasher.values.function import add_shortcut, call, define, invoke, primitive, primitive_at
from rasher.values.storage import BOXED, element_bits, put_integer
from rasher.values.words import NOTHING, UNSET, ZERO, at, keep, lend, number

# Up to this many cells are quicker to compare, each with each, than to key.
_COMPARED: Final[int] = 8
# Up to this many keys of 16 bits are too few to repay clearing a table, and their results fit i16.
_PAIRS: Final[int] = 1 << 13
# From this many keys, Classify gains by finding the firsts in piles.
_PILED_CLASSES: Final[int] = 1 << 19


@cfunc
def _first_indices(x: Array) -> Array:
    """The first index of each major cell. One that holds NaN matches none, and is its own first."""
    result = search_cells(x, x, 1, cell_size(x, 1), True)
    for index in range(result.size):
        put_integer(result.data, result.kind, index, min(index, integer_at(result, index)))
    return result


@cfunc
@inline
def _compare_cells(x: Array, firsts: Bytes) -> int:
    """Write the first index of each of a few major cells."""
    size = cell_size(x, 1)
    for index in range(x.shape[0]):
        first: int = 0
        while first < index and not cells_match(x, first, x, index, size):
            first += 1
        firsts[index] = first
    return 0


@cfunc
def _keys(x: Array) -> Array:
    """A list for `keytable`, with a key for each major cell, of which there is one at least."""
    length, size = x.shape[0], cell_size(x, 1)
    if length <= _COMPARED:
        keys = new_list(I8, length)
        _compare_cells(x, keys.data)
        return keys
    x = whole_if_possible(x)
    if size == 0:
        return repeat_to(enclosed(ZERO, 0), 1, x.shape)
    if x.kind == BOXED or size * element_bits(x.kind) > 64 or has_nan(x):
        return _first_indices(x)
    if size > 1:
        exact = exact_keys(x, length, size)
        return packed_cells(x, length, size) if exact is None else exact
    return float_keys(ravel(x)) if x.kind == F64 else ravel(x)


@cfunc
@nogil
def search_short_row(glyph: int, out: Bytes, x: Bytes, kind: int, length: int) -> u64:
    """Write the classes or occurrence counts of FEW elements at most, as bytes. Gives the marks of firsts."""
    firsts: Annotated[pointer[u8], FEW] = BLANK
    few_indices[kind].run(firsts, x, x, length, length)
    return _from_firsts(glyph, out, firsts, length)


@cfunc
@inline
@nogil
def _from_firsts(glyph: int, out: Bytes, firsts: Bytes, length: int) -> u64:
    seen: Annotated[pointer[u8], FEW] = BLANK
    marks: u64 = 0
    for index in range(length):
        marks |= cast(u64, firsts[index] >= index) << index
    if glyph == ord("⊐"):
        for index in range(length):
            out[index] = count_ones(marks & ((cast(u64, 1) << min(index, firsts[index])) - 1))
    elif glyph == ord("⊒"):
        memset(seen, 0, FEW)
        for index in range(length):
            out[index] = seen[min(index, firsts[index])]
            seen[min(index, firsts[index])] += 1
    return marks


@cfunc
def _count_occurrences(keys: Array) -> Array:
    bounds: Bounds = BLANK
    if keys.kind != F64:
        bounds = bounds_of(keys, keys.size)
    if keys.kind == F64 or not is_small_range(bounds.high - bounds.low, keys.size // 2):
        keys = classify_keys(keys, False)
        bounds = bounds_of(keys, keys.size)
        if bounds.high == keys.size - 1:
            return repeat_to(enclosed(ZERO, 0), 1, keys.shape)
    return occurrences(keys, bounds.low, bounds.high)


@cfunc
@inline
@nogil
def _first_change(bits: Word) -> int:
    return find_bit(
        cast(Array, at(bits)).data, 0, cast(Array, at(bits)).size, not cast(Array, at(bits)).data[0] & 1
    )


@cfunc
def _search_bits(x: Array, marks: bool) -> Array:
    """Mark Firsts or Classify, of a list that is not empty."""
    if not marks:
        return inverted(x) if x.data[0] & 1 else x
    result, change = new_list(BIT, x.size), _first_change(lend(x))
    spread(result, 0, x.size, ZERO)
    result.data[0] = 1
    put_integer(result.data, BIT, change if change < x.size else 0, 1)
    return result


@cfunc
def _classify_bytes(x: Array) -> Array:
    """The distinct values are listed first, since no step of that waits for the count so far."""
    classes: Annotated[pointer[u8], 256] = BLANK
    unseen: Annotated[pointer[u8], 256] = BLANK
    firsts: Annotated[pointer[u8], 257] = BLANK
    result, keys = new_list(C8, x.size), x.data
    memset(unseen, 1, 256)
    memset(classes, 0, 256)
    count: int = 0
    for index in range(x.size):
        key = keys[index]
        is_new, unseen[key] = unseen[key], 0
        firsts[count], count = key, count + is_new
    for index in range(count):
        classes[firsts[index]] = index
    gather(result.data, keys, BIT, classes, I8, x.size, 256)
    return cast(Array, recast(result, I8 if count <= 128 else I16))


@cfunc
def _search_pairs(glyph: int, x: Array) -> Array:
    """For a list of 16 bits each. The table has a slot for every value, but only those in use are set."""
    table, result = new_list(I16, 1 << 16), new_list(I16, x.size)
    slots, out = cast(pointer[i16], table.data), cast(pointer[i16], result.data)
    keys, length = cast(pointer[u16], x.data), x.size
    for index in range(length):
        slots[keys[index]] = 0
    reach: int = 0
    if glyph == ord("⊐"):
        for index in range(length):
            known = slots[keys[index]]
            reach += known == 0
            slots[keys[index]] = known = known if known else reach
            out[index] = known - 1
        return result if reach > 128 else cast(Array, recast(result, I8))
    for index in range(length):
        known = slots[keys[index]]
        out[index], slots[keys[index]], reach = known, known + 1, reach | known
    if glyph == ord("⊒"):
        return result if reach >> 7 else cast(Array, recast(result, I8))
    return array_of(map_flat(EQUALS, lend(result), ZERO, False))


@cfunc
def _classes_from_marks(keys: Array, marks: Array) -> Array:
    """A first's class is the number of firsts before it. Only the other keys need a search."""
    repeats = indices_of(inverted(marks))
    if 8 * repeats.size > keys.size:
        return classify_keys(keys, False)
    classes = scan_numbers(ADD, number(-1), marks)
    if repeats.size:
        sought = select_cells(repeats, keys, 1)
        places = indices_of(search_keys(sought, keys, True))
        firsts = select_cells(search_keys(select_cells(places, keys, 1), sought, False), places, 1)
        found = select_cells(firsts, classes, 1)
        scatter(classes, repeats, found.data, True)
    return classes


@cfunc
def _self_search(glyph: int, x: Array) -> Array:
    length = x.shape[0]
    marks: bool = glyph == ord("∊")
    if length == 0:
        return new_list(BIT, 0)
    keys: Array = x if x.rank == 1 and (x.kind == BIT or (x.kind != BOXED and length <= FEW)) else _keys(x)
    if keys.kind == BIT and glyph != ord("⊒"):
        return _search_bits(keys, marks)
    if length <= FEW and (keys is x or keys.kind != F64):
        keys, result = converted(keys, max(I8, keys.kind)), new_list(BIT if marks else I8, length)
        firsts = search_short_row(glyph, result.data, keys.data, keys.kind, length)
        if marks:
            cast(Words, result.data)[0] = firsts
        return result
    if element_bits(keys.kind) == 16 and length <= _PAIRS:
        return _search_pairs(glyph, keys)
    counts = partitioned_occurrences(keys, marks) if glyph != ord("⊐") or length >= _PILED_CLASSES else None
    if counts is not None:
        if glyph == ord("⊒"):
            return counts
        are_first = cast(Array, take(map_flat(EQUALS, lend(counts), ZERO, False)))
        return are_first if marks else _classes_from_marks(keys, are_first)
    if glyph == ord("⊒"):
        return _count_occurrences(keys)
    if element_bits(keys.kind) == 8 and length <= 4 * BLOCK and not marks:
        return _classify_bytes(keys)
    if element_bits(keys.kind) > 8 or length <= 4 * BLOCK:
        return classify_keys(keys, marks)
    places = first_places(keys)
    if not marks:
        return search_flat(select_cells(places, keys, 1), keys, False)
    result = new_list(BIT, length)
    fill_bits(result.data, 0, length, False)
    for index in range(places.size):
        put_integer(result.data, BIT, integer_at(places, index), 1)
    return result


@cfunc
def _deduplicate_short(w: Word, x: Word) -> Word:
    if w == NOTHING and list_size(x) > 0 and kind_in(x) == BIT:
        first: u64 = cast(Array, at(x)).data[0] & 1
        return list_of_bits(2 - first, 1 + (_first_change(x) < list_size(x)))
    if w != NOTHING or not is_short(x) or not BIT < kind_in(x) < BOXED:
        return UNSET
    size = list_size(x)
    firsts = search_short_row(ord("∊"), NULL, cast(Array, at(x)).data, kind_in(x), size)
    return (
        keep(x)
        if firsts == low_mask(size)
        else call(primitive_at(ord("/")), list_of_bits(firsts, size), keep(x))
    )


@cfunc
@inline
def _search_few_cells(glyph: int, x: Word) -> Word:
    firsts: Annotated[pointer[u8], FEW] = BLANK
    length = length_in(x)
    if not 0 < length <= FEW or kind_in(x) == BOXED:
        return UNSET
    if cast(Array, at(x)).rank == 1 and kind_in(x) != BIT:
        few_indices[kind_in(x)].run(firsts, cast(Array, at(x)).data, cast(Array, at(x)).data, length, length)
    elif cast(Array, at(x)).rank > 1 and length <= _COMPARED:
        _compare_cells(cast(Array, at(x)), firsts)
    else:
        return UNSET
    if glyph == ord("∊"):
        return list_of_bits(_from_firsts(glyph, NULL, firsts, length), length)
    result = short_list(I8, length)
    _from_firsts(glyph, cast(Array, at(result)).data, firsts, length)
    return result


@cfunc
def _classify_short(w: Word, x: Word) -> Word:
    return _search_few_cells(ord("⊐"), x) if w == NOTHING else search_short(w, x, False)


@cfunc
def _count_short(w: Word, x: Word) -> Word:
    return _search_few_cells(ord("⊒"), x) if w == NOTHING else UNSET


@cfunc
def _mark_short(w: Word, x: Word) -> Word:
    return _search_few_cells(ord("∊"), x) if w == NOTHING else search_short(x, w, True)


@cfunc
def classify(x: object) -> object:
    return _self_search(ord("⊐"), with_axis(x, "𝕩"))


@cfunc
def occurrence_count(x: object) -> object:
    return _self_search(ord("⊒"), with_axis(x, "𝕩"))


@cfunc
def mark_firsts(x: object) -> object:
    return _self_search(ord("∊"), with_axis(x, "𝕩"))


@cfunc
def deduplicate(x: object) -> object:
    array = with_axis(x, "𝕩")
    if array.rank == 1 and element_bits(array.kind) == 8 and array.size > 4 * BLOCK:
        return select_cells(first_places(array), array, 1)
    marks = _self_search(ord("∊"), array)
    if find_bit(marks.data, 0, marks.size, False) == marks.size:
        return x
    return invoke(primitive("/"), marks, x)


define("⊐", classify, index_of)
define("⊒", occurrence_count, progressive_index_of)
define("∊", mark_firsts, member_of)
define("⍷", deduplicate, find)
add_shortcut("⊐", _classify_short)
add_shortcut("⊒", _count_short)
add_shortcut("∊", _mark_short)
add_shortcut("⍷", _deduplicate_short)
