"""Times the real kernels on a device and on the CPU, checks that they agree, and fits a model."""

import math
import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np

from rasher.gpu.arithmetic import absolute, floor_quotient, remainder
from rasher.gpu.chain import Chain, combine
from rasher.gpu.cpu.device import CPU, on_cpu
from rasher.gpu.device import Device
from rasher.gpu.dtypes import TO_NUMPY, Host
from rasher.gpu.errors import DeviceError
from rasher.gpu.formula import convert_saturating, least
from rasher.gpu.model import TAPS, Line, Model, work
from rasher.kernels.expression import Expr, Type, f32, i8, i32, i64
from rasher.runtime import cache, threads

# Changing this discards the results that were cached with other checks or other timings.
_REVISION = 2
# The sides of the square arrays that are tried, in turn. The first is for the check. The last is large
# enough to outlast a fast GPU's launch, and to leave a CPU's cache.
_SIDES = (48, 128, 256, 512, 1024, 2048, 4096)
# No larger size is tried once a run has taken this many seconds.
_ENOUGH = 0.0012
_WEIGHTS = np.full(TAPS // 4 * 2 + 1, 1 / (TAPS // 4 * 2 + 1), np.float32)


def _polynomial(x: Expr) -> Expr:
    return (x * 2 + 1) * x


def _flat(x: Chain) -> Chain:
    return x.reshaped(x.size)


# Each takes a square f32 matrix, and perhaps a second argument that `_second` makes.
_RUNS: dict[str, Callable[..., Any]] = {
    "simd_map": lambda x: x.device.map(combine(_polynomial, f32, x)),
    "reduce": lambda x: x.device.total(x, "sum"),
    "dot": lambda x, y: x.device.total(combine(Expr.__mul__, f32, x, y), "sum"),
    "scan": lambda x: x.device.scan(_flat(x), "sum", True),
    "sort": lambda x: x.device.sort(_flat(x)),
    "quantile": lambda x: x.device.ranked(x, [x.size // 2]),
    "softmax": lambda x: x.device.softmax(x),
    "histogram": lambda x: x.device.histogram(x, np.linspace(0, 1, 65, dtype=np.float32)),
    "take": lambda x, indices: x.device.take(x, indices, f32),
    "matvec": lambda x, vector: x.device.matvec(x, vector),
    "matmul": lambda x, y: x.device.matmul(x, y),
    "conv2d": lambda x, kernel: x.device.conv2d(x, kernel),
    "blur_rgba": lambda x, image: x.device.blur(image, _WEIGHTS, _WEIGHTS),
}


def _second(op: str, x: Host) -> list[Host]:
    side = len(x)
    makers: dict[str, Callable[[], Host]] = {
        "dot": x.copy,
        "matmul": x.copy,
        "take": lambda: (x * (x.size - 1)).astype(np.int32),
        "matvec": x[0].copy,
        "conv2d": x[: math.isqrt(TAPS), : math.isqrt(TAPS)].copy,
        "blur_rgba": lambda: (x * 255).astype(np.uint8).reshape(side, side // 4, 4),
    }
    return [makers[op]()] if op in makers else []


def _seconds(device: Device, action: Callable[[], object]) -> float:
    """The quickest of a few runs. The first may compile a kernel, or grow the heap."""
    best = math.inf
    for run_index in range(3):
        start = perf_counter()
        action()
        device.sync()
        best = min(best, perf_counter() - start)
        if run_index and best > _ENOUGH:
            break
    return best


def _fitted(points: Sequence[tuple[float, float]]) -> Line:
    """Through the smallest and the largest. Noise cannot make the work seem free."""
    (first, least), (last, most) = points[0], points[-1]
    slope = max((most - least) / (last - first), 0.05 * most / last)
    return Line(max(0.0, least - slope * first), slope)


def _line(
    device: Device, op: str, prepare: Callable[[Host], Callable[[], object]], data: Callable[[int], Host]
) -> Line:
    points: list[tuple[float, float]] = []
    for side in _SIDES:
        if len(points) < 2 or points[-1][1] < _ENOUGH + points[0][1]:
            action = prepare(data(side))
            device.sync()
            points.append((work(op, side * side) * (1 if op == "blur_rgba" else 4), _seconds(device, action)))
    return _fitted(points)


def _prepared(device: Device, op: str, x: Host) -> Callable[[], Any]:
    return partial(_RUNS[op], *(on_cpu(array).moved(device) for array in (x, *_second(op, x))))


def _agrees(device: Device, op: str, x: Host) -> bool:
    results = [_prepared(one, op, x)() for one in (device, CPU)]
    found, expected = (
        np.asarray(r.device.download(r) if isinstance(r, Chain) else r, np.float64) for r in results
    )
    return found.shape == expected.shape and np.allclose(found, expected, 1e-3, op == "blur_rgba")


def _mix_integers(a: Expr, b: Expr) -> Expr:
    """Combines the integer operations that a driver may get wrong for negative or extreme operands."""
    shift = b & a.type.bits - 1
    results = [floor_quotient(a, b), remainder(a, b), a * b, a >> shift, a << shift, absolute(a), least(a, b)]
    results += [a.to(i8).to(a.type), convert_saturating(a.to(f32), a.type)]
    return reduce(lambda total, result: total * 31 + result, results)


def _check_integers(device: Device, dtype: Type) -> bool:
    """Whether `device` gives the CPU's results on each pair of some small and extreme integers."""
    limit = 1 << dtype.bits - 1
    values = [-limit, 1 - limit, -1000003, -7, -2, -1, 0, 1, 3, 8, 1000003, limit - 1]
    pairs = np.array(list(product(values, repeat=2)), TO_NUMPY[dtype.name]).T.copy()
    actual, expected = (
        one.download(combine(_mix_integers, dtype, *(on_cpu(row).moved(one) for row in pairs)))
        for one in (device, CPU)
    )
    return np.array_equal(actual, expected)


def _key(device: Device) -> str:
    return f"calibration {_REVISION} {device.name} {device.adapter} {device.driver} {threads.threads()}"


def measured(device: Device) -> Model:
    model, data = Model(), lru_cache(lambda side: np.random.default_rng(0).random((side, side), np.float32))
    if device is CPU:
        return model
    counts, device.counts = device.counts, type(device.counts)()
    try:
        model.correct = all(_agrees(device, op, data(_SIDES[0])) for op in _RUNS) and all(
            _check_integers(device, dtype) for dtype in (i32, i64) if dtype.name not in device.lacks
        )
        if model.correct:
            # A queue of operations waits once, at its download, so each line leaves its own wait out.
            wait = _seconds(device, device.sync) / 2

            def queued(op: str, prepare: Callable[[Host], Callable[[], object]]) -> Line:
                line = _line(device, op, prepare, data)
                return Line(max(0.0, line.fixed - wait), line.per_byte)

            model.upload = queued("", lambda x: partial(device.send, x))
            model.download = queued("", lambda x: partial(device.fetch, device.send(x)))
            for op in _RUNS:
                model.device[op] = queued(op, partial(_prepared, device, op))
                model.cpu[op] = _line(CPU, op, partial(_prepared, CPU, op), data)
    except DeviceError:
        # This may pass, as when another program has filled the memory, so it is not saved.
        return Model(correct=False)
    finally:
        device.counts = counts
    if os.environ.get("RASHER_GPU_CALIBRATE") != "0":
        cache.write(_key(device), model.encoded())
    return model


def load(device: Device) -> Model:
    saved = None if os.environ.get("RASHER_GPU_CALIBRATE") in ("0", "1") else cache.read(_key(device))
    return Model.decoded(saved) if saved else measured(device)
