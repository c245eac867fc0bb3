"""One LLVM function: its control flow, the references that it owns, and its calls back to the runtime.

A Known is consumed by whatever it is passed to, unless that says that it borrows. `live` lists the
references held at the point being written, so that a failure there can drop them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal

from rasher.jit.translate.known import ANY, ATOM, NOTHING, Known, Path, is_plain, join, real
from rasher.jit.translate.unit import Restart, Unit, Unreachable
from rasher.kernels.expression import Type, bit, f64, i64
from rasher.kernels.kinds import FAILED, STOPPED
from rasher.kernels.llvm import Function, Value, literal

ZERO = literal(i64, 0)


@dataclass
class Frame:
    """An inlined call."""

    code: int
    scope: Path
    locals: dict[int, Known] = field(default_factory=dict)
    site: int = -1


class Emitter(Function):
    def __init__(self, unit: Unit, name: str, parameters: str, results: Sequence[Type], traits: str) -> None:
        """It returns a word, which is negative on failure, and then any `results`."""
        self.results = [i64, *results]
        linkage = "" if name == "entry" else "internal "
        header = f"define {linkage}{returned(self.results)} @{name}({parameters}) nounwind {traits}"
        super().__init__(unit.module, name, header + ' "no-builtins" "disable-tail-calls"="true"')
        unit.module.functions.append(self)
        self.unit, self.machine = unit, unit.machine
        self.live: list[Value | Cell] = []
        self.frames: list[Frame] = []
        self.pads: dict[Path, str] = {}
        self.pad_lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join([self.header + " {", *self.slots, *self.lines, *self.pad_lines, "}"])

    def apply(self, f: Known, w: Known, x: Known) -> Known:
        """Call a borrowed function."""
        raise NotImplementedError

    def key(self, purpose: str) -> Path:
        """A name for a fact about this place in the code, which is the same in each pass."""
        place = (self.name, purpose, *((frame.code, frame.site) for frame in self.frames))
        self.unit.occurrences[place] = self.unit.occurrences.get(place, 0) + 1
        return (*place, self.unit.occurrences[place])

    # Control flow.

    def label(self) -> str:
        return self.fresh("block")

    def begin(self, label: str, live: Sequence[Value | Cell] | None = None) -> None:
        self.statement(f"{label}:")
        if live is not None:
            self.live = list(live)

    def jump(self, label: str) -> None:
        self.statement(f"br label %{label}")

    def unless(self, condition: Value, label: str, rare: bool = True) -> None:
        """Go to the label if the condition is false."""
        after = self.label()
        self.statement(f"br {condition}, label %{after}, label %{label}" + ", !prof !0" * rare)
        self.begin(after)

    def leave(self, status: Value, registers: Sequence[Value] = ()) -> None:
        result = str(status)
        if len(self.results) > 1:
            spelling, result = returned(self.results), "undef"
            for index, register in enumerate([status, *registers]):
                result = self.emit(f"insertvalue {spelling} {result}, {register}, {index}")
            result = f"{spelling} {result}"
        self.statement(f"ret {result}")

    def pad(self, status: int = FAILED) -> str:
        """The label of code that notes the position of a failure here, cleans up and returns."""
        pure = self.unit.facts.pure
        trace = tuple(frame.site for frame in reversed(self.frames) if frame.site >= 0 and not pure)
        key = (status, trace, *(held if isinstance(held, Cell) else held.name for held in self.live))
        if key not in self.pads:
            lines, self.lines = self.lines, self.pad_lines
            self.pads[key] = self.label()
            self.begin(self.pads[key])
            if trace:
                self.run("note", literal(i64, self.unit.traces.setdefault(trace, len(self.unit.traces))))
            for held in self.live:
                for word in held.peek().owned() if isinstance(held, Cell) else [held]:
                    self.run("drop", word)
            self.leave(literal(i64, status))
            self.lines = lines
        return self.pads[key]

    def fail(self, complain: Callable[[], object]) -> None:
        """End the block with an error, which `complain` raises by a call back."""
        live = list(self.live)
        if not self.unit.facts.pure:
            complain()
        self.jump(self.pad())
        self.live = live

    def checked(self, attempt: Callable[[str], Known], complain: Callable[[], object]) -> Known:
        """`attempt` goes to the label that it is given if there is an error."""
        live, failure, after = list(self.live), self.label(), self.label()
        value = attempt(failure)
        self.jump(after)
        kept = self.live
        self.begin(failure, live)
        self.fail(complain)
        self.begin(after, kept)
        return value

    def require(self, condition: Value, complain: Callable[[], object]) -> None:
        def attempt(failure: str) -> Known:
            self.unless(condition, failure)
            return NOTHING

        self.checked(attempt, complain)

    def either(self, attempt: Callable[[str], Known], otherwise: Callable[[], Known]) -> Known:
        """`attempt` goes to the label that it is given, before it consumes anything, if it does not apply."""
        merge, label = Merge(self), self.label()
        merge.arm(None, lambda: attempt(label))
        merge.arm(label, otherwise)
        return merge.finish()

    def choose(
        self, condition: Value, yes: Callable[[], Known], no: Callable[[], Known], rare: bool
    ) -> Known:
        def attempt(label: str) -> Known:
            self.unless(condition, label, rare)
            return yes()

        return self.either(attempt, no)

    def poll(self) -> None:
        """A safepoint. Pure code may be on any thread, and is given its stack's limit."""
        window = self.table(self.machine.slots["window"])
        low, span = (self.value(f"load volatile i64, ptr {self.offset(window, at)}", i64) for at in (0, 8))
        here = self.address(self.stack_slot("i8"))
        if self.unit.facts.pure:
            self.unless(span.ne(0), self.pad(STOPPED))
            self.unless(here > Value("%limit", i64), self.pad())
            return
        with self.when(self.rarely(self.binary("icmp uge", here - low, span))):
            self.callback("poll")

    def rarely(self, condition: Value) -> Value:
        return self.call("llvm.expect", condition, condition, literal(bit, 0))

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.value(f"select {condition}, {yes}, {no}", yes.type)

    # Memory.

    def address(self, pointer: str) -> Value:
        return self.value(f"ptrtoint ptr {pointer} to i64", i64)

    def offset(self, word: Value, distance: int = 0) -> str:
        return self.emit(f"getelementptr i8, ptr {self.emit(f'inttoptr {word} to ptr')}, i64 {distance}")

    def read(self, pointer: str, kind: Type = i64, fixed: bool = False) -> Value:
        return self.value(
            f"load {Value('', kind).spelled}, ptr {pointer}" + ", !invariant.load !1" * fixed, kind
        )

    def write(self, pointer: str, value: Value) -> None:
        self.statement(f"store {value}, ptr {pointer}")

    def table(self, slot: int) -> Value:
        return self.read(self.element("%table", i64, literal(i64, slot)), fixed=True)

    def environment(self, path: Path, count: int = 1) -> list[str]:
        start = self.unit.slot(path, count)
        return [self.element("%environment", i64, literal(i64, start + index)) for index in range(count)]

    def provided(self, path: Path) -> Value:
        """A borrowed word."""
        return self.table(path[1]) if path[0] == "table" else self.read(self.environment(path)[0])

    # Words and references.

    def is_number(self, word: Value) -> Value:
        return self.binary("icmp uge", word, self.machine.numbers)

    def is_object(self, word: Value) -> Value:
        return self.binary("icmp ult", self.binary("sub", word, 1), self.machine.characters - 1)

    def has_type(self, word: Value, name: str, otherwise: str, rare: bool = True) -> None:
        self.unless(self.is_object(word), otherwise, rare)
        self.unless(self.read(self.offset(word, 8)).eq(self.table(self.machine.slots[name])), otherwise, rare)

    def to_float(self, word: Value) -> Value:
        return self.reinterpret(word - self.machine.numbers, f64)

    def own(self, value: Known) -> Known:
        self.live += value.owned()
        return value

    def give(self, value: Known) -> Known:
        """Hand a value's references to code that is about to be written."""
        for word in value.owned():
            self.live.remove(word)
        return value

    def unboxed(self, word: Value) -> Known:
        """The value of a word, whose reference is left to the caller."""
        return replace(ANY, registers=(self.select(self.is_number(word), ZERO, word), self.to_float(word)))

    def keep(self, word: Value) -> None:
        self.unit.forgo_purity()
        with self.when(self.is_object(word)):
            self.write(self.offset(word), self.read(self.offset(word)) + 1)

    def drop_word(self, word: Value) -> None:
        self.unit.forgo_purity()
        with self.when(self.is_object(word)):
            count = self.read(self.offset(word))
            shared, after = self.label(), self.label()
            self.unless(count.eq(1), shared, rare=False)
            self.run("drop", word)
            self.jump(after)
            self.begin(shared)
            self.write(self.offset(word), count - 1)
            self.jump(after)
            self.begin(after)

    def copy(self, value: Known) -> Known:
        for word in value.owned():
            self.keep(word)
        return self.own(value)

    def drop(self, *values: Known) -> None:
        for value in values:
            for word in self.give(value).owned():
                self.drop_word(word)

    def taken(self, value: Known) -> Known:
        """A constant or an input, with references to its parts of which nothing is known."""
        if value.tag == "other" and value.origin:
            return self.copy(self.unboxed(self.provided(value.origin)))
        return replace(value, parts=tuple(map(self.taken, value.parts))) if value.parts else value

    # Calls back.

    def run(self, name: str, *words: Value) -> Value:
        target = self.offset(self.table(self.machine.slots[name]))
        return self.value(f"call i64 {target}({', '.join(map(str, words))})", i64)

    def callback(self, name: str, *words: Value) -> Value:
        self.unit.forgo_purity()
        result = self.run(name, *words)
        self.unless(result.ne(FAILED), self.pad())
        return result

    def ask(self, name: str, *arguments: Known | Value | int) -> Known:
        """A call back that consumes its Known arguments, and gives a value."""
        boxed = [self.boxed(it) if isinstance(it, Known) else it for it in arguments]
        words = [
            self.word(self.give(it))
            if isinstance(it, Known)
            else literal(i64, it)
            if isinstance(it, int)
            else it
            for it in boxed
        ]
        return self.own(self.unboxed(self.callback(name, *words)))

    def ask_number(self, name: str, *arguments: Known | Value | int) -> Known:
        return real(self.give(self.ask(name, *arguments)).registers[1])

    def call_back(self, f: Known, w: Known, x: Known) -> Known:
        """Have the runtime call a borrowed function."""
        self.may_run(f)
        if f.origin:
            return self.ask("call", self.provided(f.origin), w, x)
        if f.modifier:
            operands = self.copy(f.parts[0]), self.copy(f.parts[2])
            return self.ask("operate", self.word(f.parts[1]), *operands, w, x)
        return self.ask("call_owned", self.copy(f), w, x)

    def may_run(self, f: Known) -> None:
        if not is_plain(f) and not self.unit.facts.open:
            self.unit.facts.open = self.unit.unsettled = True

    # Changes of form.

    def as_float(self, value: Known) -> Value:
        return self.cast(value.value, f64)

    def word(self, value: Known) -> Value:
        """The word of a value that has one already, borrowed."""
        if value.origin:
            return self.provided(value.origin)
        if value.tag in ("nothing", "unset"):
            return literal(i64, self.machine.nothing if value.tag == "nothing" else 0)
        if value.tag == "char":
            return self.binary("add", value.value, self.machine.characters)
        if value.tag == "int":
            return self.binary("add", self.reinterpret(self.as_float(value), i64), self.machine.numbers)
        number = value.registers[-1]
        number = self.select(self.binary("fcmp uno", number, number), literal(f64, float("nan")), number)
        bits: Value = self.reinterpret(number, i64) + self.machine.numbers
        return (
            bits
            if value.tag == "real"
            else self.select(self.binary("icmp eq", value.value, 0), bits, value.value)
        )

    def boxed(self, value: Known) -> Known:
        """The same value in a form that has a word which it owns."""
        if value.is_scalar or value.tag in ("any", "nothing", "unset"):
            return value
        if value.origin:
            self.drop(value)
            return self.taken(Known("other", origin=value.origin))
        parts = value.parts
        if value.tag == "list":
            return self.new_list(parts, merges=False)
        if value.tag == "range":
            return self.ask("range", *parts)
        if value.tag == "closure":
            self.unit.release(value)
            if not parts:
                self.unit.facts.made.add(value.detail.node)
                self.unit.facts.types.clear()
                raise Restart
            return parts[0]
        return self.ask(value.tag, *parts)

    def new_list(self, parts: Sequence[Known], merges: bool) -> Known:
        words = self.stack_slot(f"[{len(parts)} x i64]")
        for index, part in enumerate([self.boxed(part) for part in parts]):
            self.write(self.element(words, i64, literal(i64, index)), self.word(self.give(part)))
        return self.ask("list", self.address(words), len(parts), int(merges))

    def dynamic(self, value: Known) -> Known:
        if value.is_number:
            return replace(ANY, registers=(ZERO, self.as_float(value)))
        if value == ATOM:
            return self.own(replace(value, detail=None))
        if value.tag == "char":
            return self.own(replace(ANY, registers=(self.word(value), literal(f64, 0))))
        return self.boxed(value)

    def coerced(self, value: Known, kind: Known) -> Known:
        """A value in the form of a type that holds it."""
        if kind == ATOM:
            return replace(kind, registers=self.give(self.dynamic(value)).registers)
        if kind == ANY:
            return self.dynamic(value)
        if kind.tag == "real":
            return real(self.as_float(value))
        parts = tuple(map(self.coerced, value.parts, kind.parts))
        return replace(kind, parts=parts, registers=value.registers)

    def settled(self, value: Known, destiny: Literal["element", "variable", "dropped"] = "element") -> Known:
        """The same value, with its work done. Unless it is to be an element, it may stay on a device."""
        value = self.boxed(value) if value.tag == "range" else value
        if value.tag == "any" and value.owned():
            done = self.label()
            self.has_type(value.value, "Array", done, rare=False)
            kind = self.read(self.offset(value.value, self.machine.kind), Type("i8", 8))
            with self.when(self.rarely(kind.eq(self.machine.deferred))):
                if destiny == "element":
                    self.callback("resolve", value.value)
                else:
                    self.callback("finish_anywhere", value.value, literal(i64, int(destiny == "dropped")))
            self.jump(done)
            self.begin(done)
        return value

    def if_numbers(
        self, values: Sequence[Known], fast: Callable[..., Known], slow: Callable[[], Known]
    ) -> Known:
        """`fast` is given the values, with a number for each "any", if that is what they all hold."""
        unknown = [value for value in values if value.tag == "any"]
        if not unknown:
            return fast(*values)
        words = reduce(lambda a, b: self.binary("or", a, b), (value.value for value in unknown))
        return self.choose(
            self.binary("icmp eq", words, 0),
            lambda: fast(*(real(self.give(it).registers[1]) if it.tag == "any" else it for it in values)),
            slow,
            rare=True,
        )


