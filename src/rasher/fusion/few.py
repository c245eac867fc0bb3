"""Arithmetic on arrays so small that planning it would cost more than the work.

up to 64 bits                        one word of logic
arguments of one kind                one call of a kernel
bits and a number                    one of two results for each
others, up to 4, such as points      scalar code
others, up to 256                    converted on the stack, and then a kernel
"""

from typing import Annotated, Final

from cython import NULL, cast, cfunc, inline, nogil, pointer

from rasher.fusion.attempts import CALLED, Operation, first_attempt, next_attempt, on_floats
from rasher.kernels.kinds import ARRAYS, ATOM_LEFT, ATOM_RIGHT, BIT, F64, I8, I32
from rasher.runtime.c import (
    BLANK,
    Address,
    Bytes,
    Entry,
    Floats,
    Header,
    Ints,
    Ref,
    Word,
    Words,
    attempt,
    i8,
    i32,
    u64,
    unlikely,
)
from rasher.runtime.table import family
from rasher.values.array import OWNED, Array, fresh, fresh_like, is_array, same_shape
from rasher.values.elements import convert
from rasher.values.storage import BOXED, integer_in, integer_kind, kind_of, put_integer, put_word
from rasher.values.words import (
    NOTHING,
    NUMBERS,
    UNSET,
    ZERO,
    at,
    drop,
    has_failed,
    is_number,
    is_object,
    is_unique,
    keep,
    number,
    passed_on,
    to_code,
    to_float,
)

# This many f64 fill the smallest block that any list has, so a result can take an argument's place.
FEW: Final[int] = 4
_CONVERTED: Final[int] = 256
# Past this, an attempt that overflows would waste too much.
_SHORT: Final[int] = 1024

_eithers: pointer[Entry] = family("either")


@cfunc
@inline
@nogil
def few_size(word: Word) -> int:
    """The length of a short numeric list, ¯1 for a number, and otherwise 0."""
    if not is_array(word):
        return -cast(int, is_number(word))
    if cast(Array, at(word)).size > FEW or cast(Array, at(word)).rank != 1:
        return 0
    return cast(Array, at(word)).size if cast(Array, at(word)).kind <= F64 else 0


@cfunc
@inline
@nogil
def _float_at(word: Word, index: int) -> float:
    if not is_object(word):
        return to_float(word)
    if cast(Array, at(word)).kind == F64:
        return cast(Floats, cast(Array, at(word)).data)[index]
    return integer_in(cast(Array, at(word)).data, cast(Array, at(word)).kind, index)


@cfunc
@inline
@nogil
def _read_integers(word: Word, kind: int, values: Ints) -> None:
    """FEW of them, whatever the list's length."""
    index: int
    if not is_object(word):
        values[0] = values[1] = values[2] = values[3] = cast(int, to_float(word))
        return
    data: Bytes = cast(Array, at(word)).data
    if kind == I8:
        bytes_: pointer[i8] = cast(pointer[i8], data)
        values[0], values[1], values[2], values[3] = bytes_[0], bytes_[1], bytes_[2], bytes_[3]
    elif kind == BIT:
        values[0], values[1], values[2], values[3] = (
            data[0] & 1,
            data[0] >> 1 & 1,
            data[0] >> 2 & 1,
            data[0] >> 3 & 1,
        )
    else:
        for index in range(FEW):
            values[index] = integer_in(data, kind, index)


@cfunc
@inline
@nogil
def _is_spare(word: Word) -> bool:
    return is_object(word) and is_unique(word) and cast(Array, at(word)).storage == OWNED


@cfunc
@inline
def _result(w: Word, x: Word, kind: int, size: int) -> Word:
    """A list of a few elements or a word of bits, which may be one of the arguments. It consumes them."""
    if _is_spare(w):
        w, x = x, w
    elif not _is_spare(x):
        drop(w)
        drop(x)
        return fresh(kind, 1, size)
    drop(w)
    cast(Array, at(x)).kind = kind
    return x


@cfunc
@inline
def _of_integers(w: Word, x: Word, values: Ints, size: int) -> Word:
    index: int
    bits: int = 0
    reach: int = 0
    for index in range(size):
        bits |= values[index]
        reach |= values[index] ^ (values[index] >> 63)
    kind: int = BIT if bits >> 1 == 0 else I8 if reach < 128 else integer_kind(-1, reach)
    result: Word = _result(w, x, kind, size)
    data: Bytes = cast(Array, at(result)).data
    if kind == BIT:
        cast(Ints, data)[0] = values[0] | values[1] << 1 | values[2] << 2 | values[3] << 3
    elif kind == I8:
        data[0], data[1], data[2], data[3] = values[0], values[1], values[2], values[3]
    else:
        for index in range(size):
            put_integer(data, kind, index, values[index])
    return result


