"""Between BQN values and C's memory. Pointer objects are here too, since each needs the other."""

from __future__ import annotations

import ctypes
import itertools
import struct
import sys

from rasher.runtime.errors import Refusal
from rasher.system.arguments import as_list, as_natural, as_number, as_text, monadic, namespace
from rasher.system.ffi.layouts import (
    Converted,
    Handle,
    Number,
    Pointer,
    Structure,
    Type,
    Vector,
    compatible,
)
from rasher.system.ffi.spelling import parse_type
from rasher.system.mapped_files import finish_mapped_reads
from rasher.system.packing import address_of, block_of, byte_size, packed, unpacked
from rasher.system.text import byte_list
from rasher.values import bridge
from rasher.values.array import Array
from rasher.values.namespace import Scope, fields_of
from rasher.values.numbers import format_number

_EXACT = 2**53
# A handle is a number's own bits, or else these, which only a NaN has, with a serial number.
_HANDLES = 0xFFFC << 48
_serials = itertools.count(_HANDLES)


def integer_range(kind: Number) -> tuple[int, int]:
    """The least integer that both the type and BQN hold, and the first beyond them."""
    high = min(_EXACT, 1 << kind.width - (kind.quality == "i"))
    return 0 if kind.quality == "u" else max(-high, 1 - _EXACT), high


def to_c_number(kind: Number, value: object) -> float | int:
    if not isinstance(value, float):
        raise Refusal(f"a value for {kind} must be a number")
    if kind.quality == "f":
        return value + 0.0
    low, high = integer_range(kind)
    if not (low <= value < high and value.is_integer()):
        raise Refusal(f"{format_number(value)} does not fit in {kind}")
    return int(value)


def from_c_number(value: float | int) -> float:
    if isinstance(value, int) and not -_EXACT < value < _EXACT:
        raise Refusal(f"the integer {value} is too large for BQN to hold exactly")
    return float(value) if value == value else float("nan")


class Call:
    """Converts the values of one call, and keeps alive what their pointers and handles refer to."""

    def __init__(self, lends: bool = True) -> None:
        self.lends = lends
        self.blocks: list[object] = []
        self.handles: dict[int, object] = {}

    def pack(self, kind: Type, value: object) -> bytes:
        match kind:
            case Number():
                return bytes(kind.c_type(to_c_number(kind, value)))
            case Pointer():
                return bytes(ctypes.c_void_p(self.address(kind, value)))
            case Handle():
                return self.handle(value)
            case Structure():
                values = as_list(value, f"a value for {kind}")
                if len(values) != len(kind.fields):
                    raise Refusal(
                        f"a value for {kind} must have length {len(kind.fields)}, not {len(values)}"
                    )
                data = bytearray(kind.size)
                for field, offset, item in zip(kind.fields, kind.offsets, values, strict=True):
                    data[offset : offset + field.size] = self.pack(field, item)
                return bytes(data)
        if pointer := isinstance(kind, Converted) and isinstance(kind.base, Pointer) and _pointer_in(value):
            return bytes(ctypes.c_void_p(pointer.address))
        block = self.pack_all(kind.element if isinstance(kind, Vector) else kind, value)
        if byte_size(block) != kind.size:
            raise Refusal(f"a value for {kind} must make {kind.size} bytes, not {byte_size(block)}")
        return ctypes.string_at(address_of(block), kind.size)

    def pack_all(self, element: Type, value: object) -> Array:
        """A list, as consecutive elements. The block may be the list's own storage."""
        if not isinstance(value, Array) or len(bridge.shape_of(value)) != 1:
            raise Refusal(f"the data for {element} must be a list")
        if isinstance(element, Number):
            return packed(value, element.width, ord(element.quality))
        if not isinstance(element, Converted):
            return byte_list(b"".join([self.pack(element, item) for item in bridge.items_of(value)]))
        if bridge.size_of(value) * element.elements.width % (8 * element.size):
            raise Refusal(f"a list of length {bridge.size_of(value)} makes no whole number of {element}")
        return packed(value, element.elements.width, ord(element.elements.quality))

    def handle(self, value: object) -> bytes:
        if isinstance(value, float):
            return struct.pack("d", from_c_number(value) + 0.0)
        self.handles[handle := next(_serials)] = value
        return struct.pack("Q", handle)

    def address(self, kind: Pointer, value: object) -> int:
        if pointer := _pointer_in(value):
            if not compatible(kind.element, pointer.element):
                raise Refusal(f"a pointer to {pointer.element} cannot stand for {kind}")
            self.blocks += pointer.blocks
            return pointer.address
        if kind.element is None or not self.lends:
            raise Refusal(f"a value for {kind} must be a pointer object")
        self.blocks.append(block := self.pack_all(kind.element, value))
        return address_of(block)

    def writable(self, kind: Pointer, value: object) -> Array | None:
        """New memory for a mutable pointer; None if the value is a pointer object."""
        if kind.element is None or (kind.prefix[0] == "&" and _pointer_in(value)):
            return None
        if kind.prefix[0] == "⥊":
            block = block_of(min(as_natural(value, f"a value for {kind}") * kind.element.size, 1 << 60))
        else:
            source = self.pack_all(kind.element, value)
            block = block_of(byte_size(source), address_of(source))
        self.blocks.append(block)
        return block

    def unpack(self, kind: Type, data: bytes) -> object:
        match kind:
            case Number():
                return from_c_number(kind.c_type.from_buffer_copy(data).value)
            case Pointer():
                return _Place(int.from_bytes(data, sys.byteorder), kind.element, self.blocks).wrapped()
            case Handle():
                handle = int.from_bytes(data, sys.byteorder)
                if handle >= _HANDLES and handle not in self.handles:
                    raise Refusal("a value of type a must be a number, or one that was passed in this call")
                return self.handles.get(handle, from_c_number(struct.unpack("d", data)[0]))
            case Structure():
                places = zip(kind.fields, kind.offsets, strict=True)
                return bridge.make_list(
                    [self.unpack(field, data[at : at + field.size]) for field, at in places]
                )
        return self.unpack_all(kind.element if isinstance(kind, Vector) else kind, byte_list(data))

    def unpack_all(self, element: Type, block: Array) -> Array:
        number = element.elements if isinstance(element, Converted) else element
        if isinstance(number, Number):
            if 8 * byte_size(block) % number.width:
                raise Refusal(f"{byte_size(block)} bytes do not divide into {number}")
            return unpacked(block, number.width, ord(number.quality))
        data, size = ctypes.string_at(address_of(block), byte_size(block)), element.size
        return bridge.make_list(
            [self.unpack(element, data[at : at + size]) for at in range(0, len(data), size or 1)]
        )


