"""Importing this defines every primitive function."""

from rasher.primitives import (
    group,
    join,
    pick,
    properties,
    replicate,
    reshape,
    select,
    selfsearch,
    shift,
    sort,
    take,
    transpose,
)

__all__ = [
    "group",
    "join",
    "pick",
    "properties",
    "replicate",
    "reshape",
    "select",
    "selfsearch",
    "shift",
    "sort",
    "take",
    "transpose",
]
