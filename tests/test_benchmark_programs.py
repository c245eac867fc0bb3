import hashlib
import json
import subprocess
from argparse import Namespace
from pathlib import Path

import pytest
from transcripts import RASHER


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks import programs

    monkeypatch.setattr(programs, "SHARED", tmp_path)
    return programs


def write_program(directory, text):
    """The entry for a program that prints `text`."""
    directory.mkdir(exist_ok=True)
    (directory / "main.bqn").write_text(f'•Out "{text}"', "utf-8")
    return {"argv": ["main.bqn"], "stdout_sha256": hashlib.sha256(f"{text}\n".encode()).hexdigest()}


def run_entries(programs, directory, table, entries):
    (directory / f"{table}.jsonl").write_text("\n".join(map(json.dumps, entries)))
    options = Namespace(filters=[], table=table, checkouts=directory, rounds=1, timeout=60)
    return programs.main([RASHER], options)


def test_each_entry_runs_at_its_own_commit(programs, tmp_path, capsys):
    def run_git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path / "clone", text=True)

    entries = []
    for text in "first", "second":
        entry = write_program(tmp_path / "clone", text)
        for arguments in ["init"], ["add", "."], ["commit", "-m", text]:
            run_git(*arguments)
        entries.append(
            entry | {"repo": "a/clone", "cwd": ".", "commit": run_git("rev-parse", "HEAD").strip()}
        )
    assert not run_entries(programs, tmp_path, "programs", [*entries, entries[0] | {"commit": "1" * 40}])
    output = capsys.readouterr().out
    assert "2 of 3 programs printed the right output" in output and "cannot check out 1111" in output


def test_scripts_need_no_repository(programs, tmp_path):
    entry = write_program(tmp_path / "scripts", "text") | {"cwd": "scripts"}
    assert run_entries(programs, tmp_path, "scripts", [entry])
