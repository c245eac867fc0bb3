"""The thread pool. Workers start at first use, spin briefly between tasks, and then sleep.

A task's parts are dealt into one run for each thread, which helps with the others' runs once its own is done.
So a thread meets the same elements in one task after another, and finds them in its own cache.
"""

import _thread
import os
from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, nogil, pointer

from rasher.runtime import host
from rasher.runtime.c import (
    BLANK,
    Address,
    Ints,
    PyErr_CheckSignals,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
    Struct,
    atomic_add,
    atomic_exchange,
    atomic_load,
    pause,
)
from rasher.runtime.errors import BQNError
from rasher.runtime.memory import keep_on_heap
from rasher.runtime.safepoint import are_signals_due, attend, window

MAX_THREADS: Final[int] = 256

# Pauses before an idle worker sleeps, some 100 µs. Waking one costs the caller a system call.
_SPINS: Final[int] = 4000
# A task also runs on its caller's thread, where only a safepoint's margin is left, so it needs little stack.
_WORKER_STACK_BYTES: Final[int] = 2 << 20
# Each run has this many words to itself, two cache lines: its next part, and its end.
_APART: Final[int] = 16


@cclass
class Task:
    """Work in numbered parts that may run at once, without the GIL."""

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        """Do one part. `worker` is below `thread_count()`. A nonzero result abandons the task."""
        return 0


keep_on_heap(Task)


class Pool(Struct):
    wanted: int
    started: int
    claimed: int
    task: Address
    runs: int
    outcome: int
    # A worker may join only while `round` is odd, and counts itself in `active` before it looks.
    round: int
    active: int
    # Whether the caller has yet to come back from waking the workers.
    waking: int
    asleep: Annotated[Ints, MAX_THREADS]
    alarms: Annotated[pointer[Address], MAX_THREADS]
    cursors: Annotated[Ints, _APART * MAX_THREADS]


_pool: Pool = BLANK
_paused: int = 0
# Lowered when the system cannot start another worker, or the address space is limited.
_max_workers: int = MAX_THREADS


@cfunc
def thread_count() -> int:
    if _pool.wanted == 0:
        set_threads(default_threads())
    return _pool.wanted


def default_threads() -> int:
    setting = os.environ.get("RASHER_THREADS", "")
    if not setting:
        return host.usable_cores()
    if not setting.isdecimal() or int(setting) < 1:
        raise BQNError(f"RASHER_THREADS must be a positive whole number, not {setting!r}")
    return int(setting)


def set_threads(count: int) -> None:
    _pool.wanted = min(count, MAX_THREADS)


def pause_pool(change: int) -> None:
    """While the changes add up to more than zero, all work stays on the threads that ask for it."""
    global _paused
    _paused += change


def threads() -> int:
    return thread_count()


@cfunc
@nogil
def _take_parts(worker: int) -> bool:
    """False if the caller's thread broke off for signals."""
    run, left = worker % _pool.runs, _pool.runs
    while left and atomic_load(address(_pool.outcome)) == 0:
        if worker == 0 and are_signals_due():
            return False
        cursor: Ints = _pool.cursors + run * _APART
        part = atomic_load(cursor)
        if part >= cursor[1] or (part := atomic_add(cursor, 1)) >= cursor[1]:
            run, left = (run + 1) % _pool.runs, left - 1
            continue
        outcome = -1 if atomic_load(address(window.interrupted)) else cast(Task, _pool.task).run(part, worker)
        if outcome != 0:
            atomic_exchange(address(_pool.outcome), outcome)
    return True


@cfunc
@nogil
def _serve(argument: Address) -> None:
    worker = cast(int, argument)
    served: int = 0
    spins: int = 0
    while True:
        current = atomic_load(address(_pool.round))
        if current & 1 and current != served:
            served, spins = current, 0
            atomic_add(address(_pool.active), 1)
            if atomic_load(address(_pool.round)) == current and worker < _pool.wanted:
                _take_parts(worker)
            atomic_add(address(_pool.active), -1)
            # Then this thread has most likely taken the caller's core, and spinning would keep it.
            if atomic_load(address(_pool.waking)):
                spins = _SPINS
        elif spins < _SPINS:
            spins += 1
            pause()
        else:
            spins = 0
            atomic_exchange(_pool.asleep + worker, 1)
            # If a task came meanwhile, whoever clears the flag first decides whether the alarm rings.
            if atomic_load(address(_pool.round)) == current or not atomic_exchange(_pool.asleep + worker, 0):
                PyThread_acquire_lock(_pool.alarms[worker], 1)


