"""Times the rows of the workload tables, by class."""

import sys
from argparse import Namespace
from dataclasses import dataclass

from benchmarks import chart, report
from benchmarks.process import FOLDER, NAMES, SHARED, Command, Failure, checked, run
from benchmarks.script import read_table, read_timing, run_script, timed

# Seconds for which each process repeats an expression: long enough for a JIT to start and noise to pass.
BUDGET = 0.3
START_UP_ROUNDS = 20


@dataclass
class Measured:
    """The best figures of all rounds, for each implementation."""

    in_process: list[float]
    whole_process: list[float]
    peak_bytes: list[int]


def _chosen_rows(options: Namespace) -> list[dict[str, str]]:
    folders = {"shared": SHARED, "own": FOLDER}
    paths = [folder / "workloads.tsv" for table, folder in folders.items() if options.table in (None, table)]
    rows = [row for path in paths if path.exists() for row in read_table(path)]
    classes = list(dict.fromkeys(row["class"] for row in rows))

    def matches(row: dict[str, str], word: str) -> bool:
        return word == row["class"] if word in classes else word in row["name"]

    rows = [row for row in rows if not options.filters or any(matches(row, word) for word in options.filters)]
    return sorted(rows, key=lambda row: classes.index(row["class"]))


def _measure(row: dict[str, str], commands: list[Command], options: Namespace) -> Measured:
    # The number of repeats depends on the speed, so the whole process is timed apart, with no repeats.
    repeated = [row["setup"], timed(0, row["expression"], BUDGET)]
    once = [row["setup"], f"benchResult↩({row['expression']})"]
    inside: list[list[float]] = [[] for _ in commands]
    whole: list[list[tuple[float, int]]] = [[] for _ in commands]
    checksums = set()
    for _ in range(options.rounds):
        for side, command in enumerate(commands):
            timing = read_timing(run_script(command, repeated, options.timeout), side)
            inside[side].append(timing.seconds)
            checksums.add(timing.checksum)
            if len(checksums) > 1:
                raise Failure("the results differ")
            process = checked(run_script(command, once, options.timeout), side)
            whole[side].append((process.seconds, process.peak_bytes))
    return Measured(
        [min(side) for side in inside],
        [min(seconds for seconds, _ in side) for side in whole],
        [min(peak for _, peak in side) for side in whole],
    )


def _start_up(commands: list[Command], timeout: float) -> str:
    starts = {f"{name} -p 1": [*command, "-p", "1"] for name, command in zip(NAMES, commands, strict=False)}
    starts["python -c pass"] = [sys.executable, "-c", "pass"]
    rounds = [[run(command, timeout) for command in starts.values()] for _ in range(START_UP_ROUNDS)]
    best = [min(runs, key=lambda one: one.seconds) for runs in zip(*rounds, strict=True)]
    figures = [one.failure or report.duration(one.seconds).strip() for one in best]
    return "; ".join(f"{name}: {figure}" for name, figure in zip(starts, figures, strict=True))


def main(commands: list[Command], options: Namespace) -> bool:
    rows = _chosen_rows(options)
    if not rows:
        sys.exit("No workload matches the filters.")
    times, memory = report.times_heading(len(commands)), report.megabytes_heading(len(commands))
    print(f"{'':36}{'in process':>{len(times)}} | {'whole process':>{len(times)}} | {'MB':>{len(memory)}}")
    print(f"{'':36}{times} | {times} | {memory}")
    classes: dict[str, dict[str, Measured]] = {}
    failures = 0
    for row in rows:
        print(f"{row['class']:8}{row['name']:28}", end="", flush=True)
        try:
            result = _measure(row, commands, options)
        except Failure as failure:
            failures += 1
            print(f"FAILED: {failure}")
            continue
        classes.setdefault(row["class"], {})[row["name"]] = result
        columns = report.times(result.in_process), report.times(result.whole_process)
        print(*columns, report.megabytes(result.peak_bytes), sep=" | ")
    print()
    for name, results in classes.items() if len(commands) > 1 else ():
        print(f"{name:8}in process    {report.summary({row: it.in_process for row, it in results.items()})}")
        print(f"{'':8}whole process {report.summary({row: it.whole_process for row, it in results.items()})}")
    if options.chart and len(commands) > 1:
        pairs = {name: {row: it.in_process for row, it in rows.items()} for name, rows in classes.items()}
        chart.draw(pairs, options.chart)
    print(f"Start-up: {_start_up(commands, options.timeout)}")
    if failures:
        print(f"{failures} of {len(rows)} rows failed, and are left out of the means.")
    return not failures
