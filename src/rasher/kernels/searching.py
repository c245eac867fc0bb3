"""Kernels that search: by comparing with every candidate, or in a hash table."""

from collections.abc import Callable, Iterator
from functools import partial

from rasher.kernels.expression import STORED, Type, bit, f64, i8, i32, i64, u8, u32, u64
from rasher.kernels.kinds import BUCKET, HASHED_BLOCK
from rasher.kernels.llvm import Function, Module, Value, Variable, literal
from rasher.kernels.vectors import (
    as_word,
    buffer,
    by_width,
    choose,
    first_set,
    integer_type,
    lanes_of,
    least,
    parameters,
    prefetch,
    spans,
)

# How many keys ahead a bucket is fetched.
_AHEAD = 32


def among_few(module: Module, kind: Type, question: str) -> str:
    """Compare each `x[i]` with all `extra` elements of `w`, which are fewer than 128."""
    f = module.function()
    counting = integer_type(kind.bits)
    for span in spans(f, f.n, max(8, min(64, 2 * lanes_of(module, kind)))):
        values, missing = span.load("%x", kind), f.broadcast(f.cast(f.extra, counting), span.lanes)
        found = Variable(f, missing)
        with f.steps(f.counter(), f.extra, 1) as step:
            place = f.extra - 1 - step
            candidate = f.load("%w", kind, place)
            if question == "bins_up":
                test = values < candidate
            else:
                test = ~(values <= candidate) if question == "bins_down" else values.eq(candidate)
            found.set(choose(f, test, f.broadcast(f.cast(place, counting), span.lanes), found.get()))
        span.store(found.get().ne(missing) if question == "member" else f.cast(found.get(), i8), "%out")
    return f.finish()


def first_equal(module: Module, kind: Type) -> str:
    """Returns the first position in `x` of the element at `w`, or `n`."""
    f = module.function()
    wanted = f.load("%w", kind)
    for span in spans(f, f.n, min(64, 2 * lanes_of(module, kind))):
        hits = as_word(f, span.load("%x", kind).eq(wanted) & span.present())
        with f.when(hits.ne(0)):
            f.returns(span.index + first_set(f, hits))
    return f.finish(f.n)


def pattern(module: Module, kind: Type) -> str:
    """Whether a pattern lies at each position of `x`. `w` has `extra` pairs of words: offset and element."""
    f = module.function()
    for span in spans(f, f.n, max(8, min(64, 4 * lanes_of(module, kind)))):
        alive = Variable(f, as_word(f, span.present()))
        with f.forever() as done:
            with f.steps(f.counter(), f.extra, 1) as step:
                # A test after each element would often be mispredicted.
                f.leave_unless((alive.get() | (step & 7)).ne(0), done)
                values = span.load(f.element("%x", kind, f.load("%w", i64, step * 2)), kind)
                alive.set(
                    alive.get() & as_word(f, values.eq(f.load(f.element("%w", i64, step * 2 + 1), kind)))
                )
            f.leave_unless(literal(bit, 0), done)
        span.store(f.reinterpret(f.cast(alive.get(), Type("bits", span.lanes)), bit, span.lanes), "%out")
    return f.finish()


def _probes(f: Function, kind: Type) -> Iterator[tuple[Value, Value, str, str, Value]]:
    """For each key of `x`: its index, itself, the keys and values of its bucket, and its slot there.

    `w` holds the table's address and its number of buckets. A bucket is BUCKET keys and then as many i32
    values, which are negative where it is vacant. A full bucket spills into the next.
    """
    address, buckets = parameters(f, 2)
    table, size = f.emit(f"inttoptr {address} to ptr"), BUCKET * (kind.bits // 8 + 4)
    homes, lanes = buffer(f, u32, HASHED_BLOCK + 64), lanes_of(f.module, u32)
    for span in spans(f, f.n, lanes):
        keys = span.load("%x", kind)
        mixed = f.cast(keys, u32)
        if kind is u64:
            high = f.cast(keys >> 32, u32) * 0x2C1B3C6D
            mixed = mixed + (high ^ high >> 16)
        mixed = mixed * 0x61C88647
        mixed = (mixed ^ mixed >> 15) * 0x297A2D39
        f.store(f.cast(f.cast(mixed, u64) * buckets >> 32, u32), homes, span.index)

    def home(index: Value) -> Value:
        return f.cast(f.load(homes, u32, index), i64)

    def fetch(index: Value) -> None:
        for offset in [0, size - 1][: 1 + (size > 64)]:
            prefetch(f, f.element(table, u8, home(index) * size + offset))

    with f.steps(f.counter(), least(f, f.n, literal(i64, _AHEAD)), 1) as i:
        fetch(i)
    with f.steps(f.counter(), f.n, 1) as i:
        fetch(least(f, i + _AHEAD, f.n - 1))
        key, bucket, hits = f.load("%x", kind, i), Variable(f, home(i)), f.counter()
        with f.forever() as found:
            stored = f.element(table, u8, bucket.get() * size)
            values = f.element(stored, kind, literal(i64, BUCKET))
            hits.set(
                as_word(
                    f, f.load(stored, kind, lanes=BUCKET).eq(key) | (f.load(values, i32, lanes=BUCKET) < 0)
                )
            )
            f.leave_unless(hits.get().eq(0), found)
            bucket.set(choose(f, (bucket.get() + 1).eq(buckets), literal(i64, 0), bucket.get() + 1))
        yield i, key, stored, values, first_set(f, hits.get())


def hash_enter(module: Module, kind: Type) -> str:
    """Give each key's value, entering new keys. Returns how many were new.

    Their values count up from `extra`, or if that is negative are those that `out` held.
    """
    f = module.function()
    new = f.counter()
    for i, key, keys, values, slot in _probes(f, kind):
        old = f.load(values, i32, slot)
        value = choose(
            f, old < 0, choose(f, f.extra < 0, f.load("%out", i32, i), f.cast(f.extra + new.get(), i32)), old
        )
        # Whole buckets are written, since later reads would wait to learn the address of a slot.
        own = f.reinterpret(f.cast(literal(i64, 1) << slot, Type("bits", BUCKET)), bit, BUCKET)
        for place, entered in (keys, key), (values, value):
            before = f.load(place, entered.type, lanes=BUCKET)
            merged = choose(f, own, f.broadcast(entered, BUCKET), before)
            f.statement(f"store volatile {merged}, ptr {place}, align 1")
        new.set(new.get() + f.cast(old < 0, i64))
        f.store(value, "%out", i)
    return f.finish(new.get())


def hash_find(module: Module, kind: Type) -> str:
    """Give each key's value, or `extra`, which as an unsigned number is more than any value."""
    f = module.function()
    for i, _, _, values, slot in _probes(f, kind):
        f.store(least(f, f.load(values, u32, slot), f.cast(f.extra, u32)), "%out", i)
    return f.finish()


def _by_equality(make: Callable[[Type], str]) -> list[str]:
    return by_width(lambda kind: make(f64 if kind is u64 else kind))


def families(module: Module) -> dict[str, list[str]]:
    found = {shape.__name__: _by_equality(partial(shape, module)) for shape in (first_equal, pattern)}
    for question in "index", "member":
        found[f"few_{question}"] = _by_equality(partial(among_few, module, question=question))
    for question in "bins_up", "bins_down":
        found[f"few_{question}"] = ["", *(among_few(module, kind, question) for kind in STORED[1:])]
    for step in hash_enter, hash_find:
        found[step.__name__] = [step(module, u32), step(module, u64)]
    return found
