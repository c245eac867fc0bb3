"""Vector steps that each instruction set spells differently, and loops that end on a partial vector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rasher.kernels.expression import STORED, UNSIGNED, Type, bit, i8, i16, i32, i64, u8, u32, u64
from rasher.kernels.llvm import Function, Module, Value, Variable, literal, spelled, vector
from rasher.kernels.targets import X86


def is_wide(module: Module) -> bool:
    """Whether the target is AVX-512."""
    return module.vector_bytes == 64


def lanes_of(module: Module, kind: Type) -> int:
    return module.vector_bytes * 8 // kind.bits


def integer_type(bits: int, signed: bool = True) -> Type:
    return next(kind for kind in ([i8, i16, i32, i64] if signed else UNSIGNED) if kind.bits == bits)


def by_width(make: Callable[[Type], str], bits: bool = False) -> list[str]:
    """A family indexed by kind, BOXED included, of kernels that care only for an element's width."""
    kernels = {kind.bits: make(kind) for kind in [bit] * bits + UNSIGNED}
    return [kernels.get(kind.bits, "") for kind in [*STORED, u64]]


def parameters(f: Function, count: int) -> list[Value]:
    """The integers at `w`, for a kernel that needs more than `n` and `extra`."""
    return [f.load("%w", i64, literal(i64, index)) for index in range(count)]


def intrinsic(f: Function, name: str, result: Value, *arguments: Value | str) -> Value:
    """Call an intrinsic, which LLVM declares by itself, for a value of the type of `result`."""
    text = f"call {result.spelled} @llvm.{name}({', '.join(map(str, arguments))})"
    return f.value(text, result.type, result.lanes)


def choose(f: Function, condition: Value, yes: Value, no: Value) -> Value:
    return f.value(f"select {condition}, {yes}, {no}", yes.type, yes.lanes)


def least(f: Function, first: Value, second: Value) -> Value:
    return choose(f, first < second, first, second)


def greatest(f: Function, first: Value, second: Value) -> Value:
    return choose(f, first > second, first, second)


def reciprocal(f: Function, divisor: Value) -> Value:
    """For a u32. Multiplying by this and shifting right by 16 divides any number below 2⋆16 ÷ `divisor`."""
    return f.binary("udiv", literal(u32, 1 << 16), divisor) + 1


def reduced(f: Function, how: str, value: Value) -> Value:
    return intrinsic(f, f"vector.reduce.{how}", Value("", value.type), value)


def as_word(f: Function, mask: Value) -> Value:
    return f.cast(f.reinterpret(mask, Type("bits", mask.lanes, signed=False)), i64)


def ones(f: Function, mask: Value) -> Value:
    word = as_word(f, mask) if mask.lanes > 1 else f.cast(mask, i64)
    return f.call("llvm.ctpop", word, word)


def first_set(f: Function, word: Value) -> Value:
    """The position of the lowest set bit, of which there is one."""
    return f.call("llvm.cttz", word, word, literal(bit, 1))


def low_bits(f: Function, count: Value) -> Value:
    """A word with the lowest `count` bits set, or all of them."""
    return choose(f, count > 63, literal(u64, -1), (literal(u64, 1) << count) - 1)


def first_lanes(f: Function, count: Value, lanes: int) -> Value:
    count = greatest(f, count, literal(i64, 0))
    if is_wide(f.module):
        return f.reinterpret(f.cast(low_bits(f, count), Type("bits", lanes)), bit, lanes)
    kind = i32 if lanes <= 8 else i8
    return vector(kind, range(lanes)) < f.cast(least(f, count, literal(i64, lanes)), kind)


def copy_bytes(f: Function, target: str, source: str, count: Value) -> None:
    f.statement(f"call void @llvm.memcpy(ptr {target}, ptr {source}, {count}, i1 0)")


def prefetch(f: Function, place: str) -> None:
    f.statement(f"call void @llvm.prefetch(ptr {place}, i32 0, i32 3, i32 1)")


def _has_masks(f: Function, kind: Type) -> bool:
    return is_wide(f.module) or (f.module.vector_bytes == 32 and kind.bits >= 32)


