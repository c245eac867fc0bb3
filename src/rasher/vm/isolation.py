"""Whether a signal handler or another thread could run BQN code at this thread's safepoints.

If neither can, the running code is isolated: only it reads and assigns its variables, so compiled code may
keep them in registers. A process that does not use the Python API is always isolated.
"""

import sys

from cython import ccall, cfunc

_is_isolated: bool = True
_is_stale: bool = False


@ccall
def invalidate_isolation() -> None:
    """Call this after the user's Python code has run: it may have started a thread or set a handler."""
    global _is_stale
    _is_stale = True


@cfunc
def _has_signal_handler() -> bool:
    # The `signal` module converts each result to an enum, which takes 30 times as long.
    signals = __import__("_signal")
    for number in range(1, signals.NSIG):
        handler = signals.getsignal(number)
        if callable(handler) and handler is not signals.default_int_handler:
            return True
    return False


@cfunc
def is_isolated() -> bool:
    global _is_isolated, _is_stale
    if _is_stale:
        _is_isolated = len(sys._current_frames()) <= 1 and not _has_signal_handler()
        _is_stale = False
    return _is_isolated
