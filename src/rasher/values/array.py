"""Arrays: their layout and allocation, and the passage between words and objects.

An array is one block: this header, then its shape if the rank is above 1, then its elements if it
owns them. The elements are of one kind: a flat one from `rasher.kernels.kinds`, or BOXED words.

Storage is OWNED; a VIEW of another array's; BORROWED from a foreign buffer; or deferred, in which
case the kind is DEFERRED and the owner can make the elements. A deferred array exists only as a
word. `unwrap` is the one way from a word to an object, and it resolves it.
"""

from typing import Final

from cython import address, cast, cclass, cfunc, exceptval, final, inline, nogil

from rasher.kernels.kinds import C8, C32, F64
from rasher.runtime.c import (
    NAN,
    Address,
    Bytes,
    Floats,
    Header,
    Ints,
    Raw,
    Ref,
    TypeSlots,
    Word,
    Words,
    float_value,
    i32,
    likely,
    memset,
    u8,
    u32,
    u64,
    unlikely,
)
from rasher.runtime.errors import Refusal
from rasher.runtime.memory import ALIGNMENT, allocate, is_at_hand, out_of_memory, release, size_class
from rasher.runtime.safepoint import STRETCH, after_stop, poll, window
from rasher.values.storage import BOXED, DEFERRED, data_bytes, integer_in, put_word
from rasher.values.words import (
    MARKERS,
    SPACE,
    UNSET,
    ZERO,
    at,
    character,
    decref,
    drop,
    drop_all,
    is_character,
    is_object,
    is_unique,
    keep,
    lend,
    number,
    to_code,
    to_float,
)

OWNED: Final[int] = 0
VIEW: Final[int] = 1
BORROWED: Final[int] = 2
# Owned, by a flat array whose elements are known to be in order, with no NaN. That bars changes in place.
ASCENDING: Final[int] = 3
DESCENDING: Final[int] = 4

HEADER_BYTES: Final[int] = 64
MAX_RANK: Final[int] = 255
MAX_SIZE: Final[int] = 1 << 56

# As a fill: the fill is that of the first element. A second reference would stop updates in place.
LIKE_FIRST: Final[int] = MARKERS

_SMALL_NUMBERS: Final[int] = 256
# Past this, the length of an empty array's axis would not be exact as a number.
_LONGEST: Final[int] = 1 << 53


@final
@cclass
class Array:
    data: Bytes
    size: int
    shape: Ints
    # For a boxed array, a value whose atoms, made blank, give the fill. See `fill_of`.
    fill: Word
    owner: Word
    kind: u8
    rank: u8
    block: u8
    storage: u8
    # Positive only as scratch for the cycle collector. Otherwise the negated copy count of `values.capacity`.
    mark: i32

    def __cinit__(self) -> None:
        raise TypeError("arrays are made by rasher.values.bridge")


@final
@cclass
class Character:
    point: int

    def __init__(self, code: int) -> None:
        self.point = code

    @property
    def code(self) -> int:
        return self.point


@cclass
class Deferred:
    """The owner of a deferred array."""

    @cfunc
    def compute(self, array: Array) -> Array:
        raise NotImplementedError


@cfunc
@inline
@nogil
def data_offset(rank: int, room: int) -> int:
    if rank <= 1:
        return HEADER_BYTES
    return HEADER_BYTES + (8 * rank if room < 4 * ALIGNMENT else (8 * rank + ALIGNMENT - 1) & -ALIGNMENT)


@cfunc
@inline
@nogil
def has_block(rank: int, room: int) -> bool:
    """Whether `new_block` would make no call."""
    return is_at_hand(size_class(data_offset(rank, room) + room))


