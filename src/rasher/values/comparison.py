"""Matching, ordering and hashing of any values. Values that match hash alike, however they are stored."""

from typing import Final

from cython import cast, cfunc, inline, nogil

from rasher.kernels.kinds import BIT, F64
from rasher.runtime.bits import read_bits
from rasher.runtime.c import Bytes, Floats, Word, memcmp, u64
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll, poll_at
from rasher.values.array import Array, element, is_array, same_shape
from rasher.values.elements import enclosed, place_of
from rasher.values.function import is_derived, is_train, is_value, parts_of
from rasher.values.storage import BOXED, element_bits, integer_in, width_shift
from rasher.values.words import at, is_number, is_object, number, to_float

# How a value compares with another, unless they tie, which is 0.
LATER: Final[int] = 1
EARLIER: Final[int] = 2

_MULTIPLIER: Final[int] = 0x2545F4914F6CDD1D
# Flat elements this small are matched with no safepoint between them.
_UNPOLLED: Final[int] = 64


@cfunc
@inline
def matches(w: Word, x: Word) -> bool:
    if is_number(w) and is_number(x):
        return to_float(w) == to_float(x)
    return objects_match(w, x) if is_object(w) and is_object(x) else w == x


@cfunc
@inline
@nogil
def same_bytes(first: Bytes, second: Bytes, size: int) -> bool:
    """As `memcmp`, but a few bytes take two comparisons, which may overlap, and no call."""
    if size > 16:
        return memcmp(first, second, size) == 0
    if size >= 8:
        return memcmp(first, second, 8) == 0 and memcmp(first + size - 8, second + size - 8, 8) == 0
    if size >= 4:
        return memcmp(first, second, 4) == 0 and memcmp(first + size - 4, second + size - 4, 4) == 0
    return size == 0 or (
        first[0] == second[0]
        and first[size >> 1] == second[size >> 1]
        and first[size - 1] == second[size - 1]
    )


@cfunc
def objects_match(w: Word, x: Word) -> bool:
    if is_array(w):
        if not is_array(x) or not same_shape(cast(Array, at(w)), cast(Array, at(x))):
            return False
        if cast(Array, at(w)).size > _UNPOLLED:
            poll()
        elif (
            cast(Array, at(w)).kind == cast(Array, at(x)).kind and element_bits(cast(Array, at(w)).kind) == 8
        ):
            return same_bytes(cast(Array, at(w)).data, cast(Array, at(x)).data, cast(Array, at(w)).size)
        return runs_match(cast(Array, at(w)), 0, cast(Array, at(x)), 0, cast(Array, at(w)).size)
    if w == x:
        return True
    if not ((is_derived(w) and is_derived(x)) or (is_train(w) and is_train(x))):
        return False
    poll()
    for index in range(3):
        if not is_same(parts_of(w)[index], parts_of(x)[index]):
            return False
    return True


@cfunc
def is_same(w: Word, x: Word) -> bool:
    """As `matches`, but NaN is the same as NaN."""
    if is_number(w) and is_number(x):
        return compare(w, x) == 0
    if w == x or not (is_array(w) and is_array(x)):
        return w == x or matches(w, x)
    if not same_shape(cast(Array, at(w)), cast(Array, at(x))):
        return False
    poll()
    for index in range(cast(Array, at(w)).size):
        poll_at(index)
        if not is_same(element(cast(Array, at(w)), index), element(cast(Array, at(x)), index)):
            return False
    return True


