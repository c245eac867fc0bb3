import os
import subprocess
import sys
from pathlib import Path

import pytest

CBQN = os.environ.get("CBQN", "")
pytestmark = pytest.mark.skipif(not CBQN, reason="the CBQN variable is not set")


def benchmark(*arguments, rasher=CBQN):
    command = [sys.executable, "-m", "benchmarks", *arguments, "--rounds", "1", "--rasher", str(rasher)]
    root = Path(__file__).parent.parent
    return subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8")


def impostor(folder, script):
    path = folder / "impostor"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_workload_is_summarised():
    done = benchmark("cross product")
    assert done.returncode == 0
    assert "of  1, worst" in done.stdout


def test_growth_is_reported():
    done = benchmark("growth", "push text", "--steps", "100")
    assert "push text" in done.stdout and "of 2 rows failed" in done.stdout


def test_sweep_covers_the_chosen_cells():
    done = benchmark("sweep", "⌽x", "--exact", "--types", "bit", "c16", "--sizes", "1e3")
    assert done.returncode == 0
    assert "of 6 cells are below" in done.stdout


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo timed 0 1 7", "the results differ"),
        ("echo Broken >&2; exit 3", "Rasher: exit status 3: Broken"),
    ],
)
def test_failing_rows_are_reported_and_the_rest_go_on(tmp_path, script, message):
    done = benchmark("cross product", "parse digits", rasher=impostor(tmp_path, script))
    assert done.returncode == 1
    assert done.stdout.count(f"FAILED: {message}") == 2


def test_timeout(tmp_path):
    cell = "⌽x", "--exact", "--types", "i8", "--shapes", "list", "--sizes", "10"
    done = benchmark("sweep", *cell, "--timeout", "0.2", rasher=impostor(tmp_path, "exec sleep 60"))
    assert "not done after 0.2 s" in done.stdout
