"""The modifiers that only route arguments: ˙ ˜ ∘ ○ ⊸ ⟜ ⊘ ◶."""

from cython import cast, cclass, cfunc, final

from rasher.primitives.pick import pick, quick_position
from rasher.runtime.c import Word, Words, attempt
from rasher.runtime.errors import Refusal
from rasher.values.array import Array, element, peek, take, unwrap
from rasher.values.function import (
    MODIFIER1,
    MODIFIER2,
    Value,
    call,
    call_holding,
    constant_of,
    glyph_of,
    is_plain,
    is_value,
    refused,
    register,
)
from rasher.values.words import NOTHING, UNSET, at, drop, keep, passed_on


@final
@cclass
class _Constant(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        drop(w)
        drop(x)
        return keep(f)


@final
@cclass
class _Swap(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        return call(f, x, keep(x) if w == NOTHING else w)

    @cfunc
    def update_with(self, f: Word, g: Word, place: Words, other: Word, on_left: bool) -> Word:
        if other != NOTHING and is_value(f):
            return cast(Value, at(f)).update(place, other, not on_left)
        return UNSET


@final
@cclass
class _Atop(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        return call(f, NOTHING, call(g, w, x))


@final
@cclass
class _Over(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        x = call_holding(g, NOTHING, x, w, UNSET)
        return call(f, w if w == NOTHING else call_holding(g, NOTHING, w, x, UNSET), x)


@final
@cclass
class _Before(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if not is_value(f):
            drop(w)
            return call(g, keep(f), x)
        return call(g, call_holding(f, NOTHING, keep(x) if w == NOTHING else w, x, UNSET), x)

    @cfunc
    def update_with(self, f: Word, g: Word, place: Words, other: Word, on_left: bool) -> Word:
        if other == NOTHING and constant_of(f) != UNSET and is_value(g):
            return cast(Value, at(g)).update(place, constant_of(f), False)
        return UNSET


@final
@cclass
class _After(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if w == NOTHING:
            w = keep(x)
        return call(f, w, call_holding(g, NOTHING, x, w, UNSET))

    @cfunc
    def update_with(self, f: Word, g: Word, place: Words, other: Word, on_left: bool) -> Word:
        if other == NOTHING and constant_of(g) != UNSET and is_value(f):
            return cast(Value, at(f)).update(place, constant_of(g), True)
        if on_left and is_plain(g) and glyph_of(f) == ord("∾"):
            x = call(g, NOTHING, keep(other))
            return passed_on(attempt(cast(Value, at(f)).update(place, x, True)), x, UNSET)
        return UNSET


@final
@cclass
class _Valences(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        return call(f if w == NOTHING else g, w, x)


@cfunc
def chosen(index: object, g: Word) -> object:
    try:
        return pick(index, unwrap(g))
    except Refusal as refusal:
        raise refused("◶", refusal.message, index, unwrap(g)) from None


@cfunc
def _call_chosen(index: Word, g: Word, w: Word, x: Word) -> Word:
    """Call what an index picks, consuming it and the arguments."""
    try:
        function = chosen(take(index), g)
    except BaseException:
        drop(w)
        drop(x)
        raise
    return call(peek(function), w, x)


@final
@cclass
class _Choose(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        index = call_holding(f, keep(w), keep(x), w, x)
        place = quick_position(index, g)
        return call(element(cast(Array, at(g)), place), w, x) if place >= 0 else _call_chosen(index, g, w, x)

    @cfunc
    def derive(self, f: Word, g: Word) -> Word:
        # The functions that it may call are hidden in an array.
        result = Value.derive(self, f, g)
        cast(Value, at(result)).is_plain = False
        return result


register("˙", _Constant(), MODIFIER1)
register("˜", _Swap(), MODIFIER1)
register("∘", _Atop(), MODIFIER2)
register("○", _Over(), MODIFIER2)
register("⊸", _Before(), MODIFIER2)
register("⟜", _After(), MODIFIER2)
register("⊘", _Valences(), MODIFIER2)
register("◶", _Choose(), MODIFIER2)
