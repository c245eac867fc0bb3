"""`•gpu`."""

import gguf
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rasher
from rasher import gpu
from rasher.offload.tensors import buffer_of
from rasher.runtime.errors import BQNError
from rasher.system.evaluation import evaluate
from rasher.values import bridge

from .conftest import traffic

NAMES = "T ← •gpu.Tensor ⋄ F ← •gpu.Fetch ⋄ M ← •gpu.MatMul ⋄ "


@pytest.mark.parametrize(
    ("source", "storage", "value"),
    [
        ("T 0.5‿∞‿¯3", "f32", "0.5‿∞‿¯3"),
        ("T 2‿2⥊1‿0", "f32", "2‿2⥊1‿0"),
        ("T <3", "f32", "<3"),
        ("T 16777217‿¯2147483648", "i32", "16777217‿¯2147483648"),
        ("T 16777217‿0.1‿1e39", "f32", "16777216‿0.10000000149011612‿∞"),
        ("T 1↓'a'‿1‿2", "f32", "1‿2"),
        ('"f16" T 2049‿1e5', "f16", "2048‿∞"),
        ('"bf16" T T 257‿1', "bf16", "256‿1"),
    ],
)
def test_storage(accelerated, source, storage, value):
    tensor = evaluate(NAMES + source)
    assert buffer_of(tensor).dtype == storage
    assert bridge.match(tensor, evaluate(value))


@pytest.mark.parametrize(
    ("source", "value", "counts"),
    [
        ("F T 0‿3⥊0", "0‿3⥊0", (0, 0, 0)),
        ("F (2‿2⥊0.1) M 2‿2⥊3", "2‿2⥊0.6000000238418579", (2, 1, 1)),
        ("F (1‿2⥊1) M (2‿2⥊2) M 2‿1⥊3", "1‿1⥊24", (3, 2, 1)),
        ("a ← 2‿2⥊1 ⋄ F a⊸M⍟3 1‿2", "12‿12", (2, 3, 1)),
        ("F •gpu.Softmax 2‿2⥊5", "2‿2⥊0.5", (1, 1, 1)),
        ("+´1+2×T ↕10", "100", (1, 1, 1)),
        ("y ← T ↕4 ⋄ u ← y+1 ⋄ u ×↩ 2 ⋄ G ← {𝕊 v: ×´v-y} ⋄ G u", "120", (1, 1, 1)),
        ("y ← T 1‿2 ⋄ {y +↩ 𝕩 ⋄ 𝕩}⍟3 1 ⋄ (⌊´y)‿(9⌈´y)", "4‿9", (1, 2, 2)),
        ("y ← -T 2‿3⥊1 ⋄ ⟨≢y, ≠y, =y⟩", "⟨2‿3, 2, 2⟩", (1, 0, 0)),
        ("y ← T 1‿2 ⋄ ⟨⌽y, ⊑y, •Repr y, F y⟩", '⟨2‿1, 1, "1‿2", 1‿2⟩', (1, 0, 1)),
        ("y ← T 1‿2 ⋄ a ← ⊑y ⋄ +´0.1×y", "0.30000001192092896", (1, 1, 2)),
        ("0.1‿0.2+T 1‿2", "1.1‿2.2", (1, 0, 1)),
        ("0.1+⥊T 1‿2", "1.1‿2.1", (1, 0, 1)),
        ("0.1+F T 1‿2", "1.1‿2.1", (1, 0, 1)),
        ("(T 1‿2)+T 2‿2⥊1", "2‿2⥊2‿2‿3‿3", (2, 0, 2)),
        ("F 1+T ⟨16777217⟩", "⟨16777216⟩", (1, 1, 1)),
        ("F ÷-+T 0‿4", "∞‿¯0.25", (1, 1, 1)),
        ("y ← T ¯2.5‿7.25 ⋄ F (×y)+(⌊y)+(⌈y)+(|y)+(2|y)+(y⌊1)+(y⌈1)+y÷2", "¯4.75‿36.375", (1, 1, 1)),
    ],
)
def test_promises(accelerated, source, value, counts):
    found, moved = traffic(accelerated, NAMES + source)
    assert bridge.match(found, evaluate(value))
    assert moved == counts


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("1‿2‿3 •gpu.Dot 4‿5‿6", "32"),
        ('("f16" T 2‿2⥊↕4) •gpu.MatVec 1‿2', "2‿8"),
        ("⟨•gpu.Scan 1‿2‿3, 0 •gpu.Scan 1‿2‿3, •gpu.Scan ⟨⟩⟩", "⟨1‿3‿6, 0‿1‿3, ⟨⟩⟩"),
        ("(•gpu.ArgMin ⋈ •gpu.ArgMax) 3‿1‿4‿1", "1‿2"),
        ("2‿0‿4 •gpu.Histogram 0‿1‿2‿4‿3‿9", "2‿3"),
        ("⟨•gpu.Median ↕4, 0.25 •gpu.Quantile ↕5, 0‿1 •gpu.Quantile ↕5⟩", "⟨1.5, 1, 0‿4⟩"),
        ("⟨•gpu.Variance 1‿5, 1 •gpu.Variance 1‿5, •gpu.StdDev 1‿5⟩", "4‿8‿2"),
        ("(1‿2⥊1‿2) (•gpu.Conv2D ⋈ •gpu.Conv2D˜) 2‿3⥊↕6", "2⥊<2‿2⥊2‿5‿11‿14"),
        ("1 •gpu.Blur 2 •gpu.Blur 2‿3‿4⥊0‿9‿200‿255", "2‿3‿4⥊0‿9‿200‿255"),
    ],
)
def test_bindings(webgpu, dispatch, source, value):
    assert bridge.match(evaluate(NAMES + source), evaluate(value))


