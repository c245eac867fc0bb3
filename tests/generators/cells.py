"""Programs that map functions made of primitives over small arrays of text, numbers and nested values.

They show whether batching and compiled loops keep fills. The reference calls each function through a block,
which Cells and Rank cannot batch.
"""

import random

from generators.empty_arrays import FUNCTIONS, PADDING_FUNCTIONS, write_function

ELEMENTS = ["↕7", "0.5+↕7", "0‿1‿1", '"abc"', '<"ab"', '"ab"‿"c"', "↕2‿2", "1‿'a'", '3↑⋈"ab"', '1↓"ab"‿1‿2']
MORE_FUNCTIONS = ["⊢", "(1⊸⌽)", "(⊢∾⌽)", "(⊣⋈⊢)", "(0⊸↑)", "(⊑⌾⊑)", "(⊢¨)", "(⊣`)", ">", "⍷"]
# CBQN raises an error for want of a fill on the first, and its Cells has a special case for the second.
UNPORTABLE_FUNCTIONS = [*PADDING_FUNCTIONS, "«", "(∾˝)"]
DYADIC_FUNCTIONS = [*"⊣⊢∾≍⋈≡=+⌈⊐∊»"]
# `$f` is a function, `$F` one that the reference wraps in a block, `$D` such a dyadic one, and `$x` an array.
FORMS = [
    *["$F˘$x"] * 3,
    "$F⎉1$x",
    *["⊢¨$F¨$x", "$x$D¨⌽$x", "(1↑⥊$x)$D⌜$x", "$x$D˘⌽$x", "(⊏$x)$D⎉∞‿¯1$x"],
    *["$D´3⥊$x", "$D˝$x", "$D`(3⌊≠)⊸↑$x", "⊢∘($D˝)˘$x", "$D`˘$x", "$D´˘$x"],
    "$F⎉0$x",
    "$x($F⊣∾$F∘⊢)˘$x",
    "{$f𝕩}¨$x",
    "{⟨$f𝕩,𝕩⟩}¨$x",
    "$x{$f𝕨⋈𝕩}¨$x",
    "{{𝕩}¨$f𝕩}¨⟨$x,$x⟩",
    "{{𝕨⊢𝕩}`$f𝕩}¨⟨$x,$x⟩",
    "{$f𝕨⊣𝕩}˝$x",
    "{$f𝕩}⍟2$x",
]


def generate(seed, portable):
    generator = random.Random(seed)
    functions = FUNCTIONS + MORE_FUNCTIONS + ([] if portable else UNPORTABLE_FUNCTIONS)
    program, reference = [], []
    for _ in range(4):
        shape = [generator.choice([1, 2, 3, 40]), *generator.choices([1, 2, 3], k=generator.randint(0, 2))]
        array = f"({'‿'.join(map(str, shape))}⥊{generator.choice(ELEMENTS)})"
        function = write_function(generator, functions, generator.choice([0, 1, 1, 2, 2]))
        form = generator.choice(FORMS).replace("$x", array).replace("$f", function)
        dyadic = generator.choice(DYADIC_FUNCTIONS)
        form = f'{{𝕊:{form}}}⎊"failed"0'
        program.append(form.replace("$F", function).replace("$D", dyadic))
        reference.append(form.replace("$F", f"{{{function}𝕩}}").replace("$D", f"{{𝕨{dyadic}𝕩}}"))
    return f"⟨{','.join(program)}⟩", f"⟨{','.join(reference)}⟩"
