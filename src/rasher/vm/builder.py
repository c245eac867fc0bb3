"""Turns one body's bytecode into nodes, by running it on a stack of nodes.

A body has no jumps, so the order of the code is the order of evaluation, and a local variable's last use
is the last read that is built before it is written again.
"""

import sys
from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final, no_gc

from rasher.primitives.arithmetic import dyadic_operation
from rasher.runtime.c import BLANK, Address, Word, Words
from rasher.runtime.errors import BQNError, Source
from rasher.runtime.safepoint import poll
from rasher.syntax.bytecode import (
    ALIM,
    ARMM,
    ARMO,
    CHKV,
    DFND,
    FLDO,
    FN1C,
    FN1O,
    FN2C,
    FN2O,
    LSTM,
    LSTO,
    MD1C,
    MD2C,
    NOTM,
    POPS,
    PRED,
    PUSH,
    RETD,
    RETN,
    SETC,
    SETH,
    SETM,
    SETN,
    SETU,
    TR2D,
    TR3D,
    TR3O,
    VARM,
    VARO,
    VARU,
    VFYM,
)
from rasher.values.array import wrap
from rasher.values.function import (
    MODIFIER1,
    MODIFIER2,
    RECORD_BYTES,
    Value,
    glyph_of,
    is_value,
    new_train,
    role_of,
)
from rasher.values.namespace import is_fixed
from rasher.values.words import NOTHING, UNSET, at, keep
from rasher.vm.blocks import Block, Body, Code
from rasher.vm.calls import (
    Binary,
    Call,
    ConstantCall,
    Fork,
    ForkCall,
    LateCall,
    Modification,
    ModifiedCall,
    Picking,
    UnderPickCall,
    constant_call,
    is_under_pick,
    modified_call,
)
from rasher.vm.nodes import (
    ABSOLUTE,
    FRAME,
    INNER,
    LEFT,
    LOCALS,
    OPERANDS,
    RIGHT,
    SELF,
    Aside,
    Field,
    Guard,
    Listing,
    ListLiteral,
    Node,
    Required,
    Variable,
    field_of,
    is_leaf,
    link,
    part_at,
    set_parts,
)
from rasher.vm.sampling import is_sampling, timed
from rasher.vm.sharing import Survey, enclosing, instruction_length
from rasher.vm.targets import (
    Alias,
    Assignment,
    Elements,
    Expected,
    MajorCells,
    Name,
    Target,
    Update,
    assignment_to,
)

# Levels of nesting between two checks of the stack.
_GUARDED_HEIGHT: Final[int] = 128


@final
@cclass
class Unit:
    """What all of a program's bodies share."""

    code: list[int]
    starts: list[int]
    ends: list[int]
    names: list[str]
    constants: list[object]
    source: Source
    blocks: dict[int, Code]
    # The blocks that use variables of a call around them.
    capturing: set[int]
    scope: Word
    # The address of each shared variable at the top level, by slot.
    addresses: dict[int, int]
    # Whether later programs can see the top level.
    is_open: bool


@no_gc
@final
@cclass
class Reference(Target):
    """A variable as the bytecode names it, until an assignment shows whether it is read too."""

    depth: int
    slot: int


