"""Cells and Rank: in one batch where `rasher.vm.batched` can, and otherwise by a call for each cell."""

from typing import Annotated

from cython import NULL, cast, cclass, cfunc, final, inline, no_gc

from rasher.primitives.join import merge_cells
from rasher.primitives.pervasion import source_index
from rasher.primitives.short import NOT_SMALL, flat_rank, small_integer
from rasher.runtime.c import BLANK, Ints, Word, attempt
from rasher.runtime.errors import BQNError, Refusal
from rasher.runtime.safepoint import poll
from rasher.values.accelerator import offer, offloading
from rasher.values.array import (
    MAX_RANK,
    Array,
    cell_size,
    fill_of,
    is_array,
    new_array,
    new_framed,
    new_like,
    peek,
    product,
    put,
    same_lengths,
    settled,
    take,
    unwrap,
    wrap,
)
from rasher.values.elements import cell_of, copy, empty_like, finished, new_from, spread, to_array
from rasher.values.fills import fill_value
from rasher.values.function import (
    MODIFIER1,
    MODIFIER2,
    Value,
    call,
    glyph_of,
    invoke,
    is_plain,
    is_value,
    modifier_of,
    parts_of,
    refused,
    register,
)
from rasher.values.storage import BOXED, common_kind
from rasher.values.words import NOTHING, UNSET, at, drop, lend, passed_on
from rasher.vm.batched import batched, frame_for
from rasher.vm.each import agreeing, operand_numbers
from rasher.vm.purity import is_pure, is_resource_error
from rasher.vm.tablecells import on_rows


@cfunc
@inline
def _frame_of(word: Word, rank: int) -> int:
    return frame_for(cast(Array, at(word)).rank if is_array(word) else 0, rank)


@cfunc
def _blank_cell(value: object, frame: int) -> object:
    if frame == 0:
        return value
    x = cast(Array, value)
    cell = new_from(x, 0, NULL, frame)
    fill = fill_value(x)
    spread(cell, 0, cell.size, peek(fill))
    return cell


@cfunc
def _no_cells(f: Word, w: object, x: object, w_frame: int, x_frame: int, model: Array) -> Array:
    """An empty result takes its cell shape from a call on fills, if that can have no effects."""
    # Nested Cells adds an axis to the frame, which is kept even if the innermost operand is not called.
    while w is None and modifier_of(f) == ord("˘"):
        f, x_frame = parts_of(f)[0], min(x_frame + 1, model.rank)
    if w is None and modifier_of(f) == ord("`") and x_frame < model.rank:
        # Scan keeps the shape, whatever its operand.
        return model
    frame = max(w_frame, x_frame)
    if is_pure(f):
        try:
            cell = to_array(invoke(f, _blank_cell(w, w_frame), _blank_cell(x, x_frame)))
            return empty_like(fill_of(cell), frame, model.shape, cell.rank, cell.shape)
        except BQNError as error:
            if is_resource_error(error):
                raise
    return empty_like(UNSET, frame, model.shape, 0, NULL)


@no_gc
@final
@cclass
class _Results:
    """Flat arrays of one shape go straight into the whole. Any other result moves them all to boxes."""

    frame: int
    shape: Ints
    whole: Array | None
    boxes: Array | None

    @cfunc
    def add(self, index: int, word: Word) -> int:
        """Consumes the word."""
        if self.boxes is not None:
            put(self.boxes, index, word)
            return 0
        value = take(word)
        if type(value) is Array and cast(Array, value).size and self.add_flat(index, cast(Array, value)):
            return 0
        self.boxes = new_array(BOXED, self.frame, self.shape)
        for earlier in range(index):
            whole = cast(Array, self.whole)
            put(self.boxes, earlier, wrap(cell_of(whole, self.frame, earlier, cell_size(whole, self.frame))))
        put(self.boxes, index, wrap(value))
        return 0

    @cfunc
    def add_flat(self, index: int, cell: Array) -> bool:
        if self.whole is None and cell.kind != BOXED and self.frame + cell.rank <= MAX_RANK:
            self.whole = new_framed(cell.kind, self.frame, self.shape, cell.rank, cell.shape)
        whole = self.whole
        if (
            whole is None
            or common_kind(whole.kind, cell.kind) == BOXED
            or whole.rank != self.frame + cell.rank
        ):
            return False
        if not same_lengths(whole.shape + self.frame, cell.shape, cell.rank):
            return False
        if cell.kind > whole.kind:
            self.whole = new_like(cell.kind, whole)
            copy(self.whole, 0, whole, 0, index * cell.size)
        copy(cast(Array, self.whole), index * cell.size, cell, 0, cell.size)
        return True


