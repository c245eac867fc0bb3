"""Compiles source to bytecode: walks the tree, checks targets and resolves names."""

import gc
from collections.abc import Container

from cython import cast, ccall, cclass, cfunc, final, no_gc

from rasher.runtime.safepoint import poll
from rasher.syntax.block_grammar import ANY_MONADIC, Block, Body, body_lists
from rasher.syntax.bytecode import (
    ALIM,
    ARMM,
    ARMO,
    DFND,
    FLDO,
    FN1C,
    FN1O,
    FN2C,
    FN2O,
    LSTM,
    LSTO,
    NOTM,
    POPS,
    PRED,
    PUSH,
    RETD,
    RETN,
    SETH,
    SETN,
    TR3D,
    TR3O,
    VARM,
    VARO,
    VFYM,
    Program,
    SourceError,
)
from rasher.syntax.grammar import parse
from rasher.syntax.tokens import name_key, scan
from rasher.syntax.tree import (
    CHANGE,
    DECLARE_EXPORTED,
    DEFINE,
    DEFINE_EXPORTED,
    EXPORT,
    FUNCTION,
    MATCH,
    MODIFIER_SELF,
    MODIFY,
    NOTHING,
    READ,
    SEQUENCE,
    SPECIAL,
    SUBJECT,
    Node,
    error_at,
)


def normalize_name(name: str) -> str:
    """The spelling by which names are compared: lower case, with no underscores."""
    return name_key(name)


@final
@no_gc
@cclass
class _Scope:
    """The variables of one body."""

    depth: int
    slots: dict[str, int]
    # Special names take the first slots.
    first_slot: int
    first_special: int
    names: list[int]
    exported: list[int]
    is_namespace: bool
    # The slots below this one may be defined again.
    redefinable: int
    # The names in export statements, which may come before their definitions, with their places in the code.
    declared: list[tuple[Node, int]]


@cfunc
def _new_scope(block: Block, depth: int) -> _Scope:
    scope: _Scope = _Scope.__new__(_Scope)
    scope.depth = depth
    scope.slots = {}
    scope.names = []
    scope.exported = []
    scope.declared = []
    scope.first_special = MODIFIER_SELF if block.immediate else 0
    scope.first_slot = MODIFIER_SELF - scope.first_special + (block.role if block.role > FUNCTION else 0)
    return scope


@cfunc
def _leaves_value(node: Node) -> bool:
    return len(node.children) > 0 if node.kind == EXPORT else node.kind not in (NOTHING, PRED, SETH)


@cfunc
def _index_of(indices: dict[object, int], key: object) -> int:
    return indices.setdefault(key, len(indices))


@cfunc
def _make_alias(node: Node) -> None:
    """Turn `target⇐name`, an element of a list that is a target, from an assignment into an alias."""
    name: Node = node.children[0]
    if name.kind != VARO or name.parenthesized:
        raise error_at(name, "An alias needs the name of a field on the right of ⇐")
    node.kind = ALIM
    node.content = name.content
    del node.children[0]


@cfunc
def _check_target(node: Node) -> None:
    """Check one level of a target, and pass its use down to its parts."""
    if node.kind in (LSTO, ARMO, ALIM):
        part: Node
        for part in node.children:
            is_alias = part.kind == SETN and cast(Node, part.children[1]).use == DEFINE_EXPORTED
            if is_alias and node.kind == LSTO and not part.parenthesized and node.use != MODIFY:
                _make_alias(part)
            part.use = node.use
    elif node.kind == NOTHING and not node.children:
        if node.use == MODIFY:
            raise error_at(node, "Nothing (·) has no value to modify")
    elif node.kind == SPECIAL:
        if node.use not in (CHANGE, MODIFY):
            raise error_at(node, "A special name cannot be defined or exported, only changed with ↩")
    elif node.kind == SETN:
        raise error_at(
            node, "A target cannot hold an assignment, except an alias such as ⟨new⇐old⟩←namespace"
        )
    elif node.kind != VARO and not (node.kind == PUSH and node.use == MATCH and node.role == SUBJECT):
        raise error_at(node, "Only a name, ·, or an array of these can be assigned to")


@cfunc
def _check_array(node: Node) -> None:
    if node.kind == ARMO and not node.children and node.use in (READ, MODIFY):
        raise error_at(node, "[] needs at least one cell: the empty list is ⟨⟩")
    if node.use == READ:
        element: Node
        for element in node.children:
            if element.kind == NOTHING:
                raise error_at(element, "Nothing (·) cannot be an element of an array")


