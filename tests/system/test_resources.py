"""Running where the system limits memory, cores, threads or executable pages."""

import ctypes
import mmap
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from transcripts import command

from rasher.runtime import host

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")

PR_SET_MDWE, PR_GET_MDWE = 65, 66
V1_UNLIMITED = 9223372036854771712
FIBONACCI = "{𝕩<2?𝕩;(𝕊𝕩-1)+𝕊𝕩-2}20"


def make_cgroup_tree(root, membership, mounts, files):
    """`mounts` holds the mounted subtree, the directory under `root`, the file system and its options."""
    lines = ["22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"]
    for subtree, directory, file_system, options in mounts:
        mount_point = str(root / directory).replace(" ", "\\040")
        lines.append(f"30 22 0:26 {subtree} {mount_point} rw shared:4 - {file_system} cgroup {options}\n")
    for name, text in {**files, "cgroup": membership, "mountinfo": "".join(lines).strip()}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return host.find_cgroup_directories(str(root))


V2_MOUNT = [("/", "v 2", "cgroup2", "rw")]
CGROUP_CASES = {
    "v2 container": ("0::/", V2_MOUNT, {"v 2/cpu.max": "150000 100000", "v 2/memory.max": 1000}, (2, 1000)),
    "v2 nested": (
        "0::/a/b:c/d",
        V2_MOUNT,
        {
            "v 2/a/cpu.max": "800000 100000",
            "v 2/a/memory.max": 500,
            "v 2/a/b:c/cpu.max": "300000 100000",
            "v 2/a/b:c/memory.max": 900,
            "v 2/a/b:c/d/cpu.max": "max 100000",
            "v 2/a/b:c/d/memory.max": "max",
            "v 2/sibling/memory.max": 1,
        },
        (3, 500),
    ),
    "v2 unlimited": ("0::/a", V2_MOUNT, {"v 2/a/memory.max": "max"}, (host.UNLIMITED, host.UNLIMITED)),
    "v2 outside the namespace": ("0::/../a", V2_MOUNT, {"v 2/memory.max": 1}, (host.UNLIMITED,) * 2),
    "v1 hybrid": (
        "5:cpuset:/other\n4:memory:/a/b\n3:cpu,cpuacct:/c/d\n1:name=systemd:/a\n0::/",
        [
            ("/", "cpuset", "cgroup", "rw,cpuset"),
            ("/", "memory", "cgroup", "rw,memory"),
            ("/", "cpu", "cgroup", "rw,cpu,cpuacct"),
            *V2_MOUNT,
        ],
        {
            "memory/a/b/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/a/b/memory.stat": "cache 0\nhierarchical_memory_limit 700\nhierarchical_memsw_limit 9",
            "cpu/c/d/cpu.cfs_quota_us": -1,
            "cpu/c/d/cpu.cfs_period_us": 100000,
            "cpu/c/cpu.cfs_quota_us": 20000,
            "cpu/c/cpu.cfs_period_us": 100000,
        },
        (1, 700),
    ),
    "v1 mounted subtree": (
        "2:cpu,memory:/docker/id/job",
        [
            ("/docker/id", "both", "cgroup", "rw,cpu,memory"),
            ("/docker/i", "other", "cgroup", "rw,cpu,memory"),
        ],
        {
            "both/job/memory.limit_in_bytes": 600,
            "both/cpu.cfs_quota_us": 200000,
            "both/cpu.cfs_period_us": 50000,
        },
        (4, 600),
    ),
    "not mounted": ("0::/a", [], {}, (host.UNLIMITED, host.UNLIMITED)),
}


@pytest.mark.parametrize("name", CGROUP_CASES)
def test_cgroup_limits(tmp_path, name):
    *tree, expected = CGROUP_CASES[name]
    directories = make_cgroup_tree(tmp_path, *tree)
    assert (host.read_cpu_limit(directories), host.read_memory_limit(directories)) == expected


def test_defaults_follow_the_cgroup(tmp_path, monkeypatch):
    files = {"v 2/cpu.max": "50000 100000", "v 2/memory.max": 256 << 20}
    monkeypatch.setattr(host, "_cgroup_directories", make_cgroup_tree(tmp_path, "0::/", V2_MOUNT, files))
    monkeypatch.setattr(host, "_memory_bytes", 0)
    assert (host.usable_cores(), host.physical_memory()) == (1, 224 << 20)
    assert host.limit_stack_size(512 << 20) == 112 << 20


