"""`•HashMap`. A map is a namespace of methods, which share a store.

Set and Delete return the namespace, but the store does not keep it alive, so that a map is no cycle and is
freed at once. If only a method is left, it makes a new namespace.

The entries are keys and values in turn, in the order that they were set; a deleted one is unset. They are
found through a table with linear probing, whose slots hold 32 bits of a hash above an entry's number + 1.
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, exceptval, final, inline, nogil, pointer

from rasher.kernels.kinds import BIT, C8, F64, I8, I32
from rasher.primitives.arguments import as_list
from rasher.runtime.c import (
    BLANK,
    Raw,
    Ref,
    TypeSlots,
    Word,
    Words,
    memcpy,
    prefetch,
    u32,
    u64,
)
from rasher.runtime.errors import Refusal
from rasher.runtime.memory import out_of_memory
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    Array,
    element,
    is_array,
    is_deferred,
    new_header,
    new_list,
    peek,
    resolve,
    take,
    unwrap,
    wrap,
)
from rasher.values.comparison import hash_into, matches, mix, same_bytes
from rasher.values.cycles import mark_inert, mutable_model, track
from rasher.values.elements import finished, spread
from rasher.values.function import (
    FUNCTION,
    Primitive,
    Record,
    free_record,
    named,
    new_record,
    parts_of,
    record_model,
    refused,
)
from rasher.values.namespace import VARIABLES, Layout, new_scope
from rasher.values.storage import BOXED, integer_in, kind_of, width_shift
from rasher.values.words import (
    NOTHING,
    NUMBERS,
    UNSET,
    ZERO,
    at,
    drop,
    is_character,
    is_object,
    keep,
    lend,
    number,
    replace,
    to_code,
    to_float,
)

_METHODS = ["Get", "Has", "Set", "Delete", "Count", "Keys", "Values"]
_GET: Final[int] = 0
_HAS: Final[int] = 1
_SET: Final[int] = 2
_DELETE: Final[int] = 3
_COUNT: Final[int] = 4
_KEYS: Final[int] = 5
_VALUES: Final[int] = 6

# A store's parts. The last three are integers on top of NUMBERS, so that they are not taken for objects.
_ENTRIES: Final[int] = 0
_TABLE: Final[int] = 1
_USED: Final[int] = 2
_LIVE: Final[int] = 3
_NAMESPACE: Final[int] = 4

_NO_BYTE: Final[int] = 128
# A new map fetches the slots of this many keys at once.
_BATCH: Final[int] = 16
_LONG_PROBE: Final[int] = 16
_SMALLEST: Final[int] = 8
_LARGEST: Final[int] = 1 << 31

_layout: Layout = Layout({name.lower(): VARIABLES + index for index, name in enumerate(_METHODS)})


@cfunc
@inline
@nogil
def _words(array: Word) -> Words:
    return cast(Words, cast(Array, at(array)).data)


@cfunc
@inline
@nogil
def _integer(word: Word) -> int:
    return cast(int, word - cast(Word, NUMBERS))


@cfunc
def _hash_list(x: Array) -> u64:
    """The low bytes of eight elements are mixed at once. An element that needs more is also mixed whole."""
    state: u64 = x.size + 1
    group: u64 = 0
    index: int = 0
    if x.kind == I8 or x.kind == C8:
        while index + 8 <= x.size:
            memcpy(address(group), x.data + index, 8)
            state, index = mix(state, group), index + 8
        group = 0
        for rest in range(x.size - index):
            group |= cast(u64, x.data[index + rest]) << 8 * rest
        return mix(state, group)
    kind: int = x.kind
    for index in range(x.size):
        word = element(x, index)
        code: int = _NO_BYTE
        if kind <= I32:
            code = integer_in(x.data, kind, index)
        elif is_character(word):
            code = (to_code(word) ^ 128) - 128
        elif kind_of(word) <= I8:
            code = cast(int, to_float(word))
        if -128 <= code < 128:
            group |= cast(u64, code & 255) << 8 * (index & 7)
        else:
            state = mix(state, (_hash(word) if is_object(word) else word) + index)
        if index & 7 == 7:
            state, group = mix(state, group), 0
    return mix(state, group)


@cfunc
@inline
def _hash(key: Word) -> u64:
    if is_array(key) and cast(Array, at(key)).rank == 1:
        if cast(Array, at(key)).kind == BOXED:
            poll()
        return _hash_list(cast(Array, at(key)))
    return hash_into(0, key)


@cfunc
@inline
def _same(stored: Word, key: Word) -> bool:
    if not (is_array(stored) and is_array(key)):
        return matches(stored, key)
    kind: int = cast(Array, at(key)).kind
    size = cast(Array, at(key)).size
    if (
        kind != cast(Array, at(stored)).kind
        or kind in (BIT, F64, BOXED)
        or cast(Array, at(key)).rank != 1
        or cast(Array, at(stored)).rank != 1
    ):
        return matches(stored, key)
    first, second = cast(Array, at(stored)).data, cast(Array, at(key)).data
    return size == cast(Array, at(stored)).size and same_bytes(first, second, size << width_shift(kind))


@cfunc
@inline
@nogil
def _home(slot: u64, size: int) -> int:
    return cast(int, (slot >> 32) * cast(u64, size) >> 32)


@cfunc
@inline
def _find(parts: Words, key: Word, mark: u64) -> Words:
    """The slot of a key, or the empty one where it belongs. `mark` is the high half of its hash."""
    table, size = _words(parts[_TABLE]), cast(Array, at(parts[_TABLE])).size
    place = _home(mark, size)
    while table[place] != 0:
        if (table[place] ^ mark) >> 32 == 0 and _same(_entry(parts, table[place])[0], key):
            break
        place = (place + 1) & (size - 1)
    return table + place


@cfunc
@inline
@nogil
def _entry(parts: Words, slot: u64) -> Words:
    return _words(parts[_ENTRIES]) + 2 * (cast(int, cast(u32, slot)) - 1)


@cfunc
def _rebuild(parts: Words, wanted: int) -> int:
    """Close up the entries, with room for `wanted` in all. The table is then at most half full."""
    size: int = 2 * _SMALLEST
    while size < 2 * wanted:
        size *= 2
    if size > 2 * _LARGEST:
        raise out_of_memory()
    used, live, old_slots = _integer(parts[_USED]), _integer(parts[_LIVE]), unwrap(parts[_TABLE])
    numbers: Array | None = None if used == live else _new_numbers(parts)
    slots = new_list(F64, size)
    spread(slots, 0, size, ZERO)
    if live:
        _rehash(slots, cast(Array, old_slots), numbers)
    # Another thread may have changed the map meanwhile.
    if used != _integer(parts[_USED]) or live != _integer(parts[_LIVE]) or peek(old_slots) != parts[_TABLE]:
        return _rebuild(parts, max(wanted, _integer(parts[_LIVE]) + 1))
    entries = new_header(BOXED, 1, 0, 8 * size)
    for index in range(used):
        entry = _words(parts[_ENTRIES]) + 2 * index
        if entry[0] != UNSET:
            memcpy(cast(Words, entries.data) + entries.size, entry, 16)
            entries.size += 2
    if used:
        cast(Array, at(parts[_ENTRIES])).size = 0
    replace(parts + _ENTRIES, wrap(entries))
    replace(parts + _TABLE, wrap(slots))
    parts[_USED] = parts[_LIVE]
    return 0


@cfunc
def _new_numbers(parts: Words) -> Array:
    """Each entry's number + 1, once the deleted ones are gone."""
    numbers = new_list(I32, _integer(parts[_USED]))
    count: int = 0
    for index in range(numbers.size):
        count += _words(parts[_ENTRIES])[2 * index] != UNSET
        cast(pointer[u32], numbers.data)[index] = count
    return numbers


