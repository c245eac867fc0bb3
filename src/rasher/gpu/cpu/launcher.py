"""Runs generated kernels on the thread pool, and lends out the runtime's memory."""

from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final, no_gc, nogil

from rasher.runtime.c import Address, Bytes, Floats, Ints, Kernel
from rasher.runtime.memory import allocate, buffer_address, release, size_class
from rasher.runtime.threads import Task, run_parts

MOST_ARGUMENTS: Final[int] = 256
# In a compiled module, `int` means a machine integer.
_WHOLE = (0).__class__


@no_gc
@final
@cclass
class _Launch(Task):
    kernel: Kernel
    slots: Annotated[Ints, MOST_ARGUMENTS]

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        return self.kernel(self.slots, NULL, NULL, part, worker)


def launch(entry: int, parts: int, *arguments: object) -> int:
    """Each argument fills a slot: an i64, an f64, or the address of a buffer. Nonzero if a part gave up."""
    if len(arguments) > MOST_ARGUMENTS:
        raise ValueError("too many inputs for one kernel")
    task: _Launch = _Launch.__new__(_Launch)
    task.kernel = cast(Kernel, cast(Address, entry))
    slot: int = 0
    for argument in arguments:
        if type(argument) is float:
            cast(Floats, task.slots)[slot] = argument
        elif type(argument) is _WHOLE:
            task.slots[slot] = cast(int, argument)
        else:
            task.slots[slot] = cast(int, buffer_address(argument))
        slot += 1
    return run_parts(task, parts)


@final
@cclass
class Block:
    """Bytes for NumPy to wrap. Reused pages cost far less than the fresh ones that NumPy would map."""

    start: Bytes
    size: int

    def __init__(self, size: int) -> None:
        self.start, self.size = allocate(size_class(size)), size

    def __dealloc__(self) -> None:
        if self.start != NULL:
            release(self.start, size_class(self.size))

    @property
    def __array_interface__(self) -> dict[str, object]:
        return {"version": 3, "typestr": "|u1", "shape": (self.size,), "data": (cast(int, self.start), False)}