@pytest.mark.footprint
@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
@pytest.mark.parametrize(("megabytes", "jit"), [(100, "off"), (150, "force"), (550, "")])
def test_low_address_space_limit(limit, megabytes, jit):
    lines = ["+´1+↕1e6", "{1+𝕊𝕩}⎊•CurrentError 0", FIBONACCI, f"≠⌽0.5+↕{megabytes * 10_000}", "{⟨𝕩⟩}⍟1e9 0"]
    result = command(
        "-t",
        200,
        *[word for line in lines for word in ("-p", line)],
        env={"RASHER_JIT": jit},
        preexec_fn=lambda: resource.setrlimit(limit, (megabytes << 20, megabytes << 20)),
    )
    assert result.stdout.splitlines() == ["500000500000", '"Stack overflow"', "6765", str(megabytes * 10_000)]
    assert result.stderr.startswith("Error: Out of memory")


@pytest.mark.footprint
def test_no_thread_can_start(tmp_path):
    compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
    (tmp_path / "refuse.c").write_text("#include <errno.h>\nint pthread_create(void) { return EAGAIN; }\n")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", "refuse.so", "refuse.c"], cwd=tmp_path, check=True)
    lines = {
        "+´+`1e6⥊1": "500000500000",
        "{1+𝕊𝕩}⎊•CurrentError 0": '"Stack overflow"',
        '∨´"timer thread"⍷(⊢•_while_ 1)•_maxTime_ 9⎊•CurrentError 0': "1",
        "+´{𝕩<2?𝕩;(𝕊𝕩-1)+𝕊𝕩-2}¨↕20": "10945",
        '∨´"threads"⍷•SH⎊•CurrentError ⟨"true"⟩': "1",
    }
    for jit in "off", "force":
        environment = {"LD_PRELOAD": str(tmp_path / "refuse.so"), "RASHER_JIT": jit}
        result = command("-t", 4, *[word for line in lines for word in ("-p", line)], env=environment)
        assert (result.stdout.splitlines(), result.stderr) == (list(lines.values()), "")


def test_compile_process_cannot_start(tmp_path):
    script = f"import sys, rasher; sys.executable = '/absent'; print(rasher.eval('{FIBONACCI}'))"
    environment = os.environ | {"RASHER_JIT": "force", "RASHER_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"6765\n"


def refuse_executable_memory():
    assert ctypes.CDLL(None).prctl(PR_SET_MDWE, 1, 0, 0, 0) == 0


needs_mdwe = pytest.mark.skipif(
    sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_GET_MDWE, 0, 0, 0, 0) < 0, reason="needs Linux 6.3"
)


@needs_mdwe
@pytest.mark.parametrize(
    ("variable", "code", "expected"),
    [("RASHER_JIT", FIBONACCI, "6765"), ("RASHER_FUSE", "{+´1+𝕩×𝕩}1e5⥊2", "500000")],
)
def test_no_executable_memory(tmp_path, variable, code, expected):
    environment = {variable: "force", "RASHER_CACHE_DIR": str(tmp_path)}
    for _ in ("empty cache", "filled cache"):
        result = command("--profile", "-p", code, env=environment, preexec_fn=refuse_executable_memory)
        assert (result.stdout, result.returncode) == (expected + "\n", 0)
        assert "does not allow generated code" in result.stderr
        assert list(tmp_path.glob("store/*"))


@needs_mdwe
def test_cpu_back_end_without_executable_memory():
    options = {"preexec_fn": refuse_executable_memory}
    environment = {"RASHER_GPU": "force", "RASHER_GPU_BACKEND": "cpu"}
    assert command("-p", "+´1+2×1e5⥊2", env=environment, **options).stdout == "500000\n"
    script = "import numpy; from rasher import gpu; (gpu.hold(numpy.ones(9, 'f')) + 1).read_f32()"
    result = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, **options
    )
    assert b"does not allow generated code" in result.stderr


@pytest.mark.parametrize("allows_execution", [True, False])
def test_windows_code_is_in_virtual_alloc_pages(allows_execution):
    """The mock has Windows's rule that only pages from VirtualAlloc can be made executable."""
    allocations, calls = {}, []

    def allocate_pages(start, size, allocation_type, protection):
        pages = mmap.mmap(-1, size.value)
        allocations[address := ctypes.addressof(ctypes.c_char.from_buffer(pages))] = pages
        return address

    def protect_pages(start, size, protection, old_protection):
        calls.append((protection, allocations[start.value][: size.value]))
        return allows_execution

    kernel32 = SimpleNamespace(
        VirtualAlloc=allocate_pages,
        VirtualProtect=protect_pages,
        FlushInstructionCache=lambda process, start, size: calls.append("flush"),
        VirtualFree=lambda start, size, free_type: allocations.pop(start.value),
    )
    if allows_execution:
        owner, address = host.load_windows_image(kernel32, b"co\0de")
        assert list(allocations) == [address]
        del owner
    else:
        with pytest.raises(host.ExecutableMemoryError):
            host.load_windows_image(kernel32, b"co\0de")
    assert calls == [(0x20, b"co\0de"), *["flush"] * allows_execution]
    assert allocations == {}
