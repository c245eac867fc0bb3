"""Feeds random input to what reads or writes text. Run as `python fuzzers.py SECONDS [SEED [NAME…]]`.

Each fuzzer makes an input and checks one. Any failure but a BQN error is a fault.
To find the input of a crash or a hang, set RASHER_FUZZ_TRACE, which prints each one first.
"""

import faulthandler
import math
import os
import re
import struct
import sys
import time
from decimal import Context, Decimal
from random import Random

from rasher.runtime import memory, safepoint
from rasher.runtime.errors import BQNError, Refusal
from rasher.syntax.bytecode import FUNCTIONS
from rasher.system.evaluation import evaluate, report
from rasher.system.ffi.spelling import parse_type
from rasher.values import bridge
from rasher.values.array import Array

# For each seed.
INPUTS = 5000

MODIFIERS1, MODIFIERS2 = "˙˜˘¨⌜⁼´˝`", "∘○⊸⟜⌾⊘◶⎉⚇⍟⎊"
NUMBERS = (
    "0 1 2 3 ¯1 ¯2 7 64 300 0.5 ¯1e¯7 1e15 1e300 ∞ ¯∞ (0÷0) π 2147483648 4294967296 9007199254740992".split()
)
ATOMS = [*NUMBERS, "'a'", "@", "'𝕩'", "(@+10)", "'\"'", "(@+55296)"]
TOKENS = [
    *FUNCTIONS
    + MODIFIERS1
    + MODIFIERS2
    + "(){}⟨⟩[]‿·←⇐↩⋄,:;?.#'\"•¯_ \n\r\t\0\u00a0“\ufeff\ud800é𝕨𝕩𝕗𝕘𝕤𝕣𝕎𝕏𝔽𝔾𝕊",
    *"a b F _m _d_ _𝕣 _𝕣_ •Fmt •Repr •math •Type 1e 1e¯ 1_0 1.".split(),
    *ATOMS,
]
PROGRAMS = [
    "a‿b←1‿2 ⋄ F←{𝕨𝕊⟨a,b⟩: a>b ? a; 𝕊⁼𝕩: 𝕩; 𝕩} ⋄ a F b‿a",
    "n←{a⇐1 ⋄ F⇐{a+↩𝕩}} ⋄ ⟨b⇐a, F⟩←n ⋄ n.F b",
    "_m←{F _𝕣 x: F x; 𝔽˜𝕩} ⋄ _d_←{𝕨𝔽○𝔾𝕩} ⋄ 1 (+_m) _d_ - 2",
    "[a,·]←[1‿2,\"ab\"] ⋄ a -⌾⊑↩ ⋄ (·⌽⊢∾'''˙) a # c",
    '{"a"‿[b,1]: b; 𝕊·: 0; w𝕊˜⁼x: w} ⟨"a", 1‿1⟩',
]
SAFE = evaluate('{(•ReBQN {system⇐"safe"}) •_maxTime_ 0.2 𝕩}')
FORMAT, REPRESENT, PARSE, FFI = map(evaluate, ["•Fmt", "•Repr", "•ParseFloat", '{@•FFI 𝕩‿"abs"‿𝕩}'])


def call(function, text):
    return bridge.call(function, None, bridge.make_string(text))


def mutated(random, text, tokens):
    for _ in range(random.choice([0, 0, 1, 1, 2, 8])):
        start, other = (random.randint(0, len(text)) for _ in range(2))
        piece = random.choice([random.choice(tokens), "", text[other : other + random.randint(1, 12)]])
        text = text[:start] + piece + text[start + random.randint(0, 2) :]
    return text


def value(random, depth=3):
    choice = random.randrange(8 if depth else 2)
    if choice == 0:
        return random.choice(ATOMS)
    if choice == 1:
        return random.choice(["⟨⟩", '""', '"a""⟨b"', "(↕3)", "(↕2‿2)", "1‿0‿1", "(⊑⟨+´⟩)", "1", "2"])
    items = f"⟨{','.join(value(random, depth - 1) for _ in range(random.randint(1, 4)))}⟩"
    if choice < 4:
        return items
    if choice < 7:
        return f"(⟨{','.join(random.choices('0112223', k=random.choice([0, 1, 2, 2, 3, 6])))}⟩⥊{items})"
    return random.choice(["{a⇐1}", "(⊑⟨{𝕩}⟩)", f"(⊑⟨{function(random, depth - 1)}⟩)"])


def vast(random):
    """Lengths whose sums and products overflow, or an empty array that has them."""
    lengths = random.choices([0, 1, 2, 2**22, 2**31, 2**32, 2**32, 2**53, 2**61], k=random.randint(1, 3))
    shape = [*lengths, 0]
    random.shuffle(shape)
    filler = random.choice(["0", "@", "<↕2", None])
    return f"(⟨{str(shape)[1:-1]}⟩⥊{filler})" if filler else f"⟨{str(lengths)[1:-1]}⟩"


