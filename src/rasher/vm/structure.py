"""The general form of structural Under.

Each part of the argument that is reached gets a number, and the function is applied to arrays of those
numbers, which the ordinary primitives can do. Its result then says where each part of the new value
belongs. Zero, being the fill, marks an element that came from nowhere.
"""

from typing import Annotated, Final

from cython import cast, cclass, cfunc, final

from rasher.fusion.sources import count_up
from rasher.kernels.kinds import F64, I32
from rasher.runtime.c import BLANK, Ints, Word
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll, poll_at
from rasher.values.array import (
    Array,
    element,
    fill_of,
    is_array,
    item,
    new_like,
    peek,
    put,
    same_shape,
    set_fill,
    take,
    unwrap,
    wrap,
)
from rasher.values.comparison import is_same
from rasher.values.elements import finished, to_array
from rasher.values.function import (
    FUNCTION,
    Value,
    constant_of,
    glyph_of,
    invoke,
    is_train,
    modifier_of,
    parts_of,
    take_left,
)
from rasher.values.storage import BOXED
from rasher.values.words import NOTHING, UNSET, at, is_number, keep, lend, to_float
from rasher.vm.each import operand_numbers
from rasher.vm.undo import derived

# What a function makes of a structure: nothing useful, a structure, or a value that needs none of its parts.
OTHER: Final[int] = 0
STRUCTURE: Final[int] = 1
PLAIN: Final[int] = 2
# As a left argument.
ABSENT: Final[int] = 3

CONFLICT = "𝔽 must give one value to an element that 𝔾 selects more than once"
_NO_FILLS = "𝔾 must not select a fill, which has no place in 𝕩"


@cfunc
def _primitive_effect(glyph: int, w: int, x: int) -> int:
    if chr(glyph) in "⊢⊣":
        return x if glyph == ord("⊢") or w == ABSENT else w
    if w == ABSENT:
        return PLAIN if chr(glyph) in "=≠≢" else STRUCTURE if chr(glyph) in "<>∾⥊≍⋈↑↓»«⌽⍉⊏⊑" else OTHER
    if w == PLAIN:
        return STRUCTURE if chr(glyph) in "⥊↑↓↕⌽⍉/⊏⊑⊔" else OTHER
    return STRUCTURE if x == STRUCTURE and chr(glyph) in "∾≍⋈»«" else OTHER


@cfunc
def effect(f: Word, w: int, x: int) -> int:
    """What a function gives for arguments of these sorts."""
    poll()
    if w == OTHER or x == OTHER:
        return OTHER
    if constant_of(f) != UNSET or (w != STRUCTURE and x != STRUCTURE):
        return PLAIN
    if glyph_of(f):
        return _primitive_effect(glyph_of(f), w, x)
    if not (is_train(f) or modifier_of(f)):
        return OTHER
    first, last = parts_of(f)[0], parts_of(f)[2]
    if is_train(f):
        return effect(parts_of(f)[1], ABSENT if first == NOTHING else effect(first, w, x), effect(last, w, x))
    glyph = modifier_of(f)
    either = x if w == ABSENT else w
    if glyph == ord("∘"):
        return effect(first, ABSENT, effect(last, w, x))
    if glyph == ord("○"):
        return effect(first, w if w == ABSENT else effect(last, ABSENT, w), effect(last, ABSENT, x))
    if glyph == ord("⊸"):
        return effect(last, effect(first, ABSENT, either), x)
    if glyph == ord("⟜"):
        return effect(first, either, effect(last, ABSENT, x))
    if glyph == ord("˜"):
        return effect(first, x, either)
    if glyph == ord("⊘"):
        return effect(first if w == ABSENT else last, w, x)
    if chr(glyph) in "¨⌜˘" or (chr(glyph) in "⎉⚇⍟" and effect(last, w, x) == PLAIN):
        inner = effect(first, w, x)
        return inner if glyph != ord("⍟") or inner == x else OTHER
    return OTHER


@cfunc
def _get_part_number(atom: Word) -> int:
    """An atom that is not a positive number is a fill."""
    if not is_number(atom) or to_float(atom) == 0:
        raise Refusal(_NO_FILLS)
    return cast(int, to_float(atom))


