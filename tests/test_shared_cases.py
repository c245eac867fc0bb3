import os
import subprocess
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "shared" / "cases"
SETTINGS = {
    "one thread": {"RASHER_THREADS": "1"},
    "two threads": {"RASHER_THREADS": "2"},
    "unfused": {"RASHER_FUSE": "off", "RASHER_JIT": "off"},
    "forced": {"RASHER_FUSE": "force", "RASHER_JIT": "force"},
}
# Compiling every case would take minutes.
FORCED_STEPS = {"small": 7, "large": 5}


@pytest.mark.skipif(not CASES.exists(), reason="../shared/cases is absent")
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", ["official", "reported", "small", "large"])
def test_shared_cases(name, setting):
    step = FORCED_STEPS.get(name, 1) if setting == "forced" else 1
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("shared_cases.py"), CASES / f"{name}.jsonl", str(step)],
        env=os.environ | SETTINGS[setting] | {"PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    *failures, count = done.stdout.splitlines()
    assert failures == []
    assert int(count) > 0
