"""The operating system's calls for replacing and mapping files. Start-up does not import this."""

from __future__ import annotations

import errno
import os
import stat
import sys

from rasher.runtime import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    import mmap

_MAP_FIXED = 0x10
# For macOS's copyfile, and Windows's GetFileSecurity.
_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4
_DACL_SECURITY_INFORMATION = 4


def _read_attributes(path: str) -> dict[str, bytes]:
    if sys.platform == "linux":
        try:
            return {name: os.getxattr(path, name) for name in os.listxattr(path)}
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
    return {}


def copy_metadata(source: str, target: str) -> None:
    """Copy the owner, group, mode, access control list and extended attributes of `source` to `target`."""
    if sys.platform == "win32":
        import ctypes

        security, size = ctypes.windll.advapi32, ctypes.c_ulong()
        security.GetFileSecurityW(source, _DACL_SECURITY_INFORMATION, None, 0, ctypes.byref(size))
        descriptor = ctypes.create_string_buffer(size.value)
        if size.value and not (
            security.GetFileSecurityW(
                source, _DACL_SECURITY_INFORMATION, descriptor, size, ctypes.byref(size)
            )
            and security.SetFileSecurityW(target, _DACL_SECURITY_INFORMATION, descriptor)
        ):
            raise ctypes.WinError()
        return
    expected, actual = os.stat(source), os.stat(target)
    if (actual.st_uid, actual.st_gid) != (expected.st_uid, expected.st_gid):
        os.chown(target, expected.st_uid, expected.st_gid)
    if sys.platform == "linux":
        # A new file inherits its directory's default access control list, which `source` may lack.
        attributes, inherited = _read_attributes(source), _read_attributes(target)
        for name in inherited.keys() - attributes.keys():
            os.removexattr(target, name)
        for name, value in attributes.items() - inherited.items():
            os.setxattr(target, name, value)
    elif sys.platform == "darwin":
        flags = _COPYFILE_ACL | _COPYFILE_XATTR
        if host.c_library().copyfile(os.fsencode(source), os.fsencode(target), None, flags):
            raise PermissionError(errno.EPERM, "the extended attributes cannot be copied")
    if actual.st_mode != expected.st_mode:
        os.chmod(target, stat.S_IMODE(expected.st_mode))


def is_kernel_directory(real_path: str) -> bool:
    """Whether the entries of a directory name open descriptors or kernel settings, and not stored files."""
    return (real_path + "/").startswith(("/proc/", "/sys/", "/dev/fd/"))


def remap_file(mapping: mmap.mmap, address: int, descriptor: int) -> None:
    """Atomically make the read-only `mapping`, which is at `address`, show the file open as `descriptor`."""
    if sys.platform == "win32":
        raise OSError("Windows cannot rewrite a file while it is mapped")
    import ctypes
    import mmap

    map_file = ctypes.CDLL(None, use_errno=True).mmap
    map_file.restype = ctypes.c_void_p
    map_file.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    if (
        map_file(address, len(mapping), mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0)
        != address
    ):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
