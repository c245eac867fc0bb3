"""The steps of Under: each takes a part from a value, and later puts a new one back.

one element                 written in place
a run of major cells        copied back in place
indices or a mask           scattered in place
all, deshaped               reshaped
anything invertible         undone
any other structural step   `rasher.vm.structure`

A step that selects within a run or a deshaped array is merged with the step before it.
"""

from typing import Final

from cython import NULL, address, cast, cfunc, inline, nogil, pointer

from rasher.fusion.attempts import MINIMUM
from rasher.fusion.mapping import fold_flat
from rasher.kernels.kinds import BIT, F64, I8, I32
from rasher.primitives.arguments import position
from rasher.primitives.pick import flat_index, is_one_index, quick_position, short_index_position
from rasher.primitives.reshape import counted, ravel
from rasher.primitives.scatter import scatter, scatter_short
from rasher.primitives.select import select_cells
from rasher.primitives.short import MODERATE, SHORT, copy_array, is_short, small_integer
from rasher.runtime.c import Raw, Ref, Struct, Word, Words, attempt, i8, references, u64
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll, poll_at
from rasher.values.array import (
    Array,
    array_of,
    cell_size,
    element,
    fill_of,
    integer_at,
    is_array,
    new_like,
    product,
    same_shape,
    set_fill,
    set_shape,
    settled,
    take,
    unwrap,
    wrap,
)
from rasher.values.capacity import overwrite_element
from rasher.values.comparison import is_same, runs_match
from rasher.values.elements import converted, copy, flattened, narrowest, run_of
from rasher.values.function import (
    INVERSE,
    call,
    constant_of,
    glyph_of,
    invoke,
    is_train,
    modifier_of,
    parts_of,
    primitive,
)
from rasher.values.storage import BOXED, common_kind, kind_of, put_integer
from rasher.values.transactions import has_private_storage, prepare_write
from rasher.values.words import NOTHING, UNSET, ZERO, at, drop, is_number, keep, lend, replace, to_float
from rasher.vm.structure import ABSENT, CONFLICT, PLAIN, STRUCTURE, Structure, check_shape, effect
from rasher.vm.undo import undone

ELEMENT: Final[int] = 0
RUN: Final[int] = 1
SCATTERED: Final[int] = 2
DESHAPED: Final[int] = 3
UNDONE: Final[int] = 4
GENERAL: Final[int] = 5
# An element that has been moved out of its array, so that 𝔽 may have its only reference.
DETACHED: Final[int] = 6


class Lens(Struct):
    # The borrowed function, and its constant left argument or NOTHING.
    f: Word
    w: Word
    method: int
    # The first element taken, or the number of axes that the indices cover.
    position: int
    # Owned: the whole value, the part that was taken, and the indices or Structure.
    x: Word
    part: Word
    places: Word
    # Whether no index repeats.
    distinct: bool


@cfunc
def _is_invertible(f: Word, w: Word) -> bool:
    """Whether a structural function loses nothing, so that its result may take any shape."""
    glyph = glyph_of(f)
    if glyph == ord("⍉") and w != NOTHING:
        return not is_array(w) or cast(Array, at(w)).rank == 0 or _has_no_repeats(cast(Array, at(w)))
    if glyph:
        return chr(glyph) in "⊢⊣<≍⋈⌽⍉" if w == NOTHING else chr(glyph) in "⊢⌽"
    poll()
    glyph = modifier_of(f)
    if glyph == ord("¨") or glyph == ord("˘") or (glyph == ord("⌜") and w == NOTHING):
        return _is_invertible(parts_of(f)[0], w)
    if glyph == ord("⊸") and w == NOTHING and constant_of(parts_of(f)[0]) != UNSET:
        return _is_invertible(parts_of(f)[2], constant_of(parts_of(f)[0]))
    return glyph == ord("∘") and _is_invertible(parts_of(f)[0], NOTHING) and _is_invertible(parts_of(f)[2], w)


@cfunc
def _has_axes_for_cells(f: Word, x: Word) -> bool:
    """Whether `x` has an axis for each Cells that `f` nests, as the inverse of Cells requires."""
    rank: int = cast(Array, at(x)).rank if is_array(x) else 0
    while modifier_of(f) == ord("˘"):
        f, rank = parts_of(f)[0], rank - 1
    return rank >= 0


@cfunc
def _has_no_repeats(x: Array) -> bool:
    return cast(Array, invoke(primitive("⍷"), None, ravel(x))).size == x.size


@cfunc
def is_structural(lens: Ref[Lens]) -> bool:
    return effect(lens.f, ABSENT if lens.w == NOTHING else PLAIN, STRUCTURE) == STRUCTURE


