"""Random programs give the same values, errors and positions however they are run."""

import pytest
import random_programs
from transcripts import check


@pytest.mark.parametrize(
    ("setting", "seeds"),
    [("fused", range(300)), ("default", range(100)), ("forced", range(25)), ("forced", range(25, 50))],
)
def test_one_answer(setting, seeds):
    sources = random_programs.programs(seeds)
    expected = random_programs.outcomes(sources, random_programs.PLAIN)
    assert sum(not outcome.startswith(("Error", "Crash")) for outcome in expected) > len(sources) // 2
    assert random_programs.outcomes(sources, random_programs.SETTINGS[setting]) == expected


@pytest.mark.parametrize(
    ("family", "setting", "seeds"),
    [
        ("expressions", "threaded", range(50, 54)),
        ("cells", "default", range(100)),
        ("cells", "forced", range(6)),
        ("empty", "default", range(60)),
        ("updates", "default", range(100)),
        ("updates", "forced", range(8)),
        ("external", "forced", range(2, 12, 3)),
        ("external", "forced", range(21, 40, 3)),
        ("external", "default", range(1, 90, 3)),
    ],
)
def test_same_as_the_reference(family, setting, seeds):
    assert random_programs.find_differences(family, seeds, [setting]) == []


def test_batched_cells_keep_their_own_fills():
    check("(2↑⋈∘⊏)˘2‿1⥊1‿'a' → [⟨<1,<0⟩,⟨<'a',<' '⟩]")


def test_a_chain_that_writes_over_the_bits_that_it_reads():
    source = "a←5|↕300000 ⋄ b←(»a)≤¯70⌽a ⋄ ¯40↑(»a)≤¯70⌽b"
    expected = random_programs.outcomes([source], random_programs.PLAIN)
    assert not expected[0].startswith(("Error", "Crash"))
    assert random_programs.outcomes([source], random_programs.SETTINGS["forced"]) == expected


def test_compiled_code_refuses_a_character_that_is_nearly_whole():
    sources = ["{'𝕩'-𝕩}¨50⥊1+2⋆¯51", "{𝕩+'𝕩'}¨2×50⥊0.5‿1.5"]
    expected = random_programs.outcomes(sources, random_programs.PLAIN)
    assert [outcome.startswith("Error") for outcome in expected] == [True, False]
    assert random_programs.outcomes(sources, random_programs.SETTINGS["forced"]) == expected
