"""Decides where each body's variables live, by reading the bytecode once.

A variable is shared if an inner block uses it or the body exports it. Shared variables go in a scope on the
heap, and the rest in the frame. A body that shares none makes no scope.
"""

from typing import Final

from cython import cast, cclass, cfunc, final, trashcan

from rasher.syntax.bytecode import (
    ALIM,
    ARMM,
    ARMO,
    DFND,
    FLDO,
    LSTM,
    LSTO,
    PRED,
    PUSH,
    RETD,
    RETN,
    SETH,
    VARM,
    VARO,
    VARU,
    Program,
)
from rasher.values.namespace import VARIABLES

# Further variables are treated as shared, so that a frame always fits the stack's margin.
_FRAME_VARIABLES: Final[int] = 2048


@final
@trashcan(True)
@cclass
class Survey:
    """What is known of one body before it is loaded."""

    outer: "Survey | None"
    # One further out, by which any is reached in a logarithmic number of steps.
    skip: "Survey | None"
    block: int
    depth: int
    # How many of this body and those around it make scopes.
    scopes: int
    # The least depth, other than the program's, whose variables it or a block in it uses.
    reach: int
    start: int
    # Where its last header or predicate is, if another body follows; else 0.
    last_test: int
    specials: int
    names: list[int]
    # Each shared slot's part in the scope.
    parts: dict[int, int]
    # The exported slots, in order.
    exports: dict[int, None]
    has_scope: bool
    # Whether a block in it uses its variables or those further out, and so keeps its scope.
    is_captured: bool
    # The slots that ↩ is used on.
    changed: set[int]


@cfunc
def instruction_length(opcode: int) -> int:
    if opcode in (VARO, VARM, VARU):
        return 3
    return 2 if opcode in (PUSH, DFND, LSTO, LSTM, ARMO, ARMM, FLDO, ALIM) else 1


@cfunc
def case_lists(block: tuple[int, int, object]) -> list[list[int]]:
    if isinstance(block[2], list):
        return block[2]
    body = cast(int, block[2])
    return [[body]] if block[1] else [[body], [body]]


@cfunc
def enclosing(survey: Survey, levels: int) -> Survey:
    depth = survey.depth - levels
    while survey.depth > depth:
        skips: bool = survey.skip is not None and survey.skip.depth >= depth
        survey = cast(Survey, survey.skip if skips else survey.outer)
    return survey


@cfunc
def _skip_from(outer: Survey) -> Survey:
    """Two skips of equal length make one, as in skew binary numbers."""
    first = outer.skip
    if first is None or first.skip is None or outer.depth - first.depth != first.depth - first.skip.depth:
        return outer
    return first.skip


@cfunc
def share(survey: Survey, slot: int) -> int:
    survey.has_scope = True
    return survey.parts.setdefault(slot, VARIABLES + len(survey.parts))


@cfunc
def _new_survey(program: Program, block: int, body: int, outer: Survey | None) -> Survey:
    survey = Survey()
    survey.start, slots, survey.names, exported = program.bodies[body]
    survey.outer, survey.block, survey.parts, survey.exports = outer, block, {}, {}
    survey.changed, survey.skip = set(), None if outer is None else _skip_from(outer)
    survey.reach = survey.depth = 0 if outer is None else outer.depth + 1
    survey.specials = slots - len(survey.names)
    for index in range(len(exported)):
        if exported[index]:
            survey.exports[survey.specials + index] = None
        if exported[index] or index >= _FRAME_VARIABLES:
            share(survey, survey.specials + index)
    return survey


@cfunc
def _read(survey: Survey, code: list[int], blocks: list[tuple[int, Survey]]) -> int:
    position = survey.start
    while True:
        opcode: int = code[position]
        if opcode in (RETN, RETD):
            survey.has_scope = survey.has_scope or opcode == RETD
            return 0
        if opcode in (PRED, SETH):
            survey.last_test = position
        elif opcode == DFND:
            blocks.append((code[position + 1], survey))
        elif opcode in (VARO, VARM, VARU) and code[position + 1]:
            owner = enclosing(survey, code[position + 1])
            share(owner, code[position + 2])
            if owner.depth:
                survey.reach = min(survey.reach, owner.depth)
        position += instruction_length(opcode)


@cfunc
def survey_bodies(program: Program) -> dict[int, Survey]:
    """By body number, with each before those of the blocks inside it."""
    surveys: dict[int, Survey] = {}
    survey: Survey
    blocks: list[tuple[int, Survey]] = [(0, cast(Survey, None))]
    for block, outer in blocks:
        lists = case_lists(program.blocks[block])
        followed = {body for bodies in lists for body in bodies[:-1]}
        for bodies in lists:
            for body in bodies:
                if body not in surveys:
                    surveys[body] = survey = _new_survey(program, block, body, outer)
                    _read(survey, program.code, blocks)
                    if body not in followed:
                        survey.last_test = 0
    for survey in surveys.values():
        survey.scopes = survey.has_scope + (0 if survey.outer is None else survey.outer.scopes)
    for survey in reversed(surveys.values()):
        if survey.outer is not None:
            survey.outer.reach = min(survey.outer.reach, survey.reach)
            survey.outer.is_captured = survey.outer.is_captured or survey.reach < survey.depth
    return surveys
