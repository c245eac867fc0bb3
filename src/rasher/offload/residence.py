"""Arrays whose elements are elsewhere, as uncompiled code handles them: with no call here resolving one."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cython import cast, cclass, cfunc, final, no_gc

from rasher.fusion.attempts import operation
from rasher.fusion.pending import Term
from rasher.kernels.kinds import F64
from rasher.primitives.arithmetic import dyadic_operation, monadic_operation
from rasher.runtime.c import BLANK, Ints, Word
from rasher.runtime.errors import Refusal
from rasher.values.accelerator import HELD, TENSOR, as_it_is, is_held
from rasher.values.array import (
    BORROWED,
    MAX_RANK,
    VIEW,
    Array,
    checked_size,
    new_header,
    new_ranked,
    peek,
    set_shape,
    take,
    unwrap,
    wrap,
)
from rasher.values.function import FUNCTION, Primitive, Value, refused
from rasher.values.storage import DEFERRED, data_bytes
from rasher.values.words import NOTHING, UNSET, at, drop, keep, lend


@no_gc
@final
@cclass
class _Held(Term):
    node: Any

    @cfunc
    def compute(self, array: Array) -> Array:
        result = cast(Array, take(wrap(self.node.host())))
        if array.fill == HELD:
            array.fill = UNSET
        return result


@cfunc
def _shaped(kind: int, shape: Sequence[int]) -> Array:
    lengths: Annotated[Ints, MAX_RANK + 1] = BLANK
    rank: int = min(len(shape), MAX_RANK + 1)
    for axis in range(rank):
        lengths[axis] = shape[axis]
    size = checked_size(rank, lengths, 0, lengths)
    array = new_header(kind, rank, size, 0) if kind == DEFERRED else new_ranked(kind, rank, size)
    set_shape(array, rank, lengths, 0, lengths)
    return array


def blank_array(kind: int, shape: Sequence[int]) -> Array:
    """A flat array whose elements are not set."""
    return _shaped(kind, shape)


def held(node: object, shape: Sequence[int], tensor: bool = False) -> Array:
    """A deferred array, not empty, whose elements are those of the array that `node.host()` gives."""
    array = _shaped(DEFERRED, shape)
    term: _Held = _Held.__new__(_Held)
    term.node, term.array = node, lend(array)
    array.owner, array.fill = keep(lend(term)), TENSOR if tensor else HELD
    return array


def node_of(value: object) -> Any:
    """What `held` was given, until the array is resolved; else None."""
    if type(value) is Array and is_held(lend(value)):
        return cast(_Held, at(cast(Array, value).owner)).node
    return None


def is_tensor(value: object) -> bool:
    return type(value) is Array and cast(Array, value).fill == TENSOR


def resolved(x: Array) -> Array:
    return cast(Array, unwrap(lend(x)))


def extent(x: Array) -> tuple[int, int]:
    """The address and the size in bytes of a flat array's elements."""
    return cast(int, x.data), data_bytes(x.kind, x.size)


@final
@cclass
class _Copies(Value):
    """The owner of an array that has copies on a device. It counts as borrowed, so nothing changes it."""

    by_name: dict[str, object]
    former: object


def copies_of(x: Array, attach: bool = False) -> dict[str, Any]:
    """The device copies of a resolved flat array. What is added lives as long as it does, with `attach`."""
    root = cast(Array, at(x.owner)) if x.storage == VIEW else x
    if root.storage == BORROWED and type(cast(object, at(root.owner))) is not _Copies:
        # Its lender may change it.
        return {}
    if root.data == x.data and root.size == x.size and root.kind == x.kind:
        x = root
    if x.storage != BORROWED:
        if not attach or x.kind > F64:
            return {}
        copies = _Copies()
        copies.by_name, copies.former = {}, None if x.owner == UNSET else take(x.owner)
        x.storage, x.owner = BORROWED, keep(lend(copies))
    return cast(_Copies, at(x.owner)).by_name


def operation_name(function: object, dyadic: bool) -> str | None:
    op = dyadic_operation(peek(function)) if dyadic else monadic_operation(peek(function))
    return None if op is None else op.name


def on_numbers(name: str, w: float, x: float) -> float:
    """An operation's scalar function. A monadic one reads `w`."""
    return operation(name).on_floats(w, x)


def call_as_it_is(function: Value, f: object, g: object, w: object, x: object) -> object:
    """Call a function, or with `f` a modifier. The result may be deferred."""
    left: Word = NOTHING if w is None else wrap(w)
    if f is None:
        word = function.apply(left, wrap(x))
    else:
        word = function.operate(peek(f), UNSET if g is None else peek(g), left, wrap(x))
    result = as_it_is(word)
    drop(word)
    return result


@final
@cclass
class DeviceFunction(Primitive):
    """A system function whose arguments stay deferred: `action(w, x)`, which may raise Refusal."""

    action: Callable[..., object]

    def __init__(self, name: str, action: Callable[..., object]) -> None:
        self.name, self.action, self.role = name, action, FUNCTION

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        try:
            return wrap(self.action(as_it_is(w), as_it_is(x)))
        except Refusal as refusal:
            raise refused(
                self.name, refusal.message, None if w == NOTHING else unwrap(w), unwrap(x)
            ) from None
        finally:
            drop(w)
            drop(x)
