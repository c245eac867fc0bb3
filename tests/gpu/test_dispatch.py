"""Automatic dispatch gives the CPU's results, and the device really does the work."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rasher import gpu
from rasher.runtime.errors import BQNError
from rasher.system.evaluation import evaluate
from rasher.values import bridge

from .conftest import command, traffic

LARGE = Path(__file__).parents[3] / "shared" / "cases" / "large.jsonl"

# Made with the device off: bits, i8, i16, i32, a table, and reals with every awkward value.
DATA = """r ← •MakeRand 1 ⋄ n ← 1003
b ← n r.Range 2 ⋄ s ← 100-n r.Range 200 ⋄ h ← 3e4-n r.Range 6e4 ⋄ i ← ⌊2e9-n r.Range 4e9 ⋄ t ← 17‿59⥊s
f ← 0‿¯0‿1e¯310‿1e308‿∞‿¯∞∾¯6↓1e3×0.5-n r.Range 0 ⋄ g ← (0÷0)⌾(500⊸⊑) ⌽f
⟨b, s, h, i, t, f, g⟩"""

INTEGERS = [
    *["(s×h)+3-b", "(s⌊h)⌈-|i", "(s<3)∧¬b∨h≥i", "(×s)¬h⋆2", "7|i", "8|h", "(s+101)|h", "¯5|s", "i+i", "s∨h"],
    *["1000003|i×s", "(↕1003)×5", "40‿30⥊s", "t+17⥊s", "1e3⥊7", "(»t)+(«˘t)+3⌽˘t", "300»b", "¯4⌽s"],
    *["+´s×h", "5+´i", "⌊´h", "0.5⌈´b", "∧´b", "∨´s>99", "+´˘t", "⌈˝t", "+˝⎉1 t", "+˝s"],
    *["+`b", "3+`s", "⌊`h", "∨`s>98", "∧s", "∨i", "⍋s", "⍒i", "⍒b", "s⊏h", "(16|s)⊏t"],
    *["b/h", "/b", "(3|s)/i", "(17⥊b)/t", "t •math.MatMul 59‿3⥊h", "{s+3|𝕩×𝕩}⍟30 h"],
]
REALS = [
    *["(f×f)+g", "f÷g", "÷-f", "√f", "(⌊g)⌈⌈f", "f|g", "f∨g", "(f=g)+×g", "s|h", "i×i×i", "h÷s"],
    *["0.25×(»f)+«f", "⌈´f", "⌊´g", "⌈`g", "∨f", "s⊏f", "b/g", "i∨i"],
]
# The device gives up on these, or is never asked.
DECLINED = ["+´f", "+`f", "⋆s", "f⋆3", "×´s", "∧g", "⍋f", "(0×b)/s", "+´2e6×i", "-`s", "s+'a'", "⟨s⟩+⟨h⟩"]
ERRORS = ["i⊏s", "s/s", "s+t", "+´t", "1.5⌽s", "¯1⥊s", "t •math.MatMul t", "f⊏s"]


def result_of(source, x=0.0):
    """What a block's body gives, or the message of its error."""
    try:
        return bridge.call(evaluate(f"{{𝕊: {source}}}"), None, x)
    except BQNError as error:
        return bridge.make_string(error.message)


def outcome(expression, data):
    return result_of(f"b‿s‿h‿i‿t‿f‿g ← 𝕩 ⋄ {expression}", data)


def compared(device, dispatch, expression):
    """The dispatches that it took."""
    dispatch("off")
    data, show = evaluate(DATA), evaluate("•Repr")
    expected = bridge.text_of(bridge.call(show, None, outcome(expression, data)))
    dispatch("force")
    before = device.counts.dispatches
    assert bridge.text_of(bridge.call(show, None, outcome(expression, data))) == expected
    return device.counts.dispatches - before


