"""How an operation reaches every atom of its arguments.

numbers and very short lists  the operation's scalar function
flat numeric arrays           its kernels, through `map_flat`
flat arrays of characters     the same on code points
one argument of lower rank    that one is stretched to the other's shape
nested or mixed arrays        element by element
"""

from cython import cast, cfunc, inline, nogil

from rasher.fusion.attempts import ADD, MAXIMUM, Operation, operation
from rasher.fusion.few import map_short
from rasher.fusion.mapping import compared_rows, fold_flat, map_flat, suits_rows
from rasher.fusion.pending import DEFERRED_SIZE
from rasher.fusion.sources import offered, stretched
from rasher.kernels.kinds import BIT, C8, C16, C32, F64
from rasher.primitives.characters import offset_text
from rasher.primitives.jobs import bounds_of
from rasher.runtime.c import Word, Words
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    LIKE_FIRST,
    Array,
    element,
    fill_of,
    is_array,
    is_deferred,
    new_like,
    peek,
    put,
    resolve,
    same_lengths,
    same_shape,
    settled,
    take,
    unwrap,
    wrap,
)
from rasher.values.comparison import matches
from rasher.values.elements import as_integers, empty_like, finished, flattened, recast, reshaped, spread
from rasher.values.fills import blank
from rasher.values.storage import BOXED, DEFERRED, element_bits, kind_of
from rasher.values.words import (
    LAST_CHARACTER,
    NOTHING,
    ONE,
    UNSET,
    ZERO,
    at,
    character,
    drop,
    is_character,
    is_number,
    is_object,
    keep,
    lend,
    number,
    to_code,
    to_float,
)

SUBTRACT: Operation = operation("subtract")
EQUALS: Operation = operation("equals")
NOT_EQUALS: Operation = operation("not_equals")
_SPAN: Operation = operation("span")


@cfunc
@inline
@nogil
def is_numeric(word: Word) -> bool:
    """Whether a word is a number or an array that is stored as numbers."""
    if not is_array(word):
        return is_number(word)
    return cast(Array, at(word)).kind <= F64 or cast(Array, at(word)).kind == DEFERRED


@cfunc
@inline
@nogil
def is_text(word: Word) -> bool:
    return C8 <= cast(Array, at(word)).kind <= C32 if is_array(word) else is_character(word)


@cfunc
def _gives_character(op: Operation, w_is_text: bool, x_is_text: bool) -> bool:
    """The rules for characters in arithmetic other than comparison."""
    if op is ADD and w_is_text != x_is_text:
        return True
    if (op is SUBTRACT or op is _SPAN) and w_is_text:
        return not x_is_text
    if op is ADD:
        raise Refusal("two characters cannot be added")
    if op is SUBTRACT or op is _SPAN:
        raise Refusal("a character cannot be subtracted from a number")
    raise Refusal("it takes numbers, not characters")


@cfunc
def _invalid_character() -> Exception:
    return Refusal("the result is not a valid character")


@cfunc
def _on_atoms(op: Operation, w: Word, x: Word) -> Word:
    if is_number(x) and (w == NOTHING or is_number(w)):
        return number(op.on_floats(to_float(x if w == NOTHING else w), to_float(x)))
    if is_object(w) or is_object(x):
        if op is EQUALS or op is NOT_EQUALS:
            return ONE if matches(w, x) == (op is EQUALS) else ZERO
        raise Refusal("it does not take functions, modifiers or namespaces")
    if op.compares and is_character(w) != is_character(x):
        return number(op.on_floats(is_character(w), is_character(x)))
    textual = not op.compares and _gives_character(op, is_character(w), is_character(x))
    value = op.on_floats(
        to_code(w) if is_character(w) else to_float(w), to_code(x) if is_character(x) else to_float(x)
    )
    if not textual:
        return number(value)
    # The sum could round a tiny fraction away, so the number itself is tested.
    if not 0 <= value <= LAST_CHARACTER or kind_of(x if is_character(w) else w) == F64:
        raise _invalid_character()
    return character(cast(int, value))


@cfunc
def code_points(word: Word) -> object:
    """Characters as numbers. Numbers stay as they are."""
    if not is_text(word):
        return unwrap(word)
    if is_character(word):
        return float(to_code(word))
    x = cast(Array, at(word))
    # The same storage serves if no code point would be read as negative.
    if x.kind == C32 or (x.size and bounds_of(x, x.size).high >> (element_bits(x.kind) - 1) == 0):
        return _as_signed(x)
    return recast(x, x.kind - 3)


