"""The steps of a vector quicksort, on keys that are signed integers, and other kernels about order."""

from collections.abc import Callable, Iterator, Sequence

from rasher.kernels.expression import STORED, Type, bit, f64, i32, i64
from rasher.kernels.llvm import Function, Module, Value, Variable, literal, vector
from rasher.kernels.operations import NUMBERS
from rasher.kernels.vectors import (
    Span,
    as_word,
    choose,
    chosen_first,
    compacted,
    first_lanes,
    greatest,
    is_wide,
    lanes_of,
    least,
    load_some,
    ones,
    parameters,
    reduced,
    spans,
    store_some,
)

_KEYS = (i32, i64)
# The least of the NaNs that are positive, which all NaNs become.
_NAN_BITS = 0x7FF8 << 48


class _Network:
    """A bitonic sort of some vectors. `places` has the place in the order that each lane stands for.

    A step compares whole vectors. Where its pairs lie otherwise, two vectors first exchange lanes.
    """

    def __init__(self, f: Function, vectors: list[Value]) -> None:
        self.f, self.lanes, self.size = f, vectors[0].lanes, len(vectors) * vectors[0].lanes
        # Near places meet most often, so they start in different vectors.
        self.vectors = [(value, [*range(row, self.size, len(vectors))]) for row, value in enumerate(vectors)]

    def _pairs(self, difference: int) -> Iterator[tuple[Value, Value, list[int]]]:
        """Each two vectors whose places differ by an exclusive or, and the places of both."""
        waiting = list(self.vectors)
        while waiting:
            first, places = waiting.pop(0)
            other = next(index for index, (_, more) in enumerate(waiting) if places[0] ^ difference in more)
            second, more = waiting.pop(other)
            yield first, second, places + more

    def _crosses(self, difference: int) -> bool:
        places = self.vectors[0][1]
        return places[0] ^ difference not in places

    def _deal(self, pairing: int, difference: int, compare: bool) -> None:
        """Deal each pair's lanes anew, so that places that differ by `difference` face each other."""
        dealt = []
        for first, second, places in self._pairs(pairing):
            low = [place for place in places if place < place ^ difference]
            high = [place ^ difference for place in low]
            a, b = (self.f.shuffle(first, second, [*map(places.index, side)]) for side in (low, high))
            if compare:
                a, b = self.f.call("llvm.smin", a, a, b), self.f.call("llvm.smax", a, a, b)
            dealt += [(a, low), (b, high)]
        self.vectors = dealt

    def sorted(self) -> list[Value]:
        bits = [1 << level for level in range(self.size.bit_length() - 1)]
        steps = [step for level, top in enumerate(bits) for step in [2 * top - 1, *bits[:level][::-1]]]
        for done, step in enumerate(steps):
            later = steps[done:] + bits[::-1]
            idle = max(filter(self._crosses, bits), key=later.index)
            self._deal(step if self._crosses(step) else idle, step, compare=True)
        for top in bits[::-1]:
            places = self.vectors[0][1]
            if top >= self.lanes and any((place ^ places[0]) & top for place in places):
                inner = next(place ^ places[0] for place in places if (place ^ places[0]) & top)
                self._deal(min(filter(self._crosses, bits)), inner & (2 * top - 1), compare=False)
        return [
            self.f.shuffle(value, value, [*map(places.index, sorted(places))])
            for value, places in sorted(self.vectors, key=lambda pair: pair[1][0])
        ]


def _network_shapes(module: Module, kind: Type) -> Sequence[tuple[int, int]]:
    """The vectors, and lanes in each, of networks that double in size."""
    lanes = lanes_of(module, kind)
    narrow = [(2, few) for few in (4, 8) if few < lanes]
    return narrow + [(count, lanes) for count in (2, 4, 8, 16) if count <= 8 or is_wide(module)]


def network(module: Module, kind: Type) -> str:
    """Sort each of `extra` rows of `n` keys. If they are too long, it returns the longest that it takes."""
    f = module.function()
    for count, lanes in _network_shapes(module, kind):
        with f.when(f.n <= count * lanes):
            starts = [literal(i64, start * lanes) for start in range(count)]
            # The first half is full, or else a smaller network would have run.
            full = 0 if (count, lanes) == _network_shapes(module, kind)[0] else count // 2
            parts = [
                Span(f, start, lanes, None if index < full else f.n - start)
                for index, start in enumerate(starts)
            ]
            with f.steps(f.counter(), f.extra, 1) as row:
                out, x = f.element("%out", kind, row * f.n), f.element("%x", kind, row * f.n)
                keys = [part.load(x, kind, (1 << (kind.bits - 1)) - 1) for part in parts]
                for part, value in zip(parts, _Network(f, keys).sorted(), strict=True):
                    part.store(value, out)
            f.returns(literal(i64, 0))
    return f.finish(literal(i64, count * lanes))


