"""`•term`."""

from __future__ import annotations

import atexit
import sys

from rasher.runtime import host
from rasher.system.arguments import as_flag, monadic, namespace
from rasher.system.output import flush_output, writing
from rasher.system.standard_input import STANDARD_INPUT
from rasher.system.text import as_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO


def _flush(x: object) -> object:
    flush_output()
    sys.stderr.flush()
    return x


def _write_raw(stream: TextIO, data: bytes) -> None:
    """Python code may have put a stream in place that buffers its text, or that takes no bytes."""
    if not hasattr(stream, "buffer"):
        stream.write(data.decode("utf-8", "replace"))
        return
    if not getattr(stream, "write_through", True):
        stream.flush()
    stream.buffer.write(data)


def _out_raw(x: object) -> object:
    writing(_write_raw, sys.stdout, as_bytes(x))
    return x


def _err_raw(x: object) -> object:
    _write_raw(sys.stderr, as_bytes(x))
    sys.stderr.flush()
    return x


def _raw_mode(x: object) -> object:
    host.set_raw_mode(as_flag(x))
    return x


atexit.register(host.set_raw_mode, False)

TERM = namespace(
    monadic("•term.Flush", _flush),
    monadic("•term.RawMode", _raw_mode),
    monadic("•term.CharB", lambda x: STANDARD_INPUT.byte(True)),
    monadic("•term.CharN", lambda x: STANDARD_INPUT.byte(False)),
    monadic("•term.OutRaw", _out_raw),
    monadic("•term.ErrRaw", _err_raw),
)
