"""Runs the files in CBQN's test/cases, whose format its test/README.md gives.

python tests/upstream/cbqn_cases.py CBQN_CHECKOUT [file name ...]
"""

import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from skipped_cases import reason_to_skip

from rasher.kernels import kinds
from rasher.runtime import safepoint
from rasher.runtime.errors import BQNError
from rasher.system import registry
from rasher.system.context import Context, Dialect
from rasher.system.display import display
from rasher.system.evaluation import evaluate
from rasher.values import bridge
from rasher.values.array import Array

# The cases try their arguments in each way that they can be stored. These stand in for the tools they use.
TOOLS = """{
  store 𝕊 hasFill:
  Same ⇐ {0=•Type 𝕨 ? 0=•Type 𝕩 ? 𝕨≡○≢𝕩 ? ∧´⥊𝕨𝕊¨𝕩; (𝕨≡𝕩) ∨ (𝕨≢𝕨)∧𝕩≢𝕩}
  internal ⇐ {
    ⟨GC, Keep, Squeeze⟩ ⇐ •internal
    EEqual ⇐ Same ⋄ Indistinguishable ⇐ Same ⋄ HasFill ⇐ {0=•Type 𝕩 ? 1∘•Fill⎊0 𝕩; 0}
    PureKeep ⇐ ⊢ ⋄ ClearRefs ⇐ ⊢ ⋄ Unshare ⇐ ⊢ ⋄ DeepSqueeze ⇐ ⊢
    Variation ⇐ Store
    ListVariations ⇐ {𝕊 x: 0≠•Type x ? ⟨"any"⟩; 𝕊 x:
      {1∘(𝕩⊸Store)⎊0 x}¨⊸/ "Ab"‿"Ai8"‿"Ai16"‿"Ai32"‿"Af64"‿"Ac8"‿"Ac16"‿"Ac32"‿"Ah"; 𝕊 𝕩}
  }
  helpers ⇐ {
    Each ← {internal.Variation⟜𝕩¨ internal.ListVariations 𝕩}
    Agreed ← {"the ways of storing an argument give different results" ! ∧´ (⊑𝕩)⊸Same¨ ⥊𝕩 ⋄ ⊑𝕩}
    _eqvar ⇐ {F _𝕣 x: Agreed F¨ (<x)∾Each x; w F _𝕣 x: Agreed w F⌜○(<∾Each) x}
    _eqvarv_ ⇐ {𝕘 ⋄ 𝔽 _eqvar}
    shouldNotError ⇐ 0
    GetRand ⇐ •MakeRand∘1
    AtRoot ⇐ •file.At
    Import ⇐ •Import
  }
}"""
KINDS = ["Ab", "Ai8", "Ai16", "Ai32", "Af64", "Ac8", "Ac16", "Ac32"]
FLAGS = re.compile(r"%(!?(DEBUG|HEAPVERIFY|PROPER_FILLS|EACH_FILLS)|SLOW|ALLOW_CATCH|USZ32|USZ64)")


def stored_as(name, x):
    if not isinstance(x, Array):
        return x
    name, size = bridge.text_of(name).removesuffix("Inc").replace("S", "A"), bridge.size_of(x)
    if name not in KINDS:
        fill = bridge.fill_element(x)
        return x if bridge.stored_kind(x) > kinds.C32 else boxed(x, fill)
    data = bridge.to_bytes(x, KINDS.index(name))
    if data is None or (size == 0 and not fits_fill(x, KINDS.index(name))):
        raise BQNError("the elements do not fit")
    return bridge.make_array(bridge.shape_of(x), bridge.from_bytes(data, KINDS.index(name), size))


def fits_fill(x, kind):
    fill = bridge.fill_element(x)
    return fill is not None and bridge.match(fill, evaluate("0" if kind <= kinds.F64 else "' '"))


def boxed(x, fill):
    """`•Fill` boxes an array to give it a fill of another type."""
    return bridge.call(evaluate("{𝕨 •Fill ⟨⟩ •Fill 𝕩}"), fill, x)


def cases_in(text):
    """Each case's line number and text, with its definitions written out."""
    lines = text.split("\n")
    if lines[0] == "### WHOLE-FILE-TEST":
        lines = ["(", *lines[1:], ")"]
    definitions = {"IS_HEAPVERIFY": "heapverify←0"}
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        name, line = re.fullmatch(r"(?:%DEF (\S+) )?(.*)", line).groups()
        if line == "(":
            line = "\n".join(iter(lambda: next(numbered)[1], ")"))
        elif not line or line.startswith("#"):
            continue
        line = re.sub(r"%USE (\w+)", lambda use: definitions[use[1]], line)
        if name:
            definitions[name] = line
        else:
            yield number, line


def fault_in(case, run, same):
    before, marks, after = re.fullmatch(r"([^%]*)(%{0,2})(.*)", FLAGS.sub("", case), re.DOTALL).groups()
    try:
        result = run(after if marks == "%" else before)
    except BQNError as error:
        return None if marks == "%" else f"failed: {error.message}"
    if marks == "%" or (marks and not bridge.call(same, result, run(after))):
        return f"gave {display(result)[:200] if result is not None else 'Nothing'}"
    return None


def run_files(checkout, names, scratch):
    tests = shutil.copytree(checkout / "test", scratch / "test")
    (tests / "testDir").mkdir(exist_ok=True)
    make_tools = evaluate(TOOLS, Context(str(tests), "tools.bqn", bridge.make_list([])))
    tools = bridge.call(make_tools, bridge.Builtin("Store", stored_as), 0)
    same, internal, helpers = (
        bridge.call(evaluate(f"{{𝕩.{field}}}"), None, tools) for field in ("same", "internal", "helpers")
    )
    dialect = Dialect(system=dict.fromkeys(registry.SPELLINGS) | {"internal": internal})
    args = bridge.make_list([helpers, bridge.make_string("arg0"), 1])
    counts = Counter()
    for path in sorted((tests / "cases").rglob("*.bqn")):
        name = path.relative_to(tests / "cases").as_posix()
        if "fuzz" in name or (names and name not in names):
            continue
        for number, case in cases_in(path.read_text("utf-8")):
            if reason := reason_to_skip(name, case):
                counts[f"skipped: {reason}"] += 1
                continue
            context = Context(str(tests / "testDir"), f"{path.stem}_line_{number}.bqn", args, dialect)
            fault = fault_in(case, lambda code, context=context: evaluate(code, context), same)
            counts["failed" if fault else "passed"] += 1
            if fault:
                print(f"{name}:{number}: {case[-300:]}\n    {fault[:300]}", flush=True)
    return counts


def main():
    with tempfile.TemporaryDirectory() as scratch:
        counts = run_files(Path(sys.argv[1]), sys.argv[2:], Path(scratch).resolve())
    for outcome, count in sorted(counts.items()):
        print(f"{count:5} {outcome}")
    return counts["failed"] > 0 or counts["passed"] == 0


if __name__ == "__main__":
    sys.setrecursionlimit(100_000)
    sys.exit(safepoint.on_deep_stack(main))
