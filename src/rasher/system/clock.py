"""Clocks, waits and time limits. Pending work ends before any clock is read."""

from __future__ import annotations

import _thread
import time

from rasher.fusion.pending import finish_pending
from rasher.runtime import safepoint
from rasher.runtime.errors import BQNError, Refusal
from rasher.system.arguments import as_natural, as_number, monadic
from rasher.system.output import flush_output
from rasher.values import bridge
from rasher.values.numbers import format_number

# A wait looks for Ctrl-C this often, in seconds.
PATIENCE = 0.05


def _now() -> float:
    finish_pending()
    return time.perf_counter()


def _unix_time(x: object) -> object:
    finish_pending()
    return time.time()


def _delay(x: object) -> object:
    seconds, start = as_number(x), _now()
    if not seconds >= 0:
        raise Refusal("𝕩 must not be negative")
    flush_output()
    while (left := start + seconds - time.perf_counter()) > 0:
        time.sleep(min(left, PATIENCE))
        safepoint.check()
    return time.perf_counter() - start


def _timed(f: object, w: object, x: object) -> object:
    count = 1 if w is None else as_natural(w, "𝕨")
    if not 0 < count <= 2**53:
        raise Refusal("𝕨 must be from 1 to 2⋆53")
    start = _now()
    bridge.call_repeatedly(f, x, count)
    return (_now() - start) / count


class _Overdue(BaseException):
    """Passes through `⎊` and inner limits, to the `•_maxTime_` whose time is up."""


def _max_time(f: object, g: object, w: object, x: object) -> object:
    seconds = as_number(bridge.call(g, w, x), "the result of 𝔾")
    if not seconds >= 0:
        raise Refusal("the result of 𝔾 must not be negative")
    deadline, thread, overdue = _now() + seconds, _thread.get_ident(), _Overdue()

    def watch() -> None:
        if time.perf_counter() >= deadline and _thread.get_ident() == thread:
            raise overdue

    safepoint.add_watcher(watch)
    try:
        return bridge.call(f, w, x)
    except _Overdue as stop:
        if stop is not overdue:
            raise
        raise BQNError(f"•_maxTime_: 𝔽 took more than {format_number(seconds)} seconds") from None
    finally:
        safepoint.remove_watcher(watch)


MAX_TIME = bridge.Builtin("•_maxTime_", _max_time, 2)
UNIX_TIME = monadic("•UnixTime", _unix_time)
MONO_TIME = monadic("•MonoTime", lambda x: _now())
DELAY = monadic("•Delay", _delay)
TIMED = bridge.Builtin("•_timed", _timed, 1)
