"""Transpose, Reorder Axes and Windows: each reads its argument at new strides."""

from typing import Annotated

from cython import NULL, address, cast, cclass, cfunc, final

from rasher.fusion.pending import DEFERRED_SIZE
from rasher.fusion.sources import count_up, counting, offered
from rasher.kernels.kinds import I8
from rasher.primitives.arguments import AXES, as_array, axis_numbers
from rasher.primitives.reshape import index_range
from rasher.primitives.short import SHORT, short_list, small_integer
from rasher.primitives.strided import rearranged, strides_of
from rasher.runtime.c import BLANK, Ints, Word
from rasher.runtime.errors import Refusal
from rasher.values.accelerator import offer, offloading
from rasher.values.array import Array
from rasher.values.elements import new_from, to_array
from rasher.values.function import FUNCTION, Primitive, call_primitive, define, named, register
from rasher.values.words import NOTHING, UNSET, at, lend


@cfunc
def _complete(order: Ints, count: int, rank: int) -> int:
    """Extend the result axes of the first `count` axes to all of them. Gives the result's rank."""
    used: Annotated[Ints, AXES] = BLANK
    if count > rank:
        raise Refusal("𝕨 must not be longer than the rank of 𝕩")
    for axis in range(rank):
        used[axis] = 0
    result_rank = rank
    for axis in range(count):
        if not 0 <= order[axis] < rank:
            raise Refusal("each element of 𝕨 must be an axis of the result")
        result_rank -= used[order[axis]]
        used[order[axis]] = 1
    for axis in range(count):
        if order[axis] >= result_rank:
            raise Refusal("each element of 𝕨 must be an axis of the result")
    for axis in range(result_rank):
        if not used[axis]:
            order[count] = axis
            count += 1
    return result_rank


@cfunc
def reordered(x: Array, order: Ints, count: int) -> Array:
    """Send each of the first `count` axes to the one that `order` gives."""
    shape: Annotated[Ints, AXES] = BLANK
    own: Annotated[Ints, AXES] = BLANK
    strides: Annotated[Ints, AXES] = BLANK
    rank = _complete(order, count, x.rank)
    strides_of(x.shape, x.rank, own)
    for axis in range(rank):
        shape[axis], strides[axis] = -1, 0
    for axis in range(x.rank):
        target = order[axis]
        shape[target] = x.shape[axis] if shape[target] < 0 else min(shape[target], x.shape[axis])
        strides[target] += own[axis]
    return rearranged(new_from(x, rank, shape, x.rank), x, 0, strides)


@cfunc
def transpose(x: object) -> object:
    order: Annotated[Ints, AXES] = BLANK
    array = to_array(x)
    if array.rank == 2:
        order[0], order[1], order[2], order[3] = array.shape[1], array.shape[0], 1, array.shape[1]
        return rearranged(new_from(array, 2, order, 2), array, 0, order + 2)
    order[0] = array.rank - 1
    return array if array.rank < 2 else reordered(array, order, 1)


@cfunc
def reorder_axes(w: object, x: object) -> object:
    order: Annotated[Ints, AXES] = BLANK
    return reordered(to_array(x), order, axis_numbers(w, order))


@cfunc
def _restored(x: Array, order: Ints, count: int) -> Array:
    inverse: Annotated[Ints, AXES] = BLANK
    if _complete(order, count, x.rank) != x.rank:
        raise Refusal("𝕨 must not repeat an axis")
    for axis in range(x.rank):
        inverse[order[axis]] = axis
    return reordered(x, inverse, x.rank)


@cfunc
def undo_transpose(x: object) -> object:
    order: Annotated[Ints, AXES] = BLANK
    array = as_array(x, "𝕩")
    order[0] = array.rank - 1
    return transpose(x) if array.rank <= 2 else _restored(array, order, 1)


@cfunc
def undo_reorder_axes(w: object, x: object) -> object:
    order: Annotated[Ints, AXES] = BLANK
    return _restored(as_array(x, "𝕩"), order, axis_numbers(w, order))


@cfunc
def windows_along(widths: Ints, count: int, x: Array, frame: int) -> Array:
    """Windows on the axes that follow the first `frame`."""
    own: Annotated[Ints, AXES] = BLANK
    shape: Annotated[Ints, 2 * AXES] = BLANK
    strides: Annotated[Ints, 2 * AXES] = BLANK
    if frame + count > x.rank:
        raise Refusal("𝕨 must not be longer than the rank of 𝕩")
    strides_of(x.shape, x.rank, own)
    for axis in range(x.rank):
        strides[axis if axis < frame else count + axis] = own[axis]
    for axis in range(frame + count):
        shape[axis], strides[axis] = x.shape[axis], own[axis]
        if axis >= frame:
            if not 0 <= widths[axis - frame] <= x.shape[axis] + 1:
                raise Refusal("a window's length must be from 0 to one more than its axis's")
            shape[axis], shape[count + axis] = x.shape[axis] + 1 - widths[axis - frame], widths[axis - frame]
    return rearranged(new_from(x, frame + 2 * count, shape, frame + count), x, 0, strides)


@cfunc
def windows(w: object, x: object) -> object:
    widths: Annotated[Ints, AXES] = BLANK
    return windows_along(widths, axis_numbers(w, widths), to_array(x), 0)


@final
@cclass
class _Range(Primitive):
    """A long range is deferred, so that arithmetic on it never stores it."""

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if offloading and (taken := offer(self.glyph, lend(self), UNSET, UNSET, w, x)):
            return taken
        length = small_integer(x)
        if w == NOTHING and 0 <= length <= SHORT:
            result = short_list(I8, length)
            count_up(cast(Array, at(result)).data, I8, 0, length)
            return result
        if w == NOTHING and length >= DEFERRED_SIZE:
            return offered(counting(length), length, 1, address(length), 0, NULL)
        return call_primitive(self, w, x)


define("⍉", transpose, reorder_axes)
register("↕", named("↕", _Range(), index_range, windows), FUNCTION)
