"""Short descriptions of values, for error messages."""

from __future__ import annotations

from rasher.kernels import kinds
from rasher.runtime.errors import BQNError
from rasher.values import bridge
from rasher.values.array import Array, Character
from rasher.values.numbers import format_number

_ROLES = {3: "a function", 4: "a 1-modifier", 5: "a 2-modifier", 6: "a namespace"}

# A numeric list this short is shown whole, since it is usually a shape, an index or a count.
_SHOWN = 8


def describe(value: object) -> str:
    if isinstance(value, float | int):
        return f"the number {format_number(value)}"
    if isinstance(value, Character):
        return "a character"
    if not isinstance(value, Array):
        return _ROLES[bridge.type_of(value)]
    if bridge.stored_kind(value) > kinds.C32:
        value = bridge.narrowed(value)
    shape, kind = bridge.shape_of(value), bridge.stored_kind(value)
    content = "numeric" if kind <= kinds.F64 else "character" if kind <= kinds.C32 else "nested or mixed"
    text = f"{'an empty' if 0 in shape else 'a ' + content} array of shape ⟨{','.join(map(str, shape))}⟩"
    if content == "numeric" and len(shape) == 1 and 0 < shape[0] <= _SHOWN:
        numbers = [format_number(item) for item in bridge.items_of(value) if isinstance(item, float)]
        return f"⟨{','.join(numbers)}⟩, {text}"
    return text


def call_error(name: str, reason: str, w: object, x: object) -> BQNError:
    left = "" if w is None else f"𝕨 is {describe(w)}; "
    return BQNError(f"{name}: {reason} ({left}𝕩 is {describe(x)})")
