"""The shapes and fills that modifiers give on arrays with no elements."""

import pytest
from transcripts import check, each_line

CELLS = """
    ≢(1◶⟨⌽,1⊸↓⟩)˘0‿3⥊0 → 0‿2
    ≢1(0◶⟨↑,⊢⟩)⎉1 0‿4‿3⥊0 → 0‿4‿1
    ≢(0◶⟨0◶⟨≍,⊢⟩,⊢⟩∘⌽)˘0‿3⥊0 → 0‿1‿3
    ⊑1↑⥊(0◶⟨⌽,⊢⟩)˘0‿3⥊"a" → ' '
    n←0⋄⟨≢(0◶⟨⌽,{n+↩1⋄𝕩}⟩)˘0‿3⥊0, ≢(0◶⟨0◶⟨{n+↩1⋄𝕩}⟩⟩)˘0‿3⥊0, n⟩ → ⟨⟨0⟩,⟨0⟩,0⟩
    ≢(5⊸⊑)˘˘0‿3‿2⥊0 → 0‿3
    ≢{𝕩}˘˘˘0‿3‿2‿4⥊0 → 0‿3‿2
    ≢{𝕩}˘˘˘0‿3⥊0 → 0‿3
    ≢⋈˘˘0‿3‿2⥊0 → 0‿3‿1
    ≢{𝕩}˘⎉2 4‿0‿3‿2⥊0 → 4‿0‿3
    ≢{𝕨+𝕩}`˘0‿3⥊0 → 0‿3
    ≢{𝕩}˘0‿3⥊0 → ⟨0⟩
    ⌽˘0‿1e8‿1e8⥊0 → ! Out of memory
"""

FILLS = """
    1↑"ab"¨⟨⟩ → ⟨"  "⟩
    2↑1"ab"¨⟨2⟩ → ⟨"ab","  "⟩
    ≢>⟨⟩"ab"⌜↕3 → 0‿3‿2
    1↑⥊1‿2⊢⌜"" → " "
    1↑""⊣¨1 → " "
    1↑⥊1‿2+⌜"" → " "
    ≢>1‿2+⌜0⥊<1‿2‿3 → 2‿0‿3
    1↑⋈⚇¯1 "" → ⟨" "⟩
    ≢>1∾⚇¯1 0⥊<1‿2 → 0‿3
    n←0⋄{n+↩1⋄𝕩}⚇¯1 ""⋄n → 0
"""

UNDER = """
    1⊸↓˘⌾(1⊸↓˘)0‿3⥊0 → ! must keep the shape ⟨0,2⟩
    ⊢⌾(1⊸↑)"" → ! must not select a fill
    ⊢⌾(1⊸↑˘)2‿0⥊"" → ! must not select a fill
    -⌾(1⊸↓˘¨)⟨0‿2⥊0,1‿2⥊3⟩ → ⟨0‿2⥊0,≍3‿¯3⟩
    -⌾(1⊸↓˘∘(0⊸↑))2‿2⥊1 → 2‿2⥊1
    -⌾((0‿2⥊0)⊸(⊏⎉1‿∞))↕3 → ↕3
    ⌽⌾(⊑˘)0‿2⥊<"abc" → 0‿2⥊0
    1↑⥊⌽⌾(1⊸↓˘)0‿2⥊"a" → " "
"""


@each_line(CELLS + FILLS + UNDER)
def test_transcript(line):
    check(line)


@pytest.mark.parametrize("modifier", ["˘", "⎉1", "˘˘", "⎉¯1˘"])
@pytest.mark.parametrize("selection", ["1⊸↓", "2⊸↑", "⥊", "⊏", "1‿0⊸⊏", "⊑∘⌽"])
def test_structural_under_returns_an_array_with_no_cells(selection, modifier):
    for shape in "0‿2‿3", "2‿0‿3" if modifier != "˘" else "0‿3‿2":
        check(f"-⌾(({selection}){modifier}) {shape}⥊0 → {shape}⥊0")


def test_under_cells_of_a_unit():
    check("-⌾(⊢˘˘)1‿2 → ¯1‿¯2")
