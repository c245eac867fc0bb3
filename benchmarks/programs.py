"""Times whole runs of public BQN programs and of the shared scripts, and checks what they print."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from benchmarks import report
from benchmarks.process import NAMES, SHARED, Command, Failure, Run, checked, run

# Below this time for CBQN, start-up rules a program's time, and its ratio says little.
LONG_SECONDS = 0.1


@dataclass
class Program:
    # The name of the clone under --checkouts, and its commit. Both are empty for one of the shared scripts.
    checkout: str
    commit: str
    directory: str
    arguments: list[str]
    digest: str

    @property
    def name(self) -> str:
        origin = f"{self.checkout}@{self.commit[:7]}" if self.checkout else self.directory
        return " ".join([origin, *self.arguments])


def _chosen_programs(filters: list[str], table: str) -> list[Program]:
    path = SHARED / f"{table}.jsonl"
    if not path.exists():
        sys.exit(f"The list of programs, {path}, is absent.")
    programs = [
        Program(
            entry.get("repo", "").rpartition("/")[2],
            entry.get("commit", ""),
            entry["cwd"],
            entry["argv"],
            entry["stdout_sha256"],
        )
        for entry in map(json.loads, filter(bytes.strip, path.read_bytes().splitlines()))
    ]
    return [program for program in programs if not filters or any(word in program.name for word in filters)]


def _copy_sources(program: Program, checkouts: Path | None, scratch: Path) -> Path:
    """Copy the files of the program's commit under `scratch`, and return the directory in which it runs."""
    if not program.checkout:
        return Path(shutil.copytree(SHARED / program.directory, scratch / program.directory))
    if checkouts is None:
        sys.exit("--checkouts must name the directory that holds the repositories.")
    clone, copy = checkouts / program.checkout, scratch / program.checkout
    # A shared clone costs no more than an archive, which would omit the files marked export-ignore.
    for arguments in (
        ["clone", "--quiet", "--shared", "--no-checkout", "--", str(clone), str(copy)],
        ["-C", str(copy), "checkout", "--quiet", "--detach", program.commit],
    ):
        process = subprocess.run(["git", *arguments], capture_output=True, text=True)
        if process.returncode:
            raise Failure(f"cannot check out {program.commit} from {clone}: {process.stderr.strip()}")
    if not (copy / program.directory).is_dir():
        raise Failure(f"commit {program.commit} of {clone} has no directory {program.directory}")
    return copy / program.directory


def _measure(program: Program, commands: list[Command], options: Namespace) -> list[Run]:
    """Each implementation's quickest run."""
    runs: list[list[Run]] = [[] for _ in commands]
    # Some programs write files, so they run in a copy.
    with tempfile.TemporaryDirectory() as scratch:
        directory = _copy_sources(program, options.checkouts, Path(scratch))
        for _ in range(options.rounds):
            for side, command in enumerate(commands):
                result = checked(run(command + program.arguments, options.timeout, directory), side)
                if hashlib.sha256(result.output).hexdigest() != program.digest:
                    raise Failure(f"{NAMES[side]} printed the wrong output")
                runs[side].append(result)
    return [min(side, key=lambda result: result.seconds) for side in runs]


def _shortened(name: str) -> str:
    return name if len(name) <= 56 else f"{name[:24]}…{name[-31:]}"


def main(commands: list[Command], options: Namespace) -> bool:
    programs = _chosen_programs(options.filters, options.table)
    if not programs:
        sys.exit("No program matches the filters.")
    print(f"{'':57}{report.times_heading(len(commands))} | {report.megabytes_heading(len(commands))} MB")
    pairs = {}
    failures = 0
    for program in programs:
        print(f"{_shortened(program.name):57}", end="", flush=True)
        try:
            best = _measure(program, commands, options)
        except Failure as failure:
            failures += 1
            print(f"FAILED: {failure}")
            continue
        pairs[program.name] = pair = [result.seconds for result in best]
        print(report.times(pair), report.megabytes([result.peak_bytes for result in best]), sep=" | ")
    print()
    if len(commands) > 1 and pairs:
        print(f"All: {report.summary(pairs)}")
        if long := {name: pair for name, pair in pairs.items() if pair[1] >= LONG_SECONDS}:
            print(f"Where CBQN takes {LONG_SECONDS} s or more: {report.summary(long)}")
        if excess := {name: pair[0] - 2 * pair[1] for name, pair in pairs.items() if name not in long}:
            worst = max(excess, key=excess.__getitem__)
            print(f"Elsewhere: at most twice CBQN's time {excess[worst] * 1e3:+.0f} ms ({_shortened(worst)})")
    print(f"{len(programs) - failures} of {len(programs)} programs printed the right output.")
    return not failures
