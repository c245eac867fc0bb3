"""`%bqn` and `%%bqn`, which share variables with Python."""

from __future__ import annotations

from typing import Any

from IPython.core.magic import no_var_expand

from rasher.api.crossing import is_name
from rasher.api.workspace import Workspace
from rasher.repl.loop import is_blank
from rasher.repl.reading import classified
from rasher.runtime.errors import BQNError
from rasher.syntax.bytecode import SourceError
from rasher.syntax.compiler import compile_source, normalize_name
from rasher.system.preview import truncate_text
from rasher.values import bridge


def _names_in(source: str) -> dict[str, str]:
    """The first spelling of each normalised name, but for fields."""
    tokens = [token for _, token in classified(source) if not token.isspace()]
    names: dict[str, str] = {}
    for before, token in zip(["", *tokens], tokens, strict=False):
        if before != "." and is_name(token):
            names.setdefault(normalize_name(token), token)
    return names


def _can_compile(source: str, variables: set[str]) -> bool:
    try:
        compile_source(source, variables, True)
    except SourceError:
        return False
    return True


def _is_unchanged(old: object, new: object) -> bool:
    return old is new or (old is not None and bridge.type_of(old) in (1, 2) and bridge.match(old, new))


class _Link:
    """A workspace, and the Python variable that each of its own mirrors."""

    def __init__(self, shell: Any) -> None:
        self.shell, self.workspace = shell, Workspace()
        # By normalised name: the Python name, and its value when the two last agreed.
        self.mirrors: dict[str, tuple[str, object]] = {}
        # The Python variables that BQN has assigned under another spelling since, with their outdated values.
        self.superseded: dict[str, object] = {}

    def find_python_names(self, key: str) -> list[str]:
        """The Python variables that the normalised name `key` could mean, one for each distinct object."""
        variables, excluded = self.shell.user_ns, self.shell.user_ns_hidden | self.superseded
        names = {
            id(value): name
            for name, value in variables.items()
            if normalize_name(name) == key and (name not in excluded or excluded[name] is not value)
        }
        return sorted(names.values())

    def resolve_names(self, source: str, mentioned: dict[str, str]) -> dict[str, str]:
        """The Python variable for each normalised name that `source` mentions, or that is mirrored."""
        names = {
            key: name
            for key, (name, _) in self.mirrors.items()
            if name in self.shell.user_ns and key not in mentioned
        }
        keys = set(mentioned)
        for key, spelling in mentioned.items():
            candidates = self.find_python_names(key)
            if len(candidates) == 1:
                names[key] = candidates[0]
            # Code that defines the name for itself compiles without it, and does not read Python's.
            elif candidates and not _can_compile(source, keys - {key}) and _can_compile(source, keys):
                raise BQNError(
                    f"{spelling} could mean Python's {' or '.join(candidates)}, since BQN ignores case and"
                    " underscores in names: rename or delete all but one"
                )
        return names

    def bring_in(self, source: str, mentioned: dict[str, str]) -> list[str]:
        """Gives the reason for each variable that BQN cannot take, which may well not be used."""
        refusals = []
        for key, name in self.resolve_names(source, mentioned).items():
            value = self.shell.user_ns[name]
            if key in mentioned or self.mirrors[key][1] is not value:
                try:
                    self.workspace[key] = value
                except (TypeError, ValueError) as failure:
                    self.workspace.pop(key, None)
                    refusals.append(f"Python's {name} is not shared: {failure}")
                self.mirrors[key] = name, value
        return refusals

    def run(self, source: str) -> Any:
        mentioned = _names_in(source)
        refusals = self.bring_in(source, mentioned)
        session = self.workspace._session
        before = {key: session.get(key) for key in self.workspace}
        try:
            return self.workspace.eval(source)
        except BQNError as error:
            error.__notes__ = refusals
            raise
        finally:
            for key in self.workspace:
                if _is_unchanged(before.get(key), session.get(key)):
                    continue
                name = mentioned.get(key) or self.mirrors[key][0]
                self.superseded.pop(name, None)
                if key in self.mirrors and (old_name := self.mirrors[key][0]) != name:
                    self.superseded[old_name] = self.mirrors[key][1]
                self.shell.user_ns[name] = value = self.workspace[key]
                self.mirrors[key] = name, value


def register(shell: Any) -> None:
    link = _Link(shell)

    @no_var_expand  # type: ignore[untyped-decorator]
    def bqn(line: str, cell: str | None = None) -> Any:
        """Evaluate BQN. It sees Python's variables, and Python gets those that it defines or changes."""
        source = line if cell is None else f"{line}\n{cell}" if line.strip() else cell
        try:
            return None if is_blank(source) else link.run(source)
        except BQNError as error:
            # IPython shows these lines in place of a traceback.
            if error.__cause__ is None:
                lines = [truncate_text(error.report()), *getattr(error, "__notes__", ())]
                error._render_traceback_ = lambda: lines  # type: ignore[attr-defined]
            raise

    shell.register_magic_function(bqn, "line_cell")
