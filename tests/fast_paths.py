"""Holds fast paths against general ones, on random data. Run as `python fast_paths.py SEED [ROUNDS]`.

A primitive takes its general path when each element is enclosed, and a modifier when its operand is a block.
"""

import sys

import numpy as np

from rasher.kernels.kinds import BIT, C8, C16, C32, F64, I8, I16, I32
from rasher.runtime import safepoint
from rasher.runtime.errors import BQNError
from rasher.system.evaluation import evaluate
from rasher.values import bridge
from rasher.values.array import Array

# Each kind's storage and range.
KINDS = {
    BIT: ("u1", 0, 1),
    I8: ("i1", -(2**7), 2**7 - 1),
    I16: ("i2", -(2**15), 2**15 - 1),
    I32: ("i4", -(2**31), 2**31 - 1),
    F64: ("f8", -(2**53), 2**53),
    C8: ("u1", 0, 255),
    C16: ("u2", 0, 65535),
    C32: ("u4", 0, 0x10FFFF),
}
SPECIAL = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1e308, -1e308, 5e-324, 2.0**31, 2.0**53]

# Sizes are drawn from both sides of these, and from between them.
SMALL = [1, 2, 4, 8, 12, 16, 32, 48, 64, 96, 128, 192, 256, 512, 1024, 2048, 4096, 8192]
LARGE = [1 << 14, 1 << 15, 1 << 16, 1 << 17, 3 << 16, 1 << 18, 1 << 19, 1 << 20]
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 31, 33, 47, 48, 56, 57, 63, 64, 65, 100, 130, 513, 4100]
# Some small arguments are made nested or mixed.
NESTINGS = ["{(≢𝕩)⥊<˘⋈˘⥊𝕩}", "{(≢𝕩)⥊(3|↕≠⥊𝕩)⥊¨⥊𝕩}", "{(≢𝕩)⥊'a'∾1∾⥊𝕩}"]

