"""Writes LLVM IR as text: functions, loops, vector memory access, and expressions."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from rasher.kernels.expression import Expr, Type, argument, bit, i64, u8

_FLOAT_TYPES = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}
_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}

# Every kernel has this signature, so that one table holds them all. It returns nonzero if it failed.
KERNEL_PARAMETERS = "ptr %out, ptr %w, ptr %x, i64 %n, i64 %extra"


def spelled(kind: Type, lanes: int = 1) -> str:
    scalar = _FLOAT_TYPES.get(kind.name, f"i{kind.bits}")
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


@dataclass(frozen=True)
class Value:
    """An operator on a value that a function made adds an instruction to that function."""

    name: str
    type: Type
    lanes: int = 1
    function: Function | None = field(default=None, compare=False)

    @property
    def spelled(self) -> str:
        return spelled(self.type, self.lanes)

    def __str__(self) -> str:
        return f"{self.spelled} {self.name}"

    def _binary(self, instruction: str, other: Value | int) -> Value:
        f = self.function or (other.function if isinstance(other, Value) else None)
        assert f is not None
        if isinstance(other, Value) and other.lanes < self.lanes:
            other = f.broadcast(other, self.lanes)
        return f.binary(instruction, self, other)

    def _compare(self, order: str, other: Value | int) -> Value:
        prefix = "fcmp o" if self.type.floating else "icmp s" if self.type.signed else "icmp u"
        return self._binary(prefix + order, other)

    def eq(self, other: Value | int) -> Value:
        return self._binary("fcmp oeq" if self.type.floating else "icmp eq", other)

    def ne(self, other: Value | int) -> Value:
        return self._binary("fcmp une" if self.type.floating else "icmp ne", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __add__(self, other: Value | int) -> Value:
        return self._binary("fadd" if self.type.floating else "add", other)

    def __sub__(self, other: Value | int) -> Value:
        return self._binary("fsub" if self.type.floating else "sub", other)

    def __mul__(self, other: Value | int) -> Value:
        return self._binary("fmul" if self.type.floating else "mul", other)

    def __and__(self, other: Value | int) -> Value:
        return self._binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self._binary("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self._binary("xor", other)

    def __lshift__(self, other: Value | int) -> Value:
        return self._binary("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self._binary("ashr" if self.type.signed else "lshr", other)

    def __lt__(self, other: Value | int) -> Value:
        return self._compare("lt", other)

    def __le__(self, other: Value | int) -> Value:
        return self._compare("le", other)

    def __gt__(self, other: Value | int) -> Value:
        return self._compare("gt", other)

    def __ge__(self, other: Value | int) -> Value:
        return self._compare("ge", other)


def literal(kind: Type, value: float, lanes: int = 1) -> Value:
    text = "0x" + struct.pack(">d", value).hex() if kind.floating else str(int(value))
    return Value(text if lanes == 1 else f"splat ({spelled(kind)} {text})", kind, lanes)


def vector(kind: Type, values: Sequence[int]) -> Value:
    items = ", ".join(str(literal(kind, value)) for value in values)
    return Value(f"<{items}>", kind, len(values)) if len(values) > 1 else literal(kind, values[0])


class Module:
    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.declarations: dict[str, str] = {}
        self.functions: list[Function] = []

    def function(self, name: str = "", parameters: str = KERNEL_PARAMETERS, result: str = "i64") -> Function:
        """Start a function. Only one with a name of the caller's choice can be linked to."""
        linkage = "" if name else "internal "
        name = name or f"kernel{len(self.functions)}"
        self.functions.append(
            Function(self, name, f"define {linkage}{result} @{name}({parameters}) nounwind")
        )
        return self.functions[-1]

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *map(str, self.functions)])


class Variable:
    def __init__(self, function: Function, initial: Value) -> None:
        self.function, self.initial = function, initial
        self.slot = function.stack_slot(initial.spelled)
        self.set(initial)

    def get(self) -> Value:
        return self.function.value(
            f"load {self.initial.spelled}, ptr {self.slot}", self.initial.type, self.initial.lanes
        )

    def set(self, value: Value) -> None:
        self.function.statement(f"store {value}, ptr {self.slot}")


