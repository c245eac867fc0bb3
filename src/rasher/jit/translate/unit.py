"""What all the functions of one compilation share.

Translation is optimistic, and repeats until nothing that it assumed turns out false. `Facts` is what a
pass leaves to the next.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from rasher.jit.translate.known import SHORT, Closure, Known, Path, Primitive, integer, join, number, widened
from rasher.kernels.expression import i64
from rasher.kernels.llvm import Module, literal

# A value or a node as `rasher.jit.snapshot` describes it.
Seen = tuple[Any, ...]


class Restart(Exception):
    """A fact has changed so that this pass cannot go on."""


class Unreachable(Exception):
    """The code so far always fails or jumps away, and its last block has been ended."""


@dataclass
class Facts:
    # Whether the loop can run on all threads: it calls nothing back, and changes no variable outside it.
    pure: bool
    # Whether a call back may run blocks, which could use any variable.
    open: bool = False
    types: dict[Path, Known] = field(default_factory=dict)
    # Variables from outside that the unit changes.
    written: set[Path] = field(default_factory=set)
    # Code that is left to the interpreter, with the reason.
    opaque: dict[int, str] = field(default_factory=dict)
    # Block nodes whose closures must really be made.
    made: set[int] = field(default_factory=set)
    # Code that can update an array argument in place.
    updating_codes: set[int] = field(default_factory=set)
    # The unit's arguments that it can update in place.
    updated_inputs: set[Path] = field(default_factory=set)
    # Each loops that apply Under to their elements. Only the runtime moves those out of the array.
    updating_loops: set[Path] = field(default_factory=set)


@dataclass
class Scope:
    """The shared variables of an inlined call, which exist only in registers."""

    code: int
    parent: Path
    variables: dict[int, Any] = field(default_factory=dict)


class Unit:
    def __init__(self, snapshot: SimpleNamespace, facts: Facts, vector_bytes: int) -> None:
        self.snapshot, self.facts, self.machine = snapshot, facts, SimpleNamespace(**snapshot.machine)
        self.module = Module(vector_bytes)
        self.module.declarations["metadata"] = '!0 = !{!"branch_weights", i32 2000, i32 1}\n!1 = !{}'
        self.unsettled = False
        self.scopes: dict[Path, Scope] = {}
        self.functions: dict[Path, str] = {}
        self.occurrences: dict[Path, int] = {}
        # What the entry must check and provide, in order, and where in the environment it goes.
        self.inputs: dict[Path, Known] = {}
        # The inputs that come from assignable variables. The entry retains their values.
        self.pinned: set[Path] = set()
        # Code that this pass has inlined as the function of a modified assignment.
        self.inlined_update_codes: set[int] = set()
        # The Each loop whose element is in a register, by the names of the function and the register.
        self.element_loops: dict[tuple[str, str], Path] = {}
        self.slots: dict[Path, int] = {}
        self.environment_size = 0
        # The calls that each failure passes through.
        self.traces: dict[tuple[int, ...], int] = {}
        # Nodes translated, and operations done without a call back.
        self.size = self.gain = 0

    @property
    def caches_variables(self) -> bool:
        """Whether assignable outer variables may be read once, at the entry, and written back at the exit.

        Otherwise other code may use them while the unit runs. A pure loop has no effects, so it is abandoned
        if one is assigned.
        """
        return self.facts.pure or (self.snapshot.is_isolated and not self.facts.open)

    @property
    def requires_isolation(self) -> bool:
        """Whether the code would be wrong if a variable were used at one of its safepoints."""
        return not self.facts.pure and any(
            path[0] == "variable" and (path in self.pinned or kind.tag == "unboxed")
            for path, kind in self.inputs.items()
        )

    def slot(self, path: Path, count: int = 1) -> int:
        if path not in self.slots:
            self.slots[path] = self.environment_size
            self.environment_size += count
        return self.slots[path]

    def widen(self, key: Path, value: Known, exactly: bool = False) -> Known:
        """Make the type under a key hold a value. Code that used the narrower one must be written again."""
        old = self.facts.types.get(key)
        new = value if old is None else join(old, value)
        if new != old:
            self.facts.types[key] = new if exactly else widened(new)
            self.unsettled |= old is not None
        return self.facts.types[key]

    def assumed(self, key: Path) -> Known | None:
        """A type that is needed before any value of it has been seen."""
        return self.facts.types.get(key)

    def note(self, key: Path, value: Known, exactly: bool = False) -> Known:
        """As `widen`, for a type that has been `assumed`."""
        self.unsettled |= key not in self.facts.types
        return self.widen(key, value, exactly)

    def forgo_purity(self) -> None:
        if self.facts.pure:
            self.facts.pure = False
            raise Restart

    def give_up(self, code: int, reason: str) -> Restart:
        self.facts.opaque[code] = reason
        self.facts.types.clear()
        return Restart()

    def inlined_scopes(self, value: Known) -> list[Path]:
        return [p.detail.scope for p in value.walk() if p.tag == "closure" and p.detail.scope in self.scopes]

    def release(self, value: Known) -> None:
        """Note that a value goes where the translator cannot follow the scopes of its closures."""
        for scope in self.inlined_scopes(value):
            raise self.give_up(self.scopes[scope].code, "a block in it that uses its variables is passed on")

    def standard(self, glyph: str) -> Known:
        return self.constant(self.snapshot.standard[glyph])

    def constant(self, seen: Seen) -> Known:
        """A constant in the code. Its type may have parts that are "other"."""
        if seen[0] == "number":
            return number(seen[1])
        if seen[0] == "character":
            return integer((seen[1], seen[1]), literal(i64, seen[1]), "char")
        if seen[0] in ("nothing", "unset"):
            return Known(seen[0])
        return self._structure(seen, ("table", seen[1]), [self.constant(part) for part in seen[2]])

    def expected(self, seen: Seen, path: Path, whole: bool = False) -> Known:
        """The type that the entry will check a value for. An array that is wanted `whole` is no list."""
        tag, caution = seen[0], self.snapshot.caution
        if tag in ("nothing", "unset"):
            return Known(tag)
        if caution > 1 and tag in ("integer", "real", "text", "array"):
            return Known("other", origin=path)
        if tag in ("integer", "real"):
            return Known("int", SHORT) if tag == "integer" and not caution else Known("real")
        if tag == "text":
            return widened(Known("char"))
        parts = [self.expected(part, (*path, index)) for index, part in enumerate(() if whole else seen[2])]
        return self._structure(seen, ("table", seen[1]) if tag == "primitive" else path, parts)

    def _structure(self, seen: Seen, origin: Path, parts: list[Known]) -> Known:
        tag = seen[0]
        if tag == "array":
            return (
                Known("list", "no fill" if seen[7] else None, tuple(parts), origin)
                if parts
                else Known(tag, seen[3:5], origin=origin)
            )
        if tag == "primitive":
            return Known(tag, Primitive(*seen[3:]), origin=origin)
        if tag == "closure":
            return Known(tag, Closure(seen[3], ("scope", seen[4])), origin=origin)
        return Known(tag, None, tuple(parts), origin)
