"""The instruction sets that kernels are generated for, and LLVM's compilation for one."""

import platform
import sys
from typing import NamedTuple


class Level(NamedTuple):
    name: str
    cpu: str
    vector_bytes: int
    features: str = ""


X86 = platform.machine().lower() in ("x86_64", "amd64")

# The widest level is AVX-512 as Ice Lake and Zen 4 have it, with byte permutations. Older CPUs use AVX2.
LEVELS = (
    [
        Level("x86-64-v2", "x86-64-v2", 16),
        Level("x86-64-v3", "x86-64-v3", 32),
        Level("x86-64-v4", "x86-64-v4", 64, "+avx512vbmi,+avx512vbmi2,+avx512vnni,+avx512vpopcntdq,+gfni"),
    ]
    if X86
    else [Level("aarch64", "generic", 16)]
)

NAMED = {level.name: level for level in LEVELS}

# This machine's calling convention, in the object format that `rasher.kernels.images` reads. Android's
# leaves x18 alone, as macOS and Windows need.
ELF = (
    "aarch64-linux-android"
    if not X86
    else "x86_64-pc-windows-elf"
    if sys.platform == "win32"
    else "x86_64-linux-gnu"
)


def object_code(code: str, level: Level, optimisation: int = 1, triple: str = "") -> bytes:
    """Optimisation 0 is the quickest to compile, 1 cleans up, and 2 and 3 also unroll and vectorise."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    machine = llvm.Target.from_triple(triple or llvm.get_default_triple()).create_target_machine(
        level.cpu,
        level.features,
        opt=min(3, optimisation and optimisation + 1),
        reloc="pic",
        codemodel="small",
    )
    module = llvm.parse_assembly(code)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=optimisation)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = optimisation > 1
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))