@cfunc
def _few_integers(code: int, w: Word, w_kind: int, x: Word, x_kind: int, size: int) -> Word:
    """As `on_floats`, for an inlined operation on i32 values. A product is rounded when it is stored."""
    a: Annotated[Ints, FEW] = BLANK
    b: Annotated[Ints, FEW] = BLANK
    _read_integers(w, w_kind, a)
    _read_integers(x, x_kind, b)
    if code == 0:
        a[0], a[1], a[2], a[3] = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]
    elif code == 1:
        a[0], a[1], a[2], a[3] = a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]
    elif code == 2:
        a[0], a[1], a[2], a[3] = a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]
    else:
        # For each comparison, its results when 𝕨 is less than, equal to and greater than 𝕩.
        results: int = 0o526341 >> 3 * (code - 3)
        for index in range(size):
            a[index] = results >> (cast(int, a[index] >= b[index]) + (a[index] > b[index])) & 1
    return _of_integers(w, x, a, size)


@cfunc
def _few_floats(op: Operation, w: Word, x: Word, size: int, whole: bool) -> Word:
    """A monadic operation takes `w`. If the results may well be `whole`, they are stored so if they are."""
    integers: Annotated[Ints, FEW] = BLANK
    floats: Annotated[Floats, FEW] = BLANK
    integers[1] = integers[2] = integers[3] = 0
    for index in range(size):
        floats[index] = value = on_floats(op.code, op.on_floats, _float_at(w, index), _float_at(x, index))
        integers[index] = cast(i32, value)
        whole = whole and integers[index] == value
    if whole:
        return _of_integers(w, x, integers, size)
    result = _result(w, x, F64, size)
    for index in range(size):
        cast(Floats, cast(Array, at(result)).data)[index] = floats[index]
    return result


@cfunc
@inline
@nogil
def _first_bits(word: Word) -> Word:
    return cast(Words, cast(Array, at(word)).data)[0] if is_object(word) else -cast(Word, to_float(word) != 0)


@cfunc
def _logic(truths: Word, w: Word, x: Word, model: Word) -> Word:
    left, right = _first_bits(x if w == NOTHING else w), _first_bits(x)
    low: Word = (~right & -(truths & 1)) | (right & -(truths >> 1 & 1))
    high: Word = (~right & -(truths >> 2 & 1)) | (right & -(truths >> 3 & 1))
    result: Word = keep(model) if _is_spare(model) else attempt(fresh_like(BIT, model))
    if not has_failed(result):
        cast(Words, cast(Array, at(result)).data)[0] = (~left & low) | (left & high)
    return passed_on(result, w, x)


@cfunc
@inline
@nogil
def _in_kind(word: Word, kind: int, buffer: Words) -> Address:
    """An atom, or an array of that kind, as a kernel reads it."""
    if is_object(word):
        return cast(Array, at(word)).data
    buffer[0] = (
        word - NUMBERS
        if kind == F64
        else cast(Word, to_code(word) if kind > F64 else cast(int, to_float(word)))
    )
    return buffer


@cfunc
@inline
@nogil
def _converted(word: Word, kind: int, buffer: Words) -> Address:
    if not is_object(word) or cast(Array, at(word)).kind == kind:
        return _in_kind(word, kind, buffer)
    array = at(word)
    convert(
        cast(Bytes, buffer), kind, cast(Array, array).data, cast(Array, array).kind, cast(Array, array).size
    )
    return buffer


@cfunc
def _by_converting(op: Operation, w: Word, x: Word, model: Word, entry: Ref[Entry]) -> Word:
    left: Annotated[Words, _CONVERTED] = BLANK
    right: Annotated[Words, _CONVERTED] = BLANK
    kind: int = -1
    while True:
        if entry.input != kind:
            kind = entry.input
            if kind != cast(Array, at(model)).kind and cast(Array, at(model)).size > _CONVERTED:
                return UNSET
            second = _converted(x, kind, right)
            first = second if w == NOTHING else _converted(w, kind, left)
        result = attempt(fresh_like(entry.result, model))
        if has_failed(result) or not entry.run(
            cast(Array, at(result)).data, first, second, cast(Array, at(model)).size, 0
        ):
            return passed_on(result, w, x)
        drop(result)
        entry = next_attempt(op, entry)


@cfunc
@inline
@nogil
def on_bit(op: Operation, w: Word, x: Word, bit: float) -> Word:
    """The result for one element of the only argument that is an array."""
    return number(op.on_floats(to_float(w) if is_number(w) else bit, to_float(x) if is_number(x) else bit))


