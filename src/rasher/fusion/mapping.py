"""An operation on every element of flat arrays, or between their elements."""

from typing import Annotated, Final

from cython import NULL, address, cast, cfunc, inline, nogil

from rasher.fusion.attempts import ADD, MULTIPLY, Operation, first_attempt, next_attempt, operation, put_atom
from rasher.fusion.few import on_bit
from rasher.fusion.pending import DEFERRED_SIZE
from rasher.fusion.plan import Elementwise, fold_chain, is_small_integer
from rasher.fusion.sources import either_of, offered
from rasher.fusion.terms import applied
from rasher.kernels.kinds import ARRAYS, ATOM_LEFT, ATOM_RIGHT, BIT, F64, FLAT_KINDS, FOLD
from rasher.runtime.c import BLANK, NAN, Address, Bytes, Word, Words, fabs
from rasher.runtime.split import THREADED_BYTES
from rasher.values.accelerator import bring_home, offloading
from rasher.values.array import Array, element, is_writable, new_like, take, wrap
from rasher.values.elements import convert, converted, copy, place_of, sliced, spread
from rasher.values.storage import BOXED, common_kind, data_bytes, kind_of
from rasher.values.words import NOTHING, ONE, at, is_number, is_object, keep, lend, number, to_float

# Arguments of another kind than the kernel's are converted through buffers of this many elements.
_BUFFERED: Final[int] = 512
# Past this size a doubtful attempt is tried on a few elements first.
_SAMPLED: Final[int] = 256
# A row this long repays a call of its own, which saves repeating its atom.
_LONG_ROW: Final[int] = 512

_DIVIDE: Operation = operation("divide")
_NOT: Operation = operation("not")


@cfunc
@inline
def _kind(word: Word) -> int:
    return cast(Array, at(word)).kind if is_object(word) else kind_of(word)


@cfunc
@inline
def _argument(word: Word, kind: int, buffer: Words, start: int, count: int) -> Address:
    if not is_object(word):
        put_atom(buffer, kind, word)
        return buffer
    stored: int = cast(Array, at(word)).kind
    data = place_of(cast(Array, at(word)).data, stored, start)
    if stored == kind:
        return data
    convert(cast(Bytes, buffer), kind, data, stored, count)
    return buffer


@cfunc
@inline
def _is_cached_logic(op: Operation, w: Word, x: Word, size: int) -> bool:
    """Bits take so little room that far more of them stay in the cache."""
    return (
        size < 64 * DEFERRED_SIZE
        and _kind(x) == BIT
        and (w == NOTHING or _kind(w) == BIT)
        and op.first[BIT].input == BIT
    )


@cfunc
def answers_for_bits(bits: Array, no: Word, yes: Word) -> Word:
    """One of two numbers for each bit. The result may be deferred."""
    if max(kind_of(no), kind_of(yes)) != BIT:
        return offered(either_of(bits, no, yes), bits.size, bits.rank, bits.shape, 0, bits.shape)
    if to_float(no) < to_float(yes):
        return wrap(bits)
    result = new_like(BIT, bits)
    if to_float(no) == to_float(yes):
        spread(result, 0, result.size, no)
    else:
        _NOT.first[BIT].run(result.data, NULL, bits.data, bits.size, 0)
    return wrap(result)


@cfunc
@inline
@nogil
def _has_exact_reciprocal(word: Word) -> bool:
    """Whether a word is a power of two of moderate size."""
    return (
        is_number(word)
        and word << 12 == cast(Word, ONE) << 12
        and 2.0**-512 < fabs(to_float(word)) < 2.0**512
    )


