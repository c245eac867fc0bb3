"""Insert and Scan by arithmetic functions, along any axis of a numeric array that is not empty.

+ ⌊ ⌈                     see `columns`; narrow tables first become wider ones, where the order is free
logic on bits             see `bitrows`; down a table, each half is combined with the other
others, on a short axis   one call for each position along it
others, on a long axis    one fold or scan for each list along it
"""

from typing import Annotated, Final

from cython import address, cast, cfunc, inline

from rasher.fusion.attempts import ADD, MAXIMUM, MINIMUM, MULTIPLY, Operation, on_floats
from rasher.fusion.mapping import map_flat
from rasher.fusion.plan import Plan
from rasher.kernels.kinds import BIT, F64, I8
from rasher.primitives.arguments import AXES
from rasher.primitives.bitrows import ALL, ANY, EQUAL, UNEQUAL, fold_bit_rows, scan_bit_rows
from rasher.primitives.columns import TOGETHER, along_axis, fold_narrow
from rasher.primitives.folds import OR, fold_numbers, scan_numbers
from rasher.primitives.jobs import bounds_of
from rasher.primitives.join import join, join_to, merge_cells
from rasher.primitives.pervasion import EQUALS, NOT_EQUALS
from rasher.primitives.take import cells_from
from rasher.primitives.transpose import reordered
from rasher.runtime.c import BLANK, Floats, Ints, Word, Words
from rasher.runtime.safepoint import poll
from rasher.runtime.split import THREADED
from rasher.values.accelerator import is_held
from rasher.values.array import (
    Array,
    cell_size,
    is_deferred,
    item,
    new_array,
    new_framed,
    new_like,
    new_list,
    product,
    put,
    settled,
    take,
    unwrap,
    wrap,
)
from rasher.values.elements import cell_of, converted, finished, reshaped, sliced
from rasher.values.storage import BOXED, integer_in, kind_of, put_integer
from rasher.values.words import NOTHING, at, is_unique, lend, number, replace

# No sum of this many i32 values is rounded.
_EXACT_TERMS: Final[int] = 1 << 22
# Up to this many elements are quicker one by one.
_FEW: Final[int] = 24
# Elements in the rows that a narrow table is regrouped into.
_WIDE_ROW: Final[int] = 512
# Elements of a chain that are stored at a time, to be folded while they are in the cache.
_SLAB: Final[int] = 1 << 17


@cfunc
def _logic_of(op: Operation) -> int:
    if op is MAXIMUM or op is OR or op is MINIMUM or op is MULTIPLY:
        return ALL if op is MINIMUM or op is MULTIPLY else ANY
    return UNEQUAL if op is NOT_EQUALS else EQUAL if op is EQUALS else -1


@cfunc
def _combined(op: Operation, w: Array, x: Array) -> Array:
    return cast(Array, take(map_flat(op, lend(w), lend(x), False)))


@cfunc
def _by_halves(op: Operation, x: Array) -> Array:
    while x.shape[0] > 1:
        length = x.shape[0]
        half: int = length // 2 if length < 128 else length // 2 & -64
        pairs = _combined(op, cells_from(x, 0, half), cells_from(x, half, half))
        x = (
            pairs
            if 2 * half == length
            else cast(Array, join_to(pairs, cells_from(x, 2 * half, length - 2 * half)))
        )
    return cell_of(x, 1, 0, x.size)


