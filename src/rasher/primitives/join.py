"""Join To, Join, Merge, Solo and Couple."""

from typing import Annotated

from cython import NULL, address, cast, cclass, cfunc, final, inline, nogil

from rasher.primitives.alike import run_alike_together
from rasher.primitives.arguments import AXES, as_array
from rasher.primitives.arithmetic import define_monad
from rasher.primitives.resizing import (
    append_atom,
    count_join_copies,
    extend_array,
    get_element_count,
    get_element_kind,
    get_fill_model,
    is_resizable,
    write_elements,
)
from rasher.primitives.short import (
    SHORT,
    copy_short,
    flat_rank,
    is_moderate,
    kind_in,
    length_in,
    list_size,
    quick_run,
    quick_table,
    short_list,
    with_length,
)
from rasher.primitives.strided import copy_strided, strides_of
from rasher.runtime.c import (
    BLANK,
    Ints,
    Word,
    Words,
    attempt,
    magnitude,
    u64,
)
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    LIKE_FIRST,
    MAX_RANK,
    MAX_SIZE,
    Array,
    element,
    fill_of,
    fresh,
    is_array,
    item,
    new_framed,
    peek,
    put,
    same_lengths,
    take,
    wrap,
)
from rasher.values.capacity import set_copy_count
from rasher.values.elements import empty_like, run_of, sliced, to_array
from rasher.values.fills import shared_fill
from rasher.values.function import (
    FUNCTION,
    Primitive,
    add_shortcut,
    apply_primitive,
    call_primitive,
    named,
    register,
)
from rasher.values.storage import BOXED, common_kind
from rasher.values.words import (
    NOTHING,
    ONE,
    UNSET,
    at,
    drop,
    is_object,
    is_unique,
    keep,
    passed_on,
)


@cfunc
@inline
def _rank(word: Word) -> int:
    return cast(Array, at(word)).rank if is_array(word) else 0


@cfunc
@inline
def _shape(word: Word) -> Ints:
    return cast(Array, at(word)).shape if is_array(word) else cast(Ints, NULL)


@cfunc
def _kind_for(parts: Words, count: int) -> int:
    """The kind for the elements of all the parts, of which there is one at least."""
    kind: int = -1
    for index in range(count):
        if get_element_count(parts[index]):
            kind = (
                get_element_kind(parts[index])
                if kind < 0
                else common_kind(kind, get_element_kind(parts[index]))
            )
    return get_element_kind(parts[0]) if kind < 0 else kind


