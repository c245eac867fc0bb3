"""Gathers a loop's results into the narrowest array that holds them.

Many results go through a short boxed chunk into a flat array, which is widened when it must be. So a loop
that gives numbers never takes the memory of a word for each.
"""

from typing import Final

from cython import NULL, address, cast, cfunc, inline, nogil

from rasher.runtime.c import Ints, Ref, Struct, Word, Words, unlikely
from rasher.runtime.safepoint import poll_at
from rasher.values.array import Array, element, new_framed, new_list, wrap
from rasher.values.elements import copy, finished, kind_of_words, sliced
from rasher.values.storage import BOXED, common_kind
from rasher.values.words import UNSET, at, drop, keep, replace

_CHUNK: Final[int] = 2048


class Results(Struct):
    # The borrowed shape, in two parts.
    rank: int
    shape: Ints
    cell_rank: int
    cell: Ints
    size: int
    # Owned, or UNSET: the array, and the chunk if the next results go there.
    whole: Word
    chunk: Word
    # The number of results before the chunk.
    done: int
    next: Words
    end: Words


@cfunc
@inline
@nogil
def begin_results(
    results: Ref[Results], rank: int, shape: Ints, cell_rank: int, cell: Ints, size: int
) -> None:
    """Nothing is made until the first result. The caller must `release_results`."""
    results.rank, results.shape, results.cell_rank, results.cell = rank, shape, cell_rank, cell
    results.size, results.whole, results.chunk, results.done = size, UNSET, UNSET, 0
    results.next = results.end = NULL


@cfunc
@inline
def release_results(results: Ref[Results]) -> int:
    drop(results.whole)
    drop(results.chunk)
    return 0


@cfunc
def write_into(results: Ref[Results], boxed: Array) -> int:
    """Make a boxed array the whole, and have the results from `done` on go straight to it."""
    replace(address(results.whole), wrap(boxed))
    replace(address(results.chunk), UNSET)
    results.next, results.end = cast(Words, boxed.data) + results.done, cast(Words, boxed.data) + boxed.size
    return 0


@cfunc
def _append(results: Ref[Results], source: Array, count: int, kind: int) -> int:
    if results.whole != UNSET:
        kind = common_kind(kind, cast(Array, at(results.whole)).kind)
    if results.whole == UNSET or cast(Array, at(results.whole)).kind != kind:
        wider = new_framed(kind, results.rank, results.shape, results.cell_rank, results.cell)
        if results.done:
            copy(wider, 0, cast(Array, at(results.whole)), 0, results.done)
        replace(address(results.whole), wrap(wider))
    copy(cast(Array, at(results.whole)), results.done, source, 0, count)
    results.done += count
    return 0


@cfunc
def _flush(results: Ref[Results]) -> int:
    chunk = cast(Array, at(results.chunk))
    count: int = results.next - cast(Words, chunk.data)
    results.next = cast(Words, chunk.data)
    return _append(results, chunk, count, kind_of_words(results.next, count))


@cfunc
def make_room(results: Ref[Results]) -> int:
    if results.size <= 2 * _CHUNK:
        return write_into(
            results, new_framed(BOXED, results.rank, results.shape, results.cell_rank, results.cell)
        )
    if results.chunk == UNSET:
        results.chunk = wrap(new_list(BOXED, _CHUNK))
        results.next = cast(Words, cast(Array, at(results.chunk)).data)
        results.end = results.next + _CHUNK
        return 0
    _flush(results)
    whole = cast(Array, at(results.whole))
    return write_into(results, whole) if whole.kind == BOXED else 0


@cfunc
@inline
def next_result(results: Ref[Results]) -> Words:
    """Where to write the next result. What is there needs no dropping."""
    if unlikely(results.next == results.end):
        make_room(results)
    results.next += 1
    return results.next - 1


@cfunc
def finished_results(results: Ref[Results], rest: Array | None) -> Array:
    """There is one result at least. `rest` holds any that compiled code has given in one piece."""
    if rest is not None and rest.size == results.size:
        if results.rank == rest.rank == 1 and results.cell_rank == 0:
            return rest
        return sliced(rest, 0, results.rank, results.shape, results.cell_rank, results.cell)
    if results.chunk != UNSET:
        _flush(results)
        if rest is not None:
            _append(results, rest, rest.size, rest.kind)
        return cast(Array, at(results.whole))
    whole = cast(Array, at(results.whole))
    if rest is not None:
        results.done = whole.size - rest.size
        for index in range(rest.size):
            poll_at(index)
            replace(cast(Words, whole.data) + results.done + index, keep(element(rest, index)))
    return finished(whole)
