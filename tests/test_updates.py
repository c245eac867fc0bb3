"""Updates in place give the results, fills and errors of updates on copies."""

import os
import random

import pytest
from transcripts import check, command, each_line

import rasher


@each_line("""
    a←↕2‿3 ⋄ a 7⌾⊑↩ ⋄ ⊑»a → 0‿0
    3↑"y"⌾⊑⋈"abc" → ⟨"y", "   ", "   "⟩
    a←<"ab"‿"c" ⋄ a 0⌾(⊑⊑)↩ ⋄ 1⊑2↑a → "  "‿" "
    a←⋈↕200 ⋄ a∾⟜1⌾⊑↩ ⋄ ≠1⊑2↑a → 200
    a←⋈↕200 ⋄ a{𝕩∾1}⌾⊑↩ ⋄ ≠1⊑2↑a → 200
    ≠1⊑2↑{𝕩∾1}⌾⊑⋈↕200 → 200
    a←↕3‿1 ⋄ a 1‿2⌾(0‿1⊏⥊)↩ ⋄ ⊑»a → 0‿0
    a←↕3‿1 ⋄ a 1‿2⌾(2↑⥊)↩ ⋄ ⊑»a → 0‿0
""")
def test_fill_does_not_follow_the_first_element(line):
    check(line)


@each_line("""
    {𝕊: a{!0⊣9⌾⊑𝕩∾1}↩}⎊0 0 ⋄ a → ↕999
    {𝕊: a{!0⊣(¯5↓𝕩)∾7}↩}⎊0 0 ⋄ a → ↕999
    b←0 ⋄ {𝕊: a{!0⊣b↩9⌾⊑𝕩}↩}⎊0 0 ⋄ ⊑¨a‿b → 0‿9
    a{t←9⌾⊑𝕩 ⋄ t∾⊑a}↩ ⋄ 0‿¯1⊏a → 9‿0
    a{t←9⌾⊑𝕩 ⋄ a↩1 ⋄ t}↩ ⋄ (≠∾⊑)a → 999‿9
    b←0 ⋄ a{t←9⌾⊑𝕩 ⋄ a∾↩5 ⋄ b↩a ⋄ t}↩ ⋄ b → (↕999)∾5
    n←{v⇐↕999 ⋄ F⇐{g←⊑𝕩 ⋄ v G↩}} ⋄ ¯1⊑n.F⟨{(9⌾⊑𝕩)∾⊑n.v}⟩ → 0
    n←{v⇐↕999 ⋄ F⇐{g←⊑𝕩 ⋄ v G↩}} ⋄ ¯1⊑n.F⟨{t←9⌾⊑𝕩 ⋄ t∾⊑n •ns.Get "v"}⟩ → 0
    s←⟨0,↕999⟩ ⋄ {𝕊: s{!0⊣9⌾⊑𝕩}⌾(1⊸⊑)↩}⎊0 0 ⋄ s → ⟨0,↕999⟩
    s←⟨0,↕999⟩ ⋄ s{t←9⌾⊑𝕩 ⋄ t∾⊑1⊑s}⌾(1⊸⊑)↩ ⋄ 0‿¯1⊏1⊑s → 9‿0
    s←⟨0,↕999⟩ ⋄ {𝕊: s{𝕊 k‿v: !0⊣v∾k}↩}⎊0 0 ⋄ s → ⟨0,↕999⟩
""")
def test_variable_keeps_its_value_until_the_update_succeeds(line):
    check(line, prelude="a←↕999 ⋄ ")


def test_python_reads_a_variable_during_and_after_a_failed_update():
    def read_and_fail(value):
        observed.append(namespace.v.tolist()[0])
        raise KeyError(value)

    observed = []
    namespace = rasher.eval("{v⇐↕999 ⋄ Update⇐{𝕊: v{F ⊑9⌾⊑𝕩}↩}}", f=read_and_fail)
    with pytest.raises(rasher.BQNError, match="KeyError"):
        namespace.update(0)
    assert observed == [0] and namespace.v.tolist() == list(range(999))


