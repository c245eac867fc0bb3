"""A chain as a list of steps, each of which makes one block of values from those of earlier ones."""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, inline, no_gc, nogil, pointer

from rasher.fusion.attempts import first_attempt, next_attempt, put_atom
from rasher.fusion.sources import Source
from rasher.fusion.terms import MAX_WEIGHT, Application, term_of
from rasher.kernels.kinds import ARRAYS, ATOM_LEFT, ATOM_RIGHT, BIT, F64, FLAT_KINDS, I8, SCAN
from rasher.runtime.c import BLANK, Address, Bytes, Floats, Kernel, Ref, Struct, Word
from rasher.runtime.threads import Task, thread_count
from rasher.values.array import Array, is_deferred, new_list
from rasher.values.elements import conversions, place_of
from rasher.values.storage import kind_of
from rasher.values.words import NOTHING, at, is_object

# Each operation needs up to five steps, with its arguments.
MAX_STEPS: Final[int] = 5 * MAX_WEIGHT + 3

# The bytes of one step's block. Shorter blocks pay for more calls, and longer ones leave the cache.
BLOCK_BYTES: Final[int] = 4096
# Buffers are staggered, since addresses 4 KB apart make loads wait on unrelated stores.
STRIDE: Final[int] = BLOCK_BYTES + 256

# What a step does.
LEAF: Final[int] = 0
ATOM: Final[int] = 1
SOURCE: Final[int] = 2
KERNEL: Final[int] = 3
RUNNING: Final[int] = 4


class Step(Struct):
    action: int
    kind: int
    # The value that it gives, by which a second use finds it.
    value: Word
    # A leaf's elements, or the term of any other step that has one.
    data: Address
    atom: Word
    kernel: Kernel
    fallible: bool
    w: int
    x: int
    buffer: int