@cfunc
def _as_signed(x: Array) -> Array:
    """The bits of characters, as integers of the same width."""
    result = reshaped(x, x.rank, x.shape)
    result.kind = x.kind - F64
    return result


@cfunc
def comparable(op: Operation, w: Array, x: Array) -> tuple[object, object]:
    """Numbers that compare as two arrays of characters do."""
    if w.kind == x.kind and (op is EQUALS or op is NOT_EQUALS):
        return _as_signed(w), _as_signed(x)
    return code_points(lend(w)), code_points(lend(x))


@cfunc
def from_code_points(codes: Array) -> Array:
    for kind in range(C8, C32 + 1):
        result = recast(codes, kind)
        if result is not None and (kind <= C16 or fold_flat(MAXIMUM, lend(codes), 0) <= LAST_CHARACTER):
            return result
    raise _invalid_character()


@cfunc
def _are_whole(word: Word) -> bool:
    return as_integers(cast(Array, unwrap(word))) is not None if is_array(word) else kind_of(word) != F64


@cfunc
def _on_flat(op: Operation, w: Word, x: Word, model: Array) -> Word:
    """Flat arrays of one shape, or one of them and an atom that is data."""
    w_is_text, x_is_text = is_text(w), is_text(x)
    if not (w_is_text or x_is_text) or (op.compares and w_is_text == x_is_text):
        return map_flat(op, w, x, False)
    if op.compares:
        result = new_like(BIT, model)
        spread(result, 0, result.size, number(op.on_floats(w_is_text, x_is_text)))
        return wrap(result)
    textual = _gives_character(op, w_is_text, x_is_text)
    codes: Word = UNSET if op is _SPAN else offset_text(op is SUBTRACT, w, x, textual)
    if codes != UNSET:
        return codes
    amounts: Word = x if w_is_text else w
    if textual and model.size and not _are_whole(amounts):
        raise _invalid_character()
    left, right = code_points(w), code_points(x)
    codes = map_flat(op, peek(left), peek(right), False)
    return wrap(from_code_points(cast(Array, take(codes)))) if textual else codes


@cfunc
def _on_fills(op: Operation, w: Word, x: Word) -> Word:
    """The fill of a result, or UNSET."""
    left = None if w == NOTHING else blank(fill_of(cast(Array, at(w))) if is_array(w) else w)
    right = (
        blank(fill_of(cast(Array, at(x))) if is_array(x) else x) if left is not None or w == NOTHING else None
    )
    if right is None:
        return (
            ZERO if (op is EQUALS or op is NOT_EQUALS) and _has_atom_fill(w) and _has_atom_fill(x) else UNSET
        )
    try:
        return settled(pervade(op, NOTHING if w == NOTHING else peek(left), peek(right)))
    except Refusal:
        return UNSET


@cfunc
def _has_atom_fill(word: Word) -> bool:
    return not is_array(word) or cast(Array, at(word)).kind != BOXED


@cfunc
@inline
def _fill_state(word: Word) -> int:
    """0 if an argument has no fill, 2 if its fill is like its first element, and otherwise 1."""
    if not is_array(word) or cast(Array, at(word)).kind != BOXED or cast(Array, at(word)).fill == LIKE_FIRST:
        return 2
    return cast(Array, at(word)).fill != UNSET


@cfunc
def _by_elements(op: Operation, w: Word, x: Word, model: Array) -> Word:
    if model.size == 0:
        poll()
        fill = take_or_none(_on_fills(op, w, x))
        return wrap(
            empty_like(UNSET if fill is None else peek(fill), model.rank, model.shape, 0, model.shape)
        )
    result = new_like(BOXED, model)
    w_run, x_run = run_length(w, model.size), run_length(x, model.size)
    for index in range(model.size):
        poll()
        left = element(cast(Array, at(w)), source_index(index, w_run, model.size)) if w_run else w
        right = element(cast(Array, at(x)), source_index(index, x_run, model.size)) if x_run else x
        put(result, index, settled(pervade(op, left, right)))
    result = finished(result)
    state = min(_fill_state(w), _fill_state(x))
    if result.kind == BOXED and state:
        result.fill = LIKE_FIRST if state == 2 else _on_fills(op, w, x)
    return wrap(result)


@cfunc
@inline
@nogil
def run_length(word: Word, size: int) -> int:
    """How many of `size` results each element of an argument serves; 0 for an atom."""
    if not is_array(word):
        return 0
    own: int = cast(Array, at(word)).size
    return 1 if own == size else size if own == 1 else size // own


@cfunc
@inline
@nogil
def source_index(index: int, run: int, size: int) -> int:
    return index if run == 1 else 0 if run == size else index // run


