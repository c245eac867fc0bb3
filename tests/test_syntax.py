import json
import math
from pathlib import Path

import pytest

from rasher.syntax import bytecode
from rasher.syntax.bytecode import SourceError
from rasher.syntax.compiler import compile_source, normalize_name

CASES = Path(__file__).parent.parent.parent / "shared" / "cases"
OPCODES = {code: name for name, code in vars(bytecode).items() if len(name) == 4 and name.isupper()}
ARGUMENTS = dict.fromkeys("PUSH DFND LSTO LSTM ARMO ARMM FLDO ALIM".split(), 1) | {"VARO": 2, "VARM": 2}


def instructions(program):
    place = 0
    while place < len(program.code):
        name = OPCODES[program.code[place]]
        end = place + 1 + ARGUMENTS.get(name, 0)
        yield place, name, program.code[place + 1 : end]
        place = end


def listing(program):
    words = []
    for _, name, arguments in instructions(program):
        if name == "PUSH":
            constant = program.constants[arguments[0]]
            words.append(constant[1] if isinstance(constant, tuple) else f"{constant:g}")
        elif name in ("FLDO", "ALIM"):
            words.append(f"{name}.{program.names[arguments[0]]}")
        else:
            words.append(name + ".".join(map(str, arguments)))
    return " ".join(words)


@pytest.mark.parametrize(
    ("source", "constant"),
    [
        ("12", 12.0),
        ("¯1_000", -1000.0),
        ("1.5E¯2", 0.015),
        ("9007199254740993", 2.0**53),
        ("9007199254740993.00000000000000000001", 2.0**53 + 2),
        ("2.4703282292062328e¯324", 5e-324),
        ("1e400", math.inf),
        ("¯∞", -math.inf),
        ("π", math.pi),
        ("¯πe2", -314.1592653589793),
        ("¯0", 0.0),
        ('"a""#b"', 'a"#b'),
        ('""', ""),
        ("'''", ("character", 39)),
        ("'𝕩' # comment", ("character", 0x1D569)),
        ("@", ("character", 0)),
        ("⌾", ("primitive", "⌾")),
        ("•_While_", ("system", "while")),
    ],
)
def test_constant(source, constant):
    assert repr(compile_source(source).constants) == repr([constant])


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("1+-2", "2 - FN1C + 1 FN2C RETN"),
        ("1\r\n\r\n2,", "1 POPS 2 RETN"),
        ("+¨∘-1‿2", "1 2 LSTO2 - ∘ ¨ + MD1C MD2C FN1C RETN"),
        ("⌊1+·-×", "× - TR2D + 1 TR3D ⌊ TR2D RETN"),
        ("[1,⟨⟩]", "1 LSTO0 ARMO2 RETN"),
        ("1+·⋄2", "+ 1 POPS POPS 2 RETN"),
        ("(2+·)-1", "1 - FN1C + 2 POPS POPS RETN"),
        ("a_B←1⋄Ab 2", "1 VARM0.0 SETN POPS 2 VARO0.0 FN1C RETN"),
        ("a←1⋄a+↩2⋄a-↩", "1 VARM0.0 SETN POPS 2 + VARM0.0 SETM POPS - VARM0.0 SETC RETN"),
        ("[a,·]‿⟨b⇐c⟩←1", "1 VARM0.0 NOTM ARMM2 VARM0.1 ALIM.c LSTM1 LSTM2 SETN RETN"),
        ("a⇐⋄a←1", "VARM0.0 POPS 1 VARM0.0 SETN RETD"),
        ("•a.b.C 1", "1 a FLDO.b FLDO.c FN1C RETN"),
        ("{a←a}⋄a←1", "DFND1 POPS 1 VARM0.0 SETN RETN VARO1.0 VARM0.0 SETN RETN"),
        ("{(-𝕨)+𝕩}", "DFND1 RETN VARO0.1 + VARO0.2 - FN1O FN2O RETN"),
        ("{𝕨+-}", "DFND1 RETN - + VARO0.2 TR3O RETN"),
        ("{1-𝕨}", "DFND1 RETN VARO0.2 - 1 FN2C RETN"),
        ("{𝔽𝕘}", "DFND1 RETN VARO0.2 VARO0.1 FN1C RETN"),
        ("{w𝕊1⋄:w⋄?2}", "DFND1 RETN VARO0.1 1 VFYM SETH VARO0.2 VARM0.3 SETN POPS VARO0.3 PRED 2 RETN"),
    ],
)
def test_code(source, code):
    assert listing(compile_source(source)) == code


@pytest.mark.parametrize(
    ("source", "block"),
    [
        ("{1}", (0, 1, 1)),
        ("{a:1?2;3}", (0, 1, [[1, 2]])),
        ("{𝕩}", (0, 0, 1)),
        ("{𝕣}", (1, 1, 1)),
        ("{𝕩𝔾𝕩}", (2, 0, 1)),
        ("{F _m_ g:1}", (2, 1, 1)),
        ("{F _m x:1}", (1, 0, [[1], []])),
        ("{𝕩?1;2;3}", (0, 0, [[1, 2], [1, 3]])),
        ("{𝕨}", (0, 0, [[], [1]])),
        ("{𝕩?1;𝕎?2;3}", (0, 0, [[1], [1, 2, 3]])),
        ("{𝕊⁼:1}", (0, 0, [[], [], [1], [1]])),
        ("{𝕊⁼x:1;w𝕊⁼x:2;w𝕊˜⁼x:3;4}", (0, 0, [[4], [4], [1], [2], [3]])),
    ],
)
def test_block(source, block):
    assert compile_source(source).blocks[1] == block