@cfunc
@inline
def _is_plainly_structural(lens: Ref[Lens]) -> bool:
    glyph = glyph_of(lens.f)
    return chr(glyph) in "⥊↑↓⊏" or (glyph == ord("/") and lens.w != NOTHING)


@cfunc
def _ascends(indices: Array) -> bool:
    last: int = -1
    for index in range(indices.size):
        if integer_at(indices, index) <= last:
            return False
        last = integer_at(indices, index)
    return True


@cfunc
def _scatter_at(lens: Ref[Lens], indices: Array, axes: int, is_last: bool) -> int:
    """Later steps could change one copy of a repeated element and not the other, so they need GENERAL."""
    lens.distinct = lens.distinct or _ascends(indices)
    if not (lens.distinct or is_last):
        length = product(cast(Array, at(lens.x)).shape, axes)
        lens.distinct = _has_no_repeats(cast(Array, invoke(primitive("|"), float(length), indices)))
        if not lens.distinct:
            return GENERAL
    lens.places, lens.position = wrap(indices), axes
    return SCATTERED


@cfunc
def _rearranges(f: Word, dyadic: bool) -> bool:
    """Whether a structural function gives an array of its argument's elements, without looking into them."""
    if glyph_of(f):
        return chr(glyph_of(f)) in "⥊↑↓↕⌽⍉/⊏" if dyadic else chr(glyph_of(f)) in "⥊≍⌽⍉⊏"
    poll()
    glyph = modifier_of(f)
    if glyph == ord("⊸") and constant_of(parts_of(f)[0]) != UNSET:
        return _rearranges(parts_of(f)[2], True)
    return (glyph == ord("˘") or glyph == ord("⎉")) and _rearranges(parts_of(f)[0], dyadic)


@cfunc
def _are_flat_indices(w: Array) -> bool:
    """Whether `w` has elements, and each is a flat array, and so a single index for Pick."""
    for index in range(w.size):
        if not is_array(element(w, index)) or cast(Array, at(element(w, index))).kind == BOXED:
            return False
    return w.size > 0


@cfunc
def _ravel_indices(w: Array, x: Array) -> Array:
    """The position among the elements of `x` of each index in `w`."""
    result = new_like(F64 if x.size >> 31 else I32, w)
    for index in range(w.size):
        poll_at(index)
        put_integer(result.data, result.kind, index, flat_index(element(w, index), x))
    return result


@cfunc
def _method_on_array(lens: Ref[Lens], x: Array, part: Array, is_last: bool) -> int:
    glyph, w = glyph_of(lens.f), lens.w
    if glyph == ord("⥊") and w == NOTHING:
        return DESHAPED
    if x.rank and glyph == ord("⊏") and not is_array(w):
        lens.position = 0 if w == NOTHING else position(w, x.shape[0]) * part.size
        return RUN
    if x.rank and is_number(w) and (glyph == ord("↑") or glyph == ord("↓")) and part.size <= x.size:
        lens.position = 0 if (to_float(w) < 0) == (glyph == ord("↓")) else x.size - part.size
        return RUN
    if is_array(w) and cast(Array, at(w)).kind <= F64:
        if glyph == ord("⊏"):
            return _scatter_at(lens, cast(Array, at(w)), 1, is_last)
        if glyph == ord("/") and cast(Array, at(w)).rank == 1 and cast(Array, at(w)).size:
            lens.distinct = cast(Array, at(w)).kind == BIT
            return _scatter_at(lens, cast(Array, take(call(lens.f, NOTHING, keep(w)))), 1, is_last)
    if glyph == ord("⊑") and x.rank and is_array(w) and _are_flat_indices(cast(Array, at(w))):
        return _scatter_at(lens, _ravel_indices(cast(Array, at(w)), x), x.rank, is_last)
    if x.size and _rearranges(lens.f, w != NOTHING):
        # Numbering from 1 shows up any fill as a 0.
        numbers = invoke(primitive("+"), 1.0, counted(x.rank, x.shape))
        chosen = cast(Array, invoke(lens.f, None if w == NOTHING else unwrap(w), numbers))
        if chosen.kind <= F64 and (chosen.size == 0 or fold_flat(MINIMUM, lend(chosen), 1) > 0):
            return _scatter_at(lens, cast(Array, invoke(primitive("-"), chosen, 1.0)), x.rank, is_last)
    return GENERAL


@cfunc
@inline
def picked_position(f: Word, w: Word, x: Word) -> int:
    """The one element that a step picks, or -1."""
    if glyph_of(f) != ord("⊑") or not is_array(x) or cast(Array, at(x)).size == 0:
        return -1
    return 0 if w == NOTHING else quick_position(w, x) if quick_position(w, x) >= 0 else other_position(w, x)


