"""`•bit`: operations on arrays taken as streams of bits.

units of up to 32 bits      the built kernels, on all threads
logic, with no extension    the same on bytes, whatever the unit
wider units                 word by word
"""

from typing import Annotated, Final

from cython import address, cast, cclass, cfunc, final, inline, nogil

from rasher.fusion.attempts import Operation, operation
from rasher.kernels.kinds import ARRAYS, ATOM_LEFT, ATOM_RIGHT, BIT, FLAT_KINDS
from rasher.primitives.arguments import integer, with_axis
from rasher.runtime.c import BLANK, Bytes, Ints, Word, Words, trailing_zeros, u64
from rasher.runtime.errors import Refusal
from rasher.runtime.split import run_kernel
from rasher.system.packing import (
    ANY,
    CHARACTER,
    FLOATING,
    SIGNED,
    UNSIGNED,
    decoded,
    kind_for,
    packed,
    relabelled,
)
from rasher.values.array import Array, element, is_array, new_list, peek, same_lengths, take, unwrap, wrap
from rasher.values.elements import enclosed, to_array
from rasher.values.function import INVERSE, MODIFIER1, Primitive, Value, refused, take_left
from rasher.values.namespace import make_namespace
from rasher.values.storage import element_bits
from rasher.values.words import NOTHING, UNSET, at, is_character, to_code

_NAMES = ["and", "or", "xor", "add", "sub", "mul"]
_AND: Final[int] = 0
_OR: Final[int] = 1
_XOR: Final[int] = 2
_ADD: Final[int] = 3
_SUBTRACT: Final[int] = 4


@cfunc
def _width(word: Word) -> int:
    width = integer(word, "a width")
    if width not in (1, 8, 16, 32, 64):
        raise Refusal("an element's width must be 1, 8, 16, 32 or 64")
    return width


@cfunc
@inline
def _usual_quality(width: int) -> int:
    return UNSIGNED if width == 1 else FLOATING if width == 64 else SIGNED


@cfunc
def _format(word: Word, quality: Ints) -> int:
    """Read a width, or a width and a quality. The quality is left alone if it is not given."""
    if not is_array(word):
        return _width(word)
    pair = cast(Array, at(word))
    if pair.rank != 1 or pair.size != 2 or not is_character(element(pair, 1)):
        raise Refusal("each format must be a width, or a width and one of the characters uicf")
    width, letter = _width(element(pair, 0)), to_code(element(pair, 1))
    if letter != _usual_quality(width) and not (8 <= width <= 32 and letter in (UNSIGNED, CHARACTER)):
        raise Refusal(f"there is no format {chr(letter)}{width}")
    quality[0] = letter
    return width


@cfunc
def _result(block: Array, model: Array, cell_bits: int, width: int, quality: int) -> Array:
    if cell_bits & (width - 1):
        raise Refusal(f"rows of {cell_bits} bits do not divide into elements of {width}")
    last = cell_bits >> trailing_zeros(width)
    return decoded(relabelled(block, kind_for(width, quality), model.rank, model.shape, last), quality)


@cclass
class _BitModifier(Primitive):
    @cfunc
    def compute(self, f: Array, w: object, x: object) -> Array:
        raise NotImplementedError

    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        return Value.apply(self, w, x)

    @cfunc
    def operate(self, f: Word, g: Word, w: Word, x: Word) -> Word:
        left, right = take_left(w, x), take(x)
        try:
            return wrap(self.compute(to_array(unwrap(f)), left, right))
        except Refusal as refusal:
            raise refused(self.name, refusal.message, left, right) from None


@final
@cclass
class _Cast(_BitModifier):
    @cfunc
    def compute(self, f: Array, w: object, x: object) -> Array:
        if w is not None:
            raise Refusal("takes no left argument")
        return self.between(f, 0, x)

    @cfunc
    def between(self, f: Array, source: int, x: object) -> Array:
        if f.rank != 1 or f.size != 2:
            raise Refusal("𝕗 must be a list of two formats")
        given: int = ANY
        wanted: int = ANY
        width = _format(element(f, source), address(given))
        new_width = _format(element(f, 1 - source), address(wanted))
        block = packed(with_axis(x, "𝕩"), width, given)
        cell_bits = block.shape[block.rank - 1] * width
        return _result(block, block, cell_bits, new_width, wanted or _usual_quality(new_width))

    @cfunc
    def undo(self, way: int, f: Word, g: Word, w: Word, x: Word) -> Word:
        if way != INVERSE or w != NOTHING:
            return UNSET
        try:
            return wrap(self.between(to_array(unwrap(f)), 1, unwrap(x)))
        except Refusal as refusal:
            raise refused(self.name + "⁼", refusal.message, None, unwrap(x)) from None


@cfunc
@nogil
def _on_words(way: int, out: Words, w: Words, w_mask: int, x: Words, x_mask: int, count: int) -> None:
    """A mask is ¯1, or one less than the length of an argument that is repeated."""
    for index in range(count):
        a, b = w[index & w_mask], x[index & x_mask]
        if way >= _ADD:
            out[index] = a + b if way == _ADD else a - b if way == _SUBTRACT else a * b
        else:
            out[index] = a & b if way == _AND else a | b if way == _OR else a ^ b


