import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rasher import gpu

EXAMPLES = Path(__file__).parents[2] / "examples"


def output(name, *arguments, folder=None, **environment):
    command = [sys.executable, *["-m", "rasher"] * name.endswith(".bqn"), EXAMPLES / name, *arguments]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8", env=os.environ | environment)


def test_words(tmp_path):
    (tmp_path / "a.txt").write_text("The café, the cat;\nTHE café!", "utf-8")
    assert output("words.bqn", "a.txt", "2", folder=tmp_path).split() == ["3", "the", "2", "café"]


def test_a_glider_moves_one_cell_in_four_steps():
    before, after = (np.array([list(row) for row in output("life.bqn", steps).split()]) for steps in "04")
    assert (before == "#").sum() == 5
    assert np.array_equal(after, np.roll(before, (1, 1), (0, 1)))


def test_mandelbrot(tmp_path):
    output("mandelbrot.bqn", "m.pgm", "300", folder=tmp_path)
    header, pixels = (tmp_path / "m.pgm").read_bytes().split(b"\n", 1)
    assert (header, len(pixels)) == (b"P5 300 240 255", 300 * 240)
    # The set's area is about 1.51, and the picture's 7.2. Points far to the left are black too.
    picture = np.frombuffer(pixels, np.uint8).reshape(240, 300)
    assert 1.5 < (picture[:, 60:] == 0).sum() * 7.2 / picture.size < 1.6


def accuracy(steps, backend):
    first, last = output("network.bqn", steps, RASHER_GPU_BACKEND=backend, RASHER_GPU="auto").splitlines()
    assert first.endswith("CPU" if backend == "cpu" else "GPU")
    return int(last.split()[-1].rstrip("%"))


def test_the_network_learns():
    assert accuracy("0", "cpu") < 60 < 90 < accuracy("300", "cpu")


def test_the_network_learns_the_same_on_a_gpu():
    if not (gpu.has_backend("webgpu") or os.environ.get("CI")):
        pytest.skip("no WebGPU adapter")
    assert accuracy("40", "webgpu") == pytest.approx(accuracy("40", "cpu"), abs=1)


def test_smoothing(tmp_path):
    pytest.importorskip("matplotlib")
    assert float(output("smoothing.py", tmp_path / "a.png", MPLBACKEND="agg").split()[-1]) < 0.05
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
