import random
import re
import struct
from decimal import Decimal

import pytest
from transcripts import check, each_line, run, text

from rasher.runtime.errors import BQNError
from rasher.values import bridge
from rasher.values.numbers import format_number


@each_line("""
    •Repr 1e15‿1e14‿123456789012345678‿0.0001‿1e¯5 → "1e15‿100000000000000‿1.2345678901234568e17‿0.0001‿1e¯5"
    •Repr¨ ⟨∞, ¯∞, 0÷0, ¯0, ¯1.5e¯300, 12.25⟩ → "∞"‿"¯∞"‿"NaN"‿"0"‿"¯1.5e¯300"‿"12.25"
    •Fmt ¯∞‿¯128‿0.5 → "⟨ ¯∞ ¯128 0.5 ⟩"
    •Repr ⟨"", 0‿3⥊0, @‿1, ⟨⟨1⟩⟩, <2, +¨, 1+2˙⟩ → "⟨⟨⟩,(0‿3⥊⟨⟩),@‿1,⟨⟨1⟩⟩,(<2),+¨,1+2˙⟩"
    ∧´ (•BQN∘•Repr ≡ ⊢)¨ ⟨5000⥊1‿0, 5000⥊¯128, 5000⥊¯32768, 5000⥊-2⋆31, 5000⥊¯1.2345678901234567e¯300⟩ → 1
    •Repr ⊑⟨{𝕩}⟩ → ! no representation
    •ToUTF8 "aé⍉𝕩" → @+97‿195‿169‿226‿141‿137‿240‿157‿149‿169
    •FromUTF8¨ ⟨226‿141‿137, ¯30‿¯115‿¯119, @+226‿141‿137⟩ → 3⥊<"⍉"
    •FromUTF8 ⟨255⟩ → ! not UTF-8
    •FromUTF8 ⟨256⟩ → ! does not fit
    •ParseFloat¨ "1."‿".5"‿"-12"‿"1E+2"‿"25e-2"‿"1e999" → 1‿0.5‿¯12‿100‿0.25‿∞
    •ParseFloat "0."∾(2000⥊'0')∾"1234e2000" → 0.1234
    •ParseFloat "¯1" → ! "¯1" is not a decimal number
    •ParseFloat 48‿49 → ! string
    •Out 1 → ! string
    '𝕩'-1+2⋆¯51 → ! not a valid character
    "𝕩𝕨"+1‿1+2⋆¯51 → ! not a valid character
    "𝕩𝕨"+1+2⋆¯51 → ! not a valid character
    "ab"+2×0.5‿1 → "bd"
""")
def test_text(line):
    check(line)


@pytest.mark.parametrize(
    ("code", "picture"),
    [
        ('⟨1, "a""", ⟨2⟩⟩', '⟨ 1 "a""" ⟨ 2 ⟩ ⟩'),
        ("2‿2⥊1.5‿10‿¯20‿3", "┌─|╵   1.5 10|  ¯20    3|           ┘"),
        ('2‿2⥊"abcd"', '┌─|╵"ab|  cd"|     ┘'),
        ('2‿2‿1‿2⥊"a⍉"∾@+10‿127', '┌─|┆"a⍉|| ·␊␡||| ·a⍉|| ·␊␡"|     ┘'),
        (
            "2‿3⥊1.5e20‿1e¯9‿∞‿1e20‿2.5‿¯0.25",
            "┌─|╵    1.5e20 1e¯9  ∞|  1e20       2.5 ¯0.25|" + " " * 23 + "┘",
        ),
        ("<1", "┌·|· 1|    ┘"),
        ("⟨{𝕩}, {a⇐1}, +´÷≠, •Out⟩", "⟨ (function block) {a⇐} +´÷≠ •Out ⟩"),
    ],
)
def test_display(code, picture):
    assert "|".join(line.rstrip() for line in text(f"•Fmt {code}").split("\n")) == picture


def test_numbers_get_their_shortest_digits():
    generator = random.Random(1)
    values = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(20000)]
    values += [2.0**power for power in range(-1074, 1024)] + [float(f"1e{n}") for n in range(-323, 309)]
    values += [generator.randrange(10**6) / 10 ** generator.randrange(9) for _ in range(5000)]
    for value in values:
        if value == value:
            assert Decimal(format_number(value).replace("¯", "-")) == Decimal(repr(value))


def test_parse_float_takes_exactly_its_grammar():
    grammar = re.compile(r"-?(\.[0-9]+|[0-9]+\.?[0-9]*)([eE][-+]?[0-9]+)?")
    parse, generator = run("•ParseFloat"), random.Random(1)
    for _ in range(20000):
        source = "".join(generator.choices("0123456789" * 2 + "..eE-+ _", k=generator.randrange(20)))
        try:
            value = bridge.call(parse, None, bridge.make_string(source))
        except BQNError:
            value = None
        assert value == (float(source) if grammar.fullmatch(source) else None), source


def test_long_numbers_are_read_exactly():
    generator = random.Random(2)
    texts = ["9007199254740993", "9007199254740995", "0.50000000000000000", "1e23", "18446744073709551616"]
    texts.append("0." + "0" * 1200 + "1e1201")
    for _ in range(30000):
        digits = str(generator.randrange(10 ** generator.randrange(1, 22)))
        texts.append(f"{digits[:1]}.{digits[1:]}e{generator.randrange(-330, 310)}")
    parsed = bridge.call(run("•ParseFloat¨"), None, bridge.make_list(map(bridge.make_string, texts)))
    assert bridge.items_of(parsed) == [float(text) for text in texts]


@pytest.mark.parametrize("unit", ["a", "aé", "ab⍉", "a𝕩é", "line ⍉\r\n"])
def test_long_text_is_converted_in_pieces(unit, tmp_path):
    whole = "a" * 1_100_000 + unit * (17_000_000 // len(unit.encode())) + "é"
    (tmp_path / "in").write_bytes(("\ufeff" + whole).encode())
    assert text('"out" •FChars •FromUTF8 •ToUTF8 t←•FChars "in" ⋄ t', tmp_path) == whole
    assert (tmp_path / "out").read_bytes() == whole.encode()
    run('"out" •FLines •FLines "in"', tmp_path)
    assert (tmp_path / "out").read_bytes() == whole.replace("\r", "").encode() + b"\n"


@pytest.mark.parametrize("reader", ["•FChars", "•FLines", "•FromUTF8∘•FBytes"])
def test_a_fault_in_long_text_is_placed(reader, tmp_path):
    (tmp_path / "in").write_bytes("\ufeff".encode() + "é\n".encode() * 1_000_000 + b"\xc3")
    check(f'{reader} "in" → ! byte 3000003, on line 1000001', tmp_path)
