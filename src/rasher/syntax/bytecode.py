"""The object code that the compiler writes: that of implementation/vm.md in mlochbaum/BQN."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Final

# Each opcode, with its arguments and its effect on the stack, whose top is on the right.
PUSH: Final[int] = 0x00  # constant    → value
DFND: Final[int] = 0x01  # block       → value
POPS: Final[int] = 0x06  #             x →
RETN: Final[int] = 0x07  #             x →, and returns x
RETD: Final[int] = 0x08  #             x? →, and returns the namespace
LSTO: Final[int] = 0x0B  # count       elements → list
LSTM: Final[int] = 0x0C  # count       targets → target
ARMO: Final[int] = 0x0D  # count       cells → array
ARMM: Final[int] = 0x0E  # count       targets → target
FN1C: Final[int] = 0x10  #             x F → F x
FN2C: Final[int] = 0x11  #             x F w → w F x
FN1O: Final[int] = 0x12  #             as FN1C, but x may be Nothing
FN2O: Final[int] = 0x13  #             as FN2C, but w and x may be Nothing
TR2D: Final[int] = 0x14  #             H G → (G H)
TR3D: Final[int] = 0x15  #             H G F → (F G H)
CHKV: Final[int] = 0x16  #             x → x, which must not be Nothing
TR3O: Final[int] = 0x17  #             as TR3D, but F may be Nothing
MD1C: Final[int] = 0x1A  #             _m F → F _m
MD2C: Final[int] = 0x1B  #             G _m_ F → F _m_ G
VARO: Final[int] = 0x20  # depth slot  → value
VARM: Final[int] = 0x21  # depth slot  → target
VARU: Final[int] = 0x22  # depth slot  as VARO, at the variable's last use
PRED: Final[int] = 0x2A  #             condition →, and tries the next body on 0
VFYM: Final[int] = 0x2B  #             constant → target that only it matches
NOTM: Final[int] = 0x2C  #             → target that ignores its value
SETH: Final[int] = 0x2F  #             x target →, and tries the next body on a mismatch
SETN: Final[int] = 0x30  #             x target → target←x
SETU: Final[int] = 0x31  #             x target → target↩x
SETM: Final[int] = 0x32  #             x F target → target F↩x
SETC: Final[int] = 0x33  #             F target → target F↩
FLDO: Final[int] = 0x40  # name        namespace → field
ALIM: Final[int] = 0x42  # name        target → target that takes the named field

FUNCTIONS = "+-×÷⋆√⌊⌈|¬∧∨<>≠=≤≥≡≢⊣⊢⥊∾≍⋈↑↓↕«»⌽⍉/⍋⍒⊏⊑⊐⊒∊⍷⊔!"
MODIFIERS1 = "˙˜˘¨⌜⁼´˝`"
MODIFIERS2 = "∘○⊸⟜⌾⊘◶⎉⚇⍟⎊"


class SourceError(Exception):
    """A program that does not compile. `start` and `end` count code points, and `end` is exclusive."""

    def __init__(self, message: str, start: int, end: int) -> None:
        super().__init__(message, start, end)
        self.message = message
        self.start = start
        self.end = end

    def __str__(self) -> str:
        return self.message


class Program:
    """Compiled code. Block 0 is the program itself.

    A constant is a float, a str, ("character", code point), ("primitive", glyph) or ("system", name).
    A block is (type, immediate, one body's index or a list of bodies for each case).
    A body is (start in `code`, slot count with special names, indices in `names`, export mask).
    `starts` and `ends` give the source span of each entry of `code`.
    """

    __slots__ = ("blocks", "bodies", "code", "constants", "ends", "names", "starts")

    def __init__(
        self,
        code: list[int],
        constants: list[object],
        blocks: list[tuple[int, int, int | list[list[int]]]],
        bodies: list[tuple[int, int, list[int], list[int]]],
        starts: list[int],
        ends: list[int],
        names: list[str],
    ) -> None:
        self.code = code
        self.constants = constants
        self.blocks = blocks
        self.bodies = bodies
        self.starts = starts
        self.ends = ends
        self.names = names