@final
@cclass
class Builder:
    unit: Unit
    survey: Survey
    position: int
    stack: list[Node]
    nodes: list[Node]
    statements: list[Node]
    nothing: Node
    frame_size: int
    uses_self: bool
    # The frame index that holds each local slot now. A header's name shares that of its argument.
    indices: dict[int, int]
    # By frame index, the latest read or write.
    latest: dict[int, Node]

    def __init__(self, unit: Unit, survey: Survey, immediate: bool) -> None:
        self.unit, self.survey, self.position, self.frame_size = unit, survey, survey.start, LOCALS
        self.stack, self.nodes, self.statements, self.latest = [], [], [], {}
        specials = [SELF, RIGHT, LEFT, OPERANDS, OPERANDS + 1, OPERANDS + 2][3 * immediate :]
        self.indices = {slot: specials[slot] for slot in range(survey.specials)}
        self.nothing = self.constant(NOTHING)

    @cfunc
    def add(self, node: Node, x: Node | None, f: Node | None, w: Node | None) -> Node:
        if self.unit.starts:
            node.start, node.end = self.unit.starts[self.position], self.unit.ends[self.position]
        node.x, node.f, node.w = self.under(node, x), self.under(node, f), self.under(node, w)
        self.nodes.append(node)
        return node

    @cfunc
    def under(self, parent: Node, child: Node | None) -> Address:
        if child is None:
            return cast(Address, NULL)
        parent.height = max(parent.height, child.height + 1)
        return link(child)

    @cfunc
    def constant(self, word: Word) -> Node:
        node = self.add(Node(), None, None, None)
        node.word = word
        return node

    @cfunc
    def pop(self) -> Node:
        node: Node = self.stack.pop()
        if node.height >= _GUARDED_HEIGHT and not isinstance(node, Target):
            node = self.add(Guard(), node, None, None)
            node.height = 0
        return node

    @cfunc
    def pop_several(self, count: int) -> list[Node]:
        parts = [self.pop() for _ in range(count)]
        parts.reverse()
        return parts

    @cfunc
    def listing(self, node: Listing, parts: list[Node]) -> Node:
        set_parts(node, parts)
        part: Node
        for part in parts:
            self.under(node, part)
        return self.add(node, None, None, None)

    @cfunc
    def list_literal(self, parts: list[Node], merges: bool) -> Node:
        node = ListLiteral()
        node.merges = merges
        self.listing(node, parts)
        part: Node
        for part in parts:
            if part.word == UNSET:
                return node
        # Merging may fail, which must wait until the code is reached.
        bases: Annotated[Words, 2] = BLANK
        bases[ABSOLUTE] = 0
        return node if merges else self.constant(node.run(bases))

    @cfunc
    def is_shared(self, depth: int, slot: int) -> bool:
        return (
            depth > 0 or slot in self.survey.parts or (self.survey.depth == 0 and slot in self.unit.addresses)
        )

    @cfunc
    def variable(self, depth: int, slot: int) -> Variable:
        node = Variable()
        self.add(node, None, None, None)
        if not self.is_shared(depth, slot):
            # One that is not defined yet is left with no home, so reading it is an error.
            if slot in self.indices:
                node.base, node.offset = FRAME, 8 * cast(int, self.indices[slot])
            return node
        survey = enclosing(self.survey, depth)
        hops = self.survey.scopes - survey.scopes
        node.slot, node.changed = slot, None if survey.depth == 0 and self.unit.is_open else survey.changed
        node.exported = slot in survey.exports
        if survey.depth == 0:
            node.offset = self.unit.addresses[slot]
        elif hops <= 1:
            node.base, node.offset = INNER + hops, RECORD_BYTES + 8 * cast(int, survey.parts[slot])
        else:
            node.hops, node.far_offset = hops - 1, RECORD_BYTES + 8 * cast(int, survey.parts[slot])
        return node

    @cfunc
    def read(self, depth: int, slot: int) -> Node:
        node = self.variable(depth, slot)
        if node.base == FRAME:
            index = node.offset // 8
            self.uses_self = self.uses_self or index == SELF
            # An argument is needed again if a later test fails.
            if index >= LOCALS or (index > SELF and self.position > self.survey.last_test):
                self.latest[index] = node
        return node

    @cfunc
    def retire(self, index: int) -> int:
        """Note that the value at a frame index is not wanted again."""
        node = self.latest.pop(index, None)
        if isinstance(node, Name):
            cast(Name, node).settles = True
        elif node is not None:
            cast(Node, node).moves = True
        return 0

    @cfunc
    def name(self, reference: Reference, changes: bool) -> Name:
        node = Name()
        slot = reference.slot
        local = not self.is_shared(reference.depth, slot) and (slot in self.indices or not changes)
        if local and cast(int, self.indices.get(slot, 0)) < LOCALS:
            self.indices[slot] = self.frame_size
            self.frame_size += 1
        if local:
            self.retire(self.indices[slot])
            self.latest[self.indices[slot]] = node
        if changes and not local:
            enclosing(self.survey, reference.depth).changed.add(slot)
        node.settles, node.checks = not local, changes and not local
        variable = self.variable(reference.depth, slot)
        self.add(node, variable, None, None)
        node.start, node.end = variable.start, variable.end = reference.start, reference.end
        return node

    @cfunc
    def field(self, name: int, x: Node | None) -> Node:
        node = Field()
        node.name = sys.intern(self.unit.names[name])
        if x is not None and is_fixed(x.word) and field_of(node, x.word):
            return self.constant(keep(field_of(node, x.word)))
        return self.add(node, x, None, None)

    @cfunc
    def bind(self, target: Node, changes: bool, named: bool) -> Node:
        """Turn the references in a target into names. One that is `named` can take a namespace's field."""
        poll()
        if type(target) is Reference:
            reference = cast(Reference, target)
            name, survey = self.name(reference, changes), enclosing(self.survey, reference.depth)
            if named and reference.slot >= survey.specials and self.unit.names:
                name.w = link(self.field(survey.names[reference.slot - survey.specials], None))
            return name
        if type(target) is Alias:
            target.x = link(self.bind(cast(Node, target.x), changes, False))
        elif cast(Target, target).count:
            whole = cast(Target, target)
            set_parts(
                whole, [self.bind(cast(Node, part_at(whole, i)), changes, True) for i in range(whole.count)]
            )
        return target

    @cfunc
    def contents(self, target: Node) -> Node:
        """The value that a target's variables hold."""
        poll()
        if type(target) is Reference:
            return self.read(cast(Reference, target).depth, cast(Reference, target).slot)
        whole = cast(Target, target)
        parts = [self.contents(cast(Node, part_at(whole, index))) for index in range(whole.count)]
        return self.list_literal(parts, type(target) is MajorCells)

    @cfunc
    def assignment(self, target: Node, x: Node, changes: bool) -> Node:
        target = self.bind(target, changes, False)
        return self.add(assignment_to(target), x, None, target)

    @cfunc
    def update(self, target: Node, f: Node, other: Node, on_left: bool) -> Update:
        node = Update()
        node.on_left = on_left
        node.is_under = type(f) is Modification and glyph_of(cast(Modification, f).primitive) == ord("⌾")
        node.is_under_pick = is_under_pick(f)
        op = dyadic_operation(f.word)
        if op is not None:
            node.code, node.op = op.code, op.on_floats
        self.add(node, other, f, self.name(cast(Reference, target), True))
        return node

    @cfunc
    def names_shared(self, target: Node) -> bool:
        return type(target) is Reference and self.is_shared(
            cast(Reference, target).depth, cast(Reference, target).slot
        )

    @cfunc
    def is_read_of(self, node: Address, target: Node) -> bool:
        if type(cast(Node, node)) is not Variable:
            return False
        read, own = (
            cast(Variable, node),
            self.variable(cast(Reference, target).depth, cast(Reference, target).slot),
        )
        if read.hops or own.hops:
            return read.hops == own.hops and read.far_offset == own.far_offset
        return read.base == own.base and read.offset == own.offset

    @cfunc
    def change(self, target: Node, x: Node) -> Node:
        """`a↩a F b` and `a↩b F a` let the function work on a shared variable in place, as `a F↩b` does."""
        if self.names_shared(target) and isinstance(
            x, (Call, ConstantCall, ModifiedCall, UnderPickCall, ForkCall)
        ):
            if cast(Node, x.f).word == UNSET or not isinstance(x, (Binary, Picking)):
                node: Update | None = None
                if self.is_read_of(x.w, target) and not self.may_be_nothing(cast(Node, x.x)):
                    node = self.update(target, cast(Node, x.f), cast(Node, x.x), True)
                elif self.is_read_of(x.x, target):
                    node = self.update(target, cast(Node, x.f), cast(Node, x.w), False)
                    node.reads_first = True
                if node is not None:
                    node.start, node.end = x.start, x.end
                    return node
        return self.assignment(target, x, True)

    @cfunc
    def modify(self, opcode: int) -> Node:
        target, f = self.pop(), self.pop()
        other = self.pop() if opcode == SETM else self.nothing
        if self.names_shared(target):
            return self.update(target, f, other, opcode == SETM)
        old = self.contents(target)
        if self.may_be_nothing(old):
            old = self.add(Required(), old, None, None)
        if opcode == SETM:
            return self.assignment(target, self.call(other, f, old), True)
        node = LateCall() if f.word == UNSET else None
        return self.assignment(
            target, self.call(old, f, other) if node is None else self.add(node, old, f, other), True
        )

    @cfunc
    def may_be_nothing(self, node: Node) -> bool:
        return (node.base == FRAME and node.offset == 8 * LEFT) or (
            type(node) is Call and cast(Call, node).optional
        )

    @cfunc
    def call(self, x: Node, f: Node, w: Node) -> Node:
        node: Node
        if self.may_be_nothing(x):
            node = Call()
            cast(Call, node).optional = True
        elif is_value(f.word):
            node = constant_call(cast(Value, at(f.word)), w is not self.nothing, is_leaf(w) and is_leaf(x))
        elif type(f) is Modification:
            node = modified_call(cast(Modification, f), w is self.nothing)
        else:
            node = ForkCall() if type(f) is Fork else Call()
        return self.add(node, x, f, w)

    @cfunc
    def modification(self, g: Node | None, modifier: Node, f: Node) -> Node:
        role: int = MODIFIER1 if g is None else MODIFIER2
        right: Word = UNSET if g is None else g.word
        is_primitive: bool = glyph_of(modifier.word) != 0 and role_of(modifier.word) == role
        if is_primitive and f.word and (right or g is None):
            return self.constant(cast(Value, at(modifier.word)).derive(keep(f.word), keep(right)))
        node = Modification()
        node.role, node.primitive = role, modifier.word if is_primitive else UNSET
        return self.add(node, g, modifier, f)

    @cfunc
    def train(self, f: Node) -> Node:
        g, h = self.pop(), self.pop()
        if f.word and g.word and h.word:
            return self.constant(new_train(keep(f.word), keep(g.word), keep(h.word)))
        return self.add(Fork(), h, g, f)

    @cfunc
    def block(self, number: int) -> Node:
        node = Block()
        self.add(node, None, None, None)
        node.code = self.unit.blocks[number]
        node.code.start, node.code.end = node.start, node.end
        node.enclosing = UNSET if number in self.unit.capturing else self.unit.scope
        return node

    @cfunc
    def reference(self, depth: int, slot: int) -> Node:
        node = Reference()
        node.depth, node.slot = depth, slot
        return self.add(node, None, None, None)

    @cfunc
    def elements(self, parts: list[Node]) -> Node:
        node = Elements()
        for part in parts:
            node.has_alias = node.has_alias or type(part) is Alias
        return self.listing(node, parts)

    @cfunc
    def statement(self, node: Node, tests: bool) -> int:
        if isinstance(node, Target) or (node.word and not tests):
            return 0
        if self.stack:
            self.stack.append(self.add(Aside(), self.pop(), None, node))
            return 0
        node.tests = tests
        self.statements.append(timed(node, self.unit.source, False) if is_sampling else node)
        return 0

    @cfunc
    def names_argument(self, target: Node, x: Node) -> bool:
        """Make a local name stand for an argument, if that is all that a definition does."""
        if type(target) is not Reference or self.names_shared(target) or self.stack:
            return False
        if x.base != FRAME or x.offset >= 8 * LOCALS or self.unit.code[self.position + 1] != POPS:
            return False
        self.indices[cast(Reference, target).slot] = x.offset // 8
        return True

    @cfunc
    def expression(self, opcode: int, argument: int) -> Node:
        if opcode == PUSH:
            return self.constant(wrap(self.unit.constants[argument]))
        if opcode in (VARO, VARU):
            return self.read(argument, self.unit.code[self.position + 2])
        if opcode in (FN1C, FN1O, FN2C, FN2O):
            w = self.nothing
            if opcode in (FN2C, FN2O):
                w = self.pop()
            f = self.pop()
            return self.call(self.pop(), f, w)
        if opcode in (MD1C, MD2C):
            f, modifier = self.pop(), self.pop()
            return self.modification(self.pop() if opcode == MD2C else None, modifier, f)
        if opcode in (TR2D, TR3D, TR3O):
            return self.train(self.nothing if opcode == TR2D else self.pop())
        if opcode in (LSTO, ARMO):
            return self.list_literal(self.pop_several(argument), opcode == ARMO)
        if opcode == DFND:
            return self.block(argument)
        if opcode == FLDO:
            return self.field(argument, self.pop())
        if opcode == CHKV:
            return self.add(Required(), self.pop(), None, None)
        if opcode in (SETN, SETU):
            target, x = self.pop(), self.pop()
            if opcode == SETU:
                return self.change(target, x)
            return self.nothing if self.names_argument(target, x) else self.assignment(target, x, False)
        if opcode in (SETM, SETC):
            return self.modify(opcode)
        return self.target(opcode, argument)

    @cfunc
    def target(self, opcode: int, argument: int) -> Node:
        if opcode == VARM:
            return self.reference(argument, self.unit.code[self.position + 2])
        if opcode == LSTM:
            return self.elements(self.pop_several(argument))
        if opcode == ARMM:
            return self.listing(MajorCells(), self.pop_several(argument))
        if opcode == ALIM:
            return self.add(Alias(), self.pop(), None, self.field(argument, None))
        if opcode == VFYM:
            return self.add(Expected(), self.pop(), None, None)
        if opcode == NOTM:
            return self.add(Target(), None, None, None)
        raise BQNError(f"The bytecode has an unknown instruction, {opcode}")

    @cfunc
    def build(self) -> Body:
        while True:
            opcode: int = self.unit.code[self.position]
            length = instruction_length(opcode)
            if opcode in (RETN, RETD):
                return self.finish(opcode == RETD)
            if opcode == POPS:
                self.statement(_quiet(self.pop()), False)
            elif opcode == PRED:
                self.statement(self.pop(), True)
            elif opcode == SETH:
                target = self.pop()
                self.statement(_quiet(self.assignment(target, self.pop(), False)), True)
            else:
                self.stack.append(
                    self.expression(opcode, self.unit.code[self.position + 1] if length > 1 else 0)
                )
            self.position += length

    @cfunc
    def finish(self, gives_namespace: bool) -> Body:
        body = Body()
        if self.stack and gives_namespace:
            self.statement(_quiet(self.pop()), False)
        elif not gives_namespace:
            result = self.pop() if self.stack else self.nothing
            if self.may_be_nothing(result):
                result = self.add(Required(), result, None, None)
            body.result = link(timed(result, self.unit.source, True) if is_sampling else result)
        for index in list(self.latest):
            self.retire(index)
        node: Node
        for node in reversed(self.statements):
            node.following, body.statements = body.statements, link(node)
        body.frame_size, body.nodes, body.source = self.frame_size, self.nodes, self.unit.source
        return body


@cfunc
def _quiet(node: Node) -> Node:
    if isinstance(node, Assignment):
        cast(Assignment, node).quiet = True
    return node
