"""The CPU's kernels. Each call does one part: `each` of the `count` items that the work is divided into."""

from rasher.gpu.cpu.render import Kernel
from rasher.gpu.formula import FOLDS, Formula, fma, greatest, identity, least
from rasher.gpu.quantised import Format
from rasher.kernels.expression import Expr, call, constant, f16, f32, i32, i64, select, u8, u32


def map_chain(k: Kernel, formula: Formula) -> None:
    start, end = k.share(k.number(), k.number())
    out, at = k.array(formula.type), k.chain(formula)
    for i in k.sweep(start, end, formula.type, 2):
        out[i] = k.spread(at(i))


def fold_rows(k: Kernel, formula: Formula, op: str) -> None:
    """An item is one segment, of `span` elements, of one row."""
    start, end = k.share(k.number(), k.number())
    length, span, segments = k.number(), k.number(), k.number()
    out, at = k.array(formula.type), k.chain(formula)
    for item in k.loop(start, end):
        row, first = item // segments * length, item % segments * span
        last = least(first + span, length)
        out[item] = k.fold(FOLDS[op], identity(op, formula.type), first, last, lambda j: at(row + j, j))


def fold_columns(k: Kernel, formula: Formula, op: str) -> None:
    """An item is one segment, of `span` rows, of one matrix."""
    start, end = k.share(k.number(), k.number())
    length, span, segments, inner = k.number(), k.number(), k.number(), k.number()
    kind = formula.type
    out, at = k.array(kind), k.chain(formula)
    for item in k.loop(start, end):
        totals, first = out.at(item * inner), item % segments * span
        top = item // segments * length
        for j in k.sweep(0, inner, kind, 1):
            totals[j] = k.spread(identity(op, kind))
        for row in k.loop(top + first, top + least(first + span, length)):
            for j in k.sweep(0, inner, kind, 4, 1):
                totals[j] = FOLDS[op](totals.run(j), at(row * inner + j))