@final
@no_gc
@cclass
class _Writer:
    source: str
    code: list[int]
    starts: list[int]
    ends: list[int]
    # Dictionaries keep their order, so these number their keys and list them too.
    constants: dict[object, int]
    names: dict[object, int]
    bodies: list[tuple[int, int, list[int], list[int]]]
    # A block waits until the body around it is written, since it sees all that body's variables.
    waiting: list[tuple[int, Block, _Scope]]
    block_count: int
    # The scopes around the block being written, and for each name those of them that define it.
    around: list[_Scope]
    definers: dict[str, list[_Scope]]
    scope: _Scope
    body: Body

    @cfunc
    def write(self, word: int, node: Node) -> None:
        self.code.append(word)
        self.starts.append(node.mark_start)
        self.ends.append(node.mark_end)

    @cfunc
    def write_argument(self, argument: int) -> None:
        self.code.append(argument)
        self.starts.append(self.starts[-1])
        self.ends.append(self.ends[-1])

    @cfunc
    def write_pair(self, opcode: int, argument: int, node: Node) -> None:
        self.write(opcode, node)
        self.write_argument(argument)

    @cfunc
    def name_error(self, node: Node, message: str) -> SourceError:
        spelling = self.source[node.mark_start : node.mark_end]
        return SourceError(message.format(spelling), node.mark_start, node.mark_end)

    @cfunc
    def add_variable(self, name: str) -> int:
        scope = self.scope
        scope.slots[name] = slot = scope.first_slot + len(scope.names)
        scope.names.append(_index_of(self.names, name))
        scope.exported.append(0)
        return slot

    @cfunc
    def define(self, node: Node) -> int:
        scope = self.scope
        name = cast(str, node.content)
        slot: int = scope.slots.get(name, -1)
        if slot < 0:
            slot = self.add_variable(name)
        elif slot >= scope.redefinable:
            raise self.name_error(node, "Redefinition of {}: use ↩ to change a variable")
        if node.use == DEFINE_EXPORTED:
            scope.exported[slot - scope.first_slot] = 1
        return slot

    @cfunc
    def write_variable(self, node: Node) -> None:
        scope: _Scope = self.scope
        depth = slot = 0
        if node.kind == SPECIAL:
            slot = node.number - scope.first_special
        elif node.use in (DEFINE, DEFINE_EXPORTED, MATCH):
            slot = self.define(node)
        elif node.use == DECLARE_EXPORTED:
            scope.declared.append((node, len(self.code) + 2))
        else:
            name = cast(str, node.content)
            if name not in scope.slots:
                definers = self.definers.get(name)
                if not definers:
                    raise self.name_error(node, "Undefined identifier {}")
                scope = definers[-1]
            depth, slot = self.scope.depth - scope.depth, scope.slots[name]
        self.write_pair(VARO if node.use == READ else VARM, depth, node)
        self.write_argument(slot)

    @cfunc
    def write_instruction(self, node: Node) -> None:
        """Write the code that follows that of a node's children."""
        kind = node.kind
        if kind == PUSH:
            self.write_pair(PUSH, _index_of(self.constants, node.content), node)
            if node.use == MATCH:
                self.write(VFYM, node)
        elif kind in (VARO, SPECIAL):
            self.write_variable(node)
        elif kind == DFND:
            self.write_pair(DFND, self.block_count, node)
            self.waiting.append((self.block_count, cast(Block, node.content), self.scope))
            self.block_count += 1
        elif kind in (LSTO, ARMO):
            opcode = kind if node.use == READ else LSTM if kind == LSTO else ARMM
            self.write_pair(opcode, len(node.children), node)
        elif kind in (FLDO, ALIM):
            self.write_pair(kind, _index_of(self.names, node.content), node)
        elif kind == NOTHING and node.use != READ:
            self.write(NOTM, node)
        elif kind == NOTHING:
            for child in node.children or ():
                if _leaves_value(child):
                    self.write(POPS, node)
        elif kind not in (SEQUENCE, EXPORT):
            if kind in (FN1O, FN2O, TR3O):
                unchecked = FN1C if kind == FN1O else FN2C if kind == FN2O else TR3D
                self.body.optional_calls.append((len(self.code), unchecked))
            self.write(kind, node)
        if kind == EXPORT or (kind == SETN and cast(Node, node.children[1]).use == DEFINE_EXPORTED):
            self.scope.is_namespace = True

    @cfunc
    def write_statement(self, statement: Node) -> None:
        pending = [statement]
        while pending:
            poll()
            node: Node = pending.pop()
            if not node.expanded:
                node.expanded = True
                if node.use != READ:
                    _check_target(node)
                if node.kind in (LSTO, ARMO):
                    _check_array(node)
                if node.children:
                    pending.append(node)
                    for child in reversed(node.children):
                        pending.append(child)
                    continue
            self.write_instruction(node)

    @cfunc
    def resolve_exports(self) -> None:
        scope = self.scope
        node: Node
        for node, place in scope.declared:
            slot: int = scope.slots.get(cast(str, node.content), -1)
            if slot < 0:
                raise self.name_error(node, "Cannot export {}, which this scope does not define")
            self.code[place] = slot
            scope.exported[slot - scope.first_slot] = 1

    @cfunc
    def write_body(self, body: Body) -> None:
        scope = self.scope
        start = len(self.code)
        self.body = body
        last: Node = body.statements[-1]
        statement: Node
        for statement in body.statements:
            self.write_statement(statement)
            if statement is not last and _leaves_value(statement):
                self.write(POPS, statement)
            # Fresh pages are much of the cost of a long program, so the code reuses the tree's memory.
            if statement.children:
                statement.children.clear()
        self.resolve_exports()
        if not scope.is_namespace:
            if last.kind == NOTHING:
                raise error_at(last, "Nothing (·) cannot be a result")
            if last.optional and body.needs_left is None:
                body.needs_left = last
        self.write(RETD if scope.is_namespace else RETN, body.terminator)
        self.bodies.append((start, scope.first_slot + len(scope.names), scope.names, scope.exported))

    @cfunc
    def move_into(self, outer: _Scope) -> None:
        """Make a scope the innermost one around. Those around it are there already."""
        while len(self.around) > outer.depth and self.around[-1] is not outer:
            for name in cast(_Scope, self.around.pop()).slots:
                self.definers[name].pop()
        if len(self.around) == outer.depth:
            self.around.append(outer)
            for name in outer.slots:
                self.definers.setdefault(name, []).append(outer)

    @cfunc
    def write_block(self, block: Block, outer: _Scope) -> tuple[int, int, int | list[list[int]]]:
        self.move_into(outer)
        first = len(self.bodies)
        body: Body
        for body in block.bodies:
            self.scope = _new_scope(block, outer.depth + 1)
            self.write_body(body)
        lists = body_lists(block, first)
        for body in block.bodies:
            if not body.cases & ANY_MONADIC:
                for place, opcode in body.optional_calls:
                    self.code[place] = opcode
        return max(block.role - FUNCTION, 0), 1 if block.immediate else 0, lists

    @cfunc
    def write_program(self, program: Block, variables: list[str], redefine: bool) -> Program:
        self.scope = _new_scope(program, 0)
        for name in variables:
            self.add_variable(name)
        self.scope.redefinable = len(variables) if redefine else 0
        self.write_body(program.bodies[0])
        written: dict[int, tuple[int, int, int | list[list[int]]]] = {0: (0, 1, 0)}
        # Depth first, so that each scope is entered once.
        pending: list[tuple[int, Block, _Scope]] = []
        block: Block
        while self.waiting or pending:
            while self.waiting:
                pending.append(self.waiting.pop())
            number, block, outer = pending.pop()
            written[number] = self.write_block(block, outer)
            block.bodies.clear()
        blocks = [written[index] for index in range(self.block_count)]
        names = cast(list[str], list(self.names))
        return Program(self.code, list(self.constants), blocks, self.bodies, self.starts, self.ends, names)


