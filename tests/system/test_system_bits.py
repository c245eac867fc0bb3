import operator
import random

import pytest
from transcripts import check, each_line, run

from rasher.values import bridge


@each_line("""
    8‿16•bit._cast 1‿2‿¯1‿¯1 → 513‿¯1
    8‿1•bit._cast ⟨5⟩ → 1‿0‿1‿0‿0‿0‿0‿0
    8‿32•bit._cast "abcd" → ⟨1684234849⟩
    ⟨8, 16‿'c'⟩•bit._cast 73‿35 → "⍉"
    ⟨8, 8‿'u'⟩•bit._cast ¯1‿3 → 255‿3
    ⟨32‿'u', 16⟩•bit._cast ⟨¯1+2⋆32⟩ → ¯1‿¯1
    64‿32•bit._cast 1‿¯2 → 0‿1072693248‿0‿¯1073741824
    64‿32•bit._cast ⟨•ParseFloat "-0", 0÷0, -0÷0⟩ → 0‿0‿0‿¯524288‿0‿¯524288
    •Repr +´ 8‿64•bit._cast 160⥊¯1 → "NaN"
    ≢ 8‿16•bit._cast 3‿4⥊1 → 3‿2
    8‿16•bit._cast⁼ ⟨513⟩ → 1‿2
    x←↕1000 ⋄ y←16‿8•bit._cast x ⋄ y 9⌾⊑↩ ⋄ x 7⌾⊑↩ ⋄ ⊑¨ x‿y → 7‿9
    32‿8•bit._cast 8‿32•bit._cast 1↓401⥊↕100 → 1↓401⥊↕100
    8‿16•bit._cast 1‿2‿3 → ! do not divide
    8‿16•bit._cast 300‿2 → ! does not fit
    ⟨32, 32‿'c'⟩•bit._cast ⟨¯1⟩ → ! valid character
    8‿12•bit._cast 1‿2‿3 → ! width
    8‿1•bit._cast 1 → ! rank
    1•bit._not 1‿0‿0 → 0‿1‿1
    8•bit._neg ¯128‿5 → ¯128‿¯5
    64‿32•bit._neg 1‿0 → ¯1‿¯1
    1‿0 2‿1•bit._or 0‿0‿0‿1 → 1‿0‿1‿1
    (2‿2⥊↕4) 16•bit._add ⟨10⟩ → 2‿2⥊10+↕4
    (4⥊¯1) 128‿32•bit._xor ↕8 → ¯1-↕8
    1‿2 8•bit._add 1‿2‿3 → ! same shape
    4‿1•bit._add˜ 8⥊1 → ! from 8 to 64
    ⟨⟩ 8•bit._and ⟨⟩ → ⟨⟩
""")
def test_bits(line):
    check(line)


OPERATORS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor, "add": operator.add}
OPERATORS |= {"sub": operator.sub, "mul": operator.mul}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("width", [8, 16, 32, 64])
@pytest.mark.parametrize(("w_units", "x_units"), [(70, 70), (1, 70), (70, 1)])
def test_operations_wrap(name, width, w_units, x_units):
    generator = random.Random(width)
    w, x = ([generator.getrandbits(width) for _ in range(count)] for count in (w_units, x_units))

    def as_bytes(numbers):
        data = b"".join((number % 2**width).to_bytes(width // 8, "little") for number in numbers)
        return bridge.make_list(memoryview(data).cast("b"))

    expected = map(OPERATORS[name], w * (70 // w_units), x * (70 // x_units))
    result = bridge.call(run(f"{width}‿8•bit._{name}"), as_bytes(w), as_bytes(x))
    assert bridge.match(result, as_bytes(expected))
