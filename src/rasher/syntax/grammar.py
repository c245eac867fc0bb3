"""Turns tokens into a tree.

Nothing here recurses. Open brackets wait on a stack, so by the time an expression ends it is a flat list
of finished parts. Strands, modifiers, and then calls, trains and assignments each take one pass over it.
"""

from cython import cast, cclass, cfunc, final, no_gc

from rasher.runtime.safepoint import poll
from rasher.syntax.block_grammar import (
    Block,
    Body,
    finish_block,
    new_block,
    new_body,
    note_special_name,
    read_header,
)
from rasher.syntax.bytecode import (
    ARMO,
    DFND,
    FLDO,
    FN1C,
    FN1O,
    FN2C,
    FN2O,
    LSTO,
    MD1C,
    MD2C,
    PRED,
    SETC,
    SETM,
    SETN,
    SETU,
    TR2D,
    TR3D,
    TR3O,
    VARO,
    SourceError,
)
from rasher.syntax.tree import (
    ANGLES,
    ARROW,
    BRACES,
    CHANGE,
    CLOSER,
    COLON,
    DECLARE_EXPORTED,
    DEFINE_EXPORTED,
    DOT,
    EXPORT,
    FUNCTION,
    LEFT_ARGUMENT,
    LIGATURE,
    MODIFIER1,
    MODIFIER2,
    MODIFY,
    NOTHING,
    OPENER,
    PARENTHESES,
    PUNCTUATION,
    QUESTION,
    SEMICOLON,
    SEPARATOR,
    SEQUENCE,
    SPECIAL,
    SUBJECT,
    Node,
    branch,
    error_at,
    leaf,
)

_ROLE_NAMES = ("a subject", "a function", "a 1-modifier", "a 2-modifier")


@cfunc
def _note_left(body: Body, node: Node) -> None:
    if node.optional and body.needs_left is None:
        body.needs_left = node


@cfunc
def _require_value(body: Body, node: Node, purpose: str) -> None:
    if node.kind == NOTHING:
        raise error_at(node, f"Nothing (·) cannot be {purpose}")
    _note_left(body, node)


@cfunc
def _last_role(parts: list[Node]) -> int:
    return cast(Node, parts[-1]).role if parts else PUNCTUATION


@cfunc
def _array(body: Body, kind: int, elements: list[Node], first: Node, last: Node) -> Node:
    # Whether · is allowed among the elements depends on whether the array turns out to be a target.
    for element in elements:
        _note_left(body, element)
    node = leaf(kind, SUBJECT, first.start, last.end)
    node.children = elements
    return node


@cfunc
def _join_strands(body: Body, parts: list[Node]) -> list[Node]:
    joined: list[Node] = []
    index = 0
    while index < len(parts):
        part: Node = parts[index]
        end = index + 1
        while end < len(parts) and cast(Node, parts[end]).kind == LIGATURE:
            if (
                part.role == PUNCTUATION
                or end + 1 == len(parts)
                or cast(Node, parts[end + 1]).role == PUNCTUATION
            ):
                raise error_at(parts[end], "‿ needs a value on each side")
            end += 2
        if part.kind == LIGATURE:
            raise error_at(part, "‿ needs a value on each side")
        joined.append(
            part if end == index + 1 else _array(body, LSTO, parts[index:end:2], part, parts[end - 1])
        )
        index = end
    return joined


@cfunc
def _apply_modifiers(body: Body, parts: list[Node]) -> list[Node]:
    applied: list[Node] = []
    index = 0
    while index < len(parts):
        part: Node = parts[index]
        index += 1
        if part.role in (MODIFIER1, MODIFIER2) and _last_role(applied) <= FUNCTION:
            left: Node = applied.pop()
            _require_value(body, left, "an operand")
            if part.role == MODIFIER1:
                part = branch(MD1C, FUNCTION, [part, left], left, part, part)
            else:
                if index == len(parts) or cast(Node, parts[index]).role > FUNCTION:
                    raise error_at(part, "This 2-modifier is missing its right operand")
                right: Node = parts[index]
                index += 1
                _require_value(body, right, "an operand")
                part = branch(MD2C, FUNCTION, [right, part, left], left, right, part)
        applied.append(part)
    return applied


@cfunc
def _call(parts: list[Node], function: Node, right: Node) -> Node:
    """Apply `function` to `right` and any left argument in `parts`, or form a train of the three."""
    is_train = right.role == FUNCTION
    has_left = _last_role(parts) <= right.role
    left: Node = parts.pop() if has_left else function
    dyadic = has_left and left.kind != NOTHING
    if right.kind == NOTHING:
        kind = NOTHING
    elif is_train:
        kind = TR2D if not dyadic else TR3O if left.optional else TR3D
    elif dyadic:
        kind = FN2O if left.optional or right.optional else FN2C
    else:
        kind = FN1O if right.optional else FN1C
    evaluates_left = dyadic or (has_left and kind == NOTHING)
    children = [right, function, left] if evaluates_left else [right, function]
    node = branch(kind, right.role, children, left, right, function)
    if has_left and not evaluates_left and left.children:
        node = branch(SEQUENCE, right.role, [node, left], left, right, function)
    node.optional = right.optional
    return node


