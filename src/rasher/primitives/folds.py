"""Folds and scans of numeric lists by arithmetic functions.

bits            from the number of ones, or the first position of one value, or word by word
+ ⌊ ⌈           vector kernels, on all threads; f64 sums in order
other functions a scalar kernel on f64
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, no_gc, nogil, pointer

from rasher.fusion.attempts import (
    ADD,
    CALLED,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    Operation,
    next_attempt,
    on_floats,
    operation,
)
from rasher.fusion.mapping import fold_flat, map_flat
from rasher.kernels.kinds import ATOM_LEFT, BIT, F64, FLAT_KINDS, FOLD, I32, SCAN
from rasher.primitives.jobs import BLOCK, Job, run_in_steps
from rasher.primitives.pervasion import EQUALS, NOT_EQUALS, SUBTRACT
from rasher.primitives.replicate import ones_in
from rasher.primitives.short import bits_in, kind_in, list_of_bits, list_size, short_list
from rasher.runtime.bits import find_bit, low_mask
from rasher.runtime.c import (
    BLANK,
    INFINITY,
    NAN,
    Bytes,
    Entry,
    Floats,
    Kernel,
    Ref,
    Word,
    Words,
    atomic_add,
    count_ones,
    fabs,
    memset,
    u8,
    u64,
)
from rasher.runtime.safepoint import poll
from rasher.runtime.split import PART, STREAM_BUFFER, STREAMED, THREADED, stream
from rasher.runtime.table import family
from rasher.runtime.threads import Task, run_parts
from rasher.values.array import Array, element, new_like, new_list, resolve, take
from rasher.values.elements import convert, converted, narrowest, place_of, recast, spread
from rasher.values.storage import DEFERRED, data_bytes, element_bits, integer_in, kind_of, width_shift
from rasher.values.words import NOTHING, ONE, UNSET, ZERO, at, lend, number, passed_on, to_float

# Up to this many elements, a kernel would save less than it takes to call one.
_FOLDED_SINGLY: Final[int] = 16

OR: Operation = operation("or")
_LESS: Operation = operation("less")
scan_parity: Kernel = family("scan_parity")[0].run


@cfunc
def _bits_if_possible(x: Array) -> Array:
    bits: Array | None = recast(x, BIT) if kind_of(element(x, 0)) == BIT else None
    return x if bits is None else bits


@no_gc
@final
@cclass
class _Seeking(Job):
    bits: Bytes
    value: bool

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        return find_bit(self.bits, start, start + count, self.value) < start + count


@cfunc
def _has_bit(x: Array, count: int, value: bool) -> bool:
    first: int = count if count < 32 * THREADED else PART
    found: bool = find_bit(x.data, 0, first, value) < first
    if found or first == count:
        return found
    job: _Seeking = _Seeking.__new__(_Seeking)
    job.bits, job.value = x.data, value
    return run_in_steps(job, count, 32 * PART) != 0


@no_gc
@final
@cclass
class _Counting(Job):
    bits: Bytes
    total: int

    @cfunc
    @nogil
    def cover(self, start: int, count: int, worker: int) -> int:
        atomic_add(address(self.total), ones_in(self.bits + start // 8, count))
        return 0


@cfunc
def _count_ones(x: Array) -> int:
    if x.size < 32 * THREADED:
        return ones_in(x.data, x.size)
    job: _Counting = _Counting.__new__(_Counting)
    job.bits = x.data
    run_in_steps(job, x.size, 32 * PART)
    return job.total


@cfunc
def _alternating_sum(x: Array) -> float:
    """Of so few integers that no sum is rounded."""
    mask = new_like(BIT, x)
    memset(mask.data, 0x55, data_bytes(BIT, x.size))
    evens = cast(Array, take(map_flat(MULTIPLY, lend(mask), lend(x), False)))
    return 2 * to_float(fold_numbers(ADD, NOTHING, lend(evens))) - to_float(
        fold_numbers(ADD, NOTHING, lend(x))
    )


@cfunc
@nogil
def _alternating_count(x: Array) -> int:
    """With the bits in odd places inverted, each of those adds one less than it would take away."""
    block: Annotated[pointer[u64], BLOCK] = BLANK
    odd: u8 = 0xAA
    total: int = -(x.size >> 1)
    for start in range(0, x.size, 64 * BLOCK):
        count = min(64 * BLOCK, x.size - start)
        NOT_EQUALS.first[ATOM_LEFT * FLAT_KINDS + BIT].run(block, address(odd), x.data + start // 8, count, 0)
        total += ones_in(cast(Bytes, block), count)
    return total


@cfunc
@nogil
def fold_short(op: Operation, x: Word) -> Word:
    """Fold a borrowed short numeric list if scalar code is the quickest way, or else give UNSET."""
    size, kind, data = cast(Array, at(x)).size, kind_in(x), cast(Array, at(x)).data
    if kind == BIT:
        bits: u64 = bits_in(x)
        if op is ADD or op is NOT_EQUALS:
            return number(count_ones(bits) & (-1 if op is ADD else 1))
        if op is EQUALS:
            return number((count_ones(bits) + size + 1) & 1)
        if op is MULTIPLY or op is MINIMUM or op is OR or op is MAXIMUM:
            return ONE if (bits != 0 if op is OR or op is MAXIMUM else bits == low_mask(size)) else ZERO
    if size > _FOLDED_SINGLY or (size > 4 and op.code == CALLED and (op is MINIMUM or op is MAXIMUM)):
        return UNSET
    if op is ADD and kind != F64:
        whole: int = 0
        for index in range(size):
            whole += integer_in(data, kind, index)
        return number(whole)
    total: float = cast(Floats, data)[size - 1] if kind == F64 else integer_in(data, kind, size - 1)
    for index in range(size - 2, -1, -1):
        total = on_floats(
            op.code,
            op.on_floats,
            cast(Floats, data)[index] if kind == F64 else integer_in(data, kind, index),
            total,
        )
    return number(total if total == total else NAN)


@cfunc
@nogil
def _times_block(total: float, block: Floats) -> float:
    """Zero, an infinity or NaN times a whole block. Only its sign or a NaN can change, in any order."""
    products: Annotated[Floats, 64] = BLANK
    times = MULTIPLY.first[F64].run
    for index in range(64):
        products[index] = fabs(total)
    for start in range(0, BLOCK, 64):
        times(products, products, block + start, 64, 0)
    MULTIPLY.first[FOLD * FLAT_KINDS + F64].run(address(total), NULL, products, 64, 0)
    return total


@cfunc
def fold_numbers(op: Operation, w: Word, x: Word) -> Word:
    """`x` is a borrowed numeric list that is not empty, and `w` a number or NOTHING."""
    block: Annotated[Floats, BLOCK] = BLANK
    array = cast(Array, at(x))
    total: float
    if op is ADD and array.kind == BIT and w == NOTHING:
        return number(_count_ones(array))
    if op is ADD or (array.kind != BIT and (op is MINIMUM or op is MAXIMUM)):
        identity = 0 if op is ADD else INFINITY if op is MINIMUM else -INFINITY
        return number(fold_flat(op, x, identity if w == NOTHING else to_float(w)))
    if array.kind == DEFERRED:
        resolve(x)
    if array.kind != BIT and array.size > 16 and (op is OR or op is MULTIPLY or op.compares):
        array = _bits_if_possible(array)
    count: int = array.size - (w == NOTHING)
    total = to_float(element(array, count) if w == NOTHING else w)
    if array.kind == BIT and (total == 0 or total == 1):
        if op is MINIMUM or op is MULTIPLY:
            return ONE if total == 1 and not _has_bit(array, count, False) else ZERO
        if op is MAXIMUM or op is OR:
            return ONE if total == 1 or _has_bit(array, count, True) else ZERO
        if op is NOT_EQUALS or op is EQUALS:
            ones = _count_ones(array) + (0 if w == NOTHING else total)
            return number((cast(int, ones) + (count if op is EQUALS else 0)) & 1)
    if op is SUBTRACT and array.kind == BIT and w == NOTHING:
        return number(_alternating_count(array))
    if (
        op is SUBTRACT
        and array.kind <= I32
        and w == NOTHING
        and BLOCK // 8 <= count < cast(int, 1) << (53 - element_bits(array.kind))
    ):
        return number(_alternating_sum(array))
    while count:
        start = (count - 1) & -BLOCK
        convert(cast(Bytes, block), F64, place_of(array.data, array.kind, start), array.kind, count - start)
        if op is MULTIPLY and (total == 0 or total - total != 0) and count - start == BLOCK:
            total = _times_block(total, block)
        else:
            op.first[FOLD * FLAT_KINDS + F64].run(address(total), NULL, block, count - start, 0)
        count = start + poll()
    return number(total if total == total else NAN)


@cfunc
@nogil
def _scan_less(out: Words, bits: Words, count: int, carry: u64) -> None:
    """Keep alternate ones of each run. Adding one at its start clears a run that starts at an even place."""
    even: u64 = ~cast(u64, 0) // 3
    for index in range(count):
        word = bits[index]
        odd_runs = word & (word + (word & ~(word << 1) & even))
        # After a one, the first run takes its other places.
        out[index] = word = (word & (even ^ odd_runs)) ^ (word & ~(word + 1) & carry)
        carry = -(word >> 63)


@cfunc
def _scan_bits(op: Operation, w: Word, x: Array) -> Array | None:
    result = new_list(BIT, x.size)
    if op is NOT_EQUALS or op is EQUALS:
        start: u8 = to_float(w) != 0 if w != NOTHING else op is EQUALS
        flips: u64 = ~cast(u64, 0) // 3 if op is EQUALS else 0
        scan_parity(result.data, address(start), x.data, (x.size + 63) >> 6, flips)
    elif op is MINIMUM or op is MULTIPLY or op is MAXIMUM or op is OR:
        absorbing: bool = op is MAXIMUM or op is OR
        change = (
            0 if w != NOTHING and (to_float(w) != 0) == absorbing else find_bit(x.data, 0, x.size, absorbing)
        )
        spread(result, 0, change, ZERO if absorbing else ONE)
        spread(result, change, x.size - change, ONE if absorbing else ZERO)
    elif op is _LESS:
        _scan_less(
            cast(Words, result.data),
            cast(Words, x.data),
            (x.size + 63) >> 6,
            -cast(u64, w != NOTHING and to_float(w) != 0),
        )
    else:
        return None
    return result


@no_gc
@final
@cclass
class _Scanning(Task):
    """Two passes: the first folds each part, from which the second knows where each part starts."""

    entry: Ref[Entry]
    x: Array
    out: Array
    carries: Floats

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        buffer: Annotated[pointer[u64], STREAM_BUFFER // 8] = BLANK
        carry = self.carries[part]
        start = part * PART
        source, count = place_of(self.x.data, self.x.kind, start), min(PART, self.x.size - start)
        if self.entry.form != SCAN:
            self.entry.run(address(carry), NULL, source, count, 0)
            self.carries[part] = carry
            return 0
        out, shift = place_of(self.out.data, self.out.kind, start), width_shift(self.out.kind)
        if self.out.size << shift < STREAMED:
            return self.entry.run(out, address(carry), source, count, 0)
        while count:
            step = min(count, STREAM_BUFFER >> shift)
            if self.entry.run(buffer, address(carry), source, step, 0):
                return 1
            stream(out, buffer, step << shift)
            out, source, count = out + (step << shift), place_of(source, self.x.kind, step), count - step
        return 0


@cfunc
def _scan_on_threads(op: Operation, entry: Ref[Entry], start: float, x: Array) -> Array:
    parts = (x.size + PART - 1) // PART
    carries = new_list(F64, parts)
    task: _Scanning = _Scanning.__new__(_Scanning)
    task.x, task.carries, task.entry = x, cast(Floats, carries.data), op.first[FOLD * FLAT_KINDS + x.kind]
    for part in range(parts):
        task.carries[part] = 0 if op is ADD else start
    run_parts(task, parts)
    carry, kind = start, kind_of(number(start))
    for part in range(parts):
        task.carries[part], carry = carry, op.on_floats(carry, task.carries[part])
        kind = max(kind, kind_of(number(carry if carry == carry else NAN)))
    while entry.input == x.kind:
        if entry.result >= kind:
            task.entry, task.out = entry, new_list(entry.result, x.size)
            if run_parts(task, parts) == 0:
                return task.out
        entry = next_attempt(op, entry)
    return _scan_from(op, entry, start, x, 0)


@cfunc
def _scan_from(op: Operation, entry: Ref[Entry], start: float, x: Array, skipped: int) -> Array:
    """Try the attempts from `entry`. With `skipped`, the first element is the first result too."""
    while True:
        x = converted(x, entry.input)
        if entry.result >= kind_of(number(start)):
            result = new_list(entry.result, x.size)
            carry = start
            done = skipped
            if skipped:
                cast(Floats, result.data)[0] = start
            # Short steps at first, so that an attempt that is too narrow wastes little.
            while done < x.size:
                count = min(x.size - done, 256 + 8 * done, 8 * THREADED) + poll()
                out, source = place_of(result.data, result.kind, done), place_of(x.data, x.kind, done)
                if entry.run(out, address(carry), source, count, 0):
                    break
                done += count
            if done == x.size:
                return result
        entry = next_attempt(op, entry)


@cfunc
def scan_short(op: Operation, x: Word) -> Word:
    """Scan a borrowed short list by the commonest functions, or give UNSET."""
    size, kind, data = list_size(x), kind_in(x), cast(Array, at(x)).data
    if kind == BIT and (op is OR or op is MAXIMUM):
        return list_of_bits(bits_in(x) | -bits_in(x), size)
    if kind == BIT and (op is MULTIPLY or op is MINIMUM):
        return list_of_bits(bits_in(x) & ~(bits_in(x) + 1), size)
    if kind == BIT and op is NOT_EQUALS:
        bits: u64 = bits_in(x)
        for level in range(6):
            bits ^= bits << (1 << level)
        return list_of_bits(bits, size)
    if kind > F64 or (op is not ADD and op is not MINIMUM and op is not MAXIMUM):
        return UNSET
    total: float = 0 if op is ADD else to_float(element(cast(Array, at(x)), 0))
    entry = op.first[SCAN * FLAT_KINDS + kind]
    result = short_list(entry.result, size)
    if entry.run(cast(Array, at(result)).data, address(total), data, size, 0):
        return passed_on(UNSET, result, UNSET)
    return result


@cfunc
def scan_numbers(op: Operation, w: Word, x: Array) -> Array:
    """`x` is a numeric list that is not empty, and `w` a number or NOTHING."""
    if x.kind != BIT and x.size > 16 and (op is OR or op is MULTIPLY or op.compares):
        x = _bits_if_possible(x)
    if x.kind == BIT and (w == NOTHING or kind_of(w) == BIT):
        result = _scan_bits(op, w, x)
        if result is not None:
            return result
    first = to_float(element(x, 0))
    start = first if w == NOTHING else to_float(w)
    if op is not ADD and op is not MINIMUM and op is not MAXIMUM:
        result = _scan_from(op, op.first[SCAN * FLAT_KINDS + F64], start, x, w == NOTHING)
        return result if x.kind == F64 and not op.compares else narrowest(result)
    if op is ADD:
        start = 0 if w == NOTHING else start
        kind = x.kind if kind_of(number(start)) != F64 else F64
    else:
        start = op.on_floats(start, first)
        kind = max(x.kind, kind_of(number(start)))
    entry = op.first[SCAN * FLAT_KINDS + kind]
    if data_bytes(kind, x.size) + x.size >= 8 * THREADED and not (op is ADD and kind == F64):
        return _scan_on_threads(op, entry, start, converted(x, entry.input))
    return _scan_from(op, entry, start, x, 0)