class _Place:
    """What a pointer object holds. `blocks` is the memory of ours that it may point into."""

    def __init__(self, address: int, element: Type | None, blocks: list[object], stride: int = -1) -> None:
        self.address, self.element, self.blocks = address % 2**64, element, blocks
        self.stride = element.size if element and stride < 0 else stride

    def wrapped(self) -> object:
        return namespace(
            monadic("(pointer).Read", self.read),
            bridge.Builtin("(pointer).Write", self.write),
            monadic("(pointer).Cast", self.cast),
            monadic("(pointer).Add", lambda x: self.moved(x, 1).wrapped()),
            monadic("(pointer).Sub", self.subtract),
            monadic("(pointer).Field", self.field),
        )

    def typed(self) -> Type:
        if self.element is None:
            raise Refusal("the pointer is untyped")
        return self.element

    def moved(self, offset: object, sign: int) -> _Place:
        count = as_number(offset, "an offset")
        if not count.is_integer() or abs(count) > _EXACT:
            raise Refusal("an offset must be an integer")
        return _Place(self.address + sign * int(count) * self.stride, self.typed(), self.blocks, self.stride)

    def target(self, offset: object) -> int:
        address = self.moved(offset, 1).address
        if self.address == 0:
            raise Refusal("the pointer is null")
        return address

    def read(self, x: object) -> object:
        call = Call()
        call.blocks = self.blocks
        return call.unpack(self.typed(), ctypes.string_at(self.target(x), self.typed().size))

    def write(self, w: object, x: object) -> object:
        data = Call(lends=False).pack(self.typed(), x)
        finish_mapped_reads()
        ctypes.memmove(self.target(0.0 if w is None else w), data, len(data))
        return 1

    def cast(self, x: object) -> object:
        text = as_text(x)
        return _Place(self.address, parse_type(text) if text else None, self.blocks).wrapped()

    def subtract(self, x: object) -> object:
        other = _pointer_in(x)
        if other is None:
            return self.moved(x, -1).wrapped()
        if not compatible(self.typed(), other.typed()) or self.stride != other.stride or not self.stride:
            raise Refusal("the pointers must have compatible types and the same stride")
        count, rest = divmod(self.address - other.address, self.stride)
        if rest:
            raise Refusal("the pointers are not a whole number of strides apart")
        return from_c_number(count)

    def field(self, x: object) -> object:
        kind, index = self.typed(), as_natural(x)
        if isinstance(kind, Structure) and index < len(kind.fields):
            element, offset = kind.fields[index], kind.offsets[index]
        elif isinstance(kind, Vector) and index < kind.length:
            element, offset = kind.element, index * kind.element.size
        else:
            raise Refusal(f"{kind} has no field {index}")
        return _Place(self.address + offset, element, self.blocks, self.stride).wrapped()


def _pointer_in(value: object) -> _Place | None:
    """A pointer object is known by its Write, which is a method of its place."""
    write = fields_of(value).get("write") if isinstance(value, Scope) else None
    place = getattr(bridge.action_of(write), "__self__", None)
    return place if isinstance(place, _Place) else None
