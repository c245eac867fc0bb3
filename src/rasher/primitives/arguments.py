"""Checks that primitives share. Each raises Refusal with what the argument must be."""

from typing import Final

from cython import cast, cfunc, inline

from rasher.runtime.c import Ints, Word, fabs, likely
from rasher.runtime.errors import Refusal
from rasher.values.array import MAX_RANK, Array, element, is_array, peek
from rasher.values.storage import BOXED
from rasher.values.words import is_number, to_float

# Room for one number for each axis.
AXES: Final[int] = MAX_RANK + 1


@cfunc
def not_integer(word: Word, what: str) -> Exception:
    whole: bool = is_number(word) and 2.0**62 <= fabs(to_float(word)) < float("inf")
    return Refusal(f"{what} is too large" if whole else f"{what} must be an integer")


@cfunc
@inline
def integer(word: Word, what: str) -> int:
    if likely(
        is_number(word) and fabs(to_float(word)) < 2.0**62 and to_float(word) == cast(int, to_float(word))
    ):
        return cast(int, to_float(word))
    raise not_integer(word, what)


@cfunc
def natural(word: Word, what: str) -> int:
    value = integer(word, what)
    if value < 0:
        raise Refusal(f"{what} must not be negative")
    return value


@cfunc
def out_of_bounds(index: int, length: int) -> Exception:
    return Refusal(f"index {index} is out of bounds for length {length}".replace("-", "¯"))


@cfunc
@inline
def position(word: Word, length: int) -> int:
    """An index, which counts from the end if it is negative."""
    index: int = integer(word, "an index")
    if likely(-length <= index < length):
        return index + length if index < 0 else index
    raise out_of_bounds(index, length)


@cfunc
def axis_numbers(w: object, numbers: Ints) -> int:
    """Read a number, or a unit or list of them, one for each axis. Gives how many there are."""
    if type(w) is not Array:
        numbers[0] = integer(peek(w), "𝕨")
        return 1
    array = cast(Array, w)
    if array.rank > 1:
        raise Refusal("𝕨 must have rank 0 or 1")
    if array.size > MAX_RANK:
        raise Refusal(f"𝕨 must not have more than {MAX_RANK} elements")
    for index in range(array.size):
        numbers[index] = integer(element(array, index), "each element of 𝕨")
    return array.size


@cfunc
def misfit(name: str, need: str) -> Exception:
    return Refusal(f"{name} {need}")


@cfunc
@inline
def with_axis(value: object, name: str) -> Array:
    if likely(type(value) is Array and cast(Array, value).rank > 0):
        return cast(Array, value)
    raise misfit(name, "must have rank 1 or more")


@cfunc
@inline
def as_list(value: object, name: str) -> Array:
    if likely(type(value) is Array and cast(Array, value).rank == 1):
        return cast(Array, value)
    raise misfit(name, "must be a list")


@cfunc
@inline
def as_array(value: object, name: str) -> Array:
    if likely(type(value) is Array):
        return cast(Array, value)
    raise misfit(name, "must be an array")


@cfunc
def is_nested(x: Array) -> bool:
    if x.kind == BOXED:
        for index in range(x.size):
            if is_array(element(x, index)):
                return True
    return False