@cfunc
def _regrouped(op: Operation, x: Array) -> Array:
    """Fewer major cells with the same fold, from planes for the threads whose rows fill the vectors."""
    shape: Annotated[Ints, 3] = BLANK
    width = cell_size(x, 1)
    together: int = 1 if width >= _WIDE_ROW else 64 if width < 16 and x.shape[0] >= 4096 else 16
    shape[1] = min(x.shape[0] // together, 255 if x.kind == I8 else 1024)
    shape[0], shape[2] = x.shape[0] // (together * shape[1]), together * width
    used, left = shape[0] * shape[1] * together, shape[0] * together
    folded = along_axis(op, reshaped(x, 3, shape), 1, False)
    folded = sliced(folded, 0, 1, address(left), x.rank - 1, x.shape + 1)
    if used == x.shape[0]:
        return folded
    return cast(Array, join_to(folded, fold_along(op, cells_from(x, used, x.shape[0] - used), 0)))


@cfunc
def _is_exact(op: Operation, x: Array, length: int) -> bool:
    """Whether the order of a fold does not matter."""
    if op is not ADD or x.kind == F64:
        return op is not ADD
    if length <= _EXACT_TERMS:
        return True
    bounds = bounds_of(x, x.size)
    return cast(float, max(bounds.high, -bounds.low)) * length < 2.0**53


@cfunc
def _axis_moved(x: Array, axis: int, target: int) -> Array:
    order: Annotated[Ints, AXES] = BLANK
    for index in range(x.rank):
        rest: int = index - (index > axis)
        order[index] = target if index == axis else rest + (rest >= target)
    return x if axis == target else reordered(x, order, x.rank)


@cfunc
def _by_positions(op: Operation, x: Array, axis: int, scans: bool) -> Array:
    x = _axis_moved(x, axis, 0)
    length, size = x.shape[0], cell_size(x, 1)
    totals = new_list(BOXED, length if scans else 1)
    put(totals, 0, wrap(cell_of(x, 1, 0 if scans else length - 1, size)))
    words = cast(Words, totals.data)
    for index in range(1, length):
        cell = cell_of(x, 1, (index if scans else length - 1 - index) + poll(), size)
        if scans:
            words[index] = settled(map_flat(op, words[index - 1], lend(cell), False))
        else:
            replace(words, map_flat(op, lend(cell), words[0], False))
    return _axis_moved(merge_cells(totals), 0, axis) if scans else cast(Array, item(totals, 0))


@cfunc
def _by_lists(op: Operation, x: Array, axis: int, scans: bool) -> Array:
    x = _axis_moved(x, axis, x.rank - 1)
    results = new_array(BOXED, x.rank - 1, x.shape)
    for index in range(results.size):
        row = cell_of(x, x.rank - 1, index + poll(), x.shape[x.rank - 1])
        put(
            results,
            index,
            wrap(scan_numbers(op, NOTHING, row)) if scans else fold_numbers(op, NOTHING, lend(row)),
        )
    return _axis_moved(merge_cells(results), x.rank - 1, axis) if scans else finished(results)


@cfunc
def _one_by_one(op: Operation, x: Array, axis: int, scans: bool) -> Array:
    values: Annotated[Floats, _FEW] = BLANK
    length, width = x.shape[axis], cell_size(x, axis + 1)
    result: Array = (
        new_like(F64, x) if scans else new_framed(F64, axis, x.shape, x.rank - axis - 1, x.shape + axis + 1)
    )
    for index in range(x.size):
        values[index] = cast(Floats, x.data)[index] if x.kind == F64 else integer_in(x.data, x.kind, index)
    for plane in range(product(x.shape, axis)):
        for column in range(width):
            first = plane * length * width + column
            total = values[first if scans else first + (length - 1) * width]
            for step in range(1, length):
                if scans:
                    total = values[first + step * width] = on_floats(
                        op.code, op.on_floats, total, values[first + step * width]
                    )
                else:
                    total = on_floats(
                        op.code, op.on_floats, values[first + (length - 1 - step) * width], total
                    )
            if not scans:
                values[plane * width + column] = total
    kind: int = x.kind if op is MINIMUM or op is MAXIMUM or (x.kind == F64 and not op.compares) else BIT
    for index in range(result.size if kind == BIT else 0):
        kind = max(kind, kind_of(number(values[index])))
    result.kind = kind
    for index in range(result.size):
        if kind == F64:
            cast(Floats, result.data)[index] = values[index]
        else:
            put_integer(result.data, kind, index, cast(int, values[index]))
    return result


@cfunc
@inline
def _has_kernel(op: Operation, x: Array, axis: int) -> bool:
    """Whether one call of a kernel takes a small array as it is."""
    return axis == 0 and x.rank > 1 and x.kind != BIT and (op is ADD or op is MINIMUM or op is MAXIMUM)


@cfunc
def _by_calls(op: Operation, x: Array, axis: int, scans: bool) -> Array:
    if x.shape[axis] <= x.size // x.shape[axis] or (axis == 0 and cell_size(x, 1) >= 32):
        return _by_positions(op, x, axis, scans)
    return _by_lists(op, x, axis, scans)


@cfunc
def fold_along(op: Operation, x: Array, axis: int) -> Array:
    length, width = x.shape[axis], cell_size(x, axis + 1)
    if length == 1:
        return sliced(x, 0, axis, x.shape, x.rank - axis - 1, x.shape + axis + 1)
    logic: int = _logic_of(op) if x.kind == BIT else -1
    if x.kind == BIT and axis == x.rank - 1 and (logic >= 0 or op is ADD):
        return fold_bit_rows(logic, x)
    if x.size <= _FEW and not _has_kernel(op, x, axis):
        return _one_by_one(op, x, axis, False)
    if logic >= 0 and axis == 0 and length > 8 and width < 8 * _WIDE_ROW:
        return _by_halves(op, x)
    if (op is not ADD and op is not MINIMUM and op is not MAXIMUM) or (logic >= 0 and axis == 0):
        return _by_calls(op, x, axis, False)
    if width == 1 and length > _EXACT_TERMS:
        return _by_lists(op, x, axis, False)
    x = converted(x, max(I8, x.kind))
    if op is not ADD and axis == 0 and width < TOGETHER <= length // 2 and length < 1024:
        return fold_narrow(op, x)
    if (
        axis == 0
        and length >= (96 if x.kind == F64 else 256)
        and (width < 16 or (x.size >= THREADED and width < 16 * _WIDE_ROW))
    ):
        if _is_exact(op, x, length):
            return fold_along(op, _regrouped(op, x), 0)
    return along_axis(op, x, axis, False)


@cfunc
def fold_rows(op: Operation, x: Word, row_length: int) -> Array:
    """Fold along the last axis, of `row_length`, of a borrowed array that may be deferred."""
    shape: Annotated[Ints, 2] = BLANK
    array = cast(Array, at(x))
    # A slab starts on a whole word of bits.
    rows: int = max(1, _SLAB // (64 * row_length)) * 64
    if not (is_deferred(x) and is_unique(x)) or is_held(x) or 2 * rows * row_length > array.size:
        return fold_along(op, cast(Array, unwrap(x)), array.rank - 1)
    plan = Plan(x, 0)
    step = rows * row_length
    slabs = new_list(BOXED, (array.size + step - 1) // step)
    for index in range(slabs.size):
        slab = plan.slab(index * step, min(step, array.size - index * step))
        shape[0], shape[1] = slab.size // row_length, row_length
        put(slabs, index, wrap(fold_along(op, reshaped(slab, 2, shape), 1)))
    return reshaped(cast(Array, join(slabs)), array.rank - 1, array.shape)


@cfunc
def scan_along(op: Operation, x: Array, axis: int) -> Array:
    length, width = x.shape[axis], cell_size(x, axis + 1)
    logic: int = _logic_of(op) if x.kind == BIT else -1
    if length == 1:
        return x
    if x.size <= _FEW and logic < 0 and not _has_kernel(op, x, axis):
        return _one_by_one(op, x, axis, True)
    if logic >= 0 and (width <= 64 or length * width == x.size):
        return scan_bit_rows(op, logic, x, axis)
    if width == 1 and length > _EXACT_TERMS:
        return _by_lists(op, x, axis, True)
    if logic >= 0 or (op is not ADD and op is not MINIMUM and op is not MAXIMUM):
        return _by_calls(op, x, axis, True)
    return along_axis(op, converted(x, max(I8, x.kind)), axis, True)
