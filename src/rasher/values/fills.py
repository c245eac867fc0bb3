"""Fill elements. An array keeps any value of the right structure, which is made blank only when needed."""

from cython import cast, cfunc

from rasher.kernels.kinds import BIT, C8, F64
from rasher.runtime.c import Word
from rasher.runtime.safepoint import poll
from rasher.values.array import (
    Array,
    element,
    fill_of,
    is_array,
    new_like,
    put,
    same_shape,
    set_fill,
    unwrap,
    wrap,
)
from rasher.values.elements import spread
from rasher.values.storage import BOXED
from rasher.values.words import SPACE, UNSET, ZERO, at, is_character, is_number


@cfunc
def blank(model: Word) -> object:
    """A value with each number 0 and each character a space; None if it holds anything else."""
    if not is_array(model):
        return unwrap(ZERO) if is_number(model) else unwrap(SPACE) if is_character(model) else None
    x = cast(Array, at(model))
    if x.kind != BOXED:
        result = new_like(BIT if x.kind <= F64 else C8, x)
        spread(result, 0, x.size, fill_of(x))
        return result
    poll()
    result = new_like(BOXED, x)
    for index in range(x.size):
        value = blank(element(x, index))
        if value is None:
            return None
        put(result, index, wrap(value))
    set_fill(result, fill_of(x))
    return result


@cfunc
def fill_value(x: Array) -> object:
    """The element that pads an array. As in CBQN, it is 0 if the array has no fill."""
    value = blank(fill_of(x))
    return unwrap(ZERO) if value is None else value


@cfunc
def same_fill(first: Word, second: Word) -> bool:
    """Whether two values are alike once blank."""
    if first == second:
        return True
    if not (is_array(first) and is_array(second)):
        return (is_number(first) and is_number(second)) or (is_character(first) and is_character(second))
    a, b = cast(Array, at(first)), cast(Array, at(second))
    if not same_shape(a, b):
        return False
    if a.kind != BOXED and b.kind != BOXED:
        return a.size == 0 or fill_of(a) == fill_of(b)
    poll()
    for index in range(a.size):
        if not same_fill(element(a, index), element(b, index)):
            return False
    return True


@cfunc
def shared_fill(first: Word, second: Word) -> Word:
    return first if first != UNSET and same_fill(first, second) else UNSET
