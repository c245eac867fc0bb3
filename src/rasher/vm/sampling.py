"""For `--profile`: statements that say when they are running, and a thread that looks every millisecond."""

from typing import Final

from cython import NULL, address, cast, cclass, cfunc, final, no_gc, nogil

from rasher.runtime.c import (
    Address,
    Ints,
    PyThread_acquire_lock,
    PyThread_acquire_lock_timed,
    PyThread_allocate_lock,
    PyThread_start_new_thread,
    Word,
    Words,
    atomic_add,
    atomic_load,
)
from rasher.runtime.errors import BQNError, Source
from rasher.values.accelerator import discard
from rasher.values.words import ONE
from rasher.vm.nodes import Node, evaluate, link

_PERIOD_MICROSECONDS: Final[int] = 1000

is_sampling: bool = False
_current: Address = NULL
_statements: list["Timed"] = []


@no_gc
@final
@cclass
class Timed(Node):
    """The statement `x`."""

    source: Source
    is_result: bool
    samples: int

    @cfunc
    def run(self, frame: Words) -> Word:
        global _current
        outer, _current = _current, link(self)
        try:
            word = evaluate(self.x, frame)
            if self.is_result or self.tests:
                return word
            discard(word)
            return ONE
        finally:
            _current = outer


@cfunc
def timed(statement: Node, source: Source, is_result: bool) -> Node:
    node = Timed()
    node.x, node.source, node.is_result = link(statement), source, is_result
    node.tests, node.start, node.end = statement.tests, statement.start, statement.end
    _statements.append(node)
    return node


@cfunc
@nogil
def _sample(never_released: Address) -> None:
    while True:
        PyThread_acquire_lock_timed(never_released, _PERIOD_MICROSECONDS, 0)
        running = cast(Address, atomic_load(cast(Ints, address(_current))))
        if running != NULL:
            atomic_add(address(cast(Timed, running).samples), 1)


def start_sampling() -> None:
    """Time the code that is loaded from now on."""
    global is_sampling
    is_sampling = True
    lock = PyThread_allocate_lock()
    PyThread_acquire_lock(lock, 1)
    if cast(int, PyThread_start_new_thread(_sample, lock)) == -1:
        raise BQNError("--profile: the system cannot start the sampling thread")


def running() -> tuple[Source, int] | None:
    return None if _current == NULL else (cast(Timed, _current).source, cast(Timed, _current).start)


def samples() -> list[tuple[Source, int, int]]:
    """The place of each statement that was seen running, and how often it was."""
    found = []
    node: Timed
    for node in _statements:
        if node.samples:
            found.append((node.source, node.start, node.samples))
    return found
