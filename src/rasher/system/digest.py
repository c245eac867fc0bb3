"""`•Hash`. Values that match hash alike, however they are stored.

a short or nested array    an element at a time
a long flat array          the bytes of its narrowest kind, in parts on all threads
"""

import os
from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final, nogil, pointer

from rasher.kernels.kinds import F64, HASH_LANES, I32
from rasher.primitives.arguments import integer
from rasher.runtime.c import BLANK, Bytes, Entry, Kernel, Word, Words, memcpy, memset, u64
from rasher.runtime.safepoint import poll
from rasher.runtime.table import family
from rasher.runtime.threads import Task, run_parts
from rasher.values.array import Array, element, is_array, new_list, peek
from rasher.values.comparison import hash_into, mix
from rasher.values.elements import narrowest
from rasher.values.function import Primitive, named
from rasher.values.storage import BOXED, element_bits
from rasher.values.words import at

# From this many elements, the kernel repays the search for the narrowest kind and the mixing of its lanes.
_LONG: Final[int] = 32
# Parts are of a fixed size, so that the number of threads does not change a hash.
_PART_BITS: Final[int] = 8 << 18

_stripes: pointer[Entry] = family("hash_stripes")
_SECRET: u64 = int.from_bytes(os.urandom(8), "little")


@final
@cclass
class _Parts(Task):
    kernel: Kernel
    seed: u64
    data: Bytes
    bits: int
    hashes: Words

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        states: Annotated[Words, HASH_LANES] = BLANK
        last: Annotated[Words, HASH_LANES] = BLANK
        data: Bytes = self.data + part * (_PART_BITS // 8)
        bits: int = min(_PART_BITS, self.bits - part * _PART_BITS)
        whole: int = bits // 64 & -HASH_LANES
        rest: int = bits - 64 * whole
        for lane in range(HASH_LANES):
            states[lane] = self.seed
        self.kernel(states, NULL, data, whole, 0)
        if rest:
            memset(last, 0, 8 * HASH_LANES)
            memcpy(last, data + 8 * whole, (rest + 7) // 8)
            last[rest // 64] &= (cast(u64, 1) << (rest & 63)) - 1
            self.kernel(states, NULL, last, HASH_LANES, 0)
        total: u64 = 0
        for lane in range(HASH_LANES):
            total += mix(mix(self.seed, lane), states[lane])
        self.hashes[part] = total
        return 0


@cfunc
def _hash_flat(state: u64, x: Array) -> u64:
    task: _Parts = _Parts.__new__(_Parts)
    task.kernel, task.seed = _stripes[x.kind == F64].run, mix(state, x.kind)
    task.data, task.bits = x.data, x.size * element_bits(x.kind)
    hashes = new_list(F64, (task.bits + _PART_BITS - 1) // _PART_BITS)
    task.hashes = cast(Words, hashes.data)
    run_parts(task, hashes.size)
    for part in range(hashes.size):
        state = mix(state, task.hashes[part])
    return state


@cfunc
def _hash_array(state: u64, x: Array) -> u64:
    poll()
    for axis in range(x.rank):
        state = mix(state, x.shape[axis] + 2)
    state = mix(state, x.rank)
    if x.size >= _LONG:
        x = narrowest(x)
        if x.kind != BOXED:
            return _hash_flat(state, x)
    for index in range(x.size):
        word: Word = element(x, index)
        state = _hash_array(state, cast(Array, at(word))) if is_array(word) else hash_into(state, word)
    return state


@cfunc
def _hash_from(seed: u64, x: object) -> object:
    state: u64 = _hash_array(seed, cast(Array, x)) if type(x) is Array else hash_into(seed, peek(x))
    result = new_list(I32, 2)
    cast(Words, result.data)[0] = mix(state, seed)
    return result


@cfunc
def _hash(x: object) -> object:
    return _hash_from(_SECRET, x)


@cfunc
def _seeded_hash(w: object, x: object) -> object:
    return _hash_from(mix(1, integer(peek(w), "𝕨")), x)


HASH = named("•Hash", Primitive(), _hash, _seeded_hash)
