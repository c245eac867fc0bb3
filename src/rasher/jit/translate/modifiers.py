"""Calls of the functions that primitive modifiers derive, and of trains."""

from collections.abc import Callable
from functools import partial

from rasher.jit.translate import iteration
from rasher.jit.translate.changes import picked_index, under_pick
from rasher.jit.translate.emitter import Emitter, Merge
from rasher.jit.translate.indexing import index_into, switch
from rasher.jit.translate.known import NOTHING, Known, integer, is_plain, listed
from rasher.jit.translate.scalars import expect_number
from rasher.kernels.expression import i64
from rasher.kernels.llvm import literal
from rasher.kernels.orders import Declined


def call_train(e: Emitter, train: Known, w: Known, x: Known) -> Known:
    f, g, h = train.parts
    if f == NOTHING:
        return e.apply(g, NOTHING, e.apply(h, w, x))
    right = e.apply(h, e.copy(w), e.copy(x))
    return e.apply(g, e.apply(f, w, x), right)


def _choose(e: Emitter, f: Known, g: Known, w: Known, x: Known) -> Known:
    index = e.apply(f, e.copy(w), e.copy(x))
    if g.tag != "list" or not g.parts:
        chosen = e.ask("chosen", index, e.copy(g))
        result = e.apply(chosen, w, x)
        e.drop(chosen)
        return result
    bounds = (0, len(g.parts))

    def attempt(otherwise: str) -> Known:
        place = index_into(e, expect_number(e, index, otherwise), literal(i64, len(g.parts)), otherwise)
        return integer(bounds, place)

    def slow() -> Known:
        shaped = listed(*(e.unit.standard("⊢") if part.has("closure") else e.copy(part) for part in g.parts))
        return integer(bounds, e.cast(e.ask_number("choice", e.copy(index), shaped).value, i64))

    def call(choice: Known) -> Known:
        e.drop(index)
        return e.apply(choice, w, x)

    def pick() -> Known:
        """An array of indices gives an array of the functions themselves."""
        e.drop(w, x)
        return e.ask("chosen", index, e.copy(g))

    place = (e.checked if index.is_number else e.either)(attempt, slow)
    arms: list[Callable[[], Known]] = [
        *(partial(call, choice) for choice in g.parts),
        *[pick] * (not index.is_number),
    ]
    merge = Merge(e)
    for label, arm in zip(switch(e, place.value, len(arms)), arms, strict=True):
        merge.arm(label, arm)
    return merge.finish()


def _combinator(e: Emitter, name: str, f: Known, g: Known, w: Known, x: Known) -> Known | None:
    if name == "˙":
        e.drop(w, x)
        return e.copy(f)
    if name in ("˜", "⊸", "⟜") and w == NOTHING:
        w = e.copy(x)
    if name == "˜":
        return e.apply(f, x, w)
    if name == "∘":
        return e.apply(f, NOTHING, e.apply(g, w, x))
    if name == "○":
        x = e.apply(g, NOTHING, x)
        return e.apply(f, w if w == NOTHING else e.apply(g, NOTHING, w), x)
    if name == "⊸":
        return e.apply(g, e.apply(f, NOTHING, w), x)
    if name == "⟜":
        return e.apply(f, w, e.apply(g, NOTHING, x))
    if name == "⊘":
        return e.apply(f if w == NOTHING else g, w, x)
    return _choose(e, f, g, w, x) if name == "◶" else None


def _over_arrays(e: Emitter, function: Known, w: Known, x: Known, always: bool) -> Known | None:
    f, modifier, _ = function.parts
    name = "¨" if modifier.name == "⌜" and w == NOTHING else modifier.name
    if f.modifier == "˙" or f.tag not in ("primitive", "closure", "derived", "train"):
        return None
    if name == "¨" and (unrolled := iteration.each_in_registers(e, f, w, x)):
        return unrolled
    if name == "´" and x.tag == "list" and 0 < len(x.parts) <= iteration.UNROLLED and f.name != "∾":
        return iteration.fold_in_registers(e, f, w, x)
    # The runtime has kernels for primitives, and may share a tacit Each among the threads.
    if not (always or f.has("closure") or (name == "´" and f.tag != "primitive")) or (
        f.modifier == "⌜" and name in "´˝"
    ):
        return None
    if name in ("¨", "⌜"):
        return iteration.each(e, f, w, x) if name == "¨" else iteration.table(e, f, w, x)
    if name == "´":
        return iteration.fold(e, f, modifier, w, x)
    return iteration.insert(e, f, w, x) if name == "˝" else iteration.scan(e, f, w, x)


def _is_reduced_by_runtime(f: Known, count: Known, x: Known) -> bool:
    """Whether a Repeat calls one array primitive, for which `rasher.vm.control` can reduce a large count."""
    primitive = f.parts[2] if f.modifier == "⊸" else f
    is_small_count = count.tag == "int" and count.detail[1] <= iteration.UNROLLED
    is_in_registers = x.is_scalar or (x.is_vector and primitive.name not in ("»", "«"))
    return (
        bool(primitive.name) and is_plain(f) and count.is_number and not (is_small_count or is_in_registers)
    )


def call_derived(e: Emitter, function: Known, w: Known, x: Known, always: bool = False) -> Known:
    """With `always`, a loop is written whatever its operand."""
    f, modifier, g = function.parts
    name = modifier.name
    if name in ("¨", "⌜", "´", "˝", "`"):
        result = _over_arrays(e, function, w, x, always)
        if result is None and always:
            raise Declined("it updates its elements in place")
        return result or e.call_back(function, w, x)
    if name == "•_while_":
        return iteration.while_loop(e, f, g, w, x)
    if name == "⍟" and (always or not _is_reduced_by_runtime(f, g, x)):
        return iteration.repeat(e, f, modifier, g, w, x)
    if w == NOTHING and (index := picked_index(function)):
        return under_pick(e, function, index, x)
    return _combinator(e, name, f, g, w, x) or e.call_back(function, w, x)
