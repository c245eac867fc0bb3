"""Python's signal handlers run during one long primitive."""

import os
import subprocess
import sys

import pytest

CODE = """
import signal, rasher
calls = []

def handler(number, frame):
    calls.append(rasher.eval("+´⌽↕1e6"))
    if len(calls) == 2:
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 0.01)

signal.signal(signal.SIGALRM, handler)
# A handler that ran only after the product would be called once.
product = rasher.eval("m ← 5e3‿5e3⥊0.5+↕7 ⋄ k ← ⍉m ⋄ {𝕊: m •math.MatMul k}")
signal.setitimer(signal.ITIMER_REAL, 0.05)
try:
    product(0)
except KeyboardInterrupt:
    print(*calls, rasher.eval("+´⌽↕1e6"))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs timers")
@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_handler_can_stop_a_primitive(threads):
    printed = subprocess.check_output(
        [sys.executable, "-c", CODE], env=os.environ | {"RASHER_THREADS": threads}
    )
    assert printed.split() == [b"499999500000"] * 3


STOPPING = """
import signal, sys, rasher
from rasher.runtime.memory import bytes_held

def handler(number, frame):
    calls.append(number)
    if len(calls) == 3:
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 0.001)

signal.signal(signal.SIGALRM, handler)
function, held = rasher.eval(sys.argv[1]), []
for attempt in range(4):
    calls = []
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    try:
        function(0)
    except KeyboardInterrupt:
        rasher.eval("1")
        held.append(bytes_held())
print(len(held), held[-1] - held[0] < 1e8)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs timers")
@pytest.mark.footprint
@pytest.mark.parametrize(
    "function",
    [
        "a←3e7⥊<1‿2 ⋄ {𝕊: 1+a}",
        '{𝕊: 2e8⥊<"ab"}',
        'a←1e8⥊"a"‿1 ⋄ {𝕊: a∾a}',
        'a←2e8⥊"aé𝕩" ⋄ {𝕊: •ToUTF8 a}',
        'a←3e8⥊•ToUTF8 "aé" ⋄ {𝕊: •FromUTF8 a}',
    ],
)
def test_nested_arrays_and_text_have_safepoints_and_leave_nothing_behind(function):
    """A handler that ran only after the primitive would be called once, and would stop nothing."""
    assert subprocess.check_output([sys.executable, "-c", STOPPING, function]).split() == [b"4", b"True"]
