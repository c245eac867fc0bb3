"""Automatic dispatch: puts calls off, decides where each chain runs, and falls back on the CPU.

A call that is put off keeps its function and arguments. So the CPU can always make it again, through the
ordinary primitives, which fuse it as they would have.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from rasher.gpu.backends import model_of
from rasher.gpu.device import Device
from rasher.offload import settings
from rasher.offload.costs import Account, Ledger, Work
from rasher.offload.moves import LARGEST, Step, step_for
from rasher.offload.nodes import Call, Node, Stored, Survey, is_flat, is_whole, waiting
from rasher.offload.passes import Pass, pass_for
from rasher.offload.record import pending, watched
from rasher.offload.residence import call_as_it_is, held, node_of, operation_name, resolved
from rasher.offload.runner import Runner
from rasher.runtime import host
from rasher.runtime.errors import BQNError
from rasher.values import bridge
from rasher.values.array import Array

# A chain is placed when it would grow past these. WebGPU promises a kernel only 8 arrays.
_MOST_STEPS, _MOST_ARRAYS = 24, 6


class Automatic:
    def __init__(self, device: Device) -> None:
        self.device, self.runner = device, Runner(device)
        self.forced = settings.mode() == "force"
        model = None if self.forced and not settings.debugging() else model_of(device)
        self.ledger = Ledger(model) if model and model.correct else None
        self.lock = threading.RLock()
        # Whether the thread that has the lock is making a call on the CPU, which must not be offered again.
        self.repeating = False
        host.before_fork(self._download_all)
        host.after_fork(self._renew_lock)

    def _download_all(self) -> None:
        """A child cannot use the device."""
        for node in list(self.runner.residents):
            self.for_cpu(node)

    def _renew_lock(self) -> None:
        self.lock, self.repeating = threading.RLock(), False

    def offer(self, glyph: str, function: Any, f: Any, g: Any, w: Any, x: Any) -> object:
        with self.lock:
            if self.repeating or self.device.lost or not (self.forced or self.ledger):
                return None
            call, result = Call(function, f, g, w, x), None
            # Otherwise a chain that the CPU has begun stays with it.
            for operand in (w, x) if self.forced else ():
                if isinstance(operand, Array) and not is_flat(operand):
                    resolved(operand)
            if step := step_for(glyph, call):
                size = math.prod(step.shape)
                hopeless = (
                    not self.forced
                    and self.ledger
                    and not self.ledger.may_win(size * (2 if step.whole else 8))
                )
                if (node_of(w) or node_of(x) or not hopeless) and self._can_take(
                    step.operands, step.whole, size
                ):
                    return self._put_off(call, step)
            elif (found := pass_for(glyph, call)) and self._can_take(found.operands, True, found.results):
                result = self._run_pass(glyph, call, found)
            if result is None and (node_of(w) or node_of(x)) and _fuses(glyph, call):
                return self._on_cpu(call, self.for_cpu)
            return result

    def _can_take(self, operands: Sequence[Any], whole: bool, size: int) -> bool:
        if max([size, *[bridge.size_of(one) for one in operands if isinstance(one, Array)]]) > LARGEST:
            return False
        return "f64" not in self.device.lacks or (whole and all(map(is_whole, operands)))

    def _put_off(self, call: Call, step: Step) -> Array:
        node = Node(self, step.shape, step.whole)
        while True:
            inner = [one for one in map(waiting, step.operands) if one]
            leaves = {id(one) for one in step.operands if isinstance(one, Array) and not waiting(one)}
            node.weight = 1 + sum(one.weight for one in inner)
            node.arrays = frozenset(leaves.union(*[one.arrays for one in inner]))
            if node.weight <= _MOST_STEPS and len(node.arrays) <= _MOST_ARRAYS:
                break
            self.place(max(inner, key=lambda one: one.weight), wanted_here=False)
        node.call, node.name, node.operands, node.move = call, step.name, step.operands, step.move
        pending[id(node)] = node
        return held(node, step.shape)

    def _attempt(self, what: str, found: Pass, wanted_here: bool) -> tuple[Stored | float | None, Account]:
        """The result, if the device is chosen and gives it."""
        account = Account()
        if self.device.lost:
            return None, account
        if self.ledger:
            survey = Survey(self.runner.key, found.operands)
            account = self.ledger.account((what, found.steps.bit_length(), *survey.outline))
            is_eager = found.like != "simd_map"
            # A device folds, scans and sorts in 32 bits or more, whatever the operands' type.
            result = found.results * max(survey.widest, 4 * is_eager)
            amount = found.steps * survey.widest if is_eager else (survey.read + result) / 2
            fused = survey.steps * survey.widest
            work = Work(
                found.like, amount, fused, result, survey.uploads, survey.downloads, wanted_here, is_eager
            )
            chosen, cpu, device = self.ledger.choose(account, work)
            place = "gpu, forced" if self.forced else "gpu" if chosen else "cpu"
            settings.log(f"{what}: cpu {cpu * 1e3:.3f} ms, gpu {device * 1e3:.3f} ms: {place}")
            if place == "cpu":
                return None, account
        self.runner.way = 0 if self.forced else account.way
        try:
            with watched(self.device, what):
                outcome = found.run(self.runner)
        except (RuntimeError, MemoryError) as error:
            settings.log(f"{what} goes on with the cpu: {error}")
            account.failed = True
            return None, account
        account.compiled, account.downloaded, account.way = True, False, self.runner.way
        return outcome, account

    def _time_on_cpu(self, call: Call, account: Account) -> object:
        start = time.perf_counter()
        result = self._on_cpu(call, self._repeat)
        is_deferred = isinstance(result, Array) and not is_flat(result)
        account.cpu_samples.append(None if is_deferred else time.perf_counter() - start)
        return result

    def _run_pass(self, glyph: str, call: Call, found: Pass) -> object:
        outcome, account = self._attempt(glyph, found, wanted_here=found.results == 0)
        if outcome is None and account.needs_sample:
            return self._time_on_cpu(call, account)
        if not isinstance(outcome, Stored):
            return outcome
        node = Node(self, outcome.chain.shape, outcome.span is not None)
        node.stored, node.account = outcome, account
        self.runner.residents.add(node)
        return held(node, node.shape)

    def place(self, node: Node, wanted_here: bool) -> bool:
        """Run a node's chain, or hand it to the CPU. Whether the result is on the device."""
        with self.lock:
            if node.call:
                work = Pass("simd_map", node.size, node.size, [node], lambda runner: runner.run(node))
                outcome, node.account = self._attempt(node.name, work, wanted_here)
                if outcome is None:
                    self._repeat(node)
            return node.stored is not None

    def _repeat(self, node: Node) -> Array:
        """A node's result for the CPU, which takes whatever of its chain is still to do."""
        if node.call:
            result = self._on_cpu(node.call, self._repeat)
            assert isinstance(result, Array)
            node.on_cpu = result
            node.done()
        return self.for_cpu(node)

    def _on_cpu(self, call: Call, convert: Callable[[Node], Array]) -> object:
        w, x = (convert(node) if (node := node_of(one)) else one for one in (call.w, call.x))
        before, self.repeating = self.repeating, True
        try:
            return call_as_it_is(call.function, call.f, call.g, w, x)
        finally:
            self.repeating = before

    def for_cpu(self, node: Node) -> Array:
        """A node's result, as an ordinary array or one of the CPU's deferred ones."""
        with self.lock:
            self.place(node, wanted_here=True)
            if node.on_cpu is None:
                assert node.stored
                try:
                    with watched(self.device, "the host"):
                        node.on_cpu = self.runner.download(node.stored)
                except RuntimeError as error:
                    raise BQNError(f"The GPU failed while it held an array: {error}") from error
                if node.account:
                    node.account.downloaded = True
            return node.on_cpu


def _fuses(glyph: str, call: Call) -> bool:
    """Whether the CPU would run a call inside its arguments' chain. Such a call runs no blocks."""
    if glyph == "´":
        return operation_name(call.f, True) is not None
    return operation_name(call.function, call.w is not None) is not None
