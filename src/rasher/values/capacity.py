"""The block that stores an array's elements: its unused capacity, and changes of length within it.

A *buffer* is an array that only views refer to. Its `data` and `size` span the elements that any of them may
read, so the rest of its block can be written without changing a value.
"""

from typing import Final

from cython import address, cast, cfunc, exceptval, inline, nogil

from rasher.kernels.kinds import BIT
from rasher.runtime.c import Bytes, Word, Words, unlikely
from rasher.runtime.memory import class_bytes
from rasher.values.array import LIKE_FIRST, OWNED, VIEW, Array, cell_size, is_writable, put, same_shape
from rasher.values.storage import BOXED, data_bytes, width_shift
from rasher.values.words import MARKERS, UNSET, at, drop_all, keep, replace

# As a fill, this marks a buffer. Each view has a fill of its own.
BUFFER: Final[int] = MARKERS + 1

# A slice of less than this fraction of its source's block is copied, so that the source can be freed.
_MAX_RETAINED_RATIO: Final[int] = 8
_MAX_COPY_COUNT: Final[int] = (1 << 31) - 1


@cfunc
@inline
@nogil
def get_owner(x: Word) -> Word:
    """The borrowed array whose block stores the elements of the array `x`."""
    return cast(Array, at(x)).owner if cast(Array, at(x)).storage == VIEW else x


@cfunc
@inline
@nogil
def get_capacity(x: Word) -> int:
    """The bytes from the first element of `x` to the end of the block that stores it."""
    owner: Word = get_owner(x)
    return class_bytes(cast(Array, at(owner)).block) - (cast(Array, at(x)).data - cast(Bytes, at(owner)))


@cfunc
@inline
@nogil
def is_small_slice(x: Word, byte_count: int) -> bool:
    """Whether a view of `byte_count` bytes of `x` would retain a much larger block."""
    owner: Word = get_owner(x)
    source_bytes: int = data_bytes(cast(Array, at(owner)).kind, cast(Array, at(owner)).size)
    return byte_count * _MAX_RETAINED_RATIO < max(source_bytes, class_bytes(cast(Array, at(owner)).block))


@cfunc
@inline
@nogil
def get_copy_count(x: Word) -> int:
    """How many elements have been copied from the owner of `x`, or to produce it. It only guides policy."""
    return -cast(int, cast(Array, at(get_owner(x))).mark) * 64


@cfunc
@nogil
def set_copy_count(x: Word, element_count: int) -> None:
    cast(Array, at(get_owner(x))).mark = -min((element_count + 63) >> 6, _MAX_COPY_COUNT)


@cfunc
@inline
@nogil
def is_buffer_view(x: Word) -> bool:
    owner: Word = get_owner(x)
    return cast(Array, at(owner)).fill == BUFFER and cast(Array, at(owner)).storage == OWNED


@cfunc
@inline
@nogil
def get_buffer_offset(view: Word) -> int:
    """The index in its owner of the first element of `view`."""
    distance: int = cast(Array, at(view)).data - cast(Array, at(cast(Array, at(view)).owner)).data
    kind: int = cast(Array, at(view)).kind
    return distance * 8 if kind == BIT else distance >> width_shift(kind)


@cfunc
@exceptval(check=False)
def trim_buffer(view: Word) -> None:
    """Make the owner, to which only `view` refers, a buffer of exactly the elements of `view`."""
    owner: Word = cast(Array, at(view)).owner
    elements = cast(Words, cast(Array, at(owner)).data)
    start, old_size = get_buffer_offset(view), cast(Array, at(owner)).size
    end = start + cast(Array, at(view)).size
    cast(Array, at(owner)).data, cast(Array, at(owner)).size = cast(Array, at(view)).data, end - start
    cast(Array, at(owner)).kind, cast(Array, at(owner)).rank = cast(Array, at(view)).kind, 1
    cast(Array, at(owner)).shape = address(cast(Array, at(owner)).size)
    replace(address(cast(Array, at(owner)).fill), BUFFER)
    if cast(Array, at(view)).kind == BOXED:
        drop_all(elements, start)
        drop_all(elements + end, old_size - end)


@cfunc
@inline
@exceptval(check=False)
def unwrap_view(slot: Words) -> None:
    """If `slot` has the only reference to a view of a whole flat array, store that array instead."""
    if unlikely(cast(Array, at(slot[0])).storage == VIEW):
        replace_by_owner(slot)


@cfunc
@exceptval(check=False)
def replace_by_owner(slot: Words) -> None:
    """The slow path of `unwrap_view`."""
    view, owner = slot[0], cast(Array, at(slot[0])).owner
    if not is_writable(view) or cast(Array, at(view)).kind != cast(Array, at(owner)).kind:
        return
    if cast(Array, at(view)).kind == BOXED or cast(Array, at(view)).fill | cast(Array, at(owner)).fill:
        return
    if same_shape(cast(Array, at(view)), cast(Array, at(owner))):
        replace(slot, keep(owner))


@cfunc
@exceptval(check=False)
def set_length(x: Word, length: int) -> None:
    """Change the length of a writable array within its capacity. Added boxed elements are unset."""
    old_size: int = cast(Array, at(x)).size
    size: int = length * cell_size(cast(Array, at(x)), 1)
    if cast(Array, at(x)).storage == VIEW:
        trim_buffer(x)
        cast(Array, at(cast(Array, at(x)).owner)).size = size
    cast(Array, at(x)).shape[0] = length
    cast(Array, at(x)).size = size
    if cast(Array, at(x)).kind == BOXED:
        elements = cast(Words, cast(Array, at(x)).data)
        for index in range(old_size, size):
            elements[index] = UNSET
        drop_all(elements + size, old_size - size)


@cfunc
@inline
@nogil
def pin_fill(x: Word) -> None:
    """Make the fill of `x` independent of its first element, which is about to change."""
    if cast(Array, at(x)).fill == LIKE_FIRST:
        cast(Array, at(x)).fill = keep(cast(Words, cast(Array, at(x)).data)[0])


@cfunc
@inline
@exceptval(check=False)
def overwrite_element(x: Word, index: int, value: Word) -> None:
    """Replace an element of a writable array, keeping its fill. Consumes `value`, which its kind holds."""
    if cast(Array, at(x)).kind != BOXED:
        put(cast(Array, at(x)), index, value)
        return
    if index == 0:
        pin_fill(x)
    replace(cast(Words, cast(Array, at(x)).data) + index, value)
