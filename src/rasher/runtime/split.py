"""Runs an element-by-element kernel over the threads."""

from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.runtime.c import BLANK, Address, Bytes, Kernel, likely, u64
from rasher.runtime.table import family
from rasher.runtime.threads import Task, run_parts

# Elements in a part: enough to hide the cost of claiming one, and a whole number of words of bits.
PART: Final[int] = 1 << 15
# Below this many elements, waking the other threads costs more than they save.
THREADED: Final[int] = 1 << 17
# The same for the plainest work, in the bytes that it reads and writes.
THREADED_BYTES: Final[int] = 3 << 18
# A result of this many bytes would leave the caches anyway, so it is written past them, through a buffer
# that is small enough for reading and writing to overlap.
STREAMED: Final[int] = 24 << 20
STREAM_BUFFER: Final[int] = 1024

_stream: Kernel = family("stream")[0].run


@cfunc
@nogil
def stream(target: Address, source: Address, size: int) -> None:
    _stream(target, NULL, source, size, 0)


@no_gc
@final
@cclass
class _Split(Task):
    kernel: Kernel
    out: Bytes
    w: Bytes
    x: Bytes
    out_bits: int
    w_bits: int
    x_bits: int
    count: int
    extra: int
    streams: bool

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        buffer: Annotated[pointer[u64], STREAM_BUFFER // 8] = BLANK
        end = min(self.count, part * PART + PART)
        step: int = 8 * STREAM_BUFFER // self.out_bits if self.streams else PART
        start = part * PART
        while start < end:
            count, out = min(step, end - start), self.out + (start >> 3) * self.out_bits
            w, x = self.w + (start >> 3) * self.w_bits, self.x + (start >> 3) * self.x_bits
            failed = self.kernel(cast(Bytes, buffer) if self.streams else out, w, x, count, self.extra)
            if failed:
                return failed
            if self.streams:
                stream(out, buffer, count * self.out_bits >> 3)
            start += step
        return 0


@cfunc
def run_on_threads(
    kernel: Kernel,
    out: Address,
    out_bits: int,
    w: Address,
    w_bits: int,
    x: Address,
    x_bits: int,
    n: int,
    extra: int,
) -> int:
    task: _Split = _Split.__new__(_Split)
    task.kernel, task.count, task.extra = kernel, n, extra
    task.out, task.w, task.x = cast(Bytes, out), cast(Bytes, w), cast(Bytes, x)
    task.out_bits, task.w_bits, task.x_bits = out_bits, w_bits, x_bits
    if out_bits >= 8 and n * out_bits >= 8 * STREAMED and out != x and out != w:
        # Only whole cache lines are worth streaming, so the elements before the first go by themselves.
        head = 8 * (-cast(int, out) & 63) // out_bits
        task.streams = (head * w_bits | head * x_bits) & 7 == 0
        if task.streams and head:
            if kernel(out, w, x, head, extra):
                return 1
            task.out, task.count = task.out + head * out_bits // 8, n - head
            task.w, task.x = task.w + head * w_bits // 8, task.x + head * x_bits // 8
    return run_parts(task, (task.count + PART - 1) // PART)


@cfunc
@inline
def run_kernel(
    kernel: Kernel,
    out: Address,
    out_bits: int,
    w: Address,
    w_bits: int,
    x: Address,
    x_bits: int,
    n: int,
    extra: int,
) -> int:
    """Each pointer advances by its number of bits for an element. Nonzero if the kernel failed."""
    if likely(n < THREADED):
        return kernel(out, w, x, n, extra)
    return run_on_threads(kernel, out, out_bits, w, w_bits, x, x_bits, n, extra)