@cfunc
def _on_cells(name: str, f: Word, w: object, x: object, w_frame: int, x_frame: int) -> Word:
    """Call on the cells under so many leading axes of each argument. `w` is None in a monadic call."""
    frame = max(w_frame, x_frame)
    if frame == 0:
        return wrap(to_array(invoke(f, w, x)))
    model = cast(Array, x if x_frame else w)
    if w_frame and x_frame:
        model = agreeing(name, cast(Array, w), w_frame, model, x_frame)
    count = product(model.shape, frame)
    if count == 0:
        return wrap(_no_cells(f, w, x, w_frame, x_frame, model))
    w_run = product(model.shape + w_frame, frame - w_frame)
    x_run = product(model.shape + x_frame, frame - x_frame)
    w_size = cell_size(cast(Array, w), w_frame) if w_frame else 0
    x_size = cell_size(cast(Array, x), x_frame) if x_frame else 0
    results: _Results = _Results.__new__(_Results)
    results.frame, results.shape = frame, model.shape
    left, right = w, x
    for index in range(count):
        poll()
        if w_frame:
            left = cell_of(cast(Array, w), w_frame, source_index(index, w_run, count), w_size)
        if x_frame:
            right = cell_of(cast(Array, x), x_frame, source_index(index, x_run, count), x_size)
        results.add(index, settled(call(f, NOTHING if w is None else wrap(left), wrap(right))))
    try:
        return wrap(results.whole if results.boxes is None else merge_cells(finished(results.boxes)))
    except Refusal:
        raise refused(name, "the results of 𝔽 must all have one shape", w, x) from None


@cfunc
def _on_ranks(name: str, f: Word, g: Word, w: Word, x: Word) -> Word:
    """Consumes the arguments, which stay deferred unless a function must see them."""
    ranks: Annotated[Ints, 2] = BLANK
    ranks[0] = ranks[1] = -1
    try:
        if is_value(g):
            operand_numbers(name, g, None if w == NOTHING else unwrap(w), unwrap(x), ranks)
        elif small_integer(g) != NOT_SMALL:
            ranks[0] = ranks[1] = small_integer(g)
        elif g != UNSET:
            _given_ranks(g, w, x, ranks)
        w_frame, x_frame = _frame_of(w, ranks[0]), _frame_of(x, ranks[1])
        result: Word = batched(f, w, x, w_frame, x_frame) if is_plain(f) and w_frame + x_frame else UNSET
        if result != UNSET:
            return result
        return _on_cells(name, f, None if w == NOTHING else unwrap(w), unwrap(x), w_frame, x_frame)
    finally:
        drop(w)
        drop(x)


@cfunc
def _given_ranks(g: Word, w: Word, x: Word, ranks: Ints) -> int:
    """The arguments are wanted only to describe an error."""
    try:
        return operand_numbers("⎉", g, None if w == NOTHING else 0.0, 0.0, ranks)
    except BQNError:
        return operand_numbers("⎉", g, None if w == NOTHING else unwrap(w), unwrap(x), ranks)


@final
@cclass
class _Cells(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if flat_rank(x) == 2 and cast(Array, at(x)).size:
            if w == NOTHING and glyph_of(f) == ord("⥊"):
                return x
            if result := attempt(on_rows(f, w, x)):
                return passed_on(result, w, x)
        return attempt(_cells_in_full(f, w, x))


@cfunc
def _cells_in_full(f: Word, w: Word, x: Word) -> Word:
    if offloading and (taken := offer(0, _CELLS, f, UNSET, w, x)):
        return taken
    return _on_ranks("˘", f, UNSET, w, x)


@final
@cclass
class _Rank(Value):
    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        if offloading and (taken := offer(0, lend(self), f, g, w, x)):
            return taken
        return _on_ranks("⎉", f, g, w, x)


_CELLS: Word = register("˘", _Cells(), MODIFIER1)
register("⎉", _Rank(), MODIFIER2)
