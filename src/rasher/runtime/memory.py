"""Blocks of memory in size classes. A freed block waits on its class's list for the next request.

Small blocks are carved from chunks, which go back to the system only when memory runs out. Large ones
are mapped one by one on huge pages, and kept for up to a second while few are idle, since fresh pages cost
more than arithmetic on them. Callers hold the GIL.

With RASHER_HEAP=guarded, for tests, each block ends at a page that cannot be read or written.
"""

import _thread
import os
import time
from collections.abc import Callable
from typing import Annotated, Final

from cython import NULL, address, cast, ccall, cfunc, inline, nogil, pointer

from rasher.runtime import host
from rasher.runtime.c import (
    BLANK,
    Address,
    Bytes,
    Header,
    Ints,
    Py_buffer,
    PyBuffer_Release,
    PyObject_GetBuffer,
    Ref,
    Struct,
    TypeSlots,
    free,
    leading_zeros,
    likely,
    malloc,
    memset,
)
from rasher.runtime.errors import BQNError
from rasher.runtime.safepoint import start_ticking

# Classes go up by 32 bytes to SMALL_BYTES, and then by four steps to each doubling.
SMALL_BYTES: Final[int] = 512
SMALL_CLASSES: Final[int] = SMALL_BYTES // 32
# The classes of blocks of up to _CARVED_BYTES, which share chunks.
_CARVED_CLASSES: Final[int] = SMALL_CLASSES + 17
_CLASSES: Final[int] = 256
_CARVED_BYTES: Final[int] = 8 << 10
_CHUNK_BYTES: Final[int] = 64 << 10
_HUGE_PAGE: Final[int] = 2 << 20
_MAPPED_BYTES: Final[int] = 1 << 20
ALIGNMENT: Final[int] = 64

# Idle blocks are kept until a new one would take the total this far past the most ever in use.
_IDLE_BYTES: Final[int] = 32 << 20

# Idle large blocks are scavenged at this interval, while large blocks total more than this many bytes.
_SCAVENGE_SECONDS = 0.5
_MIN_SCAVENGED_BYTES: Final[int] = 16 << 20
# The second word of a block that was idle at the last scavenge. Any use overwrites it with an object's type.
_STALE: Final[int] = -1

# A guard takes two of the 65,530 mappings that Linux allows a process.
_MOST_GUARDS: Final[int] = 20000


class Heap(Struct):
    idle: Annotated[pointer[Address], _CLASSES]
    # Bytes taken from the system, and how many of them are idle large blocks.
    held: int
    idle_bytes: int
    peak: int
    limit: int
    # Bytes of large blocks handed out so far.
    turnover: int
    # The last class whose idle blocks are taken with no accounting.
    quickest: int


heap: Heap = BLANK
_arena: Bytes = NULL
_arena_left: int = 0
_mappings: dict[int, object] = {}
# The bytes of blocks carved from each chunk that is a huge page.
_carved: dict[int, int] = {}
_is_scavenging: bool = False
# Called to free unreachable values before an allocation fails.
reclaim_callbacks: list[Callable[[], object]] = []
_guarding: bool = os.environ.get("RASHER_HEAP") == "guarded"


@cfunc
@inline
@nogil
def size_class(size: int) -> int:
    if likely(size <= SMALL_BYTES):
        return (size + 31) >> 5
    shift: int = 61 - leading_zeros(size - 1)
    return SMALL_CLASSES - 31 + 4 * shift + ((size - 1) >> shift)


@cfunc
@inline
@nogil
def class_bytes(number: int) -> int:
    if number <= SMALL_CLASSES:
        return number << 5
    step: int = number - SMALL_CLASSES - 1
    return (5 + (step & 3)) << (7 + (step >> 2))


@cfunc
@inline
@nogil
def is_at_hand(number: int) -> bool:
    """Whether `allocate` has a small block ready. Asking first spares a caller from saving registers."""
    return number <= SMALL_CLASSES and heap.idle[number] != NULL


@cfunc
@inline
def allocate(number: int) -> Bytes:
    """A block of a size class. One past the small sizes is aligned to a cache line."""
    block = heap.idle[number]
    if likely(block != NULL and (number <= SMALL_CLASSES or number <= heap.quickest)):
        heap.idle[number] = cast(pointer[Address], block)[0]
        return cast(Bytes, block)
    return allocate_slowly(number)


@cfunc
@inline
@nogil
def release(block: Address, number: int) -> None:
    cast(pointer[Address], block)[0] = heap.idle[number]
    heap.idle[number] = block
    if number >= _CARVED_CLASSES:
        heap.idle_bytes += class_bytes(number)


@cfunc
def allocate_slowly(number: int) -> Bytes:
    size = class_bytes(number)
    if size > _CARVED_BYTES:
        heap.turnover += size
    block = _try_allocate(number, size)
    if block == NULL and size <= heap.limit:
        for reclaim in reclaim_callbacks:
            reclaim()
        block = _try_allocate(number, size)
    if block == NULL:
        raise out_of_memory()
    return block


