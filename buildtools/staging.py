"""Turns a compiled module into Cython's input: the module, and a .pxd written from its annotations.

So a signature stands once, and modules import each other in the ordinary way. docs/architecture.md
lists the rules that a compiled module follows.
"""

import ast
import copy
import re
import textwrap

from buildtools.interface import Interface, decorators, interface, is_constant, is_native, is_struct

_SCALARS = {"int": "Py_ssize_t", "bool": "bint", "float": "double"}
_ITEMS = {"Bytes": "u8", "Ints": "Py_ssize_t", "Floats": "double", "Words": "Word"}
_BUILTINS = {"list", "dict", "tuple", "set", "str", "bytes", "bytearray"}


# The result by which a function of each type reports an error. Cython has none for an alias or in a .pxd,
# and would ask after every call. No word is all ones, so that one needs no confirming.
_FAILURES = {
    "Word": ("-1", False),
    **dict.fromkeys(["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"], ("-1", True)),
    **dict.fromkeys(_SCALARS.values(), ("-1", True)),
}


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


class _Stager(ast.NodeTransformer):
    """Rewrites annotations to Cython's types and folds integer constants."""

    def __init__(self, module: Interface) -> None:
        self.module = module

    def c_type(self, node: ast.expr | None) -> str:
        """An annotation in the syntax of a .pxd."""
        match node:
            case ast.Constant(value=None):
                return "void"
            case ast.Constant(value=str(text)):
                return self.c_type(_expression(text))
            case ast.Name(id=name) if name in _SCALARS:
                return _SCALARS[name]
            case ast.Name(id=name) if name in _BUILTINS | self.module.own | set(self.module.imported):
                return name
            case ast.BinOp(left=left, right=ast.Constant(value=None)):
                inner = self.c_type(left)
                return "object" if inner in _SCALARS.values() else inner
            case ast.Subscript(value=ast.Name(id="pointer" | "Ref"), slice=item):
                return self.c_type(item) + "*"
            case ast.Subscript(value=ast.Name(id="Annotated"), slice=ast.Tuple(elts=[items, length])):
                item_type = _ITEMS.get(ast.unparse(items)) or self.c_type(items)[:-1]
                return f"{item_type}[{eval(ast.unparse(length), {}, self.module.constants)}]"
            case ast.Subscript(value=ast.Name(id=name)) if name in _BUILTINS:
                return name
        return "object"

    def pure_type(self, node: ast.expr | None) -> ast.expr:
        """An annotation as Cython's pure-Python mode spells it."""
        base, stars, length = re.findall(r"(\w+)(\**)(.*)", self.c_type(node))[0]
        text = f"cython.{base}" if base in {*_SCALARS.values(), "void"} else base
        return _expression("cython.pointer[" * len(stars) + text + "]" * len(stars) + length)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and node.id in self.module.constants:
            value = self.module.constants[node.id]
            if abs(value) < 2**31:
                return _expression(str(value))
            high, low = divmod(value, 2**30)
            return _expression(f"((cython.cast(cython.longlong, {high}) * {2**30}) + {low})")
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "at":
            # Cython takes a reference to an object that a call gives it, but not to a variable that is cast.
            return _expression(f"cython.cast(cython.pointer[cython.void], {ast.unparse(node.args[0])})")
        if isinstance(node.func, ast.Name) and node.func.id in {"cast", "sizeof", "address"}:
            if node.func.id != "address":
                node.args[0] = self.pure_type(node.args[0])
            node.func = _expression(f"cython.{node.func.id}")
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`chr(code) in "…"` becomes a test of integers."""
        self.generic_visit(node)
        match node:
            case ast.Compare(
                left=ast.Call(func=ast.Name(id="chr"), args=[code]),
                ops=[ast.In() | ast.NotIn()],
                comparators=[ast.Constant(value=str(text))],
            ):
                node.left, node.comparators = code, [_expression(str(tuple(map(ord, text))))]
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        """Cython counts in C only by a constant step. Any other must be positive."""
        self.generic_visit(node)
        match node.iter:
            case ast.Call(func=ast.Name(id="range"), args=[start, end, step]) if any(
                isinstance(part, ast.Name) for part in ast.walk(step)
            ):
                first, last, stride = (f"({ast.unparse(part)})" for part in (start, end, step))
                turn = f"turn_{node.lineno}"
                node.body[:0] = ast.parse(f"{ast.unparse(node.target)} = {first} + {turn} * {stride}").body
                node.target = ast.Name(turn, ast.Store())
                node.iter = _expression(f"range(({last} - {first} + {stride} - 1) // {stride})")
        return node

    def initial(self, value: ast.expr | None) -> ast.expr | None:
        return self.visit(value) if value and ast.unparse(value) != "BLANK" else None

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = self.pure_type(node.annotation)
        node.value = self.initial(node.value)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        native = is_native(node)
        for argument in node.args.args + node.args.kwonlyargs:
            optional = isinstance(argument.annotation, ast.BinOp)
            typed = argument.annotation and (native or not optional)
            argument.annotation = self.pure_type(argument.annotation) if typed else None
            if optional and argument.annotation and (kind := ast.unparse(argument.annotation)).isidentifier():
                argument.annotation = _expression(kind if kind == "object" else f"{kind} | None")
        for star in node.args.vararg, node.args.kwarg:
            if star:
                star.annotation = None
        failure = _FAILURES.get(self.c_type(node.returns))
        if native and failure and not decorators(node) & {"nogil", "exceptval"}:
            node.decorator_list.append(_expression(f"cython.exceptval({failure[0]}, check={failure[1]})"))
        node.returns = self.pure_type(node.returns) if native else None
        if "nogil" in decorators(node):
            node.decorator_list.append(_expression("cython.exceptval(check=False)"))
        node.args.defaults = [self.visit(default) for default in node.args.defaults]
        node.body = [self.visit(statement) for statement in node.body]
        return node

    def signature(self, node: ast.FunctionDef) -> str:
        marks = decorators(node)
        arguments = [
            f"{self.c_type(argument.annotation)} {argument.arg}" if argument.annotation else argument.arg
            for argument in node.args.args
        ]
        for back in range(len(node.args.defaults)):
            arguments[-1 - back] += "=*"
        head = "cpdef" if "ccall" in marks else "cdef inline" if "inline" in marks else "cdef"
        tail = " noexcept nogil" if "nogil" in marks else " noexcept" if "exceptval" in marks else ""
        if not tail and (failure := _FAILURES.get(self.c_type(node.returns))):
            tail = f" except{'?' * failure[1]} {failure[0]}"
        elif not tail and self.c_type(node.returns) in {"Address", *_ITEMS}:
            tail = " except? NULL"
        return f"{head} {self.c_type(node.returns)} {node.name}({', '.join(arguments)}){tail}"

    def variable(self, node: ast.AnnAssign) -> str:
        kind, bracket, length = self.c_type(node.annotation).partition("[")
        return f"{kind} {ast.unparse(node.target)}{bracket}{length}"

    def declared(self, node: ast.FunctionDef) -> ast.FunctionDef:
        """A function whose signature the .pxd gives."""
        node.decorator_list = []
        self.visit(node)
        for argument in node.args.args:
            argument.annotation = None
        return node

    def split_class(self, node: ast.ClassDef) -> str:
        """Move a class's attributes and signatures to a declaration."""
        members = []
        body: list[ast.stmt] = [ast.Pass()]
        for member in node.body:
            if isinstance(member, ast.AnnAssign):
                members.append(f"cdef {self.variable(member)}")
            elif isinstance(member, ast.FunctionDef) and is_native(member):
                members.append(self.signature(member))
                body.append(self.declared(member))
            else:
                body.append(self.visit(member))
        node.body = body
        # Cython takes a final class's methods in the module for overrides of those in its .pxd.
        marks = "@cython.final\n" if "final" in decorators(node) and not node.bases else ""
        # Without this, subclasses in other modules would be tracked by Python's collector.
        marks += "@cython.no_gc\n" * ("no_gc" in decorators(node))
        if node.bases:
            node.decorator_list = [mark for mark in node.decorator_list if ast.unparse(mark) != "final"]
        bases = f"({ast.unparse(node.bases[0])})" if node.bases else ""
        return f"{marks}cdef class {node.name}{bases}:\n" + _indented(members)

    def split(self, node: ast.stmt) -> tuple[list[ast.stmt], str]:
        """What stays in the module of a top-level statement, and what the .pxd declares."""
        if is_constant(node):
            return [], ""
        match node:
            case ast.ImportFrom(module="typing" | "__future__" | "collections.abc"):
                return [], ""
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                return [], ""
            case ast.ImportFrom():
                static = {
                    *self.module.imported,
                    *self.module.constants,
                    "pointer",
                    "cast",
                    "address",
                    "sizeof",
                }
                node.names = [alias for alias in node.names if alias.name not in static]
                return [node] if node.names else [], ""
            case ast.ClassDef() if is_struct(node):
                fields = [self.variable(member) for member in node.body if isinstance(member, ast.AnnAssign)]
                return [], f"cdef struct {node.name}:\n{_indented(fields)}"
            case ast.AnnAssign(target=ast.Name(id=name), value=value):
                value = self.initial(value)
                assigned = f"{name} = {ast.unparse(value)}" if value else ""
                if not name.startswith("_"):
                    return ast.parse(assigned).body, f"cdef {self.variable(node)}"
                kind = ast.unparse(self.pure_type(node.annotation))
                return ast.parse(f"{name} = cython.declare({kind})\n{assigned}").body, ""
            case ast.ClassDef(name=name) if is_native(node) and not name.startswith("_"):
                return [node], self.split_class(node)
            case ast.FunctionDef(name=name) if is_native(node) and not name.startswith("_"):
                signature = self.signature(node)
                if "inline" not in decorators(node):
                    return [self.declared(node)], signature
                body = node.body[1:] if ast.get_docstring(node) else node.body
                return [], f"{signature}:\n" + _indented([ast.unparse(self.visit(line)) for line in body])
        return [self.visit(node)], ""


def _indented(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines or ["pass"]), "    ")


def stage(name: str) -> tuple[str, str]:
    """The text of a module's .py and .pxd for Cython."""
    module = interface(name)
    stager = _Stager(module)
    parts = [stager.split(node) for node in copy.deepcopy(module.tree).body]
    code = "\n".join(ast.unparse(ast.fix_missing_locations(node)) for kept, _ in parts for node in kept)
    declarations = "\n".join(declaration for _, declaration in parts if declaration)

    def used(text: str) -> list[tuple[str, str]]:
        words = set(re.findall(r"\w+", text))
        return [(source, item) for item, source in module.imported.items() if item in words]

    shared = used(declarations)
    code_imports = "".join(
        f"from cython.cimports.{source} import {item}\n"
        for source, item in used(code)
        if (source, item) not in shared
    )
    declaration_imports = "".join(f"from {source} cimport {item}\n" for source, item in shared)
    return (
        f"import cython\n{code_imports}{code}\n",
        f"cimport cython\n{declaration_imports}{declarations}\n",
    )
