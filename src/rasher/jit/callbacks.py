"""What compiled code calls back for, and what the translator is told of the runtime's layout.

Each function takes and gives words. It consumes the values that it is given, unless it says otherwise, and
one that only raises an error is called where compiled code has found that the interpreter would.
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cclass, cfunc, final, nogil

from rasher.fusion.few import few_size
from rasher.jit.parallel import new_results, share_loop
from rasher.kernels.kinds import BIT, I8
from rasher.primitives.pick import flat_index, is_one_index
from rasher.runtime.c import BLANK, Address, Ints, Struct, Word, Words
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll, window
from rasher.values.accelerator import TENSOR, finish_deferred, storable
from rasher.values.array import (
    OWNED,
    Array,
    cell_size,
    element,
    fill_of,
    is_array,
    is_deferred,
    new_like,
    new_list,
    new_ranked,
    peek,
    resolve,
    set_fill,
    take,
    wrap,
)
from rasher.values.capacity import overwrite_element, unwrap_view
from rasher.values.elements import cell_of, finished, narrowest, spread, to_array
from rasher.values.function import (
    RECORD_BYTES,
    Derived,
    Primitive,
    Train,
    Value,
    call,
    named,
    new_train,
    primitive,
    refused,
    role_of,
    take_left,
)
from rasher.values.namespace import PARENT
from rasher.values.storage import BOXED, DEFERRED, kind_of
from rasher.values.transactions import read_variable
from rasher.values.words import (
    CHARACTERS,
    NOTHING,
    NUMBERS,
    ONE,
    UNSET,
    ZERO,
    at,
    drop,
    drop_all,
    is_number,
    is_object,
    keep,
    lend,
    number,
    replace,
    to_float,
)
from rasher.vm.blocks import CODE, ENCLOSING, BlockModifier, Closure, bad_predicate, no_body
from rasher.vm.calls import call_owned, derive_checked
from rasher.vm.combinators import chosen
from rasher.vm.control import arranged, bad_condition, collect_counts, repeat_by
from rasher.vm.each import agreeing
from rasher.vm.folding import scan_start
from rasher.vm.lenses import detach_element, open_element
from rasher.vm.nodes import (
    INNER,
    LEFT,
    LOCALS,
    OPERANDS,
    RIGHT,
    SELF,
    Field,
    Node,
    field_of,
    merged,
    missing_argument,
    missing_field,
    undefined_variable,
)
from rasher.vm.targets import Elements, change_by, fits, part_for

# As many as a report lists.
NOTED: Final[int] = 100


class Failure(Struct):
    """The traces that an error has passed through in the unit that it is leaving."""

    traces: Annotated[Ints, NOTED]
    count: int


failure: Failure = BLANK


@cfunc
@nogil
def _note(trace: int) -> Word:
    if failure.count < NOTED:
        failure.traces[failure.count] = trace
    failure.count += 1
    return UNSET


@cfunc
def _drop(word: Word) -> Word:
    drop(word)
    return UNSET


@cfunc
def _poll() -> Word:
    return poll()


@cfunc
def _resolve(word: Word) -> Word:
    """Borrows."""
    return resolve(word)


@cfunc
def _finish_anywhere(word: Word, dropped: int) -> Word:
    """As `_resolve`, but the array may stay on a device."""
    return _drop(finish_deferred(keep(word), dropped != 0))


@cfunc
def _call(f: Word, w: Word, x: Word) -> Word:
    """Borrows the function."""
    return call(f, w, x)


@cfunc
def _operate(modifier: Word, f: Word, g: Word, w: Word, x: Word) -> Word:
    """Borrows the modifier."""
    try:
        return cast(Value, at(modifier)).operate(f, g, w, x)
    finally:
        drop(f)
        drop(g)


@cfunc
def _modify(f: Word, modifier: Word, g: Word, role: int) -> Word:
    return derive_checked(modifier, role, f, g)


@cfunc
def _derived(f: Word, modifier: Word, g: Word) -> Word:
    return derive_checked(modifier, role_of(modifier), f, g)


@cfunc
def _instantiate(node: Address, scope: Word) -> Word:
    """Evaluate a Block in a borrowed scope."""
    frame: Annotated[Words, LOCALS] = BLANK
    frame[INNER] = scope
    return cast(Node, node).run(frame)


@cfunc
def _list(words: Words, count: int, merges: int) -> Word:
    try:
        result = new_ranked(BOXED, 1, count)
    except BaseException:
        drop_all(words, count)
        raise
    for index in range(count):
        cast(Words, result.data)[index] = words[index]
    result = finished(result)
    return merged(result) if merges else wrap(result)


@cfunc
def _range(start: Word, length: Word) -> Word:
    counted = call(primitive("↕"), NOTHING, length)
    return counted if start == ZERO else call(primitive("+"), start, counted)


@cfunc
def _field(node: Address, x: Word) -> Word:
    word = keep(field_of(cast(Field, node), x))
    if word == UNSET:
        raise missing_field(cast(Field, node).name, take(x))
    drop(x)
    return word


@cfunc
def _unpack(target: Address, x: Word, out: Words, strict: int) -> Word:
    try:
        if is_deferred(x):
            resolve(x)
        if not fits(cast(Elements, target), x, strict != 0):
            return ZERO
        for index in range(cast(Elements, target).count):
            out[index] = keep(part_for(cast(Elements, target), x, index))
        return ONE
    finally:
        drop(x)


@cfunc
def _update(place: Words, f: Word, other: Word, old: Word, on_left: int) -> Word:
    """Change a variable, from which `old` was read."""
    try:
        if old == place[0] or (
            is_number(old) and is_number(place[0]) and to_float(old) == to_float(place[0])
        ):
            drop(old)
            change_by(f, place, other, on_left != 0)
        else:
            replace(place, storable(call(f, old, other) if on_left else call(f, other, old)))
        return ZERO
    finally:
        drop(f)


@cfunc
def _set_element(place: Words, index: int, value: Word) -> Word:
    new = take(value)
    unwrap_view(place)
    replace(place, open_element(place[0], index, kind_of(value), 1))
    overwrite_element(place[0], index, wrap(new))
    return ZERO


@cfunc
def _detach_element(x: Word, index: int) -> Word:
    """Return the boxed array `x`, or a copy, without the element at `index`, which will be replaced."""
    try:
        detach_element(address(x), index)
        return keep(x)
    finally:
        drop(x)


@cfunc
def _require_variable(place: Words, changed: int) -> Word:
    """Raise unless an unset variable has a value in a transaction."""
    return _undefined(changed) if read_variable(place) == UNSET else ZERO


@cfunc
def _are_vectors(x: Word, width: int) -> Word:
    """Whether all elements of a borrowed boxed array are numeric lists of one short length, as 0 or 1."""
    for index in range(cast(Array, at(x)).size):
        if few_size(element(cast(Array, at(x)), index)) != width:
            return 0
    return 1


@cfunc
def _as_array(x: Word) -> Word:
    return wrap(to_array(take(x)))


@cfunc
def _agreeing(w: Word, x: Word, side: int) -> Word:
    """One argument of Each, stretched to the shape of the result."""
    left = take_left(w, x)
    second = to_array(take(x))
    first = to_array(left)
    model, own = agreeing("¨", first, first.rank, second, second.rank), second if side else first
    if own.rank == model.rank:
        return wrap(own)
    result = new_like(own.kind, model)
    for index in range(own.size if model.size else 0):
        spread(result, index * (model.size // own.size), model.size // own.size, element(own, index))
    return wrap(result)


@cfunc
def _finish(result: Word, model: Word, has_fill: int) -> Word:
    """Narrow what a loop has filled. `model` is the borrowed argument whose fill an empty result takes."""
    array = cast(Array, take(result))
    if array.size == 0:
        return keep(model) if is_object(model) else wrap(new_like(BOXED if model == UNSET else I8, array))
    array = finished(array) if array.kind == BOXED else narrowest(array)
    if has_fill:
        set_fill(array, fill_of(cast(Array, at(model))) if is_object(model) else ZERO)
    return wrap(array)


@cfunc
def _cell_count(w: Word, x: Word) -> Word:
    """Check the arguments of Insert."""
    if is_array(x) and cast(Array, at(x)).rank and (w != NOTHING or cast(Array, at(x)).shape[0]):
        drop(w)
        return call(primitive("≠"), NOTHING, x)
    return cast(Value, at(primitive("˝"))).operate(primitive("⊢"), UNSET, w, x)


@cfunc
def _cell(x: Word, index: int) -> Word:
    """Borrows."""
    return wrap(cell_of(cast(Array, at(x)), 1, index, cell_size(cast(Array, at(x)), 1)))


@cfunc
def _scan_start(w: Word, x: Word) -> Word:
    """Check the arguments of Scan. With no 𝕨, it gives any array of the size of a cell."""
    left, right = take_left(w, x), take(x)
    start = scan_start("`", left, right)
    array = cast(Array, right)
    return wrap(start if start is not None else new_list(BIT, cell_size(array, 1) if array.size else 0))


@cfunc
def _chosen(index: Word, g: Word) -> Word:
    choices = take(g)
    return wrap(chosen(take(index), peek(choices)))


@cfunc
def _choice(index: Word, g: Word) -> Word:
    """The position that an index picks from a list, or its length for an array of indices."""
    choices, held = cast(Array, take(g)), take(index)
    chosen(held, lend(choices))
    if is_one_index(peek(held)):
        return number(flat_index(peek(held), choices))
    return number(choices.size)


_NO_INVERSE: Value = named("", Primitive(), NULL, NULL)


@cfunc
def _bad_count(count: Word, w: Word, x: Word) -> Word:
    try:
        return cast(Value, at(primitive("⍟"))).operate(lend(_NO_INVERSE), count, w, x)
    finally:
        drop(count)


@final
@cclass
class _Keeper(Value):
    """The results that an array of counts wants from Repeat."""

    counts: object
    results: dict[int, object]
    done: int
    w: object
    x: object


@cfunc
def _count_keeper(counts: Word, w: Word, x: Word) -> Word:
    keeper = _Keeper()
    keeper.w, keeper.x, keeper.counts, keeper.results = take_left(w, x), take(x), take(counts), {}
    try:
        collect_counts(peek(keeper.counts), keeper.results)
    except Refusal as refusal:
        raise refused("⍟", refusal.message, keeper.w, keeper.x) from None
    return wrap(keeper)


@cfunc
def _largest_count(keeper: Address) -> Word:
    """Borrows, and gives an integer."""
    return max(0, cast(int, max(cast(_Keeper, keeper).results, default=0)))


@cfunc
def _keep_result(keeper: Address, x: Word) -> Word:
    """Borrows the keeper."""
    value = take(x)
    if cast(_Keeper, keeper).done in cast(_Keeper, keeper).results:
        cast(_Keeper, keeper).results[cast(_Keeper, keeper).done] = value
    cast(_Keeper, keeper).done += 1
    return ZERO


@cfunc
def _arranged(word: Word, x: Word) -> Word:
    keeper = cast(_Keeper, take(word))
    _keep_result(at(word), x)
    if min(keeper.results, default=0) < 0:
        return repeat_by(lend(_NO_INVERSE), keeper.w, keeper.x, -1.0)
    return arranged(peek(keeper.counts), keeper.results)


@cfunc
def _bad_condition(condition: Word) -> Word:
    raise bad_condition(condition, UNSET)


@cfunc
def _bad_predicate(word: Word) -> Word:
    raise bad_predicate(word)


@cfunc
def _no_body() -> Word:
    raise no_body()


@cfunc
def _missing_argument() -> Word:
    raise missing_argument()


@cfunc
def _undefined(changed: int) -> Word:
    raise undefined_variable(changed != 0)


@cfunc
def _addresses() -> dict[str, int]:
    return {
        "note": cast(Word, cast(Address, _note)),
        "drop": cast(Word, cast(Address, _drop)),
        "poll": cast(Word, cast(Address, _poll)),
        "resolve": cast(Word, cast(Address, _resolve)),
        "finish_anywhere": cast(Word, cast(Address, _finish_anywhere)),
        "call": cast(Word, cast(Address, _call)),
        "operate": cast(Word, cast(Address, _operate)),
        "modify": cast(Word, cast(Address, _modify)),
        "derived": cast(Word, cast(Address, _derived)),
        "instantiate": cast(Word, cast(Address, _instantiate)),
        "list": cast(Word, cast(Address, _list)),
        "range": cast(Word, cast(Address, _range)),
        "field": cast(Word, cast(Address, _field)),
        "unpack": cast(Word, cast(Address, _unpack)),
        "update": cast(Word, cast(Address, _update)),
        "set_element": cast(Word, cast(Address, _set_element)),
        "detach_element": cast(Word, cast(Address, _detach_element)),
        "require_variable": cast(Word, cast(Address, _require_variable)),
        "are_vectors": cast(Word, cast(Address, _are_vectors)),
        "as_array": cast(Word, cast(Address, _as_array)),
        "agreeing": cast(Word, cast(Address, _agreeing)),
        "finish": cast(Word, cast(Address, _finish)),
        "cell_count": cast(Word, cast(Address, _cell_count)),
        "cell": cast(Word, cast(Address, _cell)),
        "scan_start": cast(Word, cast(Address, _scan_start)),
        "chosen": cast(Word, cast(Address, _chosen)),
        "choice": cast(Word, cast(Address, _choice)),
        "bad_count": cast(Word, cast(Address, _bad_count)),
        "count_keeper": cast(Word, cast(Address, _count_keeper)),
        "largest_count": cast(Word, cast(Address, _largest_count)),
        "keep_result": cast(Word, cast(Address, _keep_result)),
        "arranged": cast(Word, cast(Address, _arranged)),
        "bad_condition": cast(Word, cast(Address, _bad_condition)),
        "bad_predicate": cast(Word, cast(Address, _bad_predicate)),
        "no_body": cast(Word, cast(Address, _no_body)),
        "missing_argument": cast(Word, cast(Address, _missing_argument)),
        "undefined": cast(Word, cast(Address, _undefined)),
        "call_owned": cast(Word, cast(Address, call_owned)),
        "train": cast(Word, cast(Address, new_train)),
        "new_array": cast(Word, cast(Address, new_results)),
        "share": cast(Word, cast(Address, share_loop)),
        "window": cast(Word, cast(Address, address(window))),
        "Array": cast(Word, cast(Address, Array)),
        "Closure": cast(Word, cast(Address, Closure)),
        "BlockModifier": cast(Word, cast(Address, BlockModifier)),
        "Derived": cast(Word, cast(Address, Derived)),
        "Train": cast(Word, cast(Address, Train)),
    }


@cfunc
def _layout() -> dict[str, object]:
    array = new_list(I8, 0)
    start = cast(int, cast(Address, array))
    return {
        "data": cast(int, address(array.data)) - start,
        "size": cast(int, address(array.size)) - start,
        "shape": cast(int, address(array.shape)) - start,
        "kind": cast(int, address(array.kind)) - start,
        "rank": cast(int, address(array.rank)) - start,
        "storage": cast(int, address(array.storage)) - start,
        "fill": cast(int, address(array.fill)) - start,
        "tensor": TENSOR,
        "boxed": BOXED,
        "deferred": DEFERRED,
        "owned": OWNED,
        "numbers": NUMBERS,
        "characters": CHARACTERS,
        "nothing": NOTHING,
        "parts": RECORD_BYTES,
        "code": CODE,
        "enclosing": ENCLOSING,
        "parent": PARENT,
        "specials": [SELF, RIGHT, LEFT, OPERANDS, OPERANDS + 1, OPERANDS + 2],
        "locals": LOCALS,
        "slots": {name: slot for slot, name in enumerate(_addresses())},
    }


TABLE_START = list(_addresses().values())
MACHINE = _layout()
