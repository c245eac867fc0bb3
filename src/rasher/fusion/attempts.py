"""Chooses among an operation's built kernels. `rasher.kernels.operations` explains the attempts."""

from typing import Annotated, Final

from cython import NULL, cast, cclass, cfunc, final, inline, nogil, pointer

from rasher.kernels.kinds import ATOM_LEFT, ATOMS, BIT, C8, F64, FLAT_KINDS, FORMS, I8, I32
from rasher.runtime.c import Bytes, Entry, OnFloats, Ref, Word, Words
from rasher.runtime.table import family
from rasher.values.storage import integer_kind, put_word
from rasher.values.words import ONE, ZERO, to_float

# The operations that `on_floats` computes without a call, in the order of their codes.
_INLINED = ["add", "subtract", "multiply", "less", "greater", "less_or_equal", "greater_or_equal"]
_INLINED += ["equals", "not_equals"]
CALLED: Final[int] = 9


@cfunc
@inline
@nogil
def on_floats(code: int, op: OnFloats, w: float, x: float) -> float:
    """An operation, given by its `code` and its `on_floats`."""
    if code <= 2:
        return w + x if code == 0 else w - x if code == 1 else w * x
    if code == CALLED:
        return op(w, x)
    holds: bool
    if code <= 4:
        holds = w < x if code == 3 else w > x
    elif code <= 6:
        holds = w <= x if code == 5 else w >= x
    else:
        holds = (w == x) == (code == 7)
    return to_float(cast(Word, ZERO) + (cast(Word, ONE - ZERO) & -cast(Word, holds)))


_CHANGES_FROM = {"absolute": I8, "sign": I8, "square_root": I8, "floor": F64, "ceiling": F64, "conjugate": C8}


@final
@cclass
class Operation:
    name: str
    # By form and kind: the first attempt on that kind, or on the next wider one that has any.
    first: Annotated[pointer[Ref[Entry]], FORMS * FLAT_KINDS]
    on_floats: OnFloats
    code: int
    # If it gives a bit for bits: that for 𝕨 and 𝕩 is bit 2𝕨+𝕩 of this. Otherwise zero.
    truths: int
    rounds: bool
    # With one argument, it gives back unchanged the elements of every kind below this.
    changes_from: int
    compares: bool

    def __init__(self, name: str) -> None:
        self.name = name
        self.code = _INLINED.index(name) if name in _INLINED else CALLED
        self.rounds = name in ("floor", "ceiling")
        entries = family(name)
        count: int = 0
        while entries[count].form != FORMS:
            count += 1
        for index in range(count - 1, -1, -1):
            self.first[entries[index].form * FLAT_KINDS + entries[index].input] = cast(
                Ref[Entry], entries + index
            )
        for form in range(FORMS):
            for slot in range(form * FLAT_KINDS + I32, form * FLAT_KINDS - 1, -1):
                if self.first[slot] == NULL:
                    self.first[slot] = self.first[slot + 1]
        self.compares = self.first[F64 + 1] != NULL
        if self.first[ATOMS * FLAT_KINDS] != NULL:
            self.on_floats = cast(OnFloats, self.first[ATOMS * FLAT_KINDS].run)
            if self.first[BIT].input == BIT:
                for index in range(4):
                    self.truths |= cast(int, self.on_floats(index >> 1, index & 1)) << index
        self.changes_from = _CHANGES_FROM.get(name, BIT)


_operations: dict[str, Operation] = {}


@cfunc
def operation(name: str) -> Operation:
    if name not in _operations:
        _operations[name] = Operation(name)
    return _operations[name]


ADD: Operation = operation("add")
MULTIPLY: Operation = operation("multiply")
MINIMUM: Operation = operation("minimum")
MAXIMUM: Operation = operation("maximum")
MODULUS: Operation = operation("modulus")
_LOW_BITS: Operation = operation("low_bits")


@cfunc
@inline
@nogil
def following(entry: Ref[Entry]) -> Ref[Entry]:
    return cast(Ref[Entry], cast(pointer[Entry], entry) + 1)


@cfunc
@nogil
def first_modulus(form: int, kind: int, w: Word) -> Ref[Entry]:
    """A constant modulus bounds the result, so the attempts start at the kind that holds it."""
    entry = MODULUS.first[form * FLAT_KINDS + kind]
    wanted: int = min(entry.input, I32)
    if form == ATOM_LEFT and 1 <= to_float(w) <= 2.0**31 and to_float(w) == cast(int, to_float(w)):
        modulus = cast(int, to_float(w))
        wanted = integer_kind(0, modulus - 1)
        if modulus & (modulus - 1) == 0 and kind <= I32:
            entry = _LOW_BITS.first[form * FLAT_KINDS + kind]
    while entry.result < wanted:
        entry = following(entry)
    return entry


@cfunc
@inline
@nogil
def first_attempt(op: Operation, form: int, kind: int, w: Word) -> Ref[Entry]:
    """`kind` holds both arguments."""
    return first_modulus(form, kind, w) if op is MODULUS else op.first[form * FLAT_KINDS + kind]


@cfunc
@nogil
def next_attempt(op: Operation, entry: Ref[Entry]) -> Ref[Entry]:
    after = following(entry)
    if after.form == entry.form and after.input == entry.input:
        return after
    after = op.first[entry.form * FLAT_KINDS + F64]
    while after.result < entry.result:
        after = following(after)
    return after


@cfunc
@inline
@nogil
def put_atom(place: Words, kind: int, atom: Word) -> None:
    """Write an atom as a kernel reads it. Bitwise kernels take a bit as a whole byte."""
    if kind == BIT:
        place[0] = 255 if to_float(atom) != 0 else 0
    else:
        put_word(cast(Bytes, place), kind, 0, atom)
