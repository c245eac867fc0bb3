"""Completing the name of a variable, a system value or a field."""

import re

from rasher.repl.reading import NAME
from rasher.runtime.errors import BQNError
from rasher.syntax.compiler import normalize_name
from rasher.system import registry
from rasher.system.context import Context
from rasher.values import bridge
from rasher.values.function import Value
from rasher.values.namespace import Scope, fields_of

_PARTIAL_NAME = re.compile(rf"(•?)((?:{NAME}\.)*)({NAME})?$")


def _spelled(name: str, value: object) -> str:
    """A normalised name, in the role of its value."""
    label = (bridge.name_of(value) or "" if isinstance(value, Value) else "").rpartition(".")[2]
    if normalize_name(label) == name:
        return label
    role = 0 if value is None else bridge.type_of(value)
    return {3: name.capitalize(), 4: f"_{name}", 5: f"_{name}_"}.get(role, name)


def _candidates(is_system: bool, path: list[str], context: Context) -> list[str]:
    session = context.session
    assert session is not None
    if is_system and not path:
        return list(registry.SPELLINGS.values())
    if is_system:
        fields = {path[0]: registry.system_value(path[0], context)}
    else:
        fields = {name: session.get(name) for name in session.names}
    for name in path:
        value = fields.get(name)
        fields = fields_of(value) if isinstance(value, Scope) else {}
    return [_spelled(name, value) for name, value in fields.items()]


def completions(line: str, context: Context) -> tuple[int, list[str]]:
    """The length of the partial name that ends a line, and the names that could take its place."""
    bullet, path, typed = _PARTIAL_NAME.findall(line)[0]
    try:
        names = _candidates(bool(bullet), normalize_name(path).split(".")[:-1], context)
    except BQNError:
        names = []
    return len(typed), sorted(
        name for name in names if normalize_name(name).startswith(normalize_name(typed))
    )
