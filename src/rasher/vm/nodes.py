"""Frames, and the nodes that a body's bytecode is loaded into.

A frame is an array of words on the C stack. It opens with the addresses that variables are found from, so
a constant or a variable of any kind is read by one sum, with no call. Any other node has a word that is
always UNSET in that place, which sends the reader to its `run`.

A body owns all its nodes in one list, and they refer to each other by address.
"""

from typing import Final

from cython import address, cast, cclass, cfunc, final, inline, no_gc, nogil

from rasher.kernels.kinds import F64
from rasher.primitives.join import merge_cells
from rasher.runtime.c import Address, Raw, Word, Words, attempt, incref, likely, unlikely
from rasher.runtime.errors import BQNError, Refusal
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, array_of, fresh, new_list, peek, settled, take, wrap
from rasher.values.elements import finished_word
from rasher.values.function import parts_of
from rasher.values.namespace import LAYOUT, PARENT, field_part, is_namespace
from rasher.values.storage import BOXED
from rasher.values.transactions import read_variable
from rasher.values.words import (
    NOTHING,
    UNSET,
    at,
    drop,
    failed_holding,
    has_failed,
    is_object,
    keep,
    lend,
)

# Bases: the frame's own address, zero, the innermost scope and the one around it.
FRAME: Final[int] = 0
ABSOLUTE: Final[int] = 1
INNER: Final[int] = 2
OUTER: Final[int] = 3
# The node to blame for an error.
SITE: Final[int] = 4
# 𝕣, 𝕗, 𝕘 and 𝕤, which are borrowed.
OPERANDS: Final[int] = 5
SELF: Final[int] = 8
# The frame owns the rest: 𝕩, 𝕨, and the variables that no other block sees.
RIGHT: Final[int] = 9
LEFT: Final[int] = 10
LOCALS: Final[int] = 11


@no_gc
@cclass
class Node:
    base: int
    offset: int
    word: Word
    # For a local variable's last use, which takes the frame's reference.
    moves: bool
    # For a statement: whether it is a header or predicate, and the one that follows.
    tests: bool
    following: Address
    # The arguments and function, in nodes that have them.
    x: Address
    f: Address
    w: Address
    start: int
    end: int
    height: int

    def __cinit__(self) -> None:
        self.base, self.offset = ABSOLUTE, cast(int, address(self.word))

    def __dealloc__(self) -> None:
        drop(self.word)

    @cfunc
    def run(self, frame: Words) -> Word:
        """The node's value, which for a constant is `word`."""
        return keep(self.word)


@cfunc
@inline
def link(node: Node) -> Address:
    return cast(Address, node)


@cfunc
@inline
@nogil
def home(node: Address, frame: Words) -> Words:
    return cast(Words, frame[cast(Node, node).base] + cast(Node, node).offset)


@cfunc
@inline
@nogil
def claim(node: Address, place: Words) -> Word:
    """A reference to the object that a constant or variable holds."""
    word: Word = place[0]
    if cast(Node, node).moves:
        place[0] = UNSET
    else:
        incref(cast(Raw, word))
    return word


@cfunc
@inline
@nogil
def taken_from(node: Address, place: Words) -> Word:
    """The value of a constant or variable that is set."""
    return place[0] if place[0] >> 48 else claim(node, place)


@cfunc
@inline
def evaluate(node: Address, frame: Words) -> Word:
    place: Words = home(node, frame)
    if place[0] == UNSET:
        return attempt(cast(Node, node).run(frame))
    return taken_from(node, place)


@cfunc
@inline
def evaluate_holding(node: Address, frame: Words, first: Word, second: Word) -> Word:
    """Evaluate while the caller owns two words, which are dropped if that fails."""
    place: Words = home(node, frame)
    if place[0] == UNSET:
        result: Word = attempt(cast(Node, node).run(frame))
        return failed_holding(first, second) if has_failed(result) else result
    return taken_from(node, place)


@cfunc
@inline
@nogil
def blame(node: Node, frame: Words) -> None:
    frame[SITE] = cast(Word, cast(Address, node))


@no_gc
@final
@cclass
class Variable(Node):
    """`hops` counts the scopes past the base for one that is further out than OUTER."""

    hops: int
    far_offset: int
    # For a shared one: its slot, and the slots of its body that ↩ is used on, if they are all known.
    slot: int
    changed: set[int] | None
    exported: bool

    @cfunc
    def run(self, frame: Words) -> Word:
        word = read_variable(locate(self, frame))
        if word == UNSET:
            blame(self, frame)
            raise undefined_variable(False)
        return claim(link(self), locate(self, frame)) if is_object(word) else word


