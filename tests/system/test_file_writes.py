"""A write keeps everything about a file but its contents, and a failed one keeps those too."""

import ctypes
import errno
import os
import signal
import stat
import struct
import subprocess
import sys

import pytest
from transcripts import RASHER, check, command, run

import rasher
from rasher.runtime import cache, safepoint
from rasher.runtime.errors import Interrupted

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's attributes and capabilities")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs to change a file's owner")

PR_CAPBSET_DROP = 24
CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER = 0, 1, 3
ORIGINAL = b"a" * 100_000


def drop_privileges():
    """Make permissions apply to root too."""
    for capability in CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)


def run_unprivileged(code, directory, max_file_bytes=None):
    def prepare_process():
        drop_privileges()
        if max_file_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    return command("-p", code, cwd=directory, preexec_fn=prepare_process)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def data_path(tmp_path):
    (tmp_path / "data").write_bytes(ORIGINAL)
    return tmp_path / "data"


@pytest.fixture(params=["plain", "hard link", "unwritable directory"])
def directory(request, data_path):
    """Holds the file `data`, which is replaced or overwritten according to the parameter."""
    if request.param == "hard link":
        data_path.with_name("link").hardlink_to(data_path)
    elif request.param == "unwritable directory":
        data_path.parent.chmod(0o555)
    yield data_path.parent
    data_path.parent.chmod(0o755)


@pytest.mark.parametrize("size", [0, 5, 3_000_000])
def test_write_reaches_every_name(directory, size):
    names = os.listdir(directory)
    assert run_unprivileged(f'"data" •FChars {size}⥊"b"', directory).stderr == ""
    assert read_directory(directory) == dict.fromkeys(names, b"b" * size)


@pytest.mark.parametrize(
    ("code", "max_file_bytes"),
    [
        ('"data" •FChars 2e5⥊"x"', 8192),
        ('"data" •FBytes 2e5⥊"x"', 150_000),
        ('"data" •FLines 9e3⥊<"x"', 8192),
        ('"new" •FChars 2e5⥊"x"', 8192),
        ('"new" •file.Copy "data"', 8192),
    ],
)
def test_failed_write_changes_nothing(directory, code, max_file_bytes):
    expected = read_directory(directory)
    assert run_unprivileged(code, directory, max_file_bytes).stderr.startswith("Error: Cannot ")
    assert read_directory(directory) == expected


@pytest.mark.parametrize("has_link", [False, True])
def test_interrupt_at_any_safepoint_changes_nothing(data_path, monkeypatch, has_link):
    if has_link:
        data_path.with_name("link").hardlink_to(data_path)
    expected, write = read_directory(data_path.parent), rasher.eval("{p •FChars 𝕩}", p=str(data_path))

    def count_down():
        if not next(remaining):
            raise Interrupted("Interrupted")

    monkeypatch.setattr(safepoint, "check", count_down)
    for safepoint_index in range(4):
        remaining = iter(range(safepoint_index, -1, -1))
        with pytest.raises(Interrupted):
            write("b" * 4_000_000)
        assert read_directory(data_path.parent) == expected


def test_ctrl_c_during_a_blocked_copy_leaves_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    code = '"new" •file.Copy "pipe"'
    process = subprocess.Popen([*RASHER, "-e", code], cwd=tmp_path, stderr=subprocess.DEVNULL)
    with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
        # This exceeds the pipe's capacity, so the copy has begun when it returns.
        pipe.write(bytes(1 << 20))
        assert len(os.listdir(tmp_path)) == 2
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert os.listdir(tmp_path) == ["pipe"]


def test_read_only_file_is_refused(data_path):
    data_path.chmod(0o444)
    assert "Permission denied" in run_unprivileged('"data" •FChars "b"', data_path.parent).stderr
    assert read_directory(data_path.parent) == {"data": ORIGINAL}


def test_mode_is_kept_and_a_new_file_follows_the_umask(data_path):
    data_path.chmod(0o751)
    command("-e", '"data"‿"new" •FChars¨ <"b" ⋄ "copy" •file.Copy "data"', cwd=data_path.parent, umask=0o027)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in data_path.parent.iterdir()}
    assert modes == {"data": 0o751, "new": 0o640, "copy": 0o751}


@needs_root
@pytest.mark.parametrize("prepare_process", [None, drop_privileges])
def test_owner_is_kept(data_path, prepare_process):
    os.chown(data_path, 1234, 5678)
    data_path.chmod(0o666)
    command("-e", '"data" •FChars "b"', cwd=data_path.parent, preexec_fn=prepare_process)
    assert (data_path.stat().st_uid, data_path.stat().st_gid) == (1234, 5678)
    assert read_directory(data_path.parent) == {"data": b"b"}


