"""Frees an object whose last reference is gone. The build has all compiled modules call this, not Python.

That makes the commonest case, a flat array, one direct call in place of two indirect ones.
"""

from cython import cast, cfunc, exceptval

from rasher.runtime.c import Address, Header, Raw, Ref, TypeSlots, Word, likely
from rasher.runtime.memory import release
from rasher.values.array import Array
from rasher.values.storage import BOXED
from rasher.values.words import drop


@cfunc
@exceptval(check=False)
def destroy(raw: Raw) -> None:
    kind = cast(Ref[Header], raw).ob_type
    if likely(kind == cast(Address, Array) and cast(Array, raw).kind != BOXED):
        owner: Word = cast(Array, raw).owner
        release(raw, cast(Array, raw).block)
        drop(owner)
    else:
        cast(Ref[TypeSlots], kind).tp_dealloc(raw)
