"""Checks an installed Rasher, with none of the test tools. Run it from outside the checkout."""

import pickle
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np

import rasher

assert Path(rasher.__file__).is_relative_to(sysconfig.get_path("platlib")), rasher.__file__
assert Path(rasher.__file__).with_name("py.typed").exists()
command = shutil.which("rasher", path=sysconfig.get_path("scripts"))
assert subprocess.check_output([command, "-p", "+´↕1e6"], text=True).strip() == "499999500000"
f = pickle.loads(pickle.dumps(rasher.eval("{+´k×𝕩}", k=2)))
assert f(np.arange(10**6)) == 999_999_000_000
assert rasher.eval("{𝕩<2 ? 𝕩; (𝕊𝕩-1)+𝕊𝕩-2} 25") == 75025
assert rasher.eval("{1+𝕊𝕩}⎊•CurrentError 0") == "Stack overflow"
print(f"Rasher {rasher.__version__} works in {Path(rasher.__file__).parent}")
