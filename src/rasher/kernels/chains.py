"""One kernel for a whole chain of operations, whose intermediate results stay in registers.

Its `w` is a table of pointers, one for each step, of which it reads those of the arrays and atoms. The result
may take the place of an array.
"""

from contextlib import ExitStack
from typing import Any

from rasher.kernels import loops
from rasher.kernels.expression import STORED, Expr, argument, bit, i64
from rasher.kernels.llvm import Module, Value, literal
from rasher.kernels.operations import OPERATIONS, Attempt, narrowed
from rasher.kernels.orders import Declined, Order


def _attempt(name: str, number: int, w: Expr, x: Expr) -> Attempt:
    operation = OPERATIONS[name]
    inputs = [w, x][-operation.arity :]
    if x.type is bit and operation.logic:
        return Attempt(operation.logic(*inputs))
    return operation.attempts(*inputs)[number]


def translate(vector_bytes: int, steps: list[tuple[Any, ...]]) -> Order:
    """A step is ("array" or "atom", kind), ("convert", kind, x) or ("apply", kind, w, x, name, attempt)."""
    values: list[Expr] = []
    failures: list[Expr] = []
    inputs: list[tuple[int, bool]] = []
    for number, (action, kind, *details) in enumerate(steps):
        if action == "apply":
            attempt = _attempt(details[2], details[3], values[details[0]], values[details[1]])
            values.append(attempt.value)
            failures += loops.parts(attempt)[1:]
        elif action == "convert":
            values.append(narrowed(values[details[0]], STORED[kind]).value)
        else:
            values.append(argument(STORED[kind], len(inputs)))
            inputs.append((number, action == "atom"))
    module = Module(vector_bytes)
    sizes = loops.widths(module, [values[-1], *failures])
    if sizes == [1] or all(value.type is bit for value in values):
        raise Declined("its time goes to the C library, or to whole words of bits")
    f = module.function("entry")
    f.header += ' "no-builtins"'
    pointers = [f.emit(f"inttoptr {f.load('%w', i64, literal(i64, number))} to ptr") for number, _ in inputs]
    types = [values[number].type for number, _ in inputs]
    atoms: list[Value | None] = [
        f.load(pointer, kind) if is_atom else None
        for pointer, kind, (_, is_atom) in zip(pointers, types, inputs, strict=True)
    ]
    index = f.counter()
    for lanes in sizes[0], 1:
        with ExitStack() as stack:
            notes = [stack.enter_context(loops.failures(f, failure, lanes)) for failure in failures]
            with f.steps(index, f.n, lanes) as i:
                given = [
                    f.broadcast(atom, lanes) if atom else f.load(pointer, kind, i, lanes)
                    for pointer, kind, atom in zip(pointers, types, atoms, strict=True)
                ]
                result, *found = f.evaluate([values[-1], *failures], given)
                f.store(result, "%out", i, in_place=True)
                for note, failure in zip(notes, found, strict=True):
                    note(failure)
    f.finish()
    return Order(str(module), 1)
