"""Loads a program and runs it. Importing this defines every primitive."""

import gc

from cython import NULL, cast, cclass, cfunc, final

from rasher.primitives import everything
from rasher.runtime.c import Address, Word, Words
from rasher.runtime.errors import Source
from rasher.syntax.bytecode import Program
from rasher.values import freeing
from rasher.values.array import take, unwrap, wrap
from rasher.values.cycles import track
from rasher.values.function import FUNCTION, parts_of
from rasher.values.namespace import LAYOUT, VARIABLES, Layout, new_scope
from rasher.values.transactions import read_variable
from rasher.values.words import NOTHING, UNSET, lend, replace
from rasher.vm import cells, combinators, control, each, folding, under, undo
from rasher.vm.blocks import MONADIC, Body, Code, enter, leave
from rasher.vm.builder import Builder, Unit
from rasher.vm.nodes import LOCALS
from rasher.vm.sharing import Survey, case_lists, share, survey_bodies

_DEFINITIONS = (freeing, everything, cells, combinators, control, each, folding, under, undo)


@final
@cclass
class Session:
    """Top-level variables that outlive a program. Each program that adds some chains a scope to the last."""

    scope: object
    addresses: dict[str, int]
    # Whether only one program will run, whose own variables need not be kept.
    once: bool

    def __init__(self, once: bool = False) -> None:
        self.scope, self.addresses, self.once = take(new_scope(UNSET, lend(_NO_FIELDS), 0)), {}, once

    @property
    def names(self) -> list[str]:
        """Normalised, in order of definition."""
        return list(self.addresses)

    def __contains__(self, name: object) -> bool:
        return name in self.addresses

    def get(self, name: str) -> object:
        """None if it has no value."""
        word = (
            read_variable(cast(Words, cast(int, self.addresses[name]))) if name in self.addresses else UNSET
        )
        return None if word == UNSET else unwrap(word)

    def set(self, name: str, value: object) -> None:
        """None leaves the variable with no value."""
        if name not in self.addresses:
            layout = Layout({}, {name: VARIABLES})
            self.scope = take(new_scope(lend(self.scope), lend(layout), 1))
            self.addresses[name] = cast(int, parts_of(lend(self.scope)) + VARIABLES)
            track(lend(self.scope))
        replace(cast(Words, cast(int, self.addresses[name])), UNSET if value is None else wrap(value))


_NO_FIELDS: Layout = Layout({})


@cfunc
def _layout(survey: Survey, names: list[str], export_parts: dict[int, int]) -> Layout:
    if not survey.parts and not survey.exports:
        return _NO_FIELDS
    variables = {names[survey.names[slot - survey.specials]]: part for slot, part in survey.parts.items()}
    fields = {names[survey.names[slot - survey.specials]]: export_parts[slot] for slot in survey.exports}
    return Layout(fields, variables)


@cfunc
def _top_scope(unit: Unit, survey: Survey, session: Session | None) -> object:
    """Make the program's scope, so that its variables have fixed addresses."""
    unit.addresses, unit.is_open = {}, session is not None and not session.once
    parent: Word = UNSET
    if session is not None:
        parent, spelled = lend(session.scope), [unit.names[name] for name in survey.names]
        unit.addresses = {
            slot: session.addresses[name] for slot, name in enumerate(spelled) if name in session
        }
        shared, survey.parts = survey.parts, {}
        for slot in range(len(unit.addresses), len(survey.names)):
            if unit.is_open or slot in shared:
                share(survey, slot)
    scope = take(new_scope(parent, lend(_NO_FIELDS), len(survey.parts)))
    unit.scope = lend(scope)
    for slot, part in survey.parts.items():
        unit.addresses[slot] = cast(int, parts_of(unit.scope) + cast(int, part))
        if session is not None:
            session.addresses[unit.names[survey.names[slot]]] = unit.addresses[slot]
            session.scope = scope
    # An exported variable that an earlier program defined stays in that program's scope, which is an ancestor
    # of this one. Its part is therefore an offset beyond this scope's own parts.
    parts: dict[int, int] = {
        slot: cast(Words, cast(int, address)) - parts_of(unit.scope)
        for slot, address in unit.addresses.items()
    }
    replace(parts_of(unit.scope) + LAYOUT, wrap(_layout(survey, unit.names, parts)))
    return scope


@cfunc
def _tried_before(model: Body, fallback: Address) -> Body:
    body = Body()
    body.statements, body.result, body.fallback, body.nodes = (
        model.statements,
        model.result,
        fallback,
        model.nodes,
    )
    body.layout, body.variables, body.source = model.layout, model.variables, model.source
    body.is_captured, body.is_changed = model.is_captured, model.is_changed
    body.frame_size = max(model.frame_size, cast(Body, fallback).frame_size if fallback != NULL else 0)
    body.is_simple = (
        body.statements == NULL != body.result and body.layout is None and body.frame_size == LOCALS
    )
    return body


@cfunc
def _load(unit: Unit, program: Program, surveys: dict[int, Survey]) -> Code:
    survey: Survey
    code: Code
    body: Body
    unit.blocks, unit.capturing = {}, set()
    for survey in surveys.values():
        if survey.block not in unit.blocks:
            unit.blocks[survey.block] = code = Code()
            code.role, code.immediate = (
                FUNCTION + program.blocks[survey.block][0],
                program.blocks[survey.block][1] != 0,
            )
            code.source, code.bodies = unit.source, []
        if survey.reach < survey.depth:
            unit.capturing.add(survey.block)
    built: dict[int, Body] = {}
    for number, survey in surveys.items():
        code = unit.blocks[survey.block]
        builder = Builder(unit, survey, code.immediate)
        built[number] = body = builder.build()
        code.uses_self = code.uses_self or builder.uses_self
        if survey.has_scope and survey.depth:
            body.layout, body.variables = _layout(survey, unit.names, survey.parts), len(survey.parts)
    for number, survey in surveys.items():
        body = built[number]
        body.is_captured, body.is_changed = survey.is_captured, bool(survey.changed)
    for number, code in unit.blocks.items():
        lists = case_lists(program.blocks[number])
        for case in range(len(lists)):
            for index in reversed(lists[case]):
                body = _tried_before(built[index], code.cases[case])
                code.bodies.append(body)
                code.cases[case] = cast(Address, body)
    return unit.blocks[0]


def run_program(
    program: Program, constants: list[object], source: Source, session: Session | None = None
) -> object:
    """The program's value, or None for Nothing. `constants` are BQN values."""
    unit = Unit()
    unit.code, unit.starts, unit.ends, unit.names = program.code, program.starts, program.ends, program.names
    unit.constants, unit.source = constants, source
    # Loading makes no cycles, and searching its many lists for them would take most of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        surveys = survey_bodies(program)
        scope = _top_scope(unit, next(iter(surveys.values())), session)
        code = _load(unit, program, surveys)
    finally:
        if collecting:
            gc.enable()
    try:
        result = enter(code.cases[MONADIC], lend(scope), UNSET, NOTHING, NOTHING, NULL)
        return None if result == NOTHING else take(result)
    finally:
        word, scope = wrap(scope), None
        leave(word)