@no_gc
@cclass
class Steps(Task):
    steps: Annotated[pointer[Step], MAX_STEPS]
    count: int
    # The step that is a scan, or ¯1.
    scan: int
    # What the steps point into, which must outlive them even if another thread resolves it.
    held: list[object]
    # One function that does the work of all the kernels, or NULL.
    fused: Kernel
    scratch: Array
    scratch_bytes: int

    @cfunc
    def add(self, action: int, kind: int, value: Word) -> Ref[Step]:
        step = cast(Ref[Step], self.steps + self.count)
        step.action, step.kind, step.value, step.fallible, step.data = action, kind, value, False, NULL
        self.count += 1
        return step

    @cfunc
    def find(self, word: Word) -> int:
        """The step that gives an array."""
        for index in range(self.count):
            if self.steps[index].value == word:
                return index
        array = cast(Array, at(word))
        if not is_deferred(word):
            self.add(LEAF, array.kind, word).data = array.data
            return self.count - 1
        term = term_of(word)
        self.held.append(term)
        if not isinstance(term, Application):
            self.add(SOURCE, cast(Source, term).kind, word).data = cast(Address, term)
            return self.count - 1
        if cast(Application, term).scans:
            return self.add_scan(cast(Application, term), word)
        return self.add_application(cast(Application, term), word)

    @cfunc
    def add_scan(self, term: Application, word: Word) -> int:
        x = self.find(term.x)
        if term.entry == NULL or term.chosen_for != self.steps[x].kind:
            term.entry, term.chosen_for = (
                term.op.first[SCAN * FLAT_KINDS + self.steps[x].kind],
                self.steps[x].kind,
            )
        x = self.as_kind(x, 0, term.entry.input)
        step = self.add(RUNNING, term.entry.result, word)
        step.kernel, step.fallible, step.w, step.x = term.entry.run, True, x, x
        step.data, self.scan = cast(Address, term), self.count - 1
        return self.scan

    @cfunc
    def add_application(self, term: Application, word: Word) -> int:
        monadic: bool = term.w == NOTHING
        x = self.find(term.x) if is_object(term.x) else -1
        w = self.find(term.w) if is_object(term.w) else -1
        kind = self.steps[x].kind if x >= 0 else kind_of(term.x)
        if kind < term.op.changes_from:
            return x
        if not monadic:
            kind = max(kind, self.steps[w].kind if w >= 0 else kind_of(term.w))
        if term.entry == NULL or term.chosen_for != kind:
            form = ATOM_RIGHT if x < 0 else ARRAYS if monadic or w >= 0 else ATOM_LEFT
            term.entry, term.chosen_for = first_attempt(term.op, form, kind, term.w), kind
        same = w == x
        x = self.as_kind(x, term.x, term.entry.input)
        w = x if monadic or same else self.as_kind(w, term.w, term.entry.input)
        step = self.add(KERNEL, term.entry.result, word)
        step.kernel, step.fallible, step.w, step.x = term.entry.run, term.entry.fallible != 0, w, x
        step.data = cast(Address, term)
        return self.count - 1

    @cfunc
    def as_kind(self, index: int, atom: Word, kind: int) -> int:
        if index < 0:
            put_atom(address(self.add(ATOM, kind, 0).atom), kind, atom)
        elif self.steps[index].kind != kind:
            step = self.add(KERNEL, kind, 0)
            step.kernel, step.w, step.x = (
                conversions[self.steps[index].kind * FLAT_KINDS + kind].run,
                index,
                index,
            )
        else:
            return index
        return self.count - 1

    @cfunc
    def widest(self) -> int:
        kind: int = BIT
        for index in range(self.count):
            if self.steps[index].action != ATOM:
                kind = max(
                    kind,
                    self.steps[index].kind if self.steps[index].kind <= F64 else self.steps[index].kind - F64,
                )
        return kind

    @cfunc
    def lay_out(self, spare: int) -> int:
        """Give each step a buffer that no step still wanted is using, and each thread spare bytes."""
        last_use: Annotated[pointer[int], MAX_STEPS] = BLANK
        busy_until: Annotated[pointer[int], MAX_STEPS] = BLANK
        for index in range(self.count):
            last_use[index] = self.count
            if self.steps[index].action >= KERNEL and self.fused == NULL:
                last_use[self.steps[index].w] = last_use[self.steps[index].x] = index
        buffers: int = 0
        for index in range(self.count):
            if self.steps[index].action >= SOURCE:
                buffer: int = 0
                while buffer < buffers and busy_until[buffer] >= index:
                    buffer += 1
                buffers = max(buffers, buffer + 1)
                busy_until[buffer] = last_use[index]
                self.steps[index].buffer = buffer * STRIDE
        self.scratch_bytes = buffers * STRIDE + spare
        self.scratch = new_list(I8, self.scratch_bytes * thread_count())
        return 0

    @cfunc
    def widen(self, failed: int) -> bool:
        if failed:
            term = cast(Application, self.steps[failed - 1].data)
            term.entry = next_attempt(term.op, term.entry)
        return failed != 0

    @cfunc
    @nogil
    def run_steps(
        self, values: pointer[Bytes], end: int, start: int, count: int, worker: int, out: Bytes, carry: Floats
    ) -> int:
        """Run the steps before `end` on a block. The last writes to `out`, unless that is NULL.

        Gives zero, or one more than the index of a step that failed.
        """
        scratch = self.scratch.data + worker * self.scratch_bytes
        for index in range(end):
            step = cast(Ref[Step], self.steps + index)
            if step.action == LEAF:
                values[index] = place_of(cast(Bytes, step.data), step.kind, start)
            elif step.action == ATOM:
                values[index] = cast(Bytes, address(step.atom))
            elif step.action == SOURCE:
                values[index] = cast(Source, step.data).read(scratch + step.buffer, start, count)
            else:
                values[index] = out if index == end - 1 and out != NULL else scratch + step.buffer
                if self.fused == NULL and _run_kernel(step, values, index, count, carry):
                    return index + 1
        if self.fused != NULL and self.fused(values[end - 1], values, NULL, count, 0):
            for index in range(end):
                step = cast(Ref[Step], self.steps + index)
                if step.action == KERNEL and _run_kernel(step, values, index, count, carry):
                    return index + 1
        return 0


@cfunc
@inline
@nogil
def _run_kernel(step: Ref[Step], values: pointer[Bytes], index: int, count: int, carry: Floats) -> int:
    left = cast(Bytes, carry) if step.action == RUNNING else values[step.w]
    return step.kernel(values[index], left, values[step.x], count, 0)
