"""Standard input and `•GetLine`. A wait for input can be interrupted."""

from __future__ import annotations

import os

from rasher.runtime import host, safepoint
from rasher.runtime.errors import BQNError
from rasher.runtime.memory import check_room
from rasher.system.arguments import monadic
from rasher.system.clock import PATIENCE
from rasher.system.output import flush_output
from rasher.system.text import decode_part
from rasher.values.array import Character

_CHUNK_BYTES = 1 << 16
_LF, _CR = b"\n\r"


class _Input:
    """Python's own buffer cannot say whether a read would block."""

    def __init__(self) -> None:
        self.pending = bytearray()
        self.bytes_taken = self.lines_taken = 0
        self.after_return = False

    def fetch(self, wait: bool) -> bool:
        """Whether more came."""
        while not self._is_ready(0):
            flush_output()
            if not wait:
                return False
            self._is_ready(PATIENCE)
        try:
            data = os.read(0, _CHUNK_BYTES)
        except OSError as failure:
            raise BQNError(f"Cannot read standard input: {failure.strerror}") from None
        self.pending += data
        self._finish_line_end()
        try:
            check_room(2 * len(self.pending))
        except BQNError:
            self.take(len(self.pending))
            raise
        return bool(data)

    def _is_ready(self, seconds: float) -> bool:
        safepoint.check()
        try:
            return host.has_input(seconds)
        except OSError:
            # The read will say why.
            return True

    def take(self, count: int) -> bytes:
        data = bytes(self.pending[:count])
        del self.pending[:count]
        self.bytes_taken += len(data)
        return data

    def _line_end(self, start: int) -> int:
        feed = self.pending.find(_LF, start)
        back = self.pending.find(_CR, start, None if feed < 0 else feed)
        return feed if back < 0 else back

    def line(self) -> str | None:
        """Lines end in LF, CRLF or CR. None at the end."""
        searched = 0
        while (end := self._line_end(searched)) < 0:
            searched = len(self.pending)
            if not self.fetch(True):
                break
        start, data = self.bytes_taken, self.take(searched if end < 0 else end + 1)
        self.after_return = data.endswith(b"\r")
        self._finish_line_end()
        self.lines_taken += 1
        line = decode_part(data, "Standard input", start, self.lines_taken - 1)
        line = line if start else line.removeprefix("\ufeff")
        return line.rstrip("\r\n") if line else None

    def _finish_line_end(self) -> None:
        """A line is given at its CR, with no wait for a LF that may never come. One that does is dropped."""
        if self.after_return and self.pending:
            self.after_return = False
            if self.pending[0] == _LF:
                self.take(1)

    def rest(self) -> bytes:
        while self.fetch(True):
            pass
        return self.take(len(self.pending))

    def byte(self, wait: bool) -> object:
        while not self.pending:
            if not self.fetch(wait):
                return 0
        return Character(self.take(1)[0])


STANDARD_INPUT = _Input()


def _get_line(x: object) -> object:
    line = STANDARD_INPUT.line()
    return Character(0) if line is None else line


GET_LINE = monadic("•GetLine", _get_line)
