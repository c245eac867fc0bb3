"""Under. The right operand is split into steps, which `rasher.vm.lenses` takes one at a time.

An array is changed in place only after 𝔽 has returned and all has been checked, and only if nothing else
can see it: so an error leaves a variable as it was. 𝔽 may itself change a nested element in place: that is
moved out of a temporary array, and protected by a transaction in a variable.
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, nogil, pointer, sizeof

from rasher.primitives.scatter import assigned, scatter_atom
from rasher.runtime.c import (
    BLANK,
    Ints,
    Raw,
    Ref,
    Struct,
    Word,
    Words,
    attempt,
    incref,
    likely,
    memmove,
    raise_pending,
    unlikely,
)
from rasher.runtime.errors import BQNError, Refusal
from rasher.values.accelerator import storable
from rasher.values.array import (
    Array,
    element,
    is_array,
    is_deferred,
    is_writable,
    resolve_or_drop,
    settled,
    unwrap,
    wrap,
)
from rasher.values.bridge import make_string
from rasher.values.capacity import overwrite_element, pin_fill
from rasher.values.function import (
    MODIFIER2,
    Value,
    call,
    constant_of,
    glyph_of,
    invoke,
    is_derived,
    is_plain,
    is_train,
    modifier_of,
    parts_of,
    register,
)
from rasher.values.storage import BOXED, common_kind, kind_of
from rasher.values.transactions import (
    Transaction,
    abort_transaction,
    begin_transaction,
    benefits_from_transaction,
    commit_transaction,
    newest_transaction,
    prepare_write,
    read_variable,
)
from rasher.values.words import (
    NOTHING,
    ONE,
    UNSET,
    at,
    decref,
    drop,
    failed_holding,
    has_failed,
    keep,
    passed_on,
    replace,
)
from rasher.vm.lenses import (
    DETACHED,
    ELEMENT,
    GENERAL,
    Lens,
    detach_element,
    find_element,
    is_held_by,
    is_structural,
    merge_lenses,
    open_element,
    put_part,
    take_part,
)
from rasher.vm.structure import ABSENT, PLAIN, STRUCTURE, Structure

MAX_LENSES: Final[int] = 12


class Chain(Struct):
    lenses: Annotated[pointer[Lens], MAX_LENSES]
    count: int


@cfunc
@inline
def _add(chain: Ref[Chain], f: Word, w: Word) -> int:
    lens = cast(Ref[Lens], chain.lenses + chain.count)
    lens.f, lens.w, lens.x, lens.part, lens.places, lens.distinct = f, w, UNSET, UNSET, UNSET, False
    chain.count += 1
    return 0


@cfunc
def _split(chain: Ref[Chain], g: Word, reserved: int) -> int:
    """Add the steps of a function, leaving room for so many more."""
    glyph = modifier_of(g)
    if glyph == ord("⊸") and constant_of(parts_of(g)[0]) != UNSET:
        return _add(chain, parts_of(g)[2], constant_of(parts_of(g)[0]))
    if glyph_of(g) == ord("⊢") or glyph_of(g) == ord("⊣"):
        return 0
    if chain.count + reserved + 2 > MAX_LENSES or not (glyph == ord("∘") or glyph == ord("○") or is_train(g)):
        return _add(chain, g, NOTHING)
    parts = parts_of(g)
    if is_train(g) and parts[0] != NOTHING and constant_of(parts[0]) == UNSET:
        return _add(chain, g, NOTHING)
    _split(chain, parts[2], reserved + 1)
    if is_train(g) and parts[0] != NOTHING:
        return _add(chain, parts[1], constant_of(parts[0]))
    return _split(chain, parts[1] if is_train(g) else parts[0], reserved)


@cfunc
def _take_generally(chain: Ref[Chain], index: int) -> Word:
    """Make one step of this and the structural ones that follow. Its own part has been taken."""
    lens = cast(Ref[Lens], chain.lenses + index)
    structure = Structure(unwrap(lens.x))
    lens.places = wrap(structure)
    part = unwrap(lens.part)
    end = index
    while end < chain.count and is_structural(cast(Ref[Lens], chain.lenses + end)):
        f, w = chain.lenses[end].f, chain.lenses[end].w
        left = None if w == NOTHING else unwrap(w)
        structure.shape = structure.follow(
            f, left, structure.shape, ABSENT if w == NOTHING else PLAIN, STRUCTURE
        )
        if end > index:
            part = invoke(f, left, part)
        end += 1
    _remove_lenses(chain, index + 1, end)
    return wrap(part)


@cfunc
@inline
@nogil
def _remove_lenses(chain: Ref[Chain], start: int, end: int) -> None:
    if end < chain.count:
        memmove(chain.lenses + start, chain.lenses + end, (chain.count - end) * sizeof(Lens))
    chain.count -= end - start


@cfunc
def _picks_only(chain: Ref[Chain]) -> bool:
    for index in range(chain.count):
        if glyph_of(chain.lenses[index].f) != ord("⊑"):
            return False
    return True


@cfunc
def call_in_transaction(f: Word, w: Word, x: Word, variable: Words, element_slot: Words) -> Word:
    """Call `f`, which may change in place the value of `variable`, or its element in `element_slot`.

    Consumes `w` and `x`. The caller must store the result at once.
    """
    storage: Transaction = BLANK
    transaction = cast(Ref[Transaction], address(storage))
    begin_transaction(transaction, variable, element_slot)
    result = attempt(call(f, w, x))
    if is_deferred(result):
        result = attempt(storable(result)) if element_slot == NULL else attempt(resolve_or_drop(result))
    if has_failed(result):
        return attempt(abort_transaction(transaction))
    commit_transaction(transaction)
    return result


@cfunc
@inline
@nogil
def _count_holders(chain: Ref[Chain], variable: Words, holders: Ints) -> None:
    """Besides its step, a value on the way is held by the variable, or by the array it was picked from."""
    holders[0] = 1 + (variable != NULL and variable[0] == chain.lenses[0].x)
    for index in range(1, chain.count):
        is_picked: bool = chain.lenses[index - 1].method == ELEMENT and holders[index - 1] == 2
        holders[index] = 1 + (is_picked and is_held_by(chain.lenses[index - 1].x, 2))


@cfunc
def _update_nested(f: Word, w: Word, variable: Words, slot: Words) -> Word:
    """Apply `f` to the array in `slot`, which only `variable` reaches. Consumes `w`.

    Returns the element to store, or UNSET if `f` has already updated the slot.
    """
    if w == NOTHING and is_derived(f) and is_plain(f):
        status = attempt(cast(Value, at(f)).update(slot, NOTHING, False))
        if status != UNSET:
            return status if has_failed(status) else UNSET
    if glyph_of(f) or not benefits_from_transaction(slot[0]):
        return settled(call(f, w, keep(slot[0])))
    return attempt(call_in_transaction(f, w, keep(slot[0]), variable, slot))


@cfunc
@inline
def _find_slot(chain: Ref[Chain], variable: Words) -> Word:
    """The address of the last step's element, if only `variable` and the steps reach it; or UNSET."""
    holders: Annotated[Ints, MAX_LENSES] = BLANK
    last = cast(Ref[Lens], chain.lenses + (chain.count - 1))
    _count_holders(chain, variable, holders)
    if last.method != ELEMENT or holders[chain.count - 1] != 2 or not is_held_by(last.x, 2):
        return UNSET
    return cast(Word, cast(Words, cast(Array, at(last.x)).data) + last.position)


