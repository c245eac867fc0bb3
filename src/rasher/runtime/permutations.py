"""Plans for the kernels that rearrange each of many short rows alike, a group of rows at a time."""

from typing import Annotated

from cython import NULL, cast, cfunc, nogil, pointer

from rasher.runtime.c import Ints, Kernel, Ref, Struct, Word, i8, memset, u32
from rasher.runtime.table import family

permute_bytes: Kernel = family("permute_bytes")[0].run
permute_bits: Kernel = family("permute_bits")[0].run
_GROUP_BYTES: int = permute_bytes(NULL, NULL, NULL, 0, 0)


class Permutation(Struct):
    """As the kernels read it."""

    # The bytes in a group.
    into: int
    out_of: int
    padding: Word
    # For bits: those in a row. The order is then that of one row.
    count: int
    step: int
    order: Annotated[pointer[i8], 64]


@cfunc
@nogil
def _reach(places: Ints, count: int) -> int:
    reach: int = 1
    for index in range(count):
        reach = max(reach, places[index] + 1)
    return reach


@cfunc
@nogil
def plan_permutation(plan: Ref[Permutation], places: Ints, count: int, step: int, size: int) -> int:
    """Plan for rows `step` elements apart that each give those at `places`, or padding where one is ¯1.

    An element takes `size` bytes. Gives the rows in a group, which may be none.
    """
    room, reach = _GROUP_BYTES, _reach(places, count)
    if max(reach, count) * size > room:
        return 0
    rows = min(room // (count * size), (room // size - reach) // max(1, step) + 1)
    plan.into, plan.out_of = rows * count * size, rows * step * size
    memset(plan.order, 255, 64)
    position: int = 0
    for row in range(rows):
        for index in range(count):
            for byte in range(size if places[index] >= 0 else 0):
                plan.order[position + byte] = (row * step + places[index]) * size + byte
            position += size
    return rows


@cfunc
@nogil
def plan_bit_permutation(plan: Ref[Permutation], places: Ints, count: int, step: int) -> int:
    """As `plan_permutation`, for rows of bits. Eight of them make whole bytes, so a group has eights."""
    reach = _reach(places, count)
    if count > _GROUP_BYTES or reach > 127 or 7 * step + reach > 8 * _GROUP_BYTES:
        return 0
    eights: int = cast(u32, _GROUP_BYTES) // cast(u32, count)
    if (8 * eights - 1) * step + reach > 8 * _GROUP_BYTES:
        eights = (8 * _GROUP_BYTES - reach + step) // (8 * step)
    plan.into, plan.out_of, plan.count, plan.step = eights * count, eights * step, count, step
    for index in range(count):
        plan.order[index] = places[index]
    return 8 * eights
