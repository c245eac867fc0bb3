"""Functions and modifiers, and the calling convention.

A call takes two words and consumes both; `w` is NOTHING in a monadic call. So a function that is given
the only reference to an array may reuse it. Operands are borrowed.
"""

from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, exceptval, final, inline, nogil

from rasher.runtime.c import (
    BLANK,
    Address,
    Dyad,
    Header,
    Monad,
    Raw,
    RawDyad,
    RawMonad,
    Ref,
    TypeSlots,
    Word,
    WordDyad,
    Words,
    attempt,
    decref_any,
    i32,
    raise_pending,
    u8,
    unlikely,
)
from rasher.runtime.errors import BQNError, Refusal
from rasher.runtime.memory import allocate, release, size_class
from rasher.runtime.safepoint import must_attend, poll
from rasher.values.accelerator import offer, offloading
from rasher.values.array import Array, is_deferred, take, wrap
from rasher.values.words import (
    NOTHING,
    UNSET,
    at,
    drop,
    drop_all,
    failed_holding,
    has_failed,
    is_object,
    keep,
    lend,
    passed_on,
)

# Roles, numbered as `•Type` numbers them.
FUNCTION: Final[int] = 3
MODIFIER1: Final[int] = 4
MODIFIER2: Final[int] = 5
NAMESPACE: Final[int] = 6

# How a function is called: for its result, for its inverse, or for the inverse of its Swap.
DIRECT: Final[int] = 0
INVERSE: Final[int] = 1
SWAPPED_INVERSE: Final[int] = 2


@cclass
class Value:
    """Any value but an array, a number or a character."""

    # Scratch for the cycle collector, and zero outside it.
    mark: i32
    # A primitive's code point, and zero for other values.
    glyph: i32
    role: u8
    # For a Record, its size class and its number of parts.
    block: u8
    # Whether a call runs only primitives, so that nothing can watch an update in progress.
    is_plain: u8
    count: i32

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        drop(w)
        drop(x)
        if self.role != NAMESPACE:
            raise BQNError("A modifier cannot be called as a function")
        return keep(lend(self))

    @cfunc
    def update(self, place: Words, other: Word, on_left: bool) -> Word:
        """Apply to the array in `place` in place, and return ONE; or return UNSET, having changed nothing.

        `other`, the other argument, is borrowed. An error leaves the array as it was.
        """
        return UNSET

    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        """Call the function that a modifier derives. `g` is UNSET for a 1-modifier."""
        raise NotImplementedError

    @cfunc
    def update_with(self, f: Word, g: Word, place: Words, other: Word, on_left: bool) -> Word:
        """`update`, for the function that a modifier derives."""
        return UNSET

    @cfunc
    def derive(self, f: Word, g: Word) -> Word:
        """Apply a modifier to operands, which it consumes."""
        result = _new_compound(DERIVED, f, keep(lend(self)), g)
        cast(Value, at(result)).is_plain = self.is_plain and is_plain(f) and is_plain(g)
        return result

    @cfunc
    def undo(self, way: int, f: Word, g: Word, w: Word, x: Word) -> Word:
        """Call an inverse that is defined with the value, borrowing all. UNSET if there is none."""
        return UNSET


@cclass
class Record(Value):
    """A value whose whole content is words. Subclasses add no attributes, and are made by `new_record`."""

    # For one that can change: its place in the cycle collector's list, from 1; 0 or ¯1 if it has none.
    tracked: int
    parts: Annotated[Words, 1]


@cfunc
@inline
@nogil
def is_value(word: Word) -> bool:
    return is_object(word) and cast(Ref[Header], word).ob_type != cast(Address, Array)


@cfunc
@inline
@nogil
def is_a(word: Word, kind: Address) -> bool:
    """Whether a word is an object of exactly this class."""
    return is_object(word) and cast(Ref[Header], word).ob_type == kind


@cfunc
@inline
@nogil
def role_of(word: Word) -> int:
    """Zero for data."""
    return cast(Value, at(word)).role if is_value(word) else 0


@cfunc
@inline
@nogil
def glyph_of(word: Word) -> int:
    return cast(Value, at(word)).glyph if is_value(word) else 0


@cfunc
@inline
@nogil
def is_plain(word: Word) -> bool:
    return not is_value(word) or cast(Value, at(word)).is_plain != 0


@cfunc
@inline
@nogil
def parts_of(record: Word) -> Words:
    return cast(Record, at(record)).parts


RECORD_BYTES: Final[int] = 48