def _copy_some(f: Function, target: str, source: str, kind: Type, lanes: int, count: Value) -> None:
    with f.when(count >= lanes):
        f.store(f.load(source, kind, lanes=lanes), target)
    with f.when((count < lanes) & (count > 0)):
        copy_bytes(f, target, source, count * (kind.bits // 8))


def load_some(f: Function, place: str, kind: Type, lanes: int, count: Value, padding: float = 0) -> Value:
    """Read no more than `count` elements, which may be any number, and pad them to a vector."""
    rest = literal(kind, padding, lanes)
    if _has_masks(f, kind):
        return intrinsic(f, "masked.load", rest, f"ptr align 1 {place}", first_lanes(f, count, lanes), rest)
    staged = Variable(f, rest)
    _copy_some(f, staged.slot, place, kind, lanes, count)
    return staged.get()


def store_some(f: Function, value: Value, place: str, count: Value) -> None:
    if _has_masks(f, value.type):
        mask = first_lanes(f, count, value.lanes)
        f.statement(f"call void @llvm.masked.store({value}, ptr align 1 {place}, {mask})")
    else:
        _copy_some(f, place, Variable(f, value).slot, value.type, value.lanes, count)


@dataclass
class Span:
    """One vector of a loop. `count` is how many lanes exist, or None if all do.

    Bits are read and written for all lanes, as their storage is whole words.
    """

    f: Function
    index: Value
    lanes: int
    count: Value | None

    def load(self, pointer: str, kind: Type, padding: float = 0) -> Value:
        if self.count is None or kind is bit:
            return self.f.load(pointer, kind, self.index, self.lanes)
        place = self.f.element(pointer, kind, self.index)
        return load_some(self.f, place, kind, self.lanes, self.count, padding)

    def store(self, value: Value, pointer: str) -> None:
        if self.count is None or value.type is bit:
            self.f.store(value, pointer, self.index)
        else:
            store_some(self.f, value, self.f.element(pointer, value.type, self.index), self.count)

    def present(self) -> Value:
        if self.count is None:
            return literal(bit, 1, self.lanes)
        return first_lanes(self.f, self.count, self.lanes)


def spans(f: Function, end: Value, lanes: int) -> Iterator[Span]:
    """Write a loop's body twice: for the whole vectors before `end`, and for what is left."""
    index = f.counter()
    with f.steps(index, end, lanes) as i:
        yield Span(f, i, lanes, None)
    i = index.get()
    with f.when(i < end):
        yield Span(f, i, lanes, end - i)


def permuted(f: Function, tables: Sequence[Value], order: Value) -> Value:
    """Index some vectors laid end to end. Without AVX-512 they must be of 16 bytes each."""
    held, kind = tables[0].lanes, tables[0].type
    if len(tables) > (2 if is_wide(f.module) else 1):
        half = len(tables) // 2
        within = order & (half * held - 1)
        low, high = permuted(f, tables[:half], within), permuted(f, tables[half:], within)
        return choose(f, (order & half * held).eq(0), low, high)
    if is_wide(f.module) and len(tables) == 2:
        unit = {8: "qi", 16: "hi", 32: "d", 64: "q"}[kind.bits]
        return intrinsic(f, f"x86.avx512.vpermi2var.{unit}.512", order, tables[0], order, tables[1])
    if held * kind.bits == 512:
        unit = {8: "qi", 16: "hi", 32: "si", 64: "di"}[kind.bits]
        return intrinsic(f, f"x86.avx512.permvar.{unit}.512", order, tables[0], order)
    if order.lanes == 32:
        twice = f.shuffle(tables[0], tables[0], [*range(16)] * 2)
        return intrinsic(f, "x86.avx2.pshuf.b", order, twice, order)
    return intrinsic(f, "x86.ssse3.pshuf.b.128" if X86 else "aarch64.neon.tbl1", order, tables[0], order)


def compacted(f: Function, value: Value, mask: Value, rest: Value | None = None) -> Value:
    """The lanes that a mask chooses, and then the later ones of `rest` or else its own. For AVX-512 only."""
    # With zeros instead, Zen waits for whatever the register held before.
    rest = rest or value
    return intrinsic(f, "x86.avx512.mask.compress", value, value, rest, mask)


def set_positions(f: Function, mask: Value, lanes: int, spread: int) -> Value:
    """From a table, the lanes that are set in a word and then the others, each as `spread` indices."""
    name, width = f"@positions{lanes}x{spread}", lanes * spread
    if name not in f.module.declarations:
        items = "".join(
            f"\\{lane * spread + part:02x}"
            for row in range(1 << lanes)
            for wanted in (1, 0)
            for lane in range(lanes)
            for part in range(spread)
            if row >> lane & 1 == wanted
        )
        f.module.declarations[name] = (
            f'{name} = internal constant [{width << lanes} x i8] c"{items}", align 64'
        )
    return f.load(name, u8, mask * width, width)


def chosen_first(f: Function, value: Value, mask: Value) -> Value:
    """Up to 8 lanes, with those that are set in a word moved in front of the others."""
    size = value.lanes * value.type.bits // 8
    unit = value.type if size == 64 else u32 if size == 32 else u8
    spread = value.type.bits // unit.bits
    width = value.lanes * spread
    order = f.cast(set_positions(f, mask, value.lanes, spread), unit)
    source = f.reinterpret(value, unit, width)
    if size < 16:
        order, source = (f.shuffle(half, half, [*range(8), *range(8)]) for half in (order, source))
    moved = (
        intrinsic(f, "x86.avx2.permd", order, source, order) if size == 32 else permuted(f, [source], order)
    )
    return f.reinterpret(f.shuffle(moved, moved, range(width)), value.type, value.lanes)


class BitWriter:
    """Appends bits to storage of some number of words. Bits past its end are lost."""

    def __init__(self, f: Function, pointer: str, words: Value) -> None:
        self.f, self.pointer, self.words = f, pointer, words
        self.written, self.pending = f.counter(), Variable(f, literal(u64, 0))

    def _store(self, word: Value) -> None:
        with self.f.when(self.written.get() >> 6 < self.words):
            self.f.store(word, self.pointer, self.written.get() >> 6)

    def add(self, bits: Value, count: Value) -> None:
        """`bits` has no others set."""
        offset = self.written.get() & 63
        merged = self.pending.get() | bits << offset
        self._store(merged)
        # A choice here would become a branch, which is a toss-up.
        stays = self.f.cast(((offset + count) >> 6) - 1, u64)
        self.pending.set(merged & stays | bits >> 1 >> (offset ^ 63))
        self.written.set(self.written.get() + count)

    def close(self) -> None:
        self._store(self.pending.get())


def buffer(f: Function, kind: Type, count: int) -> str:
    return f.stack_slot(f"[{count} x {spelled(kind)}], align 64")
