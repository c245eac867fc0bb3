import array
import datetime
import gc
import math
import mmap
import multiprocessing
import signal
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rasher
from rasher.runtime import memory


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("1+1", 2),
        ("÷4", 0.25),
        ("2⋆53", 2**53),
        ("1e300", 1e300),
        ("∞", math.inf),
        ('"a𝕩"', "a𝕩"),
        ('""', ""),
        ("1↓⟨1,'a'⟩", "a"),
        ("'a'", rasher.Character("a")),
    ],
)
def test_results(source, expected):
    result = rasher.eval(source)
    assert (result, type(result)) == (expected, type(expected))
    assert rasher.eval(f"x ≡ {source}", x=result) == 1


def test_names():
    assert rasher.eval("source+myVar", source=1, my_var=2) == 3
    assert rasher.eval("x↩x+1 ⋄ {𝕩+x}", x=1)(5) == 7
    with pytest.raises(ValueError, match="twice"):
        rasher.eval("x", x=1, X=2)
    with pytest.raises(ValueError, match="not a name"):
        rasher.eval("1", **{"a b": 1})
    with pytest.raises(rasher.BQNError, match="Undefined"):
        rasher.eval("x")


def test_a_workspace_keeps_variables():
    space = rasher.Workspace(n=1)
    bump = space.eval("{n+↩𝕩×step}", step=10)
    space["step"] = 100
    assert (bump(2), space.eval("m←n"), dict(space)) == (201, 201, {"n": 201, "step": 100, "m": 201})
    del space["m"]
    assert "m" not in space and space.eval("m←3") == 3


def test_functions_modifiers_and_namespaces():
    minus = rasher.eval("-")
    assert (minus(3), minus(5, 3)) == (-3, 2)
    with pytest.raises(TypeError, match="not 3"):
        minus(1, 2, 3)
    assert rasher.eval("´")(minus)([1, 2, 3]) == 2
    assert rasher.eval("{𝔽𝔾𝕩}")(minus, math.sqrt)(4) == -2
    counter = rasher.eval("total⇐0 ⋄ AddOn⇐{total+↩𝕩}")
    counter.add_on(4)
    assert len({counter.add_on, counter.AddOn, minus}) == 2
    assert (counter.total, dir(counter), hasattr(counter, "other")) == (4, ["addon", "total"], False)
    assert rasher.eval("o.a+o.bC", o={"a": 1, "b_c": 2}) == 3


def test_python_callables():
    assert rasher.eval("(F 1) ⋈ 2 F 3", f=lambda *both: list(both)).tolist() == [[1], [2, 3]]
    assert rasher.eval("f", f=len) is len
    assert rasher.eval("@ ≡ F 1", f=[].append) == 1
    assert rasher.eval("F⎊•CurrentError 0", f=lambda x: 1 / x).startswith("ZeroDivisionError")
    with pytest.raises(rasher.BQNError) as caught:
        rasher.eval("{F¨𝕩} 1‿0", f=lambda x: 1 / x)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert rasher.eval("F⎊•CurrentError 0", f=rasher.Workspace().eval("1‿2⊸!").__call__) == [1, 2]


def test_errors_have_a_message_and_a_position():
    with pytest.raises(rasher.BQNError) as caught:
        rasher.eval("a←1‿2\n{𝕩+a} ↕3")
    error = caught.value
    assert (error.message[:2], error.line, error.column) == ("+:", 2, 3)
    assert "{𝕩+a} ↕3\n    ^" in str(error)
    with pytest.raises(rasher.BQNError, match="⟨ 1 2 ⟩"):
        rasher.eval("1‿2⊸!")(0)


def test_output_and_exit(capsys):
    with pytest.raises(SystemExit) as caught:
        rasher.eval('•Out "é" ⋄ •term.OutRaw "b" ⋄ •Exit 3')
    assert (capsys.readouterr().out, caught.value.code) == ("é\nb", 3)


