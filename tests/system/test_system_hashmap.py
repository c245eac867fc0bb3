import random

from transcripts import check, each_line, run

from rasher.runtime import memory
from rasher.values import bridge
from rasher.values.namespace import fields_of


@each_line("""
    ("ab"‿"c" •HashMap 1‿2).Get "c" → 2
    ∞ ("ab"‿"c" •HashMap 1‿2).Get "d" → ∞
    ("ab"‿"c" •HashMap 1‿2).Get "d" → ! no such key
    ("ab"‿"c" •HashMap 1‿2).Delete "d" → ! no such key
    "aba" •HashMap ↕3 → ! duplicate
    "ab" •HashMap ↕3 → ! same length
    m←•HashMap˜↕4 ⋄ m.Delete 1 ⋄ 1 m.Set "x" ⋄ 0 m.Set 9 ⋄ (m.Keys⋈m.Values)@ → ⟨0‿2‿3‿1, 9‿2‿3‿"x"⟩
    m←•HashMap˜⟨⟩ ⋄ ⟨m⟩ ≡ ⍷⟨1 m.Set 2, m.Delete 1⟩ → 1
    m←•HashMap˜⟨0, 0÷0⟩ ⋄ m.Has¨ ⟨•ParseFloat "-0", 0÷0⟩ → 1‿0
    m←•HashMap˜⟨+¨, 2‿2⥊1, "", <1⟩ ⋄ m.Has¨ ⟨+¨, -¨, 2‿2⥊1, 4⥊1, ⟨⟩, <1, 1⟩ → 1‿0‿1‿0‿1‿1‿0
    k←↑20⥊1‿0 ⋄ m←•HashMap˜k ⋄ ∧´⥊ 2‿300‿1e6‿π‿'a' {m.Has 1↓𝕨∾𝕩}⌜ k → 1
    k←↑20⥊¯3‿999‿5 ⋄ m←•HashMap˜k ⋄ ∧´⥊ 1e6‿π‿'a' {m.Has 1↓𝕨∾𝕩}⌜ k → 1
    k←↑20⥊"aé" ⋄ m←•HashMap˜k ⋄ ∧´⥊ ⟨'⍉', '𝕩', 1⟩ {m.Has 1↓𝕨∾𝕩}⌜ k → 1
    k←↕9 ⋄ m←⟨k⟩•HashMap⟨k⟩ ⋄ k 5⌾⊑↩ ⋄ m.Get ↕9 → ↕9
    m←•HashMap˜⟨⟩ ⋄ (1+↕1e6) m.Set 2×↕1e6 ⋄ +´m.Get 1+↕1e6 → +´2×↕1e6
    m←•HashMap˜(2⋆32)×↕1e5 ⋄ m.Count@ → 1e5
""")
def test_maps(line):
    check(line)


def test_a_long_history_agrees_with_a_dictionary():
    methods, model, generator = fields_of(run("•HashMap˜⟨⟩")), {}, random.Random(1)
    for step in range(30000):
        key = generator.randrange(1 + step // 20)
        if key in model and generator.random() < (0.9 if step // 5000 % 2 else 0.2):
            bridge.call(methods["delete"], None, key)
            del model[key]
        else:
            assert bridge.call(methods["get"], -1, key) == model.get(key, -1)
            bridge.call(methods["set"], key, step)
            model[key] = step
        if step % 999 == 0:
            assert bridge.items_of(bridge.call(methods["keys"], None, 0)) == list(model)
            assert bridge.items_of(bridge.call(methods["values"], None, 0)) == list(model.values())


def test_maps_that_hold_themselves_are_freed():
    before = memory.bytes_held()
    run("{m←•HashMap˜⟨⟩ ⋄ m m.Set 1e5⥊π ⋄ 𝕩}⍟1000 0")
    assert memory.bytes_held() - before < 100 << 20
