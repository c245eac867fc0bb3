"""Describing by-value structs to ctypes and libffi so that they are passed as a C compiler passes them."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

from rasher.runtime import host
from rasher.system.ffi.layouts import Converted, Number, Structure, Type, Vector

# Every calling convention passes a larger struct in memory, whatever its fields are.
_MAX_REGISTER_BYTES = 64
# The x86-64 System V convention: its argument registers, and the largest struct that they take.
_INTEGER_REGISTERS, _FLOAT_REGISTERS, _SYSTEM_V_BYTES = 6, 8, 16

# A double in a struct keeps the bits of any NaN.
SPLIT_TYPES: list[Any] = [ctypes.c_uint64, Structure((Number("f", 64),)).c_type]


def expand_arrays(c_type: Type) -> Type:
    """A type with the same layout and, if it can be passed in registers, no arrays or empty structs.

    ctypes describes nested arrays to libffi wrongly, so that a struct is passed in the wrong registers.
    """
    if c_type.size > _MAX_REGISTER_BYTES:
        return c_type
    if isinstance(c_type, Vector):
        return Structure((expand_arrays(c_type.element),) * c_type.length)
    if isinstance(c_type, Structure):
        return Structure(tuple(expand_arrays(field) for field in c_type.fields if field.size))
    return c_type


def _find_integer_offsets(c_type: Type, start: int) -> Iterator[int]:
    """The offsets of the integers and pointers in a type without arrays."""
    if isinstance(c_type, Structure):
        for field, offset in zip(c_type.fields, c_type.offsets, strict=True):
            yield from _find_integer_offsets(field, start + offset)
    elif isinstance(c_type, Converted):
        yield from _find_integer_offsets(c_type.base, start)
    elif not (isinstance(c_type, Number) and c_type.quality == "f"):
        yield start


def _classify_words(c_type: Type) -> list[bool]:
    """For each 8 bytes of an argument, whether they take an integer register. Empty if it goes in memory."""
    if isinstance(c_type, Vector):
        return [True]
    if c_type.size > _SYSTEM_V_BYTES:
        return []
    integer_words = {offset // 8 for offset in _find_integer_offsets(expand_arrays(c_type), 0)}
    return [word in integer_words for word in range((c_type.size + 7) // 8)]


def find_split_argument(result: Type | None, parameters: list[Type]) -> int | None:
    """The index of the struct that must be passed as two arguments of SPLIT_TYPES, if there is one.

    When a struct takes the last integer register and then a float register, libffi 3.4 copies all of it to
    the former, and so overwrites the first float argument. Two arguments take the same registers.
    """
    if not host.uses_system_v_x86_64():
        return None
    # A large result is returned through a hidden pointer argument.
    integer_count, float_count = int(result is not None and result.size > _SYSTEM_V_BYTES), 0
    for index, parameter in enumerate(parameters):
        words = _classify_words(parameter)
        integer_end, float_end = integer_count + words.count(True), float_count + words.count(False)
        if integer_end <= _INTEGER_REGISTERS and float_end <= _FLOAT_REGISTERS:
            if words == [True, False] and integer_end == _INTEGER_REGISTERS:
                return index
            integer_count, float_count = integer_end, float_end
    return None


def split_argument(struct: Any) -> list[object]:
    """The values of SPLIT_TYPES that have the bytes of a ctypes struct."""
    data = bytes(struct).ljust(_SYSTEM_V_BYTES, b"\0")
    return [c_type.from_buffer_copy(data, 8 * word) for word, c_type in enumerate(SPLIT_TYPES)]
