"""First and Pick."""

from cython import cast, cclass, cfunc, final, inline, nogil

from rasher.kernels.kinds import I32
from rasher.primitives.arguments import is_nested, position
from rasher.primitives.short import is_short, kind_in
from rasher.runtime.c import Word, Words, attempt, likely, u64
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, element, is_array, item, new_like, peek, put, take, wrap
from rasher.values.elements import finished, to_array
from rasher.values.function import FUNCTION, Primitive, apply_primitive, named, register
from rasher.values.storage import BOXED, DEFERRED, integer_in
from rasher.values.words import NOTHING, ZERO, at, drop, is_number, keep, to_float


@cfunc
def first(x: object) -> object:
    if type(x) is not Array:
        return x
    if cast(Array, x).size == 0:
        raise Refusal("𝕩 must not be empty")
    return item(cast(Array, x), 0)


@cfunc
def flat_index(w: Word, x: Array) -> int:
    """The position in the elements of `x` of one index: a number or a list of them."""
    if not is_array(w):
        if x.rank != 1:
            raise Refusal("𝕩 must be a list when the index is a number")
        return position(w, x.size)
    if cast(Array, at(w)).rank != 1 or cast(Array, at(w)).size != x.rank:
        raise Refusal("an index must be a list with one number for each axis of 𝕩")
    place: int = 0
    for axis in range(x.rank):
        index: int = integer_in(cast(Array, at(w)).data, kind_in(w), axis) if kind_in(w) <= I32 else -1
        if not 0 <= index < x.shape[axis]:
            index = position(element(cast(Array, at(w)), axis), x.shape[axis])
        place = place * x.shape[axis] + index
    return place


@cfunc
def is_one_index(w: Word) -> bool:
    if not is_array(w):
        return True
    indices = cast(Array, at(w))
    return (indices.rank == 1 or indices.size > 0 or indices.kind != BOXED) and not is_nested(indices)


@cfunc
def _pick_flat(indices: Array, x: Array) -> Array | None:
    """If each element is one index, the result has the kind of `x`."""
    result = new_like(x.kind, indices)
    for index in range(indices.size):
        word = cast(Words, indices.data)[index]
        if not is_array(word) or kind_in(word) == BOXED:
            return None
        put(result, index + poll(), element(x, flat_index(word, x)))
    return result


@cfunc
def _pick_all(w: Word, x: Array) -> Word:
    if is_one_index(w):
        return keep(element(x, flat_index(w, x)))
    poll()
    indices = cast(Array, at(w))
    if x.kind != BOXED and is_array(element(indices, 0) if indices.size else ZERO):
        flat = _pick_flat(indices, x)
        if flat is not None:
            return wrap(flat)
    result = new_like(BOXED, indices)
    for index in range(indices.size):
        if not is_array(element(indices, index)):
            raise Refusal("𝕨 must not mix arrays and atoms")
        put(result, index + poll(), _pick_all(element(indices, index), x))
    return wrap(finished(result))


@cfunc
def pick(w: object, x: object) -> object:
    return take(_pick_all(peek(w), to_array(x)))


@cfunc
@inline
@nogil
def quick_position(w: Word, x: Word) -> int:
    """The position that a number picks from a list, or -1 for anything else."""
    if (
        likely(is_number(w) and is_array(x))
        and cast(Array, at(x)).rank == 1
        and cast(Array, at(x)).kind != DEFERRED
    ):
        index: int = cast(int, to_float(w))
        size: int = cast(Array, at(x)).size
        if likely(cast(u64, index) < cast(u64, size) and to_float(w) == index):
            return index
        if -size <= index < 0 and to_float(w) == index:
            return index + size
    return -1


@cfunc
@inline
@nogil
def first_position(x: Word) -> int:
    """As `quick_position`, for First."""
    return 0 if is_array(x) and kind_in(x) != DEFERRED and cast(Array, at(x)).size else -1


@cfunc
@inline
@nogil
def short_index_position(w: Array, x: Array) -> int:
    """The position that a list of natural numbers picks, or -1 for anything else."""
    if w.kind > I32 or w.size != x.rank or x.kind == DEFERRED:
        return -1
    place: int = 0
    axis: int
    for axis in range(w.size):
        index: int = integer_in(w.data, w.kind, axis)
        if cast(u64, index) >= cast(u64, x.shape[axis]):
            return -1
        place = place * x.shape[axis] + index
    return place


@final
@cclass
class _Picking(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        place: int = first_position(x) if w == NOTHING else quick_position(w, x)
        if place < 0 and is_short(w) and is_array(x):
            place = short_index_position(cast(Array, at(w)), cast(Array, at(x)))
        if place < 0:
            return attempt(apply_primitive(self, w, x))
        result = keep(element(cast(Array, at(x)), place))
        drop(w)
        drop(x)
        return result


register("⊑", named("⊑", _Picking(), first, pick), FUNCTION)
