"""WGSL. It has no narrow types, may assume that no value is NaN, and binds a large buffer in parts."""

from collections.abc import Sequence

import numpy as np

from rasher.gpu.errors import Unsupported
from rasher.gpu.simt.source import SYMBOLS, THREADS, Source, Storage
from rasher.gpu.webgpu.functions import FUNCTIONS, emit_fmod, has_nan_bits
from rasher.kernels.expression import Expr, Type, bit, constant, i32, u32


def _spelled(kind: Type) -> str:
    return "bool" if kind is bit else kind.name


def _element(array: Storage) -> str:
    return array.kind.name if array.kind.bits >= 32 else "u32"


def _declared(array: Storage) -> str:
    return f"atomic<{_element(array)}>" if array.atomic else _element(array)


class Wgsl(Source):
    """Numbers are fields of one uniform, after the count of groups."""

    index_type = i32

    def declaration(self, name: str, kind: Type, text: str, mutable: bool = False) -> str:
        return f"{'var' if mutable else 'let'} {name}: {_spelled(kind)} = {text};"

    def parameter(self, index: int, kind: Type) -> Expr:
        return self.let(kind, f"numbers.p{index}")

    def _literal(self, kind: Type, value: float) -> str:
        if kind is bit:
            return "true" if value else "false"
        if kind.floating:
            with np.errstate(over="ignore"):
                single = np.float32(value)
            if np.isfinite(single):
                return f"{float(single)!r}f"
            # An infinite constant is an error, so it has to depend on something that is known only later.
            return f"bitcast<f32>({single.view(np.uint32)}u | (numbers.groups >> 31u))"
        spare = 1 << kind.bits - 1 if kind.signed else 0
        number = (int(value) + spare) % (1 << kind.bits) - spare
        return f"{kind.name}({number + 1} - 1)" if number < 0 else f"{kind.name}({number})"

    def spell(self, step: Expr, *operands: str) -> str:
        op, kind = step.op, step.type
        if op == "constant":
            return self._literal(kind, float(step.detail) if kind.floating else int(step.detail))
        first = operands[0]
        if op == "call":
            if step.detail == "fmod":
                return self.value(emit_fmod(self, *step.operands))
            if step.detail not in FUNCTIONS:
                raise Unsupported(f"WGSL has no {step.detail}")
            return self.value(FUNCTIONS[str(step.detail)](*step.operands))
        if op == "cast":
            return f"{kind.name}({first})"
        if op == "bitcast":
            return f"bitcast<{kind.name}>({first})"
        if op == "select":
            return f"select({operands[2]}, {operands[1]}, {first})"
        if op == "from_half":
            return f"unpack2x16float({first}).x"
        if op == "neg":
            return f"-{first}" if kind.signed else f"0 - {first}"
        if op not in SYMBOLS:
            return f"{'round' if op == 'rint' else op}({', '.join(operands)})"
        if op in ("shl", "ashr", "lshr"):
            # Vulkan leaves a shift by the width or more undefined.
            return f"{first} {SYMBOLS[op]} (u32({operands[1]}) & {kind.bits - 1}u)"
        if op == "srem":
            # Vulkan leaves the remainder of a negative operand undefined, and NVIDIA's is the unsigned one.
            return f"{first} - {first} / {operands[1]} * {operands[1]}"
        text = f"({first} {'!=' if op == 'xor' and kind is bit else SYMBOLS[op]} {operands[1]})"
        if kind is bit and step.operands[0].type.floating:
            for operand in dict.fromkeys(step.operands):
                if operand.op != "constant":
                    text = f"({text} {'| ' if op == 'ne' else '& !'}{self.value(has_nan_bits(operand))})"
        return text

    def load(self, array: Storage, index: Expr) -> Expr:
        kind = array.unit
        if kind.bits >= 32:
            return self.let(kind, f"get_{array.name}({self.value(index)})")
        each = 32 // kind.bits
        word = self.let(u32, f"get_{array.name}({self.value(index >> each.bit_length() - 1)})")
        return (word >> (index & each - 1).to(u32) * constant(u32, kind.bits)).to(kind)

    def store(self, array: Storage, index: str, value: str) -> None:
        self.lines.append(f"set_{array.name}({index}, {value});")

    def atomic_add(self, array: Storage, index: str, amount: str) -> None:
        self.lines.append(f"add_{array.name}({index}, {amount});")

    def barrier(self) -> None:
        self.lines.append("workgroupBarrier();")

    def text(self, windows: Sequence[int], window_bytes: int) -> str:
        """Each array is bound as so many windows, in turn from binding 1."""
        fields = [f"p{i}: {one.name}" for i, one in enumerate(self.parameters) if isinstance(one, Type)]
        lines = [
            f"struct Numbers {{ {', '.join(['groups: u32', *fields])} }}",
            "@group(0) @binding(0) var<uniform> numbers: Numbers;",
        ]
        binding = 1
        for array, count in zip(
            [one for one in self.parameters if isinstance(one, Storage)], windows, strict=True
        ):
            access = "read_write" if array.writable else "read"
            for window in range(count):
                declared = f"var<storage, {access}> {array.name}_{window}: array<{_declared(array)}>;"
                lines.append(f"@group(0) @binding({binding + window}) {declared}")
            lines += _accessors(array, count, window_bytes * 8 // max(32, array.kind.bits))
            binding += count
        for array in self.shared_arrays:
            lines.append(f"var<workgroup> {array.name}_0: array<{_declared(array)}, {array.length}>;")
            lines += _accessors(array, 1, array.length)
        return "\n".join(
            [
                *lines,
                f"@compute @workgroup_size({THREADS}) fn main(@builtin(local_invocation_index) lane: u32,",
                "@builtin(workgroup_id) place: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {",
                "let thread = i32(lane); let group = i32(place.y * grid.x + place.x);",
                "if (group < i32(numbers.groups)) {",
                *self.lines,
                "} }",
            ]
        )


def _accessors(array: Storage, windows: int, length: int) -> list[str]:
    def in_window(statement: str) -> str:
        cases = [statement.format(f"{array.name}_{n}[i - {n * length}]") for n in range(windows)]
        tests = [f"if (i < {(n + 1) * length}) {{ {case} }} else" for n, case in enumerate(cases[:-1])]
        return f"{{ {' '.join(tests)} {{ {cases[-1]} }} }}"

    name, kind = array.name, _element(array)
    read, write = (
        ("return atomicLoad(&{});", "atomicStore(&{}, x);") if array.atomic else ("return {};", "{} = x;")
    )
    found = [f"fn get_{name}(i: i32) -> {kind} {in_window(read)}"]
    if array.writable:
        found.append(f"fn set_{name}(i: i32, x: {kind}) {in_window(write)}")
    if array.atomic:
        found.append(f"fn add_{name}(i: i32, x: {kind}) {in_window('atomicAdd(&{}, x);')}")
    return found