# x and y have one shape, and z the same cells. For each major cell there is a bit m, a count c, an index i
# and a key k. The vectors b and j are bits and indices for the last axis, and n is a small number.
STRUCTURAL = """
⌽x ; n⌽x ; 1‿n⌽x ; »x ; «x ; z»x ; z«x ; ⍉x ; ⍉⁼x ; 0‿0⍉x ; 1‿0⍉x ; n↑x ; n↓x ; (n+≢x)↑x ; (-n+≢x)↑x
n‿1↓x ; 2↕x ; 2‿2↕x ; (n+≠x)⥊x ; (≢x)⥊z ; ↑‿3⥊x ; x∾z ; x≍y ; ∾x‿z‿y ; >x‿y‿x ; ∾2‿2⥊x‿y ; m/x ; c/x
(|n)/x ; m‿b/x ; i⊏x ; i‿j⊏x ; (i|˜≠z)⊏z ; k⊔x ; (∧k)⊔x ; m⊔x ; (|i)⊔x ; (⋈¨i)⊑x ; ∧x ; ∨x ; ⍋x ; ⍒x
(∧x)⍋y ; (∨z)⍒x ; (∧z)⍋x ; (∨x)⍒z ; ⊐x ; ⊒x ; ∊x ; ⍷x ; x⊐y ; x⊐z ; z⊐x ; x∊y ; x∊z ; z∊x ; x⊒y ; z⊒x
x⊒z ; (2↑x)⍷x ; z⍷x ; x≡y ; x≡⌽⌽x ; ⌽⌾(m⊸/)x ; (m/y)⌾(m⊸/)x ; (i⊏y)⌾(i⊸⊏)x ; ⌽⌾((⍋i)⊸⊏)x ; ⌽⌾(i⊸⊏)x
(⊑y)¨⌾(i⊸⊏)x ; (⊑y)¨⌾(m⊸/)x ; y⌾((⍋i)⊸⊏)x
⌽⌾(1⊸↓)x ; ⌽⌾(⊏˘)x ; ⌽⌾⥊x ; (1↓y)⌾(1⊸↓)x ; ≍x ; x∾y ; ⌊‿3⥊x ; ∘‿2⥊x ; (70×≠x)⥊z ; 3↕x ; ∧∧x ; ∨∧x ; ⍋∨x
(1↓∧x)⍋y ; ⍋(⊏y)⌾⊏∧x ; ∧(∧x)∾⊏y ; ⥊x ; ⊏x ; n⊏x ; (|n)⥊x ; ∾˝x ; ><˘x ; ∾(⌊1.5÷˜↕≠x)⊔x ; ≢x ; x⊐⊏y ; (⊏y)∊x
"""
# Forms that have no general path of their own, each with a model.
MODELLED = {
    "/m": "∾m⥊¨↕≠m",
    "/c": "∾c⥊¨↕≠c",
    "/⁼|i": "≠¨(|i)⊔<¨i",
    "⋈¨x": "{⋈𝕩}¨x",
    "x⋈¨y": "x{𝕨⋈𝕩}¨y",
    "≠¨k⊔x": "{≠𝕩}¨k⊔x",
    "⊑¨(⊐k)⊔x": "{⊑𝕩}¨(⊐k)⊔x",
    "≠¨<˘x": "{≠𝕩}¨{<𝕩}˘x",
    "⊑¨<˘x": "{⊑𝕩}¨{<𝕩}˘x",
    "(⊣´⋈⊢´)x": "({𝕨⊣𝕩}´⋈{𝕨⊢𝕩}´)x",
    "(3↑⥊z)=⌜⥊x": "(3↑⥊z){𝕨=𝕩}⌜⥊x",
    "x<⊑˘y": "x{𝕨<𝕩}¨⊑˘y",
    "(⊑˘y)≤x": "(⊑˘y){𝕨≤𝕩}¨x",
    "x÷2⋆n": "{𝕩÷2⋆n}¨x",
    "∧-∧⥊x": "⊑¨∧<¨-⥊x",
    "⊣`x": "{𝕨⊣𝕩}`x",
    "-⚇0 x": "{-𝕩}¨x",
    "⊔k": "⊑¨¨k⊔<¨↕≠k",
    "⍋(∧k)⊔⥊(≠k)⥊x": "⍋<¨(∧k)⊔⥊(≠k)⥊x",
    "⊐(∧|i)⊔(≠k)⥊x": "⊐<¨¨(∧|i)⊔(≠k)⥊x",
    "x +˝∘×⎉1‿∞ ⍉z": "x {{𝕨+𝕩}˝𝕨×𝕩}⎉1‿∞ ⍉z",
    "z +˝∘×⎉1‿∞ ⍉x": "z {{𝕨+𝕩}˝𝕨×𝕩}⎉1‿∞ ⍉x",
    "(⍉x) +˝∘×⎉1‿∞ y": "(⍉x) {{𝕨+𝕩}˝𝕨×𝕩}⎉1‿∞ y",
}
ARITHMETIC = "+ - × ÷ ⌊ ⌈ | ∧ ∨ ¬ < > ≠ = ≤ ≥"
WITH_ARITHMETIC = "x F¨y ; x F¨n ; n F¨x ; c F¨x ; F´x ; n F´x ; F`x ; (⊏y)F`x ; F˝x ; (⊏y)F˝x ; b F⌜c"
ROW_FOLDS = "F´⎉1 x ; F´˘x ; F˝˘x ; F`˘x ; F`⎉1 x ; n F´⎉1 x"
MONADIC_CELLS = """
- ; ⌊ ; ⊢ ; ⥊ ; ≍ ; < ; ⋈ ; ≠ ; = ; ≢ ; ≡ ; ⌽ ; ⍉ ; » ; « ; ⊏ ; ⊑ ; ∧ ; ∨ ; ⍋ ; ⍒ ; ⊐ ; ⊒ ; ∊ ; ⊣´ ; ⊢˝
∾˝ ; n˙ ; j˙ ; n⊸↑ ; n⊸↓ ; n⊸⌽ ; 1‿n⊸⌽ ; n‿2⊸↑ ; 2⊸↕ ; n⊸⊑ ; 0‿n⊸⊑ ; j⊸⊏ ; n⊸⊏ ; b⊸/ ; 2⊸/ ; 2‿3⊸⥊
∘‿1⊸⥊ ; ↑‿3⊸⥊ ; 1‿0⊸⍉ ; n⊸» ; j⊸« ; n⊸∾ ; ∾⟜j ; j⊸≍ ; j⊸⊐ ; ∊⟜j ; ⊐⟜n ; j⊸∊ ; (∧j)⊸⍋ ; (1↑j)⊸⍷ ; j⊸×
j⊸≡ ; ⊏⟜j ; (+´÷≠) ; (⊢-⌊´) ; (⍋⊏⊢) ; (⊑∘⍒⊑⊢) ; (⊑⋈≠) ; -⟜» ; ×˜ ; ⌽⍟3 ; ∨`⌾⌽ ; 10⊸×⊸+˜´ ; ×⌜˜ ; j⊸-⌜
-¨ ; (1+×˜)¨ ; ⌽˘ ; +´˘ ; (∧≡⊢) ; ⌽⊘- ; (⊑»⊢) ; <∘⊑ ; ⌽∘< ; ⊑∘⊑
"""
DYADIC_CELLS = """
+ ; = ; ∾ ; ≍ ; ⋈ ; » ; « ; ≡ ; ≢ ; ⊐ ; ∊ ; ⌽ ; ⊏ ; ⊑ ; ⊣ ; +´∘× ; ⌊˝∘+ ; -○⌽ ; -⌜ ; ⋈○⊑ ; ⊑⊸⌽ ; ⊑⊸⊑
(⊣-⌈)¨
"""
PAIRINGS = """
x F˘y ; c F˘x ; x F˘m ; x F⎉1 y ; j F⎉1 x ; x F⎉1‿∞ j ; c F⎉0‿1 x ; (2↑z)F⎉1⎉1‿∞ x ; (0×m)F⎉0‿∞ z
"""