@pytest.mark.parametrize(("name", "kind"), [("Q4K", "Q4_K"), ("Q6K", "Q6_K")])
def test_quantised(accelerated, name, kind):
    layout = gguf.GGMLQuantizationType[kind]
    data = np.random.default_rng(2).integers(0, 256, (6, gguf.GGML_QUANT_SIZES[layout][1]), np.uint8)
    data[:, [1, 3] if name == "Q4K" else [-1]] &= 0x9F
    weights = gguf.dequantize(data.reshape(3, -1), layout)
    source = f"m ← 3‿512 •gpu.{name} bytes ⋄ ⟨m •gpu.MatVec 512⥊1, •gpu.Fetch m⟩"
    for given in data.tobytes(), data:
        sums, fetched = rasher.eval(source, bytes=given)
        assert_allclose(fetched, weights, 1e-5, 1e-6)
        assert_allclose(sums, weights.sum(1), 1e-3, 1e-3)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('T "ab"', "only numbers"),
        ("T 3", "array of numbers"),
        ("T ⟨1‿2⟩", "only numbers"),
        ('"f8" T 1‿2', '"f16" or "bf16"'),
        ("(2‿3⥊1) M 2‿3⥊1", "last axis"),
        ("M 1‿2", "needs a left argument"),
        ("1 F 1‿2", "takes no left argument"),
        ("1‿2 •gpu.Dot 1‿2‿3", "one length"),
        ("1.5‿0‿1 •gpu.Histogram 1‿2", "natural number"),
        ("1 •gpu.Blur 1‿1‿4⥊256", "0 to 255"),
        ("1‿256 •gpu.Q4K 143⥊@", "144 bytes"),
        ("(T 1‿2)+T 1‿2‿3", "must agree"),
    ],
)
def test_mistakes_are_named(webgpu, dispatch, source, words):
    with pytest.raises(BQNError, match=words):
        evaluate(NAMES + source)


def test_no_device(cpu, dispatch):
    assert evaluate("•gpu.Available@") == 0
    for call in "•gpu.Tensor 1‿2", "•gpu.Fetch 1‿2", "•gpu.Dot˜ 1‿2":
        with pytest.raises(BQNError, match="no GPU available"):
            evaluate(call)


def test_exhausted_memory_can_be_caught(webgpu, dispatch, monkeypatch):
    monkeypatch.setitem(webgpu.limits, "max-buffer-size", 1000)
    assert "Out of memory" in rasher.eval("•gpu.Tensor⎊•CurrentError ↕1000")


def test_dropped_tensors_keep_memory_flat(webgpu, dispatch):
    def churn(count):
        evaluate(f"x ← ↕1000 ⋄ {{t ← •gpu.Tensor x ⋄ 𝕩}}⍟{count} 0")
        return webgpu.bytes_held()

    assert churn(10) == churn(10_000)


def test_a_buffer_passes_in_as_a_resident_value(device, dispatch):
    buffer, workspace = gpu.hold(np.arange(4, dtype=np.float32)), rasher.Workspace()
    before = device.counts.uploads, device.counts.downloaded_bytes
    assert workspace.eval("kept ← b ⋄ +´2×b", b=buffer) == 12
    assert device.counts.uploads == before[0] and device.counts.downloaded_bytes <= before[1] + 4
    buffer.write([9, 9])
    buffer.free()
    assert_array_equal(workspace.eval("kept"), [0, 1, 2, 3])
