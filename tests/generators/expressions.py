"""Programs of arithmetic, blocks and loops, on small values or on large lists."""

import random
import re

NUMBERS = "0 1 2 3 ¯1 5 7 10 ¯3 0.5 ¯2.25 127 128 255 32767 1e5 2147483647 ¯2147483648 4e15".split()
# On both sides of the thresholds for short lists, compiled loops, fusion and threads.
LENGTHS = [0, 1, 2, 3, 4, 5, 9, 31, 33, 70, 300]
LARGE = [32767, 32769, 70001, 140003, 300000]
DYADS = "++--××⌊⌈|<>≤≥=≠∧∨¬÷"


class Writer:
    """Writes expressions of a sort: n for a number, v for a short vector, l for a list, c for a character."""

    def __init__(self, seed, portable):
        self.portable = portable
        self.random = random.Random(seed)
        self.names = {sort: [] for sort in "nvlcf"}
        self.count = 0
        # A program either loops over small values or computes with large ones.
        self.is_large = self.random.random() < 0.2
        self.length = self.random.choice(LARGE)
        self.width = self.random.randint(1, 4)

    def pick(self, *options):
        return self.random.choice(options)

    def fill(self, template, depth):
        """In a template, $n and the like are expressions, ^n is a variable, and %d a dyadic function."""
        out, letters = [], iter(template)
        for letter in letters:
            if letter == "$":
                out.append(f" {self.expression(next(letters), depth - 1)} ")
            elif letter == "^":
                out.append(f" {self.pick(*self.variables(next(letters)))} ")
            elif letter == "%":
                out.append(f" {self.function(next(letters), depth - 1)} ")
            else:
                out.append(letter)
        return "".join(out)

    def variables(self, sort):
        return [name for name in self.names[sort] if name not in "𝕨𝕩"]

    def atom(self, sort):
        if self.names[sort] and self.random.random() < 0.7:
            return self.pick(*self.names[sort][-6:])
        if sort == "n":
            return self.pick(*NUMBERS[: self.pick(8, 8, len(NUMBERS))])
        if sort == "c":
            return self.pick("'a'", "'z'", "@", "'𝕩'")
        if sort == "v":
            return "⟨" + ",".join(self.atom("n") for _ in range(self.width)) + "⟩"
        length = self.length if self.is_large else self.pick(*LENGTHS)
        scale = self.pick("2|", "5|", "100-201|", "3e4-60001|", "1e9-3989×1000003|", "8÷˜1001|", "")
        return f"({scale}{self.pick(1, 7, 7919)}×↕{length})"

    def expression(self, sort, depth):
        if self.random.random() < 0.012:
            sort = self.pick(*"nvc") if self.is_large else self.pick(*"nvlc")
        if depth <= 0 or self.random.random() < 0.12:
            return self.atom(sort)
        forms = (LARGE_FORMS if self.is_large else FORMS).get(sort) or FORMS[sort]
        return f"({self.fill(self.pick(*self.allowed(forms)), depth)})"

    def function(self, kind, depth):
        """d is an arithmetic glyph; 1 and 2 are functions of so many numbers, and b gives 0 or 1."""
        if kind == "d":
            # CBQN's ⌊ and ⌈ may drop a NaN, and these two make most of those.
            return self.pick(*(DYADS.replace("÷", "").replace("|", "") if self.portable else DYADS))
        if kind == "b":
            return self.fill(self.pick("($n⊸<)", "(0=2⊸|)", "{𝕩>$n}", "(≥⟜$n)"), 0)
        if depth <= 0 or self.random.random() < 0.25:
            return self.fill(self.pick(*TACIT[kind]), depth)
        if kind == "1" and self.names["f"] and self.random.random() < 0.3:
            return self.pick(*self.names["f"])
        return self.block(["𝕩"] if kind == "1" else ["𝕨", "𝕩"], depth)

    def block(self, arguments, depth):
        outer = self.names
        bodies = []
        for last in [False] * self.pick(0, 0, 0, 1, 1, 2) + [True]:
            self.names = {sort: [name for name in names if name not in "𝕨𝕩"] for sort, names in outer.items()}
            self.names["n"] += arguments
            lines = ["𝕩"] + [self.statement(depth - 1) for _ in range(self.pick(0, 0, 1, 2))]
            test = "" if last else self.fill(self.pick("$n<$n", "$n≡$n", "0=2|$n", "$c<$c"), depth) + "?"
            bodies.append("⋄".join(lines) + "⋄" + test + self.expression("n", depth))
        self.names = outer
        return "{" + ";".join(bodies) + "}"

    def define(self, sort, depth):
        self.count += 1
        name = f"{'F' if sort == 'f' else sort}{self.count}"
        value = self.function("1", depth + 1) if sort == "f" else self.expression(sort, depth)
        self.names[sort].append(name)
        return f"{name}←{value}"

    def statement(self, depth):
        if self.random.random() < 0.4:
            return self.define(self.pick(*"nnvlcf"), depth)
        forms = LARGE_STATEMENTS if self.is_large else STATEMENTS
        return self.fill(self.pick(*self.allowed(forms)), depth)

    def allowed(self, forms):
        """In CBQN a variable has no value during and after an `F↩` that fails."""
        return [
            form
            for form in forms
            if not (self.portable and re.search(r"(?<!\^.)↩", form) and "k" not in form)
        ]

    def program(self):
        lines = [self.define(sort, 0) for sort in "nnvllc"]
        for _ in range(self.random.randint(1, 3)):
            outer = {sort: list(names) for sort, names in self.names.items()}
            work = [self.statement(3) for _ in range(self.random.randint(1, 3))]
            result = self.expression(self.pick(*"nnvl"), 3)
            self.names = outer
            self.count += 1
            lines.append(f"r{self.count}←{{𝕊:{'⋄'.join(work)}⋄{result}}}{self.pick(*RUNS)}")
        results = [line.partition("←")[0] for line in lines]
        return "\n".join([*lines, f"⟨{','.join(results)}⟩"])


