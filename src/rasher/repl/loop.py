"""Read, evaluate and print: the commands, and the source of lines."""

from __future__ import annotations

import os
import sys
import time

from rasher.runtime.errors import BQNError, Stop
from rasher.syntax.compiler import normalize_name
from rasher.system.contents import as_path, read_source
from rasher.system.context import Context
from rasher.system.evaluation import evaluate, report
from rasher.system.output import formatted
from rasher.system.standard_input import STANDARD_INPUT
from rasher.values import bridge
from rasher.values.cycles import collect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PROMPT = "   "

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}


def run_repl(context: Context, silent: bool) -> None:
    """Returns at the end of the input. Exiting raises SystemExit."""
    if not silent and os.isatty(0) and os.isatty(1):
        from rasher.repl.editor import Editor

        read: Callable[[], str | None] = Editor(context).read
    else:

        def read() -> str | None:
            print("" if silent else PROMPT, end="", flush=True)
            line = STANDARD_INPUT.line()
            if line is None and not silent:
                print()
            return line

    while True:
        try:
            line = read()
            if line is None:
                return
            run_line(line, context)
        except Stop as stop:
            sys.stdout.flush()
            print(report(stop), file=sys.stderr, flush=True)
            collect()


def _show(value: object) -> None:
    if value is not None:
        print(formatted(value))


def run_line(line: str, context: Context, show: Callable[[object], None] = _show) -> None:
    if line.lstrip().startswith(")"):
        word, _, argument = line.strip()[1:].partition(" ")
        _run_command(word, argument.strip(), context)
    elif not is_blank(line):
        show(evaluate(line, context))


def is_blank(text: str) -> bool:
    return all(line.strip(" \t⋄,")[:1] in ("", "#") for line in text.splitlines())


def _run_command(word: str, argument: str, context: Context) -> None:
    assert context.session is not None
    match word.split(":"):
        case ["exit" | "off"]:
            raise SystemExit(0)
        case ["help"]:
            from rasher.repl.manual import help_text

            print(help_text(argument))
        case ["vars"]:
            print(", ".join(context.session.names))
        case ["erase"] if (name := normalize_name(argument)) in context.session:
            context.session.set(name, None)
        case ["erase"]:
            raise BQNError(f'There is no variable named "{argument}"')
        case ["r"]:
            evaluate(argument, context)
        case ["ex"]:
            path = as_path(bridge.make_string(argument))
            folder = os.path.dirname(os.path.realpath(path))
            script = Context(folder, os.path.basename(argument), context.args, session=context.session)
            _show(evaluate(read_source(path), script))
        case ["escaped"]:
            import re

            text = argument.removeprefix('"').removesuffix('"')
            run_line(re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text), context)
        case ["clearImportCache"]:
            context.dialect.imports.clear()
        case ["t" | "time"]:
            start = time.perf_counter()
            evaluate(argument, context)
            print(_duration(time.perf_counter() - start))
        case ["t" | "time", count] if count.isdecimal():
            seconds = evaluate(f"{count} {{𝕊: {argument}\n}}•_timed @", context)
            assert isinstance(seconds, float)
            print(_duration(seconds))
        case _:
            raise BQNError(f"Unknown command ){word}; see )help")


def _duration(seconds: float) -> str:
    for unit, size in ("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3):
        if seconds < 999.5 * size:
            return f"{seconds / size:.4g}{unit}"
    return f"{seconds:.5g}s"
