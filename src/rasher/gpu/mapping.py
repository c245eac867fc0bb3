"""Turns a Python function into a kernel, by calling a copy of it on `symbolic` numbers down every branch.

The copy sees only numbers and known pure functions, so calling it has no effects. It needs no source text.
"""

import dis
import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from rasher.gpu import direct
from rasher.gpu.chain import Chain, fuse
from rasher.gpu.cpu.device import CPU, on_cpu
from rasher.gpu.dtypes import TO_NUMPY, TYPES, computed, real
from rasher.gpu.formula import Formula, formula_of
from rasher.gpu.placement import delivered, operands, run
from rasher.gpu.symbolic import FUNCTIONS, Fork, Number, Trace
from rasher.kernels.expression import Expr, argument, i32, i64, select

# Bounds on the work of translating and compiling.
_MOST_PATHS, _MOST_TESTS, _MOST_STEPS, _MOST_DEPTH, _MOST_NUMBERS = 512, 40, 2000, 6, 128
# Instructions that have an effect, or that could tell a stand-in from a number.
_REFUSED = (
    "STORE_GLOBAL",
    "STORE_DEREF",
    "STORE_ATTR",
    "DELETE_",
    "IS_OP",
    "MAKE_FUNCTION",
    "MATCH_",
    "IMPORT_",
)

# By the identity of code that uses no captured numbers: itself, the globals that it uses, and its formula.
# Outlining and hashing it would take as long as a small map.
_closed: dict[tuple[int, str], tuple[CodeType, list[tuple[str, Any]], Formula]] = {}
_MOST_CLOSED = 1024


class _Untranslatable(Exception):
    pass


@lru_cache(1024)
def _global_names(code: CodeType) -> tuple[str, ...] | None:
    instructions = list(dis.get_instructions(code))
    if (
        code.co_exceptiontable
        or code.co_kwonlyargcount
        or any(one.opname.startswith(_REFUSED) for one in instructions)
    ):
        return None
    return tuple({one.argval: None for one in instructions if one.opname == "LOAD_GLOBAL"})


def _outline(value: Any, numbers: list[float], depth: int = 0) -> Any:
    """What decides the kernel for a captured value. Its numbers are left for `numbers`, to pass at launch."""
    if (
        type(value) is FunctionType
        and depth < _MOST_DEPTH
        and (names := _global_names(value.__code__)) is not None
    ):
        outline, scope = [value.__code__], value.__globals__
        # mypy sees this attribute or not, depending on its cache.
        built_in = getattr(value, "__builtins__")  # noqa: B009
        try:
            for name in names:
                outline.append(_outline(scope[name] if name in scope else built_in[name], numbers, depth + 1))
            for cell in value.__closure__ or ():
                outline.append(_outline(cell.cell_contents, numbers, depth + 1))
        except (KeyError, ValueError):
            raise _Untranslatable from None
        for default in value.__defaults__ or ():
            outline.append(_outline(default, numbers, depth + 1))
        return tuple(outline)
    if isinstance(value, (BuiltinFunctionType, ModuleType, type)) and value in FUNCTIONS:
        return value
    if isinstance(value, float | np.floating):
        numbers.append(float(value))
        return "real"
    if isinstance(value, bool):
        return value
    if isinstance(value, int | np.integer) and abs(int(value)) < 2**63:
        numbers.append(int(value))
        return "i32" if abs(int(value)) < 2**31 else "i64"
    raise _Untranslatable


def _rebuilt(outline: Any, trace: Trace, slots: Iterator[int]) -> Any:
    if isinstance(outline, str):
        return Number(trace, argument(trace.real if outline == "real" else TYPES[outline], next(slots)))
    if not isinstance(outline, tuple):
        return outline if isinstance(outline, bool) else FUNCTIONS[outline]
    code, values = outline[0], iter([_rebuilt(one, trace, slots) for one in outline[1:]])
    scope = {name: next(values) for name in _global_names(code) or ()}
    cells = tuple(CellType(next(values)) for _ in code.co_freevars)
    return FunctionType(code, {**scope, "__builtins__": {}}, None, tuple(values), cells)


