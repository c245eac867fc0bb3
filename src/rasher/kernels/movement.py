"""The loop shapes that move or make elements. Each returns its kernel's name."""

from collections.abc import Callable
from functools import partial

from rasher.kernels.expression import Type, bit, i8, i32, i64, u8, u16, u32, u64
from rasher.kernels.llvm import Function, Module, Value, Variable, literal, vector
from rasher.kernels.loops import COUNT, EXTRA
from rasher.kernels.operations import INTEGERS, NUMBERS
from rasher.kernels.vectors import (
    BitWriter,
    Span,
    as_word,
    by_width,
    choose,
    chosen_first,
    compacted,
    copy_bytes,
    first_set,
    greatest,
    integer_type,
    intrinsic,
    is_wide,
    lanes_of,
    least,
    load_some,
    low_bits,
    ones,
    parameters,
    permuted,
    prefetch,
    reciprocal,
    reduced,
    set_positions,
    spans,
    store_some,
)

# A mask with fewer than one bit set in this many is quicker to visit bit by bit.
_SPARSE = 12
_VERY_SPARSE = 200
# How many elements ahead a stream is fetched.
_AHEAD = 512
# Rows further apart than this many bytes seldom lie in the cache.
_FAR = 4096


def fill(module: Module, kind: Type) -> str:
    """`out[i] = x[0]`."""
    f = module.function()
    value = f.load("%x", kind)
    for span in spans(f, f.n, lanes_of(module, kind)):
        span.store(f.broadcast(value, span.lanes), "%out")
    return f.finish()


def count_up(module: Module, kind: Type) -> str:
    """`out[i] = extra + i`."""
    f = module.function()
    for span in spans(f, f.n, lanes_of(module, kind)):
        span.store(vector(kind, range(span.lanes)) + f.cast(f.extra + span.index, kind), "%out")
    return f.finish()


def reverse(module: Module, kind: Type) -> str:
    """`out[i] = x[n - 1 - i]`, in each of `extra` rows. Bits are taken in whole words, which `n` counts."""
    f = module.function()
    unit = u64 if kind is bit else kind
    with f.steps(f.counter(), f.extra, 1) as row:
        out, x = f.element("%out", unit, row * f.n), f.element("%x", unit, row * f.n)
        with f.forever() as done:
            # The widest vector that fits does it all, since the last may overlap the one before.
            for lanes in sorted({lanes_of(module, unit), min(8, lanes_of(module, unit)), 1}, reverse=True):
                with f.when(f.n >= lanes), f.steps(f.counter(), f.n + (lanes - 1), lanes) as step:
                    i = least(f, step, f.n - lanes)
                    values = f.load(x, unit, f.n - lanes - i, lanes)
                    values = f.shuffle(values, values, range(lanes)[::-1]) if lanes > 1 else values
                    f.store(f.call("llvm.bitreverse", values, values) if kind is bit else values, out, i)
                f.leave_unless(f.n < lanes, done)
            f.leave_unless(literal(bit, 0), done)
    return f.finish()


def gather(module: Module, kind: Type, index_kind: Type) -> str:
    """`out[i] = x[w[i]]`, where `x` has `extra` elements and a negative index counts from its end."""
    f = module.function()
    index = f.counter()
    for lanes in 8, 1:
        with f.steps(index, COUNT, lanes) as i:
            places = [
                f.cast(f.load("%w", index_kind, f.binary("add", i, lane)), i64) for lane in range(lanes)
            ]
            slots = [Variable(f, place) for place in places]
            # Otherwise these streams wait behind the scattered reads.
            for pointer, streamed in [("%w", index_kind), ("%out", kind)][: lanes - 1]:
                prefetch(f, f.element(pointer, streamed, i + _AHEAD))
            # One vector test passes the usual indices, so that only the others pay for wrapping.
            limit = f.cast(f.call("llvm.smin", EXTRA, EXTRA, literal(i64, 2**31 - 1)), i32)
            together = f.cast(f.load("%w", index_kind, i, lanes), i32)
            with f.when(f.any_set(f.binary("icmp uge", together, f.broadcast(limit, lanes)))):
                for slot, place in zip(slots, places, strict=True):
                    slot.set(f.binary("add", place, f.binary("and", f.binary("ashr", place, 63), EXTRA)))
                    with f.when(f.binary("icmp uge", slot.get(), EXTRA)):
                        f.returns(literal(i64, 1))
            values = [f.load("%x", kind, slot.get()) for slot in slots]
            if kind is bit:
                f.store(f.assemble(values), "%out", i)
            for lane, value in enumerate([] if kind is bit else values):
                f.store(value, "%out", f.binary("add", i, lane))
    return f.finish()


