"""Runs a function that is built from primitives on batches of cells, with one call of each primitive.

Such a function has no effects. So if a part of it is not covered, or fails, nothing is lost by starting
again with a call for each cell, which also gives the right error.
"""

from typing import Annotated, Final

from cython import cast, cfunc, inline, nogil

from rasher.primitives.arguments import AXES, integer
from rasher.primitives.arithmetic import dyadic_operation
from rasher.primitives.join import merge_cells
from rasher.primitives.matrix import matrix_product
from rasher.primitives.pervasion import is_numeric
from rasher.primitives.reshape import repeat_to
from rasher.primitives.select import select_along
from rasher.primitives.strided import rearranged, strides_of
from rasher.primitives.tablefolds import fold_along, fold_rows, scan_along
from rasher.primitives.transpose import reordered
from rasher.runtime.c import BLANK, Ints, Word, attempt, raise_pending
from rasher.runtime.errors import BQNError
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, cell_size, element, fill_of, is_array, product, same_lengths, wrap
from rasher.values.elements import cell_of, enclosed, new_from, sliced
from rasher.values.function import (
    FUNCTION,
    call,
    constant_of,
    glyph_of,
    is_derived,
    is_train,
    is_value,
    modifier_of,
    parts_of,
    role_of,
)
from rasher.values.words import NOTHING, UNSET, at, has_failed, is_number, keep, number
from rasher.vm.batch import (
    Batch,
    batch,
    cell_rank,
    cell_shape,
    cells,
    dyadic,
    is_flat,
    may_spread,
    monadic,
    resolved,
)
from rasher.vm.each import operand_numbers

# Repeat is unrolled up to this count.
_MOST_REPEATS: Final[int] = 64


@cfunc
@inline
@nogil
def frame_for(axes: int, rank: int) -> int:
    """The number of axes above the cells of a rank, which if negative counts those axes."""
    return min(axes, -rank) if rank < 0 else max(0, axes - rank)


@cfunc
def _merged(x: Batch, frame: int, shape: Ints) -> Word:
    """All the values as one array."""
    whole: Annotated[Ints, 2 * AXES] = BLANK
    if x.frame:
        return wrap(merge_cells(resolved(x))) if x.atoms and not is_flat(x) else keep(x.word)
    cell = resolved(x)
    for axis in range(frame + cell.rank):
        whole[axis] = shape[axis] if axis < frame else cell.shape[axis - frame]
    return wrap(repeat_to(cell, frame + cell.rank, whole))


@cfunc
def _spread(x: Batch, inner: int, outer: int, frame: int, shape: Ints, other: int) -> Batch | None:
    """Add `inner` axes of its cells to a batch's frame, and repeat it along the axes that it then lacks."""
    own: Annotated[Ints, AXES] = BLANK
    strides: Annotated[Ints, 2 * AXES] = BLANK
    used = x.frame + inner
    if used == 0 or used == frame:
        return batch(keep(x.word), used, x.atoms)
    array = resolved(x)
    if not may_spread(cast(float, product(shape, frame)) * cell_size(array, used), other):
        return None
    strides_of(array.shape, array.rank, own)
    for axis in range(frame + array.rank - used):
        if axis >= frame:
            strides[axis] = own[axis - frame + used]
        else:
            present: bool = axis < x.frame or outer <= axis < outer + inner
            strides[axis] = own[axis - outer + x.frame] if present else 0
    return batch(wrap(rearranged(new_from(array, frame, shape, used), array, 0, strides)), frame, x.atoms)


@cfunc
@inline
def _size(x: Batch | None) -> int:
    return cast(Array, at(x.word)).size if x is not None and is_array(x.word) else 1


@cfunc
def _nested(f: Word, w: Batch | None, x: Batch, w_inner: int, x_inner: int, elements: bool) -> Batch | None:
    """Call on the cells under so many axes of each value, or with `elements` on the atoms there."""
    shape: Annotated[Ints, 2 * AXES] = BLANK
    framed, deeper = x if w is None or x.frame else w, x if w is None or x_inner >= w_inner else w
    outer, inner = framed.frame, max(w_inner, x_inner)
    if _size(w) == 0 or _size(x) == 0:
        return None
    if w is not None and not same_lengths(cell_shape(w), cell_shape(x), min(w_inner, x_inner)):
        return None
    for axis in range(outer + inner):
        shape[axis] = (
            cast(Array, at(framed.word)).shape[axis] if axis < outer else cell_shape(deeper)[axis - outer]
        )
    right = _spread(x, x_inner, outer, outer + inner, shape, _size(w))
    left: Batch | None = None if w is None else _spread(w, w_inner, outer, outer + inner, shape, _size(x))
    if right is None or (left is None and w is not None):
        return None
    if elements:
        left, right = None if left is None else _opened(left), _opened(right)
    result = _apply(f, left, right)
    if result is None or (elements and not (result.atoms and is_flat(result))):
        return None
    return batch(_merged(result, outer + inner, shape), outer, False)


