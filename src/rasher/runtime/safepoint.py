"""One test, made at each block call and loop step, for the stack limit, Ctrl-C, time limits and the GIL.

It passes while the stack pointer lies in a window. Emptying the window sends the next test to the slow
path; so does a change of thread, whose stack lies elsewhere.

Once `start_ticking` is called, a thread that needs no GIL empties the window a tick after each opening.
So running code attends at every tick, and the thread sleeps while no code runs.
"""

import _thread
from collections.abc import Callable
from typing import Final

from cython import NULL, address, cast, cclass, cfunc, final, inline, nogil

from rasher.runtime import host
from rasher.runtime.c import (
    BLANK,
    Address,
    PyErr_CheckSignals,
    PyOS_setsig,
    PyThread_acquire_lock,
    PyThread_acquire_lock_timed,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
    SignalHandler,
    Struct,
    atomic_add,
    atomic_exchange,
    atomic_load,
    cint,
    pause,
    u64,
    unlikely,
)
from rasher.runtime.errors import BQNError, Interrupted

# Room for the frames of whatever runs between two tests, Python's included.
_MARGIN: Final[int] = 192 << 10
_STACK_BYTES: Final[int] = 512 << 20
_MIN_STACK_BYTES: Final[int] = 2 << 20
_TICKER_STACK_BYTES: Final[int] = 1 << 20
_SIGINT: Final[int] = 2
# A thread that has waited Python's 5 ms for the GIL is sure to get it at a release. An earlier release
# only restarts its wait.
_TICK_MICROSECONDS: Final[int] = 6000
# Taking the GIL back can cost a tick, so work that has released it does so only this rarely.
_TICKS_BETWEEN_SIGNALS: Final[int] = 16
# Ctrl-C counts as unheeded once it has been seen pending so many times, this far apart.
_WATCHES: Final[int] = 4
_WATCH_MICROSECONDS: Final[int] = 100_000
# The steps of a tight loop between two tests.
STRETCH: Final[int] = 1 << 16


class Window(Struct):
    low: int
    span: int
    interrupted: int
    # From Ctrl-C until code runs on again. Freeing waits meanwhile, since it could take seconds.
    stopping: int


window: Window = BLANK
_threads = _thread._local()
_usual_handler: SignalHandler = NULL
# The ticker waits on this lock, which is NULL until it starts.
_alarm: Address = NULL
_asleep: int = 0
_due: int = 0
_skipped: int = 0
_ticks_in_work: int = 1

# Called at each tick. One may raise.
watchers: list[Callable[[], None]] = []
# Called when code runs on after Ctrl-C.
after_stop: list[Callable[[], None]] = []


@final
@cclass
class _Stack:
    low: int
    size: int

    def __init__(self, low: int, size: int) -> None:
        self.low, self.size = low, size

    def __dealloc__(self) -> None:
        """Its thread has ended, and a smaller stack may take its place."""
        window.span = 0


@cfunc
@inline
@nogil
def must_attend() -> bool:
    here: int = 0
    return cast(u64, cast(int, address(here)) - window.low) >= cast(u64, window.span)


@cfunc
@inline
def poll() -> int:
    return attend() if unlikely(must_attend()) else 0


@cfunc
@inline
def poll_at(step: int) -> int:
    """For a loop that may be long. A short one has no safepoint."""
    return poll() if unlikely(step & (STRETCH - 1) == STRETCH - 1) else 0


@cfunc
def _heed_signals() -> int:
    try:
        if atomic_exchange(address(window.interrupted), 0):
            raise Interrupted("Interrupted")
        PyErr_CheckSignals()
    except BaseException:
        window.stopping, window.span = 1, 0
        raise
    if atomic_exchange(address(window.stopping), 0):
        for action in after_stop:
            action()
    return 0