@cfunc
@inline
def new_record(model: Record, count: int) -> Word:
    """A record of the model's class and role. The caller sets all of its parts."""
    block: int = size_class(RECORD_BYTES + 8 * count)
    record: Words = cast(Words, allocate(block))
    source: Words = cast(Words, cast(Address, model))
    record[0], record[1], record[2], record[3], record[4], record[5] = (
        1,
        source[1],
        source[2],
        0,
        source[4],
        0,
    )
    cast(Record, cast(Address, record)).block = block
    cast(Record, cast(Address, record)).count = count
    return cast(Word, record)


@cfunc
@inline
def _new_compound(model: Record, f: Word, g: Word, h: Word) -> Word:
    """A record of three parts, which it consumes even if memory runs out."""
    result: Word = attempt(new_record(model, 3))
    if has_failed(result):
        drop(f)
        return failed_holding(g, h)
    parts = parts_of(result)
    parts[0], parts[1], parts[2] = f, g, h
    return result


@cfunc
@exceptval(check=False)
def free_record(raw: Raw) -> None:
    drop_all(cast(Record, raw).parts, cast(Record, raw).count)
    release(raw, cast(Record, raw).block)


@cfunc
def record_model(model: Record, role: int) -> Record:
    """Set up a Record class, from an instance that then serves `new_record` and is never freed."""
    model.role = role
    keep(lend(model))
    cast(Ref[TypeSlots], cast(Ref[Header], model).ob_type).tp_dealloc = free_record
    return model


@cfunc
@inline
def call(f: Word, w: Word, x: Word) -> Word:
    """Call any borrowed value. Data returns itself."""
    if is_value(f):
        return attempt(cast(Value, at(f)).apply(w, x))
    drop(w)
    drop(x)
    return keep(f)


@cfunc
@inline
def call_holding(f: Word, w: Word, x: Word, first: Word, second: Word) -> Word:
    """Call while the caller owns two other words, which are dropped if the call fails."""
    result: Word = attempt(call(f, w, x))
    return failed_holding(first, second) if has_failed(result) else result


@cfunc
def invoke(f: Word, w: object, x: object) -> object:
    """Call with objects. `w` is None in a monadic call."""
    return take(call(f, NOTHING if w is None else wrap(w), wrap(x)))


@cfunc
def take_left(w: Word, x: Word) -> object:
    """Consume a call's left argument, and give its object or None. `x` is dropped if that fails."""
    if not is_deferred(w):
        return None if w == NOTHING else take(w)
    try:
        return take(w)
    except BaseException:
        drop(x)
        raise


@cfunc
def refused(name: str, reason: str, w: object, x: object) -> BQNError:
    from rasher.values.describe import call_error

    return call_error(name, reason, w, x)


@cfunc
def _apply_attentively(function: Value, w: Word, x: Word) -> Word:
    """A safepoint of its own, so that the usual call saves no registers for one."""
    attend_holding(w, x)
    return function.apply(w, x)


@final
@cclass
class Derived(Record):
    """A modifier with its operands. The parts are 𝕗, the modifier and 𝕘."""

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if unlikely(must_attend()):
            return attempt(_apply_attentively(self, w, x))
        return attempt(cast(Value, at(self.parts[1])).operate(self.parts[0], self.parts[2], w, x))

    @cfunc
    def update(self, place: Words, other: Word, on_left: bool) -> Word:
        poll()
        return cast(Value, at(self.parts[1])).update_with(self.parts[0], self.parts[2], place, other, on_left)


@cfunc
@inline
def call_train(f: Word, g: Word, h: Word, w: Word, x: Word) -> Word:
    if f == NOTHING:
        return call(g, NOTHING, call(h, w, x))
    right: Word = call_holding(h, keep(w), keep(x), w, x)
    return call(g, call_holding(f, w, x, right, UNSET), right)


@final
@cclass
class Train(Record):
    """The parts are the three functions; the first is NOTHING in a 2-train."""

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        poll_holding(w, x)
        return call_train(self.parts[0], self.parts[1], self.parts[2], w, x)


DERIVED: Record = record_model(Derived(), FUNCTION)
_TRAIN: Record = record_model(Train(), FUNCTION)


@cfunc
def new_train(f: Word, g: Word, h: Word) -> Word:
    """Consumes its parts."""
    result = _new_compound(_TRAIN, f, g, h)
    cast(Value, at(result)).is_plain = is_plain(f) and is_plain(g) and is_plain(h)
    return result


@cfunc
@inline
@nogil
def is_derived(word: Word) -> bool:
    return is_a(word, cast(Address, Derived))


@cfunc
@inline
@nogil
def is_train(word: Word) -> bool:
    return is_a(word, cast(Address, Train))


@cfunc
@inline
@nogil
def modifier_of(word: Word) -> int:
    """The glyph of the primitive modifier that derived a function, or zero."""
    return cast(Value, at(parts_of(word)[1])).glyph if is_derived(word) else 0