def function(random, depth=2):
    choice = random.randrange(7 if depth else 1)
    if choice < 2:
        return random.choice(FUNCTIONS)
    left, right = function(random, depth - 1), function(random, depth - 1)
    if choice < 4:
        return left + random.choice(MODIFIERS1)
    if choice == 4:
        return f"({left}{random.choice(MODIFIERS2)}({random.choice([right, value(random, 1)])}))"
    if choice == 5:
        return f"({value(random, 1)}{random.choice(MODIFIERS2)}({right}))"
    return f"({random.choice(['', value(random, 0)])} {left} {right})"


def make_source(random):
    choice = random.randrange(4)
    if choice == 0:
        return "".join(random.choices(TOKENS, k=random.randint(0, 12)))
    if choice == 1:
        return mutated(random, random.choice(PROGRAMS), TOKENS)
    left, right = (random.choice([value, value, vast])(random) for _ in range(2))
    return mutated(random, f"{random.choice(['', left])} {function(random)} {right}", TOKENS)


def check_source(text):
    try:
        result = call(SAFE, text)
        if isinstance(result, Array):
            shape = bridge.shape_of(result)
            assert min(shape, default=0) >= 0 and math.prod(shape) == bridge.size_of(result)
    except BQNError as error:
        assert report(error)


def check_format(text):
    x = evaluate(text)
    try:
        rows = bridge.text_of(bridge.call(FORMAT, None, x)).split("\n")
    except BQNError as error:
        # A few pictures have many millions of characters.
        assert error.message == "Out of memory" and text.count("⥊") > 2
        return
    assert "@+10" in text or len({*map(len, rows)}) == 1
    # NaN does not match itself, and a function in a list of source may be called.
    if not re.search("[{⊑÷]", text):
        source = bridge.text_of(bridge.call(REPRESENT, None, x))
        assert bridge.match(x, bridge.items_of(evaluate(f"⟨{source}⟩"))[0]), source


def make_float(random):
    number = struct.unpack("d", random.randbytes(8))[0]
    if not math.isfinite(2 * number) or random.random() < 0.4:
        digits = (
            "".join(random.choices("0019012345678", k=random.choice([0, 1, 3, 15, 19, 40]))) for _ in "ab"
        )
        text = ".".join(digits) + random.choice(["", f"e{random.randint(-400, 400)}", "e" + "9" * 30])
    else:
        # Halfway between two floats, and cut short, is where rounding is hardest.
        exact = Context(prec=2000)
        middle = exact.divide(exact.add(Decimal(number), Decimal(math.nextafter(number, 0))), 2)
        text = f"{middle:.{random.choice([3, 14, 16, 17, 18, 19, 25, 800])}e}"
    return mutated(random, text, "0123456789.eE-+ _¯∞\0٣")


def check_float(text):
    try:
        found = call(PARSE, text)
    except BQNError:
        found = None
    is_number = re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text)
    assert found == (float(text) if is_number else None)
    if is_number:
        assert evaluate(bridge.text_of(bridge.call(REPRESENT, None, found))) == found


def c_type(random, depth=3):
    choice = random.randrange(5 if depth else 1)
    if choice < 2:
        return random.choice("i8 u16 i32 u64 f32 f64 a * u64:i32 u8:c8 i32:u1 *:i8 u8:f64".split())
    if choice == 2:
        return random.choice(["*", "*", "&", "⥊", "&·"]) + c_type(random, depth - 1)
    if choice == 3:
        return f"[{random.choice([0, 1, 3, 8, 1000, 2**28, 2**31, 10**18])}]{c_type(random, depth - 1)}"
    return "{" + ",".join(c_type(random, depth - 1) for _ in range(random.randrange(4))) + "}"


def make_type(random):
    return mutated(random, c_type(random), [*"*&⥊·[]{},:>𝕨𝕩a09 \0", "i8", "c8", "u1", "f64"])


def check_type(text):
    try:
        kind = parse_type(text, True)
        assert kind.size >= 0 and parse_type(str(kind), True) == kind
        call(FFI, text)
    except (Refusal, BQNError):
        pass


FUZZERS = {
    "source": (make_source, check_source),
    "format": (value, check_format),
    "float": (make_float, check_float),
    "ffi": (make_type, check_type),
}


def fuzz(name, seed):
    """The inputs that fail, each with how."""
    (make, check), random = FUZZERS[name], Random(seed)
    for _ in range(INPUTS):
        text = make(random)
        if os.environ.get("RASHER_FUZZ_TRACE"):
            print(repr(text), file=sys.stderr, flush=True)
        try:
            check(text)
        except Exception as failure:
            yield f"{name}, seed {seed}: {text!r}: {failure!r}"


def main(seconds, first, names):
    faulthandler.enable()
    memory.set_limit(50 << 20)
    failures = 0
    for name in names:
        seed, end = first, time.monotonic() + seconds
        while seed == first or time.monotonic() < end:
            print(f"{name}, seed {seed}", end="\r", file=sys.stderr)
            for failure in fuzz(name, seed):
                print(failure, flush=True)
                failures += 1
            seed += 1
        print(f"{name}: {INPUTS * (seed - first)} inputs", flush=True)
    return failures


if __name__ == "__main__":
    arguments = float(sys.argv[1]), int([*sys.argv, 0][2]), sys.argv[3:] or FUZZERS
    sys.exit(safepoint.on_deep_stack(lambda: main(*arguments)) > 0)