@cfunc
def other_position(w: Word, x: Word) -> int:
    return flat_index(w, cast(Array, at(x))) if is_one_index(w) else -1


@cfunc
@inline
@nogil
def find_element(g: Word, x: Word) -> int:
    """The position in `x` that `g` picks, if it is `⊑`, `i⊸⊑` or `i⊑⥊` with `i` valid; or ¯1."""
    if not is_array(x) or cast(Array, at(x)).kind > BOXED:
        return -1
    if modifier_of(g) == ord("⊸") and glyph_of(parts_of(g)[2]) == ord("⊑"):
        index: Word = parts_of(g)[0]
        if is_short(index):
            return short_index_position(cast(Array, at(index)), cast(Array, at(x)))
        if cast(Array, at(x)).rank != 1:
            return -1
    elif is_train(g) and glyph_of(parts_of(g)[1]) == ord("⊑") and glyph_of(parts_of(g)[2]) == ord("⥊"):
        index = parts_of(g)[0]
    elif glyph_of(g) == ord("⊑"):
        index = ZERO
    else:
        return -1
    position: int = small_integer(index)
    position += cast(Array, at(x)).size if position < 0 else 0
    return position if cast(u64, position) < cast(u64, cast(Array, at(x)).size) else -1


@cfunc
def take_part(lens: Ref[Lens], is_last: bool) -> Word:
    """Choose the method, and give the part. For GENERAL that is left to the caller."""
    x = lens.x
    lens.method, lens.position = ELEMENT, picked_position(lens.f, lens.w, x)
    if lens.position >= 0:
        return keep(element(cast(Array, at(x)), lens.position))
    if not _is_plainly_structural(lens):
        # As in CBQN, mapping over no elements counts as invertible.
        maps = modifier_of(lens.f) == ord("¨") or modifier_of(lens.f) == ord("⌜")
        empty = maps and lens.w == NOTHING and is_array(x) and cast(Array, at(x)).size == 0
        is_invertible = _is_invertible(lens.f, lens.w) and _has_axes_for_cells(lens.f, x)
        if empty or is_invertible or not is_structural(lens):
            lens.method, lens.x = UNDONE, UNSET
            return call(lens.f, keep(lens.w), x)
    lens.part = settled(call(lens.f, keep(lens.w), keep(x)))
    lens.method = GENERAL
    if is_array(x) and is_array(lens.part):
        part = lens.part
        lens.method = _method_on_array(lens, cast(Array, at(x)), cast(Array, at(part)), is_last)
    return keep(lens.part)


@cfunc
def merge_lenses(outer: Ref[Lens], inner: Ref[Lens]) -> bool:
    """Make `outer` select the part that `inner` took from its own, if possible. `inner` then owns nothing."""
    if outer.method != DESHAPED and outer.method != RUN:
        return False
    if inner.method == ELEMENT or inner.method == RUN:
        outer.position = inner.position + (outer.position if outer.method == RUN else 0)
        outer.method = inner.method
    elif inner.method == SCATTERED and outer.method == DESHAPED and cast(Array, at(outer.x)).rank:
        outer.method, outer.position = SCATTERED, cast(Array, at(outer.x)).rank
        outer.places, outer.distinct = inner.places, inner.distinct
    elif inner.method != DESHAPED:
        return False
    replace(address(outer.part), inner.part)
    drop(inner.x)
    return True


@cfunc
@inline
def open_element(x: Word, index: int, kind: int, holder_count: int) -> Word:
    """An array equal to the borrowed `x`, in which an element of `kind` can be written at `index`.

    It is `x` itself if that has the right kind, and no references that matter beyond `holder_count`.
    """
    kind = common_kind(cast(Array, at(x)).kind, kind)
    if kind == cast(Array, at(x)).kind and prepare_write(x, holder_count, index, 1, False):
        return keep(x)
    return attempt(copy_array(x, kind))


@cfunc
def detach_element(slot: Words, index: int) -> Word:
    """Make the boxed array in `slot` writable, and release its element at `index`, to be set again."""
    replace(slot, open_element(slot[0], index, BOXED, 1))
    overwrite_element(slot[0], index, ZERO)
    return UNSET


@cfunc
def _overwrite_run(target: Array, start: int, source: Array, first: int, count: int) -> int:
    if target.kind != BOXED:
        return copy(target, start, source, first, count)
    for index in range(count):
        overwrite_element(lend(target), start + index, keep(element(source, first + index)))
    return 0