@cfunc
def attend() -> int:
    here: int = 0
    if atomic_exchange(address(_due), 0):
        with nogil:
            pause()
    stack: _Stack | None = getattr(_threads, "stack", None)
    if stack is None:
        stack = _threads.stack = _Stack(*host.stack_bounds())
    margin = min(_MARGIN, stack.size // 2)
    if cast(int, address(here)) < stack.low + margin:
        raise BQNError("Stack overflow")
    window.low = stack.low + margin
    atomic_exchange(address(window.span), stack.size - margin)
    if atomic_exchange(address(_asleep), 0):
        PyThread_release_lock(_alarm)
    _heed_signals()
    for watcher in watchers.copy():
        watcher()
    return 0


@cfunc
@nogil
def _tick(alarm: Address) -> None:
    while True:
        PyThread_acquire_lock_timed(alarm, _TICK_MICROSECONDS, 0)
        if atomic_add(address(_skipped), -1) > 0:
            continue
        atomic_exchange(address(_due), 1)
        # In this order, whoever opens the window again also finds the ticker asleep.
        atomic_exchange(address(_asleep), 1)
        atomic_exchange(address(window.span), 0)
        PyThread_acquire_lock(alarm, 1)


def start_ticking() -> None:
    """From now on, running code regularly hands over the GIL, runs signal handlers and calls watchers.

    If the system cannot start the thread, code runs without ticks, and a later call tries again.
    """
    global _alarm
    if _alarm == NULL:
        _alarm = PyThread_allocate_lock()
        PyThread_acquire_lock(_alarm, 1)
        default_size = _thread.stack_size(_TICKER_STACK_BYTES)
        if cast(int, PyThread_start_new_thread(_tick, _alarm)) == -1:
            PyThread_free_lock(_alarm)
            _alarm = NULL
        _thread.stack_size(default_size)


@cfunc
@nogil
def are_signals_due() -> bool:
    """For long work without the GIL: true now and then, when it should let Python's signal handlers run."""
    if not (atomic_load(address(_asleep)) and atomic_exchange(address(_asleep), 0)):
        return False
    PyThread_release_lock(_alarm)
    return atomic_add(address(_ticks_in_work), 1) % _TICKS_BETWEEN_SIGNALS == 0


def skip_ticks(count: int) -> None:
    """For work that has released the GIL, and that loses some progress at each stop. Zero ends it."""
    atomic_exchange(address(_skipped), count)


def _restart_ticking() -> None:
    global _alarm, _asleep
    if _alarm != NULL:
        _alarm, _asleep = NULL, 0
        start_ticking()


host.after_fork(_restart_ticking)


def add_watcher(watcher: Callable[[], None]) -> None:
    start_ticking()
    if _alarm == NULL:
        raise BQNError("The system cannot start the timer thread")
    watchers.append(watcher)


def remove_watcher(watcher: Callable[[], None]) -> None:
    watchers.remove(watcher)


@cfunc
@nogil
def _on_interrupt(number: cint) -> None:
    atomic_exchange(address(window.interrupted), 1)
    atomic_exchange(address(window.stopping), 1)
    atomic_exchange(address(window.span), 0)
    PyOS_setsig(number, _on_interrupt)


def check() -> None:
    """A safepoint for uncompiled code that waits or loops."""
    if atomic_load(address(window.interrupted)):
        attend()
    poll()


@cfunc
@nogil
def _wait_unless_stuck(lock: Address) -> bool:
    """False if Ctrl-C has found no safepoint for a while, as in a driver or a C function."""
    ignored: int = 0
    while not PyThread_acquire_lock_timed(lock, _WATCH_MICROSECONDS, 0):
        ignored = ignored + 1 if atomic_load(address(window.interrupted)) else 0
        if ignored == _WATCHES:
            return False
    return True


def _start_deep_thread(run: Callable[[int], None]) -> bool:
    """Call `run(stack_size)` on a new thread with the largest stack available. False if none can start."""
    if host.read_address_space_limit() != host.UNLIMITED:
        host.share_malloc_arena()
        # An error report needs this library, which cannot be mapped once the address space is full.
        __import__("unicodedata")
    size: int = host.limit_stack_size(_STACK_BYTES)
    while size >= _MIN_STACK_BYTES:
        default_size = _thread.stack_size(size)
        try:
            _thread.start_new_thread(run, (size,))
            return True
        except RuntimeError:
            size = size >> 21 << 20
        finally:
            _thread.stack_size(default_size)
    return False


def on_deep_stack(action: Callable[[], object], may_abandon: Callable[[], bool] = bool) -> object:
    """Run `action` on a thread with a large stack, with Ctrl-C delivered to its safepoints.

    If it does not heed Ctrl-C and `may_abandon()`, Interrupted is raised here, and the caller must exit.
    If the system cannot start a thread, `action` runs on the calling one.
    """
    global _usual_handler
    finished: Address = PyThread_allocate_lock()
    PyThread_acquire_lock(finished, 1)
    has_ended: bool = False
    results: list[object] = []
    failures: list[BaseException] = []

    def run(size: int) -> None:
        here: int = 0
        # The system keeps thread-local storage at the top of the stack, so less than `size` is left.
        _threads.stack = _Stack(cast(int, address(here)) - size + (1 << 20), size - (1 << 20))
        try:
            results.append(action())
        except BaseException as failure:
            failures.append(failure)
        PyThread_release_lock(finished)

    _usual_handler = PyOS_setsig(_SIGINT, _on_interrupt)
    try:
        if not _start_deep_thread(run):
            PyThread_free_lock(finished)
            return action()
        while not has_ended:
            with nogil:
                has_ended = _wait_unless_stuck(finished)
            if not has_ended and may_abandon():
                raise Interrupted("Interrupted")
        PyThread_free_lock(finished)
    finally:
        PyOS_setsig(_SIGINT, _usual_handler)
        window.interrupted = window.span = 0
    if failures:
        raise failures.pop()
    return results[0]
