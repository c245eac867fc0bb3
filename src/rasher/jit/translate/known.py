"""What the translator knows of a value. Without the registers that hold it, that is also its type.

tag        detail                    parts                  registers
int, char  least and greatest                               i64
real                                                        f64
any        "atom" if it is no object                        a word that it owns, or 0 and a number's f64
array      kind, rank and perhaps the length that all its elements, which are vectors, have
list       "no fill" if it has none  the elements
range                                the start and length
primitive  a Primitive
closure    a Closure                 itself, once it is made
derived                              𝕗, the modifier, 𝕘
train                                the three functions
nothing, unset
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rasher.kernels.expression import Type, f64, i64
from rasher.kernels.llvm import Value, literal

# Names a word that the table or the unit's entry provides.
Path = tuple[Any, ...]

SHORT = (-(2**31), 2**31 - 1)
# The bounds of a length or an index.
LONG = (-(2**48), 2**48)
EXACT = 2**53
CODE_POINTS = (0, 0x10FFFF)

# A type that a loop or a recursion carries nests no deeper than this.
_DEEPEST = 3


class Primitive(NamedTuple):
    name: str
    role: int
    plain: bool
    # For an arithmetic function, by valence: the operation's name and the table slot of its C function.
    operations: tuple[tuple[str, int] | None, ...]


class Closure(NamedTuple):
    code: int
    scope: Path
    # For a block that the unit itself evaluates, the table slot of its node.
    node: int = -1


@dataclass(frozen=True)
class Known:
    tag: str
    detail: Any = None
    parts: tuple[Known, ...] = ()
    # Where the whole value already exists, if it does.
    origin: Path | None = None
    registers: tuple[Value, ...] = field(default=(), compare=False)

    @property
    def value(self) -> Value:
        return self.registers[0]

    @property
    def is_number(self) -> bool:
        return self.tag in ("int", "real")

    @property
    def is_scalar(self) -> bool:
        return self.tag in ("int", "real", "char")

    @property
    def is_vector(self) -> bool:
        return self.tag == "list" and bool(self.parts) and all(part.is_number for part in self.parts)

    @property
    def constant(self) -> int | None:
        return self.detail[0] if self.tag == "int" and self.detail[0] == self.detail[1] else None

    @property
    def name(self) -> str:
        """Of a primitive."""
        return self.detail.name if self.tag == "primitive" else ""

    @property
    def modifier(self) -> str:
        return self.parts[1].name if self.tag == "derived" else ""

    def walk(self) -> Iterator[Known]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def has(self, tag: str) -> bool:
        return any(part.tag == tag for part in self.walk())

    def layout(self) -> list[Type]:
        return [kind for part in self.walk() for kind in _REGISTERS.get(part.tag, ())]

    def all_registers(self) -> list[Value]:
        return [register for part in self.walk() for register in part.registers]

    def owned(self) -> list[Value]:
        return [part.value for part in self.walk() if part == ANY and part.value.name != "0"]

    def held_in(self, registers: Iterator[Value]) -> Known:
        """A value of this type."""
        own = tuple(next(registers) for _ in _REGISTERS.get(self.tag, ()))
        return replace(self, registers=own, parts=tuple(part.held_in(registers) for part in self.parts))


_REGISTERS = {"int": [i64], "char": [i64], "real": [f64], "any": [i64, f64]}

ANY, REAL, NOTHING, UNSET = Known("any"), Known("real"), Known("nothing"), Known("unset")
ATOM = Known("any", "atom")


def integer(bounds: tuple[int, int], value: Value, tag: str = "int") -> Known:
    return Known(tag, bounds, registers=(literal(i64, bounds[0]) if bounds[0] == bounds[1] else value,))


def real(value: Value) -> Known:
    return Known("real", registers=(value,))


def number(value: float) -> Known:
    if abs(value) <= EXACT and value == int(value):
        return integer((int(value), int(value)), literal(i64, value))
    return real(literal(f64, value))


def listed(*parts: Known) -> Known:
    return Known("list", parts=parts)


def derived(f: Known, modifier: Known, g: Known = UNSET) -> Known:
    return Known("derived", parts=(f, modifier, g))


def is_within(bounds: tuple[int, int], outer: tuple[int, int]) -> bool:
    return outer[0] <= bounds[0] and bounds[1] <= outer[1]


def join(a: Known, b: Known) -> Known:
    """The narrowest type that holds both."""
    if a == b:
        return a
    if a.tag == b.tag and a.tag in ("int", "char"):
        return Known(a.tag, (min(a.detail[0], b.detail[0]), max(a.detail[1], b.detail[1])))
    if a.is_number and b.is_number:
        return REAL
    if all(it.is_scalar or it == ATOM for it in (a, b)):
        return ATOM
    if a.tag != b.tag or a.tag not in ("list", "derived", "train") or len(a.parts) != len(b.parts):
        return ANY
    if a.tag == "list":
        # A list that is made again from its elements would lose any other fill.
        alike = (a.is_vector and b.is_vector) or all(it.detail or not it.origin for it in (a, b))
    elif a.tag == "derived":
        alike = a.parts[1] == b.parts[1]
    else:
        alike = (a.parts[0] == NOTHING) == (b.parts[0] == NOTHING)
    return Known(a.tag, parts=tuple(map(join, a.parts, b.parts))) if alike else ANY


def widened(kind: Known, depth: int = 0) -> Known:
    """A type from a short ladder of them, so that one that keeps growing soon settles."""
    if kind.tag == "char":
        return Known("char", CODE_POINTS)
    if kind.tag == "int":
        if is_within(kind.detail, SHORT):
            return Known("int", SHORT)
        is_length = is_within(kind.detail, LONG) and kind.detail[1] > LONG[1] // 1024
        return Known("int", LONG) if is_length else REAL
    if kind.origin or not kind.parts or kind.tag == "closure":
        return kind
    if depth == _DEEPEST or kind.tag == "range":
        return ANY
    return replace(kind, parts=tuple(widened(part, depth + 1) for part in kind.parts))


def is_plain(f: Known) -> bool:
    """Whether a call runs only primitives, and so cannot read or change a variable."""
    if f.modifier == "˙":
        return True
    if f.modifier == "◶":
        choices = f.parts[2]
        return is_plain(f.parts[0]) and choices.tag == "list" and all(map(is_plain, choices.parts))
    if f.tag in ("derived", "train"):
        return all(map(is_plain, f.parts))
    return bool(f.detail.plain) if f.tag == "primitive" else f != ANY and f.tag != "closure"
