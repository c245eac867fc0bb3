"""Fold, Insert and Scan. Arithmetic on numbers goes to `folds` and `tablefolds` in `rasher.primitives`."""

from cython import NULL, address, cast, cclass, cfunc, final

from rasher.fusion.attempts import Operation
from rasher.kernels.kinds import F64
from rasher.primitives.arithmetic import Arithmetic, dyadic_operation, is_arithmetic
from rasher.primitives.chained import chained_scan
from rasher.primitives.folds import fold_numbers, fold_short, scan_numbers, scan_short
from rasher.primitives.join import join_to
from rasher.primitives.pervasion import is_numeric, take_or_none
from rasher.primitives.reshape import repeat_to
from rasher.primitives.short import flat_rank, is_short, kind_in, list_size, quick_run
from rasher.primitives.tablefolds import fold_along, scan_along
from rasher.primitives.take import cells_from
from rasher.runtime.c import BLANK, INFINITY, Address, Ref, Word, Words, attempt, likely
from rasher.runtime.safepoint import poll
from rasher.values.accelerator import offer, offloading
from rasher.values.array import (
    VIEW,
    Array,
    cell_size,
    element,
    fill_of,
    is_array,
    is_deferred,
    new_array,
    new_like,
    peek,
    resolve_or_drop,
    same_lengths,
    set_fill,
    settled,
    take,
    wrap,
)
from rasher.values.elements import cell_of, enclosed, finished, reshaped, sliced, spread, to_array
from rasher.values.function import (
    MODIFIER1,
    Value,
    call,
    glyph_of,
    modifier_of,
    parts_of,
    poll_holding,
    refused,
    register,
    take_left,
)
from rasher.values.storage import BOXED, kind_of
from rasher.values.words import (
    NOTHING,
    UNSET,
    at,
    drop,
    failed_holding,
    has_failed,
    is_number,
    is_object,
    keep,
    lend,
    number,
    passed_on,
)
from rasher.vm.each import offer_rest, rest_of
from rasher.vm.heat import Pace, is_due, report_loop, start_loop
from rasher.vm.results import Results, begin_results, finished_results, next_result, release_results

_IDENTITIES: dict[int, float] = {
    ord(glyph): value
    for glyphs, value in [("+-∨≠>", 0.0), ("×÷⋆¬∧=≥", 1.0), ("⌊", INFINITY), ("⌈", -INFINITY)]
    for glyph in glyphs
}


@cfunc
def _identity(name: str, f: Word, x: Array) -> Word:
    if modifier_of(f) == ord("⌜"):
        poll_holding(UNSET, UNSET)
        return wrap(enclosed(_identity(name, parts_of(f)[0], x), 0))
    if glyph_of(f) not in _IDENTITIES:
        raise refused(name, "𝕩 is empty, and 𝔽 has no identity value", None, x)
    return number(_IDENTITIES[glyph_of(f)])


@cfunc
def _joins_lists(f: Word, x: Array) -> bool:
    """Whether a fold is a Join, which takes linear time."""
    if glyph_of(f) != ord("∾") or x.kind != BOXED or x.size < 3:
        return False
    for index in range(x.size):
        if not is_array(element(x, index)) or cast(Array, at(element(x, index))).rank != 1:
            return False
    return True


@cfunc
def _rest_of_fold(pace: Ref[Pace], done: int, modifier: Word, f: Word, w: Word, x: Array, count: int) -> Word:
    """Offer the first cells of `x`. It consumes `w` unless it gives UNSET."""
    site = report_loop(pace, done, count, modifier, f, UNSET, True)
    if site is None:
        return UNSET
    try:
        cells = wrap(sliced(x, 0, 1, address(count), x.rank - 1, x.shape + 1))
    except BaseException:
        drop(w)
        raise
    result = site.offer(f, modifier, UNSET, w, cells)
    if result == UNSET:
        drop(cells)
    return result


@cfunc
def _fold(f: Word, w: Word, x: Array) -> Word:
    """Consumes `w`."""
    count = x.size
    if w == NOTHING:
        if count == 0:
            return _identity("´", f, x)
        if _joins_lists(f, x):
            return call(f, NOTHING, wrap(x))
        if glyph_of(f) == ord("⊣") or glyph_of(f) == ord("⊢"):
            return keep(element(x, 0 if glyph_of(f) == ord("⊣") else count - 1))
        count -= 1
        w = keep(element(x, count))
    pace: Pace = BLANK
    start_loop(address(pace), count)
    for index in range(count - 1, -1, -1):
        poll_holding(w, UNSET)
        if is_due(address(pace)):
            result = _rest_of_fold(address(pace), count - 1 - index, _FOLD, f, w, x, index + 1)
            if result != UNSET:
                return result
        w = call(f, keep(element(x, index)), w)
    return w