@cfunc
def _rehash(slots: Array, old: Array, numbers: Array | None) -> int:
    table, size = cast(Words, slots.data), slots.size
    for index in range(old.size):
        slot = cast(Words, old.data)[index + poll()]
        if slot == 0 or (numbers is not None and cast(u32, slot) > numbers.size):
            continue
        place = _home(slot, size)
        while table[place] != 0:
            place = (place + 1) & (size - 1)
        table[place] = (
            slot
            if numbers is None
            else slot >> 32 << 32 | cast(pointer[u32], numbers.data)[cast(u32, slot) - 1]
        )
    return 0


@cfunc
@inline
def _set(parts: Words, key: Word, mark: u64, value: Word) -> int:
    """Borrows the key and the value."""
    slot = _find(parts, key, mark)
    if slot[0] != 0:
        replace(_entry(parts, slot[0]) + 1, keep(value))
        return 0
    if 2 * _integer(parts[_USED]) == cast(Array, at(parts[_TABLE])).size:
        return _grow_and_set(parts, key, mark, value)
    size = cast(Array, at(parts[_TABLE])).size
    if (slot - _words(parts[_TABLE]) - _home(mark, size)) & (size - 1) > _LONG_PROBE and not matches(
        key, key
    ):
        # A key with NaN in it is never found again, so it can go anywhere, and need not pile up.
        mark = mix(mark, parts[_USED]) >> 32 << 32
        slot = _find(parts, key, mark)
    parts[_USED] += 1
    parts[_LIVE] += 1
    slot[0] = mark | _integer(parts[_USED])
    entry = _entry(parts, slot[0])
    entry[0], entry[1] = keep(key), keep(value)
    cast(Array, at(parts[_ENTRIES])).size += 2
    return 0


