"""Find. A flat pattern is compared at every position of the elements at once, and the result is cropped."""

from typing import Annotated, Final

from cython import cast, cfunc, pointer

from rasher.kernels.kinds import BIT, I8
from rasher.primitives.arguments import AXES
from rasher.primitives.jobs import scratch
from rasher.primitives.strided import strides_of
from rasher.primitives.take import take_axes
from rasher.runtime.c import BLANK, Bytes, Entry, Ints
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.runtime.split import run_kernel
from rasher.runtime.table import family
from rasher.values.array import Array, cell_size, element, new_array, new_like, new_list, product
from rasher.values.comparison import runs_match
from rasher.values.elements import converted, to_array
from rasher.values.storage import BOXED, common_kind, element_bits, put_integer, put_word

# Each position can take the whole of a long pattern, so Ctrl-C is looked for after so many comparisons.
_LONG_PATTERN: Final[int] = 1 << 10
_COMPARISONS: Final[int] = 1 << 28

_patterns: pointer[Entry] = family("pattern")


@cfunc
def _find_flat(w: Array, x: Array, shape: Ints, strides: Ints) -> Array:
    room = scratch(16 * w.size, -1)
    pairs = cast(Ints, room.data)
    offset: int = 0
    for index in range(w.size):
        offset, rest = 0, index
        for back in range(1, w.rank):
            offset += rest % w.shape[w.rank - back] * strides[x.rank - back]
            rest //= w.shape[w.rank - back]
        offset += rest * strides[x.rank - w.rank] if w.rank else 0
        pairs[2 * index] = offset
        put_word(cast(Bytes, pairs + 2 * index + 1), w.kind, 0, element(w, index))
    result = new_list(BIT, x.size - offset) if x.rank == 1 else new_like(BIT, x)
    bits = element_bits(x.kind)
    count = x.size - offset
    step: int = count if w.size < _LONG_PATTERN else max(64, _COMPARISONS // w.size & -64)
    start: int = 0
    while start < count:
        out, data = result.data + start // 8, x.data + start * bits // 8
        run_kernel(_patterns[x.kind].run, out, 1, pairs, 0, data, bits, min(step, count - start), w.size)
        start += step + poll()
    return result if x.rank == 1 else take_axes(result, shape, x.rank)


@cfunc
def _found_at(w: Array, w_start: int, x: Array, x_start: int, strides: Ints, axis: int) -> bool:
    if axis >= w.rank - 1:
        return runs_match(w, w_start, x, x_start, cell_size(w, axis))
    size = cell_size(w, axis + 1)
    for index in range(w.shape[axis]):
        if not _found_at(w, w_start + index * size, x, x_start + index * strides[axis], strides, axis + 1):
            return False
    return True


@cfunc
def find(w: object, x: object) -> object:
    shape: Annotated[Ints, AXES] = BLANK
    strides: Annotated[Ints, AXES] = BLANK
    pattern, array = to_array(w), to_array(x)
    frame = array.rank - pattern.rank
    if frame < 0:
        raise Refusal("the rank of 𝕨 must not be higher than that of 𝕩")
    strides_of(array.shape, array.rank, strides)
    for axis in range(array.rank):
        shape[axis] = (
            array.shape[axis] if axis < frame else max(0, array.shape[axis] + 1 - pattern.shape[axis - frame])
        )
    kind = common_kind(pattern.kind, array.kind)
    if kind != BOXED and pattern.size and product(shape, array.rank):
        kind = max(I8, kind)
        return _find_flat(converted(pattern, kind), converted(array, kind), shape, strides)
    result = new_array(BIT, array.rank, shape)
    for index in range(result.size):
        poll()
        start: int = 0
        rest = index
        for axis in range(array.rank - 1, 0, -1):
            start += rest % shape[axis] * strides[axis]
            rest //= shape[axis]
        start += rest * strides[0] if array.rank else 0
        put_integer(
            result.data,
            BIT,
            index,
            not pattern.size or _found_at(pattern, 0, array, start, strides + frame, 0),
        )
    return result
