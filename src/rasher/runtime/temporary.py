"""Paths that are written and then renamed, so that no reader sees a partial file."""

from __future__ import annotations

import atexit
import os

from rasher.runtime import host

_active_paths: set[str] = set()


class TemporaryPath:
    """An unused path in `directory`. Whatever is at that path is removed when the context or process ends."""

    def __init__(self, directory: str, suffix: str = ".tmp") -> None:
        self.path = os.path.join(directory, f".rasher-{os.urandom(8).hex()}{suffix}")

    def __enter__(self) -> str:
        _active_paths.add(self.path)
        return self.path

    def __exit__(self, *exception: object) -> None:
        _remove_path(self.path)
        _active_paths.discard(self.path)


def _remove_path(path: str) -> None:
    if os.path.lexists(path):
        remove_tree(path)


def remove_tree(path: str) -> None:
    """Remove a file, a symbolic link, or a directory with its contents."""
    if os.path.isdir(path) and not os.path.islink(path):
        import shutil

        shutil.rmtree(path)
    else:
        os.remove(path)


def _remove_active_paths() -> None:
    """After Ctrl-C, the command line exits without unwinding a thread that is blocked in a write."""
    for path in _active_paths.copy():
        _remove_path(path)


atexit.register(_remove_active_paths)
host.after_fork(_active_paths.clear)
