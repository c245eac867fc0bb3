"""Undo: the inverses that the specification's page on inferred properties lists, and those of blocks."""

from cython import NULL, cast, cclass, cfunc, final

from rasher.primitives.arguments import as_array
from rasher.primitives.arithmetic import is_arithmetic, math_function
from rasher.primitives.pervasion import take_or_none
from rasher.primitives.replicate import undo_indices
from rasher.primitives.shift import undo_rotate
from rasher.primitives.transpose import undo_reorder_axes, undo_transpose
from rasher.runtime.c import Word
from rasher.runtime.errors import BQNError, Refusal
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, item, peek, take, unwrap, wrap
from rasher.values.comparison import matches
from rasher.values.function import (
    FUNCTION,
    INVERSE,
    MODIFIER1,
    SWAPPED_INVERSE,
    Primitive,
    Value,
    constant_of,
    glyph_of,
    invoke,
    is_derived,
    is_train,
    modifier_of,
    named,
    parts_of,
    primitive_at,
    refused,
    register,
    role_of,
    take_left,
)
from rasher.values.storage import BOXED
from rasher.values.words import NOTHING, UNSET, at, is_number, keep, lend, number, to_float
from rasher.vm.folding import scan_start

_LOGARITHM: Value = math_function("⋆⁼", "log", "logarithm")


@cfunc
def _call(glyph: int, w: object, x: object) -> object:
    return invoke(primitive_at(glyph), w, x)


@cfunc
def derived(glyph: int, f: Word, g: Word) -> object:
    """A primitive modifier on borrowed operands."""
    return take(cast(Value, at(primitive_at(glyph))).derive(keep(f), keep(g)))


@cfunc
def _matching(name: str, w: object, x: object) -> object:
    if not matches(peek(w), peek(x)):
        raise refused(name, "the argument must match the value that the function always gives", w, x)
    return x


@cfunc
def _undo_monad(glyph: int, x: object) -> object:
    if chr(glyph) in "+-÷¬⌽":
        return _call(glyph, None, x)
    if chr(glyph) in "⊢⊣":
        return x
    if glyph == ord("√"):
        return _call(ord("×"), x, x)
    if glyph == ord("⋆"):
        return invoke(lend(_LOGARITHM), None, x)
    if glyph == ord("⍉"):
        return undo_transpose(x)
    if glyph == ord("/"):
        return undo_indices(x)
    if glyph == ord("<"):
        if type(x) is not Array or cast(Array, x).rank != 0:
            raise Refusal("𝕩 must be an array of rank 0")
        return item(cast(Array, x), 0)
    return None


@cfunc
def _undo_dyad(glyph: int, w: object, x: object) -> object:
    if chr(glyph) in "-÷¬⊢":
        return _call(glyph, w, x)
    if chr(glyph) in "+×∧√":
        return _call(ord("-") if glyph == ord("+") else ord("⋆") if glyph == ord("√") else ord("÷"), x, w)
    if glyph == ord("∨"):
        return _call(ord("÷"), _call(ord("-"), x, w), _call(ord("-"), 1.0, w))
    if glyph == ord("⋆"):
        return invoke(lend(_LOGARITHM), w, x)
    if glyph == ord("⊣"):
        return _matching("⊣⁼", w, x)
    if glyph == ord("⌽"):
        return undo_rotate(w, x)
    return undo_reorder_axes(w, x) if glyph == ord("⍉") else None


@cfunc
def _undo_swap(glyph: int, w: object, x: object) -> object:
    if w is None:
        if glyph == ord("∨"):
            return _call(ord("¬"), None, _call(ord("√"), None, _call(ord("¬"), None, x)))
        return (
            _call(ord("÷"), x, 2.0)
            if glyph == ord("+")
            else _call(ord("√"), None, x)
            if chr(glyph) in "×∧"
            else None
        )
    if chr(glyph) in "+×∧∨":
        return _undo_dyad(glyph, w, x)
    if chr(glyph) in "-÷⋆":
        return _call(ord("+") if glyph == ord("-") else ord("×") if glyph == ord("÷") else ord("√"), w, x)
    if glyph == ord("√"):
        return invoke(lend(_LOGARITHM), x, w)
    return _call(ord("+"), w, _call(ord("-"), x, 1.0)) if glyph == ord("¬") else None


