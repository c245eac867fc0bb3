"""`rasher --self-host`: builds the official BQN on our virtual machine, and tests it there.

implementation/vm.md in the checkout describes the compiler's output and what the runtime must be given.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from rasher.runtime.errors import BQNError, Source
from rasher.syntax.bytecode import Program
from rasher.system.arguments import as_fields, as_list, as_text, monadic
from rasher.system.contents import read_source
from rasher.system.display import display
from rasher.system.evaluation import evaluate, run_file
from rasher.values import bridge
from rasher.values.array import Array, Character
from rasher.vm.blocks import source_of
from rasher.vm.loader import run_program

# The core that the runtime is built from, by the characters that stand for its parts in pr.bqn.
_CORE = """
_fillBy_ ← {
  result ← 𝕨 𝔽 𝕩
  FillOf ← {0=•Type 𝕩 ? •Fill⎊(+˙) 𝕩; 2=•Type 𝕩 ? ' '; 1=•Type 𝕩 ? 0; 𝕩}
  # A function stands for no fill.
  (𝕨 𝔾○FillOf⎊(+˙) 𝕩)˙⊸•Fill⍟(0=•Type) result
}
"&∩⍣$%⍝" ⋈ ⟨•Type, •Fill, ⋆⁼, •GroupLen, •GroupOrd, _fillBy_⟩
"""

# The runtime cannot see Undo headers, so the inverses of the program's own blocks are left to the machine.
_WITH_UNDO_HEADERS = """{
  setInv 𝕊 isBlock:
  SetInv´ ⟨{Usual←𝕏 ⋄ {IsBlock 𝕩 ? 𝕏˜⁼; Usual 𝕩}}, {Usual←𝕏 ⋄ {IsBlock 𝕩 ? 𝕏⁼; Usual 𝕩}}⟩
}"""


def _integers(value: object) -> Any:
    return [_integers(item) for item in bridge.items_of(value)] if isinstance(value, Array) else int(value)  # type: ignore[call-overload]


class _Compiler:
    """The official compiler, with the values of its primitives."""

    def __init__(self, function: object, primitives: list[object]) -> None:
        self.function, self.primitives = function, bridge.make_list(primitives)

    def compile(self, text: str, args: object = None) -> list[object]:
        known = {"args": args, "bqn": monadic("•BQN", lambda x: self.evaluate("(•BQN)", as_text(x)))}

        def system(names: object) -> object:
            values = [known.get(as_text(name)) for name in as_list(names)]
            if None in values:
                raise BQNError("Self-hosted code has no system values but •args and •BQN")
            return bridge.make_list(values)

        environment = bridge.make_list([self.primitives, monadic("(system values)", system)])
        return as_list(bridge.call(self.function, environment, bridge.make_string(text)))

    def evaluate(self, name: str, text: str, args: object = None) -> object:
        return _run(self.compile(text, args), Source(name, text))


def _run(output: list[object], source: Source) -> object:
    code, constants, blocks, bodies, spans, tokens = output
    names = [as_text(name) for name in as_list(as_list(as_list(tokens)[2])[0])]
    starts, lasts = _integers(spans)
    program = Program(
        _integers(code),
        as_list(constants),
        [tuple(block) for block in _integers(blocks)],
        [tuple(body) for body in _integers(bodies)],
        starts,
        [last + 1 for last in lasts],
        names,
    )
    return run_program(program, program.constants, source)


def _glyphs_in(groups: object) -> str:
    return "".join(as_text(group) for group in as_list(groups))


def _fixed_point(path: str, glyphs: object) -> _Compiler:
    """The compiler as it compiles itself, once that is known to give the same bytecode again."""
    primitives: list[object] = [bridge.primitive_value(glyph) for glyph in _glyphs_in(glyphs)]
    source = Source(path, read_source(path))
    first = _Compiler(run_file(path, glyphs), primitives).compile(source.text, glyphs)
    compiler = _Compiler(_run(first, source), primitives)
    if not bridge.match(bridge.make_list(first), bridge.make_list(compiler.compile(source.text, glyphs))):
        raise BQNError("The compiler gives different bytecode in its second round")
    print(f"c.bqn: compiled itself twice, to the same {len(as_list(first[0]))} words of bytecode")
    return compiler


def _runtime(folder: str, compiler: _Compiler) -> tuple[list[object], object]:
    """The primitives as r0.bqn and r1.bqn define them, and a `•Decompose` that knows them as such."""
    prepared = as_fields(run_file(os.path.join(folder, "pr.bqn"), bridge.make_list([2])))
    aliases, values = as_list(evaluate(_CORE))
    core = dict(zip(as_text(aliases), as_list(values), strict=True))
    provided = [core.get(glyph) or bridge.primitive_value(glyph) for glyph in _glyphs_in(prepared["need"])]
    for_core = compiler.evaluate("c.bqn", read_source(os.path.join(folder, "c.bqn")), prepared["need"])
    built = _Compiler(for_core, provided).evaluate("r0.bqn and r1.bqn", as_text(prepared["src"]))
    listed, set_primitives, set_inverses = as_list(built)
    primitives = as_list(listed)
    indices = {id(value): index for index, value in enumerate(primitives)}

    def decompose(x: object) -> object:
        code, parts = (0, [x]) if id(x) in indices else bridge.decompose(x)
        return bridge.make_list([code, *parts])

    def is_block(x: object) -> bool:
        code, parts = bridge.decompose(x)
        maker = parts[1] if code >= 4 else x
        return id(x) not in indices and id(maker) not in indices and source_of(maker) is not None

    decomposer = monadic("•Decompose", decompose)
    index_of = monadic("•PrimInd", lambda x: indices.get(id(x), len(primitives)))
    bridge.call(set_primitives, None, bridge.make_list([decomposer, index_of]))
    bridge.call(evaluate(_WITH_UNDO_HEADERS), set_inverses, monadic("(is a block)", is_block))
    print(f"r0.bqn and r1.bqn: built {len(primitives)} primitives from a core of {len(provided)}")
    return primitives, decomposer


def _formatter(path: str, compiler: _Compiler, decomposer: object, glyphs: str) -> Callable[[object], str]:
    characters = {
        id(f): Character(ord(glyph)) for f, glyph in zip(as_list(compiler.primitives), glyphs, strict=True)
    }
    glyph_of = monadic("•Glyph", lambda x: characters.get(id(x), "{…}"))
    parts = bridge.make_list([evaluate("⊑⟨•Type⟩"), decomposer, glyph_of, evaluate("⊑⟨•Repr⟩")])
    function = as_list(bridge.call(compiler.evaluate(path, read_source(path)), None, parts))[0]
    sample = evaluate('⟨1.5‿¯2, 2‿3⥊"abcdef", <↕2‿2⟩')
    if as_text(bridge.call(function, None, sample)) != display(sample):
        raise BQNError("The official formatter and Rasher's display differ")
    print("f.bqn: built the formatter")
    return lambda value: as_text(bridge.call(function, None, value))


def _fault(line: str, compiler: _Compiler, show: Callable[[object], str]) -> str | None:
    """A case is `expected % code`, where ! expects an error, or else code that must give 1."""
    expected, code = map(str.strip, line.split("%", 1)) if "%" in line else ("1", line)
    try:
        result = compiler.evaluate("(case)", code)
    except BQNError as error:
        return None if expected == "!" else f"failed: {error.message}"
    if result is None:
        return None if expected == "!" else "gave Nothing"
    if expected != "!" and bridge.match(result, compiler.evaluate("(case)", expected)):
        return None
    return f"gave {show(result)}"


def check_self_hosting(checkout: str) -> None:
    """Raises BQNError unless every step holds."""
    folder, cases = os.path.join(checkout, "src"), os.path.join(checkout, "test", "cases")
    path = os.path.join(folder, "c.bqn")
    if not (os.path.isfile(path) and os.path.isdir(cases)):
        raise BQNError(f'"{checkout}" is not a checkout of mlochbaum/BQN: it needs src/c.bqn and test/cases')
    glyphs = run_file(os.path.join(folder, "glyphs.bqn"), bridge.make_list([]))
    on_ours = _fixed_point(path, glyphs)
    primitives, decomposer = _runtime(folder, on_ours)
    on_theirs = _Compiler(on_ours.function, primitives).evaluate(path, read_source(path), glyphs)
    compiler = _Compiler(on_theirs, primitives)
    show = _formatter(os.path.join(folder, "f.bqn"), compiler, decomposer, _glyphs_in(glyphs))
    total = failures = 0
    for name in sorted(name for name in os.listdir(cases) if name.endswith(".bqn")):
        lines = [line for line in read_source(os.path.join(cases, name)).split("\n") if line[:1] not in "#"]
        faults = [f"  {line}: {fault}" for line in lines if (fault := _fault(line, compiler, show))]
        print(f"{name}: {len(lines) - len(faults)} of {len(lines)} passed", *faults, sep="\n", flush=True)
        total, failures = total + len(lines), failures + len(faults)
    if failures or not total:
        raise BQNError(f"{failures} of the {total} official cases failed")
    print(f"All {total} cases passed, on the official compiler and runtime")