@pytest.mark.parametrize("acl_holder", ["file", "directory"])
def test_extended_attributes_are_kept_and_none_is_inherited(data_path, acl_holder):
    entries = [(1, 6, -1), (2, 4, 1234), (4, 4, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(data_path, "user.origin", b"test")
        if acl_holder == "file":
            os.setxattr(data_path, "system.posix_acl_access", acl)
        else:
            os.setxattr(data_path.parent, "system.posix_acl_default", acl)
    except OSError:
        pytest.skip("the file system has no extended attributes")

    def read_metadata():
        return data_path.stat().st_mode, {
            name: os.getxattr(data_path, name) for name in os.listxattr(data_path)
        }

    expected, old_inode = read_metadata(), data_path.stat().st_ino
    run('"data" •FChars "b"', data_path.parent)
    assert read_metadata() == expected
    assert data_path.stat().st_ino != old_inode


def test_symbolic_links_are_followed(tmp_path):
    (tmp_path / "inner").mkdir()
    for name, target in ("first", "inner/second"), ("inner/second", "../target"), ("loop", "loop"):
        (tmp_path / name).symlink_to(target)
    for text in "created", "replaced":
        run(f'"first" •FChars "{text}"', tmp_path)
        assert (tmp_path / "target").read_text() == text
    check('•file.Type¨ "first"‿"inner/second" → "ll"', tmp_path)
    check('"loop" •FChars "a" → ! symbolic links', tmp_path)


def test_longest_name_can_be_rewritten(tmp_path):
    check('n←255⥊"n" ⋄ n •FChars "a" ⋄ •FChars n •FChars "b" → "b"', tmp_path)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_standard_output_is_written_in_place(data_path, name):
    code = f'"{name}" •FChars "b"'
    assert command("-e", code).stdout == "b"
    with open(data_path, "w+b") as file:
        subprocess.run([*RASHER, "-e", code], stdout=file, check=True)
        file.seek(0)
        assert file.read() == b"b"


@pytest.mark.parametrize("is_directory", [False, True])
@pytest.mark.parametrize("fails", [False, True])
def test_rename_between_file_systems(tmp_path, monkeypatch, is_directory, fails):
    file_path = tmp_path / "old" / "data" if is_directory else tmp_path / "old"
    file_path.parent.mkdir(exist_ok=True)
    file_path.write_bytes(ORIGINAL)
    rename, limits = os.rename, resource.getrlimit(resource.RLIMIT_FSIZE)

    def rename_within_device(source, target):
        if os.path.basename(source) == "old":
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_within_device)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192 if fails else limits[0], limits[1]))
    try:
        run('"new" •file.Rename⎊0 "old"', tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == ["old" if fails else "new"]
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [ORIGINAL]


def test_failed_cache_write_leaves_no_file(tmp_path, monkeypatch):
    def fail_rename(source, target):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setenv("RASHER_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "replace", fail_rename)
    cache.write("key", b"data")
    assert os.listdir(tmp_path / "store") == []


@pytest.mark.parametrize("contents", ['1e5⥊"b"', '"short"'])
def test_mapped_array_keeps_its_value(directory, contents):
    code = f"""{{
        m‿other←•file.MapBytes¨ 𝕩‿𝕩 ⋄ slice←5e4↓m ⋄ bits←8‿8•bit._cast m ⋄ deferred←'a'=m
        𝕩 •FBytes {contents} ⋄ second←•file.MapBytes 𝕩 ⋄ 𝕩 •FBytes ""
        ⟨+´deferred, +´'a'=m, +´'a'=other, +´'a'=slice, +´97=bits, second≡{contents}⟩
    }} "data" """
    assert run_unprivileged(code, directory).stdout == "⟨ 100000 100000 100000 50000 100000 1 ⟩\n"


def test_mapped_array_can_be_written_to_its_own_file(directory):
    assert run_unprivileged('"data" •FBytes 10↓•file.MapBytes "data"', directory).stderr == ""
    assert (directory / "data").read_bytes() == ORIGINAL[10:]


@pytest.mark.parametrize("truncation", ['•SH "truncate"‿"-s0"‿𝕩', "Truncate ⟨𝕩∾@, 0⟩", "Callback 𝕩"])
def test_deferred_work_precedes_foreign_code(data_path, truncation):
    code = f"""
        truncate←@•FFI "i32"‿"truncate"‿"*u8:c8"‿"i64"
        {{deferred←'a'=•file.MapBytes 𝕩 ⋄ {truncation} ⋄ ⟨+´deferred, •file.Size 𝕩⟩}} "data"
    """
    script = "import os, sys, rasher; print(rasher.eval(sys.argv[1], callback=lambda p: os.truncate(p, 0)))"
    output = subprocess.check_output([sys.executable, "-c", script, code], cwd=data_path.parent)
    assert output.decode() == "⟨ 100000 0 ⟩\n"
