"""The kernels of every GPU. Each declares its parameters in the order in which `simt.device` passes them."""

from collections.abc import Callable
from functools import reduce

from rasher.gpu.formula import FOLDS, Formula, convert_saturating, fma, greatest, identity, is_nan, least
from rasher.gpu.quantised import Format
from rasher.gpu.simt.source import THREADS, Source, from_half
from rasher.kernels.expression import Expr, Type, call, constant, f32, i32, select, u32

# Reads that a thread starts before it uses the first, to cover the memory's latency.
UNROLL = 4
# The most consecutive elements that one thread packs. More would spread a warp's reads too widely.
MAX_PACKED_RUN = 8
# The rows of a quantised matrix that share a thread's reads of the vector.
MATVEC_ROWS = 4
# A group's square of a matrix product, the side of a thread's square, and the depth of one step.
TILE, PATCH, DEPTH = 64, 4, 16
# Up to this many bins are counted in shared memory first.
SHARED_BINS = 2048


def get_scan_run(dtype: Type) -> int:
    """A thread's share of a scan: the most that fits WebGPU's 16 KiB of shared memory.

    An odd number keeps neighbours in different banks.
    """
    return (16 << 10) * 8 // (THREADS * max(32, dtype.bits)) - 1


def get_packed_run(dtype: Type) -> int:
    return min(32 // dtype.bits, MAX_PACKED_RUN)


class Team:
    """Neighbouring threads, a power of two of them, that work on one item. Spare teams repeat the last."""

    def __init__(self, k: Source) -> None:
        self.k, items, self.levels = k, k.number(), k.number()
        self.size = k.size(1) << self.levels
        self.lane, self.item = k.thread & (self.size - 1), least(k.position >> self.levels, items - 1)
        self.needed = (k.position >> self.levels) < items
        self.leads = self.needed & self.lane.eq(0)

    def across(self, value: Expr, op: str) -> Expr:
        k, cells = self.k, self.k.shared(value.type, THREADS)
        cells[k.thread] = value
        k.barrier()
        for level in k.loop(0, self.levels):
            half = self.size >> (level + 1)
            with k.when(self.lane < half):
                cells[k.thread] = FOLDS[op](cells[k.thread], cells[k.thread + half])
            k.barrier()
        return cells[k.thread - self.lane]

    def fold(self, op: str, kind: Type, start: Expr, end: Expr, term: Callable[[Expr], Expr]) -> Expr:
        """Only the last iteration tests its indices against `end`."""
        k, neutral, stride = self.k, identity(op, kind), self.size * UNROLL
        total, tail = k.variable(neutral), k.variable(start + self.lane)
        for first in k.loop(tail.get(), end - (stride - self.size), stride):
            terms = [term(first + self.size * j) for j in range(UNROLL)]
            total.set(FOLDS[op](total.get(), reduce(FOLDS[op], terms)))
            tail.set(first + stride)
        with k.when(tail.get() < end):
            indices = [tail.get() + self.size * j for j in range(UNROLL - 1)]
            terms = [select(j < end, term(least(j, end - 1)), neutral) for j in indices]
            total.set(FOLDS[op](total.get(), reduce(FOLDS[op], terms)))
        return self.across(total.get(), op)


def map_chain(k: Source, formula: Formula) -> None:
    count, out, at = k.number(), k.array(formula.type, writable=True), k.chain(formula)
    places = [(k.group * UNROLL + j) * THREADS + k.thread for j in range(UNROLL)]
    for i, value in [(i, at(least(i, count - 1))) for i in places]:
        with k.when(i < count):
            out[i] = value


def map_packed(k: Source, formula: Formula) -> None:
    """For narrow results. Each thread packs a run, and runs shorter than a word meet in shared memory."""
    count, out, at, bits = k.number(), k.array(u32, writable=True), k.chain(formula), formula.type.bits
    run = get_packed_run(formula.type)
    first, packed, runs_per_word = k.position * run, k.zero(u32), 32 // (run * bits)
    for j in k.loop(0, run):
        element = at(least(first + j, count - 1)).to(u32) & (1 << bits) - 1
        packed.set(packed.get() | select(first + j < count, element, 0) << (j * bits).to(u32))
    if runs_per_word == 1:
        with k.when(first < count):
            out[k.position] = packed.get()
        return
    runs = k.shared(u32, THREADS)
    runs[k.thread] = packed.get()
    k.barrier()
    word_index = k.group * (THREADS // runs_per_word) + k.thread
    with k.when((k.thread < THREADS // runs_per_word) & (word_index * (32 // bits) < count)):
        parts = [runs[k.thread * runs_per_word + j] << j * run * bits for j in range(runs_per_word)]
        out[word_index] = reduce(Expr.__or__, parts)


def fold(k: Source, formula: Formula, op: str, is_contiguous: bool) -> None:
    """An item is one segment, of `span` elements, of one column of one matrix."""
    team, length, span, segments, inner = Team(k), k.number(), k.number(), k.number(), k.number()
    out, at = k.array(formula.type, writable=True), k.chain(formula)
    inner = k.size(1) if is_contiguous else inner
    first = team.item // inner % segments * span
    top = team.item // inner // segments * length * inner + team.item % inner
    total = team.fold(op, formula.type, first, least(first + span, length), lambda j: at(top + j * inner, j))
    with k.when(team.leads):
        out[team.item] = total


def softmax(k: Source, formula: Formula, run: int) -> None:
    """Each thread keeps `run` elements of its team's row in registers, so the row is read once."""
    team, length, kind = Team(k), k.number(), formula.type
    out, at, start = k.array(kind, writable=True), k.chain(formula), team.item * length
    row_length, team_size, lane = length.to(i32), team.size.to(i32), team.lane.to(i32)
    columns = [lane + team_size * j for j in range(run)]
    values = [at(start + least(column, row_length - 1).to(k.index_type)) for column in columns]
    # A NaN that this maximum ignores still reaches every result, through the sum.
    peak = team.across(reduce(greatest, values), "max")
    powers = [
        select(column < row_length, call("exp", value - peak), 0)
        for column, value in zip(columns, values, strict=True)
    ]
    scale = constant(kind, 1) / team.across(reduce(Expr.__add__, powers), "sum")
    k.value(scale)
    for column, power in zip(columns, powers, strict=True):
        with k.when(team.needed & (column < row_length)):
            out[start + column.to(k.index_type)] = power * scale


def scan(k: Source, formula: Formula, op: str) -> None:
    """Each group after the first starts from its own offset."""
    count, inclusive, kind, combine = k.number(), k.number(), formula.type, FOLDS[op]
    out, offsets, at = k.array(kind, writable=True), k.array(kind), k.chain(formula)
    run = get_scan_run(kind)
    cells, totals, neutral = k.shared(kind, THREADS * run), k.shared(kind, THREADS), identity(op, kind)
    first, spread = k.group * (THREADS * run), [k.thread + j * THREADS for j in range(run)]
    for j in spread:
        cells[j] = at(least(first + j, count - 1))
    k.barrier()
    own = [cells[k.thread * run + j] for j in range(run)]
    totals[k.thread] = reduce(combine, own)

    def behind(distance: Expr) -> Expr:
        k.barrier()
        return select(k.thread >= distance, totals[greatest(k.thread - distance, 0)], neutral)

    for level in k.loop(0, THREADS.bit_length() - 1):
        earlier = behind(k.size(1) << level)
        k.barrier()
        totals[k.thread] = combine(earlier, totals[k.thread])
    running, offset = behind(k.size(1)), select(k.group > 0, offsets[k.group], neutral)
    for place, value in enumerate(own):
        before, running = running, combine(running, value)
        cells[k.thread * run + place] = combine(offset, select(inclusive > 0, running, before))
    k.barrier()
    for j in spread:
        with k.when(first + j < count):
            out[first + j] = cells[j]


def merge(k: Source, kind: Type) -> None:
    """Merge each row's sorted runs in pairs. A thread finds where its `each` results start, by bisection."""
    threads, length, levels, each = k.number(), k.number(), k.number(), k.number()
    out, source = k.array(kind, writable=True), k.array(kind)

    def before(a: Expr, b: Expr) -> Expr:
        return (a < b) | (is_nan(b) & ~is_nan(a)) if kind.floating else a < b

    with k.when(k.position < threads):
        width, shares = k.size(1) << levels, (length + each - 1) // each
        row, place = k.position // shares * length, k.position % shares * each
        done = place & (width * 2 - 1)
        start = row + place - done
        middle, end = least(start + width, row + length), least(start + width * 2, row + length)
        low, high = k.variable(greatest(done - (end - middle), 0)), k.variable(least(done, middle - start))
        for _ in k.loop(0, levels + 1):
            with k.when(low.get() < high.get()):
                guess = (low.get() + high.get()) >> 1
                fewer = before(source[middle + done - 1 - guess], source[start + guess])
                high.set(select(fewer, guess, high.get()))
                low.set(select(fewer, low.get(), guess + 1))
        left = k.variable(start + low.get())
        for i in k.loop(start + done, least(start + done + each, end)):
            a = left.get()
            b = middle + (i - a)
            x, y = source[least(a, middle - 1)], source[least(b, end - 1)]
            right = (b < end) & ((a >= middle) | before(y, x))
            out[i] = select(right, y, x)
            left.set(select(right, a, a + 1))


def histogram(k: Source, formula: Formula, few: bool) -> None:
    count, span, bins, kind = k.number(), k.number(), k.number(), formula.type
    real = kind if kind.floating else f32
    origin, scale = k.number(real), k.number(real)
    counts, edges, at = k.array(u32, writable=True, atomic=True), k.array(kind), k.chain(formula)
    tally, low, high = (
        k.shared(u32, SHARED_BINS, atomic=True) if few else counts,
        edges[k.size(0)],
        edges[bins],
    )
    if few:
        for j in k.loop(k.thread, bins, THREADS):
            tally[j] = constant(u32, 0)
        k.barrier()
    for i in k.loop(k.group * span + k.thread, least(k.group * span + span, count), THREADS):
        x = at(i)
        with k.when((x >= low) & (x <= high)):
            estimate = convert_saturating((x.to(real) - origin) * scale, i32).to(k.index_type)
            guess = least(greatest(estimate, 0), bins - 1)
            tally.add(k.bin_of(x, guess, edges, bins), constant(u32, 1))
    if few:
        k.barrier()
        for j in k.loop(k.thread, bins, THREADS):
            counts.add(j, tally[j])


def matmul(k: Source, left: Formula, right: Formula) -> None:
    rows, depth, columns, kind, side = k.number(), k.number(), k.number(), left.type, TILE // PATCH
    out, left_at, right_at = k.array(kind, writable=True), k.chain(left), k.chain(right)
    # The spare column keeps the threads that fill a column in different banks.
    lefts, rights = k.shared(kind, DEPTH * (TILE + 1)), k.shared(kind, DEPTH * TILE)
    tiles = (columns + (TILE - 1)) // TILE
    top, edge, y, x = k.group // tiles * TILE, k.group % tiles * TILE, k.thread // side, k.thread % side
    totals = {(i, j): k.zero(kind) for i in range(0, TILE, side) for j in range(0, TILE, side)}
    for start in k.loop(0, depth, DEPTH):
        for cell in (k.thread + n for n in range(0, TILE * DEPTH, THREADS)):
            row, step = cell // DEPTH, start + cell % DEPTH
            value = left_at(least(top + row, rows - 1) * depth + least(step, depth - 1))
            lefts[cell % DEPTH * (TILE + 1) + row] = select(step < depth, value, 0)
            step = start + cell // TILE
            value = right_at(least(step, depth - 1) * columns + least(edge + cell % TILE, columns - 1))
            rights[cell] = select(step < depth, value, 0)
        k.barrier()
        for step in k.loop(0, DEPTH):
            downs = {i: lefts[step * (TILE + 1) + y + i] for i in range(0, TILE, side)}
            acrosses = {j: rights[step * TILE + x + j] for j in range(0, TILE, side)}
            for (i, j), total in totals.items():
                total.set(fma(downs[i], acrosses[j], total.get()))
        k.barrier()
    for (i, j), total in totals.items():
        with k.when((top + y + i < rows) & (edge + x + j < columns)):
            out[(top + y + i) * columns + edge + x + j] = total.get()


def quantised_matvec(k: Source, layout: Format) -> None:
    """An item is MATVEC_ROWS rows, and a thread takes the same group of weights from each.

    The vector comes transposed, so that neighbours read together.
    """
    team, row_count, groups = Team(k), k.number(), k.number()
    out, matrix, vector = k.array(f32, writable=True), k.array(u32), k.array(f32)
    rows = [team.item * MATVEC_ROWS + j for j in range(MATVEC_ROWS)]
    totals = [k.zero(f32) for _ in rows]
    for number in k.loop(team.lane, groups, team.size):
        inputs = [vector[groups * j + number] for j in range(layout.weights // layout.groups)]
        input_sum, group = reduce(Expr.__add__, inputs), number.to(u32) % layout.groups
        for row, total in zip(rows, totals, strict=True):
            block_index = (least(row, row_count - 1) * groups + number) >> layout.groups.bit_length() - 1
            block = block_index * layout.block_bytes
            first_word, misalignment = block >> 2, (block & 3).to(u32)

            def tail(offset: Expr) -> Expr:
                """The bytes from an offset in the block to the end of their word."""
                if layout.block_bytes % 4:
                    offset = offset + misalignment
                return matrix[first_word + (offset >> 2).to(k.index_type)] >> (offset & 3) * 8

            def word(offset: Expr) -> Expr:
                if layout.block_bytes % 4:
                    return (tail(offset) & 0xFFFF) | tail(offset + 2) << 16
                return tail(offset)

            products = constant(f32, 0)
            for j in range(0, len(inputs), 4):
                codes = layout.codes(lambda offset: word(offset + j), group)
                for byte in range(4):
                    products = fma(k.byte_to_float(codes, byte), inputs[j + byte], products)
            scale, offset = layout.factors(
                lambda base, index: tail(index + base) & 255,
                lambda base: from_half(tail(constant(u32, base))),
                group,
            )
            total.set(total.get() + (scale * products - offset * input_sum))
    for row, total in zip(rows, totals, strict=True):
        result = team.across(total.get(), "sum")
        with k.when(team.leads & (row < row_count)):
            out[row] = result


def conv2d(k: Source, formula: Formula) -> None:
    count, width, tall, wide, kind = k.number(), k.number(), k.number(), k.number(), formula.type
    out, weights, at = k.array(kind, writable=True), k.array(kind), k.chain(formula)
    with k.when(k.position < count):
        corner, total = k.position + k.position // (width - wide + 1) * (wide - 1), k.zero(kind)
        for i in k.loop(0, tall):
            for j in k.loop(0, wide):
                total.set(fma(at(corner + i * width + j), weights[i * wide + j], total.get()))
        out[k.position] = total.get()


def blur(k: Source, first: bool) -> None:
    """Along one axis. The first pass goes from pixels to four planes of f32, and the second back."""
    count, length, stride, taps = k.number(), k.number(), k.number(), k.number()
    out, source, weights = (
        k.array(f32 if first else u32, writable=True),
        k.array(u32 if first else f32),
        k.array(f32),
    )
    with k.when(k.position < count):
        place, totals = k.position // stride % length, [k.zero(f32) for _ in range(4)]
        for tap in k.loop(0, taps):
            i = k.position + (least(greatest(place + tap - (taps >> 1), 0), length - 1) - place) * stride
            for channel, total in enumerate(totals):
                value = ((source[i] >> 8 * channel) & 255).to(f32) if first else source[count * channel + i]
                total.set(fma(value, weights[tap], total.get()))
        if first:
            for channel, total in enumerate(totals):
                out[count * channel + k.position] = total.get()
        else:
            channels = [(total.get() + 0.5).to(u32) << 8 * channel for channel, total in enumerate(totals)]
            out[k.position] = reduce(Expr.__or__, channels)
