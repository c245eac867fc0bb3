"""The operating system's calls. No other module but `host_files` asks which system this is."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    import mmap
    from collections.abc import Callable


_cgroup_directories: dict[str, list[str]] | None = None
_memory_bytes = 0
UNLIMITED = sys.maxsize

# Under a cgroup's memory limit, up to this much is left for Python, compiled code and the stack.
_MEMORY_RESERVE_BYTES = 64 << 20
# A parameter of glibc's mallopt.
_M_ARENA_MAX = -8


def _read_kernel_file(path: str) -> str:
    """Empty if the file is absent or unreadable."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.readall())
    except OSError:
        return ""


def _unescape_mount_path(path: str) -> str:
    first, *escaped = path.split("\\")
    return first + "".join([chr(int(part[:3], 8)) + part[3:] for part in escaped])


def find_cgroup_directories(process_directory: str) -> dict[str, list[str]]:
    """The directories of a process's cgroup and of its visible ancestors, innermost first.

    The keys are "cpu" and "memory" for version 1, and "" for version 2.
    """
    paths = {}
    for line in _read_kernel_file(f"{process_directory}/cgroup").split("\n")[:-1]:
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys({"", "cpu", "memory"}.intersection(controllers.split(",")), path))
    directories = {}
    for line in _read_kernel_file(f"{process_directory}/mountinfo").split("\n"):
        if " - cgroup" not in line:
            continue
        fields = line.split(" ")
        for controller in paths.keys() & ([""] if " - cgroup2 " in line else fields[-1].split(",")):
            # A container mounts only the subtree at `root`.
            root, mount_point = (_unescape_mount_path(field).rstrip("/") for field in fields[3:5])
            path = paths[controller].rstrip("/")
            if f"{path}/".startswith(f"{root}/") and "/../" not in f"{path}/":
                names = path[len(root) :].split("/")
                directories[controller] = [
                    mount_point + "/".join(names[:depth]) for depth in range(len(names), 0, -1)
                ]
    return directories


def _get_cgroup_directories() -> dict[str, list[str]]:
    global _cgroup_directories
    if _cgroup_directories is None:
        _cgroup_directories = find_cgroup_directories("/proc/self")
    return _cgroup_directories