@cfunc
def take_or_none(word: Word) -> object:
    return None if word == UNSET else take(word)


@cfunc
@inline
def is_direct(op: Operation, w: Word, x: Word) -> bool:
    """Whether `map_flat` takes the arguments as they are."""
    if not (is_numeric(x) and (w == NOTHING or is_numeric(w))):
        if not (op.compares and is_text(x) and is_text(w)):
            return False
    if is_object(w) and is_object(x):
        return same_shape(cast(Array, at(w)), cast(Array, at(x)))
    return is_object(w) or is_object(x)


@cfunc
def _flat_or_same(word: Word) -> object:
    if is_array(word):
        return flattened(cast(Array, at(word)))
    return None


@cfunc
def pervade(op: Operation, w: Word, x: Word) -> Word:
    """Borrows its arguments. `w` is NOTHING for a monadic operation."""
    if not (is_object(w) or is_object(x)):
        return _on_atoms(op, w, x)
    short = map_short(op, keep(w), keep(x))
    if short != UNSET:
        return short
    drop(w)
    drop(x)
    return map_flat(op, w, x, False) if is_direct(op, w, x) else pervade_slowly(op, w, x)


@cfunc
@inline
def _on_text(op: Operation, w: Word, x: Word) -> Word:
    """The usual sums and differences with flat text, or UNSET."""
    w_is_text, x_is_text = is_text(w), is_text(x)
    if (
        not (w_is_text or x_is_text)
        or (op is ADD and w_is_text and x_is_text)
        or (op is SUBTRACT and not w_is_text)
    ):
        return UNSET
    if is_array(w) and is_array(x) and not same_shape(cast(Array, at(w)), cast(Array, at(x))):
        return UNSET
    if cast(Array, at(x if is_array(x) else w)).size == 0:
        return UNSET
    return offset_text(op is SUBTRACT, w, x, w_is_text != x_is_text)


@cfunc
@inline
@nogil
def _is_plainly_nested(word: Word) -> bool:
    if not is_array(word) or cast(Array, at(word)).kind != BOXED or cast(Array, at(word)).size == 0:
        return False
    return is_object(cast(Words, cast(Array, at(word)).data)[0])


@cfunc
def pervade_slowly(op: Operation, w: Word, x: Word) -> Word:
    """For arguments that no kernel takes as they are."""
    if not (is_array(w) or is_array(x)):
        return _on_atoms(op, w, x)
    for side in range(2):
        nested, other = x if side else w, w if side else x
        if _is_plainly_nested(nested) and not is_deferred(other):
            if (
                not is_array(other)
                or cast(Array, at(other)).rank == 0
                or same_shape(cast(Array, at(w)), cast(Array, at(x)))
            ):
                return _by_elements(op, w, x, cast(Array, at(nested)))
    if (op is ADD or op is SUBTRACT) and (found := _on_text(op, w, x)):
        return found
    left, right = _flat_or_same(w), _flat_or_same(x)
    w, x = w if left is None else lend(left), x if right is None else lend(right)
    low, model = cast(Array, left), cast(Array, right)
    if right is None or (left is not None and low.rank > model.rank):
        low, model = model, low
    if low is not None and not same_lengths(low.shape, model.shape, low.rank):
        raise Refusal("the shapes of the arguments must agree on their leading axes")
    if (
        model.size == 0
        or not (w == NOTHING or is_numeric(w) or is_text(w))
        or not (is_numeric(x) or is_text(x))
    ):
        return _by_elements(op, _resolved(w), _resolved(x), model)
    if low is None or low.rank == model.rank:
        return _on_flat(op, w, x, model)
    _resolved(lend(low))
    if low.size > 1 and suits_rows(op, low, model, model.size // low.size):
        return wrap(compared_rows(new_like(BIT, model), op, low, model, low is left))
    if op.compares and model.size >= DEFERRED_SIZE and is_text(w) and is_text(x):
        # Only numbers can be stretched without being stored.
        first, second = comparable(op, cast(Array, left), cast(Array, right))
        return pervade(op, lend(first), lend(second))
    if low.size == 1:
        wide = element(low, 0)
    else:
        wide = offered(
            stretched(low, model.size // low.size), model.size, model.rank, model.shape, 0, model.shape
        )
    try:
        return _on_flat(op, wide, x, model) if low is left else _on_flat(op, w, wide, model)
    finally:
        drop(wide)


@cfunc
def _resolved(word: Word) -> Word:
    if is_deferred(word):
        resolve(word)
    return word
