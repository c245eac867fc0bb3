"""Evaluating source from Python."""

from __future__ import annotations

import threading
from collections.abc import Iterator, MutableMapping
from typing import Any

from rasher.api import objects
from rasher.api.crossing import named_values, to_python
from rasher.api.loans import Loans
from rasher.runtime import safepoint
from rasher.runtime.errors import Stop
from rasher.syntax.compiler import normalize_name
from rasher.system import plot
from rasher.system.evaluation import evaluate, explain, interactive_context
from rasher.vm.isolation import invalidate_isolation
from rasher.vm.loader import Session

_DEFINITIONS = objects

safepoint.start_ticking()
# The first safepoint imports what finds a stack's bounds, which a small thread may have no room to do.
safepoint.check()
plot.draw_with(plot.in_pyplot)


def _run(source: str, names: dict[str, object], loans: Loans, session: Session | None = None) -> object:
    if not isinstance(source, str):
        raise TypeError(f"the source must be a str, not {type(source).__name__}")
    session = session or Session(once=True)
    _define(session, names, loans)
    invalidate_isolation()
    try:
        return evaluate(source, interactive_context("(eval)", session))
    except Stop as stop:
        explain(stop)
        raise


def _define(session: Session, names: dict[str, object], loans: Loans | None) -> None:
    for name, value in named_values(names, loans).items():
        session.set(name, value)


def eval(source: str, /, **names: object) -> Any:
    """The value of BQN source, with these variables in scope. Nothing gives None."""
    with Loans() as loans:
        result = _run(source, names, loans)
    return None if result is None else to_python(result)


class Workspace(MutableMapping[str, Any]):
    """Variables that last from one `eval` to the next. It is also a mapping of them, by name.

    Threads take turns in one workspace, and run at once in different ones.
    """

    def __init__(self, /, **names: object) -> None:
        self._session, self._lock = Session(), threading.RLock()
        _define(self._session, names, None)

    def eval(self, source: str, /, **names: object) -> Any:
        """As `rasher.eval`. The variables that are given or defined stay, and `←` may define one again."""
        with self._lock, Loans() as loans:
            result = _run(source, names, loans, self._session)
        return None if result is None else to_python(result)

    def __getitem__(self, name: str) -> Any:
        with self._lock:
            value = self._session.get(normalize_name(name))
        if value is None:
            raise KeyError(name)
        return to_python(value)

    def __setitem__(self, name: str, value: object) -> None:
        with self._lock:
            _define(self._session, {name: value}, None)

    def __delitem__(self, name: str) -> None:
        with self._lock:
            self[name]
            self._session.set(normalize_name(name), None)

    def __iter__(self) -> Iterator[str]:
        with self._lock:
            return iter([name for name in self._session.names if self._session.get(name) is not None])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __reduce__(self) -> Any:
        from rasher.api.pickling import reduced_workspace

        with self._lock:
            return reduced_workspace(self._session)

    def __deepcopy__(self, memo: object) -> Any:
        from rasher.api.pickling import duplicate

        return duplicate(self)

    def __repr__(self) -> str:
        return f"<rasher.Workspace of {', '.join(self) or 'no variables'}>"
