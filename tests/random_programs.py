"""Runs the programs of `generators` under different settings, and compares them with their references.

    python tests/random_programs.py MINUTES [FIRST_SEED [SETTING or FAMILY…]]

runs for that long, by default every family under all of our settings. The setting `cbqn` uses `CBQN`.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time

from generators import cells, empty_arrays, expressions, external_changes, updates

FAMILIES = {
    "expressions": expressions,
    "updates": updates,
    "cells": cells,
    "empty": empty_arrays,
    "external": external_changes,
}
BATCH_SIZE = 40

PLAIN = {"RASHER_JIT": "off", "RASHER_FUSE": "off", "RASHER_THREADS": "1", "RASHER_GPU": "off"}
_FORCED = PLAIN | {"RASHER_JIT": "force", "RASHER_FUSE": "force", "RASHER_THREADS": "2"}
SETTINGS = {
    "fused": PLAIN | {"RASHER_FUSE": "", "RASHER_THREADS": "2"},
    "forced": _FORCED,
    "threaded": _FORCED | {"RUN_THROUGH_API": "1"},
    "default": dict.fromkeys(PLAIN, ""),
    "gpu": PLAIN | {"RASHER_FUSE": "", "RASHER_GPU": "force", "RASHER_GPU_BACKEND": "webgpu"},
}

# Reduces a value to numbers that do not depend on how it is stored. NaN and ∞ become plain numbers.
DIGEST = """
Plain ← {(𝕩≠𝕩)◶⟨{(∞=|𝕩)◶⟨⊢,77××⟩𝕩},88⟩𝕩}
Checksum ← {+´(7|↕≠𝕩)×(1<≡)◶⟨(1e9⌊¯1e9⌈⊢)⎊⊐,⊐⟩𝕩}
Digest ← {
  1=•Type 𝕩 ? 0+Plain 𝕩; 2=•Type 𝕩 ? ⟨0,𝕩-@⟩; 0≠•Type 𝕩 ? ⟨1,•Type 𝕩⟩;
  400<×´≢𝕩 ? v←⥊𝕩 ⋄ ⟨≢𝕩, 𝕊 Fill 𝕩, (1<≡v)◶⟨+´⊢≠⊢,0⟩v, 𝕊(199↑v)∾¯199↑v, 𝕊 Checksum v⟩;
  ⟨≢𝕩, 𝕊 Fill 𝕩, 𝕊¨⥊𝕩⟩
}
"""
# The specification leaves many fills open, so they are not compared with CBQN's.
OBSERVE_FILLS, IGNORE_FILLS = "Fill←{⊑1↑0⥊𝕩}", "Fill←0˙"


def generate(family, seeds, portable=False):
    """Return the programs, and their references."""
    pairs = [FAMILIES[family].generate(seed, portable) for seed in seeds]
    return [program for program, _ in pairs], [reference for _, reference in pairs]


def programs(seeds):
    return generate("expressions", seeds)[0]


def _add_digest(program, portable):
    return f"{IGNORE_FILLS if portable else OBSERVE_FILLS}{DIGEST}•Repr Digest {{\n{program}\n}}"


def outcomes(sources, setting, family="expressions", portable=False):
    """What each program gives: a digest of its value, or the whole report of its error."""
    process = subprocess.run(
        [sys.executable, __file__, "--run", family],
        input=json.dumps([_add_digest(source, portable) for source in sources]),
        env=os.environ | setting,
        capture_output=True,
        text=True,
        timeout=300,
    )
    results = [json.loads(line) for line in process.stdout.splitlines()]
    if process.returncode and len(results) < len(sources):
        results.append(f"Crash {process.returncode}: {process.stderr[-500:]}")
        results += outcomes(sources[len(results) :], setting, family, portable)
    elif process.returncode:
        raise RuntimeError(
            f"exit status {process.returncode} after the last program: {process.stderr[-500:]}"
        )
    return results


def cbqn_outcomes(sources):
    quoted = (_add_digest(source, portable=True).replace('"', '""') for source in sources)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".bqn") as script:
        script.write("\n".join(f'•Out •BQN⎊"Error" "{source}"' for source in quoted))
        script.flush()
        try:
            output = subprocess.run([os.environ["CBQN"], script.name], capture_output=True, timeout=20).stdout
        except subprocess.TimeoutExpired:
            output = b""
        return output.decode().splitlines()


def find_differences(family, seeds, setting_names):
    """Return (seed, setting name, actual, expected) for each program that differs from its reference."""
    portable = "cbqn" in setting_names
    sources, references = generate(family, seeds, portable)
    reference_outcomes = outcomes(references, PLAIN, family, portable)
    differences = []
    for name in setting_names:
        if name == "cbqn" and family == "external":
            continue
        actual_outcomes = (
            cbqn_outcomes(sources) if name == "cbqn" else outcomes(sources, SETTINGS[name], family, portable)
        )
        for seed, actual, expected in zip(seeds, actual_outcomes, reference_outcomes, strict=name != "cbqn"):
            if name == "cbqn" and expected.startswith("Error"):
                expected = "Error"
            # Only `expressions` is meant to raise errors, so one in another family is a fault in either.
            has_failed = actual.startswith("Crash" if family == "expressions" else ("Crash", "Error"))
            if (actual != expected or has_failed) and "Out of memory" not in actual + expected:
                differences.append((seed, name, actual, expected))
    return differences


def _run(family):
    import rasher
    from rasher.runtime import activity, memory, safepoint
    from rasher.runtime.errors import BQNError
    from rasher.system.evaluation import evaluate, report
    from rasher.values.bridge import text_of

    # A rare program nests its data without bound.
    memory.set_limit(1 << 30)
    faults = []
    activity.listeners.append(lambda text, _: "internal error" in text and faults.append(text))

    def evaluate_with_host(source):
        with tempfile.TemporaryDirectory() as directory:
            with contextlib.closing(external_changes.Host(directory)) as host:
                return rasher.eval(source, **host.get_names())

    def run_all(evaluate_to_text):
        for source in json.load(sys.stdin):
            try:
                outcome = evaluate_to_text(source)
            except BQNError as error:
                outcome = report(error).replace("(eval)", "(source)")
            print(json.dumps(faults.pop() if faults else outcome), flush=True)
            faults.clear()

    if family == "external":
        # Python runs signal handlers on the main thread only.
        run_all(evaluate_with_host)
    elif os.environ.get("RUN_THROUGH_API"):
        # With the main thread waiting, compiled code must allow for changes at safepoints.
        safepoint.on_deep_stack(lambda: run_all(rasher.eval))
    else:
        safepoint.on_deep_stack(lambda: run_all(lambda source: text_of(evaluate(source))))


def _find_mismatch(actual, expected):
    pairs = enumerate(zip(actual, expected, strict=False))
    return next((index for index, (first, second) in pairs if first != second), 0)


def _compare(minutes, first_seed, names):
    families = [name for name in names if name in FAMILIES] or FAMILIES
    setting_names = [name for name in names if name not in FAMILIES] or SETTINGS
    deadline, count, has_differences = time.monotonic() + 60 * minutes, 0, False
    while not count or time.monotonic() < deadline:
        seeds = range(first_seed + count, first_seed + count + BATCH_SIZE)
        for family in families:
            for seed, name, actual, expected in find_differences(family, seeds, setting_names):
                has_differences = True
                start = max(0, _find_mismatch(actual, expected) - 60)
                print(f"Seed {seed} of {family} under {name}:", flush=True)
                print(f"  {actual[start:][:700]}\n  {expected[start:][:120]}", flush=True)
        count += BATCH_SIZE
    print(f"{count} programs of each family")
    sys.exit(has_differences)


if __name__ == "__main__":
    if sys.argv[1] == "--run":
        _run(sys.argv[2])
    else:
        _compare(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, sys.argv[3:])