@cfunc
def _start_workers() -> int:
    """Start as many as the system allows. The threads that exist take the runs of those that do not."""
    global _max_workers
    _max_workers = min(_max_workers, cast(int, host.read_address_space_limit()) // 16 // _WORKER_STACK_BYTES)
    default_size = _thread.stack_size(_WORKER_STACK_BYTES)
    while _pool.started < min(_pool.wanted - 1, _max_workers):
        worker: int = _pool.started + 1
        _pool.asleep[worker] = 0
        _pool.alarms[worker] = PyThread_allocate_lock()
        PyThread_acquire_lock(_pool.alarms[worker], 1)
        if cast(int, PyThread_start_new_thread(_serve, cast(Address, worker))) == -1:
            _max_workers = _pool.started
        else:
            _pool.started = worker
    _thread.stack_size(default_size)
    return 0


@cfunc
@nogil
def _share(task: Address, parts: int, runs: int) -> None:
    _pool.task, _pool.runs, _pool.outcome = task, runs, 0
    for run in range(runs):
        _pool.cursors[run * _APART] = parts * run // runs
        _pool.cursors[run * _APART + 1] = parts * (run + 1) // runs
    atomic_add(address(_pool.round), 1)
    for worker in range(1, min(parts, _pool.wanted, _pool.started + 1)):
        if atomic_exchange(_pool.asleep + worker, 0):
            atomic_exchange(address(_pool.waking), 1)
            PyThread_release_lock(_pool.alarms[worker])
    _pool.waking = 0


@cfunc
@nogil
def _end_round() -> None:
    atomic_add(address(_pool.round), 1)
    while atomic_load(address(_pool.active)):
        pause()


@cfunc
def _finish_with_signals() -> int:
    """The other threads go on while a handler runs, and stop if it raises."""
    is_done: bool = False
    try:
        while not is_done:
            PyErr_CheckSignals()
            with nogil:
                is_done = _take_parts(0)
    finally:
        with nogil:
            if not is_done:
                atomic_exchange(address(_pool.outcome), -1)
            _end_round()
        _pool.claimed = is_done
    return 0


@cfunc
def run_in_order(task: Task, parts: int) -> int:
    """As `run_parts`, on the calling thread alone."""
    outcome: int = 0
    part: int = 0
    while part < parts and outcome == 0:
        if part:
            PyErr_CheckSignals()
        with nogil:
            while part < parts and outcome == 0:
                outcome = -1 if atomic_load(address(window.interrupted)) else task.run(part, 0)
                part += 1
                if are_signals_due():
                    break
    return _raise_interrupt() if outcome < 0 else outcome


@cfunc
def run_parts(task: Task, parts: int) -> int:
    """Run every part, on all threads. Gives 0, or the positive result of a part that gave up."""
    return _run_dealt(task, parts, min(parts, thread_count()))


@cfunc
def run_in_turns(task: Task, parts: int) -> int:
    """As `run_parts`, but no part starts before an earlier one, so it may wait for those."""
    return _run_dealt(task, parts, 1)


@cfunc
def _run_dealt(task: Task, parts: int, runs: int) -> int:
    if parts == 1:
        return task.run(0, 0)
    if parts and not _paused and _pool.started < min(thread_count() - 1, _max_workers):
        _start_workers()
    if parts == 0 or thread_count() == 1 or _pool.claimed or _paused:
        return run_in_order(task, parts)
    is_done: bool
    _pool.claimed = 1
    with nogil:
        _share(cast(Address, task), parts, runs)
        is_done = _take_parts(0)
        if is_done:
            _end_round()
    if not is_done:
        _finish_with_signals()
    outcome: int = _pool.outcome
    _pool.claimed = 0
    return _raise_interrupt() if outcome < 0 else outcome


@cfunc
def _raise_interrupt() -> int:
    window.interrupted = 1
    return attend()


def _forget_workers() -> None:
    _pool.started = _pool.claimed = _pool.active = _pool.round = 0
    _pool.task = NULL


host.after_fork(_forget_workers)
