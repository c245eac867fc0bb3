"""The functions of `•math` that have no kernels: those of two numbers, and Sum."""

import math
from typing import Final

from cython import NULL, cast, cclass, cfunc, final, inline, no_gc, nogil

from rasher.fusion.attempts import ADD, operation
from rasher.fusion.mapping import fold_flat
from rasher.kernels.kinds import F64
from rasher.primitives.arguments import as_list
from rasher.runtime.c import INFINITY, Floats, OnFloats, Word, fabs, floor, trailing_zeros, u64
from rasher.runtime.errors import Refusal
from rasher.runtime.safepoint import poll
from rasher.runtime.split import PART
from rasher.runtime.threads import Task, run_parts
from rasher.values.array import element, is_array, new_like, new_list, put, same_lengths, unwrap, wrap
from rasher.values.elements import converted, flattened, narrowest, to_array
from rasher.values.function import Primitive, call_primitive, named, refused
from rasher.values.storage import BOXED, element_bits
from rasher.values.words import NOTHING, UNSET, drop, is_number, lend, number, to_float

_GCD: Final[int] = 0
_LCM: Final[int] = 1
_COMB: Final[int] = 2
_ATAN2: Final[int] = 3
_ATAN2_INVERSE: Final[int] = 4
_ATAN2_SWAPPED_INVERSE: Final[int] = 5

_EXACT: Final[int] = 1 << 53
# Choosing more than this from twice as many overflows.
_MOST_CHOSEN: Final[int] = 514

_atan2: OnFloats = operation("atan2").on_floats
_tan: OnFloats = operation("tan").on_floats
_fact: OnFloats = operation("fact").on_floats
_log_fact: OnFloats = operation("logfact").on_floats
_exp: OnFloats = operation("exp").on_floats


@cfunc
def _gcd(w: float, x: float) -> float:
    if not (0 <= w < INFINITY and 0 <= x < INFINITY and w == floor(w) and x == floor(x)):
        raise Refusal("it takes natural numbers")
    if max(w, x) >= 2.0**63:
        return float(math.gcd(int(cast(object, w)), int(cast(object, x))))  # type: ignore[call-overload]
    a, b = cast(u64, w), cast(u64, x)
    if a == 0 or b == 0:
        return w + x
    twos = trailing_zeros(a | b)
    a >>= trailing_zeros(a)
    while b:
        b >>= trailing_zeros(b)
        a, b = min(a, b), max(a, b) - min(a, b)
    return a << twos


@cfunc
def _choose(n: float, k: float) -> float:
    """`k` is a natural number. The result is correctly rounded if `n` is one too."""
    natural: bool = n >= 0 and n == floor(n)
    if natural:
        k = min(k, n - k)
        if not 0 <= k <= _MOST_CHOSEN:
            return 0 if k < 0 else INFINITY
    total: float = 1
    for step in range(cast(int, k)):
        total *= n - step
        if natural and total >= _EXACT and n < INFINITY:
            exact = math.comb(int(cast(object, n)), cast(int, k))  # type: ignore[call-overload]
            return float(exact) if exact.bit_length() <= 1023 or exact < 1.7976931348623157e308 else INFINITY
        total /= step + 1
    return total


@cfunc
@inline
def _alternating(power: float) -> float:
    return 1 if floor(power / 2) == power / 2 else -1


@cfunc
def _comb(n: float, k: float) -> float:
    if k == floor(k) and n == floor(n):
        if n >= 0:
            return _choose(n, k) if k >= 0 else 0
        if k >= 0:
            return _alternating(k) * _choose(k - n - 1, k)
        return _alternating(n - k) * _choose(-k - 1, n - k) if k <= n else 0
    if k == floor(k) and k <= _MOST_CHOSEN:
        return _choose(n, k) if k >= 0 else 0
    if n - k == floor(n - k) and n < k:
        return 0
    if max(fabs(n), fabs(k), fabs(n - k)) < 170:
        return _fact(n, 0) / _fact(k, 0) / _fact(n - k, 0)
    sign = _fact_sign(n) * _fact_sign(k) * _fact_sign(n - k)
    return sign * _exp(_log_fact(n, 0) - _log_fact(k, 0) - _log_fact(n - k, 0), 0)


@cfunc
def _fact_sign(x: float) -> float:
    return 1 if x > -1 else -_alternating(floor(x))


