"""The model's choices, on given constants for a discrete GPU, an integrated one, and none."""

from itertools import count
from types import SimpleNamespace

import pytest

from rasher import gpu
from rasher.gpu import backends
from rasher.gpu.model import TRAFFIC, Line, Model
from rasher.offload import automatic, entry
from rasher.offload.costs import RISKED_SHARE, Account, Ledger, Work
from rasher.runtime.errors import BQNError
from rasher.system.evaluation import evaluate, report
from rasher.values import bridge

from .conftest import traffic

MB = 10**6


def machine(link, device, cpu):
    """From gigabytes a second. A sort takes 20 times as long as a map."""

    def lines(fixed, rate):
        return {op: Line(fixed, (20 if op == "sort" else 1) / rate / 1e9) for op in TRAFFIC}

    transfer = Line(2e-5, 1 / link / 1e9)
    return Model(True, transfer, transfer, lines(2e-5, device), lines(0, cpu))


DISCRETE, INTEGRATED = machine(12, 900, 30), machine(25, 30, 30)


def adding(size, **more):
    return Work("simd_map", size, size, size, **more)


def chosen(model, work, **history):
    return Ledger(model).choose(Account(**history), work).on_device


def test_transfers_count():
    warm = {"compiled": True, "downloaded": False}
    assert chosen(DISCRETE, adding(80 * MB), **warm)
    assert not chosen(DISCRETE, adding(80 * MB, uploads=[80 * MB]), **warm)
    assert not chosen(DISCRETE, adding(80 * MB, wanted_here=True), **warm)
    assert not chosen(DISCRETE, adding(80 * MB), compiled=True, downloaded=True)
    assert chosen(DISCRETE, adding(80 * MB, downloads=[80 * MB], wanted_here=True), **warm)
    assert not chosen(DISCRETE, adding(MB), **warm)


def test_compilation_counts():
    def sorting(size):
        return Work("sort", size, 0, size, [size], wanted_here=True)

    assert chosen(DISCRETE, sorting(40 * MB), compiled=True)
    assert not chosen(DISCRETE, sorting(40 * MB))
    assert chosen(DISCRETE, sorting(800 * MB))
    assert not chosen(DISCRETE, sorting(800 * MB), failed=True)
    assert not chosen(INTEGRATED, sorting(800 * MB), compiled=True)


def looped(model, stays, turns=2000):
    """The time of a loop, over the CPU's. With `stays`, each result is the next argument."""
    ledger, account, resident, total = Ledger(model), Account(compiled=True), False, 0.0
    alone = Ledger(model).choose(Account(), adding(80 * MB)).cpu
    for _ in range(turns):
        choice = ledger.choose(
            account, adding(80 * MB, **{"downloads" if resident else "uploads": [80 * MB]})
        )
        total += choice.device if choice.on_device else choice.cpu
        resident = choice.on_device and stays
        account.downloaded = not resident
    return total / (turns * alone)


def test_a_loop_moves_to_the_device_only_if_that_pays():
    assert looped(DISCRETE, stays=True) < 0.15
    assert 1 <= looped(DISCRETE, stays=False) <= 1 + RISKED_SHARE
    assert looped(INTEGRATED, stays=False) <= 1 + RISKED_SHARE


@pytest.mark.parametrize(("model", "moves"), [(machine(0.12, 900, 0.03), True), (INTEGRATED, False)])
def test_a_program_follows_the_model(webgpu, dispatch, monkeypatch, model, moves):
    monkeypatch.setattr(backends, "_models", {webgpu: model})
    monkeypatch.setattr(entry, "START_SECONDS", 0)
    source = "x ← 3e6•rand.Range 1e6 ⋄ s ← +´x ⋄ {x ↩ 1e6|x+𝕩 ⋄ 𝕩}⍟8 125e3 ⋄ s=+´x"
    value, (uploads, dispatches, downloads) = traffic(webgpu, source)
    assert (value, uploads, dispatches >= 8, downloads <= 2) == (1, moves, moves, True)


@pytest.mark.parametrize(("cpu_seconds", "dispatch_count"), [(1e-6, 0), (10, 3)])
def test_the_measured_cpu_time_overrides_the_model(
    webgpu, dispatch, monkeypatch, cpu_seconds, dispatch_count
):
    monkeypatch.setattr(backends, "_models", {webgpu: machine(12, 900, 0.03)})
    monkeypatch.setattr(entry, "START_SECONDS", 0)
    monkeypatch.setattr(automatic, "time", SimpleNamespace(perf_counter=count(0, cpu_seconds).__next__))
    value, (_, dispatches, _) = traffic(webgpu, "x ← 3e6•rand.Range 1e6 ⋄ ≠⍷{𝕊: ⌈´x}¨↕4")
    assert (value, dispatches) == (1, dispatch_count)


@pytest.mark.parametrize(
    "expression",
    [
        "∧x+1",
        "⍒x×2",
        "+`1+x",
        "⌈`x",
        "(0<x)/»x",
        "/3=x",
        "(x-1)⊏⌽x",
        "+˝˘3‿∘⥊x+1",
        "5+´x×x",
        "(x×1e6)⊏x",
        "(-x)/x",
    ],
)
def test_a_timed_call_gives_the_result_or_error_of_its_primitive(webgpu, dispatch, monkeypatch, expression):
    monkeypatch.setattr(backends, "_models", {webgpu: machine(1e-3, 900, 1)})
    monkeypatch.setattr(entry, "START_SECONDS", 0)

    def get_outcome(mode):
        dispatch(mode)
        try:
            return evaluate(f"x ← 3e6 (•MakeRand 1).Range 1e5 ⋄ {expression}")
        except BQNError as error:
            return bridge.make_string(report(error))

    assert bridge.match(get_outcome("off"), get_outcome("auto"))
    assert entry.state.automatic


def test_start_up_counts(webgpu, dispatch):
    assert traffic(webgpu, "+´1+↕1e7") == (50000005000000, (0, 0, 0))
    assert not entry.state.started


@pytest.mark.parametrize("clock_step", [0, 10])
def test_start_up_waits_for_the_clock(webgpu, dispatch, monkeypatch, clock_step):
    monkeypatch.setattr(backends, "_models", {webgpu: INTEGRATED})
    monkeypatch.setattr(entry, "_ELEMENT_SECONDS", 1)
    monkeypatch.setattr(entry, "time", SimpleNamespace(monotonic=count(0, clock_step).__next__))
    assert evaluate("+´1+↕1e7") == 50000005000000
    assert entry.state.started == (clock_step > 0)


def test_no_device(dispatch):
    gpu.set_backend("cpu")
    dispatch("force")
    assert evaluate("+´1+↕1e7") == 50000005000000
    assert entry.state.started and entry.state.automatic is None
