"""Gives each cell an integer key for `keytable`: its own bits if they fit, and otherwise a hash."""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc, nogil

from rasher.kernels.kinds import BIT, C8, F64, FLAT_KINDS, I8, I16, I32
from rasher.primitives.flatsort import to_keys
from rasher.primitives.jobs import Job, rows_as_bytes, run_job
from rasher.primitives.select import permuted_cells
from rasher.runtime.bits import low_mask, read_bits
from rasher.runtime.c import BLANK, Ints, Word, Words, fabs, memcpy, memset, prefetch, u64
from rasher.runtime.safepoint import poll
from rasher.runtime.split import run_kernel
from rasher.values.array import VIEW, Array, element, is_array, new_header, new_like, new_list, set_shape
from rasher.values.comparison import hash_object, mix
from rasher.values.storage import BOXED, data_bytes, element_bits, integer_in, put_integer
from rasher.values.words import at, is_character, is_object, keep, lend, to_code, to_float

_MULTIPLIER: Final[int] = 0x2545F4914F6CDD1D
_CHARACTER: Final[int] = 1 << 40


@cfunc
@inline
@nogil
def _fold_in(state: u64, value: u64) -> u64:
    return (((state << 26) | (state >> 38)) ^ value) * cast(u64, _MULTIPLIER)


@cfunc
@inline
def _atom_key(word: Word) -> u64:
    """An integer or character stands for what `_hash_run` reads from a flat array."""
    if is_character(word):
        return to_code(word) + _CHARACTER
    if fabs(to_float(word)) <= 2.0**31 and to_float(word) == cast(int, to_float(word)):
        return cast(int, to_float(word))
    return mix(0, word)


@cfunc
def _hash_run(state: u64, x: Array, start: int, count: int) -> u64:
    """Cells that match hash alike, however they are stored."""
    kind: int = x.kind
    if kind == C8:
        for index in range(start, start + count):
            state = _fold_in(state, x.data[index] + _CHARACTER)
    elif kind != BOXED and kind != F64:
        offset: int = _CHARACTER if kind > F64 else 0
        for index in range(start, start + count):
            state = _fold_in(state, integer_in(x.data, kind, index) + offset)
    else:
        poll()
        for index in range(start, start + count):
            word = element(x, index)
            if is_array(word):
                inner = cast(Array, at(word))
                state = _hash_run(_fold_in(state, ~(inner.size * 256 + inner.rank)), inner, 0, inner.size)
            else:
                state = hash_object(state, word) if is_object(word) else _fold_in(state, _atom_key(word))
    return state


@cfunc
def hashed_cells(x: Array, count: int, size: int) -> Array:
    keys = new_list(F64, count)
    for index in range(count):
        if x.kind == BOXED and index + 8 < count:
            prefetch(at(cast(Words, x.data)[(index + 8) * size]))
        cast(Words, keys.data)[index] = _hash_run(1, x, index * size + poll(), size)
    return keys


@no_gc
@final
@cclass
class _Packing(Job):
    x: Array
    keys: Array
    bits: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        bits, data, out = self.bits, self.x.data, self.keys.data
        # Whole words can be read at any byte before this bit.
        safe: int = 8 * (data_bytes(self.x.kind, self.x.size) - 8) if bits & 7 == 0 else -1
        for index in range(start, start + count):
            key: u64 = 0
            for place in range(index * bits, (index + 1) * bits, 64):
                length = min(64, (index + 1) * bits - place)
                word: u64 = 0
                if place <= safe:
                    word = cast(Words, data + (place >> 3))[0] & low_mask(length)
                elif self.x.kind == BIT:
                    word = read_bits(data, place, length)
                else:
                    memcpy(address(word), data + (place >> 3), length >> 3)
                key = word if bits <= 64 else mix(key, word)
            cast(Words, out)[index] = key
        return 0


@cfunc
def float_keys(x: Array) -> Array:
    """Bits that are equal where the floats are, except that NaNs are equal too."""
    plain: Annotated[Ints, 4] = BLANK
    memset(plain, 0, 32)
    keys = new_like(F64, x)
    run_kernel(to_keys[FLAT_KINDS + F64].run, keys.data, 64, plain, 0, x.data, 64, x.size, 0)
    return keys


@cfunc
def _bit_keys(x: Array, count: int, size: int) -> Array:
    if size <= 8:
        return rows_as_bytes(x, count, size)
    keys = new_list(I16 if size <= 16 else I32 if size <= 32 else F64, count)
    for index in range(count):
        bits = read_bits(x.data, index * size + poll(), size)
        if keys.kind == F64:
            cast(Words, keys.data)[index] = bits | cast(u64, ord(" ")) << 56
        else:
            put_integer(keys.data, keys.kind, index, bits)
    return keys


@cfunc
def exact_keys(x: Array, count: int, size: int) -> Array | None:
    """An ordinary list whose elements match just where flat cells do, if they are short enough for one."""
    places: Annotated[Ints, 8] = BLANK
    shape: Annotated[Ints, 2] = BLANK
    bits = size * element_bits(x.kind)
    if x.kind == BIT:
        return _bit_keys(x, count, size) if size <= 56 else None
    if bits > 56:
        return None
    kind: int = I8 if bits == 8 else I16 if bits == 16 else I32 if bits <= 32 else F64
    shape[0], shape[1] = count, bits // 8
    keys = new_header(C8, 2, count * shape[1], 0)
    set_shape(keys, 2, shape, 0, NULL)
    keys.data, keys.storage, keys.owner = x.data, VIEW, keep(x.owner if x.storage == VIEW else lend(x))
    if bits != element_bits(kind):
        # A float whose highest byte is a space is an ordinary number.
        shape[1] = element_bits(kind) // 8
        for index in range(shape[1]):
            places[index] = index if index < bits // 8 else -1
        keys = cast(Array, permuted_cells(places, shape[1], keys, 1, 1, shape + 1))
    keys.kind, keys.rank, keys.size, keys.shape = kind, 1, count, address(keys.size)
    return keys


@cfunc
def packed_cells(x: Array, count: int, size: int) -> Array:
    """The keys of flat cells, which are exact up to 64 bits. They depend on the kind."""
    job: _Packing = _Packing.__new__(_Packing)
    job.x, job.bits = float_keys(x) if x.kind == F64 else x, size * element_bits(x.kind)
    job.keys = new_list(F64, count)
    run_job(job, count, 2 + job.bits // 32, 1)
    return job.keys