def partition(module: Module, kind: Type) -> str:
    """Write the keys below `extra` from `out` up, and the others from `w` down. Returns the first number."""
    f = module.function()
    lanes, pivot = lanes_of(module, kind), f.cast(f.extra, kind)
    low, high, index = f.counter(), f.counter(), f.counter()

    def advance(count: Value, total: Value | int) -> None:
        low.set(low.get() + count)
        high.set(high.get() + count - total)

    def deal_exactly(keys: Value, present: Value, total: Value | int) -> None:
        below = (keys < pivot) & present
        count = ones(f, below)
        store_some(f, compacted(f, keys, below), f.element("%out", kind, low.get()), count)
        advance(count, total)
        rest = compacted(f, keys, ~below)
        store_some(f, rest, f.element("%w", kind, high.get()), (count - total) * -1)

    odd = f.n & (lanes - 1)
    if is_wide(module):
        deal_exactly(load_some(f, "%x", kind, lanes, odd), first_lanes(f, odd, lanes), odd)
        index.set(odd)
    # A vector is written whole to both sides. The gap between is whole vectors, so no key is lost.
    for width, end in [(1, odd), (lanes, f.n)][is_wide(module) :]:
        with f.steps(index, end, width) as i:
            keys = f.load("%x", kind, i, width)
            below = keys < pivot
            if width > 8:
                rest = compacted(f, keys, ~below)
                keys = compacted(f, keys, below, f.shuffle(rest, rest, range(width)[::-1]))
            elif width > 1:
                keys = chosen_first(f, keys, as_word(f, below))
            f.store(keys, "%out", low.get())
            f.store(keys, "%w", high.get() - width)
            advance(ones(f, below), width)
    return f.finish(low.get())


def _flip_negatives(bits: Value) -> Value:
    """Turns the bits of floats into integers in the same order, and back."""
    return bits ^ (bits >> 63 & (2**63 - 1))


def to_keys(module: Module, kind: Type, key: Type) -> str:
    """`out[i] = ((x[i] ^ flip) - low) << shift`, with `extra + i` in the bits that `mask` has set.

    `w` holds flip, mask, low and shift. A float counts as an integer that sorts as it does.
    """
    f = module.function()
    flip, mask, low, shift = (f.cast(value, key) for value in parameters(f, 4))
    for span in spans(f, f.n, lanes_of(module, key)):
        values = span.load("%x", kind)
        if kind.floating:
            bits = _flip_negatives(f.reinterpret(values + 0, key, span.lanes))
            values = choose(f, values.eq(values), bits, literal(key, _NAN_BITS, span.lanes))
        index = vector(key, range(span.lanes)) + f.cast(f.extra + span.index, key)
        span.store(((f.cast(values, key) ^ flip) - low) << shift & ~mask | index & mask, "%out")
    return f.finish()


def from_keys(module: Module, kind: Type, key: Type, index: bool) -> str:
    """The index in each key that `to_keys` made, or else the value."""
    f = module.function()
    flip, mask = (f.cast(value, key) for value in parameters(f, 2))
    for span in spans(f, f.n, lanes_of(module, key)):
        values = span.load("%x", key) & mask if index else span.load("%x", key) ^ flip
        if kind.floating and not index:
            values = f.reinterpret(_flip_negatives(values), kind, span.lanes)
        span.store(f.cast(values, kind), "%out")
    return f.finish()


def disordered(module: Module, kind: Type, test: Callable[[Value, Value], Value] = Value.__le__) -> str:
    """Whether any `x[i]` fails to be at most `w[i]`, or fails another test."""
    f = module.function()
    for span in spans(f, f.n, min(64, 2 * lanes_of(module, kind))):
        with f.when(f.any_set(~test(span.load("%x", kind), span.load("%w", kind)))):
            f.returns(literal(i64, 1))
    return f.finish()


def bounds(module: Module, kind: Type) -> str:
    """Widen the two integers at `out`, a least and a greatest, to hold those of `x`, which is not empty."""
    f = module.function()
    lanes, sign = lanes_of(module, kind), "s" if kind.signed else "u"
    first = f.broadcast(f.load("%x", kind), lanes)
    low, high = Variable(f, first), Variable(f, first)
    for span in spans(f, f.n, lanes):
        values = choose(f, span.present(), span.load("%x", kind), first)
        low.set(least(f, low.get(), values))
        high.set(greatest(f, high.get(), values))
    for place, (how, pick, found) in enumerate([("min", least, low), ("max", greatest, high)]):
        extreme = f.cast(reduced(f, sign + how, found.get()), i64)
        f.store(pick(f, extreme, f.load("%out", i64, literal(i64, place))), "%out", literal(i64, place))
    return f.finish()


def families(module: Module) -> dict[str, list[str]]:
    """Those that make or read keys are indexed by kind, for i32 keys and then for i64."""
    found = {shape.__name__: [shape(module, key) for key in _KEYS] for shape in (network, partition)}
    pairs = [(kind, key) for key in _KEYS for kind in STORED]
    found["to_keys"] = [
        to_keys(module, kind, key) if 1 < kind.bits <= key.bits else "" for kind, key in pairs
    ]
    found["key_values"] = [
        from_keys(module, kind, key, False) if kind is not bit and max(32, kind.bits) == key.bits else ""
        for kind, key in pairs
    ]
    found["key_indices"] = [
        from_keys(module, kind, key, True) if kind in NUMBERS and kind.bits <= key.bits else ""
        for kind, key in pairs
    ]
    found["disordered"] = ["", *(disordered(module, kind) for kind in STORED[1:])]
    found["unequal"] = [disordered(module, kind, Value.eq) for kind in (i32, f64)]
    found["bounds"] = ["" if kind in (bit, f64) else bounds(module, kind) for kind in STORED]
    return found