@cfunc
def runs_match(w: Array, w_start: int, x: Array, x_start: int, count: int) -> bool:
    kind: int = w.kind
    if kind == x.kind and kind != BOXED:
        if kind == BIT:
            whole: int = count & -64 if (w_start | x_start) & 7 == 0 else 0
            if whole and memcmp(w.data + w_start // 8, x.data + x_start // 8, whole // 8):
                return False
            for done in range(whole, count, 64):
                step = min(64, count - done)
                if read_bits(w.data, w_start + done, step) != read_bits(x.data, x_start + done, step):
                    return False
            return True
        first, second = place_of(w.data, kind, w_start), place_of(x.data, kind, x_start)
        if kind == F64:
            for index in range(count):
                if cast(Floats, first)[index] != cast(Floats, second)[index]:
                    return False
            return True
        return same_bytes(first, second, count << width_shift(kind))
    poll()
    for index in range(count):
        poll_at(index)
        if not matches(element(w, w_start + index), element(x, x_start + index)):
            return False
    return True


@cfunc
@inline
def compare(w: Word, x: Word) -> int:
    """Where `w` stands from `x` in the array ordering. NaN follows all other numbers."""
    a: float
    b: float
    if is_number(w) and is_number(x):
        a, b = to_float(w), to_float(x)
        if a == a and b == b:
            return EARLIER if a < b else LATER if a > b else 0
        return EARLIER if a == a else LATER if b == b else 0
    if is_object(w) or is_object(x):
        return compare_objects(w, x)
    if is_number(w) or is_number(x):
        return EARLIER if is_number(w) else LATER
    return EARLIER if w < x else LATER if w > x else 0


@cfunc
def compare_runs(w: Array, w_start: int, x: Array, x_start: int, count: int) -> int:
    kind: int = w.kind
    if kind == x.kind and kind != BOXED and kind != F64:
        for index in range(count):
            first, second = (
                integer_in(w.data, kind, w_start + index),
                integer_in(x.data, kind, x_start + index),
            )
            if first != second:
                return LATER if first > second else EARLIER
        return 0
    for index in range(count):
        order = compare(element(w, w_start + index), element(x, x_start + index)) + poll_at(index)
        if order:
            return order
    return 0


@cfunc
@inline
def _order(w: int, x: int) -> int:
    return LATER if w > x else EARLIER if w < x else 0


@cfunc
def compare_objects(w: Word, x: Word) -> int:
    if is_value(w) or is_value(x):
        raise Refusal("functions, modifiers and namespaces have no order")
    poll()
    if is_array(w) and is_array(x) and cast(Array, at(w)).rank == cast(Array, at(x)).rank == 1:
        w_size, x_size = cast(Array, at(w)).size, cast(Array, at(x)).size
        order = compare_runs(cast(Array, at(w)), 0, cast(Array, at(x)), 0, min(w_size, x_size))
        return order or _order(w_size, x_size)
    a = cast(Array, at(w)) if is_array(w) else enclosed(w, 0)
    b = cast(Array, at(x)) if is_array(x) else enclosed(x, 0)
    if (a.size == 0) != (b.size == 0):
        return _order(a.size, b.size)
    # Elements are compared while their indices exist in both; a tie is settled by shape, then by rank.
    tie = _order(a.rank + is_array(w), b.rank + is_array(x))
    count: int = a.size != 0
    for back in range(1, min(a.rank, b.rank) + 1):
        first, second = a.shape[a.rank - back], b.shape[b.rank - back]
        count *= min(first, second)
        if first != second:
            tie = _order(first, second)
            break
    return compare_runs(a, 0, b, 0, count) or tie


@cfunc
@inline
@nogil
def mix(state: u64, word: u64) -> u64:
    """Add a word to a hash. Every bit of it reaches the high bits, which tables use."""
    state = (state ^ word ^ (word >> 32)) * cast(u64, _MULTIPLIER)
    return state ^ (state >> 29)


@cfunc
@inline
def hash_into(state: u64, word: Word) -> u64:
    if is_number(word):
        return mix(state, number(to_float(word) + 0.0) if to_float(word) == to_float(word) else 1)
    return hash_object(state, word) if is_object(word) else mix(state, word)


@cfunc
def hash_run(state: u64, x: Array, start: int, count: int) -> u64:
    for index in range(count):
        state = hash_into(state, element(x, start + index))
    return state


@cfunc
def hash_object(state: u64, word: Word) -> u64:
    poll()
    if is_array(word):
        x = cast(Array, at(word))
        for axis in range(x.rank):
            state = mix(state, x.shape[axis] + 2)
        return hash_run(mix(state, x.rank), x, 0, x.size)
    if not (is_derived(word) or is_train(word)):
        return mix(state, word)
    for index in range(3):
        state = hash_into(state, parts_of(word)[index])
    return state
