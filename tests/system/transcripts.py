"""What the tests of system values share."""

import os
import subprocess
import sys

import pytest

from rasher.runtime.errors import BQNError
from rasher.system.context import Context
from rasher.system.display import display
from rasher.system.evaluation import evaluate
from rasher.values import bridge

RASHER = [sys.executable, "-m", "rasher"]


def run(code, folder="."):
    return evaluate(code, Context(os.path.abspath(folder), "test.bqn", bridge.make_list([])))


def text(code, folder="."):
    return bridge.text_of(run(code, folder))


def check(line, folder=".", prelude=""):
    """A line is `code → value`, or `code → ! part of the error`."""
    code, expected = line.split(" → ")
    if expected.startswith("!"):
        with pytest.raises(BQNError) as caught:
            run(prelude + code, folder)
        assert expected[1:].strip() in caught.value.message
    else:
        result = run(prelude + code, folder)
        assert bridge.match(result, run(expected, folder)), f"{code} gives\n{display(result)}"


def each_line(transcript):
    lines = [line.strip() for line in transcript.strip().splitlines() if line.strip()]
    return pytest.mark.parametrize("line", lines)


def command(*arguments, given="", env=(), **options):
    return subprocess.run(
        [*RASHER, *map(str, arguments)],
        input=given,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        env=os.environ | dict(env),
        **options,
    )