RUNS = ['⎊"failed"@', '⎊"failed"@', '⎊"failed"¨↕2', '⍟3⎊"failed"@', "@"]
TACIT = {
    "1": "- | ⌊ × ¬ √∘| ($n⊸%d) (%d⟜$n) (%d˜) (⊢%d-) ($n˙) (%1∘%1) (%1%d%1) (%b◶⟨%1,%1⟩) (%1⍟%b)".split(),
    "2": "%d %d ⊣ ⊢ (%d˜) (%d○%1) (%1⊸%d) (%d⟜%1) (%d%d%d) (%1∘%d) (-⊘%2) (<◶⟨%2,%d⟩)".split(),
}
FORMS = {
    "n": [
        *["$n%d$n"] * 5,
        *"%1$n %1$n $n%2$n +´$v ⌈´$l $n+´$l $n%2´$l $n%2´$v ≠$l ⊑$v $c-$c $c<$c $v≡$v $n≡$c".split(),
        *"(0⌈⌊3|$n)⊑$l $n⊑$v ¯1⊑$l (≠⊸|⊑⊣)⟜$n$l $n⋆2 2⋆$n %1⍟(4|⌊$n)$n %1⍟($n<$n)$n ⊑%2˝$l".split(),
        "1⊑$n‿$n‿$c",
        "⊑%1⍟⟨2,$n<$n⟩$n",
        "{k←0⋄{k+↩1⋄%1𝕩}•_while_{𝕊:k<5}𝕩}$n",
        "3{0=𝕨?𝕩;(𝕨-1)𝕊%1𝕩}$n",
        "2{𝕨≤0?𝕩;((𝕨-1)𝕊𝕩)%d(𝕨-2)𝕊𝕩+1}$n",
        "{a‿b:a%db;a‿b‿c:c;𝕩}$n‿$n",
        "{0‿a:a;⟨a⟩:-a;≠𝕩}$v",
        "%1{𝔽𝔽𝕩}$n",
        "$n{𝕗⊸%d}$n",
        "%1{𝕨𝔾𝔽𝕩}%2˜$n",
        "({k←𝕩⋄{k+↩𝕩}}$n){𝔽𝕩⋄𝔽𝕩}$n",
        "{a⇐𝕩⋄F⇐{a%d𝕩}}{n←𝔽𝕩⋄⟨a⟩←n⋄n.F a}$n",
        "{!𝕩<100⋄𝕩}⎊1$n",
        "^n+↩1",
        "(1‿1⌊⌊|$n‿$n)⊑2‿2⥊$v",
    ],
    "v": "$v%d$v $n%d$v $v%d$n -$v ⌽$v 1⌽$v %1¨$v $v%2¨$v $n%2¨$v %1⌾(0⊸⊑)$v {𝕩+$v}⍟2$v %2`$v".split(),
    "l": [
        *"%1¨$l %1¨↕7|⌊$n %1¨1+↕40 $n%2¨$l %2¨˜$l %2`$l $n%2`$l $n%d$l $l∾$n $v∾$l ⌽$l 1↓$l".split(),
        *"⥊$v%2⌜$l ⥊%2⌜˜↕6 $n⌾(1⊸⊑)$l %1⌾(¯1⊸⊑)$l %b¨⊸/$l ⥊%2`2‿3⥊$v ⥊$v%2¨$v≍˘$v".split(),
    ],
    "c": ["$c+1", "2+$c", "$c-(3|$n)", '(2|⌊$n)⊑"ab"', "{𝕩<'m'?𝕩;'m'}$c"],
}
STATEMENTS = [
    *"^n↩$n ^n%d↩$n ^n%1↩ ^v↩$v ^v+↩$v ^l↩^l ^l∾↩$n ^c↩$c ^n‿^n↩$n‿$n $n $l".split(),
    # Lists are cut short, or loops would make them grow without bound.
    *["^l↩(70⌊≠)⊸↑$l", "^n‿^l↩$n‿((9⌊≠)⊸↑$l)"],
    *["^l($n˙)⌾(1⊸⊑)↩", "^l$n⌾((2|⌊$n)⊸⊑)↩", "^l%1⌾(0⊸⊑)↩", "^l↩%1⌾(¯1⊸⊑)^l", "^v%1⌾(0⊸⊑)↩"],
    *["{^n+↩𝕩}¨$l", "{^l(𝕩˙)⌾(𝕩⊸⊑)↩}⎊0¨↕4", "{𝕊:^l{^n↩𝕩⋄!0}⌾(0⊸⊑)↩}⎊0@", "{^n↩𝕩}⍟($n<$n)$n"],
]
LARGE_FORMS = {
    "n": "$n%d$n +´$l ⌈´$l ⌊´$l +´$l ∨´0<$l ∧´$n≠$l ≠$l 5⊑$l +´($n<$l)/$l ⌈´(0=2|$l)/$l".split(),
    "l": [
        *["$l%d$l", "$n%d$l", "$l%d$n"] * 3,
        *"-$l |$l ⌊$l ×$l √|$l ×˜$l »$l «$l 3⌽$l ¯70⌽$l ⌊`$l ⌈`$l +`$l ↕≠$l (⊢%d-)$l {d←𝕩-1⋄d×d}$l".split(),
        *["(≠⥊⊢)$l", "{𝕩×𝕩+1}¨$l", "(≠⥊·+´˘⌊‿7⊸⥊)$l", "(≠⥊·»˘⌊‿9⊸⥊)$l", "(≠⥊·⥊(9⊸↑%d⌜5000⊸↑))$l"],
    ],
}
LARGE_STATEMENTS = ["^n↩$n", "^l↩$l", "^l%d↩$l", "^l↩^l", "^l$n⌾(1⊸⊑)↩", "$l"]


def generate(seed, portable):
    program = Writer(seed, portable).program()
    return program, program
