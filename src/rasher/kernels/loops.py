"""The loop shapes that apply an operation: map, fold and scan. Each returns its kernel's name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rasher.kernels.expression import Expr, Type, argument, bit, f64, i8, i32, i64, u8
from rasher.kernels.llvm import Function, Module, Value, Variable, literal
from rasher.kernels.operations import Attempt, Operation, checked_add
from rasher.kernels.targets import X86
from rasher.kernels.vectors import Span, intrinsic, is_wide

COUNT = Value("%n", i64)
EXTRA = Value("%extra", i64)

# Narrow integers are summed in i32 lanes, which hold this many of them each without overflow.
_SUM_RUN = 1 << 15


def widths(module: Module, expressions: Sequence[Expr], registers: int = 2) -> list[int]:
    """Lanes for a main loop and for the loops that finish its remainder."""
    steps = [step for expression in expressions for step in expression.walk()]
    if any(step.op == "call" for step in steps):
        return [1]
    widest = max(8, *(step.type.bits for step in steps))
    return sorted({min(64, max(8, registers * module.vector_bytes * 8 // widest)), 8, 1}, reverse=True)


def parts(attempt: Attempt) -> list[Expr]:
    return [attempt.value] if attempt.failure is None else [attempt.value, attempt.failure]


@contextmanager
def failures(f: Function, failure: Expr | None, lanes: int) -> Iterator[Callable[..., None]]:
    """Collect a loop's failures, and return from the kernel after the loop if there were any."""
    if failure is None:
        yield lambda: None
        return
    # A mask stays as wide as the comparison that made it, since packing it costs more than it saves.
    compared = [step.operands[0].type.bits for step in failure.walk() if step.type is bit and step.operands]
    kind = Type("mask", max(compared)) if failure.type is bit else failure.type
    seen = Variable(f, literal(kind, 0, lanes))
    yield lambda found: seen.set(
        f.binary("or", seen.get(), f.cast(Value(found.name, Type("", found.type.bits), lanes), kind))
    )
    with f.when(f.any_set(seen.get())):
        f.returns(literal(i64, 1))


def map_loop(
    module: Module, attempt: Attempt, kind: Type, atoms: Sequence[bool], packed: bool = False
) -> str:
    """`out[i] = attempt(w[i], x[i])`. An atom is read from its pointer once. `packed` counts n in bits."""
    f = module.function()
    pointers = ["%w", "%x"][-len(atoms) :]
    count = (f.n + 63) >> 6 << 3 if packed else f.n
    fixed = [f.load(pointer, kind) if atom else None for pointer, atom in zip(pointers, atoms, strict=True)]
    index, sizes = f.counter(), widths(module, parts(attempt))

    def apply(span: Span) -> list[Value]:
        inputs = [
            f.broadcast(atom, span.lanes) if atom else span.load(pointer, kind)
            for pointer, atom in zip(pointers, fixed, strict=True)
        ]
        value, *failure = f.evaluate(parts(attempt), inputs)
        span.store(value, "%out")
        return failure

    masked = is_wide(module) and not packed and sizes[0] > 1
    for lanes in sizes[:1] if masked else sizes[: len(sizes) - packed]:
        with failures(f, attempt.failure, lanes) as note, f.steps(index, count, lanes) as i:
            note(*apply(Span(f, i, lanes, None)))
    if masked:
        lanes = widths(module, parts(attempt), registers=1)[0]
        with f.steps(index, count + (lanes - 1), lanes) as i:
            span = Span(f, i, lanes, count - i)
            for failure in apply(span):
                with f.when(f.any_set(failure.ne(0) & span.present())):
                    f.returns(literal(i64, 1))
    return f.finish()


def on_floats(f: Function, operation: Operation, inputs: Sequence[Value]) -> Value:
    """An operation on single f64 values: its attempts in turn, until one succeeds."""
    attempts = operation.attempts(*(argument(f64, index) for index in range(operation.arity)))
    attempts = [attempt for attempt in attempts if attempt.value.type is f64] or attempts
    result = Variable(f, literal(f64, 0))
    with f.forever() as done:
        for attempt in attempts:
            value, *failure = f.evaluate(parts(attempt), inputs)
            result.set(f.cast(value, f64))
            f.leave_unless(f.any_set(failure[0]) if failure else literal(bit, 0), done)
    return result.get()