@cfunc
def _through(chain: Ref[Chain], f: Word, w: Word, x: Word, variable: Words) -> Word:
    """Consumes `w`, to which 𝔾 has been applied, and `x`. `variable` is NULL, or is about to be replaced."""
    holders: Annotated[Ints, MAX_LENSES] = BLANK
    try:
        index: int = 0
        while index < chain.count:
            lens = cast(Ref[Lens], chain.lenses + index)
            whole, x = x, UNSET
            lens.x = settled(whole)
            x = take_part(lens, index == chain.count - 1)
            if unlikely(lens.method == GENERAL):
                replace(address(x), _take_generally(chain, index))
            elif index and merge_lenses(cast(Ref[Lens], chain.lenses + (index - 1)), lens):
                _remove_lenses(chain, index, index + 1)
                index -= 1
                lens = cast(Ref[Lens], chain.lenses + index)
            if variable == NULL and lens.method == ELEMENT and is_array(x):
                detach_element(address(lens.x), lens.position)
                lens.method = DETACHED
            elif lens.method == ELEMENT and lens.position == 0:
                # Later steps may change the element in place.
                pin_fill(lens.x)
            index += 1
        left, right, w, x = w, x, UNSET, UNSET
        slot: Words = NULL
        if variable != NULL and chain.count and is_array(right) and constant_of(f) == UNSET:
            slot = cast(Words, _find_slot(chain, variable))
        if slot == NULL:
            x = settled(call(f, left, right))
        else:
            drop(right)
            x = _update_nested(f, left, variable, slot)
            if x == UNSET:
                return keep(chain.lenses[0].x)
        _count_holders(chain, variable, holders)
        for index in range(chain.count - 1, -1, -1):
            right = put_part(cast(Ref[Lens], chain.lenses + index), x, holders[index])
            x = passed_on(right, x, UNSET)
        right, x = x, UNSET
        return right
    finally:
        drop(w)
        drop(x)
        for index in range(chain.count):
            drop(chain.lenses[index].x)
            drop(chain.lenses[index].part)
            drop(chain.lenses[index].places)


