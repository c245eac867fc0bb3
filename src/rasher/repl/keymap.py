"""The standard BQN keyboard: the glyph that each key gives after a backslash."""

_KEYS = r"""`1234568 90-= ~!@#$%^&*()_+ qwertuiop[] QWERTIOP{} asdfghjkl;' ASFGHKL:" zxcvbm,./ ZXVBM<>?"""
_GLYPHS = """˜˘¨⁼⌜´˝∞ ¯•÷× ¬⎉⚇⍟◶⊘⎊⍎⍕⟨⟩√⋆ ⌽𝕨∊↑∧⊔⊏⊐π←→ ↙𝕎⍷𝕣⍋⊑⊒⍳⊣⊢ ⍉𝕤↕𝕗𝕘⊸∘○⟜⋄↩ ↖𝕊𝔽𝔾«⌾»·˙ ⥊𝕩↓∨⌊≡∾≍≠ ⋈𝕏⍒⌈≢≤≥⇐"""

# A space only groups the rows above; its own glyph is the ligature.
KEYMAP = dict(zip(_KEYS, _GLYPHS, strict=True)) | {" ": "‿"}
