"""BQN values for uncompiled code, in which a number is a float and None stands for a missing argument."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

from cython import cast, ccall, cclass, cfunc, final

from rasher.kernels.kinds import BIT, C8, C16, C32, F64
from rasher.runtime.c import (
    BLANK,
    Ints,
    PyBytes_FromStringAndSize,
    PyUnicode_DATA,
    PyUnicode_FromKindAndData,
    PyUnicode_KIND,
    Text,
    Word,
    memcpy,
)
from rasher.runtime.errors import BQNError, Refusal
from rasher.runtime.memory import buffer_address, out_of_memory
from rasher.runtime.safepoint import poll
from rasher.values.accelerator import discard, offer, offloading
from rasher.values.array import (
    BORROWED,
    MAX_RANK,
    Array,
    Character,
    checked_size,
    fill_of,
    item,
    new_header,
    new_list,
    peek,
    put,
    take,
    unwrap,
    wrap,
)
from rasher.values.comparison import matches
from rasher.values.elements import converted, finished, flattened, narrowest, reshaped
from rasher.values.fills import blank
from rasher.values.function import (
    FUNCTION,
    INVERSE,
    MODIFIER1,
    MODIFIER2,
    PRIMITIVES,
    Primitive,
    Value,
    invoke,
    is_derived,
    is_train,
    is_value,
    parts_of,
    refused,
    take_left,
)
from rasher.values.storage import BOXED, data_bytes, width_shift
from rasher.values.words import NOTHING, UNSET, at, keep, lend


@ccall
def make_list(values: Iterable[object]) -> Array:
    items = list(values)
    result = new_list(BOXED, len(items))
    for index in range(result.size):
        put(result, index, wrap(items[index]))
    return finished(result)


def make_array(shape: Sequence[int], elements: Array) -> Array:
    """The same elements under a shape of the same size."""
    lengths: Annotated[Ints, MAX_RANK + 1] = BLANK
    rank: int = min(len(shape), MAX_RANK + 1)
    for axis in range(rank):
        lengths[axis] = shape[axis]
    if checked_size(rank, lengths, 0, lengths) != elements.size:
        raise ValueError("the shape does not fit the elements")
    return reshaped(elements, rank, lengths)


@ccall
def make_string(text: str) -> Array:
    width = PyUnicode_KIND(text)
    result = new_list(C8 if width == 1 else C16 if width == 2 else C32, len(text))
    memcpy(result.data, PyUnicode_DATA(text), result.size * width)
    return result


@ccall
def text_of(value: object) -> str | None:
    """The text of a list of characters, or None for any other value. Any empty list is text."""
    if type(value) is not Array or cast(Array, value).rank != 1:
        return None
    x = flattened(cast(Array, value))
    if x.size == 0:
        return ""
    return (
        PyUnicode_FromKindAndData(1 << width_shift(x.kind), x.data, x.size) if C8 <= x.kind <= C32 else None
    )


def from_bytes(data: bytes, kind: int, size: int) -> Array:
    """A list of a flat kind, copied from its little-endian bytes."""
    result = new_list(kind, size)
    needed = (size + 7) // 8 if kind == BIT else data_bytes(kind, size)
    if len(data) < needed:
        raise ValueError("too few bytes for the elements")
    memcpy(result.data, buffer_address(data), needed)
    return result


def to_bytes(x: Array, kind: int) -> bytes | None:
    """The elements as a flat kind, or None if it does not hold them. Bits past the last are undefined."""
    if x.size == 0:
        return b""
    x = narrowest(x) if x.kind > kind else x
    if x.kind > kind or (x.kind <= F64) != (kind <= F64):
        return None
    x = converted(x, kind)
    return PyBytes_FromStringAndSize(
        cast(Text, x.data), (x.size + 7) // 8 if kind == BIT else data_bytes(kind, x.size)
    )


@final
@cclass
class _Lender(Value):
    """Keeps a foreign buffer alive, and at its address."""

    view: object


def borrow(exporter: memoryview, kind: int) -> Array:
    """A list that reads a contiguous buffer of a flat kind other than BIT in place."""
    lender = _Lender()
    lender.view = exporter
    size: int = exporter.nbytes
    result = new_header(kind, 1, size >> width_shift(kind), 0)
    result.data, result.storage, result.owner = buffer_address(exporter), BORROWED, keep(lend(lender))
    return result


def shape_of(x: Array) -> tuple[int, ...]:
    return tuple([x.shape[axis] for axis in range(x.rank)])


def size_of(x: Array) -> int:
    return x.size


def stored_kind(x: Array) -> int:
    return x.kind


def narrowed(x: Array) -> Array:
    return narrowest(x)


def items_of(x: Array) -> list[object]:
    return [item(x, index) for index in range(x.size)]


def fill_element(x: Array) -> object:
    """None if there is none."""
    return blank(fill_of(x))


def match(w: object, x: object) -> bool:
    return matches(peek(w), peek(x))


def type_of(value: object) -> int:
    """As `•Type`."""
    if isinstance(value, Value):
        return cast(Value, value).role
    return 0 if type(value) is Array else 2 if type(value) is Character else 1


def name_of(value: Value) -> str | None:
    """A primitive's glyph or a system value's name."""
    if value.glyph:
        return chr(value.glyph)
    # A Record has no room for a name, so its class holds it.
    return cast(Primitive, value).name if isinstance(value, Primitive) else getattr(value, "label", None)


def is_primitive(value: object) -> bool:
    return isinstance(value, Value) and cast(Value, value).glyph != 0


def primitive_value(glyph: str) -> Value:
    return PRIMITIVES[glyph]


def decompose(value: object) -> tuple[int, list[object]]:
    """The code and components that `•Decompose` gives."""
    word = peek(value)
    if not (is_derived(word) or is_train(word)):
        return 0 if is_primitive(value) else 1 if FUNCTION <= type_of(value) <= MODIFIER2 else -1, [value]
    parts = parts_of(word)
    present = [
        unwrap(parts[index]) for index in range(3) if parts[index] != UNSET and parts[index] != NOTHING
    ]
    return len(present) + 2 * is_derived(word), present


def call(function: object, w: object, x: object) -> object:
    return invoke(peek(function), w, x)


def call_repeatedly(function: object, x: object, count: int) -> None:
    """Call monadically, computing each result in full."""
    f, argument = peek(function), peek(x)
    for _ in range(count if is_value(f) else 0):
        poll()
        discard(cast(Value, at(f)).apply(NOTHING, keep(argument)))


@ccall
def exhausted(failure: BaseException) -> BQNError:
    """The BQN error for a MemoryError or a RecursionError."""
    return out_of_memory() if isinstance(failure, MemoryError) else BQNError("Stack overflow")


def derive(modifier: Value, f: object, g: object = None) -> object:
    if modifier.role != (MODIFIER1 if g is None else MODIFIER2):
        raise ValueError("the operands do not suit the modifier")
    return take(modifier.derive(wrap(f), UNSET if g is None else wrap(g)))


@cfunc
def _run(
    name: str, action: Callable[..., object], operands: tuple[object, ...], w: object, x: object
) -> Word:
    try:
        result = action(*operands, w, x)
    except Refusal as refusal:
        raise refused(name, refusal.message, w, x) from None
    except (MemoryError, RecursionError) as failure:
        raise exhausted(failure) from None
    return wrap(make_string(result) if isinstance(result, str) else result)


@final
@cclass
class Builtin(Primitive):
    """A system function, or a modifier with this many operands: `action(*operands, w, x)`.

    It returns a BQN value, or an int, bool or str for one, and raises Refusal for bad arguments.
    """

    action: Callable[..., object]
    inverse: Callable[..., object] | None

    def __init__(
        self,
        name: str,
        action: Callable[..., object],
        operands: int = 0,
        inverse: Callable[..., object] | None = None,
    ) -> None:
        self.name, self.action, self.inverse, self.role = name, action, inverse, FUNCTION + operands

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if self.role != FUNCTION:
            return Value.apply(self, w, x)
        if offloading and (taken := offer(0, lend(self), UNSET, UNSET, w, x)):
            return taken
        left, right = take_left(w, x), take(x)
        return _run(self.name, self.action, (), left, right)

    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        left, right = take_left(w, x), take(x)
        return _run(self.name, self.action, _operands(f, g), left, right)

    @cfunc
    def undo(self, way: int, f: Word, g: Word, w: Word, x: Word) -> Word:
        if way != INVERSE or self.inverse is None:
            return UNSET
        return _run(
            self.name + "⁼", self.inverse, _operands(f, g), None if w == NOTHING else unwrap(w), unwrap(x)
        )


def action_of(value: object) -> object:
    """What a Builtin calls, or None for another value."""
    return cast(Builtin, value).action if type(value) is Builtin else None


@cfunc
def _operands(f: Word, g: Word) -> tuple[object, ...]:
    return () if f == UNSET else (unwrap(f),) if g == UNSET else (unwrap(f), unwrap(g))
