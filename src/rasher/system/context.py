"""What a piece of source can know about where it runs."""

from __future__ import annotations

import os

from rasher.runtime.errors import BQNError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rasher.vm.loader import Session


class Dialect:
    """The part that `•ReBQN` chooses, and that `•BQN` and `•Import` pass on.

    `primitives` maps glyphs to values, and `system` normalised names to values or to None for the standard
    value. Either is None if it is wholly standard.
    """

    def __init__(
        self, primitives: dict[str, object] | None = None, system: dict[str, object] | None = None
    ) -> None:
        self.primitives, self.system = primitives, system
        # The results of `•Import` with no left argument, by real path. None marks one in progress.
        self.imports: dict[str, object] = {}


STANDARD = Dialect()


class Context:
    """`path` is an absolute folder, and `args` a BQN value. Each of the three is None if it is unknown.

    With a session, variables outlive the evaluation, and `redefine` lets ← define them again.
    """

    def __init__(
        self,
        path: str | None = None,
        name: str | None = None,
        args: object = None,
        dialect: Dialect = STANDARD,
        session: Session | None = None,
        redefine: bool = True,
    ) -> None:
        self.path, self.name, self.args = path, name, args
        self.dialect, self.session, self.redefine = dialect, session, redefine

    def folder(self) -> str:
        """`•path`, for code that has one."""
        from rasher.system.contents import FileAccess, from_system

        assert self.path is not None
        with FileAccess("resolve", self.path):
            return from_system(os.path.join(os.path.realpath(self.path, strict=True), ""))

    def locate(self, path: str) -> str:
        """A path as file functions take it: relative to the folder of the source."""
        if os.path.isabs(path):
            return path
        if self.path is None:
            raise BQNError(f'"{path}" is relative, and this code has no •path')
        return os.path.join(self.path, path) if path else self.path
