"""Values and calls that cross between Python and BQN."""

from collections.abc import Callable
from typing import Any

from cython import cast, ccall, cclass, cfunc, final

from rasher.api.buffers import from_buffer
from rasher.api.loans import Loans, recall_all
from rasher.kernels.kinds import C8
from rasher.runtime.c import NAN, Word, fabs, floor
from rasher.runtime.errors import BQNError, Stop
from rasher.runtime.safepoint import poll
from rasher.syntax.compiler import normalize_name
from rasher.system.evaluation import explain
from rasher.system.mapped_files import finish_mapped_reads
from rasher.values.array import Array, Character, fill_of, item, new_list, peek, put, settled, take, wrap
from rasher.values.bridge import Builtin, action_of, exhausted, make_string, text_of
from rasher.values.comparison import hash_into, matches
from rasher.values.elements import finished
from rasher.values.function import Value, call
from rasher.values.namespace import make_namespace
from rasher.values.storage import BOXED
from rasher.values.words import NOTHING, is_character, is_number, to_code, to_float
from rasher.vm.isolation import invalidate_isolation

_NAME_CHARACTERS = frozenset("0123456789abcdefghijklmnopqrstuvwxyzàáâãäåæçèéêëìíîïðñòóôõöøùúûüýþ")
_EXACT: object = 2**53
_LEAST: object = -(2**53)

# The public class for each `•Type` but numbers, which `rasher.api.objects` defines.
_classes: dict[int, Any] = {}
# NumPy's array type, once one has been seen.
_ndarray: object = None


@cclass
class Handle:
    """A BQN value, as Python holds it."""

    value: object

    def __init__(self) -> None:
        raise TypeError(f"rasher.{type(self).__name__} objects are made by evaluating BQN")

    def __eq__(self, other: object) -> bool:
        return (
            matches(peek(self.value), peek(cast(Handle, other).value))
            if isinstance(other, Handle)
            else NotImplemented
        )

    def __hash__(self) -> int:
        return hash(hash_into(0, peek(self.value)))

    def __reduce__(self) -> Any:
        from rasher.api.pickling import reduced

        return reduced(self.value)

    def __deepcopy__(self, memo: object) -> Any:
        from rasher.api.pickling import duplicate

        return duplicate(self)


@cclass
class Caller(Handle):
    def __call__(self, *arguments: object) -> Any:
        count: int = len(arguments)
        if count != 1 and count != 2:
            raise TypeError(f"a BQN function takes (x) or (w, x), not {count} arguments")
        loans: Loans = Loans.__new__(Loans)
        try:
            result = _call_with(self.value, arguments, loans)
        except Stop as stop:
            explain(stop)
            raise
        except (MemoryError, RecursionError) as failure:
            raise exhausted(failure) from None
        finally:
            loans.end()
        return to_python(result)


@cfunc
def _call_with(f: object, arguments: tuple[object, ...], loans: Loans) -> object:
    left = to_bqn(arguments[0], loans) if len(arguments) == 2 else None
    right = to_bqn(arguments[len(arguments) - 1], loans)
    w: Word = NOTHING if left is None else wrap(left)
    x = wrap(right)
    # The function gets the only references, so that it may reuse a converted array.
    left = right = None
    invalidate_isolation()
    return take(call(peek(f), w, x))


@final
@cclass
class Callback:
    """The action of a BQN function that calls a Python one."""

    function: Any

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def __call__(self, w: object, x: object) -> object:
        poll()
        recall_all()
        finish_mapped_reads()
        try:
            result = self.function(to_python(x)) if w is None else self.function(to_python(w), to_python(x))
            return Character(0) if result is None else to_bqn(result, None)
        except (BQNError, MemoryError, RecursionError):
            raise
        except Exception as failure:
            raise BQNError(f"{type(failure).__name__}: {failure}") from failure
        finally:
            invalidate_isolation()


@ccall
def python_function(value: object) -> object:
    """The callable that a BQN function stands for, or None."""
    action = action_of(value)
    return cast(Callback, action).function if type(action) is Callback else None


def set_classes(classes: dict[int, Any]) -> None:
    _classes.update(classes)


def value_in(handle: Handle) -> Any:
    return handle.value


@cfunc
def _handle(role: int, value: object) -> object:
    kind = _classes[role]
    handle: Handle = kind.__new__(kind)
    handle.value = value
    return handle


@ccall
def to_python(value: object) -> Any:
    word = peek(value)
    if is_number(word):
        number = to_float(word)
        if number == floor(number) and fabs(number) <= 2.0**53:
            return cast(int, number)
        return value
    if is_character(word):
        return _classes[2](chr(to_code(word)))
    if type(value) is not Array:
        function = python_function(value)
        return _handle(cast(Value, value).role, value) if function is None else function
    x = cast(Array, value)
    if x.rank == 1 and (is_character(fill_of(x)) if x.size == 0 else x.kind >= C8):
        if (text := text_of(x)) is not None:
            return text
    return _handle(0, value)


def python_items(x: Array) -> list[Any]:
    return [to_python(item(x, index)) for index in range(x.size)]


@ccall
def to_bqn(value: Any, loans: Loans | None) -> object:
    """An array may borrow the value's memory until `loans` ends."""
    global _ndarray
    if type(value) is float:
        return value if cast(float, value) == cast(float, value) else NAN
    if isinstance(value, int):
        if not _LEAST <= value <= _EXACT:  # type: ignore[operator]
            raise ValueError("an integer past 2**53 is too large for BQN to hold exactly")
        return float(value)
    if type(value) is _ndarray and (array := _from_ndarray(value, loans)) is not None:
        return array
    if isinstance(value, Handle):
        return cast(Handle, value).value
    if isinstance(value, str):
        return Character(ord(value)) if type(value) is _classes[2] else make_string(str.__str__(value))
    poll()
    if isinstance(value, (list, tuple, range)):
        items = tuple(value)
        result = new_list(BOXED, len(items))
        for index in range(result.size):
            put(result, index, settled(wrap(to_bqn(items[index], loans))))
        return finished(result)
    if isinstance(value, dict):
        return make_namespace(named_values(value, loans))
    if callable(value):
        return Builtin(f"(Python {getattr(value, '__name__', 'function')})", Callback(value))
    from rasher.api import foreign

    _ndarray = foreign.ndarray
    resident = foreign.resident(value)
    return to_bqn(foreign.simplified(value), loans) if resident is None else resident


@cfunc
def _from_ndarray(value: Any, loans: Loans | None) -> Array | None:
    try:
        view = memoryview(value)
    except ValueError:
        return None
    return from_buffer(view, loans)


def named_values(values: dict[Any, object], loans: Loans | None) -> dict[str, object]:
    """By normalised name."""
    result: dict[str, object] = {}
    for name, value in values.items():
        if not is_name(name):
            raise ValueError(f"{name!r} is not a name in BQN")
        if normalize_name(name) in result:
            raise ValueError(f"{name!r} is given twice: BQN ignores case and underscores in names")
        result[normalize_name(name)] = to_bqn(value, loans)
    return result


def is_name(name: object) -> bool:
    key = normalize_name(name) if isinstance(name, str) else ""
    return key[:1].isalpha() and _NAME_CHARACTERS.issuperset(key)
