"""CUDA C. Floats round as IEEE 754 says: nothing is fused or flushed unless asked."""

import math
import struct

from rasher.gpu.formula import bitcast
from rasher.gpu.simt.source import SYMBOLS, THREADS, Source, Storage, held
from rasher.kernels.expression import Expr, Type, f32, f64, i64, u32

_TYPES = {
    **{"bit": "bool", "f32": "float", "f64": "double"},
    **{"i8": "signed char", "i16": "short", "i32": "int", "i64": "long long"},
    **{"u8": "unsigned char", "u16": "unsigned short", "u32": "unsigned", "u64": "unsigned long long"},
}
_BITCASTS = {
    "f32": "__int_as_float",
    "f64": "__longlong_as_double",
    "i32": "__float_as_int",
    "i64": "__double_as_longlong",
}

# NVRTC comes without cuda_fp16.h.
PRELUDE = """__device__ inline float from_half(unsigned bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
  return value;
}
"""


def _literal(kind: Type, value: float) -> str:
    if not kind.floating:
        return f"({_TYPES[kind.name]}){int(value) % 2**64}ULL"
    if math.isfinite(value):
        return f"({_TYPES[kind.name]}){float(value)!r}"
    return f"({_TYPES[kind.name]})__int_as_float({struct.unpack('i', struct.pack('f', value))[0]})"


class Cuda(Source):
    """Every number is passed as an i64 or an f64."""

    index_type = i64

    def declaration(self, name: str, kind: Type, text: str, mutable: bool = False) -> str:
        return f"{'' if mutable else 'const '}{_TYPES[kind.name]} {name} = {text};"

    def parameter(self, index: int, kind: Type) -> Expr:
        return self.let(f64 if kind.floating else i64, f"p{index}")

    def spell(self, step: Expr, *operands: str) -> str:
        op, kind, name = step.op, step.type, _TYPES[step.type.name]
        if op == "constant":
            return _literal(kind, float(step.detail) if kind.floating else int(step.detail))
        first = operands[0]
        if op == "cast":
            return f"({name}){first}"
        if op == "bitcast":
            return f"{_BITCASTS[kind.name]}({first})"
        if op == "select":
            return "{} ? {} : {}".format(*operands)
        if op == "from_half":
            return f"from_half({first})"
        # Signed overflow is undefined in C.
        unsigned = f"({_TYPES[f'u{max(32, kind.bits)}']}){first}"
        if not kind.floating and op in ("add", "sub", "mul", "shl"):
            return f"({name})({unsigned} {SYMBOLS[op]} {operands[1]})"
        if op in SYMBOLS:
            return f"{first} {SYMBOLS[op]} {operands[1]}"
        if not kind.floating:
            return f"{first} > 0 ? {first} : " * (op == "abs") + f"({name})(0 - {unsigned})"
        if op == "neg":
            return f"-{first}"
        function = str(step.detail) if op == "call" else "fabs" if op == "abs" else op
        return f"{function}{'f' * (kind is f32)}({', '.join(operands)})"

    def byte_to_float(self, word: Expr, byte_index: int) -> Expr:
        """Setting the low byte of 2**23 is several times quicker than a conversion."""
        bits = self.let(u32, f"__byte_perm({self.value(word)}, 0x4B000000, {0x7440 + byte_index})")
        return bitcast(bits, f32) - 2.0**23

    def load(self, array: Storage, index: Expr) -> Expr:
        return self.let(array.unit, f"{array.name}[{self.value(index)}]")

    def store(self, array: Storage, index: str, value: str) -> None:
        self.lines.append(f"{array.name}[{index}] = {value};")

    def atomic_add(self, array: Storage, index: str, amount: str) -> None:
        self.lines.append(f"atomicAdd({array.name} + {index}, {amount});")

    def barrier(self) -> None:
        self.lines.append("__syncthreads();")

    def text(self) -> str:
        parameters = ", ".join(
            f"{'' if one.writable else 'const '}{_TYPES[one.unit.name]}* __restrict__ {one.name}"
            if isinstance(one, Storage)
            else f"{'double' if one.floating else 'long long'} p{index}"
            for index, one in enumerate(self.parameters)
        )
        return PRELUDE + "\n".join(
            [
                f'extern "C" __global__ void __launch_bounds__({THREADS}) kernel({parameters}) {{',
                *(
                    f"__shared__ {_TYPES[held(one.kind).name]} {one.name}[{one.length}];"
                    for one in self.shared_arrays
                ),
                "const long long thread = threadIdx.x, group = blockIdx.x;",
                *self.lines,
                "}",
            ]
        )
