"""A disposable store of bytes on disk, which processes share. A fault in it is only ever a miss.

An entry opens with a digest of its key and contents, so one that is cut short, altered or misplaced is
never returned. Entries hold machine code, so one that another user could have written is not either.
"""

from __future__ import annotations

import hashlib
import os

from rasher import __version__
from rasher.runtime import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Past this size, the entries that were used longest ago are dropped.
LIMIT_BYTES = 128 << 20

_SUFFIX = ".entry"
_DIGEST_BYTES = 32


def folder() -> str:
    return os.path.join(os.environ.get("RASHER_CACHE_DIR") or host.cache_folder(), "store")


def _path(key: str) -> str:
    return os.path.join(folder(), _digest(key, b"").hex() + _SUFFIX)


def _digest(key: str, data: bytes) -> bytes:
    return hashlib.sha256(f"{__version__}\0{len(key)}\0{key}".encode() + data).digest()


def read(key: str) -> bytes | None:
    path, entry = _path(key), b""
    try:
        with open(path, "rb") as file:
            entry = file.read() if host.is_private(os.fstat(file.fileno())) else b""
        os.utime(path)
    except OSError:
        pass
    data = entry[_DIGEST_BYTES:]
    return data if entry[:_DIGEST_BYTES] == _digest(key, data) else None


def write(key: str, data: bytes) -> None:
    from rasher.runtime.temporary import TemporaryPath

    try:
        os.makedirs(folder(), 0o700, exist_ok=True)
        # With the suffix of an entry, a temporary file that a killed process leaves is evicted like one.
        with TemporaryPath(folder(), _SUFFIX) as temporary_path:
            with open(temporary_path, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(_digest(key, data) + data)
            os.replace(temporary_path, _path(key))
        _trim()
    except OSError:
        return


def remembered(key: str, make: Callable[[], bytes]) -> bytes:
    data = read(key)
    if data is None:
        write(key, data := make())
    return data


def _trim() -> None:
    with os.scandir(folder()) as listing:
        entries = [entry for entry in listing if entry.name.endswith(_SUFFIX)]
    total = 0
    for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime_ns):
        # Counting each as at least 32 KB bounds their number, and so the time that this takes.
        total += max(entry.stat().st_size, 32 << 10)
        if total > LIMIT_BYTES:
            os.remove(entry.path)
