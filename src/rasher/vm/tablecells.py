"""The commonest uses of Cells on a flat table, for which setting up a batch can cost more than the work."""

from cython import cast, cfunc

from rasher.kernels.kinds import BIT, F64
from rasher.primitives.arithmetic import dyadic_operation, is_arithmetic
from rasher.primitives.rows import enclosed_cells
from rasher.primitives.short import (
    MODERATE,
    copy_short,
    flat_rank,
    kind_in,
    list_of_bits,
    short_list,
    small_integer,
    spread_short,
)
from rasher.primitives.tablefolds import fold_along, scan_along
from rasher.primitives.take import complement
from rasher.runtime.c import Word, attempt, magnitude, u64
from rasher.values.array import Array, fresh, same_shape, wrap
from rasher.values.comparison import runs_match
from rasher.values.function import glyph_of, is_derived, modifier_of, parts_of
from rasher.values.storage import kind_of, width_shift
from rasher.values.words import NOTHING, UNSET, at, number
from rasher.vm.batch import FEW_ROWS, column, short_column


@cfunc
def _matched_rows(w: Word, x: Word, rows: int, length: int) -> Word:
    bits: u64 = 0
    left, right, shift = cast(Array, at(w)).data, cast(Array, at(x)).data, width_shift(kind_in(x))
    # Most rows that differ do so at once, which needs no call. Only floats can match with other bytes.
    is_plain: bool = kind_in(w) == kind_in(x) and kind_in(x) != BIT and kind_in(x) != F64
    for row in range(rows):
        start = row * length
        if not is_plain or left[start << shift] == right[start << shift]:
            bits |= cast(u64, runs_match(cast(Array, at(w)), start, cast(Array, at(x)), start, length)) << row
    return list_of_bits(bits, rows)


@cfunc
def _taken_from_rows(x: Word, rows: int, length: int, start: int, count: int) -> Word:
    result = fresh(kind_in(x), 2, rows * count)
    cast(Array, at(result)).shape[0], cast(Array, at(result)).shape[1] = rows, count
    for row in range(rows):
        copy_short(result, row * count, x, row * length + start, count)
    return result


@cfunc
def _lengths(rows: int, length: int) -> Word:
    result = short_list(kind_of(number(length)), rows)
    spread_short(result, 0, rows, number(length))
    return result


@cfunc
def _along_rows(f: Word, x: Array) -> Word:
    glyph, op = modifier_of(f), dyadic_operation(parts_of(f)[0])
    if op is None or glyph not in (ord("´"), ord("˝"), ord("`")):
        return UNSET
    return wrap(scan_along(op, x, 1) if glyph == ord("`") else fold_along(op, x, 1))


@cfunc
def on_rows(f: Word, w: Word, x: Word) -> Word:
    """`w f˘ x` for a borrowed flat table that is not empty, or UNSET."""
    glyph: int = glyph_of(f)
    rows, length = cast(Array, at(x)).shape[0], cast(Array, at(x)).shape[1]
    if w == NOTHING and kind_in(x) <= F64 and is_derived(f) and is_arithmetic(parts_of(f)[0]):
        return attempt(_along_rows(f, cast(Array, at(x))))
    amount: int = 0 if w == NOTHING else small_integer(w)
    if (glyph == ord("⊑") or glyph == ord("⊏")) and -length <= amount < length:
        place: int = amount + length if amount < 0 else amount
        if rows <= FEW_ROWS:
            return attempt(short_column(x, length, place))
        return wrap(column(cast(Array, at(x)), 1, place))
    if rows > FEW_ROWS:
        return UNSET
    if w == NOTHING:
        if glyph == ord("<"):
            return wrap(enclosed_cells(cast(Array, at(x)), 1))
        if glyph == ord("≠"):
            return attempt(_lengths(rows, length))
        return UNSET
    if glyph == ord("≡") and flat_rank(w) == 2 and same_shape(cast(Array, at(w)), cast(Array, at(x))):
        return attempt(_matched_rows(w, x, rows, length))
    if (glyph == ord("↑") or glyph == ord("↓")) and 0 < magnitude(amount) < length:
        amount = amount if glyph == ord("↑") else complement(amount, length)
        if rows * magnitude(amount) <= MODERATE:
            start: int = length + amount if amount < 0 else 0
            return attempt(_taken_from_rows(x, rows, length, start, magnitude(amount)))
    return UNSET
