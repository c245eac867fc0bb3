"""A batch holds one value for each position of a frame, and a primitive runs on all of them at once.

Each function here gives None for a case that it does not cover, and may raise any error for one that is
wrong. The caller then makes a call for each cell.
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, exceptval, final, inline

from rasher.fusion.attempts import MAXIMUM, MINIMUM
from rasher.fusion.sources import cycled, offered, written
from rasher.kernels.kinds import BIT, F64
from rasher.primitives.arguments import AXES, axis_numbers, is_nested, position
from rasher.primitives.arithmetic import dyadic_operation, monadic_operation
from rasher.primitives.flatsort import order_rows
from rasher.primitives.properties import list_of_integers
from rasher.primitives.reshape import counted, cycled_short, ravel
from rasher.primitives.rows import enclosed_cells, flat_indices, joined_cells, rotated_cells, searched_rows
from rasher.primitives.search import FEW
from rasher.primitives.select import permuted_cells, select_along, select_cells
from rasher.primitives.shift import reversed_along, slide
from rasher.primitives.short import SHORT, gather_short, kind_in, list_like
from rasher.primitives.strided import rearranged, strides_of
from rasher.primitives.tablefolds import fold_along
from rasher.primitives.take import complement, take_axes
from rasher.primitives.transpose import reordered, transpose, windows_along
from rasher.runtime.c import BLANK, Address, Ints, Raw, Ref, TypeSlots, Word, Words, memcpy
from rasher.runtime.memory import allocate, release, size_class
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    Array,
    array_of,
    cell_size,
    checked_size,
    element,
    fill_of,
    is_array,
    is_deferred,
    new_array,
    new_framed,
    product,
    same_lengths,
    set_fill,
    unwrap,
    wrap,
)
from rasher.values.comparison import runs_match
from rasher.values.elements import cell_of, enclosed, new_from, reshaped, sliced, to_array
from rasher.values.fills import shared_fill
from rasher.values.function import call, glyph_of, invoke, primitive
from rasher.values.storage import BOXED, common_kind, put_integer
from rasher.values.words import (
    NOTHING,
    UNSET,
    ZERO,
    at,
    drop,
    is_number,
    is_object,
    keep,
    lend,
    number,
    to_float,
)

# A cell of up to this many elements is rearranged by the positions that the primitive gives for one.
_NUMBERED: Final[int] = 512
# A value is repeated for each cell only up to this many elements, or this many times the other argument's.
_SPREAD_SIZE: Final[int] = 1 << 18
_SPREAD_FACTOR: Final[int] = 16
_BATCH_BYTES: Final[int] = 40
# Up to this many rows are quicker one by one than by a kernel. Their bits fit a word.
FEW_ROWS: Final[int] = 32


@final
@cclass
class Batch:
    """Made only by `batch`, which is far quicker than Python's way."""

    # An array, perhaps deferred, of the cells under `frame` axes. With no frame, the one value for all.
    word: Word
    frame: int
    # Whether the values are the array's elements, rather than cells of rank 0.
    atoms: bool


@cfunc
@exceptval(check=False)
def _free(raw: Raw) -> None:
    drop(cast(Batch, raw).word)
    release(raw, size_class(_BATCH_BYTES))


cast(Ref[TypeSlots], Batch).tp_dealloc = _free


@cfunc
def batch(word: Word, frame: int, atoms: bool) -> Batch:
    """Consumes the word."""
    start = cast(Words, NULL)
    try:
        start = cast(Words, allocate(size_class(_BATCH_BYTES)))
    finally:
        if start == NULL:
            drop(word)
    start[0], start[1] = 0, cast(Word, cast(Address, Batch))
    result: Batch = cast(Batch, cast(Address, start))
    result.word, result.frame, result.atoms = word, frame, atoms and frame > 0
    return result


@cfunc
@inline
def cells(array: Array, frame: int) -> Batch:
    return batch(keep(lend(array)), frame, False)


@cfunc
@inline
def resolved(x: Batch) -> Array:
    word = x.word
    return cast(Array, at(word)) if is_array(word) and not is_deferred(word) else to_array(unwrap(word))


@cfunc
@inline
def cell_rank(x: Batch) -> int:
    return cast(Array, at(x.word)).rank - x.frame if is_array(x.word) else 0


