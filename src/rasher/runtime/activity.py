"""What `--profile` is told of how work was run."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from rasher.runtime.errors import Source

    Place = tuple[Source, int]

listeners: list[Callable[[str, Place | None], None]] = []


def note(text: str, place: Place | None = None) -> None:
    """`place` is a Source and an offset in it. The default is the statement that is running."""
    for listener in listeners:
        listener(text, place)
