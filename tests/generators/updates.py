"""Programs that change two arrays step by step, and keep aliases of them at random points.

The reference copies the arrays before each step and keeps a second reference, so nothing is done in place.
"""

import random

# On both sides of the sizes at which storage grows, and at which a slice becomes a view.
LENGTHS = [0, 1, 2, 3, 7, 8, 16, 17, 31, 63, 64, 65, 127, 129, 500, 1025, 4100]
LARGE_LENGTH = 70_000
STEP_COUNTS = [1, 1, 2, 5, 40, 140]

# By element type: lists of length $n, and elements, some of which need a wider type. `i` is the step number.
LISTS = {
    "number": ["↕$n", "100|7×↕$n", "0.5+↕$n", "$n⥊3", "∧50|↕$n"],
    "bit": ["2|↕$n", "$n⥊0", "0=3|↕$n"],
    "text": ['$n⥊"abc"', "'a'+26|↕$n", '$n⥊"aé𝕩"'],
    "nested": ['$n⥊"ab"‿"cd"', "⥊↕$n‿1", "{𝕩+↕3}¨↕$n", "$n⥊<↕200", '$n↑⋈"ab"', '$n↑"ab"⋈"cd"', "$n↑↓↕3"],
}
ELEMENTS = {
    "number": ["i", "i", "1", "¯1", "300×i", "1e5×i", "0.25"],
    "bit": ["0", "1", "2|i", "2|i", "i"],
    "text": ["'x'", "'a'+26|i", "'é'", "'𝕩'"],
    "nested": ['"x"', '"xy"', "i‿1", "↕3|i", "⟨⟩", "⋈⋈i", "0"],
}

# A step applies a function to the array, with an argument if one is listed. `$e` is an element, `$c` a major
# cell, `$s` several cells, `$i` an index, and `$j` an index in the ravel.
ANY_LENGTH_STEPS = [
    *[("∾", "$c")] * 4,
    *[("∾˜", "$c")] * 2,
    ("∾", "$s"),
    ("∾˜", "$s"),
    ("∾⟜$c", None),
    ("$c⊸∾", None),
    ("{𝕩∾$c}", None),
    *[("↓˜", "¯1")] * 2,
    *[("↓˜", "1")] * 2,
    ("¯2⊸↓", None),
    ("(1↓∾)", "$c"),
    ("{(¯1↓𝕩)∾$c}", None),
    ("{(3⌊≠𝕩)↑𝕩}", None),
    ("{(-⌈2÷˜≠𝕩)↑𝕩}", None),
    ("«˜", "$c"),
    ("⌽", None),
]
NONEMPTY_STEPS = [
    *[("$e⌾($j⊑⥊)", None)] * 2,
    ("$e⌾⊑", None),
    ("$e⌾(⊑⥊)", None),
    ("{𝕊:$e}⌾($j⊸⊑∘⥊)", None),
    ("$e¨⌾(⟨$j⟩⊏⥊)", None),
    ("$c⌾($i⊸⊏)", None),
    ("⌽⌾((2⌊≠$v)⊸↑)", None),
    ("$e¨⌾(¯1⊸↑)", None),
    ("{$e⌾⊑𝕩}⌾($i⊸⊏)", None),
]
LIST_STEPS = [("$e⌾($i⊸⊑)", None), ("⊣⌾(0⊸⊑)", "⋈$e"), ("$e¨⌾(0‿¯1⊸⊏)", None)]
TABLE_STEPS = [("$e⌾($i‿1⊸⊑)", None), ("$e⌾(0⊸⊑)⌾($i⊸⊏)", None), ("$e¨⌾(⊏˘)", None)]
# For a list of arrays. These change one of the arrays.
NESTED_STEPS = [
    ("∾⟜i⌾($i⊸⊑)", None),
    ("{𝕩∾i}⌾($i⊸⊑)", None),
    ("¯1⊸↓⌾($i⊸⊑)", None),
    ("{i⌾⊑⍟(0<≠𝕩)𝕩}⌾($i⊸⊑)", None),
    ("{1⊸⋈⌾(0⊸⊑)𝕩}⌾($i⊸⊑)⍟(($i⊑$v){(1≡=𝕗)∧(0<≠𝕗)∧3>≡𝕗})", None),
    ("i⌾(¯1⊸⊑)⌾($i⊸⊑)⍟(($i⊑$v){(1≡=𝕗)∧0<≠𝕗})", None),
    ("{kept∾↩<𝕩⋄𝕩∾1}⌾($i⊸⊑)", None),
]
# The variable is read while it is being changed, or the change fails part way. CBQN differs on these.
UNPORTABLE_STEPS = [
    ("{kept∾↩<$v⋄$e}⌾⊑", None),
    ("{kept∾↩<⊑$v⋄⌽⥊𝕩}⌾⊑", None),
    ("{⊑$v}⌾(¯1⊑⥊)", None),
    ("{𝕩∾1⋄!0}⌾⊑⎊⊢", None),
    ("{!∘0$e⌾⊑𝕩}⌾⊑", None),
    ("{!∘0𝕩∾$c}", None),
    ("∾", "1‿1‿1‿1⥊0"),
]
# What may happen between the steps of a block that is changing `$v`, and has its argument in `s`.
INTERRUPTIONS = ["kept∾↩<s", "$u↩s", "kept∾↩<¯1↓s", "kept∾↩(1⌊≠⥊s)↑⥊s"]
UNPORTABLE_INTERRUPTIONS = ["!0", "!0", "kept∾↩<$v", "$u↩$v", "$v↩$u", "$v↓˜↩¯1", "kept∾↩≠$v", "kept∾↩<s⋄!0"]
# Steps on an element of a nested list.
ELEMENT_STEPS = ["s∾↩i", "s↓˜↩¯1", "s↓˜↩1", "s∾˜↩i", "s↩i⌾(¯1⊸⊑)⍟(0<≠)s", "s↩0.5⌾⊑⍟(0<≠)s"]
# `$v` is one variable and `$u` the other.
ALIASES = [
    *["kept∾↩<$v"] * 3,
    *["$u↩$v"] * 2,
    "$u↩¯1↓$v",
    "$u↩1↓$v",
    "kept∾↩<¯1↓$v",
    "kept∾↩<(-40⌊≠$v)↑$v",
    "kept∾↩<⥊$v",
    "kept∾↩(1⌊≠⥊$v)↑⥊$v",
    "kept∾↩<0↑$v",
]
# The copy has storage of its own and the same fill, and `old` holds a second reference to it.
COPY = "old↩$v↩⌽∘⌽¨$v"


