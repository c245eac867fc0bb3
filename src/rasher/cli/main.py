"""`rasher [options] [file.bqn [arguments]]`. Options take effect in order, as in CBQN."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys

import rasher
from rasher.runtime import memory, safepoint, threads
from rasher.runtime.errors import BQNError, Interrupted, Stop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_HELP = """\
Usage: rasher [options] [file.bqn [arguments]]
Options:
  -f file          run a file, with all further arguments as •args
  -e code          run the code
  -p code          run the code and display its result
  -o code          run the code and print its result, which must be a string
  -M megabytes     limit the memory that arrays may take
  -t count         use this many threads (default: RASHER_THREADS, else every usable core)
  -r               start the REPL after all other arguments; the default if there are none
  -s               start a silent REPL
  --self-host DIR  build and test the official compiler from a checkout of mlochbaum/BQN
  --profile        list the time by source line, and what ran fused, compiled or on a GPU
  --no-gpu         never use a GPU, as with RASHER_GPU=off
  --help           show this text
  --version        show the version, the thread count and the GPU
A file named - is read from standard input."""

# The codes by which shells report death from SIGINT and SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141

# The safepoints guard the C stack, so Python's own limit only has to bound its frames on the heap.
_PYTHON_FRAMES = 500_000


class _UsageError(Exception):
    pass


def main() -> NoReturn:
    # Python gives None for a stream that was closed.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogatepass", write_through=True)
    sys.setrecursionlimit(_PYTHON_FRAMES)
    # Python's collector would find nothing among the objects that imports make.
    gc.disable()
    try:
        # A REPL's variables are worth waiting for.
        code = safepoint.on_deep_stack(
            lambda: _exit_code(sys.argv[1:]), lambda: "rasher.repl.loop" not in sys.modules
        )
    except Interrupted as stop:
        sys.stdout.flush()
        code = _fail(stop.report(), _INTERRUPTED)
    assert isinstance(code, int)
    # Tearing down the interpreter would free every value one by one.
    atexit._run_exitfuncs()
    os._exit(code)


def _exit_code(arguments: list[str]) -> int:
    try:
        try:
            _run(arguments)
        finally:
            sys.stdout.flush()
    except SystemExit as request:
        return _fail(request.code) if isinstance(request.code, str) else request.code or 0
    except _UsageError as error:
        return _fail(f"rasher: {error}")
    except Stop as stop:
        from rasher.system.evaluation import report

        return _fail(report(stop), _INTERRUPTED if isinstance(stop, Interrupted) else 1)
    except BrokenPipeError:
        return _PIPE_CLOSED
    except OSError as error:
        # Everything else that the system can refuse has become a BQN error.
        return _fail(f"rasher: cannot write to standard output: {error.strerror or error}")
    except MemoryError:
        return _fail("Error: Out of memory")
    except Exception as error:
        return _fail(f"rasher: internal error, which is a fault in Rasher: {error!r}")
    return 0


def _fail(message: str, code: int = 1) -> int:
    print(message, file=sys.stderr, flush=True)
    return code


def _parse(arguments: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """The options with their values, and then the file with its arguments."""
    options = []
    while arguments and arguments[0].startswith("-") and arguments[0] != "-":
        word, *arguments = arguments
        group = [word] if word.startswith("--") else [f"-{letter}" for letter in word[1:]]
        for count, option in enumerate(group, 1):
            if option in ("-r", "-s", "--no-gpu", "--profile", "--help", "--version"):
                options.append((option, ""))
            elif option not in ("-f", "-e", "-p", "-o", "-M", "-t", "--self-host"):
                raise _UsageError(f"unknown option {option}; see rasher --help")
            elif count < len(group) or not arguments:
                raise _UsageError(f"{option} must be followed by an argument")
            elif option == "-f":
                return options, arguments
            else:
                options.append((option, arguments.pop(0)))
    return options, arguments


def _count(option: str, text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise _UsageError(f"{option} needs a positive whole number, not {text!r}")
    return min(int(text), 1 << 40)


def _run(arguments: list[str]) -> None:
    options, script = _parse(arguments)
    given = dict(options)
    if "--help" in given:
        print(_HELP)
        return
    threads.set_threads(_count("-t", given["-t"]) if "-t" in given else threads.default_threads())
    if "--no-gpu" in given or "--version" in given:
        from rasher.offload import settings

        if "--no-gpu" in given:
            settings.turn_off()
        if "--version" in given:
            print(f"Rasher {rasher.__version__}\nthreads: {threads.threads()}\ngpu: {settings.description()}")
            return
    if "--profile" in given:
        from rasher.cli.profile import profiled

        with profiled():
            _run_code(options, script)
    else:
        _run_code(options, script)


def _run_code(options: list[tuple[str, str]], script: list[str]) -> None:
    from rasher.system.contents import from_system
    from rasher.system.evaluation import evaluate, interactive_context
    from rasher.vm.loader import Session

    gc.freeze()
    gc.enable()
    session, given = Session(), dict(options)
    for option, value in options:
        if option == "-M":
            memory.set_limit(_count(option, value) << 20)
        elif option == "--self-host":
            from rasher.cli.selfhost import check_self_hosting

            check_self_hosting(value)
        elif option in ("-e", "-p", "-o"):
            result = evaluate(from_system(value), interactive_context(f"({option})", session))
            if option != "-e" and result is not None:
                print(_printed(result, option == "-o"))
    if script:
        _run_script(script[0], script[1:])
    if "-r" in given or "-s" in given or not (script or given.keys() - {"-M", "-t", "--no-gpu", "--profile"}):
        from rasher.repl.loop import run_repl

        run_repl(interactive_context("(REPL)", session), "-s" in given)


def _printed(value: object, raw: bool) -> str:
    from rasher.system.output import formatted
    from rasher.values.bridge import text_of

    text = text_of(value) if raw else formatted(value)
    if text is None:
        raise BQNError("-o: the result must be a string")
    return text


def _run_script(path: str, arguments: list[str]) -> None:
    from rasher.system.arguments import strings
    from rasher.system.contents import from_system, source_text
    from rasher.system.evaluation import evaluate, interactive_context, run_file

    args = strings([from_system(argument) for argument in arguments])
    if path != "-":
        run_file(path, args)
        return
    from rasher.system.standard_input import STANDARD_INPUT

    context = interactive_context("(-)")
    context.args = args
    evaluate(source_text(STANDARD_INPUT.rest(), "Standard input"), context)
