"""From source text to its value: compile, look up the constants, and run."""

from __future__ import annotations

import os

from rasher.jit.setting import set_jit
from rasher.runtime import safepoint
from rasher.runtime.errors import BQNError, Source, Stop
from rasher.syntax.bytecode import Program, SourceError
from rasher.syntax.compiler import compile_source, normalize_name
from rasher.system import registry
from rasher.system.context import STANDARD, Context, Dialect
from rasher.values import bridge
from rasher.values.array import Character
from rasher.vm.loader import Session, run_program

set_jit(os.environ.get("RASHER_JIT", ""))


def interactive_context(name: str, session: Session | None = None) -> Context:
    """For code that is in no file: paths start from the working directory, and there are no arguments."""
    try:
        folder = os.getcwd()
    except OSError as failure:
        raise BQNError(f"Cannot find the working directory: {failure.strerror}") from None
    return Context(folder, name, bridge.make_list([]), session=session)


def evaluate(text: str, context: Context | None = None) -> object:
    """The value of a program, or None if it gives Nothing. Raises BQNError or Interrupted."""
    context = context or interactive_context("(source)")
    return run_source(Source(context.name or "(•BQN)", text), context)


def run_file(path: str, args: object, dialect: Dialect = STANDARD) -> object:
    from rasher.system.contents import from_system, read_source

    source = Source(from_system(path), read_source(path))
    folder, name = os.path.split(os.path.realpath(path))
    return run_source(source, Context(folder, from_system(name), args, dialect))


def report(stop: Stop) -> str:
    """An error as the user should see it."""
    explain(stop)
    return stop.report()


def explain(stop: Stop) -> None:
    """Make the value given to `!` the message, if it is not a string."""
    if isinstance(stop, BQNError) and stop.value is not None and not stop.message:
        from rasher.system.display import display

        try:
            text = display(stop.value)
        except BQNError:
            text = "(a value too large to display)"
        stop.message = f"\n{text}" if "\n" in text else text


def run_source(source: Source, context: Context) -> object:
    # The session is left out, since blocks keep their source, and it would keep them.
    source.context = Context(context.path, context.name, context.args, context.dialect)
    try:
        safepoint.check()
        program = _compile(source, context)
        constants = [_constant(constant, program, source, context) for constant in program.constants]
        return run_program(program, constants, source, context.session)
    except (MemoryError, RecursionError) as failure:
        raise bridge.exhausted(failure) from None


def glyph_roles(dialect: Dialect) -> dict[str, int] | None:
    primitives = dialect.primitives
    return None if primitives is None else {glyph: bridge.type_of(f) - 2 for glyph, f in primitives.items()}


def _compile(source: Source, context: Context) -> Program:
    variables = () if context.session is None else context.session
    try:
        return compile_source(source.text, variables, context.redefine, glyph_roles(context.dialect))
    except SourceError as failure:
        error = BQNError(failure.message)
        error.passed(source, failure.start, failure.end)
        raise error from None


def _constant(constant: object, program: Program, source: Source, context: Context) -> object:
    match constant:
        case str():
            return bridge.make_string(constant)
        case ("character", int(code)):
            return Character(code)
        case ("primitive", str(glyph)):
            primitives = context.dialect.primitives
            return bridge.primitive_value(glyph) if primitives is None else primitives[glyph]
        case ("system", str(name)):
            return _system_value(name, program, source, context)
    return constant


def _system_value(name: str, program: Program, source: Source, context: Context) -> object:
    try:
        value = registry.system_value(name, context)
    except BQNError as error:
        error.passed(source, *_first_use(name, program, source))
        raise
    if value is not None:
        return value
    start, end = _first_use(name, program, source)
    nearest = registry.nearest_name(name, context)
    hint = f"; did you mean •{nearest}?" if nearest else ""
    unknown = BQNError(f"Unknown system value {source.text[start:end]}{hint}")
    unknown.passed(source, start, end)
    raise unknown


def _first_use(name: str, program: Program, source: Source) -> tuple[int, int]:
    spans = zip(program.starts, program.ends, strict=True)
    uses = ((start, end) for start, end in spans if normalize_name(source.text[start:end]) == f"•{name}")
    return min(uses, default=(0, 0))
