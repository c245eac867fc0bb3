"""Each, Table and Depth. Arithmetic on flat arrays goes to the kernels."""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, nogil

from rasher.fusion.attempts import Operation
from rasher.primitives.arithmetic import dyadic_operation, monadic_operation, table_flat
from rasher.primitives.mapped import each_of_one, each_of_two
from rasher.primitives.pervasion import is_numeric, run_length, source_index, take_or_none
from rasher.primitives.short import copy_array, kind_in
from rasher.runtime.c import BLANK, Ints, Ref, Word, Words, attempt, floor, memset, unlikely
from rasher.runtime.errors import BQNError
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    OWNED,
    Array,
    Character,
    checked_size,
    element,
    fill_of,
    fresh_like,
    is_array,
    is_deferred,
    item,
    new_framed,
    new_like,
    peek,
    put,
    resolve_or_drop,
    same_lengths,
    same_shape,
    set_fill,
    settled,
    take,
    unwrap,
    wrap,
)
from rasher.values.elements import empty_like, finished, finished_word, sliced, spread, to_array
from rasher.values.fills import blank
from rasher.values.function import (
    MODIFIER1,
    MODIFIER2,
    Value,
    call,
    constant_of,
    glyph_of,
    invoke,
    is_value,
    modifier_of,
    parts_of,
    refused,
    register,
    take_left,
)
from rasher.values.storage import BOXED, DEFERRED, kind_of
from rasher.values.transactions import MAX_UNLOGGED_BYTES, newest_transaction
from rasher.values.words import (
    NOTHING,
    UNSET,
    ZERO,
    at,
    drop,
    failed_holding,
    has_failed,
    is_number,
    is_unique,
    keep,
    lend,
    passed_on,
    replace,
    to_float,
)
from rasher.vm.heat import NEVER, Pace, Site, clock, is_due, report_loop, start_loop
from rasher.vm.purity import is_pure, is_resource_error
from rasher.vm.results import (
    Results,
    begin_results,
    finished_results,
    next_result,
    release_results,
    write_into,
)

# A table of no more elements than this is quicker to make one by one.
_FEW: Final[int] = 12
# Up to this many elements, calling a primitive on each is quicker than any loop of its own.
_CALLED: Final[int] = 4
# What is left of a negative depth when it has been reached: no value is deeper.
_REACHED: Final[int] = 1 << 60


@cfunc
def rest_of(x: Array, start: int, end: int) -> Array:
    """Elements as a list."""
    length = end - start
    return x if length == x.size and x.rank == 1 else sliced(x, start, 1, address(length), 0, NULL)


@cfunc
def offer_rest(site: Site, f: Word, modifier: Word, w: Word, x: Word) -> Word:
    """Offer a loop's remaining work, which is borrowed."""
    result = site.offer(f, modifier, UNSET, keep(w), keep(x))
    if result == UNSET:
        drop(w)
        drop(x)
    return result


@cfunc
def _rest_of_each(pace: Ref[Pace], index: int, f: Word, w: Array | None, x: Array, size: int) -> Array | None:
    """The results from an index on, if compiled code gives them. An argument has `size` elements, or one."""
    site = report_loop(pace, index, size - index, _EACH, f, UNSET, w is not None)
    if site is None:
        return None
    left = None if w is None else rest_of(w, index, size) if w.size == size else item(w, 0)
    right = rest_of(x, index, size) if x.size == size else item(x, 0)
    if (
        w is not None
        and w.size != x.size
        and type(right if w.size == size else left) not in (float, Character)
    ):
        return None
    return cast(
        Array, take_or_none(offer_rest(site, f, _EACH, NOTHING if left is None else peek(left), peek(right)))
    )


@cfunc
@inline
@nogil
def _is_few(x: Word) -> bool:
    """Whether a loop over an array is too short to report to the optimiser."""
    return (
        is_array(x) and cast(Array, at(x)).kind != DEFERRED and 0 < cast(Array, at(x)).size < clock.long_loop
    )


@cfunc
@inline
@nogil
def _is_spare(x: Word) -> bool:
    """Whether the elements of `x` can be moved out, so that the function has their only reference."""
    return is_array(x) and kind_in(x) == BOXED and cast(Array, at(x)).storage == OWNED and is_unique(x)


@cfunc
@inline
@nogil
def _take_element(x: Word, index: int, moves: bool) -> Word:
    """A new reference to an element of `x`, or if `moves` the reference that `x` had."""
    if not moves:
        return keep(element(cast(Array, at(x)), index))
    slot = cast(Words, cast(Array, at(x)).data) + index
    value: Word = slot[0]
    slot[0] = ZERO
    return value