@cfunc
@inline
def cell_shape(x: Batch) -> Ints:
    return cast(Array, at(x.word)).shape + x.frame if is_array(x.word) else cast(Ints, NULL)


@cfunc
@inline
def is_flat(x: Batch) -> bool:
    return cast(Array, at(x.word)).kind != BOXED if is_array(x.word) else not is_object(x.word)


@cfunc
def may_spread(size: float, other: int) -> bool:
    return size <= max(_SPREAD_SIZE, _SPREAD_FACTOR * other)


@cfunc
def _with_cells(x: Array, frame: int, rank: int, shape: Ints) -> Array:
    return sliced(x, 0, frame, x.shape, rank, shape)


@cfunc
def _listed(x: Array, frame: int) -> Array:
    size = cell_size(x, frame)
    return x if x.rank == frame + 1 else _with_cells(x, frame, 1, address(size))


@cfunc
def _selected(w: Array, x: Array, frame: int) -> Array:
    """The elements at the same positions in each cell."""
    return select_along(w, _listed(x, frame), frame)


@cfunc
def short_column(x: Word, size: int, place: int) -> Word:
    """The element at one position in each major cell, of `size` elements."""
    places: Annotated[Ints, FEW_ROWS] = BLANK
    rows = cast(Array, at(x)).shape[0]
    result = list_like(x, rows)
    for row in range(rows):
        places[row] = row * size + place
    gather_short(cast(Array, at(result)).data, cast(Array, at(x)).data, kind_in(x), places, rows)
    return result


@cfunc
def column(x: Array, frame: int, place: int) -> Array:
    """The element at one position in each cell."""
    strides: Annotated[Ints, AXES] = BLANK
    if frame == 1 and x.shape[0] <= FEW_ROWS:
        return array_of(short_column(lend(x), cell_size(x, 1), place))
    if x.kind == BIT and product(x.shape, frame) > SHORT:
        found = permuted_cells(address(place), 1, x, frame, 0, NULL) if cell_size(x, frame) <= 8 else None
        return _selected(enclosed(number(place), 0), x, frame) if found is None else found
    strides_of(x.shape, x.rank, strides)
    return rearranged(new_from(x, frame, x.shape, x.rank), x, place, strides)


@cfunc
def with_unit_axis(x: Array, axis: int) -> Array:
    shape: Annotated[Ints, AXES] = BLANK
    shape[0] = 1
    memcpy(shape + 1, x.shape + axis, 8 * (x.rank - axis))
    return _with_cells(x, axis, x.rank - axis + 1, shape)


@cfunc
def arithmetic(f: Word, w: Batch, x: Batch) -> Batch | None:
    """Batches agree on their leading axes as their cells do, once a single array is repeated."""
    if not (is_flat(w) and is_flat(x)):
        return None
    atoms: bool = (w.atoms or not is_object(w.word)) and (x.atoms or not is_object(x.word))
    many: Batch = w if w.frame else x
    one: Batch = x if w.frame else w
    if one.frame == 0 and cell_rank(one) > 0:
        single, model = resolved(one), cast(Array, at(many.word))
        size = checked_size(many.frame, model.shape, single.rank, single.shape)
        if not may_spread(size, model.size):
            return None
        if size <= SHORT:
            repeated = new_framed(single.kind, many.frame, model.shape, single.rank, single.shape)
            one = batch(keep(cycled_short(lend(repeated), lend(single))), many.frame, False)
        else:
            word = offered(cycled(single), size, many.frame, model.shape, single.rank, single.shape)
            one = batch(word, many.frame, False)
        w, x = w if w.frame else one, one if w.frame else x
    return batch(call(f, keep(w.word), keep(x.word)), many.frame, atoms)


@cfunc
def _described(glyph: int, x: Batch) -> Batch | None:
    rank = cell_rank(x)
    if glyph == ord("≢"):
        return cells(list_of_integers(cell_shape(x), rank), 0)
    if glyph == ord("≡"):
        return batch(number(not x.atoms), 0, False) if is_flat(x) else None
    return batch(number(rank if glyph == ord("=") else cell_shape(x)[0] if rank else 1), 0, False)