@cfunc
def _spelled(tokens: list[Node], variables: Container[str]) -> list[str]:
    found: dict[str, None] = {}
    token: Node
    for token in tokens:
        if token.kind == VARO and token.content in variables:
            found[cast(str, token.content)] = None
    return list(found)


@ccall
def compile_source(
    source: str,
    variables: Container[str] = (),
    redefine: bool = False,
    roles: dict[str, int] | None = None,
) -> Program:
    """Compile a program, or raise SourceError.

    `variables` holds the normalised names that the top-level scope already has. Those that the source spells
    take its first slots, and `redefine` lets ← define them again. `roles` replaces the primitives: it maps
    each glyph to 1 for a function, 2 for a 1-modifier or 3 for a 2-modifier.
    """
    writer: _Writer = _Writer.__new__(_Writer)
    writer.source = source
    writer.code, writer.starts, writer.ends, writer.bodies = [], [], [], []
    writer.constants, writer.names, writer.definers = {}, {}, {}
    writer.waiting, writer.around, writer.block_count = [], [], 1
    # The tree has no cycles, and searching its many lists for them would take most of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        tokens = scan(source, roles)
        spelled = _spelled(tokens, variables) if variables else []
        program, tokens = parse(tokens, len(source)), []
        return writer.write_program(program, spelled, redefine)
    finally:
        writer.waiting = []
        if collecting:
            gc.enable()
