"""Imports the compiled modules, which all live in one shared library so that start-up opens one file."""

from __future__ import annotations

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from rasher import _native


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _native.MODULES:
            return None
        return ModuleSpec(name, ExtensionFileLoader(name, _native.__file__), origin=_native.__file__)


def install() -> None:
    sys.meta_path.insert(0, _Finder())
