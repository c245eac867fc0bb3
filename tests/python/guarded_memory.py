"""Runs primitives on borrowed arrays that lie against unreadable pages, and on NaNs of all bits set.

Each array is overwritten before its result is checked, so no result may still read it.
"""

import ctypes
import itertools
import mmap

import numpy as np

import rasher
from rasher.syntax.bytecode import FUNCTIONS

SOURCES = [
    *(f"{f}𝕩" for f in FUNCTIONS),
    *(form.format(f) for f in FUNCTIONS for form in ("𝕩{}𝕩", "1{}𝕩", "𝕩{}1", "1‿0{}𝕩", "𝕩{}1‿0", "{}˘∘‿3⥊𝕩")),
    *(form.format(f) for f in "+-×÷⌊⌈∧∨≠<|⊣" for form in ("{}´𝕩", "{}`𝕩", "{}˝∘‿3⥊𝕩", "{}´˘∘‿3⥊𝕩", "{}´-𝕩")),
    *(
        "(2|↕≠𝕩)/𝕩",
        "(⌽↕≠𝕩)⊏𝕩",
        "(3|↕≠𝕩)⊔𝕩",
        "⍉∘‿3⥊𝕩",
        "2↑˘∘‿3⥊𝕩",
        "1⌽˘∘‿3⥊𝕩",
        "{𝕩+1}¨𝕩",
        "{𝕨+𝕩}´𝕩",
        "{𝕨⌈𝕩}`𝕩",
    ),
    *(
        "•math.Sum 𝕩",
        "𝕩•math.MatMul 𝕩",
        "•math.Sin 𝕩",
        "•Hash 𝕩",
        "•Repr 𝕩",
        "32‿8•bit._cast 𝕩",
        "⊑𝕩",
        "(2↑𝕩)+1‿2",
    ),
    *("{s←0 ⋄ a←𝕩 ⋄ {s+↩𝕩⊑a}¨↕≠a ⋄ s}𝕩", "+´⥊𝕩×⌜1‿2"),
    *(f"{f} 3‿∘⥊𝕩" for f in ("⊏", "1⊏", "⥊", "<˘", "⊢˝", "⊣˝", "1↓", "2↑", "↑", "⊑<˘", "⊢˘", "⋈˝")),
    *("200↑𝕩", "¯200↑𝕩", "¯1↓𝕩", "200⥊𝕩", "∾⟨𝕩⟩", "(0×↕≠𝕩)⊔𝕩", "{𝕩↓˜↩1}𝕩", "{𝕩↑˜↩200}𝕩"),
]
QUADRATIC = ("↑𝕩", "↓𝕩", "↕𝕩", "𝕩↕𝕩", "𝕩⥊𝕩", "𝕩↑𝕩", "𝕩↓𝕩")
PAGE, ROOM = mmap.PAGESIZE, 512 * mmap.PAGESIZE

pages = np.frombuffer(mmap.mmap(-1, ROOM + 2 * PAGE), np.uint8)
for guard in 0, PAGE + ROOM:
    assert (
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + guard), ctypes.c_size_t(PAGE), 0) == 0
    )
functions = {source: rasher.eval(f"{{⟨{source}⟩}}⎊0") for source in SOURCES if source not in QUADRATIC}
same = rasher.eval("{0=•Type 𝕨 ? 𝕨≡○≢𝕩 ? (𝕨≡𝕩) ∨ ∧´⥊𝕨𝕊¨𝕩; (𝕨≡𝕩) ∨ (𝕨≢𝕨)∧𝕩≢𝕩}")
for code, size, at_end, nans in itertools.product("bhid", [303, 140_001], [False, True], [False, True]):
    length = size * np.dtype(code).itemsize
    start = PAGE + at_end * (ROOM - length)
    x = pages[start : start + length].view(code)
    x[:] = np.arange(size) % 5
    if nans:
        if code != "d":
            continue
        x.view(np.int64)[::2] = -1 if at_end else 2**63 - 1
    copy = rasher.eval("x", x=x.tolist())
    for source, f in functions.items():
        print(code, size, at_end, nans, source, flush=True)
        result, saved = f(x), x.copy()
        x[:] = 9
        if size < 1000 or (nans and "´" in source):
            assert same(result, f(copy))
        x[:] = saved
