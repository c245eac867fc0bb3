"""A unit's entry, which checks all that the translation assumed of the values that it starts from.

`entry(table, arguments)` is given 𝕗, the modifier, 𝕘, 𝕨, 𝕩 and a count of parts. If a check fails it gives
0, and has changed nothing. Otherwise it consumes 𝕨 and 𝕩, and gives the result or FAILED.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from rasher.jit.translate import iteration
from rasher.jit.translate.bodies import COMMON_PARAMETERS, Translator
from rasher.jit.translate.emitter import ZERO, Cell
from rasher.jit.translate.indexing import borrowed_element, expect_array, header
from rasher.jit.translate.known import CODE_POINTS, Known, Path, derived, integer, real
from rasher.jit.translate.modifiers import call_derived
from rasher.jit.translate.places import Stored, Unboxed
from rasher.jit.translate.scalars import whole
from rasher.jit.translate.unit import Facts, Restart, Unit, Unreachable
from rasher.kernels.expression import i64
from rasher.kernels.kinds import F64
from rasher.kernels.llvm import Value, literal
from rasher.kernels.orders import Declined, Order

_F, _MODIFIER, _G, _W, _X, _PARTS = range(6)
_TYPES = {"derived": "Derived", "train": "Train"}
_MOST_PASSES = 60
# Entering compiled code costs as much as this many of the calls and operations that it saves.
_ENTRY_COST = 3


class _Entry(Translator):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit, "entry", "ptr %table, ptr %arguments", [], "")
        self.scope_words: dict[int, Value] = {}
        # The references that it holds while the unit runs.
        self.held: list[Value] = []
        self.provisions: dict[Path, Value] = {}

    def provided(self, path: Path) -> Value:
        return self.provisions.get(path) or super().provided(path)

    def argument(self, index: int) -> Value:
        return self.load("%arguments", i64, literal(i64, index))

    def part(self, record: Value, index: int) -> Value:
        return self.read(self.offset(record, self.machine.parts + 8 * index))

    def check_scope(self, scope: int, word: Value) -> None:
        if scope in self.scope_words:
            self.unless(word.eq(self.scope_words[scope]), "declined")
            return
        self.scope_words[scope] = self.provisions["scope", scope] = word
        parent = self.unit.snapshot.scopes[scope][0]
        if parent >= 0:
            self.check_scope(parent, self.part(word, self.machine.parent))

    def check_list(self, word: Value, kind: Known) -> tuple[Known, ...]:
        array = self.unboxed(word)
        expect_array(self, array, 1, "declined")
        self.unless(header(self, array, "size").eq(len(kind.parts)), "declined")
        self.unless(header(self, array, "fill").ne(self.machine.tensor), "declined")
        stored = header(self, array, "kind")
        self.unless(stored <= F64 if kind.is_vector else stored.eq(self.machine.boxed), "declined")
        if kind.detail:
            self.unless(header(self, array, "fill").eq(0), "declined")
        items = [borrowed_element(self, array, literal(i64, index)) for index in range(len(kind.parts))]
        return tuple(self.check(self.word(item), part) for item, part in zip(items, kind.parts, strict=True))

    def check(self, word: Value, kind: Known) -> Known:
        """A borrowed word as a value of a type."""
        tag, parts = kind.tag, kind.parts
        if kind.is_number:
            self.unless(self.is_number(word), "declined")
            value = real(self.to_float(word))
            return value if tag == "real" else whole(self, value, kind.detail, "declined")
        if tag == "char":
            code = word - self.machine.characters
            self.unless(self.binary("icmp ule", code, CODE_POINTS[1]), "declined")
            return integer(CODE_POINTS, code, "char")
        if tag in ("primitive", "nothing", "unset"):
            self.unless(word.eq(self.word(kind)), "declined")
            return kind
        if kind.origin:
            self.provisions[kind.origin] = word
        if tag == "other":
            self.unless(word.ne(0) & word.ne(self.machine.nothing), "declined")
        elif tag == "array":
            expect_array(self, self.unboxed(word), kind.detail[1], "declined")
            self.unless(header(self, self.unboxed(word), "kind").eq(kind.detail[0]), "declined")
            for width in kind.detail[2:]:
                self.unless(self.run("are_vectors", word, literal(i64, width)).ne(0), "declined")
        elif tag == "list":
            parts = self.check_list(word, kind)
        elif tag == "closure":
            code = self.unit.snapshot.codes[kind.detail.code]
            self.has_type(word, "BlockModifier" if code.is_modifier else "Closure", "declined")
            self.unless(self.part(word, self.machine.code).eq(self.table(code.slot)), "declined")
            self.check_scope(kind.detail.scope[1], self.part(word, self.machine.enclosing))
        else:
            self.has_type(word, _TYPES[tag], "declined")
            parts = tuple(self.check(self.part(word, index), part) for index, part in enumerate(parts))
        return replace(kind, parts=parts)

    def check_inputs(self, moved: list[int]) -> None:
        unit = self.unit
        for path, kind in unit.inputs.items():
            word = self.argument(path[1]) if path[0] == "argument" else self.read(self.variable_pointer(path))
            kind = unit.facts.types[path] if kind.tag == "unboxed" else kind
            value = self.check(word, kind)
            Cell(self, kind, self.environment(("registers", path, kind), len(kind.layout()))).put(value)
            if path in unit.pinned and kind.origin:
                self.held.append(word)
            if path[0] == "argument" and kind.tag == "array" and path[1] in moved:
                # Holding on to an array that nothing else sees would stop it from being changed in place.
                self.unless(self.read(self.offset(word)) > 1, "declined")
        sizes = {scope: unit.snapshot.scopes[scope][1] for scope in self.scope_words}
        for written in {path[1] for path in unit.facts.written} & sizes.keys():
            for scope in (scope for scope in sizes if scope != written and sizes[scope] == sizes[written]):
                self.unless(self.scope_words[scope].ne(self.scope_words[written]), "declined")
        for path, word in self.provisions.items():
            if path in unit.slots:
                self.write(self.environment(path)[0], word)

    def list_pinned_variables(self) -> Value:
        """Return the address of the `variables` argument of `rasher.jit.parallel.share_loop`."""
        pointers = [self.variable_pointer(path) for path in sorted(self.unit.pinned)]
        words = [word for pointer in pointers for word in (self.address(pointer), self.read(pointer))]
        variables = self.stack_slot(f"[{len(words) + 1} x i64]")
        for index, word in enumerate([*words, ZERO]):
            self.store(word, variables, literal(i64, index))
        return self.address(variables)

    def write_back(self) -> None:
        for path, kind in self.unit.inputs.items():
            if kind.tag == "unboxed":
                Stored(self, self.variable_pointer(path)).write(Unboxed(self, path).read())


def _arguments(e: Translator, moved: list[int]) -> list[Known]:
    """An argument of which nothing is known is handed over, and the entry holds any other."""
    values = []
    for index, seen in enumerate(e.unit.snapshot.arguments):
        path = ("argument", index)
        kind = e.unit.expected(seen, path, whole=index >= _W and index not in moved and seen[0] == "array")
        if index in moved and kind.tag == "array" and (not seen[5] or path in e.unit.facts.updated_inputs):
            kind = Known("other", origin=path)
        elif (
            index >= _W
            and index not in moved
            and kind.tag == "array"
            and seen[6]
            and not e.unit.snapshot.caution
        ):
            # The loop visits every element, so it can afford a look at each beforehand.
            kind = replace(kind, detail=(*kind.detail, seen[6]))
        value = e.input(path, kind)
        is_handed = index >= _W and kind.tag == "other"
        values.append(e.own(e.unboxed(e.provided(path))) if is_handed else e.taken(value))
    return values


def _write_main(unit: Unit, moved: list[int]) -> None:
    e = Translator(unit, "main", COMMON_PARAMETERS, [], "alwaysinline")
    f, modifier, g, w, x = _arguments(e, moved)
    function = f if modifier.tag == "unset" else derived(f, modifier, g)
    try:
        result = (
            call_derived(e, function, w, x, always=True) if function.modifier else e.apply(function, w, x)
        )
    except Unreachable:
        return
    result = e.boxed(result)
    e.drop(function)
    e.leave(e.word(result))


def _write_part(unit: Unit) -> tuple[iteration.Results, list[int]]:
    """The loop of a pure Each or Table over a range of indices, and which arguments give its shape."""
    e = Translator(unit, "part", f"{COMMON_PARAMETERS}, i64 %out, i64 %start, i64 %end", [], "")
    f, modifier, _, w, x = _arguments(e, [])
    left, right, results = iteration.Items(e, w), iteration.Items(e, x), iteration.Results(e)
    results.data, start, end = (Value(name, i64, 1, e) for name in ("%out", "%start", "%end"))
    is_table = modifier.name == "⌜"
    (iteration.fill_table if is_table else iteration.fill_each)(e, f, left, right, results, start, end)
    e.leave(ZERO)
    if (results.kind == unit.machine.boxed and not unit.unsettled) or any(it.has("any") for it in (f, w, x)):
        unit.forgo_purity()
    return results, [_W, _X] if is_table else [_W if right.is_atom else _X]


def _write_entry(unit: Unit, moved: list[int]) -> None:
    part = _write_part(unit) if unit.facts.pure else None
    if not part:
        _write_main(unit, moved)
    if unit.unsettled:
        return
    pure, unit.facts.pure = unit.facts.pure, False
    e = _Entry(unit)
    e.check_inputs(moved)
    for word in e.held:
        e.keep(word)
    arguments = [e.argument(index) for index in (_W, _X) if unit.inputs["argument", index].tag != "other"]
    if part:
        shapes = [*(e.argument(index) for index in part[1]), ZERO][:2]
        function, environment = e.address("@part"), e.address("%environment")
        kind = literal(i64, part[0].kind)
        table, cost, variables = e.address("%table"), e.argument(_PARTS), e.list_pinned_variables()
        result = e.run("share", function, table, environment, kind, *shapes, cost, variables)
    else:
        result = e.value("call i64 @main(ptr %table, ptr %environment, i64 0)", i64)
        e.live += [*e.held, *arguments]
        e.write_back()
    for word in e.held:
        e.drop_word(word)
    with e.when(result.ne(0)):
        for word in arguments:
            e.drop_word(word)
    e.leave(result)
    e.begin("declined")
    e.leave(ZERO)
    e.slots.append(f"%environment = alloca [{unit.environment_size} x i64]")
    unit.facts.pure = pure


def translate(vector_bytes: int, description: dict[str, Any]) -> Order:
    """The IR for what `rasher.jit.snapshot` describes."""
    snapshot = SimpleNamespace(**description)
    snapshot.codes = [SimpleNamespace(**code) for code in snapshot.codes]
    modifier = snapshot.arguments[_MODIFIER]
    name = modifier[3] if modifier[0] == "primitive" else ""
    # The arguments that are a call's or a loop's state, rather than what the loop runs over.
    moved = {"¨": [], "⌜": [], "´": [_W], "˝": [_W], "`": [_W], "⍟": [_X], "•_while_": [_X]}.get(
        name, [_W, _X]
    )
    facts = Facts(pure=name in ("¨", "⌜") and snapshot.may_share)
    for _ in range(_MOST_PASSES):
        unit = Unit(snapshot, facts, vector_bytes)
        try:
            _write_entry(unit, moved)
        except Restart:
            continue
        if not unit.unsettled:
            break
    else:
        raise Declined("its types do not settle")
    roots = [seen[3] for seen in snapshot.arguments[:_W] if seen[0] == "closure"]
    for reason in (facts.opaque[code] for code in roots if code in facts.opaque):
        raise Declined(reason)
    if not unit.gain:
        raise Declined("it only calls array primitives")
    if not name and unit.gain <= _ENTRY_COST and not snapshot.forced:
        raise Declined("it does too little for a call from the interpreter to gain")
    return Order(str(unit.module), 2, (list(unit.traces), facts.pure, unit.requires_isolation))
