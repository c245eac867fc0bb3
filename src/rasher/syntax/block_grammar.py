"""The grammar of blocks: headers, a block's type, and which calls each body serves."""

from typing import Final

from cython import cast, cclass, cfunc, final, no_gc

from rasher.syntax.bytecode import SETH, SETN, VARO, SourceError
from rasher.syntax.tree import (
    FUNCTION,
    LEFT_ARGUMENT,
    LEFT_OPERAND,
    MATCH,
    MODIFIER1,
    MODIFIER2,
    MODIFIER_SELF,
    PUNCTUATION,
    RIGHT_ARGUMENT,
    RIGHT_OPERAND,
    SELF,
    SPECIAL,
    SUBJECT,
    Node,
    branch,
    error_at,
    leaf,
)

# The cases of a call, as bits in the order of the bytecode's lists of bodies.
MONADIC: Final[int] = 1
DYADIC: Final[int] = 2
UNDO_MONADIC: Final[int] = 4
UNDO_DYADIC: Final[int] = 8
UNDO_SWAPPED: Final[int] = 16
ANY_MONADIC: Final[int] = MONADIC | UNDO_MONADIC
_CASE_COUNT: Final[int] = 5

# What a header shows of its block's inputs.
_LABEL: Final[int] = 0
_OPERANDS: Final[int] = 1
_ARGUMENTS: Final[int] = 2


@final
@no_gc
@cclass
class Body:
    # The header's assignments come first.
    statements: list[Node]
    # A node that spans the header, if there is one, with the role that it gives the block.
    header: Node | None
    inputs: int
    has_predicate: bool
    cases: int
    # The first place where 𝕨 is used in a way that Nothing cannot be.
    needs_left: Node | None
    # Where its code allows for a missing 𝕨, and the opcode to put there if 𝕨 is never missing.
    optional_calls: list[tuple[int, int]]
    # The semicolon or closing brace.
    terminator: Node


@final
@no_gc
@cclass
class Block:
    bodies: list[Body]
    role: int
    immediate: bool


@cfunc
def new_body() -> Body:
    body: Body = Body.__new__(Body)
    body.statements = []
    body.optional_calls = []
    body.cases = MONADIC | DYADIC
    return body


@cfunc
def new_block() -> Block:
    block: Block = Block.__new__(Block)
    block.bodies = []
    block.immediate = True
    return block


@cfunc
def note_special_name(block: Block, name: Node) -> None:
    """Raise a block's type to one that has this name."""
    role = MODIFIER1
    if name.number <= LEFT_ARGUMENT:
        role = FUNCTION
        block.immediate = False
    elif name.number == RIGHT_OPERAND or name.role == MODIFIER2:
        role = MODIFIER2
    block.role = max(block.role, role)


@cfunc
def _is_name(node: Node) -> bool:
    return node.kind in (VARO, SPECIAL) and not node.parenthesized


@cfunc
def _bind(body: Body, target: Node, special: int) -> None:
    """Add the statement that matches one input against its part of the header."""
    if target.role > FUNCTION and special != MODIFIER_SELF:
        raise error_at(target, "A header's operands and arguments cannot be modifiers or punctuation")
    if target.role != SUBJECT and special in (LEFT_ARGUMENT, RIGHT_ARGUMENT):
        raise error_at(target, "A header's arguments must be subjects")
    if target.kind == SPECIAL and not target.parenthesized:
        if target.number != special:
            raise error_at(target, "This special name belongs in another part of the header")
        return
    source = leaf(SPECIAL, SUBJECT, target.start, target.end)
    source.number = special
    target.use = MATCH
    kind = SETN if _is_name(target) else SETH
    body.statements.append(branch(kind, SUBJECT, [source, target], target, target, target))


@cfunc
def _block_name_index(parts: list[Node]) -> int:
    """Where a header names its block, or -1."""
    found = -1
    for index in range(len(parts)):
        part: Node = parts[index]
        if _is_name(part) and part.role >= MODIFIER1:
            return index
        if _is_name(part) and part.role == FUNCTION and found < 0:
            found = index
    return found


@cfunc
def _take_primitive(parts: list[Node], glyph: str) -> bool:
    """Remove the first part if it is this primitive."""
    if not parts:
        return False
    part: Node = parts[0]
    if part.parenthesized or part.content != ("primitive", glyph):
        return False
    del parts[0]
    return True


@cfunc
def read_header(body: Body, parts: list[Node]) -> None:
    first: Node = parts[0]
    body.header = header = branch(SETH, FUNCTION, [], first, parts[-1], first)
    # A special name in a header is not a use of it.
    body.needs_left = None
    index = _block_name_index(parts)
    if index >= 0:
        _read_named_header(body, header, parts[:index], parts[index], parts[index + 1 :])
    elif len(parts) > 1 or first.role != SUBJECT:
        raise error_at(header, "A header needs a plain name for its block, as in w 𝕊 x: or F _m x:")
    elif first.kind == VARO and not first.parenthesized:
        header.role = SUBJECT
    else:
        body.inputs = _ARGUMENTS
        body.cases = MONADIC
        _bind(body, first, RIGHT_ARGUMENT)


