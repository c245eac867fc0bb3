"""Compiled code gives what the interpreter gives, and really is compiled."""

import signal
import subprocess
import time

import pytest
from transcripts import RASHER, command

from rasher.kernels import targets
from rasher.kernels.images import flat_image

PROGRAMS = {
    "recursion": "{𝕩<2?𝕩;(𝕊𝕩-1)+𝕊𝕩-2} 15",
    "mutual recursion": "E←{0:1;O𝕩-1}⋄O←{0:0;E𝕩-1}⋄E¨↕40",
    "captured variables": "{n←0⋄{n+↩1⋄2|𝕩?1+3×𝕩;𝕩÷2}•_while_{𝕩>1}𝕩⋄n}¨1+↕50",
    "points": "{x‿y‿z:y<x?𝕊⟨𝕊⟨x-1,y,z⟩,𝕊⟨y-1,z,x⟩,𝕊⟨z-1,x,y⟩⟩;2⊑𝕩} 9‿6‿3",
    "list of points": "F←{a‿b:a×b;⊑𝕩}⋄(F¨⥊↕7‿9)∾F¨(40⥊<1‿2)∾<1‿2‿3",
    "nested state": "{n‿z:⟨n+1,⟨-´z×z,2××´z⟩+0.1⟩}⍟40 0‿⟨0,0⟩",
    "choices by an array": "F←{n←𝕩⋄≠𝕩◶⟨{𝕊:n},{𝕊:-n}⟩ 0}⋄{F 𝕩}¨40⥊⟨0,⟨⟨1⟩,⟨0⟩⟩⟩",
    "outer point": "p←0‿0⋄{p+↩𝕩‿0.5⋄0}¨↕40⋄p",
    "characters": "0{1000003|(𝕨-@)+31×𝕩}´{'a'≤𝕩?𝕩-32;𝕩}¨99⥊'a'‿'B'‿'𝕩'",
    "widening writes": "t←99⥊0⋄u←t⋄{t(𝕩⋆5)⌾(𝕩⊸⊑)↩⋄0}¨↕99⋄{t 0.5⊸+⌾(𝕩⊸⊑)↩⋄0}¨-↕40⋄t‿u",
    "table index": "g←5‿8⥊↕40⋄{⟨5|𝕩,8|𝕩⟩⊑g}¨↕40",
    "overflow": "{𝕩×𝕩×𝕩×𝕩}¨1e5×↕40",
    "tacit": "(2⊸|)◶⟨÷⟜2,1+3⊸×⟩⍟40 27",
    "scan and insert": "⟨{𝕩+𝕨÷2}`↕40, {𝕨-𝕩}˝40‿2⥊↕7, {{𝕨+2×𝕩}`𝕩}3‿2⥊↕6⟩",
    "array of counts": "{k←0⋄{k+↩𝕩⋄𝕩+1}⍟𝕩 5}¨⟨2,0‿3,⟨⟩⟩",
    "call backs": 'm←•HashMap˜⟨⟩⋄{(3|𝕩)m.Set ⌽•Fmt 𝕩⋄•Out⍟(𝕩=7)"seven"}¨↕40⋄m.Values@',
    "changed by a call back": "n←0⋄Bump←{n↩n∾𝕩}⎊0⋄{n+↩1⋄Bump⍟(𝕩=20)𝕩}¨↕40⋄n",
    "closures": "{𝕩⋄F←{𝕩}⋄G←{𝕩}⋄(f≡f)∾f≡g}1",
    "error in a loop": "F←{𝕩⊑1‿2‿3}⋄{1+F⌊𝕩÷10}¨↕40",
    "state after an error": "n←0⋄{{n+↩1⋄!𝕩<25}¨𝕩}⎊0↕40⋄n",
    "no body": "{𝕊a‿b:a}¨40⥊⟨1‿2,3⟩",
    "bad predicate": "{𝕩?1;0}¨↕40",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_same_as_the_interpreter(name):
    expected = command("-p", PROGRAMS[name], env={"RASHER_JIT": "off"})
    found = command("--profile", "-p", PROGRAMS[name], env={"RASHER_JIT": "force"})
    profile, _, error = found.stderr.partition("Error: ")
    assert (found.stdout, error) == (expected.stdout, expected.stderr.removeprefix("Error: "))
    assert "  compiled" in profile and "internal" not in profile


def test_a_loop_is_entered_part_way():
    code = "n←0⋄{n+↩1⋄𝕩+1}•_while_{𝕩<3e8}0⋄n"
    done = command("--profile", "-p", code)
    assert done.stdout == "300000000\n" and "  compiled" in done.stderr


def test_a_pure_block_runs_on_all_cores():
    done = command("--profile", "-p", "+´{𝕩×𝕩+1}¨1000|↕1e6", env={"RASHER_JIT": "force"})
    assert done.stdout == "333333000000\n" and "compiled, for all cores" in done.stderr


def test_the_first_error_wins_over_a_later_endless_element():
    done = command("-p", "{𝕩=5?!0;𝕩>5e4?{𝕩}•_while_ 1 𝕩;𝕩}¨↕1e5", env={"RASHER_JIT": "force"})
    assert done.stderr.startswith("Error: Assertion error")


def test_the_profile_says_why_a_block_was_not_compiled():
    done = command("--profile", "-e", "{a⇐𝕩}¨↕40\n+´×˜↕1e6", env={"RASHER_JIT": "force"})
    assert "not compiled: it makes a namespace" in done.stderr and "fused" in done.stderr


@pytest.mark.parametrize("loop", ["{𝕩+1}•_while_ 1 0", "{{𝕩+1}•_while_ 1 𝕩}¨↕1e5"])
def test_interrupt(loop, monkeypatch):
    monkeypatch.setenv("RASHER_JIT", "force")
    with subprocess.Popen([*RASHER, "-e", f'•Out"go"⋄•term.Flush@⋄{loop}'], stdout=-1, stderr=-1) as process:
        process.stdout.readline()
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_short_script_starts_no_compiler():
    probe = "import sys,rasher;rasher.eval('+´{𝕩×𝕩}¨↕1000');print('rasher.runtime.workshop' in sys.modules)"
    assert subprocess.check_output([RASHER[0], "-c", probe], text=True) == "False\n"


def test_an_image_may_not_refer_outside_itself():
    code = "declare i64 @other()\ndefine i64 @entry() {\n%x = call i64 @other()\nret i64 %x\n}"
    with pytest.raises(ValueError, match="other"):
        flat_image(targets.object_code(code, targets.LEVELS[0], 1, targets.ELF))
