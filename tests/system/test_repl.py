import os
import time

import pytest
from transcripts import RASHER, command

from rasher.repl.keymap import KEYMAP
from rasher.repl.manual import help_text
from rasher.syntax.bytecode import FUNCTIONS, MODIFIERS1, MODIFIERS2

pexpect = pytest.importorskip("pexpect")
pyte = pytest.importorskip("pyte")
termios = pytest.importorskip("termios")


def test_piped_lines_get_prompts():
    result = command(given="a←2\n!0\n\n# note\na←a+1\n")
    assert (result.stdout, result.returncode) == ("   2\n            3\n   \n", 0)
    assert result.stderr.startswith("Error: ")


def test_commands(tmp_path):
    (tmp_path / "a b.bqn").write_text("F ← {\n𝕩+a}\n•name", "utf-8")
    lines = [
        ")ex a b.bqn",
        ")r b←F 1",
        ")vars",
        ')escaped "{1\\nb}"',
        ")t:10 b",
        ")erase b",
        "b",
        ")off",
        "9",
    ]
    result = command("-e", "a←1", "-s", given="\n".join(lines), cwd=tmp_path)
    *shown, timing = result.stdout.splitlines()
    assert shown == ['"a b.bqn"', "a, f, b", "2"]
    assert timing.endswith("s")
    assert result.stderr.count("Error") == 1


def test_file_with_exports_can_be_reloaded(tmp_path):
    (tmp_path / "module.bqn").write_text("a⇐3 ⋄ Inc⇐{a+↩𝕩} ⋄ b←a ⋄ b⇐", "utf-8")
    lines = [")ex module.bqn", ")r Get←{𝕊:a}", "Inc 1", ")ex module.bqn", "Get 0", "Inc 5", "⟨a, b, Get 0⟩"]
    result = command("-s", given="\n".join(lines), cwd=tmp_path)
    assert result.stderr == ""
    assert result.stdout.splitlines() == ["{a‿inc‿b⇐}", "4", "{a‿inc‿b⇐}", "3", "8", "⟨ 8 3 8 ⟩"]


def test_failed_history_append_is_undone(tmp_path, capsys):
    resource = pytest.importorskip("resource")
    from rasher.repl.editor import _AppendedHistory

    history = _AppendedHistory(tmp_path / "history")
    history.store_string("1+1")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        history.store_string("x" * 2000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(history.load_history_strings()) == ["1+1"]
    assert "History is not saved" in capsys.readouterr().err


def test_every_glyph_has_help_and_a_key():
    for glyph in FUNCTIONS + MODIFIERS1 + MODIFIERS2 + "←⇐↩‿·•¯∞π⋄⟨⟩𝕨𝕩𝕗𝕘𝕤𝕣𝕎𝕏𝔽𝔾𝕊":
        assert help_text(glyph)
        assert glyph.isascii() or glyph in KEYMAP.values()
    assert "Take" in help_text("↑") and "\\r" in help_text("↑")


class Terminal:
    def __init__(self, folder, *arguments):
        env = os.environ | {"XDG_STATE_HOME": str(folder), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.child = pexpect.spawn(RASHER[0], [*RASHER[1:], *arguments], env=env, dimensions=(60, 100))
        self.child.delaybeforesend = None
        self.screen = pyte.Screen(100, 60)
        self.stream = pyte.ByteStream(self.screen)

    def lines(self):
        return [line.rstrip() for line in self.screen.display if line.strip()]

    def wait(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "\n".join(self.lines())
            try:
                self.stream.feed(self.child.read_nonblocking(1 << 16, 0.02))
            except pexpect.TIMEOUT:
                continue

    def is_raw(self):
        return not termios.tcgetattr(self.child.child_fd)[3] & termios.ICANON

    def type(self, keys, *last_lines):
        self.wait(self.is_raw)
        self.child.send(keys.encode())
        self.wait(lambda: self.lines()[-len(last_lines) :] == list(last_lines))

    def exit_code(self):
        self.child.expect(pexpect.EOF, timeout=60)
        return self.child.wait()


def test_a_session_on_a_terminal(tmp_path):
    terminal = Terminal(tmp_path)
    terminal.type("2\\r\\d5\r", "   2↑↕5", "⟨ 0 1 ⟩")
    assert all(word in terminal.lines()[0] for word in ("Rasher", "thread", "GPU", ")help"))
    assert [terminal.screen.buffer[1][column].fg for column in (3, 4)] == ["red", "green"]
    terminal.type("space←{\r", "   space←{")
    terminal.type("Double⇐2⊸×}\r", "   Double⇐2⊸×}", "{double⇐}")
    terminal.type("spa\t", "   space")
    terminal.type(".d\t", "   space.Double")
    terminal.type(" \\0ParseF\t", "   space.Double •ParseFloat")
    terminal.type(' "4"\r', "8")
    terminal.type("•math.log1p\x7f\x7f\x7f\x7f\x7flogf\t", "   •math.LogFact")
    terminal.type(" 1\r", "0")
    terminal.type("\x1b[200~a←1\r\nF←{\n𝕩+a}\nF 2\x1b[201~\r", "1", "(function block)", "3")
    terminal.type('⊢•_while_ 1 •Out "busy"\r', "busy")
    terminal.child.sendintr()
    terminal.wait(lambda: any("Interrupted" in line for line in terminal.lines()))
    terminal.type("abandoned\x03", "   abandoned")
    terminal.type("a+100\r", "101")
    terminal.wait(terminal.is_raw)
    terminal.child.sendeof()
    assert terminal.exit_code() == 0

    again = Terminal(tmp_path)
    again.type("1\r", "1")
    again.type("\x1b[A", "   1")
    again.type("\x1b[A", "   a+100")
    again.child.send(b"\x15)exit\r")
    assert again.exit_code() == 0


def test_raw_mode_reads_keys_and_is_undone_at_exit(tmp_path):
    terminal = Terminal(tmp_path, "-e", "•term.RawMode 1 ⋄ •Show ⟨•term.CharN@⟩ ⋄ •Show •term.CharB@ ⋄ !0")
    terminal.wait(lambda: terminal.lines() == ["⟨ 0 ⟩"])
    terminal.child.send(b"q")
    terminal.wait(lambda: "'q'" in terminal.lines())
    assert terminal.exit_code() == 1
    assert not terminal.is_raw()
