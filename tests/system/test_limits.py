"""What docs/limits.md promises."""

import random
import subprocess
import sys

import pytest
from transcripts import check, command, each_line

from rasher.runtime import safepoint


@each_line("""
    ↕1e12 → ! Out of memory
    1e6‿1e6⥊0 → ! Out of memory
    (↕1e6)+⌜↕1e6 → ! Out of memory
    ∾1e6⥊<↕1e6 → ! Out of memory
    (1e4⥊9e15)/↕1e4 → ! Out of memory
    (2⋆32‿32)⥊1 → ! Out of memory
    +˝(0∾2⋆40‿40)⥊1 → ! Out of memory
    ≢⍉(0∾2⋆53‿53)⥊1 → (2⋆53‿53)∾0
    ∾˜⍟70 1‿0⥊1 → ! Out of memory
    ∾2048⥊<(2⋆53)‿0⥊1 → ! Out of memory
    ∾2048‿1⥊<(2⋆53)‿0⥊1 → ! Out of memory
    ∾(2⋆32)‿0⥊<(2⋆32)‿0⥊1 → ! Out of memory
    ⊔⟨1e15⟩ → ! to 2147483647
    ≢⟨1⟩↓(2⋆41)‿0⥊1 → (¯1+2⋆41)‿0
    ↓(2⋆41)‿0⥊1 → ! Out of memory
    =≍⍟255 0 → 255
    ≍⍟256 0 → ! rank would pass 255
""")
def test_sizes(line):
    check(line)


@pytest.mark.parametrize(
    "line",
    [
        "⟨d≡e, ≡d, d≡○•Hash e, d•Cmp e, ⊐d‿e, ≡d+e⟩ → ⟨1, 1e6, 1, 0, 0‿0, 1e6⟩",
        "≠•Repr d → 2000001",
        "•Fmt d → ! Stack overflow",
    ],
)
@pytest.mark.footprint
def test_deep_data(line):
    safepoint.on_deep_stack(lambda: check(line, prelude="d‿e←{⟨𝕩⟩}⍟1e6¨0‿0 ⋄ "))


@pytest.mark.parametrize("jit", ["off", "force"])
def test_recursion_through_a_namespace_overflows(jit):
    result = command("-e", "n←{a⇐1 ⋄ F⇐{a+↩𝕩 ⋄ n.F b}} ⋄ ⟨b⇐a⟩←n ⋄ n.F b", env={"RASHER_JIT": jit})
    assert (result.returncode, result.stderr.partition("\n")[0]) == (1, "Error: Stack overflow")


@pytest.mark.parametrize("jit", ["off", "force"])
def test_memory_comes_back_after_it_runs_out(jit):
    fillers = [
        "{⟨𝕩⟩}⍟1e9 0",
        "{𝕊: a←⟨⟩ ⋄ F←{a↩⟨a⟩ ⋄ 𝕩 ⋄ f} ⋄ F⍟1e9 0} 0",
        "•Repr {𝕩‿𝕩}⍟40 ↕99",
        "•Fmt {𝕩‿𝕩}⍟40 1e3⥊'a'",
        "•Fmt 1e8‿0⥊0",
    ]
    large = "≠⌽↕2e6"
    lines = [f"{filler}\n{large}\n{{𝕊: {filler}}}⎊{{𝕊: {large}}} 0\n" for filler in fillers]
    result = command("-M", 30, "-s", given="".join(lines), env={"RASHER_JIT": jit})
    assert result.stdout.split() == ["2000000"] * 2 * len(fillers)
    assert result.stderr.count("Error: Out of memory") == len(fillers)


def test_deep_programs_on_a_small_stack():
    code = """if 1:
        import rasher, threading
        def run():
            for opening, closing in "()", "⟨⟩", "{}", ("-", ""), ("{𝕩⋄", "}"):
                rasher.eval("•BQN⎊0 s", s=opening * 30000 + "1" + closing * 30000)
            print("done")
        threading.stack_size(512 << 10)
        threading.Thread(target=run).start()
    """
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"done"


@each_line("""
    h←⟨⟩•HashMap⟨⟩ ⋄ h.Set⟜0¨3e5⥊0÷0 ⋄ 1 h.Set 2 ⋄ ⟨h.Count@, h.Get 1⟩ → 300001‿2
    ⍷˜(0∾˜2⋆40‿40)⥊0 → 1‿1‿1⥊1
    x←1e4(•MakeRand 1).Range 9 ⋄ /(2000↑5000↓x)⍷x → ⟨5000⟩
""")
def test_awkward_searches(line):
    check(line)


def test_a_namespace_of_many_fields():
    check("n←{" + "".join(f"v{i}⇐{i}⋄" for i in range(100_000)) + "} ⋄ n.v99999 → 99999")


def test_variables_are_found_from_any_depth():
    """Each level reads a random outer one's variable, and every third hides the outermost's `a`."""
    depth, chosen = 3000, random.Random(1)
    reads = [chosen.randrange(level + 1) for level in range(depth)]
    opening = [
        f"{{v{level}←{level}⋄{'a←1⋄' * (level % 3 == 2)}{{a}}+v{read}+" for level, read in enumerate(reads)
    ]
    line = f"a←1e9⋄a+{''.join(opening)}0{'}' * depth} → {3 * 10**9 + sum(reads) + depth - 2}"
    safepoint.on_deep_stack(lambda: check(line))
