"""The language, by transcript. These stand without `../shared`."""

import pytest
from transcripts import check, command, each_line

from rasher.runtime import memory
from rasher.system.evaluation import evaluate
from rasher.values import cycles

BLOCKS = """
    {𝕩<2?𝕩;(𝕊𝕩-1)+𝕊𝕩-2} 10 → 55
    {𝕨-𝕩} 3 → ¯3
    {"add"‿a‿b:a+b;"neg"‿a:-a;𝕩}¨⟨"add"‿1‿2,"neg"‿3,4⟩ → 3‿¯3‿4
    {𝕊x:x+1;𝕊⁼x:x-1}⁼ 5 → 4
    2 {w𝕊x:w×x;w𝕊˜⁼x:x÷w}˜⁼ 6 → 3
    -{𝔽𝔽𝕩} 3 → 3
    2{𝕗+𝕘}3 → 5
    c←{n←𝕩⋄{n+↩𝕩}}10⋄C 1⋄C 2 → 13
    ⟨b,x⇐a⟩←{a⇐1⋄b⇐2}⋄x‿b → 1‿2
    n←{a⇐1⋄Set⇐{a↩𝕩}}⋄n.Set 5⋄n.a → 5
    [a,b]←2‿2⥊↕4⋄b → 2‿3
    a‿b←1‿2⋄a‿b↩b‿a⋄a‿b+↩10⋄a‿b → 12‿11
    (+´÷≠) 1‿2‿6 → 3
    {𝕨(⊣-⊢)𝕩} 1 → 0
    {2?1;0} → ! A predicate must be 0 or 1
    {𝕊1:1} 2 → ! No header or predicate
    {F←{𝕊:a}⋄F 0⋄a←1} → ! read before it is defined
    a‿b←1‿2‿3 → ! a list of length 2
    {a⇐1}.b → ! no field "b"
"""

MODIFIERS = """
    -´1‿2‿3‿4‿5 → 3
    10-`1‿2‿3 → 9‿7‿4
    +˝3‿2⥊↕6 → 6‿9
    ⌊´⟨⟩ → ∞
    1‿2×⌜3‿4 → [3‿4,6‿8]
    1‿2+¨[1‿2,3‿4] → [2‿3,5‿6]
    ≠⚇1 ⟨"ab",⟨"c","def"⟩⟩ → ⟨2,1‿3⟩
    2⊸×⍟⟨0,3,¯1⟩ 4 → 4‿32‿2
    (0⊸<)◶⟨-,√⟩¨¯4‿9 → 4‿3
    ⌽⌾(1‿3⊸⊏)"abcd" → "adcb"
    +´⌾(×˜) 3‿4 → 5
    1⊸+⌾(1⊑⊑)⟨1‿2,3⟩ → ⟨1‿3,3⟩
    +`⁼1‿3‿6 → 1‿2‿3
    {!𝕩}⎊{𝕊:"caught"} 0 → "caught"
    1‿2⌾(0‿0⊸⊏)↕3 → ! more than once
"""

STORAGE = """
    127‿1+1 → 128‿2
    2147483647‿0+1‿1 → 2147483648‿1
    (100⥊32767)×100⥊32767 → 100⥊1073676289
    +´1e5⥊2147483647 → 214748364700000
    +`3e5⥊1e4 → 1e4×1+↕3e5
    0.5‿1×2 → 1‿2
    ÷0×¯1‿1 → ∞‿∞
    ≠˜⌈´1e5↑⟨1,0÷0⟩ → 1
    'a'+0‿1e3 → "aщ"
    "ab"-1e3 → ! not a valid character
"""

