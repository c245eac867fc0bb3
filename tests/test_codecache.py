"""Compiled code is right whatever state the disk cache is in."""

import ctypes
import os
import stat
import subprocess
import sys

import pytest

from rasher.kernels import targets
from rasher.runtime import cache, codecache

CODE = """
declare double @cbrt(double)
define double @both(double %x) {
  %root = call double @cbrt(double %x)
  %result = fadd double %root, 1.0
  ret double %result
}"""
Function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("RASHER_CACHE_DIR", str(tmp_path))
    return tmp_path / "store"


def run():
    code = codecache.Linked(CODE, "both")
    return Function(code.address)(8)


def test_cached_code_is_linked_afresh(monkeypatch):
    assert run() == 3
    monkeypatch.delattr(targets, "object_code")
    assert run() == 3


def test_each_instruction_set_has_an_entry_of_its_own(store):
    for level in targets.LEVELS * 2:
        codecache.object_code(CODE, level)
    assert len(list(store.iterdir())) == len(targets.LEVELS)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_second_run_of_a_hot_block_needs_no_compiler(store, damaged):
    script = (
        "import rasher, rasher.runtime.workshop as it;"
        "print(rasher.eval('{𝕩<2?𝕩;(𝕊𝕩-1)+𝕊𝕩-2}20'), it._workshop is not None)"
    )

    def output():
        settings = os.environ | {"RASHER_JIT": "force"}
        return subprocess.check_output([sys.executable, "-c", script], env=settings, text=True).split()

    assert output() == ["6765", "True"]
    for entry in store.iterdir() if damaged else []:
        entry.write_bytes(entry.read_bytes()[:-1])
    assert output() == ["6765", str(damaged)]


def test_unknown_symbol_is_an_error():
    with pytest.raises(RuntimeError, match=r"both|outside"):
        codecache.Linked(CODE.replace("cbrt", "outside"), "both")


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:99] + b"?" + b[100:]])
def test_damaged_entry_is_replaced(store, damage):
    run()
    (entry,) = store.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert run() == 3
    assert entry.read_bytes() == whole


def test_entry_under_another_key_or_version_is_a_miss(store, monkeypatch):
    cache.write("a", b"first")
    (entry,) = store.iterdir()
    first = entry.read_bytes()
    entry.unlink()
    cache.write("b", b"second")
    next(store.iterdir()).write_bytes(first)
    assert cache.read("b") is None
    cache.write("b", b"second")
    monkeypatch.setattr(cache, "__version__", "other")
    assert cache.read("b") is None


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_cache_is_private(store):
    cache.write("a", b"data")
    (entry,) = store.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store, entry)] == [0o700, 0o600]
    entry.chmod(0o666)
    assert cache.read("a") is None


def test_unwritable_cache_is_no_error(store):
    store.write_text("a file where the folder should be")
    assert run() == 3


def test_least_recently_used_entries_go(store, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 250_000)
    cache.write("a", bytes(100_000))
    cache.write("b", bytes(100_000))
    for entry in store.iterdir():
        os.utime(entry, (0, 0))
    cache.read("a")
    cache.write("c", bytes(100_000))
    assert [cache.read(key) is not None for key in "abc"] == [True, False, True]


def test_import_leaves_llvm_alone():
    script = "import sys, rasher.runtime.codecache; assert 'llvmlite.binding' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
