"""C types, and how they lie in memory."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from functools import cached_property
from typing import Any

NUMBERS: dict[str, Any] = {
    **{f"i{width}": getattr(ctypes, f"c_int{width}") for width in (8, 16, 32, 64)},
    **{f"u{width}": getattr(ctypes, f"c_uint{width}") for width in (8, 16, 32, 64)},
    "f32": ctypes.c_float,
    "f64": ctypes.c_double,
}


@dataclass(frozen=True)
class Type:
    @cached_property
    def c_type(self) -> Any:
        raise NotImplementedError

    @cached_property
    def size(self) -> int:
        return ctypes.sizeof(self.c_type)


@dataclass(frozen=True)
class Number(Type):
    """Also names the elements of a BQN list, where the quality may be `c`."""

    quality: str
    width: int

    @cached_property
    def c_type(self) -> Any:
        return NUMBERS[str(self)]

    def __str__(self) -> str:
        return f"{self.quality}{self.width}"


@dataclass(frozen=True)
class Handle(Type):
    """A BQN value."""

    c_type = ctypes.c_uint64

    def __str__(self) -> str:
        return "a"


@dataclass(frozen=True)
class Pointer(Type):
    """The prefix is one of `*`, `&`, `&·`, `⥊` and `⥊·`. An untyped pointer has no element."""

    element: Type | None
    prefix: str = "*"
    c_type = ctypes.c_void_p

    def __str__(self) -> str:
        return f"{self.prefix}{self.element or ''}"


@dataclass(frozen=True)
class Converted(Type):
    """A number or an untyped pointer, whose bits are a list in BQN. Neighbours in memory share one list."""

    base: Type
    elements: Number

    @cached_property
    def c_type(self) -> Any:
        return self.base.c_type

    def __str__(self) -> str:
        return f"{self.base}:{self.elements}"


@dataclass(frozen=True)
class Vector(Type):
    """What C calls an array."""

    length: int
    element: Type

    @cached_property
    def c_type(self) -> Any:
        return self.element.c_type * self.length

    def __str__(self) -> str:
        return f"[{self.length}]{self.element}"


@dataclass(frozen=True)
class Structure(Type):
    fields: tuple[Type, ...]

    @cached_property
    def c_type(self) -> Any:
        fields = [(f"field{index}", field.c_type) for index, field in enumerate(self.fields)]
        return type("Structure", (ctypes.Structure,), {"_fields_": fields})

    @cached_property
    def offsets(self) -> list[int]:
        return [getattr(self.c_type, name).offset for name, _ in self.c_type._fields_]

    def __str__(self) -> str:
        return "{" + ",".join(map(str, self.fields)) + "}"


def compatible(first: Type | None, second: Type | None) -> bool:
    """Whether a pointer to one may stand for a pointer to the other."""
    first, second = (kind.base if isinstance(kind, Converted) else kind for kind in (first, second))
    if isinstance(first, Pointer) and isinstance(second, Pointer):
        return compatible(first.element, second.element)
    if isinstance(first, Vector) and isinstance(second, Vector):
        return first.length == second.length and compatible(first.element, second.element)
    if isinstance(first, Structure) and isinstance(second, Structure):
        return len(first.fields) == len(second.fields) and all(map(compatible, first.fields, second.fields))
    return first is None or second is None or first == second
