"""Blocks: their code, their instances, and the call that runs one in a new frame."""

from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.runtime.c import (
    BLANK,
    Address,
    Raw,
    Word,
    Words,
    alloca,
    attempt,
    likely,
    raise_pending,
    references,
)
from rasher.runtime.errors import BQNError, Source, Stop
from rasher.runtime.safepoint import must_attend
from rasher.values.accelerator import discard
from rasher.values.array import is_deferred, take
from rasher.values.cycles import are_leaves, mark_inert, track
from rasher.values.function import (
    FUNCTION,
    MODIFIER1,
    MODIFIER2,
    SWAPPED_INVERSE,
    Record,
    Value,
    is_a,
    new_record,
    parts_of,
    poll_holding,
    record_model,
)
from rasher.values.namespace import PARENT, VARIABLES, Layout, new_scope
from rasher.values.words import (
    NOTHING,
    ONE,
    UNSET,
    ZERO,
    at,
    decref,
    drop,
    drop_all,
    failed_holding,
    has_failed,
    is_number,
    is_unique,
    keep,
    lend,
    passed_on,
    replace,
    to_float,
)
from rasher.vm.heat import Site, clock, optimiser
from rasher.vm.nodes import (
    ABSOLUTE,
    FRAME,
    INNER,
    LEFT,
    LOCALS,
    OPERANDS,
    OUTER,
    RIGHT,
    SELF,
    SITE,
    Node,
    evaluate,
)

# The cases of a call, as the bytecode numbers them.
MONADIC: Final[int] = 0
DYADIC: Final[int] = 1
MONADIC_UNDO: Final[int] = 2
DYADIC_UNDO: Final[int] = 3
SWAPPED_UNDO: Final[int] = 4
CASES: Final[int] = 5

# An instance's parts.
ENCLOSING: Final[int] = 0
CODE: Final[int] = 1

# A scope with more variables than this is left to the cycle collector without a look.
_INSPECTED: Final[int] = 32


@no_gc
@final
@cclass
class Body:
    """One body as tried for one case. `fallback` is tried if a header or predicate fails."""

    statements: Address
    # NULL for a body that gives its namespace.
    result: Address
    fallback: Address
    # Words in the frame, for this body and all its fallbacks.
    frame_size: int
    # Whether it is only its result, with no variables but the arguments.
    is_simple: bool
    # The scope that it makes for shared variables. Without a layout, it makes none.
    layout: Layout | None
    variables: int
    # Whether any block sees the scope, and whether any of its variables is ever changed.
    is_captured: bool
    is_changed: bool
    source: Source
    nodes: list[Node]
    # For the first body of a case: calls since the last report, and its site once it has one.
    calls: int
    site: Site | None


@cclass
class Code(Value):
    cases: Annotated[pointer[Address], CASES]
    bodies: list[Body]
    immediate: bool
    uses_self: bool
    source: Source
    start: int
    end: int


@cfunc
@inline
@nogil
def case_of(block: Word, case: int) -> Address:
    return cast(Code, at(parts_of(block)[CODE])).cases[case]


@cfunc
def leave(scope: Word) -> Word:
    """Give up a call's reference to its scope."""
    holders: int = references(cast(Raw, scope)) - 1
    count: int = cast(Record, at(scope)).count
    if holders and count <= _INSPECTED:
        # The usual cycle is of local functions that call each other, and needs no collector.
        parts = parts_of(scope)
        for index in range(VARIABLES, count):
            holders -= (
                is_closure(parts[index]) and is_unique(parts[index]) and parts_of(parts[index])[0] == scope
            )
        for index in range(VARIABLES, count if holders == 0 else 0):
            replace(parts + index, UNSET)
    try:
        if holders:
            track(scope)
        return UNSET
    finally:
        drop(scope)


@cfunc
def _leave_body(body: Address, frame: Words, result: Word) -> Word:
    """Give up the scope that a body made, and pass its result on."""
    scope, frame[INNER] = frame[INNER], frame[OUTER]
    if is_unique(scope):
        decref(cast(Raw, scope))
    elif cast(Body, body).is_captured and (
        cast(Body, body).is_changed or not are_leaves(parts_of(scope) + VARIABLES, cast(Body, body).variables)
    ):
        if has_failed(attempt(leave(scope))):
            return failed_holding(result, UNSET)
    else:
        mark_inert(scope)
        decref(cast(Raw, scope))
    return result


@cfunc
def unwind(body: Address, parent: Word, frame: Words, size: int) -> Word:
    """Add a call to the pending error's trace, and give up what its frame holds."""
    try:
        raise_pending()
    except Stop as failure:
        site = at(frame[SITE])
        if site != NULL and cast(Node, site).end:
            failure.passed(cast(Body, body).source, cast(Node, site).start, cast(Node, site).end)
        raise
    finally:
        drop_all(frame + RIGHT, size - RIGHT)
        if frame[INNER] != parent:
            _leave_body(body, frame, UNSET)
    return UNSET


@cfunc
def bad_predicate(word: Word) -> BQNError:
    from rasher.values.describe import describe

    return BQNError(f"A predicate must be 0 or 1, not {describe(take(word))}")


