"""Rasher: the BQN array language, on SIMD kernels and every core."""

from rasher import _loader

__version__ = "0.1.0"

__all__ = ["Array", "BQNError", "Character", "Function", "Modifier", "Namespace", "Workspace", "eval"]

_loader.install()

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rasher.api.objects import Array, Character, Function, Modifier, Namespace
    from rasher.api.workspace import Workspace, eval
    from rasher.runtime.errors import BQNError
else:

    def __getattr__(name: str) -> object:
        """The API is imported at first use, so that the command line does not pay for it."""
        if name not in __all__:
            raise AttributeError(f"module 'rasher' has no attribute {name!r}")
        from rasher.api import objects, workspace
        from rasher.runtime import errors

        globals()[name] = next(getattr(it, name) for it in (objects, workspace, errors) if hasattr(it, name))
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext rasher` calls."""
    from rasher.jupyter.magics import register

    register(shell)
