"""Whether a call is quicker on the device, by the calibrated model.

Some costs pay off only if the work comes round again, which nothing can foresee. A kernel is compiled once
the CPU has lost as much time for want of it. Transfers are risked with a small share of the CPU's time.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from rasher.gpu.model import Model

COMPILE_SECONDS = 0.15
# Python's time to write a kernel's formula and launch it, beyond what calibration sees.
_LAUNCH_SECONDS = 2e-4
# The most that transfers which never pay off can add to the CPU's time.
RISKED_SHARE = 0.06
# The CPU runs each step of a chain over blocks in its cache, at about this share of a stored map's cost.
_STEP_SHARE = 0.25
_LIKELY_STEPS = 8
# So many calls of each form are timed on the CPU. The first may be slowed by page faults.
_CPU_SAMPLE_COUNT = 3


class Work(NamedTuple):
    """`like` names a calibrated operation. The other sizes are in bytes."""

    like: str
    amount: float
    # Of the steps that are fused into it.
    fused: float
    result: float
    # Arguments that only the host has, and that only the device has.
    uploads: Sequence[int] = ()
    downloads: Sequence[int] = ()
    # Whether the host is waiting for the result.
    wanted_here: bool = False
    # Whether the CPU would run it at once, so that it can be timed there.
    is_eager: bool = False


@dataclass
class Account:
    """The history of calls of one form and size."""

    compiled: bool = False
    lost: float = 0
    # Whether the last result was downloaded. Until one has stayed, that is assumed.
    downloaded: bool = True
    failed: bool = False
    way: int = 0
    # The CPU's measured times. None stands for a call whose work the CPU deferred.
    cpu_samples: list[float | None] = field(default_factory=list)
    # Whether the caller of `Ledger.choose` should time this call on the CPU, and append to `cpu_samples`.
    needs_sample: bool = False


class Choice(NamedTuple):
    on_device: bool
    cpu: float
    device: float


class Ledger:
    def __init__(self, model: Model) -> None:
        self.model, self.stake = model, 0.0
        self.account = lru_cache(4096)(self._open)

    def _open(self, form: Hashable) -> Account:
        return Account()

    def may_win(self, amount: float) -> bool:
        """Whether a chain on so many bytes is worth putting off, which has a cost of its own."""
        cpu = self.model.cpu["simd_map"](amount) * (1 + _LIKELY_STEPS * _STEP_SHARE)
        return self.model.device["simd_map"](amount) + _LAUNCH_SECONDS < cpu

    def choose(self, account: Account, work: Work) -> Choice:
        model = self.model
        running = (
            model.cpu[work.like](work.amount) + model.cpu["simd_map"].per_byte * work.fused * _STEP_SHARE
        )
        # Primitives have fast paths that calibration does not see, such as a counting sort of bytes.
        running = min((seconds for seconds in account.cpu_samples if seconds is not None), default=running)
        account.needs_sample = (
            work.is_eager and not work.downloads and len(account.cpu_samples) < _CPU_SAMPLE_COUNT
        )
        cpu = running + sum(model.download(size) for size in work.downloads)
        # At best, every array is on the device and stays there.
        best = model.device[work.like](work.amount) + _LAUNCH_SECONDS
        best += model.download(work.result) * work.wanted_here
        risk = sum(model.upload(size) for size in work.uploads)
        risk += model.download(work.result) * (account.downloaded and not work.wanted_here)
        compiling = 0 if account.compiled else COMPILE_SECONDS
        device = best + risk + compiling
        if account.failed or (account.needs_sample and not account.cpu_samples):
            return Choice(False, cpu, device)
        shortfall = best + risk - cpu
        if device < cpu or (best < cpu and account.lost >= compiling and shortfall < self.stake):
            self.stake -= max(0.0, shortfall)
            return Choice(True, cpu, device)
        if best < cpu:
            account.lost += cpu - best
            self.stake += RISKED_SHARE * running
        return Choice(False, cpu, device)
