"""The modifiers that loop."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

from rasher.jit.translate.emitter import ZERO, Emitter
from rasher.jit.translate.indexing import element, expect_array, header, initialise, kind_for
from rasher.jit.translate.known import ANY, NOTHING, Known, Path, derived, integer, listed, number
from rasher.jit.translate.places import Changing
from rasher.jit.translate.scalars import expect_number, on_numbers, truth, whole
from rasher.jit.translate.unit import Unreachable
from rasher.kernels.expression import bit, i64
from rasher.kernels.llvm import Value, literal

# The upper bound is the last float below 2⋆63.
_COUNTS = (0, 2**63 - 1024)
# A loop over a list in registers is written out if it is no longer than this.
UNROLLED = 4


def loop(
    e: Emitter,
    start: Value,
    end: Value,
    state: Known,
    step: Callable[[Value, Known], Known],
    polls: bool = True,
) -> Known:
    """Carry a value, which may be NOTHING, through a step for each index."""
    carried, counter = (
        Changing(e, e.key("count" if state == NOTHING else "state"), state),
        e.stack_slot("i64"),
    )
    top, done, live = e.label(), e.label(), list(e.live)
    e.write(counter, start)
    e.jump(top)
    e.begin(top)
    index = e.read(counter)
    e.unless(index < end, done, rare=False)
    if polls:
        e.poll()
    with suppress(Unreachable):
        carried.put(step(index, carried.take()))
        e.write(counter, e.binary("add nsw", index, 1))
        e.jump(top)
    e.begin(done, live)
    return carried.take()


@dataclass
class Items:
    """The elements of a borrowed array or range, or an atom over and over."""

    e: Emitter
    whole: Known

    def __post_init__(self) -> None:
        self.is_atom = self.whole.tag not in ("array", "any", "range")

    @property
    def count(self) -> Value:
        return self.whole.parts[1].value if self.whole.tag == "range" else header(self.e, self.whole, "size")

    @property
    def model(self) -> Value:
        """The word that stands for its shape: the array, or the length."""
        return self.e.word(self.whole.parts[1] if self.whole.tag == "range" else self.whole)

    def __getitem__(self, index: Value) -> Known:
        if self.is_atom:
            return self.e.copy(self.whole)
        if self.whole.tag != "range":
            return element(self.e, self.whole, index)
        start, length = self.whole.parts
        return on_numbers(self.e, "add", start, integer((0, max(0, length.detail[1] - 1)), index))


def as_array(e: Emitter, x: Known) -> Known:
    return x if x.tag in ("array", "range") else e.ask("as_array", x)


class Results:
    """A new array that a loop fills, of a kind that holds all that it gives."""

    def __init__(self, e: Emitter) -> None:
        self.e, self.key = e, e.key("results")
        self.kind = kind_for(e, e.unit.assumed(self.key))

    def make(self, e: Emitter, shapes: list[Value]) -> Known:
        array = e.ask("new_array", self.kind, *[*shapes, ZERO][:2])
        self.data = header(e, array, "data")
        return array

    def put(self, index: Value, value: Known) -> None:
        e = self.e
        fits = (
            kind_for(e, e.unit.note(self.key, value if value.is_scalar else ANY, exactly=True)) == self.kind
        )
        if fits:
            initialise(e, self.data, self.kind, index, value)
        else:
            e.drop(value)


def fill_each(
    e: Emitter, f: Known, w: Items, x: Items, results: Results, start: Value, end: Value, key: Path = ()
) -> None:
    """`key` names the loop in `Facts.updating_loops`."""

    def step(index: Value, state: Known) -> Known:
        left, right = w[index], x[index]
        for items, item in (w, left), (x, right):
            if item.tag == "any" and not items.is_atom:
                e.unit.element_loops[e.name, item.value.name] = key
        results.put(index, e.apply(f, left, right))
        return state

    loop(e, start, end, NOTHING, step, polls=not e.unit.facts.pure)


def fill_table(e: Emitter, f: Known, w: Items, x: Items, results: Results, start: Value, end: Value) -> None:
    """`start` and `end` count rows."""
    columns, polls = x.count, not e.unit.facts.pure

    def row(at: Value, state: Known) -> Known:
        left = w[at]

        def step(index: Value, state: Known) -> Known:
            results.put(e.binary("mul", at, columns) + index, e.apply(f, e.copy(left), x[index]))
            return state

        loop(e, ZERO, columns, NOTHING, step, polls)
        e.drop(left)
        return state

    loop(e, start, end, NOTHING, row)


def _paired(e: Emitter, w: Known, x: Known) -> tuple[Known, Known]:
    """Arrays of one shape, or an array and an atom."""
    if w.is_scalar or w == NOTHING:
        return w, as_array(e, x)
    if x.is_scalar:
        return as_array(e, w), x
    if all(it.tag == "range" or (it.tag == "array" and it.detail[1] == 1) for it in (w, x)):
        agree = e.binary("icmp eq", Items(e, w).count, Items(e, x).count)
        e.require(agree, lambda: e.ask("agreeing", w, x, 0))
        return w, x
    w, x = e.boxed(w), e.boxed(x)
    left = e.ask("agreeing", e.copy(w), e.copy(x), 0)
    return left, e.ask("agreeing", w, x, 1)


def each(e: Emitter, f: Known, w: Known, x: Known) -> Known | None:
    """None if the loop is left to the runtime."""
    key = e.key("each")
    if key in e.unit.facts.updating_loops:
        return None
    w, x = _paired(e, w, x)
    left, right, results = Items(e, w), Items(e, x), Results(e)
    shaped = left if right.is_atom else right
    array = results.make(e, [shaped.model])
    fill_each(e, f, left, right, results, ZERO, shaped.count, key)
    array = e.ask("finish", array, right.model if w == NOTHING else ZERO, 0)
    e.drop(w, x)
    return array


def table(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    w = as_array(e, w)
    x = as_array(e, x)
    left, right, results = Items(e, w), Items(e, x), Results(e)
    array = results.make(e, [left.model, right.model])
    fill_table(e, f, left, right, results, ZERO, left.count)
    e.drop(w, x)
    return e.ask("finish", array, 0, 0)


def each_in_registers(e: Emitter, f: Known, w: Known, x: Known) -> Known | None:
    lengths = {len(it.parts) for it in (w, x) if it.tag == "list"}
    if len(lengths) != 1 or not 0 < max(lengths) <= UNROLLED:
        return None
    if not all(it.tag == "list" or it.is_scalar or it == NOTHING for it in (w, x)):
        return None
    pairs = zip(*(it.parts or [it] * max(lengths) for it in (w, x)), strict=True)
    return listed(*(e.settled(e.apply(f, left, right)) for left, right in pairs))


def fold_in_registers(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    parts = x.parts if w == NOTHING else (*x.parts, w)
    return reduce(lambda total, part: e.apply(f, part, total), reversed(parts))


def _as_list(e: Emitter, modifier: Known, w: Known, x: Known, may_be_empty: bool) -> Known:
    """Check the argument of Fold, with the errors that any operand would get."""
    if x.tag not in ("array", "range"):
        x = e.settled(e.dynamic(x))

    def attempt(failure: str) -> Known:
        if x.tag != "range":
            expect_array(e, x, 1, failure)
        if not may_be_empty:
            e.unless(e.binary("icmp ne", Items(e, x).count, 0), failure)
        return x

    return e.checked(attempt, lambda: e.call_back(derived(e.unit.standard("⊢"), modifier), w, x))


def _fold_items(e: Emitter, f: Known, w: Known, count: Value, item: Callable[[Value], Known]) -> Known:
    last = e.binary("sub", count, 1)
    if w == NOTHING:
        w, count, last = item(last), last, last - 1
    return loop(e, ZERO, count, w, lambda index, total: e.apply(f, item(last - index), total))


def fold(e: Emitter, f: Known, modifier: Known, w: Known, x: Known) -> Known:
    x = _as_list(e, modifier, w, x, w != NOTHING)
    items = Items(e, x)
    result = _fold_items(e, f, w, items.count, items.__getitem__)
    e.drop(x)
    return result


def insert(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    w, x = e.boxed(w), e.settled(e.dynamic(x))
    count = e.cast(e.ask_number("cell_count", e.copy(w), e.copy(x)).value, i64)
    result = _fold_items(e, f, w, count, lambda index: e.ask("cell", x.value, index))
    e.drop(x)
    return result


def scan(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    """The running result stays in registers along a list whose kind is known."""
    if (x.tag != "range" and not (x.tag == "array" and x.detail[1] == 1)) or not (
        w.is_scalar or w == NOTHING
    ):
        return _scan_cells(e, f, w, x)
    items, results = Items(e, x), Results(e)
    array = results.make(e, [items.model])

    def step(index: Value, total: Known) -> Known:
        total = e.settled(e.apply(f, total, items[index]))
        results.put(index, e.copy(total))
        return total

    def run() -> Known:
        start = w
        if w == NOTHING:
            start = items[ZERO]
            results.put(ZERO, e.copy(start))
        e.drop(loop(e, number(w == NOTHING).value, items.count, start, step))
        return NOTHING

    e.choose(e.binary("icmp ne", items.count, 0), run, lambda: NOTHING, rare=True)
    return e.ask("finish", array, items.model, 1)


def _scan_cells(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    x = e.settled(e.dynamic(x))
    start = e.ask("scan_start", w, e.copy(x))
    array = e.ask("new_array", e.machine.boxed, x.value, 0)
    data, items, size = header(e, array, "data"), Items(e, x), header(e, start, "size")

    def previous(index: Value) -> Known:
        return e.choose(
            index >= size, lambda: element(e, array, index - size), lambda: element(e, start, index), True
        )

    def step(index: Value, state: Known) -> Known:
        value = e.choose(
            (index >= size) | literal(bit, w != NOTHING),
            lambda: e.apply(f, previous(index), items[index]),
            lambda: items[index],
            rare=True,
        )
        initialise(e, data, e.machine.boxed, index, value)
        return state

    loop(e, ZERO, items.count, NOTHING, step)
    array = e.ask("finish", array, x.value, 1)
    e.drop(start, x)
    return array


def while_loop(e: Emitter, f: Known, g: Known, w: Known, x: Known) -> Known:
    carried, top, done = Changing(e, e.key("state"), x), e.label(), e.label()
    e.jump(top)
    e.begin(top)
    e.poll()
    x = carried.take()
    condition = truth(e, e.apply(g, e.copy(w), e.copy(x)), "bad_condition")
    live = list(e.live)
    e.unless(e.binary("icmp ne", condition.value, 0), done, rare=False)
    with suppress(Unreachable):
        carried.put(e.apply(f, e.copy(w), x))
        e.jump(top)
    e.begin(done, live)
    e.drop(w)
    return x


def _repeat_times(e: Emitter, f: Known, count: Known, w: Known, x: Known) -> Known:
    if count.detail[1] > 1:
        x = loop(e, ZERO, count.value, x, lambda _, value: e.apply(f, e.copy(w), value))
        e.drop(w)
        return x

    def skip() -> Known:
        e.drop(w)
        return x

    return e.choose(e.binary("icmp ne", count.value, 0), lambda: e.apply(f, w, x), skip, rare=False)


def _repeat_block(e: Emitter, f: Known, counts: Known, w: Known, x: Known) -> Known:
    """For a block that has no inverse, and counts that may be an array. The runtime keeps those wanted."""

    def single(otherwise: str) -> Known:
        count = whole(e, expect_number(e, counts, otherwise), _COUNTS, otherwise)
        e.give(counts)
        return listed(count, number(0))

    def several() -> Known:
        keeper = e.ask("count_keeper", counts, e.copy(w), e.copy(x))
        return listed(integer(_COUNTS, e.callback("largest_count", keeper.value)), keeper)

    count, keeper = e.either(single, several).parts

    def step(_: Value, value: Known) -> Known:
        with e.when(e.rarely(keeper.value.ne(0))):
            e.ask_number("keep_result", keeper.value, e.copy(value))
        return e.apply(f, e.copy(w), value)

    x = loop(e, ZERO, count.value, x, step)
    e.drop(w)

    def last() -> Known:
        e.give(keeper)
        return x

    return e.choose(keeper.value.eq(0), last, lambda: e.ask("arranged", keeper, x), rare=True)


def repeat(e: Emitter, f: Known, modifier: Known, g: Known, w: Known, x: Known) -> Known:
    count = e.apply(g, e.copy(w), e.copy(x))
    has_no_inverse = f.tag == "closure" and not e.unit.snapshot.codes[f.detail.code].undoes
    if count.tag == "int" and count.detail[0] >= 0:
        return _repeat_times(e, f, count, w, x)
    if has_no_inverse and count.is_number:
        natural = e.checked(
            lambda failure: whole(e, count, _COUNTS, failure), lambda: e.ask("bad_count", count, w, x)
        )
        return _repeat_times(e, f, natural, w, x)
    if has_no_inverse:
        return _repeat_block(e, f, count, w, x)

    def attempt(otherwise: str) -> Known:
        natural = whole(e, expect_number(e, count, otherwise), _COUNTS, otherwise)
        e.give(count)
        return _repeat_times(e, f, natural, w, x)

    def slow() -> Known:
        given = derived(count, e.unit.standard("˙"))
        result = e.call_back(derived(f, modifier, given), w, x)
        e.drop(count)
        return result

    return e.either(attempt, slow)
