"""The built kernels for the best instruction set that this CPU runs, or the one RASHER_ISA names."""

import os

from cython import cast, cfunc, pointer

from rasher.runtime.c import Entry, Library, Ref, best_level, libraries


@cfunc
def _index(level: int) -> list[str]:
    text: bytes = cast(Ref[Library], libraries[level]).index
    return text.decode().split()


def instruction_sets() -> list[str]:
    """Those that this CPU runs, plainest first."""
    return [_index(level)[0] for level in range(best_level() + 1)]


@cfunc
def _chosen_level() -> int:
    wanted = os.environ.get("RASHER_ISA")
    if not wanted:
        return best_level()
    if wanted not in instruction_sets():
        raise SystemExit(
            f"RASHER_ISA must be one of {', '.join(instruction_sets())} on this CPU, not {wanted!r}"
        )
    return instruction_sets().index(wanted)


_level: int = _chosen_level()
_words = _index(_level)
_starts = dict(zip(_words[1::2], _words[2::2], strict=True))
INSTRUCTION_SET = _words[0]


@cfunc
def family(name: str) -> pointer[Entry]:
    """The kernels of one family of `rasher.kernels.library`."""
    start: int = int(_starts[name])
    return cast(Ref[Library], libraries[_level]).entries + start
