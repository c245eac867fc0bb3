"""The process that `rasher.runtime.workshop` sends its orders to."""

import gc
import marshal
import sys
from importlib import import_module
from typing import Any

from rasher.kernels import targets
from rasher.kernels.images import flat_image
from rasher.kernels.orders import Declined
from rasher.runtime import cache
from rasher.runtime.workshop import LENGTH_BYTES, cache_key

# A translator recurses on the nesting of the code.
_PYTHON_FRAMES = 20_000


def _fulfil(request: bytes, level: targets.Level) -> Any:
    module, description = marshal.loads(request)
    try:
        order = import_module(module).translate(level.vector_bytes, description)
    except Declined as reason:
        return str(reason)
    return *flat_image(targets.object_code(order.code, level, order.optimisation, targets.ELF)), order.details


def serve(instruction_set: str) -> None:
    """The collector is off, as it would slow the imports, so this runs it between orders."""
    sys.setrecursionlimit(_PYTHON_FRAMES)
    level = targets.NAMED[instruction_set]
    while length := int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES)):
        request = sys.stdin.buffer.read(length)
        try:
            reply = marshal.dumps(_fulfil(request, level))
            cache.write(cache_key(request), reply)
        except (OSError, MemoryError) as error:
            # As under `ulimit -v`, where LLVM's library may not fit.
            reply = marshal.dumps(f"the compiling process lacks a resource: {error!r}")
        except Exception as error:
            import traceback

            trace = "".join(traceback.format_exception(error)[-4:])
            reply = marshal.dumps(f"internal error, which is a fault in Rasher: {trace}")
        sys.stdout.buffer.write(len(reply).to_bytes(LENGTH_BYTES) + reply)
        sys.stdout.buffer.flush()
        gc.collect()