@cfunc
def _try_allocate(number: int, size: int) -> Bytes:
    """A block of class `number`, which has `size` bytes; NULL if the limit or the system refuses it."""
    if _guarding and (number > SMALL_CLASSES or len(_mappings) < _MOST_GUARDS):
        return _guarded(size)
    if heap.idle[number] == NULL:
        if size > _CARVED_BYTES:
            return _from_system(size)
        if not _carve(number, size):
            return cast(Bytes, NULL)
    block = heap.idle[number]
    heap.idle[number] = cast(pointer[Address], block)[0]
    if size > _CARVED_BYTES:
        heap.idle_bytes -= size
    return cast(Bytes, block)


@cfunc
def _carve(number: int, size: int) -> bool:
    global _arena, _arena_left
    # A short program touches a few pages of one chunk; a long one soon earns huge pages.
    wanted = max(4096, 2 * size)
    if _arena_left < wanted:
        length = _HUGE_PAGE if heap.held > _HUGE_PAGE else _CHUNK_BYTES
        chunk = _from_system(length)
        if chunk == NULL:
            return False
        _arena, _arena_left = chunk, length
        if length == _HUGE_PAGE:
            _carved[_chunk_of(_arena)] = 0
    count = wanted // size
    if _chunk_of(_arena) in _carved:
        _carved[_chunk_of(_arena)] += count * size
    for index in range(count - 1, -1, -1):
        release(_arena + index * size, number)
    used = (count * size + ALIGNMENT - 1) & -ALIGNMENT
    _arena += used
    _arena_left -= used
    return True


@cfunc
@inline
def _chunk_of(block: Address) -> int:
    return cast(int, block) & -_HUGE_PAGE


@cfunc
def return_chunks(min_idle_bytes: int) -> int:
    """Return to the system each chunk whose blocks are all idle, if idle blocks total `min_idle_bytes`."""
    global _arena_left
    busy = _carved.copy()
    idle_bytes: int = 0
    # Neighbours on a list are mostly in one chunk, so each run of them takes one lookup.
    for number in range(_CARVED_CLASSES):
        block = heap.idle[number]
        while block != NULL:
            run_chunk: int = _chunk_of(block)
            run_bytes: int = 0
            while block != NULL and _chunk_of(block) == run_chunk:
                run_bytes += class_bytes(number)
                block = cast(pointer[Address], block)[0]
            if run_chunk in busy:
                busy[run_chunk] -= run_bytes
                idle_bytes += run_bytes
    if idle_bytes < min_idle_bytes:
        return 0
    for number in range(_CARVED_CLASSES):
        link = cast(pointer[Address], address(heap.idle[number]))
        while link[0] != NULL:
            run_chunk = _chunk_of(link[0])
            is_returned: bool = busy.get(run_chunk) == 0
            while link[0] != NULL and _chunk_of(link[0]) == run_chunk:
                if is_returned:
                    link[0] = cast(pointer[Address], link[0])[0]
                else:
                    link = cast(pointer[Address], link[0])
    if busy.get(_chunk_of(_arena)) == 0:
        _arena_left = 0
    # Unmapping releases the GIL, so it waits until the accounts are straight.
    idle = []
    for chunk in busy:
        if busy[chunk] == 0:
            del _carved[chunk]
            idle.append(_mappings.pop(chunk))
            heap.held -= _HUGE_PAGE
    return 0


@cfunc
def _from_system(size: int) -> Bytes:
    """NULL if the limit or the system refuses `size` bytes, even once idle memory has been returned."""
    global _is_scavenging
    heap.peak = max(heap.peak, heap.held - heap.idle_bytes + min(size, heap.limit))
    _trim(min(heap.limit, heap.peak + _IDLE_BYTES) - size)
    if 0 < heap.held + size - heap.limit <= _HUGE_PAGE * len(_carved):
        return_chunks(0)
    if heap.held + size > heap.limit:
        heap.peak = heap.held
        return cast(Bytes, NULL)
    block = _map_block(size)
    if block == NULL:
        _trim(0)
        return_chunks(0)
        block = _map_block(size)
    if heap.held - _HUGE_PAGE * len(_carved) > _MIN_SCAVENGED_BYTES and not _is_scavenging:
        _is_scavenging = True
        _start_scavenger()
    return block


@cfunc
def _map_block(size: int) -> Bytes:
    if size < _MAPPED_BYTES:
        start = cast(Bytes, malloc(size + ALIGNMENT))
        if start == NULL:
            return start
        block = start + (ALIGNMENT - (cast(int, start) & (ALIGNMENT - 1)))
        cast(pointer[Address], block)[-1] = start
    else:
        try:
            pages = host.map_pages(size + _HUGE_PAGE)
        except OSError:
            return cast(Bytes, NULL)
        start = buffer_address(pages)
        block = start + (-cast(int, start) & (_HUGE_PAGE - 1))
        _mappings[cast(int, block)] = pages
    heap.held += size
    return block


