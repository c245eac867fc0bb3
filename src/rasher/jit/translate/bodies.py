"""Blocks and the nodes in them. A call of a known block is inlined, or if it recurs gets a function."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rasher.jit.translate import changes
from rasher.jit.translate.emitter import ZERO, Cell, Emitter, Frame, Merge, returned
from rasher.jit.translate.functions import call_primitive, match
from rasher.jit.translate.known import NOTHING, UNSET, Closure, Known, Path, derived, integer, listed, number
from rasher.jit.translate.modifiers import call_derived, call_train
from rasher.jit.translate.places import (
    Changing,
    Place,
    Provided,
    Stored,
    Unboxed,
    is_unboxed,
    require_variable,
    without_origin,
)
from rasher.jit.translate.scalars import truth
from rasher.jit.translate.unit import Scope, Seen, Unreachable
from rasher.kernels.expression import i64
from rasher.kernels.kinds import FAILED
from rasher.kernels.llvm import Value, literal
from rasher.kernels.orders import Declined

COMMON_PARAMETERS = "ptr %table, ptr noalias %environment, i64 %limit"
COMMON_ARGUMENTS = "ptr %table, ptr %environment, i64 %limit"

# Sizes in nodes. Past the first, only small blocks are inlined; past the last, LLVM would take seconds.
_INLINED_FREELY, _SMALL, _LARGEST = 400, 40, 4000


class Translator(Emitter):
    # While a header is matched, the parts of the argument that are not yet assigned.
    pending: tuple[Known, ...] = ()

    def apply(self, f: Known, w: Known, x: Known) -> Known:
        if f.tag == "primitive":
            return call_primitive(self, f, w, x)
        if f.tag == "train":
            return call_train(self, f, w, x)
        if f.modifier:
            return call_derived(self, f, w, x)
        block = f.parts[1] if f.tag == "derived" else f
        if block.tag == "closure":
            code = self.unit.snapshot.codes[block.detail.code]
            if code.is_modifier == (block is not f) and block.detail.code not in self.unit.facts.opaque:
                return self.call_block(f, block, w, x)
        if f.tag in ("any", "closure", "derived"):
            return self.call_back(f, w, x)
        self.drop(w, x)
        return self.copy(f)

    def call_back(self, f: Known, w: Known, x: Known) -> Known:
        changes.note_update(self, f, w, x)
        return super().call_back(f, w, x)

    # Calls of blocks.

    def call_block(self, f: Known, block: Known, w: Known, x: Known) -> Known:
        unit, code = self.unit, block.detail.code
        is_small = unit.snapshot.codes[code].size <= _SMALL
        depth = sum(frame.code == code for frame in self.frames)
        # One more level of a small recursion halves its calls.
        recurs = depth > (is_small and self.name != "main")
        is_costly = unit.size > _INLINED_FREELY and not is_small and not unit.inlined_scopes(listed(f, w, x))
        if x != NOTHING and (recurs or is_costly):
            return self.call_function(f, block, w, x)
        if depth > 2:
            raise unit.give_up(code, "it is an immediate modifier that calls itself")
        return self.inline(f, block, w, x)

    def call_function(self, f: Known, block: Known, w: Known, x: Known) -> Known:
        unit, key = self.unit, ("function", block, w == NOTHING)
        given = (self.copy(f), w, x)
        unit.release(listed(*given))
        kinds = listed(*(unit.widen((*key, side), value) for side, value in enumerate(given)))
        result = unit.assumed(key)
        if key not in unit.functions:
            unit.functions[key] = f"block{len(unit.functions)}"
            self.write_function(key, kinds, result)
        arguments = self.give(self.coerced(listed(*given), kinds)).all_registers()
        results = [i64, *(result.layout() if result else [])]
        spelling = returned(results)
        answer = self.emit(
            f"call {spelling} @{unit.functions[key]}({', '.join([COMMON_ARGUMENTS, *map(str, arguments)])})"
        )
        status, *registers = [
            self.value(f"extractvalue {spelling} {answer}, {at}", kind)
            if results[1:]
            else Value(answer, kind)
            for at, kind in enumerate(results)
        ]
        if unit.facts.pure:
            with self.when(self.rarely(self.binary("icmp ne", status, 0))):
                self.leave(status)
                self.begin(self.label())
        else:
            self.unless(self.binary("icmp ne", status, FAILED), self.pad())
        if result is None:
            self.statement("unreachable")
            raise Unreachable
        return self.own(result.held_in(iter(registers)))

    def write_function(self, key: Path, kinds: Known, result: Known | None) -> None:
        registers = [Value(f"%given{index}", kind) for index, kind in enumerate(kinds.layout())]
        parameters = ", ".join([COMMON_PARAMETERS, *map(str, registers)])
        e = Translator(self.unit, self.unit.functions[key], parameters, result.layout() if result else [], "")
        f, w, x = e.own(kinds.held_in(replace(it, function=e) for it in registers)).parts
        try:
            e.poll()
            value = e.inline(f, f.parts[1] if f.tag == "derived" else f, w, x)
        except Unreachable:
            return
        e.drop(f)
        self.unit.release(value)
        e.leave(ZERO, e.coerced(value, self.unit.note(key, value)).all_registers())

    def inline(self, f: Known, block: Known, w: Known, x: Known) -> Known:
        """Run a borrowed function block, or a block modifier and its operands in `f`."""
        code = self.unit.snapshot.codes[block.detail.code]
        if code.obstacle:
            raise self.unit.give_up(block.detail.code, code.obstacle)
        self.unit.gain += 1
        bodies = code.cases[w != NOTHING]
        frame, merge = Frame(block.detail.code, block.detail.scope), Merge(self)
        special = [f, x, w, *((block, f.parts[0], f.parts[2]) if f.tag == "derived" else ())]
        self.frames.append(frame)
        try:
            label = None
            for body in bodies:
                fallback: list[str] = []
                frame.scope, frame.locals = (
                    block.detail.scope,
                    dict(zip(self.machine.specials, special, strict=False)),
                )
                merge.arm(label, partial(self.body, body, None if body is bodies[-1] else fallback))
                if not fallback:
                    break
                label = fallback[0]
            if not bodies:
                self.raises("no_body")
        finally:
            self.frames.pop()
        return merge.finish()

    def raises(self, complaint: str, *arguments: int) -> Known:
        self.fail(lambda: self.ask(complaint, *arguments))
        raise Unreachable

    def body(self, body: Seen, fallback: list[str] | None) -> Known:
        """If a test can fail, `fallback` is given the label that it goes to. The last body has none."""
        has_scope, statements, result = body
        frame, scope = self.frames[-1], None
        if has_scope:
            scope = Scope(frame.code, frame.scope)
            frame.scope = self.key("scope")
            self.unit.scopes[frame.scope] = scope

        def close(first: int) -> None:
            for index, value in frame.locals.items():
                if index >= first:
                    self.drop(value)
            for place in scope.variables.values() if scope else ():
                place.close()

        def test(passed: Known) -> None:
            if passed.constant == 1:
                return
            live, after = list(self.live), self.label()
            if passed.constant is None:
                self.unless(self.binary("icmp eq", passed.value, 0), after, rare=False)
            if fallback is None:
                site, frame.site = frame.site, -1
                self.fail(lambda: self.ask("no_body"))
                frame.site = site
            else:
                fallback[:] = fallback or [self.label()]
                self.drop(*self.pending)
                close(self.machine.locals)
                self.jump(fallback[0])
            if passed.constant == 0:
                raise Unreachable
            self.begin(after, live)

        for role, node in statements:
            if role == "header":
                value = self.settled(self.node(node[3]))
                frame.site = node[1]
                self.assign(node[2], value, test)
            elif role == "predicate":
                value = self.node(node)
                frame.site = node[1]
                test(truth(self, value, "bad_predicate"))
            else:
                self.drop(self.settled(self.node(node), "dropped"))
        value = self.node(result)
        if scope and frame.scope in self.unit.inlined_scopes(value):
            raise self.unit.give_up(frame.code, "it returns a block that uses its variables")
        close(self.machine.specials[1])
        return value

    # Variables.

    def find_scope(self, variable: Seen) -> Path:
        hops = variable[2]
        unit, scope = self.unit, self.frames[-1].scope if hops >= 0 else ("scope", -1)
        for _ in range(hops):
            scope = (
                unit.scopes[scope].parent
                if scope in unit.scopes
                else ("scope", unit.snapshot.scopes[scope[1]][0])
            )
        return scope

    def place(self, node: Seen, writes: bool) -> Place:
        """Of a shared variable that should be defined already."""
        _, site, _, part, changes, exported = node
        unit, scope = self.unit, self.find_scope(node)
        if scope in unit.scopes:
            if part not in unit.scopes[scope].variables:
                self.frames[-1].site = site
                self.raises("undefined", int(writes))
            place: Place = unit.scopes[scope].variables[part]
            return place
        path = ("variable", scope[1], part)
        seen = unit.snapshot.variables[path[1:]]
        if writes and path not in unit.facts.written:
            unit.forgo_purity()
            unit.facts.written.add(path)
            unit.unsettled = True
        kind = unit.expected(seen, path)
        if not (seen[0] == "unset" or path in unit.facts.written or (changes and not unit.caches_variables)):
            if changes:
                unit.pinned.add(path)
            return Provided(self, self.input(path, kind))
        if unit.caches_variables and not exported and is_unboxed(unit.widen(path, without_origin(kind))):
            unit.inputs[path] = Known("unboxed")
            return Unboxed(self, path)
        pointer = self.variable_pointer(path)
        if seen[0] == "unset":
            before, self.frames[-1].site = self.frames[-1].site, site
            require_variable(self, pointer, writes)
            self.frames[-1].site = before
        else:
            unit.inputs[path] = Known("other")
        return Stored(self, pointer)

    def predict_callee(self, node: Seen) -> Known | None:
        """Return the block that the outer variable `node` holds at the unit's entry, if it holds one."""
        unit = self.unit
        if node[0] != "shared" or unit.snapshot.caution > 1 or self.find_scope(node) in unit.scopes:
            return None
        path = ("callee", self.find_scope(node)[1], node[3])
        seen = unit.snapshot.variables[path[1:]]
        if seen[0] != "closure":
            return None
        unit.pinned.add(path)
        return self.input(path, unit.expected(seen, path))

    def variable_pointer(self, path: Path) -> str:
        _, scope, part = path
        if scope < 0:
            return self.offset(self.table(part))
        return self.offset(self.provided(("scope", scope)), self.machine.parts + 8 * part)

    def input(self, path: Path, kind: Known) -> Known:
        self.unit.inputs[path] = kind
        return Cell(self, kind, self.environment(("registers", path, kind), len(kind.layout()))).peek()

    def assign(self, target: Seen, value: Known, test: Callable[[Known], None] | None) -> None:
        """In a header, `test` is told whether each part fits."""
        tag = target[0]
        if tag == "name":
            self.assign_name(target, value)
        elif tag == "expected" and test:
            test(match(self, self.taken(self.unit.constant(target[1])), value))
        elif tag == "elements":
            parts = self.unpacked(target, value, test)
            earlier = self.pending
            try:
                for index, part in enumerate(parts):
                    self.pending = (*earlier, *parts[index + 1 :])
                    self.assign(target[3][index], part, test)
            finally:
                self.pending = earlier
        else:
            self.drop(value)

    def unpacked(self, target: Seen, value: Known, test: Callable[[Known], None] | None) -> tuple[Known, ...]:
        _, node, has_alias, parts = target
        if value.tag == "list" and len(value.parts) == len(parts) and not has_alias:
            return value.parts
        if value.tag == "list" or value.is_scalar or value.tag == "closure":
            if test:
                self.drop(value)
                test(number(0))
            self.fail(lambda: self.ask("unpack", self.table(node), value, 0, 1))
            raise Unreachable
        words = self.stack_slot(f"[{len(parts)} x i64]")
        fits = self.ask_number("unpack", self.table(node), value, self.address(words), int(not test))
        if test:
            test(integer((0, 1), self.cast(fits.value, i64)))
        return tuple(
            self.own(self.unboxed(self.load(words, i64, literal(i64, at)))) for at in range(len(parts))
        )

    def assign_name(self, target: Seen, value: Known) -> None:
        _, variable, settles, checks = target
        frame = self.frames[-1]
        value = self.settled(value, "variable") if settles else value
        if variable[0] == "local":
            self.drop(frame.locals.pop(variable[2], NOTHING))
            frame.locals[variable[2]] = value
        elif variable[0] == "undefined":
            frame.site = variable[1]
            self.raises("undefined", 1)
        elif checks:
            self.place(variable, writes=True).write(value)
        else:
            place = Changing(self, self.key("variable"), value) if variable[4] else Place(self, value)
            self.unit.scopes[frame.scope].variables[variable[3]] = place

    # Expressions.

    def node(self, node: Seen) -> Known:
        self.unit.size += 1
        if self.unit.size > _LARGEST:
            raise Declined("it is too large")
        result: Known = getattr(self, f"on_{node[0]}")(node)
        return result

    def on_constant(self, node: Seen) -> Known:
        return self.taken(self.unit.constant(node[2]))

    def on_local(self, node: Seen) -> Known:
        _, _, index, moves = node
        return self.frames[-1].locals.pop(index) if moves else self.copy(self.frames[-1].locals[index])

    def on_shared(self, node: Seen) -> Known:
        return self.place(node, writes=False).read()

    def on_undefined(self, node: Seen) -> Known:
        self.frames[-1].site = node[1]
        return self.raises("undefined", 0)

    def on_aside(self, node: Seen) -> Known:
        x = self.node(node[2])
        self.drop(self.node(node[3]))
        return x

    def on_required(self, node: Seen) -> Known:
        x = self.node(node[2])
        self.frames[-1].site = node[1]
        return self.raises("missing_argument") if x == NOTHING else x

    def on_list(self, node: Seen) -> Known:
        parts = [self.settled(self.node(part)) for part in node[3]]
        self.frames[-1].site = node[1]
        return self.new_list(parts, merges=True) if node[2] else listed(*parts)

    def on_field(self, node: Seen) -> Known:
        x = self.node(node[3])
        self.frames[-1].site = node[1]
        return self.ask("field", self.table(node[2]), x)

    def on_call(self, node: Seen) -> Known:
        _, site, function_first, right, function, left = node
        f = self.node(function) if function_first else None
        x = self.node(right)
        f = f or self.node(function)
        w = self.node(left)
        self.frames[-1].site = site
        if x == NOTHING:
            self.drop(w, f)
            return x
        callee = self.predict_callee(function) if f.tag == "any" else None
        if callee is None:
            result = self.apply(f, w, x)
        else:
            result = self.choose(
                f.value.eq(self.word(callee)),
                partial(self.apply, callee, w, x),
                partial(self.apply, f, w, x),
                rare=True,
            )
        self.drop(f)
        return result

    def on_fork(self, node: Seen) -> Known:
        h, g, f = (self.settled(self.node(part)) for part in node[2:])
        return Known("train", parts=(f, g, h))

    def on_modification(self, node: Seen) -> Known:
        _, site, role, right, middle, left = node
        g = UNSET if right is None else self.settled(self.node(right))
        modifier = self.node(middle)
        f = self.settled(self.node(left))
        self.frames[-1].site = site
        function = derived(f, modifier, g)
        if modifier.tag == "primitive" and modifier.detail.role == role:
            return function
        code = self.unit.snapshot.codes[modifier.detail.code] if modifier.tag == "closure" else None
        if code and code.role == role and not code.immediate:
            return function
        if code and code.role == role and modifier.detail.code not in self.unit.facts.opaque:
            result = self.call_block(function, modifier, NOTHING, NOTHING)
            self.drop(function)
            return result
        self.may_run(modifier)
        return self.ask("modify", f, modifier, g, role)

    def on_block(self, node: Seen) -> Known:
        _, _, slot, number, captures = node
        code, facts = self.unit.snapshot.codes[number], self.unit.facts
        scope = self.frames[-1].scope if captures else ("program",)
        block = Known("closure", Closure(number, scope, slot))
        runs = code.immediate and not code.is_modifier
        if runs:
            self.frames[-1].site = -1
            if number not in facts.opaque:
                return self.inline(block, block, NOTHING, NOTHING)
            self.may_run(block)
        elif slot not in facts.made:
            return block
        self.unit.release(block)
        made = self.ask("instantiate", self.table(slot), self.provided(scope) if captures else ZERO)
        return made if runs else replace(block, parts=(made,))

    def on_assignment(self, node: Seen) -> Known:
        _, site, target, expression, quiet = node
        x = self.node(expression)
        x = x if target[0] == "name" else self.settled(x)
        result = number(1) if quiet else self.copy(x)
        self.frames[-1].site = site
        self.assign(target, x, None)
        return result

    def on_update(self, node: Seen) -> Known:
        _, site, variable, function, argument, on_left, reads_first, quiet = node
        if reads_first:
            old = self.place(variable, writes=False).read()
            f, other = self.node(function), self.node(argument)
        else:
            other, f = self.node(argument), self.node(function)
        place = self.place(variable, writes=True)
        self.frames[-1].site = site
        changes.update(self, place, f, other, old if reads_first else place.read(), on_left)
        self.drop(f)
        return number(1) if quiet else place.read()