# No change in place can be seen through another name.
ALIASING = """
    a←↕5⋄b←a⋄a 9⌾⊑↩⋄a‿b → ⟨9‿1‿2‿3‿4,↕5⟩
    a←↕5⋄b←a⋄a∾↩5⋄a‿b → ↕¨6‿5
    a←1‿2+0⋄b←a+1⋄a → 1‿2
    a←↕999⋄b←1↓a⋄a 9⌾(1⊸⊑)↩⋄⊑b → 1
    a←⟨↕3,↕3⟩⋄b←⊑a⋄a 9⌾⊑⌾⊑↩⋄b → ↕3
    a←↕3⋄{𝕊:a{!0⋄𝕩}⌾⊑↩}⎊0@⋄a → ↕3
    a←↕3⋄{𝕊:a∾↩2‿2⥊0}⎊0@⋄a → ↕3
    a←↕3⋄a{𝕩⋄⊑a}⌾(1⊸⊑)↩⋄a → 0‿0‿2
    {a←0.5+↕𝕩⋄b←a×2⋄c←a+1⋄⊑¨a‿b‿c}1e5 → 0.5‿1‿1.5
    a←∧20|7×↕99⋄a 50⌾⊑↩⋄⊑∧a → 0
    a←↕99⋄a⍋⟨3⟩⋄a 500⌾⊑↩⋄a⍋⟨3⟩ → ! must be in ascending order
    a←∧20|7×↕99⋄a∾↩¯1⋄⊑∧a → ¯1
    ⊑∧-∧20|7×↕99 → ¯19
    a←⟨↕3,↕2⟩⋄{!2<≠𝕩⋄𝕩}¨⎊0 a⋄a → ↕¨3‿2
    m←•HashMap˜⟨⟩⋄s←m.set⋄m↩0⋄(1 S 2).Get 1 → 2
"""

# Each chain is held against the same work by a path that is not fused.
FUSION = """
    x←7919|3×↕3e5⋄(+´(x×x)+2×x) → +´{(𝕩×𝕩)+2×𝕩}¨7919|3×↕3e5
    x←0.1×↕3e5⋄+´(x×x)+x → {𝕨+𝕩}´{(𝕩×𝕩)+𝕩}¨0.1×↕3e5
    x←↕6e5⋄+´(0=3|x)/x×x → {𝕨+𝕩}´×˜3×↕2e5
    x←0.3×↕6e5⋄+´(2|↕6e5)/x+1 → {𝕨+𝕩}´1+0.3×1+2×↕3e5
    x←1e6|7919×↕4e5⋄⌈´x-⌊`x → ⌈´(⊢-{𝕨⌊𝕩}`)1e6|7919×↕4e5
    ⌈´+`(↕4e5)<3e5 → 3e5
    1++`4e5⥊1e5 → 1+1e5×1+↕4e5
    +´⥊(↕700)×⌜↕700 → ×˜+´↕700
    t←1e5‿7⥊↕11⋄+´˘t×t → {+´𝕩×𝕩}˘1e5‿7⥊↕11
    +´(1e5↑1)+((5e4⥊1)∾2147483647∾49999⥊1)×2 → 4295167293
"""


@each_line(BLOCKS + MODIFIERS + STORAGE + ALIASING + FUSION)
def test_transcript(line):
    check(line)


def test_error_points_at_each_call(tmp_path):
    script = tmp_path / "a.bqn"
    script.write_text("F ← {𝕩 + 1‿2}\nF ↕3\n", "utf-8")
    done = command(script)
    assert done.returncode == 1
    message, *trace = done.stderr.splitlines()
    assert message.startswith("Error: +:") and "⟨3⟩" in message and "⟨2⟩" in message
    assert trace == [f"{script}:1:", "  F ← {𝕩 + 1‿2}", "         ^", f"{script}:2:", "  F ↕3", "  ^"]


@pytest.mark.parametrize("jit", ["off", "force"])
def test_recursion_is_bounded_by_the_stack(jit):
    runaway = "{1+𝕊𝕩}⎊{𝕊:•CurrentError@} 0"
    done = command("-p", "{𝕩=0?0;1+𝕊𝕩-1} 1e5", "-o", runaway, env={"RASHER_JIT": jit})
    assert done.stdout.splitlines() == ["100000", "Stack overflow"]


@pytest.mark.parametrize(
    "garbage",
    ["{F←{G 𝕩}⋄G←{F 𝕩}⋄a←𝕩⋄{a∾f}}↕99", "{n⇐𝕩⋄Set⇐{n↩𝕩}}{a←𝔽𝕩⋄a.Set a}↕99", "{m←•HashMap˜⟨⟩⋄𝕩 m.Set m}↕99"],
)
def test_cycles_are_freed(garbage):
    evaluate(f"{{𝕊:{garbage}⋄0}}⍟1e4 0")
    before = memory.bytes_held()
    evaluate(f"{{𝕊:{garbage}⋄0}}⍟2e5 0")
    assert cycles.collect() < 5000
    assert memory.bytes_held() - before < 8 << 20
