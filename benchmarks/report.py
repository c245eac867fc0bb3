"""Formats measurements. A pair has Rasher's figure, then CBQN's if there is one."""

from statistics import geometric_mean


def duration(seconds: float) -> str:
    for unit, size in ("s ", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size:
            return f"{seconds / size:6.{1 if seconds >= 10 * size else 2}f} {unit}"
    return f"{seconds * 1e9:6.1f} ns"


def ratio(pair: list[float]) -> float:
    """CBQN's time over Rasher's, so that more is better."""
    return pair[1] / pair[0]


def times(pair: list[float]) -> str:
    columns = [duration(seconds) for seconds in pair]
    return " ".join([*columns, f"{ratio(pair):7.2f}"] if len(pair) > 1 else columns)


def times_heading(sides: int) -> str:
    return f"{'Rasher':>9} {'CBQN':>9} {'ratio':>7}" if sides > 1 else f"{'Rasher':>9}"


def megabytes(pair: list[int]) -> str:
    return " ".join(f"{size / 1e6:6.0f}" for size in pair)


def megabytes_heading(sides: int) -> str:
    return " ".join(["Rasher", "  CBQN"][:sides])


def summary(pairs: dict[str, list[float]]) -> str:
    """The geometric mean of some rows' ratios, and the worst of them."""
    worst = min(pairs, key=lambda name: ratio(pairs[name]))
    mean = geometric_mean(map(ratio, pairs.values()))
    return f"mean {mean:6.2f} of {len(pairs):2}, worst {ratio(pairs[worst]):6.2f} ({worst})"
