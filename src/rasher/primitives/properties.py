"""Shape, Rank, Length, Depth, Match, the identities, Enclose, Pair and Assert."""

from cython import NULL, cast, cclass, cfunc, final, inline, pointer

from rasher.kernels.kinds import F64
from rasher.primitives.arithmetic import define_on_words
from rasher.primitives.short import SHORT, kind_in, short_list
from rasher.runtime.c import Entry, Ints, Word, Words, attempt, likely
from rasher.runtime.errors import BQNError
from rasher.runtime.safepoint import poll, poll_at
from rasher.runtime.split import run_kernel
from rasher.runtime.table import family
from rasher.values.accelerator import offloading
from rasher.values.array import (
    LIKE_FIRST,
    Array,
    array_of,
    element,
    fresh,
    has_block,
    is_array,
    is_deferred,
    new_block,
    new_list,
    peek,
    put,
    same_shape,
    wrap,
)
from rasher.values.bridge import text_of
from rasher.values.comparison import matches, runs_match
from rasher.values.elements import converted, enclosed, finished
from rasher.values.fills import same_fill
from rasher.values.function import (
    FUNCTION,
    Primitive,
    add_shortcut,
    apply_primitive,
    call_primitive,
    define,
    named,
    register,
)
from rasher.values.storage import BOXED, common_kind, element_bits, integer_kind, kind_of, put_integer
from rasher.values.words import NOTHING, ONE, UNSET, ZERO, at, drop, is_object, keep, lend, number, passed_on

_unequal: pointer[Entry] = family("unequal")


@cfunc
@inline
def _integers_listed(values: Ints, count: int) -> Word:
    reach: int = 0
    index: int
    for index in range(count):
        reach |= values[index]
    kind: int = integer_kind(-1, reach)
    result: Word = short_list(kind, count)
    for index in range(count):
        put_integer(cast(Array, at(result)).data, kind, index, values[index])
    return result


@cfunc
def list_of_integers(values: Ints, count: int) -> Array:
    """None is negative."""
    return array_of(_integers_listed(values, count))


@cfunc
def shape(x: object) -> object:
    if type(x) is not Array:
        return list_of_integers(NULL, 0)
    return list_of_integers(cast(Array, x).shape, cast(Array, x).rank)


@cfunc
@inline
def _few_axes(x: Word) -> Word:
    """The shape of a list or table, if it fits a word and takes no call; otherwise UNSET."""
    count: int = cast(Array, at(x)).rank
    if not 1 <= count <= 2 or not has_block(1, 8):
        return UNSET
    first, last = cast(Array, at(x)).shape[0], cast(Array, at(x)).shape[count - 1]
    kind: int = integer_kind(-1, first | last)
    if kind == F64:
        return UNSET
    result: Word = new_block(kind, 1, count, 8)
    cast(Words, cast(Array, at(result)).data)[0] = first | last << (4 << kind)
    return result


@cfunc
def rank(x: Word) -> Word:
    return number(cast(Array, at(x)).rank if is_array(x) else 0)


@cfunc
def length(x: Word) -> Word:
    return number(cast(Array, at(x)).shape[0] if is_array(x) and cast(Array, at(x)).rank else 1)


@cfunc
def depth_of(word: Word) -> int:
    if not is_array(word):
        return 0
    x = cast(Array, at(word))
    deepest: int = 0
    if x.kind == BOXED:
        poll()
        for index in range(x.size):
            deepest = max(deepest, depth_of(element(x, index))) + poll_at(index)
    return deepest + 1


@cfunc
def depth(x: object) -> object:
    return cast(float, depth_of(peek(x)))


@cfunc
def _long_match(w: Array, x: Array) -> bool:
    if not same_shape(w, x):
        return False
    kind = common_kind(w.kind, x.kind)
    if kind == BOXED or not runs_match(w, 0, x, 0, 8):
        return kind == BOXED and matches(lend(w), lend(x))
    w, x = converted(w, kind), converted(x, kind)
    if w.data == x.data and kind != F64:
        return True
    # Other kinds are compared as 32-bit words, and then what is left over.
    bits: int = 64 if kind == F64 else 32
    count = x.size * element_bits(kind) // bits
    done = count * bits // element_bits(kind)
    if run_kernel(_unequal[kind == F64].run, NULL, 0, w.data, bits, x.data, bits, count, 0):
        return False
    return runs_match(w, done, x, done, x.size - done)


