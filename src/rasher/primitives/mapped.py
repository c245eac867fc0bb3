"""Each of the primitives that are so cheap that calling them would cost more than their work."""

from typing import Annotated

from cython import cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.kernels.kinds import F64, I8, I32
from rasher.primitives.jobs import BLOCK, HEADER_WEIGHT, Job, run_job
from rasher.primitives.rows import enclosed_cells, joined_cells
from rasher.primitives.short import kind_in
from rasher.runtime.c import BLANK, Ints, Words, i32
from rasher.values.array import Array, is_array, new_array, new_like
from rasher.values.elements import recast, reshaped
from rasher.values.storage import BOXED, common_kind, integer_in, put_integer
from rasher.values.words import UNSET, at


@no_gc
@final
@cclass
class _Measuring(Job):
    words: Words
    out: pointer[i32]
    is_long: bool

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        words, out = self.words, self.out
        reach: int = 0
        for index in range(start, start + count):
            word = words[index]
            length: int = (
                cast(Array, at(word)).shape[0] if is_array(word) and cast(Array, at(word)).rank else 1
            )
            out[index], reach = length, reach | length
        if reach >> 7:
            self.is_long = True
        return reach >> 31 != 0


@cfunc
def _lengths(x: Array) -> Array:
    job: _Measuring = _Measuring.__new__(_Measuring)
    result = new_like(I32, x)
    job.words, job.out = cast(Words, x.data), cast(pointer[i32], result.data)
    if run_job(job, x.size, HEADER_WEIGHT, 64):
        return x
    return result if job.is_long or x.size > 4 * BLOCK else cast(Array, recast(result, I8))


@no_gc
@final
@cclass
class _Heading(Job):
    words: Words
    out: Array

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        words, out, kind = self.words, self.out.data, self.out.kind
        for index in range(start, start + count):
            word = words[index]
            if not is_array(word) or kind_in(word) != kind or cast(Array, at(word)).size == 0:
                return 1
            if kind == F64:
                cast(Words, out)[index] = cast(Words, cast(Array, at(word)).data)[0]
            else:
                put_integer(out, kind, index, integer_in(cast(Array, at(word)).data, kind, 0))
        return 0


@cfunc
def _firsts(x: Array) -> Array:
    """For flat arrays that are all of one kind."""
    words = cast(Words, x.data)
    if not is_array(words[0]) or kind_in(words[0]) == BOXED:
        return x
    job: _Heading = _Heading.__new__(_Heading)
    job.words, job.out = words, new_like(kind_in(words[0]), x)
    return x if run_job(job, x.size, HEADER_WEIGHT, 64) else job.out


@cfunc
def each_of_one(glyph: int, x: Array) -> Array | None:
    """`x` is not empty. None if the case is not covered."""
    result = x
    if x.kind == BOXED:
        result = _lengths(x) if glyph == ord("≠") else _firsts(x) if glyph == ord("⊑") else x
    elif glyph == ord("⋈") or glyph == ord("⥊"):
        return _as_elements(x, x, 1)
    return None if result is x else result


@cfunc
def _as_elements(rows: Array, model: Array, size: int) -> Array:
    shape: Annotated[Ints, 2] = BLANK
    shape[0], shape[1] = model.size, size
    lists = enclosed_cells(reshaped(rows, 2, shape), 1)
    # Each gives no fill.
    lists.fill = UNSET
    return lists if model.rank == 1 else reshaped(lists, model.rank, model.shape)


@cfunc
def each_of_two(glyph: int, w: Array, x: Array) -> Array | None:
    """Pair the elements of arrays of one shape, which are not empty. None if the case is not covered."""
    shape: Annotated[Ints, 2] = BLANK
    kind = common_kind(w.kind, x.kind)
    if kind == BOXED or glyph not in (ord("⋈"), ord("∾"), ord("≍")):
        return None
    shape[0], shape[1] = x.size, 1
    left, right = reshaped(w, 2, shape), reshaped(x, 2, shape)
    shape[1] = 2
    return _as_elements(joined_cells(new_array(kind, 2, shape), 1, left, right), x, 2)
