"""The grammar that spells C types."""

from __future__ import annotations

import re
from functools import lru_cache

from rasher.runtime.errors import Refusal
from rasher.system.ffi.layouts import NUMBERS, Converted, Handle, Number, Pointer, Structure, Type, Vector

_ELEMENTS = {"u1", "f64", *(quality + width for quality in "iuc" for width in ("8", "16", "32"))}
_TOKEN = re.compile(r"[iufc][0-9]+|\[[0-9]{1,18}\]|.|$", re.DOTALL)

_LARGEST_BYTES = 2**31 - 1
_DEEPEST = 100


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = _TOKEN.findall(text)[::-1]

    def fault(self, reason: str) -> Refusal:
        return Refusal(f'in the type "{self.text[:100]}", {reason}')

    def accept(self, token: str) -> bool:
        return self.tokens[-1] == token and bool(self.tokens.pop())

    def unexpected(self, token: str) -> Refusal:
        return self.fault(f'"{token}" cannot stand there' if token else "the end comes too soon")

    def whole(self, mutable: bool) -> Type:
        result = self.dividing(self.type(0, mutable))
        if self.tokens[-1]:
            raise self.unexpected(self.tokens[-1])
        return result

    def dividing(self, kind: Type) -> Type:
        """Check a type that has a value of its own, and no share in a list."""
        leaf = kind.element if isinstance(kind, Vector) else kind
        if isinstance(leaf, Converted) and 8 * kind.size % leaf.elements.width:
            raise self.fault(f"{kind.size} bytes do not divide into {leaf.elements}")
        return kind

    def type(self, depth: int, mutable: bool = False) -> Type:
        if depth > _DEEPEST:
            raise self.fault(f"the nesting is more than {_DEEPEST} deep")
        token = self.tokens.pop()
        if token in NUMBERS:
            return self.converted(Number(token[0], int(token[1:])))
        if token == "a":
            return Handle()
        if token == "*" or (token in ("&", "⥊") and mutable):
            prefix = token + "·" * (token != "*" and self.accept("·"))
            if self.tokens[-1] not in ("", ",", "}", ":") or token == "⥊":
                return Pointer(self.element(depth), prefix)
            return self.converted(Pointer(None)) if token == "*" else Pointer(None, prefix)
        if token in ("&", "⥊"):
            raise self.fault(f"{token} can only begin an argument")
        if token.startswith("[") and len(token) > 1:
            vector = Vector(int(token[1:-1]), self.element(depth))
            if not 0 < vector.length * vector.element.size <= _LARGEST_BYTES:
                raise self.fault(f"an array must take from 1 to {_LARGEST_BYTES} bytes")
            return vector
        if token != "{":
            raise self.unexpected(token)
        fields: list[Type] = []
        while not self.accept("}"):
            if fields and not self.accept(","):
                raise self.unexpected(self.tokens[-1])
            fields.append(self.dividing(self.type(depth + 1)))
        return Structure(tuple(fields))

    def element(self, depth: int) -> Type:
        kind = self.type(depth + 1)
        return kind if isinstance(kind, Converted) else self.dividing(kind)

    def converted(self, base: Type) -> Type:
        if not self.accept(":"):
            return base
        token = self.tokens.pop()
        if token not in _ELEMENTS:
            raise self.fault(f'":" must be followed by one of {" ".join(sorted(_ELEMENTS))}')
        return Converted(base, Number(token[0], int(token[1:])))


@lru_cache(256)
def parse_type(text: str, mutable: bool = False) -> Type:
    """`mutable` allows & or ⥊ at the start."""
    return _Parser(text).whole(mutable)
