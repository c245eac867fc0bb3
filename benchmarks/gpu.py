"""Times `rasher.gpu` beside its peers: `python -m benchmarks.gpu`. See docs/gpu.md."""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter, sleep
from typing import Any, NamedTuple

import numpy as np

from benchmarks import report
from rasher import gpu

_SECONDS = 0.002
# After a call, the threads of BLAS and of Numba spin for a while on the cores that ours need.
_SPINNING_SECONDS = 0.15
_random = np.random.default_rng(0)


class Row(NamedTuple):
    group: str
    name: str
    ours: Callable[[], Any]
    peer: Callable[[], Any]
    # Whether the two should give the same numbers.
    comparable: bool = True


def _floats(*shape: int) -> Any:
    return _random.random(shape, np.float32)


def _polynomial(x: float) -> float:
    return (x * 0.5 + 2) * x - 1


def _branching(x: float) -> float:
    return math.sqrt(x) if x > 0.5 else x * x


def _waves(x: float) -> float:
    return math.exp(-x) * math.sin(3 * x)


def _blocks(side: int, block_bytes: int) -> Any:
    """Bytes below 48 make every f16 scale small and finite."""
    return _random.integers(0, 48, side * side // 256 * block_bytes, np.uint8)


def _quantised(side: int, matrix: Any, vector: Any, group: str) -> Iterator[Row]:
    for name, hold, block_bytes in ("Q4_K", gpu.hold_q4k, 144), ("Q6_K", gpu.hold_q6k, 210):
        ours = partial(gpu.matvec, hold(_blocks(side, block_bytes), (side, side)), gpu.hold(_floats(side)))
        yield Row(group, f"{name} matvec", ours, lambda: matrix @ vector, comparable=False)


def _host_rows(n: int) -> Iterator[Row]:
    """Host arrays in and out, against NumPy, SciPy and Numba."""
    import numba
    from scipy import ndimage, signal, special

    side = math.isqrt(n)
    x, y, m, kernel = _floats(n), _floats(n), _floats(side, side), _floats(5, 5)
    indices, image = (
        _random.integers(0, n, n, np.int32),
        _random.integers(0, 256, (side, side // 4, 4), np.uint8),
    )
    a, b = gpu.hold(x), gpu.hold(y)
    row = partial(Row, "NumPy, SciPy")
    yield row("sum", lambda: gpu.reduce(x, "sum"), lambda: np.sum(x))
    yield row("max", lambda: gpu.reduce(x, "max"), lambda: np.max(x))
    yield row("sum of rows", lambda: gpu.reduce(m, "sum", 1), lambda: np.sum(m, 1))
    yield row("sum of columns", lambda: gpu.reduce(m, "sum", 0), lambda: np.sum(m, 0))
    yield row("argmax", lambda: gpu.argmax(x), lambda: np.argmax(x))
    yield row("scan", lambda: gpu.scan(x, inclusive=True), lambda: np.cumsum(x))
    yield row("variance", lambda: gpu.variance(x), lambda: np.var(x))
    yield row("median", lambda: gpu.median(x), lambda: np.median(x))
    yield row("quantile", lambda: gpu.quantile(x, 0.9), lambda: np.quantile(x, 0.9))
    yield row("histogram", lambda: gpu.histogram(x, 100, 0, 1), lambda: np.histogram(x, 100, (0, 1))[0])
    yield row("sort", lambda: gpu.sort(x), lambda: np.sort(x))
    yield row("take", lambda: gpu.take(x, indices), lambda: np.take(x, indices))
    yield row("softmax", lambda: gpu.softmax(m), lambda: special.softmax(m, -1))
    yield row("conv2d", lambda: gpu.conv2d(m, kernel), lambda: signal.correlate(m, kernel, "valid"))
    blur = partial(
        ndimage.gaussian_filter, image, 2, output=np.float32, mode="nearest", radius=6, axes=(0, 1)
    )
    yield row("blur_rgba", lambda: gpu.blur_rgba(image, 2), blur)
    yield row("simd_map", lambda: gpu.simd_map(_polynomial, x), lambda: _polynomial(x))
    yield row("chain, sum", lambda: gpu.reduce((a * 2 + b) * a, "sum"), lambda: np.sum((x * 2 + y) * x))
    yield Row("BLAS", "dot", lambda: gpu.dot(x, y), lambda: x @ y)
    yield Row("BLAS", "matvec", lambda: gpu.matvec(m, x[:side]), lambda: m @ x[:side])
    yield Row("BLAS", "matmul", lambda: gpu.matmul(m[:512], m), lambda: m[:512] @ m)
    for fn in _polynomial, _branching, _waves:
        yield Row(
            "Numba",
            f"simd_map {fn.__name__[1:]}",
            partial(gpu.simd_map, fn, x),
            partial(_numba_loop(numba.njit(fn)), x),
        )


def _numba_loop(each: Any) -> Any:
    import numba

    def loop(values: Any) -> Any:
        out = np.empty_like(values)
        for i in numba.prange(values.size):
            out[i] = each(values[i])
        return out

    return numba.njit(loop, parallel=True)


def _cuda_rows(n: int) -> Iterator[Row]:
    """Resident data. A copy that moves as many bytes stands for the device's bandwidth."""
    import cupy

    side = math.isqrt(n)
    a, b, m = gpu.hold(_floats(n)), gpu.hold(_floats(n)), gpu.hold(_floats(side, side))
    x, y, square = (cupy.asarray(one.read()) for one in (a, b, m))
    source, target = cupy.zeros(2 * n, np.float32), cupy.zeros(2 * n, np.float32)

    def streaming(name: str, ours: Callable[[], Any], passes: int) -> Row:
        count = n * passes // 2
        return Row("copy", name, ours, lambda: cupy.copyto(target[:count], source[:count]), comparable=False)

    yield streaming("simd_map", lambda: gpu.simd_map(_polynomial, a), 2)
    yield streaming("a + b", lambda: (a + b).stored(), 3)
    yield streaming("sum", lambda: gpu.reduce(a, "sum"), 1)
    yield streaming("dot", lambda: gpu.dot(a, b), 2)
    yield streaming("sum of rows", lambda: gpu.reduce(m, "sum", 1), 1)
    yield streaming("scan", lambda: gpu.scan(a), 2)
    yield streaming("softmax", lambda: gpu.softmax(m), 2)
    yield Row(
        "CuPy",
        "chain, sum",
        lambda: gpu.reduce((a * 2 + b) * a, "sum"),
        lambda: float(((x * 2 + y) * x).sum()),
    )
    yield Row("cuBLAS", "matmul", lambda: gpu.matmul(m, m), lambda: square @ square)


def _host(result: Any) -> Any:
    return np.asarray(result.get() if hasattr(result, "get") else result, np.float64)


def _seconds(action: Callable[[], Any], repeats: int) -> float:
    start = perf_counter()
    for _ in range(repeats):
        action()
    gpu.sync()
    return (perf_counter() - start) / repeats


def _timed(row: Row, rounds: int) -> list[float]:
    sides = row.ours, row.peer
    repeats = [math.ceil(_SECONDS / min(_seconds(side, 1) for _ in range(3))) for side in sides]
    found = []
    for _ in range(rounds):
        sleep(_SPINNING_SECONDS * (row.group.endswith("BLAS") or row.group == "Numba"))
        found.append([_seconds(*pair) for pair in zip(sides, repeats, strict=True)])
    return [min(times) for times in zip(*found, strict=True)]


def _sections(sizes: list[int], side: int) -> Iterator[tuple[str, Iterator[Row]]]:
    on_cuda = gpu.active_backend() == "cuda"
    for n in sizes:
        yield f"{n:,} elements", (_cuda_rows if on_cuda else _host_rows)(n)
    if on_cuda:
        import cupy

        yield (
            f"{side}×{side}",
            _quantised(side, cupy.ones((side, side), "f2"), cupy.ones(side, "f2"), "f16 cuBLAS"),
        )
    else:
        yield f"{side}×{side}", _quantised(side, _floats(side, side), _floats(side), "f32 BLAS")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the rows to run")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--sizes", nargs="+", type=float, help="in elements")
    parser.add_argument("--side", type=int, default=8192, help="of the quantised matrices")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    gpu.set_backend(options.backend)
    gpu.set_backend(gpu.active_backend())
    sizes = options.sizes or ([1e5, 1e8] if gpu.active_backend() == "cuda" else [1e3, 1e5, 1e7])
    print(
        f"{gpu.active_backend()}: {gpu.active_device().adapter}. Columns: Rasher, its peer, and their ratio."
    )
    wrong = 0
    for title, rows in _sections([int(size) for size in sizes], options.side):
        print(f"\n{title}")
        groups: dict[str, dict[str, list[float]]] = {}
        for row in rows:
            if not options.names or any(name in row.name for name in options.names):
                found, expected = row.ours(), row.peer()
                # NumPy's own f32 running sum drifts this far, and a blur is rounded to bytes.
                differs = row.comparable and not np.allclose(
                    _host(found), _host(expected), 1e-2, 0.51 if row.name == "blur_rgba" else 1e-5
                )
                wrong += differs
                pair = groups.setdefault(row.group, {})[row.name] = _timed(row, options.rounds)
                print(
                    f"  {row.name:22} {row.group:14} {report.times(pair)}{'  RESULTS DIFFER' * differs}",
                    flush=True,
                )
        for group, pairs in groups.items():
            print(f"  against {group}: {report.summary(pairs)}")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