def table_bytes(module: Module, kind: Type) -> int:
    """The size of the largest table that `look_up` takes."""
    return 32 if kind is bit else 256 if is_wide(module) else 32 if kind is u8 else 0


def look_up(module: Module, kind: Type, index_kind: Type) -> str:
    """As `gather`, from a table held in registers. It fails for a larger one, and on negative indices."""
    f = module.function()
    unit = u8 if kind is bit else kind
    lanes, limit = lanes_of(module, unit), table_bytes(module, kind)
    if not limit:
        return f.finish(literal(i64, 1))
    length = (f.extra + 7) >> 3 if kind is bit else f.extra
    held = lanes if is_wide(module) else 16
    for registers in sorted({1, max(1, limit * 8 // unit.bits // held)}):
        with f.when((length <= min(registers * held, limit * 8 // unit.bits)) & (f.extra > 0)):
            tables = [
                load_some(f, f.element("%x", unit, literal(i64, start)), unit, held, length - start)
                for start in range(0, registers * held, held)
            ]
            unsigned = integer_type(index_kind.bits, signed=False)
            highest = Variable(f, literal(unsigned, 0, lanes))
            for span in spans(f, f.n, lanes):
                given = span.load("%w", unsigned)
                highest.set(greatest(f, highest.get(), given))
                order = f.cast(given, unit)
                if kind is bit:
                    masks = permuted(f, [vector(u8, [1 << lane % 8 for lane in range(held)])], order & 7)
                    span.store((permuted(f, tables, order >> 3) & masks).ne(0), "%out")
                else:
                    span.store(permuted(f, tables, order), "%out")
            top = f.cast(reduced(f, "umax", highest.get()), i64)
            bound = least(f, f.extra, literal(i64, 1 << (index_kind.bits - index_kind.signed)))
            f.returns(f.cast(top >= bound, i64))
    return f.finish(literal(i64, 1))


def _masked_loop(
    f: Function, lanes: int, several: Callable[[Value, Value], Value], one: Callable[[Value], Value]
) -> str:
    """Write the `extra` elements that bits `w` choose. Nothing is written past them."""
    index, written = f.counter(), f.counter()
    with f.when(f.extra * _SPARSE >= f.n), f.forever() as done:
        i = index.get()
        fits = f.binary("icmp sle", f.binary("add", i, 32), COUNT)
        f.leave_unless(fits, done)
        word = f.cast(f.load(f.element("%w", bit, i), u32), i64)
        reach = f.binary("add", f.binary("add", written.get(), f.call("llvm.ctpop", word, word)), lanes)
        f.leave_unless(f.binary("icmp sle", reach, EXTRA), done)
        for offset in range(0, 32, lanes):
            mask = f.binary("and", f.binary("lshr", word, offset), (1 << lanes) - 1)
            f.store(several(f.binary("add", i, offset), mask), "%out", written.get())
            written.set(f.binary("add", written.get(), f.call("llvm.ctpop", mask, mask)))
        index.set(f.binary("add", i, 32))
    # The mask is read in whole words. Its bits past n come after the last element wanted.
    start = f.binary("and", index.get(), -64)
    base = Variable(f, start)
    with f.when(f.binary("icmp slt", written.get(), EXTRA)):
        unseen = f.binary("shl", literal(i64, -1), f.binary("sub", index.get(), start))
        rest = Variable(f, f.binary("and", f.load(f.element("%w", bit, start), i64), unseen))
        with f.steps(written, EXTRA, 1) as place:
            with f.forever() as found:
                f.leave_unless(f.binary("icmp eq", rest.get(), 0), found)
                base.set(f.binary("add", base.get(), 64))
                rest.set(f.load(f.element("%w", bit, base.get()), i64))
            bits = rest.get()
            f.store(
                one(f.binary("add", base.get(), f.call("llvm.cttz", bits, bits, literal(bit, 1)))),
                "%out",
                place,
            )
            rest.set(f.binary("and", bits, f.binary("sub", bits, 1)))
    return f.finish()


def compress(module: Module, kind: Type) -> str:
    """The elements of `x` where the bits `w` are set, of which there are `extra`."""
    f = module.function()
    if is_wide(module):
        with f.when(f.extra * _VERY_SPARSE >= f.n):
            written = f.counter()
            for span in spans(f, f.n, lanes_of(module, kind)):
                mask = span.load("%w", bit) & span.present()
                count = ones(f, mask)
                place = f.element("%out", kind, written.get())
                chosen, fits = (
                    compacted(f, span.load("%x", kind), mask),
                    written.get() <= f.extra - span.lanes,
                )
                with f.when(fits):
                    f.store(chosen, place)
                with f.when(~fits):
                    store_some(f, chosen, place, count)
                written.set(written.get() + count)
            f.returns(literal(i64, 0))
    # LLVM's own compress is slow without AVX-512, so a table gives the permutation.
    lanes = min(8, lanes_of(module, kind) if kind.bits >= 32 else 128 // kind.bits)

    def several(i: Value, mask: Value) -> Value:
        return chosen_first(f, f.load("%x", kind, i, lanes), mask)

    return _masked_loop(f, lanes, several, lambda i: f.load("%x", kind, i))


def compress_bits(module: Module) -> str:
    """As `compress`. There is none without BMI2."""
    if module.vector_bytes < 32:
        return ""
    f = module.function()
    writer = BitWriter(f, "%out", (f.extra + 63) >> 6)
    index = f.counter()
    for is_last in False, True:
        with f.steps(index, (f.n + 63 * is_last) >> 6, 1) as i:
            mask = f.load("%w", u64, i) & low_bits(f, f.n & 63) if is_last else f.load("%w", u64, i)
            writer.add(intrinsic(f, "x86.bmi.pext.64", mask, f.load("%x", u64, i), mask), ones(f, mask))
    writer.close()
    return f.finish()


def indices(module: Module, kind: Type) -> str:
    """The positions of the `extra` set bits of `w`, counted from the integer at `x`."""
    f = module.function()
    origin = f.cast(f.load("%x", u64), i64)

    def one(i: Value) -> Value:
        return f.cast(f.binary("add", origin, i), kind)

    if is_wide(module):
        written, lanes = f.counter(), lanes_of(module, kind)
        for span in spans(f, f.n, 64):
            mask = span.load("%w", bit) & span.present()
            count, found = ones(f, mask), compacted(f, vector(u8, range(64)), mask)
            for whole in True, False:
                fits = written.get() <= f.extra - 64
                with f.when(fits if whole else ~fits), f.forever() as done:
                    for start in range(0, 64, lanes):
                        chosen = f.cast(f.shuffle(found, found, range(start, start + lanes)), kind)
                        place = f.element("%out", kind, written.get() + start)
                        if whole:
                            f.store(chosen + one(span.index), place)
                        else:
                            store_some(f, chosen + one(span.index), place, count - start)
                        # Half full is too common to branch on.
                        f.leave_unless(count > (start + lanes) * (start + lanes != 32), done)
            written.set(written.get() + count)
        return f.finish()

    def several(i: Value, mask: Value) -> Value:
        offsets = f.cast(set_positions(f, mask, 8, 1), kind)
        return f.binary("fadd" if kind.floating else "add", f.broadcast(one(i), 8), offsets)

    return _masked_loop(f, 8, several, one)


def expand(module: Module, kind: Type) -> str:
    """Write each `x[i]` as many times as the i32 `w[i]`, in room for `extra`. Returns how many."""
    f = module.function()
    lanes, written = min(lanes_of(module, kind), 16, 256 // kind.bits), f.counter()
    with f.steps(f.counter(), f.n, 1) as i:
        value, start = f.broadcast(f.load("%x", kind, i), lanes), written.get()
        end = start + f.cast(f.load("%w", i32, i), i64)
        with f.forever() as done:
            with f.when(end > f.extra - lanes):
                with f.steps(written, end, 1) as place:
                    f.store(f.lane(value, 0), "%out", place)
                f.leave_unless(literal(bit, 0), done)
            f.store(value, "%out", written.get())
            written.set(written.get() + lanes)
            f.leave_unless(written.get() < end, done)
        written.set(end)
    return f.finish(written.get())


def stretch(module: Module, kind: Type) -> str:
    """Write each of `n` elements `extra` times. It fails if that is more than a vector."""
    f = module.function()
    lanes, read = lanes_of(module, kind), f.counter()
    with f.when(f.extra > lanes):
        f.returns(literal(i64, 1))
    if is_wide(module) or kind is u8:
        held = lanes if is_wide(module) else 16
        times = f.cast(f.extra, u32)
        inverse, group = (
            reciprocal(f, times),
            f.binary("udiv", literal(u32, held), times),
        )
        order, step = f.cast(vector(u32, range(held)) * inverse >> 16, kind), f.cast(group, i64)
        with f.forever() as done:
            i = read.get()
            f.leave_unless((step > 0) & (i < f.n if is_wide(module) else i <= f.n - held), done)
            place = f.element("%out", kind, i * f.extra)
            with f.when(i <= f.n - held):
                f.store(permuted(f, [f.load("%x", kind, i, held)], order), place)
            with f.when(i > f.n - held):
                values = load_some(f, f.element("%x", kind, i), kind, held, f.n - i)
                store_some(f, permuted(f, [values], order), place, (f.n - i) * f.extra)
            read.set(i + step)
    with f.steps(read, f.n, 1) as i:
        place = f.element("%out", kind, i * f.extra)
        store_some(f, f.broadcast(f.load("%x", kind, i), lanes), place, (f.n - i) * f.extra)
    return f.finish()


def blend(module: Module, kind: Type) -> str:
    """Copy `x`, with new values where some bits are set. `w` holds the addresses of the bits and the values.

    The values are taken in turn if `extra` is 1, and the first always if it is 0.
    """
    f = module.function()
    bits, values = (f.emit(f"inttoptr {address} to ptr") for address in parameters(f, 2))
    with f.when(f.extra.eq(0)):
        value = f.load(values, kind)
        for span in spans(f, f.n, max(8, lanes_of(module, kind))):
            new = f.broadcast(value, span.lanes)
            span.store(choose(f, span.load(bits, bit), new, span.load("%x", kind)), "%out")
        f.returns(literal(i64, 0))
    taken = f.counter()
    for span in spans(f, f.n, lanes_of(module, kind) if is_wide(module) else 8):
        mask, old = span.load(bits, bit) & span.present(), span.load("%x", kind)
        if is_wide(module):
            new = load_some(f, f.element(values, kind, taken.get()), kind, span.lanes, ones(f, mask))
            span.store(intrinsic(f, "x86.avx512.mask.expand", old, new, old, mask), "%out")
            taken.set(taken.get() + ones(f, mask))
            continue
        span.store(old, "%out")
        rest = Variable(f, as_word(f, mask))
        with f.forever() as done:
            f.leave_unless(rest.get().ne(0), done)
            f.store(f.load(values, kind, taken.get()), "%out", span.index + first_set(f, rest.get()))
            rest.set(rest.get() & rest.get() - 1)
            taken.set(taken.get() + 1)
    return f.finish()


def _row_loops(f: Function, places: Callable[[Value], tuple[Value, Value]]) -> str:
    """Copy `n` rows of `extra` bytes. Two moves of one size, which may overlap, cover a short row."""
    for size in 1, 2, 4, 8, 16, 32, 64, 0:
        with f.when(f.extra <= 2 * size - (size == 1) if size else literal(bit, 1)):
            with f.steps(f.counter(), f.n, 1) as row:
                into, out_of = places(row)
                for offset in [literal(i64, 0), f.extra - size][:size]:
                    f.store(f.load("%x", u8, out_of + offset, size), "%out", into + offset)
                if not size:
                    copy_bytes(f, f.element("%out", u8, into), f.element("%x", u8, out_of), f.extra)
            f.returns(literal(i64, 0))
    return f.finish()


def copy_rows(module: Module) -> str:
    """`w` holds the bytes from one row to the next, in `out` and in `x`."""
    f = module.function()
    into, out_of = parameters(f, 2)
    return _row_loops(f, lambda row: (row * into, row * out_of))


def gather_rows(module: Module) -> str:
    """`w` holds each row's index, as an i32 that is in bounds."""
    f = module.function()
    return _row_loops(f, lambda row: (row * f.extra, f.cast(f.load("%w", i32, row), i64) * f.extra))


def _group_loops(f: Function, lanes: int, rearrange: Callable[[Value], Value]) -> str:
    into, out_of = parameters(f, 2)
    written, read = f.counter(), f.counter()
    for whole in True, False:
        with f.forever() as done:
            i, j = written.get(), read.get()
            f.leave_unless((i <= f.n - lanes) & (j <= f.extra - lanes) if whole else i < f.n, done)
            source = Span(f, j, lanes, None if whole else f.extra - j).load("%x", u8)
            Span(f, i, lanes, None if whole else f.n - i).store(rearrange(source), "%out")
            written.set(i + into)
            read.set(j + out_of)
    return f.finish()


def permute_bytes(module: Module) -> str:
    """Rearrange each group of bytes of `x`, which has `extra` in all, to give `n` bytes.

    `w` is a `Permutation` of `rasher.runtime.permutations`. With `n` zero, it returns the largest size of a
    group.
    """
    f = module.function()
    lanes = 64 if is_wide(module) else 16
    with f.when(f.n.eq(0)):
        f.returns(literal(i64, lanes))
    order = f.load("%w", i8, literal(i64, 40), lanes)
    padding = f.reinterpret(f.broadcast(parameters(f, 3)[2], lanes // 8), u8, lanes)
    return _group_loops(
        f, lanes, lambda source: choose(f, order < 0, padding, permuted(f, [source], f.cast(order, u8)))
    )


def permute_bits(module: Module) -> str:
    """As `permute_bytes`, with padding of zeros. Each bit of a byte has a permutation of its own."""
    f = module.function()
    lanes = 64 if is_wide(module) else 16
    count, step = parameters(f, 5)[3:]
    places = f.load("%w", u8, literal(i64, 40), lanes)
    powers = vector(u8, [1 << lane % 8 for lane in range(lanes)])
    # For each byte's first bit: its place in its row, and where that row starts in `x`, in bytes and bits.
    bits = vector(u32, range(0, 8 * lanes, 8))
    rows = f.cast(bits * reciprocal(f, f.cast(count, u32)) >> 16, u16)
    starts = rows * f.cast(step, u16)
    column = f.cast(f.cast(bits, u16) - rows * f.cast(count, u16), u8)
    byte, offset = f.cast(starts >> 3, u8), f.cast(starts, u8) & 7
    sources = []
    for _ in range(8):
        place = permuted(f, [places], column)
        mask = permuted(f, [powers], offset + place & 7)
        sources.append((byte + (offset + place >> 3), choose(f, place > 127, literal(u8, 0, lanes), mask)))
        wraps = (column + 1).eq(f.cast(count, u8))
        column = choose(f, wraps, literal(u8, 0, lanes), column + 1)
        byte = choose(f, wraps, byte + f.cast(step >> 3, u8), byte)
        offset = choose(f, wraps, offset + f.cast(step & 7, u8), offset)

    def rearrange(source: Value) -> Value:
        result = literal(u8, 0, lanes)
        for position, (order, mask) in enumerate(sources):
            is_set = (permuted(f, [source], order) & mask).ne(0)
            result = choose(f, is_set, f.binary("or", result, 1 << position), result)
        return result

    return _group_loops(f, lanes, rearrange)


def either(module: Module, kind: Type) -> str:
    """`out[i] = w[x[i]]`, where `x` is bits."""
    f = module.function()
    no, yes = (f.load("%w", kind, literal(i64, index)) for index in range(2))
    for span in spans(f, f.n, max(8, lanes_of(module, kind))):
        span.store(
            choose(f, span.load("%x", bit), f.broadcast(yes, span.lanes), f.broadcast(no, span.lanes)), "%out"
        )
    return f.finish()


def transpose(module: Module, kind: Type) -> str:
    """Transpose `n` rows of `extra` columns, or fail if they hold no whole tile. `w` is as in `copy_rows`."""
    f = module.function()
    into, out_of = parameters(f, 2)
    side, size = min(16, lanes_of(module, kind)), kind.bits // 8
    with f.when((f.n < side) | (f.extra < side)):
        f.returns(literal(i64, 1))
    with (
        f.steps(f.counter(), f.extra + (side - 1), side) as across,
        f.steps(f.counter(), f.n + (side - 1), side) as down,
    ):
        row, column = least(f, down, f.n - side), least(f, across, f.extra - side)
        tile = [
            f.load(f.element("%x", u8, (row + line) * out_of + column * size), kind, lanes=side)
            for line in range(side)
        ]
        with f.when(into + out_of > _FAR):
            for line in range(side):
                prefetch(f, f.element("%x", u8, (row + line) * out_of + column * size + 128))
                prefetch(f, f.element("%out", u8, (column + side + line) * into + row * size))
        for span in (1 << level for level in range(side.bit_length() - 1)):
            # Exchange one bit of the row number with that bit of the column number.
            low = [lane - span + side if lane & span else lane for lane in range(side)]
            high = [lane + side if lane & span else lane + span for lane in range(side)]
            tile = [
                f.shuffle(tile[line & ~span], tile[line | span], high if line & span else low)
                for line in range(side)
            ]
        for line in range(side):
            f.store(tile[line], f.element("%out", u8, (column + line) * into + row * size))
    return f.finish()


def families(module: Module) -> dict[str, list[str]]:
    found = {
        shape.__name__: by_width(partial(shape, module))
        for shape in (fill, compress, expand, stretch, blend, either, transpose)
    }
    found["compress"][0] = compress_bits(module)
    found["reverse"] = by_width(partial(reverse, module), bits=True)
    for numbering in count_up, indices:
        found[numbering.__name__] = ["", *(numbering(module, kind) for kind in NUMBERS)]
    # By the kind of the indices. Unsigned bytes stand in the place of BIT, and unsigned pairs in that of F64.
    for selection in gather, look_up:
        found[selection.__name__] = [
            kernel
            for index_kind in (u8, *INTEGERS, u16)[: 5 if selection is gather else 4]
            for kernel in by_width(partial(selection, module, index_kind=index_kind), bits=True)
        ]
    for single in copy_rows, gather_rows, permute_bytes, permute_bits:
        found[single.__name__] = [single(module)]
    return found
