"""Runs primitives on arrays that fill their blocks to the last byte.

Run as `RASHER_HEAP=guarded python full_blocks.py SEED ROUNDS [FORMS]`. The last line printed names a crash.
A block is rounded up to its size class, which would hide a short overrun at most other lengths.
"""

import sys
from random import Random

from fast_paths import pairs

from rasher.runtime import safepoint
from rasher.system.evaluation import evaluate
from rasher.values import bridge

HEADER = 64
# The sizes of some classes: short lists, vector loops, and work that threads share.
BLOCKS = [96, 128, 160, 256, 512, 640, 1024, 5120, 16384, 163840, 1310720]
# A list of each kind, by the bits of an element.
LISTS = {
    1: ["2|𝕩"],
    8: ["7|𝕩", "'a'+7|𝕩"],
    16: ["999|7×𝕩", "'⍉'+7|𝕩"],
    32: ["4e4+7×𝕩", "'𝕩'+7|𝕩"],
    64: ["0.5+𝕩"],
}
# The variables of `fast_paths.py`, for x and y of a length and a number of columns.
ARGUMENTS = """{
  S ← •internal.Squeeze ⋄ x ← S¨ (𝕨=1)◶⟨∘‿𝕨⊸⥊, ⊢⟩¨ (⊢⋈⌽) {%s} ↕𝕩
  i ← ↕≠⊑x ⋄ j ← ↕¯1⊑≢⊑x
  S¨ x ∾ ⟨(3⌊≠)⊸↑⊑x, 0≤i, (0≤i)+(i=1)-i=0, ⌽i, 3|i, 0≤j, ⌽j, 1⟩
}"""
CHAINS = ["(x×y)+x", "+´x<y", "⌈´x-»x", "(x<y)∧m", "(m∧x≤y)/x+1", "{𝕩+1}¨x", "x{𝕨<𝕩}¨y", "{𝕨⌈𝕩}`x"]


def main(seed, rounds, count=150):
    random, done = Random(seed), 0
    forms = sorted({fast for fast, _ in pairs()})
    linear = [form for form in forms if not any(mark in form for mark in ("⌜", "⎉", "j", "⍷x"))]
    for _ in range(rounds):
        # The elements that fill a block are those of the arguments, or those of some result.
        bits, filling = random.choices(list(LISTS), k=2)
        block, columns = random.choice(BLOCKS), random.choice([1, 1, 2, 4, 8])
        shape_bytes = 0 if columns == 1 else 16 if block < 336 else 64
        size = min(8 * (block - HEADER - shape_bytes) // random.choice([bits, filling]), 1 << 21)
        build = evaluate(ARGUMENTS % random.choice(LISTS[bits]))
        values = bridge.call(build, float(columns), float(max(1, size // columns) * columns))
        for form in CHAINS + (
            random.sample(forms, count) if size < 600 else random.sample(linear, count // 12)
        ):
            print(size, bits, columns, form, flush=True)
            function = evaluate(f"{{𝕊x‿y‿z‿m‿c‿i‿k‿b‿j‿n: 1⊣•Hash {form}}}⎊0")
            done += bridge.call(function, None, values)
    print(int(done))


if __name__ == "__main__":
    safepoint.on_deep_stack(lambda: main(*map(int, sys.argv[1:])))
