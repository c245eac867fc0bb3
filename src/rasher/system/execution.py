"""Evaluating BQN from BQN: `•BQN`, `•ReBQN`, and what they let code see."""

from __future__ import annotations

import os

from rasher.runtime.errors import Refusal
from rasher.syntax.bytecode import FUNCTIONS, MODIFIERS1, MODIFIERS2
from rasher.syntax.compiler import normalize_name
from rasher.system import registry
from rasher.system.arguments import as_fields, as_list, as_text, monadic, strings
from rasher.system.contents import as_path
from rasher.system.context import Context, Dialect
from rasher.system.evaluation import evaluate
from rasher.values import bridge
from rasher.values.array import Character
from rasher.values.namespace import Scope
from rasher.vm.blocks import source_of
from rasher.vm.control import current_error
from rasher.vm.loader import Session

# The characters that already mean something, apart from letters, digits and white space.
_SYNTAX = "·←⇐↩‿()[]{}⟨⟩⋄,;:?.#'\"@•_¯π∞𝕨𝕩𝕗𝕘𝕤𝕣𝕎𝕏𝔽𝔾𝕊"


def _evaluator(name: str, dialect: Dialect, session: Session | None = None, redefine: bool = False) -> object:
    def run(w: object, x: object) -> object:
        context = Context(dialect=dialect, session=session, redefine=redefine)
        if w is not None:
            state = as_list(w, "𝕨")
            if len(state) > 3:
                raise Refusal("𝕨 must have at most three elements: a path, a name and arguments")
            state += [bridge.make_list([])] * (3 - len(state))
            path, file, context.args = state
            context.path = os.path.abspath(as_path(path, "the path in 𝕨"))
            context.name = as_text(file, "the name in 𝕨")
        result = evaluate(as_text(x), context)
        if result is None:
            raise Refusal("the program gives Nothing")
        return result

    return bridge.Builtin(name, run)


def make_bqn(context: Context) -> object:
    return _evaluator("•BQN", context.dialect)


def make_rebqn(context: Context) -> object:
    def rebqn(x: object) -> object:
        options = as_fields(x)
        if bridge.text_of(options.get("scope", bridge.make_string("none"))) != "none":
            raise Refusal("the scope option is not supported")
        repl = as_text(options["repl"], "repl") if "repl" in options else "none"
        if repl not in ("none", "strict", "loose"):
            raise Refusal('repl must be "none", "strict" or "loose"')
        dialect = context.dialect
        if "primitives" in options or "system" in options:
            dialect = Dialect(
                _chosen_primitives(options["primitives"]) if "primitives" in options else dialect.primitives,
                _chosen_system(options["system"], context) if "system" in options else dialect.system,
            )
        return _evaluator("(REPL)", dialect, None if repl == "none" else Session(), repl == "loose")

    return monadic("•ReBQN", rebqn)


def _chosen_primitives(pairs: object) -> dict[str, object]:
    primitives: dict[str, object] = {}
    for pair in as_list(pairs, "primitives"):
        match as_list(pair, "each of the primitives"):
            case [Character() as character, value] if 3 <= bridge.type_of(value) <= 5:
                glyph = chr(character.code)
            case _:
                raise Refusal("each of the primitives must pair a character with a function or modifier")
        if glyph in primitives or glyph in _SYNTAX or glyph.isspace() or (glyph < "Ā" and glyph.isalnum()):
            raise Refusal(f"the character '{glyph}' is already in use")
        primitives[glyph] = value
    # Like the standard ones, they are listed by role.
    return dict(sorted(primitives.items(), key=lambda pair: bridge.type_of(pair[1])))


def _chosen_system(choice: object, context: Context) -> dict[str, object] | None:
    inherited = context.dialect.system
    available: dict[str, object] = dict.fromkeys(registry.SPELLINGS) if inherited is None else inherited
    match bridge.text_of(choice):
        case "all":
            return inherited
        case "none":
            return {}
        case "safe":
            return {name: None for name in available if registry.is_safe(name) and available[name] is None}
        case str(other) if other:
            raise Refusal('system must be "all", "none", "safe" or a list')
    chosen: dict[str, object] = {}
    for entry in as_list(choice, "system"):
        if (text := bridge.text_of(entry)) is not None:
            name = normalize_name(text.removeprefix("•"))
            if name not in available:
                raise Refusal(f'there is no system value "{text}" to pass on')
            value = available[name]
        elif len(pair := as_list(entry, "each system value")) == 2:
            name, value = normalize_name(as_text(pair[0], "a system value's name")), pair[1]
        else:
            raise Refusal("each system value must be a name, or a name and a value")
        if name in chosen:
            raise Refusal(f'the system value "{name}" is given twice')
        chosen[name] = value
    return chosen


def make_primitives(context: Context) -> object:
    primitives = context.dialect.primitives
    if primitives is None:
        primitives = {glyph: bridge.primitive_value(glyph) for glyph in FUNCTIONS + MODIFIERS1 + MODIFIERS2}
    return bridge.make_list(bridge.make_list([Character(ord(glyph)), f]) for glyph, f in primitives.items())


def make_list_sys(context: Context) -> object:
    return strings(registry.system_names(context))


def _current_error(x: object) -> object:
    if isinstance(x, Scope):
        raise Refusal("a namespace argument is reserved")
    error = current_error()
    if error is None:
        raise Refusal("no error is being handled by ⎊")
    return error.message if error.value is None else error.value


def _source(x: object) -> object:
    text = source_of(x)
    if text is None:
        raise Refusal("𝕩 must be a block")
    return text


SOURCE = monadic("•Source", _source)
CURRENT_ERROR = monadic("•CurrentError", _current_error)