@cfunc
def _unshare_argument(x: Word, other: Word) -> Word:
    """Consume `x`, and return a copy if it is a small shared nested array. Drops `other` on failure.

    If only a transaction is left with the original, its references to the elements are soft.
    """
    if (
        not is_array(x)
        or kind_in(x) != BOXED
        or is_unique(x)
        or 8 * cast(Array, at(x)).size > MAX_UNLOGGED_BYTES
    ):
        return x
    result = attempt(copy_array(x, BOXED))
    return failed_holding(x, other) if has_failed(result) else passed_on(result, x, UNSET)


@cfunc
def _each_of_few(f: Word, w: Word, x: Word) -> Word:
    """Consumes `w`, which is NOTHING or has the shape of `x`, and `x`."""
    size, reuses = cast(Array, at(x)).size, _is_spare(x)
    result: Word = keep(x) if reuses else attempt(fresh_like(BOXED, x))
    if has_failed(result):
        return failed_holding(w, x)
    replace(address(cast(Array, at(result)).fill), UNSET)
    clock.ticks += size
    moves_left = _is_spare(w)
    out, left = cast(Words, cast(Array, at(result)).data), w
    if w == NOTHING and modifier_of(f) == ord("⊸") and not is_value(parts_of(f)[0]):
        f, left = parts_of(f)[2], parts_of(f)[0]
    for index in range(size):
        right: Word = out[index] if reuses else keep(element(cast(Array, at(x)), index))
        word = attempt(call(f, keep(left) if w == NOTHING else _take_element(w, index, moves_left), right))
        if unlikely(is_deferred(word)):
            word = attempt(resolve_or_drop(word))
        if has_failed(word):
            memset(out + index, 0, 8 if reuses else 8 * (size - index))
            drop(result)
            return failed_holding(w, x)
        out[index] = word
    return attempt(finished_word(passed_on(result, w, x)))


@cfunc
def agreeing(name: str, w: Array, w_rank: int, x: Array, x_rank: int) -> Array:
    """The argument with the longer frame, of which the other's must be the start."""
    if not same_lengths(w.shape, x.shape, min(w_rank, x_rank)):
        raise refused(name, "the shapes of the arguments must agree on their leading axes", w, x)
    return w if w_rank > x_rank else x


@cfunc
def _each_in_turn(f: Word, w: Array | None, x: Array, model: Array, moves_w: bool, moves_x: bool) -> Array:
    """By a call for each element of `model`, which is one of the arguments and is not empty.

    `moves_w` and `moves_x` say that the elements of an argument may be moved out of it.
    """
    w_run, x_run = 1 if w is None else run_length(lend(w), model.size), run_length(lend(x), model.size)
    pace: Pace = BLANK
    start_loop(address(pace), model.size)
    if max(w_run, x_run) not in (1, model.size):
        pace.due = NEVER
    results: Results = BLANK
    begin_results(address(results), model.rank, model.shape, 0, NULL, model.size)
    reuses: bool = w is None and moves_x
    moves_w, moves_x = moves_w and w_run == 1, moves_x and x_run == 1
    try:
        if reuses:
            replace(address(x.fill), UNSET)
            write_into(address(results), x)
        for index in range(model.size):
            poll()
            if is_due(address(pace)):
                rest = _rest_of_each(address(pace), index, f, w, x, model.size)
                if rest is not None:
                    return finished_results(address(results), rest)
            out = next_result(address(results))
            left: Word = NOTHING
            if w is not None:
                left = _take_element(lend(w), source_index(index, w_run, model.size), moves_w)
            if reuses:
                right, out[0] = out[0], UNSET
            else:
                right = _take_element(lend(x), source_index(index, x_run, model.size), moves_x)
            out[0] = settled(call(f, left, right))
        return finished_results(address(results), None)
    finally:
        release_results(address(results))