class Writer:
    def __init__(self, seed, portable):
        self.random = random.Random(seed)
        self.portable = portable
        self.element_type = self.random.choice([*LISTS, "nested"])
        self.width = self.random.choice([None, None, None, 2, 9, 64])

    def write_array(self):
        length, source = self.random.choice(LENGTHS), self.random.choice(LISTS[self.element_type])
        if self.element_type == "nested" and self.random.random() < 0.4:
            # These come straight from a primitive that takes the fill from an element.
            sources = ['⋈"ab"', '"ab"⋈"cd"', f"↕⟨{length}⟩"]
            return f"↕{length % 200}‿{self.width}" if self.width else self.random.choice(sources)
        size = length * (self.width or 1) % LARGE_LENGTH
        if self.random.random() < 0.2:
            start = self.random.choice([0, 64, 1001])
            elements = f"{size}↑{start}↓{source.replace('$n', str(LARGE_LENGTH + start))}"
        else:
            elements = source.replace("$n", str(size))
        return f"{size // self.width}‿{self.width}⥊{elements}" if self.width else elements

    def expand(self, template, variable):
        is_mixed = self.random.random() < 0.05
        element_type = self.random.choice([*LISTS]) if is_mixed else self.element_type
        element = f"({self.random.choice(ELEMENTS[element_type])})"
        cell = f"({self.width}⥊<$e)" if self.width else "(<$e)"
        for marker, text in {
            "$s": f"(({self.random.choice([0, 1, 3, 70])}∾1↓≢$v)⥊<$e)",
            "$c": cell,
            "$e": element,
            "$i": self.random.choice(["0", "¯1", "((≠$v)|7×i)"]),
            "$j": self.random.choice(["0", "¯1", "((×´≢$v)|7×i)"]),
            "$v": variable,
            "$u": "b" if variable == "a" else "a",
        }.items():
            template = template.replace(marker, text)
        return template

    def write_update(self, variable, is_guarded=True):
        needs_elements = self.random.random() < 0.45
        steps = ANY_LENGTH_STEPS
        if needs_elements:
            steps = NONEMPTY_STEPS + (TABLE_STEPS if self.width else LIST_STEPS)
            if self.element_type == "nested" and not self.width:
                steps = steps + NESTED_STEPS * 2
            if not self.portable and is_guarded and self.random.random() < 0.1:
                steps = UNPORTABLE_STEPS
        function, argument = self.random.choice(steps)
        if argument and function.startswith("∾") and not self.width and self.element_type != "nested":
            argument = self.random.choice([argument, "$e"])
        modified = f"$v({function})↩{argument or ''}"
        forms = [modified] * 3 + [f"$v↩$v({function}){argument}" if argument else f"$v↩({function})$v"]
        statement = self.random.choice(forms)
        if needs_elements and is_guarded:
            statement = f"{{𝕊:{statement}⋄0}}⍟(0<≠$v)0"
        if steps is UNPORTABLE_STEPS:
            statement = f"{{𝕊:{statement}}}⎊0 0"
        return self.expand(statement, variable)

    def write_block_update(self, variable):
        """A block makes several changes to the array or to one element, with interruptions."""
        is_nested = self.element_type == "nested" and not self.width and self.random.random() < 0.6
        steps = [
            self.random.choice(ELEMENT_STEPS) if is_nested else self.write_update("s", self.portable)
            for _ in range(self.random.randint(1, 4))
        ]
        interruptions = INTERRUPTIONS + ([] if self.portable else UNPORTABLE_INTERRUPTIONS)
        for _ in range(self.random.choice([0, 1, 1, 2])):
            # This would give the other variable another shape or type.
            text = self.random.choice([text for text in interruptions if not (is_nested and text == "$u↩s")])
            period = self.random.choice([2, 7])
            is_failure = text.endswith("!0") and self.random.random() < 0.5
            step = f"!0<{period}|i" if is_failure else f"{{s←𝕩⋄{text}⋄𝕩}}⍟(0={period}|i)s"
            steps.insert(self.random.randint(0, len(steps)), self.expand(step, variable))
        function = f"{{s←{'⥊' * is_nested}𝕩⋄{'⋄'.join(steps)}⋄s}}" + "⌾($i⊸⊑)" * is_nested
        return self.expand(f"{{𝕊:$v({function})↩⋄0}}⍟(0<≠$v){'' if self.portable else '⎊0 '}0", variable)

    def write_statement(self):
        variable = self.random.choice("aab")
        if self.random.random() < 0.2:
            return self.write_block_update(variable)
        if self.random.random() < 0.75:
            return self.write_update(variable)
        alias = self.expand(self.random.choice(ALIASES), variable)
        return f"{{𝕊:{alias}⋄0}}⍟(0={self.random.choice([3, 17, 37])}|i)0"

    def write_local_loop(self):
        """The array is a loop's state, and no variable holds it."""
        steps = (self.random.choice(ANY_LENGTH_STEPS) for _ in range(self.random.randint(1, 3)))
        updates = [self.expand(f"s({function})↩{argument or ''}", "s") for function, argument in steps]
        return "a↩{s←𝕩⋄i←≠s⋄$STEPS⋄s}⍟$COUNT a", updates

    def write_programs(self):
        setup = f"kept←⟨⟩⋄old←0⋄a←{self.write_array()}⋄b←{self.write_array()}"
        program, reference = [setup], [setup]
        for _ in range(self.random.randint(1, 4)):
            if self.random.random() < 0.15:
                loop, statements = self.write_local_loop()
                copy = COPY.replace("$v", "⟨s⟩")
            else:
                loop, copy = "{i←𝕩⋄$STEPS⋄0}¨↕$COUNT", COPY.replace("$v", "a‿b")
                statements = [self.write_statement() for _ in range(self.random.randint(1, 4))]
            loop = loop.replace("$COUNT", str(self.random.choice(STEP_COUNTS)))
            program.append(loop.replace("$STEPS", "⋄".join(statements)))
            reference.append(loop.replace("$STEPS", "⋄".join(f"{copy}⋄{step}" for step in statements)))
        return tuple("\n".join([*lines, "⟨a,b,kept⟩"]) for lines in (program, reference))


def generate(seed, portable):
    return Writer(seed, portable).write_programs()
