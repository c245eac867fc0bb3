"""The questions about values that programs ask in their inner loops."""

from cython import NULL, cast, cclass, cfunc, final

from rasher.runtime.c import Word
from rasher.runtime.errors import Refusal
from rasher.syntax.bytecode import FUNCTIONS, MODIFIERS1, MODIFIERS2
from rasher.syntax.tokens import name_key
from rasher.values.array import new_list, peek, put, unwrap, wrap
from rasher.values.bridge import make_list, make_string, text_of
from rasher.values.comparison import EARLIER, compare
from rasher.values.elements import finished
from rasher.values.function import (
    FUNCTION,
    MODIFIER2,
    Primitive,
    call_primitive,
    glyph_of,
    is_derived,
    is_train,
    named,
    parts_of,
    role_of,
)
from rasher.values.namespace import LAYOUT, Layout, field_part, is_namespace, make_namespace
from rasher.values.storage import BOXED
from rasher.values.transactions import read_variable
from rasher.values.words import (
    NOTHING,
    UNSET,
    at,
    character,
    drop,
    is_character,
    is_number,
    keep,
    lend,
    number,
)


@final
@cclass
class _Type(Primitive):
    @cfunc
    def apply(self, w: Word, x: Word) -> Word:
        if w != NOTHING:
            return call_primitive(self, w, x)
        code: int = 1 if is_number(x) else 2 if is_character(x) else role_of(x)
        drop(x)
        return number(code)


@cfunc
def _decompose(x: object) -> object:
    word = peek(x)
    if not (is_derived(word) or is_train(word)):
        result = new_list(BOXED, 2)
        put(result, 0, number(0 if glyph_of(word) else 1 if FUNCTION <= role_of(word) <= MODIFIER2 else -1))
        put(result, 1, keep(word))
        return finished(result)
    parts = parts_of(word)
    first: int = parts[0] == NOTHING
    count: int = 3 - first - (parts[2] == UNSET)
    result = new_list(BOXED, 1 + count)
    put(result, 0, number(count + 2 * is_derived(word)))
    for index in range(count):
        put(result, 1 + index, wrap(unwrap(parts[first + index])))
    return result


@cfunc
def _glyph(x: object) -> object:
    if glyph_of(peek(x)) == 0:
        raise Refusal("𝕩 must be a primitive")
    return unwrap(character(glyph_of(peek(x))))


_GLYPHS: str = FUNCTIONS + MODIFIERS1 + MODIFIERS2


@cfunc
def _primitive_index(x: object) -> object:
    return _GLYPHS.index(chr(glyph_of(peek(x)))) if glyph_of(peek(x)) else len(_GLYPHS)


@cfunc
def _compare(w: object, x: object) -> object:
    order = compare(peek(w), peek(x))
    return -1 if order == EARLIER else order


@cfunc
def _part_named(w: object, x: object) -> int:
    name = text_of(x)
    if name is None:
        raise Refusal("𝕩 must be a string")
    if not is_namespace(peek(w)):
        raise Refusal("𝕨 must be a namespace")
    return field_part(lend(w), name) or field_part(lend(w), name_key(name))


@cfunc
def _has(w: object, x: object) -> object:
    return _part_named(w, x) != 0


@cfunc
def _field(scope: object, part: int, name: object) -> object:
    if read_variable(parts_of(lend(scope)) + part) == UNSET:
        raise Refusal(f'the field "{text_of(name)}" is not yet defined')
    return unwrap(parts_of(lend(scope))[part])


@cfunc
def _get(w: object, x: object) -> object:
    part = _part_named(w, x)
    if part == 0:
        raise Refusal(f'there is no field named "{text_of(x)}"')
    return _field(w, part, x)


@cfunc
def _fields(x: object) -> dict[str, int]:
    if not is_namespace(peek(x)):
        raise Refusal("𝕩 must be a namespace")
    return cast(Layout, at(parts_of(lend(x))[LAYOUT])).fields


@cfunc
def _keys(x: object) -> object:
    return make_list([make_string(name) for name in _fields(x)])


@cfunc
def _values(x: object) -> object:
    return make_list([_field(x, part, make_string(name)) for name, part in _fields(x).items()])


TYPE = named("•Type", _Type(), NULL, NULL)
DECOMPOSE = named("•Decompose", Primitive(), _decompose, NULL)
GLYPH = named("•Glyph", Primitive(), _glyph, NULL)
PRIM_IND = named("•PrimInd", Primitive(), _primitive_index, NULL)
CMP = named("•Cmp", Primitive(), NULL, _compare)
NS = make_namespace(
    {
        "get": named("•ns.Get", Primitive(), NULL, _get),
        "has": named("•ns.Has", Primitive(), NULL, _has),
        "keys": named("•ns.Keys", Primitive(), _keys, NULL),
        "values": named("•ns.Values", Primitive(), _values, NULL),
    }
)
