"""A word holds any BQN value in 64 bits, so that numbers and characters need no allocation.

    0                      no value: an unset variable or element, or a missing fill
    1 to 2**48 - 1         the address of an Array or a Value
    2**48 + 2**32 + n      the character n, or for large n a marker such as NOTHING
    2**49 and up           a number: its IEEE bits plus 2**49

Variables and boxed elements are words, and the VM computes with them. References held in words are
counted by hand: a function *consumes* a word if it takes over the reference, even when it raises, and
*borrows* it otherwise. Primitives take ordinary objects instead: float, Character, Array and Value.
"""

from typing import Final

from cython import address, cast, cfunc, exceptval, inline, nogil

from rasher.kernels.kinds import FAILED
from rasher.runtime.c import (
    Address,
    Floats,
    Raw,
    Word,
    Words,
    deallocate,
    incref,
    malloc,
    realloc,
    references,
    unlikely,
)

UNSET: Final[int] = 0
CHARACTERS: Final[int] = (1 << 48) + (1 << 32)
NUMBERS: Final[int] = 1 << 49
LAST_CHARACTER: Final[int] = 0x10FFFF
NOTHING: Final[int] = CHARACTERS + (1 << 32)
# Other modules number their own markers from here.
MARKERS: Final[int] = NOTHING + 1

ZERO: Final[int] = NUMBERS
ONE: Final[int] = NUMBERS + (0x3FF << 52)
SPACE: Final[int] = CHARACTERS + 32

# Freeing recurses through containers this deep, and leaves the rest for the outermost one.
_FREE_DEPTH: Final[int] = 200


@cfunc
@inline
@nogil
def is_number(word: Word) -> bool:
    return word >= cast(Word, NUMBERS)


@cfunc
@inline
@nogil
def is_character(word: Word) -> bool:
    return word >> 32 == CHARACTERS >> 32


@cfunc
@inline
@nogil
def is_object(word: Word) -> bool:
    return (word - 1) >> 48 == 0


@cfunc
@inline
@nogil
def has_failed(word: Word) -> bool:
    return unlikely(word == cast(Word, FAILED))


@cfunc
@inline
@nogil
def number(value: float) -> Word:
    """A NaN must be one that arithmetic makes: others' bits may not fit."""
    return cast(Words, address(value))[0] + cast(Word, NUMBERS)


@cfunc
@inline
@nogil
def to_float(word: Word) -> float:
    word -= cast(Word, NUMBERS)
    return cast(Floats, address(word))[0]


@cfunc
@inline
@nogil
def character(code: int) -> Word:
    return cast(Word, CHARACTERS + code)


@cfunc
@inline
@nogil
def to_code(word: Word) -> int:
    return cast(int, word - cast(Word, CHARACTERS))


@cfunc
@inline
@nogil
def at(word: Word) -> Address:
    return cast(Address, word)


@cfunc
@inline
@nogil
def keep(word: Word) -> Word:
    """A new reference."""
    if is_object(word):
        incref(cast(Raw, word))
    return word


@cfunc
@inline
@exceptval(check=False)
def decref(value: Raw) -> None:
    """For an Array or a Value, which is never immortal. C compilers often leave Python's own as a call."""
    cast(Words, value)[0] -= 1
    if cast(Words, value)[0] == 0:
        deallocate(value)


@cfunc
@inline
@exceptval(check=False)
def drop(word: Word) -> None:
    if is_object(word):
        decref(cast(Raw, word))


@cfunc
@inline
@exceptval(check=False)
def lend(value: object) -> Word:
    """A borrowed word for an Array or a Value."""
    return cast(Word, cast(Address, value))


@cfunc
@inline
@exceptval(check=False)
def replace(place: Words, word: Word) -> None:
    """Store a word, consuming it, and drop the one that was there."""
    old: Word = place[0]
    place[0] = word
    drop(old)


@cfunc
@inline
@nogil
def is_unique(word: Word) -> bool:
    return references(cast(Raw, word)) == 1


_depth: int = 0
_postponed: Words = cast(Words, malloc(8))
_postponed_count: int = 0
_postponed_room: int = 1


@cfunc
@exceptval(check=False)
def free_within(word: Word) -> None:
    """Drop the last reference to a part of a dying container, in bounded stack however deep the nesting."""
    global _depth, _postponed, _postponed_count, _postponed_room
    if _depth == _FREE_DEPTH:
        if _postponed_count == _postponed_room:
            _postponed_room *= 2
            _postponed = cast(Words, realloc(_postponed, 8 * _postponed_room))
        _postponed[_postponed_count] = word
        _postponed_count += 1
        return
    _depth += 1
    decref(cast(Raw, word))
    while _postponed_count and _depth == 1:
        _postponed_count -= 1
        drop(_postponed[_postponed_count])
    _depth -= 1


@cfunc
@inline
@exceptval(check=False)
def drop_all(words: Words, count: int) -> None:
    """Drop what a dying container holds."""
    index: int
    for index in range(count):
        if is_object(words[index]):
            if is_unique(words[index]):
                free_within(words[index])
            else:
                decref(cast(Raw, words[index]))


@cfunc
@inline
@exceptval(check=False)
def passed_on(result: Word, first: Word, second: Word) -> Word:
    """Drop two words, and give a result, which may be FAILED."""
    drop(first)
    drop(second)
    return result


@cfunc
@exceptval(check=False)
def failed_holding(first: Word, second: Word) -> Word:
    """Drop two words on the way out of a call that raised."""
    return passed_on(cast(Word, FAILED), first, second)
