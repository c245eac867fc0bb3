"""The hooks by which `rasher.offload` sees calls. With no GPU, each is one test of `offloading`.

An array that `rasher.offload` owns is deferred, whatever its size, and has a mark as its fill. Unlike
other deferred arrays it may stay so in any variable. A call that is not taken gets its arguments resolved.
"""

import os
import sys
from typing import Any, Final

from cython import cast, ccall, cfunc, inline, nogil

from rasher.kernels.kinds import F64
from rasher.runtime import host
from rasher.runtime.c import Word, unlikely
from rasher.values.array import (
    MAX_RANK,
    Array,
    element,
    is_array,
    is_deferred,
    resolve,
    resolve_or_drop,
    unwrap,
    wrap,
)
from rasher.values.storage import DEFERRED, data_bytes
from rasher.values.words import MARKERS, NOTHING, UNSET, at, drop, is_number, is_object, to_float

# The marks. A `•gpu` tensor keeps its own once it is resolved.
HELD: Final[int] = MARKERS + 101
TENSOR: Final[int] = MARKERS + 102

# With fewer bytes than this, deciding where to run a call would take a tenth of the CPU's time for it.
_WORTH_DECIDING: Final[int] = 1 << 23

offloading: bool = False
_least: int = 0


@ccall
def configure(tensors: bool = False) -> None:
    """Read the environment. `tensors` says that some may exist, even with no GPU."""
    global offloading, _least
    mode = os.environ.get("RASHER_GPU") or "auto"
    possible = mode != "auto" or bool(os.environ.get("RASHER_GPU_BACKEND")) or host.may_have_gpu()
    offloading = offloading or tensors or (possible and mode != "off")
    _least = sys.maxsize if mode == "off" or not possible else 1 if mode == "force" else _WORTH_DECIDING


configure()


@cfunc
@inline
@nogil
def is_held(word: Word) -> bool:
    return is_deferred(word) and cast(Array, at(word)).fill != UNSET


@cfunc
def bring_home(w: Word, x: Word) -> int:
    """Resolve what is held, for code that knows only the CPU's deferred arrays."""
    if is_held(w):
        resolve(w)
    if is_held(x):
        resolve(x)
    return 0


@cfunc
def as_it_is(word: Word) -> object:
    """As `unwrap`, but an array stays deferred, and no value is None."""
    if word == NOTHING or word == UNSET:
        return None
    return cast(object, at(word)) if is_object(word) else unwrap(word)


@cfunc
@inline
def _is_wanted(word: Word) -> bool:
    if not is_array(word):
        return False
    kind: int = cast(Array, at(word)).kind
    if kind == DEFERRED:
        return cast(Array, at(word)).fill != UNSET or cast(Array, at(word)).size * 4 >= _least
    if kind > F64:
        return False
    return cast(Array, at(word)).fill == TENSOR or data_bytes(kind, cast(Array, at(word)).size) >= _least


@cfunc
def _is_long(lengths: Word) -> bool:
    """Whether a number, or a list of them, is the shape of a large array."""
    size: float = to_float(lengths) if is_number(lengths) else 1
    if is_array(lengths) and cast(Array, at(lengths)).kind <= F64:
        for axis in range(min(cast(Array, at(lengths)).size, MAX_RANK)):
            size *= to_float(element(cast(Array, at(lengths)), axis))
    return size * 4 >= _least


@cfunc
def _entry() -> Any:
    return sys.modules.get("rasher.offload.entry") or __import__("rasher.offload.entry", fromlist=["offer"])


@cfunc
def offer(glyph: int, function: Word, f: Word, g: Word, w: Word, x: Word) -> Word:
    """The result of a function, or of a modifier with operands. Consumes `w` and `x`, unless it is UNSET."""
    if not (_is_wanted(x) or _is_wanted(w)):
        if not ((glyph == ord("↕") and _is_long(x)) or (glyph == ord("⥊") and w != NOTHING and _is_long(w))):
            return UNSET
    declined: bool = False
    try:
        result = _entry().offer(as_it_is(function), as_it_is(f), as_it_is(g), as_it_is(w), as_it_is(x))
        if result is not None:
            return wrap(result)
        bring_home(w, x)
        declined = True
        return UNSET
    finally:
        if not declined:
            drop(w)
            drop(x)


@cfunc
def finish_deferred(word: Word, dropped: bool) -> Word:
    """Consume a deferred array, and give it back with its work done, on the host or on a device."""
    try:
        if is_held(word) and _entry().stays(as_it_is(word), dropped):
            return word
    except BaseException:
        drop(word)
        raise
    return resolve_or_drop(word) if is_deferred(word) else word


@cfunc
@inline
def storable(word: Word) -> Word:
    """As `settled`, for a variable."""
    return finish_deferred(word, False) if unlikely(is_deferred(word)) else word


@cfunc
@inline
def discard(word: Word) -> int:
    """Drop a result. Deferred work is done first, since the program may be timing it."""
    drop(finish_deferred(word, True) if unlikely(is_deferred(word)) else word)
    return 0


@cfunc
def finish_offloaded() -> int:
    if offloading and "rasher.offload.entry" in sys.modules:
        _entry().finish()
    return 0
