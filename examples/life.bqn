#!/usr/bin/env rasher
# Conway's Life on a torus, from a glider: rasher life.bqn [STEPS]
steps ← •ParseFloat ⊑ •args ∾ ⟨"4"⟩

Step ← {
  columns ← (1⌽𝕩) + 𝕩 + ¯1⌽𝕩
  block ← (1⌽˘columns) + columns + ¯1⌽˘columns  # The live cells in each 3×3 block
  (block=3) ∨ 𝕩 ∧ block=4
}

glider ← '#' = [".#.", "..#", "###"]
•Out˘ ".#" ⊏˜ Step⍟steps 8‿16↑glider
