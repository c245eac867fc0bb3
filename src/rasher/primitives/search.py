"""Index of and Member of.

a few flat elements on either side   vector comparisons
thousands of 8 or 16 bits each       a table of every value's first index
a long list of bits or bytes sought  the answer for every value, and then Select
a long list searched for a few       it is first reduced to the elements that can matter
other flat elements                  see `keytable`
a few cells on either side           each is compared with each
other cells                          the same on their keys; hashes are confirmed, or the general path runs
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cfunc, inline, pointer

from rasher.fusion.attempts import MAXIMUM, Operation, operation
from rasher.fusion.mapping import answers_for_bits, fold_flat, map_flat
from rasher.kernels.kinds import BIT, F64, I8, I16
from rasher.primitives.arguments import with_axis
from rasher.primitives.cellkeys import exact_keys, float_keys, hashed_cells, packed_cells
from rasher.primitives.jobs import (
    BLOCK,
    index_kind,
    scratch,
    whole_if_possible,
)
from rasher.primitives.join import join_to
from rasher.primitives.keytable import classify_keys, first_equal, search_keys
from rasher.primitives.pervasion import EQUALS
from rasher.primitives.replicate import indices_of, ones_in
from rasher.primitives.reshape import ravel
from rasher.primitives.select import every_value, gather, is_worth_tabulating, select_cells, tabulated
from rasher.primitives.short import SHORT, kind_in, list_size
from rasher.primitives.take import cells_from
from rasher.runtime.bits import find_bit
from rasher.runtime.c import (
    BLANK,
    Bytes,
    Entry,
    Ints,
    Word,
    Words,
    i16,
    leading_zeros,
    memset,
    u8,
    u16,
    u64,
)
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.runtime.split import run_kernel
from rasher.runtime.table import family
from rasher.values.array import (
    Array,
    cell_size,
    element,
    integer_at,
    is_array,
    is_deferred,
    new_array,
    new_header,
    new_like,
    new_list,
    product,
    same_lengths,
    take,
    wrap,
)
from rasher.values.comparison import hash_run, matches, runs_match
from rasher.values.elements import (
    converted,
    fill_flat,
    flattened,
    place_of,
    recast,
    reshaped,
    spread,
    to_array,
)
from rasher.values.storage import BOXED, common_kind, data_bytes, element_bits, kind_of, put_integer, put_word
from rasher.values.words import ONE, UNSET, ZERO, at, lend, number, to_float

# Comparing with every element pays up to this many bytes of them, or if this few are sought.
_FEW_BYTES: Final[int] = 128
FEW: Final[int] = 64
# Up to this many values are each sought by a scan, however long the list.
_SOUGHT: Final[int] = 16

few_indices: pointer[Entry] = family("few_index")
few_members: pointer[Entry] = family("few_member")


@cfunc
def general_search(w: Array, x: Array, frame: int, size: int) -> Array:
    """For each cell of `x`, the index of the first major cell of `w` that matches, or the length of `w`."""
    length = w.shape[0]
    result = new_array(index_kind(length), frame, x.shape)
    if min(length, result.size) <= 4 or length * result.size <= 128:
        for cell in range(result.size):
            poll()
            index: int = 0
            while index < length and not cells_match(w, index, x, cell, size):
                index += 1
            put_integer(result.data, result.kind, cell, index)
        return result
    shift = leading_zeros(2 * length)
    room = scratch(cast(int, 8) << (64 - shift), 255)
    table, mask = cast(Ints, room.data), room.size // 8 - 1
    for index in range(length + result.size):
        poll()
        source: Array = w if index < length else x
        cell = index if index < length else index - length
        slot: int = hash_run(0, source, cell * size, size) >> shift
        while table[slot] >= 0 and not cells_match(w, table[slot], source, cell, size):
            slot = (slot + 1) & mask
        if index >= length:
            put_integer(result.data, result.kind, cell, length if table[slot] < 0 else table[slot])
        elif table[slot] < 0 and cells_match(w, cell, w, cell, size):
            table[slot] = cell
    return result


@cfunc
@inline
def cells_match(w: Array, first: int, x: Array, second: int, size: int) -> bool:
    if size == 1:
        return matches(element(w, first), element(x, second))
    return runs_match(w, first * size, x, second * size, size)


@cfunc
def has_nan(x: Array) -> bool:
    highest: float = fold_flat(MAXIMUM, lend(x), 0) if x.kind == F64 else 0
    return highest != highest


@cfunc
def first_places(x: Array) -> Array:
    """Where each value first stands in a list of bits or bytes that is not empty."""
    unseen: Annotated[pointer[u8], 32] = BLANK
    marks: Annotated[pointer[u64], 4 * BLOCK // 64] = BLANK
    places = new_list(index_kind(x.size), 256)
    put_integer(places.data, places.kind, 0, 0)
    if x.kind == BIT:
        other = find_bit(x.data, 0, x.size, not x.data[0] & 1)
        put_integer(places.data, places.kind, 1, other)
        return cells_from(places, 0, 1 + (other < x.size))
    memset(unseen, 255, 32)
    count: int = 0
    start: int = 0
    while start < x.size and count < 256:
        length = min(x.size - start, 64 + start // 2, 4 * BLOCK)
        gather(cast(Bytes, marks), x.data + start, BIT, unseen, BIT, length, 256)
        index = find_bit(cast(Bytes, marks), 0, length, True)
        while index < length:
            value = x.data[start + index]
            if (unseen[value >> 3] >> (value & 7)) & 1:
                unseen[value >> 3] ^= 1 << (value & 7)
                put_integer(places.data, places.kind, count, start + index)
                count += 1
            index = find_bit(cast(Bytes, marks), index + 1, length, True)
        start += length + poll()
    return cells_from(places, 0, count)


@cfunc
def _among(places: Array, w: Array, x: Array, membership: bool) -> Array:
    """Search only some elements of `w`, which include the first of each value that `x` has."""
    found = search(select_cells(places, w, 1), x, membership)
    return found if membership else select_cells(found, cast(Array, join_to(places, cast(float, w.size))), 1)


@cfunc
def _search_narrow(w: Array, x: Array, membership: bool) -> Array:
    """For one kind of 8 or 16 bits, and a length of `w` that fits i16. A table has a slot for every value."""
    length = w.size
    is_byte: bool = element_bits(w.kind) == 8
    table = new_list(I16, 256 if is_byte else 1 << 16)
    firsts = cast(pointer[i16], table.data)
    if is_byte:
        fill_flat(table.data, 0, 256, I16, number(length))
        keys = w.data
        for index in range(length - 1, -1, -1):
            firsts[keys[index]] = index
        if membership or length < 128:
            return tabulated(_below(table, length) if membership else cast(Array, recast(table, I8)), x)
        return tabulated(table, x)
    # Only the slots that will be read are set.
    pairs = cast(pointer[u16], x.data)
    for index in range(x.size):
        firsts[pairs[index]] = length
    pairs = cast(pointer[u16], w.data)
    for index in range(length - 1, -1, -1):
        firsts[pairs[index]] = index
    return _below(tabulated(table, x), length) if membership else tabulated(table, x)


@cfunc
def _below(indices: Array, length: int) -> Array:
    return cast(Array, take(map_flat(_LESS, lend(indices), number(length), False)))


@cfunc
def search_flat(w: Array, x: Array, membership: bool) -> Array:
    """A list and an array that are not empty, and both hold numbers or both characters."""
    kind = max(I8, w.kind, x.kind)
    if x.kind == BIT:
        no: int = _first_of(w, ZERO)
        yes: int = _first_of(w, ONE)
        if membership:
            no, yes = no < w.size, yes < w.size
        return cast(Array, take(answers_for_bits(x, number(no), number(yes))))
    if x.kind == w.kind and x.size > FEW and _FEW_BYTES // 4 < w.size < 1 << 15:
        if element_bits(x.kind) == 16 and x.size < 1 << 15 and data_bytes(kind, w.size) > _FEW_BYTES:
            return _search_narrow(w, x, membership)
        if element_bits(x.kind) == 8 and w.size <= 2 * BLOCK:
            return _search_narrow(w, x, membership)
    if element_bits(x.kind) <= 8 and is_worth_tabulating(x) and (w.size > 4 or kind != x.kind):
        return tabulated(search_flat(w, every_value(x.kind), membership), x)
    if w.size < 128 and x.size > 1 and (data_bytes(kind, w.size) <= _FEW_BYTES or x.size <= FEW):
        w, x, result = converted(w, kind), converted(x, kind), new_like(BIT if membership else I8, x)
        kernel = (few_members if membership else few_indices)[kind].run
        bits = element_bits(result.kind)
        run_kernel(kernel, result.data, bits, w.data, 0, x.data, element_bits(kind), x.size, w.size)
        return result
    if x.size <= _SOUGHT:
        result = new_like(BIT if membership else index_kind(w.size), x)
        for index in range(x.size):
            found = _first_of(w, element(x, index))
            put_integer(result.data, result.kind, index, found < w.size if membership else found)
        return result
    if element_bits(w.kind) <= 8 and w.size > 2 * BLOCK:
        return _among(first_places(w), w, x, membership)
    if w.size >> 31 or (w.size > 16 * x.size and w.size > 16 * BLOCK):
        marks: Array = (
            classify_keys(float_keys(w) if w.kind == F64 else w, True)
            if w.size >> 31
            else search_flat(ravel(x), w, True)
        )
        if w.size >> 31 or 4 * ones_in(marks.data, marks.size) < w.size:
            return _among(indices_of(marks), w, x, membership)
    if kind == F64:
        w, x = whole_if_possible(w), whole_if_possible(x)
    if w.kind != F64 and x.kind != F64:
        return search_keys(w, x, membership)
    if has_nan(w):
        return _among(
            indices_of(cast(Array, take(map_flat(EQUALS, lend(w), lend(w), False)))), w, x, membership
        )
    return search_keys(float_keys(converted(w, F64)), float_keys(converted(x, F64)), membership)


@cfunc
def _first_of(w: Array, atom: Word) -> int:
    pattern: Word = 0
    if kind_of(atom) > w.kind:
        return w.size
    if w.kind == BIT:
        return find_bit(w.data, 0, w.size, to_float(atom) != 0)
    put_word(cast(Bytes, address(pattern)), w.kind, 0, atom)
    return first_equal[w.kind].run(NULL, address(pattern), w.data, w.size, 0)


@cfunc
def search_cells(w: Array, x: Array, frame: int, size: int, is_self: bool) -> Array:
    """As `general_search`, with cells on both sides. In a self-search a cell with NaN may match itself."""
    length, count = w.shape[0], product(x.shape, frame)
    if min(length, count) <= 4 or length * count <= 128 or length >> 31:
        return general_search(w, x, frame, size)
    kind = common_kind(w.kind, x.kind)
    if kind == BOXED:
        keys = hashed_cells(w, length, size)
        found = search_keys(keys, keys if x is w else hashed_cells(x, count, size), False)
    else:
        keys = packed_cells(converted(w, kind), length, size)
        found = search_keys(keys, keys if x is w else packed_cells(converted(x, kind), count, size), False)
    if kind == BOXED or kind == F64 or size * element_bits(kind) > 64:
        for index in range(count):
            first = integer_at(found, index)
            if (
                first < length
                and not (is_self and first == index)
                and not cells_match(w, first, x, index, size)
            ):
                return general_search(w, x, frame, size)
            poll()
    return found if frame == 1 else reshaped(found, frame, x.shape)


@cfunc
def search(w: Array, x: Array, membership: bool) -> Array:
    length, size = w.shape[0], cell_size(w, 1)
    frame = x.rank - w.rank + 1
    if frame < 0:
        raise Refusal("the cells searched for must not have a higher rank than the array that holds them")
    if w.kind == BOXED or x.kind == BOXED:
        w, x = flattened(w), flattened(x)
    flat: bool = w.kind != BOXED and x.kind != BOXED
    alike = same_lengths(w.shape + 1, x.shape + frame, w.rank - 1)
    if w.size == 0 or x.size == 0 or not alike or (flat and common_kind(w.kind, x.kind) == BOXED):
        index: int = 0 if alike and size == 0 else length
        result = new_array(BIT if membership else index_kind(index), frame, x.shape)
        spread(result, 0, result.size, number(index < length if membership else index))
        return result
    if flat and w.rank == 1:
        return search_flat(w, x, membership)
    if flat and length * (x.size // size) > 32:
        kind = common_kind(w.kind, x.kind)
        keys: Array | None = (
            exact_keys(converted(w, kind), length, size) if size * element_bits(kind) <= 56 else None
        )
        if keys is not None:
            result = search_flat(
                keys, cast(Array, exact_keys(converted(x, kind), x.size // size, size)), membership
            )
            return result if frame == 1 else reshaped(result, frame, x.shape)
    result = search_cells(w, x, frame, size, False)
    return _below(result, length) if membership else result


_LESS: Operation = operation("less")


@cfunc
@inline
def _place_in(w: Word, value: Word) -> int:
    """The first index of a value in a list that is flat or short, or else its length."""
    size: int = cast(Array, at(w)).size
    words: Words = cast(Words, cast(Array, at(w)).data)
    index: int
    if kind_in(w) != BOXED:
        return (
            size if common_kind(kind_in(w), kind_of(value)) == BOXED else _first_of(cast(Array, at(w)), value)
        )
    for index in range(size):
        if is_array(value) and is_array(words[index]):
            if cast(Array, at(value)).size != cast(Array, at(words[index])).size:
                continue
        if matches(words[index], value):
            return index
    return size


@cfunc
def search_short(w: Word, x: Word, membership: bool) -> Word:
    length = list_size(w)
    if length <= 0 or is_deferred(x):
        return UNSET
    size: int = cast(Array, at(x)).size if is_array(x) else 1
    rank: int = cast(Array, at(x)).rank if is_array(x) else 0
    if rank > 1 or not 0 < size <= SHORT:
        return UNSET
    alike: bool = size > 1 and kind_in(w) == kind_in(x) and BIT < kind_in(w) < BOXED and length <= SHORT
    if length > SHORT:
        if kind_in(w) == BOXED or size > _SOUGHT or (is_array(x) and kind_in(x) == BOXED):
            return UNSET
    elif not alike and size > 4 and (size * length > 256 or kind_in(w) != BOXED):
        return UNSET
    kind: int = BIT if membership else index_kind(length)
    result = new_header(kind, rank, size, data_bytes(kind, size))
    if alike:
        kernel = (few_members if membership else few_indices)[kind_in(w)].run
        kernel(result.data, cast(Array, at(w)).data, cast(Array, at(x)).data, size, length)
        return wrap(result)
    same: bool = is_array(x) and BIT < kind_in(x) == kind_in(w) < BOXED
    for index in range(size):
        if same:
            sought = place_of(cast(Array, at(x)).data, kind_in(x), index)
            place = first_equal[kind_in(x)].run(NULL, sought, cast(Array, at(w)).data, length, 0)
        else:
            place = _place_in(w, element(cast(Array, at(x)), index) if is_array(x) else x)
        put_integer(result.data, result.kind, index, place < length if membership else place)
    return wrap(result)


@cfunc
def index_of(w: object, x: object) -> object:
    return search(with_axis(w, "𝕨"), to_array(x), False)


@cfunc
def member_of(w: object, x: object) -> object:
    return search(with_axis(x, "𝕩"), to_array(w), True)
