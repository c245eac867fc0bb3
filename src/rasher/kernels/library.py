"""The kernels that are built into the package, by family, and the table that the runtime reads."""

from collections.abc import Iterator
from typing import NamedTuple

from rasher.kernels import bitwise, hashing, kinds, loops, movement, ordering, searching, tables
from rasher.kernels.expression import STORED, Type, argument, bit, f64, u8
from rasher.kernels.llvm import Module
from rasher.kernels.operations import INTEGERS, NUMBERS, OPERATIONS, Attempt, Operation, narrowed
from rasher.kernels.support import support_code
from rasher.kernels.targets import LEVELS, X86, Level, object_code


class Entry(NamedTuple):
    kernel: str
    form: int = 0
    input: Type = bit
    result: Type = bit
    fallible: bool = False


def _maps(module: Module, operation: Operation) -> Iterator[Entry]:
    forms = {kinds.ARRAYS: [False] * operation.arity}
    if operation.arity == 2:
        forms |= {kinds.ATOM_LEFT: [True, False], kinds.ATOM_RIGHT: [False, True]}
    for form, atoms in forms.items():
        if operation.logic:
            logic = Attempt(operation.logic(*(argument(u8, index) for index in range(operation.arity))))
            yield Entry(loops.map_loop(module, logic, u8, atoms, packed=True), form)
        for kind in operation.types:
            for attempt in operation.attempts(*(argument(kind, index) for index in range(operation.arity))):
                kernel = loops.map_loop(module, attempt, kind, atoms)
                yield Entry(kernel, form, kind, attempt.value.type, attempt.failure is not None)


def _folds_and_scans(module: Module, operation: Operation) -> Iterator[Entry]:
    if operation.reorderable:
        for kind in NUMBERS:
            yield Entry(loops.reordered_fold(module, operation, kind), kinds.FOLD, kind, f64)
            yield Entry(loops.vector_scan(module, operation, kind, kind), kinds.SCAN, kind, kind)
        return
    for kind in (bit, *INTEGERS) if operation.name == "add" else ():
        yield Entry(loops.integer_sum(module, kind), kinds.FOLD, kind, f64)
        for result in (result for result in INTEGERS if result.bits >= kind.bits):
            yield Entry(loops.vector_scan(module, operation, kind, result), kinds.SCAN, kind, result)
    yield Entry(loops.ordered_fold(module, operation), kinds.FOLD, f64, f64)
    yield Entry(loops.ordered_scan(module, operation), kinds.SCAN, f64, f64)


def _operation(module: Module, operation: Operation) -> Iterator[Entry]:
    """An operation's family: for each form and input type, its attempts in order."""
    yield from _maps(module, operation)
    if f64 in operation.types:
        yield Entry(loops.atoms(module, operation), kinds.ATOMS, f64, f64)
        if operation.arity == 2:
            yield from _folds_and_scans(module, operation)


def _families(module: Module) -> dict[str, list[Entry]]:
    families = {name: list(_operation(module, operation)) for name, operation in OPERATIONS.items()}
    families["convert"] = [
        Entry(loops.map_loop(module, narrowed(argument(source, 0), target), source, [False]))
        for source in STORED
        for target in STORED
    ]
    for part in bitwise, hashing, movement, ordering, searching, tables:
        families |= {name: list(map(Entry, kernels)) for name, kernels in part.families(module).items()}
    return families


def _symbol(level: Level) -> str:
    return "rasher_" + level.name.replace("-", "_")


def _library(level: Level) -> str:
    """The IR of one level. Its table is laid out as `Library` and `Entry` in the runtime's c.pxd."""
    module = Module(level.vector_bytes)
    rows: list[str] = []
    index = [level.name]
    for name, entries in _families(module).items():
        index += [name, str(len(rows))]
        for kernel, form, source, result, fallible in [*entries, Entry("", kinds.FORMS)]:
            target = f"@{kernel}" if kernel else "null"
            numbers = [form, STORED.index(source), STORED.index(result), int(fallible)]
            rows.append(f"%Entry {{ptr {target}{''.join(f', i8 {number}' for number in numbers)}}}")
    text = " ".join(index)
    return "\n".join(
        [
            "%Entry = type {ptr, i8, i8, i8, i8}",
            f"@entries = internal constant [{len(rows)} x %Entry] [{', '.join(rows)}]",
            f'@index = internal constant [{len(text) + 1} x i8] c"{text}\\00"',
            f"@{_symbol(level)} = constant {{ptr, ptr}} {{ptr @index, ptr @entries}}",
            str(module),
        ]
    )


OBJECTS = [*(level.name for level in LEVELS), "support"]


def emit_object(name: str) -> bytes:
    if name == "support":
        return object_code(support_code(X86, [_symbol(level) for level in LEVELS]), LEVELS[0])
    level = LEVELS[OBJECTS.index(name)]
    return object_code(_library(level), level)
