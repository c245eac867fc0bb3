"""The record of device work: what has been put off, what is under way, and its reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Protocol
from weakref import WeakValueDictionary

from rasher.gpu.device import Counts, Device
from rasher.offload import settings
from rasher.runtime import activity


class Pending(Protocol):
    def stays(self, dropped: bool) -> bool: ...


# Work that has been put off, oldest first.
pending: WeakValueDictionary[int, Pending] = WeakValueDictionary()
_busy: set[Device] = set()
# While a device is watched, its counts when they were last reported.
_reported: dict[Device, Counts] = {}


def _report(device: Device, what: str) -> None:
    now, before = copy(device.counts), _reported.get(device, device.counts)
    _reported[device] = now
    for event, count in (
        ("upload for", now.uploads - before.uploads),
        ("dispatch", now.dispatches - before.dispatches),
        ("download for", now.downloads - before.downloads),
    ):
        for _ in range(count):
            settings.log(f"{event} {what}")
        if count:
            activity.note(f"GPU {event.split()[0]}")


@contextmanager
def watched(device: Device, what: str) -> Iterator[None]:
    """Report the transfers and dispatches that take place within."""
    _busy.add(device)
    outermost = device not in _reported
    _report(device, what)
    try:
        yield
    finally:
        _report(device, what)
        if outermost:
            _reported.pop(device, None)


def finish() -> None:
    """Run what has been put off, newest first since that takes older work with it, and wait for it."""
    while pending:
        pending.popitem()[1].stays(True)
    while _busy:
        if not (device := _busy.pop()).lost:
            device.sync()
