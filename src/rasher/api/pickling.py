"""Pickling, between processes of one version.

Each of the interpreter's objects has one stand-in at a time, so pickle's memo keeps what they share, and
their cycles. A block goes as its source, to be compiled again. The scopes around it go empty, and it then
fills in just the variables that it uses.
"""

from __future__ import annotations

import pickle
import weakref
from collections.abc import Callable
from typing import Any

import rasher
from rasher.api import anatomy
from rasher.api.crossing import python_function, to_bqn, to_python
from rasher.api.workspace import Workspace
from rasher.kernels.kinds import C32
from rasher.runtime.errors import BQNError, Source
from rasher.syntax.compiler import compile_source
from rasher.system.context import STANDARD, Context, Dialect
from rasher.system.evaluation import evaluate, glyph_roles, run_source
from rasher.values import bridge
from rasher.values.array import Array, Character
from rasher.values.function import Value
from rasher.values.namespace import Scope
from rasher.vm.blocks import origin_of, source_of
from rasher.vm.loader import Session


def reduced(value: object) -> tuple[Any, ...]:
    """What `__reduce__` gives for the Python object that holds a value."""
    return _restore, (_Version(), _with_stand_ins(value))


class _StandIn:
    def __init__(self, value: object) -> None:
        self.value = value

    def __reduce__(self) -> Any:
        value = self.value
        reducer = _REDUCERS.get(type(value), _reduce_operation)
        return _with_stand_ins(value.__reduce__() if "__reduce__" in vars(type(value)) else reducer(value))


_stand_ins: weakref.WeakValueDictionary[int, _StandIn] = weakref.WeakValueDictionary()


def _with_stand_ins(data: Any) -> Any:
    if isinstance(data, (Value, *_REDUCERS)):
        return _stand_ins.setdefault(id(data), _StandIn(data))
    if type(data) is dict:
        return {key: _with_stand_ins(item) for key, item in data.items()}
    return type(data)(map(_with_stand_ins, data)) if type(data) in (list, tuple) else data


def reduced_workspace(session: Session) -> Any:
    scope = anatomy.scope_of(session)
    places = list(anatomy.visible_variables(scope).values())
    return _with_stand_ins((_restore_workspace, (_Version(), scope, session.names), *_filled(places)))


def _restore_workspace(checked: None, scope: object, names: list[str]) -> Workspace:
    result = Workspace()
    result._session = anatomy.session_within(scope, names)
    return result


def duplicate(handle: object) -> Any:
    return pickle.loads(pickle.dumps(handle))


class _Version:
    """It is unpickled first, and so checked before anything is built."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _check_version, (rasher.__version__,)


def _check_version(version: str) -> None:
    if version != rasher.__version__:
        raise pickle.UnpicklingError(f"the value is from Rasher {version}, and this is {rasher.__version__}")


def _restore(checked: None, value: object) -> Any:
    return to_python(value)


def _reduce_array(array: Array) -> tuple[Any, ...]:
    kind, shape = bridge.stored_kind(array), bridge.shape_of(array)
    if kind <= C32:
        return _flat_array, (shape, bridge.to_bytes(array, kind), kind, bridge.size_of(array))
    return _boxed_array, (shape, bridge.items_of(array), bridge.fill_element(array))


def _flat_array(shape: tuple[int, ...], data: bytes, kind: int, size: int) -> Array:
    return bridge.make_array(shape, bridge.from_bytes(data, kind, size))


def _boxed_array(shape: tuple[int, ...], items: list[object], fill: object) -> Array:
    return bridge.make_array(shape, anatomy.boxed_list(items, fill))


def _filled(places: list[tuple[object, int]]) -> tuple[Any, ...]:
    """The end of a reduction: a state that sets these variables."""
    settings = [(scope, part, anatomy.variable_in(scope, part)) for scope, part in places]
    return [setting for setting in settings if setting[2] is not None], None, None, anatomy.set_variables


def _reduce_scope(scope: object) -> tuple[Any, ...]:
    plan = anatomy.scope_plan(scope)
    return anatomy.empty_scope, plan, *_filled(list(anatomy.locate_fields(scope, plan[1]).values()))


def _reduce_operation(value: Any) -> tuple[Any, ...]:
    code, parts = bridge.decompose(value)
    if code >= 2:
        return (
            (anatomy.train, tuple(parts)) if code <= 3 else (bridge.derive, (parts[1], parts[0], *parts[2:]))
        )
    if source_of(value) is not None:
        return _reduce_block(value)
    if (function := python_function(value)) is not None:
        return to_bqn, (function, None)
    name = bridge.name_of(value) or "a value"
    if _named(name) is not value:
        raise pickle.PicklingError(f"{name} cannot be pickled: it belongs to this process, or to one script")
    return _named, (name,)


def _named(name: str) -> object:
    """A primitive or system value, or None."""
    try:
        return evaluate(f"⊑⟨{name}⟩", Context()) if len(name) == 1 or name[0] == "•" else None
    except BQNError:
        return None


def _reduce_block(block: object) -> tuple[Any, ...]:
    scope, source, start, end = origin_of(block)
    context = source.context
    assert isinstance(context, Context)
    # The padding keeps the lines and columns that errors report.
    *earlier, lead = source.before(start)
    text = "\n" * len(earlier) + " " * len(lead) + source.text[start:end]
    visible = anatomy.visible_variables(scope)
    program = compile_source(text, visible, False, glyph_roles(context.dialect))
    used = [program.names[program.bodies[0][2][slot]] for slot in anatomy.slots_seen_by_blocks(program)]
    return (
        _block,
        (Source(source.name, text), context, scope, used),
        *_filled([visible[name] for name in used]),
    )


def _block(source: Source, origin: Context, scope: object, names: list[str]) -> object:
    session = anatomy.session_within(scope, names)
    return run_source(source, Context(origin.path, origin.name, origin.args, origin.dialect, session))


def _reduce_dialect(dialect: Dialect) -> tuple[Any, ...]:
    return (_standard, ()) if dialect is STANDARD else (Dialect, (dialect.primitives, dialect.system))


def _standard() -> Dialect:
    return STANDARD


_REDUCERS: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    Array: _reduce_array,
    Character: lambda character: (Character, (character.code,)),
    Scope: _reduce_scope,
    Context: lambda context: (Context, (context.path, context.name, context.args, context.dialect)),
    Dialect: _reduce_dialect,
}