@pytest.mark.parametrize("expression", INTEGERS)
def test_integers(fast_device, dispatch, expression, capsys, monkeypatch):
    monkeypatch.setattr("rasher.offload.settings.log", print)
    assert compared(fast_device, dispatch, expression) > 0
    assert "goes on with the cpu" not in capsys.readouterr().out


@pytest.mark.parametrize("expression", ["(s×h)+3-b", "1000003|i×s", "+´s×h", "⍒i", "⌈˝t", "(3|s)/i"])
def test_without_i64(webgpu, dispatch, expression, monkeypatch):
    monkeypatch.setattr(webgpu, "lacks", webgpu.lacks | {"i64"})
    assert compared(webgpu, dispatch, expression) > 0


@pytest.mark.parametrize("expression", REALS + INTEGERS[::5])
def test_each_device(accelerated, dispatch, expression):
    assert compared(accelerated, dispatch, expression) > 0 or "f64" in accelerated.lacks


def test_what_is_not_exact_and_errors_are_left_to_the_cpu(accelerated, dispatch):
    for expression in DECLINED + ERRORS:
        compared(accelerated, dispatch, expression)
    assert compared(accelerated, dispatch, "⟨+´f, ⋆f⟩") == 0


@pytest.mark.skipif(not LARGE.exists(), reason="../shared/cases is absent")
@pytest.mark.parametrize("part", range(2))
def test_large_cases(fast_device, dispatch, part):
    cases = [json.loads(line) for line in LARGE.read_text("utf-8").splitlines()[part::2]]
    dispatch("off")
    expected = [result_of(case["expr"]) for case in cases]
    dispatch("force")
    for case, value in zip(cases, expected, strict=True):
        before = fast_device.counts.dispatches
        assert bridge.match(result_of(case["expr"]), value), case["expr"]
        assert fast_device.counts.dispatches > before, case["expr"]


@pytest.mark.parametrize(
    ("source", "value", "counts"),
    [
        ("+´3×1+↕1000", 1501500, (0, 1, 1)),
        ("+´1000⥊3", 3000, (0, 1, 1)),
        ("x ← 1000•rand.Range 1 ⋄ (+´x+1)+(+´x+2)+⌈´x", 3000, (1, 3, 3)),
        ("x ← 1000•rand.Range 1 ⋄ {x ↩ 5|x+𝕩 ⋄ 𝕩}⍟10 1 ⋄ {x +↩ 𝕩 ⋄ 𝕩}⍟10 1 ⋄ +´x", 10000, (1, 21, 1)),
        ("x ← 1+↕1000 ⋄ (≠x)+(=x)+⊑≢x", 2001, (0, 0, 0)),
        ("x ← 1+↕1000 ⋄ (⊑x)+(1⊑x)+⌈´x", 1003, (0, 2, 2)),
    ],
)
def test_traffic(fast_device, dispatch, source, value, counts):
    dispatch("force")
    assert traffic(fast_device, source) == (value, counts)


def test_compiled_loops_leave_arrays_on_the_device(webgpu):
    on = {
        "RASHER_GPU_BACKEND": "webgpu",
        "RASHER_GPU_DEBUG": "1",
        "RASHER_GPU": "force",
        "RASHER_JIT": "force",
    }
    loop = "x ← 1000•rand.Range 1 ⋄ {x ↩ 5|x+𝕩 ⋄ x +↩ 1 ⋄ 𝕩}⍟40 1 ⋄ +´x"
    result = command("-p", loop, **on)
    assert (result.stdout, result.stderr.count("[gpu] upload"), result.stderr.count("[gpu] download")) == (
        "5000\n",
        1,
        1,
    )
    short = "t ← •gpu.Tensor 1‿2 ⋄ a ← ⊑t ⋄ F ← {+´0.1×𝕩} ⋄ {𝕊: F 1‿2}⍟40 0 ⋄ {𝕊: (F t)⌊+´0.1×t}⍟40 0"
    assert command("-p", short, **on).stdout == "0.30000001192092896\n"


