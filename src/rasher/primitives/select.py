"""First Cell and Select.

one index                       a view of the cell
a short flat list               a permutation of registers
cells of 1, 2, 4 or 8 bytes     a gather kernel, on all threads
other flat cells                a kernel for their size
the same from many short rows   one byte permutation for several rows
several axes                    one after the other, or as indices of one merged axis
"""

from typing import Annotated

from cython import NULL, address, cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.fusion.mapping import answers_for_bits
from rasher.fusion.sources import count_up
from rasher.kernels.kinds import BIT, C8, F64, FLAT_KINDS, I8, I16, I32
from rasher.primitives.arguments import AXES, is_nested, position, with_axis
from rasher.primitives.jobs import (
    BLOCK,
    Job,
    as_bits,
    bit_length,
    integers_from,
    is_interrupted,
    rows_as_bytes,
    run_job,
)
from rasher.primitives.short import (
    SHORT,
    cells_at,
    copy_short,
    flat_rank,
    gather_short,
    kind_in,
    length_in,
    list_like,
    list_size,
    major_size,
    quick_run,
    small_integer,
)
from rasher.primitives.strided import LONG_BIT_RUN, PERMUTED, permuted
from rasher.runtime.c import (
    BLANK,
    INFINITY,
    Bytes,
    Entry,
    Ints,
    Kernel,
    Ref,
    Word,
    Words,
    attempt,
    i32,
    trailing_zeros,
    u64,
)
from rasher.runtime.errors import Refusal
from rasher.runtime.permutations import Permutation, plan_bit_permutation, plan_permutation
from rasher.runtime.safepoint import poll
from rasher.runtime.split import PART, THREADED
from rasher.runtime.table import family
from rasher.values.array import (
    Array,
    array_of,
    cell_size,
    element,
    fill_of,
    integer_at,
    is_array,
    item,
    new_array,
    new_framed,
    new_like,
    new_list,
    peek,
    product,
    put,
    set_fill,
    take,
)
from rasher.values.elements import (
    as_integers,
    cell_at,
    copied,
    copy,
    fill_flat,
    new_from,
    place_of,
    run_of,
)
from rasher.values.function import FUNCTION, Primitive, add_shortcut, apply_primitive, named, register
from rasher.values.storage import (
    BOXED,
    data_bytes,
    element_bits,
    integer_in,
    integer_kind,
    put_integer,
    width_shift,
)
from rasher.values.words import NOTHING, SPACE, UNSET, at, is_object, keep, lend, passed_on

_gathers: pointer[Entry] = family("gather")
_look_ups: pointer[Entry] = family("look_up")
_gather_rows: Kernel = family("gather_rows")[0].run


@cfunc
def first_cell(x: object) -> object:
    array = with_axis(x, "𝕩")
    if array.shape[0] == 0:
        raise Refusal("𝕩 must have a first cell")
    return array_of(cell_at(lend(array), 1, 0, cell_size(array, 1)))


@cfunc
@nogil
def gather(out: Bytes, indices: Bytes, index_kind: int, x: Bytes, kind: int, count: int, length: int) -> int:
    """Nonzero if an index is out of bounds. For indices, BIT stands for unsigned bytes and F64 for pairs."""
    slot = index_kind * (FLAT_KINDS + 1) + kind
    if (
        length <= min(256, 8 * count)
        and count >= 24
        and index_kind != F64
        and not _look_ups[slot].run(out, indices, x, count, length)
    ):
        return 0
    return _gathers[slot].run(out, indices, x, count, length)