def test_an_array_in_python():
    a, model = rasher.eval("2‿3‿4⥊↕24"), np.arange(24).reshape(2, 3, 4)
    assert (a.shape, len(a), a[1, -1, 2], a.tolist()) == ((2, 3, 4), 2, 22, model.tolist())
    for key in 1, (0, 2), np.s_[::-1], np.s_[:, 1:, ::2], np.s_[1, :, -1], np.s_[5:], ():
        assert (a[key].shape, a[key].tolist()) == (model[key].shape, model[key].tolist())
    with pytest.raises(IndexError):
        a[2]
    assert repr(a[0, :2, 0]) == "⟨ 0 4 ⟩"
    assert list(rasher.eval('2‿2⥊"abcd"')) == ["ab", "cd"]
    assert rasher.eval('⟨1, "ab", ⟨2.5⟩, <3⟩').tolist() == [1, "ab", [2.5], 3]
    assert rasher.eval("2‿0⥊0").tolist() == [[], []]


@pytest.mark.parametrize(
    ("source", "storage"), [("3⥊1", bool), ("↕100", "i1"), ("↕999", "i2"), ("↕1e5", "i4"), ("÷↕9", "f8")]
)
def test_numpy_gets_floats_of_its_own(source, storage):
    a = rasher.eval(source)
    floats = np.asarray(a)
    assert floats.dtype == np.float64 and floats.tolist() == a.tolist()
    floats[:] = 7
    stored = a.stored()
    assert stored.dtype == storage and not stored.flags.writeable and stored.tolist() == a.tolist()
    assert storage is bool or np.shares_memory(stored, a.stored())
    assert np.asarray(a, np.float32).dtype == np.float32


def test_other_arrays_in_numpy():
    assert not np.signbit(np.asarray(rasher.eval("¯1×x", x=np.zeros(99)))).any()
    assert (
        np.asarray(rasher.eval("1↓⟨'a',1,2⟩")).dtype == np.asarray(rasher.eval("0⥊<⟨⟩")).dtype == np.float64
    )
    letters = rasher.eval('2‿2⥊"ab⍉𝕩"')
    assert rasher.eval("x", x=np.asarray(letters)) == letters
    assert np.asarray(rasher.eval('"ab"‿1')).tolist() == ["ab", 1]
    assert np.asarray(rasher.eval("⟨1‿2, 3‿4⟩"), float).shape == (2, 2)
    with pytest.raises(OverflowError):
        np.asarray(rasher.eval("1‿300"), np.int8)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", "?bBhHiIlLqQefdg")
@pytest.mark.parametrize("size", [0, 3, 40_000])
def test_every_real_type_and_layout(code, order, size):
    kind = np.dtype(code).newbyteorder(order)
    x = (np.arange(size * 6) % 120).astype(kind).reshape(size, 2, 3)
    if kind.kind in "iu" and size:
        x[0, 0, :2] = max(np.iinfo(kind).min, -(2**53)), min(np.iinfo(kind).max, 2**53)
    unaligned = np.frombuffer(b" " + x.tobytes(), kind, offset=1).reshape(x.shape)
    for view in x, x.T, x[::-1, :, ::2], unaligned, np.broadcast_to(x[:, :1], x.shape):
        assert np.array_equal(np.asarray(rasher.eval("x", x=view)), view.astype(float))


