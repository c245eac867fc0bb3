"""Scan and Replicate as links in a chain. Each borrows, and gives UNSET if it does not apply."""

from typing import Final

from cython import NULL, address, cast, cclass, cfunc, final, no_gc

from rasher.fusion.attempts import ADD, MAXIMUM, MINIMUM, Operation
from rasher.fusion.pending import DEFERRED_SIZE, defer
from rasher.fusion.terms import Application, Selection, applied, weight_of
from rasher.kernels.kinds import BIT, F64
from rasher.primitives.folds import scan_numbers
from rasher.primitives.pervasion import is_numeric
from rasher.primitives.replicate import ones_in, replicate
from rasher.runtime.c import Word, WordDyad
from rasher.values.array import Array, is_array, unwrap
from rasher.values.function import Primitive, add_shortcut, primitive
from rasher.values.words import NOTHING, UNSET, at, keep

# A scan or a selection of fewer elements stays in the cache, so storing it costs little.
_LARGE: Final[int] = 1 << 18


@no_gc
@final
@cclass
class _Scanned(Application):
    @cfunc
    def compute(self, array: Array) -> Array:
        return scan_numbers(self.op, NOTHING, cast(Array, unwrap(self.x)))


@no_gc
@final
@cclass
class _Selected(Selection):
    @cfunc
    def compute(self, array: Array) -> Array:
        return cast(Array, replicate(self.mask, unwrap(self.x)))


@cfunc
def _is_large_list(x: Word) -> bool:
    return (
        is_array(x) and cast(Array, at(x)).size >= _LARGE and cast(Array, at(x)).rank == 1 and is_numeric(x)
    )


@cfunc
def chained_scan(op: Operation | None, x: Word) -> Word:
    if not (_is_large_list(x) and (op is ADD or op is MINIMUM or op is MAXIMUM)):
        return UNSET
    if cast(Array, at(x)).kind == (F64 if op is ADD else BIT):
        return UNSET
    term: _Scanned = _Scanned.__new__(_Scanned)
    term.scans = True
    return applied(term, op, NOTHING, x)


@cfunc
def _chained_selection(w: Word, x: Word) -> Word:
    if not (_is_large_list(x) and _is_large_list(w) and cast(Array, at(w)).size == cast(Array, at(x)).size):
        return _replicate_short(w, x)
    mask = cast(Array, unwrap(w))
    count: int = ones_in(mask.data, mask.size) if mask.kind == BIT else 0
    if count < DEFERRED_SIZE:
        return UNSET
    term: _Selected = _Selected.__new__(_Selected)
    term.mask, term.x, term.weight = mask, keep(x), weight_of(x) + 1
    return defer(term, 1, address(count), 0, NULL)


_replicate_short: WordDyad = cast(Primitive, at(primitive("/"))).shortcut
add_shortcut("/", _chained_selection)