def test_a_changed_array_is_uploaded_again(fast_device, dispatch):
    dispatch("force")
    source = "x ← 99•rand.Range 1 ⋄ a ← +´x ⋄ x 1⌾(3⊸⊑)↩ ⋄ b ← +´x ⋄ x ∾↩ 1 ⋄ c ← +´x ⋄ x +↩ 1 ⋄ x ∾↩ 5"
    assert bridge.items_of(evaluate(f"{source} ⋄ x 0⌾⊑↩ ⋄ a‿b‿c‿(+´x)")) == [0, 1, 2, 106]


def test_work_ends_before_a_clock_is_read(webgpu, dispatch):
    dispatch("force")
    assert traffic(webgpu, "{x ← 1+↕𝕩 ⋄ t ← •MonoTime@ ⋄ ≠x} 1000")[1] == (0, 1, 0)


def test_memory_is_freed_with_the_array(webgpu, dispatch):
    dispatch("force")

    def churn():
        evaluate("x ← ↕1e4 ⋄ {x ↩ 99|x+1e4•rand.Range 9 ⋄ 𝕩}⍟50 0 ⋄ x ↩ 0")
        return webgpu.bytes_held()

    assert churn() == churn()


@pytest.mark.parametrize("fault", ["allocate", "launch"])
def test_a_failing_device_leaves_the_work_to_the_cpu(webgpu, dispatch, monkeypatch, fault):
    dispatch("force")
    step = evaluate("x ← 3×↕1000 ⋄ {𝕊: x ↩ ∨x+1 ⋄ +´x}")

    def fail(*arguments):
        raise (gpu.DeviceMemoryError if fault == "allocate" else gpu.DeviceError)("it broke")

    assert bridge.call(step, None, 0.0) == 1499500
    webgpu.sync()
    monkeypatch.setattr(webgpu, fault, fail)
    assert bridge.call(step, None, 0.0) == 1500500


def test_threads(fast_device, dispatch):
    dispatch("force")
    function = evaluate("x ← ↕1000 ⋄ {+´x+𝕩}")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: bridge.call(function, None, float(n)), range(2, 40)))
    assert found == [499500 + 1000 * n for n in range(2, 40)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_the_arrays(fast_device, dispatch):
    dispatch("force")
    function = evaluate("x ← 1+↕1000 ⋄ {+´x×𝕩}")
    if not (child := os.fork()):
        status = 1
        try:
            status = int(bridge.call(function, None, 2.0) != 1001000)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_switches(webgpu):
    source, on = "+´2×↕1000", {"RASHER_GPU_BACKEND": "webgpu", "RASHER_GPU_DEBUG": "1"}
    forced = command("-p", source, "-p", "+´9•rand.Range 1", RASHER_GPU="force", **on)
    assert forced.stdout == "999000\n0\n"
    lines = [line.split()[:2] for line in forced.stderr.splitlines()]
    assert [lines.count(["[gpu]", word]) for word in ("upload", "dispatch", "download")] == [1, 2, 2]
    assert forced.stderr.count(" ms, gpu ") == 2
    off = command("--no-gpu", "-p", source, "-p", "•gpu.Available@", RASHER_GPU="force", **on)
    assert (off.stdout, off.stderr) == ("999000\n0\n", "")
    assert command("--version", RASHER_GPU="auto", **on).stdout.endswith(f"gpu: {webgpu.adapter}\n")
    assert command("--version", RASHER_GPU="auto", RASHER_GPU_BACKEND="cpu").stdout.endswith("gpu: none\n")
    assert "auto, off or force" in command("-p", "+´↕1e7", RASHER_GPU="yes").stderr


def test_a_short_program_touches_no_gpu_library():
    result = command(
        "-p", "(+´↕10)+≠⌽↕1e7", RASHER_GPU_BACKEND="webgpu", RASHER_GPU="auto", PYTHONPROFILEIMPORTTIME="1"
    )
    assert result.stdout == "10000045\n"
    assert not {"wgpu", "cupy", "numpy", "rasher.gpu"} & set(result.stderr.split())
