"""`--profile`: the time by source line, and how each line's work was run."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rasher.runtime import activity
from rasher.runtime.errors import Source
from rasher.vm import sampling

# A line with a smaller share of the time is listed only if there is something to say of it.
_LEAST_SHARE = 0.005
_TEXT_WIDTH = 70

_Line = tuple[str, int, str]


def _line(source: Source, offset: int) -> _Line:
    *earlier, lead = source.before(offset)
    text = (lead + source.text[offset:].replace("\r", "\n").partition("\n")[0]).strip()
    return source.name, len(earlier) + 1, text if len(text) <= _TEXT_WIDTH else text[: _TEXT_WIDTH - 1] + "…"


def _report(seconds: float, noted: dict[tuple[Source, int], dict[str, None]]) -> str:
    counts: Counter[_Line] = Counter()
    for source, offset, count in sampling.samples():
        counts[_line(source, offset)] += count
    notes: dict[_Line, dict[str, None]] = defaultdict(dict)
    for place, texts in noted.items():
        notes[_line(*place)] |= texts
    total = max(1, counts.total())
    rows = [
        f"Profile: {seconds:.3f} s, by the line of the innermost statement. A compiled loop is one statement."
    ]
    for line in sorted(counts.keys() | notes.keys(), key=lambda line: (-counts[line], line)):
        share = counts[line] / total
        if share >= _LEAST_SHARE or line in notes:
            rows.append(f"{share:6.1%} {share * seconds:8.3f} s  {line[0]}:{line[1]}  {line[2]}")
            rows += [f"{'':19}{text}" for text in notes.get(line, ())]
    return "\n".join(rows)


@contextmanager
def profiled() -> Iterator[None]:
    """Writes the report to standard error at the end, even if that is an error."""
    noted: dict[tuple[Source, int], dict[str, None]] = defaultdict(dict)

    def listen(text: str, place: tuple[Source, int] | None) -> None:
        if place := place or sampling.running():
            noted[place][text] = None

    activity.listeners.append(listen)
    sampling.start_sampling()
    start = time.perf_counter()
    try:
        yield
    finally:
        sys.stdout.flush()
        print(_report(time.perf_counter() - start, noted), file=sys.stderr, flush=True)
