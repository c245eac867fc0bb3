"""Each operation, on each back end, against NumPy, SciPy and gguf in f64."""

import math
import warnings

import gguf
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal, special

from rasher import gpu

SIZES = [0, 1, 7, 255, 1793, 70001]
FOLDS = {"sum": np.sum, "product": np.prod, "min": np.min, "max": np.max}
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def wide(array):
    return array.astype(np.float64)


def close(found, expected, tolerance=2e-5):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(
        found,
        expected,
        tolerance,
        tolerance * np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(initial=0),
    )


def test_dot(device):
    for n in SIZES:
        a, b = abs(normal(n)), abs(normal(n))
        assert type(gpu.dot(a, b)) is float
        close(gpu.dot(gpu.hold(a), b), wide(a) @ wide(b))
    assert gpu.dot(np.full(5, 2**30, np.int32), np.full(5, 4, np.int32)) == 5 * 2**32


def test_16_bit_inputs_accumulate_in_f32(device):
    ones = np.ones(5001, np.float32)
    assert gpu.dot(gpu.Buffer.upload_f16(ones), gpu.Buffer.upload_bf16(ones)) == 5001
    matrix, vector = normal(5, 333).astype(np.float16), normal(333)
    close(gpu.matvec(matrix, vector), wide(matrix) @ vector)


def test_f64_is_never_narrowed(device):
    x = 1 + np.arange(9) * 1e-12
    assert gpu.reduce(x, "max") == x[-1]
    assert_array_equal(gpu.sort(x[::-1]), x)
    mixed = gpu.matmul(gpu.hold(np.eye(9, dtype=np.float32)), x[:, None])
    assert mixed.dtype == "f64"
    assert_array_equal(mixed.read()[:, 0], x)


def test_matvec(device):
    for rows, columns in (0, 3), (3, 0), (1, 1), (37, 5), (3, 1001), (2, 40001):
        m, v = normal(rows, columns), normal(columns)
        close(gpu.matvec(m, v), wide(m) @ v)


