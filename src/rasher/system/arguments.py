"""Defining system functions in uncompiled code, and checking their arguments."""

from __future__ import annotations

from rasher.runtime.errors import Refusal
from rasher.syntax.compiler import normalize_name
from rasher.values import bridge
from rasher.values.array import Array
from rasher.values.namespace import Scope, fields_of, make_namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from rasher.values.function import Value


def monadic(name: str, action: Callable[[object], object]) -> Value:
    def call(w: object, x: object) -> object:
        if w is not None:
            raise Refusal("takes no left argument")
        return action(x)

    return bridge.Builtin(name, call)


def dyadic(name: str, action: Callable[[object, object], object]) -> Value:
    def call(w: object, x: object) -> object:
        if w is None:
            raise Refusal("needs a left argument")
        return action(w, x)

    return bridge.Builtin(name, call)


def namespace(*functions: Value, **others: object) -> object:
    """Each function is the field that the last part of its name gives."""
    named = {(bridge.name_of(function) or "").rpartition(".")[2]: function for function in functions}
    return make_namespace({normalize_name(name): value for name, value in (others | named).items()})


def strings(texts: list[str]) -> Array:
    return bridge.make_list([bridge.make_string(text) for text in texts])


def as_text(value: object, what: str = "𝕩") -> str:
    text = bridge.text_of(value)
    if text is None:
        raise Refusal(f"{what} must be a string")
    return text


def as_list(value: object, what: str = "𝕩") -> list[object]:
    if not isinstance(value, Array) or len(bridge.shape_of(value)) != 1:
        raise Refusal(f"{what} must be a list")
    return bridge.items_of(value)


def as_number(value: object, what: str = "𝕩") -> float:
    if not isinstance(value, float):
        raise Refusal(f"{what} must be a number")
    return value


def as_natural(value: object, what: str = "𝕩") -> int:
    if not isinstance(value, float) or not value.is_integer() or value < 0:
        raise Refusal(f"{what} must be a natural number")
    return int(value)


def as_flag(value: object, what: str = "𝕩") -> bool:
    if value not in (0.0, 1.0):
        raise Refusal(f"{what} must be 0 or 1")
    return value == 1.0


def as_fields(value: object, what: str = "𝕩") -> dict[str, object]:
    if not isinstance(value, Scope):
        raise Refusal(f"{what} must be a namespace")
    return fields_of(value)