@final
@cclass
class Structure(Value):
    # By number: each part's value, and its new value or None.
    parts: list[object]
    changes: list[object]
    # The number of the first element of each part that has been opened.
    opened: dict[int, int]
    # The atoms that were opened, and so come back as arrays.
    enclosed: set[int]
    shape: object

    def __init__(self, x: object) -> None:
        self.parts, self.opened, self.enclosed, self.shape = [None, x], {}, set(), 1.0

    @cfunc
    def open(self, shape: object) -> object:
        """Make a number that stands for an array into the array of its elements' numbers."""
        if type(shape) is Array:
            return shape
        number = _get_part_number(peek(shape))
        if type(self.parts[number]) is not Array:
            self.enclosed.add(number)
        self.parts[number] = array = to_array(self.parts[number])
        if array.size == 0:
            # It has no parts to number, and its fill may decide the shape of a result.
            return array
        if number not in self.opened:
            self.opened[number] = len(self.parts)
            for index in range(array.size):
                poll_at(index)
                self.parts.append(item(array, index))
        numbers = new_like(I32 if len(self.parts) < 2**31 else F64, array)
        count_up(numbers.data, numbers.kind, self.opened[number], numbers.size)
        return numbers

    @cfunc
    def open_deeply(self, shape: object, levels: int) -> object:
        if (
            levels > 2
            and type(shape) is not Array
            and type(self.parts[_get_part_number(peek(shape))]) is not Array
        ):
            return shape
        shape = self.open(shape)
        if levels <= 1 or cast(Array, shape).size == 0:
            return shape
        poll()
        result = new_like(BOXED, cast(Array, shape))
        for index in range(result.size):
            poll_at(index)
            put(result, index, wrap(self.open_deeply(item(cast(Array, shape), index), levels - 1)))
        return finished(result)

    @cfunc
    def follow(self, f: Word, w: object, x: object, w_sort: int, x_sort: int) -> object:
        """Call a function whose `effect` is not OTHER."""
        poll()
        if constant_of(f) != UNSET or (w_sort != STRUCTURE and x_sort != STRUCTURE):
            return invoke(f, w, x)
        if glyph_of(f):
            glyph = chr(glyph_of(f))
            levels: int = 0 if glyph in "⊢⊣<⋈" else 2 if w is None and glyph in ">∾" else 1
            if levels:
                w, x = self.open(w) if w_sort == STRUCTURE else w, self.open_deeply(x, levels)
            return invoke(f, w, x)
        first, last = parts_of(f)[0], parts_of(f)[2]
        if is_train(f):
            return self.join(first, parts_of(f)[1], last, w, x, w_sort, x_sort)
        glyph = chr(modifier_of(f))
        either, either_sort = (x, x_sort) if w is None else (w, w_sort)
        if glyph == "∘":
            return self.join(NOTHING, first, last, w, x, w_sort, x_sort)
        if glyph == "˜":
            return self.follow(first, x, either, x_sort, either_sort)
        if glyph == "⊘":
            return self.follow(first if w is None else last, w, x, w_sort, x_sort)
        if glyph == "⊸":
            left = self.follow(first, None, either, ABSENT, either_sort)
            return self.follow(last, left, x, effect(first, ABSENT, either_sort), x_sort)
        if glyph not in "○⟜":
            return self.map(glyph, first, last, w, x, w_sort, x_sort)
        if glyph == "⟜":
            w, w_sort = either, either_sort
        elif w is not None:
            w, w_sort = self.follow(last, None, w, ABSENT, w_sort), effect(last, ABSENT, w_sort)
        return self.follow(
            first, w, self.follow(last, None, x, ABSENT, x_sort), w_sort, effect(last, ABSENT, x_sort)
        )

    @cfunc
    def join(self, f: Word, g: Word, h: Word, w: object, x: object, w_sort: int, x_sort: int) -> object:
        right = self.follow(h, w, x, w_sort, x_sort)
        if f == NOTHING:
            return self.follow(g, None, right, ABSENT, effect(h, w_sort, x_sort))
        left = self.follow(f, w, x, w_sort, x_sort)
        return self.follow(g, left, right, effect(f, w_sort, x_sort), effect(h, w_sort, x_sort))

    @cfunc
    def map(self, glyph: str, f: Word, g: Word, w: object, x: object, w_sort: int, x_sort: int) -> object:
        follower = _Follower()
        follower.role, follower.structure, follower.f = FUNCTION, self, f
        follower.w_sort, follower.x_sort = w_sort, x_sort
        right = None if g == UNSET else self.follow(g, w, x, w_sort, x_sort)
        operand = None if right is None else derived(ord("˙"), peek(right), UNSET)
        levels: int = 1
        if glyph == "⚇":
            depths: Annotated[Ints, 2] = BLANK
            operand_numbers("⚇", peek(operand), w, x, depths)
            levels = 1 << 60 if depths[1] >= 0 else -depths[1]
        if w_sort == STRUCTURE:
            w = self.open_deeply(w, levels)
        if x_sort == STRUCTURE:
            x = self.open_deeply(x, levels)
        if glyph in "˘⎉":
            follower.opens = True
        function = derived(ord(glyph), lend(follower), UNSET if operand is None else peek(operand))
        result = invoke(peek(function), w, x)
        if follower.was_called:
            return result
        # With no cells, the shape of the result comes from a call on fills, which only `f` itself gets.
        function = derived(ord(glyph), f, UNSET if operand is None else peek(operand))
        return invoke(peek(function), w, x)

    @cfunc
    def record(self, shape: Word, value: Word) -> int:
        if is_array(shape):
            poll()
            check_shape(cast(Array, at(shape)), value)
            for index in range(cast(Array, at(shape)).size):
                poll_at(index)
                self.record(element(cast(Array, at(shape)), index), element(cast(Array, at(value)), index))
            return 0
        number = _get_part_number(shape)
        if self.changes[number] is not None and not is_same(peek(self.changes[number]), value):
            raise Refusal(CONFLICT)
        self.changes[number] = unwrap(value)
        return 0

    @cfunc
    def agree(self, number: int, value: Word) -> int:
        """Check the changes inside a part against a new value for all of it."""
        poll()
        if self.changes[number] is not None and not is_same(peek(self.changes[number]), value):
            raise Refusal(CONFLICT)
        if number in self.opened:
            check_shape(cast(Array, self.parts[number]), value)
            for index in range(cast(Array, at(value)).size):
                self.agree(self.opened[number] + index, element(cast(Array, at(value)), index))
        return 0

    @cfunc
    def replaced(self, value: Word) -> object:
        """The argument, with the parts in `shape` taken from a borrowed value."""
        self.changes = [None] * len(self.parts)
        self.record(peek(self.shape), value)
        first: int
        for number, first in reversed(self.opened.items()):
            poll()
            old = cast(Array, self.parts[number])
            changes = self.changes[first : first + old.size]
            if changes.count(None) == old.size and (
                number not in self.enclosed or self.changes[number] is not None
            ):
                continue
            if self.changes[number] is not None:
                self.agree(number, peek(self.changes[number]))
                continue
            new = new_like(BOXED, old)
            for index in range(new.size):
                poll_at(index)
                put(new, index, keep(element(old, index)) if changes[index] is None else wrap(changes[index]))
            new = finished(new)
            set_fill(new, fill_of(old))
            self.changes[number] = new
        return self.parts[1] if self.changes[1] is None else self.changes[1]


@final
@cclass
class _Follower(Value):
    """The operand that a mapping modifier is given in place of `f`."""

    structure: Structure
    f: Word
    w_sort: int
    x_sort: int
    # Whether the results will be merged, which needs their elements.
    opens: bool
    was_called: bool

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        left, right = take_left(w, x), take(x)
        self.was_called = True
        result = self.structure.follow(self.f, left, right, self.w_sort, self.x_sort)
        if self.opens and effect(self.f, self.w_sort, self.x_sort) == STRUCTURE:
            result = self.structure.open(result)
        return wrap(result)


@cfunc
def check_shape(selected: Array, value: Word) -> int:
    if not is_array(value) or not same_shape(selected, cast(Array, at(value))):
        from rasher.values.describe import describe

        shape = ",".join([str(selected.shape[axis]) for axis in range(selected.rank)])
        raise Refusal(f"𝔽 must keep the shape ⟨{shape}⟩ that 𝔾 gives, but gave {describe(unwrap(value))}")
    return 0