@no_gc
@final
@cclass
class _Gathering(Job):
    """An item is an index, or if there are several rows to select from, a row."""

    indices: Array
    index_kind: int
    x: Array
    out: Array
    length: int
    bits: int
    by_rows: bool

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        if not self.by_rows:
            return self.select(self.out.data + start * self.bits // 8, self.x.data, start, count)
        size = self.bits // 8
        for row in range(start, start + count):
            out = self.out.data + row * self.indices.size * size
            for done in range(0, self.indices.size, PART):
                length = min(PART, self.indices.size - done)
                if self.select(out + done * size, self.x.data + row * self.length * size, done, length):
                    return 1
                if is_interrupted():
                    return -1
        return 0

    @cfunc
    @nogil
    def select(self, out: Bytes, x: Bytes, start: int, count: int) -> int:
        buffer: Annotated[pointer[i32], BLOCK] = BLANK
        bits, length = self.bits, self.length
        if bits <= 64 and bits & (bits - 1) == 0:
            indices = place_of(self.indices.data, self.indices.kind, start)
            return gather(out, indices, self.index_kind, x, max(BIT, bit_length(bits) - 3), count, length)
        for done in range(0, count, BLOCK):
            step = min(BLOCK, count - done)
            places = integers_from(self.indices, start + done, step, buffer)
            for index in range(step):
                place: int = places[index] + (length & (places[index] >> 31))
                if cast(u64, place) >= cast(u64, length):
                    return 1
                buffer[index] = place
            _gather_rows(out + done * bits // 8, buffer, x, step, bits // 8)
        return 0


@cfunc
def _gather_into(
    result: Array, indices: Array, index_kind: int, x: Array, length: int, bits: int, rows: int
) -> int:
    job: _Gathering = _Gathering.__new__(_Gathering)
    job.indices, job.index_kind, job.x, job.out = indices, index_kind, x, result
    job.length, job.bits, job.by_rows = length, bits, rows > 1
    weight = 1 + bits // 64
    return (
        run_job(job, rows, indices.size * weight, 1)
        if rows > 1
        else run_job(job, indices.size, weight, 64 if bits <= 64 else 1)
    )


@cfunc
def is_worth_tabulating(x: Array) -> bool:
    """Whether a flat array is much longer than the list of values that its kind has."""
    bits = element_bits(x.kind)
    return bits <= 16 and x.size > (SHORT if bits == 1 else cast(int, 4) << bits)


@cfunc
def every_value(kind: int) -> Array:
    """The values of a kind of up to 16 bits, in the order of their bits."""
    values = new_list(max(I8, kind), 1 << element_bits(kind))
    count_up(values.data, I16 if element_bits(kind) == 16 else I8, 0, values.size)
    return values


@cfunc
def tabulated(answers: Array, x: Array) -> Array:
    """The answer for each element, given those for `every_value`."""
    if x.kind == BIT:
        return cast(Array, take(answers_for_bits(x, element(answers, 0), element(answers, 1))))
    result = new_like(answers.kind, x)
    slot: int = F64 if element_bits(x.kind) == 16 else BIT
    _gather_into(result, x, slot, answers, answers.size, element_bits(answers.kind), 1)
    return result


@cfunc
def _gather_boxed(result: Array, indices: Array, x: Array, length: int) -> bool:
    words: Annotated[pointer[Word], BLOCK] = BLANK
    for start in range(0, indices.size, BLOCK):
        count = min(BLOCK, indices.size - start) + poll()
        if gather(
            cast(Bytes, words),
            place_of(indices.data, indices.kind, start),
            indices.kind,
            x.data,
            BOXED,
            count,
            length,
        ):
            return False
        for index in range(count):
            cast(Words, result.data)[start + index] = keep(words[index])
    return True


@cfunc
def _select_short_bit_rows(result: Array, w: Array, x: Array, length: int, size: int) -> Array:
    """Each row becomes a byte for the selection."""
    places: Annotated[Ints, 8] = BLANK
    plan: Permutation = BLANK
    chosen = _select_in_rows(new_like(I8, w), w, rows_as_bytes(x, length, size), 1, length, 1)
    chosen.kind, chosen.size = BIT, 8 * w.size
    for index in range(size):
        places[index] = index
    plan_bit_permutation(cast(Ref[Permutation], address(plan)), places, size, 8)
    return permuted(result, cast(Ref[Permutation], address(plan)), chosen, 0)


@cfunc
def _select_in_rows(result: Array, w: Array, x: Array, rows: int, length: int, size: int) -> Array:
    """From each of some rows of `length` cells, take those at `w`. A cell has `size` elements."""
    kind: int = x.kind
    indices: Array | None = w if I8 <= w.kind <= I32 else as_integers(w) if w.size * rows > 4 else None
    if indices is not None and result.size and kind != BOXED and length >> 31 == 0:
        bits = size * element_bits(kind)
        if rows == size == 1 and w.size < THREADED:
            if not gather(result.data, indices.data, indices.kind, x.data, kind, w.size, length):
                return result
        elif bits & 7 == 0 or rows == bits == 1:
            if not _gather_into(result, indices, indices.kind, x, length, bits, rows):
                return result
        elif rows == 1 and size < 8 and 64 < result.size > x.size // 16:
            return _select_short_bit_rows(result, indices, x, length, size)
        elif size < LONG_BIT_RUN and 64 < result.size > x.size // 16:
            return as_bits(_select_in_rows(new_like(I8, result), w, copied(x, I8), rows, length, size))
    if indices is not None and kind == BOXED and rows == size == 1 and length >> 31 == 0:
        if _gather_boxed(result, indices, x, length):
            return result
        result = new_like(BOXED, result)
    done: int = 0
    for row in range(rows if size else min(1, rows)):
        for index in range(w.size):
            place = row * length + position(element(w, index), length)
            if size == 1:
                put(result, done, keep(element(x, place)))
            else:
                copy(result, done, x, place * size, size)
            done += size + poll()
    return result


@cfunc
def select_cells(w: Array, x: Array, frame: int) -> Array:
    """The cells at indices `w`, along the first `frame` axes of `x` taken as one."""
    result = new_from(x, w.rank, w.shape, frame)
    return _select_in_rows(result, w, x, 1, product(x.shape, frame), cell_size(x, frame))


@cfunc
def _permuted_short(result: Array, places: Ints, count: int, x: Array, size: int) -> Array:
    every: Annotated[Ints, SHORT] = BLANK
    padded: u64 = 0
    done: int = 0
    first: int = 0
    while done < result.size:
        for index in range(count):
            every[done + index] = first + max(0, places[index])
            padded |= cast(u64, places[index] < 0) << (done + index)
        done, first = done + count, first + size
    gather_short(result.data, x.data, x.kind, every, done)
    while padded:
        put(result, trailing_zeros(padded), fill_of(x))
        padded &= padded - 1
    return result


@cfunc
def permuted_cells(places: Ints, count: int, x: Array, frame: int, rank: int, shape: Ints) -> Array | None:
    """From each cell of a flat array, the elements at up to 64 places, or the fill where one is ¯1.

    They make a cell of the given shape. None if the cells are too large for the kernel.
    """
    rows, size = product(x.shape, frame), cell_size(x, frame)
    if rows * count <= SHORT:
        return _permuted_short(new_framed(x.kind, frame, x.shape, rank, shape), places, count, x, size)
    plan: Permutation = BLANK
    steps = cast(Ref[Permutation], address(plan))
    if x.kind == BIT:
        if not plan_bit_permutation(steps, places, count, size):
            wide = permuted_cells(places, count, copied(x, I8), frame, rank, shape)
            return None if wide is None else as_bits(wide)
    elif not plan_permutation(steps, places, count, size, data_bytes(x.kind, 1)):
        return None
    plan.padding = 0
    if x.kind >= C8:
        fill_flat(cast(Bytes, address(plan.padding)), 0, 8 >> width_shift(x.kind), x.kind, SPACE)
    return permuted(new_framed(x.kind, frame, x.shape, rank, shape), steps, x, 0)


@cfunc
def select_along(w: Array, x: Array, axis: int) -> Array:
    """Select from each cell under the axes before `axis`."""
    shape: Annotated[Ints, 2 * AXES] = BLANK
    places: Annotated[Ints, 64] = BLANK
    length, size, rank = x.shape[axis], cell_size(x, axis + 1), w.rank + x.rank - axis - 1
    for index in range(rank):
        shape[index] = w.shape[index] if index < w.rank else x.shape[axis + 1 + index - w.rank]
    if x.kind != BOXED and 0 < w.size * size <= 64 and x.size:
        for index in range(w.size):
            first = position(element(w, index), length) * size
            for offset in range(size):
                places[index * size + offset] = first + offset
        moved = permuted_cells(places, w.size * size, x, axis, rank, shape)
        if moved is not None:
            return moved
    result = new_framed(x.kind, axis, x.shape, rank, shape)
    set_fill(result, fill_of(x))
    return _select_in_rows(result, w, x, product(x.shape, axis), length, size)


@cfunc
def select_axes(w: Array, x: Array) -> Array:
    """Select with a list of index arrays, one for each leading axis."""
    if w.rank == 1 and 1 < w.size <= x.rank and x.size >= PERMUTED:
        # One axis at a time is quicker, unless that copies much that a later axis leaves out.
        waste: float = 1
        for axis in range(w.size):
            if not is_array(element(w, axis)) or cast(Array, at(element(w, axis))).size == 0:
                waste = INFINITY
            elif axis:
                waste *= max(1.0, x.shape[axis] / cast(float, cast(Array, at(element(w, axis))).size))
        if waste <= 16:
            done: int = 0
            for axis in range(w.size):
                indices = cast(Array, item(w, axis))
                x, done = select_along(indices, x, done), done + indices.rank
            return x
    return select_cells(_combined_indices(w, x), x, w.size)


@cfunc
def _combined_indices(w: Array, x: Array) -> Array:
    """For index arrays, one for each leading axis, their table of indices into those axes as one."""
    if w.rank > 1 or w.size > x.rank:
        raise Refusal("a nested 𝕨 must be a list with no more elements than 𝕩 has axes")
    kind = max(I8, integer_kind(0, product(x.shape, w.size)))
    result = new_array(kind, 0, NULL)
    put_integer(result.data, kind, 0, 0)
    for axis in range(w.size):
        if not is_array(element(w, axis)):
            raise Refusal("𝕨 must not mix arrays and atoms")
        indices, outer, length = cast(Array, item(w, axis)), result, x.shape[axis]
        result = new_framed(kind, outer.rank, outer.shape, indices.rank, indices.shape)
        for column in range(indices.size):
            poll()
            offset = position(element(indices, column), length)
            for row in range(outer.size):
                put_integer(
                    result.data, kind, row * indices.size + column, integer_at(outer, row) * length + offset
                )
    return result


@cfunc
def select(w: object, x: object) -> object:
    array = with_axis(x, "𝕩")
    if type(w) is not Array:
        return array_of(cell_at(lend(array), 1, position(peek(w), array.shape[0]), cell_size(array, 1)))
    indices = cast(Array, w)
    if is_nested(indices):
        return select_axes(indices, array)
    return select_cells(indices, array, 1)


@cfunc
def _select_short(w: Word, x: Word) -> Word:
    places: Annotated[Ints, SHORT] = BLANK
    count, length = list_size(w), length_in(x)
    if length > 0 and cast(Array, at(x)).rank <= 2 and not is_object(w):
        row: int = 0 if w == NOTHING else small_integer(w)
        if not 0 <= row < length:
            return UNSET
        if cast(Array, at(x)).rank == 2:
            return run_of(x, row * cast(Array, at(x)).shape[1], cast(Array, at(x)).shape[1], 1)
        unit = list_like(x, 1)
        copy_short(unit, 0, x, row, 1)
        cast(Array, at(unit)).rank = 0
        return unit
    if not 0 < count <= SHORT // 4 or kind_in(w) > I32 or length <= 0:
        return UNSET
    data, kind = cast(Array, at(w)).data, kind_in(w)
    for index in range(count):
        place = integer_in(data, kind, index)
        places[index] = place = place + (length if place < 0 else 0)
        if cast(u64, place) >= cast(u64, length):
            return UNSET
    return cells_at(x, places, count)


@final
@cclass
class _Selecting(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        rank = flat_rank(x)
        row: int = 0 if w == NOTHING else small_integer(w)
        if 1 <= rank <= 2 and 0 <= row < cast(Array, at(x)).shape[0]:
            result = (
                quick_run(x, row, 1, 0) if rank == 1 else quick_run(x, row * major_size(x), major_size(x), 1)
            )
            if result != UNSET:
                return passed_on(result, x, UNSET)
        return attempt(apply_primitive(self, w, x))


register("⊏", named("⊏", _Selecting(), first_cell, select), FUNCTION)
add_shortcut("⊏", _select_short)
