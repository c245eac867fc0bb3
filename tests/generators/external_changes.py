"""Programs whose data or variables are changed from outside while they run.

They run through the Python API, with the names that `Host` defines. In the reference, a borrowed array is not
written to, a file is read rather than mapped, and a variable is changed by a call rather than at a safepoint.
"""

import os
import random
import signal
import threading

BORROWED = ["floats", "integers", "bytes"]
LENGTH = 40_000

# Ways to derive a list from the data `d`. Some are views, and some leave their work deferred.
DERIVATIONS = "d d d (1↓d) (¯9↓d) (⥊∘‿8⥊d) (d×d) (1+d) (»d) (3⌽d) (+`d) (50<d) (⊑⋈d) (⌊d÷2)".split()
# Each reads the list `v` before and after it calls `Change`, which acts when its argument is 1.
READERS = [
    "Change 1⋄+´v",
    "e←v-1⋄Change 1⋄⌈´e×v",
    "0{Change 1⋄𝕨+𝕩}´v",
    "+´{Change 1⋄𝕩}¨v",
    "+´v{Change 1⋄𝕨-2×𝕩}¨v",
    "+´⥊1‿2{Change 1⋄𝕨×𝕩}⌜v",
    "¯1⊑{Change 1⋄𝕨+𝕩}`v",
    "+´{Change 𝕩=900⋄𝕩⊑v}¨↕2000",
    "n←0⋄{n+↩1⋄Change n=900⋄𝕩+n⊑v}•_while_{𝕊:n<2000}0",
    "+´{Change 1⋄+´𝕩}˘⌊‿100⥊v",
    "+´{Change 1⋄𝕨+𝕩}˝⌊‿100⥊v",
    "(+´v){𝕨‿𝕩}(Change 1)⊢+´v×2",
]

# The first value of the variable `v`, a new one, and a test that holds only for the new one.
VARIABLES = [
    ("0", "1", "v=1"),
    ("0", "0.5", "v>0"),
    ("0", '"text"', "v≢0"),
    ("'a'", "'b'", "v='b'"),
    ("0‿0", "3‿4", "0<⊑v"),
    ("99⥊0", "1+↕99", "0<50⊑v"),
    ("{𝕊:0}", "{𝕊:1}", "V 0"),
]
# Each runs until `$test` holds, or for `limit` steps. Only the change ever assigns `other`.
SPIN_LOOPS = [
    "{𝕩+1}•_while_{(𝕩<limit)∧¬$test}0",
    "{{other↩𝕩}⍟(𝕩<0)𝕩⋄𝕩+1}•_while_{(𝕩<limit)∧¬$test}0",
    "{steps+↩1⋄𝕩+1}•_while_{(𝕩<limit)∧¬$test}0",
    "⌈´{𝕊:{𝕩+1}•_while_{(𝕩<limit)∧¬$test}0}¨↕2",
    "{𝕩+100×≠⍋↕9}•_while_{(𝕩<limit)∧¬$test}0",
]
# A compiled loop that misses the change takes some seconds to reach this.
STEP_LIMIT = "3e9"


class Host:
    """The Python side of one program."""

    def __init__(self, directory):
        import numpy as np

        elements = np.arange(LENGTH) % 101
        self.arrays = {
            name: elements.astype(dtype) for name, dtype in zip(BORROWED, ["f8", "i4", "i1"], strict=True)
        }
        self.path = os.path.join(directory, "data")
        self.is_overwritten = False
        self.timer = None

    def get_names(self):
        functions = {
            "overwrite": self.overwrite,
            "inhandler": self.set_handler,
            "inthread": self.start_thread,
        }
        return self.arrays | functions | {"path": self.path, "ignore": lambda _: None}

    def overwrite(self, is_due):
        if is_due and not self.is_overwritten:
            self.is_overwritten = True
            for array in self.arrays.values():
                array[:] = 7

    def set_handler(self, change):
        signal.signal(signal.SIGALRM, lambda *_: change(0))
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    def start_thread(self, change):
        self.timer = threading.Timer(0.01, change, [0])
        self.timer.start()

    def close(self):
        if self.timer:
            self.timer.join()
        if hasattr(signal, "SIGALRM"):
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)


def write_reader(generator):
    return f"{{d←𝕩⋄v←{generator.choice(DERIVATIONS)}⋄{generator.choice(READERS)}}}"


def write_borrowed(generator):
    call = f"{write_reader(generator)}{generator.choice(BORROWED)}"
    return f"Change←Overwrite⋄{call}", f"Change←Ignore⋄{call}"


def write_mapped(generator):
    contents = generator.choice([f'{LENGTH}⥊"z"', '"short"', '""'])
    write = generator.choice(["•FBytes", "•FChars", "•FLines⟜⋈"])
    setup = f"path •FBytes @+101|↕{LENGTH}⋄done←0⋄Change←{{{{𝕊:done↩1⋄path {write} {contents}}}⍟(𝕩>done)0}}⋄"
    numbers = generator.choice(["-⟜@", "(8‿'c'⋈8‿'i')•bit._cast", "@⊸<"])
    call = f"{write_reader(generator)}({numbers})"
    return f"{setup}{call}•file.MapBytes path", f"{setup}{call}•FBytes path"


def write_safepoint(generator):
    first, new, test = generator.choice(VARIABLES)
    loop = generator.choice(SPIN_LOOPS).replace("$test", f"({test})")
    actor = generator.choice(["InThread", "InHandler"] if hasattr(signal, "SIGALRM") else ["InThread"])
    # The first run has the loop compiled. Catch keeps it apart from the caller, which calls into Python.
    setup = (
        f"v←⊑⟨{first}⟩⋄other←steps←0⋄Change←{{𝕊:other↩5⋄v↩⊑⟨{new}⟩⋄0}}⋄Spin←{{limit←𝕩⋄𝕩>{loop}}}⎊2⋄Spin 99.5"
    )
    ending = f"ended←Spin {STEP_LIMIT}⋄⟨ended,other,{test}⟩"
    return f"{setup}⋄{actor} change⋄{ending}", f"{setup}⋄Change 0⋄{ending}"


def generate(seed, portable):
    generator = random.Random(seed)
    return [write_borrowed, write_mapped, write_safepoint][seed % 3](generator)