def listed(text):
    return [form.strip() for form in text.replace("\n", ";").split(";") if form.strip()]


def pairs():
    """Each expression, and one that gives the same by the general path."""
    enclosing = "x‿y‿z↩{(≢𝕩)⥊<˘⥊𝕩}¨x‿y‿z⋄"
    opened = "{0=≡𝕩?𝕩; 0==𝕩?𝕊⊑𝕩; 1=≡𝕩?𝕩; 𝕊¨𝕩}"
    for form in listed(STRUCTURAL):
        yield from [(opened + form, enclosing + opened + form)] * 4
    yield from list(MODELLED.items()) * 2
    for f in ARITHMETIC.split():
        for w, x in "xy", "xn", "nx", "cx", ("x", "⊑y"):
            yield f"{w}{f}{x}", f"{w}{{𝕨{f}𝕩}}¨{x}"
        common = 3 if f in "+⌊⌈∨≠" else 1
        for form in listed(WITH_ARITHMETIC) + listed(ROW_FOLDS) * common:
            yield form.replace("F", f), form.replace("F", f"{{𝕨{f}𝕩}}")
    for f in listed(MONADIC_CELLS):
        for form in "F˘x", "F⎉1 x", "1↑0⥊F˘x":
            yield form.replace("F", f"({f})"), form.replace("F", f"{{({f})𝕩}}")
    for f in listed(DYADIC_CELLS):
        for form in listed(PAIRINGS):
            yield form.replace("F", f"({f})"), form.replace("F", f"{{𝕨({f})𝕩}}")


def stored(values, kind):
    data = np.packbits(values.astype("u1"), None, "little") if kind == BIT else values.astype(KINDS[kind][0])
    return bridge.make_array(values.shape, bridge.from_bytes(data.tobytes(), kind, values.size))


