"""Lending a caller's memory to BQN for the length of one call.

Each array that reads the memory, be it the whole or a slice, is owned by a Claim of its own, which is on
its Loan's list until the array is freed. To recall a loan is to copy what the listed arrays still read.
"""

import _thread
from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, no_gc

from rasher.kernels.kinds import I8
from rasher.runtime.c import BLANK, Address, Bytes, Ints, Word
from rasher.runtime.memory import ALIGNMENT
from rasher.values.array import BORROWED, VIEW, Array, new_header, new_list, set_shape
from rasher.values.cycles import collect
from rasher.values.elements import copy
from rasher.values.storage import data_bytes, width_shift
from rasher.values.words import at, keep, lend, replace

# Before a copy this large, it is worth a search for dead cycles, in case only they still hold the array.
_WORTH_COLLECTING: Final[int] = 1 << 22

# The calls from Python that are in progress, on all threads.
_active_call_count: int = 0


@no_gc
@final
@cclass
class Loan:
    # Keeps the memory alive, for a primitive that has taken its address as well.
    view: object
    start: Bytes
    kind: int
    first: Address

    @cfunc
    def span(self, bounds: Ints) -> int:
        """Find the offsets between which the claims lie, and give their distance."""
        bounds[0], bounds[1] = 1 << 62, 0
        claim = self.first
        while claim != NULL:
            array = cast(Array, at(cast(_Claim, claim).array))
            bounds[0] = min(bounds[0], (array.data - self.start) & -ALIGNMENT)
            bounds[1] = max(bounds[1], array.data - self.start + data_bytes(array.kind, array.size))
            claim = cast(_Claim, claim).following
        return bounds[1] - bounds[0]

    @cfunc
    def recall(self) -> int:
        bounds: Annotated[Ints, 2] = BLANK
        if self.first != NULL and self.span(bounds) >= _WORTH_COLLECTING:
            collect()
        if self.first == NULL:
            return 0
        size = self.span(bounds)
        source = new_header(I8, 1, size, 0)
        source.data, source.storage = self.start + bounds[0], BORROWED
        kept = new_list(I8, size)
        copy(kept, 0, source, 0, size)
        kept.kind, kept.size = self.kind, size >> width_shift(self.kind)
        # A primitive in another call may be reading the old address, so then the arrays keep that valid too.
        owner: object = kept if _active_call_count <= 1 else (kept, self.view)
        while self.first != NULL:
            array = cast(Array, at(cast(_Claim, self.first).array))
            array.data = kept.data + (array.data - source.data)
            array.storage = VIEW if array.kind == self.kind and owner is kept else BORROWED
            replace(address(array.owner), keep(lend(owner)))
        return 0


@no_gc
@final
@cclass
class _Claim:
    loan: Loan
    array: Word
    previous: Address
    following: Address

    def lend_to(self, array: Array) -> None:
        _claim(self.loan, array)

    def __dealloc__(self) -> None:
        if self.following != NULL:
            cast(_Claim, self.following).previous = self.previous
        if self.previous != NULL:
            cast(_Claim, self.previous).following = self.following
        else:
            self.loan.first = self.following


@cfunc
def _claim(loan: Loan, array: Array) -> int:
    claim: _Claim = _Claim.__new__(_Claim)
    claim.loan, claim.array, claim.following = loan, lend(array), loan.first
    if loan.first != NULL:
        cast(_Claim, loan.first).previous = cast(Address, claim)
    loan.first = cast(Address, claim)
    array.storage = BORROWED
    replace(address(array.owner), keep(lend(claim)))
    return 0


@final
@cclass
class Loans:
    """What one call has borrowed. As a context manager, it recalls them at the end."""

    loans: list[Loan] | None
    thread: object

    def __cinit__(self) -> None:
        global _active_call_count
        _active_call_count += 1

    @cfunc
    def borrow(self, view: object, start: Bytes, kind: int, rank: int, shape: Ints, size: int) -> Array:
        loan: Loan = Loan.__new__(Loan)
        loan.view, loan.start, loan.kind = view, start, kind
        array = new_header(kind, rank, size, 0)
        array.data = start
        set_shape(array, rank, shape, 0, shape)
        _claim(loan, array)
        if self.loans is None:
            self.loans, self.thread = [], _thread.get_ident()
            _outstanding.append(self)
        self.loans.append(loan)
        return array

    @cfunc
    def recall(self) -> int:
        loan: Loan
        for loan in cast(list[Loan], self.loans):
            loan.recall()
        return 0

    @cfunc
    def end(self) -> int:
        global _active_call_count
        try:
            if self.loans is not None:
                _outstanding.remove(self)
                self.recall()
                self.loans = None
        finally:
            _active_call_count -= 1
        return 0

    def __enter__(self) -> "Loans":
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()


_outstanding: list[Loans] = []


@cfunc
def recall_all() -> int:
    """Before Python code runs on this thread, which might write to what it has lent."""
    loans: Loans
    if _outstanding:
        thread = _thread.get_ident()
        for loans in _outstanding.copy():
            if loans.thread == thread:
                loans.recall()
    return 0
