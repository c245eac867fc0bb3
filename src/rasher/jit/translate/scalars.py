"""Arithmetic, from the operation table that the kernels use. Integers of known bounds stay integers."""

import operator
from collections.abc import Callable, Sequence

from rasher.jit.translate.emitter import Emitter
from rasher.jit.translate.known import (
    CODE_POINTS,
    EXACT,
    NOTHING,
    Known,
    integer,
    is_within,
    join,
    listed,
    number,
    real,
)
from rasher.jit.translate.unit import Unreachable
from rasher.kernels.expression import Expr, argument, bit, f64, i64
from rasher.kernels.llvm import Value, literal
from rasher.kernels.operations import OPERATIONS, Attempt

_COMPARISONS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq, "ne": operator.ne}
_MONOTONE = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_ORDERINGS = ("equals", "not_equals", "less", "greater", "less_or_equal", "greater_or_equal")


def boolean(e: Emitter, condition: Value) -> Known:
    return integer((0, 1), e.cast(condition, i64))


def _bounds(op: str, operands: Sequence[Known]) -> tuple[int, int] | None:
    """Of a step's result, if it can be computed exactly on integers."""
    if any(operand.tag != "int" for operand in operands):
        return None
    first, last = operands[0].detail, operands[-1].detail
    if op in _MONOTONE or (op in _LOGIC and is_within(first, (0, 1))):
        ends = [(_MONOTONE | _LOGIC)[op](a, b) for a in first for b in last]
    elif op in _COMPARISONS:
        fixed = first[0] == first[1] and last[0] == last[1]
        ends = [int(_COMPARISONS[op](first[0], last[0]))] if fixed else [0, 1]
    elif op in ("neg", "abs"):
        ends = [-first[0], -first[1]] if op == "neg" else [0, *map(abs, first)]
    else:
        return None
    return (min(ends), max(ends)) if max(map(abs, ends)) <= EXACT else None


def _step(e: Emitter, step: Expr, operands: Sequence[Known]) -> Known:
    op = step.op
    if op == "constant":
        return number(float(step.detail))
    if op == "cast" or (op in ("floor", "ceil") and operands[0].tag == "int"):
        return operands[0]
    if op == "select":
        kind = join(operands[1], operands[2])
        yes, no = (e.coerced(operand, kind).value for operand in operands[1:])
        return kind.held_in(iter([e.select(e.binary("icmp ne", operands[0].value, 0), yes, no)]))
    bounds = _bounds(op, operands)
    values = [operand.value if bounds else e.as_float(operand) for operand in operands]
    inputs = tuple(argument(value.type, index) for index, value in enumerate(values))
    (result,) = e.evaluate([Expr(op, bit if op in _COMPARISONS else values[0].type, inputs)], values)
    if op in _COMPARISONS:
        return integer(bounds or (0, 1), e.cast(result, i64))
    return integer(bounds, result) if bounds else real(result)


def _evaluated(e: Emitter, expression: Expr, inputs: Sequence[Known]) -> Known:
    known: dict[Expr, Known] = {}
    for step in expression.walk():
        operands = [known[operand] for operand in step.operands]
        known[step] = inputs[int(step.detail)] if step.op == "input" else _step(e, step, operands)
    return known[expression]


def _attempted(e: Emitter, attempts: Sequence[Attempt], slot: int, inputs: Sequence[Known]) -> Known:
    """An attempt that needs the C library is left to the built function, in a slot of the table."""
    attempt = attempts[0]
    if any(step.op == "call" for step in attempt.value.walk()):
        first, last = e.as_float(inputs[0]), e.as_float(inputs[-1])
        return real(e.value(f"call double {e.offset(e.table(slot))}({first}, {last}) memory(none)", f64))
    failure = number(0) if attempt.failure is None else _evaluated(e, attempt.failure, inputs)
    if failure.constant is not None:
        return (
            _attempted(e, attempts[1:], slot, inputs)
            if failure.constant
            else _evaluated(e, attempt.value, inputs)
        )
    return e.choose(
        e.binary("icmp eq", failure.value, 0),
        lambda: _evaluated(e, attempt.value, inputs),
        lambda: _attempted(e, attempts[1:], slot, inputs),
        rare=True,
    )


def on_numbers(e: Emitter, name: str, *inputs: Known, slot: int = -1) -> Known:
    e.unit.gain += 1
    w, x = inputs[0], inputs[-1]
    if name == "modulus" and w.tag == x.tag == "int" and w.detail[0] > 0:
        remainder = e.binary("urem" if x.detail[0] >= 0 else "srem", x.value, w.value)
        return integer((0, w.detail[1] - 1), remainder + ((remainder >> 63) & w.value))
    attempts = OPERATIONS[name].attempts(*(argument(f64, index) for index in range(len(inputs))))
    return _attempted(e, [it for it in attempts if it.value.type is f64] or attempts, slot, inputs)


