"""The classes in which BQN values reach Python."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rasher.api.crossing import Caller, Handle, python_items, set_classes, to_bqn, to_python, value_in
from rasher.kernels.kinds import F64
from rasher.syntax.compiler import normalize_name
from rasher.system.context import Context
from rasher.system.evaluation import evaluate
from rasher.system.output import formatted
from rasher.system.preview import is_large
from rasher.values import bridge
from rasher.values.namespace import fields_of
from rasher.vm.blocks import source_of

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class Character(str):
    """A BQN character. It goes back into BQN as one, where another `str` becomes a list."""

    __slots__ = ()


class Array(Handle):
    """A BQN array other than a string. It never changes."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return bridge.shape_of(value_in(self))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return bridge.size_of(value_in(self))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """By integers and slices, one for each leading axis."""
        keys, shape = key if isinstance(key, tuple) else (key,), self.shape
        if len(keys) > len(shape):
            raise IndexError(f"{len(keys)} indices are too many for an array of rank {len(shape)}")
        chosen = [_positions(one, length) for one, length in zip(keys, shape, strict=False)]
        if len(keys) == len(shape) and not any(isinstance(one, slice) for one in keys):
            return _function("⊑")(chosen, self)
        return _function("{n‿start‿step: start+step×↕n; <𝕩}¨⊸⊏")(chosen, self) if keys else self

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1:
            return iter(python_items(value_in(self)))
        return map(self.__getitem__, range(len(self)))

    def tolist(self) -> Any:
        """Nested lists, one level for each axis and for each array inside. Strings stay `str`."""
        items = python_items(value_in(self))
        if bridge.stored_kind(value_in(self)) > F64:
            items = [item.tolist() if isinstance(item, Array) else item for item in items]
        shape = self.shape
        for axis in range(len(shape) - 1, 0, -1):
            length = shape[axis]
            items = [items[row * length : (row + 1) * length] for row in range(math.prod(shape[:axis]))]
        return items if shape else items[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        from rasher.api.exporting import as_numpy

        return as_numpy(value_in(self), dtype, copy)

    def stored(self) -> NDArray[Any]:
        """The elements in the type that stores them: read-only, and with no copy unless they are bits."""
        from rasher.api.exporting import stored

        return stored(value_in(self))

    def __eq__(self, other: object) -> bool:
        """Whether it matches another array, or a list."""
        if not isinstance(other, Array | list):
            return NotImplemented
        return bridge.match(value_in(self), to_bqn(other, None))

    def __str__(self) -> str:
        return formatted(value_in(self))

    def __repr__(self) -> str:
        return f"<rasher.Array of shape {self.shape}>" if is_large(value_in(self)) else str(self)


def _positions(key: Any, length: int) -> int | list[int]:
    """An index, or a slice's count, start and step."""
    if isinstance(key, slice):
        chosen = range(length)[key]
        return [len(chosen), chosen.start, chosen.step if len(chosen) > 1 else 1]
    if not -length <= (index := operator.index(key)) < length:
        raise IndexError(f"index {index} is out of range for an axis of length {length}")
    return index


@functools.cache
def _function(source: str) -> Any:
    return to_python(evaluate(source, Context(name="(indexing)")))


class Function(Caller):
    """A BQN function: `f(x)` or `f(w, x)`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return _described(self)


class Modifier(Handle):
    """A BQN modifier: `m(f)` or `m(f, g)` applies it to operands."""

    __slots__ = ()

    def __call__(self, *operands: object) -> Any:
        count = bridge.type_of(value_in(self)) - 3
        if len(operands) != count:
            raise TypeError(
                f"a {count}-modifier takes {count} operand{'s' * (count - 1)}, not {len(operands)}"
            )
        return _function("{⟨_m,f⟩: F _m; ⟨_m_,f,g⟩: F _m_ G}")([self, *operands])

    def __repr__(self) -> str:
        return _described(self)


def _described(operation: Handle) -> str:
    value = value_in(operation)
    return f"<rasher.{type(operation).__name__} {source_of(value) or formatted(value)}>"


class Namespace(Handle):
    """A BQN namespace. Its fields are attributes, in any case and with any underscores."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        value = None if name.startswith("__") else fields_of(value_in(self)).get(normalize_name(name))
        if value is None:
            raise AttributeError(f"the namespace has no field {name!r}", name=name, obj=self)
        return to_python(value)

    def __dir__(self) -> list[str]:
        return list(fields_of(value_in(self)))

    def __repr__(self) -> str:
        return formatted(value_in(self))


set_classes({0: Array, 2: Character, 3: Function, 4: Modifier, 5: Modifier, 6: Namespace})
