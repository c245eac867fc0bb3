"""Builds `rasher._native` in parallel, redoing only the parts whose inputs changed.

Checkouts that name the same folder in RASHER_BUILD_CACHE share their object files.
RASHER_BUILD_FLAGS gives the C compiler options that come after the usual ones.
"""

import compileall
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from buildtools import linking
from buildtools.interface import C_MODULE, SOURCE, compiled_modules
from buildtools.kernels import object_names
from buildtools.staging import stage

_DIRECTIVES = (
    "language_level=3,infer_types=True,cdivision=True,cpow=True,binding=False,auto_pickle=False,"
    "always_allow_keywords=True,emit_code_comments=False"
)

_UNIX_FLAGS = [
    *("-O2", "-g0", "-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=off"),
    *("-fvisibility=hidden", "-fno-stack-protector"),
    "-D_Py_Dealloc=__pyx_f_6rasher_6values_7freeing_destroy",
]
# Cython's C defines more than it uses.
_UNIX_FLAGS += ["-Wno-unused"]
_MSVC_FLAGS = [
    *("/O2", "/fp:precise", "/Dalloca=_alloca", "/D__builtin_prefetch=(void)"),
    *("/D__builtin_popcountll=__popcnt64", "/D__builtin_ctzll=_tzcnt_u64", "/D__builtin_clzll=__lzcnt64"),
]
_ALWAYS_INLINE = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
_HOT = {
    *("words", "array", "elements", "function", "comparison", "namespace", "freeing", "few", "arithmetic"),
    *("nodes", "calls", "blocks", "targets", "control", "combinators", "each", "results", "folding", "under"),
    *("capacity", "transactions", "resizing"),
    *("short", "select", "join", "properties", "hashmap", "callbacks"),
    *(
        "take",
        "shift",
        "reshape",
        "replicate",
        "lenses",
        "batch",
        "batched",
        "cells",
        "tablecells",
        "alike",
        "rows",
        "folds",
        "pick",
        "pervasion",
        "search",
    ),
}
_MACROS: list[tuple[str] | tuple[str, str | None]] = [
    ("CYTHON_CLINE_IN_TRACEBACK", "0"),
    ("CYTHON_COMPRESS_STRINGS", "0"),
]


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _stamp(target: Path) -> Path:
    """The file that holds the key of a target's inputs."""
    return target.with_name(f"{target.name}.stamp")