@cfunc
def update_element(f: Word, position: int, place: Words, is_variable: bool) -> Word:
    """`_through` for monadic `f` and a single step that picks `position`, the commonest use of Under."""
    x: Word = place[0]
    value: Word = constant_of(f)
    if value != UNSET:
        return attempt(_store_element(place, position, keep(value)))
    value = element(cast(Array, at(x)), position)
    if not is_variable:
        if is_array(keep(value)) and has_failed(attempt(detach_element(place, position))):
            return failed_holding(value, UNSET)
        return attempt(_store_element(place, position, settled(call(f, NOTHING, value))))
    if is_array(value) and is_writable(x):
        if position == 0:
            pin_fill(x)
        incref(cast(Raw, x))
        value = attempt(_update_nested(f, NOTHING, place, cast(Words, cast(Array, at(x)).data) + position))
    else:
        incref(cast(Raw, x))
        value = attempt(call(f, NOTHING, keep(value)))
        if is_deferred(value):
            value = attempt(resolve_or_drop(value))
    if value == UNSET or has_failed(value):
        return passed_on(value, x, UNSET)
    # `f` may have assigned the variable, whose new value is then discarded.
    if likely(place[0] == x):
        decref(cast(Raw, x))
        return attempt(_store_element(place, position, value))
    return attempt(_replace_with_element(place, x, position, value))


@cfunc
def _replace_with_element(place: Words, x: Word, position: int, value: Word) -> Word:
    """Store in `place` the array `x` with `value` at `position`. Consumes `x` and `value`."""
    result: Word = attempt(open_element(x, position, kind_of(value), 1))
    if has_failed(result):
        return failed_holding(x, value)
    overwrite_element(result, position, value)
    replace(place, result)
    drop(x)
    return UNSET


@cfunc
def _store_element(place: Words, position: int, value: Word) -> Word:
    """Set the element at `position` of the array in `place`. Consumes `value`."""
    x: Word = place[0]
    kind: int = cast(Array, at(x)).kind
    if kind == BOXED or common_kind(kind, kind_of(value)) == kind:
        if prepare_write(x, 1, position, 1, False):
            overwrite_element(x, position, value)
            return UNSET
    return attempt(_replace_with_element(place, keep(x), position, value))


