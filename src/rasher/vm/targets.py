"""Assignment: the targets that take a value apart, and the nodes that give them one."""

from cython import NULL, cast, cclass, cfunc, final, inline, no_gc

from rasher.fusion.attempts import on_floats
from rasher.primitives.short import list_size
from rasher.runtime.c import Address, Header, OnFloats, Ref, Word, Words, attempt, likely, unlikely
from rasher.runtime.errors import BQNError
from rasher.runtime.safepoint import poll
from rasher.values.accelerator import is_held, offloading, storable
from rasher.values.array import (
    Array,
    array_of,
    cell_size,
    element,
    is_array,
    is_deferred,
    resolve_or_drop,
    settled,
    unwrap,
)
from rasher.values.comparison import matches
from rasher.values.elements import cell_at
from rasher.values.function import Value, call, glyph_of, is_value
from rasher.values.namespace import is_namespace
from rasher.values.transactions import benefits_from_transaction, read_variable
from rasher.values.words import (
    NOTHING,
    ONE,
    UNSET,
    ZERO,
    at,
    drop,
    failed_holding,
    has_failed,
    is_number,
    keep,
    lend,
    number,
    passed_on,
    replace,
    to_float,
)
from rasher.vm.calls import call_owned, run_under_pick
from rasher.vm.nodes import (
    Field,
    Listing,
    Node,
    Variable,
    blame,
    evaluate,
    evaluate_holding,
    field_of,
    locate,
    missing_field,
    part_at,
    undefined_variable,
)
from rasher.vm.under import apply_under, call_in_transaction


@no_gc
@cclass
class Target(Listing):
    """By itself, `·`. `w` is the Field that it takes from a namespace, if it can take one."""

    @cfunc
    def assign(self, frame: Words, word: Word, strict: bool) -> bool:
        """Take a borrowed value. One that does not fit is an error if `strict`, and otherwise gives False."""
        return True


@no_gc
@final
@cclass
class Name(Target):
    """The Variable `x`."""

    # Whether it is a shared variable that ↩ changes, and so may not be defined yet.
    checks: bool
    # Only a local variable that will be read may hold an array whose work is still to do.
    settles: bool

    @cfunc
    def assign(self, frame: Words, word: Word, strict: bool) -> bool:
        store(self, frame, keep(word))
        return True


@cfunc
def undefined(name: Name, frame: Words) -> Exception:
    blame(name, frame)
    return undefined_variable(True)


@cfunc
@inline
def store(name: Name, frame: Words, word: Word) -> int:
    """Consumes the word."""
    variable: Address = name.x
    place: Words = locate(cast(Variable, variable), frame)
    if unlikely((place[0] == UNSET and name.checks) or (is_deferred(word) and name.settles)):
        prepare_store(name, frame, place, word)
    replace(place, word)
    return 0


@cfunc
def prepare_store(name: Name, frame: Words, place: Words, word: Word) -> int:
    """Drops the word if it fails."""
    if name.settles:
        storable(word)
    if name.checks:
        _require_defined(name, frame, place, word, UNSET)
    return 0


@cfunc
def _require_defined(name: Name, frame: Words, place: Words, first: Word, second: Word) -> int:
    """Raise unless the variable `name`, at `place`, is defined. Drops `first` and `second` if it raises."""
    try:
        if read_variable(place) == UNSET:
            raise undefined(name, frame)
    except BaseException:
        drop(first)
        drop(second)
        raise
    return 0


@no_gc
@final
@cclass
class Expected(Target):
    """The constant `x`, in a header."""

    @cfunc
    def assign(self, frame: Words, word: Word, strict: bool) -> bool:
        return matches(cast(Node, self.x).word, word)


@no_gc
@final
@cclass
class Alias(Target):
    """The target `x`, for a field of another name."""

    @cfunc
    def assign(self, frame: Words, word: Word, strict: bool) -> bool:
        return cast(Target, self.x).assign(frame, word, strict)


@cfunc
def _mismatch(wanted: str, word: Word, strict: bool) -> bool:
    if not strict:
        return False
    from rasher.values.describe import describe

    raise BQNError(f"The target needs {wanted}, but the value is {describe(unwrap(word))}")