@pytest.mark.parametrize("name", ["Q4_K", "Q6_K"])
def test_quantised_matvec(device, name):
    kind = gguf.GGMLQuantizationType[name]
    for rows, blocks in (1, 1), (7, 3), (3, 41):
        data = random.integers(0, 256, (rows * blocks, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        scales = data[:, :4] if name == "Q4_K" else data[:, -2:]
        scales[:] = (normal(len(data), scales.shape[1] // 2) / 100).astype(np.float16).view(np.uint8)
        matrix = (gpu.hold_q4k if name == "Q4_K" else gpu.hold_q6k)(data.tobytes(), (rows, blocks * 256))
        vector = normal(blocks * 256)
        assert matrix.nbytes == data.size
        close(
            gpu.matvec(matrix, vector).read(),
            wide(gguf.dequantize(data.reshape(rows, -1), kind)) @ vector,
            1e-4,
        )
    with pytest.raises(TypeError, match="matvec"):
        gpu.reduce(matrix, "sum")


def test_matmul(device):
    for m, k, n in (0, 2, 3), (2, 0, 3), (1, 1, 1), (3, 17, 5), (65, 33, 130), (1, 70001, 2):
        a, b = normal(m, k), normal(k, n)
        close(gpu.matmul(a, b), wide(a) @ b, 1e-4)
    a = random.integers(-(2**20), 2**20, (66, 19), np.int32)
    assert_array_equal(gpu.matmul(a, a.T), a.astype(np.int64) @ a.T)


def test_matmul_out(device):
    a = normal(4, 4)
    out, held = np.empty((4, 4), np.float32), gpu.hold(a)
    assert gpu.matmul(a, a, out=out) is out
    assert gpu.matmul(held, held, out=held) is held
    close(out, wide(a) @ a)
    close(held.read(), out)
    with pytest.raises(ValueError, match="shape"):
        gpu.matmul(a, a, out=out[:2])
    with pytest.raises(TypeError, match="must be f32"):
        gpu.matmul(a, a, out=np.empty((4, 4)))


def test_softmax(device):
    for shape in (1,), (5, 1), (300, 7), (2, 3, 1001), (3, 2049), (2, 16384), (2, 40001):
        x = normal(*shape) * 3 + 1000
        assert_allclose(gpu.softmax(x), special.softmax(wide(x), -1), 1e-4)
    assert gpu.softmax(normal(3, 0)).shape == (3, 0)
    special_rows = np.array([[-np.inf, 0], [np.nan, 1], [-np.inf, -np.inf]], np.float32)
    assert_array_equal(gpu.softmax(special_rows), [[0, 1], [np.nan] * 2, [np.nan] * 2])


def test_sort(device):
    for shape in *((n,) for n in SIZES), (9, 37), (0, 3), (300001,):
        x = normal(*shape)
        x.flat[::5], x.flat[1::9], x.flat[2::31] = np.nan, -np.inf, -np.nan
        assert_array_equal(gpu.sort(x), np.sort(x), strict=True)
    for dtype in np.int32, np.int8:
        x = random.integers(-100, 100, 1001).astype(dtype)
        assert_array_equal(gpu.sort(x), np.sort(x), strict=True)


def test_take(device):
    x = normal(1001)
    for n in SIZES:
        indices = random.integers(-1001, 1001, n, np.int32)
        assert_array_equal(gpu.take(x, indices), x[indices])
    assert_array_equal(gpu.take(x, [[0], [-1]]), x[[[0], [-1]]])
    for source, index in (x, 1001), (x, -1002), (x, 2**32), (x[:0], 0):
        with pytest.raises(IndexError, match="out of range"):
            gpu.take(source, [0, index])


@pytest.mark.parametrize("op", FOLDS)
def test_reduce(device, op):
    for n in SIZES[op in ("min", "max") :]:
        x = 1 + normal(n) / 1000
        close(gpu.reduce(x, op), FOLDS[op](wide(x)), 1e-4)
    for shape in (300, 3), (3, 5, 517), (2, 20001):
        x = 1 + normal(*shape) / 1000
        x.flat[17] = np.nan
        assert math.isnan(gpu.reduce(x, op))
        for axis in range(-1, len(shape) - 1):
            close(gpu.reduce(x, op, axis), FOLDS[op](wide(x), axis), 1e-4)


def test_reduce_edges(device):
    assert gpu.reduce(np.full(70001, 2**31 - 1, np.int32), "sum") == 70001 * (2**31 - 1)
    assert gpu.reduce(np.full(3, -(2**31), np.int32), "max") == -(2**31)
    assert gpu.reduce(np.full(3, -np.inf, np.float32), "max") == -np.inf
    for shape in (0, 3), (3, 0):
        for axis in 0, 1:
            assert_array_equal(gpu.reduce(normal(*shape), "sum", axis), np.zeros(shape[1 - axis]))


def test_rows_are_one_launch(device):
    before = device.counts.launches
    gpu.reduce(normal(100, 300), "sum", 1)
    assert device.counts.launches == before + 1


def test_scan(device):
    for n in SIZES:
        x, whole = abs(normal(n)), random.integers(0, 2**31, n, np.int32)
        assert_allclose(gpu.scan(x, inclusive=True), np.cumsum(wide(x)), 1e-5)
        assert_array_equal(gpu.scan(whole), np.cumsum(whole, dtype=np.int64) - whole)
    assert_array_equal(gpu.scan(np.array([1, np.inf, 2], np.float32)), [0, 1, np.inf])


def test_argmin_and_argmax(device):
    for n in *SIZES[1:], 300001:
        x = np.round(normal(n))
        for _ in range(2):
            assert (gpu.argmin(x), gpu.argmax(x)) == (x.argmin(), x.argmax())
            x[[n // 2, -1]] = np.nan


def test_histogram(device):
    for n, bins in zip(SIZES, [3, 1, 10, 7, 3001, 100], strict=True):
        edges = np.linspace(-1.3, 2.1, bins + 1, dtype=np.float32)
        awkward = [edges, np.nextafter(edges, 9), np.nextafter(edges, -9), [np.nan, np.inf, -np.inf]]
        x = np.concatenate([normal(n), *awkward * bool(n)], dtype=np.float32)
        assert_array_equal(gpu.histogram(x, bins, -1.3, 2.1), np.histogram(x, bins, (-1.3, 2.1))[0])
    whole = random.integers(-50, 50, 999, np.int32)
    for bins, low, high in (7, -20.5, 30.5), (10, 0, 10), (40, 0.2, 0.8), (3, 5, 5):
        assert_array_equal(gpu.histogram(whole, bins, low, high), np.histogram(whole, bins, (low, high))[0])


def test_median_and_quantile(device):
    shares = [0, 0.1, 0.5, 0.75, 1]
    for n in *SIZES[1:], 2, 1000:
        x = normal(n)
        assert gpu.median(x) == np.median(wide(x))
        assert_allclose(gpu.quantile(x, shares), np.quantile(wide(x), shares), 1e-14)
    assert gpu.quantile(np.arange(4, dtype=np.int32), 0.5) == 1.5
    x[3] = np.nan
    assert math.isnan(gpu.median(x)) and math.isnan(gpu.quantile(x, 0)) and math.isnan(gpu.median(x[:0]))


def test_variance(device):
    for n in SIZES:
        for x in normal(n), normal(n) + 1e6, random.integers(2**31 - 9, 2**31, n, np.int32):
            with warnings.catch_warnings(action="ignore"):
                close(gpu.variance(x), np.var(wide(x)))
                close(gpu.stddev(x, ddof=1), np.std(wide(x), ddof=1))


def test_conv2d(device):
    for shape, inner in ((1, 1), (1, 1)), ((9, 7), (9, 7)), ((33, 301), (3, 5)), ((251, 252), (250, 251)):
        image, kernel = normal(*shape), normal(*inner)
        close(gpu.conv2d(image, kernel), signal.correlate2d(wide(image), wide(kernel), "valid"), 1e-4)


def test_blur(device):
    for shape, sigma in ((1, 1), 1), ((5, 3), 4), ((37, 71), 1.5), ((9, 9), 0.1):
        image = random.integers(0, 256, (*shape, 4), np.uint8)
        exact = ndimage.gaussian_filter(
            wide(image), sigma, mode="nearest", radius=math.ceil(3 * sigma), axes=(0, 1)
        )
        assert_allclose(gpu.blur_rgba(image, sigma), exact, atol=0.501)
    assert_array_equal(gpu.blur_rgba(image, 0), image, strict=True)
    assert gpu.blur_rgba(image[:0], 1).shape == (0, 9, 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_host_arrays_agree_with_buffers(cpu, dtype):
    x, indices = normal(6, 35).astype(dtype), np.array([[3, -1]])
    for call in (
        lambda a: gpu.reduce(a, "sum", 0),
        lambda a: gpu.reduce(a, "max", -1),
        lambda a: gpu.matmul(a, x.T.copy()),
        lambda a: gpu.matvec(a, x[0]),
        lambda a: gpu.take(a, indices),
        lambda a: gpu.simd_map(lambda v, i, gain=2.5, step=3: v * gain + i * step, a),
        gpu.variance,
        gpu.argmin,
        gpu.sort,
    ):
        assert_allclose(call(x), np.asarray(call(gpu.hold(x))), 1e-5, 1e-5, strict=True)


def test_any_layout_and_any_buffer(cpu):
    x = np.arange(24).reshape(4, 6)
    for array in (
        x.T,
        x[::2, ::-1],
        x.astype(">f4"),
        x > 5,
        x.astype(np.uint64),
        x.astype(np.uint16),
        x.tolist(),
    ):
        assert_array_equal(gpu.reduce(array, "sum", 0), np.sum(array, 0))
    assert gpu.reduce(b"\x01\xff", "sum") == 256


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: gpu.dot([1, 2], [1]), ValueError, r"\(2,\) and \(1,\)"),
        (lambda: gpu.matvec(np.eye(2), [1]), ValueError, "shapes"),
        (lambda: gpu.matmul(np.eye(2), np.eye(3)), ValueError, "shapes"),
        (lambda: gpu.reduce([1], "mean"), ValueError, "one of"),
        (lambda: gpu.reduce([], "min"), ValueError, "no elements"),
        (lambda: gpu.reduce([1], "sum", 1), ValueError, "axis"),
        (lambda: gpu.reduce([1j], "sum"), TypeError, "complex"),
        (lambda: gpu.reduce(np.ma.masked_less([1, 2], 2), "sum"), TypeError, "masked"),
        (lambda: gpu.argmax([]), ValueError, "no elements"),
        (lambda: gpu.take([1], [0.5]), TypeError, "integers"),
        (lambda: gpu.histogram([1], 0, 0, 1), ValueError, "bins"),
        (lambda: gpu.histogram([1], 2, 1, 0), ValueError, "larger"),
        (lambda: gpu.quantile([1], 1.5), ValueError, "from 0 to 1"),
        (lambda: gpu.conv2d(np.eye(2), np.eye(3)), ValueError, "fits"),
        (lambda: gpu.blur_rgba(np.zeros((1, 1, 4)), 1), TypeError, "u8"),
        (lambda: gpu.blur_rgba(np.zeros((1, 1, 4), np.uint8), -1), ValueError, "sigma"),
        (lambda: gpu.hold_q4k(bytes(143), (1, 256)), ValueError, "144 bytes"),
        (lambda: gpu.hold_q6k(bytes(210), (2, 128)), ValueError, "multiple of 256"),
    ],
)
def test_bad_arguments(cpu, call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_past_one_binding(webgpu):
    n = webgpu.window // 4 + 1001
    if n > 1 << 26:
        pytest.skip("this adapter's bindings are too large to fill")
    x = np.zeros(n, np.float32)
    x[[5, n - 1002, n - 1001, n - 1]] = 1, 2, 3, 4
    with gpu.hold(x) as held:
        before = webgpu.counts.downloaded_bytes
        assert gpu.reduce(held, "sum") == 10
        assert gpu.take(held, np.array([-1, -1001, 5], np.int32)).read().tolist() == [4, 3, 1]
        assert webgpu.counts.downloaded_bytes - before < 100
        assert np.array_equal((held * 2).read(), x * 2)
