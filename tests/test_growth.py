"""A step that changes part of a value must not copy all of it. Copies are counted in bytes allocated."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

with (Path(__file__).parents[1] / "benchmarks" / "growth.tsv").open(encoding="utf-8") as table:
    PROGRAMS = {
        row["name"]: row["program"] for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
    }

# At this size even a list of bits takes a block that is counted, and one copy a step is over 8 KB a step.
STEP_COUNT = 100_000
MAX_BYTES_PER_STEP = 400

MEASURE = """if 1:
    import json, sys
    from rasher.runtime import memory
    from rasher.system.evaluation import evaluate
    for program in json.load(sys.stdin):
        before = memory.get_allocated_bytes()
        evaluate(program)
        print(memory.get_allocated_bytes() - before)
"""


def measure_bytes_per_step(jit):
    sources = [f"{{n←𝕩⋄{program}}}{STEP_COUNT}" for program in PROGRAMS.values()]
    output = subprocess.check_output(
        [sys.executable, "-c", MEASURE],
        input=json.dumps(sources),
        env=os.environ | {"RASHER_JIT": jit},
        text=True,
        timeout=900,
    )
    return {name: int(line) / STEP_COUNT for name, line in zip(PROGRAMS, output.split(), strict=True)}


@pytest.mark.parametrize("jit", ["off", "force"])
def test_bytes_copied_are_linear_in_the_steps(jit):
    costs = measure_bytes_per_step(jit)
    assert {name: cost for name, cost in costs.items() if cost > MAX_BYTES_PER_STEP} == {}
    assert len(costs) >= 40 and costs["push"] > 0
