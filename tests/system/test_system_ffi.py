import ctypes.util
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from transcripts import check, command, each_line

from rasher.runtime.errors import Refusal
from rasher.system.ffi.spelling import parse_type

PRELUDE = """
C ← {"fixture.so" •FFI 𝕩} ⋄ _call ← {(C 𝕗){𝔽}} ⋄ _libc ← {(@ •FFI 𝕗){𝔽}} ⋄ item ← "{u8,f64,[2]i16}"
New ← {⟨"*"∾𝕩, "calloc", "u64", "u64"⟩ _libc 1‿999}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("ffi")
    source = Path(__file__).with_name("fixture.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "fixture.so", source], check=True)
    return folder


@each_line("""
    "f64"‿"mixed"‿"i8"‿"u16"‿"f32"‿"i64"‿"f64" _call ¯1‿65535‿0.5‿1e12‿0.25 → 1e12+65534.75
    "i8"‿"negate"‿">i8" _call 5 → ¯5
    "i8"‿"negate"‿">i8" _call 128 → ! 128 does not fit in i8
    "i8"‿"negate"‿">i8" _call 1.5 → ! does not fit
    "u64"‿"same"‿">u64" _call ¯1 → ! does not fit
    "u64"‿"same"‿">u64" _call 2⋆53 → ! does not fit
    "u64"‿"same"‿">i64" _call ¯1 → ! too large
    ""‿"same"‿"u64" _call ⟨1⟩ → @
    5 "i32"‿"subtract"‿">𝕨i32"‿"𝕩>i32" _call 3 → 2
    ⟨5⟩ "i32"‿"subtract"‿"i32"‿"𝕨i32" _call ⟨3⟩ → ¯2
    "i32"‿"subtract"‿"i32"‿"𝕨i32" _call ⟨3⟩ → ! needs a left argument
    "i32"‿"subtract"‿"i32"‿"i32" _call ⟨3⟩ → ! length 2
    C "i32"‿"subtract"‿">i32"‿"i32" → ! only one
    "u64:c8"‿"same"‿">u64:i16" _call 4⥊25185 → "abababab"
    "u64:u1"‿"same"‿">u64" _call 5 → 64↑1‿0‿1
    "u64"‿"same"‿">u64:i8" _call 1‿2 → ! whole number
    "a"‿"same"‿">a" _call¨ ⟨1.5, 'x', "text", +⟩ → ⟨1.5, 'x', "text", +⟩
    x←1e5+↕3 ⋄ x ⋈ ""‿"increment"‿"&i32"‿"i32" _call x‿2 → ⟨1e5+↕3, ⟨1e5+1‿2‿2⟩⟩
    "&"‿"increment"‿"&i32:c8"‿"i32" _call "abcdefgh"‿2 → "bbcdffgh"
    ""‿"increment"‿"&·i32"‿"i32" _call ⟨↕3, 3⟩ → @
    "i32"‿"count_up"‿"⥊u8"‿"i32" _call 3‿3 → ⟨3, 250‿251‿252⟩
    "i32"‿"count_up"‿"⥊·u8"‿"i32" _call 3‿3 → 3
    ""‿"halve"‿"&f32"‿"&i64" _call ⟨⟨3⟩, ⟨¯1e15⟩⟩ → ⟨⟨1.5⟩, ⟨¯5e14⟩⟩
    "&"‿"increment"‿"&i32"‿"i32" _call ⟨⟨2⋆31⟩, 1⟩ → ! does not fit in i32
    "&"‿"count_up"‿"&u8"‿"i32" _call ⟨⟨¯1⟩, 1⟩ → ! does not fit in u8
    ⟨item, "heavier", ">"∾item⟩ _call ⟨254, 1.5, 3‿4⟩ → ⟨255, 3, 3‿3⟩
    ⟨item, "heavier", ">"∾item⟩ _call ⟨254, 1.5⟩ → ! length 3
    "{f32,f32}"‿"swapped"‿">{[2]f32}" _call ⟨1‿2⟩ → 2‿1
    ⟨"&", "retag", "&"∾item, "i32"⟩ _call ⟨2⥊<⟨9, π, 1‿2⟩, 2⟩ → ⟨⟨0, π, 1‿2⟩, ⟨1, π, 1‿2⟩⟩
    "i32"‿"total"‿">{*i32,u64}" _call ⟨↕10, 10⟩ → 45
    "i8:c8"‿"initial"‿"**i8:c8"‿"i32" _call ⟨"ab"‿"cd", 1⟩ → "c"
    "u64"‿"strlen"‿">[3]u8" _libc 1‿2‿0 → 2
    "u64"‿"strlen"‿">*u8:c8" _libc "hello"∾@ → 5
    p ← "*u8:c8"‿"strchr"‿"*u8:c8"‿"i32" _libc ⟨"hello"∾@, 'l'-@⟩ ⋄ ∾p.Read¨ ↕3 → "llo"
    p ← New "i32" ⋄ p.Write¨˜ ↕4 ⋄ ""‿"increment"‿"*i32"‿"i32" _call (p.Add 1)‿2 ⋄ p.Read¨ ↕4 → 0‿2‿3‿3
    p ← New "i32" ⋄ p ≡ "&"‿"increment"‿"&"‿"i32" _call p‿2 → 1
    ""‿"increment"‿"*i32"‿"i32" _call (New "i16")‿0 → ! cannot stand for *i32
    p ← New item ⋄ 2 p.Write ⟨1, 2, 3‿4⟩ ⋄ ((p.Field 2).Field 1).Read 2 → 4
    p ← New "i16" ⋄ p.Write 513 ⋄ (p.Cast "u8").Read¨ ↕2 → 1‿2
    p ← New "i16" ⋄ (p.Add 5).Sub p.Sub 2 → 7
    p ← New "*i16" ⋄ p.Write q ← New "i16" ⋄ q.Write 7 ⋄ (p.Read 0).Read 0 → 7
    (New "*i16").Write 1‿2 → ! pointer object
    ((New "*i16").Read 0).Read 0 → ! null
    (New "").Read 0 → ! untyped
    (New "i8").Field 0 → ! no field
    C "i32"‿"nonesuch" → ! no function "nonesuch"
    "none.so" •FFI ""‿"f" → ! none.so
    C ""‿"same"‿"f16" → ! "f16" cannot stand there
    C "&i32"‿"same" → ! can only begin an argument
    C "&"‿"same"‿"*i32" → ! exactly one
    C ""‿"same"‿"i32:f64" → ! do not divide
""")
def test_calls(line, folder):
    check(line, folder, PRELUDE)


def test_the_maths_library_by_its_bare_name():
    check(f'2 {{𝕨 ("{ctypes.util.find_library("m")}" •FFI "f64"‿"pow"‿">𝕨f64"‿">f64"){{𝔽}} 𝕩}} 10 → 1024')


def test_output_from_c_keeps_its_place(folder):
    result = command("-e", PRELUDE + '•Out "a" ⋄ ""‿"speak" _call ⟨⟩ ⋄ •Out "b"', cwd=folder)
    assert result.stdout == "a\nfrom C\nb\n"


def test_any_type_is_refused_or_read_back():
    pieces = [*"*&⥊·{},:a[]", "[3]", "[0]", "i8", "u64", "f32", "c8", "u1", "i", "9"]
    generator, accepted = random.Random(1), 0
    for _ in range(20000):
        text = "".join(generator.choices(pieces, k=generator.randrange(7)))
        try:
            kind = parse_type(text, True)
        except Refusal:
            continue
        accepted += 1
        assert parse_type(str(kind), True) == kind
        assert kind.size >= 0
    assert accepted > 100