@cfunc
def _modification(body: Body, parts: list[Node], arrow: Node, value: Node | None) -> Node:
    if _last_role(parts) != FUNCTION:
        raise error_at(arrow, "↩ needs a value on its right, or a function on its left")
    function: Node = parts.pop()
    if _last_role(parts) != SUBJECT:
        message = "A function cannot be given a subject with ↩, and there is no subject before it to modify"
        raise error_at(arrow, message)
    target: Node = parts.pop()
    target.use = MODIFY
    _note_left(body, target)
    if value is None:
        return branch(SETC, SUBJECT, [function, target], target, arrow, function)
    return branch(SETM, SUBJECT, [value, function, target], target, value, function)


@cfunc
def _assignment(body: Body, parts: list[Node], arrow: Node, value: Node) -> Node:
    _require_value(body, value, "assigned")
    role = _last_role(parts)
    if role == PUNCTUATION:
        raise error_at(arrow, "This assignment has no target on its left")
    if arrow.number == CHANGE and role == FUNCTION and value.role == SUBJECT:
        return _modification(body, parts, arrow, value)
    if role != value.role:
        raise error_at(arrow, f"Role mismatch: {_ROLE_NAMES[value.role]} is assigned to {_ROLE_NAMES[role]}")
    target: Node = parts.pop()
    if role != SUBJECT and _last_role(parts) != PUNCTUATION:
        raise error_at(
            arrow, f"To use the assignment of {_ROLE_NAMES[role]} as a value, put it in parentheses"
        )
    target.use = arrow.number
    _note_left(body, target)
    return branch(SETU if arrow.number == CHANGE else SETN, role, [value, target], target, value, arrow)


@cfunc
def _export(parts: list[Node], arrow: Node) -> Node:
    if len(parts) > 1 or (parts and _last_role(parts) == PUNCTUATION):
        raise error_at(arrow, "⇐ needs a value on its right, or only the names to export on its left")
    first: Node = parts[0] if parts else arrow
    first.use = DECLARE_EXPORTED
    return branch(EXPORT, PUNCTUATION, parts, first, arrow, arrow)


@cfunc
def _misplaced(part: Node, right: Node) -> SourceError:
    if part.role >= MODIFIER1:
        return error_at(part, "This modifier is missing its left operand")
    if right.role == FUNCTION:
        return error_at(
            part, "A subject in a train needs two functions on its right: is an argument missing?"
        )
    return error_at(part, "Two subjects in a row: is a ‿ or a function missing after this one?")


@cfunc
def _statement(body: Body, parts: list[Node]) -> Node:
    if len(parts) > 1 or _last_role(parts) == PUNCTUATION:
        parts = _apply_modifiers(body, _join_strands(body, parts))
    value: Node = parts.pop()
    if value.kind == ARROW:
        if value.number == DEFINE_EXPORTED:
            return _export(parts, value)
        if value.number != CHANGE:
            raise error_at(value, "← needs a value on its right")
        value = _modification(body, parts, value, None)
    while parts:
        poll()
        part: Node = parts.pop()
        if part.kind == ARROW:
            value = _assignment(body, parts, part, value)
        elif part.role == FUNCTION and value.role <= FUNCTION:
            value = _call(parts, part, value)
        else:
            raise _misplaced(part, value)
    return value


@cfunc
def _expression(body: Body, parts: list[Node]) -> Node:
    node = _statement(body, parts)
    if node.kind == EXPORT:
        raise error_at(node, "An export statement has no value to use")
    return node


@final
@no_gc
@cclass
class _Bracket:
    """An open bracket, or the program."""

    opener: Node
    # The expression being read, and the elements or statements before it.
    parts: list[Node]
    finished: list[Node]
    # The innermost block, and its body being read.
    block: Block
    body: Body


@cfunc
def _open(opener: Node, outer: _Bracket | None) -> _Bracket:
    bracket: _Bracket = _Bracket.__new__(_Bracket)
    bracket.opener = opener
    bracket.parts = []
    if outer is None or opener.number == BRACES:
        bracket.block = new_block()
        _start_body(bracket)
    else:
        bracket.block = outer.block
        bracket.body = outer.body
        bracket.finished = []
    return bracket


@cfunc
def _start_body(bracket: _Bracket) -> None:
    bracket.body = new_body()
    bracket.finished = []
    bracket.block.bodies.append(bracket.body)


@cfunc
def _end_expression(bracket: _Bracket) -> None:
    if not bracket.parts:
        return
    if bracket.opener.number == BRACES:
        bracket.finished.append(_statement(bracket.body, bracket.parts))
    else:
        bracket.finished.append(_expression(bracket.body, bracket.parts))
    bracket.parts = []


