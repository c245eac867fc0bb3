"""Values as source text: `•Repr`."""

from cython import NULL, address, cast, ccall, cclass, cfunc, final

from rasher.kernels.kinds import F64
from rasher.runtime.errors import Refusal
from rasher.runtime.memory import heap, out_of_memory
from rasher.runtime.safepoint import poll
from rasher.values.array import Array, Character, element, item, peek
from rasher.values.bridge import make_string, text_of
from rasher.values.elements import reshaped
from rasher.values.function import Primitive, Value, glyph_of, is_derived, is_train, named
from rasher.values.numbers import format_number, joined_numbers, number_string
from rasher.values.words import is_object


@ccall
def literal(atom: object) -> str:
    if type(atom) is float:
        return format_number(cast(float, atom))
    return f"'{chr(cast(Character, atom).point)}'" if cast(Character, atom).point else "@"


@ccall
def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


@final
@cclass
class _Text:
    """Pieces that are joined once, so that the time does not grow with the square of the depth."""

    pieces: list[str]
    size: int

    @cfunc
    def add(self, piece: str) -> int:
        self.pieces.append(piece)
        self.size += len(piece) + 8
        if self.size > heap.limit:
            raise out_of_memory()
        return 0


@cfunc
def _write_elements(text: _Text, x: Array) -> int:
    if x.size > 1 and x.kind <= F64:
        return text.add(cast(str, text_of(joined_numbers(x, "", "‿", ""))))
    if string := text_of(x if x.rank == 1 else reshaped(x, 1, address(x.size))):
        return text.add(quoted(string))
    is_strand: bool = x.size > 1
    for index in range(x.size):
        is_strand = is_strand and not is_object(element(x, index))
    text.add("" if is_strand else "⟨")
    for index in range(x.size):
        if index:
            text.add("‿" if is_strand else ",")
        _write(text, item(x, index))
    return text.add("" if is_strand else "⟩")


@cfunc
def _write(text: _Text, value: object) -> int:
    word = peek(value)
    poll()
    if not is_object(word):
        return text.add(literal(value))
    if type(value) is Array:
        x = cast(Array, value)
        if x.rank == 1:
            return _write_elements(text, x)
        if x.rank == 0:
            text.add("(<")
            _write(text, item(x, 0))
        else:
            text.add(f"({'‿'.join([format_number(x.shape[axis]) for axis in range(x.rank)])}⥊")
            _write_elements(text, x)
        return text.add(")")
    if is_derived(word) or is_train(word):
        from rasher.system.display import compound_text

        return text.add(compound_text(cast(Value, value), represent))
    if not glyph_of(word):
        raise Refusal("blocks, system functions and namespaces have no representation")
    return text.add(chr(glyph_of(word)))


@ccall
def represent(value: object) -> str:
    text: _Text = _Text.__new__(_Text)
    text.pieces = []
    _write(text, value)
    return "".join(text.pieces)


@cfunc
def is_numeric_list(x: object) -> bool:
    """Of two or more numbers, stored flat."""
    return (
        type(x) is Array
        and cast(Array, x).rank == 1
        and cast(Array, x).kind <= F64
        and cast(Array, x).size > 1
    )


@cfunc
def _source_text(x: object) -> object:
    if type(x) is float:
        return number_string(cast(float, x))
    if is_numeric_list(x):
        return joined_numbers(cast(Array, x), "", "‿", "")
    return make_string(represent(x))


REPR = named("•Repr", Primitive(), _source_text, NULL)
