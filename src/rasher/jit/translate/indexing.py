"""Reads and writes single elements of arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rasher.jit.translate.emitter import ZERO, Emitter, Merge, returned
from rasher.jit.translate.known import (
    ANY,
    CODE_POINTS,
    LONG,
    NOTHING,
    Known,
    integer,
    is_within,
    listed,
    real,
)
from rasher.jit.translate.scalars import whole
from rasher.jit.translate.unit import Unit
from rasher.kernels.expression import STORED, bit, f64, i64, u8
from rasher.kernels.kinds import BIT, C8, F64
from rasher.kernels.llvm import Value, literal

_BOUNDS = [(0, 1), (-(2**7), 2**7 - 1), (-(2**15), 2**15 - 1), (-(2**31), 2**31 - 1)]


def header(e: Emitter, array: Known, name: str) -> Value:
    """A field of a borrowed array, which is an input or has been checked."""
    if array.tag == "array" and name in ("kind", "rank"):
        return literal(i64, array.detail[name == "rank"])
    word = e.word(array) if array.origin else array.value
    pointer = e.offset(word, getattr(e.machine, name))
    narrow = name in ("kind", "rank", "storage")
    # Borrowed elements move to a copy when their loan is recalled, in a callback or at a safepoint.
    is_invariant = array.tag == "array" and (name != "data" or e.unit.facts.pure)
    return e.cast(e.read(pointer, u8 if narrow else i64, fixed=is_invariant), i64)


def axis_length(e: Emitter, array: Known, axis: int, rank: int) -> Value:
    if rank == 1:
        return header(e, array, "size")
    return e.read(e.offset(header(e, array, "shape"), 8 * axis), fixed=array.tag == "array")


def expect_array(e: Emitter, array: Known, rank: int, otherwise: str) -> None:
    if array.tag == "any":
        e.has_type(array.value, "Array", otherwise)
        e.unless(header(e, array, "kind").ne(e.machine.deferred), otherwise)
    e.unless(e.binary("icmp eq", header(e, array, "rank"), rank), otherwise)


def index_into(e: Emitter, index: Known, length: Value, otherwise: str) -> Value:
    """A number as an index, which counts from the end if it is negative."""
    index = whole(e, index, (-(2**63), 2**63 - 1), otherwise)
    place = index.value
    if index.detail[0] < 0:
        # A branch keeps the correction off the path from one index to the next.
        slot = e.stack_slot("i64")
        e.write(slot, place)
        with e.when(e.rarely(e.binary("icmp uge", place, length))):
            e.write(slot, e.binary("add", place, length))
            e.unless(e.binary("icmp ult", e.read(slot), length), otherwise)
        return e.read(slot)
    e.unless(e.binary("icmp ult", place, length), otherwise)
    return place


def position(e: Emitter, array: Known, indices: Sequence[Known], otherwise: str) -> Value:
    """Where the element of a borrowed array lies, that has one number as its index on each axis."""
    expect_array(e, array, len(indices), otherwise)
    place = ZERO
    for axis, index in enumerate(indices):
        length = axis_length(e, array, axis, len(indices))
        place = e.binary("mul", place, length) + index_into(e, index, length, otherwise)
    return place


def _typed_element(e: Emitter, data: Value, kind: int, place: Value) -> Known:
    """A boxed element is borrowed."""
    if kind == e.machine.boxed:
        return e.unboxed(e.load(e.offset(data), i64, place))
    value = e.load(e.offset(data), STORED[kind], place)
    if kind == F64:
        return real(value)
    if kind >= C8:
        return integer((0, min(CODE_POINTS[1], 2 ** STORED[kind].bits - 1)), e.cast(value, i64), "char")
    return integer(_BOUNDS[kind], e.cast(value, i64))


def switch(e: Emitter, kind: Value, count: int) -> list[str]:
    """A label for each of so many numbers from 0, the last of which also takes all others."""
    labels = [e.label() for _ in range(count)]
    cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(labels[:-1]))
    e.statement(f"switch {kind}, label %{labels[-1]} [{cases}]")
    return labels


def _reader(unit: Unit) -> str:
    if ("element",) not in unit.functions:
        e = Emitter(unit, "element", "i64 %data, i64 %kind, i64 %place", [f64], "inlinehint")
        unit.functions["element",] = e.name
        data, kind, place = (Value(name, i64, 1, e) for name in ("%data", "%kind", "%place"))
        for number, label in enumerate(switch(e, kind, unit.machine.boxed + 1)):
            e.begin(label)
            word, value = e.dynamic(_typed_element(e, data, number, place)).registers
            e.leave(word, [value])
    return unit.functions["element",]


def borrowed_element(e: Emitter, array: Known, place: Value) -> Known:
    data = header(e, array, "data")
    if array.tag == "array":
        return _typed_element(e, data, array.detail[0], place)
    spelling = returned([i64, f64])
    pair = e.emit(f"call {spelling} @{_reader(e.unit)}({data}, {header(e, array, 'kind')}, {place})")
    word, value = (e.value(f"extractvalue {spelling} {pair}, {at}", it) for at, it in enumerate([i64, f64]))
    return replace(ANY, registers=(word, value))


def element(e: Emitter, array: Known, place: Value) -> Known:
    e.unit.gain += 1
    if array.tag == "array" and array.detail[2:]:
        vector = borrowed_element(e, array, place)
        items = (borrowed_element(e, vector, literal(i64, index)) for index in range(array.detail[2]))
        return listed(*(real(item.registers[1]) for item in items))
    return e.copy(borrowed_element(e, array, place))


def kind_for(e: Emitter, value: Known | None) -> int:
    """A kind other than BIT that stores every value of a type."""
    if value is None or not value.is_scalar:
        return int(e.machine.boxed)
    if value.tag == "char":
        return len(STORED) - 1
    fitting = [
        kind for kind in range(1, F64) if value.tag == "int" and is_within(value.detail, _BOUNDS[kind])
    ]
    return min(fitting, default=F64)


def initialise(e: Emitter, data: Value, kind: int, place: Value, value: Known) -> None:
    """Write an element of a new array, whose kind `kind_for` gave."""
    if kind == e.machine.boxed:
        e.store(e.word(e.give(e.boxed(e.settled(value)))), e.offset(data), place)
    else:
        e.store(e.cast(value.value, STORED[kind]), e.offset(data), place)


def overwrite(e: Emitter, array: Known, place: Value, value: Known, otherwise: str) -> None:
    """Write a number into a borrowed array, if nothing else sees that and its kind holds the number."""
    e.unless(e.read(e.offset(array.value)).eq(1), otherwise)
    e.unless(header(e, array, "storage").eq(e.machine.owned), otherwise)
    data, merge = e.offset(header(e, array, "data")), Merge(e)
    *labels, other = switch(e, header(e, array, "kind"), F64 + 2)

    def write(kind: int) -> Known:
        fitted = value if kind == F64 else whole(e, value, _BOUNDS[kind], otherwise)
        if kind != BIT:
            e.store(e.cast(fitted.value, STORED[kind]), data, place)
            return NOTHING
        byte, shift = e.element(data, bit, place), e.cast(e.binary("and", place, 7), u8)
        others = e.read(byte, u8) & ~e.binary("shl", literal(u8, 1), shift)
        e.write(byte, others | e.binary("shl", e.cast(fitted.value, u8), shift))
        return NOTHING

    for kind, label in enumerate(labels):
        merge.arm(label, partial(write, kind))
    e.begin(other)
    e.jump(otherwise)
    merge.finish()


def length_of(value: Value) -> Known:
    return integer((0, LONG[1]), value)
