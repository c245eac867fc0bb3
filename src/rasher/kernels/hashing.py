"""Kernels that hash long runs of bytes, with the same result on every instruction set."""

from rasher.kernels.expression import Type, f64, u64
from rasher.kernels.kinds import HASH_LANES
from rasher.kernels.llvm import Module, Variable, literal
from rasher.kernels.vectors import choose

_MULTIPLIER = 0x5851F42D4C957F2D


def hash_stripes(module: Module, kind: Type) -> str:
    """Mix `n` words, in whole stripes of HASH_LANES, into as many states at `out`.

    A step can be undone, so a change in one word always shows. All zeros, and all NaNs, hash alike.
    """
    f = module.function()
    states = Variable(f, f.load("%out", u64, lanes=HASH_LANES))
    with f.steps(f.counter(), f.n, HASH_LANES) as index:
        words = f.load("%x", kind, index, HASH_LANES)
        if kind is f64:
            bits = f.reinterpret(words + 0, u64, HASH_LANES)
            words = choose(f, words.eq(words), bits, literal(u64, -1, HASH_LANES))
        mixed = (states.get() ^ words ^ words >> 32) * _MULTIPLIER
        states.set(mixed ^ mixed >> 29)
    f.store(states.get(), "%out")
    return f.finish()


def families(module: Module) -> dict[str, list[str]]:
    return {"hash_stripes": [hash_stripes(module, u64), hash_stripes(module, f64)]}