class BuildNative(build_ext):
    def run(self) -> None:
        # Setuptools clears `inplace` while it builds.
        self.for_development = self.inplace or self.editable_mode
        super().run()
        if self.inplace:
            # As an installer would, since start-up must not depend on Python's being allowed to.
            compileall.compile_dir(SOURCE, quiet=1)

    def build_extension(self, ext: Extension) -> None:
        self.folder = SOURCE.parent / "build" / f"native-{sys.implementation.cache_tag}"
        self.flags = _MSVC_FLAGS if self.compiler.compiler_type == "msvc" else _UNIX_FLAGS
        if sys.platform == "linux":
            self.flags = [*self.flags, "-fno-plt"]
        if self.compiler.compiler_type != "msvc" and platform.machine() == "x86_64":
            self.flags = [*self.flags, "-march=x86-64-v2"]
        if self._is_gcc():
            # Most loops that it would turn into library calls have two or three turns.
            self.flags = [*self.flags, "-fno-tree-loop-distribute-patterns"]
            # These warnings are guesses that vary with inlining, so they must not fail a build with -Werror.
            self.flags = [*self.flags, "-Wno-maybe-uninitialized", "-Wno-dangling-pointer"]
        if self._is_gcc() and platform.machine() == "x86_64":
            # Its inlined string instructions copy at less than half the library's speed.
            self.flags = [*self.flags, "-mstringop-strategy=libcall"]
        self.flags = [*self.flags, *os.environ.get("RASHER_BUILD_FLAGS", "").split()]
        self._stage(compiled_modules())
        ext.export_symbols = [f"PyInit_{name.rpartition('.')[2]}" for name in self.code]
        ext.libraries = ["m"] if os.name == "posix" else []
        self.force = True
        if self.for_development or not self._is_gcc():
            self._link(ext, [])
            return
        profile = self.folder / "profile"
        shutil.rmtree(profile, ignore_errors=True)
        self._link(ext, [f"-fprofile-generate={profile}"])
        self._train()
        self._link(ext, [f"-fprofile-use={profile}", "-fprofile-partial-training", "-flto=auto"])

    def _is_gcc(self) -> bool:
        """Of version 10 or later, and building for this machine."""
        if sys.platform != "linux" or "_PYTHON_HOST_PLATFORM" in os.environ:
            return False
        command = [
            *self.compiler.compiler_so,
            "-fprofile-partial-training",
            "-Werror",
            "-E",
            "-xc",
            os.devnull,
        ]
        return subprocess.run(command, capture_output=True).returncode == 0

    def _train(self) -> None:
        """Run the interpreter's usual paths, so that the compiler can lay them out and inline along them."""
        program = "import sys, rasher.system.evaluation as it; it.evaluate(sys.stdin.buffer.read().decode())"
        settings = {"PYTHONPATH": os.path.abspath(self.build_lib), "RASHER_JIT": "off", "RASHER_GPU": "off"}
        source = Path(__file__).with_name("training.bqn").read_bytes()
        subprocess.run(
            [sys.executable, "-B", "-S", "-c", program], input=source, env=os.environ | settings, check=True
        )

    def _link(self, ext: Extension, guidance: list[str]) -> None:
        """`guidance` holds further flags for the modules that the interpreter spends its time in."""
        largest_first = sorted(self.code, key=lambda name: -len(self.code[name]))
        inlining = [] if self.compiler.compiler_type == "msvc" else [_ALWAYS_INLINE]
        jobs = [partial(self._kernel_object, name) for name in object_names()]
        for name in largest_first:
            is_hot = name.rpartition(".")[2] in _HOT
            jobs.append(partial(self._module_object, name, [*self.flags, *(inlining + guidance) * is_hot]))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            futures = [pool.submit(job) for job in jobs]
        ext.extra_objects = [future.result() for future in futures]
        ext.extra_link_args = [*self.flags, *guidance] if guidance else []
        ext.extra_link_args += ["-Wl,-Bsymbolic"] if sys.platform == "linux" else []
        super().build_extension(ext)

    def _stage(self, modules: list[str]) -> None:
        leaves = [name.rpartition(".")[2] for name in modules]
        if repeated := {leaf for leaf in leaves if leaves.count(leaf) > 1}:
            raise ValueError(
                f"compiled modules share one library, so their file names must differ: {repeated}"
            )
        staged = {name: stage(name) for name in modules}
        self.code = {name: code for name, (code, _) in staged.items()}
        self.code["rasher._native"] = f"MODULES = frozenset({modules})\n"
        self.declarations = {name: declarations for name, (_, declarations) in staged.items()}
        self.declarations[C_MODULE] = (
            SOURCE.joinpath(*C_MODULE.split(".")).with_suffix(".pxd").read_text("utf-8")
        )
        for suffix, texts in (".py", self.code), (".pxd", self.declarations):
            for name, text in texts.items():
                path = self._path(name, suffix)
                path.parent.mkdir(parents=True, exist_ok=True)
                (path.parent / "__init__.py").touch()
                path.write_text(text, "utf-8")

    def _path(self, module: str, suffix: str) -> Path:
        return self.folder.joinpath(*module.split(".")).with_suffix(suffix)

    def _cached(self, target: Path, key: str, make: Callable[[], object]) -> str:
        stamp = _stamp(target)
        if target.exists() and stamp.exists() and stamp.read_text() == key:
            return str(target)
        stamp.unlink(missing_ok=True)
        store = os.environ.get("RASHER_BUILD_CACHE")
        kept = Path(store, f"{target.stem}-{key}") if store else None
        if kept and kept.exists():
            shutil.copyfile(kept, target)
        else:
            make()
            if kept:
                kept.parent.mkdir(parents=True, exist_ok=True)
                os.replace(shutil.copyfile(target, f"{kept}.{os.getpid()}"), kept)
        stamp.write_text(key)
        return str(target)

    def _kernel_object(self, name: str) -> str:
        target = self.folder / f"{name}{self.compiler.obj_extension}"
        sources = sorted((SOURCE / "rasher" / "kernels").rglob("*.py"))
        key = _digest(version("llvmlite"), *(path.read_text("utf-8") for path in sources))
        command = [sys.executable, str(Path(__file__).with_name("kernels.py")), name, str(target)]
        return self._cached(target, key, lambda: subprocess.run(command, check=True))

    def _visible_declarations(self, module: str) -> list[str]:
        found = [module, *re.findall(r"from cython\.cimports\.([\w.]+)", self.code[module])]
        for name in found:
            found += set(re.findall(r"from (rasher[\w.]+) cimport", self.declarations.get(name, ""))) - {
                *found
            }
        return [self.declarations.get(name, "") for name in sorted(set(found))]

    def _translated(self, module: str) -> str:
        """The path of a module's C."""
        source, c_file = self._path(module, ".py"), self._path(module, ".c")
        tracebacks = os.environ.get("RASHER_BUILD_TRACEBACKS", "")

        def make() -> None:
            cython = [sys.executable, "-m", "cython", "-D", "-X", _DIRECTIVES, "-I", str(self.folder)]
            c_file.unlink(missing_ok=True)
            subprocess.run([*cython, str(source), "-o", str(c_file)], check=True)
            code = linking.with_attempts(linking.linked_directly(c_file.read_text("utf-8")))
            c_file.write_text(code if tracebacks else linking.without_tracebacks(code), "utf-8")

        settings = [version("Cython"), _DIRECTIVES, tracebacks, Path(linking.__file__).read_text("utf-8")]
        return self._cached(
            c_file, _digest(*settings, self.code[module], *self._visible_declarations(module)), make
        )

    def _module_object(self, module: str, flags: list[str]) -> str:
        c_file, target = self._translated(module), self._path(module, self.compiler.obj_extension)

        def make() -> None:
            (built,) = self.compiler.compile(
                [c_file], str(self.folder / "objects"), _MACROS, extra_postargs=flags
            )
            os.replace(built, target)

        settings = [
            sys.version,
            str(_MACROS),
            *(os.environ.get(name, "") for name in ("CC", "CFLAGS")),
            *flags,
        ]
        return self._cached(target, _digest(*settings, Path(c_file).read_text("utf-8")), make)