@cfunc
def _grow_and_set(parts: Words, key: Word, mark: u64, value: Word) -> int:
    _rebuild(parts, _integer(parts[_LIVE]) * 3 // 2 + 1)
    return _set(parts, key, mark, value)


@cfunc
def _delete(parts: Words, slot: Words) -> int:
    entry = _entry(parts, slot[0])
    table, size = _words(parts[_TABLE]), cast(Array, at(parts[_TABLE])).size
    gap: int = slot - table
    place = (gap + 1) & (size - 1)
    # Later slots of the run move back, unless that would put one before its home.
    while table[place] != 0:
        if (place - _home(table[place], size)) & (size - 1) >= (place - gap) & (size - 1):
            table[gap], gap = table[place], place
        place = (place + 1) & (size - 1)
    table[gap] = 0
    parts[_LIVE] -= 1
    replace(entry, UNSET)
    replace(entry + 1, UNSET)
    return 0


@cfunc
def _column(parts: Words, column: int) -> Word:
    if _integer(parts[_USED]) > 2 * _integer(parts[_LIVE]) + _SMALLEST:
        _rebuild(parts, 2 * _integer(parts[_LIVE]))
    result = new_list(BOXED, _integer(parts[_LIVE]))
    words = _words(parts[_ENTRIES]) + column
    done: int = 0
    for index in range(_integer(parts[_USED])):
        if words[2 * index] != UNSET:
            cast(Words, result.data)[done] = keep(words[2 * index])
            done += 1
    return wrap(finished(result))


@cfunc
def _refusal(method: int, reason: str, w: Word, x: Word) -> Exception:
    return refused(f"(hashmap).{_METHODS[method]}", reason, None if w == NOTHING else unwrap(w), unwrap(x))


@cfunc
@inline
def _answer(store: Word, method: int, w: Word, x: Word) -> Word:
    """Borrows the arguments."""
    parts = parts_of(store)
    if is_deferred(x):
        resolve(x)
    if method == _SET:
        if w == NOTHING:
            raise _refusal(method, "needs a left argument", w, x)
        if is_deferred(w):
            resolve(w)
        _set(parts, w, _hash(w) >> 32 << 32, x)
        return _namespace(store)
    if w != NOTHING and method != _GET:
        raise _refusal(method, "takes no left argument", w, x)
    if method >= _COUNT:
        return number(_integer(parts[_LIVE])) if method == _COUNT else _column(parts, method - _KEYS)
    slot = _find(parts, x, _hash(x) >> 32 << 32)
    if method == _HAS:
        return number(slot[0] != 0)
    if slot[0] == 0:
        if w == NOTHING:
            raise _refusal(method, "there is no such key", w, x)
        return keep(w)
    if method == _GET:
        return keep(_entry(parts, slot[0])[1])
    _delete(parts, slot)
    return _namespace(store)


@final
@cclass
class _Method(Record):
    """The parts are the store, and the method's number on top of NUMBERS."""

    @property
    def label(self) -> str:
        return f"(hashmap).{_METHODS[_integer(self.parts[1])]}"

    def __reduce__(self) -> tuple[object, ...]:
        return _method_of, (unwrap(self.parts[0]), _integer(self.parts[1]))

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        try:
            return _answer(self.parts[0], _integer(self.parts[1]), w, x)
        finally:
            drop(w)
            drop(x)


@final
@cclass
class _Store(Record):
    def __reduce__(self) -> tuple[object, ...]:
        return _new_store, (0,), (take(_column(self.parts, 0)), take(_column(self.parts, 1)))

    def __setstate__(self, columns: tuple[Array, Array]) -> None:
        _add_all(self.parts, columns[0], columns[1])


@final
@cclass
class _Witness(Record):
    """A hidden part of the namespace, which tells the store when that is freed."""


@cfunc
@exceptval(check=False)
def _free_witness(raw: Raw) -> None:
    parts_of(cast(Record, raw).parts[0])[_NAMESPACE] = NUMBERS
    free_record(raw)


_METHOD: Record = record_model(_Method(), FUNCTION)
_STORE: Record = mutable_model(_Store())
_WITNESS: Record = record_model(_Witness(), FUNCTION)
cast(Ref[TypeSlots], _Witness).tp_dealloc = _free_witness


def _new_store(room: int) -> object:
    store = take(new_record(_STORE, _NAMESPACE + 1))
    for index in range(_NAMESPACE + 1):
        parts_of(lend(store))[index] = NUMBERS
    _rebuild(parts_of(lend(store)), room)
    track(lend(store))
    return store


def _method_of(store: object, method: int) -> object:
    scope = take(_namespace(lend(store)))
    return unwrap(parts_of(lend(scope))[VARIABLES + method])


@cfunc
def _namespace(store: Word) -> Word:
    if parts_of(store)[_NAMESPACE] != NUMBERS:
        return keep(_integer(parts_of(store)[_NAMESPACE]))
    scope = take(new_scope(UNSET, lend(_layout), _VALUES + 2))
    for index in range(_VALUES + 2):
        part = new_record(_METHOD if index <= _VALUES else _WITNESS, 2)
        parts_of(part)[0], parts_of(part)[1] = keep(store), NUMBERS + index
        parts_of(lend(scope))[VARIABLES + index] = part
    parts_of(store)[_NAMESPACE] = NUMBERS + lend(scope)
    mark_inert(lend(scope))
    return wrap(scope)


@cfunc
def _make_map(w: object, x: object) -> object:
    keys, values = as_list(w, "𝕨"), as_list(x, "𝕩")
    if keys.size != values.size:
        raise Refusal("𝕨 and 𝕩 must have the same length")
    store = _new_store(keys.size)
    _add_all(parts_of(lend(store)), keys, values)
    return take(_namespace(lend(store)))


@cfunc
def _add_all(parts: Words, keys: Array, values: Array) -> int:
    marks: Annotated[Words, _BATCH] = BLANK
    for index in range(keys.size):
        if index % _BATCH == 0:
            poll()
            for ahead in range(min(_BATCH, keys.size - index)):
                marks[ahead] = _hash(element(keys, index + ahead)) >> 32 << 32
                prefetch(_words(parts[_TABLE]) + _home(marks[ahead], cast(Array, at(parts[_TABLE])).size))
        _set(parts, element(keys, index), marks[index % _BATCH], element(values, index))
        if _integer(parts[_LIVE]) == index:
            raise Refusal(f"the key at index {index} of 𝕨 is a duplicate")
    return 0


HASH_MAP = named("•HashMap", Primitive(), NULL, _make_map)