@cfunc
def _on_lists(glyph: int, x: Array, frame: int) -> Array | None:
    length = x.shape[frame]
    if glyph in (ord("⊐"), ord("⊒"), ord("∊")):
        return searched_rows(glyph, None, x, frame) if length <= FEW else None
    if x.kind == BIT and glyph in (ord("∧"), ord("∨")):
        return order_rows(x, length, glyph == ord("∨"), False)
    if glyph not in (ord("∧"), ord("∨"), ord("⍋"), ord("⍒")) or length > (
        SHORT if x.kind == BIT else _NUMBERED << 6
    ):
        return None
    return order_rows(x, length, glyph in (ord("∨"), ord("⍒")), glyph in (ord("⍋"), ord("⍒")))


@cfunc
def monadic(f: Word, x: Batch) -> Batch | None:
    order: Annotated[Ints, AXES] = BLANK
    glyph, frame, rank = glyph_of(f), x.frame, cell_rank(x)
    if monadic_operation(f) is not None:
        return batch(call(f, NOTHING, keep(x.word)), frame, x.atoms) if is_flat(x) else None
    if glyph in (ord("≠"), ord("="), ord("≢"), ord("≡")):
        return _described(glyph, x)
    array = resolved(x)
    result: Array | None = None
    if glyph == ord("<") or glyph == ord("⋈"):
        result = array if x.atoms else enclosed_cells(array, frame)
        result = result if glyph == ord("<") else with_unit_axis(result, frame)
    elif glyph == ord("⊑"):
        return batch(wrap(column(array, frame, 0) if rank else array), frame, True)
    elif glyph == ord("⥊") or glyph == ord("≍"):
        result = _listed(array, frame) if glyph == ord("⥊") else with_unit_axis(array, frame)
    elif glyph == ord("⍉") and rank > 1 and 8 * cell_size(array, frame) <= min(array.size, 8 * SHORT):
        result = _selected(cast(Array, transpose(counted(rank, array.shape + frame))), array, frame)
    elif glyph == ord("⍉"):
        for axis in range(frame + 1):
            order[axis] = axis if axis < frame else array.rank - 1
        result = array if rank < 2 else reordered(array, order, frame + 1)
    elif rank == 0:
        return None
    elif glyph == ord("⌽"):
        result = reversed_along(array, frame)
    elif glyph == ord("⊏"):
        result = column(array, frame, 0) if rank == 1 else select_along(enclosed(ZERO, 0), array, frame)
    elif glyph == ord("»") or glyph == ord("«"):
        return _slid(glyph, NOTHING, array, frame)
    elif rank == 1 and array.kind != BOXED:
        result = _on_lists(glyph, array, frame)
    return None if result is None else cells(result, frame)


@cfunc
def _slid(glyph: int, w: Word, x: Array, frame: int) -> Batch | None:
    word = slide(glyph, w, x, frame)
    return None if word == UNSET else batch(word, frame, False)


@cfunc
def _taken(drops: bool, amounts: Ints, count: int, x: Array, frame: int) -> Array:
    """The amounts follow room for the frame."""
    for axis in range(frame + count):
        if axis < frame:
            amounts[axis] = x.shape[axis]
        elif drops:
            amounts[axis] = complement(amounts[axis], x.shape[axis])
    return take_axes(x, amounts, frame + count)


@cfunc
def _rearranged(f: Word, w: object, x: Array, frame: int) -> Batch | None:
    """A structural primitive with one left argument for all cells."""
    numbers: Annotated[Ints, 2 * AXES] = BLANK
    glyph, rank, size = glyph_of(f), x.rank - frame, cell_size(x, frame)
    if glyph in (ord("↑"), ord("↓"), ord("⌽"), ord("↕")):
        count = axis_numbers(w, numbers + frame)
        if count > rank:
            return None
        if glyph == ord("↑") or glyph == ord("↓"):
            return cells(_taken(glyph == ord("↓"), numbers, count, x, frame), frame)
        if glyph == ord("⌽") and count == 1 and x.kind != BOXED:
            return _slid(glyph, number(numbers[frame] % x.shape[frame]), x, frame)
        if glyph == ord("↕") and size > 64:
            return cells(windows_along(numbers + frame, count, x, frame), frame)
    if glyph == ord("⊏") and rank and not is_nested(to_array(w)):
        return cells(select_along(to_array(w), x, frame), frame)
    if glyph == ord("⥊"):
        lengths = to_array(w)
        wanted: float = 1
        for axis in range(lengths.size):
            wanted *= to_float(element(lengths, axis))
        if lengths.kind == BOXED or wanted == size:
            cell = cast(Array, invoke(f, w, cell_of(x, frame, 0, size)))
            return cells(_with_cells(x, frame, cell.rank, cell.shape), frame) if cell.size == size else None
    if size > _NUMBERED:
        return None
    places = invoke(f, w, counted(rank, x.shape + frame))
    if is_nested(to_array(places)) or (glyph == ord("⊑") and x.kind == BOXED and type(places) is Array):
        return None
    return batch(wrap(_selected(to_array(places), x, frame)), frame, type(places) is not Array)