@cfunc
def no_body() -> BQNError:
    return BQNError("No header or predicate of the block accepts its arguments")


@cfunc
def _verdict(statement: Address, frame: Words, word: Word) -> Word:
    """Consume a statement's value. ONE if the body goes on, and ZERO if a test has failed."""
    if not cast(Node, statement).tests:
        discard(word)
        return ONE
    if is_number(word) and to_float(word) == 0:
        return ZERO
    frame[SITE] = cast(Word, statement)
    raise bad_predicate(word)


@cfunc
def _open_scope(body: Address, frame: Words) -> Word:
    parent = frame[INNER]
    frame[INNER] = new_scope(parent, lend(cast(Body, body).layout), cast(Body, body).variables)
    frame[OUTER] = parent
    return ONE


@cfunc
def _abandon_body(body: Address, parent: Word, frame: Words) -> Word:
    """Clear up after a failed test. There must be another body to try."""
    for index in range(LOCALS, cast(Body, body).frame_size):
        replace(frame + index, UNSET)
    if frame[INNER] != parent:
        _leave_body(body, frame, UNSET)
        frame[OUTER] = parts_of(parent)[PARENT]
    if cast(Body, body).fallback == NULL:
        frame[SITE] = UNSET
        raise no_body()
    return ONE


@cfunc
def _offer(body: Address, function: Word, w: Word, x: Word, operands: Words) -> Word:
    """Report a hot block. Unless this gives UNSET, compiled code has run the call and consumed 𝕨 and 𝕩."""
    site = cast(Body, body).site
    if site is None or not site.is_compiled:
        calls, cast(Body, body).calls = cast(Body, body).calls, 0
        clock.ticks += calls
        block: Word = function if operands == NULL else operands[0]
        if x == NOTHING or case_of(block, w != NOTHING) != body:
            return UNSET
        if site is None:
            chosen = optimiser()
            if chosen is None:
                return UNSET
            site = cast(Body, body).site = chosen.new_site()
        if not site.warm(calls, calls, 0):
            return UNSET
        cast(Body, body).calls = calls
    if operands == NULL:
        return site.offer(function, UNSET, UNSET, w, x)
    return site.offer(operands[1], operands[0], operands[2], w, x)


@cfunc
def enter_slowly(body: Address, parent: Word, function: Word, w: Word, x: Word, operands: Words) -> Word:
    poll_holding(w, x)
    if body == NULL:
        failed_holding(w, x)
        raise no_body()
    if cast(Body, body).calls > clock.batch and (result := _offer(body, function, w, x, operands)):
        return result
    return attempt(run_block(body, parent, function, w, x, operands))


@cfunc
@inline
def enter(body: Address, parent: Word, function: Word, w: Word, x: Word, operands: Words) -> Word:
    """Run a block, consuming 𝕨 and 𝕩. `operands` is NULL, or holds 𝕣, 𝕗 and 𝕘."""
    if likely(body != NULL):
        cast(Body, body).calls += 1
        if likely(cast(Body, body).calls <= clock.batch and not must_attend()):
            if cast(Body, body).is_simple:
                return attempt(run_simple(body, parent, function, w, x, operands))
            return attempt(run_block(body, parent, function, w, x, operands))
    return attempt(enter_slowly(body, parent, function, w, x, operands))


@cfunc
@inline
@nogil
def open_frame(frame: Words, parent: Word, function: Word, w: Word, x: Word, operands: Words) -> None:
    frame[FRAME], frame[ABSOLUTE], frame[SITE] = cast(Word, frame), 0, UNSET
    frame[INNER], frame[OUTER] = parent, parts_of(parent)[PARENT]
    frame[SELF], frame[RIGHT], frame[LEFT] = function, x, w
    if operands != NULL:
        frame[OPERANDS], frame[OPERANDS + 1], frame[OPERANDS + 2] = operands[0], operands[1], operands[2]


@cfunc
@inline
def run_simple(body: Address, parent: Word, function: Word, w: Word, x: Word, operands: Words) -> Word:
    frame: Annotated[Words, LOCALS] = BLANK
    open_frame(frame, parent, function, w, x, operands)
    result: Word = attempt(evaluate(cast(Body, body).result, frame))
    if has_failed(result):
        return attempt(unwind(body, frame[INNER], frame, LOCALS))
    return passed_on(result, frame[RIGHT], frame[LEFT])


