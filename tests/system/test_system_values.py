import pytest
from transcripts import check, each_line, run

from rasher.runtime.errors import BQNError


@each_line("""
    •BQN "1+2" → 3
    ⟨"", "xyz"⟩ •BQN "•name" → "xyz"
    ⟨".", "n", 1‿2⟩ •BQN "1↓•state" → ⟨"n", 1‿2⟩
    •BQN "•args" → ! no •args
    a←1 ⋄ •BQN "a" → !
    •BQN ↕3 → ! must be a string
    f←•ReBQN{repl⇐"loose"} ⋄ F"a←1" ⋄ F"a←a+1" ⋄ F"a" → 2
    f←•ReBQN{repl⇐"strict"} ⋄ F"a←1" ⋄ F"a←2" → !
    f←•ReBQN{repl⇐"none"} ⋄ F"a←1" ⋄ F"a" → !
    f←•ReBQN{primitives⇐⟨'÷'‿-, '¤'‿˜⟩} ⋄ F"1 ÷¤ •BQN ""÷5"" " → ¯6
    f←•ReBQN{primitives⇐⟨'÷'‿-⟩} ⋄ F"1+1" → ! Unknown character
    f←•ReBQN{system⇐⟨"twice"‿(2⊸×), "repr"⟩} ⋄ F"•Repr •Twice 4" → "8"
    f←•ReBQN{system⇐"none"} ⋄ F"•Type 1" → ! Unknown system value
    f←•ReBQN{system⇐"safe"} ⋄ F"•Repr •math.Cos 0" → "1"
    f←•ReBQN{system⇐"safe"} ⋄ ∨´"sh"‿"ffi"‿"file"‿"flines"‿"import"‿"out"‿"exit"∊F"•listSys" → 0
    f←•ReBQN{system⇐"safe"} ⋄ F"(•ReBQN{system⇐""all""}){𝔽}""•SH"" " → ! Unknown system value
    •ReBQN{scope⇐"read"} → ! not supported
    ≠•primitives → 64
    •Shw 1 → ! did you mean •Show?
    2⊸×•_while_(<⟜100) 1 → 128
    {!"why"⊸!𝕩}⎊•CurrentError 0 → "why"
    •CurrentError @ → ! no error
""")
def test_execution(line):
    check(line)


@each_line("""
    •Type¨ ⟨"a", 1, 'a', +, ¨, ∘, {⇐}⟩ → ↕7
    •Glyph¨ ⟨+, ¨, ∘⟩ → "+¨∘"
    •Glyph ⊑⟨{𝕩}⟩ → ! primitive
    •Source ⊑⟨{𝕩 + 1}⟩ → "{𝕩 + 1}"
    •Source 1 → ! block
    •Decompose¨ ⟨+-×, -÷, +¨, 1∘+, 1, +, •Out⟩ → ⟨3‿+‿-‿×, 2‿-‿÷, 4‿+‿¨, 5‿1‿∘‿+, ¯1‿1, 0‿+, 1‿•Out⟩
    •PrimInd¨ ⟨+, ⎊, 5⟩ → 0‿63‿64
    ⟨1, "ab", 2‿3⟩ •Cmp¨ ⟨2, "ab", 2⟩ → ¯1‿0‿1
    (•Hash 1‿2) ≡ •Hash 1↓'a'‿1‿2 → 1
    (1 •Hash "a") ≡ 2 •Hash "a" → 0
    •Fill¨ ⟨1‿2, "a", <"ab"⟩ → ⟨0, ' ', "  "⟩
    3↑ 'x' •Fill 1‿2 → 1‿2‿' '
    •Fill ⟨+⟩ → ! no fill
    5 •GroupLen 2‿¯1‿0‿2 → 1‿0‿2‿0‿0
    (•GroupLen •GroupOrd ⊢) 2‿¯1‿0‿2 → 2‿0‿3
    •ns.Keys {z_Z⇐1 ⋄ m←2 ⋄ a⇐3} → "zz"‿"a"
    •ns.Values {z⇐1 ⋄ m←2 ⋄ a⇐3} → 1‿3
    {aB⇐1 ⋄ c←2}⊸•ns.Has¨ "A_b"‿"c"‿""‿"1!" → 1‿0‿0‿0
    {aB⇐5} •ns.Get "_ab" → 5
    {a⇐5} •ns.Get "b" → ! no field named "b"
    1 •ns.Has "b" → ! namespace
    •platform.bqn.impl → "Rasher"
    ∧´ 0 < ≠¨ •platform.os‿•platform.cpu.arch‿•platform.environment‿•platform.bqn.implVersion → 1
    •internal.Squeeze 1↓π‿2‿3 → 2‿3
""")
def test_properties(line):
    check(line)


@each_line("""
    1.5e9 < •UnixTime @ → 1
    ≤´ •MonoTime¨ ↕2 → 1
    0.01 ≤ •Delay 0.01 → 1
    •Delay ¯1 → ! negative
    a←0 ⋄ 12 {a+↩𝕩}•_timed 10 ⋄ a → 120
    0 ⊢•_timed 1 → !
    1 +•_maxTime_ 60 2 → 3
    ⊢•_while_ 1 •_maxTime_ 0.02 @ → ! took more than 0.02
    {𝕊: ⊢•_while_ 1⎊0 @}•_while_ 1 •_maxTime_ 0.02 @ → ! took more than 0.02
    ⊢•_while_ 1 •_maxTime_ 60 •_maxTime_ 0.02 @ → ! took more than 0.02
    •Delay•_maxTime_ 0.02⎊"late" 60 → "late"
""")
def test_time(line):
    check(line)


@each_line("""
    •SH ⟨"sh", "-c", "echo é; echo e >&2; exit 3"⟩ → ⟨3, "é"∾@+10, "e"∾@+10⟩
    1⊑ •SH ⟨"printf", "%s", "$HOME; *"⟩ → "$HOME; *"
    t←1e6⥊"𝕩abc" ⋄ t ≡ 1⊑ {stdin⇐t} •SH ⟨"sh", "-c", "sleep 0.1; cat"⟩ → 1
    •SH <"true" → ⟨0, "", ""⟩
    •SH 1‿1⥊<"true" → ! must be a list
    {stdin⇐2‿2⥊"aé"} •SH ⟨"cat"⟩ → ⟨0, "aéaé", ""⟩
    {stdin⇐<'a'} •SH ⟨"cat"⟩ → ⟨0, "a", ""⟩
    {stdin⇐2‿1⥊97, raw⇐1} •SH ⟨"cat"⟩ → ⟨0, "aa", ""⟩
    {stdin⇐'a'} •SH ⟨"cat"⟩ → ! stdin must be a string
    {stdin⇐@+↕256, raw⇐1} •SH ⟨"cat"⟩ → ⟨0, @+↕256, ""⟩
    ⊑ •SH ⟨"sh", "-c", "kill -9 $$"⟩ → 137
    •SH ⟨"printf", "\\377"⟩ → ! not UTF-8
    •SH ⟨"no-such-program"⟩ → ! no-such-program
    •SH •_maxTime_ 0.05 "sleep"‿"60" → ! took more
    •SH "ls" → ! string
""")
def test_processes(line):
    check(line)


def test_an_unknown_name_stops_the_program_before_it_runs(capsys):
    with pytest.raises(BQNError, match="•Nonesuch"):
        run('•Out "ran" ⋄ {•Nonesuch 𝕩}')
    assert capsys.readouterr().out == ""
