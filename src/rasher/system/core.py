"""The functions that the official runtime needs from its host: `•Fill`, `•GroupLen` and `•GroupOrd`."""

from cython import NULL, cast, cfunc, pointer

from rasher.kernels.kinds import I32
from rasher.primitives.arguments import as_array, as_list, natural
from rasher.runtime.c import i32, memset
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, fill_of, integer_at, new_like, new_list, peek, set_fill
from rasher.values.elements import as_integers, copy
from rasher.values.fills import blank, same_fill
from rasher.values.function import Primitive, named
from rasher.values.storage import BOXED


@cfunc
def _fill(x: object) -> object:
    fill = blank(fill_of(as_array(x, "𝕩")))
    if fill is None:
        raise Refusal("𝕩 has no fill element")
    return fill


@cfunc
def _with_fill(w: object, x: object) -> object:
    array = as_array(x, "𝕩")
    if array.kind != BOXED and same_fill(fill_of(array), peek(w)):
        return array
    result = new_like(BOXED, array)
    copy(result, 0, array, 0, array.size)
    set_fill(result, peek(w))
    return result


@cfunc
def _indices(x: object) -> Array:
    indices = as_integers(as_list(x, "𝕩"))
    if indices is None:
        raise Refusal("𝕩 must hold integers")
    return indices


@cfunc
def _padded_lengths(w: object, x: object) -> object:
    indices, groups = _indices(x), natural(peek(w), "𝕨")
    if indices.size >> 31:
        raise Refusal("𝕩 must have fewer than 2⋆31 elements")
    for index in range(indices.size):
        poll()
        if integer_at(indices, index) < -1:
            raise Refusal("𝕩 must not hold a number below ¯1")
        groups = max(groups, integer_at(indices, index) + 1)
    result = new_list(I32, groups)
    memset(result.data, 0, 4 * groups)
    for index in range(indices.size):
        poll()
        if integer_at(indices, index) >= 0:
            cast(pointer[i32], result.data)[integer_at(indices, index)] += 1
    return result


@cfunc
def _lengths(x: object) -> object:
    return _padded_lengths(0.0, x)


@cfunc
def _order(w: object, x: object) -> object:
    # The lengths are counted again, so that a wrong 𝕨 cannot lead outside the result.
    indices = _indices(x)
    lengths = cast(Array, _lengths(indices))
    places = cast(pointer[i32], lengths.data)
    total: int = 0
    for group in range(lengths.size):
        places[group], total = total, total + places[group]
    result = new_list(I32, total)
    for index in range(indices.size):
        poll()
        group = integer_at(indices, index)
        if group >= 0:
            cast(pointer[i32], result.data)[places[group]] = index
            places[group] += 1
    return result


FILL = named("•Fill", Primitive(), _fill, _with_fill)
GROUP_LEN = named("•GroupLen", Primitive(), _lengths, _padded_lengths)
GROUP_ORD = named("•GroupOrd", Primitive(), NULL, _order)
