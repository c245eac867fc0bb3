"""A package imports only from those before it."""

import ast
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src" / "rasher"
ORDER = (
    "kernels runtime gpu values syntax fusion primitives vm jit offload system repl api jupyter cli".split()
)


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_packages_import_only_earlier_ones():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(ORDER)
    breaches = []
    for path in SOURCE.glob("*/**/*.py"):
        name = path.relative_to(SOURCE).as_posix()
        own = name.partition("/")[0]
        for module in imported_packages(path):
            root, package, *_ = [*module.split("."), ""]
            if root == "rasher" and package in ORDER[ORDER.index(own) + 1 :]:
                breaches.append(f"{name} imports {module}")
    assert breaches == []