@pytest.mark.parametrize("code", "BHIQ")
@pytest.mark.parametrize("place", [0, 5, 300_000, -1])
def test_one_large_unsigned_integer(code, place):
    x = np.ones(300_003, code)
    assert rasher.eval("⌈´x", x=x) == 1
    x[place] = high = min(np.iinfo(code).max // 2 + 1, 2**40)
    assert rasher.eval("⌈´x", x=x) == high


def test_other_data():
    values = [
        np.float32(0.5),
        np.int64(2),
        np.True_,
        (1, [2, "x"]),
        range(2),
        b"a\xff",
        np.array(["ab", "c"]),
    ]
    assert rasher.eval("x", x=values).tolist() == [0.5, 2, 1, [1, [2, "x"]], [0, 1], "aÿ", ["ab", "c"]]
    assert rasher.eval("+´x", x=array.array("h", [1, 2])) == rasher.eval("+´x", x=np.ma.array([1, 2])) == 3
    assert rasher.eval("≢x", x=np.array(5)) == []

    class Tensor:
        __dlpack__, __dlpack_device__ = np.arange(4.0).__dlpack__, np.arange(4.0).__dlpack_device__

    assert rasher.eval("+´x", x=Tensor()) == 6


def test_buffers_inside_other_values():
    from rasher import gpu

    buffer = gpu.hold(np.arange(3, dtype=np.float32))
    assert rasher.eval("⟨∾x, +´o.b, +´F 0⟩", x=[buffer, [5]], o={"b": buffer}, f=lambda _: buffer) == [
        [0, 1, 2, 5],
        3,
        3,
    ]


def test_pandas():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": [1, 2], "b": [0.5, math.nan], "c": ["x", "yz"]})
    assert rasher.eval("⟨+´a, =˜b, ≠¨c⟩", **dict(frame.items())) == [3, [1, 0], [1, 2]]
    assert rasher.eval("x", x=frame[["a", "c"]]).tolist() == [[1, "x"], [2, "yz"]]
    assert rasher.eval("+´x", x=frame.a.astype("Int64")) == 3
    for column, reason in [
        (pandas.Series([1, None], dtype="Int64"), "missing"),
        (pandas.Series(["a", None]), "missing"),
        (frame.assign(a=2**53 + 1)[["a", "b"]], "2\\*\\*53"),
        (pandas.Series(pandas.date_range("2020", periods=2, tz="UTC")), "dates"),
    ]:
        with pytest.raises((TypeError, ValueError), match=reason):
            rasher.eval("x", x=column)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (2**53 + 1, "2..53"),
        ([-(2**53) - 1], "2..53"),
        (np.array([0, 2**53 + 1]), "2..53"),
        (np.array([2**64 - 1], np.uint64), "2..53"),
        (np.uint64(2**60), "2..53"),
        (1j, "complex"),
        (np.ones(2, complex), "complex"),
        (np.ma.array([1, 2], mask=[0, 1]), "masked"),
        (np.ma.masked, "masked"),
        (datetime.date(2020, 1, 1), "dates"),
        (np.array(["2020"], "M8[Y]"), "dates"),
        (np.timedelta64(1, "s"), "durations"),
        (None, "None"),
        ({1}, "set"),
    ],
    ids=repr,
)
def test_what_is_refused(value, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        rasher.eval("x", x=value)


@pytest.mark.parametrize("code", "dihb")
def test_contiguous_data_is_borrowed(code):
    x = np.ones(1 << 22, code)
    source = "F←{+´1↓𝕩} ⋄ fs←⟨F⟩ ⋄ (F x) + ≠⥊2‿∘⥊x"
    tracemalloc.start()
    memory.set_limit(memory.bytes_held() + (3 << 20))
    try:
        assert rasher.eval(source, x=x) == rasher.eval("{x←𝕩 ⋄" + source + "}")(x) == 2 * x.size - 1
        assert tracemalloc.get_traced_memory()[1] < 3 << 20
    finally:
        memory.set_limit(1 << 60)
        tracemalloc.stop()
    assert rasher.eval("⊢")(x).stored().dtype == code


KEEPERS = [
    "⊢",
    "1⊸↓",
    "⥊",
    "⌊",
    "1⊸+",
    "<",
    "<˘4‿∘⊸⥊",
    "32‿8•bit._cast",
    "¯900⊸↑⋈900⊸↑",
    "⌽",
    "»",
    "5⌾⊑",
    "⊢˜∾⟨⟩˙",
]


@pytest.mark.parametrize("size", [4000, 80_000])
@pytest.mark.parametrize("f", KEEPERS)
def test_neither_side_sees_the_other_write(f, size):
    model = np.arange(size, dtype=np.int32)
    expected, x = rasher.eval(f"({f}) ↕{size}"), model.copy()
    closure = rasher.eval(f"{{kept←({f}) 𝕩 ⋄ {{𝕊: kept}}}}")(x)
    space = rasher.Workspace()
    space.eval(f"y←({f}) x", x=x)
    with pytest.raises(rasher.BQNError):
        space.eval(f"z←0 ⋄ {{z↩({f}) 𝕩 ⋄ !0}}")(x)
    results = [rasher.eval(f)(x), rasher.eval(f"({f}) x", x=x)]
    assert np.array_equal(x, model)
    results.append(rasher.eval(f"{{y←({f}) 𝕩 ⋄ Spoil 0 ⋄ y}}", spoil=x.fill)(x))
    assert [*results, closure(0), space["y"], space["z"]] == [expected] * 6
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("loop", ["F¨x", "F´x", "F`x", "F˘∘‿40⥊x", "x F¨x", "1‿2 F⌜x", "F˝∘‿40⥊x", "F⚇0 x"])
def test_a_callback_cannot_change_an_array_in_a_loop(loop):
    def spoil(*arguments):
        x.fill(-1)
        return rasher.eval("+")(*arguments)

    x = np.arange(400.0)
    assert rasher.eval(loop, x=x, f=spoil) == rasher.eval(loop, x=list(range(400)), f=rasher.eval("+"))


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8", timeout=100)
    assert result.returncode == 0, result.stdout[-300:] + result.stderr
    return result.stdout


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
def test_foreign_memory_is_not_overrun_and_any_nan_is_safe():
    run_python(f"import runpy; runpy.run_path({__file__.replace('test_api', 'guarded_memory')!r})")


def test_deep_recursion_on_any_thread():
    code = """if 1:
        import rasher, threading
        def overflow():
            endless = []
            endless.append(endless)
            space = rasher.Workspace(back=lambda x: space["F"](x))
            space.eval("F←{Back 𝕩}")
            for source in "{1+𝕊𝕩} 0", "≡<⍟1e6 0", "•Fmt <⍟1e6 0", "F 0", None:
                try:
                    space.eval(source) if source else rasher.eval("x", x=endless)
                except rasher.BQNError as error:
                    print(error.message)
        overflow()
        for size in 1 << 23, 1 << 18, 1 << 17:
            threading.stack_size(size)
            (thread := threading.Thread(target=overflow)).start()
            thread.join()
    """
    assert run_python(code) == "Stack overflow\n" * 20


@pytest.mark.parametrize("source", ["⊢•_while_ 1 𝕩", "{𝕊: +´x×x}•_while_ 1 𝕩", "{1⊸+•_while_(≥⟜0) 𝕩}¨x"])
def test_running_code_lets_other_threads_run(source):
    code = f"""if 1:
        import _thread, threading, numpy, rasher
        loop = rasher.eval("{{{source}⊣𝕩}}", x=numpy.ones(10**6))
        threading.Timer(0.05, _thread.interrupt_main).start()
        try:
            loop(0)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(code) == "stopped\n"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer")
def test_signals_reach_running_code():
    code = """if 1:
        import rasher, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        loop = rasher.eval("⊢•_while_ 1⎊0")
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            loop(0)
        except KeyboardInterrupt:
            print(rasher.eval("1+1"))
    """
    assert run_python(code) == "2\n"


def work(seed):
    x = np.random.default_rng(seed).integers(1000, size=300_000, dtype=np.int32)
    space = rasher.Workspace()
    space.eval("s←∧x ⋄ total←0 ⋄ {total+↩𝕩⊑s}¨↕≠s", x=x)
    return space.eval("⟨total, +´s×2⟩") == [int(x.sum()), 2 * int(x.sum())]


def test_threads():
    shared = rasher.Workspace(n=0)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(16)))
        list(pool.map(shared.eval, ["{𝕊: n↩n+1}¨↕1e5"] * 16))
    assert shared["n"] == 1_600_000


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_child_processes(method):
    assert work(0)
    f = rasher.eval("{+´↕𝕩×k}", k=100_000)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map(f, [2, 3]) == [f(2), f(3)]
        assert pool.apply(rasher.eval, ['⊢•_while_ 1•_maxTime_ 0.01⎊"late" 0']) == "late"
        with pytest.raises(rasher.BQNError, match="↕"):
            pool.apply(f, [-1])


def test_the_import_is_light():
    code = "import sys, rasher; rasher.eval('+´↕x', x=5); print({'numpy', 'llvmlite'} & set(sys.modules))"
    assert run_python(code) == "set()\n"