def test_bodies_name_their_variables_and_exports():
    program = compile_source("{𝕩⋄a←1⋄B_c⇐+}")
    _, count, names, exported = program.bodies[1]
    assert (count, [program.names[name] for name in names], exported) == (5, ["a", "bc"], [0, 1])


def test_spans():
    source = "Fn←{𝕩}⋄1(+-×)•x Fn¨2"
    program = compile_source(source)
    spans = [(name, source[program.starts[at] : program.ends[at]]) for at, name, _ in instructions(program)]
    assert len(program.starts) == len(program.ends) == len(program.code)
    expected = [
        ("DFND", "{𝕩}"),
        ("VARM", "Fn"),
        ("SETN", "←"),
        ("PUSH", "•x"),
        ("FN2C", "Fn¨"),
        ("FN2C", "(+-×)"),
    ]
    assert [span for span in spans if span in expected] == expected


# The failing part of each source is between « and ».
@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("«# comment\n»", "Empty program"),
        ("1«\u00a0»+2", "no-break space"),
        ("«“»a”", "curly quote"),
        ('1∾«"»a""', "Unclosed string"),
        ("«'»ab'", "exactly one character"),
        *(
            (f"1+«{number}»", "Malformed number")
            for number in ("1e", ".5", "1.2.3", "∞e2", "¯", "1¯2", "π2", "2x")
        ),
        ("«_1»", "needs a letter"),
        ("{«a𝕣»}", "𝕣 cannot be part"),
        ("«•» a", "system value"),
        ("«(»1", "never closed"),
        ("1«⟩»", "no opening"),
        ("(1«]»", "expected )"),
        ("(1«⋄»2)", "Parentheses cannot hold"),
        ("«()»", "cannot be empty"),
        ("«[]»", "at least one cell"),
        ("«1» 2", "Two subjects"),
        ("«1»+", "in a train"),
        ("1«‿»", "each side"),
        ("«¨»+", "left operand"),
        ("+«∘»", "right operand"),
        ("«·»¨", "an operand"),
        ("1‿«·»", "an element"),
        ("a←«·»", "assigned"),
        ("«1+·»", "a result"),
        ("a«←»+", "Role mismatch"),
        ("+F«←»-", "parentheses"),
        ("a«←»", "needs a value"),
        ("«1»←2", "Only a name"),
        ("a←1⋄«a.b»↩2", "Only a name"),
        ("a←1⋄a‿«·»+↩2", "no value to modify"),
        ("[«a⇐b»]←1", "alias"),
        ("{«𝕩»←1}", "special name"),
        ("«𝕩»", "inside a block"),
        ("«B»⋄b←1", "Undefined identifier B"),
        ("a←1⋄«A»←+", "Redefinition of A"),
        ("a←1⋄{«a»⇐}", "Cannot export a"),
        ("a←1⋄(«a⇐»)", "export statement"),
        ("+«.»a", "must follow a subject"),
        ("1«?»2", "directly inside"),
        ("{1?«}»", "must end with"),
        ("{1⋄𝕊x«:»1}", "one header"),
        ("{«𝕊x»:𝕗}", "another type"),
        ("{«𝔽_𝕣»:𝕩}", "no arguments"),
        ("{«_m x»:1}", "missing an operand"),
        ("{«𝕊˜⁼x»:1}", "needs a left argument"),
        ("{𝕊«𝕨»:1}", "another part"),
        ("{«𝕩»;𝕊x:1}", "must come after"),
        ("{𝕩;𝕩;«𝕩»}", "at most two"),
        ("{1;«2»}", "never run"),
        ("{𝕊x:«𝕨»}", "never has a left argument"),
    ],
)
def test_error(marked, message):
    with pytest.raises(SourceError) as caught:
        compile_source(marked.replace("«", "").replace("»", ""))
    assert message in caught.value.message
    assert (caught.value.start, caught.value.end) == (marked.index("«"), marked.index("»") - 1)


def test_existing_variables():
    program = compile_source("c←b⋄a←2", ["a", "unused", "b"], redefine=True)
    assert listing(program) == "VARO0.0 VARM0.2 SETN POPS 2 VARM0.1 SETN RETN"
    assert [program.names[name] for name in program.bodies[0][2]] == ["b", "a", "c"]
    with pytest.raises(SourceError, match="Redefinition"):
        compile_source("a←2", ["a"])


def test_other_primitives():
    assert listing(compile_source("%$1", roles={"%": 1, "$": 2})) == "1 $ % MD1C FN1C RETN"
    with pytest.raises(SourceError, match="Unknown character"):
        compile_source("+", roles={})


def test_normalize_name():
    assert normalize_name("_Ab_c_") == "abc"


@pytest.mark.parametrize(
    ("opening", "middle", "closing", "opcode"),
    [
        ("1+", "1", "", "FN2C"),
        ("+-", "×", "", "TR3D"),
        ("", "+", "¨", "MD1C"),
        ("(-", "1", ")", "FN1C"),
        ("⟨", "", "⟩", "LSTO"),
        ("{", "1", "}", "DFND"),
    ],
)
def test_long_and_deep_programs(opening, middle, closing, opcode):
    count = 200_000
    program = compile_source(opening * count + middle + closing * count)
    assert sum(name == opcode for _, name, _ in instructions(program)) == count


@pytest.mark.skipif(not CASES.exists(), reason="../shared is absent")
def test_every_shared_case_with_a_value_compiles():
    cases = [json.loads(line) for path in CASES.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    for case in cases:
        if case["value"] is not None:
            assert compile_source(case["expr"]).blocks[0] == (0, 1, 0)
