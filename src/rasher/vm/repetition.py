"""Reduces a large count of Repeat on a pure function, so that its time is bounded by the data.

A shift or rotation has a closed form. For any other function, `rasher.vm.control` searches for a cycle.
"""

from typing import Any, Final

from cython import cast, cfunc

from rasher.primitives.take import cells_from
from rasher.runtime.c import Word
from rasher.runtime.safepoint import poll_at
from rasher.values.array import Array, element, fill_of, is_array, same_shape, unwrap
from rasher.values.bridge import make_list
from rasher.values.comparison import is_same
from rasher.values.elements import to_array
from rasher.values.function import constant_of, glyph_of, invoke, modifier_of, parts_of, primitive
from rasher.values.storage import BOXED
from rasher.values.words import NOTHING, UNSET, at

# Values that nest deeper than this count as different, which bounds the stack that a comparison uses.
_MAX_DEPTH: Final[int] = 16


@cfunc
def is_identical(first: Word, second: Word, depth: int) -> bool:
    """True only if no program can distinguish two values: their fills agree too. `depth` starts at 0."""
    if first == second or not (is_array(first) and is_array(second)):
        return first == second
    left, right = cast(Array, at(first)), cast(Array, at(second))
    if depth > _MAX_DEPTH or not same_shape(left, right):
        return False
    if left.kind != BOXED or right.kind != BOXED:
        return fill_of(left) == fill_of(right) and is_same(first, second)
    for index in range(left.size):
        poll_at(index)
        if not is_identical(element(left, index), element(right, index), depth + 1):
            return False
    if left.size and fill_of(left) == element(left, 0) and fill_of(right) == element(right, 0):
        return True
    return is_identical(fill_of(left), fill_of(right), depth + 1)


@cfunc
def _call(glyph: str, w: object, x: object) -> object:
    return invoke(primitive(glyph), w, x)


@cfunc
def _repeat_rotation(w: object, x: Array, count: int) -> object:
    amounts = to_array(w)
    reduced: list[int] = []
    for axis in range(amounts.size):
        # A Python integer, since the product may not fit in 64 bits.
        amount: Any = unwrap(element(amounts, axis))
        reduced.append(int(amount) * count % x.shape[axis])
    return _call("⌽", make_list(reduced), x)


@cfunc
def _repeat_shift(glyph: str, w: object, x: Array, count: int) -> object:
    """`x` has been shifted once, so it begins or ends with the cells that each further shift adds."""
    length = x.shape[0]
    step: int = to_array(w).shape[0] if w is not None and to_array(w).rank == x.rank else 1
    if step == 0 or step >= length:
        return x
    added = cells_from(x, 0 if glyph == "»" else length - step, step)
    count = min(count, (length + step - 1) // step)
    return _call(glyph, _call("⊏", _call("|", float(step), _call("↕", None, float(count * step))), added), x)


@cfunc
def repeat_in_closed_form(f: Word, w: Word, x: Word, count: int) -> object:
    """Return `w f⍟count x` for borrowed arguments and `count` > 0, or None if `f` has no closed form."""
    if w == NOTHING and modifier_of(f) == ord("⊸") and constant_of(parts_of(f)[0]) != UNSET:
        f, w = parts_of(f)[2], constant_of(parts_of(f)[0])
    glyph = chr(glyph_of(f))
    if not (glyph in "»«" or (glyph == "⌽" and w != NOTHING)):
        return None
    left = None if w == NOTHING else unwrap(w)
    # The first call checks the arguments.
    result = cast(Array, invoke(f, left, unwrap(x)))
    if result.size == 0:
        return result
    if glyph == "⌽":
        return _repeat_rotation(left, result, count - 1)
    return _repeat_shift(glyph, left, result, count - 1)