@cfunc
@inline
def new_block(kind: int, rank: int, size: int, room: int) -> Word:
    """An array with `room` bytes of data. Its shape, above rank 1, and its elements are not set."""
    offset: int = data_offset(rank, room)
    block: int = size_class(offset + room)
    start: Bytes = allocate(block)
    array: Address = start
    cast(Words, start)[0] = 1
    cast(Ref[Header], start).ob_type = cast(Address, Array)
    cast(Array, array).data = start + offset
    cast(Array, array).size = size
    cast(Array, array).shape = (
        cast(Ints, start + HEADER_BYTES) if rank > 1 else address(cast(Array, array).size)
    )
    cast(Array, array).fill = cast(Array, array).owner = UNSET
    # One store sets the last five fields, with the storage OWNED and no mark.
    cast(Words, address(cast(Array, array).kind))[0] = kind | rank << 8 | block << 16
    return cast(Word, start)


@cfunc
@inline
def new_header(kind: int, rank: int, size: int, room: int) -> Array:
    """As `new_block`."""
    return array_of(new_block(kind, rank, size, room))


@cfunc
@inline
def new_ranked(kind: int, rank: int, size: int) -> Array:
    """Boxed elements start unset, so that a half-made array can be freed."""
    array: Array = new_header(kind, rank, size, data_bytes(kind, size))
    index: int
    if kind == BOXED and size <= 8:
        for index in range(size):
            cast(Words, array.data)[index] = UNSET
    elif kind == BOXED:
        unset_elements(array)
    return array


@cfunc
def unset_elements(array: Array) -> int:
    """Fresh pages are slow to touch, so there are safepoints. At each, the array ends where it is set."""
    size, array.size = array.size, 0
    while array.size < size:
        count = min(STRETCH, size - array.size) + (poll() if array.size else 0)
        memset(cast(Words, array.data) + array.size, 0, 8 * count)
        array.size += count
    return 0


@cfunc
@inline
def fresh(kind: int, rank: int, size: int) -> Word:
    """As `new_ranked`, but boxed elements are not even unset: all must be set without raising."""
    return new_block(kind, rank, size, data_bytes(kind, size))


@cfunc
@inline
def fresh_like(kind: int, model: Word) -> Word:
    rank: int = cast(Array, at(model)).rank
    axis: int
    if likely(rank == 1):
        return fresh(kind, 1, cast(Array, at(model)).size)
    result: Word = fresh(kind, rank, cast(Array, at(model)).size)
    for axis in range(rank):
        cast(Array, at(result)).shape[axis] = cast(Array, at(model)).shape[axis]
    return result


@cfunc
def new_list(kind: int, size: int) -> Array:
    if unlikely(size > MAX_SIZE):
        raise out_of_memory()
    return new_ranked(kind, 1, size)


@cfunc
def new_like(kind: int, model: Array) -> Array:
    array = new_ranked(kind, model.rank, model.size)
    if model.rank > 1:
        for axis in range(model.rank):
            array.shape[axis] = model.shape[axis]
    return array


@cfunc
def checked_size(rank: int, shape: Ints, cell_rank: int, cell: Ints) -> int:
    """The number of elements in a shape given in two parts."""
    if 0 < rank + cell_rank <= 2:
        first: int = shape[0] if rank else cell[0]
        second: int = 1 if rank + cell_rank == 1 else shape[1] if rank == 2 else cell[1 - rank]
        if likely((first | second) >> 28 == 0):
            return first * second
    if unlikely(rank + cell_rank > MAX_RANK):
        raise Refusal(f"the result's rank would pass {MAX_RANK}")
    estimate: float = 1
    size: int = 1
    for axis in range(rank + cell_rank):
        length = shape[axis] if axis < rank else cell[axis - rank]
        if unlikely(cast(u64, length) > _LONGEST):
            raise out_of_memory()
        estimate *= max(length, 1)
        size *= length
    if unlikely(estimate > MAX_SIZE) and (size != 0 or not _has_zero(rank, shape, cell_rank, cell)):
        raise out_of_memory()
    return size


@cfunc
def _has_zero(rank: int, shape: Ints, cell_rank: int, cell: Ints) -> bool:
    for axis in range(rank + cell_rank):
        if (shape[axis] if axis < rank else cell[axis - rank]) == 0:
            return True
    return False