@cfunc
def _guarded(size: int) -> Bytes:
    """Idle blocks past the small sizes are unmapped first, so that a use after release is a fault too."""
    for number in range(SMALL_CLASSES + 1, _CLASSES):
        while heap.idle[number] != NULL:
            block = heap.idle[number]
            heap.idle[number] = cast(pointer[Address], block)[0]
            heap.held -= class_bytes(number)
            del _mappings[cast(int, block)]
    heap.idle_bytes = 0
    if heap.held + size > heap.limit:
        return cast(Bytes, NULL)
    try:
        pages, end = host.map_guarded(size, len(_mappings) < _MOST_GUARDS)
    except OSError:
        return cast(Bytes, NULL)
    start: int = end - size
    _mappings[start] = pages
    heap.held += size
    return cast(Bytes, start)


@cfunc
def _trim(target: int) -> int:
    """Return idle blocks to the system, largest first, until `target` bytes are held."""
    number = _CLASSES - 1
    while heap.held > target and heap.idle_bytes > 0 and number >= _CARVED_CLASSES and not _guarding:
        block = heap.idle[number]
        if block == NULL:
            number -= 1
            continue
        heap.idle[number] = cast(pointer[Address], block)[0]
        _unmap_block(block, class_bytes(number))
    return 0


@cfunc
def _unmap_block(block: Address, size: int) -> object:
    """Give up an idle block that is on no list. Returns its mapping, if any, whose release drops the GIL."""
    heap.idle_bytes -= size
    heap.held -= size
    if size >= _MAPPED_BYTES:
        return _mappings.pop(cast(int, block))
    free(cast(pointer[Address], block)[-1])
    return None


@cfunc
def _scavenge() -> int:
    """Return to the system the large blocks that have been idle since the previous call."""
    mappings = []
    for number in range(_CARVED_CLASSES, _CLASSES):
        link = cast(pointer[Address], address(heap.idle[number]))
        while link[0] != NULL:
            block = link[0]
            if cast(Ints, block)[1] == _STALE:
                link[0] = cast(pointer[Address], block)[0]
                mappings.append(_unmap_block(block, class_bytes(number)))
            else:
                cast(Ints, block)[1] = _STALE
                link = cast(pointer[Address], block)
    if None in mappings:
        host.trim_c_heap()
    return 0


def _run_scavenger() -> None:
    global _is_scavenging
    while heap.held - _HUGE_PAGE * len(_carved) > _MIN_SCAVENGED_BYTES // 2:
        time.sleep(_SCAVENGE_SECONDS)
        _scavenge()
    _is_scavenging = False


@cfunc
def _start_scavenger() -> int:
    # Running code must hand over the GIL.
    start_ticking()
    try:
        _thread.start_new_thread(_run_scavenger, ())
    except RuntimeError:
        # With no thread to spare, idle blocks are returned when others are requested.
        pass
    return 0


def _reset_scavenger() -> None:
    global _is_scavenging
    _is_scavenging = False


@cfunc
def _new_instance(kind: Ref[TypeSlots], items: int) -> object:
    instance = allocate(size_class(kind.tp_basicsize))
    memset(instance, 0, kind.tp_basicsize)
    cast(Ref[Header], instance).ob_type = cast(Address, kind)
    return cast(object, cast(Address, instance))


@cfunc
@nogil
def _free_instance(instance: Ref[Header]) -> None:
    release(cast(Address, instance), size_class(cast(Ref[TypeSlots], instance.ob_type).tp_basicsize))


@cfunc
def keep_on_heap(kind: object) -> int:
    """Make a class and its later subclasses here, which is quicker. None may use Python's collector."""
    cast(Ref[TypeSlots], kind).tp_alloc = cast(Address, _new_instance)
    cast(Ref[TypeSlots], kind).tp_free = cast(Address, _free_instance)
    return 0


@cfunc
def buffer_address(exporter: object) -> Bytes:
    """Where a contiguous buffer's data lies, for as long as it lives and keeps its size."""
    view: Py_buffer = BLANK
    PyObject_GetBuffer(exporter, address(view), 0)
    start = cast(Bytes, view.buf)
    PyBuffer_Release(address(view))
    return start


@ccall
def out_of_memory() -> BQNError:
    return BQNError("Out of memory")


def set_limit(size: int) -> None:
    heap.limit = size


def check_room(size: int) -> None:
    """For data that grows outside the heap, as Python's strings do."""
    if size > heap.limit:
        raise out_of_memory()


def get_allocated_bytes() -> int:
    """The total size of the blocks over 8 KB allocated so far. Every copy of a large array adds to it."""
    return heap.turnover


@ccall
def bytes_held() -> int:
    """The memory taken from the system, less the large blocks that are idle."""
    return heap.held - heap.idle_bytes


heap.limit = host.physical_memory()
heap.quickest = SMALL_CLASSES if _guarding else size_class(_CARVED_BYTES)
host.after_fork(_reset_scavenger)
