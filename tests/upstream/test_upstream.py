"""Checks against checkouts of other projects. `CBQN` is the path of a CBQN built in its checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CBQN = Path(os.environ.get("CBQN", "absent"))
CHECKOUT = Path(os.environ.get("BQN_CHECKOUT", "absent"))
HERE = Path(__file__).parent

needs_cbqn = pytest.mark.skipif(not (CBQN.parent / "test/cases").is_dir(), reason="CBQN names no CBQN")
needs_bqn = pytest.mark.skipif(not CHECKOUT.is_dir(), reason="BQN_CHECKOUT names no copy of mlochbaum/BQN")


def output_of(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@needs_cbqn
def test_the_cases_of_cbqn():
    assert "passed" in output_of(HERE / "cbqn_cases.py", CBQN.parent)


@needs_cbqn
@needs_bqn
def test_the_manual_displays_as_in_cbqn():
    assert " 0 differ" in output_of(HERE / "manual_examples.py", CBQN, CHECKOUT)


@needs_bqn
def test_the_official_test_driver():
    assert output_of("-m", "rasher", CHECKOUT / "test/this.bqn").endswith("All passed!\n")


@needs_bqn
def test_self_hosting():
    assert "cases passed" in output_of("-m", "rasher", "--self-host", CHECKOUT)
