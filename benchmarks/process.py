"""Runs an implementation of BQN as a process, and measures it."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
SHARED = FOLDER.parent.parent / "shared"

# A command that runs BQN. A list of them has Rasher first, then CBQN if it is known.
Command = list[str]
NAMES = ("Rasher", "CBQN")


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    output: bytes
    # Empty if the process ended well.
    failure: str


class Failure(Exception):
    """One row of a report could not be measured."""


def checked(run: Run, side: int) -> Run:
    if run.failure:
        raise Failure(f"{NAMES[side]}: {run.failure}")
    return run


def _environment(cache: str) -> dict[str, str]:
    """The caller's environment, with an empty cache, and with paths that hold in any folder."""
    paths = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return os.environ | {"RASHER_CACHE_DIR": cache, "PYTHONPATH": os.pathsep.join(paths)}


def run(command: Command, timeout: float, folder: Path | None = None) -> Run:
    with (
        tempfile.TemporaryDirectory() as cache,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
    ):
        environment = _environment(cache)
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            timer.cancel()
            process.kill()
        output.seek(0)
        errors.seek(0)
        failure = ""
        if process.returncode:
            message = errors.readline().decode(errors="replace").strip()
            failure = f"exit status {process.returncode}: {message or 'no message'}"
            if seconds >= timeout:
                failure = f"not done after {timeout:g} s"
        return Run(
            seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), output.read(), failure
        )
