"""The arithmetic and comparison functions. `pervasion` applies their operations to arrays."""

from cython import NULL, cast, ccall, cclass, cfunc, final, inline, nogil

from rasher.fusion.attempts import Operation, on_floats, operation
from rasher.fusion.few import map_short
from rasher.fusion.mapping import compared_rows, map_flat, suits_rows
from rasher.fusion.pending import DEFERRED_SIZE
from rasher.fusion.sources import cycled, offered, stretched
from rasher.kernels.kinds import BIT, F64
from rasher.primitives.pervasion import comparable, is_direct, is_text, pervade, pervade_slowly
from rasher.runtime.c import Address, Monad, Word, WordMonad, attempt, likely, raise_pending, unlikely
from rasher.runtime.errors import Refusal
from rasher.values.accelerator import offer, offloading
from rasher.values.array import (
    Array,
    is_array,
    is_deferred,
    new_framed,
    settled,
    unwrap,
    wrap,
)
from rasher.values.elements import converted
from rasher.values.function import (
    FUNCTION,
    INVERSE,
    PRIMITIVES,
    Primitive,
    call_in_full,
    call_primitive,
    is_a,
    named,
    on_objects,
    refused,
    register,
)
from rasher.values.words import (
    NOTHING,
    UNSET,
    at,
    drop,
    has_failed,
    is_character,
    is_number,
    is_object,
    lend,
    number,
    passed_on,
    to_code,
    to_float,
)


@final
@cclass
class Arithmetic(Primitive):
    """A function with an operation for one valence or both."""

    one: Operation | None
    two: Operation | None
    inverse: Operation | None
    on_words: WordMonad

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if w == NOTHING:
            if self.one is None:
                return attempt(_apply_structural(self, x))
            if is_array(x) and cast(Array, at(x)).kind < self.one.changes_from and likely(not offloading):
                return x
            return attempt(_apply_monadic(self, x))
        if self.two is None:
            return attempt(call_in_full(self, w, x))
        if is_number(w) and is_number(x):
            return number(on_floats(self.two.code, self.two.on_floats, to_float(w), to_float(x)))
        return attempt(apply_dyadic(self, w, x))

    @cfunc
    def undo(self, way: int, f: Word, g: Word, w: Word, x: Word) -> Word:
        if way != INVERSE or w != NOTHING or self.inverse is None:
            return UNSET
        return _explained(self.name + "⁼", self.inverse, w, x)


@cfunc
@inline
def _apply_structural(function: Arithmetic, x: Word) -> Word:
    if function.on_words == NULL or unlikely(is_deferred(x) or offloading):
        return attempt(_apply_structural_in_full(function, x))
    result: Word = attempt(function.on_words(x))
    return passed_on(result, x, UNSET) if result else attempt(on_objects(function, NOTHING, x))


@cfunc
def _apply_structural_in_full(function: Arithmetic, x: Word) -> Word:
    if function.monad != NULL or function.on_words == NULL:
        return attempt(call_primitive(function, NOTHING, x))
    if offloading and (taken := offer(0, lend(function), UNSET, UNSET, NOTHING, x)):
        return taken
    x = settled(x)
    return passed_on(attempt(function.on_words(x)), x, UNSET)


@cfunc
def _apply_monadic(function: Arithmetic, x: Word) -> Word:
    op: Address = cast(Address, function.one)
    if is_number(x):
        return number(cast(Operation, op).on_floats(to_float(x), 0))
    if unlikely(offloading) and (taken := offer(0, lend(function), UNSET, UNSET, NOTHING, x)):
        return taken
    return attempt(map_short(cast(Operation, op), NOTHING, x)) or attempt(
        _apply(function, cast(Operation, op), NOTHING, x)
    )


@cfunc
def apply_dyadic(function: Arithmetic, w: Word, x: Word) -> Word:
    """For arguments that are not both numbers."""
    op: Address = cast(Address, function.two)
    if not (is_object(w) or is_object(x)):
        return attempt(_on_characters(function, w, x))
    if unlikely(offloading) and (taken := offer(0, lend(function), UNSET, UNSET, w, x)):
        return taken
    return attempt(map_short(cast(Operation, op), w, x)) or attempt(
        _apply(function, cast(Operation, op), w, x)
    )


@cfunc
@inline
def _on_characters(function: Arithmetic, w: Word, x: Word) -> Word:
    op: Address = cast(Address, function.two)
    if cast(Operation, op).compares and is_character(w) and is_character(x):
        return number(
            on_floats(cast(Operation, op).code, cast(Operation, op).on_floats, to_code(w), to_code(x))
        )
    return _explained(function.name, cast(Operation, op), w, x)