@cfunc
def _opened(x: Batch) -> Batch:
    """The elements of cells that have rank 0."""
    return batch(keep(x.word if x.frame else element(resolved(x), 0)), x.frame, True)


@cfunc
def _ranked(f: Word, g: Word, w: Batch | None, x: Batch) -> Batch | None:
    ranks: Annotated[Ints, 2] = BLANK
    ranks[0] = ranks[1] = -1
    if g != UNSET:
        if is_value(g):
            return None
        operand_numbers("⎉", g, None if w is None else 0.0, 0.0, ranks)
    w_inner: int = 0 if w is None else frame_for(cell_rank(w), ranks[0])
    return _nested(f, w, x, w_inner, frame_for(cell_rank(x), ranks[1]), False)


@cfunc
def _table(f: Word, w: Batch, x: Batch) -> Batch | None:
    """Each element of `w` meets a whole value of `x`."""
    if dyadic_operation(f) is None or cell_rank(w) == 0:
        return None
    return _nested(f, w, x, cell_rank(w), 0, False)


@cfunc
def _folded(f: Word, w: Batch | None, x: Batch, atoms: bool) -> Batch | None:
    """Fold, or without `atoms` Insert."""
    order: Annotated[Ints, AXES] = BLANK
    frame, rank, op = x.frame, cell_rank(x), dyadic_operation(f)
    if frame == 0 or rank == 0 or (atoms and rank > 1):
        return None
    length = cell_shape(x)[0]
    if w is None and op is not None and is_numeric(x.word):
        result: Array = fold_rows(op, x.word, length) if rank == 1 else fold_along(op, resolved(x), frame)
        return batch(wrap(result), frame, atoms)
    array = resolved(x)
    if w is None and glyph_of(f) in (ord("⊣"), ord("⊢")):
        end = enclosed(number(-(glyph_of(f) == ord("⊢"))), 0)
        return batch(wrap(select_along(end, array, frame)), frame, atoms)
    if w is None and glyph_of(f) == ord("∾") and rank > 1:
        for axis in range(frame + 1):
            order[axis] = array.shape[axis] * (array.shape[frame + 1] if axis == frame else 1)
        return cells(sliced(array, 0, frame + 1, order, rank - 2, array.shape + frame + 2), frame)
    if length > 4 * product(array.shape, frame):
        return None
    for axis in range(frame + 1):
        order[axis] = (axis + 1) % (frame + 1)
    array = reordered(array, order, frame + 1)
    total = w
    for index in range(length - 1, -1, -1):
        position = batch(wrap(cell_of(array, 1, index, cell_size(array, 1))), frame, atoms)
        total = position if total is None else _apply(f, position, total)
        if total is None:
            return None
    return total


@cfunc
def _combined(glyph: int, f: Word, g: Word, w: Batch | None, x: Batch) -> Batch | None:
    if glyph == ord("˜"):
        return _apply(f, x, x if w is None else w)
    if glyph == ord("⊘"):
        return _apply(f if w is None else g, w, x)
    if glyph == ord("∘") or (glyph == ord("○") and w is None):
        return _apply(f, None, _apply(g, w, x))
    if glyph == ord("⟜"):
        return _apply(f, x if w is None else w, _apply(g, None, x))
    if glyph == ord("⊸"):
        return _between(_apply(f, None, x if w is None else w), g, x)
    if glyph == ord("○"):
        return _between(_apply(g, None, w), f, _apply(g, None, x))
    if glyph == ord("⌾") and w is None and glyph_of(g) == ord("⌽"):
        return _apply(g, None, _apply(f, None, _apply(g, None, x)))
    if glyph == ord("⍟") and is_number(g) and 0 <= integer(g, "𝕘") <= _MOST_REPEATS:
        result: Batch | None = x
        for _ in range(integer(g, "𝕘")):
            result = _apply(f, w, result)
        return result
    return None


@cfunc
def _between(w: Batch | None, f: Word, x: Batch | None) -> Batch | None:
    return None if w is None else _apply(f, w, x)


@cfunc
def _derived(glyph: int, f: Word, g: Word, w: Batch | None, x: Batch) -> Batch | None:
    if glyph == ord("´") or glyph == ord("˝"):
        return _folded(f, w, x, glyph == ord("´"))
    if glyph == ord("`"):
        op = dyadic_operation(f)
        if w is not None or op is None or not is_numeric(x.word) or cell_rank(x) == 0:
            return None
        return cells(scan_along(op, resolved(x), x.frame), x.frame)
    if glyph == ord("˘") or glyph == ord("⎉"):
        return _ranked(f, g, w, x)
    if glyph == ord("⌜") and w is not None:
        return _table(f, w, x)
    if glyph == ord("¨") or glyph == ord("⌜"):
        if not (is_flat(x) and (w is None or is_flat(w))):
            return None
        return _nested(f, w, x, 0 if w is None else cell_rank(w), cell_rank(x), True)
    return _combined(glyph, f, g, w, x)


