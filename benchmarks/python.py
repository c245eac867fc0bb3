"""Times BQN called from Python: the cost of a call, and the `chain` workloads beside NumPy and numexpr.

python -m benchmarks.python [--scale FRACTION] [--rounds N] [--stored] [words in names]
"""

import argparse
import csv
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numexpr
import numpy as np

import rasher


def _variables(chain: dict[str, str], scale: float) -> dict[str, Any]:
    """In NumPy's default types: fractions, or integers below a limit. Text is bytes, and a board booleans."""
    generator, limit = np.random.default_rng(1), int(chain["limit"])
    length, *cell = map(int, chain["shape"].split())
    shape = (int(length * scale), *cell)
    kind = {2: bool, 128: np.uint8}.get(limit, np.int64)
    return {
        name: generator.integers(limit, size=shape, dtype=kind) if limit else generator.random(shape)
        for name in chain["variables"]
    }


def _contenders(chain: dict[str, str], variables: dict[str, Any], stored: bool) -> list[Callable[[], Any]]:
    def ne(source: str, **others: Any) -> Any:
        return numexpr.evaluate(source, variables | others)

    def ours() -> Any:
        result = rasher.eval(chain["bqn"], **variables)
        return result.stored() if stored and isinstance(result, rasher.Array) else np.asarray(result)

    scope = {"np": np, "ne": ne, **variables}
    return [
        ours,
        *(eval(f"lambda: {chain[peer]}", scope) for peer in ("numpy", "numexpr") if chain[peer]),
    ]


def _best_times(contenders: list[Callable[[], Any]], rounds: int) -> list[float]:
    expected = contenders[1]()
    if not all(np.allclose(contender(), expected) for contender in contenders[::2]):
        raise AssertionError("the results differ")
    best = [float("inf")] * len(contenders)
    for _ in range(rounds):
        for index, contender in enumerate(contenders):
            start = time.perf_counter()
            contender()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def _time_calls() -> None:
    calls = [
        ("{𝕩+1}", (2,)),
        ("{𝕨×𝕩}", (2.5, 3)),
        *(("{≠𝕩}", (np.ones(size),)) for size in (10, 10**3, 10**7)),
    ]
    for source, arguments in calls:
        scope = {"f": rasher.eval(source), "arguments": arguments}
        seconds = min(timeit.repeat("f(*arguments)", number=20_000, repeat=9, globals=scope)) / 20_000
        given = f"{arguments[0].size} floats" if isinstance(arguments[0], np.ndarray) else "numbers"
        print(f"{source} on {given:18}{seconds * 1e9:6.0f} ns")


def main() -> None:
    parser = argparse.ArgumentParser(description="Times BQN called from Python.")
    parser.add_argument("filters", nargs="*", help="words in the names of workloads")
    parser.add_argument("--scale", type=float, default=1, help="of the data's length")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--stored", action="store_true", help="take results by stored(), not numpy.asarray")
    options = parser.parse_args()
    _time_calls()
    print(f"\n{'':28}Rasher ms  NumPy÷Rasher  numexpr÷Rasher")
    ratios: list[list[float]] = []
    lines = Path(__file__).with_suffix(".tsv").read_text("utf-8").splitlines()
    for chain in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
        if not options.filters or any(word in chain["name"] for word in options.filters):
            ours, *others = _best_times(
                _contenders(chain, _variables(chain, options.scale), options.stored), options.rounds
            )
            ratios.append([seconds / ours for seconds in others])
            print(
                f"{chain['name']:28}{ours * 1e3:9.1f}",
                *(f"{ratio:13.2f}" for ratio in ratios[-1]),
                flush=True,
            )
    columns = [[row[index] for row in ratios if len(row) > index] for index in range(2)]
    print(
        f"{'geometric mean':37}",
        *(f"{statistics.geometric_mean(column):13.2f}" for column in columns if column),
    )


if __name__ == "__main__":
    main()
