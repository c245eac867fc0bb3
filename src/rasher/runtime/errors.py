"""The exceptions that stop a BQN program."""

from __future__ import annotations

# A report lists this many calls at most; a stack overflow passes through millions.
_CALLS_KEPT = 100


class Source:
    """A program's text, and the name that reports give it."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        # What its system values were made from, for compiling a block of it again elsewhere.
        self.context: object = None

    def __reduce__(self) -> tuple[object, ...]:
        return Source, (self.name, self.text)

    def before(self, start: int) -> list[str]:
        """The lines up to a position."""
        return self.text[:start].replace("\r\n", "\n").replace("\r", "\n").split("\n")

    def point_at(self, start: int, end: int) -> str:
        """The file and line, that line, and carets under a span of it."""
        *earlier, lead = self.before(start)
        rest = self.text[start:].replace("\r", "\n").partition("\n")[0]
        blanks = {ord(character): " " * _columns(character) for character in set(lead) - {"\t"}}
        padding = lead.translate(blanks)
        carets = "^" * max(1, sum(map(_columns, rest[: end - start])))
        return f"{self.name}:{len(earlier) + 1}:\n  {lead}{rest}\n  {padding}{carets}"


def _columns(character: str) -> int:
    import unicodedata

    return (
        0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1
    )


class Stop(BaseException):
    """Ends evaluation, and notes each call that it leaves, innermost first."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
        self.calls: list[tuple[Source, int, int]] = []
        self.calls_left_out = 0

    def passed(self, source: Source, start: int, end: int) -> None:
        if len(self.calls) < _CALLS_KEPT:
            self.calls.append((source, start, end))
        else:
            self.calls_left_out += 1

    @property
    def line(self) -> int | None:
        """That of the token that failed, from 1."""
        return len(self.calls[0][0].before(self.calls[0][1])) if self.calls else None

    @property
    def column(self) -> int | None:
        """That of the token that failed, in characters from 1."""
        return len(self.calls[0][0].before(self.calls[0][1])[-1]) + 1 if self.calls else None

    def __str__(self) -> str:
        return self.report().removeprefix("Error: ")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message,), {"calls": self.calls, "calls_left_out": self.calls_left_out}

    def report(self) -> str:
        lines = [f"Error: {self.message}"]
        repeats = 0
        for index, call in enumerate(self.calls):
            if index and call == self.calls[index - 1]:
                repeats += 1
                continue
            lines += [f"({repeats} more times)"] * (repeats > 0) + [call[0].point_at(call[1], call[2])]
            repeats = 0
        if repeats or self.calls_left_out:
            lines.append(f"({repeats + self.calls_left_out} more calls)")
        return "\n".join(lines)


class BQNError(Stop, Exception):
    """An error that `⎊` catches. `value` is the BQN value given to `!`, if any."""

    value: object = None


class Refusal(BQNError):
    """A function's reason for rejecting its arguments. Its caller adds its name and what they were."""


class Interrupted(Stop, KeyboardInterrupt):
    """Ctrl-C, which `⎊` does not catch."""
