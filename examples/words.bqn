#!/usr/bin/env rasher
# The commonest words of a text: rasher words.bqn FILE [COUNT]
"Usage: rasher words.bqn FILE [COUNT]" ! ⊑ (≠•args) ∊ 1‿2
path‿count ← 2↑ •args ∾ ⟨"10"⟩

text ← •FChars •wdpath •file.At path
lower ← text + 32 × ('A'≤text) ∧ text≤'Z'
Within ← {low‿high 𝕊 𝕩: (low≤𝕩) ∧ 𝕩≤high}
isLetter ← ∨´ Within⟜lower¨ ⟨"az", "àÿ", @+768‿879⟩  # The last are accents that stand apart.
starts ← isLetter > »isLetter
words ← (1 -˜ isLetter × +`starts) ⊔ lower

distinct ← ⍷words
counts ← /⁼ ⊐words
top ← ((•ParseFloat count) ⌊ ≠counts) ↑ ⍒counts
(top⊏counts) {•Out (¯7↑•Repr 𝕨) ∾ " " ∾ 𝕩}¨ top⊏distinct