@cfunc
def is_leaf(node: Node) -> bool:
    """Whether a node's value, once it has one, is always found at its home."""
    return node.word != UNSET or (type(node) is Variable and cast(Variable, node).hops == 0)


@cfunc
def undefined_variable(changed: bool) -> BQNError:
    return BQNError(f"This variable is {'changed' if changed else 'read'} before it is defined")


@cfunc
@inline
@nogil
def locate(variable: Variable, frame: Words) -> Words:
    if likely(variable.hops == 0):
        return home(cast(Address, variable), frame)
    scope: Word = frame[OUTER]
    hop: int
    for hop in range(variable.hops):  # noqa: B007
        scope = parts_of(scope)[PARENT]
    return cast(Words, scope + variable.far_offset)


@no_gc
@final
@cclass
class Guard(Node):
    """Checks the stack, at intervals down a deeply nested expression."""

    @cfunc
    def run(self, frame: Words) -> Word:
        poll()
        return evaluate(self.x, frame)


@no_gc
@final
@cclass
class Aside(Node):
    """Gives `x`, after evaluating `w` for its effects, as when a function is applied to Nothing."""

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        drop(evaluate_holding(self.w, frame, x, UNSET))
        return x


@no_gc
@final
@cclass
class Required(Node):
    """Gives `x`, which must not be Nothing."""

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        if x == NOTHING:
            blame(self, frame)
            raise missing_argument()
        return x


@cfunc
def missing_argument() -> BQNError:
    return BQNError("A value is needed here, and there is no left argument")


@no_gc
@cclass
class Listing(Node):
    """A node with any number of parts."""

    addresses: Array
    count: int


@cfunc
def set_parts(node: Listing, parts: list[Node]) -> int:
    node.addresses, node.count = new_list(F64, len(parts)), len(parts)
    for index in range(node.count):
        cast(Words, node.addresses.data)[index] = lend(parts[index])
    return 0


@cfunc
@inline
@nogil
def part_at(node: Listing, index: int) -> Address:
    return at(cast(Words, node.addresses.data)[index])


@no_gc
@final
@cclass
class ListLiteral(Listing):
    merges: bool

    @cfunc
    def run(self, frame: Words) -> Word:
        count = self.count
        result = fresh(BOXED, 1, count)
        words = cast(Words, cast(Array, at(result)).data)
        objects: bool = False
        for index in range(count):
            word = attempt(evaluate(part_at(self, index), frame))
            if is_object(word):
                objects, word = True, attempt(settled(word))
            if has_failed(word):
                cast(Array, at(result)).size = index
                return failed_holding(result, UNSET)
            words[index] = word
        if not objects:
            result = finished_word(result)
        if likely(not self.merges):
            return result
        blame(self, frame)
        return merged(array_of(result))


@cfunc
def merged(cells: Array) -> Word:
    try:
        return wrap(merge_cells(cells))
    except Refusal:
        raise BQNError("The cells in [] must have one shape") from None


@no_gc
@final
@cclass
class Field(Node):
    """A field of the namespace `x`. It remembers where the last layout that it met keeps that field."""

    name: str
    layout: object
    part: int

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        word = field_of(self, x)
        if likely(word != UNSET):
            keep(word)
            drop(x)
            return word
        blame(self, frame)
        raise missing_field(self.name, take(x))


@cfunc
def find_field(field: Field, scope: Word) -> int:
    field.layout, field.part = cast(object, at(parts_of(scope)[LAYOUT])), field_part(scope, field.name)
    return 0


@cfunc
@inline
def field_of(field: Field, x: Word) -> Word:
    """The borrowed value of a field, or UNSET."""
    if not is_namespace(x):
        return UNSET
    if unlikely(parts_of(x)[LAYOUT] != cast(Word, cast(Address, field.layout))):
        find_field(field, x)
    return read_variable(parts_of(x) + field.part) if field.part else UNSET


@cfunc
def missing_field(name: str, x: object) -> BQNError:
    from rasher.values.describe import describe

    if not is_namespace(peek(x)):
        return BQNError(f'Only a namespace has fields: "{name}" is read from {describe(x)}')
    if field_part(peek(x), name):
        return BQNError(f'The field "{name}" is read before it is defined')
    return BQNError(f'The namespace has no field "{name}"')