def elements(random, kind, shape):
    """Data of one of the patterns that choose between algorithms, or defeat them."""
    _, low, high = KINDS[kind]
    pattern = random.choice(["any", "small", "narrow", "high bits", "extreme", "rare", "sorted", "repeats"])
    if pattern in ("small", "narrow"):
        span = min(high - low, int(2 ** random.uniform(0, 18)))
        low = (
            max(low, -random.integers(2) * span // 2)
            if pattern == "small"
            else random.choice([low, high - span])
        )
        high = min(high, low + span)
    values = random.integers(low, high, shape, endpoint=True)
    if pattern == "high bits":
        values &= -1 << max(0, high.bit_length() - random.integers(1, 12))
    elif pattern in ("extreme", "rare"):
        odds = 0.5 if pattern == "extreme" else random.choice([0, 0.001, 0.02, 0.98, 1])
        values = np.where(random.random(shape) < odds, low, high)
    elif pattern == "sorted":
        values = np.sort(values, axis=None)[:: random.choice([1, -1])].reshape(shape)
    elif pattern == "repeats":
        values = values[random.integers(0, random.integers(1, shape[0] + 1), shape[0])]
    if kind == F64:
        values = values * random.choice([1, 1, 0.1, 1e-17]) + random.choice([0, 0, 1])
        places = random.integers(0, values.size, random.choice([0, 0, 1, 8]))
        values.flat[places] = random.choice(SPECIAL, len(places))
    return values


def arguments(random, thresholds):
    size = int(random.choice(thresholds))
    size = max(1, size + int(random.choice([-1, 0, 1, random.integers(size)])))
    shape = [size]
    for _ in range(random.choice([0, 0, 1, 1, 1, 2])):
        width = int(random.choice([width for width in WIDTHS if width <= max(shape[0], 5)]))
        shape = [-(-shape[0] // width), *shape[1:], width]
    shape = tuple(shape[:: random.choice([1, 1, -1])])
    length, last = shape[0], shape[-1]
    kinds = [int(random.choice([BIT, BIT, I8, I16, I32, I32, F64, F64, C8, C16, C32]))]
    family = [kind for kind in KINDS if (kind <= F64) == (kinds[0] <= F64)]
    kinds += [kinds[0] if random.random() < 0.7 else int(random.choice(family)) for _ in range(2)]
    x = elements(random, kinds[0], shape)

    def other(kind, count):
        if kind == kinds[0] and random.random() < 0.5:
            return stored(x[random.integers(0, length, count)], kind)
        return stored(elements(random, kind, (count, *shape[1:])), kind)

    def integers(low, high, count):
        return bridge.narrowed(stored(random.integers(low, high, count), I32))

    few = int(random.choice([1, 2, 5, 17, 40, 130, 300]))
    values = [
        stored(x, kinds[0]),
        other(kinds[1], length),
        other(kinds[2], max(1, min(few, 2 * length, 4 * max(thresholds) // x[0].size))),
        stored(elements(random, BIT, (length,)), BIT),
        integers(0, random.choice([2, 4, 9]), length),
        integers(-length * random.integers(2), length, length),
        integers(-1, random.choice([3, 20, 300]), length),
        integers(0, 2, last),
        integers(0, last, last),
        float(random.choice([-70, -3, -1, 0, 1, 2, 3, 9])),
    ]
    if size < 200 and random.random() < 0.2:
        kinds = str(random.choice(NESTINGS))
        values[:3] = [bridge.call(evaluate(kinds), None, array) for array in values[:3]]
    return bridge.make_list(values), f"kinds {kinds}, shape {shape}"


def outcome(function, values):
    try:
        return bridge.call(function, None, values)
    except BQNError:
        return None


def same(first, second):
    """Match, except that NaN is the same as itself."""
    if first is None or second is None:
        return first is second
    if bridge.match(first, second):
        return True
    if not (isinstance(first, Array) and isinstance(second, Array)):
        return first != first and second != second
    if bridge.shape_of(first) != bridge.shape_of(second):
        return False
    if all(bridge.stored_kind(array) <= F64 for array in (first, second)):
        both = [np.frombuffer(bridge.to_bytes(array, F64)) for array in (first, second)]
        return np.array_equal(*both, equal_nan=True)
    return all(map(same, bridge.items_of(first), bridge.items_of(second)))


def is_quadratic(form, values):
    """Whether a form's work would be far more than the size of its arguments."""
    shape = bridge.shape_of(bridge.items_of(values)[0])
    if (
        "⌜" in form
        or (len(shape) > 2 and "⎉1⎉" in form)
        or (len(shape) == 1 and ("⎉0‿1" in form or "j" in form))
    ):
        return max(shape) * np.prod(shape) > 1 << 20
    if "+˝∘×" in form or "⎉0‿∞" in form:
        return (shape[-1] if "(⍉x)" in form else min(300, shape[0])) * np.prod(shape) > 1 << 24
    return ("⍷x" in form and form[-3] in "z)" and np.prod(shape) > 1 << 15) or (
        "(|n)/" in form and np.prod(shape) > 1 << 15
    )


def main(seed, rounds):
    random = np.random.default_rng(seed)
    forms = list(pairs())
    functions = {text: evaluate(f"{{𝕊x‿y‿z‿m‿c‿i‿k‿b‿j‿n:{text}}}") for pair in forms for text in pair}
    failures = compared = 0
    for thresholds, trials, count in (SMALL, 120, 250), (LARGE[:5], 24, 16), (LARGE, 6, 10):
        for _ in range(trials * rounds):
            values, description = arguments(random, thresholds)
            for index in random.integers(0, len(forms), count):
                fast, general = forms[index]
                # Enclosing would give a fill to a nested array that has none.
                if is_quadratic(fast, values) or ("𝕩" in description and "↩" in general):
                    continue
                found = outcome(functions[fast], values)
                compared += found is not None
                if not same(found, outcome(functions[general], values)):
                    failures += 1
                    print(f"{fast} differs for {description}, seed {seed}", flush=True)
    print(compared, "compared")
    return failures


if __name__ == "__main__":
    sys.exit(safepoint.on_deep_stack(lambda: main(int(sys.argv[1]), int([*sys.argv, 1][2]))) > 0)