@cfunc
def _broadcast_constant(constant: Word, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> Array:
    """The result of mapping a constant function, which also gives the fill."""
    result = new_framed(kind_of(constant), rank, shape, cell_rank, cell)
    spread(result, 0, result.size, constant)
    set_fill(result, constant)
    return result


@cfunc
def _get_passed_fill(f: Word, w: Array, x: Array) -> Word:
    """The borrowed fill of the argument that `f` returns if it is `⊣` or `⊢`, and otherwise UNSET."""
    return fill_of(w) if glyph_of(f) == ord("⊣") else fill_of(x) if glyph_of(f) == ord("⊢") else UNSET


@cfunc
def _each_pair(f: Word, w: Array, x: Array, moves_w: bool, moves_x: bool) -> Array:
    known: Array | None = each_of_two(glyph_of(f), w, x) if x.size and same_shape(w, x) else None
    if known is not None:
        return known
    if dyadic_operation(f) is not None and w.kind != BOXED != x.kind and w.size and x.size:
        if (
            same_lengths(w.shape, x.shape, min(w.rank, x.rank))
            and cast(Operation, dyadic_operation(f)).compares
        ):
            return cast(Array, invoke(f, w, x))
    model = agreeing("¨", w, w.rank, x, x.rank)
    if constant_of(f) != UNSET:
        return _broadcast_constant(constant_of(f), model.rank, model.shape, 0, NULL)
    if model.size == 0:
        return empty_like(_get_passed_fill(f, w, x), model.rank, model.shape, 0, NULL)
    return _each_in_turn(f, w, x, model, moves_w, moves_x)


@cfunc
def _rest_of_table(pace: Ref[Pace], row: int, f: Word, w: Array, x: Array) -> Array | None:
    site = report_loop(pace, row * x.size, (w.size - row) * x.size, _TABLE, f, UNSET, True)
    if site is None:
        return None
    left, right = rest_of(w, row, w.size), rest_of(x, 0, x.size)
    return cast(Array, take_or_none(offer_rest(site, f, _TABLE, lend(left), lend(right))))


@cfunc
def _table(f: Word, w: Array, x: Array) -> Array:
    size = checked_size(w.rank, w.shape, x.rank, x.shape)
    if constant_of(f) != UNSET:
        return _broadcast_constant(constant_of(f), w.rank, w.shape, x.rank, x.shape)
    if size == 0 and dyadic_operation(f) is not None:
        empty = cast(Array, invoke(f, rest_of(w, 0, 0), rest_of(x, 0, 0)))
        return empty_like(fill_of(empty), w.rank, w.shape, x.rank, x.shape)
    if size == 0:
        return empty_like(_get_passed_fill(f, w, x), w.rank, w.shape, x.rank, x.shape)
    pace: Pace = BLANK
    results: Results = BLANK
    start_loop(address(pace), size)
    begin_results(address(results), w.rank, w.shape, x.rank, x.shape, size)
    try:
        for row in range(w.size):
            if is_due(address(pace)):
                rest = _rest_of_table(address(pace), row, f, w, x)
                if rest is not None:
                    return finished_results(address(results), rest)
            clock.ticks += x.size
            for column in range(x.size):
                poll()
                out = next_result(address(results))
                out[0] = settled(call(f, keep(element(w, row)), keep(element(x, column))))
        return finished_results(address(results), None)
    finally:
        release_results(address(results))


@cfunc
def _each(f: Word, x: Word) -> Word:
    if is_array(x) and is_numeric(x) and monadic_operation(f) is not None:
        return attempt(call(f, NOTHING, x))
    if _is_few(x) and constant_of(f) == UNSET and (glyph_of(f) == 0 or cast(Array, at(x)).size <= _CALLED):
        return attempt(_each_of_few(f, NOTHING, x))
    return attempt(_each_in_full(f, x))


@cfunc
def _each_in_full(f: Word, word: Word) -> Word:
    moves = _is_spare(word)
    value = take(word)
    if type(value) is not Array:
        value = to_array(value)
    if constant_of(f) != UNSET:
        return wrap(
            _broadcast_constant(constant_of(f), cast(Array, value).rank, cast(Array, value).shape, 0, NULL)
        )
    if cast(Array, value).size == 0:
        return wrap(value)
    known: Array | None = each_of_one(glyph_of(f), cast(Array, value)) if glyph_of(f) else None
    if known is None:
        known = _each_in_turn(f, None, cast(Array, value), cast(Array, value), False, moves)
    return wrap(known)


@cfunc
def _each_of_two(f: Word, w: Word, x: Word) -> Word:
    moves_w, moves_x = _is_spare(w), _is_spare(x)
    left, right = take_left(w, x), take(x)
    return wrap(_each_pair(f, to_array(left), to_array(right), moves_w, moves_x))


@final
@cclass
class _Each(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if unlikely(newest_transaction != NULL):
            x = _unshare_argument(x, w)
            w = _unshare_argument(w, x)
        if w == NOTHING:
            return attempt(_each(f, x))
        if (
            is_numeric(w)
            and is_numeric(x)
            and (is_array(w) or is_array(x))
            and dyadic_operation(f) is not None
        ):
            return attempt(call(f, w, x))
        if (
            _is_few(w)
            and _is_few(x)
            and same_shape(cast(Array, at(w)), cast(Array, at(x)))
            and constant_of(f) == UNSET
        ):
            if glyph_of(f) == 0 or cast(Array, at(x)).size <= _CALLED or cast(Array, at(x)).kind == BOXED:
                return attempt(_each_of_few(f, w, x))
        return attempt(_each_of_two(f, w, x))


@final
@cclass
class _Table(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if w == NOTHING:
            return attempt(_each(f, x))
        left, right = take_left(w, x), take(x)
        rows, columns = to_array(left), to_array(right)
        if rows.kind != BOXED and columns.kind != BOXED and dyadic_operation(f) is not None:
            if cast(float, rows.size) * columns.size > _FEW:
                return table_flat(f, rows, columns)
        return wrap(_table(f, rows, columns))


@cfunc
def operand_numbers(name: str, g: Word, w: object, x: object, numbers: Ints) -> int:
    """Read the numbers that Rank's or Depth's right operand gives for 𝕨 and 𝕩. Infinities become large."""
    given = to_array(invoke(g, w, x))
    if given.rank > 1 or not 1 <= given.size <= 3:
        raise refused(name, "𝔾 must give one, two or three integers", w, x)
    for index in range(given.size):
        word = element(given, index)
        if not is_number(word) or to_float(word) != floor(to_float(word)):
            raise refused(name, "𝔾 must give integers or infinities", w, x)
    for side in range(2):
        index = (2 if w is None else 1 - side) % given.size
        value = to_float(element(given, given.size - 1 - index))
        numbers[side] = cast(int, max(-(2.0**60), min(2.0**60, value)))
    return 0


@cfunc
def _deeper_than(word: Word, limit: int) -> bool:
    if not is_array(word) or limit == 0:
        return is_array(word)
    if cast(Array, at(word)).kind == BOXED:
        poll()
        for index in range(cast(Array, at(word)).size):
            if _deeper_than(element(cast(Array, at(word)), index), limit - 1):
                return True
    return False


@cfunc
def _descends(word: Word, depth: int) -> bool:
    return is_array(word) if depth < 0 else _deeper_than(word, depth)


@cfunc
@inline
def _below(depth: int) -> int:
    return depth if depth >= 0 else _REACHED if depth == -1 else depth + 1


@cfunc
def _map_fills(f: Word, w: Word, x: Word, w_depth: int, x_depth: int) -> object:
    """Return the fill of an empty result of Depth, or None. An argument at `_REACHED` is passed whole."""
    # As in CBQN, depth 0 gives no fill.
    if w_depth == 0 or x_depth == 0 or not is_pure(f):
        return None
    left = None if w == NOTHING else unwrap(w) if w_depth == _REACHED else blank(fill_of(cast(Array, at(w))))
    right = unwrap(x) if x_depth == _REACHED else blank(fill_of(cast(Array, at(x))))
    if right is None or (left is None and w != NOTHING):
        return None
    try:
        return take(
            _at_depth(f, w if left is None else peek(left), peek(right), _below(w_depth), _below(x_depth))
        )
    except BQNError as error:
        if is_resource_error(error):
            raise
        return None


@cfunc
def _at_depth(f: Word, w: Word, x: Word, w_depth: int, x_depth: int) -> Word:
    """Borrows its arguments."""
    poll()
    into_w: bool = w_depth != _REACHED and _descends(w, w_depth)
    into_x: bool = x_depth != _REACHED and _descends(x, x_depth)
    if not (into_w or into_x):
        return settled(call(f, keep(w), keep(x)))
    if w == NOTHING and x_depth == 0 and is_numeric(x) and monadic_operation(f) is not None:
        return settled(call(f, w, keep(x)))
    model = cast(Array, at(x if into_x else w))
    if into_w and into_x:
        model = agreeing("⚇", cast(Array, at(w)), cast(Array, at(w)).rank, model, model.rank)
    if model.size == 0:
        fill = _map_fills(f, w, x, w_depth if into_w else _REACHED, x_depth if into_x else _REACHED)
        return wrap(empty_like(UNSET if fill is None else peek(fill), model.rank, model.shape, 0, NULL))
    result = new_like(BOXED, model)
    for index in range(result.size):
        left, right = w, x
        if into_w:
            left = element(
                cast(Array, at(w)), source_index(index, result.size // cast(Array, at(w)).size, result.size)
            )
        if into_x:
            right = element(
                cast(Array, at(x)), source_index(index, result.size // cast(Array, at(x)).size, result.size)
            )
        put(result, index, _at_depth(f, left, right, _below(w_depth), _below(x_depth)))
    return wrap(finished(result))


@final
@cclass
class _Depth(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        depths: Annotated[Ints, 2] = BLANK
        left, right = take_left(w, x), take(x)
        operand_numbers("⚇", g, left, right, depths)
        return _at_depth(f, NOTHING if left is None else peek(left), peek(right), depths[0], depths[1])


_EACH: Word = register("¨", _Each(), MODIFIER1)
_TABLE: Word = register("⌜", _Table(), MODIFIER1)
register("⚇", _Depth(), MODIFIER2)