@cfunc
@inline
def _as_rows(x: Batch) -> Array:
    shape: Annotated[Ints, 2] = BLANK
    array = resolved(x)
    shape[0], shape[1] = product(array.shape, x.frame), cell_size(array, x.frame)
    return (
        ravel(array)
        if x.frame == 0
        else array
        if array.rank == 2 == x.frame + 1
        else reshaped(array, 2, shape)
    )


@cfunc
def _joined(w: Batch, x: Batch, couples: bool) -> Batch | None:
    shape: Annotated[Ints, AXES + 1] = BLANK
    high: Batch = w if cell_rank(w) >= cell_rank(x) else x
    low: Batch = x if high is w else w
    rank: int = cell_rank(high) + (couples or cell_rank(high) == 0)
    high_extra, low_extra = cell_rank(high) - rank + 1, cell_rank(low) - rank + 1
    if low_extra < 0 or not same_lengths(
        cell_shape(high) + high_extra, cell_shape(low) + low_extra, rank - 1
    ):
        return None
    shape[0] = (cell_shape(high)[0] if high_extra else 1) + (cell_shape(low)[0] if low_extra else 1)
    for axis in range(1, rank):
        shape[axis] = cell_shape(high)[high_extra + axis - 1]
    left, right, many = _as_rows(w), _as_rows(x), w if w.frame else x
    result = new_framed(
        common_kind(left.kind, right.kind), many.frame, cast(Array, at(many.word)).shape, rank, shape
    )
    set_fill(result, shared_fill(fill_of(left), fill_of(right)))
    return cells(joined_cells(result, many.frame, left, right), many.frame)


@cfunc
def _shifted(glyph: int, w: Batch, x: Batch) -> Batch | None:
    amounts: Annotated[Ints, AXES + 1] = BLANK
    if cell_rank(x) == 0 or cell_rank(w) > cell_rank(x) or not (is_flat(w) and is_flat(x)):
        return None
    result: Batch | None = None if is_object(w.word) else _slid(glyph, w.word, resolved(x), x.frame)
    if result is not None:
        return result
    result = _joined(w, x, False) if glyph == ord("»") else _joined(x, w, False)
    if result is None:
        return None
    amounts[result.frame] = cell_shape(x)[0] if glyph == ord("»") else -cell_shape(x)[0]
    return cells(_taken(False, amounts, 1, resolved(result), result.frame), result.frame)


@cfunc
def _matched(w: Batch, x: Batch, matches: bool) -> Batch | None:
    if not (is_flat(w) and is_flat(x)):
        return None
    rank = cell_rank(w)
    if (
        rank != cell_rank(x)
        or not same_lengths(cell_shape(w), cell_shape(x), rank)
        or (w.atoms or not is_object(w.word)) != (x.atoms or not is_object(x.word))
    ):
        return batch(number(not matches), 0, False)
    size = product(cell_shape(w), rank)
    many = w if w.frame else x
    # Long cells mostly differ near the start.
    if size >= SHORT // 2 or cast(Array, at(many.word)).size <= SHORT:
        left, right, result = (
            resolved(w),
            resolved(x),
            new_array(BIT, many.frame, cast(Array, at(many.word)).shape),
        )
        for index in range(result.size):
            same = runs_match(
                left, index * size if w.frame else 0, right, index * size if x.frame else 0, size
            )
            put_integer(result.data, BIT, index + poll(), same == matches)
        return batch(wrap(result), many.frame, True)
    tests = arithmetic(_EQUALS if matches else _DIFFERS, w, x)
    if tests is None:
        return None
    rows = _listed(resolved(tests), tests.frame)
    return batch(wrap(fold_along(MINIMUM if matches else MAXIMUM, rows, tests.frame)), tests.frame, True)