@no_gc
@final
@cclass
class Elements(Target):
    has_alias: bool

    @cfunc
    def assign(self, frame: Words, word: Word, strict: bool) -> bool:
        if not fits(self, word, strict):
            return False
        for index in range(self.count):
            part = part_at(self, index)
            if cast(Ref[Header], part).ob_type == cast(Address, Name):
                value = keep(part_for(self, word, index))
                if cast(Name, part).checks:
                    store(cast(Name, part), frame, value)
                else:
                    replace(locate(cast(Variable, cast(Name, part).x), frame), value)
                continue
            poll()
            if not cast(Target, part).assign(frame, part_for(self, word, index), strict):
                return False
        return True


@cfunc
@inline
def fits(target: Elements, word: Word, strict: bool) -> bool:
    """Whether a value has a part for each of the target's. If not, that is an error if `strict`."""
    if is_array(word) and cast(Array, at(word)).rank == 1 and cast(Array, at(word)).size == target.count:
        if not target.has_alias:
            return True
    return (strict or is_namespace(word)) and has_fields(target, word, strict)


@cfunc
@inline
def part_for(target: Elements, word: Word, index: int) -> Word:
    """Borrowed from a value that fits."""
    if is_array(word):
        return element(cast(Array, at(word)), index)
    return field_of(cast(Field, cast(Target, part_at(target, index)).w), word)


@cfunc
def has_fields(target: Elements, word: Word, strict: bool) -> bool:
    if not is_namespace(word):
        return _mismatch(
            "a namespace" if target.has_alias else f"a list of length {target.count}", word, strict
        )
    for index in range(target.count):
        field = cast(Target, part_at(target, index)).w
        if field == NULL:
            return _mismatch("a list, since not all its parts are names", word, strict)
        if field_of(cast(Field, field), word) == UNSET:
            if strict:
                raise missing_field(cast(Field, field).name, unwrap(word))
            return False
    return True


@no_gc
@final
@cclass
class MajorCells(Target):
    @cfunc
    def assign(self, frame: Words, word: Word, strict: bool) -> bool:
        poll()
        if not is_array(word) or cast(Array, at(word)).rank == 0:
            return _mismatch("an array of rank 1 or more", word, strict)
        x = cast(Array, at(word))
        if x.shape[0] != self.count:
            return _mismatch(f"an array of length {self.count}", word, strict)
        for index in range(self.count):
            cell = array_of(cell_at(word, 1, index, cell_size(x, 1)))
            if not cast(Target, part_at(self, index)).assign(frame, lend(cell), strict):
                return False
        return True


@no_gc
@cclass
class Assignment(Node):
    """Gives the value `x` to the target `w`. As a header, its own value is whether that fitted."""

    # Whether its value is not wanted.
    quiet: bool

    @cfunc
    def run(self, frame: Words) -> Word:
        return attempt(_assign(self, frame, settled(evaluate(self.x, frame))))


@cfunc
def _assign(node: Assignment, frame: Words, x: Word) -> Word:
    blame(node, frame)
    try:
        if not cast(Target, node.w).assign(frame, x, not node.tests):
            return ZERO
        return ONE if node.quiet else keep(x)
    finally:
        drop(x)


@no_gc
@final
@cclass
class Unpacking(Assignment):
    """An assignment to a list of names, none of which can be undefined."""

    @cfunc
    def run(self, frame: Words) -> Word:
        x, target = evaluate(self.x, frame), self.w
        count = cast(Elements, target).count
        if list_size(x) != count:
            if self.tests and not is_value(x) and not is_deferred(x):
                return passed_on(ZERO, x, UNSET)
            return attempt(_assign(self, frame, settled(x)))
        for index in range(count):
            variable = cast(Name, part_at(cast(Elements, target), index)).x
            replace(locate(cast(Variable, variable), frame), keep(element(cast(Array, at(x)), index)))
        return passed_on(ONE, x, UNSET) if self.quiet else x


@cfunc
def assignment_to(target: Node) -> Assignment:
    if type(target) is not Elements:
        return Store() if type(target) is Name else Assignment()
    for index in range(cast(Elements, target).count):
        part = cast(Node, part_at(cast(Elements, target), index))
        if type(part) is not Name or cast(Name, part).checks:
            return Assignment()
    return Unpacking()