@cfunc
def run_block(body: Address, parent: Word, function: Word, w: Word, x: Word, operands: Words) -> Word:
    size: int = cast(Body, body).frame_size
    frame = cast(Words, alloca(8 * size))
    open_frame(frame, parent, function, w, x, operands)
    for index in range(LOCALS, size):
        frame[index] = NOTHING
    while True:
        word: Word = ONE
        if cast(Body, body).layout is not None:
            word = attempt(_open_scope(body, frame))
        node = cast(Body, body).statements
        while node != NULL and word == ONE:
            word = attempt(cast(Node, node).run(frame))
            if word != ONE and not has_failed(word):
                if not cast(Node, node).tests and likely(not is_deferred(word)):
                    drop(word)
                    word = ONE
                elif word != ZERO:
                    word = attempt(_verdict(node, frame, word))
            node = cast(Node, node).following
        if word == ONE:
            node = cast(Body, body).result
            word = keep(frame[INNER]) if node == NULL else attempt(evaluate(node, frame))
            break
        if word == ZERO and (frame[INNER] != parent or size > LOCALS or cast(Body, body).fallback == NULL):
            word = attempt(_abandon_body(body, parent, frame))
        if has_failed(word):
            break
        body = cast(Body, body).fallback
    if has_failed(word):
        return attempt(unwind(body, parent, frame, size))
    drop(frame[RIGHT])
    drop(frame[LEFT])
    for index in range(LOCALS, size):
        drop(frame[index])
    return word if frame[INNER] == parent else attempt(_leave_body(body, frame, word))


@cfunc
@inline
def call_closure(f: Word, w: Word, x: Word) -> Word:
    """Borrows the block."""
    return attempt(enter(case_of(f, w != NOTHING), parts_of(f)[ENCLOSING], f, w, x, NULL))


@cfunc
@inline
def _undo_case(way: int, w: Word) -> int:
    return SWAPPED_UNDO if way == SWAPPED_INVERSE else MONADIC_UNDO if w == NOTHING else DYADIC_UNDO


@final
@cclass
class Closure(Record):
    """An instance of a function block."""

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        return attempt(call_closure(lend(self), w, x))

    @cfunc
    def undo(self, way: int, f: Word, g: Word, w: Word, x: Word) -> Word:
        body = case_of(lend(self), _undo_case(way, w))
        if body == NULL:
            return UNSET
        return enter(body, self.parts[ENCLOSING], lend(self), keep(w), keep(x), NULL)


@final
@cclass
class BlockModifier(Record):
    @cfunc
    def derive(self, f: Word, g: Word) -> Word:
        if not cast(Code, at(self.parts[CODE])).immediate:
            return Value.derive(self, f, g)
        try:
            return _operate(lend(self), MONADIC, f, g, NOTHING, NOTHING)
        finally:
            drop(f)
            drop(g)

    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        return _operate(lend(self), w != NOTHING, f, g, w, x)

    @cfunc
    def undo(self, way: int, f: Word, g: Word, w: Word, x: Word) -> Word:
        case = _undo_case(way, w)
        return (
            UNSET if case_of(lend(self), case) == NULL else _operate(lend(self), case, f, g, keep(w), keep(x))
        )


@cfunc
@inline
def _operate(modifier: Word, case: int, f: Word, g: Word, w: Word, x: Word) -> Word:
    operands: Annotated[Words, 3] = BLANK
    operands[0], operands[1], operands[2] = modifier, f, g
    derived: Word = UNSET
    if cast(Code, at(parts_of(modifier)[CODE])).uses_self:
        derived = attempt(Value.derive(cast(Value, at(modifier)), keep(f), keep(g)))
        if has_failed(derived):
            return failed_holding(w, x)
    result = attempt(enter(case_of(modifier, case), parts_of(modifier)[ENCLOSING], derived, w, x, operands))
    drop(derived)
    return result


_CLOSURE: Record = record_model(Closure(), FUNCTION)
_MODIFIER1: Record = record_model(BlockModifier(), MODIFIER1)
_MODIFIER2: Record = record_model(BlockModifier(), MODIFIER2)


@cfunc
@inline
@nogil
def is_closure(word: Word) -> bool:
    return is_a(word, cast(Address, Closure))


@cfunc
@inline
@nogil
def is_immediate_modifier(word: Word) -> bool:
    return is_a(word, cast(Address, BlockModifier)) and cast(Code, at(parts_of(word)[CODE])).immediate


@no_gc
@final
@cclass
class Block(Node):
    code: Code
    # The program's scope, if the block sees no other: then its instances keep no call's scope alive.
    enclosing: Word

    @cfunc
    def run(self, frame: Words) -> Word:
        parent: Word = self.enclosing if self.enclosing else frame[INNER]
        if self.code.role != FUNCTION:
            block = new_record(_MODIFIER1 if self.code.role == MODIFIER1 else _MODIFIER2, 2)
        elif self.code.immediate:
            frame[SITE] = UNSET
            return enter(self.code.cases[MONADIC], parent, UNSET, NOTHING, NOTHING, NULL)
        else:
            block = new_record(_CLOSURE, 2)
        parts_of(block)[ENCLOSING], parts_of(block)[CODE] = keep(parent), keep(lend(self.code))
        return block


def source_of(value: object) -> str | None:
    """The text of a block."""
    if not isinstance(value, (Closure, BlockModifier)):
        return None
    code = cast(Code, at(parts_of(lend(value))[CODE]))
    return code.source.text[code.start : code.end] if code.end else None


def origin_of(block: object) -> tuple[object, Source, int, int]:
    """The scope that an instance of a block sees, and the block's source and span."""
    code = cast(Code, at(parts_of(lend(block))[CODE]))
    return take(keep(parts_of(lend(block))[ENCLOSING])), code.source, code.start, code.end
