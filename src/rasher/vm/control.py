"""Repeat, Catch and `•_while_`."""

import _thread
from typing import Final

from cython import address, cast, cclass, cfunc, final

from rasher.primitives.arguments import integer
from rasher.runtime.c import BLANK, Ref, Word, fabs, floor
from rasher.runtime.errors import BQNError, Refusal
from rasher.runtime.safepoint import poll
from rasher.values.accelerator import is_held
from rasher.values.array import Array, element, is_array, new_like, peek, put, take, unwrap, wrap
from rasher.values.bridge import exhausted
from rasher.values.elements import finished
from rasher.values.function import (
    INVERSE,
    MODIFIER2,
    Value,
    call,
    call_holding,
    glyph_of,
    invoke,
    is_value,
    modifier_of,
    parts_of,
    poll_holding,
    refused,
    register,
    take_left,
)
from rasher.values.storage import BOXED
from rasher.values.words import NOTHING, ONE, UNSET, at, drop, is_number, keep, lend, number, to_float
from rasher.vm.heat import Pace, is_due, report_loop, start_loop
from rasher.vm.purity import is_pure
from rasher.vm.repetition import is_identical, repeat_in_closed_form
from rasher.vm.undo import undone

# A smaller count of Repeat is always run in full.
_MIN_REDUCED_COUNT: Final[int] = 32
# The steps before the first search for a cycle, for a function that is more than one primitive.
_FIRST_SEARCH_STEP: Final[int] = 1 << 16
# A search finds periods up to this, plus one for each `_STEPS_PER_PROBE` steps that have run.
_MIN_PROBES: Final[int] = 6
_STEPS_PER_PROBE: Final[int] = 1024

_handling = _thread._local()


@cfunc
def _offer_rest(
    pace: Ref[Pace], index: int, remaining: int, modifier: Word, f: Word, g: Word, w: Word, x: Word
) -> Word:
    """Consumes `x` unless it gives UNSET."""
    site = report_loop(pace, index, remaining, modifier, f, g, w != NOTHING)
    if site is None:
        return UNSET
    result = site.offer(f, modifier, g, keep(w), x)
    if result == UNSET:
        drop(w)
    return result


@cfunc
def repeat(f: Word, w: Word, x: Word, count: int) -> Word:
    """Consumes `x` alone. A negative count repeats the inverse."""
    pace: Pace = BLANK
    start_loop(address(pace), count)
    for index in range(count):
        poll_holding(x, UNSET)
        if is_due(address(pace)):
            result = _offer_rest(address(pace), index, count - index, _REPEAT, f, number(count - index), w, x)
            if result != UNSET:
                return result
        x = call(f, keep(w), x)
    for _ in range(-count):
        value = take(x)
        poll()
        x = wrap(undone(INVERSE, f, None if w == NOTHING else unwrap(w), value))
    return x


@cfunc
def _get_first_search_step(f: Word, x: Word) -> int:
    """A search retains `x`, and so costs a copy if `f` updates it in place. Earlier steps amortize that."""
    glyph = glyph_of(parts_of(f)[2] if modifier_of(f) == ord("⊸") else f)
    if glyph and chr(glyph) not in "∾↑↓":
        return _MIN_PROBES
    return max(_FIRST_SEARCH_STEP, cast(Array, at(x)).size if is_array(x) else 0)


