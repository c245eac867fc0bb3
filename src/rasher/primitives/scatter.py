"""Puts new elements in a flat list, at indices or under a mask: the commonest uses of Under."""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.fusion.attempts import MAXIMUM, Operation, operation
from rasher.fusion.mapping import map_flat
from rasher.kernels.kinds import BIT, C8, F64, I8, I32
from rasher.primitives.jobs import (
    BLOCK,
    Job,
    as_bits,
    bounds_of,
    integers_from,
    is_interrupted,
    run_in_steps,
    run_job,
)
from rasher.primitives.replicate import ones_before_parts, ones_in
from rasher.primitives.reshape import ravel
from rasher.primitives.short import SHORT, kind_in, list_size
from rasher.runtime.bits import find_bit
from rasher.runtime.c import (
    BLANK,
    Bytes,
    Entry,
    Ints,
    Unsigned,
    Word,
    Words,
    i8,
    i32,
    likely,
    prefetch,
    u8,
    u16,
    u32,
    u64,
)
from rasher.runtime.split import PART
from rasher.runtime.table import family
from rasher.values.array import Array, is_array, new_like, put, same_shape, take
from rasher.values.elements import converted, copied, place_of
from rasher.values.function import invoke, primitive
from rasher.values.storage import (
    BOXED,
    common_kind,
    data_bytes,
    integer_in,
    kind_of,
    put_integer,
    put_word,
    width_shift,
)
from rasher.values.words import at, lend, to_float

# How many elements ahead a target is fetched.
_AHEAD: Final[int] = 48
# A target of no more elements than this needs none of that.
_CACHED: Final[int] = 1 << 18
# In a target of no more bytes than this, threads would take lines of the cache from each other.
_CONTESTED: Final[int] = 1 << 19

_blends: pointer[Entry] = family("blend")


@cfunc
@inline
@nogil
def _put_each(
    target: pointer[Unsigned],
    places: pointer[i32],
    values: pointer[Unsigned],
    step: int,
    count: int,
    length: int,
) -> None:
    place: int
    if length > _CACHED:
        for index in range(count):
            prefetch(target + places[min(index + _AHEAD, count - 1)])
            target[places[index] + (length & (places[index] >> 31))] = values[index & -step]
        return
    if step == 0:
        value: Unsigned = values[0]
        for index in range(count):
            place = places[index]
            target[place if likely(place >= 0) else place + length] = value
        return
    for index in range(count):
        place = places[index]
        target[place + (length & (place >> 63))] = values[index]


@cfunc
@inline
@nogil
def _put_bits(target: Words, places: pointer[i32], count: int, length: int, value: bool) -> None:
    for index in range(count):
        place: int = places[index] if likely(places[index] >= 0) else places[index] + length
        if value:
            target[place >> 6] |= cast(u64, 1) << (place & 63)
        else:
            target[place >> 6] &= ~(cast(u64, 1) << (place & 63))


@no_gc
@final
@cclass
class _Scattering(Job):
    target: Array
    indices: Array
    values: Bytes
    # Zero if one value serves all.
    each: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        buffer: Annotated[pointer[i32], BLOCK] = BLANK
        data, kind, each = self.target.data, self.target.kind, self.each
        length: int = self.target.size
        for done in range(start, start + count, BLOCK):
            size = min(BLOCK, start + count - done)
            given, values = (
                integers_from(self.indices, done, size, buffer),
                place_of(self.values, kind, done * each),
            )
            if is_interrupted():
                return -1
            if kind == BIT and not each:
                _put_bits(cast(Words, data), given, size, length, values[0] & 1 != 0)
            elif kind == BIT:
                for index in range(size):
                    put_integer(
                        data,
                        BIT,
                        given[index] + (length & (given[index] >> 31)),
                        integer_in(values, BIT, index),
                    )
            elif width_shift(kind) == 0:
                _put_each(cast(pointer[u8], data), given, cast(pointer[u8], values), each, size, length)
            elif width_shift(kind) == 1:
                _put_each(cast(pointer[u16], data), given, cast(pointer[u16], values), each, size, length)
            elif width_shift(kind) == 2:
                _put_each(cast(pointer[u32], data), given, cast(pointer[u32], values), each, size, length)
            else:
                _put_each(cast(pointer[u64], data), given, cast(pointer[u64], values), each, size, length)
        return 0


@cfunc
def scatter(target: Array, indices: Array, values: Bytes, each: bool) -> int:
    """The indices are integers in bounds, and the values of the target's kind. Of repeats, any may win."""
    job: _Scattering = _Scattering.__new__(_Scattering)
    job.target, job.indices, job.values, job.each = target, indices, values, each
    # Bits share bytes, so they must be written in one range.
    alone: bool = target.kind == BIT or data_bytes(target.kind, target.size) <= _CONTESTED
    return run_job(job, indices.size, 0 if alone else 2, 64)


