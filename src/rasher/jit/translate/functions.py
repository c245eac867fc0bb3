"""Primitive functions, as far as their arguments let them be done without a call back."""

from functools import reduce

from rasher.jit.translate.emitter import Emitter
from rasher.jit.translate.indexing import axis_length, element, expect_array, index_into, length_of, position
from rasher.jit.translate.known import LONG, NOTHING, Known, integer, join, listed, number, real
from rasher.jit.translate.scalars import arithmetic, expect_number, on_numbers, same_atom, whole
from rasher.kernels.expression import i64
from rasher.kernels.llvm import literal

# Joining makes lists in registers up to this length.
_LONGEST = 8
# No array of more elements than this could be made, so a Range that is never made fails here too.
_LONGEST_RANGE = LONG[1] // 256


def _only(e: Emitter, x: Known, index: int) -> Known:
    """One part of a list."""
    e.drop(*(part for at, part in enumerate(x.parts) if at != index % len(x.parts)))
    return x.parts[index]


def _pick_from_vector(e: Emitter, index: Known, x: Known, otherwise: str) -> Known:
    place = index_into(e, index, literal(i64, len(x.parts)), otherwise)
    kind = reduce(join, x.parts)
    result, *others = (e.coerced(part, kind).value for part in x.parts)
    for at, other in enumerate(others, 1):
        result = e.select(e.binary("icmp eq", place, at), other, result)
    return kind.held_in(iter([result]))


def _pick(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    index = number(0) if w == NOTHING else w
    if x.tag == "list" and index.constant is not None and -len(x.parts) <= index.constant < len(x.parts):
        return _only(e, x, index.constant)
    if x.tag == "list" and not (x.is_vector and index.is_number):
        x = e.boxed(x)
    indices = index.parts if index.tag == "list" else (index,)
    if x.tag not in ("array", "any", "list") or not all(it.is_number or it.tag == "any" for it in indices):
        return e.call_back(f, w, x)
    if not indices or (w == NOTHING and x.tag == "array" and x.detail[1] != 1):
        return e.call_back(f, w, x)

    def attempt(otherwise: str) -> Known:
        if x.tag == "list":
            return _pick_from_vector(e, index, x, otherwise)
        numbers = [expect_number(e, it, otherwise) for it in indices]
        result = element(e, x, position(e, x, numbers, otherwise))
        e.give(index)
        e.drop(x)
        return result

    settle = e.either if x.tag == "any" or index.has("any") else e.checked
    return settle(attempt, lambda: e.call_back(f, w, x))


def _counted(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    """A call back that is known to give a natural number."""
    value = e.give(e.call_back(f, w, x)).registers[1]
    return integer((0, 1 if w != NOTHING else 2**53), e.cast(value, i64)) if f.name != "≠" else real(value)


def _length(e: Emitter, f: Known, x: Known) -> Known:
    if x.tag == "list" or x.is_scalar:
        e.drop(x)
        return number(len(x.parts) if x.tag == "list" else 1)
    if x.tag == "range":
        return x.parts[1]
    if x.tag == "array" and x.detail[1] == 1:
        return length_of(axis_length(e, x, 0, 1))

    def attempt(otherwise: str) -> Known:
        expect_array(e, x, 1, otherwise)
        result = length_of(axis_length(e, x, 0, 1))
        e.drop(x)
        return result

    return (
        e.either(attempt, lambda: _counted(e, f, NOTHING, x))
        if x.tag == "any"
        else _counted(e, f, NOTHING, x)
    )


def match(e: Emitter, w: Known, x: Known) -> Known:
    if w.is_scalar or x.is_scalar:
        result = same_atom(e, x, w) if w.is_scalar else same_atom(e, w, x)
        e.drop(w, x)
        return result
    if w.is_vector and x.is_vector and len(w.parts) == len(x.parts):
        pairs = [same_atom(e, a, b) for a, b in zip(w.parts, x.parts, strict=True)]
        return reduce(lambda a, b: on_numbers(e, "multiply", a, b), pairs)
    return _counted(e, e.unit.standard("≡"), w, x)


def _assert(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    e.require(e.binary("icmp ne", same_atom(e, x, number(1)).value, 0), lambda: e.call_back(f, w, x))
    e.drop(w, x)
    return number(1)


def _monadic(e: Emitter, f: Known, x: Known) -> Known | None:
    name = f.name
    if name == "≠":
        return _length(e, f, x)
    if name in ("=", "≡"):
        return number(x.is_vector) if x.is_scalar or x.is_vector else _counted(e, f, NOTHING, x)
    if name == "↕" and x.is_number:
        length = e.checked(
            lambda failure: whole(e, x, (0, _LONGEST_RANGE), failure),
            lambda: e.settled(e.call_back(f, NOTHING, x)),
        )
        return Known("range", parts=(number(0), length))
    if name in ("⋈", "≍", "⥊") and x.is_number:
        return listed(x)
    if name in ("⌽", "⥊") and x.is_vector:
        return listed(*x.parts[::-1]) if name == "⌽" else x
    return None


def _dyadic(e: Emitter, f: Known, w: Known, x: Known) -> Known | None:
    name = f.name
    if name in ("≡", "≢"):
        return match(e, w, x) if name == "≡" else on_numbers(e, "not", match(e, w, x))
    if name in ("⋈", "≍") and w.is_number and x.is_number:
        return listed(w, x)
    if name == "∾" and all(it.is_number or it.is_vector for it in (w, x)):
        parts = (*(w.parts or [w]), *(x.parts or [x]))
        return listed(*parts) if len(parts) <= _LONGEST else None
    if name == "⌽" and w.constant is not None and x.is_vector:
        turn = w.constant % len(x.parts)
        return listed(*x.parts[turn:], *x.parts[:turn])
    return None


def call_primitive(e: Emitter, f: Known, w: Known, x: Known) -> Known:
    if f.detail.operations[w != NOTHING]:
        return arithmetic(e, f, w, x)
    if f.name in ("⊢", "⊣"):
        w, x = (x, w) if f.name == "⊣" and w != NOTHING else (w, x)
        e.drop(w)
        return x
    if f.name == "⊑":
        return _pick(e, f, w, x)
    if f.name == "!":
        return _assert(e, f, w, x)
    return (_monadic(e, f, x) if w == NOTHING else _dyadic(e, f, w, x)) or e.call_back(f, w, x)