@cfunc
def _searched(f: Word, w: Batch, x: Batch) -> Batch | None:
    glyph = glyph_of(f)
    among: Batch = x if glyph == ord("∊") else w
    sought: Batch = w if glyph == ord("∊") else x
    if among.frame == 0:
        if cell_rank(sought) < cell_rank(among) - (glyph != ord("⍷")):
            return None
        return batch(call(f, keep(w.word), keep(x.word)), sought.frame, False)
    if glyph not in (ord("⊐"), ord("∊")) or cell_rank(among) != 1 or cell_shape(among)[0] > FEW:
        return None
    rows, values, frame = resolved(among), resolved(sought), among.frame
    if common_kind(rows.kind, values.kind) == BOXED or not may_spread(
        cast(float, rows.size) * values.size * (sought.frame == 0), rows.size * cell_shape(among)[0]
    ):
        return None
    if sought.frame == 0:
        values = written(cycled(values), frame, rows.shape, values.rank, values.shape)
    found = searched_rows(ord("⊐"), rows, values, frame)
    return batch(
        wrap(found) if glyph == ord("⊐") else call(_BELOW, wrap(found), number(rows.shape[frame])),
        frame,
        False,
    )


@cfunc
def _indexed(glyph: int, w: Batch, x: Batch) -> Batch | None:
    """Select or Pick, with indices of each cell's own."""
    indices, array, frame, rank = resolved(w), resolved(x), w.frame, cell_rank(x)
    picks: bool = glyph == ord("⊑")
    if indices.kind > F64 or rank == 0:
        return None
    if picks and not (rank == 1 if w.atoms else cell_rank(w) == 1 and indices.shape[frame] == rank):
        return None
    axes: int = rank if picks else 1
    if x.frame or axes > 1:
        indices = flat_indices(indices, axes, cell_shape(x), product(array.shape, x.frame))
    indices = reshaped(indices, frame + (0 if picks else cell_rank(w)), cast(Array, at(w.word)).shape)
    return batch(wrap(select_cells(indices, array, x.frame + axes)), frame, picks)


@cfunc
def dyadic(f: Word, w: Batch, x: Batch) -> Batch | None:
    """The frames are the same, unless one is absent."""
    glyph = glyph_of(f)
    if dyadic_operation(f) is not None:
        return arithmetic(f, w, x)
    if glyph == ord("∾") or glyph == ord("≍"):
        return _joined(w, x, glyph == ord("≍"))
    if glyph == ord("⋈"):
        atoms: bool = (w.atoms or not is_object(w.word)) and (x.atoms or not is_object(x.word))
        return _joined(w, x, True) if atoms else None
    if glyph == ord("»") or glyph == ord("«"):
        return _shifted(glyph, w, x)
    if glyph == ord("≡") or glyph == ord("≢"):
        return _matched(w, x, glyph == ord("≡"))
    if glyph in (ord("⊐"), ord("∊"), ord("⍋"), ord("⍒"), ord("⍷")):
        return _searched(f, w, x)
    if glyph == ord("⊑") and is_number(w.word) and cell_rank(x) == 1:
        return batch(wrap(column(resolved(x), x.frame, position(w.word, cell_shape(x)[0]))), x.frame, True)
    if w.frame == 0:
        if x.atoms or glyph not in (
            ord("⥊"),
            ord("↑"),
            ord("↓"),
            ord("↕"),
            ord("⌽"),
            ord("⍉"),
            ord("/"),
            ord("⊏"),
            ord("⊑"),
        ):
            return None
        return _rearranged(f, unwrap(w.word), resolved(x), x.frame)
    if glyph == ord("⊏") or glyph == ord("⊑"):
        return _indexed(glyph, w, x)
    if glyph == ord("⌽") and x.frame and cell_rank(x) and cell_rank(w) == 0:
        return cells(rotated_cells(resolved(w), resolved(x), x.frame), x.frame)
    return None


_EQUALS: Word = primitive("=")
_DIFFERS: Word = primitive("≠")
_BELOW: Word = primitive("<")
