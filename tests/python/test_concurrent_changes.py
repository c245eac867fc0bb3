"""Compiled code shares its outer variables with signal handlers and threads, and follows recalled data."""

import os
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import rasher

# Definitions, a loop that ends only when it sees the effect of the change, the change, and the result.
SPIN_LOOPS = {
    "flag": ("stop←0", "{𝕩+1}•_while_{𝕊:¬stop} 0⋄stop", "stop↩1", "1"),
    "new type": ("v←0", "{𝕩+1}•_while_{𝕊:v≡0} 0⋄v", 'v↩"text"', "text"),
    "inner loop": ("v←0", "+´{𝕊:{𝕩+1}•_while_{𝕊:v=0} 0⋄v}¨↕2", "v↩0.25", "0.5"),
    "pure each": ("v←0⋄a←↕1e5", "+´{{𝕩+1}•_while_{𝕊:v=0} 𝕩⋄v}¨⎊0 a", "v↩2", "200000"),
    "recursion": ("v←0", "{v?v;𝕩=0?0;(𝕊𝕩-1)⌈𝕊𝕩-1} 60", "v↩1", "1"),
    "array": ("a←9⥊0", "{𝕩+1}•_while_{𝕊:0=8⊑a} 0⋄8⊑a", "a 7⌾(8⊸⊑)↩", "7"),
    "function": ("F←{𝕊:0}", "{𝕊:F 0}•_while_{𝕩=0} 0", "F↩{𝕊:3}", "3"),
    "primitives only": ("v←0⋄a←↕1e5", "{𝕩+≠⍋a}•_while_{𝕊:v=0} 0⋄v", "v↩4", "4"),
    "progress": ("n←0⋄v←0", "{𝕊:n+↩1}•_while_{𝕊:v=0} 0⋄v", "v↩0<n", "1"),
    "unassigned": ("n←0⋄v←0", "{{n↩𝕩}⍟(𝕩<0)𝕩⋄𝕩+1}•_while_{𝕊:v=0} 0⋄n", "n↩5⋄v↩1", "5"),
}

SPIN_DRIVER = """
import signal, sys, threading, rasher

def run_with_handler(run_loop, apply_change):
    signal.signal(signal.SIGALRM, lambda *_: apply_change(0))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    result = run_loop(0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return result

def run_with_thread(run_loop, apply_change):
    def repeat_change():
        while not is_done.wait(0.02):
            apply_change(0)

    is_done = threading.Event()
    thread = threading.Thread(target=repeat_change)
    thread.start()
    result = run_loop(0)
    is_done.set()
    thread.join()
    return result

for source in sys.argv[2:]:
    # The first change may come while the loop is being compiled. The second run finds the code cached.
    print(*{globals()[sys.argv[1]](*rasher.eval(source)) for _ in range(2)})
"""


def run_python(script, *arguments):
    return subprocess.check_output(
        [sys.executable, "-c", script, *arguments],
        env=os.environ | {"RASHER_JIT": "force"},
        text=True,
        timeout=60,
    ).splitlines()


@pytest.mark.skipif(os.name != "posix", reason="needs timers")
@pytest.mark.parametrize("runner", ["run_with_handler", "run_with_thread"])
def test_loop_sees_a_change_made_at_a_safepoint(runner):
    sources = [f"{setup}⋄⟨{{𝕊:{loop}}},{{𝕊:{change}}}⟩" for setup, loop, change, _ in SPIN_LOOPS.values()]
    actual = dict(zip(SPIN_LOOPS, run_python(SPIN_DRIVER, runner, *sources), strict=True))
    assert actual == {name: case[3] for name, case in SPIN_LOOPS.items()}


LATE_HANDLER = """
import signal, rasher
workspace = rasher.Workspace(stop=0)
run_loop = workspace.eval("{limit←𝕩⋄{𝕩+1}•_while_{(¬stop)∧𝕩<limit} 0⋄stop}")
print(run_loop(100.5))
signal.signal(signal.SIGALRM, lambda *_: workspace.update(stop=1))
signal.setitimer(signal.ITIMER_REAL, 0.5)
print(run_loop(1e15 + 0.5))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs timers")
def test_code_compiled_before_a_handler_was_set_is_not_reused():
    assert run_python(LATE_HANDLER) == ["0", "1"]


BORROWED_LOOPS = [
    "{0{F𝕨⋄𝕨+𝕩}´𝕩}",
    "{+´{F𝕩⋄𝕩}¨𝕩}",
    "{+´𝕩{F𝕩⋄𝕨×𝕩}¨𝕩}",
    "{+´⥊⟨1⟩{F𝕩⋄𝕨×𝕩}⌜𝕩}",
    "{¯1⊑{F𝕩⋄𝕨+𝕩}`𝕩}",
    "{⊑{F𝕩⋄𝕨+𝕩}˝𝕩}",
    "{a←𝕩⋄+´{F𝕩⋄𝕩⊑a}¨↕≠a}",
    "{a←1↓𝕩⋄1+´{F𝕩⋄𝕩⊑a}¨↕≠a}",
    "{b←𝕩×𝕩⋄F 0⋄+´b}",
]

BORROWED_DRIVER = """
import sys, numpy, rasher
data = numpy.empty(40_000)

def overwrite_data(element):
    if data[0] == 1:
        data[:] = 7

for source in sys.argv[1:]:
    data[:] = 1
    print(rasher.eval(source, f=overwrite_data)(data))
"""


def test_loop_ignores_writes_to_a_borrowed_array():
    assert run_python(BORROWED_DRIVER, *BORROWED_LOOPS) == ["40000"] * len(BORROWED_LOOPS)


def test_recalled_memory_outlives_a_call_on_another_thread():
    """That call may be in a primitive that has taken the memory's address."""
    has_started, may_end = threading.Event(), threading.Event()
    set_data = rasher.eval("data←0⋄{data↩𝕩⋄0}")
    wait_in_call = rasher.eval("{F𝕩}", f=lambda _: has_started.set() or may_end.wait())
    thread = threading.Thread(target=wait_in_call, args=(0,))
    thread.start()
    has_started.wait()
    data = np.ones(40_000)
    reference = weakref.ref(data)
    set_data(data)
    del data
    is_alive = reference() is not None
    may_end.set()
    thread.join()
    set_data(np.ones(40_000))
    assert is_alive and reference() is None
