"""Join To, Take and Drop in amortized constant time, for stacks, queues and arrays built step by step.

array that nothing else refers to   extended at the end, or truncated, in its own block
view that ends where its buffer does   extended into the buffer's capacity, even if the view is shared
array that is copied again and again   moved to a buffer; bits become bytes if the front changes
"""

from typing import Final

from cython import NULL, address, cast, cfunc, inline, nogil

from rasher.kernels.kinds import BIT, I8
from rasher.primitives.short import SHORT, copy_short, kind_in, length_in, major_size, with_length
from rasher.runtime.c import Bytes, Word, Words, memcpy
from rasher.runtime.memory import ALIGNMENT, SMALL_BYTES
from rasher.values.accelerator import TENSOR, is_held
from rasher.values.array import (
    HEADER_BYTES,
    MAX_SIZE,
    OWNED,
    VIEW,
    Array,
    array_of,
    fill_of,
    is_array,
    is_deferred,
    is_writable,
    new_header,
    put,
    resolve,
    same_lengths,
    set_fill,
    set_shape,
    wrap,
)
from rasher.values.capacity import (
    BUFFER,
    get_buffer_offset,
    get_capacity,
    get_copy_count,
    get_owner,
    is_buffer_view,
    is_small_slice,
    set_copy_count,
    set_length,
    trim_buffer,
    unwrap_view,
)
from rasher.values.elements import copied, copy, view_of
from rasher.values.fills import shared_fill
from rasher.values.storage import BOXED, common_kind, data_bytes, kind_of
from rasher.values.transactions import has_private_storage, prepare_write
from rasher.values.words import ONE, UNSET, at, is_object, is_unique, keep, lend, replace

# A shared array with fewer elements is always copied, which costs about as much as a view.
_MIN_BUFFERED_SIZE: Final[int] = 128
# An array moves to a buffer once the joins that led to it have copied this many times its size.
_COPIES_BEFORE_BUFFER: Final[int] = 3
# Bits cannot be viewed at any offset. They become bytes after this many copies, which cost as much.
_COPIES_BEFORE_BYTES: Final[int] = 16
_MIN_WIDENED_BITS: Final[int] = 4096
# Bounds on the check that elements cannot refer to a buffer.
_MAX_CHECKED_DEPTH: Final[int] = 3
_MAX_CHECKED_SIZE: Final[int] = 16


@cfunc
@inline
@nogil
def get_element_count(value: Word) -> int:
    return cast(Array, at(value)).size if is_array(value) else 1


@cfunc
@inline
@nogil
def get_element_kind(value: Word) -> int:
    return cast(Array, at(value)).kind if is_array(value) else kind_of(value)


@cfunc
@inline
@nogil
def get_fill_model(value: Word) -> Word:
    return fill_of(cast(Array, at(value))) if is_array(value) else value


@cfunc
@inline
def write_elements(target: Array, start: int, value: Word) -> int:
    """Write a borrowed atom, or an array's elements, to unset elements. Returns the next index."""
    if not is_array(value):
        put(target, start, keep(value))
        return start + 1
    if cast(Array, at(value)).size <= (SHORT if kind_in(value) == target.kind else 8):
        copy_short(lend(target), start, value, 0, cast(Array, at(value)).size)
    else:
        copy(target, start, cast(Array, at(value)), 0, cast(Array, at(value)).size)
    return start + cast(Array, at(value)).size


@cfunc
@inline
@nogil
def append_atom(w: Word, x: Word) -> bool:
    """The common case of `extend_array`: append `x` to a flat list that has the capacity."""
    if not (is_array(w) and is_unique(w)) or is_object(x):
        return False
    kind: int = kind_in(w)
    size: int = cast(Array, at(w)).size
    if cast(Array, at(w)).rank != 1 or cast(Array, at(w)).storage != OWNED or kind >= BOXED or size == 0:
        return False
    if common_kind(kind, kind_of(x)) != kind or data_bytes(kind, size + 1) > get_capacity(w):
        return False
    put(cast(Array, at(w)), size, x)
    cast(Array, at(w)).size = size + 1
    return True


@cfunc
@inline
@nogil
def is_tensor(value: Word) -> bool:
    return is_array(value) and cast(Array, at(value)).fill == TENSOR


@cfunc
@inline
@nogil
def is_resizable(x: Word) -> bool:
    """Whether `x` is an array with an axis and elements, and is neither deferred nor a `•gpu` tensor."""
    return length_in(x) > 0 and cast(Array, at(x)).size != 0 and not is_tensor(x)


@cfunc
@inline
@nogil
def _count_added_cells(array: Word, addition: Word) -> int:
    """The major cells that joining `addition` adds to `array`, or ¯1 if their shapes do not agree."""
    rank: int = cast(Array, at(array)).rank
    if not is_array(addition):
        return 1 if rank == 1 else -1
    extra: int = cast(Array, at(addition)).rank - rank + 1
    shape = cast(Array, at(addition)).shape
    if not 0 <= extra <= 1 or not same_lengths(shape + extra, cast(Array, at(array)).shape + 1, rank - 1):
        return -1
    return shape[0] if extra else 1


