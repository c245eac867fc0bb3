"""Compiles CUDA C through NVRTC, by way of the disk cache."""

from typing import Any

from rasher.gpu.errors import DeviceError
from rasher.runtime import cache


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0]:
        raise DeviceError(f"NVRTC failed: {answer[0].name}")
    return answer[-1]


def compile_for(text: str, architecture: int) -> bytes:
    """Machine code, or PTX for the driver to finish where the GPU is newer than NVRTC. Needs no GPU."""
    from cuda.bindings import nvrtc

    key = f"cuda {nvrtc.nvrtcVersion()[1:]} {architecture}\n{text}"
    return cache.remembered(key, lambda: _compile(nvrtc, text, architecture))


def _compile(nvrtc: Any, text: str, architecture: int) -> bytes:
    known = _checked(nvrtc.nvrtcGetSupportedArchs())
    target, product = (
        (f"sm_{architecture}", "CUBIN") if architecture in known else (f"compute_{max(known)}", "PTX")
    )
    options = [f"--gpu-architecture={target}".encode(), b"--fmad=false"]
    program = _checked(nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], []))

    def output(name: str) -> bytes:
        found = bytearray(_checked(getattr(nvrtc, f"nvrtcGet{name}Size")(program)))
        _checked(getattr(nvrtc, f"nvrtcGet{name}")(program, found))
        return bytes(found)

    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            raise DeviceError(f"NVRTC could not compile a kernel:\n{output('ProgramLog').decode()}")
        return output(product)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
