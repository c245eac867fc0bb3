"""Products of vectors and matrices, and the operations that go with them in a neural network."""

from functools import cache, partial
from typing import Any

from rasher.gpu import direct
from rasher.gpu.buffer import Buffer, writable
from rasher.gpu.chain import Chain, combine
from rasher.gpu.cpu.device import THREADED
from rasher.gpu.dtypes import TO_NUMPY, common, real, summed
from rasher.gpu.formula import Formula, formula_of
from rasher.gpu.placement import SMALL, computed_on, delivered, operands, run
from rasher.gpu.quantised import Format
from rasher.kernels.expression import Expr, f16, f32, f64, i32, u8, u32


def _dot(a: Chain, b: Chain) -> Any:
    return a.device.total(combine(Expr.__mul__, summed(common(a.type, b.type)), a, b), "sum")


def dot(a: Any, b: Any) -> Any:
    """The inner product of two vectors, as a number."""
    if direct.alike(a, b) and a.ndim == 1 and a.shape == b.shape:
        return direct.dot(a, b)
    home, chains = operands(a, b)
    if len(chains[0].shape) != 1 or chains[0].shape != chains[1].shape:
        raise ValueError(
            f"dot needs vectors of one length, not shapes {chains[0].shape} and {chains[1].shape}"
        )
    return computed_on("dot", home, _dot, chains)


@cache
def _weights(layout: Format) -> Formula:
    """Its two inputs are the blocks, as bytes and as f16."""
    index, width = Expr("index", i32), layout.weights // layout.groups
    block, group = index // layout.weights * layout.block_bytes, (index % layout.weights // width).to(u32)

    def byte(base: Expr | int, offset: Expr) -> Expr:
        return Expr("gather", u8, (block + offset.to(i32) + base,), 0).to(u32)

    scale, offset = layout.factors(
        byte, lambda base: Expr("gather", f16, ((block + base) >> 1,), 1).to(f32), group
    )
    return formula_of(scale * layout.codes(partial(byte, index % width), group).to(f32) - offset)


def dequantised(matrix: Chain) -> Chain:
    """The weights of a Q4_K or Q6_K matrix, as f32."""
    return Chain(matrix.device, matrix.shape, _weights(matrix.type), [matrix.memory] * 2).stored()


def _matvec(matrix: Chain, vector: Chain) -> Chain:
    device = matrix.device
    if isinstance(matrix.type, Format):
        if not matrix.size:
            return device.zeros(f32, matrix.shape[0])
        return device.quantised_matvec(matrix, vector.to(f32))
    kind = summed(common(matrix.type, vector.type))
    return device.matvec(matrix, vector.to(kind))


def matvec(m: Any, v: Any) -> Any:
    """A matrix, which may be Q4_K or Q6_K, times a vector."""
    if direct.alike(m, v) and m.ndim == 2 and m.shape[1:] == v.shape:
        return m.dot(v)
    home, chains = operands(m, v)
    matrix, vector = chains
    if len(matrix.shape) != 2 or matrix.shape[1:] != vector.shape:
        raise ValueError(f"matvec needs shapes (m, k) and (k,), not {matrix.shape} and {vector.shape}")
    if real(vector.type) is f64 and vector.type.floating and isinstance(matrix.type, Format):
        raise TypeError(f"a {matrix.type.name} matrix works in f32: convert the f64 vector first")
    return run("matvec", home, _matvec, chains)


def _matmul(a: Chain, b: Chain) -> Chain:
    kind = summed(common(a.type, b.type))
    if not (a.size and b.size):
        return a.device.zeros(kind, a.shape[0], b.shape[1])
    return a.device.matmul(a.to(kind), b.to(kind))


def matmul(a: Any, b: Any, out: Any = None) -> Any:
    """The product of two matrices. `out` is an array or a buffer of the result's shape and type."""
    if out is None and direct.alike(a, b) and a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0]:
        if a.size * b.shape[1] < SMALL:
            return a.dot(b)
    home, chains = operands(a, b)
    left, right = chains
    if len(left.shape) != 2 or len(right.shape) != 2 or left.shape[1] != right.shape[0]:
        raise ValueError(f"matmul needs shapes (m, k) and (k, n), not {left.shape} and {right.shape}")
    shape, kind = (left.shape[0], right.shape[1]), summed(common(left.type, right.type))
    if out is not None:
        if isinstance(out, Buffer):
            home = out.chain_beside(home).device
        found = out if isinstance(out, Buffer) else writable(out)
        if found.shape != shape:
            raise ValueError(f"out must have shape {shape}, not {found.shape}")
        if found.dtype != (kind.name if isinstance(out, Buffer) else TO_NUMPY[kind.name]):
            raise TypeError(f"out must be {kind.name}, not {found.dtype}")
    result: Chain = computed_on("matmul", home, _matmul, chains, left.size * right.shape[1])
    if out is None:
        return delivered(home, result)
    if isinstance(out, Buffer):
        with out.open_for_write() as target:
            target.device.copy(target.memory, result.moved(target.device).memory, result.nbytes)
    else:
        result.device.read(result, writable(out))
    return out


def _softmax(a: Chain) -> Chain:
    return a.device.softmax(a.to(real(a.type))) if a.size else a.device.empty(real(a.type), *a.shape)


def softmax(a: Any) -> Any:
    """Along the last axis."""
    if (kind := direct.suited(a)) and a.ndim and a.size < THREADED // 4:
        return direct.softmax(a, kind)
    home, chains = operands(a)
    if not chains[0].shape:
        raise ValueError("softmax needs an array with an axis")
    return run("softmax", home, _softmax, chains)
