import os
import subprocess
import sys

import pytest

import rasher

pytest.importorskip("matplotlib").use("agg")
pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("•Plot 5‿7", [[[0, 5], [1, 7]]]),
        ("1‿3 •Plot [5‿7, 2‿4]", [[[1, 5], [3, 7]], [[1, 2], [3, 4]]]),
        ("•Plot ⟨⟨5⟩, 2‿4⟩", [[[0, 5]], [[0, 2], [1, 4]]]),
        ("⟨⟨9⟩, 1‿3⟩ •Plot ⟨⟨5⟩, 2‿4⟩", [[[9, 5]], [[1, 2], [3, 4]]]),
    ],
)
def test_lines(source, lines):
    rasher.eval(source)
    assert [line.get_xydata().tolist() for line in pyplot.gca().lines] == lines
    pyplot.close()


def test_scatter():
    rasher.eval('•SetPlot "scatter" ⋄ •Plot ↕3 ⋄ •SetPlot "line"')
    assert pyplot.gca().lines[0].get_linestyle() == "None"
    pyplot.close()


@pytest.mark.parametrize(
    "source", ['•Plot "ab"', "•Plot 1", "1‿2 •Plot ↕3", "⟨↕2⟩ •Plot ⟨↕2,↕2⟩", '•SetPlot "pie"']
)
def test_refusals(source):
    with pytest.raises(rasher.BQNError, match="must"):
        rasher.eval(source)


def test_the_command_line_saves_a_file(tmp_path):
    command = [sys.executable, "-m", "rasher", "-e", "•Plot ↕3"]
    result = subprocess.run(
        command, capture_output=True, encoding="utf-8", env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    (picture,) = tmp_path.glob("*.png")
    assert str(picture) in result.stderr and picture.read_bytes().startswith(b"\x89PNG")