def atoms(module: Module, operation: Operation) -> str:
    """A C function of two doubles. A monadic operation takes the first."""
    f = module.function(parameters="double %w, double %x", result="double")
    return f.finish(on_floats(f, operation, [Value("%w", f64), Value("%x", f64)]))


def _combine(f: Function, operation: Operation, w: Value, x: Value) -> Value:
    """An operation's first attempt, where the caller knows that it cannot fail or checks for itself."""
    return f.evaluate([operation.attempts(argument(w.type, 0), argument(w.type, 1))[0].value], [w, x])[0]


def _across_lanes(f: Function, value: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while value.lanes > 2:
        half = value.lanes // 2
        value = combine(f.shuffle(value, value, range(half)), f.shuffle(value, value, range(half, 2 * half)))
    return combine(f.lane(value, 0), f.lane(value, 1)) if value.lanes == 2 else value


def ordered_fold(module: Module, operation: Operation) -> str:
    """Fold f64 `x` from the right into the f64 at `out`."""
    f = module.function()
    total = Variable(f, f.load("%out", f64))
    last = f.binary("sub", COUNT, 1)
    with f.steps(f.counter(), COUNT, 1) as i:
        total.set(on_floats(f, operation, [f.load("%x", f64, f.binary("sub", last, i)), total.get()]))
    f.store(total.get(), "%out")
    return f.finish()


def reordered_fold(module: Module, operation: Operation, kind: Type) -> str:
    """Fold `x`, which is not empty, into the f64 at `out`, by an operation that ignores repeats."""
    f = module.function()
    best = f.load("%x", kind)
    index = f.counter()
    for lanes in widths(module, [argument(kind, 0)], registers=4):
        partial = Variable(f, f.broadcast(best, lanes))
        with f.steps(index, COUNT, lanes) as i:
            partial.set(_combine(f, operation, f.load("%x", kind, i, lanes), partial.get()))
        best = _across_lanes(f, partial.get(), lambda w, x: _combine(f, operation, w, x))
    f.store(_combine(f, operation, f.cast(best, f64), f.load("%out", f64)), "%out")
    return f.finish()


def integer_sum(module: Module, kind: Type) -> str:
    """Add the exact sum of integers `x` to the f64 at `out`."""
    f = module.function()
    total, index = f.counter(), f.counter()
    lanes = module.vector_bytes // 2

    def add(value: Value, shift: int = 0) -> None:
        merged = _across_lanes(f, f.cast(value, i64), lambda w, x: f.binary("add", w, x))
        total.set(f.binary("add", total.get(), f.binary("shl", merged, shift)))

    if kind is bit:
        for words in 32, 8:
            with f.when(f.n - index.get() >= 64 * words):
                ones = Variable(f, literal(i64, 0, words))
                with f.steps(index, COUNT, 64 * words) as i:
                    values = f.load(f.element("%x", bit, i), i64, lanes=words)
                    ones.set(ones.get() + f.call("llvm.ctpop", values, values))
                add(ones.get())
        for step in 64, 8:
            with f.steps(index, COUNT, step) as i:
                word = f.load(f.element("%x", bit, i), i64 if step == 64 else u8)
                add(f.call("llvm.ctpop", word, word))
    else:
        if kind is i8 and X86:
            size = module.vector_bytes
            name = {16: "sse2.psad.bw", 32: "avx2.psad.bw", 64: "avx512.psad.bw.512"}[size]
            sums = Variable(f, literal(i64, 0, size // 8))
            with f.when(f.n >= 2 * size):
                with f.steps(index, COUNT, 2 * size) as i:
                    raised = [f.load("%x", kind, i + half, size) ^ -128 for half in (0, size)]
                    first, second = (
                        intrinsic(f, "x86." + name, sums.initial, bytes_, literal(i8, 0, size))
                        for bytes_ in raised
                    )
                    sums.set(sums.get() + (first + second))
                add(sums.get())
                add(index.get() * -128)
        with f.forever() as done:
            f.leave_unless(f.binary("icmp sle", f.binary("add", index.get(), lanes), COUNT), done)
            limit = f.binary("add", index.get(), _SUM_RUN * lanes)
            wrapped, high = Variable(f, literal(i32, 0, lanes)), Variable(f, literal(i32, 0, lanes))
            with f.steps(index, f.call("llvm.smin", limit, limit, COUNT), lanes) as i:
                values = f.cast(f.load("%x", kind, i, lanes), i32)
                wrapped.set(f.binary("add", wrapped.get(), values))
                if kind is i32:
                    high.set(f.binary("add", high.get(), f.binary("ashr", values, 16)))
            # The high halves' sum is exact, and what is left of the wrapped sum is the low halves'.
            add(f.binary("sub", wrapped.get(), f.binary("shl", high.get(), 16)))
            add(high.get(), 16)
    with f.steps(index, COUNT, 1) as i:
        add(f.load("%x", kind, i))
    f.store(f.binary("fadd", f.load("%out", f64), f.cast(total.get(), f64)), "%out")
    return f.finish()


def ordered_scan(module: Module, operation: Operation) -> str:
    """Scan f64 `x` from the f64 at `w`, which is left holding the last result."""
    f = module.function()
    carry = Variable(f, f.load("%w", f64))
    with f.steps(f.counter(), COUNT, 1) as i:
        carry.set(on_floats(f, operation, [carry.get(), f.load("%x", f64, i)]))
        f.store(carry.get(), "%out", i)
    f.store(carry.get(), "%w")
    return f.finish()


def _prefixes(f: Function, operation: Operation, value: Value) -> Value:
    """Scan one vector. The first steps stay within 16 bytes, where shuffles are cheap."""
    lanes, group = value.lanes, 128 // value.type.bits
    # Lanes with nothing before them take zero for a sum, and otherwise themselves.
    span = 1
    while span < lanes:
        neutral = value if operation.reorderable else literal(value.type, 0, lanes)
        if span < group:
            order = [i - span if i % group >= span else lanes + i for i in range(lanes)]
        else:
            order = [i // span * span - 1 if i & span else lanes + i for i in range(lanes)]
        value = _combine(f, operation, f.shuffle(value, neutral, order), value)
        span *= 2
    return value


def vector_scan(module: Module, operation: Operation, kind: Type, result: Type) -> str:
    """As `ordered_scan`, for an extreme or an integer sum. The starting value must fit `result`."""
    f = module.function()
    last = f.convert(f.load("%w", f64), result)
    # Wrapped sums are right up to the first overflow, which shows as one in that single addition.
    total, term = argument(result, 0), argument(result, 1)
    overflow = None if operation.reorderable else checked_add(total - term, term).failure
    index = f.counter()
    for lanes in sorted({max(8, module.vector_bytes * 8 // result.bits), 8, 1}, reverse=True):
        carry = Variable(f, f.broadcast(last, lanes))
        with failures(f, overflow, lanes) as note, f.steps(index, COUNT, lanes) as i:
            values = f.cast(f.load("%x", kind, i, lanes), result)
            # A running extreme seldom changes.
            changes = literal(bit, 1)
            if operation.reorderable and lanes > 1:
                f.store(carry.get(), "%out", i)
                within = values <= carry.get() if operation.name == "maximum" else values >= carry.get()
                changes = f.any_set(~within)
            with f.when(changes):
                local = _prefixes(f, operation, values)
                scanned = _combine(f, operation, carry.get(), local)
                f.store(scanned, "%out", i)
                carry.set(_combine(f, operation, carry.get(), f.broadcast(f.lane(local, lanes - 1), lanes)))
                note(*f.evaluate([overflow] if overflow else [], [scanned, values]))
        last = f.lane(carry.get(), 0)
    f.store(f.cast(last, f64), "%w")
    return f.finish()
