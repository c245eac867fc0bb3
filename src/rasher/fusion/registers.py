"""The second level of fusion: a chain that has run for long enough is compiled into one loop."""

import os
from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final

from rasher.fusion.steps import ATOM, KERNEL, MAX_STEPS, Step, Steps
from rasher.fusion.terms import Application
from rasher.kernels.kinds import FORMS
from rasher.runtime import activity
from rasher.runtime.c import BLANK, Entry, Ints, Kernel, PyBytes_FromStringAndSize, Ref, Text
from rasher.runtime.table import family

# Elements times kernels, some 40 ms of work, after which compiling will most likely be repaid.
_WORTH_COMPILING: Final[int] = 600_000_000
_MOST_CHAINS: Final[int] = 1000

_forced: bool = os.environ.get("RASHER_FUSE") == "force"


@final
@cclass
class _Chain:
    work: int
    is_ordered: bool
    is_pending: bool
    kernel: Kernel
    product: object

    def deliver(self, product: object) -> None:
        self.is_pending = False
        if isinstance(product, str):
            activity.note(f"not fused in registers: {product}")
        else:
            self.product, self.kernel = product, cast(Kernel, cast(int, product.address))  # type: ignore[attr-defined]


_chains: dict[bytes, _Chain] = {}


@cfunc
def _attempt(term: Application) -> tuple[str, int]:
    """The family of a term's kernel, and how many of its attempts on that kind come earlier."""
    name = term.op.name
    entries = family(name)
    index: int = 0
    while cast(Ref[Entry], entries + index) != term.entry:
        index += 1
        if entries[index].form == FORMS:
            name, entries, index = "low_bits", family("low_bits"), 0
    earlier: int = 0
    for other in range(index):
        earlier += entries[other].form == term.entry.form and entries[other].input == term.entry.input
    return name, earlier


@cfunc
def _description(chain: Steps) -> list[tuple[object, ...]]:
    found: list[tuple[object, ...]] = []
    for index in range(chain.count):
        step = cast(Ref[Step], chain.steps + index)
        if step.action != KERNEL:
            found.append(("atom" if step.action == ATOM else "array", step.kind))
        elif step.data == NULL:
            found.append(("convert", step.kind, step.x))
        else:
            found.append(("apply", step.kind, step.w, step.x, *_attempt(cast(Application, step.data))))
    return found


@cfunc
def fused_kernel(chain: Steps, size: int) -> Kernel:
    """Compiled code for all of a chain's kernels, or NULL. It is kept alive by the chain."""
    key: Annotated[Ints, 2 * MAX_STEPS] = BLANK
    kernels: int = 0
    for index in range(chain.count):
        step = cast(Ref[Step], chain.steps + index)
        is_kernel: bool = step.action == KERNEL
        key[2 * index] = cast(int, step.kernel) if is_kernel else step.action == ATOM
        key[2 * index + 1] = step.w * MAX_STEPS + step.x if is_kernel else step.kind
        kernels += is_kernel
    if kernels < 2 or chain.scan >= 0 or chain.steps[chain.count - 1].action != KERNEL:
        return cast(Kernel, NULL)  # type: ignore[no-any-return]
    name = PyBytes_FromStringAndSize(cast(Text, key), 16 * chain.count)
    known: _Chain | None = _chains.get(name)
    if known is None:
        if len(_chains) > _MOST_CHAINS:
            _chains.clear()
        known = _chains[name] = _Chain()
    known.work += size * kernels
    if known.is_pending or (not known.is_ordered and (_forced or known.work >= _WORTH_COMPILING)):
        from rasher.runtime import workshop

        if not known.is_ordered:
            known.is_ordered = known.is_pending = True
            workshop.order("rasher.kernels.chains", _description(chain), known.deliver, _forced)
        workshop.collect()
    chain.held.append(known)
    return known.kernel