ARRAYS = [
    ("↕{}", ["7", "0.5", "1e5"]),
    ("{}⥊0‿1‿1", ["0", "1"]),
    ("(30×{})⥊0‿1‿1", ["0", "1"]),
    ('{}⥊"abc"', ["'x'", "'⍋'"]),
    ("⥊↕{}‿1", ["3‿4", "⟨5⟩", "-"]),
    ("<˘{}‿2⥊↕9", ["3‿4", "6‿1", "(↕200)"]),
]
FORMS = [
    "a F↩",
    "a↩F a",
    "a{G F 𝕩}↩",
    "a(G F)↩",
    "a↩G F a",
    "a F⍟3↩",
    "{𝕊: a{!0⊣G F 𝕩}↩}⎊0 0",
    "{𝕊: a{t←F 𝕩 ⋄ Save t ⋄ !0⊣G t}↩}⎊0 0",
    "a{t←F 𝕩 ⋄ Save a ⋄ G t}↩",
    "a{t←𝕩 ⋄ {𝕊: t F↩ ⋄ t{G 𝕩}↩ ⋄ 0}¨↕2 ⋄ t}↩",
    "Save F a ⋄ Save G a",
    "Save a",
    "s←⟨a,0⟩ ⋄ a↩0 ⋄ s F⌾⊑↩ ⋄ s{G 𝕩}⌾⊑↩ ⋄ a↩⊑s",
    "s←⟨a,⌽a⟩ ⋄ a↩0 ⋄ {𝕊: s{!0⊣F¨𝕩}↩}⎊0 0 ⋄ s G¨↩ ⋄ s F∘⊣¨↩0 ⋄ s G∘⊣¨↩0‿1 ⋄ a↩⊑s",
    "s←⋈a ⋄ a↩0 ⋄ {𝕊: s{!0⊣G F 𝕩}⌾⊑↩}⎊0 0 ⋄ s{t←F 𝕩 ⋄ Save s ⋄ G t}⌾⊑↩ ⋄ a↩⊑s",
    "s←a⌾(70⊸⊑)↕99 ⋄ a↩0 ⋄ {𝕊: s{!0⊣G⌾(70⊸⊑)F⌾(70⊸⊑)𝕩}↩}⎊0 0 ⋄ s{G⌾(70⊸⊑)F⌾(70⊸⊑)𝕩}↩ ⋄ a↩70⊑s",
    "s←⟨0,⋈a⟩ ⋄ a↩0 ⋄ {𝕊: s{𝕊 k‿⟨v⟩: !0⊣F v}↩}⎊0 0 ⋄ s{𝕊 k‿⟨v⟩: ⟨k,⋈G v⟩}↩ ⋄ a↩⊑1⊑s",
]


def generate_function(generator, elements, is_table):
    element, index = generator.choice(elements), generator.choice(["0", "1", "¯1", "9"])
    element = f"(⊑⟨{element}⟩)"
    cell = f"(3⥊<{element})" if is_table else f"(<{element})"
    return generator.choice(
        [
            *[f"∾⟜{cell}", f"{cell}⊸∾", f"∾⟜({cell}≍{cell})" if is_table else f"∾⟜(70⥊{cell})"] * 2,
            *[f"∾⟜(0↑≍{cell})" if is_table else f"∾⟜(0⥊{cell})", "⊢" if is_table else "∾⟜⟨⟩"],
            *["¯1⊸↓", "1⊸↓", "¯2⊸↓", "{(¯1+≠𝕩)↑𝕩}", f"{{(1↓𝕩)∾{cell}}}⍟20", f"{{{cell}∾𝕩}}⍟9"],
            f"{element}˙⌾({index}⊑⥊)",
            f"{{𝕩 ⋄ {element}}}⌾({index}{'‿2' * is_table}⊸⊑)",
            f"{cell}⌾({index}⊸⊏)",
            f"{element}˙¨⌾({generator.choice([f'{index}‿4‿4', '(↕0)'])}⊸⊏)",
            f"⌽⌾({index}‿4⊸⊏)",
            f"⌽⌾({index}‿4⊏⥊)",
            "⌽⌾(3↑2⊸↓)",
            f"⌽⌾(⟨{index}‿1,5‿0⟩⊸⊑)" if is_table else f"⌽⌾(⟨⋈{index},⋈5⟩⊸⊑)",
        ]
    )


def generate_program(seed, copies):
    """Steps on one array. With `copies`, each function gets a fresh copy that has a second reference."""
    generator = random.Random(seed)
    template, elements = generator.choice(ARRAYS)
    array, is_table = template.format(generator.choice([150, 600])), generator.random() < 0.3
    lines = [f"a←{'↑‿3⥊' * is_table}{array} ⋄ saved←⟨⟩ ⋄ Save←{{saved∾↩<𝕩 ⋄ 0}}"]
    for _ in range(12):
        f, g = (generate_function(generator, elements, is_table) for _ in range(2))
        if copies:
            f, g = (f"({function}){{t←(↕≠𝕩)⊏𝕩 ⋄ r←𝔽t ⋄ t ⋄ r}}" for function in (f, g))
        lines.append(f"{{𝕊: F←{f} ⋄ G←{g} ⋄ {generator.choice(FORMS)} ⋄ 0}}¨↕{generator.choice([1, 2])}")
    return "\n".join(["{𝕊:", *lines, "•Out •Repr {⟨𝕩, 1↑0↑𝕩⟩}¨saved∾<a", "}0"])


def run_programs(directory, seeds, copies, settings):
    path = directory / "steps.bqn"
    path.write_text("\n".join(generate_program(seed, copies) for seed in seeds), "utf-8")
    process = command(path, env=settings)
    assert process.returncode == 0, process.stderr
    return dict(zip(seeds, map(hash, process.stdout.splitlines()), strict=True))


@pytest.mark.parametrize(
    ("settings", "count"),
    [({"RASHER_JIT": "off"}, 400), ({"RASHER_JIT": "force"}, 4), ({"RASHER_HEAP": "guarded"}, 40)],
)
def test_random_steps_match_steps_on_copies(tmp_path, settings, count):
    if "RASHER_HEAP" in settings and os.name != "posix":
        pytest.skip("guard pages need mprotect")
    seeds = range(count)
    actual = run_programs(tmp_path, seeds, False, settings)
    assert actual == run_programs(tmp_path, seeds, True, {"RASHER_JIT": "off"})
