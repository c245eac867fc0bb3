"""Repeat with a large count gives what one call for each step gives."""

import pytest
from transcripts import check, command, each_line

HUGE_COUNTS = """
    «⍟9e18 "abc" → "   "
    1‿2»⍟1e15 ↕5 → 1‿2‿1‿2‿1
    1‿2⊸«⍟1e15 ↕5 → 2‿1‿2‿1‿2
    1⌽⍟(1+1e15) ↕1e6 → 1⌽↕1e6
    1⌽⍟¯1e15 ↕7 → 1⌽↕7
    ⌽⍟(1+1e15) ↕3 → 2‿1‿0
    ≢⍉⍟1e15 2‿3‿4⥊0 → 3‿4‿2
    -⍟¯9e18 1 → 1
    1↓⍟1e18 "abc" → ""
    (2⊸|)◶⟨÷⟜2,1+3⊸×⟩⍟(111+3e14) 27 → 1
    »⍟9e18 0 → ! 𝕩 must
    0.5⌽⍟9e18 ↕3 → ! integer
    {!𝕩<50⋄𝕩+1}⍟9e18 0 → ! Assertion
    n←0⋄{n+↩1⋄𝕩}⍟1e5 0⋄n → 1e5
"""

FUNCTIONS = [
    "»",
    "«",
    "⌽",
    "⍉",
    "-",
    "<",
    "⊢",
    "≢",
    "1⊸»",
    "'a'⊸«",
    "¯7⊸⌽",
    "2‿¯1⊸⌽",
    "(2⊸↑)⊸«",
    "1⊸↓",
    "∾⟜0",
]
ARGUMENTS = '⟨↕50, 200⥊"abc", 45‿2⥊↕7, 40⥊<"ab", 40⥊⟨1,"a"⟩, 0‿2⥊0, ⟨⟩, 3⟩'
OBSERVE = "Observe←{⟨𝕩,1↑0⥊𝕩⟩}⋄"


@each_line(HUGE_COUNTS)
def test_huge_count(line):
    check(line)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_same_as_a_call_for_each_step(function):
    results = '{{Observe {}⍟𝕨 𝕩}}⎊"error"⌜'
    reduced, stepped = results.format(f"({function})"), results.format(f"{{({function})𝕩}}")
    check(f"32‿33‿47‿101 ({reduced}≡{stepped}) {ARGUMENTS} → 1", prelude=OBSERVE)


@pytest.mark.parametrize("cell_count", [0, 2, 3, 99, 100, 150])
@pytest.mark.parametrize("shift", "»«")
def test_shift_by_several_cells(shift, cell_count):
    prelude = f"w←{cell_count}‿2⥊-↕9⋄x←100‿2⥊↕200⋄"
    check(f"{{w{shift}⍟𝕩 x}}⊸≡⟜{{w{{𝕨{shift}𝕩}}⍟𝕩 x}}¨32‿33‿34‿77 → 4⥊1", prelude=prelude)


def test_huge_count_in_compiled_code():
    source = "⟨{+´«⍟9e18 𝕩+↕5}¨↕2, {!𝕩<50⋄𝕩+1}⍟9e18⎊1 0, {{!𝕩<50⋄𝕩+1}⍟9e18 𝕩}⎊•CurrentError 0⟩"
    process = command("-p", source, env={"RASHER_JIT": "force"})
    assert process.stdout == '⟨ ⟨ 0 0 ⟩ 1 "Assertion error" ⟩\n'
