"""Runs `fast_paths.py` for each instruction set, on one thread and on several."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rasher.runtime.table import instruction_sets

SETTINGS = [(name, threads) for name in instruction_sets() for threads in (1, 3)]


@pytest.mark.parametrize(("instruction_set", "threads"), SETTINGS)
def test_fast_paths_agree_with_general_ones(instruction_set, threads):
    seed = SETTINGS.index((instruction_set, threads))
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("fast_paths.py"), str(seed)],
        env={
            **os.environ,
            "RASHER_ISA": instruction_set,
            "RASHER_THREADS": str(threads),
            "RASHER_JIT": "off",
        },
        capture_output=True,
        encoding="utf-8",
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert int(finished.stdout.split()[0]) > 10000
