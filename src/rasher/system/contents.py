"""Reading and writing whole files, as characters, lines or bytes."""

from __future__ import annotations

import os

from rasher.runtime import host, safepoint
from rasher.runtime.errors import BQNError, Refusal
from rasher.runtime.memory import check_room
from rasher.system.arguments import as_text
from rasher.system.text import as_bytes, byte_list, decode, decoded, encoded, join_lines, split_lines
from rasher.values import bridge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import IO

    from rasher.system.context import Context
    from rasher.values.function import Value

_BYTE_ORDER_MARK = "\ufeff".encode()
# The bytes read between two safepoints.
_PIECE = 1 << 24


class FileAccess:
    """Turns the system's refusal into a BQN error that names the path."""

    def __init__(self, verb: str, path: str) -> None:
        self.verb, self.path = verb, path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        if isinstance(failure, OSError):
            reason = failure.strerror or failure
            raise BQNError(f'Cannot {self.verb} "{from_system(self.path)}": {reason}') from None


def from_system(name: str) -> str:
    """A path or an argument that Python decoded, read as UTF-8 whatever the locale."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "surrogateescape")


def as_path(value: object, what: str = "𝕩") -> str:
    """The opposite of `from_system`."""
    path = as_text(value, what)
    if "\0" in path:
        raise Refusal(f"{what} must not hold a null character")
    try:
        return os.fsdecode(path.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        raise Refusal(f"{what} must not hold a surrogate") from None


def read_to_end(stream: IO[bytes], after_each_piece: Callable[[], None]) -> bytes:
    """For a pipe or a device, which has no size and may have no end."""
    pieces, size = [], 0
    while piece := stream.read(1 << 20):
        pieces.append(piece)
        check_room(2 * (size := size + len(piece)))
        after_each_piece()
    return b"".join(pieces)


def _read(path: str) -> memoryview:
    with FileAccess("read", path), open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        check_room(size)
        if size <= _PIECE:
            return memoryview(file.readall() if size else read_to_end(file, safepoint.check))
        data, done = memoryview(host.map_pages(size)), 0
        while done < size and (count := file.readinto(data[done : done + _PIECE])):
            done += count
            safepoint.check()
        return data[:done]


def _mark_length(data: memoryview) -> int:
    return len(_BYTE_ORDER_MARK) * (data[: len(_BYTE_ORDER_MARK)] == _BYTE_ORDER_MARK)


def source_text(data: bytes, what: str) -> str:
    """A script with plain line ends, which its string literals can hold."""
    text = decode(data, what).removeprefix("\ufeff")
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def read_source(path: str) -> str:
    return source_text(bytes(_read(path)), f'"{from_system(path)}"')


def _access(
    name: str,
    context: Context,
    read: Callable[[memoryview, str], object],
    to_bytes: Callable[[object], list[bytes]],
) -> Value:
    def access(w: object, x: object) -> object:
        if w is None:
            path = context.locate(as_path(x))
            return read(_read(path), f'"{from_system(path)}"')
        from rasher.system.file_writes import write_file

        path, data = context.locate(as_path(w, "𝕨")), to_bytes(x)
        with FileAccess("write", path):
            write_file(path, data)
        return from_system(path)

    return bridge.Builtin(f"(file).{name}", access)


def make_chars(context: Context) -> Value:
    return _access("Chars", context, lambda data, what: decoded(data, what, _mark_length(data)), encoded)


def make_lines(context: Context) -> Value:
    return _access(
        "Lines", context, lambda data, what: split_lines(data, what, _mark_length(data)), join_lines
    )


def make_bytes(context: Context) -> Value:
    return _access("Bytes", context, lambda data, what: byte_list(data), lambda x: [as_bytes(x)])
