"""Numbers between Python's buffers and BQN's arrays."""

from typing import Annotated, Final

from cython import cast, ccall, cclass, cfunc, final, inline, no_gc, nogil, pointer

from rasher.api.loans import Loans
from rasher.kernels.kinds import BIT, C8, C16, F64, I8, I16, I32
from rasher.runtime.c import BLANK, NAN, Bytes, Floats, Ints, Words, f32, i32, i64, memcpy, u32, u64
from rasher.runtime.memory import buffer_address
from rasher.runtime.split import PART
from rasher.runtime.threads import Task, run_parts
from rasher.values.array import MAX_RANK, Array, new_array, new_like
from rasher.values.elements import convert_on_threads, copied
from rasher.values.storage import data_bytes

# The element types that BQN does not store. Those that it does go by their kinds.
_BOOL: Final[int] = 10
_U8: Final[int] = 11
_U16: Final[int] = 12
_U32: Final[int] = 13
_I64: Final[int] = 14
_U64: Final[int] = 15
_F32: Final[int] = 16

# By the format of Python's struct module, and the size.
_TYPES: dict[str, dict[int, int]] = {
    **{code: {1: I8, 2: I16, 4: I32, 8: _I64} for code in "bhilq"},
    **{code: {1: _U8, 2: _U16, 4: _U32, 8: _U64} for code in "BHILQ"},
    **{"?": {1: _BOOL}, "f": {4: _F32}, "d": {8: F64}},
}

# No more bytes than this are copied, which is quicker than a loan.
_COPIED_BYTES: Final[int] = 256
_EXACT: Final[int] = 1 << 53


@cfunc
@inline
@nogil
def _normal(value: float) -> float:
    return value + 0.0 if value == value else NAN


@no_gc
@final
@cclass
class _Conversion(Task):
    """To f64, with no ¯0 and one NaN; or from wide integers to i32. It fails if an element does not fit."""

    source: Bytes
    form: int
    target: Array

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        source, form = self.source, self.form
        floats, integers = cast(Floats, self.target.data), cast(pointer[i32], self.target.data)
        start = part * PART
        end = min(self.target.size, start + PART)
        seen: u64 = 0
        value: i64
        if form == F64:
            for index in range(start, end):
                floats[index] = _normal(cast(Floats, source)[index])
        elif form == _F32:
            for index in range(start, end):
                floats[index] = _normal(cast(pointer[f32], source)[index])
        elif form == _I64 and self.target.kind == I32:
            for index in range(start, end):
                value = cast(pointer[i64], source)[index]
                integers[index] = cast(i32, value)
                seen |= cast(u64, value) + (cast(u64, 1) << 31)
            return seen >> 32 != 0
        else:
            lowest: i64 = -_EXACT if form == _I64 else 0
            for index in range(start, end):
                value = (
                    cast(pointer[u32], source)[index] if form == _U32 else cast(pointer[i64], source)[index]
                )
                floats[index] = value
                seen |= (value < lowest) | (value > _EXACT)
        return seen != 0


@no_gc
@final
@cclass
class _SignSearch(Task):
    """Fails at a part with a bit of the mask set in any word."""

    words: Words
    count: int
    mask: u64

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        words: Words = self.words + part * PART
        seen: u64 = 0
        for index in range(min(PART, self.count - part * PART)):
            seen |= words[index]
        return seen & self.mask != 0


@cfunc
def _fit_signed(source: Bytes, width: int, size: int) -> bool:
    """Whether unsigned integers of so many bytes all read the same as signed ones."""
    task: _SignSearch = _SignSearch.__new__(_SignSearch)
    task.words, task.count = cast(Words, source), size * width // 8
    task.mask = ~cast(u64, 0) // ((cast(u64, 1) << 8 * width) - 1) << 8 * width - 1
    for index in range(8 * task.count // width, size):
        if source[(index + 1) * width - 1] >> 7:
            return False
    return run_parts(task, (task.count + PART - 1) // PART) == 0


@cfunc
def _fill(target: Array, source: Bytes, form: int) -> bool:
    """Whether all the elements fit."""
    task: _Conversion = _Conversion.__new__(_Conversion)
    task.source, task.form, task.target = source, form, target
    return run_parts(task, (target.size + PART - 1) // PART) == 0


@cfunc
def from_buffer(view: memoryview, loans: Loans | None) -> Array | None:
    """None unless it is contiguous, aligned, and of a usual type. Without `loans`, it is copied."""
    sizes = _TYPES.get(view.format)
    if sizes is None or not view.c_contiguous:
        return None
    form: int = sizes[view.itemsize]
    shape: Annotated[Ints, MAX_RANK] = BLANK
    rank: int = 0
    size: int = 1
    for length in cast(tuple[int, ...], view.shape):
        shape[rank] = length
        size, rank = size * shape[rank], rank + 1
    source = buffer_address(view)
    if _U8 <= form <= _U32 and _fit_signed(source, 1 << form - _U8, size):
        form = I8 + form - _U8
    if form <= F64 and loans is not None and data_bytes(form, size) > _COPIED_BYTES:
        return loans.borrow(view, source, form, rank, shape, size)
    if form <= _U16 and form != F64:
        return _widened(source, form, rank, shape)
    if form == _I64:
        narrow = new_array(I32, rank, shape)
        if _fill(narrow, source, form):
            return narrow
    result = new_array(F64, rank, shape)
    if not _fill(result, source, form):
        raise ValueError("the array has an integer past 2**53, which BQN cannot hold exactly")
    return result


@cfunc
def _widened(source: Bytes, form: int, rank: int, shape: Ints) -> Array:
    """Narrow integers, by the built conversions. To those, an unsigned integer is a code point."""
    kind: int = BIT if form == _BOOL else I16 if form == _U8 else I32 if form == _U16 else form
    result = new_array(kind, rank, shape)
    if form == kind:
        memcpy(result.data, source, data_bytes(kind, result.size))
    elif convert_on_threads(
        result.data, kind, source, I8 if kind == BIT else C8 if kind == I16 else C16, result.size
    ):
        raise ValueError("the array of booleans has bytes other than 0 and 1")
    return result


@ccall
def fresh_floats(x: Array) -> Array:
    """A copy of a numeric array as f64, which nothing else sees."""
    if x.kind != F64:
        return copied(x, F64)
    result = new_like(F64, x)
    _fill(result, x.data, F64)
    return result


def data_address(x: Array) -> int:
    return cast(int, x.data)