@no_gc
@final
@cclass
class Store(Assignment):
    """An assignment to one name."""

    @cfunc
    def run(self, frame: Words) -> Word:
        x, name = evaluate(self.x, frame), self.w
        store(cast(Name, name), frame, x)
        return ONE if self.quiet else keep(x)


@no_gc
@final
@cclass
class Update(Assignment):
    """Changes the shared variable `w` by the function `f`, whose other argument is `x`.

    The function is given the variable itself, so that it can change an array in place.
    """

    on_left: bool
    # Whether this is `w↩x F w`, in which the variable is read before the rest is evaluated.
    reads_first: bool
    # Whether `f` is a Modification by Under, so that no derived function need be made.
    is_under: bool
    is_under_pick: bool
    # For an arithmetic function, as in Binary.
    code: int
    op: OnFloats

    @cfunc
    def run(self, frame: Words) -> Word:
        place = locate(cast(Variable, cast(Name, self.w).x), frame)
        if self.reads_first:
            return _reassign(self, frame, place)
        other = evaluate(self.x, frame)
        if self.op != NULL and is_number(other) and is_number(place[0]):
            place[0] = number(on_floats(self.code, self.op, to_float(place[0]), to_float(other)))
            return place[0]
        if self.is_under and other == NOTHING and likely(place[0] != UNSET and not is_deferred(place[0])):
            return attempt(_update_under(self, frame, place))
        return _update(self, frame, place, evaluate_holding(self.f, frame, other, UNSET), other)


@cfunc
@inline
def change_by(f: Word, place: Words, other: Word, on_left: bool) -> Word:
    """Replace a variable by the result of the borrowed `f` on it, and return ONE. Consumes `other`.

    An error leaves the variable as it was.
    """
    if is_value(f) and not (unlikely(offloading) and is_held(place[0])):
        status: Word = attempt(cast(Value, at(f)).update(place, other, on_left))
        if status != UNSET:
            return passed_on(status, other, UNSET)
    return attempt(call_and_store(f, place, other, on_left))


@cfunc
def call_and_store(f: Word, place: Words, other: Word, on_left: bool) -> Word:
    """The general path of `change_by`."""
    # A safepoint may have let another thread begin a transaction.
    old: Word = attempt(read_variable(place))
    if has_failed(old):
        return failed_holding(other, UNSET)
    keep(old)
    w, x = old if on_left else other, other if on_left else old
    if glyph_of(f) or not benefits_from_transaction(old):
        replace(place, storable(call(f, w, x)))
    else:
        replace(place, call_in_transaction(f, w, x, place, NULL))
    return ONE


@cfunc
@inline
def _update(node: Update, frame: Words, place: Words, f: Word, other: Word) -> Word:
    """Consumes the function and its other argument."""
    if unlikely(place[0] == UNSET):
        _require_defined(cast(Name, node.w), frame, place, f, other)
    blame(node, frame)
    result: Word = attempt(change_by(f, place, other, node.on_left))
    drop(f)
    return result if node.quiet or has_failed(result) else keep(place[0])


@cfunc
def _update_under(node: Update, frame: Words, place: Words) -> Word:
    """`w F⌾G↩`, with the operands evaluated as the Modification would."""
    if node.is_under_pick:
        status = attempt(run_under_pick(node, frame, place, True))
    else:
        g = settled(evaluate(cast(Node, node.f).x, frame))
        f = evaluate_holding(cast(Node, node.f).w, frame, g, UNSET)
        if is_deferred(f) and has_failed(attempt(resolve_or_drop(f))):
            return failed_holding(g, UNSET)
        blame(node, frame)
        status = passed_on(attempt(apply_under(f, g, NOTHING, place, True)), f, g)
    return status if has_failed(status) else ONE if node.quiet else keep(place[0])


@cfunc
def _reassign(node: Update, frame: Words, place: Words) -> Word:
    old = evaluate(cast(Name, node.w).x, frame)
    f = evaluate_holding(node.f, frame, old, UNSET)
    other = evaluate_holding(node.x, frame, old, f)
    if old == place[0]:
        drop(old)
        return _update(node, frame, place, f, other)
    blame(node, frame)
    replace(place, storable(call_owned(f, other, old)))
    return ONE if node.quiet else keep(place[0])
