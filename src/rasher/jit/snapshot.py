"""Describes a call, with the code and values that it can reach, as plain data for the translator.

The description holds no addresses. It names them by their slots in a table, which the compiled code is given.

A value is ("number", n), ("character", code), ("nothing",) or ("unset",); one that may differ next time is
("integer",), ("real",) or ("text",); or it is (tag, slot, parts, details…). A node is (tag, site, details…).
"""

from typing import Final

from cython import NULL, address, cast, cclass, cfunc, final

from rasher.fusion.attempts import Operation
from rasher.fusion.few import few_size
from rasher.jit.callbacks import MACHINE, TABLE_START
from rasher.kernels.kinds import F64, I32
from rasher.primitives.arithmetic import dyadic_operation, is_arithmetic, monadic_operation
from rasher.runtime.c import Address, Word, Words
from rasher.runtime.errors import Source
from rasher.runtime.safepoint import poll
from rasher.values.accelerator import TENSOR
from rasher.values.array import Array, element, is_array, is_deferred
from rasher.values.function import (
    FUNCTION,
    RECORD_BYTES,
    Record,
    Value,
    is_derived,
    is_train,
    parts_of,
    primitive,
    role_of,
)
from rasher.values.namespace import PARENT
from rasher.values.storage import BOXED, kind_of
from rasher.values.words import (
    NOTHING,
    UNSET,
    at,
    is_character,
    is_number,
    is_object,
    is_unique,
    lend,
    to_code,
    to_float,
)
from rasher.vm.blocks import (
    CODE,
    DYADIC_UNDO,
    ENCLOSING,
    MONADIC_UNDO,
    Block,
    BlockModifier,
    Body,
    Closure,
    Code,
)
from rasher.vm.calls import Fork, LateCall, Modification
from rasher.vm.control import WHILE
from rasher.vm.nodes import (
    ABSOLUTE,
    FRAME,
    INNER,
    Aside,
    Field,
    Guard,
    ListLiteral,
    Node,
    Required,
    Variable,
    part_at,
)
from rasher.vm.sampling import Timed
from rasher.vm.targets import Alias, Assignment, Elements, Expected, MajorCells, Name, Update

# The lengths of the lists whose elements are described: of numbers, and of functions or constants.
_VECTOR: Final[int] = 4
_CHOICES: Final[int] = 16
# Limits on one code's nodes, on all of them, and on how far values are followed.
_LARGEST_CODE: Final[int] = 1000
_MOST_NODES: Final[int] = 4000
_DEEPEST: Final[int] = 24

Seen = tuple[object, ...]


