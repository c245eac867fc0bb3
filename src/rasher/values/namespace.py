"""A scope holds those of a call's variables that inner blocks use or that it exports: its namespace."""

import sys
from typing import Final

from cython import cast, ccall, cclass, cfunc, final, inline, nogil

from rasher.runtime.c import Address, Word
from rasher.values.array import take, unwrap, wrap
from rasher.values.cycles import mutable_model, track
from rasher.values.function import Record, Value, is_a, new_record, parts_of
from rasher.values.transactions import read_variable
from rasher.values.words import UNSET, at, keep, lend

# A scope's parts.
PARENT: Final[int] = 0
LAYOUT: Final[int] = 1
VARIABLES: Final[int] = 2

# A search by identity is quicker than a dict's up to this many fields.
_SEARCHED: Final[int] = 24


@final
@cclass
class Layout(Value):
    """The parts that hold the exported variables, by normalised name, in order of definition."""

    fields: dict[str, int]
    # The same, interned and in turn, for a search by identity.
    pairs: list[object]
    # Whether the fields of its namespaces never change.
    fixed: bool
    # The parts of all its variables, exported or not, by which a closure's are found when it is pickled.
    variables: dict[str, int]

    def __init__(self, fields: dict[str, int], variables: dict[str, int] | None = None) -> None:
        self.fields, self.variables = fields, fields if variables is None else variables
        self.pairs = [one for name, part in fields.items() for one in (sys.intern(name), part)]


@final
@cclass
class Scope(Record):
    pass


SCOPE: Record = mutable_model(Scope())


@cfunc
@inline
def new_scope(parent: Word, layout: Word, variables: int) -> Word:
    scope: Word = new_record(SCOPE, VARIABLES + variables)
    index: int
    parts_of(scope)[PARENT] = keep(parent)
    parts_of(scope)[LAYOUT] = keep(layout)
    for index in range(variables):
        parts_of(scope)[VARIABLES + index] = UNSET
    return scope


@cfunc
@inline
@nogil
def is_namespace(word: Word) -> bool:
    return is_a(word, cast(Address, Scope))


@cfunc
def field_part(scope: Word, name: str) -> int:
    """The part that holds a field, or zero."""
    layout = cast(Layout, at(parts_of(scope)[LAYOUT]))
    for index in range(0, min(len(layout.pairs), 2 * _SEARCHED), 2):
        if layout.pairs[index] is name:
            return cast(int, layout.pairs[index + 1])
    return layout.fields.get(name, 0)


@cfunc
def is_fixed(word: Word) -> bool:
    """Whether a value is a namespace whose fields never change."""
    return is_namespace(word) and cast(Layout, at(parts_of(word)[LAYOUT])).fixed


@ccall
def make_namespace(fields: dict[str, object]) -> object:
    """The keys are normalised names."""
    layout = Layout({name: VARIABLES + index for index, name in enumerate(fields)})
    layout.fixed = True
    scope = take(new_scope(UNSET, lend(layout), len(fields)))
    for name, part in layout.fields.items():
        parts_of(lend(scope))[cast(int, part)] = wrap(fields[name])
    track(lend(scope))
    return scope


def fields_of(namespace: Scope) -> dict[str, object]:
    """A field that is not yet set is None."""
    parts = parts_of(lend(namespace))
    fields: dict[str, object] = {}
    for name, part in cast(Layout, at(parts[LAYOUT])).fields.items():
        word = read_variable(parts + cast(int, part))
        fields[name] = None if word == UNSET else unwrap(word)
    return fields
