"""The insides of scopes and functions, for taking them apart and building them again."""

from cython import cast

from rasher.syntax.bytecode import Program
from rasher.values.array import Array, new_list, peek, put, set_fill, take, unwrap, wrap
from rasher.values.cycles import track
from rasher.values.function import Record, new_train, parts_of
from rasher.values.namespace import LAYOUT, PARENT, VARIABLES, Layout, new_scope
from rasher.values.storage import BOXED
from rasher.values.transactions import read_variable
from rasher.values.words import NOTHING, UNSET, at, lend, replace
from rasher.vm.loader import Session
from rasher.vm.sharing import Survey, survey_bodies


def scope_plan(scope: object) -> tuple[object, list[str], dict[str, int], int]:
    """The arguments of `empty_scope`: the parent, the fields, all the variables, and their number."""
    parts = parts_of(lend(scope))
    layout = cast(Layout, at(parts[LAYOUT]))
    parent = None if parts[PARENT] == UNSET else unwrap(parts[PARENT])
    return parent, list(layout.fields), layout.variables, cast(Record, scope).count - VARIABLES


def locate_fields(scope: object, fields: list[str]) -> dict[str, tuple[object, int]]:
    """The scope and part that hold each field. A session's program can export an earlier one's variable."""
    variables = scope_plan(scope)[2]
    inherited = {} if variables.keys() >= set(fields) else visible_variables(scope)
    return {name: (scope, variables[name]) if name in variables else inherited[name] for name in fields}


def empty_scope(parent: object, fields: list[str], variables: dict[str, int], count: int) -> object:
    layout = Layout({}, variables)
    scope = take(new_scope(UNSET if parent is None else lend(parent), lend(layout), count))
    parts: dict[str, int] = {
        name: parts_of(lend(holder)) + cast(int, part) - parts_of(lend(scope))
        for name, (holder, part) in locate_fields(scope, fields).items()
    }
    replace(parts_of(lend(scope)) + LAYOUT, wrap(Layout(parts, variables)))
    track(lend(scope))
    return scope


def variable_in(scope: object, part: int) -> object:
    """None if it is not set."""
    word = read_variable(parts_of(lend(scope)) + part)
    return None if word == UNSET else unwrap(word)


def set_variables(holder: object, settings: list[tuple[object, int, object]]) -> None:
    """Each setting is a scope, a part and a value. This is a state setter, so pickle also passes `holder`."""
    for scope, part, value in settings:
        replace(parts_of(lend(scope)) + cast(int, part), wrap(value))


def visible_variables(scope: object) -> dict[str, tuple[object, int]]:
    """The scope and the part that each name means, as seen from inside a scope."""
    found: dict[str, tuple[object, int]] = {}
    while scope is not None:
        parent, _, variables, _ = scope_plan(scope)
        for name, part in variables.items():
            found.setdefault(name, (scope, part))
        scope = parent
    return found


def scope_of(session: Session) -> object:
    return session.scope


def session_within(scope: object, names: list[str]) -> Session:
    """One in which these names mean what they do inside a scope."""
    session, visible = Session(), visible_variables(scope)
    session.scope = scope
    for name in names:
        holder, part = visible[name]
        session.addresses[name] = cast(int, parts_of(lend(holder)) + cast(int, part))
    return session


def slots_seen_by_blocks(program: Program) -> list[int]:
    """Of the program's top level."""
    top: Survey = next(iter(survey_bodies(program).values()))
    return sorted(top.parts)


def train(*parts: object) -> object:
    return take(new_train(wrap(parts[0]) if len(parts) == 3 else NOTHING, wrap(parts[-2]), wrap(parts[-1])))


def boxed_list(items: list[object], fill: object) -> Array:
    result = new_list(BOXED, len(items))
    for index in range(result.size):
        put(result, index, wrap(items[index]))
    set_fill(result, UNSET if fill is None else peek(fill))
    return result
