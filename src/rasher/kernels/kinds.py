"""The numbers by which generated kernels and their callers name element types and loop shapes."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Final

# Each numeric kind holds all values of those before it, and so does each character kind.
BIT: Final[int] = 0
I8: Final[int] = 1
I16: Final[int] = 2
I32: Final[int] = 3
F64: Final[int] = 4
C8: Final[int] = 5
C16: Final[int] = 6
C32: Final[int] = 7
FLAT_KINDS: Final[int] = 8

# The forms in which an operation is generated. A monadic one has only ARRAYS and ATOMS.
ARRAYS: Final[int] = 0
ATOM_LEFT: Final[int] = 1
ATOM_RIGHT: Final[int] = 2
FOLD: Final[int] = 3
SCAN: Final[int] = 4
ATOMS: Final[int] = 5
FORMS: Final[int] = 6

# The keys in a bucket of a hash table, and the most that its kernels take in one call.
BUCKET: Final[int] = 8
HASHED_BLOCK: Final[int] = 1024
# The words that `•Hash` takes at each step: enough that no multiplication waits for the last.
HASH_LANES: Final[int] = 32

# The most lines that every instruction set interleaves or separates in registers.
ZIPPED: Final[int] = 8
# The rows in a tile of a matrix product.
TILE_ROWS: Final[int] = 6

# What compiled code gives for a call that raised, and a pure function when it is told to stop.
FAILED: Final[int] = -1
STOPPED: Final[int] = -2