@cfunc
def _apply(function: Arithmetic, op: Operation, w: Word, x: Word) -> Word:
    result: Word = (
        attempt(map_flat(op, w, x, True)) if is_direct(op, w, x) else attempt(pervade_slowly(op, w, x))
    )
    if has_failed(result):
        result = attempt(_explain(function.name, w, x))
    return passed_on(result, w, x)


@cfunc
def _explain(name: str, w: Word, x: Word) -> Word:
    """Raise the pending error, in terms of the call."""
    try:
        raise_pending()
    except Refusal as refusal:
        raise refused(name, refusal.message, None if w == NOTHING else unwrap(w), unwrap(x)) from None
    return UNSET


@cfunc
def _explained(name: str, op: Operation, w: Word, x: Word) -> Word:
    result: Word = attempt(pervade(op, w, x))
    return _explain(name, w, x) if has_failed(result) else result


@cfunc
@inline
@nogil
def is_arithmetic(word: Word) -> bool:
    return is_a(word, cast(Address, Arithmetic))


@cfunc
@inline
def dyadic_operation(f: Word) -> Operation | None:
    return cast(Arithmetic, at(f)).two if is_arithmetic(f) else None


@cfunc
@inline
def monadic_operation(f: Word) -> Operation | None:
    return cast(Arithmetic, at(f)).one if is_arithmetic(f) else None


@cfunc
def table_flat(f: Word, w: Array, x: Array) -> Word:
    """`w f⌜ x`, for an arithmetic function and flat arrays that are not empty."""
    size, op = w.size * x.size, cast(Operation, dyadic_operation(f))
    if suits_rows(op, w, x, x.size):
        return wrap(compared_rows(new_framed(BIT, w.rank, w.shape, x.rank, x.shape), op, w, x, True))
    if size >= DEFERRED_SIZE and is_text(lend(w)) and is_text(lend(x)) and op.compares:
        first, second = comparable(op, w, x)
        w, x = cast(Array, first), cast(Array, second)
    if size > 256 and w.kind <= F64 and x.kind <= F64:
        # It is cheaper to widen the arguments than the tables.
        w, x = converted(w, max(w.kind, x.kind)), converted(x, max(w.kind, x.kind))
    left = offered(stretched(w, x.size), size, w.rank, w.shape, x.rank, x.shape)
    right: Word = UNSET
    try:
        right = offered(cycled(x), size, w.rank, w.shape, x.rank, x.shape)
    finally:
        if right == UNSET:
            drop(left)
    return cast(Arithmetic, at(f)).apply(left, right)


@ccall
def math_function(name: str, monad: str | None, dyad: str | None, inverse: str | None = None) -> Arithmetic:
    """A pervasive function, from the names of operations."""
    function = Arithmetic()
    named(name, function, NULL, NULL)
    function.one = None if monad is None else operation(monad)
    function.two = None if dyad is None else operation(dyad)
    function.inverse = None if inverse is None else operation(inverse)
    function.is_plain = True
    return function


@cfunc
def define_monad(glyph: str, monad: Monad) -> Word:
    """Give an arithmetic primitive the meaning that it has with one argument, which is not arithmetic."""
    cast(Primitive, PRIMITIVES[glyph]).monad = monad
    return lend(PRIMITIVES[glyph])


@cfunc
def define_on_words(glyph: str, monad: WordMonad) -> int:
    """As `define_monad`, for a function so cheap that making objects would cost more.

    It borrows `x`. If the primitive has a monad too, it may give UNSET to leave the call to that.
    """
    cast(Arithmetic, PRIMITIVES[glyph]).on_words = monad
    return 0


for _glyph, _monad, _dyad in [
    ("+", "conjugate", "add"),
    ("-", "negate", "subtract"),
    ("×", "sign", "multiply"),
    ("÷", "reciprocal", "divide"),
    ("⋆", "exp", "power"),
    ("√", "square_root", "root"),
    ("⌊", "floor", "minimum"),
    ("⌈", "ceiling", "maximum"),
    ("|", "absolute", "modulus"),
    ("¬", "not", "span"),
    ("∧", None, "multiply"),
    ("∨", None, "or"),
    ("<", None, "less"),
    (">", None, "greater"),
    ("≠", None, "not_equals"),
    ("=", None, "equals"),
    ("≤", None, "less_or_equal"),
    ("≥", None, "greater_or_equal"),
]:
    register(_glyph, math_function(_glyph, _monad, _dyad), FUNCTION)