@final
@cclass
class _Fold(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if w == NOTHING and is_short(x) and likely(not offloading or kind_in(x) == BOXED):
            if kind_in(x) <= F64 and is_arithmetic(f) and cast(Arithmetic, at(f)).two is not None:
                op = cast(Address, cast(Arithmetic, at(f)).two)
                if result := fold_short(cast(Operation, op), x):
                    return passed_on(result, x, UNSET)
            elif cast(Array, at(x)).size == 2:
                w, right = keep(element(cast(Array, at(x)), 0)), keep(element(cast(Array, at(x)), 1))
                return attempt(call(f, passed_on(w, x, UNSET), right))
        elif w == NOTHING and glyph_of(f) in (ord("⊣"), ord("⊢")) and flat_rank(x) == 1 and list_size(x):
            end: int = 0 if glyph_of(f) == ord("⊣") else list_size(x) - 1
            return passed_on(element(cast(Array, at(x)), end), x, UNSET)
        return attempt(_fold_in_full(f, w, x))


@cfunc
def _fold_in_full(f: Word, w: Word, x: Word) -> Word:
    if offloading and (taken := offer(0, _FOLD, f, UNSET, w, x)):
        return taken
    if not is_array(x) or cast(Array, at(x)).rank != 1:
        left, right = take_left(w, x), take(x)
        raise refused("´", "𝕩 must be a list", left, right)
    op = dyadic_operation(f)
    if op is not None and is_numeric(x) and cast(Array, at(x)).size and (w == NOTHING or is_number(w)):
        return passed_on(attempt(fold_numbers(op, w, x)), x, UNSET)
    if is_deferred(x) and has_failed(attempt(resolve_or_drop(x))):
        return failed_holding(w, UNSET)
    return passed_on(attempt(_fold(f, w, cast(Array, at(x)))), x, UNSET)


@cfunc
def _insert_identity(f: Word, x: Array) -> Array:
    if glyph_of(f) == ord("∾") and x.rank > 1:
        return sliced(x, 0, 1, x.shape, x.rank - 2, x.shape + 2)
    identity = _identity("˝", f, x)
    if is_array(identity):
        return cast(Array, take(identity))
    result = new_array(kind_of(identity), x.rank - 1, x.shape + 1)
    spread(result, 0, result.size, identity)
    return result


@cfunc
def insert(f: Word, w: object, x: Array) -> Word:
    count, size = x.shape[0], cell_size(x, 1)
    if w is None and count == 0:
        return wrap(_insert_identity(f, x))
    if w is None and glyph_of(f) == ord("∾") and x.rank > 1:
        length = count * x.shape[1]
        return wrap(sliced(x, 0, 1, address(length), x.rank - 2, x.shape + 2))
    op = dyadic_operation(f)
    if op is not None and x.rank == 1 and x.kind <= F64 and count and (w is None or type(w) is float):
        return wrap(enclosed(fold_numbers(op, NOTHING if w is None else peek(w), lend(x)), 0))
    if op is not None and w is None and x.kind <= F64 and x.size:
        return wrap(fold_along(op, x, 0))
    if w is None:
        count -= 1
        w = cell_of(x, 1, count, size)
    pace: Pace = BLANK
    start_loop(address(pace), count)
    for index in range(count - 1, -1, -1):
        poll()
        cell = cell_of(x, 1, index, size)
        total, w = wrap(w), None
        if is_due(address(pace)):
            result = _rest_of_fold(address(pace), count - 1 - index, _INSERT, f, total, x, index + 1)
            if result != UNSET:
                return result
        w = take(call(f, wrap(cell), total))
    if type(w) is Array and cast(Array, w).storage == VIEW:
        # The result may be a cell, which must not retain `x`.
        return wrap(reshaped(cast(Array, w), cast(Array, w).rank, cast(Array, w).shape))
    return wrap(w)


@final
@cclass
class _Insert(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if glyph_of(f) == ord("∾") and w == NOTHING and flat_rank(x) == 2:
            if result := quick_run(x, 0, cast(Array, at(x)).size, 1):
                return passed_on(result, x, UNSET)
        return attempt(_insert_in_full(f, w, x))


@cfunc
def _insert_in_full(f: Word, w: Word, x: Word) -> Word:
    if offloading and (taken := offer(0, _INSERT, f, UNSET, w, x)):
        return taken
    left, right = take_left(w, x), take(x)
    if type(right) is not Array or cast(Array, right).rank == 0:
        raise refused("˝", "𝕩 must have rank 1 or more", left, right)
    return insert(f, left, cast(Array, right))


@cfunc
def scan_start(name: str, w: object, x: object) -> Array | None:
    """Check a scan's arguments, and give its initial cell."""
    if type(x) is not Array or cast(Array, x).rank == 0:
        raise refused(name, "𝕩 must have rank 1 or more", w, x)
    if w is None:
        return None
    start = to_array(w)
    if start.rank != cast(Array, x).rank - 1 or not same_lengths(
        start.shape, cast(Array, x).shape + 1, start.rank
    ):
        raise refused(name, "𝕨 must have the shape of a major cell of 𝕩", w, x)
    return start


@cfunc
def _rest_of_scan(pace: Ref[Pace], index: int, f: Word, last: Word, x: Array) -> Array | None:
    site = report_loop(pace, index, x.size - index, _SCAN, f, UNSET, True)
    if site is None:
        return None
    rest = rest_of(x, index, x.size)
    return cast(Array, take_or_none(offer_rest(site, f, _SCAN, last, lend(rest))))


@cfunc
def _scan_list(f: Word, start: Word, x: Array) -> Array:
    """By a call for each element. `start` is borrowed, or NOTHING."""
    pace: Pace = BLANK
    results: Results = BLANK
    start_loop(address(pace), x.size)
    begin_results(address(results), x.rank, x.shape, 0, NULL, x.size)
    last = start
    try:
        for index in range(x.size):
            poll()
            if is_due(address(pace)) and not is_object(last):
                rest = _rest_of_scan(address(pace), index, f, last, x)
                if rest is not None:
                    return finished_results(address(results), rest)
            out = next_result(address(results))
            word = keep(element(x, index))
            out[0] = last = word if last == NOTHING else settled(call(f, keep(last), word))
        return finished_results(address(results), None)
    finally:
        release_results(address(results))


@cfunc
def scan(f: Word, start: Array | None, x: Array) -> Array:
    if x.size == 0:
        return x
    op = dyadic_operation(f)
    if op is not None and x.rank == 1 and x.kind <= F64 and (start is None or start.kind <= F64):
        return scan_numbers(op, NOTHING if start is None else element(start, 0), x)
    if op is not None and x.kind <= F64 and start is None:
        return scan_along(op, x, 0)
    if op is not None and x.kind <= F64 and start is not None and start.kind <= F64:
        return cells_from(scan_along(op, cast(Array, join_to(start, x)), 0), 1, x.shape[0])
    if glyph_of(f) == ord("⊣") and x.kind != BOXED and (start is None or start.kind != BOXED):
        return repeat_to(cell_of(x, 1, 0, cell_size(x, 1)) if start is None else start, x.rank, x.shape)
    size = cell_size(x, 1)
    if size == 1:
        result = _scan_list(f, NOTHING if start is None else element(start, 0), x)
    else:
        result = new_like(BOXED, x)
        out = cast(Words, result.data)
        for index in range(size):
            first = keep(element(x, index))
            out[index] = first if start is None else settled(call(f, keep(element(start, index)), first))
        for index in range(size, x.size):
            poll()
            out[index] = settled(call(f, keep(out[index - size]), keep(element(x, index))))
        result = finished(result)
    if result.fill == UNSET:
        set_fill(result, fill_of(x))
    return result


@cfunc
def _scanned_down(op: Operation, x: Word) -> Word:
    return wrap(scan_along(op, cast(Array, at(x)), 0))


@final
@cclass
class _Scan(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if offloading and (taken := offer(0, lend(self), f, UNSET, w, x)):
            return taken
        if w == NOTHING and is_numeric(x) and (op := dyadic_operation(f)) is not None:
            if flat_rank(x) == 2 and cast(Array, at(x)).size:
                return passed_on(attempt(_scanned_down(op, x)), x, UNSET)
            result = attempt(scan_short(op, x)) if is_short(x) else attempt(chained_scan(op, x))
            if result != UNSET:
                return passed_on(result, x, UNSET)
        left, right = take_left(w, x), take(x)
        start = scan_start("`", left, right)
        return wrap(scan(f, start, cast(Array, right)))


_FOLD: Word = register("´", _Fold(), MODIFIER1)
_INSERT: Word = register("˝", _Insert(), MODIFIER1)
_SCAN: Word = register("`", _Scan(), MODIFIER1)
