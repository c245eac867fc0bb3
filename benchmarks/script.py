"""Writes BQN scripts that time expressions, runs them, and reads what they print."""

import csv
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.process import FOLDER, NAMES, Command, Failure, Run, checked, run


@dataclass
class Timing:
    seconds: float
    checksum: str


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))


def timed(label: int, expression: str, budget: float) -> str:
    """A statement that times an expression for about `budget` seconds, and reports under `label`."""
    return f'BenchReport ⟨"{label}", {budget:f}, {{𝕊: benchResult↩({expression})}}⟩'


def run_script(command: Command, statements: list[str], timeout: float) -> Run:
    """Run statements after the prelude, in a block so that they may define any name."""
    source = (FOLDER / "prelude.bqn").read_text("utf-8") + "\n".join(["{𝕊:", *statements, "}@"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "timed.bqn")
        path.write_text(source, "utf-8")
        return run([*command, str(path)], timeout)


def timings(finished: Run) -> dict[int, Timing]:
    """What a script's timed statements reported, by label."""
    found = {}
    for line in finished.output.decode(errors="replace").splitlines():
        match line.split():
            case ["timed", label, seconds, checksum]:
                found[int(label)] = Timing(float(seconds.replace("¯", "-")), checksum)
    return found


def read_timing(process: Run, side: int) -> Timing:
    """The timing labelled 0 that the implementation numbered `side` reported. Raises Failure without one."""
    timing = timings(checked(process, side)).get(0)
    if timing is None:
        raise Failure(f"{NAMES[side]} printed no time")
    return timing
