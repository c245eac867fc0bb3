"""Random numbers. Draw n is a function of the seed and n (SplitMix64), so threads can share an array."""

import os
from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.kernels.kinds import BIT, F64, I8, I16, I32
from rasher.runtime.c import BLANK, Bytes, Floats, Ints, Word, Words, i8, i16, i32, memset, prefetch, u64
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.runtime.split import PART, THREADED
from rasher.runtime.threads import Task, run_parts
from rasher.values.array import MAX_RANK, Array, element, new_array, new_list, peek, take, wrap
from rasher.values.elements import sliced, to_array
from rasher.values.function import Primitive, invoke, named, primitive, refused, take_left
from rasher.values.namespace import make_namespace
from rasher.values.storage import data_bytes, element_bits, integer_kind, put_integer
from rasher.values.words import NOTHING, is_number, number, to_float

# The generator's constants, as signed numbers.
_STEP: Final[int] = 0x9E3779B97F4A7C15 - (1 << 64)
_FIRST_MULTIPLIER: Final[int] = 0xBF58476D1CE4E5B9 - (1 << 64)
_SECOND_MULTIPLIER: Final[int] = 0x94D049BB133111EB - (1 << 64)

_LARGEST: Final[int] = 1 << 53
# A sample smaller than this share of its range is drawn by rejecting repeats, and a larger one by shuffling.
_SPARSE: Final[int] = 8
# A shuffle fetches the place that it will swap with this many steps early.
_AHEAD: Final[int] = 64


@cfunc
@inline
@nogil
def _bits(state: u64, index: int) -> u64:
    bits: u64 = state + cast(u64, index) * cast(u64, _STEP)
    bits = (bits ^ (bits >> 30)) * cast(u64, _FIRST_MULTIPLIER)
    bits = (bits ^ (bits >> 27)) * cast(u64, _SECOND_MULTIPLIER)
    return bits ^ (bits >> 31)


@cfunc
@inline
@nogil
def _scaled(bits: u64, limit: u64) -> int:
    """A number below a limit of at most 2⋆32: the high word of the product."""
    return cast(int, ((bits >> 32) * limit + ((bits << 32 >> 32) * limit >> 32)) >> 32)


@cfunc
@inline
@nogil
def _below(bits: u64, limit: int) -> int:
    if limit >> 32 == 0:
        return _scaled(bits, limit)
    # The last, partial run of remainders would favour the low ones.
    while bits - bits % cast(u64, limit) > -cast(u64, limit):
        bits = _bits(bits, 1)
    return cast(int, bits % cast(u64, limit))


@cfunc
@inline
@nogil
def _drawn(bits: u64, limit: int) -> float:
    """What Range gives: a limit of 0 asks for a fraction."""
    if limit == 0:
        return cast(float, cast(int, bits >> 11)) * (1.0 / _LARGEST)
    return _below(bits, limit)


@final
@cclass
class _Stream:
    state: u64

    def __init__(self, state: u64) -> None:
        self.state = state

    def __reduce__(self) -> tuple[object, ...]:
        return _Stream, (self.state,)

    @cfunc
    @inline
    def reserve(self, count: int) -> u64:
        """The state for the next `count` draws, which the stream then skips."""
        state = self.state
        self.state += cast(u64, count) * cast(u64, _STEP)
        return state


@no_gc
@final
@cclass
class _Fill(Task):
    data: Bytes
    kind: int
    size: int
    limit: int
    state: u64

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        data, kind, limit, state = self.data, self.kind, self.limit, self.state
        start = part * PART
        end = min(self.size, start + PART)
        if kind == F64:
            for index in range(start, end):
                cast(Floats, data)[index] = _drawn(_bits(state, index), limit)
        elif limit & (limit - 1) == 0:
            # Under a power of two, one draw fills a word of elements.
            width = element_bits(kind)
            mask: u64 = ~cast(u64, 0) // ((cast(u64, 1) << width) - 1) * cast(u64, limit - 1)
            for index in range(start * width >> 6, (end * width + 63) >> 6):
                cast(Words, data)[index] = _bits(state, index) & mask
        elif kind == I8:
            for index in range(start, end):
                cast(pointer[i8], data)[index] = _scaled(_bits(state, index), limit)
        elif kind == I16:
            for index in range(start, end):
                cast(pointer[i16], data)[index] = _scaled(_bits(state, index), limit)
        else:
            for index in range(start, end):
                cast(pointer[i32], data)[index] = _scaled(_bits(state, index), limit)
        return 0


@cfunc
def _natural(word: Word, name: str) -> int:
    value = to_float(word)
    if not (is_number(word) and 0 <= value <= _LARGEST and value == cast(int, value)):
        raise Refusal(f"{name} must be a natural number, at most 2⋆53")
    return cast(int, value)