@final
@cclass
class Snapshot:
    table: list[int]
    slots: dict[int, int]
    # What the table's words refer to, and the source and span of each site.
    held: list[object]
    sites: list[tuple[Source, int, int]]
    codes: list[dict[str, object]]
    code_numbers: dict[int, int]
    # By code: the variables from outside that it uses, as the scopes to go up and the part.
    free: list[set[tuple[int, int]]]
    # Each scope's parent, if that is needed, and its size.
    scopes: list[list[int]]
    scope_numbers: dict[int, int]
    variables: dict[tuple[int, int], Seen]
    size: int
    # Of the code that is being described.
    source: Source
    uses: set[tuple[int, int]]
    obstacle: str

    def __init__(self) -> None:
        self.table, self.held, self.sites, self.codes, self.free, self.scopes = (
            [*TABLE_START],
            [],
            [],
            [],
            [],
            [],
        )
        self.slots, self.code_numbers, self.scope_numbers, self.variables = {}, {}, {}, {}

    @cfunc
    def describe(self, arguments: Words) -> dict[str, object]:
        given = [self.value(arguments[index], False, 0) for index in range(5)]
        standard = {glyph: self.value(primitive(glyph), True, 0) for glyph in "⊢⊑⊸⌾˙≡"}
        return {
            "machine": MACHINE,
            "arguments": given,
            "standard": standard,
            "codes": self.codes,
            "scopes": self.scopes,
            "variables": self.variables,
        }

    @cfunc
    def slot(self, word: Word) -> int:
        if word not in self.slots:
            self.slots[word] = len(self.table)
            self.table.append(word)
        return self.slots[word]

    @cfunc
    def hold(self, word: Word) -> int:
        self.held.append(cast(object, at(word)))
        return self.slot(word)

    @cfunc
    def value(self, word: Word, constant: bool, depth: int) -> Seen:
        if is_number(word):
            number = to_float(word)
            return ("number", number) if constant else ("integer",) if kind_of(word) <= I32 else ("real",)
        if not is_object(word):
            if is_character(word):
                return ("character", to_code(word)) if constant else ("text",)
            return ("nothing",) if word == NOTHING else ("unset",)
        poll()
        slot: int = self.hold(word) if constant else -1
        if depth > _DEEPEST or self.size > _MOST_NODES or is_deferred(word):
            return ("other", slot, ())
        self.size += 1
        if is_array(word):
            return self.array(word, slot, depth)
        if is_derived(word) or is_train(word):
            parts = tuple([self.value(parts_of(word)[index], constant, depth + 1) for index in range(3)])
            return ("derived" if is_derived(word) else "train", slot, parts)
        if not constant and isinstance(cast(object, at(word)), (Closure, BlockModifier)):
            return self.closure(word, depth)
        value = cast(Value, at(word))
        if value.count or not (constant or value.glyph or value is WHILE or is_arithmetic(word)):
            return ("other", slot, ())
        name = chr(value.glyph) if value.glyph else "•_while_" if value is WHILE else "•"
        operations = (self.operation(monadic_operation(word)), self.operation(dyadic_operation(word)))
        return ("primitive", self.hold(word), (), name, value.role, value.is_plain != 0, operations)

    @cfunc
    def operation(self, op: Operation | None) -> tuple[str, int] | None:
        if op is None or op.on_floats == NULL:
            return None
        return (op.name, self.slot(cast(Word, op.on_floats)))

    @cfunc
    def array(self, word: Word, slot: int, depth: int) -> Seen:
        shared = not is_unique(word)
        x = cast(Array, at(word))
        parts: list[Seen] = []
        if x.rank == 1 and x.kind <= F64 and x.size <= _VECTOR and x.fill != TENSOR:
            parts = [
                self.value(element(x, place), True, 0) if slot >= 0 else ("real",) for place in range(x.size)
            ]
        elif _is_tuple(x):
            parts = [self.value(element(x, place), slot >= 0, depth + 1) for place in range(x.size)]
        elif x.rank == 1 and x.kind == BOXED and x.size <= _CHOICES:
            for index in range(x.size):
                if role_of(element(x, index)) == FUNCTION:
                    parts = [self.value(element(x, place), slot >= 0, depth + 1) for place in range(x.size)]
                    break
        width: int = max(0, few_size(element(x, 0))) if x.kind == BOXED and x.size else 0
        return ("array", slot, tuple(parts), x.kind, x.rank, shared, width, _is_tuple(x))

    @cfunc
    def scope(self, word: Word) -> int:
        if word not in self.scope_numbers:
            self.scope_numbers[word] = len(self.scopes)
            self.scopes.append([-1, cast(Record, at(word)).count])
        return self.scope_numbers[word]

    @cfunc
    def closure(self, word: Word, depth: int) -> Seen:
        number = self.code(cast(Code, at(parts_of(word)[CODE])))
        enclosing = self.scope(parts_of(word)[ENCLOSING])
        hops: int
        part: int
        for hops, part in sorted(self.free[number]):
            scope = parts_of(word)[ENCLOSING]
            for _ in range(hops):
                self.scopes[self.scope(scope)][0] = self.scope(parts_of(scope)[PARENT])
                scope = parts_of(scope)[PARENT]
            place = cast(Words, cast(Word, self.table[part])) if hops < 0 else parts_of(scope) + part
            key = (-1 if hops < 0 else self.scope(scope), part)
            if key not in self.variables:
                self.variables[key] = ()
                self.variables[key] = self.value(place[0], False, depth + 1)
        return ("closure", -1, (), number, enclosing)

    @cfunc
    def code(self, code: Code) -> int:
        if lend(code) in self.code_numbers:
            return self.code_numbers[lend(code)]
        number: int = len(self.codes)
        self.code_numbers[lend(code)] = number
        described: dict[str, object] = {}
        self.codes.append(described)
        self.free.append(set())
        outer = (self.source, self.uses, self.obstacle)
        self.source, self.obstacle, before = code.source, "", self.size
        if sum([len(cast(Body, body).nodes) for body in code.bodies]) > 2 * _LARGEST_CODE:
            self.obstacle = "it is too large"
        bodies: dict[int, Seen] = {}
        cases = [[] if self.obstacle else self.case(code.cases[case], bodies, number) for case in range(2)]
        if code.immediate:
            cases[1] = cases[0]
        described.update(
            slot=self.hold(lend(code)),
            role=code.role,
            is_modifier=code.role != FUNCTION,
            immediate=code.immediate,
            undoes=code.cases[MONADIC_UNDO] != NULL or code.cases[DYADIC_UNDO] != NULL,
            cases=[[], []] if self.obstacle else cases,
            size=self.size - before,
            obstacle=self.obstacle,
        )
        self.source, self.uses, self.obstacle = outer
        return number

    @cfunc
    def case(self, current: Address, bodies: dict[int, Seen], code: int) -> list[Seen]:
        found = []
        while current != NULL:
            body = cast(Body, current)
            if id(body.nodes) not in bodies:
                bodies[id(body.nodes)] = self.body(body, code)
            found.append(bodies[id(body.nodes)])
            current = body.fallback
        return found

    @cfunc
    def body(self, body: Body, code: int) -> Seen:
        if body.result == NULL:
            self.obstacle = "it makes a namespace"
            return ()
        self.uses = set()
        statements = []
        current = body.statements
        while current != NULL:
            node = cast(Node, current)
            following = node.following
            node = cast(Node, node.x) if type(node) is Timed else node
            is_header = node.tests and isinstance(node, Assignment) and cast(Assignment, node).quiet
            statements.append(
                ("header" if is_header else "predicate" if node.tests else "", self.node(current))
            )
            current = following
        result = self.node(body.result)
        own: int = body.layout is not None
        for hops, part in self.uses:
            if hops < 0 or hops >= own:
                self.free[code].add((hops if hops < 0 else hops - own, part))
        return (own, statements, result)

    @cfunc
    def site(self, node: Node) -> int:
        if not node.end:
            return -1
        self.sites.append((self.source, node.start, node.end))
        return len(self.sites) - 1

    @cfunc
    def variable(self, node: Variable) -> Seen:
        site = self.site(node)
        if node.base == FRAME:
            return ("local", site, node.offset // 8, node.moves)
        hops: int = -1
        if node.hops or node.base != ABSOLUTE:
            hops = node.hops + 1 if node.hops else node.base - INNER
            part = ((node.far_offset if node.hops else node.offset) - RECORD_BYTES) // 8
        elif node.offset == cast(int, address(node.word)):
            return ("undefined", site)
        else:
            part = self.slot(node.offset)
        self.uses.add((hops, part))
        return ("shared", site, hops, part, node.changed is None or node.slot in node.changed, node.exported)

    @cfunc
    def target(self, node: Node) -> Seen:
        if type(node) is Name:
            return (
                "name",
                self.variable(cast(Variable, node.x)),
                cast(Name, node).settles,
                cast(Name, node).checks,
            )
        if type(node) is Alias:
            return self.target(cast(Node, node.x))
        if type(node) is Expected:
            return ("expected", self.value(cast(Node, node.x).word, True, 0))
        if type(node) is Elements:
            whole = cast(Elements, node)
            parts = [self.target(cast(Node, part_at(whole, index))) for index in range(whole.count)]
            return ("elements", self.slot(lend(node)), whole.has_alias, parts)
        if type(node) is MajorCells:
            self.obstacle = "it takes an array apart with []"
        return ("skip",)

    @cfunc
    def block(self, node: Block, site: int) -> Seen:
        number = self.code(node.code)
        self.uses |= self.free[number]
        return ("block", site, self.slot(lend(node)), number, node.enclosing == UNSET)

    @cfunc
    def node(self, start: Address) -> Seen | None:
        if start == NULL:
            return None
        poll()
        self.size += 1
        node = cast(Node, start)
        if type(node) is Variable:
            return self.variable(cast(Variable, node))
        if type(node) is Timed:
            return self.node(node.x)
        if type(node) is Guard:
            self.obstacle = "it is nested too deeply"
            return None
        site = self.site(node)
        if type(node) is Node:
            return ("constant", site, self.value(node.word, True, 0))
        if type(node) is Block:
            return self.block(cast(Block, node), site)
        if type(node) is ListLiteral:
            whole = cast(ListLiteral, node)
            return (
                "list",
                site,
                whole.merges,
                [self.node(part_at(whole, index)) for index in range(whole.count)],
            )
        x, f = self.node(node.x), self.node(node.f)
        if type(node) is Update:
            update = cast(Update, node)
            variable = self.variable(cast(Variable, cast(Node, node.w).x))
            return ("update", site, variable, f, x, update.on_left, update.reads_first, update.quiet)
        if isinstance(node, Assignment):
            return ("assignment", site, self.target(cast(Node, node.w)), x, cast(Assignment, node).quiet)
        w = self.node(node.w)
        if type(node) is Field:
            return ("field", site, self.slot(lend(node)), x)
        if type(node) is Modification:
            return ("modification", site, cast(Modification, node).role, x, f, w)
        if type(node) is Fork:
            return ("fork", site, x, f, w)
        if type(node) is Aside or type(node) is Required:
            return ("aside" if type(node) is Aside else "required", site, x, w)
        return ("call", site, type(node) is LateCall, x, f, w)


@cfunc
def _is_tuple(x: Array) -> bool:
    """Whether an array is a short list of vectors and atoms, such as a loop's state, and has no fill."""
    if x.rank != 1 or x.kind != BOXED or x.size > _VECTOR or x.fill != UNSET:
        return False
    vectors: int = 0
    for index in range(x.size):
        if is_object(element(x, index)) and few_size(element(x, index)) == 0:
            return False
        vectors += is_object(element(x, index))
    return vectors > 0
