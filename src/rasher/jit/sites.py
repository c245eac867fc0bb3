"""Decides which hot blocks and loops to compile, and runs the code that comes back.

One is compiled at a time, the hottest first. A loop's heat includes the work inside it, so an outer loop is
preferred to those that it would inline. Code is specialised on the values that it first met, and a site that
keeps meeting others gets a more cautious unit beside it.
"""

from time import monotonic
from typing import Annotated, Final

from cython import cast, cclass, cfunc, final

from rasher.jit.callbacks import NOTED, failure
from rasher.jit.parallel import was_abandoned
from rasher.jit.snapshot import Snapshot
from rasher.kernels.kinds import F64
from rasher.runtime import activity, workshop
from rasher.runtime.c import BLANK, Address, Compiled, Word, Words, raise_pending, u64
from rasher.runtime.errors import Source, Stop
from rasher.values.array import Array, new_list, unwrap
from rasher.values.comparison import mix
from rasher.values.function import glyph_of, is_a, is_derived, is_train, is_value, parts_of
from rasher.values.words import UNSET, at, drop, is_object
from rasher.vm import sampling
from rasher.vm.blocks import CODE, BlockModifier, Closure, Code, is_closure
from rasher.vm.heat import Optimiser, Site, clock
from rasher.vm.isolation import is_isolated

# In ticks, of some 20 ns: the work, done or foreseen, that earns a compilation.
_HOT: Final[int] = 300_000
# How long the hottest site waits for a hotter one to report, and how long its claim lasts if it goes quiet.
_ELECTION: Final[int] = 20_000
_TERM: Final[int] = 100_000
# A step of more ticks than this has hot code of its own, and gains nothing by being compiled with it.
_HEAVY_STEP: Final[int] = 4096
_LOOK_INTERVAL: Final[int] = 4096
# When ticks are further apart than this, the time goes to primitives, which compiling would not speed up.
_SPARSE_NANOSECONDS: Final[int] = 500

_MOST_UNITS: Final[int] = 4
_MOST_SITES: Final[int] = 2000
_MISSES_REPORTED: Final[int] = 256


@final
@cclass
class _Unit:
    entry: Compiled
    table: Array
    snapshot: Snapshot
    code: object
    traces: list[tuple[int, ...]]
    is_pure: bool
    requires_isolation: bool

    @cfunc
    def failed(self) -> Word:
        count, failure.count = failure.count, 0
        try:
            raise_pending()
        except Stop as stop:
            for index in range(min(count, NOTED)):
                for site in self.traces[failure.traces[index]]:
                    source, start, end = self.snapshot.sites[site]
                    stop.passed(source, start, end)
            stop.calls_left_out += max(0, count - NOTED)
            raise
        raise AssertionError("compiled code failed with no error")


@final
@cclass
class _Jit(Optimiser):
    forced: bool
    loops: dict[int, "_Site"]
    compiled: list["_Site"]
    elected: "_Site | None"
    elected_at: int
    seen_at: int
    looked_at: int
    looked_when: float
    is_dense: bool

    @cfunc
    def new_site(self) -> Site:
        site = _Site()
        site.jit, site.units, site.may_share, site.cost = self, [], True, 1
        return site

    @cfunc
    def loop_site(self, modifier: Word, f: Word, g: Word, dyadic: bool) -> Site:
        key = _signature(_signature(modifier + dyadic, f, 0), g, 0) >> 4
        site = self.loops.get(key)
        if site is None:
            if len(self.loops) > _MOST_SITES:
                self.loops.clear()
            site = self.loops[key] = cast(_Site, self.new_site())
        return site

    @cfunc
    def look(self) -> int:
        """Take in any code that is ready, and see how fast the ticks come."""
        if clock.ticks >= self.looked_at + _LOOK_INTERVAL:
            now: float = monotonic()
            self.is_dense = (now - self.looked_when) * 1e9 < _SPARSE_NANOSECONDS * (
                clock.ticks - self.looked_at
            )
            self.looked_at, self.looked_when = clock.ticks, now
            workshop.collect()
        return 0

    @cfunc
    def elects(self, site: "_Site") -> bool:
        if self.elected is None or clock.ticks > self.seen_at + _TERM:
            self.elected, self.elected_at = site, clock.ticks
        elif site.heat > self.elected.heat:
            self.elected = site
        if self.elected is not site:
            return False
        self.seen_at = clock.ticks
        return clock.ticks > self.elected_at + _ELECTION and not workshop.is_busy()


@cfunc
def _signature(state: u64, word: Word, depth: int) -> u64:
    """A hash of the code in a function. Equal ones share a site, whose units check for themselves."""
    if not is_value(word) or depth > 4:
        return state
    if is_derived(word) or is_train(word):
        for index in range(3):
            state = _signature(state + 1, parts_of(word)[index], depth + 1)
        return state
    is_block = is_closure(word) or is_a(word, cast(Address, BlockModifier))
    return mix(state, parts_of(word)[CODE] if is_block else cast(Word, glyph_of(word)))


