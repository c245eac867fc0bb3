"""Times programs that change a value in n steps, at n and at 10n, and compares the growth with CBQN's."""

import sys
from argparse import Namespace

from benchmarks import report
from benchmarks.process import FOLDER, NAMES, Command, Failure
from benchmarks.script import read_table, read_timing, run_script, timed

SCALE = 10
BUDGET_SECONDS = 0.1
# A linear program's time grows by SCALE and a quadratic one's by its square. Caches and noise move
# either, so a row fails only if it exceeds both linear growth and CBQN's by this factor.
TOLERANCE = 2.5


def _time_program(program: str, step_count: int, commands: list[Command], options: Namespace) -> list[float]:
    """Each implementation's least time. CBQN's is left out if it fails, as it may by a timeout."""
    statement = timed(0, f"{{n←𝕩⋄{program}}}{step_count}", BUDGET_SECONDS)
    seconds: list[list[float]] = [[] for _ in commands]
    checksums = set()
    for _ in range(options.rounds):
        for side, command in enumerate(commands[: len(seconds)]):
            process = run_script(command, [statement], options.timeout)
            if side and process.failure:
                seconds.pop()
                break
            timing = read_timing(process, side)
            seconds[side].append(timing.seconds)
            checksums.add(timing.checksum)
    if len(checksums) > 1:
        raise Failure("the results differ")
    return [min(side) for side in seconds]


def main(commands: list[Command], options: Namespace) -> bool:
    rows = read_table(FOLDER / "growth.tsv")
    rows = [
        row for row in rows if not options.filters or any(word in row["name"] for word in options.filters)
    ]
    if not rows:
        sys.exit("No row matches the filters.")
    names = "".join(f"{name:>7}" for name in NAMES[: len(commands)])
    print(f"{'':36}{'growth':>14} | time at n={SCALE * options.steps}")
    print(f"{'':36}{names:14} | {report.times_heading(len(commands))}")
    failure_count = 0
    for row in rows:
        print(f"{row['name']:36}", end="", flush=True)
        try:
            small = _time_program(row["program"], options.steps, commands, options)
            large = _time_program(row["program"], SCALE * options.steps, commands, options)
        except Failure as failure:
            failure_count += 1
            print(f"FAILED: {failure}")
            continue
        growths = [after / before for before, after in zip(small, large, strict=False)]
        grows_faster = growths[0] > TOLERANCE * max([SCALE, *growths[1:]])
        failure_count += grows_faster
        columns = "".join(f"{growth:7.1f}" for growth in growths)
        print(f"{columns:14} | {report.times(large)}{'  FAILED: it grows faster' * grows_faster}")
    print(f"\n{failure_count} of {len(rows)} rows failed.")
    return not failure_count
