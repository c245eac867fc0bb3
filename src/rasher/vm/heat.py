"""Where blocks and loops tell an optimiser how much they run, and offer it their calls.

Time is counted in ticks: one for each step of a loop or call of a block. The VM runs right with no optimiser.
"""

from collections.abc import Callable
from typing import Final

from cython import cclass, cfunc, inline, nogil

from rasher.runtime.c import BLANK, Ref, Struct, Word, unlikely
from rasher.values.words import UNSET

NEVER: Final[int] = 1 << 60

_LONG_LOOP: Final[int] = 32
# The ticks between a loop's reports. A report costs about as much as five.
_INTERVAL: Final[int] = 2048


class Clock(Struct):
    ticks: int
    # No optimiser is loaded before this.
    quiet_until: int
    # The calls that a block counts before it reports, and the ticks before a short loop does.
    batch: int
    # A loop of this many steps reports before its first, so that compiled code can take all of it.
    long_loop: int


class Pace(Struct):
    """One run of a loop."""

    due: int
    interval: int
    # At the last report.
    ticks: int
    index: int


clock: Clock = BLANK
clock.quiet_until, clock.batch, clock.long_loop = NEVER, NEVER, _LONG_LOOP


@cclass
class Site:
    """A block, or a loop with its operands."""

    is_compiled: bool

    @cfunc
    def warm(self, steps: int, ticks: int, remaining: int) -> bool:
        """Report work done, and the steps to come. Gives whether the site wants to be offered the call."""
        return False

    @cfunc
    def offer(self, f: Word, modifier: Word, g: Word, w: Word, x: Word) -> Word:
        """Call `f`, or the function that a modifier derives. It consumes 𝕨 and 𝕩 unless it gives UNSET."""
        return UNSET


@cclass
class Optimiser:
    @cfunc
    def new_site(self) -> Site:
        return Site()

    @cfunc
    def loop_site(self, modifier: Word, f: Word, g: Word, dyadic: bool) -> Site:
        return Site()


_optimiser: Optimiser | None = None
_load: object = None


def set_optimiser(load: Callable[[], Optimiser], ticks: int, batch: int) -> None:
    """`load` is called once the program has run for so many more ticks."""
    global _load, _optimiser
    _load, _optimiser, clock.quiet_until, clock.batch = load, None, clock.ticks + ticks, batch
    clock.long_loop = min(batch, _LONG_LOOP)


@cfunc
def optimiser() -> Optimiser | None:
    global _optimiser
    if _optimiser is None and clock.ticks >= clock.quiet_until:
        _optimiser = _load()  # type: ignore[operator]
    return _optimiser


@cfunc
@inline
@nogil
def start_loop(pace: Ref[Pace], count: int) -> None:
    pace.ticks, pace.index, pace.interval = clock.ticks, 0, 0
    pace.due = clock.ticks + (0 if count >= clock.long_loop else clock.batch)


@cfunc
@inline
@nogil
def is_due(pace: Ref[Pace]) -> bool:
    """Count a step."""
    clock.ticks += 1
    return unlikely(clock.ticks > pace.due)


@cfunc
def report_loop(
    pace: Ref[Pace], index: int, remaining: int, modifier: Word, f: Word, g: Word, dyadic: bool
) -> Site | None:
    """The site, if the rest of the loop should be offered to it."""
    steps, ticks = index - pace.index, clock.ticks - pace.ticks
    pace.index, pace.ticks = index, clock.ticks
    pace.due = max(clock.ticks + _INTERVAL + pace.interval, clock.quiet_until)
    chosen = optimiser()
    if chosen is None:
        return None
    site = chosen.loop_site(modifier, f, g, dyadic)
    if not site.warm(steps, ticks, remaining):
        return None
    # Making the offer may cost a copy, so one that is turned down is made ever less often.
    pace.interval += pace.interval // 2 + _INTERVAL
    return site
