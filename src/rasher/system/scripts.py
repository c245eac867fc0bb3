"""A script's view of itself and of other scripts: `•Import`, `•state` and its parts, and `•Exit`."""

from __future__ import annotations

import os

from rasher.runtime.errors import BQNError, Refusal
from rasher.system.arguments import monadic
from rasher.system.contents import FileAccess, as_path, from_system
from rasher.system.context import Context
from rasher.system.evaluation import run_file
from rasher.values import bridge


def make_import(context: Context) -> object:
    def load(path: str, args: object) -> object:
        result = run_file(path, args, context.dialect)
        if result is None:
            raise Refusal(f'"{path}" gives Nothing')
        return result

    def import_file(w: object, x: object) -> object:
        path = os.path.realpath(context.locate(as_path(x)))
        if w is not None:
            return load(path, w)
        imports = context.dialect.imports
        if path not in imports:
            imports[path] = None
            try:
                imports[path] = load(path, bridge.make_list([]))
            except BaseException:
                del imports[path]
                raise
        if imports[path] is None:
            raise BQNError(f'•Import: "{path}" imports itself, directly or through other files')
        return imports[path]

    return bridge.Builtin("•Import", import_file)


def _unknown(name: str) -> BQNError:
    return BQNError(f"This code has no {name}: it was evaluated with no left argument")


def make_args(context: Context) -> object:
    if context.args is None:
        raise _unknown("•args")
    return context.args


def make_name(context: Context) -> object:
    if context.name is None:
        raise _unknown("•name")
    return bridge.make_string(context.name)


def make_path(context: Context) -> object:
    if context.path is None:
        raise _unknown("•path")
    return bridge.make_string(context.folder())


def make_state(context: Context) -> object:
    return bridge.make_list([make_path(context), make_name(context), make_args(context)])


def make_wdpath(context: Context) -> object:
    with FileAccess("resolve", "."):
        return bridge.make_string(from_system(os.path.join(os.getcwd(), "")))


def _exit(x: object) -> object:
    raise SystemExit(int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 2**31 else 0)


EXIT = monadic("•Exit", _exit)