@final
@cclass
class _Operation(_BitModifier):
    way: int
    op: Operation
    # A monadic operation is the dyadic one with this on the left.
    is_monadic: bool
    constant: int

    @cfunc
    def compute(self, f: Array, w: object, x: object) -> Array:
        if self.is_monadic != (w is None):
            raise Refusal("takes no left argument" if self.is_monadic else "needs a left argument")
        if f.rank > 1 or not 0 < f.size <= 4 - self.is_monadic:
            raise Refusal(f"𝕗 must be a list of 1 to {4 - self.is_monadic} widths")
        unit = integer(element(f, 0), "a width")
        if unit < 1 or unit & (unit - 1) or (self.way >= _ADD and not 8 <= unit <= 64):
            raise Refusal(
                f"the operation's width must be a power of two{' from 8 to 64' * (self.way >= _ADD)}"
            )
        widths: Annotated[Ints, 3] = BLANK
        for index in range(3):
            widths[index] = _width(element(f, min(index + 1, f.size - 1)))
        right = packed(with_axis(x, "𝕩") if w is None else _listed(x), widths[1], ANY)
        cell_bits = right.shape[right.rank - 1] * widths[1]
        model, form = right, ATOM_LEFT
        if w is not None:
            left = packed(_listed(w), widths[2], ANY)
            left_bits = left.shape[left.rank - 1] * widths[2]
            if left.rank == right.rank and left_bits == cell_bits and _same_frame(left, right):
                form = ARRAYS
            elif right.rank == 1 and cell_bits == unit:
                model, form, cell_bits = left, ATOM_RIGHT, left_bits
            elif left.rank != 1 or left_bits != unit:
                raise Refusal("the arguments must have the same shape in bits, unless one is a single unit")
        if cell_bits & (unit - 1):
            raise Refusal(f"rows of {cell_bits} bits do not divide into units of {unit}")
        block = new_list(BIT, model.size * element_bits(model.kind))
        if w is None:
            self.run(block, cast(Bytes, address(self.constant)), right.data, form, min(unit, 64))
        else:
            self.run(block, left.data, right.data, form, unit)
        return _result(block, model, cell_bits, widths[0], _usual_quality(widths[0]))

    @cfunc
    def run(self, block: Array, w: Bytes, x: Bytes, form: int, unit: int) -> int:
        pattern: u64 = 0
        if form != ARRAYS and unit < 8:
            pattern = (w if form == ATOM_LEFT else x)[0] & ((1 << unit) - 1)
            pattern *= 255 // ((1 << unit) - 1)
            repeated = cast(Bytes, address(pattern))
            w, x = (repeated if form == ATOM_LEFT else w), (repeated if form == ATOM_RIGHT else x)
        if unit < 8 or (self.way < _ADD and (form == ARRAYS or self.is_monadic)):
            unit = 8
        if unit >= 64:
            w_mask: int = unit // 64 - 1 if form == ATOM_LEFT else -1
            x_mask: int = unit // 64 - 1 if form == ATOM_RIGHT else -1
            out = cast(Words, block.data)
            _on_words(self.way, out, cast(Words, w), w_mask, cast(Words, x), x_mask, block.size >> 6)
        elif block.size:
            kernel = self.op.first[form * FLAT_KINDS + kind_for(unit, SIGNED)].run
            w_bits: int = unit * (form != ATOM_LEFT)
            x_bits: int = unit * (form != ATOM_RIGHT)
            count = (block.size + unit - 1) >> trailing_zeros(unit)
            run_kernel(kernel, block.data, unit, w, w_bits, x, x_bits, count, 0)
        return 0


@cfunc
def _listed(x: object) -> Array:
    """As in CBQN, an atom counts as a list of one."""
    return with_axis(x, "each argument") if type(x) is Array else enclosed(peek(x), 1)


@cfunc
@inline
def _same_frame(w: Array, x: Array) -> bool:
    return same_lengths(w.shape, x.shape, w.rank - 1)


@cfunc
def _modifier(name: str, modifier: _BitModifier) -> object:
    modifier.name, modifier.role = f"•bit._{name}", MODIFIER1
    return modifier


@cfunc
def _operation(name: str, way: int, constant: object) -> object:
    modifier = _Operation()
    modifier.way, modifier.op = way, operation(f"bit_{_NAMES[way]}")
    modifier.is_monadic, modifier.constant = constant is not None, cast(int, constant or 0)
    return _modifier(name, modifier)


BIT_OPERATIONS = make_namespace(
    {
        "cast": _modifier("cast", _Cast()),
        "not": _operation("not", _XOR, -1),
        "neg": _operation("neg", _SUBTRACT, 0),
        **{name: _operation(name, way, None) for way, name in enumerate(_NAMES)},
    }
)
