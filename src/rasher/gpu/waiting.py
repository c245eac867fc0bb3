"""Calls that a driver or a library may hold up. They run in order on one thread, so Ctrl-C can end the wait.

A call whose wait was ended still runs to its end, so it must not touch host memory that it does not own.
"""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from rasher.runtime import host, safepoint

_Result = TypeVar("_Result")

_SECONDS_BETWEEN_CHECKS = 0.02


class _Call:
    def __init__(self, action: Callable[[], Any]) -> None:
        self.action = action
        self.result: Any = None
        self.failures: list[BaseException] = []
        self.running = threading.Lock()
        self.running.acquire()

    def run(self) -> None:
        try:
            self.result = self.action()
        except BaseException as failure:
            self.failures.append(failure)
        # Device memory that it refers to must be free for reuse by the time that the caller goes on.
        del self.action
        self.running.release()


class _Worker:
    def __init__(self) -> None:
        self.calls: SimpleQueue[_Call] = SimpleQueue()
        self.was_left = False
        self.started = False
        self.starting = threading.Lock()

    def serve(self) -> None:
        while True:
            self.calls.get().run()


def aside(action: Callable[..., _Result], *arguments: Any, **options: Any) -> _Result:
    """The result of a call, with safepoints while it runs."""
    with _worker.starting:
        if not _worker.started:
            threading.Thread(target=_worker.serve, name="rasher.gpu", daemon=True).start()
            _worker.started = True
    call = _Call(partial(action, *arguments, **options))
    try:
        _worker.calls.put(call)
        while not call.running.acquire(timeout=_SECONDS_BETWEEN_CHECKS):
            safepoint.check()
    except BaseException:
        _worker.was_left = True
        raise
    if call.failures:
        raise call.failures.pop()
    return call.result  # type: ignore[no-any-return]


def catch_up() -> None:
    """Wait for the calls that were left running, which may hold the driver's locks or have work to queue."""
    if _worker.was_left:
        aside(bool)
        _worker.was_left = False


def _start_afresh() -> None:
    global _worker
    _worker = _Worker()


_worker = _Worker()
host.after_fork(_start_afresh)