def returned(results: Sequence[Type]) -> str:
    spellings = [Value("", kind).spelled for kind in results]
    return spellings[0] if len(results) == 1 else "{" + ", ".join(spellings) + "}"


class Cell:
    """Memory for values of one type, which LLVM turns into registers."""

    def __init__(self, emitter: Emitter, kind: Known, pointers: Sequence[str] = ()) -> None:
        self.emitter, self.kind = emitter, kind
        self.pointers = pointers or [emitter.stack_slot(Value("", part).spelled) for part in kind.layout()]

    def peek(self) -> Known:
        return self.kind.held_in(map(self.emitter.read, self.pointers, self.kind.layout()))

    def take(self) -> Known:
        return self.emitter.own(self.peek())

    def put(self, value: Known) -> None:
        registers = self.emitter.give(self.emitter.coerced(value, self.kind)).all_registers()
        for pointer, register in zip(self.pointers, registers, strict=True):
            self.emitter.write(pointer, register)


class Merge:
    """Branches that meet again, each with a value."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter, self.live = emitter, list(emitter.live)
        self.ends: list[tuple[str, Known, list[Value | Cell]]] = []

    def arm(self, label: str | None, produce: Callable[[], Known]) -> None:
        e = self.emitter
        if label:
            e.begin(label, self.live)
        try:
            value = produce()
        except Unreachable:
            return
        self.ends.append((e.label(), value, e.live))
        e.jump(self.ends[-1][0])

    def finish(self) -> Known:
        e = self.emitter
        if not self.ends:
            raise Unreachable
        if len(self.ends) == 1:
            e.begin(self.ends[0][0], self.ends[0][2])
            return self.ends[0][1]
        cell, after = Cell(e, reduce(join, (value for _, value, _ in self.ends))), e.label()
        for label, value, live in self.ends:
            e.begin(label, live)
            cell.put(value)
            e.jump(after)
        e.begin(after)
        return cell.take()