@cfunc
def _filled(stream: _Stream, rank: int, shape: Ints, limit: int) -> Array:
    result = new_array(integer_kind(0, limit - 1) if limit else F64, rank, shape)
    task: _Fill = _Fill.__new__(_Fill)
    task.data, task.kind, task.size, task.limit = result.data, result.kind, result.size, limit
    task.state = stream.reserve(result.size)
    if result.size <= PART:
        task.run(0, 0)
    else:
        run_parts(task, (result.size + PART - 1) // PART)
    return result


@cfunc
def _range(stream: _Stream, w: object, x: object) -> object:
    limit = _natural(peek(x), "𝕩")
    lengths: Annotated[Ints, MAX_RANK] = BLANK
    shape = to_array(w)
    if shape.rank > 1 or shape.size > MAX_RANK:
        raise Refusal(f"𝕨 must be a shape of at most {MAX_RANK} axes")
    for axis in range(shape.size):
        lengths[axis] = _natural(element(shape, axis), "each length in 𝕨")
    return _filled(stream, shape.size, lengths, limit)


@cfunc
def _permutation(stream: _Stream, limit: int) -> Array:
    """A shuffle from the inside out, whose early steps stay in the cache."""
    result = new_list(I32, limit)
    places = cast(pointer[i32], result.data)
    state = stream.reserve(limit)
    others: Annotated[Ints, _AHEAD] = BLANK
    for start in range(0, limit, _AHEAD):
        poll()
        for step in range(_AHEAD):
            others[step] = _scaled(_bits(state, start + step), start + step + 1)
            prefetch(places + others[step])
        for index in range(start, min(start + _AHEAD, limit)):
            other = others[index - start]
            places[index] = places[other]
            places[other] = index
    return result


@cfunc
def _shuffled(stream: _Stream, count: int, limit: int) -> Array:
    """The first steps of a Fisher-Yates shuffle."""
    result = new_list(I32, limit)
    places = cast(pointer[i32], result.data)
    for index in range(limit):
        places[index] = index
    state = stream.reserve(count)
    for index in range(count):
        if index & (PART - 1) == 0:
            poll()
        if limit > THREADED and index + _AHEAD < count:
            prefetch(places + index + _AHEAD + _scaled(_bits(state, index + _AHEAD), limit - index - _AHEAD))
        other = index + _scaled(_bits(state, index), limit - index)
        places[index], places[other] = places[other], places[index]
    return sliced(result, 0, 1, address(count), 0, NULL)


@cfunc
def _distinct(stream: _Stream, count: int, limit: int) -> Array:
    """Draw until `count` numbers differ. They are random, so each serves as its own hash."""
    result = new_list(integer_kind(0, limit - 1), count)
    room: int = 4
    while room < 2 * count:
        room *= 2
    table = new_list(F64, room)
    seen = cast(Ints, table.data)
    memset(seen, 255, 8 * room)
    done: int = 0
    while done < count:
        poll()
        value = _below(_bits(stream.reserve(1), 0), limit)
        slot = value & (room - 1)
        while seen[slot] >= 0 and seen[slot] != value:
            slot = (slot + 1) & (room - 1)
        if seen[slot] < 0:
            seen[slot] = value
            put_integer(result.data, result.kind, done, value)
            done += 1
    return result


@cfunc
def _deal(stream: _Stream, w: object, x: object) -> Array:
    limit = _natural(peek(x), "𝕩")
    count = limit if w is None else _natural(peek(w), "𝕨")
    if count > limit:
        raise Refusal("𝕨 must be at most 𝕩")
    if count * _SPARSE <= limit or limit >> 31:
        return _distinct(stream, count, limit)
    return _permutation(stream, limit) if count == limit else _shuffled(stream, count, limit)


@cfunc
def _subset(stream: _Stream, w: object, x: object) -> object:
    limit = _natural(peek(x), "𝕩")
    if w is None:
        return invoke(primitive("/"), None, _filled(stream, 1, address(limit), 2))
    count = _natural(peek(w), "𝕨")
    if count * _SPARSE * _SPARSE <= limit or count > limit:
        return invoke(primitive("∧"), None, _deal(stream, w, x))
    # Floyd's algorithm, on a mask.
    chosen = new_list(BIT, limit)
    marks = chosen.data
    memset(marks, 0, data_bytes(BIT, limit))
    state = stream.reserve(count)
    for index in range(count):
        poll()
        last = limit - count + index
        place = _below(_bits(state, index), last + 1)
        place = last if marks[place >> 3] >> (place & 7) & 1 else place
        marks[place >> 3] |= 1 << (place & 7)
    return invoke(primitive("/"), None, chosen)


_NAMES = ["Range", "Deal", "Subset"]
_RANGE: Final[int] = 0
_DEAL: Final[int] = 1
_SUBSET: Final[int] = 2


@final
@cclass
class _Draw(Primitive):
    stream: _Stream
    way: int

    def __init__(self, stream: _Stream, way: int) -> None:
        self.stream, self.way = stream, way
        named(f"(rand).{_NAMES[way]}", self, NULL, NULL)

    def __reduce__(self) -> tuple[object, ...]:
        return _Draw, (self.stream, self.way)

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if self.way == _RANGE and w == NOTHING and is_number(x):
            limit = to_float(x)
            if 0 <= limit <= _LARGEST and limit == cast(int, limit):
                return number(_drawn(_bits(self.stream.reserve(1), 0), cast(int, limit)))
        left, right = take_left(w, x), take(x)
        try:
            if self.way == _RANGE:
                return wrap(_range(self.stream, left, right))
            if self.way == _DEAL:
                return wrap(_deal(self.stream, left, right))
            return wrap(_subset(self.stream, left, right))
        except Refusal as refusal:
            raise refused(self.name, refusal.message, left, right) from None


@cfunc
def _generator(seed: u64) -> object:
    stream = _Stream(_bits(seed, 1))
    return make_namespace({name.lower(): _Draw(stream, way) for way, name in enumerate(_NAMES)})


@cfunc
def _make_rand(x: object) -> object:
    if not is_number(peek(x)):
        raise Refusal("the seed must be a number")
    return _generator(number(to_float(peek(x)) + 0.0))


MAKE_RAND = named("•MakeRand", Primitive(), _make_rand, NULL)
RAND = _generator(int.from_bytes(os.urandom(8), "little"))
