"""Loading a C function, and calling it as its descriptor says."""

from __future__ import annotations

import atexit
import ctypes
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from rasher.runtime import host
from rasher.runtime.errors import BQNError, Refusal
from rasher.system.arguments import as_list, as_text, dyadic
from rasher.system.contents import FileAccess, as_path
from rasher.system.context import Context
from rasher.system.ffi import abi
from rasher.system.ffi.layouts import Converted, Number, Pointer, Structure, Type, Vector
from rasher.system.ffi.marshal import Call, from_c_number, to_c_number
from rasher.system.ffi.spelling import parse_type
from rasher.system.mapped_files import finish_mapped_reads
from rasher.system.packing import address_of
from rasher.values import bridge
from rasher.values.array import Array, Character

_MARKERS = re.compile("[𝕨𝕩]>?|>[𝕨𝕩]?|")
# The limit of ctypes.
_MOST_ARGUMENTS = 1024

# C buffers its output apart from Python, so each is flushed before the other can write.
_flush_c = host.c_library().fflush
_C_OUTPUT = host.c_output()
atexit.register(_flush_c, None)


class _Side:
    """The C arguments that one BQN argument gives."""

    def __init__(self, name: str) -> None:
        self.name, self.is_whole = name, False
        self.places: list[int] = []

    def distribute(self, value: object, values: list[object]) -> None:
        if value is None and self.places:
            raise Refusal("needs a left argument")
        items = [value] if self.is_whole else [] if value is None else as_list(value, self.name)
        if len(items) != len(self.places):
            raise Refusal(f"{self.name} must have length {len(self.places)}")
        for place, item in zip(self.places, items, strict=True):
            values[place] = item


def _passed_as(kind: Type) -> Any:
    """As in C, an array argument is a pointer to its first element."""
    if isinstance(kind, Structure) and not kind.size:
        raise Refusal("an empty struct cannot be passed or returned by value")
    if isinstance(kind, Converted) and getattr(kind.base, "quality", "") == "f":
        # In a struct it travels in the same register, and keeps the bits of any NaN.
        return Structure((kind.base,)).c_type
    return ctypes.c_void_p if isinstance(kind, Vector) else abi.expand_arrays(kind).c_type


class _Function:
    def __init__(self, result: str, parameters: list[str]) -> None:
        if len(parameters) > _MOST_ARGUMENTS:
            raise Refusal(f"a function can take at most {_MOST_ARGUMENTS} arguments")
        self.left, self.right = _Side("𝕨"), _Side("𝕩")
        self.kinds = [self.parameter(index, text) for index, text in enumerate(parameters)]
        self.result = None if result in ("", "&") else parse_type(result)
        if isinstance(self.result, Vector):
            raise Refusal("a C function cannot return an array")
        self.gives_pointer_alone = result == "&"
        returned = sum(isinstance(kind, Pointer) and kind.prefix in ("&", "⥊") for kind in self.kinds)
        if self.gives_pointer_alone and returned != 1:
            raise Refusal(f'the result type "&" needs exactly one returned & or ⥊ argument, not {returned}')
        self.passed = [_passed_as(kind) for kind in self.kinds]
        self.returned = None if self.result is None else _passed_as(self.result)
        self.split_index = abi.find_split_argument(self.result, self.kinds)

    def parameter(self, index: int, text: str) -> Type:
        markers = _MARKERS.findall(text)[0]
        side = self.left if "𝕨" in markers else self.right
        side.places.append(index)
        side.is_whole |= ">" in markers
        if side.is_whole and len(side.places) > 1:
            raise Refusal(f"an argument marked > must be the only one taken from {side.name}")
        return parse_type(text[len(markers) :], True)

    def bound(self, function: Any) -> Callable[[object, object], object]:
        argument_types = self.passed.copy()
        if (index := self.split_index) is not None:
            argument_types[index : index + 1] = abi.SPLIT_TYPES
        function.argtypes, function.restype = argument_types, self.returned
        self.function = function
        return self.call

    def call(self, w: object, x: object) -> object:
        values: list[object] = [None] * len(self.kinds)
        self.left.distribute(w, values)
        self.right.distribute(x, values)
        call = Call()
        outputs: list[tuple[Pointer, Array | None, object]] = []
        arguments: list[object] = []
        for kind, passed, value in zip(self.kinds, self.passed, values, strict=True):
            if isinstance(kind, Number):
                arguments.append(to_c_number(kind, value))
            elif isinstance(kind, Pointer):
                block = None if kind.prefix == "*" else call.writable(kind, value)
                arguments.append(call.address(kind, value) if block is None else address_of(block))
                if kind.prefix in ("&", "⥊"):
                    outputs.append((kind, block, value))
            elif isinstance(kind, Vector):
                call.blocks.append(copy := kind.c_type.from_buffer_copy(call.pack(kind, value)))
                arguments.append(ctypes.addressof(copy))
            else:
                arguments.append(passed.from_buffer_copy(call.pack(kind, value)))
        if (index := self.split_index) is not None:
            arguments[index : index + 1] = abi.split_argument(arguments[index])
        sys.stdout.flush()
        finish_mapped_reads()
        result = self.function(*arguments)
        _flush_c(_C_OUTPUT)
        results = [] if self.result is None else [self.converted(self.result, result, call)]
        for pointer, block, value in outputs:
            is_object = block is None or pointer.element is None
            results.append(value if is_object else call.unpack_all(pointer.element, block))  # type: ignore[arg-type]
        if outputs and not self.gives_pointer_alone:
            return bridge.make_list(results)
        return results[0] if results else Character(0)

    def converted(self, kind: Type, result: Any, call: Call) -> object:
        if isinstance(kind, Number):
            return from_c_number(result)
        return call.unpack(
            kind, bytes(result if isinstance(result, ctypes.Structure) else kind.c_type(result))
        )


def make_ffi(context: Context) -> object:
    def load(w: object, x: object) -> object:
        texts = [as_text(text, "each element of 𝕩") for text in as_list(x)]
        if len(texts) < 2 or "\0" in texts[1]:
            raise Refusal("𝕩 must give a result type, a function's name, and then the argument types")
        signature = _Function(texts[0], texts[2:])
        if isinstance(w, Character) and w.code == 0:
            library, where = host.c_library(), "this process"
        else:
            name = as_path(w, "𝕨")
            path = context.locate(name)
            # A bare name that is not beside the script is left to the system's search.
            if not os.path.dirname(name) and not os.path.exists(path):
                path = name
            with FileAccess("load", path):
                library, where = ctypes.CDLL(path), f'"{path}"'
        try:
            function = library[texts[1]]
        except (AttributeError, UnicodeError):
            raise BQNError(f'•FFI: there is no function "{texts[1]}" in {where}') from None
        return bridge.Builtin("(foreign function)", signature.bound(function))

    return dyadic("•FFI", load)