@cfunc
def _scatter(target: Array, indices: Array, axes: int, source: Array) -> int:
    length, size = product(target.shape, axes), cell_size(target, axes)
    if size == 1 and indices.size <= SHORT and indices.kind == I8 and target.kind == source.kind != BOXED:
        return scatter_short(target, cast(pointer[i8], indices.data), source.data, indices.size)
    if size == 1 and indices.size > 8 and indices.kind != F64 and target.kind != BOXED and length >> 31 == 0:
        source = converted(source, target.kind)
        return scatter(target, indices, source.data, True)
    for index in range(indices.size):
        place = integer_at(indices, index) + poll()
        place += length if place < 0 else 0
        if size == 1:
            overwrite_element(lend(target), place, keep(element(source, index)))
        else:
            _overwrite_run(target, place * size, source, index * size, size)
    return 0


@cfunc
def _holds(target: Array, indices: Array, axes: int, source: Array) -> bool:
    """Whether the cells that were scattered are all still there."""
    found = select_cells(indices, target, axes)
    if runs_match(found, 0, source, 0, source.size):
        return True
    for index in range(source.size):
        if not is_same(element(found, index), element(source, index)):
            return False
    return True


@cfunc
def put_part(lens: Ref[Lens], part: Word, holders: int) -> Word:
    """The whole value with a new, borrowed part. It changes in place if it has just `holders` references."""
    x, old = lens.x, lens.part
    if lens.method == ELEMENT or lens.method == DETACHED:
        whole = keep(x) if lens.method == DETACHED else open_element(x, lens.position, kind_of(part), holders)
        overwrite_element(whole, lens.position, keep(part))
        return whole
    if lens.method == UNDONE:
        return wrap(undone(INVERSE, lens.f, None if lens.w == NOTHING else unwrap(lens.w), unwrap(part)))
    if lens.method == GENERAL:
        return wrap(cast(Structure, at(lens.places)).replaced(part))
    if not (is_array(part) and same_shape(cast(Array, at(old)), cast(Array, at(part)))):
        check_shape(cast(Array, at(old)), part)
    if lens.method != DESHAPED:
        return attempt(_put_cells(lens, cast(Array, at(part)), holders))
    if cast(Array, at(x)).rank == 1:
        return keep(part)
    whole = run_of(part, 0, cast(Array, at(x)).size, cast(Array, at(x)).rank)
    set_shape(cast(Array, at(whole)), cast(Array, at(x)).rank, cast(Array, at(x)).shape, 0, NULL)
    return whole


@cfunc
def _put_cells(lens: Ref[Lens], new: Array, holders: int) -> Word:
    x = lens.x
    if new.size == 0:
        return keep(x)
    if lens.method == RUN:
        replace(address(lens.part), UNSET)
    if cast(Array, at(x)).kind < new.kind:
        new = narrowest(new) if new.size < cast(Array, at(x)).size // 2 else flattened(new)
    kind = common_kind(cast(Array, at(x)).kind, new.kind)
    in_place: bool = kind == cast(Array, at(x)).kind and _prepare_cells(lens, new.size, holders)
    if lens.method == RUN and new.size > cast(Array, at(x)).size // 2 > MODERATE and not in_place:
        return wrap(_with_run(cast(Array, at(x)), lens.position, new))
    result = array_of(keep(x) if in_place else copy_array(x, kind))
    if lens.method == RUN:
        _overwrite_run(result, lens.position, new, 0, new.size)
        return wrap(result)
    indices = cast(Array, at(lens.places))
    _scatter(result, indices, lens.position, new)
    if not lens.distinct and not _holds(result, indices, lens.position, new):
        _scatter(result, indices, lens.position, cast(Array, at(lens.part)))
        raise Refusal(CONFLICT)
    return wrap(result)


@cfunc
def _prepare_cells(lens: Ref[Lens], size: int, holder_count: int) -> bool:
    """`prepare_write` for the `size` elements that a RUN or SCATTERED lens selects."""
    x = lens.x
    if lens.method == RUN:
        return prepare_write(x, holder_count, lens.position, size, False)
    if is_held_by(x, holder_count):
        return True
    indices = cast(Array, at(lens.places))
    length, count = product(cast(Array, at(x)).shape, lens.position), size // indices.size
    for index in range(indices.size):
        cell_index = integer_at(indices, index)
        cell_index += length if cell_index < 0 else 0
        if not prepare_write(x, holder_count, cell_index * count, count, False):
            return False
    return True


@cfunc
def _with_run(x: Array, start: int, new: Array) -> Array:
    """A copy, which does not read the elements that are replaced."""
    result, end = new_like(common_kind(x.kind, new.kind), x), start + new.size
    set_fill(result, fill_of(x))
    copy(result, 0, x, 0, start)
    copy(result, start, new, 0, new.size)
    copy(result, end, x, end, x.size - end)
    return result


@cfunc
@inline
@nogil
def is_held_by(x: Word, holders: int) -> bool:
    """Whether an array has just so many references, and its elements no others."""
    return references(cast(Raw, x)) == holders and has_private_storage(x)
