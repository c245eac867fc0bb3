"""Sort and Grade.

a flat list                     see `flatsort`
flat cells, or flat lists       sorted by as many leading elements as fit a key, and then the ties likewise
anything else, or a few cells   a merge sort
"""

from typing import Annotated, Final

from cython import cast, cclass, cfunc, final, inline, no_gc, nogil

from rasher.kernels.kinds import BIT, F64, I8
from rasher.primitives.arguments import with_axis
from rasher.primitives.arithmetic import define_monad, define_on_words
from rasher.primitives.bins import bins_down, bins_down_short, bins_up, bins_up_short
from rasher.primitives.flatsort import is_marked, mark_ordered, order_rows, ordered_bits
from rasher.primitives.jobs import Job, bit_length, bounds_of, index_kind, run_job, scratch
from rasher.primitives.quicksort import SPARE_KEYS, sort_keys, sort_on_threads
from rasher.primitives.reshape import counted, ravel
from rasher.primitives.select import select_cells
from rasher.primitives.short import SHORT, bits_in, cells_at, kind_in, list_of_bits, list_size
from rasher.runtime.bits import low_mask
from rasher.runtime.c import BLANK, Address, Bytes, Ints, Word, Words, attempt, count_ones, prefetch, u64
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, cell_size, element, is_array, new_list, take
from rasher.values.comparison import EARLIER, LATER, compare, compare_runs
from rasher.values.elements import flattened
from rasher.values.function import add_shortcut, define
from rasher.values.storage import BOXED, common_kind, element_bits, integer_in, put_integer
from rasher.values.words import UNSET, at, keep, lend, to_float

# Fewer cells than this are quicker to compare than to key.
_KEYED: Final[int] = 12
# Cells that still tie after this many keys are compared instead.
_MOST_KEYS: Final[int] = 12


@cfunc
@inline
def _compare_cells(x: Array, first: int, second: int, size: int) -> int:
    if size == 1:
        return compare(element(x, first), element(x, second))
    return compare_runs(x, first * size, x, second * size, size)


@cfunc
def _merge_sort(x: Array, order: Ints, spare: Ints, count: int, size: int, misplaced: int) -> int:
    """Sort the indices of cells. `misplaced` is how a cell compares with one that it must follow."""
    if count < 2:
        return 0
    poll()
    half = count >> 1
    _merge_sort(x, order, spare, half, size, misplaced)
    _merge_sort(x, order + half, spare, count - half, size, misplaced)
    if count > 8 and _compare_cells(x, order[half - 1], order[half], size) != misplaced:
        return 0
    for index in range(half):
        spare[index] = order[index]
    left: int = 0
    right = half
    while left < half:
        poll()
        if right < count and _compare_cells(x, spare[left], order[right], size) == misplaced:
            order[left + right - half], right = order[right], right + 1
        else:
            order[left + right - half], left = spare[left], left + 1
    return 0


@no_gc
@final
@cclass
class _Digits(Job):
    """Reads cells as strings of digits: an element less `low`, or half of a float. Zero is past the end."""

    x: Array
    size: int
    down: bool
    floats: bool
    low: int
    bits: int
    longest: int
    index_bits: int
    # The keys to make, and their first digit.
    keys: Words
    depth: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        bits, depth, low, keys = self.bits, self.depth, self.low, self.keys
        mask, digits = low_mask(self.index_bits), (64 - self.index_bits) // bits
        flip: u64 = (-cast(u64, self.down) ^ ~low_mask(63)) & ~mask
        for index in range(start, start + count):
            cell: int = keys[index] & mask
            source, first, length = cast(Address, self.x), cell * self.size, self.size
            if self.x.kind == BOXED:
                prefetch(at(cast(Words, self.x.data)[keys[min(index + 8, start + count - 1)] & mask]))
                source, first = at(cast(Words, self.x.data)[cell]), 0
                length = cast(Array, source).size
            data, kind = cast(Array, source).data, cast(Array, source).kind
            present = max(0, min(digits, (length << self.floats) - depth))
            key: u64 = 0
            for place in range(depth, depth + present):
                if self.floats:
                    value = ordered_bits(to_float(element(cast(Array, source), first + (place >> 1))))
                    key = (key << bits) + (value & low_mask(32) if place & 1 else value >> 32) - low
                else:
                    key = (key << bits) + (integer_in(data, kind, first + place) - low)
            keys[index] = (key << (64 - present * bits & 63) ^ flip) | cell
        return 0

    @cfunc
    def refine(self, keys: Words, spare: Ints, count: int, level: int) -> int:
        """Sort indices that tie on their first `level` keys."""
        if count < 4 or level == _MOST_KEYS:
            return _merge_sort(
                self.x, cast(Ints, keys), spare, count, self.size, EARLIER if self.down else LATER
            )
        mask, digits = low_mask(self.index_bits), (64 - self.index_bits) // self.bits
        self.keys, self.depth = keys, level * digits
        run_job(self, count, 8, 1)
        if count > SPARE_KEYS:
            sort_on_threads(cast(Bytes, keys), count, 1)
        else:
            sort_keys(cast(Bytes, keys), cast(Bytes, spare), count, 1)
        poll()
        start: int = 0
        while start < count:
            end, leader = start, keys[start]
            while end < count and keys[end] ^ leader <= mask:
                keys[end] &= mask
                end += 1
            if end > start + 1 and (level + 1) * digits < self.longest << self.floats:
                last = (leader ^ -cast(u64, self.down) ^ ~low_mask(63)) >> (64 - digits * self.bits)
                if self.x.kind != BOXED or last & low_mask(self.bits):
                    self.refine(keys + start, spare, end - start, level + 1)
            start = end + poll()
        return 0