@cfunc
@inline
@nogil
def set_shape(array: Array, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> None:
    axis: int
    if rank + cell_rank > 1:
        for axis in range(rank + cell_rank):
            array.shape[axis] = shape[axis] if axis < rank else cell[axis - rank]


@cfunc
def new_framed(kind: int, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> Array:
    """An array whose shape is `shape` followed by `cell`."""
    array = new_ranked(kind, rank + cell_rank, checked_size(rank, shape, cell_rank, cell))
    set_shape(array, rank, shape, cell_rank, cell)
    return array


@cfunc
@inline
def new_array(kind: int, rank: int, shape: Ints) -> Array:
    return new_framed(kind, rank, shape, 0, shape)


# Dead arrays whose elements Ctrl-C has left undropped, linked through their owners.
_unfreed: Word = UNSET


@cfunc
@inline
@exceptval(check=False)
def _drop_elements(raw: Raw) -> bool:
    """False if some are left for later."""
    global _unfreed
    while likely(not window.stopping):
        end: int = cast(Array, raw).size
        start: int = max(0, end - STRETCH)
        cast(Array, raw).size = start
        drop_all(cast(Words, cast(Array, raw).data) + start, end - start)
        if likely(start == 0):
            return True
    cast(Array, raw).owner, _unfreed = _unfreed, cast(Word, raw)
    return False


@cfunc
@exceptval(check=False)
def _free(raw: Raw) -> None:
    if cast(Array, raw).kind == BOXED:
        if cast(Array, raw).storage == OWNED and not _drop_elements(raw):
            return
        if is_object(cast(Array, raw).fill):
            drop_all(address(cast(Array, raw).fill), 1)
    drop(cast(Array, raw).owner)
    release(raw, cast(Array, raw).block)


def _finish_freeing() -> None:
    global _unfreed
    while _unfreed != UNSET and not window.stopping:
        raw = cast(Raw, _unfreed)
        _unfreed, cast(Array, raw).owner = cast(Array, raw).owner, UNSET
        _free(raw)


after_stop.append(_finish_freeing)
cast(Ref[TypeSlots], Array).tp_dealloc = _free


@cfunc
@inline
@nogil
def is_array(word: Word) -> bool:
    return is_object(word) and cast(Ref[Header], word).ob_type == cast(Address, Array)


@cfunc
@inline
@nogil
def is_deferred(word: Word) -> bool:
    return is_array(word) and cast(Array, at(word)).kind == DEFERRED


@cfunc
@inline
@nogil
def is_writable(word: Word) -> bool:
    """Whether an array can be changed without any other reference seeing it."""
    if not is_unique(word):
        return False
    if cast(Array, at(word)).storage == VIEW:
        word = cast(Array, at(word)).owner
    return (
        is_unique(word) and cast(Array, at(word)).storage == OWNED and cast(Array, at(word)).kind != DEFERRED
    )


@cfunc
def resolve(word: Word) -> int:
    """Make a deferred array a view of its elements."""
    array = cast(Array, at(word))
    result = cast(Deferred, at(array.owner)).compute(array)
    # Another thread may have resolved it while this one worked without the GIL.
    if array.kind == DEFERRED:
        pending = array.owner
        array.kind, array.data, array.storage = result.kind, result.data, VIEW
        array.owner = keep(result.owner if result.storage == VIEW else lend(result))
        if result.storage == BORROWED:
            pass_loan(array, result)
        drop(pending)
    return 0


def pass_loan(array: Array, source: Array) -> None:
    """Note that an array reads what `source` borrows. A lender that will want it back must know them all."""
    lender = cast(object, at(source.owner))
    if hasattr(lender, "lend_to"):
        lender.lend_to(array)


@cfunc
def resolve_or_drop(word: Word) -> Word:
    try:
        resolve(word)
    except BaseException:
        drop(word)
        raise
    return word


@cfunc
@inline
def settled(word: Word) -> Word:
    """Consume a word, and give it back resolved."""
    return resolve_or_drop(word) if unlikely(is_deferred(word)) else word


_small_numbers: list[float] = [float(value) for value in range(-_SMALL_NUMBERS, _SMALL_NUMBERS)]


@cfunc
def atom_object(word: Word) -> object:
    if is_character(word):
        result: Character = Character.__new__(Character)
        result.point = to_code(word)
        return result
    value = to_float(word)
    if -_SMALL_NUMBERS <= value < _SMALL_NUMBERS and value == cast(int, value):
        return _small_numbers[cast(u32, cast(int, value) + _SMALL_NUMBERS)]
    return value


@cfunc
@inline
def unwrap(word: Word) -> object:
    if not is_object(word):
        return atom_object(word)
    if unlikely(is_deferred(word)):
        resolve(word)
    return cast(object, at(word))


@cfunc
@inline
def take(word: Word) -> object:
    """Consume a word, and give its object."""
    if not is_object(word):
        return atom_object(word)
    value: object = cast(object, at(word))
    decref(cast(Raw, word))
    if unlikely(is_deferred(word)):
        resolve(word)
    return value


@cfunc
@inline
def array_of(word: Word) -> Array:
    """As `take`, for an array that is not deferred."""
    cast(Words, word)[0] -= 1
    return cast(Array, at(word))


@cfunc
@inline
def peek(value: object) -> Word:
    """A borrowed word. An int or a bool counts as a number."""
    if likely(type(value) is Array):
        return lend(value)
    if type(value) is float:
        return number(float_value(cast(Raw, value)))
    if type(value) is Character:
        return character(cast(Character, value).point)
    return number(cast(float, value)) if isinstance(value, int) else lend(value)


@cfunc
@inline
def wrap(value: object) -> Word:
    return keep(peek(value))


@cfunc
@inline
@nogil
def integer_at(array: Array, index: int) -> int:
    """An element of a flat array that holds only integers or characters."""
    if array.kind == F64:
        return cast(int, cast(Floats, array.data)[index])
    return integer_in(array.data, array.kind, index)


@cfunc
@inline
@nogil
def element(array: Array, index: int) -> Word:
    """A borrowed element."""
    kind: int = array.kind
    value: float
    if kind == BOXED:
        return cast(Words, array.data)[index]
    if kind == F64:
        value = cast(Floats, array.data)[index]
        return number(value if likely(value == value) else NAN)
    code: int = integer_in(array.data, kind, index)
    return character(code) if kind >= C8 else number(code)


@cfunc
@inline
def item(array: Array, index: int) -> object:
    return unwrap(element(array, index))


@cfunc
@inline
@nogil
def put(array: Array, index: int, word: Word) -> None:
    put_word(array.data, array.kind, index, word)


@cfunc
@inline
@nogil
def fill_of(array: Array) -> Word:
    """A borrowed value that has the structure of an array's fill, or UNSET."""
    if array.kind != BOXED:
        return SPACE if C8 <= array.kind <= C32 else ZERO
    return cast(Words, array.data)[0] if array.fill == LIKE_FIRST else array.fill


@cfunc
@inline
@nogil
def set_fill(array: Array, model: Word) -> None:
    """Give a new array the fill that a borrowed value stands for."""
    if array.kind == BOXED:
        array.fill = keep(model)


@cfunc
@inline
@nogil
def product(shape: Ints, count: int) -> int:
    total: int = 1
    axis: int
    for axis in range(count):
        total *= shape[axis]
    return total


@cfunc
@inline
@nogil
def cell_size(array: Array, frame: int) -> int:
    """The elements in each cell under the first `frame` axes."""
    return product(array.shape + frame, array.rank - frame)


@cfunc
@inline
@nogil
def same_lengths(first: Ints, second: Ints, count: int) -> bool:
    axis: int
    for axis in range(count):
        if first[axis] != second[axis]:
            return False
    return True


@cfunc
@inline
@nogil
def same_shape(first: Array, second: Array) -> bool:
    if first.size != second.size or first.rank != second.rank:
        return False
    return first.rank <= 1 or same_lengths(first.shape, second.shape, first.rank)