@cfunc
@inline
def _set_many(f: Word, g: Word, place: Words) -> bool:
    """`array⌾` or `atom¨⌾`, with `(indices⊸⊏)` or `(mask⊸/)`, on a flat list."""
    each: bool = modifier_of(f) == ord("¨") or modifier_of(f) == ord("⌜")
    value = constant_of(parts_of(f)[0] if each else f)
    if value == UNSET or is_array(value) == each:
        return False
    glyph, w, x = glyph_of(parts_of(g)[2]), constant_of(parts_of(g)[0]), place[0]
    if (glyph != ord("⊏") and glyph != ord("/")) or not (is_array(w) and is_array(x)):
        return False
    if each and glyph == ord("⊏") and is_writable(x) and scatter_atom(x, w, value):
        return True
    # Another thread may change the variable meanwhile, so the array is held.
    in_place, array = is_writable(x), cast(Array, at(x))
    if not in_place and newest_transaction != NULL:
        return False
    result = assigned(array, glyph == ord("/"), cast(Array, at(w)), value, in_place)
    if result is not None:
        replace(place, wrap(result))
    return result is not None


@cfunc
def _replace_under(f: Word, g: Word, w: Word, place: Words, is_variable: bool) -> Word:
    chain: Chain = BLANK
    steps = cast(Ref[Chain], address(chain))
    if w == NOTHING and modifier_of(g) == ord("⊸") and _set_many(f, g, place):
        return UNSET
    chain.count = 0
    while True:
        if w != NOTHING:
            w = call(g, NOTHING, w)
        _split(steps, g, 0)
        if modifier_of(f) != ord("⌾") or chain.count == MAX_LENSES or not _picks_only(steps):
            break
        f, g = parts_of(f)[0], parts_of(f)[2]
    x = attempt(read_variable(place))
    if has_failed(x):
        return failed_holding(w, UNSET)
    if is_variable:
        keep(x)
    else:
        place[0] = UNSET
    replace(place, _through(steps, f, w, x, place if is_variable else NULL))
    return UNSET


@cfunc
def apply_under(f: Word, g: Word, w: Word, place: Words, is_variable: bool) -> Word:
    """Replace the value in a place. Consumes `w`."""
    position: int = find_element(g, place[0]) if w == NOTHING else -1
    if position >= 0 and modifier_of(f) != ord("⌾"):
        return attempt(update_element(f, position, place, is_variable))
    return _explain(g) if has_failed(attempt(_replace_under(f, g, w, place, is_variable))) else UNSET


@cfunc
def _explain(g: Word) -> Word:
    """Raise the pending error, in terms of Under."""
    try:
        raise_pending()
    except Refusal as refusal:
        error = BQNError(f"⌾: {refusal.message}")
        if chr(modifier_of(g)) in "˘¨⌜⎉⚇":
            # CBQN leaves these to the official runtime, whose words programs print with `•CurrentError`.
            error.value = make_string("⁼: Inverse not found")
        raise error from None
    return UNSET


@final
@cclass
class _Under(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if w == NOTHING and glyph_of(g) == ord("⌽"):
            return attempt(call(g, w, call(f, w, call(g, w, x))))
        if is_deferred(x) and has_failed(attempt(resolve_or_drop(x))):
            return failed_holding(w, UNSET)
        return failed_holding(x, UNSET) if has_failed(attempt(apply_under(f, g, w, address(x), False))) else x

    @cfunc
    def update_with(self, f: Word, g: Word, place: Words, other: Word, on_left: bool) -> Word:
        if on_left or (other != NOTHING and not is_plain(g)):
            return UNSET
        apply_under(f, g, keep(other), place, True)
        return ONE


register("⌾", _Under(), MODIFIER2)