@cfunc
@nogil
def _is_self_contained(value: Word, depth: int) -> bool:
    """True only if `value` cannot refer to a boxed buffer, so that storing it there makes no cycle."""
    if not is_array(value):
        return not is_object(value)
    if kind_in(value) != BOXED:
        return True
    size: int = cast(Array, at(value)).size
    if depth == 0 or cast(Array, at(value)).storage != OWNED or size > _MAX_CHECKED_SIZE:
        return False
    for index in range(size):
        if not _is_self_contained(cast(Words, cast(Array, at(value)).data)[index], depth - 1):
            return False
    return _is_self_contained(cast(Array, at(value)).fill, depth - 1)


@cfunc
def extend_array(slot: Words, addition: Word, at_front: bool) -> bool:
    """Replace the array in `slot` by its join with the borrowed `addition`, without copying it each time.

    Returns False if the general path must do it. An error leaves the value in `slot` unchanged.
    """
    if is_deferred(addition) and is_resizable(slot[0]) and not is_held(addition):
        if get_element_count(addition) > get_element_count(slot[0]):
            return False
        resolve(addition)
    array = slot[0]
    if not is_resizable(array) or is_deferred(addition):
        return False
    kind, size, added_size = kind_in(array), cast(Array, at(array)).size, get_element_count(addition)
    added_length = _count_added_cells(array, addition)
    if added_length < 0 or size + added_size > MAX_SIZE or is_tensor(addition):
        return False
    if added_length and common_kind(kind, get_element_kind(addition)) != kind:
        return False
    fill = get_fill_model(addition)
    keeps_fill: bool = kind != BOXED or fill_of(cast(Array, at(array))) == UNSET
    if not keeps_fill:
        # An empty array with no fill, such as ⟨⟩, leaves the fill as it is.
        keeps_fill = shared_fill(fill_of(cast(Array, at(array))), fill) != UNSET or (
            added_length == 0 and fill == UNSET
        )
    # The comparison of fills has safepoints.
    if array != slot[0]:
        return False
    if added_length == 0:
        return keeps_fill
    unwrap_view(slot)
    array = slot[0]
    if at_front or not _append_in_place(slot, addition, added_length):
        if size < _MIN_BUFFERED_SIZE or array != slot[0]:
            return False
        if not _extend_view(slot, addition, added_length, at_front):
            return False
    if not keeps_fill:
        replace(address(cast(Array, at(slot[0])).fill), UNSET)
    return True


