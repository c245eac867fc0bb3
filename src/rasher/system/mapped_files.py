"""Arrays that are memory-mapped from files, and keeping their values when those files change."""

from __future__ import annotations

import os
import stat
from _weakref import ref

from rasher.fusion.pending import finish_pending
from rasher.kernels.kinds import C8
from rasher.system.packing import address_of
from rasher.values import bridge

TYPE_CHECKING = False
if TYPE_CHECKING:
    import mmap

# The address of each live mapping, and the status of the file that backs it.
_mappings: dict[ref[mmap.mmap], tuple[int, os.stat_result]] = {}


def map_bytes(path: str) -> object:
    import mmap

    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size == 0 and stat.S_ISREG(status.st_mode):
            return ""
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    array = bridge.borrow(memoryview(mapping), C8)
    _mappings[ref(mapping, lambda reference: _mappings.pop(reference, None))] = address_of(array), status
    return array


def finish_mapped_reads() -> None:
    """Run deferred work, which may read a mapped file, before foreign code that could change that file."""
    if _mappings:
        finish_pending()


def detach_mappings(status: os.stat_result) -> None:
    """Back each mapping of the file with `status` by a private copy, so that the file can be overwritten.

    Addresses do not change, so views, deferred work and compiled loops stay valid.
    """
    for reference, (address, mapped_status) in _mappings.copy().items():
        if os.path.samestat(status, mapped_status) and (mapping := reference()) is not None:
            import tempfile

            from rasher.runtime.host_files import remap_file

            with tempfile.TemporaryFile() as copy:
                copy.write(mapping)
                copy.flush()
                remap_file(mapping, address, copy.fileno())
            _mappings.pop(reference, None)
