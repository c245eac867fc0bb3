"""`•file`: paths, metadata, and operations on whole files."""

from __future__ import annotations

import os
import stat

from rasher.runtime import host
from rasher.runtime.errors import Refusal
from rasher.system.arguments import as_list, as_natural, dyadic, monadic, namespace, strings
from rasher.system.contents import FileAccess, as_path, from_system, make_bytes, make_chars, make_lines
from rasher.system.file_writes import copy_file, move_path
from rasher.system.mapped_files import map_bytes
from rasher.values import bridge
from rasher.values.array import Character

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from rasher.system.context import Context
    from rasher.values.function import Value


def _parts(x: object) -> list[str]:
    """The parent, base name and extension. A slash at the end, as on `•path`, is not part of the name."""
    path = from_system(as_path(x))
    if not path:
        raise Refusal("the path is empty")
    parent, name = os.path.split(path.rstrip("/" + os.sep) or path)
    return [os.path.join(parent or ".", ""), *os.path.splitext(name)]


def _type(path: str) -> object:
    return Character(ord(stat.filemode(os.lstat(path).st_mode)[0].replace("-", "f")))


def _numbers(w: object, count: int, limit: int) -> list[int]:
    numbers = [as_natural(item, "each element of 𝕨") for item in as_list(w, "𝕨")]
    if len(numbers) != count or max(numbers) >= limit:
        raise Refusal(f"𝕨 must be a list of {count} numbers below {limit}")
    return numbers


def _permissions(w: object, path: str) -> object:
    if w is not None:
        owner, group, others = _numbers(w, 3, 8)
        os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) & ~0o777 | owner << 6 | group << 3 | others)
    mode = os.stat(path).st_mode
    return bridge.make_list([mode >> shift & 7 for shift in (6, 3, 0)])


def _owner(w: object, path: str) -> object:
    if w is not None:
        host.change_owner(path, *_numbers(w, 2, 2**32 - 1))
    status = os.stat(path)
    return bridge.make_list([status.st_uid, status.st_gid])


def _create_dir(path: str) -> str:
    os.mkdir(path)
    return from_system(path)


def _remove(path: str) -> int:
    os.remove(path)
    return 1


def _remove_dir(path: str) -> int:
    import shutil

    shutil.rmtree(path)
    return 1


def _open(w: object, x: object) -> object:
    raise Refusal("the specification does not yet define open files; use Bytes, Chars or Lines")


def make_file(context: Context) -> object:
    def at(w: object, x: object) -> object:
        if w is None:
            return from_system(context.locate(as_path(x)))
        base, path = as_path(w, "𝕨"), as_path(x)
        return from_system(os.path.join(base, path) if path else base)

    def located(name: str, verb: str, action: Callable[[object, str], object]) -> Callable[..., object]:
        def run(w: object, x: object) -> object:
            given = as_path(x)
            # An empty path means the script's own folder, which a slip must not delete.
            if not given and name.startswith("Remove"):
                raise Refusal("the path is empty")
            path = context.locate(given)
            with FileAccess(verb, path):
                return action(w, path)

        return run

    def query(name: str, action: Callable[[str], object], verb: str = "examine") -> Value:
        run = located(name, verb, lambda w, path: action(path))
        return monadic(f"(file).{name}", lambda x: run(None, x))

    def setting(name: str, action: Callable[[object, str], object]) -> Value:
        return bridge.Builtin(f"(file).{name}", located(name, f"access the {name.lower()} of", action))

    def transfer(name: str, action: Callable[[str, str], None]) -> Value:
        def run(w: object, x: object) -> object:
            target, source = context.locate(as_path(w, "𝕨")), context.locate(as_path(x))
            with FileAccess(f'{name.lower()} "{from_system(source)}" to', target):
                action(target, source)
            return from_system(target)

        return dyadic(f"(file).{name}", run)

    return namespace(
        bridge.Builtin("(file).At", at),
        monadic("(file).Name", lambda x: "".join(_parts(x)[1:])),
        monadic("(file).Parent", lambda x: _parts(x)[0]),
        monadic("(file).BaseName", lambda x: _parts(x)[1]),
        monadic("(file).Extension", lambda x: _parts(x)[2]),
        monadic("(file).Parts", lambda x: strings(_parts(x))),
        query("Exists", os.path.exists),
        query("Type", _type),
        query("Created", host.creation_time),
        query("Accessed", os.path.getatime),
        query("Modified", os.path.getmtime),
        query("Size", os.path.getsize),
        setting("Permissions", _permissions),
        setting("Owner", _owner),
        query("RealPath", lambda path: from_system(os.path.realpath(path, strict=True)), "resolve"),
        bridge.Builtin("(file).Open", _open),
        transfer("Rename", move_path),
        transfer("Copy", copy_file),
        query("CreateDir", _create_dir, "create"),
        query("Remove", _remove, "remove"),
        query("RemoveDir", _remove_dir, "remove"),
        query("List", lambda path: strings(sorted(map(from_system, os.listdir(path)))), "list"),
        make_chars(context),
        make_lines(context),
        make_bytes(context),
        query("MapBytes", map_bytes, "map"),
        **({} if context.path is None else {"path": bridge.make_string(context.folder())}),
    )
