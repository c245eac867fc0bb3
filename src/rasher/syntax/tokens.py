"""The scanner, which divides source into tokens."""

from typing import Final

from cython import cfunc

from rasher.runtime.safepoint import poll
from rasher.syntax.bytecode import FUNCTIONS, MODIFIERS1, MODIFIERS2, PUSH, VARO, SourceError
from rasher.syntax.tree import (
    ARROW,
    CHANGE,
    CLOSER,
    COLON,
    DEFINE,
    DEFINE_EXPORTED,
    DOT,
    FUNCTION,
    LIGATURE,
    MODIFIER1,
    MODIFIER2,
    MODIFIER_SELF,
    NOTHING,
    OPENER,
    PUNCTUATION,
    QUESTION,
    SEMICOLON,
    SEPARATOR,
    SPECIAL,
    SUBJECT,
    Node,
    error_at,
    leaf,
)


@cfunc
def name_key(name: str) -> str:
    return name.replace("_", "").lower()


_PRIMITIVE_ROLES: dict[str, int] = dict.fromkeys(FUNCTIONS, FUNCTION)
_PRIMITIVE_ROLES.update(dict.fromkeys(MODIFIERS1, MODIFIER1))
_PRIMITIVE_ROLES.update(dict.fromkeys(MODIFIERS2, MODIFIER2))

# The kind, role and number of each character that is a token by itself, primitives and @ aside.
_SYMBOLS: dict[str, tuple[int, int, int]] = {
    "·": (NOTHING, SUBJECT, 0),
    "←": (ARROW, PUNCTUATION, DEFINE),
    "⇐": (ARROW, PUNCTUATION, DEFINE_EXPORTED),
    "↩": (ARROW, PUNCTUATION, CHANGE),
    "‿": (LIGATURE, PUNCTUATION, 0),
    ".": (DOT, PUNCTUATION, 0),
    ":": (COLON, PUNCTUATION, 0),
    ";": (SEMICOLON, PUNCTUATION, 0),
    "?": (QUESTION, PUNCTUATION, 0),
}


@cfunc
def _add_symbols(characters: str, kind: int, role: int) -> None:
    for number in range(len(characters)):
        if characters[number] != " ":
            _SYMBOLS[characters[number]] = kind, role, number


_add_symbols("⋄,\n\r", SEPARATOR, PUNCTUATION)
_add_symbols("({⟨[", OPENER, PUNCTUATION)
_add_symbols(")}⟩]", CLOSER, PUNCTUATION)
_add_symbols("𝕤𝕩𝕨 𝕗𝕘", SPECIAL, SUBJECT)
_add_symbols("𝕊𝕏𝕎 𝔽𝔾", SPECIAL, FUNCTION)

# Enough digits that π times any power of ten is rounded correctly.
_PI = "3.14159265358979323846264338327950288419716939937510"
# A whole number of this many digits is exact in a float.
_EXACT_DIGITS: Final[int] = 15


@cfunc
def _is_digit(source: str, index: int) -> bool:
    return index < len(source) and ord("0") <= ord(source[index]) <= ord("9")


@cfunc
def _is_letter(source: str, index: int) -> bool:
    """The accented letters of Latin-1 count, as in the official compiler."""
    if index >= len(source):
        return False
    lower: int = ord(source[index]) | 0x20
    return ord("a") <= lower <= ord("z") or (ord("à") <= lower <= ord("þ") and lower != ord("÷"))


@cfunc
def _word_end(source: str, index: int) -> int:
    while index < len(source) and (
        _is_digit(source, index)
        or _is_letter(source, index)
        or source[index] in "_¯∞π𝕣"
        or (source[index] == "." and _is_digit(source, index + 1))
    ):
        index += 1
    return index


@cfunc
def _number(source: str, start: int, end: int) -> float:
    negative = source[start] == "¯"
    index = start + 1 if negative else start
    value = 0.0
    if 0 < end - index <= _EXACT_DIGITS:
        while _is_digit(source, index):
            value = 10 * value + (ord(source[index]) - ord("0"))
            index += 1
    if index < end or source[end - 1] == "¯":
        value = _magnitude(source, start, end)
    # Subtraction makes ¯0 plain 0.
    return 0.0 - value if negative else value


