"""Has code compiled by a second process, so that the program neither waits for LLVM nor loads it.

An order names a module, whose `translate(vector_bytes, description)` gives an Order. What comes back is a
Product, or else the reason why there is none. Replies are kept in the disk cache, so that a later run
needs no second process.
"""

from __future__ import annotations

import _thread
import atexit
import marshal
import os
import sys

from rasher.runtime import cache, host
from rasher.runtime.table import INSTRUCTION_SET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LENGTH_BYTES = 8
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# The products kept for orders that are made again, as when the same source is evaluated many times.
_REMEMBERED = 256
_START = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[2:];"
    "import rasher.runtime.workbench as it; it.serve(sys.argv[1])"
)


class Product:
    """Machine code, whose entry is at `address` for as long as this lives."""

    def __init__(self, image: bytes, entry: int, details: Any) -> None:
        self.pages, start = host.executable(image)
        self.address, self.details = start + entry, details


class _Workshop:
    def __init__(self) -> None:
        command = [
            sys.executable,
            "-S",
            "-c",
            _START,
            INSTRUCTION_SET,
            os.path.dirname(_PACKAGE),
            *filter(os.path.isabs, sys.path),
        ]
        self.orders, self.replies, self.stop = host.start_helper(command)
        self.waiting: list[tuple[bytes, Callable[[Product | str], None]]] = []
        self.received = b""

    def send(self, request: bytes, deliver: Callable[[Product | str], None]) -> None:
        self.waiting.append((request, deliver))
        message = len(request).to_bytes(LENGTH_BYTES) + request
        while message:
            message = message[os.write(self.orders, message) :]

    def receive(self, wait: bool) -> None:
        while self.waiting:
            end = LENGTH_BYTES + int.from_bytes(self.received[:LENGTH_BYTES])
            if len(self.received) >= end:
                reply, self.received = self.received[LENGTH_BYTES:end], self.received[end:]
                product = _remember(self.waiting[0][0], reply)
                self.waiting.pop(0)[1](product)
            elif not (wait or host.is_readable(self.replies)):
                return
            elif data := os.read(self.replies, 1 << 20):
                self.received += data
            else:
                raise OSError("it has stopped")


_lock = _thread.RLock()
# The calls of `_use` that have yet to run, and whether one is running.
_actions: list[Callable[[_Workshop], None]] = []
_is_in_use = False
_workshop: _Workshop | None = None
_products: dict[bytes, Product | str] = {}
# Why there can be no more products, once that is so.
_fault = ""
_translators = ""


def _remember(request: bytes, reply: bytes) -> Product | str:
    global _fault
    answer = marshal.loads(reply)
    try:
        product = answer if isinstance(answer, str) else Product(*answer)
    except OSError as error:
        if isinstance(error, host.ExecutableMemoryError):
            _fault = str(error)
        return str(error)
    if len(_products) >= _REMEMBERED:
        del _products[next(iter(_products))]
    _products[request] = product
    return product


def cache_key(request: bytes) -> str:
    """It covers the translators' files too, since those of a checkout change while its version does not."""
    global _translators
    if not _translators:
        folders = [os.path.join(_PACKAGE, *path) for path in [("jit", "translate"), ("kernels",)]]
        files = [entry for folder in folders for entry in os.scandir(folder) if entry.name.endswith(".py")]
        _translators = str(sorted((entry.name, entry.stat().st_mtime_ns) for entry in files))
    return f"order {sys.platform} {INSTRUCTION_SET} {_translators}\n{request.decode('latin-1')}"


def _record_failure(error: OSError) -> None:
    global _fault
    _fault = f"the compiling process failed: {error.strerror or error}"
    _abandon(_fault)


def _start_process() -> bool:
    """Whether the compile process is running."""
    global _workshop
    with _lock:
        try:
            _workshop = _workshop or _Workshop()
        except OSError as error:
            _record_failure(error)
        return _workshop is not None


def _use(action: Callable[[_Workshop], None]) -> None:
    """A signal handler may call this while its thread is in another call, which then runs both actions."""
    global _is_in_use
    with _lock:
        _actions.append(action)
        if _is_in_use:
            return
        try:
            _is_in_use = True
            while _actions and _workshop:
                _actions.pop(0)(_workshop)
        except OSError as error:
            _record_failure(error)
        finally:
            _is_in_use = False


def order(module: str, description: Any, deliver: Callable[[Product | str], None], wait: bool) -> None:
    """`deliver` is called by this or by a later `collect`."""
    # Version 2 does not note which parts are the same object, so equal descriptions give equal bytes.
    request = marshal.dumps((module, description), 2)
    if request not in _products and (stored := cache.read(cache_key(request))):
        deliver(_remember(request, stored))
    elif request not in _products and not _fault and _start_process():
        _use(lambda workshop: workshop.send(request, deliver))
        collect(wait)
    else:
        deliver(_products.get(request, _fault))


def collect(wait: bool = False) -> None:
    if is_busy():
        _use(lambda workshop: workshop.receive(wait))


def is_busy() -> bool:
    return _workshop is not None and bool(_workshop.waiting)


def _abandon(reason: str) -> None:
    global _workshop
    workshop, _workshop = _workshop, None
    if workshop:
        os.close(workshop.orders)
        os.close(workshop.replies)
        for _, deliver in workshop.waiting:
            deliver(reason)


def _after_fork() -> None:
    global _lock, _is_in_use
    _lock, _is_in_use = _thread.RLock(), False
    _abandon("it was ordered before a fork")


host.after_fork(_after_fork)
atexit.register(lambda: _workshop and _workshop.stop())