def scan(k: Kernel, formula: Formula, op: str, inclusive: bool) -> None:
    """Each part after the first starts from its own offset."""
    start, end = k.share(k.number(), k.number())
    kind, combine, neutral = formula.type, FOLDS[op], identity(op, formula.type)
    out, offsets, at = k.array(kind), k.array(kind), k.chain(formula)
    # The offset is added last, so that small terms are not lost against a large total.
    offset, last = select(k.part > 0, offsets[k.part], neutral), neutral
    for index in k.stages(start, kind, 1):
        carry, lanes = k.variable(last), k.lanes
        for i in k.steps(index, end, lanes):
            sums = k.spread(at(i))
            for span in (1 << level for level in range(lanes.bit_length() - 1)):
                order = [j // span * span - 1 if j & span else lanes for j in range(lanes)]
                sums = combine(sums, k.shuffle(sums, order, neutral))
            earlier = k.shuffle(sums, [lanes, *range(lanes - 1)], neutral) if lanes > 1 else neutral
            out[i] = combine(offset, combine(carry.get(), sums if inclusive else earlier))
            carry.set(combine(carry.get(), k.lane(sums, lanes - 1)))
        last = k.lane(carry.get(), 0)


def softmax(k: Kernel, formula: Formula, span: int) -> None:
    start, end = k.share(k.number(), k.number())
    length, kind = k.number(), formula.type
    out, at = k.array(kind), k.chain(formula)
    for row in k.loop(start, end):
        first, last = row * length, row * length + length
        # A NaN reaches every result through the sum.
        peak = k.fold(greatest, identity("max", kind), first, last, at)

        def term(i: Expr) -> Expr:
            out[i] = power = k.spread(call("exp", at(i) - peak))
            return power

        total = k.zero(kind)
        for segment in k.loop(0, (length + (span - 1)) // span):
            low = first + segment * span
            total.set(
                total.get() + k.fold(FOLDS["sum"], identity("sum", kind), low, least(low + span, last), term)
            )
        scale = constant(kind, 1) / total.get()
        for i in k.sweep(first, last, kind, 2):
            out[i] = out.run(i) * scale


def take(k: Kernel, source: Formula, indices: Formula) -> None:
    start, end = k.share(k.number(), k.number())
    length, out, at, index_at = k.number(), k.array(source.type), k.chain(source), k.chain(indices)
    for i in k.loop(start, end):
        index = index_at(i).to(i64)
        index += (index >> 63) & length
        with k.when((index < 0) | (index >= length)):
            k.give_up()
        out[i] = at(index)


def histogram(k: Kernel, formula: Formula) -> None:
    """Each part has a row of counts, with one more for what is out of range.

    As in NumPy, a bin is guessed by arithmetic, and then put right against its edges.
    """
    start, end = k.share(k.number(), k.number())
    kind, bins = formula.type, k.number()
    counts, edges, at = k.array(i64).at(k.part * (bins + 1)), k.array(kind), k.chain(formula)
    low, high = edges[k.size(0)], edges[bins]
    scale, last = bins.to(kind) / (high * 0.5 - low * 0.5), bins.to(i32) - 1
    # Rounding, here or in the edges, cannot move a value by more than this share of a bin.
    doubt = (greatest(low.apply("abs"), high.apply("abs")) * scale + bins.to(kind)) * 2.0 ** (
        -21 if kind is f32 else -50
    )
    for i in k.sweep(start, end, kind, 1):
        x = k.spread(at(i))
        place, inside = (x * 0.5 - low * 0.5) * scale, (x >= low) & (x <= high)
        values, found = k.local(kind, k.lanes), k.local(i32, k.lanes)
        found[k.size(0)] = select(inside, least(greatest(place.to(i32), 0), last), last + 1)
        with k.when(inside & ~((place - place.apply("rint")).apply("abs") > doubt)):
            values[k.size(0)] = x
            with k.one_lane() as lanes:
                for lane in k.loop(0, lanes):
                    with k.when(found[lane] <= last):
                        found[lane] = k.bin_of(values[lane], found[lane].to(i64), edges, bins).to(i32)
        for j in range(k.lanes):
            number = found[k.size(j)].to(i64)
            counts[number] = counts[number] + 1


def conv2d(k: Kernel, formula: Formula) -> None:
    start, end = k.share(k.number(), k.number())
    width, tall, wide, kind = k.number(), k.number(), k.number(), formula.type
    out, weights, at = k.array(kind), k.array(kind), k.chain(formula)
    columns = width - wide + 1
    for row in k.loop(start, end):
        for column in k.sweep(0, columns, kind, 8, 2, 1):
            total = k.zero(kind)
            for i in k.loop(0, tall):
                for j in k.loop(0, wide):
                    total.set(fma(at((row + i) * width + column + j), weights[i * wide + j], total.get()))
            out[row * columns + column] = total.get()


def blur(k: Kernel) -> None:
    """Each row is blurred downwards into its part's line, which is padded with its ends, and then across."""
    height = k.number()
    start, end = k.share(height, k.number())
    width, tall, wide = k.number() * 4, k.number(), k.number()
    out, image, down, across = k.array(u8), k.array(u8), k.array(f32), k.array(f32)
    margin = (wide >> 1) * 4
    line = k.array(f32).at(k.part * (width + margin * 2))
    for row in k.loop(start, end):
        for column in k.sweep(0, width, f32, 8, 1):
            total = k.zero(f32)
            for i in k.loop(0, tall):
                source = least(greatest(row + i - (tall >> 1), 0), height - 1)
                total.set(fma(image.run(source * width + column).to(f32), down[i], total.get()))
            line[margin + column] = total.get()
        for j in k.loop(0, wide >> 1):
            line[j * 4] = line.run(margin, 4)
            line[margin + width + j * 4] = line.run(margin + width - 4, 4)
        for column in k.sweep(0, width, f32, 8, 1):
            total = k.variable(constant(f32, 0.5))
            for j in k.loop(0, wide):
                total.set(fma(line.run(column + j * 4), across[j], total.get()))
            out[row * width + column] = total.get().to(u8)


def quantised_matvec(k: Kernel, layout: Format) -> None:
    """`sums` holds the vector's sum over each group, by which the offsets leave the inner loop."""
    start, end = k.share(k.number(), k.number())
    blocks, out, matrix, vector, sums = k.number(), k.array(f32), k.array(u8), k.array(f32), k.array(f32)
    lanes, group_size = k.level.vector_bytes // 4, layout.weights // layout.groups
    scales = k.local(f32, layout.groups)
    for row in k.loop(start, end):
        k.lanes = lanes
        totals = [k.zero(f32) for _ in range(4)]
        k.lanes = layout.groups
        offsets = k.zero(f32)
        for number in k.loop(0, blocks):
            block = matrix.at((row * blocks + number) * layout.block_bytes)
            scales[k.size(0)], offset = layout.factors(
                lambda base, index: k.each_lane(index, lambda j: k.lane(block.run(k.size(base), 16), j)).to(
                    u32
                ),
                lambda base: block.at(k.size(base), f16)[k.size(0)],
                k.positions(constant(u32, 0)),
            )
            offsets.set(fma(offset, sums.run(number * layout.groups), offsets.get()))
            for group in range(layout.groups):
                partial = None
                for j in range(0, group_size, lanes):
                    codes = layout.codes(
                        lambda at: block.run(at.to(i64) + j, lanes).to(u32), constant(u32, group)
                    )
                    x = vector.run(number * layout.weights + (group * group_size + j), lanes)
                    weights = codes.to(i32).to(f32)
                    partial = fma(weights, x, partial) if partial else weights * x
                assert partial
                total = totals[group % len(totals)]
                total.set(fma(partial, scales[k.size(group)], total.get()))
        a, b, c, d = (total.get() for total in totals)
        out[row] = k.across((a + b) + (c + d), Expr.__add__) - k.across(offsets.get(), Expr.__add__)
