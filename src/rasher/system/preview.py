"""A display of bounded size, for notebooks, which store and transmit all that they show."""

from __future__ import annotations

import math

from rasher.kernels.kinds import C32
from rasher.system.output import formatted
from rasher.values import bridge
from rasher.values.array import Array

# A value with more elements than this, at all depths, is not displayed in full.
MAX_ELEMENTS = 10_000
_MAX_CHARACTERS = 250_000


def _count_positions(shape: list[int] | tuple[int, ...]) -> int:
    """The number of elements, but an empty axis counts as 1, since the rows of an empty table take space."""
    return math.prod(max(length, 1) for length in shape)


def is_large(value: object) -> bool:
    """Whether `value` has more than MAX_ELEMENTS elements, at all depths."""
    pending, element_count = [value], 0
    while pending:
        if isinstance(array := pending.pop(), Array):
            element_count += _count_positions(bridge.shape_of(array))
            if element_count > MAX_ELEMENTS:
                return True
            if bridge.stored_kind(array) > C32:
                pending += bridge.items_of(array)
    return False


def _take_leading(value: object, max_elements: int) -> object:
    """A prefix of each axis of `value` and of the arrays in it, with about `max_elements` elements in all."""
    if not isinstance(value, Array):
        return value
    is_nested, shape = bridge.stored_kind(value) > C32, list(bridge.shape_of(value))
    limit = math.isqrt(max_elements) if is_nested else max_elements
    while _count_positions(shape) > limit:
        shape[shape.index(max(shape))] = (max(shape) + 1) // 2
    prefix = bridge.call(bridge.primitive_value("↑"), bridge.make_list(shape), value)
    assert isinstance(prefix, Array)
    if not is_nested or 0 in shape:
        return prefix
    items = bridge.items_of(prefix)
    return bridge.make_array(
        shape, bridge.make_list([_take_leading(item, max_elements // len(items)) for item in items])
    )


def truncate_text(text: str) -> str:
    omitted_count = len(text) - _MAX_CHARACTERS
    return text if omitted_count <= 0 else f"{text[:_MAX_CHARACTERS]}… ({omitted_count} more characters)"


def format_preview(value: object) -> str:
    """The display of `value`, or if it is large, that of its leading elements and a line that says so."""
    if not (isinstance(value, Array) and is_large(value)):
        return truncate_text(formatted(value))
    try:
        prefix = _take_leading(value, MAX_ELEMENTS)
    except RecursionError as error:
        raise bridge.exhausted(error) from None
    shape = formatted(bridge.make_list(bridge.shape_of(value)))
    note = f"(leading elements of an array of shape {shape}; •Show prints all)"
    return f"{truncate_text(formatted(prefix))}\n{note}"