@final
@cclass
class _Matching(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if w == NOTHING:
            if self.glyph == ord("≡") and is_array(x) and kind_in(x) < BOXED:
                return passed_on(ONE, x, UNSET)
            if self.glyph == ord("≢") and is_array(x) and likely(not offloading) and (found := _few_axes(x)):
                return passed_on(found, x, UNSET)
            return attempt(apply_primitive(self, w, x))
        # Most values that differ do so in their type or size.
        if is_array(w) != is_array(x) or (is_array(w) and cast(Array, at(w)).size != cast(Array, at(x)).size):
            if likely(not (is_deferred(w) or is_deferred(x))):
                return passed_on(ZERO if self.glyph == ord("≡") else ONE, w, x)
        return attempt(_apply_match(self, w, x))


@cfunc
def _apply_match(function: Primitive, w: Word, x: Word) -> Word:
    if is_deferred(w) or is_deferred(x):
        return attempt(call_primitive(function, w, x))
    return passed_on(attempt(_match_words(w, x, function.glyph == ord("≡"))), w, x)


@cfunc
@inline
def _match_words(w: Word, x: Word, wanted: bool) -> Word:
    is_long: bool = is_array(w) and is_array(x) and cast(Array, at(x)).size > SHORT
    same: bool = _long_match(cast(Array, at(w)), cast(Array, at(x))) if is_long else matches(w, x)
    return ONE if same == wanted else ZERO


@cfunc
def match(w: object, x: object) -> object:
    return 1.0 if matches(peek(w), peek(x)) else 0.0


@cfunc
def not_match(w: object, x: object) -> object:
    return 0.0 if matches(peek(w), peek(x)) else 1.0


@cfunc
def enclose(x: Word) -> Word:
    result = fresh(kind_of(x), 0, 1)
    put(cast(Array, at(result)), 0, keep(x))
    if is_object(x):
        cast(Array, at(result)).fill = LIKE_FIRST
    return result


@cfunc
def enlist(x: object) -> object:
    return enclosed(peek(x), 1)


@cfunc
def pair(w: object, x: object) -> object:
    result = new_list(BOXED, 2)
    put(result, 0, wrap(w))
    put(result, 1, wrap(x))
    if is_object(peek(w)) and same_fill(peek(w), peek(x)):
        result.fill = LIKE_FIRST
        return result
    return finished(result)


@cfunc
def _pair_short(w: Word, x: Word) -> Word:
    if is_deferred(w) or is_deferred(x):
        return UNSET
    kind: int = kind_of(x) if w == NOTHING else common_kind(kind_of(w), kind_of(x))
    alike: bool = is_object(x) and (w == NOTHING or (is_object(w) and same_fill(w, x)))
    result = short_list(kind, 1 + (w != NOTHING))
    if w != NOTHING:
        put(cast(Array, at(result)), 0, keep(w))
    put(cast(Array, at(result)), w != NOTHING, keep(x))
    if alike:
        cast(Array, at(result)).fill = LIKE_FIRST
    return result


@cfunc
def _depth_short(w: Word, x: Word) -> Word:
    return number(is_array(x)) if w == NOTHING and not (is_array(x) and kind_in(x) == BOXED) else UNSET


@cfunc
def _shape_short(w: Word, x: Word) -> Word:
    """A deferred array has its shape already."""
    if w != NOTHING or not is_array(x):
        return UNSET
    return _integers_listed(cast(Array, at(x)).shape, cast(Array, at(x)).rank)


@cfunc
def assert_that(x: object) -> object:
    """As in CBQN, an argument that is no number is its own message."""
    return assert_with(None if type(x) is float else x, x)


@cfunc
def assert_with(w: object, x: object) -> object:
    if peek(x) == ONE:
        return x
    error = BQNError("Assertion error" if w is None else text_of(w) or "")
    error.value = w
    raise error


@final
@cclass
class _Asserting(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        return passed_on(x, w, UNSET) if likely(x == ONE) else attempt(apply_primitive(self, w, x))


@final
@cclass
class _Identity(Primitive):
    """Passes words through, so that an array keeps its single reference and stays deferred."""

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if w == NOTHING:
            return x
        if self.glyph == ord("⊣"):
            w, x = x, w
        drop(w)
        return x


register("≢", named("≢", _Matching(), shape, not_match), FUNCTION)
register("≡", named("≡", _Matching(), depth, match), FUNCTION)
define("⋈", enlist, pair)
register("!", named("!", _Asserting(), assert_that, assert_with), FUNCTION)
define_on_words("=", rank)
define_on_words("≠", length)
define_on_words("<", enclose)
register("⊣", named("⊣", _Identity(), NULL, NULL), FUNCTION)
register("⊢", named("⊢", _Identity(), NULL, NULL), FUNCTION)
add_shortcut("⋈", _pair_short)
add_shortcut("≢", _shape_short)
add_shortcut("≡", _depth_short)