@cfunc
def _guessed(glyph: int, w: object, x: object, swapped: bool) -> object:
    from rasher.vm.guesses import guess

    try:
        y = guess(chr(glyph), w, x, swapped)
        if y is None:
            return None
        image = _call(glyph, y, y if w is None else w) if swapped else _call(glyph, w, y)
    except BQNError:
        image = None
    if image is None or not matches(peek(image), peek(x)):
        raise Refusal("𝕩 is not a possible result of the function")
    return y


@cfunc
def _undo_primitive(way: int, glyph: int, w: object, x: object) -> object:
    try:
        if way == SWAPPED_INVERSE:
            result = _undo_swap(glyph, w, x)
        else:
            result = _undo_monad(glyph, x) if w is None else _undo_dyad(glyph, w, x)
        return _guessed(glyph, w, x, way == SWAPPED_INVERSE) if result is None else result
    except Refusal as refusal:
        raise refused(chr(glyph) + "⁼", refusal.message, w, x) from None


@cfunc
def _undo_scan(f: Word, w: object, x: object) -> object:
    start = scan_start("`⁼", w, x)
    array = cast(Array, x)
    if array.size == 0:
        return x
    inverse = derived(ord("⁼"), f, UNSET)
    each = derived(ord("¨"), peek(inverse), UNSET)
    pervasive = peek(inverse) if array.kind != BOXED and is_arithmetic(f) else peek(each)
    if start is not None:
        return invoke(pervasive, _call(ord("»"), start, x), x)
    rest = invoke(pervasive, _call(ord("↓"), -1.0, x), _call(ord("↓"), 1.0, x))
    return _call(ord("∾"), _call(ord("↑"), 1.0, x), rest)


@cfunc
def _as_cell(x: object) -> object:
    return as_array(x, "the inverse of each cell")


_AS_CELL: Value = named("˘⁼", Primitive(), _as_cell, NULL)
_AS_CELL.is_plain = True


@cfunc
def _undo_mapped(glyph: int, f: Word, g: Word, w: object, x: object) -> object:
    if glyph != ord("⌾") and (type(x) is not Array or (glyph == ord("˘") and cast(Array, x).rank == 0)):
        raise refused(
            chr(glyph) + "⁼", "𝕩 must be an array" + " of rank 1 or more" * (glyph == ord("˘")), w, x
        )
    inverse = derived(ord("⁼"), f, UNSET)
    if glyph == ord("˘"):
        inverse = derived(ord("∘"), lend(_AS_CELL), peek(inverse))
    function = derived(glyph, peek(inverse), g)
    return invoke(peek(function), w, x)


@cfunc
def _undo_derived(glyph: int, f: Word, g: Word, w: object, x: object) -> object:
    if glyph == ord("⁼"):
        return invoke(f, w, x)
    if glyph == ord("˜"):
        return undone(SWAPPED_INVERSE, f, w, x)
    if glyph == ord("˙"):
        return _matching("˙⁼", unwrap(f), x)
    if chr(glyph) in "¨˘⌾" or (glyph == ord("⌜") and w is None):
        return _undo_mapped(glyph, f, g, w, x)
    if glyph == ord("`"):
        return _undo_scan(f, w, x)
    if glyph == ord("∘"):
        return undone(INVERSE, g, w, undone(INVERSE, f, None, x))
    if glyph == ord("○"):
        return undone(INVERSE, g, None, undone(INVERSE, f, None if w is None else invoke(g, None, w), x))
    if glyph == ord("⊘"):
        return undone(INVERSE, f if w is None else g, w, x)
    if glyph == ord("⍟") and is_number(g):
        function = derived(ord("⍟"), f, number(-to_float(g)))
        return invoke(peek(function), w, x)
    if glyph == ord("⊸") and (w is not None or constant_of(f) != UNSET):
        return undone(INVERSE, g, invoke(f, None, x if w is None else w), x)
    if glyph == ord("⟜") and w is not None:
        return undone(INVERSE, g, None, undone(INVERSE, f, w, x))
    if glyph == ord("⟜") and constant_of(g) != UNSET:
        return undone(SWAPPED_INVERSE, f, unwrap(constant_of(g)), x)
    return None


