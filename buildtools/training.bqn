# Everyday BQN on small values, which the C compiler watches to learn which paths are common.

r ← •MakeRand 1
Split ← {((¬-˜⊢×·+`»⊸>)𝕨≠𝕩)⊔𝕩}
Nat ← 10⊸×⊸+˜´∘⌽-⟜'0'
Trim ← (∨`∧∨`⌾⌽)∘(' '⊸≠)⊸/

# A parser and evaluator of expressions, with headers, namespaces and closures.
Lexer ← {
  words ← ' ' Split 𝕩 ⋄ at ← 0
  Peek ⇐ {𝕊: at<≠words ? at⊑words ; ""}
  Next ⇐ {𝕊: word←Peek@ ⋄ at+↩1 ⋄ word}
}
Parse ← {𝕊 lexer:
  Atom ← {
    "(": inner←Sum@ ⋄ ! ")"≡lexer.Next@ ⋄ inner;
    ∧´𝕩∊'0'+↕10 ? ⟨"number", Nat 𝕩⟩;
    ⟨"name", 𝕩⟩
  }∘lexer.Next
  _chain_ ← {Operand←𝔽 ⋄ {⟨lexer.Next@, 𝕩, Operand@⟩}•_while_(⊑𝕘∊˜·<lexer.Peek) Operand 𝕩}
  Sum ← (Atom _chain_ ⟨"*"⟩) _chain_ ⟨"+","-"⟩
  Sum@
}
Env ← {names‿values ⇐ 𝕩 ⋄ Get ⇐ values⊑˜·⊑names⊐< ⋄ Has ⇐ ⊑names∊˜<}
Eval ← {
  ·𝕊"number"‿n: n;
  env𝕊"name"‿n: env.Has◶0‿env.Get n;
  env𝕊op‿a‿b: (env𝕊a) (⊑"+-*"⊐op)◶+‿-‿× env𝕊b
}
Expressions ← {𝕊:
  text ← Trim "  ( 12 + x ) * ( y - 3 * x ) + "∾(•Fmt 𝕩)∾" * width "
  (Env ⟨"x"‿"y"‿"width", 𝕩‿2.5‿80⟩) Eval Parse Lexer text
}

# A search of a grid, with points, a hash map and changes in place.
Search ← {𝕊:
  open ← 0<12‿12 r.Range 5 ⋄ seen ← •HashMap˜⟨⟩ ⋄ queue ← ⟨⟨6‿6,0⟩⟩ ⋄ i ← 0 ⋄ cost ← 12‿12⥊0
  Inside ← ∧´0⊸≤∧<⟜(≢open)
  Visit ← {𝕊 p‿d: Inside p ? p⊑open ? ¬seen.Has p ? p seen.Set d ⋄ cost d⌾(p⊸⊑)↩ ⋄ queue∾↩<p‿d ⋄ 1 ; 0}
  {𝕊: p‿d←i⊑queue ⋄ i+↩1 ⋄ {Visit⟨p+𝕩,d+1⟩}¨⟨0‿1,1‿0,0‿¯1,¯1‿0⟩}•_while_{𝕊:i<≠queue}@
  ⟨⌈´⥊cost, ≠⍷⊑¨seen.Keys@, +˝cost, +´˘open⟩
}

# Short lists, through most of the primitives.
Lists ← {𝕊:
  x ← (3+20|𝕩) r.Range 10 ⋄ m ← x>4 ⋄ v ← 3 r.Range 0 ⋄ s ← 'a'+x
  a ← ⟨m/x, /m, +`x, ≠`m, »∨`m, «m×x, (⍋x)⊏x, ∨x, ⍷x, ⊐x, ∊s, x⊐3‿4, 2↑x, ¯1↓x, 1⌽s, ⌽s, (2|x)⊔s, 0∾x, x≍x⟩
  b ← ⟨-⌾(m⊸/)x, 1⊸+⌾(1⊸⊑)x, ⌽⌾(0‿2⊸⊏)s, x=⌜↕3, ↕≠x, ⊑x, ⊏x, 4⥊x, <x, ⋈s, ≢x, ≡a, s≡⌽s, ⍉x≍x, >x‿x⟩
  c ← ⟨v÷√+´×˜v, v+´∘×1⌽v, (0.5×v)+1‿2‿3, ⌊255×v, |v-0.5, v⌈0.2, ⌊´v, 7|x×x, ¬m, m∧x<8⟩
  d ← ⟨∾⥊¨a, ≠¨b, c∾¨1, 1⊸↓¨s‿s, ⊣⍟(>○≠)´a, s‿s⊐<s, ∧s‿"ab", {𝕨+2×𝕩}`x, {𝕨∾𝕩}˝x≍x, ⌽˘x≍x⟩
  t ← x≍⌽x
  e ← ⟨+´˘t, ⌈˝t, +`t, »˘t, ⊏˘t, 1↓˘t, t∾˘t, t≍˘t, <˘t, ∨´˘t>4, 1↓t, t∾t, ⌽t, »t, t+1, t=t, ∘‿1⥊x, ⌽⌾⥊t, ⌽⌾(1⊸↓)x⟩
  f ← ⟨⥊t, ⥊x, ⊏t, ≍x, ≍t, ¯1↓t, ≢t, ∾˝t, ⥊˘t, ¯1⊑˘t, 2↑˘t, t≡˘⌽t, ≠˘t, ⌊x, !1⟩
  {!𝕩<5}⎊0 ⊑x
}

# Stacks, queues, tables and nested state, changed a step at a time.
Steps ← {𝕊:
  stack ← queue ← ↕9 ⋄ log ← 0‿2⥊0 ⋄ board ← 30‿30⥊300 ⋄ memory ← ⟨↕400, "", 400⥊0⟩
  Push ← {𝕨∾𝕩}
  {𝕊 k:
    stack∾↩k‿1 ⋄ top←¯1⊑stack ⋄ stack↓˜↩¯1 ⋄ stack Push↩top ⋄ queue↩(1↓queue)∾k‿k ⋄ log∾↩k‿top
    board k⌾(k⊑⥊)↩ ⋄ board -⌾((30|k‿7)⊸⊑)↩ ⋄ board ⌽⌾((30|k)⊸⊏)↩ ⋄ stack 0¨⌾(1‿3⊸⊏)↩
    memory {-⟜2⌾(k⊸⊑)𝕩}⌾⊑↩ ⋄ memory ∾⟜'x'⌾(1⊸⊑)↩ ⋄ memory 1⌾(k⊑2⊸⊑)↩ ⋄ k
  }¨↕400
}

Tree ← {0=𝕩 ? ⟨⟩ ; ⟨𝕊𝕩-1, 𝕩, 𝕊𝕩-1⟩}
Total ← {⟨⟩: 0 ; left‿n‿right: n+(𝕊left)+𝕊right}
Counter ← {n←𝕩 ⋄ {n+↩𝕩}}
Holder ← {held←𝕩 ⋄ {held↩𝕩}}
Objects ← {𝕊: (Total Tree 4) + +´{𝕏 2}¨Counter¨↕8 ⋄ (Holder "")¨↑"held"}

Source ← {𝕊: •BQN "F←{𝕊 a‿b: c←a+b×2 ⋄ c>3 ? ⟨c,""text""⟩ ; (⊢-⌊)¨𝕩}⋄n←{v⇐F 𝕩}1‿"∾(•Fmt 𝕩)∾"⋄n.v"}

Expressions¨↕3000
Search¨↕150
Lists¨↕4000
Steps¨↕40
Objects¨↕3000
Source¨↕600
