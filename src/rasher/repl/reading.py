"""A forgiving reading of source that is still being typed, for colours and for line breaks."""

import re
from collections.abc import Iterator

from rasher.syntax.bytecode import FUNCTIONS, MODIFIERS1, MODIFIERS2

NAME = "[A-Za-z_À-ÖØ-öø-þ][A-Za-z0-9_À-ÖØ-öø-þ¯π∞]*"

_TOKEN = re.compile(
    rf"""(?P<comment>\#.*) | (?P<string>(?:"[^"]*")+|'[\s\S]'|@) | (?P<unclosed>"[^"]*)
    | (?P<number>[¯π∞0-9][A-Za-z0-9_.¯π∞]*) | (?P<name>•?{NAME}|_𝕣_?) | (?P<glyph>[\s\S])""",
    re.VERBOSE,
)
_GLYPH_CLASSES = {
    **dict.fromkeys(FUNCTIONS + "𝕎𝕏𝔽𝔾𝕊", "function"),
    **dict.fromkeys(MODIFIERS1, "modifier1"),
    **dict.fromkeys(MODIFIERS2, "modifier2"),
    **dict.fromkeys("([{⟨", "opening"),
    **dict.fromkeys(")]}⟩", "closing"),
    **dict.fromkeys("←⇐↩‿·⋄,:;?", "punctuation"),
}


def classified(text: str) -> Iterator[tuple[str, str]]:
    """Each token's class and text."""
    for match in _TOKEN.finditer(text):
        kind, token = match.lastgroup or "", match[0]
        name = token.removeprefix("•")
        if kind == "glyph":
            kind = _GLYPH_CLASSES.get(token, "plain")
        elif kind == "name" and name[0] == "_":
            kind = "modifier2" if name.endswith("_") else "modifier1"
        elif kind == "name":
            kind = "function" if name[0].isupper() else "plain"
        yield kind, token


def is_open(text: str) -> bool:
    """Whether a bracket or a string is still open."""
    if text.lstrip().startswith(")"):
        return False
    kinds = [kind for kind, _ in classified(text)]
    return kinds.count("opening") > kinds.count("closing") or "unclosed" in kinds


def statements(text: str) -> list[str]:
    """The lines of a text, where a line goes on for as long as it is open."""
    found: list[str] = []
    for line in text.split("\n"):
        if found and is_open(found[-1]):
            found[-1] += "\n" + line
        else:
            found.append(line)
    return found