@cfunc
def _read_named_header(body: Body, header: Node, before: list[Node], name: Node, after: list[Node]) -> None:
    header.role = name.role
    has_operands = name.role != FUNCTION and len(before) + len(after) > 0
    if has_operands and (not before or (name.role == MODIFIER2 and not after)):
        raise error_at(header, "This header is missing an operand")
    left_operand = before.pop() if has_operands else None
    right_operand = after.pop(0) if has_operands and name.role == MODIFIER2 else None
    swapped = _take_primitive(after, "˜")
    undone = _take_primitive(after, "⁼")
    if len(before) > 1 or len(after) > 1:
        raise error_at(header, "A header has at most one argument on each side")
    if before and not after:
        raise error_at(header, "A header with a left argument needs a right argument too")
    if swapped and not undone:
        raise error_at(header, "In a header, ˜ must be followed by ⁼")
    if undone and has_operands and not after:
        raise error_at(header, "A modifier's Undo header needs an argument")
    if swapped and after and not before:
        raise error_at(header, "A header with ˜⁼ needs a left argument")

    body.inputs = _ARGUMENTS if after or undone else _OPERANDS if has_operands else _LABEL
    if before and cast(Node, before[0]).kind != SPECIAL:
        body.cases = DYADIC
    elif after and not before:
        body.cases = MONADIC
    if undone:
        body.cases = UNDO_SWAPPED if swapped else body.cases * UNDO_MONADIC

    if after:
        _bind(body, after[0], RIGHT_ARGUMENT)
    if right_operand is not None:
        _bind(body, right_operand, RIGHT_OPERAND)
    _bind(body, name, SELF if name.role == FUNCTION else MODIFIER_SELF)
    if left_operand is not None:
        _bind(body, left_operand, LEFT_OPERAND)
    if before:
        _bind(body, before[0], LEFT_ARGUMENT)


@cfunc
def _error_in(body: Body, message: str) -> SourceError:
    return error_at(body.statements[0] if body.header is None else body.header, message)


@cfunc
def finish_block(block: Block) -> None:
    """Settle a block's type from its headers and special names, and share calls among general bodies."""
    body: Body
    named_role = PUNCTUATION
    general: list[Body] = []
    for body in block.bodies:
        if body.header is None and not body.has_predicate:
            general.append(body)
        elif general:
            raise _error_in(general[0], "A body with no header or predicate must come after all the others")
        if body.header is None:
            continue
        if body.header.role < block.role or named_role not in (PUNCTUATION, body.header.role):
            raise _error_in(body, "This header gives the block another type than its other parts do")
        named_role = block.role = body.header.role
        if body.inputs == _ARGUMENTS or named_role == FUNCTION:
            block.immediate = False
    for body in block.bodies:
        if body.inputs == _OPERANDS and not block.immediate:
            raise _error_in(body, "This header has no arguments, but its block takes them")
    if len(general) > 2:
        raise _error_in(general[2], "A block has at most two bodies with no header or predicate")
    if len(general) == 2:
        cast(Body, general[0]).cases = MONADIC
        cast(Body, general[1]).cases = DYADIC


@cfunc
def body_lists(block: Block, first: int) -> int | list[list[int]]:
    """The bodies to try for each case of a call, in the bytecode's form, numbered from `first`.

    Each body's `cases` is narrowed to those that can reach it.
    """
    body: Body = block.bodies[0]
    if len(block.bodies) == 1 and body.cases == MONADIC | DYADIC and body.needs_left is None:
        return first
    lists: list[list[int]] = [[], [], [], [], []]
    # A call that reaches a body which needs its missing 𝕨 is an error, so no later body is tried.
    open_cases = MONADIC if block.immediate else (1 << _CASE_COUNT) - 1
    for index in range(len(block.bodies)):
        body = block.bodies[index]
        if body.needs_left is not None:
            if not body.cases & ~ANY_MONADIC:
                raise error_at(
                    body.needs_left, "This body never has a left argument, but needs a value for 𝕨"
                )
            open_cases &= ~(body.cases & ANY_MONADIC)
        body.cases &= open_cases
        if not body.cases:
            raise _error_in(body, "This body can never run")
        for case in range(_CASE_COUNT):
            if body.cases & 1 << case:
                lists[case].append(first + index)
        if block.immediate and index == 0 and body.inputs == _LABEL and not body.has_predicate:
            open_cases = 0
    while len(lists) > (1 if block.immediate else 2) and not lists[-1]:
        lists.pop()
    return lists
