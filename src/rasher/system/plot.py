"""`•Plot` and `•SetPlot`, as in BQN's online REPL, through matplotlib."""

from __future__ import annotations

import os
import sys

from rasher.kernels.kinds import F64
from rasher.runtime.errors import Refusal
from rasher.system.arguments import as_text, monadic
from rasher.system.contents import FileAccess
from rasher.values import bridge
from rasher.values.array import Array, Character

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    # Makes a figure, has the given function draw on its axes, and shows it.
    Presenter = Callable[[Callable[[Any], None]], None]


def as_png(draw: Callable[[Any], None]) -> bytes:
    import io

    from matplotlib.figure import Figure

    figure, picture = Figure(layout="tight"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _in_file(draw: Callable[[Any], None]) -> None:
    import tempfile

    from rasher.system.file_writes import create_file

    picture = as_png(draw)
    path = os.path.join(tempfile.gettempdir(), f"rasher-plot-{os.urandom(4).hex()}.png")
    with FileAccess("write", path):
        create_file(path, [picture], 0o600)
    print(f"•Plot: saved as {path}", file=sys.stderr, flush=True)


def in_pyplot(draw: Callable[[Any], None]) -> None:
    from matplotlib import pyplot

    draw(pyplot.figure().subplots())


_present: Presenter = _in_file
_style = "line"


def draw_with(presenter: Presenter) -> None:
    global _present
    _present = presenter


def _parts(value: object) -> list[object] | None:
    """The elements of an array that holds arrays, each of which is plotted by itself."""
    if not isinstance(value, Array) or bridge.stored_kind(value) <= F64:
        return None
    items = bridge.items_of(value)
    return items if any(isinstance(item, Array) for item in items) else None


def _rows(value: object) -> Any:
    import numpy as np

    data = bridge.to_bytes(value, F64) if isinstance(value, Array) and bridge.shape_of(value) else None
    if data is None:
        raise Refusal("the arguments must consist of rows of numbers")
    assert isinstance(value, Array)
    return np.frombuffer(data).reshape(bridge.shape_of(value))


def _series(w: object, x: object) -> Iterator[tuple[Any, Any]]:
    """The horizontal and vertical coordinates of each line."""
    import numpy as np

    if (parts := _parts(x)) is not None:
        lefts = _parts(w) or [w] * len(parts)
        if len(lefts) != len(parts):
            raise Refusal("𝕨 and 𝕩 must hold the same number of arrays")
        for left, right in zip(lefts, parts, strict=True):
            yield from _series(left, right)
        return
    up = _rows(x)
    across = np.arange(up.shape[-1]) if w is None else _rows(w)
    low, high = sorted([across.shape[:-1], up.shape[:-1]], key=len)
    if across.shape[-1] != up.shape[-1] or high[: len(low)] != low:
        raise Refusal("the rows of 𝕨 and 𝕩 must have the same length, and agree in number")
    for index in np.ndindex(high):
        yield across[index[: across.ndim - 1]], up[index[: up.ndim - 1]]


def _plot(w: object, x: object) -> object:
    lines = list(_series(w, x))

    def draw(axes: Any) -> None:
        for across, up in lines:
            axes.plot(across, up, "-" if _style == "line" else "o")

    try:
        _present(draw)
    except ModuleNotFoundError as missing:
        raise Refusal(f"{missing.name} is not installed; it comes with Rasher's jupyter extra") from None
    return Character(0)


def _set_plot(x: object) -> object:
    global _style
    if as_text(x) not in ("line", "scatter"):
        raise Refusal('𝕩 must be "line" or "scatter"')
    _style = as_text(x)
    return x


PLOT = bridge.Builtin("•Plot", _plot)
SET_PLOT = monadic("•SetPlot", _set_plot)