@cfunc
def _on_numbers(way: int, w: float, x: float) -> float:
    if way == _GCD:
        return _gcd(w, x)
    if way == _LCM:
        divisor = _gcd(w, x)
        return w / divisor * x if divisor else 0
    if way == _COMB:
        return _comb(w, x)
    if way == _ATAN2:
        return _atan2(w, x)
    return (w + 0.0) * _tan(x, 0) if way == _ATAN2_INVERSE else w / (_tan(x, 0) + 0.0)


@cfunc
def _pervaded(way: int, w: Word, x: Word) -> Word:
    """Borrows its arguments."""
    if is_number(w) and is_number(x):
        return number(_on_numbers(way, to_float(w), to_float(x)))
    if not ((is_array(w) or is_number(w)) and (is_array(x) or is_number(x))):
        raise Refusal("it takes numbers")
    left, right = to_array(unwrap(w)), to_array(unwrap(x))
    if not same_lengths(left.shape, right.shape, min(left.rank, right.rank)):
        raise Refusal("the shapes of the arguments must agree on their leading axes")
    flat: bool = max(left.kind, right.kind) <= F64
    result = new_like(F64 if flat else BOXED, left if left.rank > right.rank else right)
    left_run, right_run = result.size // max(left.size, 1), result.size // max(right.size, 1)
    for index in range(result.size):
        poll()
        first = element(left, index if left_run == 1 else 0 if left.size == 1 else index // left_run)
        second = element(right, index if right_run == 1 else 0 if right.size == 1 else index // right_run)
        put(result, index, _pervaded(way, first, second))
    return wrap(narrowest(result))


@final
@cclass
class _Pervasive(Primitive):
    way: int

    @cfunc
    def on_words(self, name: str, way: int, w: Word, x: Word) -> Word:
        try:
            return _pervaded(way, w, x)
        except Refusal as refusal:
            raise refused(name, refusal.message, unwrap(w), unwrap(x)) from None

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if w == NOTHING:
            return call_primitive(self, w, x)
        try:
            return self.on_words(self.name, self.way, w, x)
        finally:
            drop(w)
            drop(x)

    @cfunc
    def undo(self, way: int, f: Word, g: Word, w: Word, x: Word) -> Word:
        if self.way != _ATAN2 or w == NOTHING:
            return UNSET
        return self.on_words(self.name + "⁼", _ATAN2 + way, w, x)


@cfunc
def _pervasive(name: str, way: int) -> Primitive:
    function = _Pervasive()
    function.way, function.is_plain = way, True
    return named(name, function, NULL, NULL)


@no_gc
@final
@cclass
class _Summing(Task):
    """Each part is added in eight lanes, whatever the machine, so the order is fixed."""

    data: Floats
    size: int
    totals: Floats

    @cfunc
    @nogil
    def run(self, part: int, worker: int) -> int:
        x, count = self.data + part * PART, min(PART, self.size - part * PART)
        a: float = 0
        b = c = d = e = f = g = h = a
        for _ in range(count >> 3):
            a, b, c, d = a + x[0], b + x[1], c + x[2], d + x[3]
            e, f, g, h = e + x[4], f + x[5], g + x[6], h + x[7]
            x += 8
        total = ((a + e) + (c + g)) + ((b + f) + (d + h))
        for index in range(count & 7):
            total += x[index]
        self.totals[part] = total
        return 0


@cfunc
def _sum(x: object) -> object:
    numbers = flattened(as_list(x, "𝕩"))
    if numbers.size == 0:
        return 0.0
    if numbers.kind > F64:
        raise Refusal("𝕩 must hold only numbers")
    # While no sum can pass 2⋆53, every order gives the same result.
    if numbers.kind < F64 and numbers.size <= _EXACT >> element_bits(numbers.kind):
        return fold_flat(ADD, lend(numbers), 0)
    numbers = converted(numbers, F64)
    totals = new_list(F64, (numbers.size + PART - 1) // PART)
    task: _Summing = _Summing.__new__(_Summing)
    task.data, task.size, task.totals = cast(Floats, numbers.data), numbers.size, cast(Floats, totals.data)
    run_parts(task, totals.size)
    return fold_flat(ADD, lend(totals), 0)


GCD = _pervasive("•math.GCD", _GCD)
LCM = _pervasive("•math.LCM", _LCM)
COMB = _pervasive("•math.Comb", _COMB)
ATAN2 = _pervasive("•math.Atan2", _ATAN2)
SUM = named("•math.Sum", Primitive(), _sum, NULL)