@cfunc
@nogil
def scatter_short(target: Array, places: pointer[i8], values: Bytes, count: int) -> int:
    """As `scatter`, for a few values."""
    data, kind, length = target.data, target.kind, target.size
    for index in range(count):
        place: int = places[index] + (length if places[index] < 0 else 0)
        if kind == I8 or kind == C8:
            data[place] = values[index]
        elif kind == F64:
            cast(Words, data)[place] = cast(Words, values)[index]
        else:
            put_integer(data, kind, place, integer_in(values, kind, index))
    return 0


@cfunc
@nogil
def scatter_atom(x: Word, w: Word, atom: Word) -> bool:
    """`atom¨⌾(w⊸⊏)x` in place, for a short list `w` and a writable flat list `x`; else False."""
    length, count = list_size(x), list_size(w)
    if length < 0 or not 0 <= count <= SHORT or kind_in(w) > I32 or kind_in(x) == BOXED:
        return False
    if common_kind(kind_in(x), kind_of(atom)) != kind_in(x):
        return False
    indices = cast(Array, at(w)).data
    for position in range(count):
        if not -length <= integer_in(indices, kind_in(w), position) < length:
            return False
    for position in range(count):
        index = integer_in(indices, kind_in(w), position)
        put(cast(Array, at(x)), index + length if index < 0 else index, atom)
    return True


@no_gc
@final
@cclass
class _Blending(Job):
    out: Array
    x: Array
    mask: Array
    values: Bytes
    # The ones before each part, or NULL if one value serves all.
    starts: Ints

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        sources: Annotated[pointer[Bytes], 2] = BLANK
        kind: int = self.out.kind
        sources[0] = self.mask.data + start // 8
        sources[1] = place_of(self.values, kind, 0 if self.starts == NULL else self.starts[start // PART])
        out, x = place_of(self.out.data, kind, start), place_of(self.x.data, kind, start)
        return _blends[kind].run(out, sources, x, count, self.starts != NULL)


@cfunc
def _blended(x: Array, mask: Array, values: Bytes, each: bool, in_place: bool) -> Array:
    job: _Blending = _Blending.__new__(_Blending)
    job.out, job.x, job.mask, job.values = x if in_place else new_like(x.kind, x), x, mask, values
    if each:
        starts = ones_before_parts(mask)
        job.starts = cast(Ints, starts.data)
    run_in_steps(job, x.size, PART)
    return job.out


@cfunc
def _are_distinct(indices: Array) -> bool:
    marks = cast(Array, invoke(primitive("∊"), None, ravel(indices)))
    return find_bit(marks.data, 0, marks.size, False) == marks.size


@cfunc
def assigned(x: Array, masks: bool, w: Array, value: Word, in_place: bool) -> Array | None:
    """`value⌾(w⊸/)x` or `value⌾(w⊸⊏)x`; an atom stands for `value¨`. None for any case that is unusual."""
    atom: Word = 0
    each = is_array(value)
    kind = common_kind(x.kind, cast(Array, at(value)).kind if each else kind_of(value))
    if kind >= BOXED or x.rank != 1 or x.size >> 31 or w.size == 0 or w.kind > (BIT if masks else I32):
        return None
    if masks:
        if w.rank != 1 or w.size != x.size:
            return None
        if each and (
            cast(Array, at(value)).rank != 1 or cast(Array, at(value)).size != ones_in(w.data, w.size)
        ):
            return None
        if kind == BIT and not each:
            op: Operation = MAXIMUM if to_float(value) != 0 else _GREATER
            return cast(Array, take(map_flat(op, lend(x), lend(w), False)))
    else:
        bounds = bounds_of(w, w.size)
        if bounds.low < -x.size or bounds.high >= x.size:
            return None
        if each and not (
            same_shape(w, cast(Array, at(value)))
            and (bounds.low >= 0 or bounds.high < 0)
            and _are_distinct(w)
        ):
            return None
    stored: int = max(I8, kind) if masks else kind
    values: Array | None = converted(cast(Array, at(value)), stored) if each else None
    if not each:
        put_word(cast(Bytes, address(atom)), stored, 0, value)
    source: Bytes = cast(Bytes, address(atom)) if values is None else values.data
    if stored != x.kind or not (in_place or masks):
        x, in_place = copied(x, stored), True
    if not masks:
        scatter(x, w, source, each)
        return x
    x = _blended(x, w, source, each, in_place)
    return x if stored == kind else as_bits(x)


_GREATER: Operation = operation("greater")
