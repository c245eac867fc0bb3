"""Times every form in sweep.tsv for each element type, shape and size."""

import ctypes
import itertools
import os
import re
import sys
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks import report
from benchmarks.process import FOLDER, NAMES, Command
from benchmarks.script import Timing, read_table, run_script, timed, timings


@dataclass
class ElementType:
    # A BQN function from a shape to random data, written so that CBQN too stores it as this type.
    make: str
    size: float
    # The names, besides its own, by which sweep.tsv can ask for it.
    groups: str


TYPES = {
    "bit": ElementType("{𝕩 r.Range 2}", 1 / 8, "all number integer"),
    "i8": ElementType("{⌊100-˜200×𝕩 r.Range 0}", 1, "all number integer"),
    "i16": ElementType("{⌊3e4-˜6e4×𝕩 r.Range 0}", 2, "all number integer"),
    "i32": ElementType("{⌊1e9-˜2e9×𝕩 r.Range 0}", 4, "all number integer"),
    "f64": ElementType("{100-˜200×𝕩 r.Range 0}", 8, "all number"),
    "c8": ElementType("{@+𝕩 r.Range 128}", 1, "all character"),
    "c16": ElementType("{@+𝕩 r.Range 3e4}", 2, "all character"),
    "c32": ElementType("{@+𝕩 r.Range 1e6}", 4, "all character"),
}
SHAPES = ["list", "tall", "wide"]
SIZES = [10, 10**3, 10**5, 10**7]

# The variables that a form may use besides x. Each is made only where one does.
VARIABLES = {
    "y": "Make ≢x",
    "atom": "⊑Make 1",
    "column": "Make ≠x",
    "row": "Make ¯1↑≢x",
    "few": "((≠x)|↕8)⊏x",
    "ascending": "∧x",
    "descending": "∨x",
    "copy": "⌽⌽x",
    "natural": "⌊|x",
    "mask": "(≠x) r.Range 2",
    "counts": "(≠x) r.Range 4",
    "indices": "(≠x) r.Range ≠x",
    "keys": "(≠x) r.Range 100",
    "rowMask": "2|↕¯1⊑≢x",
    "rowIndices": "r.Range˜¯1⊑≢x",
    "cells": "<˘x",
    "pieces": "(⌊8÷˜↕≠x)⊔x",
}

# Seconds for which a cell is repeated: short, as there are thousands.
BUDGET = 0.005
# The targets: no cell's ratio below the floor, and most of those at the largest size above 1.
FLOOR = 0.3


@dataclass
class Cell:
    expression: str
    type: str
    shape: str
    size: int
    # For a streaming form, the memory that it reads and writes, in multiples of x's size.
    passes: float

    def __str__(self) -> str:
        return f"{self.expression:24}{self.type:5}{self.shape:5}{self.size:9} "


def _chosen_cells(options: Namespace, element: str, shape: str, size: int) -> list[Cell]:
    def chosen(expression: str) -> bool:
        matches = (word == expression if options.exact else word in expression for word in options.filters)
        return not options.filters or any(matches)

    return [
        Cell(form["expression"], element, shape, size, float(form["passes"] or 0))
        for form in read_table(FOLDER / "sweep.tsv")
        if chosen(form["expression"])
        and {element, *TYPES[element].groups.split()} & set(form["types"].split())
        and form["shapes"] in ("all", shape, "list" if shape == "list" else "table")
        and size <= float(form["largest"] or "inf")
    ]


def _setup(cells: list[Cell]) -> list[str]:
    """The statements that make the data for cells of one type, shape and size."""
    first = cells[0]
    short = 5 if first.size > 10 else 2
    long = first.size // short
    shape = {"list": first.size, "tall": f"{long}‿{short}", "wide": f"{short}‿{long}"}[first.shape]
    used = set(re.findall("[A-Za-z]+", " ".join(cell.expression for cell in cells)))
    # Each variable has its own stretch of the generator, so that filters do not change the data.
    variables = [
        f"r.Seek {place}e6 ⋄ {name}←{value}"
        for place, (name, value) in enumerate(VARIABLES.items(), 1)
        if name in used
    ]
    return [f"Make←{TYPES[first.type].make}", f"x←Make {shape}", *variables]


