"""Runs the examples in the README and the docs, and follows their links."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from transcripts import RASHER, command

from rasher import gpu

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: page.read_text("utf-8") for name, page in PAGES.items()}


def examples(pattern):
    found = [
        (name, match) for name, text in TEXTS.items() for match in re.findall(pattern, text, re.S | re.M)
    ]
    assert found
    return pytest.mark.parametrize(("name", "example"), found, ids=[name for name, _ in found])


@examples(r"^```bqn\n(.*?)^```")
def test_bqn(name, example):
    """A comment that begins as a value does is what its line displays."""
    if "•gpu" in example and not (gpu.has_backend("webgpu") or os.environ.get("CI")):
        pytest.skip("no WebGPU adapter")
    shown = r"^(.*?) +# ([\d¯⟨\"'].*)$"
    source = re.sub(shown, r"•Show \1", example, flags=re.M)
    done = command("-e", source, env={"RASHER_GPU_BACKEND": "webgpu"} if "•gpu" in example else {})
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [value for _, value in re.findall(shown, example, re.M)]


@examples(r"^```python\n(.*?)^```")
def test_python(name, example):
    printed = subprocess.check_output([sys.executable, "-c", example], encoding="utf-8")
    assert printed.splitlines() == re.findall(r"^print\(.*# (.*)$", example, re.M)


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if ">>> " in text])
def test_python_sessions(name):
    pytest.importorskip("dask.array")
    results = doctest.testfile(str(PAGES[name]), module_relative=False, encoding="utf-8")
    assert results.attempted and not results.failed


@examples(r"`rasher ([^`]*)` prints ([^ ,]*?)[.,]? ")
def test_commands(name, example):
    arguments, printed = example
    assert command(*shlex.split(arguments), cwd=ROOT).stdout == printed + "\n"


# The only shell commands that are not run, each with the reason.
NOT_RUN = {
    r"\bpip install\b|-m venv\b": "installs",
    r"\bpytest\b": "runs these tests",
    r"\bCBQN=": "needs CBQN",
    r"# Needs ": "needs a GPU or a checkout",
    r"# Takes ": "takes minutes",
}
SHELL_COMMANDS = [
    one.replace(".venv/bin/", "")
    for text in TEXTS.values()
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M)
    for one in re.split(r"\n| && ", block.strip())
]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and guard pages")
@pytest.mark.parametrize("line", SHELL_COMMANDS)
def test_shell(line, tmp_path):
    """A comment that begins with `Prints` gives the output."""
    for pattern, reason in NOT_RUN.items():
        if re.search(pattern, line):
            pytest.skip(reason)
    for name, words in ("python", [sys.executable]), ("rasher", RASHER):
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (tmp_path / name).chmod(0o700)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "JUPYTER_DATA_DIR": str(tmp_path)}
    done = subprocess.run(
        line, shell=True, cwd=ROOT, env=os.environ | variables, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for printed in re.findall(r"# Prints (.*)", line):
        assert done.stdout.strip() == printed


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXTS[name]):
        target = PAGES[name].parent / (path or name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-").lower() for it in headings]