@cfunc
def _by_two_results(op: Operation, w: Word, x: Word, model: Word) -> Word:
    pair: Annotated[Words, 2] = BLANK
    no, yes = on_bit(op, w, x, 0), on_bit(op, w, x, 1)
    kind, size = max(kind_of(no), kind_of(yes)), cast(Array, at(model)).size
    if kind == BIT:
        truths: Word = (to_float(no) != 0) + 2 * (to_float(yes) != 0)
        if truths == 2:
            return passed_on(keep(model), w, x)
        return UNSET if size > 64 else _logic(truths * 5, ZERO, model, model)
    result = attempt(fresh_like(kind, model))
    if not has_failed(result):
        put_word(cast(Bytes, pair), kind, 0, no)
        put_word(cast(Bytes, pair), kind, 1, yes)
        _eithers[kind].run(cast(Array, at(result)).data, pair, cast(Array, at(model)).data, size, 0)
    return passed_on(result, w, x)


@cfunc
def _map_mixed(op: Operation, w: Word, w_kind: int, x: Word, x_kind: int, form: int) -> Word:
    model: Word = x if is_object(x) else w
    size, kind = cast(Array, at(model)).size, max(w_kind, x_kind)
    if kind > F64 and not (op.compares and min(w_kind, x_kind) > F64):
        return UNSET
    if kind < op.changes_from:
        return x
    if size <= FEW and kind <= F64 and cast(Array, at(model)).rank == 1:
        if w == NOTHING:
            return _few_floats(op, x, ZERO, size, kind != F64 or op.rounds)
        return _few_floats(op, w, x, size, kind != F64 or op.compares)
    if cast(Array, at(model)).kind == BIT and not (is_object(w) and is_object(x)) and op.on_floats != NULL:
        return _by_two_results(op, w, x, model)
    entry = first_attempt(op, form, kind, w)
    if size > _CONVERTED or entry.input == BIT:
        return UNSET
    return _by_converting(op, w, x, model, entry)


@cfunc
@inline
@nogil
def _is_owned(word: Word) -> bool:
    return not is_object(word) or cast(Array, at(word)).storage == OWNED


@cfunc
@inline
@nogil
def _is_small(word: Word) -> bool:
    """For an object."""
    if cast(Ref[Header], word).ob_type != cast(Address, Array) or cast(Array, at(word)).kind >= BOXED:
        return False
    return cast(u64, cast(Array, at(word)).size - 1) < _SHORT


@cfunc
@inline
def _map(op: Operation, w: Word, w_kind: int, x: Word, x_kind: int, form: int, model: Word) -> Word:
    atom: Annotated[Words, 1] = BLANK
    kind: int = cast(Array, at(model)).kind
    widest, size = max(w_kind, x_kind), cast(Array, at(model)).size
    if widest == BIT and op.truths and size <= 64:
        return attempt(_logic(op.truths, w, x, model))
    if size <= FEW and widest <= I32 and op.code != CALLED and cast(Array, at(model)).rank == 1:
        if _is_owned(w) and _is_owned(x):
            return attempt(_few_integers(op.code, w, w_kind, x, x_kind, size))
    if kind != widest or (w_kind != x_kind and (form == ARRAYS or min(w_kind, x_kind) <= F64 < kind)):
        return attempt(_map_mixed(op, w, w_kind, x, x_kind, form))
    if kind > F64 and not op.compares:
        return UNSET
    entry: Ref[Entry] = first_attempt(op, form, kind, w)
    if entry.input != kind or (kind == BIT and form != ARRAYS):
        return attempt(_map_mixed(op, w, w_kind, x, x_kind, form))
    reuses: bool = entry.result == kind and not entry.fallible and _is_spare(model)
    result: Word = keep(model) if reuses else attempt(fresh_like(entry.result, model))
    if not has_failed(result):
        right: Address = _in_kind(x, kind, atom)
        left: Address = right if w == NOTHING else _in_kind(w, kind, atom)
        if unlikely(
            entry.run(cast(Array, at(result)).data, left, right, cast(Array, at(model)).size, 0) != 0
        ):
            drop(result)
            return attempt(_by_converting(op, w, x, model, next_attempt(op, entry)))
    return passed_on(result, w, x)


@cfunc
def map_short(op: Operation, w: Word, x: Word) -> Word:
    """Consumes the arguments, unless it gives UNSET. `w` is NOTHING for a monadic operation."""
    if not is_object(x):
        if not (is_object(w) and _is_small(w)):
            return UNSET
        return _map(op, w, cast(Array, at(w)).kind, x, kind_of(x), ATOM_RIGHT, w)
    if not _is_small(x):
        return UNSET
    kind: int = cast(Array, at(x)).kind
    if not is_object(w) and w != NOTHING:
        return _map(op, w, kind_of(w), x, kind, ATOM_LEFT, x)
    if w != NOTHING and not (_is_small(w) and same_shape(cast(Array, at(w)), cast(Array, at(x)))):
        return UNSET
    return _map(op, w, kind if w == NOTHING else cast(Array, at(w)).kind, x, kind, ARRAYS, x)