def read_cpu_limit(directories: dict[str, list[str]]) -> int:
    """The lowest CPU quota among cgroups, rounded up to a number of cores."""
    quotas = [_read_kernel_file(f"{directory}/cpu.max").split() for directory in directories.get("", ())]
    quotas += [
        [_read_kernel_file(f"{directory}/cpu.cfs_{name}_us").strip() for name in ("quota", "period")]
        for directory in directories.get("cpu", ())
    ]
    limits = [-(-int(quota[0]) // int(quota[1])) for quota in quotas if quota and quota[0].isdecimal()]
    return min(limits, default=UNLIMITED)


def read_memory_limit(directories: dict[str, list[str]]) -> int:
    """The lowest memory limit among cgroups, in bytes."""
    limits = [_read_kernel_file(f"{directory}/memory.max").strip() for directory in directories.get("", ())]
    for directory in directories.get("memory", [])[:1]:
        # Version 1 reports the lowest limit itself, including those of ancestors that are not mounted.
        statistics = _read_kernel_file(f"{directory}/memory.stat")
        limits += statistics.partition("hierarchical_memory_limit ")[2].split()[:1]
        limits.append(_read_kernel_file(f"{directory}/memory.limit_in_bytes").strip())
    return min([int(limit) for limit in limits if limit.isdecimal()], default=UNLIMITED)


def usable_cores() -> int:
    if sys.platform == "linux":
        return min(len(os.sched_getaffinity(0)), read_cpu_limit(_get_cgroup_directories()))
    return os.cpu_count() or 1


def read_address_space_limit() -> int:
    """The lower of `ulimit -v` and `ulimit -d`, in bytes. Each counts the whole of every thread's stack."""
    # Importing `resource` would slow start-up, and only Linux enforces these limits.
    limits = _read_kernel_file("/proc/self/limits")
    values = [limits.partition(name)[2].split()[:1] for name in ("Max address space", "Max data size")]
    return min([int(value[0]) for value in values if value and value[0].isdecimal()], default=UNLIMITED)


def share_malloc_arena() -> None:
    """Stop glibc from reserving 64 MB of address space for each thread that allocates."""
    if set_option := getattr(c_library(), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


def architecture() -> str:
    """As `platform.machine`, whose import takes as long as a short program."""
    return os.environ.get("PROCESSOR_ARCHITECTURE", "") if sys.platform == "win32" else os.uname().machine


def physical_memory() -> int:
    """The bytes that values may take: the machine's memory, or less under a cgroup's limit."""
    global _memory_bytes
    _memory_bytes = _memory_bytes or _read_memory_bytes()
    return _memory_bytes


def _read_memory_bytes() -> int:
    if sys.platform == "win32":
        import ctypes

        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    # A process that reaches its cgroup's limit is killed, so `Out of memory` must be raised before that.
    limit = read_memory_limit(_get_cgroup_directories())
    return min(size, limit - min(limit // 8, _MEMORY_RESERVE_BYTES))


def map_pages(size: int) -> mmap.mmap:
    """Fresh private memory, on huge pages where the system gives them on request."""
    import mmap

    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux" and os.path.exists("/sys/kernel/mm/transparent_hugepage"):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def trim_c_heap() -> None:
    """Return the free pages of `malloc` to the system. Only glibc holds on to them."""
    if sys.platform == "linux" and hasattr(library := c_library(), "malloc_trim"):
        library.malloc_trim(0)


def map_guarded(size: int, guard: bool) -> tuple[mmap.mmap, int]:
    """Dirty memory and the address of its end, where a page can forbid access. Not for Windows."""
    import ctypes
    import mmap

    length = size + -size % mmap.PAGESIZE
    pages = mmap.mmap(-1, length + mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + length
    ctypes.memset(end - size, 0xA5, size)
    if guard:
        ctypes.pythonapi.mprotect(ctypes.c_void_p(end), ctypes.c_size_t(mmap.PAGESIZE), 0)
    return pages, end


class ExecutableMemoryError(OSError):
    def __init__(self) -> None:
        super().__init__("the system does not allow generated code to run")


def executable(image: bytes) -> tuple[object, int]:
    """Read-only executable pages that hold `image`: the object that owns them, and their address."""
    import ctypes
    import mmap

    if sys.platform == "win32":
        return load_windows_image(ctypes.WinDLL("kernel32"), image)
    pages = map_pages(len(image))
    pages.write(image)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    start, size = ctypes.c_void_p(address), ctypes.c_size_t(len(image))
    if c_library().mprotect(start, size, mmap.PROT_READ | mmap.PROT_EXEC):
        raise ExecutableMemoryError
    if sys.platform == "darwin":
        c_library().sys_icache_invalidate(start, size)
    return pages, address


def load_windows_image(kernel32: ctypes.CDLL, image: bytes) -> tuple[object, int]:
    """As `executable`. A view from `mmap` cannot be made executable there, so this uses VirtualAlloc."""
    import ctypes
    import weakref

    commit_and_reserve, release, read_write, execute_read = 0x3000, 0x8000, 0x04, 0x20
    size = ctypes.c_size_t(len(image))
    kernel32.VirtualAlloc.restype = ctypes.c_void_p
    address = kernel32.VirtualAlloc(None, size, commit_and_reserve, read_write)
    if not address:
        raise OSError(f"cannot allocate {len(image)} bytes for generated code")
    pages, start = (ctypes.c_char * len(image)).from_address(address), ctypes.c_void_p(address)
    # Other threads may still run the code while the interpreter exits.
    weakref.finalize(pages, kernel32.VirtualFree, start, ctypes.c_size_t(0), release).atexit = False
    pages.raw = image
    if not kernel32.VirtualProtect(start, size, execute_read, ctypes.byref(ctypes.c_ulong())):
        raise ExecutableMemoryError
    current_process = ctypes.c_void_p(-1)
    kernel32.FlushInstructionCache(current_process, start, size)
    return pages, address


def start_helper(command: list[str]) -> tuple[int, int, Callable[[], object]]:
    """Start a process that no terminal can reach. Gives its input, its output, and a way to end it."""
    (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
    try:
        if sys.platform == "win32":
            import subprocess

            flags, quiet = subprocess.CREATE_NO_WINDOW, subprocess.DEVNULL
            process = subprocess.Popen(
                command, stdin=its_input, stdout=its_output, stderr=quiet, creationflags=flags
            )
            return to_it, from_it, process.kill
        # Importing `subprocess` would take as long as a short program.
        actions = [
            (os.POSIX_SPAWN_DUP2, its_input, 0),
            (os.POSIX_SPAWN_DUP2, its_output, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        number = os.posix_spawn(command[0], command, os.environ, file_actions=actions, setpgroup=0)
        return to_it, from_it, lambda: os.kill(number, 9)
    except OSError:
        os.close(to_it)
        os.close(from_it)
        raise
    finally:
        os.close(its_input)
        os.close(its_output)


def is_readable(pipe: int) -> bool:
    """Whether a read would return at once."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0])
    import select

    watcher = select.poll()
    watcher.register(pipe, select.POLLIN)
    return bool(watcher.poll(0))


def after_fork(action: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


def stack_bounds() -> tuple[int, int]:
    """The lowest address and the size of the calling thread's stack."""
    import ctypes

    low, size = ctypes.c_size_t(), ctypes.c_size_t()
    if sys.platform == "win32":
        ctypes.windll.kernel32.GetCurrentThreadStackLimits(ctypes.byref(low), ctypes.byref(size))
        return low.value, size.value - low.value
    library = ctypes.CDLL(None)
    library.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(library.pthread_self())
    if sys.platform == "darwin":
        library.pthread_get_stackaddr_np.restype = library.pthread_get_stacksize_np.restype = ctypes.c_size_t
        length = library.pthread_get_stacksize_np(thread)
        return library.pthread_get_stackaddr_np(thread) - length, length
    attributes = (ctypes.c_size_t * 32)()
    library.pthread_getattr_np(thread, attributes)
    library.pthread_attr_getstack(attributes, ctypes.byref(low), ctypes.byref(size))
    library.pthread_attr_destroy(attributes)
    return low.value, size.value


def limit_stack_size(size: int) -> int:
    """`size`, or less, so that a stack leaves most of the address space and half of the memory for values."""
    if sys.platform == "win32":
        # Python's threads on Windows take a stack of less than 256 MB.
        size = min(size, 255 << 20)
    return min(size, read_address_space_limit() // 4, physical_memory() // 2) >> 20 << 20


def cache_folder() -> str:
    if sys.platform == "win32":
        return os.path.join(os.environ.get("LOCALAPPDATA") or os.path.expanduser("~"), "rasher", "Cache")
    if sys.platform == "darwin":
        return os.path.expanduser("~/Library/Caches/rasher")
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rasher")


def is_private(status: os.stat_result) -> bool:
    """Whether only this user can write to a file. On Windows the folder's access list sees to that."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def uses_system_v_x86_64() -> bool:
    """Whether C functions follow the x86-64 System V calling convention."""
    return sys.platform != "win32" and architecture() in ("x86_64", "amd64")


def is_macos() -> bool:
    return sys.platform == "darwin"


def creation_time(path: str) -> float:
    """Where the system does not give it, the time of the last change of status, as in CBQN."""
    status = os.stat(path)
    return getattr(status, "st_birthtime", status.st_ctime)


def change_owner(path: str, user: int, group: int) -> None:
    if sys.platform == "win32":
        raise OSError("Windows has no numeric owners")
    os.chown(path, user, group)


def has_input(seconds: float) -> bool:
    """Whether a read of standard input would return at once, after a wait of at most this long."""
    if sys.platform == "win32":
        # Windows cannot ask this of a pipe, so the read just blocks.
        import msvcrt

        return not os.isatty(0) or seconds > 0 or msvcrt.kbhit()
    import select

    return bool(select.select([0], [], [], seconds)[0])


_usual_terminal: list[Callable[[], object]] = []


def set_raw_mode(raw: bool) -> None:
    """Whether a terminal on standard input passes on each key at once, with no echo."""
    if raw == bool(_usual_terminal) or not os.isatty(0):
        return
    if not raw:
        _usual_terminal.pop()()
    elif sys.platform == "win32":
        import ctypes

        console, mode = ctypes.windll.kernel32, ctypes.c_ulong()
        handle, line_and_echo = ctypes.c_void_p(console.GetStdHandle(-10)), 6
        console.GetConsoleMode(handle, ctypes.byref(mode))
        console.SetConsoleMode(handle, mode.value & ~line_and_echo)
        _usual_terminal.append(lambda: console.SetConsoleMode(handle, mode))
    else:
        import termios
        import tty

        usual = termios.tcgetattr(0)
        tty.setcbreak(0, termios.TCSANOW)
        _usual_terminal.append(lambda: termios.tcsetattr(0, termios.TCSANOW, usual))


def c_library() -> ctypes.CDLL:
    """The functions that the process already has, among them the C library's."""
    import ctypes

    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def c_output() -> ctypes.c_void_p:
    """The C library's `stdout`."""
    import ctypes

    if sys.platform == "win32":
        stream = getattr(c_library(), "__acrt_iob_func")
        stream.restype = ctypes.c_void_p
        return ctypes.c_void_p(stream(1))
    return ctypes.c_void_p.in_dll(c_library(), "__stdoutp" if sys.platform == "darwin" else "stdout")


def state_folder() -> str:
    """For what is worth keeping, unlike a cache."""
    if sys.platform == "win32":
        return os.path.dirname(cache_folder())
    return os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "rasher")


def may_have_gpu() -> bool:
    """False only where it is certain, and takes no library to tell, that there is none."""
    return sys.platform != "linux" or any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dri", "/dev/dxg")))


def before_fork(action: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(before=action)
