"""Whether a function may be called more or less often than the program asks."""

from cython import cast, cfunc

from rasher.runtime.c import Word
from rasher.runtime.errors import BQNError
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, element, is_array
from rasher.values.function import constant_of, is_plain, is_train, modifier_of, parts_of
from rasher.values.storage import BOXED
from rasher.values.words import UNSET, at


@cfunc
def is_pure(f: Word) -> bool:
    """Whether calling `f` runs only primitives.

    Unlike `is_plain`, which reads a flag, this also visits the choices of `◶`, and accepts any constant.
    """
    if is_plain(f) or constant_of(f) != UNSET:
        return True
    if not (is_train(f) or modifier_of(f)):
        return False
    poll()
    parts = parts_of(f)
    if modifier_of(f) == ord("◶") and is_array(parts[2]) and cast(Array, at(parts[2])).kind == BOXED:
        for index in range(cast(Array, at(parts[2])).size):
            if not is_pure(element(cast(Array, at(parts[2])), index)):
                return False
    return is_pure(parts[0]) and is_pure(parts[1]) and is_pure(parts[2])


@cfunc
def is_resource_error(error: BQNError) -> bool:
    """Whether an error depends on more than a call's arguments, so that ignoring it could change a result."""
    return error.message in ("Out of memory", "Stack overflow")