@cfunc
def _repeat_pure(f: Word, w: Word, x: Word, count: int) -> Word:
    """As `repeat`, but it searches for a cycle at doubling intervals (Brent's method), and skips it."""
    direction: int = 1 if count > 0 else -1
    remaining: int = count * direction
    interval = _get_first_search_step(f, x)
    while remaining // 2 > interval and not is_held(x):
        start = take(repeat(f, w, x, interval * direction))
        x = wrap(start)
        remaining -= interval
        for period in range(1, _MIN_PROBES + interval // _STEPS_PER_PROBE + 1):
            value = take(repeat(f, w, x, direction))
            remaining -= 1
            if is_identical(peek(start), peek(value), 0):
                return repeat(f, w, wrap(value), remaining % period * direction)
            x, value = wrap(value), None
        start, interval = None, 2 * interval
    return repeat(f, w, x, remaining * direction)


@cfunc
def _repeat_many(f: Word, w: Word, x: Word, count: int) -> Word:
    """As `repeat`, for a count that is worth reducing."""
    try:
        is_reducible = is_pure(f)
        result = repeat_in_closed_form(f, w, x, count) if is_reducible and count > 0 else None
    except BaseException:
        drop(x)
        raise
    if result is not None:
        drop(x)
        return wrap(result)
    return _repeat_pure(f, w, x, count) if is_reducible else repeat(f, w, x, count)


@cfunc
def collect_counts(counts: Word, results: dict[int, object]) -> int:
    if not is_array(counts):
        results[integer(counts, "each count")] = None
        return 0
    poll()
    for index in range(cast(Array, at(counts)).size):
        collect_counts(element(cast(Array, at(counts)), index), results)
    return 0


@cfunc
def arranged(counts: Word, results: dict[int, object]) -> Word:
    if not is_array(counts):
        return wrap(results[cast(int, to_float(counts))])
    poll()
    result = new_like(BOXED, cast(Array, at(counts)))
    for index in range(result.size):
        put(result, index, arranged(element(cast(Array, at(counts)), index), results))
    return wrap(finished(result))


@cfunc
def repeat_by(f: Word, w: object, x: object, counts: object) -> Word:
    """Repeat for each of any array of counts, calling the function no more than the largest needs."""
    results: dict[int, object] = {}
    try:
        collect_counts(peek(counts), results)
    except Refusal as refusal:
        raise refused("⍟", refusal.message, w, x) from None
    order = sorted(results)
    for counted in (
        [times for times in order if times >= 0],
        [times for times in reversed(order) if times < 0],
    ):
        value = x
        done: int = 0
        count: int
        for count in counted:
            results[count] = value = take(
                repeat(f, NOTHING if w is None else peek(w), wrap(value), count - done)
            )
            done = count
    return arranged(peek(counts), results)


@final
@cclass
class _Repeat(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        count: Word = call_holding(g, keep(w), keep(x), w, x) if is_value(g) else keep(g)
        if count == ONE:
            return call(f, w, x)
        try:
            if (
                is_number(count)
                and fabs(to_float(count)) < 2.0**63
                and to_float(count) == floor(to_float(count))
            ):
                if fabs(to_float(count)) >= _MIN_REDUCED_COUNT:
                    return _repeat_many(f, w, x, cast(int, to_float(count)))
                return repeat(f, w, x, cast(int, to_float(count)))
            right = take(x)
            return repeat_by(f, None if w == NOTHING else unwrap(w), right, unwrap(count))
        finally:
            drop(w)
            drop(count)


@final
@cclass
class _Catch(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        left, right = take_left(w, x), take(x)
        try:
            return wrap(invoke(f, left, right))
        except BQNError as failure:
            error = failure
        except (MemoryError, RecursionError) as failure:
            error = exhausted(failure)
        outer = current_error()
        _handling.error = error.with_traceback(None)
        try:
            return wrap(invoke(g, left, right))
        finally:
            _handling.error = outer


def current_error() -> BQNError | None:
    """The error that the innermost running handler of ⎊ was called for."""
    return getattr(_handling, "error", None)


@cfunc
def bad_condition(condition: Word, x: Word) -> BQNError:
    from rasher.values.describe import describe

    drop(x)
    return BQNError(f"•_while_: 𝔾 must give 0 or 1, not {describe(take(condition))}")


@final
@cclass
class _While(Value):
    @property
    def label(self) -> str:
        return "•_while_"

    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        pace: Pace = BLANK
        start_loop(address(pace), 0)
        index: int = 0
        try:
            while True:
                poll_holding(x, UNSET)
                if is_due(address(pace)):
                    result = _offer_rest(address(pace), index, 0, lend(self), f, g, w, x)
                    if result != UNSET:
                        return result
                index += 1
                condition = call_holding(g, keep(w), keep(x), x, UNSET)
                if condition != ONE:
                    if is_number(condition) and to_float(condition) == 0:
                        return x
                    raise bad_condition(condition, x)
                x = call(f, keep(w), x)
        finally:
            drop(w)


_REPEAT: Word = register("⍟", _Repeat(), MODIFIER2)
register("⎊", _Catch(), MODIFIER2)
WHILE = _While()
cast(Value, WHILE).role = MODIFIER2
