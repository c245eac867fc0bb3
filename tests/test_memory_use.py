"""Memory that a program no longer needs does not count against it, and goes back to the system."""

import sys

import pytest
from transcripts import command

pytestmark = pytest.mark.footprint
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

READ_STATUS = 'Megabytes←{•ParseFloat(∊⟜"0123456789")⊸/⊑(∨´𝕩⊸⍷)¨⊸/•FLines"/proc/self/status"}÷1024˙ ⋄ '
# Each call leaves a cycle that holds 2 MB in small blocks, or one large block.
CYCLES = [
    "{𝕊: rows←{𝕩+↕500}¨↕1000 ⋄ Get⇐{𝕩⊑rows}}",
    "{𝕊: rows←⋈¨↕2e4 ⋄ Get⇐{𝕩⊑rows}}",
    "{𝕊: rows←𝕩+↕5e5 ⋄ Get⇐{𝕩⊑rows}}",
    "{𝕊: m←•HashMap˜⟨⟩ ⋄ 0 m.Set m‿({𝕩+↕500}¨↕1000) ⋄ 0}",
]


@needs_proc
@pytest.mark.parametrize("make_cycle", CYCLES)
def test_dead_cycles_are_collected_as_memory_grows(make_cycle):
    process = command(
        "-p", f'{READ_STATUS}{{≠{make_cycle}𝕩}}¨↕400 ⋄ ⌊Megabytes"VmHWM"', env={"RASHER_JIT": "off"}
    )
    assert int(process.stdout) < 80


def test_dead_cycles_are_collected_before_an_allocation_fails():
    source = "n←{𝕊: rows←⌽↕𝕩 ⋄ Get⇐{𝕩⊑rows}}1e7 ⋄ n↩0 ⋄ ≠⌽⌽↕1e7"
    assert command("-M", 100, "-p", source).stdout == "10000000\n"


@pytest.mark.parametrize(
    "take_slice",
    [
        "100↑𝕩",
        "¯3000↑𝕩",
        "999000↓𝕩",
        "2000↑5000↓𝕩",
        "3000⥊𝕩",
        "30‿30⥊𝕩",
        "⊏1e3‿1e3⥊𝕩",
        "7⊏1e3‿1e3⥊𝕩",
        "1⊏100‿100‿100⥊𝕩",
        "⊑<˘1e3‿1e3⥊𝕩",
        "⊣˝1e3‿1e3⥊𝕩",
        "⊢˝1e3‿1e3⥊𝕩",
        "{𝕩}˝1e3‿1e3⥊𝕩",
        "⊑(⌊(↕≠𝕩)÷1e3)⊔𝕩",
        "2↑1e3‿1e3⥊𝕩",
        "t←𝕩 ⋄ h←3000↑t ⋄ ⟨h, +´t⟩",
        "t←𝕩 ⋄ {𝕊: t↓˜↩¯1e3 ⋄ 0}¨↕999 ⋄ t",
        "t←𝕩 ⋄ {𝕊: t↓˜↩1e3 ⋄ 0}¨↕999 ⋄ t",
        "100↑32‿8•bit._cast 𝕩",
        "1↓(↕20)∾˜⟨𝕩⟩",
        "20↑(↕200)∾⟨𝕩⟩",
        "⍷1e3|𝕩",
    ],
)
def test_small_slice_does_not_retain_its_source(take_slice):
    process = command("-M", 60, "-p", f"≠{{{{{take_slice}}}⌽𝕩+↕1e6}}¨↕40")
    assert (process.stdout, process.stderr) == ("40\n", "")


@needs_proc
@pytest.mark.parametrize("data", ["⌽↕5e7", "{⌽𝕩+↕1e5}¨↕500"])
@pytest.mark.parametrize("wait", ["•Delay 0.05", "{𝕩+1}⍟1e5 0"])
def test_freed_blocks_return_to_the_system(data, wait):
    source = f"""{READ_STATUS}a←{data} ⋄ •Show 150<Megabytes"VmRSS" ⋄ a↩0 ⋄ timeout←30+•MonoTime@
        {{𝕊: {wait}}}•_while_{{𝕊: (60<Megabytes"VmRSS")∧timeout>•MonoTime@}}0 ⋄ 60>Megabytes"VmRSS\""""
    assert command("-p", source, env={"RASHER_JIT": "off"}).stdout == "1\n1\n"
