"""ggml's Q4_K and Q6_K layouts, for every back end.

A block holds 256 weights in groups. A weight is `scale * code - offset`, with its group's scale and offset.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from rasher.kernels.expression import Expr, Type, f32, i8, select

# The codes from a byte offset on, as u32: one byte to a lane on the CPU, and four to a word on a GPU.
Codes: TypeAlias = Callable[[Expr], Expr]
# The byte at an index into the 16 that start at a fixed offset, as u32.
Byte: TypeAlias = Callable[[int, Expr], Expr]
# The f16 at a fixed offset, as f32.
Half: TypeAlias = Callable[[int], Expr]

_EACH_BYTE = 0x01010101


@dataclass(frozen=True, kw_only=True)
class Format(Type):
    block_bytes: int
    groups: int
    codes: Callable[[Codes, Expr], Expr]
    factors: Callable[[Byte, Half, Expr], tuple[Expr, Expr]]
    weights: int = 256


def _q4_codes(read: Codes, group: Expr) -> Expr:
    return (read((group >> 1) * 32 + 16) >> (group & 1) * 4) & 15 * _EACH_BYTE


def _q4_factors(byte: Byte, half: Half, group: Expr) -> tuple[Expr, Expr]:
    """Six bits each. The last four groups keep their top two in the first four groups' bytes."""
    shared = byte(4, (group & 3) + 8)

    def six_bits(start: int, low: Expr) -> Expr:
        own = byte(4, (group & 3) + start)
        return select(group < 4, own & 63, low | (own >> 6) << 4).to(f32)

    return half(0) * six_bits(0, shared & 15), half(2) * six_bits(4, shared >> 4)


def _q6_codes(read: Codes, group: Expr) -> Expr:
    side, quarter = group >> 3, (group >> 1) & 3
    low = read(side * 64 + (group & 3) * 16) >> (quarter >> 1) * 4
    high = read(side * 32 + (group & 1) * 16 + 128) >> quarter * 2
    return (low & 15 * _EACH_BYTE) | (high & 3 * _EACH_BYTE) << 4


def _q6_factors(byte: Byte, half: Half, group: Expr) -> tuple[Expr, Expr]:
    scale = half(208) * byte(192, group).to(i8).to(f32)
    return scale, scale * 32


Q4_K = Format("q4k", 4, floating=True, block_bytes=144, groups=8, codes=_q4_codes, factors=_q4_factors)
Q6_K = Format("q6k", 6, floating=True, block_bytes=210, groups=16, codes=_q6_codes, factors=_q6_factors)
