"""The nodes that call functions and apply modifiers. Parts are evaluated from right to left.

A monadic call has a constant Nothing for `w`. A call on Nothing gives Nothing.
"""

from cython import NULL, address, cast, cclass, cfunc, final, inline, no_gc

from rasher.fusion.attempts import CALLED, on_floats
from rasher.primitives.arithmetic import Arithmetic, apply_dyadic, dyadic_operation
from rasher.primitives.pick import first_position, quick_position
from rasher.primitives.short import length_in
from rasher.runtime.c import Address, OnFloats, Raw, Word, Words, attempt, likely, unlikely
from rasher.runtime.errors import BQNError
from rasher.values.array import Array, element, is_deferred, resolve, settled, take, unwrap, wrap
from rasher.values.function import (
    FUNCTION,
    MODIFIER2,
    Primitive,
    Value,
    call,
    call_primitive,
    call_train,
    glyph_of,
    modifier_of,
    new_train,
    role_of,
)
from rasher.values.words import (
    NOTHING,
    UNSET,
    at,
    decref,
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
from rasher.vm.blocks import call_closure, is_closure, is_immediate_modifier
from rasher.vm.nodes import SITE, Node, blame, evaluate, evaluate_holding, home, taken_from
from rasher.vm.under import apply_under, update_element


@no_gc
@final
@cclass
class Call(Node):
    # Whether `x` may be Nothing.
    optional: bool

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        f = evaluate_holding(self.f, frame, x, UNSET)
        w = evaluate_holding(self.w, frame, x, f)
        blame(self, frame)
        if likely(is_closure(f) and x != NOTHING):
            x = attempt(call_closure(f, w, x))
            decref(cast(Raw, f))
            return x
        return attempt(call_owned(f, w, x))


@no_gc
@final
@cclass
class LateCall(Node):
    """The call in `x F↩`, which evaluates its function first."""

    @cfunc
    def run(self, frame: Words) -> Word:
        f = evaluate(self.f, frame)
        x = evaluate_holding(self.x, frame, f, UNSET)
        blame(self, frame)
        return call_owned(f, NOTHING, x)


@cfunc
def call_owned(f: Word, w: Word, x: Word) -> Word:
    """Call a function, and drop it."""
    if x == NOTHING:
        drop(w)
    else:
        x = attempt(call(f, w, x))
    drop(f)
    return x


@no_gc
@cclass
class ConstantCall(Node):
    """A call of a constant function on a value."""

    # It is kept alive by the node `f`.
    function: Address

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        w = evaluate_holding(self.w, frame, x, UNSET)
        blame(self, frame)
        return attempt(cast(Value, self.function).apply(w, x))


@no_gc
@final
@cclass
class MonadicCall(ConstantCall):
    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        blame(self, frame)
        return attempt(cast(Value, self.function).apply(NOTHING, x))


@no_gc
@final
@cclass
class LeafCall(ConstantCall):
    """Its arguments are constants or variables, so its only call is its last act, and needs no C frame."""

    @cfunc
    def run(self, frame: Words) -> Word:
        right, left = home(self.x, frame), home(self.w, frame)
        if unlikely(right[0] == UNSET or left[0] == UNSET):
            return attempt(ConstantCall.run(self, frame))
        x = taken_from(self.x, right)
        blame(self, frame)
        return attempt(cast(Value, self.function).apply(taken_from(self.w, left), x))


@no_gc
@final
@cclass
class MonadicLeafCall(ConstantCall):
    @cfunc
    def run(self, frame: Words) -> Word:
        place = home(self.x, frame)
        if unlikely(place[0] == UNSET):
            return attempt(ConstantCall.run(self, frame))
        blame(self, frame)
        return attempt(cast(Value, self.function).apply(NOTHING, taken_from(self.x, place)))


@no_gc
@final
@cclass
class PrimitiveCall(ConstantCall):
    """For a Primitive that has no `apply` of its own."""

    @cfunc
    def run(self, frame: Words) -> Word:
        x, function = evaluate(self.x, frame), self.function
        w = evaluate_holding(self.w, frame, x, UNSET)
        blame(self, frame)
        return attempt(call_primitive(cast(Primitive, function), w, x))


@no_gc
@cclass
class Binary(ConstantCall):
    code: int
    op: OnFloats

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        w = evaluate_holding(self.w, frame, x, UNSET)
        if likely(is_number(w) and is_number(x)):
            return number(on_floats(self.code, self.op, to_float(w), to_float(x)))
        blame(self, frame)
        if unlikely(w == NOTHING):
            return attempt(cast(Value, self.function).apply(w, x))
        function = self.function
        return attempt(apply_dyadic(cast(Arithmetic, function), w, x))


@no_gc
@final
@cclass
class LeafBinary(Binary):
    """For an operation that `on_floats` does without a call."""

    @cfunc
    def run(self, frame: Words) -> Word:
        x, w = home(self.x, frame)[0], home(self.w, frame)[0]
        if likely(is_number(w) and is_number(x) and self.code != CALLED):
            return number(on_floats(self.code, self.op, to_float(w), to_float(x)))
        return attempt(Binary.run(self, frame))


@no_gc
@cclass
class Picking(ConstantCall):
    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        w = evaluate_holding(self.w, frame, x, UNSET)
        index = first_position(x) if w == NOTHING else quick_position(w, x)
        if likely(index >= 0):
            w = keep(element(cast(Array, at(x)), index))
            decref(cast(Raw, x))
            return w
        blame(self, frame)
        return attempt(cast(Value, self.function).apply(w, x))


@no_gc
@final
@cclass
class LeafPicking(Picking):
    @cfunc
    def run(self, frame: Words) -> Word:
        x, w = home(self.x, frame)[0], home(self.w, frame)[0]
        index = first_position(x) if w == NOTHING else quick_position(w, x)
        # A last use must let go of a nested array, so that its element can be changed in place.
        if likely(index >= 0 and not cast(Node, self.x).moves):
            return keep(element(cast(Array, at(x)), index))
        return attempt(Picking.run(self, frame))


@no_gc
@cclass
class Measuring(ConstantCall):
    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        length = length_in(x)
        if likely(length >= 0):
            decref(cast(Raw, x))
            return number(length)
        blame(self, frame)
        return attempt(cast(Value, self.function).apply(NOTHING, x))


@no_gc
@final
@cclass
class LeafMeasuring(Measuring):
    @cfunc
    def run(self, frame: Words) -> Word:
        length = length_in(home(self.x, frame)[0])
        if likely(length >= 0 and not cast(Node, self.x).moves):
            return number(length)
        return attempt(Measuring.run(self, frame))


@cfunc
def constant_call(function: Value, dyadic: bool, on_leaves: bool) -> ConstantCall:
    op = dyadic_operation(lend(function))
    node: ConstantCall
    if dyadic and op is not None:
        binary: Binary = LeafBinary() if on_leaves and op.code != CALLED else Binary()
        binary.code, binary.op = op.code, op.on_floats
        node = binary
    elif function.glyph == ord("⊑"):
        node = LeafPicking() if on_leaves else Picking()
    elif type(function) is Primitive:
        node = PrimitiveCall()
    elif function.glyph == ord("≠") and not dyadic:
        node = LeafMeasuring() if on_leaves else Measuring()
    elif on_leaves:
        node = LeafCall() if dyadic else MonadicLeafCall()
    else:
        node = ConstantCall() if dyadic else MonadicCall()
    node.function = cast(Address, function)
    return node


@no_gc
@final
@cclass
class Modification(Node):
    """The modifier `f` on the operands `w` and, if it takes two, `x`."""

    role: int
    # The modifier, if that is a primitive of the right role; and otherwise UNSET.
    primitive: Word

    @cfunc
    def run(self, frame: Words) -> Word:
        g: Word = evaluate(self.x, frame) if self.role == MODIFIER2 else UNSET
        modifier: Word = self.primitive
        if modifier == UNSET:
            modifier = evaluate_holding(self.f, frame, g, UNSET)
            f = evaluate_holding(self.w, frame, g, modifier)
        else:
            f = evaluate_holding(self.w, frame, g, UNSET)
            if likely(not is_deferred(f) and not is_deferred(g)):
                return attempt(cast(Value, at(modifier)).derive(f, g))
            keep(modifier)
        blame(self, frame)
        return derive_checked(modifier, self.role, f, g)


@cfunc
def derive_checked(modifier: Word, role: int, f: Word, g: Word) -> Word:
    try:
        _check_operands(modifier, role, f, g)
        return cast(Value, at(modifier)).derive(keep(f), keep(g))
    finally:
        drop(modifier)
        drop(f)
        drop(g)


@cfunc
def _check_operands(modifier: Word, role: int, f: Word, g: Word) -> Word:
    """A stored value is never deferred."""
    if unlikely(role_of(modifier) != role):
        raise _not_modifier(modifier, role)
    if is_deferred(f):
        resolve(f)
    if is_deferred(g):
        resolve(g)
    return UNSET


@cfunc
def _not_modifier(word: Word, role: int) -> BQNError:
    from rasher.values.describe import describe

    return BQNError(f"A {role - FUNCTION}-modifier is needed here, not {describe(unwrap(word))}")


@no_gc
@final
@cclass
class ModifiedCall(Node):
    """A call whose function `f` is a Modification, with no derived function made."""

    # As in the Modification.
    primitive: Word

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        if self.primitive == UNSET:
            return attempt(_call_modified(self, frame, x))
        g: Word = UNSET
        if cast(Node, self.f).x != NULL:
            g = evaluate_holding(cast(Node, self.f).x, frame, x, UNSET)
        f = evaluate_holding(cast(Node, self.f).w, frame, x, g)
        w: Word = UNSET
        if unlikely(is_deferred(f) or is_deferred(g)):
            w = attempt(_check_operands(self.primitive, role_of(self.primitive), f, g))
        if not has_failed(w):
            w = attempt(evaluate(self.w, frame))
        if has_failed(w):
            drop(x)
        else:
            blame(self, frame)
            w = attempt(cast(Value, at(self.primitive)).operate(f, g, w, x))
        drop(f)
        drop(g)
        return w


@cfunc
def _call_modified(node: ModifiedCall, frame: Words, x: Word) -> Word:
    f: Word = UNSET
    g: Word = UNSET
    modifier: Word = UNSET
    role = cast(Modification, node.f).role
    try:
        if role == MODIFIER2:
            g = evaluate(cast(Node, node.f).x, frame)
        modifier = evaluate(cast(Node, node.f).f, frame)
        f = evaluate(cast(Node, node.f).w, frame)
        frame[SITE] = cast(Word, node.f)
        _check_operands(modifier, role, f, g)
        if unlikely(is_immediate_modifier(modifier)):
            replace(address(f), cast(Value, at(modifier)).derive(keep(f), keep(g)))
            role = FUNCTION
        w = evaluate(node.w, frame)
        blame(node, frame)
        right, x = x, UNSET
        return call(f, w, right) if role == FUNCTION else cast(Value, at(modifier)).operate(f, g, w, right)
    finally:
        drop(x)
        drop(f)
        drop(g)
        drop(modifier)


@cfunc
def is_under_pick(node: Node) -> bool:
    """Whether `node` is `F⌾(i⊸⊑)`, with an `i` that is known only when it runs."""
    if type(node) is not Modification or glyph_of(cast(Modification, node).primitive) != ord("⌾"):
        return False
    selection = cast(Node, node.x)
    if type(selection) is not Modification or glyph_of(cast(Modification, selection).primitive) != ord("⊸"):
        return False
    return glyph_of(cast(Node, selection.x).word) == ord("⊑")


@cfunc
@inline
def run_under_pick(node: Node, frame: Words, place: Words, is_variable: bool) -> Word:
    """Apply `node.f`, for which `is_under_pick` holds, to the value in `place`, without deriving `i⊸⊑`."""
    selection: Address = cast(Node, node.f).x
    index: Word = settled(evaluate(cast(Node, selection).w, frame))
    f: Word = evaluate_holding(cast(Node, node.f).w, frame, index, UNSET)
    blame(node, frame)
    position: int = quick_position(index, place[0])
    if likely(position >= 0 and modifier_of(f) != ord("⌾") and not is_deferred(f)):
        return passed_on(attempt(update_element(f, position, place, is_variable)), f, UNSET)
    return attempt(derive_under_pick(selection, f, index, place, is_variable))


@cfunc
def derive_under_pick(selection: Address, f: Word, index: Word, place: Words, is_variable: bool) -> Word:
    """The general path of `run_under_pick`. Consumes `f` and `index`."""
    g: Word = UNSET
    try:
        before = cast(Modification, selection).primitive
        g = cast(Value, at(before)).derive(index, keep(cast(Node, cast(Node, selection).x).word))
        if is_deferred(f):
            resolve(f)
        if is_deferred(place[0]):
            resolve(place[0])
        return apply_under(f, g, NOTHING, place, is_variable)
    finally:
        drop(f)
        drop(g)


@no_gc
@final
@cclass
class UnderPickCall(Node):
    """The monadic call `F⌾(i⊸⊑)x`."""

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        status = attempt(run_under_pick(self, frame, address(x), False))
        return failed_holding(x, UNSET) if has_failed(status) else x


@cfunc
def modified_call(modification: Modification, is_monadic: bool) -> Node:
    if is_monadic and is_under_pick(modification):
        return UnderPickCall()
    node = ModifiedCall()
    node.primitive = modification.primitive
    return node


@no_gc
@final
@cclass
class Fork(Node):
    """The train of `w`, `f` and `x`."""

    @cfunc
    def run(self, frame: Words) -> Word:
        h = settled(evaluate(self.x, frame))
        g = evaluate_holding(self.f, frame, h, UNSET)
        f = evaluate_holding(self.w, frame, h, g)
        train = new_train(f, g, h)
        if unlikely(is_deferred(f) or is_deferred(g)):
            held = take(train)
            unwrap(f)
            unwrap(g)
            return wrap(held)
        return train


@no_gc
@final
@cclass
class ForkCall(Node):
    """A call whose function `f` is a Fork, with no train made."""

    @cfunc
    def run(self, frame: Words) -> Word:
        x = evaluate(self.x, frame)
        f: Word = UNSET
        g: Word = UNSET
        h: Word = UNSET
        try:
            h = evaluate(cast(Node, self.f).x, frame)
            g = evaluate(cast(Node, self.f).f, frame)
            f = evaluate(cast(Node, self.f).w, frame)
            w = evaluate(self.w, frame)
            blame(self, frame)
            right, x = x, UNSET
            return call_train(f, g, h, w, right)
        finally:
            drop(x)
            drop(f)
            drop(g)
            drop(h)