class Function:
    def __init__(self, module: Module, name: str, header: str) -> None:
        self.module, self.name, self.header = module, name, header
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.count = 0
        # A kernel's two numbers.
        self.n, self.extra = Value("%n", i64, 1, self), Value("%extra", i64, 1, self)

    def __str__(self) -> str:
        return "\n".join([self.header + " {", *self.slots, *self.lines, "}"])

    def fresh(self, prefix: str = "%v") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def stack_slot(self, spelling: str) -> str:
        name = self.fresh()
        self.slots.append(f"{name} = alloca {spelling}")
        return name

    def statement(self, text: str) -> None:
        self.lines.append(text)

    def emit(self, text: str) -> str:
        name = self.fresh()
        self.statement(f"{name} = {text}")
        return name

    def value(self, text: str, kind: Type, lanes: int = 1) -> Value:
        return Value(self.emit(text), kind, lanes, self)

    def binary(self, instruction: str, left: Value, right: Value | int) -> Value:
        right = right if isinstance(right, Value) else literal(left.type, right, left.lanes)
        kind = bit if "cmp" in instruction else left.type
        return self.value(f"{instruction} {left}, {right.name}", kind, left.lanes)

    def reinterpret(self, value: Value, kind: Type, lanes: int = 1) -> Value:
        return self.value(f"bitcast {value} to {spelled(kind, lanes)}", kind, lanes)

    def call(self, name: str, result: Value, *arguments: Value) -> Value:
        """Call a function that reads no memory, and returns a value of the type of `result`."""
        parameters = ", ".join(value.spelled for value in arguments)
        if name.startswith("llvm."):
            first = arguments[0]
            name += f".{'' if first.lanes == 1 else f'v{first.lanes}'}"
            name += first.type.name if first.type.floating else f"i{first.type.bits}"
        self.module.declarations[name] = (
            f"declare {result.spelled} @{name}({parameters}) nounwind willreturn memory(none) nobuiltin"
        ).removesuffix(" nobuiltin" * name.startswith("llvm."))
        text = f"call {result.spelled} @{name}({', '.join(map(str, arguments))})"
        return self.value(text, result.type, result.lanes)

    def returns(self, value: Value) -> None:
        self.statement(f"ret {value}")
        self.statement(self.fresh("dead") + ":")

    def finish(self, value: Value | None = None) -> str:
        self.statement(f"ret {value or 'i64 0'}")
        return self.name

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, after = self.fresh("then"), self.fresh("after")
        self.statement(f"br {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self.statement(f"br label %{after}\n{after}:")

    @contextmanager
    def forever(self) -> Iterator[str]:
        """A loop, and the label that `leave_unless` takes."""
        top, after = self.fresh("loop"), self.fresh("after")
        self.statement(f"br label %{top}\n{top}:")
        yield after
        self.statement(f"br label %{top}\n{after}:")

    def leave_unless(self, condition: Value, label: str) -> None:
        body = self.fresh("body")
        self.statement(f"br {condition}, label %{body}, label %{label}\n{body}:")

    @contextmanager
    def steps(self, index: Variable, end: Value, step: int) -> Iterator[Value]:
        """Advance `index` by whole steps for as long as one fits before `end`."""
        last = self.binary("sub nsw", end, step)
        with self.forever() as after:
            position = index.get()
            self.leave_unless(self.binary("icmp sle", position, last), after)
            yield position
            index.set(self.binary("add nsw", position, step))

    def counter(self) -> Variable:
        return Variable(self, literal(i64, 0))

    def element(self, pointer: str, kind: Type, index: Value) -> str:
        if kind is bit:
            kind, index = u8, self.binary("ashr", index, 3)
        return self.emit(f"getelementptr {spelled(kind)}, ptr {pointer}, {index}")

    def _bit_offset(self, index: Value) -> Value:
        return self.cast(self.binary("and", index, 7), u8)

    def load(self, pointer: str, kind: Type, index: Value | None = None, lanes: int = 1) -> Value:
        """Read elements. Several bits start on a byte."""
        index = index or literal(i64, 0)
        place = self.element(pointer, kind, index)
        if kind is not bit:
            return self.value(f"load {spelled(kind, lanes)}, ptr {place}, align 1", kind, lanes)
        if lanes > 1:
            return self.reinterpret(self.load(place, Type("bits", lanes)), bit, lanes)
        return self.value(
            f"trunc {self.binary('lshr', self.load(place, u8), self._bit_offset(index))} to i1", bit
        )

    def store(self, value: Value, pointer: str, index: Value | None = None, in_place: bool = False) -> None:
        """Write elements. A single bit clears the later ones of its byte, unless they may be `in_place`."""
        index = index or literal(i64, 0)
        place = self.element(pointer, value.type, index)
        if value.type is bit and value.lanes > 1:
            value = self.reinterpret(value, Type("bits", value.lanes))
        elif value.type is bit:
            offset = self._bit_offset(index)
            own = self.binary("shl", literal(u8, 1), offset)
            others = self.binary("xor", own, -1) if in_place else self.binary("sub", own, 1)
            kept = self.binary("and", self.load(place, u8), others)
            value = self.binary("or", kept, self.binary("shl", self.cast(value, u8), offset))
        self.statement(f"store {value}, ptr {place}, align 1")

    def shuffle(self, first: Value, second: Value, order: Sequence[int]) -> Value:
        picks = vector(Type("i32", 32), order)
        return self.value(f"shufflevector {first}, {second}, {picks}", first.type, len(order))

    def lane(self, value: Value, index: Value | int) -> Value:
        index = index if isinstance(index, Value) else literal(i64, index)
        return value if value.lanes == 1 else self.value(f"extractelement {value}, {index}", value.type)

    def assemble(self, items: Sequence[Value]) -> Value:
        if len(items) == 1:
            return items[0]
        result = Value("poison", items[0].type, len(items))
        for index, item in enumerate(items):
            result = self.value(f"insertelement {result}, {item}, i32 {index}", result.type, result.lanes)
        return result

    def broadcast(self, value: Value, lanes: int) -> Value:
        if lanes == 1:
            return value
        first = self.value(
            f"insertelement {spelled(value.type, lanes)} poison, {value}, i32 0", value.type, lanes
        )
        return self.shuffle(first, first, [0] * lanes)

    def any_set(self, value: Value) -> Value:
        merged = (
            self.call("llvm.vector.reduce.or", Value("", value.type), value) if value.lanes > 1 else value
        )
        return self.binary("icmp ne", merged, 0)

    def cast(self, value: Value, target: Type) -> Value:
        source = value.type
        if source.floating and target.floating:
            instruction = "fpext" if target.bits > source.bits else "fptrunc"
        elif source.floating:
            instruction = "fptosi"
        elif target.floating:
            instruction = "sitofp" if source.signed else "uitofp"
        elif source.bits == target.bits:
            return Value(value.name, target, value.lanes, self)
        else:
            instruction = "trunc" if target.bits < source.bits else "sext" if source.signed else "zext"
        if source is target:
            return value
        result = self.value(f"{instruction} {value} to {spelled(target, value.lanes)}", target, value.lanes)
        return self.value(f"freeze {result}", target, value.lanes) if instruction == "fptosi" else result

    def evaluate(self, expressions: Sequence[Expr], inputs: Sequence[Value]) -> list[Value]:
        known: dict[Expr, Value] = {}
        seen: set[Expr] = set()
        for expression in expressions:
            for step in expression.walk(seen):
                known[step] = self._step(step, [known[operand] for operand in step.operands], inputs)
        return [known[expression] for expression in expressions]

    def convert(self, value: Value, target: Type) -> Value:
        return self.evaluate([argument(value.type, 0).to(target)], [value])[0]

    def _step(self, step: Expr, operands: list[Value], inputs: Sequence[Value]) -> Value:
        op, lanes = step.op, inputs[0].lanes
        if op == "input":
            return inputs[int(step.detail)]
        if op == "constant":
            return literal(step.type, float(step.detail), lanes)
        first = operands[0]
        floating = first.type.floating
        if op == "cast":
            return self.cast(first, step.type)
        if op == "select":
            return self.value(f"select {', '.join(map(str, operands))}", step.type, lanes)
        if op == "call":
            rows = [[self.lane(operand, lane) for operand in operands] for lane in range(lanes)]
            name = str(step.detail) + "f" * (first.type.bits == 32)
            return self.assemble([self.call(name, row[0], *row) for row in rows])
        if op == "neg":
            return self.value(
                f"fneg {first}" if floating else f"sub {first.spelled} zeroinitializer, {first.name}",
                step.type,
                lanes,
            )
        if op == "abs" and not floating:
            return self.call("llvm.abs", first, first, literal(bit, 0))
        if len(operands) == 1:
            return self.call("llvm." + op.replace("abs", "fabs"), first, first)
        if op in _COMPARISONS:
            order = "" if op in ("eq", "ne") else "s" if first.type.signed else "u"
            return self.binary(
                f"fcmp {_COMPARISONS[op]}" if floating else f"icmp {order}{op}", first, operands[1]
            )
        return self.binary("f" + op if floating else op, first, operands[1])
