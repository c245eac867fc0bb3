"""Kernels that work across the rows of a table, and the tile of a matrix product."""

from functools import partial

from rasher.kernels.expression import STORED, Type, argument, bit, f64, i8, i16, i32, i64, u8, u32, u64
from rasher.kernels.kinds import TILE_ROWS, ZIPPED
from rasher.kernels.llvm import Function, Module, Value, Variable, literal, vector
from rasher.kernels.operations import NUMBERS, OPERATIONS, Operation
from rasher.kernels.targets import X86
from rasher.kernels.vectors import (
    Span,
    by_width,
    choose,
    integer_type,
    intrinsic,
    is_wide,
    lanes_of,
    least,
    load_some,
    low_bits,
    parameters,
    permuted,
    prefetch,
    reciprocal,
    spans,
)


def down_columns(module: Module, operation: Operation, kind: Type, result: Type, scan: bool) -> str:
    """Fold or scan `extra` rows of `n` columns, by an operation that commutes.

    `w` holds the bytes from one row to the next in `out` and in `x`, and the address of a row to start
    from, or 0. A fold checks for overflow only if its result is no wider than its argument.
    """
    f = module.function()
    into, out_of, start = parameters(f, 3)
    attempt = operation.attempts(argument(result, 0), argument(result, 1))[0]
    checks = [attempt.failure] if attempt.failure is not None and (scan or kind is result) else []
    lanes, column = lanes_of(module, result), f.counter()
    failed = Variable(f, literal(result, 0, lanes))

    def sweep(spans: list[Span]) -> None:
        def load(place: str) -> list[Value]:
            return [f.cast(span.load(place, kind), result) for span in spans]

        def store(place: str) -> None:
            for span, total in zip(spans, totals, strict=True):
                span.store(total.get(), place)

        totals, row = [Variable(f, value) for value in load("%x")], Variable(f, f.cast(start.eq(0), i64))
        with f.when(start.ne(0)):
            for span, total in zip(spans, totals, strict=True):
                total.set(span.load(f.emit(f"inttoptr {start} to ptr"), result))
        if scan:
            store("%out")
        with f.steps(row, f.extra, 1) as i:
            # The caller's next band of rows.
            for span in spans[:: max(1, 512 // (lanes * kind.bits))]:
                prefetch(f, f.element(f.element("%x", u8, (i + f.extra) * out_of), kind, span.index))
            for total, value in zip(totals, load(f.element("%x", u8, i * out_of)), strict=True):
                combined, *failure = f.evaluate([attempt.value, *checks], [value, total.get()])
                total.set(combined)
                if failure:
                    failed.set(failed.get() | failure[0])
            if scan:
                store(f.element("%out", u8, i * into))
        if not scan:
            store("%out")

    for count in (2, 1) if scan else (4, 1):
        with f.steps(column, f.n, count * lanes) as j:
            sweep([Span(f, j + index * lanes, lanes, None) for index in range(count)])
    with f.when(column.get() < f.n):
        sweep([Span(f, column.get(), lanes, f.n - column.get())])
    return f.finish(f.cast(f.any_set(failed.get()), i64) if checks else None)


def down_narrow(module: Module, operation: Operation, kind: Type) -> str:
    """Scan `n` elements down rows of `extra`, by an extreme. It fails for rows as long as a vector."""
    f = module.function()
    if not is_wide(module):
        return f.finish(literal(i64, 1))
    lanes, unit = lanes_of(module, kind), integer_type(kind.bits, signed=False)
    with f.when(f.extra >= lanes):
        f.returns(literal(i64, 1))
    meaning = operation.attempts(argument(kind, 0), argument(kind, 1))[0].value

    def combined(value: Value, source: Value, order: Value) -> Value:
        moved = permuted(f, [f.reinterpret(source, unit, lanes)], order)
        return f.evaluate([meaning], [f.reinterpret(moved, kind, lanes), value])[0]

    own, width = vector(u32, range(lanes)), f.cast(f.extra, u32)
    columns = f.cast(own - (own * reciprocal(f, width) >> 16) * width, unit)
    own, last_row = vector(unit, range(lanes)), f.cast(f.extra * -1 + lanes, unit)
    # Lanes with nothing before them take themselves, and so does the first row.
    shifts = [
        f.cast(least(f, f.extra << level, literal(i64, lanes)), unit)
        for level in range(lanes.bit_length() - 2)
    ]
    orders = [choose(f, own < shift, own, own - shift) for shift in shifts]
    first = f.reinterpret(load_some(f, "%x", kind, lanes, f.extra), unit, lanes)
    carry = Variable(f, f.reinterpret(permuted(f, [first], (own - last_row) & lanes - 1), kind, lanes))
    for span in spans(f, f.n, lanes):
        value = span.load("%x", kind)
        for order in orders:
            value = combined(value, value, order)
        carry.set(combined(value, carry.get(), columns + last_row))
        span.store(carry.get(), "%out")
    return f.finish()


def scan_bit_rows(module: Module) -> str:
    """Scan each row of `extra` bits, up to 64, in `n` words.

    `w` holds a word that inverts the bits going in and out, one that is all ones for ≠ and zero for ∨, and
    one with a bit set at each multiple of `extra`.
    """
    f = module.function()
    flip, parity, firsts = (f.cast(word, u64) for word in parameters(f, 3))
    lanes, period = lanes_of(module, u64), f.cast(f.extra, u32)

    def joined(first: Value, second: Value) -> Value:
        return (first | second) ^ (first & second & parity)

    def remainder(bits: Value) -> Value:
        return f.cast(bits - (bits * reciprocal(f, period) >> 16) * period, i64)

    # How far into a row each word starts.
    phases = Variable(f, remainder(vector(u32, range(0, 64 * lanes, 64))))
    step, before = (
        f.cast(f.binary("urem", literal(u32, 64 * lanes), period), i64),
        Variable(f, literal(u64, 0, lanes)),
    )
    for span in spans(f, f.n, lanes):
        phase = phases.get()
        head = f.cast(choose(f, phase.eq(0), phase, phase * -1 + f.extra), u64)
        word, inside = span.load("%x", u64) ^ flip, ~(f.broadcast(firsts, lanes) << head)
        for level in range(6):
            word, inside = joined(word, word << (1 << level) & inside), inside & inside << (1 << level)
        carries = f.cast(
            f.cast(f.shuffle(before.get(), word, range(lanes - 1, 2 * lanes - 1)), i64) >> 63, u64
        )
        before.set(word)
        span.store(joined(word, carries & (literal(u64, 1, lanes) << head) - 1) ^ flip, "%out")
        phases.set(choose(f, phase + step < f.extra, phase + step, phase + step - f.extra))
    return f.finish()


def _picked(f: Function, sources: list[Value], places: list[int]) -> Value:
    """A vector of the lanes at some places in vectors laid end to end."""
    lanes = sources[0].lanes
    first, *others = sorted({place // lanes for place in places})
    result, order = sources[first], [place % lanes for place in places]
    for other in others or [first]:
        order = [
            lanes + place % lanes if place // lanes == other else lane
            for lane, place in zip(order, places, strict=True)
        ]
        result, order = f.shuffle(result, sources[other], order), [*range(lanes)]
    return result


def _unzipped(f: Function, sources: list[Value]) -> list[Value]:
    """An even number of lines is split into two sets, which takes one shuffle for each vector."""
    count, lanes = len(sources), sources[0].lanes
    if count % 2:
        return [_picked(f, sources, [*range(line, count * lanes, count)]) for line in range(count)]
    halves = [
        _unzipped(
            f, [f.shuffle(sources[k], sources[k + 1], range(odd, 2 * lanes, 2)) for k in range(0, count, 2)]
        )
        for odd in range(2)
    ]
    return [halves[line % 2][line // 2] for line in range(count)]


def _zipped(f: Function, lines: list[Value]) -> list[Value]:
    """The inverse of `_unzipped`."""
    count, lanes = len(lines), lines[0].lanes
    if count % 2:
        places = [n % count * lanes + n // count for n in range(count * lanes)]
        return [_picked(f, lines, places[k * lanes : (k + 1) * lanes]) for k in range(count)]
    order = [n % 2 * lanes + n // 2 for n in range(2 * lanes)]
    pairs = zip(_zipped(f, lines[::2]), _zipped(f, lines[1::2]), strict=True)
    return [f.shuffle(even, odd, half) for even, odd in pairs for half in (order[:lanes], order[lanes:])]


def zip_lines(module: Module, kind: Type, unzip: bool) -> str:
    """Interleave `extra` lines of `n` elements, or separate them. It fails if they are too short or many.

    `w` holds the bytes from one line to the next.
    """
    f = module.function()
    (stride,), lanes = parameters(f, 1), lanes_of(module, kind) if is_wide(module) else 128 // kind.bits
    for count in range(2, 16 if unzip and is_wide(module) and kind.bits < 64 else ZIPPED + 1):
        with f.when(f.extra.eq(count) & (f.n >= lanes)):
            with f.steps(f.counter(), f.n + (lanes - 1), lanes) as step:
                i = least(f, step, f.n - lanes)
                apart = [(f.element("%out" if unzip else "%x", u8, stride * k), i) for k in range(count)]
                together = [("%x" if unzip else "%out", i * count + k * lanes) for k in range(count)]
                sources = [f.load(place, kind, at, lanes) for place, at in (together if unzip else apart)]
                results = _unzipped(f, sources) if unzip else _zipped(f, sources)
                for result, (place, at) in zip(results, apart if unzip else together, strict=True):
                    f.store(result, place, at)
            f.returns(literal(i64, 0))
    return f.finish(literal(i64, 1))


def bit_rows(module: Module, counts: bool) -> str:
    """A byte for each of `n` rows of `extra` bits, up to 56: their ones, or else the first of them.

    It reads the word that ends with each row. That can start before the data, but an array's header is there.
    """
    f = module.function()
    mask, row = low_bits(f, f.extra), f.counter()

    def store(rows: Value, index: Value) -> None:
        f.store(f.cast(f.call("llvm.ctpop", rows, rows) if counts else rows, i8), "%out", index)

    def word_from(start: Value, length: Value) -> Value:
        first = (start + length - 57) >> 3
        return f.load(f.element("%x", u8, first), u64) >> (start - first * 8)

    with f.when(f.extra <= 8):
        if is_wide(module):
            order = f.cast(vector(u64, [lane // 8 for lane in range(64)]) * f.extra, u8) + vector(
                u8, [*range(8)] * 8
            )
            shifts = vector(u8, [*range(8)] * 8) * f.cast(f.extra, u8)
            with f.steps(row, f.n, 64) as i:
                words = permuted(
                    f, [load_some(f, f.element("%x", bit, i * f.extra), u8, 64, f.extra * 8)], order
                )
                rows = intrinsic(f, "x86.avx512.pmultishift.qb.512", words, shifts, words) & f.cast(mask, u8)
                if counts:
                    ones = [vector(u8, [(lane % 16).bit_count() for lane in range(64)])]
                    rows = permuted(f, ones, rows) + permuted(f, ones, rows >> 4)
                f.store(rows, "%out", i)
        with f.steps(row, f.n, 8) as i:
            word = f.broadcast(word_from(i * f.extra, f.extra * 8), 8)
            store(word >> vector(u64, range(8)) * f.extra & mask, i)
    with f.steps(row, f.n, 1) as i:
        store(word_from(i * f.extra, f.extra) & mask, i)
    return f.finish()


def _paired_products(f: Function, w: Value, x: Value) -> Value:
    """Each i32 lane holds two i16. Gives the sum of their two products."""
    halves = [f.reinterpret(value, i16, 2 * w.lanes) for value in (w, x)]
    if X86:
        name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[w.lanes]
        return intrinsic(f, "x86." + name, w, *halves)
    products = f.cast(halves[0], i32) * f.cast(halves[1], i32)
    even, odd = (f.shuffle(products, products, range(first, products.lanes, 2)) for first in (0, 1))
    return even + odd


def product_tile(module: Module, kind: Type, fused: bool) -> str:
    """Add `n` steps of a matrix product, last first, to a tile whose rows are `extra` bytes apart.

    `x` has a row of the tile's width for each step. `w` holds the address of the left factor, the bytes
    between its rows, and whether the tile starts from zero. With `n` zero, it returns a row's bytes.
    """
    f = module.function()
    lanes, vectors = lanes_of(module, kind), 4 if is_wide(module) else 2
    with f.when(f.n.eq(0)):
        f.returns(literal(i64, vectors * module.vector_bytes))
    address, stride, fresh = parameters(f, 3)
    left = f.emit(f"inttoptr {address} to ptr")
    places = [
        f.element("%out", u8, f.extra * row + column * module.vector_bytes)
        for row in range(TILE_ROWS)
        for column in range(vectors)
    ]
    totals = [Variable(f, literal(kind, 0, lanes)) for _ in places]
    with f.when(fresh.eq(0)):
        for place, total in zip(places, totals, strict=True):
            total.set(f.load(place, kind, lanes=lanes))
    for place in places:
        prefetch(f, f.element(place, u8, literal(i64, vectors * module.vector_bytes)))
    with f.steps(f.counter(), f.n, 1) as step:
        k = f.n - 1 - step
        right = [f.load("%x", kind, (k * vectors + column) * lanes, lanes) for column in range(vectors)]
        for row in range(TILE_ROWS):
            factor = f.broadcast(f.load(f.element(left, u8, stride * row), kind, k), lanes)
            for value, total in zip(right, totals[row * vectors :], strict=False):
                if fused:
                    total.set(f.call("llvm.fma", value, factor, value, total.get()))
                else:
                    term = factor * value if kind is f64 else _paired_products(f, factor, value)
                    total.set(term + total.get())
    for place, total in zip(places, totals, strict=True):
        f.store(total.get(), place)
    return f.finish()


def families(module: Module) -> dict[str, list[str]]:
    """Those that go down columns are indexed by the argument's kind and then the result's."""
    found = {
        f"{name}_{'scan' if scan else 'fold'}_down": [
            down_columns(module, OPERATIONS[name], kind, result, scan)
            if kind in NUMBERS
            and result in NUMBERS
            and (result is kind or (name == "add" and result.bits > kind.bits))
            else ""
            for kind in STORED[:5]
            for result in STORED
        ]
        for name in ("add", "minimum", "maximum")
        for scan in (False, True)
    }
    for name in "minimum", "maximum":
        found[f"{name}_scan_narrow"] = [
            "",
            *(down_narrow(module, OPERATIONS[name], kind) for kind in NUMBERS),
        ]
    found["scan_bit_rows"] = [scan_bit_rows(module)]
    found["zip"] = by_width(partial(zip_lines, module, unzip=False))
    found["unzip"] = by_width(partial(zip_lines, module, unzip=True))
    found["count_rows"], found["unpack_rows"] = [bit_rows(module, True)], [bit_rows(module, False)]
    found["product_tile"] = [
        product_tile(module, *case) for case in [(f64, False), (f64, True), (i32, False)]
    ]
    return found
