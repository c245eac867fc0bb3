"""`•math`."""

from __future__ import annotations

import math

from rasher.kernels.kinds import F64
from rasher.primitives.arithmetic import math_function
from rasher.primitives.matrix import matrix_product
from rasher.runtime.errors import Refusal
from rasher.system import numerics
from rasher.system.arguments import dyadic, monadic, namespace
from rasher.system.context import Context
from rasher.system.evaluation import evaluate
from rasher.values import bridge
from rasher.values.array import Array

_INVERSE_PAIRS = [
    *[(name, f"A{name.lower()}") for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")],
    ("Log1p", "Expm1"),
]


# Taking away the largest element first keeps the exponentials from overflowing.
_SOFTMAX = "{e ← ⋆ 𝕩 - ⌈˝⎉1 𝕩 ⋄ e ÷ +˝⎉1 e}"
_compiled: dict[str, object] = {}


def _numeric(value: object, what: str, ranks: range) -> Array:
    if not isinstance(value, Array) or len(bridge.shape_of(value)) not in ranks:
        raise Refusal(f"{what} must have rank {'1 or 2' if len(ranks) == 2 else '1 or more'}")
    array = value if bridge.stored_kind(value) <= F64 else bridge.narrowed(value)
    if bridge.stored_kind(array) > F64 and bridge.size_of(array):
        raise Refusal(f"{what} must hold only numbers")
    return array


def _matrix_product(w: object, x: object) -> object:
    left, right = _numeric(w, "𝕨", range(1, 3)), _numeric(x, "𝕩", range(1, 3))
    if bridge.shape_of(left)[-1] != bridge.shape_of(right)[0]:
        raise Refusal("the last axis of 𝕨 must be as long as the first of 𝕩")
    return matrix_product(left, right, True)


def _softmax(x: object) -> object:
    array = _numeric(x, "𝕩", range(1, 256))
    if not _compiled:
        _compiled["softmax"] = evaluate(_SOFTMAX, Context(name="(•math.Softmax)"))
    return bridge.call(_compiled["softmax"], None, array) if bridge.size_of(array) else array


MATH = namespace(
    *[
        math_function(f"•math.{name}", name.lower(), None, inverse.lower())
        for pair in _INVERSE_PAIRS
        for name, inverse in (pair, pair[::-1])
    ],
    math_function("•math.Log", "log", None, "exp"),
    *[
        math_function(f"•math.{name}", name.lower(), None)
        for name in ("Log2", "Log10", "Cbrt", "Erf", "ErfC", "Fact", "LogFact")
    ],
    *(numerics.ATAN2, numerics.COMB, numerics.GCD, numerics.LCM, numerics.SUM),
    dyadic("•math.MatMul", _matrix_product),
    monadic("•math.Softmax", _softmax),
    math_function("•math.Hypot", None, "hypot"),
    pi=math.pi,
)
