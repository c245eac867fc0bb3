"""`•SH`, which runs a program with a list of arguments, and never a shell."""

from __future__ import annotations

from rasher.runtime import safepoint
from rasher.runtime.errors import Refusal
from rasher.system.arguments import as_fields, as_flag, as_list, as_text
from rasher.system.clock import PATIENCE
from rasher.system.contents import FileAccess, as_path, read_to_end
from rasher.system.mapped_files import finish_mapped_reads
from rasher.system.output import flush_output
from rasher.system.text import as_bytes, byte_list, decode, encode
from rasher.values import bridge
from rasher.values.array import Array

# Many programs name •SH and never call it, so what it needs is imported then.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import subprocess
    from typing import IO, Any


def _feed(pipe: IO[bytes], given: bytes) -> None:
    try:
        with pipe:
            pipe.write(given)
    except BrokenPipeError:
        pass


def _collect(pipe: IO[bytes]) -> bytes:
    with pipe:
        return read_to_end(pipe, lambda: None)


def _finish(process: subprocess.Popen[bytes], given: bytes) -> list[bytes]:
    """Wait for a process's output, and end it if the wait is stopped or the output is too large."""
    from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait

    assert process.stdin and process.stdout and process.stderr
    pool = ThreadPoolExecutor(4)
    try:
        try:
            outputs = [pool.submit(_collect, pipe) for pipe in (process.stdout, process.stderr)]
            jobs: list[Future[Any]] = [pool.submit(_feed, process.stdin, given), pool.submit(process.wait)]
        except RuntimeError:
            raise Refusal("the system cannot start the threads that serve the program's pipes") from None
        finally:
            pool.shutdown(wait=False)
        jobs += outputs
        while jobs:
            done, left = wait(jobs, PATIENCE, FIRST_EXCEPTION)
            for job in done:
                job.result()
            jobs = list(left)
            safepoint.check()
    except BaseException:
        process.kill()
        raise
    return [output.result() for output in outputs]


def _deshape(value: object) -> object:
    """The elements of an array as a list. Any other value is unchanged."""
    return bridge.make_array([bridge.size_of(value)], value) if isinstance(value, Array) else value


def _list_words(x: object) -> list[object]:
    return as_list(_deshape(x) if isinstance(x, Array) and not bridge.shape_of(x) else x)


def _run(w: object, x: object) -> object:
    import subprocess

    command = [as_path(word, "each word of the command") for word in _list_words(x)]
    if not command:
        raise Refusal("𝕩 must name a program")
    options = {} if w is None else as_fields(w, "𝕨")
    raw, given = as_flag(options.get("raw", 0.0), "raw"), b""
    if "stdin" in options:
        stdin = _deshape(options["stdin"])
        given = as_bytes(stdin) if raw else encode(as_text(stdin, "stdin"))
    flush_output()
    finish_mapped_reads()
    with FileAccess("run", command[0]):
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
    outputs = [
        byte_list(data) if raw else bridge.make_string(decode(data, f"•SH: the output of {command[0]}"))
        for data in _finish(process, given)
    ]
    # As a shell reports it, death by a signal is 128 more than the signal's number.
    code = process.returncode
    return bridge.make_list([code if code >= 0 else 128 - code, *outputs])


SH = bridge.Builtin("•SH", _run)