@cfunc
def _magnitude(source: str, start: int, end: int) -> float:
    text: str = name_key(source[start:end]).removeprefix("¯")
    if text == "∞":
        return float("inf")
    mantissa, scaled, exponent = text.partition("e")
    whole, point, fraction = (_PI if mantissa == "π" else mantissa).partition(".")
    if not (
        whole.isdigit()
        and (fraction.isdigit() or not point)
        and (not scaled or exponent.removeprefix("¯").isdigit())
    ):
        message = f"Malformed number {source[start:end]}: numbers look like 12, ¯0.5, 1e¯3, π or ∞"
        raise SourceError(message, start, end)
    return float(f"{whole}{point}{fraction}{scaled}{exponent.replace('¯', '-')}")


@cfunc
def _constant(content: object, role: int, start: int, end: int) -> Node:
    node = leaf(PUSH, role, start, end)
    node.content = content
    return node


@cfunc
def _word(source: str, start: int, end: int) -> Node:
    if source[start] != "_" and source[start] != "𝕣" and not _is_letter(source, start):
        return _constant(_number(source, start, end), SUBJECT, start, end)
    word = source[start:end]
    node = leaf(VARO, SUBJECT if ord(source[start]) & 0x20 else FUNCTION, start, end)
    if source[start] == "_":
        node.role = MODIFIER2 if source[end - 1] == "_" else MODIFIER1
    node.content = name = name_key(word)
    if "𝕣" in word:
        if word not in ("𝕣", "_𝕣", "_𝕣_"):
            raise error_at(node, "𝕣 cannot be part of a name: write 𝕣, _𝕣 or _𝕣_")
        node.kind = SPECIAL
        node.number = MODIFIER_SELF
    elif not _is_letter(name, 0):
        raise error_at(node, "A name needs a letter after its leading underscores")
    return node


@cfunc
def _system_value(source: str, start: int) -> Node:
    end = _word_end(source, start + 1)
    if end > start + 1:
        word = _word(source, start + 1, end)
        if word.kind == VARO:
            return _constant(("system", word.content), word.role, start, end)
    raise SourceError("• must be followed by the name of a system value", start, end)


@cfunc
def _string(source: str, start: int) -> Node:
    end = start
    while end < len(source) and source[end] == '"':
        end = source.find('"', end + 1) + 1
        if end == 0:
            raise SourceError('Unclosed string: this " has no partner', start, start + 1)
    return _constant(source[start + 1 : end - 1].replace('""', '"'), SUBJECT, start, end)


@cfunc
def _character(source: str, start: int) -> Node:
    if start + 2 >= len(source) or source[start + 2] != "'":
        raise SourceError("A character literal is exactly one character between ' and '", start, start + 1)
    return _constant(("character", ord(source[start + 1])), SUBJECT, start, start + 3)


@cfunc
def _unknown_character(character: str, start: int) -> SourceError:
    import unicodedata

    name = "byte order mark" if character == "\ufeff" else unicodedata.name(character, "").lower()
    shown = f" {character}" if character.isprintable() else ""
    message = f"Unknown character{shown} ({f'U+{ord(character):04X} {name}'.strip()})"
    if character in "‘’“”":
        message += ": replace the curly quote with a straight one"
    elif character.isspace():
        message += ": replace it with a plain space"
    return SourceError(message, start, start + 1)


@cfunc
def _glyph(glyph: str, start: int, roles: dict[str, int]) -> Node:
    symbol = _SYMBOLS.get(glyph)
    if symbol is not None:
        node = leaf(symbol[0], symbol[1], start, start + 1)
        node.number = symbol[2]
        return node
    if glyph == "@":
        return _constant(("character", 0), SUBJECT, start, start + 1)
    role = roles.get(glyph)
    if role is None:
        raise _unknown_character(glyph, start)
    return _constant(("primitive", glyph), role, start, start + 1)


@cfunc
def scan(source: str, roles: dict[str, int] | None) -> list[Node]:
    """The tokens of a source, less the separators before : and ?, which mean nothing."""
    primitives = _PRIMITIVE_ROLES if roles is None else roles
    tokens: list[Node] = []
    separators = 0
    index = 0
    while index < len(source):
        poll()
        character = source[index]
        if character in " \t":
            index += 1
            continue
        if character == "#":
            while index < len(source) and source[index] not in "\n\r":
                index += 1
            continue
        end = _word_end(source, index)
        if end > index:
            token = _word(source, index, end)
        elif character == "•":
            token = _system_value(source, index)
        elif character == '"':
            token = _string(source, index)
        elif character == "'":
            token = _character(source, index)
        else:
            token = _glyph(character, index, primitives)
        if token.kind in (COLON, QUESTION):
            del tokens[len(tokens) - separators :]
        separators = separators + 1 if token.kind == SEPARATOR else 0
        tokens.append(token)
        index = token.end
    return tokens
