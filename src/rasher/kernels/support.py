"""The few machine instructions that the runtime needs and C does not portably offer."""

_ATOMICS = """
define i64 @rasher_fetch_add(ptr %place, i64 %amount) nounwind {
  %old = atomicrmw add ptr %place, i64 %amount seq_cst
  ret i64 %old
}
define i64 @rasher_exchange(ptr %place, i64 %value) nounwind {
  %old = atomicrmw xchg ptr %place, i64 %value seq_cst
  ret i64 %old
}
define i64 @rasher_load(ptr %place) nounwind {
  %value = load atomic i64, ptr %place seq_cst, align 8
  ret i64 %value
}
"""

# Counts the levels past x86-64-v2 that both the CPU and the OS's saved registers support.
_X86_LEVEL = """
define internal {i32, i32, i32, i32} @cpuid(i32 %leaf) nounwind {
  %r = call {i32, i32, i32, i32} asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 0)
  ret {i32, i32, i32, i32} %r
}
define internal i1 @has(i32 %leaf, i1 %in_ebx, i32 %wanted) nounwind {
  %r = call {i32, i32, i32, i32} @cpuid(i32 %leaf)
  %b = extractvalue {i32, i32, i32, i32} %r, 1
  %c = extractvalue {i32, i32, i32, i32} %r, 2
  %register = select i1 %in_ebx, i32 %b, i32 %c
  %found = and i32 %register, %wanted
  %all = icmp eq i32 %found, %wanted
  ret i1 %all
}
define i64 @rasher_best_level() nounwind {
  %avx = call i1 @has(i32 1, i1 0, i32 u0x38401000) ; FMA, MOVBE, OSXSAVE, AVX, F16C
  br i1 %avx, label %ask, label %none
ask:
  %saved = call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)
  %ymm = and i32 %saved, 6
  %ymm_saved = icmp eq i32 %ymm, 6
  %avx2 = call i1 @has(i32 7, i1 1, i32 u0x128) ; BMI1, AVX2, BMI2
  %v3 = and i1 %ymm_saved, %avx2
  br i1 %v3, label %wide, label %none
wide:
  %zmm = and i32 %saved, 224
  %zmm_saved = icmp eq i32 %zmm, 224
  %avx512 = call i1 @has(i32 7, i1 1, i32 u0xD0030000) ; F, DQ, CD, BW, VL
  %extended = call i1 @has(i32 7, i1 0, i32 u0x4942) ; VBMI, VBMI2, GFNI, VNNI, VPOPCNTDQ
  %both = and i1 %avx512, %extended
  %v4 = and i1 %zmm_saved, %both
  %level = select i1 %v4, i64 2, i64 1
  ret i64 %level
none:
  ret i64 0
}
"""

_ONE_LEVEL = "define i64 @rasher_best_level() nounwind { ret i64 0 }"


def support_code(x86: bool, levels: list[str]) -> str:
    """`rasher_libraries` lists each level's table of kernels, plainest first."""
    tables = ", ".join(f"ptr @{name}" for name in levels)
    pause = "pause" if x86 else "yield"
    return "\n".join(
        [
            _ATOMICS,
            _X86_LEVEL if x86 else _ONE_LEVEL,
            f'define void @rasher_pause() nounwind {{ call void asm sideeffect "{pause}", ""() ret void }}',
            *(f"@{level} = external global i8" for level in levels),
            f"@rasher_libraries = constant [{len(levels)} x ptr] [{tables}]",
        ]
    )
