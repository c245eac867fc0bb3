"""The text of `)help`."""

from rasher.repl.keymap import KEYMAP
from rasher.runtime.errors import BQNError

_COMMANDS = """\
)help GLYPH         describe a glyph
)t CODE             time the code; )t:N gives the mean of N runs
)r CODE             run the code without displaying its result
)ex FILE            run a file, keeping its variables
)vars               list the variables
)erase NAME         free a variable's value
)clearImportCache   make •Import read its files again
)escaped "CODE"     run code in which \\n stands for a new line
)exit, )off         leave, as does Ctrl-D
Tab completes a name. Ctrl-C stops an evaluation. Type a glyph as \\ and its key:"""

# For a function, the lines are its meanings with one argument and with two.
_FUNCTIONS = {
    "+": ("Conjugate: 𝕩 itself", "Add"),
    "-": ("Negate", "Subtract"),
    "×": ("Sign", "Multiply"),
    "÷": ("Reciprocal", "Divide"),
    "⋆": ("Exponential", "Power"),
    "√": ("Square Root", "Root: 𝕩 to the power ÷𝕨"),
    "⌊": ("Floor", "Minimum"),
    "⌈": ("Ceiling", "Maximum"),
    "|": ("Absolute Value", "Modulus: the remainder of 𝕩 divided by 𝕨"),
    "¬": ("Not: 1-𝕩", "Span: 1+𝕨-𝕩"),
    "∧": ("Sort Up", "And"),
    "∨": ("Sort Down", "Or"),
    "<": ("Enclose: a unit that holds 𝕩", "Less Than"),
    ">": ("Merge: the elements become cells", "Greater Than"),
    "≠": ("Length", "Not Equals"),
    "=": ("Rank", "Equals"),
    "≤": ("", "Less Than or Equal to"),
    "≥": ("", "Greater Than or Equal to"),
    "≡": ("Depth", "Match: whether the values are the same"),
    "≢": ("Shape", "Not Match"),
    "⊣": ("Identity", "Left: 𝕨"),
    "⊢": ("Identity", "Right: 𝕩"),
    "⥊": ("Deshape: the elements as a list", "Reshape: the elements, repeated to fill the shape 𝕨"),
    "∾": ("Join: the elements end to end", "Join To"),
    "≍": ("Solo: 𝕩 as the only major cell", "Couple: the arguments as two major cells"),
    "⋈": ("Enlist: ⟨𝕩⟩", "Pair: ⟨𝕨,𝕩⟩"),
    "↑": ("Prefixes", "Take: the first 𝕨 cells, or the last if 𝕨 is negative"),
    "↓": ("Suffixes", "Drop: all but the first 𝕨 cells, or the last if 𝕨 is negative"),
    "↕": ("Range: the indices of the length or shape 𝕩", "Windows: each run of 𝕨 cells"),
    "«": ("Nudge Back: shift a fill in at the end", "Shift After: shift 𝕨 in at the end"),
    "»": ("Nudge: shift a fill in at the start", "Shift Before: shift 𝕨 in at the start"),
    "⌽": ("Reverse", "Rotate: move the first 𝕨 cells to the end"),
    "⍉": ("Transpose: move the first axis to the end", "Reorder Axes: send each axis to its place in 𝕨"),
    "/": ("Indices: each index, repeated 𝕩 times", "Replicate: each cell, repeated 𝕨 times"),
    "⍋": ("Grade Up: the indices that sort 𝕩", "Bins Up: how many cells of sorted 𝕨 are at most each of 𝕩"),
    "⍒": ("Grade Down", "Bins Down: how many cells of descending 𝕨 are at least each of 𝕩"),
    "⊏": ("First Cell", "Select: the cells at the indices 𝕨"),
    "⊑": ("First: the first element", "Pick: the element at the index 𝕨"),
    "⊐": ("Classify: number the distinct cells", "Index Of: where each cell of 𝕩 first is in 𝕨"),
    "⊒": ("Occurrence Count", "Progressive Index Of: as ⊐, using each cell of 𝕨 once"),
    "∊": ("Mark Firsts: 1 for each cell not seen before", "Member Of: whether each cell of 𝕨 is in 𝕩"),
    "⍷": ("Deduplicate", "Find: where 𝕨 starts in 𝕩"),
    "⊔": ("Group Indices", "Group: put each cell of 𝕩 in the group that 𝕨 numbers"),
    "!": ("Assert: an error unless 𝕩 is 1", "Assert, with the message 𝕨"),
}
_OTHERS = {
    "˙": "𝕗˙  Constant: a function that returns 𝕗",
    "˜": "𝔽˜  Self, 𝕩𝔽𝕩, or Swap, 𝕩𝔽𝕨",
    "˘": "𝔽˘  Cells: 𝔽 on each major cell",
    "¨": "𝔽¨  Each: 𝔽 on each element, or each matching pair",
    "⌜": "𝔽⌜  Table: 𝔽 on every combination of elements",
    "⁼": "𝔽⁼  Undo: the inverse of 𝔽",
    "´": "𝔽´  Fold: 𝔽 between the elements of a list, from the right",
    "˝": "𝔽˝  Insert: 𝔽 between the major cells, from the right",
    "`": "𝔽`  Scan: the running results of 𝔽, from the left",
    "∘": "𝔽∘𝔾  Atop: 𝔽 𝕨𝔾𝕩",
    "○": "𝔽○𝔾  Over: (𝔾𝕨) 𝔽 𝔾𝕩",
    "⊸": "𝔽⊸𝔾  Before: (𝔽𝕨) 𝔾 𝕩, with 𝕩 for a missing 𝕨",
    "⟜": "𝔽⟜𝔾  After: 𝕨 𝔽 𝔾𝕩, with 𝕩 for a missing 𝕨",
    "⌾": "𝔽⌾𝔾  Under: apply 𝔾, then 𝔽, and then undo 𝔾",
    "⊘": "𝔽⊘𝔾  Valences: 𝔽 with one argument, and 𝔾 with two",
    "◶": "𝔽◶𝕘  Choose: call the function of 𝕘 that 𝔽 picks",
    "⎉": "𝔽⎉𝕘  Rank: 𝔽 on the cells of rank 𝕘",
    "⚇": "𝔽⚇𝕘  Depth: 𝔽 on the parts of depth 𝕘",
    "⍟": "𝔽⍟𝕘  Repeat: 𝔽, 𝕘 times",
    "⎊": "𝔽⎊𝔾  Catch: 𝔽, or 𝔾 if that fails",
    "←": "Define a variable",
    "⇐": "Define a variable and export it",
    "↩": "Change a variable; a F↩ x is a ↩ a F x",
    "‿": "Strand: a‿b is the list ⟨a,b⟩",
    "·": "Nothing: a missing argument, or an ignored part of a target",
    "•": "Begins the name of a system value; •listSys gives them all",
    "@": "The null character",
    "#": "Begins a comment",
    "¯": "The sign of a negative number",
    "∞": "Infinity",
    "π": "Pi",
    ".": "A decimal point, or the field of a namespace",
    ":": "Ends a block's header",
    ";": "Begins another body of a block",
    "?": "Predicate: go on if the condition is 1, and else try the next body",
    "⋄,": "Separates statements or elements",
    "()": "Groups an expression",
    "⟨⟩": "A list",
    "[]": "An array, from its major cells",
    "{}": "A block",
    "'\"": "A character is in single quotes, and a string in double ones",
    "𝕨𝕎": "A block's left argument",
    "𝕩𝕏": "A block's right argument",
    "𝕗𝔽": "A block's left operand",
    "𝕘𝔾": "A block's right operand",
    "𝕤𝕊": "The function that a block is, or derives",
    "𝕣": "The modifier that a block is",
}


def help_text(glyph: str) -> str:
    keys = {glyph: key for key, glyph in KEYMAP.items()}
    if not glyph:
        pairs = [f"{key} {glyph}".replace("  ", "␣ ") for key, glyph in KEYMAP.items() if _meaning(glyph)]
        return "\n".join([_COMMANDS, *("   ".join(pairs[at : at + 13]) for at in range(0, len(pairs), 13))])
    lines = _meaning(glyph)
    if not lines:
        raise BQNError(f"There is no help for {glyph}; give one glyph")
    key = keys.get(glyph, "").replace(" ", " and a space")
    return "\n".join(lines + [f"Type it as \\{key}"] * bool(key))


def _meaning(glyph: str) -> list[str]:
    if glyph in _FUNCTIONS:
        forms = zip((f"  {glyph}𝕩", f" 𝕨{glyph}𝕩"), _FUNCTIONS[glyph], strict=True)
        return [f"{form}  {meaning}" for form, meaning in forms if meaning]
    return [meaning for glyphs, meaning in _OTHERS.items() if glyph in glyphs]
