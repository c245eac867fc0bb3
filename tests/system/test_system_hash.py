import pytest
from transcripts import check, command, each_line

from rasher.runtime.table import instruction_sets


@pytest.mark.parametrize("size", [1, 31, 32, 33, 255, 256, 257, 2047, 2049, 70001])
@pytest.mark.parametrize("values", ["0‿1‿1", "3‿¯5", "300‿1", "1e5‿0", "0.5‿0‿∞", '"ab"', '"a⍉"', '"𝕩a"'])
def test_storage_does_not_change_a_hash(size, values):
    wider = "⟨⟨⟩, 1‿1‿1, 999, 0.5, '𝕩', ⟨+⟩⟩"
    check(f"x←{size}⥊{values} ⋄ ≠⍷∾{{⟨•Hash (-≠⥊𝕩)↓x∾𝕩, •Hash (≠⥊𝕩)↓𝕩∾x⟩}}¨{wider} → 1")


@each_line("""
    x←99⥊0.5‿0 ⋄ x ≡○•Hash -0-x → 1
    x←99⥊0.5‿0 ⋄ (x÷x) ≡○•Hash -x÷-x → 1
    x←↕99 ⋄ ⟨1,x⟩ ≡○•Hash ⟨1,1↓0.5∾x⟩ → 1
    ≠⍷•Hash¨⟨99⥊97, 99⥊'a', 100⥊97, 9‿11⥊97, 11‿9⥊97, 99⥊0, 100⥊0⟩ → 7
    x←999⥊0 ⋄ ≠⍷•Hash¨⥊1‿2‿300‿1e5‿0.5‿¯0.5{𝕨⌾(𝕩⊸⊑)x}⌜↕999 → 5994
    ≠⍷•Hash¨{1¨⌾(𝕩⊸⊏)9999⥊0}¨⍷∧¨⥊⋈⌜˜64×↕150 → 11325
    x←↕2e5 ⋄ ≠⍷•Hash¨⌽⟜x¨0‿1‿64‿65536‿131072 → 5
    ≠⍷•Hash⟜(↕99)¨↕99 → 99
""")
def test_long_arrays(line):
    check(line)


def test_a_seed_gives_one_hash_on_any_machine():
    code = "7⊸•Hash¨⟨↕3e5, ÷↕3e5, 2|↕3e5⟩"
    settings = [
        {"RASHER_ISA": name, "RASHER_THREADS": str(n + 1)} for n, name in enumerate(instruction_sets())
    ]
    (printed,) = {command("-p", code, env=setting).stdout for setting in settings}
    assert printed.count("⟨") == 4
