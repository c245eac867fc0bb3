"""The cycle collector.

Only a record that can change, such as a scope, can close a cycle, so only those are tracked, and a scope
only once it has outlived its call with a way to reach itself. A collection counts the references among
all that they reach. What has more references than were counted is held from outside, and so is all that
it reaches; the rest is garbage. The scopes of running calls are not entered, so the data that a program
is using is not scanned.
"""

import gc
from typing import Final

from cython import NULL, address, cast, ccall, cfunc, exceptval, inline, nogil, pointer

from rasher.runtime.c import (
    BLANK,
    Header,
    Raw,
    Ref,
    Struct,
    TypeSlots,
    Word,
    Words,
    i32,
    realloc,
    references,
)
from rasher.runtime.memory import (
    bytes_held,
    out_of_memory,
    reclaim_callbacks,
    return_chunks,
)
from rasher.values.array import OWNED, Array, is_array
from rasher.values.function import NAMESPACE, Record, Value, free_record, parts_of, record_model
from rasher.values.storage import BOXED
from rasher.values.words import UNSET, at, drop, is_object, keep, replace

# A collection waits for this many new records at least, and for more after one that had more to scan.
_FEWEST_RECORDS: Final[int] = 2000
# It also runs once allocations have grown the memory in use by half, and by at least this many bytes.
_MIN_GROWTH_BYTES: Final[int] = 32 << 20


class Stack(Struct):
    words: Words
    count: int
    room: int


_tracked: Stack = BLANK
_reached: Stack = BLANK
_live: Stack = BLANK
_next_count: int = _FEWEST_RECORDS
_next_bytes: int = _MIN_GROWTH_BYTES
_collecting: bool = False


@cfunc
@inline
def _push(stack: Ref[Stack], word: Word) -> int:
    if stack.count == stack.room:
        words = cast(Words, realloc(stack.words, 16 * stack.room + 512))
        if words == NULL:
            raise out_of_memory()
        stack.words, stack.room = words, 2 * stack.room + 64
    stack.words[stack.count] = word
    stack.count += 1
    return 0


@cfunc
def track(record: Word) -> int:
    if cast(Record, at(record)).tracked == 0:
        _push(cast(Ref[Stack], address(_tracked)), record)
        cast(Record, at(record)).tracked = _tracked.count
    if _tracked.count > _next_count or bytes_held() > _next_bytes:
        collect()
    return 0


@cfunc
@inline
@nogil
def mark_inert(scope: Word) -> None:
    """Note that a finished scope can be on no cycle that does not pass through a tracked record too."""
    cast(Record, at(scope)).tracked = -1


@cfunc
@nogil
def are_leaves(words: Words, count: int) -> bool:
    """Whether values refer to no others."""
    for index in range(count):
        word = words[index]
        if is_object(word) and (not is_array(word) or cast(Array, at(word)).kind == BOXED):
            return False
    return True


@cfunc
@exceptval(check=False)
def _free_tracked(raw: Raw) -> None:
    place = cast(Record, raw).tracked
    if place > 0:
        _tracked.count -= 1
        last = _tracked.words[_tracked.count]
        _tracked.words[place - 1] = last
        cast(Record, at(last)).tracked = place
    free_record(raw)


@cfunc
def mutable_model(model: Record) -> Record:
    """As `record_model`, for a class whose instances may be tracked."""
    record_model(model, NAMESPACE)
    cast(Ref[TypeSlots], cast(Ref[Header], model).ob_type).tp_dealloc = _free_tracked
    return model


@cfunc
@inline
@nogil
def _mark_of(word: Word) -> pointer[i32]:
    """NULL for a value that cannot be part of a dead cycle."""
    none: pointer[i32] = NULL
    if not is_object(word):
        return none
    if is_array(word):
        return address(cast(Array, at(word)).mark) if cast(Array, at(word)).kind == BOXED else none
    if cast(Value, at(word)).count == 0:
        return none
    if cast(Value, at(word)).role == NAMESPACE and cast(Record, at(word)).tracked == 0:
        return none
    return address(cast(Value, at(word)).mark)


@cfunc
@inline
def _visit(words: Words, count: int, counting: bool) -> int:
    """While counting, a mark is one more than the references found. Finding a value live clears it."""
    for index in range(count):
        mark = _mark_of(words[index])
        if mark == NULL:
            continue
        if counting:
            if mark[0] <= 0:
                mark[0] = 1
                _push(cast(Ref[Stack], address(_reached)), words[index])
            mark[0] += 1
        elif mark[0] > 0:
            mark[0] = 0
            _push(cast(Ref[Stack], address(_live)), words[index])
    return count


@cfunc
def _visit_children(word: Word, counting: bool) -> int:
    if not is_array(word):
        return _visit(parts_of(word), cast(Record, at(word)).count, counting)
    _visit(address(cast(Array, at(word)).fill), 1, counting)
    if cast(Array, at(word)).storage != OWNED:
        return _visit(address(cast(Array, at(word)).owner), 1, counting)
    return _visit(cast(Words, cast(Array, at(word)).data), cast(Array, at(word)).size, counting)


@ccall
def collect() -> int:
    """Free dead cycles. Gives the number of records still tracked."""
    global _collecting, _next_count, _next_bytes
    if _collecting:
        return _tracked.count
    has_grown: bool = bytes_held() > _next_bytes
    _reached.count = 0
    for index in range(_tracked.count):
        cast(Record, at(_tracked.words[index])).mark = 1
        _push(cast(Ref[Stack], address(_reached)), _tracked.words[index])
    done: int = 0
    while done < _reached.count:
        _visit_children(_reached.words[done], True)
        done += 1
    scanned: int = 0
    for index in range(_reached.count):
        word = _reached.words[index]
        if 0 < _mark_of(word)[0] <= references(cast(Raw, word)):
            _visit(address(word), 1, False)
            while _live.count:
                _live.count -= 1
                scanned += _visit_children(_live.words[_live.count], False)
    dead: int = 0
    roots = _tracked.count
    for index in range(_reached.count):
        word = _reached.words[index]
        if _mark_of(word)[0] and index < roots:
            _reached.words[dead] = keep(word)
            dead += 1
        _mark_of(word)[0] = 0
    _collecting = True
    for index in range(dead):
        word = _reached.words[index]
        for part in range(cast(Record, at(word)).count):
            replace(parts_of(word) + part, UNSET)
        drop(word)
    _collecting = False
    _next_count = _tracked.count + _FEWEST_RECORDS + scanned // 2
    if has_grown:
        # Idle small blocks count as in use, so without this each collection would raise the threshold.
        return_chunks(bytes_held() // 2)
        _next_bytes = bytes_held() + max(_MIN_GROWTH_BYTES, bytes_held() // 2)
    return _tracked.count


# Python's collector frees the cycles of its own objects that refer to values.
reclaim_callbacks.extend([gc.collect, collect])
