"""Printing and formatting. Numbers and lists of them are done here, and all else in `display`."""

import sys
from collections.abc import Callable

from cython import NULL, cast, ccall, cfunc

from rasher.runtime.errors import BQNError, Refusal
from rasher.system.literals import is_numeric_list
from rasher.values.array import Array
from rasher.values.bridge import make_string, text_of
from rasher.values.function import Primitive, named
from rasher.values.numbers import joined_numbers, number_string


@cfunc
def _format(x: object) -> object:
    if type(x) is float:
        return number_string(cast(float, x))
    if is_numeric_list(x):
        return joined_numbers(cast(Array, x), "⟨ ", " ", " ⟩")
    from rasher.system.display import display

    return make_string(display(x))


@ccall
def formatted(x: object) -> str:
    return cast(str, text_of(_format(x)))


@cfunc
def _unwritten(failure: OSError) -> Exception:
    """A closed pipe is not for `⎊` to catch."""
    if isinstance(failure, BrokenPipeError):
        return failure
    return BQNError(f"Cannot write to standard output: {failure.strerror}")


def writing(action: Callable[..., object], *arguments: object) -> None:
    """Call what writes to standard output."""
    try:
        action(*arguments)
    except OSError as failure:
        raise _unwritten(failure) from None


def flush_output() -> None:
    writing(sys.stdout.flush)


@cfunc
def _print(text: str) -> int:
    try:
        sys.stdout.write(text + "\n")
    except OSError as failure:
        raise _unwritten(failure) from None
    return 0


@cfunc
def _out(x: object) -> object:
    text = text_of(x)
    if text is None:
        raise Refusal("𝕩 must be a string")
    _print(text)
    return x


@cfunc
def _show(x: object) -> object:
    _print(formatted(x))
    return x


OUT = named("•Out", Primitive(), _out, NULL)
SHOW = named("•Show", Primitive(), _show, NULL)
FMT = named("•Fmt", Primitive(), _format, NULL)