@cfunc
def _digits_for(x: Array, size: int) -> _Digits | None:
    digits: _Digits = _Digits.__new__(_Digits)
    digits.x, digits.size, digits.longest, digits.index_bits = x, size, size, bit_length(x.shape[0])
    kind: int = x.kind
    if kind == BOXED:
        kind = -1
        for index in range(x.size):
            word = element(x, index)
            if size != 1 or not is_array(word) or cast(Array, at(word)).rank != 1:
                return None
            if cast(Array, at(word)).size:
                digits.longest = max(digits.longest, cast(Array, at(word)).size)
                kind = common_kind(
                    kind if kind >= 0 else cast(Array, at(word)).kind, cast(Array, at(word)).kind
                )
                if kind == BOXED:
                    return None
        digits.bits = min(32, element_bits(max(I8, kind))) + 1
        digits.low = -1 if kind >= F64 else -1 - (cast(int, 1) << (digits.bits - 2))
    elif kind == F64:
        digits.bits = 32
    else:
        bounds = bounds_of(x, x.size)
        digits.low, digits.bits = bounds.low, max(1, bit_length(bounds.high - bounds.low))
    digits.floats = kind == F64
    return digits if digits.bits + digits.index_bits <= 64 else None


@cfunc
def grade(x: Array, down: bool) -> Array:
    length, size = x.shape[0], cell_size(x, 1)
    if length < 2 or size == 0:
        return counted(1, x.shape)
    x = flattened(x)
    if size == 1 and x.kind != BOXED and (length >> 32 == 0 or element_bits(x.kind) < 32):
        return order_rows(ravel(x), length, down, True)
    room, result = (
        scratch(8 * (length + max(length // 2, min(length, SPARE_KEYS))), -1),
        new_list(index_kind(length - 1), length),
    )
    order = cast(Ints, room.data)
    for index in range(length):
        order[index] = index
    digits: _Digits | None = _digits_for(x, size) if length >= _KEYED else None
    if digits is None:
        _merge_sort(x, order, order + length, length, size, EARLIER if down else LATER)
    else:
        digits.down = down
        digits.refine(cast(Words, order), order + length, length, 0)
    for index in range(length):
        put_integer(result.data, result.kind, index, order[index])
    return result


@cfunc
def _sort(x: Array, down: bool) -> Array:
    order: Annotated[Ints, 2 * _KEYED] = BLANK
    if x.shape[0] < 2 or x.size == 0 or is_marked(x, down):
        return x
    if x.rank == 1 and x.kind == BOXED and x.size < _KEYED:
        for index in range(x.size):
            order[index] = index
        _merge_sort(x, order, order + _KEYED, x.size, 1, EARLIER if down else LATER)
        return cast(Array, take(cells_at(lend(x), order, x.size)))
    x = flattened(x)
    if x.rank == 1 and x.kind != BOXED:
        return mark_ordered(order_rows(x, x.size, down, False), down)
    return select_cells(grade(x, down), x, 1)


@cfunc
def grade_up(x: object) -> object:
    return grade(with_axis(x, "𝕩"), False)


@cfunc
def grade_down(x: object) -> object:
    return grade(with_axis(x, "𝕩"), True)


@cfunc
def sort_up(x: object) -> object:
    return _sort(with_axis(x, "𝕩"), False)


@cfunc
def sort_down(x: object) -> object:
    return _sort(with_axis(x, "𝕩"), True)


@cfunc
@inline
def _sorted_quickly(x: Word, down: bool) -> Word:
    """A list that is known to be in order or is a word of bits, or else UNSET."""
    size = list_size(x)
    if size >= 0 and is_marked(cast(Array, at(x)), down):
        return keep(x)
    if not 0 < size <= SHORT or kind_in(x) != BIT:
        return UNSET
    ones: int = count_ones(bits_in(x))
    return attempt(list_of_bits(low_mask(ones) << (0 if down else size - ones) if ones else 0, size))


@cfunc
def _sorted_up(x: Word) -> Word:
    return _sorted_quickly(x, False)


@cfunc
def _sorted_down(x: Word) -> Word:
    return _sorted_quickly(x, True)


define("⍋", grade_up, bins_up)
define("⍒", grade_down, bins_down)
define_monad("∧", sort_up)
define_monad("∨", sort_down)
define_on_words("∧", _sorted_up)
define_on_words("∨", _sorted_down)
add_shortcut("⍋", bins_up_short)
add_shortcut("⍒", bins_down_short)
