"""The specification's optional inverses. Each is a guess, which `rasher.vm.undo` checks by calling back."""

from __future__ import annotations

from rasher.values import bridge
from rasher.values.array import Array


def _call(glyph: str, w: object, x: object) -> object:
    return bridge.call(bridge.primitive_value(glyph), w, x)


def _shape(x: object) -> tuple[int, ...]:
    return bridge.shape_of(x) if isinstance(x, Array) else ()


def _ungrouped(keys: object, groups: object) -> object:
    return _call("⊏", _call("⍋", None, _call("⍋", None, keys)), _call("∾", None, groups))


def _group_keys(groups: Array) -> object:
    keys = {
        index: key
        for key, group in enumerate(bridge.items_of(groups))
        if isinstance(group, Array)
        for index in bridge.items_of(group)
        if isinstance(index, float) and 0 <= index < 2**31
    }
    return bridge.make_list(keys.get(index, -1) for index in range(int(max(keys, default=-1)) + 1))


def _monadic(glyph: str, x: object) -> object:
    if glyph in "×∧∨":
        return x
    if glyph in "↑↓⋈":
        return _call("⊑", -1 if glyph == "↑" else 0, x)
    if glyph == "↕" and isinstance(x, Array):
        counts = len(_shape(x)) == 1 and not any(isinstance(item, Array) for item in bridge.items_of(x)[:1])
        return _call("≠" if counts else "≢", None, x)
    if glyph == "⊔" and isinstance(x, Array):
        return _group_keys(x)
    return _call("⊏", None, x) if glyph == "≍" else None


def _dyadic(glyph: str, w: object, x: object, side: int) -> object:
    """The unknown argument is on the right if `side` is 1, and on the left if it is ¯1."""
    if glyph in "≍⋈":
        return _call("⊏" if glyph == "≍" else "⊑", int(side > 0), x)
    if glyph == "∾" and _shape(x):
        whole = len(_shape(w)) == len(_shape(x))
        return _call("↓", side * (_shape(x)[0] // 2 if w is None else _shape(w)[0] if whole else 1), x)
    if side < 0:
        return None
    if glyph == "/" and len(_shape(w)) <= 1:
        counts = w if _shape(w) else _call("⥊", _call("⌊", None, _call("÷", _call("≠", None, x), w)), w)
        return _call("/", _call("∊", None, _call("/", None, counts)), x)
    if glyph == "⊔":
        return _ungrouped(w, x)
    return _call("≠", w, x) if glyph == "≠" else None


def guess(glyph: str, w: object, x: object, swapped: bool) -> object:
    """None if there is no way to guess."""
    if swapped or w is not None:
        return _dyadic(glyph, w, x, -1 if swapped else 1)
    return _monadic(glyph, x)
