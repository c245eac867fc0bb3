"""Hands the VM its optimiser, as RASHER_JIT asks. Nothing else of the JIT is imported until code is hot."""

from __future__ import annotations

from rasher.vm import heat

# In ticks: the work before the JIT is loaded, and the calls that a block counts between reports.
_QUIET, _BATCH = 100_000, 256
_NEVER = 1 << 60


def set_jit(mode: str) -> None:
    """`mode` is "off", "force", or empty to compile what is hot."""
    if mode not in ("", "off", "force"):
        raise SystemExit(f"RASHER_JIT must be off or force, not {mode!r}")

    def load() -> heat.Optimiser:
        from rasher.jit.sites import new_jit

        return new_jit(mode == "force")

    heat.set_optimiser(load, *{"": (_QUIET, _BATCH), "off": (_NEVER, _NEVER), "force": (0, 0)}[mode])