@cfunc
def _undo_train(f: Word, g: Word, h: Word, w: object, x: object) -> object:
    if f == NOTHING or constant_of(f) != UNSET:
        return undone(INVERSE, h, w, undone(INVERSE, g, None if f == NOTHING else unwrap(constant_of(f)), x))
    if constant_of(h) != UNSET:
        return undone(INVERSE, f, w, undone(SWAPPED_INVERSE, g, unwrap(constant_of(h)), x))
    return None


@cfunc
def _undo_own(way: int, value: Word, f: Word, g: Word, w: object, x: object) -> object:
    if way == SWAPPED_INVERSE and w is None:
        return None
    return take_or_none(cast(Value, at(value)).undo(way, f, g, NOTHING if w is None else peek(w), peek(x)))


@cfunc
def _swapped(glyph: int, f: Word, g: Word) -> object:
    """The Swap of a derived function, with the Swap moved onto an operand."""
    left, right = derived(ord("˜"), f, UNSET), None if g == UNSET else derived(ord("˜"), g, UNSET)
    if chr(glyph) in "¨⌜˘○⊘":
        return derived(glyph, peek(left), peek(right) if glyph == ord("⊘") else g)
    if glyph == ord("∘"):
        return derived(glyph, f, peek(right))
    return (
        derived(ord("⟜"), peek(right), f)
        if glyph == ord("⊸")
        else derived(ord("⊸"), g, peek(left))
        if glyph == ord("⟜")
        else None
    )


@cfunc
def _undo_compound(way: int, function: Word, w: object, x: object) -> object:
    parts = parts_of(function)
    if is_train(function):
        return _undo_train(parts[0], parts[1], parts[2], w, x) if way == INVERSE else None
    glyph = modifier_of(function)
    if not glyph:
        return _undo_own(way, parts[1], parts[0], parts[2], w, x)
    if way == INVERSE:
        return _undo_derived(glyph, parts[0], parts[2], w, x)
    if glyph == ord("˜"):
        return undone(INVERSE if w is not None else SWAPPED_INVERSE, parts[0], w, x)
    if glyph == ord("⁼"):
        return None if w is None else undone(SWAPPED_INVERSE, parts[0], x, w)
    swapped = _swapped(glyph, parts[0], parts[2])
    return None if swapped is None else undone(INVERSE, peek(swapped), w, x)


@cfunc
def undone(way: int, f: Word, w: object, x: object) -> object:
    """`w f⁼ x`, or with SWAPPED_INVERSE `w f˜⁼ x`. `w` is None in a monadic call."""
    poll()
    if role_of(f) != FUNCTION:
        result = _matching("⁼", unwrap(f), x) if constant_of(f) != UNSET and way == INVERSE else None
    elif glyph_of(f):
        result = _undo_primitive(way, glyph_of(f), w, x)
    elif is_derived(f) or is_train(f):
        result = _undo_compound(way, f, w, x)
    else:
        result = _undo_own(way, f, UNSET, UNSET, w, x)
    if result is None:
        name = chr(glyph_of(f)) + "˜" * (way == SWAPPED_INVERSE) if glyph_of(f) else ""
        raise refused(name + "⁼", "no inverse is known for the function", w, x)
    return result


@final
@cclass
class _Undo(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        left, right = take_left(w, x), take(x)
        return wrap(undone(INVERSE, f, left, right))


register("⁼", _Undo(), MODIFIER1)
