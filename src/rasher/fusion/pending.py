"""Work that has been put off, so that a chain of it can run in one pass.

Arithmetic on large numeric arrays cannot fail once their shapes agree, so it returns a deferred array
whose owner is a Term. More arithmetic makes a larger Term, and anything else runs it. Chains thus form
through trains, combinators, blocks and local variables, with no analysis of the code.
"""

import os
from typing import Final

from cython import NULL, cast, ccall, cclass, cfunc, exceptval, no_gc

from rasher.runtime.c import Address, Ints, Word
from rasher.runtime.memory import keep_on_heap
from rasher.values.accelerator import finish_offloaded
from rasher.values.array import Deferred, checked_size, new_header, resolve, set_shape, take, wrap
from rasher.values.storage import DEFERRED
from rasher.values.words import keep, lend

# Smaller arrays stay in cache between operations, so fusing them would not repay its bookkeeping.
DEFERRED_SIZE: Final[int] = 1 << 15

fusing: bool = os.environ.get("RASHER_FUSE") != "off"
_newest: Address = NULL


@no_gc
@cclass
class Term(Deferred):
    # The deferred array, which owns this term.
    array: Word
    # The number of operations in it.
    weight: int
    older: Address
    newer: Address

    def __dealloc__(self) -> None:
        _unlist(cast(Address, self))


keep_on_heap(Term)


@cfunc
@exceptval(check=False)
def _unlist(term: Address) -> None:
    """Take a term off the list of pending work."""
    global _newest
    older, newer = cast(Term, term).older, cast(Term, term).newer
    if older != NULL:
        cast(Term, older).newer = newer
    if newer != NULL:
        cast(Term, newer).older = older
    elif _newest == term:
        _newest = older
    cast(Term, term).older = cast(Term, term).newer = NULL


@cfunc
def defer(term: Term, rank: int, shape: Ints, cell_rank: int, cell: Ints) -> Word:
    """The array of a term, with a shape given in two parts."""
    global _newest
    array = new_header(DEFERRED, rank + cell_rank, checked_size(rank, shape, cell_rank, cell), 0)
    set_shape(array, rank, shape, cell_rank, cell)
    array.owner, term.array, term.older = keep(lend(term)), lend(array), _newest
    if _newest != NULL:
        cast(Term, _newest).newer = cast(Address, term)
    _newest = cast(Address, term)
    if not fusing:
        resolve(lend(array))
    return wrap(array)


@ccall
def finish_pending() -> None:
    """Run all work that has been put off. Newest first, since those terms take older ones with them."""
    finish_offloaded()
    while _newest != NULL:
        term = cast(Term, _newest)
        take(keep(term.array))
        _unlist(cast(Address, term))