@cfunc
@inline
def _is_open(x: Batch | None) -> bool:
    """Whether primitives can take a batch: there are elements, and its values have one shape."""
    return x is None or (_size(x) > 0 and (is_flat(x) or not x.atoms))


@cfunc
def _apply(f: Word, w: Batch | None, x: Batch | None) -> Batch | None:
    """`w` is None in a monadic call, and `x` if it could not be made."""
    if x is None:
        return None
    poll()
    if constant_of(f) != UNSET:
        return batch(keep(constant_of(f)), 0, False)
    if x.frame == 0 and (w is None or w.frame == 0):
        return batch(call(f, NOTHING if w is None else keep(w.word), keep(x.word)), 0, False)
    if glyph_of(f) == ord("⊢") or glyph_of(f) == ord("⊣"):
        return x if w is None or glyph_of(f) == ord("⊢") else w
    if not (_is_open(w) and _is_open(x)):
        return None
    if w is not None and _is_matrix_product(f, w, x):
        return cells(matrix_product(resolved(w), resolved(x), False), w.frame)
    if is_train(f):
        parts = parts_of(f)
        right = _apply(parts[2], w, x)
        if parts[0] == NOTHING or right is None:
            return _apply(parts[1], None, right)
        return _between(_apply(parts[0], w, x), parts[1], right)
    if not is_derived(f):
        return _apply_monadic(f, x) if w is None else dyadic(f, w, x)
    return _derived(modifier_of(f), parts_of(f)[0], parts_of(f)[2], w, x)


@cfunc
def _apply_monadic(f: Word, x: Batch) -> Batch | None:
    """A batch has one fill, so it cannot hold enclosed cells that would each have a different one."""
    result = monadic(f, x)
    if result is not None and glyph_of(f) in (ord("<"), ord("⋈")) and fill_of(resolved(result)) == UNSET:
        return None
    return result


@cfunc
def _is_matrix_product(f: Word, w: Batch, x: Batch) -> bool:
    """Whether each row of `w` meets all of a table, by `+˝∘×` or a train that means the same."""
    if x.frame or cell_rank(w) != 1 or cell_rank(x) < 2 or not (is_numeric(w.word) and is_numeric(x.word)):
        return False
    parts = parts_of(f)
    if not (parts[0] == NOTHING if is_train(f) else modifier_of(f) == ord("∘")):
        return False
    fold = parts[is_train(f)]
    return (
        glyph_of(parts[2]) == ord("×")
        and modifier_of(fold) == ord("˝")
        and glyph_of(parts_of(fold)[0]) == ord("+")
    )


@cfunc
def batched(f: Word, w: Word, x: Word, w_frame: int, x_frame: int) -> Word:
    """Call a plain function on the cells of borrowed arguments, and merge the results. UNSET if it cannot."""
    result: Word = attempt(_run(f, w, x, w_frame, x_frame))
    if has_failed(result):
        try:
            raise_pending()
        except BQNError:
            return UNSET
    return result


@cfunc
def _run(f: Word, w: Word, x: Word, w_frame: int, x_frame: int) -> Word:
    # Unless one frame must be extended to the other, the arguments are batches as they stand.
    ready: bool = w_frame == x_frame or w_frame == 0 or x_frame == 0
    shape = cast(Array, at(x if x_frame else w)).shape
    if w_frame == x_frame and not same_lengths(cast(Array, at(w)).shape, shape, w_frame):
        return UNSET
    if (is_array(w) and cast(Array, at(w)).size == 0) or (is_array(x) and cast(Array, at(x)).size == 0):
        return UNSET
    if w == NOTHING and glyph_of(f) == ord("⥊") and cast(Array, at(x)).rank == x_frame + 1:
        return keep(x)
    left: Batch | None = None if w == NOTHING else batch(keep(w), w_frame * ready, False)
    right = batch(keep(x), x_frame * ready, False)
    if not ready:
        result = _nested(f, left, right, w_frame, x_frame, False)
        return UNSET if result is None else keep(result.word)
    if role_of(f) == FUNCTION and glyph_of(f) and chr(glyph_of(f)) not in "⊢⊣":
        result = monadic(f, right) if left is None else dyadic(f, left, right)
    else:
        result = _apply(f, left, right)
    return UNSET if result is None else _merged(result, max(w_frame, x_frame), shape)
