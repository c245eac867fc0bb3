"""Edits Cython's C, chiefly so that modules, which all share one library, refer to each other directly.

Cython reaches another module's functions and variables through pointers that it fills in at import. The
linker can do that instead, which saves a load for each use and lets the C compiler inline across modules.
"""

import re
from itertools import pairwise

_IMPORTED_FUNCTION = re.compile(r"^static (.*)\(\*(__pyx_f\w+)\)(\(.*\)); /\*proto\*/$", re.MULTILINE)
_IMPORTED_VARIABLE = re.compile(r"^static ([^(\n]*)\*(__pyx_vp_\w+) = 0;\n#define (\w+) .*$", re.MULTILINE)
_IMPORT_SLOT = re.compile(r"(\(void \(\*\*\)\(void\)\)&)__pyx_f\w+")
_EXPORTS = re.compile(r"^.*__pyx_export_pointers\[\].*$", re.MULTILINE)
_STATIC = re.compile(r"^static (?:CYTHON_INLINE )?([^(=\n]*?\b(__pyx_[fv]\w+)[(; ].*)$", re.MULTILINE)

_ATTEMPT = "RASHER_ATTEMPT("

# Cython adds a traceback entry for each C function that an exception leaves. No BQN user sees them, and
# a stack overflow would make millions.
_TRACEBACK = re.compile(r"^(\s+)__Pyx_AddTraceback\(.*\);$", re.MULTILINE)
_CAUGHT_TRACEBACK = re.compile(r"__Pyx_GetException\(&\w+, &\w+, &(\w+)\)")
_FUNCTION_END = "\n}\n"


def linked_directly(code: str) -> str:
    exported = set(re.findall(r"&(\w+)", "".join(_EXPORTS.findall(code))))
    code = _STATIC.sub(lambda line: line[1] if line[2] in exported else line[0], code)
    code = _IMPORTED_FUNCTION.sub(r"extern \1\2\3;", code)
    code = _IMPORTED_VARIABLE.sub(r"static \1*\2 = 0;\nextern \1\3;", code)
    return "static void (*unused_slot)(void);\n" + _IMPORT_SLOT.sub(r"\1unused_slot", code)


def with_attempts(code: str) -> str:
    """Take away the test for an error from each call that is the argument of `attempt`."""
    parts = code.split(_ATTEMPT)
    for index, (before, after) in enumerate(pairwise(parts)):
        result = after[: after.index(")")]
        assignment = before.rfind(f" {result} = ")
        line_end = before.find("\n", assignment)
        check = before.find(f" if (unlikely({result} == ", assignment, line_end)
        if assignment < 0 or check < 0:
            statement = before[assignment:line_end].strip() if assignment >= 0 else result
            raise ValueError(f"`attempt` needs a call that can fail, but its argument is: {statement}")
        parts[index] = before[:check] + before[line_end:]
    return "(".join(parts)


def without_tracebacks(code: str) -> str:
    """Remove the traceback entries. A handler may then get a NULL traceback, which it must not release."""
    functions = code.split(_FUNCTION_END)
    for index, function in enumerate(functions):
        for variable in set(_CAUGHT_TRACEBACK.findall(function)):
            functions[index] = functions[index].replace(
                f"__Pyx_DECREF({variable});", f"__Pyx_XDECREF({variable});"
            )
    code = _FUNCTION_END.join(functions)
    return _TRACEBACK.sub(r"\1;", code)
