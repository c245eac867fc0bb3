import os
import signal
import subprocess
import time

import pytest
from transcripts import RASHER, command

import rasher


@pytest.mark.parametrize(
    ("arguments", "output", "code"),
    [
        (["-p", "1+↕3"], "⟨ 1 2 3 ⟩\n", 0),
        (["-e", "a←2", "-p", "a", "-o", '"é"', "-t", "1"], "2\né\n", 0),
        (["-e", '•Out "a" ⋄ •Exit 7'], "a\n", 7),
        (["-e", "•Exit⎊0 @", "-p", "1"], "", 0),
        (["-p", "1", "-p", "!0", "-p", "2"], "1\n", 1),
        (["-M", "50", "-p", "(+´·⌽↕)⎊•CurrentError 1e8"], '"Out of memory"\n', 0),
        (["-t", "3", "--no-gpu", "--version"], f"Rasher {rasher.__version__}\nthreads: 3\ngpu: off\n", 0),
        (["-e", '•term.OutRaw 195‿169 ⋄ •Out "" ⋄ •term.Flush @'], "é\n", 0),
    ],
)
def test_options(arguments, output, code):
    result = command(*arguments)
    assert (result.stdout, result.returncode) == (output, code)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-x"], "unknown option -x"),
        (["-p"], "must be followed"),
        (["-t", "0", "-p", "1"], "positive whole number"),
        (["-o", "1"], "must be a string"),
        (["none.bqn"], '"none.bqn": No such file'),
        (["-p", "1\u00a0+ 2"], "no-break space"),
        (["--self-host", "."], "not a checkout"),
    ],
)
def test_mistakes_are_named(arguments, message):
    result = command(*arguments)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("env", [{}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}])
def test_a_script_in_any_locale(env, tmp_path):
    folder = tmp_path / "my földer"
    folder.mkdir()
    (folder / "dâta").write_text("⍉\n", "utf-8")
    script = folder / "é.bqn"
    script.write_text('#!/usr/bin/env rasher\n•Show •name‿•args∾(•FLines "dâta")∾•file.List "."', "utf-8")
    assert command(script, "-p", "𝕩", env=env).stdout == '⟨ "é.bqn" ⟨ "-p" "𝕩" ⟩ "⍉" "dâta" "é.bqn" ⟩\n'


def test_an_error_points_at_its_place(tmp_path):
    (tmp_path / "a.bqn").write_text("F ← {𝕩 + 1‿2}\nF ↕3\n", "utf-8")
    lines = command("a.bqn", cwd=tmp_path).stderr.splitlines()
    assert lines[1:] == ["a.bqn:1:", "  F ← {𝕩 + 1‿2}", "         ^", "a.bqn:2:", "  F ↕3", "  ^"]


def test_standard_input():
    code = "⟨•term.CharB@, •GetLine@, •GetLine@, •GetLine@, •term.CharN@⟩"
    assert command("-p", code, given="aé\r\nlast").stdout == '⟨ \'a\' "é" "last" @ 0 ⟩\n'
    assert command("-", "x", given="•Show •args").stdout == '⟨ "x" ⟩\n'


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("is_last_ended", [True, False])
def test_standard_input_however_it_was_saved(start, end, is_last_ended):
    def output(lines, *arguments):
        given = start + end.join(lines) + end * is_last_ended
        return subprocess.check_output([*RASHER, *arguments], input=given.encode()).decode().splitlines()

    assert output(["é", "", "b"], "-p", "•GetLine¨↕4") == ['⟨ "é" ⟨⟩ "b" @ ⟩']
    assert output(["a←2 # two", "", "a+1"], "-s") == ["2", "3"]
    assert output(['a←"b', '" # two', "•Show a-@"], "-") == ["⟨ 98 10 ⟩"]


def test_a_line_is_given_before_the_rest_of_its_end_comes():
    with start("{𝕊: •term.Flush •Show •GetLine@}¨↕2 ⋄ •Show •GetLine@") as process:
        for sent, line in (b"a\r", b'"a"\n'), (b"\nb\r", b'"b"\n'):
            process.stdin.write(sent)
            process.stdin.flush()
            assert process.stdout.readline() == line
        assert process.communicate(b"\n")[0] == b"@\n"


def test_a_seed_gives_one_sequence_for_any_thread_count():
    code = "r←•MakeRand 1 ⋄ •math.Sum¨ ⟨1e6 r.Range 0, (↕1e5)×r.Deal 1e5⟩"
    assert command("-t", 1, "-p", code).stdout == command("-t", 3, "-p", code).stdout != ""


def start(code):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*RASHER, "-e", code], **pipes)


def test_a_closed_pipe_ends_the_program_quietly():
    with start('•Out⎊⊢•_while_ 1 "y"') as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments", [["-p", "1"], ["--help"], ["-e", '•term.OutRaw 1e5⥊"a"'], ["-e", '•term.Flush •Out "a"']]
)
def test_output_to_a_full_disk_fails(arguments):
    with open("/dev/full", "w") as full:
        result = subprocess.run([*RASHER, *arguments], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert b"write to standard output: No space" in result.stderr


def test_input_that_is_not_utf8_is_placed():
    done = subprocess.run([*RASHER, "-s"], input=b"1\r\n2\n3\xe9\n4", capture_output=True)
    assert done.stdout.split() == [b"1", b"2", b"4"]
    assert done.stderr.strip() == b"Error: Standard input is not UTF-8: see byte 6, on line 3"


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('"$@" -p "•GetLine⎊•CurrentError @" <&-', "Cannot read standard input"),
        ('"$@" -M 20 -p "•GetLine⎊•CurrentError @" </dev/zero', "Out of memory"),
        ('"$@" -M 20 - </dev/zero 2>&1', "Error: Out of memory"),
        ('"$@" -M 20 -p \'•SH⎊•CurrentError ⟨"yes"⟩\'', "Out of memory"),
        ('rmdir "$PWD" && "$@" -p 1 2>&1', "Cannot find the working directory"),
    ],
)
def test_awkward_surroundings(script, message, tmp_path):
    done = subprocess.run(["sh", "-c", script, "sh", *RASHER], cwd=tmp_path, capture_output=True, timeout=60)
    assert message in done.stdout.decode()


@pytest.mark.parametrize(
    "wait",
    [
        "⊢•_while_ 1⎊0 @",
        "•Delay 99",
        "•GetLine @",
        '•SH "sleep"‿"99"',
        "(1∾˜1e6⥊0.5)⍷1e7⥊0.5",
        "≡○{1e6⥊<𝕩+↕1e6}˜0",
    ],
)
def test_ctrl_c(wait):
    with start(f'•term.Flush •Out "ready" ⋄ {wait}') as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_short_script_imports_little(tmp_path):
    (tmp_path / "b.bqn").write_text("1")
    (tmp_path / "a.bqn").write_text('•Show ≍•file.List "."⊣•FLines •name⊣•Import "b.bqn"', "utf-8")
    environment = {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = command("a.bqn", cwd=tmp_path, env=environment).stderr.partition("| rasher\n")[2].split()
    assert "rasher.system.files" in imported or "rasher.system.contents" in imported
    assert not {"re", "typing", "dataclasses", "ctypes", "numpy", "llvmlite", "shutil"} & set(imported)


def test_ctrl_c_ends_a_script_that_is_stuck_in_c():
    with start('sleep←@•FFI "u32"‿"sleep"‿">u32" ⋄ •term.Flush •Out "ready" ⋄ Sleep⍟9 99') as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
