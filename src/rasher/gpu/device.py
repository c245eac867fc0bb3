"""What a back end provides. Arguments have been checked, and converted to the type of the result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rasher.gpu.chain import STORED, Chain, combine
from rasher.gpu.dtypes import TO_NUMPY, Host, Shape, byte_count, raw
from rasher.gpu.errors import Unsupported
from rasher.gpu.formula import Formula, identity, is_nan
from rasher.kernels.expression import Expr, Type, i32, i64, select, u8


@dataclass
class Counts:
    """A dispatch is one pass over the data, such as a whole reduction; it may take several launches."""

    uploads: int = 0
    downloads: int = 0
    dispatches: int = 0
    launches: int = 0
    # Waits to learn whether a fallible chain failed.
    checks: int = 0
    downloaded_bytes: int = 0


def _position(kind: Type, x: Expr, wanted: Expr) -> Expr:
    return select(x.eq(wanted) | is_nan(x), Expr("index", kind), identity("min", kind))


_POSITION_32, _POSITION_64 = partial(_position, i32), partial(_position, i64)


class Device(ABC):
    name: str
    # DLPack's numbers for the kind of device, and for this one.
    dlpack: tuple[int, int]
    # The adapter and its driver, in words.
    adapter: str
    driver: str = ""
    # The names of the element types that it has no arithmetic for.
    lacks: frozenset[str] = frozenset()
    # Whether this process is a fork of the one that opened it.
    lost = False
    # What the address of a host array should be a multiple of.
    alignment = 64

    def __init__(self) -> None:
        self.counts = Counts()

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """Memory, which has `nbytes`, and goes back to the heap with its last reference."""

    @abstractmethod
    def handle(self, memory: Any) -> int: ...

    @abstractmethod
    def clear(self, memory: Any) -> None: ...

    @abstractmethod
    def copy(self, target: Any, source: Any, nbytes: int) -> None: ...

    @abstractmethod
    def copy_in(self, memory: Any, data: Host) -> None: ...

    @abstractmethod
    def copy_out(self, memory: Any, data: Host, offset: int) -> None: ...

    @abstractmethod
    def sync(self) -> None: ...

    @abstractmethod
    def bytes_held(self) -> int:
        """The size of the heap, with its idle memory."""

    def host_memory(self, nbytes: int) -> Host:
        block = np.zeros(nbytes + self.alignment, np.uint8)
        return block[-block.ctypes.data % self.alignment :][:nbytes]

    def require(self, formula: Formula) -> None:
        for name in formula.types & self.lacks:
            raise Unsupported(f"{self.name} has no {name}: convert the data, or use the cpu back end")

    def empty(self, kind: Type, *shape: int) -> Chain:
        chain = Chain(self, shape, STORED[kind.name], ())
        self.require(chain.formula)
        chain.inputs = [self.allocate(chain.nbytes)]
        return chain

    def zeros(self, kind: Type, *shape: int) -> Chain:
        chain = self.empty(kind, *shape)
        self.clear(chain.memory)
        return chain

    def write(self, chain: Chain, data: Host) -> None:
        self.counts.uploads += 1
        self.copy_in(chain.memory, raw(data))

    def read(self, chain: Chain, data: Host, offset: int = 0) -> Host:
        self.copy_out(chain.memory, raw(data), offset)
        self.counts.downloads += 1
        self.counts.downloaded_bytes += data.nbytes
        return data

    def upload(self, data: Host, kind: Type, shape: Shape) -> Chain:
        chain = self.empty(kind, *shape)
        self.write(chain, data)
        return chain

    def send(self, data: Host) -> Any:
        """Memory with the bytes of a host array."""
        return self.upload(data, u8, (data.nbytes,)).memory

    def fetch(self, memory: Any) -> Host:
        return self.download(Chain(self, (memory.nbytes,), STORED[u8.name], [memory]))

    def exported(self, chain: Chain) -> Any:
        """An array of another library, which shares the chain's memory and speaks DLPack."""
        raise BufferError(f"DLPack cannot share {self.name} memory: ask for a copy on the CPU")

    def export_capsule(self, array: Any, **options: Any) -> Any:
        """The DLPack capsule of an array from `exported`, ordered after the work that is queued here."""
        return array.__dlpack__(**options)

    def import_array(self, tensor: Any) -> Any:
        """An array like those of `exported`, but with any strides, that shares a DLPack tensor's memory."""
        raise BufferError(f"DLPack cannot share {self.name} memory")

    def can_address(self, array: Any) -> bool:
        """Whether kernels can use the memory of an imported array in place."""
        raise NotImplementedError

    def pack_array(self, array: Any) -> Chain:
        """An imported array's elements: its own memory if `can_address(array)`, and otherwise a copy."""
        raise NotImplementedError

    def unpack_array(self, chain: Chain, array: Any) -> None:
        """Copy a chain from `pack_array(array)` back into `array`."""
        raise NotImplementedError

    def download(self, chain: Chain) -> Host:
        """The elements, for the caller to keep only if nothing else refers to the chain's memory."""
        return self.read(chain, chain.blank())

    def item(self, chain: Chain, index: int = 0) -> Any:
        return self.read(chain, np.empty(1, TO_NUMPY[chain.type.name]), byte_count(chain.type, index)).item()

    def failed(self, flag: Chain) -> bool:
        found = np.empty(1, np.int32)
        self.copy_out(flag.memory, raw(found), 0)
        self.counts.checks += 1
        return bool(found[0])

    def attempt(self, chain: Chain) -> Chain | None:
        """Store a chain that may be fallible. None if it failed for any element."""
        if not chain.formula.fallible:
            return self.map(chain)
        flag = self.zeros(i32, 1)
        out = self.map(chain.flagged(flag))
        return None if self.failed(flag) else out

    @abstractmethod
    def map(self, chain: Chain) -> Chain: ...

    @abstractmethod
    def fold(self, chain: Chain, op: str, outer: int, length: int, inner: int) -> Chain:
        """Fold the middle axis of the shape given."""

    def total(self, chain: Chain, op: str) -> Any:
        return self.item(self.fold(chain, op, 1, chain.size, 1))

    def locate(self, chain: Chain, op: str) -> int:
        """The first position of the "min" or "max", or of NaN."""
        position = _POSITION_32 if chain.size < 2**31 else _POSITION_64
        return int(self.total(combine(position, chain.type, chain, self.total(chain, op)), "min"))

    def ranked(self, chain: Chain, ranks: Sequence[int]) -> list[Any]:
        """The elements at these places in sorted order."""
        ordered = self.sort(chain.reshaped(chain.size))
        return [self.item(ordered, rank) for rank in ranks]

    def matvec(self, matrix: Chain, vector: Chain) -> Chain:
        products = combine(Expr.__mul__, vector.type, matrix, vector.as_columns())
        return self.fold(products, "sum", matrix.shape[0], vector.size, 1).reshaped(matrix.shape[0])

    @abstractmethod
    def quantised_matvec(self, matrix: Chain, vector: Chain) -> Chain: ...

    @abstractmethod
    def matmul(self, a: Chain, b: Chain) -> Chain: ...

    @abstractmethod
    def scan(self, chain: Chain, op: str, inclusive: bool) -> Chain: ...

    @abstractmethod
    def sort(self, chain: Chain) -> Chain:
        """Along the last axis, with NaN last."""

    @abstractmethod
    def softmax(self, chain: Chain) -> Chain: ...

    @abstractmethod
    def take(self, chain: Chain, indices: Chain, kind: Type) -> Chain | None:
        """None if an index is out of range."""

    @abstractmethod
    def histogram(self, chain: Chain, edges: Host) -> Chain: ...

    @abstractmethod
    def conv2d(self, image: Chain, kernel: Chain) -> Chain: ...

    @abstractmethod
    def blur(self, image: Chain, down: Host, across: Host) -> Chain:
        """Apply f32 weights along the first two axes of RGBA8, with clamped edges."""
