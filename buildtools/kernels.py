"""Writes one object file of kernels: `kernels.py NAME FILE`."""

import sys
import types
from pathlib import Path


def _import_from_source() -> None:
    """Make `rasher.kernels` importable before `rasher` itself, which needs the build's result, is."""
    package = types.ModuleType("rasher")
    package.__path__ = [str(Path(__file__).parent.parent / "src" / "rasher")]
    sys.modules["rasher"] = package


def object_names() -> list[str]:
    _import_from_source()
    from rasher.kernels.library import OBJECTS

    return OBJECTS


if __name__ == "__main__":
    _import_from_source()
    from rasher.kernels.library import emit_object

    Path(sys.argv[2]).write_bytes(emit_object(sys.argv[1]))