@cfunc
def _run_together(parts: Words, count: int, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> Array:
    """The elements of the parts in turn, under a shape given in two pieces."""
    result = new_framed(_kind_for(parts, count), rank, shape, cell_rank, cell)
    start: int = 0
    for index in range(count):
        start = write_elements(result, start, parts[index]) + poll()
    _share_fill(result, parts, count)
    return result


@cfunc
@inline
def _share_fill(result: Array, parts: Words, count: int) -> int:
    if result.kind != BOXED:
        return 0
    # An empty part with no fill, such as ⟨⟩, leaves the fill to the others.
    fill: Word = NOTHING
    for index in range(count):
        own = get_fill_model(parts[index])
        if own != UNSET or get_element_count(parts[index]):
            fill = own if fill == NOTHING else shared_fill(fill, own)
        if fill == UNSET:
            break
    if fill != NOTHING:
        result.fill = LIKE_FIRST if result.size and fill == element(result, 0) else keep(fill)
    return 0


@cfunc
def join_to(w: object, x: object) -> object:
    parts: Annotated[Words, 2] = BLANK
    parts[0], parts[1] = peek(w), peek(x)
    if (alike := run_alike_together(parts, 2, None)) is not None:
        return alike
    rank = max(1, _rank(parts[0]), _rank(parts[1]))
    length: int = get_element_count(parts[0]) + get_element_count(parts[1])
    if rank == 1:
        return _run_together(parts, 2, 1, address(length), 0, NULL)
    cell = _shape(parts[0] if _rank(parts[0]) == rank else parts[1]) + 1
    length = 0
    for index in range(2):
        extra = _rank(parts[index]) - rank + 1
        if extra < 0:
            raise Refusal("the ranks of the arguments must differ by 1 at most")
        if not same_lengths(_shape(parts[index]) + extra, cell, rank - 1):
            raise Refusal("the major cells of the arguments must have one shape")
        length += _shape(parts[index])[0] if extra else 1
    return _run_together(parts, 2, 1, address(length), rank - 1, cell)


@cfunc
@inline
@nogil
def _are_alike(w: Word, x: Word) -> bool:
    """Whether flat arrays of moderate size have one kind, and one shape of major cell."""
    if not (is_moderate(w) and is_moderate(x)) or kind_in(w) != kind_in(x):
        return False
    rank: int = cast(Array, at(x)).rank
    return rank == cast(Array, at(w)).rank and same_lengths(
        cast(Array, at(w)).shape + 1, cast(Array, at(x)).shape + 1, rank - 1
    )


@cfunc
@inline
def _side_by_side(w: Word, x: Word, rank: int) -> Word:
    """The elements of arrays that are alike. A shape above rank 1 is not set."""
    result: Word = fresh(kind_in(x), rank, cast(Array, at(w)).size + cast(Array, at(x)).size)
    copy_short(result, 0, w, 0, cast(Array, at(w)).size)
    copy_short(result, cast(Array, at(w)).size, x, 0, cast(Array, at(x)).size)
    return result


@cfunc
def _join_short(w: Word, x: Word) -> Word:
    parts: Annotated[Words, 2] = BLANK
    if w == NOTHING:
        return UNSET
    if _are_alike(w, x):
        length = cast(Array, at(w)).shape[0] + cast(Array, at(x)).shape[0]
        return with_length(x, _side_by_side(w, x, cast(Array, at(x)).rank), length)
    w_size: int = list_size(w) if is_array(w) else 1
    x_size: int = list_size(x) if is_array(x) else 1
    if cast(u64, w_size) > SHORT or cast(u64, x_size) > SHORT:
        return UNSET
    if w_size == 0 or x_size == 0:
        other: Word = w if w_size else x
        if w_size == x_size or not is_array(other):
            return UNSET
        # An empty list changes nothing, unless its fill disagrees.
        return (
            keep(other) if kind_in(other) != BOXED or get_fill_model(x if w_size else w) == UNSET else UNSET
        )
    if is_array(w) and is_array(x) and kind_in(w) != kind_in(x) and w_size + x_size > 24:
        return UNSET
    parts[0], parts[1] = w, x
    result = short_list(common_kind(get_element_kind(w), get_element_kind(x)), w_size + x_size)
    for side in range(2):
        if is_array(parts[side]):
            copy_short(result, side * w_size, parts[side], 0, x_size if side else w_size)
        else:
            put(cast(Array, at(result)), side * w_size, keep(parts[side]))
    if kind_in(result) != BOXED:
        return result
    array = cast(Array, take(result))
    _share_fill(array, parts, 2)
    return wrap(array)


@cfunc
def _couple_short(w: Word, x: Word) -> Word:
    result: Word
    if not (is_object(w) or is_object(x)):
        return _join_short(w, x)
    if length_in(x) < 0 or cast(Array, at(x)).rank == MAX_RANK:
        return UNSET
    rank: int = cast(Array, at(x)).rank + 1
    if w == NOTHING:
        result = run_of(x, 0, cast(Array, at(x)).size, rank)
    elif _are_alike(w, x) and cast(Array, at(w)).size == cast(Array, at(x)).size:
        result = _side_by_side(w, x, rank)
    else:
        return UNSET
    cast(Array, at(result)).shape[0] = 1 + (w != NOTHING)
    for axis in range(1, rank):
        cast(Array, at(result)).shape[axis] = cast(Array, at(x)).shape[axis - 1]
    return result


@cfunc
def _extend_or_join(function: Primitive, w: Word, x: Word) -> Word:
    """Join To, by extending the larger argument if possible. Consumes both."""
    at_front: bool = get_element_count(x) > get_element_count(w) + SHORT
    try:
        if extend_array(address(x) if at_front else address(w), w if at_front else x, at_front):
            return keep(x if at_front else w)
        copy_count = count_join_copies(w, x)
        result = call_primitive(function, keep(w), keep(x))
        if copy_count and is_resizable(result):
            set_copy_count(result, copy_count)
        return result
    finally:
        drop(w)
        drop(x)


@final
@cclass
class _Joining(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if append_atom(w, x):
            return w
        if is_array(w) and (is_unique(w) or cast(Array, at(w)).size > SHORT):
            return attempt(_extend_or_join(self, w, x))
        if w != NOTHING and get_element_count(x) > SHORT:
            return attempt(_extend_or_join(self, w, x))
        return attempt(call_primitive(self, w, x))

    @cfunc
    def update(self, place: Words, other: Word, on_left: bool) -> Word:
        if on_left and append_atom(place[0], other):
            return ONE
        return ONE if other != NOTHING and extend_array(place, other, not on_left) else UNSET


@cfunc
def merge_cells(x: Array) -> Array:
    if x.kind != BOXED:
        return x
    first = element(x, 0) if x.size else fill_of(x)
    if x.size == 0:
        return empty_like(get_fill_model(first), x.rank, x.shape, _rank(first), _shape(first))
    parts = cast(Words, x.data)
    if (alike := run_alike_together(parts, x.size, x)) is not None:
        return alike
    for index in range(1, x.size):
        if _rank(parts[index]) != _rank(first) or not same_lengths(
            _shape(parts[index]), _shape(first), _rank(first)
        ):
            raise Refusal("the cells to be merged must have one shape")
    return _run_together(parts, x.size, x.rank, x.shape, _rank(first), _shape(first))


@cfunc
def merge(x: object) -> object:
    return merge_cells(cast(Array, x)) if type(x) is Array else x


@cfunc
def solo(x: object) -> object:
    one: int = 1
    array = to_array(x)
    return sliced(array, 0, 1, address(one), array.rank, array.shape)


@cfunc
def couple(w: object, x: object) -> object:
    parts: Annotated[Words, 2] = BLANK
    two: int = 2
    parts[0], parts[1] = peek(w), peek(x)
    rank = _rank(parts[0])
    if rank != _rank(parts[1]) or not same_lengths(_shape(parts[0]), _shape(parts[1]), rank):
        raise Refusal("the arguments must have one shape")
    return _run_together(parts, 2, 1, address(two), rank, _shape(parts[0]))


@cfunc
def _join_empty(x: Array) -> Array:
    shape: Annotated[Ints, AXES] = BLANK
    fill = fill_of(x)
    if fill == UNSET or (x.rank == 1 and not is_array(fill)):
        return x
    if _rank(fill) < x.rank:
        raise Refusal("the fill of an empty 𝕩 must have its rank at least")
    for axis in range(x.rank):
        shape[axis] = cast(int, min(MAX_SIZE, cast(float, x.shape[axis]) * _shape(fill)[axis]))
    return empty_like(get_fill_model(fill), x.rank, shape, _rank(fill) - x.rank, _shape(fill) + x.rank)


@cfunc
def _join_list(x: Array) -> Array:
    parts = cast(Words, x.data)
    if (alike := run_alike_together(parts, x.size, None)) is not None:
        return alike
    highest = parts[0]
    length: int = 0
    for index in range(x.size):
        length += get_element_count(parts[index])
        if _rank(parts[index]) > _rank(highest):
            highest = parts[index]
    rank = _rank(highest)
    if rank == 0:
        raise Refusal("some element of 𝕩 must have rank 1 or more")
    cell = _shape(highest) + 1
    if rank > 1:
        length = 0
        for index in range(x.size):
            extra = _rank(parts[index]) - rank + 1
            if extra < 0 or not same_lengths(_shape(parts[index]) + extra, cell, rank - 1):
                raise Refusal("the major cells of the elements must have one shape")
            length = min(MAX_SIZE, length + (_shape(parts[index])[0] if extra else 1))
    return _run_together(parts, x.size, 1, address(length), rank - 1, cell)


@cfunc
def _join_table(x: Array) -> Array:
    """Join along several axes. An element may lack an axis, and then has length 1 along it."""
    own: Annotated[Ints, AXES] = BLANK
    shape: Annotated[Ints, AXES] = BLANK
    block: Annotated[Ints, AXES] = BLANK
    strides: Annotated[Ints, AXES] = BLANK
    result_strides: Annotated[Ints, AXES] = BLANK
    parts = cast(Words, x.data)
    strides_of(x.shape, x.rank, own)
    full: int = 0
    for index in range(x.size):
        if _rank(parts[index]) > _rank(parts[full]):
            full = index
    rank = _rank(parts[full])
    if rank < x.rank:
        raise Refusal("some element of 𝕩 must have its rank at least")
    # Along the lines through an element of full rank: each position's length (-1 for no axis) and start.
    lengths: list[list[int]] = []
    starts: list[list[int]] = []
    for axis in range(x.rank):
        lengths.append([])
        starts.append([])
        shape[axis] = 0
        for step in range(x.shape[axis]):
            part = parts[full + (step - full // own[axis] % x.shape[axis]) * own[axis]]
            length: int = _shape(part)[axis] if _rank(part) == rank else -1
            lengths[axis].append(length)
            starts[axis].append(shape[axis])
            shape[axis] = min(MAX_SIZE, shape[axis] + magnitude(length))
    trailing = _shape(parts[full]) + x.rank
    result = new_framed(_kind_for(parts, x.size), x.rank, shape, rank - x.rank, trailing)
    strides_of(result.shape, rank, result_strides)
    for index in range(x.size):
        poll()
        array = to_array(item(x, index))
        start: int = 0
        present: int = 0
        for axis in range(rank):
            length = result.shape[axis]
            if axis < x.rank:
                step = index // own[axis] % x.shape[axis]
                length = lengths[axis][step]
                start += cast(int, starts[axis][step]) * result_strides[axis]
            block[axis] = magnitude(length)
            if length >= 0:
                if present >= array.rank or array.shape[present] != length:
                    raise Refusal("the shapes of the elements must agree along each axis")
                present += 1
        if present != array.rank:
            raise Refusal("the shapes of the elements must agree along each axis")
        strides_of(block, rank, strides)
        copy_strided(result, start, result_strides, array, 0, strides, block, rank)
    _share_fill(result, parts, x.size)
    return result


@cfunc
def join(x: object) -> object:
    array = as_array(x, "𝕩")
    if array.size == 0:
        return _join_empty(array)
    if array.rank == 0:
        return to_array(item(array, 0))
    if array.kind != BOXED:
        raise Refusal("the elements of 𝕩 must not all be atoms")
    return _join_list(array) if array.rank == 1 else _join_table(array)


@final
@cclass
class _Coupling(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        rank: int = flat_rank(x) if w == NOTHING else -1
        if rank == 1 and (result := quick_table(x, 0, 1, cast(Array, at(x)).size)):
            return passed_on(result, x, UNSET)
        if rank == 2 and (result := quick_run(x, 0, cast(Array, at(x)).size, 3)):
            shape, cell = cast(Array, at(result)).shape, cast(Array, at(x)).shape
            shape[0], shape[1], shape[2] = 1, cell[0], cell[1]
            return passed_on(result, x, UNSET)
        return attempt(apply_primitive(self, w, x))


register("∾", named("∾", _Joining(), join, join_to), FUNCTION)
register("≍", named("≍", _Coupling(), solo, couple), FUNCTION)
define_monad(">", merge)
add_shortcut("∾", _join_short)
add_shortcut("≍", _couple_short)
