"""Runs the tests under AddressSanitizer. Run as `python tests/sanitized.py [PYTEST ARGUMENTS]`, on Linux.

It builds a copy of the checkout in build/sanitized, in which no pool hides a fault: small blocks and
Python's objects come from `malloc`. Larger blocks end at guard pages, which stop generated code too.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / "build" / "sanitized"
FLAGS = "-O1 -fsanitize=address -fno-omit-frame-pointer -DCYTHON_USE_FREELISTS=0"

# What goes in front of the bodies of these functions in runtime/memory.py.
UNPOOLED = {
    "allocate": """
    if number <= SMALL_CLASSES:
        if heap.held - heap.idle_bytes > heap.limit:
            raise out_of_memory()
        heap.held += number << 5
        return cast(Bytes, malloc(number << 5))
""",
    "release": """
    if number <= SMALL_CLASSES:
        heap.held -= number << 5
        free(block)
        return
""",
}


def build():
    names = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in names.splitlines():
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, COPY / name)
    memory = COPY / "src/rasher/runtime/memory.py"
    source = memory.read_text("utf-8")
    for function, opening in UNPOOLED.items():
        source, count = re.subn(rf'(def {function}\(.*(\n +""".*)?)\n', rf"\1{opening}", source)
        assert count == 1, function
    memory.write_text(source, "utf-8")
    command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(command, cwd=COPY, env=os.environ | {"RASHER_BUILD_FLAGS": FLAGS}, check=True)


def environment():
    # The sanitizer must find the C++ library at start-up, or LLVM's first exception ends the process.
    libraries = (
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    return os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        # Safepoints read the stack's depth from the address of a local, so locals must stay on it.
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:allocator_may_return_null=1",
        # The sanitizer's `dlopen` ignores the path by which NVRTC finds its own libraries.
        "LD_LIBRARY_PATH": os.pathsep.join(
            map(str, Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib"))
        ),
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(COPY / "src"),
        "RASHER_HEAP": "guarded",
    }


if __name__ == "__main__":
    build()
    # The sanitizer's report goes to the real standard error, which pytest would otherwise hold back.
    pytest = [sys.executable, "-m", "pytest", "--capture=sys", "-m", "not footprint", *sys.argv[1:]]
    sys.exit(subprocess.run(pytest, cwd=COPY, env=environment()).returncode)
