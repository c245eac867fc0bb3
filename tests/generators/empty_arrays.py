"""Programs that map a function made of primitives over an array with no cells.

The reference for Cells and Rank maps it over one cell of fills, and drops that cell of the result. The
reference for structural Under is the argument, since nothing is selected.
"""

import random

ELEMENTS = ["0", "0", "'a'", '<"ab"', "<1‿2‿3"]
SELECTIONS = "⥊ ⊏ ⊑ (1⊸↓) (¯1⊸↑) (0⊸⊏) (0‿0⊸⊏) (⊑⌽) (1↓⌽) (1⊸↓∘⍉) (2⊸↕) (0⊸/)".split()
FUNCTIONS = [*SELECTIONS, *"⌽ ⍉ ≍ ⋈ < ≢ ≠ ⍋ ⊐ (9⊸⊑) (∾⟜0) (+´) (⊣˝) (1‿2=⌜⊢) (1‿2˙)".split()]
# In CBQN these raise an error on an array that has no fill.
PADDING_FUNCTIONS = ["»", "(5⊸↑)"]
COMPOUNDS = ["($f∘$f)", "($f˘)", "($f⎉1)", "(0◶⟨$f,$f⟩)", "((2|=)◶⟨$f,$f⟩)", "($f⎊$f)", "($f⋈$f)", "($f⍟2)"]


def write_function(generator, functions, depth):
    if depth == 0 or generator.random() < 0.3:
        return generator.choice(functions)
    first, *others = generator.choice(COMPOUNDS).split("$f")
    return first + "".join(write_function(generator, functions, depth - 1) + text for text in others)


def write_cells(generator, functions, array, rank):
    function, nesting = write_function(generator, functions, 2), generator.choice([1, 1, 2, 3])
    # An outer Cells in `function` would add an axis to the frame.
    function = f"(⊢∘{function})"
    modifier = "˘" * nesting if generator.random() < 0.8 else "˘" * (nesting - 1) + "⎉¯1"
    frame = f"(({min(nesting, rank)}↑≢)⥊0˙)"
    return f"≢{function}{modifier}{array}", f"≢(0↑{function}{modifier}∘(1⊸↑))⎊{frame}{array}"


def write_under(generator, array):
    selection = generator.choice(SELECTIONS) + generator.choice(["˘", "˘", "⎉¯1", "˘˘", "⎉¯1˘"])
    if generator.random() < 0.3:
        selection = f"⥊∘({selection})"
    return f"⊢⌾({selection}){array}", array


def generate(seed, portable):
    generator = random.Random(seed)
    functions = FUNCTIONS if portable else FUNCTIONS + PADDING_FUNCTIONS
    pairs = []
    for _ in range(8):
        shape = [0, *(generator.choice([1, 2, 2, 3]) for _ in range(generator.randint(1, 3)))]
        array = f"({'‿'.join(map(str, shape))}⥊{generator.choice(ELEMENTS)})"
        is_under = not portable and generator.random() < 0.3
        pairs.append(
            write_under(generator, array)
            if is_under
            else write_cells(generator, functions, array, len(shape))
        )
    return tuple(f"⟨{','.join(expressions)}⟩" for expressions in zip(*pairs, strict=True))