@cfunc
def _end_body(bracket: _Bracket, terminator: Node) -> None:
    _end_expression(bracket)
    if not bracket.finished or cast(Node, bracket.finished[-1]).kind == PRED:
        raise error_at(terminator, "A body must end with a statement that gives its result")
    bracket.body.statements += bracket.finished
    bracket.body.terminator = terminator


@cfunc
def _close(bracket: _Bracket, closer: Node) -> Node:
    opener = bracket.opener
    if opener.number != closer.number:
        raise error_at(closer, f"Mismatched brackets: expected {')}⟩]'[opener.number]}")
    if opener.number == BRACES:
        _end_body(bracket, closer)
        finish_block(bracket.block)
        node: Node = leaf(DFND, bracket.block.role, opener.start, closer.end)
        node.content = bracket.block
        return node
    _end_expression(bracket)
    if opener.number != PARENTHESES:
        return _array(
            bracket.body, LSTO if opener.number == ANGLES else ARMO, bracket.finished, opener, closer
        )
    if not bracket.finished:
        raise SourceError("Parentheses cannot be empty", opener.start, closer.end)
    node = bracket.finished[0]
    node.parenthesized = True
    node.start = opener.start
    node.end = closer.end
    return node


@cfunc
def _punctuate_body(bracket: _Bracket, token: Node) -> None:
    """Read a colon, semicolon or question mark."""
    body = bracket.body
    if token.kind == SEMICOLON:
        _end_body(bracket, token)
        _start_body(bracket)
        return
    if not bracket.parts:
        raise error_at(
            token, "A header must come before :" if token.kind == COLON else "A condition must come before ?"
        )
    if token.kind == QUESTION:
        condition = _expression(body, bracket.parts)
        _require_value(body, condition, "a predicate")
        bracket.finished.append(branch(PRED, PUNCTUATION, [condition], condition, token, token))
        body.has_predicate = True
    elif bracket.finished or body.header is not None:
        raise error_at(token, "A body has one header, at its start: is a ; missing before this one?")
    else:
        read_header(body, _join_strands(body, bracket.parts))
    bracket.parts = []


@cfunc
def _field(bracket: _Bracket, dot: Node, name: Node) -> Node:
    if name.kind != VARO:
        raise error_at(dot, "A dot must be followed by a field's name, or by digits in a number")
    if _last_role(bracket.parts) != SUBJECT:
        raise error_at(dot, "A dot must follow a subject, the namespace to read from")
    namespace: Node = bracket.parts.pop()
    _require_value(bracket.body, namespace, "a namespace")
    node = branch(FLDO, name.role, [namespace], namespace, name, name)
    node.content = name.content
    return node


@cfunc
def _special_name(bracket: _Bracket, name: Node) -> Node:
    note_special_name(bracket.block, name)
    if name.number == LEFT_ARGUMENT:
        name.optional = name.role == SUBJECT
        if name.role == FUNCTION and bracket.body.needs_left is None:
            bracket.body.needs_left = name
    return name


@cfunc
def parse(tokens: list[Node], length: int) -> Block:
    """The block that is the whole program, from the tokens of a source of this length."""
    whole = leaf(OPENER, PUNCTUATION, 0, length)
    whole.number = BRACES
    program = _open(whole, None)
    bracket: _Bracket = program
    waiting: list[_Bracket] = []
    index = 0
    while index < len(tokens):
        poll()
        token: Node = tokens[index]
        index += 1
        if token.kind == OPENER:
            waiting.append(bracket)
            bracket = _open(token, bracket)
        elif token.kind == CLOSER:
            if not waiting:
                raise error_at(token, "This closing bracket has no opening bracket")
            node = _close(bracket, token)
            bracket = waiting.pop()
            bracket.parts.append(node)
        elif token.kind == SEPARATOR:
            if bracket.opener.number == PARENTHESES:
                raise error_at(token, "Parentheses cannot hold a comma, ⋄ or line break: is a ) missing?")
            _end_expression(bracket)
        elif token.kind in (COLON, SEMICOLON, QUESTION):
            if bracket is program or bracket.opener.number != BRACES:
                raise error_at(token, "The punctuation : ; ? can only stand directly inside a block's braces")
            _punctuate_body(bracket, token)
        elif token.kind == DOT:
            node = _field(bracket, token, tokens[index] if index < len(tokens) else token)
            bracket.parts.append(node)
            index += 1
        elif token.kind == SPECIAL:
            if bracket.block is program.block:
                raise error_at(token, "A special name can only be used inside a block")
            bracket.parts.append(_special_name(bracket, token))
        else:
            bracket.parts.append(token)
    if waiting:
        raise error_at(bracket.opener, "This bracket is never closed")
    if not program.parts and not program.finished:
        raise error_at(whole, "Empty program")
    _end_body(program, whole)
    return program.block
