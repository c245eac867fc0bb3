import math

import pytest
from transcripts import check, each_line, run

from rasher.values import bridge

NAMES = "sin cos tan sinh cosh tanh asin acos atan asinh atanh log log2 log10 log1p expm1 erf erfc cbrt"


@pytest.mark.parametrize("name", NAMES.split())
def test_functions_agree_with_the_c_library(name):
    results = bridge.items_of(run(f"(•math.{name.title()} 0.3) ∾ •math.{name.title()} 0.3‿0.75"))
    assert results == [getattr(math, name)(x) for x in (0.3, 0.3, 0.75)]


@each_line("""
    (•math.Sin⁼ ≡ •math.Asin) 0.5 → 1
    (•math.Acosh⁼ ≡ •math.Cosh) 0.5 → 1
    •math.pi → π
    0‿1‿¯1 •math.Atan2 1‿0‿0 → π×0.5‿0‿1
    (2 •math.Atan2⁼ 1) ⋈ 2 •math.Atan2˜⁼ 1 → 2 (×⋈÷) •math.Tan 1
    3 •math.Hypot 4 → 5
    •math.Fact ↕6 → 1‿1‿2‿6‿24‿120
    5 •math.Comb ¯1+↕8 → 0‿1‿5‿10‿10‿5‿1‿0
    ¯1‿¯2‿0.5 •math.Comb 5‿¯5‿3 → ¯1‿¯4‿0.0625
    100‿2000 •math.Comb 50‿1000 → 100891344545564193334812497256‿∞
    12‿0‿1e20 •math.GCD 18‿5‿15 → 6‿5‿5
    ⟨4, 0‿3⟩ •math.LCM 6 → ⟨12, 0‿6⟩
    2‿3 •math.GCD 2‿2⥊6‿5‿9‿4 → 2‿2⥊2‿1‿3‿1
    1.5 •math.GCD 3 → ! natural
    "a" •math.LCM 3 → ! numbers
    •math.Sum¨ ⟨⟨⟩, ↕100, 0.5+↕100003⟩ → ⟨0, 4950, 0.5××˜100003⟩
    •math.Sum 1‿'a' → ! numbers
    (2‿3⥊↕6) •math.MatMul 3‿2⥊↕6 → 2‿2⥊10‿13‿28‿40
    (2‿3⥊↕6) •math.MatMul 1‿2‿3 → 8‿26
    1‿2 •math.MatMul 2‿3⥊↕6 → 6‿9‿12
    1‿2 •math.MatMul 1‿2‿3 → ! as long as
    •math.Softmax [1000‿1000, 0‿¯∞] → [0.5‿0.5, 1‿0]
    •math.Softmax 1 → ! rank
""")
def test_math(line):
    check(line)


@each_line("""
    ≡´ {r←•MakeRand 𝕩 ⋄ ⟨r.Range 9, 2e5 r.Range 0, r.Deal 50, 5 r.Subset 99⟩}¨ 7‿7 → 1
    ≡´ {(•MakeRand 𝕩).Deal 50}¨ 7‿8 → 0
    ≢ 2‿3 •rand.Range 5 → 2‿3
    {∧⍷ 1e5 •rand.Range 𝕩}¨ 1‿2‿3‿128‿300 → ↕¨ 1‿2‿3‿128‿300
    ∧´ (0⊸≤∧<⟜1) 1000 •rand.Range 0 → 1
    (2⋆40) < ⌈´ 100 •rand.Range 2⋆53 → 1
    ∧ •rand.Deal 1000 → ↕1000
    {≠⍷ 𝕩 •rand.Deal 1000}¨ 0‿10‿900 → 0‿10‿900
    {(≠ ⋈ ⊢≡∧∘⍷) 𝕩 •rand.Subset 1000}¨ 3‿900 → ⟨3‿1, 900‿1⟩
    r←•MakeRand 1 ⋄ ∧´ 150 > | 1000 - /⁼ ⊐ {𝕊: r.Deal 3}¨ ↕6000 → 1
    r←•MakeRand 1 ⋄ ∧´ 150 > | 1000 - /⁼ ⊐ {𝕊: 2 r.Subset 4}¨ ↕6000 → 1
    4 •rand.Deal 3 → ! at most
    •rand.Range 1.5 → ! natural
""")
def test_random(line):
    check(line)
