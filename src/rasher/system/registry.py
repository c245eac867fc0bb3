"""The table of system values. Using a name imports only the module that defines it."""

from __future__ import annotations

import sys

from rasher.syntax.compiler import normalize_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rasher.system.context import Context

# Each entry names a value, or a function that makes one from the Context.
# These cannot reach outside the interpreter, so `•ReBQN` offers them as "safe".
_SAFE = {
    "BQN": "system.execution:make_bqn",
    "ReBQN": "system.execution:make_rebqn",
    "primitives": "system.execution:make_primitives",
    "listSys": "system.execution:make_list_sys",
    "CurrentError": "system.execution:CURRENT_ERROR",
    "_while_": "vm.control:WHILE",
    "args": "system.scripts:make_args",
    "name": "system.scripts:make_name",
    "Fmt": "system.output:FMT",
    "Repr": "system.literals:REPR",
    "Type": "system.inspection:TYPE",
    "Decompose": "system.inspection:DECOMPOSE",
    "Glyph": "system.inspection:GLYPH",
    "Source": "system.execution:SOURCE",
    "PrimInd": "system.inspection:PRIM_IND",
    "Cmp": "system.inspection:CMP",
    "Hash": "system.digest:HASH",
    "ns": "system.inspection:NS",
    "Fill": "system.core:FILL",
    "GroupLen": "system.core:GROUP_LEN",
    "GroupOrd": "system.core:GROUP_ORD",
    "ParseFloat": "system.decimals:PARSE_FLOAT",
    "FromUTF8": "system.text:FROM_UTF8",
    "ToUTF8": "system.text:TO_UTF8",
    "HashMap": "system.hashmap:HASH_MAP",
    "bit": "system.bitwise:BIT_OPERATIONS",
    "internal": "system.internal:INTERNAL",
    "math": "system.mathematics:MATH",
    "MakeRand": "system.generator:MAKE_RAND",
}
_OUTSIDE = {
    "Import": "system.scripts:make_import",
    "state": "system.scripts:make_state",
    "path": "system.scripts:make_path",
    "wdpath": "system.scripts:make_wdpath",
    "Exit": "system.scripts:EXIT",
    "FChars": "system.contents:make_chars",
    "FLines": "system.contents:make_lines",
    "FBytes": "system.contents:make_bytes",
    "file": "system.files:make_file",
    "GetLine": "system.standard_input:GET_LINE",
    "term": "system.terminal:TERM",
    "SH": "system.processes:SH",
    "FFI": "system.ffi.calls:make_ffi",
    "platform": "system.machine:PLATFORM",
    "_maxTime_": "system.clock:MAX_TIME",
    "Out": "system.output:OUT",
    "Show": "system.output:SHOW",
    "Plot": "system.plot:PLOT",
    "SetPlot": "system.plot:SET_PLOT",
    "UnixTime": "system.clock:UNIX_TIME",
    "MonoTime": "system.clock:MONO_TIME",
    "Delay": "system.clock:DELAY",
    "_timed": "system.clock:TIMED",
    "rand": "system.generator:RAND",
    "gpu": "system.device:GPU",
}
_PLACES = _SAFE | _OUTSIDE

# The usual spelling of each normalised name.
SPELLINGS = {normalize_name(name): name for name in _PLACES}


def is_safe(name: str) -> bool:
    return SPELLINGS.get(name) in _SAFE


def system_names(context: Context) -> list[str]:
    """The normalised names that code in a context may use."""
    return list(SPELLINGS if context.dialect.system is None else context.dialect.system)


def system_value(name: str, context: Context) -> object:
    """The value of a normalised name, or None if the context has no such name."""
    chosen = context.dialect.system
    if name not in (SPELLINGS if chosen is None else chosen):
        return None
    if chosen is not None and chosen[name] is not None:
        return chosen[name]
    module, _, attribute = f"rasher.{_PLACES[SPELLINGS[name]]}".partition(":")
    __import__(module)
    found = getattr(sys.modules[module], attribute)
    return found(context) if callable(found) else found


def nearest_name(name: str, context: Context) -> str | None:
    import difflib

    for match in difflib.get_close_matches(name, system_names(context), 1, 0.5):
        return SPELLINGS.get(match, match)
    return None
