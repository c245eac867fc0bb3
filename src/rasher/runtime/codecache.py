"""Turns LLVM IR into machine code, by way of the disk cache."""

import sys
import threading
from functools import cache as once
from itertools import count
from typing import Any

import llvmlite

from rasher.kernels import targets
from rasher.runtime import cache, host
from rasher.runtime.errors import BQNError
from rasher.runtime.table import INSTRUCTION_SET

_linking = threading.Lock()
_numbers = count()

LEVEL = targets.NAMED[INSTRUCTION_SET]


class LinkError(BQNError, RuntimeError):
    """Generated code cannot be loaded. BQN can catch it, and automatic offload treats it as a fault."""


def object_code(code: str, level: targets.Level) -> bytes:
    """As `kernels.targets.object_code`, unless the cache has the result."""
    key = f"object {sys.platform} {llvmlite.__version__} {level.name}\n{code}"
    return cache.remembered(key, lambda: targets.object_code(code, level))


@once
def _linker() -> Any:
    import llvmlite.binding as llvm

    # LLVM would report a refusal as a missing symbol.
    try:
        host.executable(bytes(1))
    except host.ExecutableMemoryError as error:
        raise LinkError(f"Cannot load a generated kernel: {error}") from None
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


class Linked:
    """A function of some IR, linked to the process's own, such as libm. `address` is valid while it lives."""

    def __init__(self, code: str, name: str) -> None:
        import llvmlite.binding as llvm

        builder = llvm.JITLibraryBuilder().add_object_img(object_code(code, LEVEL)).add_current_process()
        with _linking:
            self._library = builder.export_symbol(name).link(_linker(), f"code{next(_numbers)}")
        self.address = int(self._library[name])
