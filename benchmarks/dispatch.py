"""Times BQN with automatic GPU dispatch, against the same with `--no-gpu`. See docs/gpu-bqn.md."""

import argparse
import subprocess
import sys

from benchmarks import report
from benchmarks.process import FOLDER, SHARED, Failure
from benchmarks.script import read_table, run_script, timed, timings

_SIDES = [[sys.executable, "-m", "rasher"], [sys.executable, "-m", "rasher", "--no-gpu"]]
_SLOWER = 1.1


def _loops(side: int, steps: int) -> list[dict[str, str]]:
    life = "{n←{𝕩+(»𝕩)+«𝕩}{𝕩+(»˘𝕩)+«˘𝕩}𝕩 ⋄ (3=n)∨𝕩∧4=n}"
    heat = "{0.25×(»𝕩)+(«𝕩)+(»˘𝕩)+«˘𝕩}"
    return [
        {"name": name, "setup": f"x←{side}‿{side} r.Range {bound}", "expression": f"+´⥊0.5<{step}⍟{steps} x"}
        for name, bound, step in [("Life loop", 2, life), ("heat loop", 0, heat)]
    ]


def _measure(row: dict[str, str], budget: float, timeout: float) -> list[float]:
    found = []
    for command in _SIDES:
        done = run_script(command, [row["setup"], timed(0, row["expression"], budget)], timeout)
        if done.failure or 0 not in timings(done):
            raise Failure(done.failure or "no time was printed")
        found.append(timings(done)[0])
    if found[0].checksum != found[1].checksum:
        raise Failure("the results differ")
    return [timing.seconds for timing in found]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.dispatch", description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the rows to run")
    parser.add_argument("--side", type=int, default=8192, help="of the loops' boards")
    parser.add_argument("--steps", type=int, default=500, help="of each loop")
    parser.add_argument("--budget", type=float, default=3, help="seconds for which a row is repeated")
    parser.add_argument("--timeout", type=float, default=600, help="seconds a process")
    options = parser.parse_args()
    subprocess.run([*_SIDES[0], "--version"], check=True)
    tables = [path for path in (SHARED / "workloads.tsv", FOLDER / "workloads.tsv") if path.exists()]
    rows = _loops(options.side, options.steps) + [row for path in tables for row in read_table(path)]
    print(f"{'':28}{'automatic':>9} {'off':>9} {'ratio':>7}")
    failures = 0
    for row in rows:
        if not options.names or any(name in row["name"] for name in options.names):
            try:
                pair = _measure(row, options.budget, options.timeout)
                text = report.times(pair) + "  SLOWER" * (pair[0] > _SLOWER * pair[1])
            except Failure as failure:
                failures, text = failures + 1, f"FAILED: {failure}"
            print(f"{row['name']:28}{text}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
