"""Runs work on the device, once that is decided, and moves arrays there and back."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from rasher.gpu.device import Device
from rasher.gpu.dtypes import Shape, computed
from rasher.kernels.expression import STORED
from rasher.offload.exact import Bounded, Writer, inexact, ways
from rasher.offload.nodes import Node, Stored, copy_on_device, span_of, waiting
from rasher.offload.residence import blank_array, copies_of, node_of, resolved
from rasher.offload.transfers import KINDS, elements, from_numpy
from rasher.values import bridge
from rasher.values.array import Array


class Runner:
    def __init__(self, device: Device) -> None:
        self.device, self.ways = device, ways(device)
        # The name of this device's copies of arrays.
        self.key = f"exact {device.name}"
        # The way to start from. Work that comes round again starts from the one that it needed before.
        self.way = 0
        self.residents: WeakSet[Node] = WeakSet()

    def writer(self) -> Writer:
        return Writer(self.device, self.ways[0], self.store)

    def mapped(self, write: Callable[[Writer], Bounded], shape: Shape) -> Stored:
        for number in range(self.way, len(self.ways)):
            writer = Writer(self.device, self.ways[number], self.store)
            if stored := writer.stored(write(writer), shape):
                self.way = max(self.way, number)
                return stored
        raise inexact()

    def run(self, node: Node) -> Stored:
        source = node.operands[0] if node.name == "⥊" else None
        if isinstance(source, Array) and bridge.size_of(source) == node.size:
            chain, span = self.store(source)
            node.stored = Stored(chain.reshaped(*node.shape), span)
        else:
            node.stored = self.mapped(lambda writer: writer.result(node), node.shape)
        node.done()
        self.residents.add(node)
        return node.stored

    def store(self, array: Array) -> Stored:
        if node := waiting(array):
            return self.run(node)
        shape = bridge.shape_of(array)
        if not (found := copy_on_device(array, self.key)):
            kind = STORED[bridge.stored_kind(resolved(array))]
            found = Stored(self.device.upload(elements(array), kind, shape), span_of(kind))
            copies_of(array, attach=True)[self.key] = found
        return Stored(found.chain.reshaped(*shape), found.span)

    def measured(self, array: Array) -> Stored:
        """Stored integers, with their least and greatest as bounds."""
        chain, span = self.store(array)
        if span is None:
            raise inexact()
        node = node_of(array)
        notes: dict[str, Any] = node.notes if node else copies_of(array)
        if "extremes" not in notes:
            wide = chain.to(computed(chain.type))
            notes["extremes"] = self.device.total(wide, "min"), self.device.total(wide, "max")
        return Stored(chain, notes["extremes"])

    def download(self, stored: Stored) -> Array:
        chain = stored.chain
        if chain.type.name in KINDS:
            array = blank_array(KINDS[chain.type.name], chain.shape)
            self.device.read(chain, elements(array))
        else:
            # The CPU has no i64, but keeps the same integers in a narrower type, if one holds them.
            array = bridge.narrowed(from_numpy(self.device.download(chain)))
        copies_of(array, attach=True)[self.key] = stored
        return array
