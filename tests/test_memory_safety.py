"""Short, seeded rounds of the fuzzers and of the runs with guard pages, and checks for leaks."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from random_programs import PLAIN, SETTINGS, outcomes, programs

from rasher._native import MODULES
from rasher.fusion.pending import Term
from rasher.runtime.threads import Task

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect and /proc")
GUARDED = {"RASHER_HEAP": "guarded"}


def python(*arguments, env=()):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=Path(__file__).parent,
        env=os.environ | dict(env),
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )


@pytest.mark.parametrize("name", ["source", "format", "float", "ffi"])
def test_fuzzer(name):
    done = python("fuzzers.py", 0, 0, name)
    assert (done.returncode, done.stdout) == (0, f"{name}: 5000 inputs\n"), done.stderr


@pytest.mark.parametrize(("offset", "stopped"), [(959, False), (960, True)])
def test_a_guard_stops_a_read_past_the_end(offset, stopped):
    code = f"""if 1:
        import ctypes
        from rasher.system.evaluation import evaluate
        x = evaluate("•internal.Squeeze 100|↕960")
        data = ctypes.c_void_p.from_address(id(x) + object.__basicsize__).value
        ctypes.string_at(data + {offset}, 1)
    """
    done = python("-c", code, env=GUARDED)
    assert (done.returncode != 0) == stopped
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("setting", "rounds", "forms"),
    [(PLAIN, 100, 150), (SETTINGS["forced"] | {"RASHER_JIT": "off"}, 20, 24), (SETTINGS["forced"], 2, 0)],
    ids=["plain", "fused", "compiled"],
)
def test_kernels_stay_within_full_blocks(setting, rounds, forms):
    done = python("full_blocks.py", 0, rounds, forms, env=setting | GUARDED)
    assert done.returncode == 0, done.stdout[-300:] + done.stderr
    assert int(done.stdout.split()[-1]) > 4 * rounds


def test_compiled_programs_stay_within_their_blocks():
    sources = programs(range(1000, 1004))
    assert outcomes(sources, SETTINGS["forced"] | GUARDED) == outcomes(sources, PLAIN)


@pytest.mark.footprint
@pytest.mark.parametrize(
    ("step", "rounds"),
    [
        ("!⎊•CurrentError ↕𝕩|9 ⋄ (+´)⎊0 𝕩", 2e5),
        ("a←↕9 ⋄ F←{G a⋄𝕩} ⋄ G←{F 𝕩} ⋄ n←{m⇐0 ⋄ S⇐{m↩𝕩}} ⋄ n.S n", 1e6),
        ("h←⟨⟩•HashMap⟨⟩ ⋄ 1 h.Set h", 1e5),
        ('•BQN "A←{𝕩⋄B} ⋄ B←{A 𝕩}" ⋄ •BQN⎊0 "1+"', 5e4),
    ],
)
def test_memory_stays_flat(step, rounds):
    code = f"""if 1:
        from rasher.system.evaluation import evaluate
        for rounds in {rounds / 5}, {rounds}:
            evaluate('{{{step} ⋄ 𝕩+1}}⍟%d 1' % rounds)
            print(open("/proc/self/statm").read().split()[1])
    """
    before, after = map(int, python("-c", code, env={"RASHER_JIT": "off"}).stdout.split())
    assert after < 1.15 * before


@pytest.mark.parametrize("function", ["-", "+⟜1", "+`", "{𝕩⊸+}", "{f←𝕩 ⋄ F+-}", "+{𝔽 ⋄ 𝕤}"])
def test_a_call_that_runs_out_of_memory_lets_go_of_its_argument(function):
    code = f"""if 1:
        import sys
        from rasher.runtime import errors, memory
        from rasher.system.evaluation import evaluate
        from rasher.values import bridge
        f, x, results = evaluate("{function}"), evaluate("1+↕9"), []
        before = sys.getrefcount(x)
        memory.set_limit(memory.bytes_held())
        try:
            while True:
                results.append(bridge.call(f, None, x))
        except errors.BQNError as error:
            results.clear()
            print(error.message, sys.getrefcount(x) - before)
    """
    assert python("-c", code, env={"RASHER_JIT": "off"}).stdout == "Out of memory 0\n"


def test_no_task_or_term_is_tracked_by_pythons_collector():
    """They are made on Rasher's own heap, which has no room for the collector's header."""
    for module in MODULES:
        importlib.import_module(module)
    classes = [Task, Term]
    for known in classes:
        classes += known.__subclasses__()
    assert len(classes) > 30
    has_collector = 1 << 14
    assert not [known for known in classes if known.__flags__ & has_collector]
