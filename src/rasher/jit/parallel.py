"""Runs a pure compiled Each or Table on all threads."""

from typing import Annotated, Final

from cython import address, cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.kernels.kinds import I8, STOPPED
from rasher.runtime.c import BLANK, Address, Bytes, Ints, LoopPart, Word, Words, atomic_exchange, memset
from rasher.runtime.safepoint import poll, skip_ticks, window
from rasher.runtime.threads import Task, run_parts, thread_count
from rasher.values.array import Array, new_framed, new_list, take, wrap
from rasher.values.elements import narrowest
from rasher.values.words import UNSET, at, is_object, to_float

# In ticks of the interpreter: the work that repays waking the other threads, and the most in one part.
_WORTH_SHARING: Final[int] = 50_000
_LARGEST_PART: Final[int] = 1_000_000
# Parts for each thread, which even out elements of unequal cost.
_PARTS_EACH: Final[int] = 32
# The stack that a part may use. A deeper recursion fails, and the loop runs again on the caller's stack.
_STACK_BYTES: Final[int] = 96 << 10
# The ticks of `rasher.runtime.safepoint` between stops: few enough for a prompt Ctrl-C from Python.
_SKIPPED_TICKS: Final[int] = 16
_MOST_STALLS: Final[int] = 3

# Whether the last loop was given up after it had started.
_abandoned: bool = False


@cfunc
def new_results(kind: int, first: Word, second: Word) -> Word:
    """An array with the axes of two borrowed ones. A number stands for a list, and UNSET for no axes."""
    lengths: Annotated[Ints, 2] = BLANK
    ranks: Annotated[Ints, 2] = BLANK
    shapes: Annotated[pointer[Ints], 2] = BLANK
    for side in range(2):
        word: Word = second if side else first
        if is_object(word):
            ranks[side], shapes[side] = cast(Array, at(word)).rank, cast(Array, at(word)).shape
        else:
            lengths[side] = cast(int, to_float(word)) if word else 0
            ranks[side], shapes[side] = word != UNSET, lengths + side
    return wrap(new_framed(kind, ranks[0], shapes[0], ranks[1], shapes[1]))


@no_gc
@final
@cclass
class _Loop(Task):
    function: LoopPart
    table: Address
    environment: Address
    out: Bytes
    count: int
    step: int
    done: Bytes
    failed: bool

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        if self.done[part]:
            return 0
        start = part * self.step
        limit = cast(int, address(start)) - _STACK_BYTES
        status = self.function(
            self.table, self.environment, limit, self.out, start, min(self.count, start + self.step)
        )
        self.done[part] = status == 0
        if status != 0 and status != STOPPED:
            # A later element may never end, so the other threads are told to stop.
            self.failed = True
            atomic_exchange(address(window.span), 0)
        return status != 0


@cfunc
def _has_changed(variables: Words) -> bool:
    while variables[0]:
        if cast(Words, variables[0])[0] != variables[1]:
            return True
        variables += 2
    return False


@cfunc
def share_loop(
    function: LoopPart,
    table: Address,
    environment: Address,
    kind: int,
    first: Word,
    second: Word,
    cost: int,
    variables: Words,
) -> Word:
    """Return the results, or UNSET if the interpreter must run the loop instead.

    That happens if an element fails, or if one of `variables` is assigned at a safepoint. `variables` holds
    pairs of an address and the value that the loop assumes there, and ends with a null address.
    """
    global _abandoned
    result = cast(Array, take(new_results(kind, first, second)))
    task: _Loop = _Loop.__new__(_Loop)
    task.function, task.table, task.environment, task.out = function, table, environment, result.data
    task.count = cast(Array, at(first)).size
    work = result.size * cost
    parts: int = 1 if work < _WORTH_SHARING else max(_PARTS_EACH * thread_count(), work // _LARGEST_PART)
    task.step = (task.count + parts - 1) // parts
    parts = (task.count + task.step - 1) // task.step
    done = new_list(I8, parts)
    task.done = done.data
    memset(task.done, 0, parts)
    # A stop that raises nothing loses the parts in progress, so it may happen only so often with none done.
    stalls: int = 0
    finished: int = 0
    while stalls < _MOST_STALLS and not task.failed:
        if parts > 1:
            skip_ticks(_SKIPPED_TICKS << stalls)
        try:
            poll()
            if _has_changed(variables):
                break
            if run_parts(task, parts) == 0:
                return wrap(narrowest(result))
        finally:
            if parts > 1:
                skip_ticks(0)
        before, finished = finished, 0
        for part in range(parts):
            finished += task.done[part]
        stalls += finished == before
    poll()
    _abandoned = True
    return UNSET


@cfunc
def was_abandoned() -> bool:
    global _abandoned
    found, _abandoned = _abandoned, False
    return found
