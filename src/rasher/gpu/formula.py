"""Expressions as kernels see them: one object for each distinct structure, so that it can key a cache.

Beside the steps of `kernels.expression` there are "bitcast", "fma", "trunc" and "rint", and these leaves:
"input" is an array's element, "gather" its element at the position that an operand gives, "scalar" a number
given at launch, "column" a vector's element repeated down the rows, and "index" the element's position.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeAlias

from rasher.gpu.dtypes import TYPES
from rasher.kernels.expression import Expr, Type, argument, constant, f32, f64, i32, i64, select

LEAVES = ("input", "gather", "scalar", "column")
# A lazy chain is evaluated when it grows past these. They bound a kernel's bindings and its time to compile.
_MOST_ARRAYS, _MOST_STEPS = 7, 100

_Step: TypeAlias = tuple[str, Type, tuple[int, ...], float | str, str]


class Formula:
    """A value, and perhaps a failure that is nonzero where the value is no good."""

    def __init__(self, steps: Sequence[Expr], roots: Sequence[Expr]) -> None:
        self.roots, self.type, self.steps = roots, roots[0].type, steps
        self.fallible = len(roots) > 1
        slots = {int(step.detail): step for step in steps if step.op in LEAVES}
        self.leaves = [slots[slot] for slot in sorted(slots)]
        self.short = (
            sum(leaf.op != "scalar" for leaf in self.leaves) <= _MOST_ARRAYS and len(steps) <= _MOST_STEPS
        )
        self.extensible = self.short and (self.type is f32 or self.type is f64) and not self.fallible
        self.types = frozenset(step.type.name for step in steps)
        self.stored = roots[0].op == "input" and not self.fallible


def formula_of(*roots: Expr) -> Formula:
    numbers: dict[Expr, int] = {}
    steps: dict[_Step, int] = {}
    seen: set[Expr] = set()
    for root in roots:
        for step in root.walk(seen):
            operands = tuple(numbers[operand] for operand in step.operands)
            # The text tells 0.0 from -0.0.
            key = step.op, step.type, operands, step.detail, repr(step.detail)
            numbers[step] = steps.setdefault(key, len(steps))
    return _interned(tuple(steps), tuple(numbers[root] for root in roots))


@lru_cache(4096)
def _interned(steps: tuple[_Step, ...], roots: tuple[int, ...]) -> Formula:
    built: list[Expr] = []
    for op, kind, operands, detail, _ in steps:
        built.append(Expr(op, kind, tuple(built[operand] for operand in operands), detail))
    return Formula(built, [built[root] for root in roots])


def substitute(formula: Formula, replace: Callable[[Expr], Expr]) -> list[Expr]:
    """The roots, with each leaf replaced."""
    new: dict[Expr, Expr] = {}
    for step in formula.steps:
        copy = Expr(step.op, step.type, tuple(new[old] for old in step.operands), step.detail)
        new[step] = replace(copy) if step.op in LEAVES or step.op == "index" else copy
    return [new[root] for root in formula.roots]


@lru_cache(1024)
def template(meaning: Callable[..., Expr], kind: str, arity: int) -> Formula:
    return formula_of(meaning(*(argument(TYPES[kind], index) for index in range(arity))))


def bitcast(value: Expr, kind: Type) -> Expr:
    return Expr("bitcast", kind, (value,))


def fma(a: Expr, b: Expr, c: Expr | float) -> Expr:
    """a×b+c, rounded once or twice as is quicker."""
    return Expr("fma", a.type, (a, b, a.like(c))) if a.type.floating else a * b + c


def least(a: Expr, b: Expr | float) -> Expr:
    """NaN in `a` is kept, and NaN in `b` ignored."""
    return select(a > b, a.like(b), a)


def greatest(a: Expr, b: Expr | float) -> Expr:
    return select(a < b, a.like(b), a)


def convert_saturating(x: Expr, target: Type) -> Expr:
    """Truncate a float to a signed integer type. It saturates, and NaN gives 0.

    A plain conversion of such values is undefined in LLVM, CUDA C and Vulkan.
    """
    limit = 1 << target.bits - 1
    in_range = x.apply("abs") < float(limit)
    saturated = select(x > 0, constant(target, limit - 1), select(x < 0, constant(target, -limit), 0))
    return select(in_range, select(in_range, x, 0).to(target), saturated)


def _keeping_nan(choose: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    def combine(total: Expr, x: Expr) -> Expr:
        if not x.type.floating:
            return choose(total, x)
        # All ones is a NaN, and an `or` is cheaper than a second choice.
        word = i32 if x.type.bits == 32 else i64
        return bitcast(bitcast(choose(total, x), word) | select(is_nan(x), constant(word, -1), 0), x.type)

    return combine


FOLDS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "sum": Expr.__add__,
    "product": Expr.__mul__,
    "min": _keeping_nan(least),
    "max": _keeping_nan(greatest),
}


def identity(fold: str, kind: Type) -> Expr:
    top = math.inf if kind.floating else (1 << kind.bits - 1) - 1
    return constant(kind, {"sum": 0, "product": 1, "min": top, "max": -top - 1}[fold])


def is_nan(x: Expr) -> Expr:
    return x.ne(x)
