#!/usr/bin/env rasher
# The Mandelbrot set, as a grey PGM picture: rasher mandelbrot.bqn FILE [WIDTH]
"Usage: rasher mandelbrot.bqn FILE [WIDTH]" ! ⊑ (≠•args) ∊ 1‿2
path‿width ← •ParseFloat⌾(1⊸⊑) 2↑ •args ∾ ⟨"900"⟩
height ← ⌊width÷1.25
limit ← 100

Axis ← {n 𝕊 low‿high: low + (high-low) × (0.5+↕n) ÷ n}
re ← height‿width ⥊ width Axis ¯2.2‿0.8
im ← ⍉ width‿height ⥊ height Axis ¯1.2‿1.2

# A point that has escaped goes on to ∞ or NaN, and is never counted again.
Step ← {𝕊 x‿y‿count: ⟨re+(x×x)-y×y, im+2×x×y, count+4≥(x×x)+y×y⟩}
count ← 2⊑ Step⍟limit ⟨re, im, 0⟩

grey ← ⌊255 × √(count<limit) × count÷limit
header ← ∾⟨"P5 ", •Repr width, " ", •Repr height, " 255", @+10⟩
(•wdpath •file.At path) •FBytes header ∾ @+⥊grey