@final
@cclass
class _Site(Site):
    jit: _Jit
    units: list[_Unit]
    heat: int
    # For a profile: the ticks that did not count as heat, or ¯1 once that has been said.
    chill: int
    # The ticks that a step takes in the interpreter.
    cost: int
    hits: int
    misses: int
    requests: int
    is_pending: bool
    wants_snapshot: bool
    may_share: bool
    # Where it is, for a profile.
    place: tuple[Source, int] | None
    snapshot: Snapshot | None

    @cfunc
    def warm(self, steps: int, ticks: int, remaining: int) -> bool:
        jit = self.jit
        jit.look()
        if steps:
            self.cost = max(1, ticks // steps)
        if self.is_pending or self.requests >= _MOST_UNITS:
            return self.is_compiled
        if jit.is_dense and self.cost <= _HEAVY_STEP:
            self.heat += ticks
        elif activity.listeners and not self.requests and 0 <= self.chill:
            self.chill += ticks
            if self.chill > _ELECTION + 8 * self.heat:
                self.chill = -1
                activity.note("not compiled: its time goes to primitives, or to loops inside it")
        foreseen: float = cast(float, remaining) * self.cost if self.heat and not self.is_compiled else 0
        self.wants_snapshot = jit.forced or (self.heat + foreseen >= _HOT and jit.elects(self))
        return self.is_compiled or self.wants_snapshot

    @cfunc
    def offer(self, f: Word, modifier: Word, g: Word, w: Word, x: Word) -> Word:
        arguments: Annotated[Words, 6] = BLANK
        arguments[0], arguments[1], arguments[2], arguments[3], arguments[4] = f, modifier, g, w, x
        arguments[5] = self.cost
        unit: _Unit
        for unit in self.units:
            if unit.requires_isolation and not is_isolated():
                continue
            result = unit.entry(cast(Words, unit.table.data), arguments)
            if result == cast(Word, -1):
                return unit.failed()
            if result != UNSET:
                self.hits += 1
                return result
            if unit.is_pure and was_abandoned():
                self.units.remove(unit)
                self.may_share, self.requests = False, self.requests - 1
                break
        if self.missed(arguments):
            return self.offer(f, modifier, g, w, x)
        return UNSET

    @cfunc
    def missed(self, arguments: Words) -> bool:
        """Whether there is now a new unit to try."""
        self.misses += 1
        if self.jit.forced or (self.is_compiled and self.misses % _MISSES_REPORTED == 0):
            self.warm(0, _MISSES_REPORTED, 0)
            self.is_compiled = self.is_compiled and (
                self.requests < _MOST_UNITS or self.misses < 4 * self.hits
            )
        if not self.wants_snapshot:
            return False
        self.wants_snapshot, self.is_pending, self.jit.elected, self.heat = False, True, None, 0
        self.snapshot = snapshot = Snapshot()
        try:
            description = snapshot.describe(arguments)
        except BaseException:
            self.is_pending = False
            drop(arguments[3])
            drop(arguments[4])
            raise
        description.update(
            caution=self.requests, may_share=self.may_share, forced=self.jit.forced, is_isolated=is_isolated()
        )
        self.requests += 1
        self.place = _place(arguments) or sampling.running()
        count = len(self.units)
        workshop.order("rasher.jit.translate.entry", description, self.deliver, self.jit.forced)
        return len(self.units) > count

    def deliver(self, product: object) -> None:
        snapshot, self.snapshot = self.snapshot, None
        self.is_pending, self.jit.elected = False, None
        if isinstance(product, str) or snapshot is None:
            self.requests = _MOST_UNITS
            activity.note(f"not compiled: {product}", self.place)
            return
        unit = _Unit()
        unit.code, unit.snapshot, unit.table = product, snapshot, new_list(F64, len(snapshot.table))
        unit.entry = cast(Compiled, cast(int, product.address))  # type: ignore[attr-defined]
        unit.traces, unit.is_pure, unit.requires_isolation = product.details  # type: ignore[attr-defined]
        for index in range(unit.table.size):
            cast(Words, unit.table.data)[index] = snapshot.table[index]
        self.units.append(unit)
        self.is_compiled = True
        activity.note("compiled, for all cores" if unit.is_pure else "compiled", self.place)
        # A unit holds its blocks' code, which holds the site, so the oldest are let go.
        self.jit.compiled.append(self)
        if len(self.jit.compiled) > _MOST_SITES // 4:
            oldest: _Site = self.jit.compiled.pop(0)
            oldest.units, oldest.requests, oldest.is_compiled = [], 0, False


@cfunc
def _place(arguments: Words) -> tuple[Source, int] | None:
    """Where the first block among a call's function and operands starts."""
    for index in range(3):
        if isinstance(
            unwrap(arguments[index]) if is_object(arguments[index]) else None, (Closure, BlockModifier)
        ):
            code = cast(Code, at(parts_of(arguments[index])[CODE]))
            return code.source, code.start
    return None


def new_jit(forced: bool) -> Optimiser:
    """One that is `forced` compiles everything at once, and waits for it."""
    jit = _Jit()
    jit.forced, jit.loops, jit.compiled, jit.is_dense = forced, {}, [], True
    jit.looked_at, jit.looked_when = clock.ticks, monotonic()
    return jit
