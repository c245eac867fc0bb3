"""Writing, copying and moving files so that a failure or an interrupt leaves the old contents whole."""

from __future__ import annotations

import errno
import os
import stat

from rasher.runtime import host_files, safepoint
from rasher.runtime.temporary import TemporaryPath, remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from io import FileIO

# The bytes written between two safepoints.
_CHUNK_BYTES = 1 << 20

# These mean that a file cannot be replaced by an equivalent one: its directory is not writable, its owner or
# attributes cannot be copied, or it is a mount point. A full disk is not among them.
_IRREPLACEABLE_ERRORS = {
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.EBUSY,
    errno.EXDEV,
    errno.EINVAL,
    errno.ENOTSUP,
    errno.ENAMETOOLONG,
}


def _write_chunks(file: FileIO, chunks: Iterable[bytes], is_interruptible: bool = True) -> None:
    for chunk in chunks:
        remaining = memoryview(chunk)
        while remaining:
            if is_interruptible:
                safepoint.check()
            remaining = remaining[file.write(remaining[:_CHUNK_BYTES]) :]


def _open_new(path: str, mode: int) -> FileIO:
    return open(path, "xb", buffering=0, opener=lambda name, flags: os.open(name, flags, mode))


def _follow_links(path: str) -> str | None:
    """The directory entry that `path` leads to, or None if it is the kernel's, as for /dev/stdout.

    The entry need not exist. The caller has ruled out a loop of links.
    """
    while not host_files.is_kernel_directory(os.path.realpath(os.path.dirname(path))):
        if not os.path.islink(path):
            return path
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _replace_file(path: str, chunks: list[bytes], exists: bool) -> None:
    with TemporaryPath(os.path.dirname(path)) as temporary_path:
        with _open_new(temporary_path, 0o600 if exists else 0o666) as file:
            if exists:
                host_files.copy_metadata(path, temporary_path)
            _write_chunks(file, chunks)
        os.replace(temporary_path, path)


def _overwrite_file(path: str, chunks: list[bytes]) -> None:
    """Write a regular file in place. On failure, restore the bytes that were overwritten."""
    with open(path, "r+b", buffering=0) as file:
        old_size, new_size = os.fstat(file.fileno()).st_size, sum(map(len, chunks))
        backup = []
        while file.tell() < new_size and (chunk := file.read(_CHUNK_BYTES)):
            backup.append(chunk)
            safepoint.check()
        file.seek(0)
        try:
            _write_chunks(file, chunks)
        finally:
            is_complete = (written_size := file.tell()) == new_size
            file.truncate(new_size if is_complete else old_size)
            if not is_complete:
                file.seek(0)
                for chunk in backup:
                    _write_chunks(file, [chunk[: written_size - file.tell()]], is_interruptible=False)


def write_file(path: str, chunks: list[bytes]) -> None:
    """Make `chunks` the contents of `path`, atomically unless a rename would change the meaning."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        _replace_file(_follow_links(path) or path, chunks, exists=False)
        return
    entry = _follow_links(path) if stat.S_ISREG(status.st_mode) else None
    if entry is not None and status.st_nlink == 1:
        # A rename would replace a read-only file, so test the permission by opening it.
        os.close(os.open(entry, os.O_WRONLY))
        try:
            _replace_file(entry, chunks, exists=True)
            return
        except OSError as error:
            if error.errno not in _IRREPLACEABLE_ERRORS:
                raise
    from rasher.system.mapped_files import detach_mappings

    detach_mappings(status)
    if entry is not None and os.access(entry, os.R_OK):
        _overwrite_file(entry, chunks)
    else:
        with open(path, "wb", buffering=0) as file:
            _write_chunks(file, chunks)


def _check_absent(path: str) -> None:
    if os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))


def create_file(path: str, chunks: Iterable[bytes], mode: int) -> None:
    """Create the file `path`, which must not exist. It appears only when it is complete."""
    _check_absent(path)
    with TemporaryPath(os.path.dirname(path)) as temporary_path:
        with _open_new(temporary_path, 0o600) as file:
            _write_chunks(file, chunks)
        os.chmod(temporary_path, mode)
        # An exclusive open fails if another process has created `path` meanwhile, where a rename would not.
        _open_new(path, 0o600).close()
        os.replace(temporary_path, path)


def copy_file(target: str, source: str) -> None:
    with open(source, "rb", buffering=0) as file:
        mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
        create_file(target, iter(lambda: file.read(_CHUNK_BYTES), b""), mode)


def move_path(target: str, source: str) -> None:
    """Rename `source`. Between file systems, it is removed only when a complete copy is at `target`."""
    _check_absent(target)
    try:
        os.rename(source, target)
        return
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    import shutil

    with TemporaryPath(os.path.dirname(target.rstrip(os.sep))) as temporary_path:
        if stat.S_ISDIR(os.lstat(source).st_mode):
            shutil.copytree(source, temporary_path, symlinks=True)
        else:
            shutil.copy2(source, temporary_path, follow_symlinks=False)
        safepoint.check()
        _check_absent(target)
        os.rename(temporary_path, target)
    remove_tree(source)
