"""What a module offers to other compiled modules, read from its annotations."""

import ast
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"

# Declared by hand, in c.pxd.
C_MODULE = "rasher.runtime.c"


@dataclass
class Interface:
    tree: ast.Module
    compiled: bool
    constants: dict[str, int] = field(default_factory=dict)
    # Types, functions and variables that live at C level: the module's own, and those it imports.
    own: set[str] = field(default_factory=set)
    imported: dict[str, str] = field(default_factory=dict)


def decorators(node: ast.FunctionDef | ast.ClassDef) -> set[str]:
    return {ast.unparse(d.func if isinstance(d, ast.Call) else d) for d in node.decorator_list}


def is_native(node: ast.stmt) -> bool:
    """Whether a definition is a C function or an extension type."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return False
    return bool(decorators(node) & {"cfunc", "ccall", "cclass"})


def is_struct(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and [ast.unparse(base) for base in node.bases] == ["Struct"]


def is_constant(node: ast.stmt) -> bool:
    return isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "Final[int]"


def _path(module: str) -> Path:
    return SOURCE.joinpath(*module.split(".")).with_suffix(".py")


@cache
def interface(module: str) -> Interface:
    path = _path(module)
    tree = ast.parse(path.read_bytes() if path.exists() else b"", str(path))
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module]
    result = Interface(tree, compiled=any(node.module == "cython" for node in imports))
    for node in imports if result.compiled else []:
        _read_import(result, node)
    for statement in tree.body:
        if isinstance(statement, ast.AnnAssign):
            name = ast.unparse(statement.target)
            if is_constant(statement) and statement.value:
                result.constants[name] = eval(ast.unparse(statement.value), {}, result.constants)
            elif result.compiled:
                result.own.add(name)
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef) and (
            is_native(statement) or is_struct(statement)
        ):
            result.own.add(statement.name)
    return result


def _read_import(result: Interface, node: ast.ImportFrom) -> None:
    if not node.module or not node.module.startswith("rasher."):
        return
    other = interface(node.module)
    for alias in node.names:
        if alias.name in other.constants:
            result.constants[alias.name] = other.constants[alias.name]
        elif node.module == C_MODULE or alias.name in other.own:
            result.imported[alias.name] = node.module


def compiled_modules() -> list[str]:
    """The modules that import from `cython`."""
    names = (".".join(path.relative_to(SOURCE).with_suffix("").parts) for path in SOURCE.rglob("*.py"))
    return sorted(name for name in names if interface(name).compiled)
