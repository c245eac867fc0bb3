"""Draws each workload's ratio as a bar."""

from pathlib import Path

from benchmarks.report import ratio


def draw(classes: dict[str, dict[str, list[float]]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    columns = [list(classes)[:2], list(classes)[2:]]
    height = max(sum(len(classes[name]) + 1 for name in column) for column in columns)
    figure = Figure(figsize=(11, 1 + 0.16 * height), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), columns, strict=True):
        rows: list[tuple[str, float]] = []
        for name in column:
            ratios = sorted(
                ((row, ratio(pair)) for row, pair in classes[name].items()), key=lambda it: -it[1]
            )
            rows += [(name.upper(), 1), *ratios]
        colours = ["#2a7ab0" if value >= 1 else "#c4432b" for _, value in rows]
        axes.barh(range(len(rows)), [value - 1 for _, value in rows], left=1, color=colours)
        axes.set_yticks(range(len(rows)), [name for name, _ in rows], fontsize=8)
        axes.set(xscale="log", xlim=(0.25, 100), ylim=(height, -1), xlabel="CBQN's time over Rasher's")
        axes.set_xticks([0.5, 1, 2, 4, 10, 30], ["0.5", "1", "2", "4", "10", "30"])
        axes.grid(axis="x", alpha=0.3)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rasher"}):
        figure.savefig(path, metadata={"Date": None})
