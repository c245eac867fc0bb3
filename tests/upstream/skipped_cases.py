"""Which of CBQN's cases say nothing about another implementation."""

import re

# For each reason, patterns for `file name: text of the case`. The first that is found decides.
REASONS = {
    "timing": [r"^perf\.", "%SLOW"],
    "limits": [
        r"^usz32\.|%USZ",
        '!"Out of memory"|Result rank too large|Input too long|⍟: .* integer was out of range',
        r"Empty argument too large|0∾203⥊2",
        # CBQN rounds these the wrong way.
        r"1\.23516411460311636\d+e-323",
    ],
    "internals": [
        r"^build-specific|^proper-fills|%PROPER_FILLS|%EACH_FILLS",
        r"ElType|•internal\.(Type|Refc|Info|IsPure|Validate|HeapDump)",
        r"•internal\.ListVariations _eqvarv_|ClearRefs .foo.",
        "incomplete or aborted F↩",
        # Whether an array has a fill, where the specification gives it none.
        r"HasFill.*(F←[-¬|] |≠˝ .Ah.)",
        # The bits of ¯0 and of NaN.
        r"InsNZ|•bit._cast.*(\"-0\"|¯1⊸?×|nans)|\"-0\".*%% 63‿1",
        # Its •path keeps a missing slash missing.
        r'\(•path∾"/"\) ≡',
    ],
    "wording": [
        "(Expected equal shape prefix|Unexpected argument types|contained non-number).*CurrentError",
        "CurrentError.*(Integer out of range|Undefined identifier|Redefinition|Failed to find symbol)",
        r"Unknown character.*CurrentError|HasMsg|⊏⎊\{𝕊:•CurrentError@\} _tvar",
    ],
    "identity": [r"•platform\.bqn\.impl "],
    "missing features": [
        "Cannot construct a namespace for a REPL result|Cannot read from ..\\*i32:i32",
        "Unsupported width (8|32) for type 'u'|width over 64 not supported",
    ],
}


def reason_to_skip(name, case):
    for reason, patterns in REASONS.items():
        if any(re.search(pattern, f"{name}: {case}", re.DOTALL) for pattern in patterns):
            return reason
    return None