@cfunc
def _append_in_place(slot: Words, addition: Word, added_length: int) -> bool:
    """Append if nothing else can see the array. It moves to a block half as large again if it must."""
    array, added_size = slot[0], get_element_count(addition)
    kind, size, length = kind_in(array), cast(Array, at(array)).size, cast(Array, at(array)).shape[0]
    if not prepare_write(array, 1, 0, 0, True):
        return False
    if data_bytes(kind, size + added_size) > get_capacity(array):
        if added_size > size + SHORT:
            return False
        replace(slot, wrap(_move_array(cast(Array, at(array)), (size + added_size) * 3 // 2)))
        array = slot[0]
    if added_size > SHORT and kind != BOXED:
        # This has safepoints, at which other code may read or assign the variable.
        target = cast(Array, at(array))
        write_elements(target, size, addition)
        if slot[0] != array or not prepare_write(array, 2, 0, 0, True):
            return False
        set_length(array, length + added_length)
        return True
    set_length(array, length + added_length)
    _write_without_safepoint(array, size, addition)
    return True


@cfunc
@inline
@nogil
def _write_without_safepoint(target: Word, start: int, value: Word) -> None:
    if is_array(value):
        copy_short(target, start, value, 0, cast(Array, at(value)).size)
    else:
        put(cast(Array, at(target)), start, keep(value))


@cfunc
def _move_array(source: Array, capacity: int) -> Array:
    """An equal array with capacity for `capacity` elements. The caller must replace `source` with it."""
    result = new_header(source.kind, source.rank, 0, data_bytes(source.kind, capacity))
    set_shape(result, source.rank, source.shape, 0, NULL)
    result.fill, result.mark = keep(source.fill), source.mark
    if source.kind != BOXED:
        result.size = source.size
        copy(result, 0, source, 0, source.size)
    elif source.storage == OWNED and is_unique(lend(source)):
        memcpy(result.data, source.data, 8 * source.size)
        result.size, source.size = source.size, 0
    else:
        result.size = source.size
        copy_short(lend(result), 0, lend(source), 0, source.size)
    return result


@cfunc
def _extend_view(slot: Words, addition: Word, added_length: int, at_front: bool) -> bool:
    """Write `addition` next to the array's elements in a buffer, and store a view of them all."""
    array, added_size = slot[0], get_element_count(addition)
    size = cast(Array, at(array)).size
    if added_size > size:
        return False
    if cast(Array, at(array)).storage == VIEW and is_writable(array):
        trim_buffer(array)
    elif kind_in(array) == BOXED and not is_writable(array):
        if not _is_self_contained(addition, _MAX_CHECKED_DEPTH + 1):
            return False
    source = cast(Array, at(array))
    if not _has_adjacent_capacity(array, added_size, at_front):
        copy_limit: int = _COPIES_BEFORE_BYTES if at_front and source.kind == BIT else _COPIES_BEFORE_BUFFER
        if not is_buffer_view(array) and get_copy_count(array) < copy_limit * size:
            return False
        source = _copy_to_buffer(source, added_size, at_front)
    result = array_of(view_of(lend(source), 0, size, source.rank))
    # Allocation may have let another thread take the capacity.
    if not _has_adjacent_capacity(lend(result), added_size, at_front):
        return False
    with_length(lend(source), lend(result), source.shape[0] + added_length)
    buffer = cast(Array, at(result.owner))
    if at_front:
        buffer.data = result.data = result.data - data_bytes(result.kind, added_size)
    buffer.size += added_size
    result.size += added_size
    _write_without_safepoint(lend(result), 0 if at_front else size, addition)
    replace(slot, wrap(result))
    return True


@cfunc
@nogil
def _has_adjacent_capacity(array: Word, added_size: int, at_front: bool) -> bool:
    """Whether `array` is a view at one end of a buffer that has capacity there for `added_size` elements."""
    buffer, kind, size = get_owner(array), kind_in(array), cast(Array, at(array)).size
    if not is_buffer_view(array) or kind != kind_in(buffer):
        return False
    if at_front:
        headroom = cast(Array, at(buffer)).data - cast(Bytes, at(buffer)) - HEADER_BYTES
        return kind != BIT and get_buffer_offset(array) == 0 and data_bytes(kind, added_size) <= headroom
    is_at_end: bool = get_buffer_offset(array) + size == cast(Array, at(buffer)).size
    return is_at_end and data_bytes(kind, size + added_size) <= get_capacity(array)


@cfunc
def _copy_to_buffer(source: Array, added_size: int, at_front: bool) -> Array:
    """A view, equal to `source`, of a new buffer with spare capacity at the end, and if asked the front."""
    kind: int = I8 if at_front and source.kind == BIT else source.kind
    spare_size: int = source.size // 2 + added_size
    headroom: int = (data_bytes(kind, spare_size) + ALIGNMENT - 1) & -ALIGNMENT if at_front else 0
    buffer = new_header(kind, 1, 0, headroom + data_bytes(kind, source.size + spare_size))
    buffer.data, buffer.size, buffer.fill = buffer.data + headroom, source.size, BUFFER
    if kind == BOXED:
        copy_short(lend(buffer), 0, lend(source), 0, source.size)
    else:
        copy(buffer, 0, source, 0, source.size)
    result = array_of(view_of(lend(buffer), 0, source.size, source.rank))
    set_shape(result, source.rank, source.shape, 0, NULL)
    set_fill(result, fill_of(source))
    return result


@cfunc
@nogil
def count_join_copies(w: Word, x: Word) -> int:
    """The copy count for the result of a join that copies a large array to add little to it, or else 0."""
    larger: Word = w if get_element_count(w) > get_element_count(x) else x
    size: int = get_element_count(larger)
    if size < _MIN_BUFFERED_SIZE or 4 * (get_element_count(w) + get_element_count(x)) > 5 * size:
        return 0
    return get_copy_count(larger) + size


@cfunc
def truncate_array(x: Word, length: int) -> Word:
    """Shorten the borrowed array `x` to a positive `length` and return ONE; UNSET if `x` is shared."""
    if not (has_private_storage(x) and is_resizable(x)):
        return UNSET
    size: int = length * major_size(x)
    if get_capacity(x) > SMALL_BYTES and is_small_slice(x, data_bytes(kind_in(x), size)):
        return UNSET
    if not prepare_write(x, 1, size, cast(Array, at(x)).size - size, True):
        return UNSET
    set_length(x, length)
    return ONE


@cfunc
def finish_slice(result: Word, copy_count: int) -> Word:
    """Consume the result of Take or Drop on an array with `copy_count`, and return an equal array.

    Boxed elements that were dropped are released. Bits that are copied again and again become bytes.
    """
    if not is_resizable(result):
        return result
    size = cast(Array, at(result)).size
    if kind_in(result) == BOXED and cast(Array, at(result)).storage == VIEW and is_writable(result):
        trim_buffer(result)
    if kind_in(result) == BIT and cast(Array, at(result)).storage == OWNED and size >= _MIN_WIDENED_BITS:
        if copy_count >= _COPIES_BEFORE_BYTES * size:
            return wrap(copied(array_of(result), I8))
        set_copy_count(result, copy_count + size)
    return result
