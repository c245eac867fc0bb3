"""Decides where a call runs, and takes its arguments there and its result back."""

from collections.abc import Callable
from typing import Any

from rasher.gpu.backends import active_device, model_of, state, wanted
from rasher.gpu.buffer import Buffer
from rasher.gpu.chain import Chain
from rasher.gpu.cpu.device import CPU, on_cpu
from rasher.gpu.device import Device
from rasher.gpu.dtypes import host_array
from rasher.gpu.errors import DeviceMemoryError, Unsupported
from rasher.gpu.model import LIKE, TRAFFIC

# With fewer steps than this, the CPU is done before a GPU could answer, so none is even looked for.
SMALL = 1 << 17


def operands(*arguments: Any) -> tuple[Device | None, list[Chain]]:
    """The device that holds any of the arguments, and a chain for each."""
    home, chains = None, []
    for argument in arguments:
        if isinstance(argument, Buffer):
            chains.append(argument.chain_beside(home))
            home = chains[-1].device
        else:
            chains.append(on_cpu(host_array(argument)))
    return home, chains


def _chosen(op: str, chains: list[Chain], steps: int) -> Device:
    if wanted() != "auto":
        return active_device()
    if steps < SMALL or (device := active_device()) is CPU:
        return CPU
    down = chains[-1 if op == "take" else 0].nbytes * TRAFFIC[LIKE.get(op, op)].down
    amount = steps * max(chain.type.bits for chain in chains) / 8
    return device if model_of(device).wins(op, amount, sum(chain.nbytes for chain in chains), down) else CPU


def computed_on(
    op: str, home: Device | None, body: Callable[..., Any], chains: list[Chain], steps: int = 0
) -> Any:
    """Apply `body` on the right device. `steps` measures the work, and by default is the first size."""
    steps = steps or chains[0].size
    device = home or (CPU if steps < SMALL and state.small_on_cpu else _chosen(op, chains, steps))
    if device is CPU:
        return body(*chains)
    try:
        for chain in chains:
            device.require(chain.formula)
        return body(*[chain.moved(device) for chain in chains])
    except Unsupported:
        pass
    except DeviceMemoryError:
        if home or wanted() != "auto":
            raise
    return body(*[chain.moved(CPU) for chain in chains])


def delivered(home: Device | None, result: Chain) -> Any:
    """A host array for host arguments, and otherwise a buffer: on the CPU if `home` lacks its type."""
    if home is None:
        return result.device.download(result)
    return Buffer(result if result.type.name in home.lacks else result.moved(home))


def run(op: str, home: Device | None, body: Callable[..., Chain], chains: list[Chain], steps: int = 0) -> Any:
    return delivered(home, computed_on(op, home, body, chains, steps))