@lru_cache(1024)
def _translated(outline: Any, indexed: bool, kind: str, long: bool) -> Formula | None:
    element = TYPES[kind]
    trace, runs = Trace(real(element), element.floating), count()
    function = _rebuilt(outline, trace, count(1))
    arguments = [Number(trace, argument(element, 0)), Number(trace, Expr("index", i64 if long else i32))]

    def explored(answers: list[bool]) -> Expr:
        if next(runs) > 2 * _MOST_PATHS or len(answers) > _MOST_TESTS:
            raise _Untranslatable
        trace.answers = answers[::-1]
        try:
            return trace.expr(function(*arguments[: 1 + indexed]))
        except Fork as fork:
            return select(
                fork.condition, *trace.alike(explored([*answers, True]), explored([*answers, False]))
            )

    try:
        formula = formula_of(*trace.alike(explored([]), least_type=element if element.floating else i64))
    except Exception:
        # If the fault is the function's own, it shows again when that is called on real numbers.
        return None
    return formula if len(formula.steps) <= _MOST_STEPS else None


def _takes_index(fn: Callable[..., Any]) -> bool:
    if isinstance(fn, FunctionType) and not hasattr(fn, "__wrapped__"):
        return fn.__code__.co_argcount - len(fn.__defaults__ or ()) == 2
    try:
        inspect.signature(fn).bind(0)
    except ValueError:
        return False
    except TypeError:
        return True
    return False


def _interpreted(fn: Callable[..., Any], indexed: bool, a: Chain) -> Chain:
    values = CPU.download(a.moved(CPU).to(computed(a.type))).ravel().tolist()
    results = list(map(fn, values, range(a.size)) if indexed else map(fn, values))
    for result in results:
        if not isinstance(result, int | float) and not hasattr(result, "__float__"):
            raise TypeError(f"the function must give real numbers, not {type(result).__name__}")
    whole = not a.type.floating and all(isinstance(result, int | np.integer | np.bool_) for result in results)
    with np.errstate(over="ignore"):
        return on_cpu(np.array(results, TO_NUMPY[(i64 if whole else real(a.type)).name]).reshape(a.shape))


def simd_map(fn: Callable[..., Any], a: Any) -> Any:
    """Apply a function of `x`, or of `x` and its position in the flattened array, to every element."""
    if type(fn) is FunctionType and (kind := direct.suited(a)) and fn.__defaults__ is None:
        if (known := _closed.get((id(fn.__code__), kind))) and not fn.__dict__:
            for name, value in known[1]:
                if fn.__globals__.get(name) is not value:
                    break
            else:
                return direct.mapped(known[2], kind, a, [])
    if not callable(fn):
        raise TypeError(f"simd_map takes a function first, not {type(fn).__name__}")
    indexed = _takes_index(fn)
    numbers: list[float] = []
    try:
        outline = _outline(fn, numbers)
    except _Untranslatable:
        outline = None
    if len(numbers) > _MOST_NUMBERS:
        outline = None
    if outline and (kind := direct.suited(a)) and (formula := _translated(outline, indexed, kind, False)):
        if type(fn) is FunctionType and not (fn.__closure__ or fn.__defaults__ or fn.__dict__):
            used = list(zip(_global_names(fn.__code__) or (), outline[1:], strict=True))
            if len(_closed) < _MOST_CLOSED and all(fn.__globals__.get(name) is value for name, value in used):
                _closed[id(fn.__code__), kind] = fn.__code__, used, formula
        return direct.mapped(formula, kind, a, numbers)
    home, chains = operands(a)
    formula = outline and _translated(
        outline, indexed, computed(chains[0].type).name, chains[0].size >= 2**31
    )
    if formula is None:
        return delivered(home, _interpreted(fn, indexed, chains[0]))
    return run(
        "simd_map", home, lambda x: x.device.map(fuse(formula, (x, *numbers), x.device, x.shape)), chains
    )