@cfunc
@inline
@nogil
def constant_of(word: Word) -> Word:
    """What a function returns if it is data or `𝕗˙`, borrowed; else UNSET."""
    if not is_value(word) or cast(Value, at(word)).role == NAMESPACE:
        return word
    return parts_of(word)[0] if modifier_of(word) == ord("˙") else UNSET


@cfunc
def attend_holding(first: Word, second: Word) -> int:
    try:
        return poll()
    except BaseException:
        drop(first)
        drop(second)
        raise


@cfunc
@inline
def poll_holding(first: Word, second: Word) -> int:
    """A safepoint that drops two owned words if it raises."""
    return attend_holding(first, second) if unlikely(must_attend()) else 0


@cclass
class Primitive(Value):
    """A function given by C functions of objects. A missing one is NULL."""

    name: str
    monad: Monad
    dyad: Dyad
    # Tried first, on borrowed words that may be deferred. It gives UNSET for all but small, common cases.
    shortcut: WordDyad

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        return attempt(call_primitive(self, w, x))


@cfunc
@inline
def call_primitive(function: Primitive, w: Word, x: Word) -> Word:
    if unlikely(offloading) or function.shortcut == NULL:
        return attempt(call_in_full(function, w, x))
    found: Word = attempt(function.shortcut(w, x))
    return attempt(on_objects(function, w, x)) if found == UNSET else passed_on(found, w, x)


@cfunc
def apply_primitive(function: Primitive, w: Word, x: Word) -> Word:
    """Out of line, for a subclass whose `apply` takes the quickest cases itself."""
    return attempt(call_primitive(function, w, x))


@cfunc
def call_in_full(function: Primitive, w: Word, x: Word) -> Word:
    if offloading:
        found: Word = offer(function.glyph, lend(function), UNSET, UNSET, w, x)
        if found != UNSET:
            return found
        if function.shortcut != NULL and (found := attempt(function.shortcut(w, x))):
            return passed_on(found, w, x)
    return attempt(on_objects(function, w, x))


@cfunc
def on_objects(function: Primitive, w: Word, x: Word) -> Word:
    left: object = None
    result: Raw = NULL
    if w == NOTHING:
        right = take(x)
        if function.monad != NULL:
            result = cast(RawMonad, function.monad)(cast(Raw, right))
    else:
        left = take_left(w, x) if unlikely(is_deferred(w)) else take(w)
        right = take(x)
        if function.dyad != NULL:
            result = cast(RawDyad, function.dyad)(cast(Raw, left), cast(Raw, right))
    if unlikely(result == NULL):
        return _explain(function.name, left, right)
    if cast(Ref[Header], result).ob_type == cast(Address, Array):
        return cast(Word, result)
    word = wrap(cast(object, result))
    decref_any(result)
    return word


@cfunc
def _explain(name: str, w: object, x: object) -> Word:
    """Raise the error that a primitive left, or else say that it has no such valence."""
    try:
        raise_pending()
    except Refusal as refusal:
        raise refused(name, refusal.message, w, x) from None
    raise refused(name, "needs a left argument" if w is None else "takes no left argument", w, x)


# Every primitive by glyph. The modules that define them add them as they are imported.
PRIMITIVES: dict[str, Value] = {}
# The least modulus that tells all their code points apart.
_CODES: Final[int] = 356
_by_code: Annotated[Words, _CODES] = BLANK


@cfunc
def register(glyph: str, value: Value, role: int) -> Word:
    """Make a value the primitive of a glyph, and give a word for it that stays valid."""
    value.glyph, value.role, value.is_plain = ord(glyph), role, True
    PRIMITIVES[glyph] = value
    assert _by_code[value.glyph % _CODES] == UNSET
    _by_code[value.glyph % _CODES] = lend(value)
    return lend(value)


@cfunc
def named(name: str, function: Primitive, monad: Monad, dyad: Dyad) -> Primitive:
    function.name, function.monad, function.dyad, function.role = name, monad, dyad, FUNCTION
    return function


@cfunc
def define(glyph: str, monad: Monad, dyad: Dyad) -> Word:
    return register(glyph, named(glyph, Primitive(), monad, dyad), FUNCTION)


@cfunc
def add_shortcut(glyph: str, shortcut: WordDyad) -> int:
    cast(Primitive, PRIMITIVES[glyph]).shortcut = shortcut
    return 0


@cfunc
def primitive(glyph: str) -> Word:
    return _by_code[ord(glyph) % _CODES]


@cfunc
def primitive_at(code: int) -> Word:
    return _by_code[code % _CODES]