def _time_cells(command: Command, cells: list[Cell], timeout: float) -> list[Timing | str]:
    """Each cell's timing, or why it has none. A cell that fails is run again alone, to learn why."""
    statements = [timed(label, cell.expression, BUDGET) for label, cell in enumerate(cells)]
    if len(cells) > 1:
        statements = [f"{{𝕊: {statement}}}⎊0 @" for statement in statements]
    finished = run_script(command, _setup(cells) + statements, timeout)
    found = timings(finished)
    if len(cells) == 1:
        return [found.get(0) or finished.failure or "printed no time"]
    return [found.get(label) or _time_cells(command, [cell], timeout)[0] for label, cell in enumerate(cells)]


def _outcome(runs: tuple[Timing | str, ...], sides: int) -> list[float] | str:
    """Each implementation's best time, or what went wrong, from runs that take them in turn."""
    good = []
    for place, result in enumerate(runs):
        if isinstance(result, str):
            return f"{NAMES[place % sides]}: {result}"
        good.append(result)
    if len({timing.checksum for timing in good}) > 1:
        return "the results differ"
    return [min(timing.seconds for timing in good[side::sides]) for side in range(sides)]


def _bandwidth() -> float:
    """Bytes a second, read and written, when every core copies a buffer larger than the caches."""
    threads = os.cpu_count() or 1
    size = 2**29 // threads
    buffers = [(ctypes.create_string_buffer(size), b"x" * size) for _ in range(threads)]
    best = float("inf")
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(lambda pair: ctypes.memmove(pair[0], pair[1], size), buffers))
            best = min(best, time.perf_counter() - start)
    return 2 * size * threads / best


def _print_results(results: list[tuple[Cell, list[float]]], sides: int, top: int | None) -> None:
    results.sort(key=lambda it: report.ratio(it[1]) if sides > 1 else -it[1][0] / it[0].size)
    streams = any(cell.passes and cell.size >= SIZES[-1] for cell, _ in results)
    bandwidth = _bandwidth() if streams else 0
    print(f"{'':44}{report.times_heading(sides)}{'  of bandwidth' if streams else ''}")
    for cell, pair in results[:top]:
        moved = cell.passes * cell.size * TYPES[cell.type].size if cell.size >= SIZES[-1] else 0
        print(f"{cell}{report.times(pair)}{f'{moved / pair[0] / bandwidth:14.0%}' if moved else ''}")
    print()
    if streams:
        print(f"Memory bandwidth: {bandwidth / 1e9:.1f} GB/s, by a copy on all cores.")
    if sides > 1:
        for size in sorted({cell.size for cell, _ in results}):
            pairs = {" ".join(str(cell).split()[:-1]): pair for cell, pair in results if cell.size == size}
            above = sum(report.ratio(pair) > 1 for pair in pairs.values()) / len(pairs)
            print(f"{size:9} elements: {above:4.0%} above 1, {report.summary(pairs)}")
        below = sum(report.ratio(pair) < FLOOR for _, pair in results)
        print(f"{below} of {len(results)} cells are below {FLOOR}.")


def main(commands: list[Command], options: Namespace) -> bool:
    results = []
    failures = []
    for element, shape, size in itertools.product(options.types, options.shapes, options.sizes):
        if not (cells := _chosen_cells(options, element, shape, size)):
            continue
        if sys.stderr.isatty():
            print(f"{element} {shape} {size}".ljust(24), end="\r", file=sys.stderr)
        runs = [_time_cells(command, cells, options.timeout) for command in commands * options.rounds]
        for cell, cell_runs in zip(cells, zip(*runs, strict=True), strict=True):
            outcome = _outcome(cell_runs, len(commands))
            if isinstance(outcome, str):
                failures.append(f"{cell}FAILED: {outcome}")
            else:
                results.append((cell, outcome))
    if not results and not failures:
        sys.exit("No cell matches the filters.")
    for failure in failures:
        print(failure)
    _print_results(results, len(commands), options.top)
    if failures:
        print(f"{len(failures)} cells failed.")
    return all(f"FAILED: {NAMES[1]}: " in failure for failure in failures)