@cfunc
def map_flat(op: Operation, w: Word, x: Word, reuse: bool) -> Word:
    """The borrowed arguments are atoms or arrays of one shape: both numeric, or characters to compare.

    `w` is NOTHING for a monadic operation. With `reuse`, the caller is about to drop them.
    """
    if offloading:
        bring_home(w, x)
    model = x if is_object(x) else w
    size = cast(Array, at(model)).size
    if w == NOTHING and _kind(x) < op.changes_from:
        return keep(x)
    if _kind(model) == BIT and not (is_object(w) and is_object(x)) and op.on_floats != NULL:
        if op is not _NOT:
            return answers_for_bits(cast(Array, at(model)), on_bit(op, w, x, 0), on_bit(op, w, x, 1))
    if op is _DIVIDE and _has_exact_reciprocal(x):
        op, x = MULTIPLY, number(1 / to_float(x))
    if size >= DEFERRED_SIZE and not _is_cached_logic(op, w, x, size):
        return applied(Elementwise.__new__(Elementwise), op, w, x)
    if w == NOTHING:
        w = x
    form = ARRAYS if is_object(w) == is_object(x) else ATOM_LEFT if is_object(x) else ATOM_RIGHT
    w_kind, x_kind = _kind(w), _kind(x)
    entry = first_attempt(op, form, max(w_kind, x_kind), w)
    w_buffer: Annotated[Words, _BUFFERED] = BLANK
    x_buffer: Annotated[Words, _BUFFERED] = BLANK
    while True:
        kind: int = entry.input
        if reuse and not entry.fallible and is_object(x) and x_kind == entry.result and is_writable(x):
            result = cast(Array, at(x))
        elif reuse and not entry.fallible and is_object(w) and w_kind == entry.result and is_writable(w):
            result = cast(Array, at(w))
        else:
            result = new_like(entry.result, cast(Array, at(model)))
        direct = (w_kind == kind or not is_object(w)) and (x_kind == kind or not is_object(x))
        step = (
            size
            if direct or size <= _BUFFERED
            else min(8 * _BUFFERED, 64 * 8 * _BUFFERED // data_bytes(kind, 64))
        )
        count = 64 if entry.fallible and size > _SAMPLED else step
        done: int = 0
        while done < size:
            count = min(count, size - done)
            right = _argument(x, kind, x_buffer, done, count)
            left = right if w == x else _argument(w, kind, w_buffer, done, count)
            if entry.run(place_of(result.data, entry.result, done), left, right, count, 0):
                break
            done, count = done + count, step
        if done == size:
            return keep(lend(result))
        entry = next_attempt(op, entry)


@cfunc
def suits_rows(op: Operation, atoms: Array, x: Array, length: int) -> bool:
    """Whether to compare long rows with an atom each, by a call for each row. That must not cost threads."""
    if not op.compares or length < _LONG_ROW or x.kind == BIT or common_kind(atoms.kind, x.kind) >= BOXED:
        return False
    row_bytes = data_bytes(x.kind, length)
    return row_bytes >= THREADED_BYTES or atoms.size * row_bytes < THREADED_BYTES


@cfunc
def compared_rows(result: Array, op: Operation, atoms: Array, x: Array, on_left: bool) -> Array:
    """Fill each row of bits from an atom and a row of `x`, or all of `x` if that is one row long."""
    length = result.size // atoms.size
    for index in range(atoms.size):
        row = sliced(x, 0 if x.size == length else index * length, 1, address(length), 0, NULL)
        atom = element(atoms, index)
        bits = map_flat(op, atom, lend(row), False) if on_left else map_flat(op, lend(row), atom, False)
        copy(result, index * length, cast(Array, take(bits)), 0, length)
    return result


@cfunc
def fold_flat(op: Operation, x: Word, initial: float) -> float:
    """Fold the elements of a borrowed numeric array, which is not empty, from the right."""
    if offloading:
        bring_home(x, x)
    if cast(Array, at(x)).size >= DEFERRED_SIZE:
        initial = fold_chain(op, x, initial)
    else:
        kind: int = cast(Array, at(x)).kind
        entry = op.first[FOLD * FLAT_KINDS + (F64 if op is ADD and not is_small_integer(initial) else kind)]
        array = converted(cast(Array, at(x)), entry.input)
        entry.run(address(initial), NULL, array.data, array.size, 0)
    # Borrowed memory may hold a NaN whose bits do not fit a word.
    return initial if initial == initial else NAN
