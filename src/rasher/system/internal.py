"""The part of CBQN's `•internal` that programs use for speed, and that changes no value."""

from __future__ import annotations

from rasher.system.arguments import monadic, namespace
from rasher.values import bridge
from rasher.values.array import Array
from rasher.values.cycles import collect


def _collect(x: object) -> object:
    collect()
    return 1


INTERNAL = namespace(
    monadic("•internal.GC", _collect),
    monadic("•internal.Keep", lambda x: x),
    monadic("•internal.Squeeze", lambda x: bridge.narrowed(x) if isinstance(x, Array) else x),
)
