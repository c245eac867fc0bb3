"""Adds to and subtracts from flat text. The arguments' bounds give the result's kind, so nothing fails."""

from cython import address, cast, cfunc, inline

from rasher.fusion.attempts import Operation, operation
from rasher.kernels.kinds import ARRAYS, ATOM_LEFT, ATOM_RIGHT, BIT, C8, F64, FLAT_KINDS, I8
from rasher.primitives.jobs import Bounds, bounds_of
from rasher.runtime.c import BLANK, Bytes, Word
from rasher.runtime.split import run_kernel
from rasher.values.array import Array, is_array, new_like, wrap
from rasher.values.elements import copied
from rasher.values.storage import BOXED, element_bits, integer_kind, kind_of, width_shift
from rasher.values.words import LAST_CHARACTER, UNSET, at, character, is_character, to_code, to_float

_ADD: Operation = operation("bit_add")
_SUBTRACT: Operation = operation("bit_sub")


@cfunc
@inline
def _kind(word: Word) -> int:
    return cast(Array, at(word)).kind if is_array(word) else kind_of(word)


@cfunc
@inline
def _bounds(word: Word) -> Bounds:
    bounds: Bounds = BLANK
    if is_array(word):
        return bounds_of(cast(Array, at(word)), cast(Array, at(word)).size)
    bounds.low = bounds.high = to_code(word) if is_character(word) else cast(int, to_float(word))
    return bounds


@cfunc
@inline
def _shift(word: Word) -> int:
    return width_shift(_kind(word)) if is_array(word) else 0


@cfunc
@inline
def _widened(word: Word, shift: int) -> Array | None:
    if not is_array(word):
        return None
    x = cast(Array, at(word))
    return (
        x
        if x.kind != BIT and width_shift(x.kind) == shift
        else copied(x, (C8 if x.kind >= C8 else I8) + shift)
    )


@cfunc
def offset_text(subtracts: bool, w: Word, x: Word, textual: bool) -> Word:
    """The arguments are atoms, or arrays of one shape that are not empty. UNSET if bounds do not serve."""
    atom: int = 0
    w_kind, x_kind = _kind(w), _kind(x)
    if w_kind == F64 or x_kind == F64 or max(w_kind, x_kind) >= BOXED:
        return UNSET
    first, second = _bounds(w), _bounds(x)
    low: int = first.low - second.high if subtracts else first.low + second.low
    high: int = first.high - second.low if subtracts else first.high + second.high
    if textual and (low < 0 or high > LAST_CHARACTER):
        return UNSET
    kind: int = kind_of(character(high)) if textual else max(I8, integer_kind(low, high))
    shift = max(width_shift(kind), _shift(w), _shift(x))
    left, right = _widened(w, shift), _widened(x, shift)
    result = new_like((C8 if textual else I8) + shift, cast(Array, at(x if is_array(x) else w)))
    form: int = ATOM_LEFT if left is None else ATOM_RIGHT if right is None else ARRAYS
    atom, bits = first.low if left is None else second.low, element_bits(result.kind)
    op: Operation = _SUBTRACT if subtracts else _ADD
    one: Bytes = cast(Bytes, address(atom))
    run_kernel(
        op.first[form * FLAT_KINDS + I8 + shift].run,
        result.data,
        bits,
        one if left is None else left.data,
        0 if left is None else bits,
        one if right is None else right.data,
        0 if right is None else bits,
        result.size,
        0,
    )
    return wrap(result)
