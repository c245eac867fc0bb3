"""Under on one element, and modified assignment that can work in place."""

from rasher.jit.translate.emitter import Emitter
from rasher.jit.translate.indexing import element, overwrite, position
from rasher.jit.translate.known import NOTHING, Known, derived, integer
from rasher.jit.translate.places import Changing, Place
from rasher.jit.translate.scalars import expect_number
from rasher.jit.translate.unit import Restart


def _works_in_place(f: Known) -> bool:
    if f.modifier == "˙" or f.tag == "list":
        return False
    return f.tag == "any" or f.name in ("∾", "⌾") or any(map(_works_in_place, f.parts))


def note_update(e: Emitter, f: Known, *arguments: Known) -> None:
    """If `f` can update `arguments` in place, record that, so that the unit keeps no other reference."""
    if _works_in_place(f) or f.name == "↓":
        origins = {it.origin for it in arguments if it.tag == "array" and it.origin}
        origins = {origin for origin in origins - e.unit.facts.updated_inputs if origin[0] == "argument"}
        e.unit.facts.updated_inputs |= origins
        e.unit.unsettled |= bool(origins)
    if f.modifier == "⌾" and arguments[-1].tag == "any":
        if loop := e.unit.element_loops.get((e.name, arguments[-1].value.name)):
            e.unit.facts.updating_loops.add(loop)
            e.unit.facts.types.clear()
            raise Restart
    if _works_in_place(f):
        codes = {frame.code for frame in e.frames} - e.unit.facts.updating_codes
        e.unit.facts.updating_codes |= codes
        e.unit.unsettled |= bool(codes & e.unit.inlined_update_codes)


def _needs_transaction(e: Emitter, f: Known) -> bool:
    """Whether `f` holds a block that can update its argument in place, which only the runtime can allow."""
    codes = {part.detail.code for part in f.walk() if part.tag == "closure"}
    if codes & {*e.unit.facts.updating_codes, *e.unit.facts.opaque}:
        return True
    e.unit.inlined_update_codes |= codes
    return False


def picked_index(f: Known) -> Known | None:
    """The index of `F⌾(i⊸⊑)`, if that can be done one element at a time."""
    if f.modifier != "⌾" or (_works_in_place(f.parts[0]) and f.parts[0].tag != "any"):
        return None
    g = f.parts[2]
    if g.modifier != "⊸" or g.parts[2].name != "⊑":
        return None
    index = g.parts[0]
    return index if index.is_number or index.is_vector or index.tag == "any" else None


def _change_element(e: Emitter, operand: Known, index: Known, x: Known, place: Place | None) -> Known:
    """Gives the new array, or else leaves it in the variable, which is not touched until 𝔽 returns."""
    x = e.settled(e.dynamic(x))
    selection = derived(index, e.unit.standard("⊸"), e.unit.standard("⊑"))
    at = e.checked(
        lambda failure: integer((0, 2**53), position(e, x, index.parts or [index], failure)),
        lambda: e.call_back(derived(e.unit.standard("⊢"), e.unit.standard("⌾"), selection), NOTHING, x),
    ).value
    if operand.is_scalar or operand.modifier == "˙":
        new = e.apply(operand, NOTHING, NOTHING)
    else:
        old = element(e, x, at)
        if place is None and operand.has("closure"):
            array = x
            x = e.choose(
                e.is_object(old.value), lambda: e.ask("detach_element", array, at), lambda: array, rare=False
            )
        new = e.settled(e.apply(operand, NOTHING, old))
    holder = place or Changing(e, e.key("under"), x)
    if place:
        place.write(x)
    new = e.boxed(new)

    def attempt(otherwise: str) -> Known:
        overwrite(e, x, at, expect_number(e, new, otherwise), otherwise)
        e.give(new)
        return NOTHING

    def slow() -> Known:
        holder.lend(lambda address: e.ask_number("set_element", address, at, new))
        return NOTHING

    e.either(attempt, slow)
    return NOTHING if place or not isinstance(holder, Changing) else holder.take()


def under_pick(e: Emitter, f: Known, index: Known, x: Known, place: Place | None = None) -> Known:
    """As `_change_element`, where the operand or index may turn out to be more than a number."""
    values = [e.copy(f.parts[0]), e.copy(index)]
    if place is None:
        note_update(e, f, x)

    def fast(operand: Known, index: Known) -> Known:
        result = _change_element(e, operand, index, x, place)
        e.drop(operand)
        return result

    def slow() -> Known:
        e.drop(*values)
        return _in_place(e, place, f, NOTHING, x, False) if place else e.call_back(f, NOTHING, x)

    return e.if_numbers(values, fast, slow)


def _in_place(e: Emitter, place: Place, f: Known, other: Known, old: Known, on_left: bool) -> Known:
    e.may_run(f)
    arguments = [e.boxed(it) for it in (e.copy(f), other, old)]
    place.lend(lambda address: e.ask_number("update", address, *arguments, int(on_left)))
    return NOTHING


def update(e: Emitter, place: Place, f: Known, other: Known, old: Known, on_left: bool) -> None:
    """Change a variable by a borrowed function. `old` is the value that was read from it."""
    index = picked_index(f) if other == NOTHING else None
    if not place.is_dynamic and old.has("any") and (_works_in_place(f) or _needs_transaction(e, f)):
        # A list in registers would keep second references to its arrays. This widens the variable's type.
        place.write(e.dynamic(old))
        old = place.read()
    if place.is_dynamic and _needs_transaction(e, f):
        _in_place(e, place, f, other, old, on_left)
    elif place.is_dynamic and index is not None:
        under_pick(e, f, index, old, place)
    elif place.is_dynamic and _works_in_place(f):
        _in_place(e, place, f, other, old, on_left)
    else:
        place.write(e.settled(e.apply(f, old, other) if on_left else e.apply(f, other, old), "variable"))