def whole(e: Emitter, value: Known, bounds: tuple[int, int], otherwise: str) -> Known:
    """A number as an integer within bounds."""
    if value.tag == "real":
        converted = e.cast(value.value, i64)
        e.unless(e.binary("fcmp oeq", e.cast(converted, f64), value.value), otherwise)
        value = integer((-(2**63), 2**63 - 1), converted)
    if is_within(value.detail, bounds):
        return value
    inside = e.binary("icmp ule", e.binary("sub", value.value, bounds[0]), bounds[1] - bounds[0])
    e.unless(inside, otherwise)
    low, high = max(bounds[0], value.detail[0]), min(bounds[1], value.detail[1])
    return integer((low, high) if low <= high else bounds, value.value)


def expect_number(e: Emitter, value: Known, otherwise: str) -> Known:
    """Borrows the value."""
    if value.is_number:
        return value
    e.unless(e.binary("icmp eq", value.value, 0) if value.tag == "any" else literal(bit, 0), otherwise)
    return real(value.registers[1]) if value.tag == "any" else number(0)


def truth(e: Emitter, value: Known, complaint: str) -> Known:
    """A value that must be 0 or 1, as an integer. The call back `complaint` raises the error."""

    def attempt(failure: str) -> Known:
        found = expect_number(e, value, failure)
        if found.tag == "real":
            is_one = e.binary("fcmp oeq", found.value, 1)
            e.unless(is_one | e.binary("fcmp oeq", found.value, 0), failure)
            found = boolean(e, is_one)
        found = whole(e, found, (0, 1), failure)
        e.give(value)
        return found

    return e.checked(attempt, lambda: e.ask(complaint, value))


def same_atom(e: Emitter, value: Known, atom: Known) -> Known:
    """Whether a borrowed value matches a number or character."""
    if value.tag == "any" and atom.is_number:
        equal = e.binary("fcmp oeq", value.registers[1], e.as_float(atom))
        return boolean(e, equal & e.binary("icmp eq", value.value, 0))
    if value.tag == "any":
        return boolean(e, e.word(atom).eq(value.value))
    if not value.is_scalar or value.is_number != atom.is_number:
        return number(0)
    return on_numbers(e, "equals", _code(value), _code(atom))


def _code(value: Known) -> Known:
    return integer(value.detail, value.value) if value.tag == "char" else value


def _on_characters(e: Emitter, name: str, w: Known, x: Known, slow: Callable[[], Known]) -> Known:
    if name in _ORDERINGS:
        if w.tag == x.tag:
            return on_numbers(e, name, _code(w), _code(x))
        return on_numbers(e, name, number(w.tag == "char"), number(x.tag == "char"))
    if name in ("subtract", "span") and w.tag == x.tag:
        return on_numbers(e, name, _code(w), _code(x))
    if not ((name == "add" and w.tag != x.tag) or (name in ("subtract", "span") and w.tag == "char")):
        e.fail(slow)
        raise Unreachable
    amount = x if w.tag == "char" else w
    if amount.tag == "real":
        # The sum could round a tiny fraction away.
        exact = e.checked(lambda failure: whole(e, amount, (-(2**31), 2**31 - 1), failure), slow)
        w, x = (w, exact) if w.tag == "char" else (exact, x)
    code = on_numbers(e, name, _code(w), _code(x))
    code = e.checked(lambda failure: whole(e, code, CODE_POINTS, failure), slow)
    return integer(code.detail, code.value, "char")


def _beside_character(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    """One argument is a character, and the other is most likely one too."""
    unknown = w if w.tag == "any" else x

    def attempt(otherwise: str) -> Known:
        code = e.binary("sub", unknown.value, e.machine.characters)
        e.unless(e.binary("icmp ule", code, CODE_POINTS[1]), otherwise)
        e.give(unknown)
        found = integer(CODE_POINTS, code, "char")
        return arithmetic(e, f, found, x) if unknown is w else arithmetic(e, f, w, found)

    return e.either(attempt, lambda: e.call_back(f, w, x))


def arithmetic(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    name, slot = f.detail.operations[w != NOTHING]
    inputs = [x] if w == NOTHING else [w, x]
    tags = {value.tag for value in inputs}

    def slow() -> Known:
        return e.call_back(f, w, x)

    def again(*numbers: Known) -> Known:
        return arithmetic(e, f, numbers[0] if len(numbers) > 1 else NOTHING, numbers[-1])

    if all(value.is_number for value in inputs):
        return on_numbers(e, name, *inputs, slot=slot)
    if all(value.is_scalar for value in inputs) and w != NOTHING:
        return _on_characters(e, name, w, x, slow)
    if tags == {"any", "char"} and name != "add":
        return _beside_character(e, f, w, x)
    if "any" in tags and all(value.is_scalar or value.tag == "any" for value in inputs):
        return e.if_numbers(inputs, again, slow)
    lengths = {len(value.parts) for value in inputs if value.is_vector}
    if len(lengths) == 1 and all(value.is_number or value.is_vector for value in inputs):
        rows = zip(*(value.parts or [value] * max(lengths) for value in inputs), strict=True)
        return listed(*(again(*row) for row in rows))
    if name == "add" and tags in ({"range", "int"}, {"range", "real"}):
        counted, step = (w, x) if w.tag == "range" else (x, w)
        if counted.parts[0].constant == 0:
            return Known("range", parts=(step, counted.parts[1]))
    return slow()
