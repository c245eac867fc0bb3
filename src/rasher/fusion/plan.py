"""Runs a chain of kernels over blocks that fit the L1 cache, on all threads.

Each operation starts with its narrowest attempt. If one fails on any block, it moves to its next attempt
and the chain starts again; the first and last blocks are tried beforehand, which settles most of those.

A scan, and a fold that must keep its order, need a total from the part before. Parts take turns for that
one step, and do the rest of their work at once.
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.fusion.attempts import ADD, MAXIMUM, MINIMUM, Operation
from rasher.fusion.registers import fused_kernel
from rasher.fusion.steps import ATOM, BLOCK_BYTES, KERNEL, LEAF, MAX_STEPS, SOURCE, STRIDE, Step, Steps
from rasher.fusion.terms import Application, Selection, isolate, term_of
from rasher.kernels.kinds import BIT, F64, FLAT_KINDS, FOLD
from rasher.runtime import activity
from rasher.runtime.c import (
    BLANK,
    INFINITY,
    Address,
    Bytes,
    Entry,
    Floats,
    Kernel,
    PyThread_acquire_lock,
    PyThread_acquire_lock_timed,
    PyThread_allocate_lock,
    Ref,
    Word,
    atomic_add,
    atomic_exchange,
    atomic_load,
    fabs,
    memcpy,
    pause,
)
from rasher.runtime.safepoint import window
from rasher.runtime.split import PART, STREAM_BUFFER, STREAMED, THREADED_BYTES, stream
from rasher.runtime.table import family
from rasher.runtime.threads import run_in_order, run_in_turns, run_parts, thread_count
from rasher.values.array import Array, is_deferred, is_writable, new_like, new_list, resolve, take
from rasher.values.elements import place_of, reshaped, sliced
from rasher.values.storage import data_bytes, element_bits, width_shift
from rasher.values.words import at, is_unique, keep, lend

# Pauses, some 100 µs, after which the thread whose turn it is has probably lost its core.
_SPINS: Final[int] = 4000

_never_released: Address = PyThread_allocate_lock()
PyThread_acquire_lock(_never_released, 1)
_compressions: pointer[Entry] = family("compress")


@no_gc
@final
@cclass
class Elementwise(Application):
    @cfunc
    def compute(self, array: Array) -> Array:
        return Plan(lend(array), 1).store()


@no_gc
@final
@cclass
class Plan(Steps):
    root: Word
    # The elements that it runs on.
    first: int
    size: int
    block: int
    # Where the last step writes, or NULL.
    out: Bytes
    streams: bool
    # A fold of the last step's blocks, into one total for each part, or in order into a single one.
    fold: Kernel
    totals: Floats
    in_order: bool
    # The bits that choose the elements to fold, or NULL.
    mask: Bytes
    # The part whose turn it is, with a scan's total before it.
    turn: int
    carry: float
    abandoned: int
    is_shared: bool
    is_crowded: bool

    def __init__(self, root: Word, scans: int) -> None:
        self.root, self.size = root, cast(Array, at(root)).size
        if is_deferred(root):
            isolate(root, scans)

    @cfunc
    def choose_steps(self, op: Operation | None) -> int:
        while True:
            self.count, self.scan, self.held, self.out = 0, -1, [], NULL
            last = self.find(self.root)
            if self.scan < 0 or not (self.in_order or _is_real_sum(cast(Ref[Step], self.steps + self.scan))):
                break
            resolve(self.steps[self.scan].value)
        if op is not None:
            kind: int = F64 if self.in_order else max(self.steps[last].kind, self.mask != NULL)
            entry = op.first[FOLD * FLAT_KINDS + kind]
            self.as_kind(last, 0, entry.input)
            self.fold = entry.run
        return 0

    @cfunc
    def prepare(self, op: Operation | None) -> int:
        """Choose the steps, until they pass on both ends of the arrays. `op` is the fold, if any."""
        values: Annotated[pointer[Bytes], MAX_STEPS] = BLANK
        sample: int = min(self.size, 128)
        carry: float = 0
        while True:
            self.choose_steps(op)
            self.fused = NULL
            self.lay_out(0)
            failed = self.run_steps(values, self.count, self.first, sample, 0, NULL, address(carry))
            if not failed:
                start = self.first + ((self.size - sample) & -64)
                failed = self.run_steps(values, self.count, start, sample, 0, NULL, address(carry))
            if not self.widen(failed):
                break
        working: int = 0
        moved: int = 0
        for index in range(self.count):
            working += self.steps[index].action >= SOURCE
            moved += 0 if self.steps[index].action == ATOM else data_bytes(self.steps[index].kind, self.size)
        alone: bool = self.mask == NULL and (working == 0 or (working == 1 and op is None))
        self.block = PART if alone else 8 * BLOCK_BYTES // element_bits(self.widest())
        self.is_shared = thread_count() > 1 and moved >= THREADED_BYTES and not (self.in_order and alone)
        self.fused = fused_kernel(self, self.size)
        self.lay_out(8 * PART + STRIDE if self.in_order and self.is_shared else STRIDE)
        if working + (op is not None) > 1 and activity.listeners:
            activity.note("fused in registers" if self.fused != NULL else "fused")
        self.turn = self.abandoned = 0
        self.carry = _identity(cast(Ref[Step], self.steps + self.scan)) if self.scan >= 0 else 0
        return 0

    @cfunc
    @nogil
    def await_turn(self, part: int) -> bool:
        """False if it will never come."""
        spins: int = 0
        while atomic_load(address(self.turn)) != part:
            if atomic_load(address(self.abandoned)) or atomic_load(address(window.interrupted)):
                return False
            spins += 1
            if spins < _SPINS:
                pause()
            else:
                self.is_crowded = True
                PyThread_acquire_lock_timed(_never_released, 20, 0)
        return True

    @cfunc
    @nogil
    def carry_into(self, part: int, length: int, worker: int, carry: Floats) -> int:
        """Fold a part of the scan's argument, so as to pass the total on before the scan is done."""
        values: Annotated[pointer[Bytes], MAX_STEPS] = BLANK
        step = cast(Ref[Step], self.steps + self.scan)
        fold = cast(Application, step.data).op.first[FOLD * FLAT_KINDS + self.steps[step.x].kind].run
        total = _identity(step)
        for offset in range(0, length, self.block):
            count = min(self.block, length - offset)
            failed = self.run_steps(values, step.x + 1, part * PART + offset, count, worker, NULL, NULL)
            if failed:
                return failed
            fold(address(total), NULL, values[step.x], count, 0)
        if not self.await_turn(part):
            return -1
        carry[0] = self.carry
        self.carry = cast(Application, step.data).op.on_floats(self.carry, total)
        atomic_add(address(self.turn), 1)
        return 0

    @cfunc
    @nogil
    def chosen(self, target: Bytes, block: Bytes, start: int, count: int) -> int:
        """Copy the elements of a block that the mask chooses, and count them."""
        ones: float = 0
        ADD.first[FOLD * FLAT_KINDS + BIT].run(address(ones), NULL, self.mask + start // 8, count, 0)
        kind = self.steps[self.count - 1].kind
        _compressions[kind].run(target, self.mask + start // 8, block, count, cast(int, ones))
        return cast(int, ones)

    @cfunc
    @nogil
    def run_in_turn(self, turn: int, worker: int) -> int:
        """For a fold in order: make all of a part's f64 values, and then fold them."""
        values: Annotated[pointer[Bytes], MAX_STEPS] = BLANK
        start = ((self.size - 1) // PART - turn) * PART
        length: int = min(PART, self.size - start)
        kept = self.scratch.data + (worker + 1) * self.scratch_bytes - 8 * PART - STRIDE
        done: int = 0
        for offset in range(0, length, self.block):
            count, out = min(self.block, length - offset), kept + 8 * done
            failed = self.run_steps(
                values, self.count, start + offset, count, worker, out if self.mask == NULL else NULL, NULL
            )
            if failed:
                return failed
            if self.mask != NULL:
                count = self.chosen(out, values[self.count - 1], start + offset, count)
            elif values[self.count - 1] != out:
                memcpy(out, values[self.count - 1], 8 * count)
            done += count
        if not self.await_turn(turn):
            return -1
        self.fold(self.totals, NULL, kept, done, 0)
        atomic_add(address(self.turn), 1)
        return 0

    @cfunc
    @nogil
    def run_part(self, part: int, worker: int) -> int:
        values: Annotated[pointer[Bytes], MAX_STEPS] = BLANK
        if self.in_order:
            part = (self.size - 1) // PART - part
        length: int = min(PART, self.size - part * PART)
        # Threads keep their totals apart until the end, so as not to share a cache line meanwhile.
        total: float = 0 if self.totals == NULL else self.totals[0 if self.in_order else part]
        carry: float = 0 if self.is_shared else self.carry
        failed: int = (
            self.carry_into(part, length, worker, address(carry)) if self.scan >= 0 and self.is_shared else 0
        )
        kind, blocks = self.steps[self.count - 1].kind, (length + self.block - 1) // self.block
        for index in range(0 if failed else blocks):
            offset: int = (blocks - 1 - index if self.in_order else index) * self.block
            start, count = part * PART + offset, min(self.block, length - offset)
            out: Bytes = place_of(self.out, kind, start) if self.out != NULL and not self.streams else NULL
            failed = self.run_steps(
                values, self.count, self.first + start, count, worker, out, address(carry)
            )
            if failed:
                break
            block = values[self.count - 1]
            if self.streams:
                stream(place_of(self.out, kind, start), block, data_bytes(kind, count))
            if self.mask != NULL:
                block = self.scratch.data + (worker + 1) * self.scratch_bytes - STRIDE
                count = self.chosen(block, values[self.count - 1], start, count)
            if self.totals != NULL and count:
                self.fold(address(total), NULL, block, count, 0)
        if self.totals != NULL:
            self.totals[0 if self.in_order else part] = total
        if not self.is_shared:
            self.carry = carry
        return failed

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        failed = (
            self.run_in_turn(part, worker)
            if self.in_order and self.is_shared
            else self.run_part(part, worker)
        )
        if failed > 0:
            atomic_exchange(address(self.abandoned), 1)
        elif self.is_crowded and worker:
            # Threads that share a core would take turns at the scheduler's pace, so all but one stand back.
            self.is_crowded = False
            PyThread_acquire_lock_timed(_never_released, 500, 0)
        return 0 if failed < 0 and atomic_load(address(self.abandoned)) else failed

    @cfunc
    def run_all(self) -> bool:
        """False if an attempt failed, and the chain must start again."""
        parts = (self.size + PART - 1) // PART
        if not self.is_shared:
            return not self.widen(run_in_order(self, parts))
        waits: bool = self.in_order or self.scan >= 0
        return not self.widen(run_in_turns(self, parts) if waits else run_parts(self, parts))

    @cfunc
    def spare_leaf(self) -> Array | None:
        """An argument that can take the result: nothing else sees it, and no step can ask to start again.

        Ctrl-C can leave it half written, but only a local variable, which dies then, holds a deferred array.
        """
        for index in range(self.count):
            if self.steps[index].fallible:
                return None
        for index in range(self.count):
            step = cast(Ref[Step], self.steps + index)
            if (
                step.action == LEAF
                and step.kind == self.steps[self.count - 1].kind
                and is_writable(step.value)
            ):
                return cast(Array, at(step.value))
        return None

    @cfunc
    def store(self) -> Array:
        model = cast(Array, at(self.root))
        while True:
            self.prepare(None)
            last = cast(Ref[Step], self.steps + (self.count - 1))
            if last.action != KERNEL:
                return reshaped(cast(Array, take(keep(last.value))), model.rank, model.shape)
            result = self.spare_leaf()
            self.streams = (
                result is None and last.kind != BIT and data_bytes(last.kind, self.size) >= STREAMED
            )
            if self.streams:
                self.block = min(self.block, STREAM_BUFFER >> width_shift(last.kind))
            if result is None:
                result = new_like(last.kind, model)
            self.out = result.data
            if self.run_all():
                return result

    @cfunc
    def slab(self, first: int, count: int) -> Array:
        """Some of the elements as a list, from a multiple of 64. The plan has no scan."""
        self.first, self.size = first, count
        while True:
            self.prepare(None)
            last = cast(Ref[Step], self.steps + (self.count - 1))
            if last.action != KERNEL:
                return sliced(cast(Array, take(keep(last.value))), first, 1, address(count), 0, NULL)
            result = new_list(last.kind, count)
            self.out = result.data
            if self.run_all():
                return result

    @cfunc
    def folded(self, op: Operation, initial: float) -> float:
        parts = (self.size + PART - 1) // PART
        totals = new_list(F64, parts)
        self.totals = cast(Floats, totals.data)
        self.in_order = op is not ADD and op is not MINIMUM and op is not MAXIMUM
        while True:
            self.prepare(op)
            if op is ADD and not self.in_order:
                self.in_order = self.steps[self.count - 1].kind == F64 or not is_small_integer(initial)
                if self.in_order:
                    continue
            for part in range(parts):
                self.totals[part] = 0 if op is ADD and not self.in_order else initial
            if not self.run_all():
                continue
            if self.in_order:
                return self.totals[0]
            total: float = initial
            reach: float = 0
            for part in range(parts - 1, -1, -1):
                total = op.on_floats(self.totals[part], total)
                reach = max(reach, fabs(total))
            # Within a part, a running sum strays less than 2**46 from the one at its end.
            if op is not ADD or reach < 2.0**53 - 2.0**47:
                return total
            self.in_order = True


@cfunc
def _is_real_sum(scan: Ref[Step]) -> bool:
    """Whether a scan must add in order, so that no part can know its total before its turn."""
    return scan.kind == F64 and cast(Application, scan.data).op is ADD


@cfunc
@nogil
def _identity(scan: Ref[Step]) -> float:
    """A value of a scan's kind that it can start from."""
    if cast(Application, scan.data).op is ADD:
        return 0
    bound: float = INFINITY if scan.kind == F64 else cast(int, 1) << (element_bits(scan.kind) - 1)
    return bound - 1 if cast(Application, scan.data).op is MINIMUM else -bound


@cfunc
@nogil
def is_small_integer(value: float) -> bool:
    """Whether sums of it with a few million i32 values are exact."""
    return fabs(value) < 2.0**50 and value == cast(int, value)


@cfunc
def fold_chain(op: Operation, x: Word, initial: float) -> float:
    """Fold a large numeric array, which may be deferred, from the right."""
    if not (is_deferred(x) and is_unique(x) and isinstance(term_of(x), Selection)):
        return Plan(x, 1).folded(op, initial)
    selection = cast(Selection, term_of(x))
    plan = Plan(selection.x, 1)
    plan.mask = selection.mask.data
    return plan.folded(op, initial)
