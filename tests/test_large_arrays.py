"""Paths that only very large arrays take, against NumPy."""

import numpy as np
import pytest

from rasher.kernels.kinds import F64, I32
from rasher.system.evaluation import evaluate
from rasher.values import bridge

random = np.random.default_rng(1)


def stored(values):
    kind, dtype = (F64, "f8") if values.dtype.kind == "f" else (I32, "i4")
    return bridge.make_array(
        values.shape, bridge.from_bytes(values.astype(dtype).tobytes(), kind, values.size)
    )


def run(function, *arguments):
    *w, x = map(stored, arguments)
    result = bridge.call(evaluate(function), w[0] if w else None, x)
    return np.frombuffer(bridge.to_bytes(result, F64)).reshape(bridge.shape_of(result))


@pytest.mark.parametrize(
    ("function", "model"),
    [
        ("{𝕩+1}", lambda x: x + 1),
        ("{𝕩×1e9}", lambda x: x * 1e9),
        ("⌽", lambda x: x[::-1]),
        ("{3⌽𝕩}", lambda x: np.roll(x, -3)),
        ("{𝕩∾0.5}", lambda x: np.append(x, 0.5)),
        ("+`", np.cumsum),
        ("⌈`", np.maximum.accumulate),
        ("{(𝕩>¯90)/𝕩}", lambda x: x[x > -90]),
        ("{/𝕩>¯90}", lambda x: np.flatnonzero(x > -90)),
        ("{3/𝕩}", lambda x: np.repeat(x, 3)),
        ("{+˝∘‿3⥊𝕩}", lambda x: x.reshape(-1, 3).sum(0)),
        ("{+´˘1‿∘⥊𝕩}", lambda x: [x.sum()]),
    ],
)
def test_results_that_are_written_past_the_caches(function, model):
    x = random.integers(-100, 100, 7_000_011)
    assert np.array_equal(run(function, x), model(x))


@pytest.mark.parametrize(
    ("function", "model"),
    [
        ("3⊸↓", lambda x: x[3:]),
        ("72⊸↓", lambda x: x[72:]),
        ("1‿0‿1⊸∾", lambda x: np.append([1, 0, 1], x)),
        ("⋈+´", lambda x: [x.sum()]),
        ("⋈-´", lambda x: [x[::2].sum() - x[1::2].sum()]),
        ("3⊸/", lambda x: np.repeat(x, 3)),
        ("⍒", lambda x: np.argsort(-x, kind="stable")),
        ("2⊸↕", lambda x: np.stack([x[:-1], x[1:]], 1)),
        ("≠⥊7⊸↑", lambda x: np.resize(x[:7], len(x))),
        ("≠`˘∘‿7⊸⥊", lambda x: x.reshape(-1, 7).cumsum(1) % 2),
        ("∨`∘‿7⊸⥊", lambda x: np.maximum.accumulate(x.reshape(-1, 7))),
        ("∧`∘‿7⊸⥊", lambda x: np.minimum.accumulate(x.reshape(-1, 7))),
        ("∨`(∘‿7⊸⥊)∧⎉1 0<↕∘7", lambda x: np.maximum.accumulate(x.reshape(-1, 7) * (np.arange(7) > 0))),
        ("∨`(22⥊0)⊸∾", lambda x: np.maximum.accumulate(np.append(np.zeros(22), x))),
        ("∧", np.sort),
        ("⊒", lambda x: np.where(x, x.cumsum(), (1 - x).cumsum()) - 1),
        ("≠`7‿∘⊸⥊", lambda x: x.reshape(7, -1).cumsum(0) % 2),
    ],
)
def test_bits_that_threads_share(function, model):
    x = random.integers(0, 2, 7 * 1_300_001)
    assert np.array_equal(run(f"({function}) 1⊸=", x), model(x))


@pytest.mark.parametrize("span", [300, 60_000, 3_000_000])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_searches_in_which_new_keys_become_rare(span, has_gaps):
    w = random.integers(0, min(span, 60_000), 2_000_003) * (span // min(span, 60_000))
    if has_gaps:
        w[w % 97 == 5] = 0
        w[-3:] = 102, 5, 102
    x = np.append(w[-9:], random.integers(-5, span + 5, 100_000))
    values, firsts = np.unique(w, return_index=True)
    places = np.searchsorted(values, x).clip(max=len(values) - 1)
    assert np.array_equal(run("⊐", w, x), np.where(values[places] == x, firsts[places], len(w)))
    assert np.array_equal(run("∊˜", w, x), np.isin(x, w))
    assert np.array_equal(run("⊐", w), np.argsort(np.argsort(firsts))[np.searchsorted(values, w)])


@pytest.mark.parametrize("limit", [100, 30_000])
def test_bins_of_long_narrow_lists(limit):
    w, x = np.sort(random.integers(-limit, limit, limit * 20)), random.integers(-limit, limit, limit * 9)
    narrow = "○•internal.Squeeze"
    assert np.array_equal(run("⍋" + narrow, w, x), np.searchsorted(w, x, "right"))
    assert np.array_equal(run("⌽⊸⍒" + narrow, w, x), len(w) - np.searchsorted(w, x, "left"))


@pytest.mark.parametrize("settler", [0, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("later", [-0.5, 0, np.inf, 5e-324])
def test_products_that_settle(settler, later):
    x = random.choice([-1.0, 1.0], 9_001)
    x[-100], x[777] = settler, later
    with np.errstate(all="ignore"):
        assert np.array_equal(run("⋈×´", x), [np.multiply.accumulate(x[::-1])[-1]], equal_nan=True)


def test_progressive_index_of_a_long_list():
    x = random.integers(0, 1000, 400_000)
    assert np.array_equal(run("{𝕩⊒∧𝕩}", x), np.argsort(x, kind="stable"))


@pytest.mark.parametrize("scale", [1, 0.25])
@pytest.mark.parametrize(
    ("size", "repeats"), [(2_200_000, 100_000), (140_000, 9), (530_000, 1), (530_000, 200_000)]
)
def test_self_searches_of_many_distinct_keys(scale, size, repeats):
    x = random.integers(0, 2**31, size) * scale
    x[-repeats:] = x[random.integers(0, 50_000, repeats)]
    order = np.argsort(x, kind="stable")
    counts = np.empty(len(x))
    counts[order] = np.arange(len(x)) - np.searchsorted(x[order], x[order])
    assert np.array_equal(run("⊒", x), counts)
    assert np.array_equal(run("⍷", x), x[counts == 0])
    assert np.array_equal(x[counts == 0][run("⊐", x).astype(int)], x)
    assert np.array_equal(run("⍋", x), order)


@pytest.mark.parametrize("limit", [None, 2, 1500, 2**15, 2**20])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(1, 1, 1), (7, 401, 35), (403, 193, 531)])
def test_matrix_products_add_from_the_right(rows, inner, columns, limit):
    w, x = (
        random.normal(size=shape) if limit is None else random.integers(-limit, limit, shape)
        for shape in [(rows, inner), (inner, columns)]
    )
    expected = np.zeros((rows, columns))
    for step in reversed(range(inner)):
        expected = np.outer(w[:, step], x[step]) + expected
    assert np.array_equal(run("+˝∘×⎉1‿∞", w, x), expected)
    assert np.allclose(run("•math.MatMul", w, x), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "claim",
    [
        "(2=+´b)∧(n-3‿1)≡/b",
        "(1‿1≡b/b)∧⟨n-3⟩≡b⊐⟨1⟩",
        "1‿0‿0‿1≡((n-1)∾0‿¯2‿¯3)⊏b",
        "(1‿0‿1≡3↑⌽b)∧0‿1‿0≡¯3↑»b",
        "(1‿1‿0≡3↑∨b)∧1‿1‿0≡¯3↑≠`b",
        "(((n-2)∾2)≡/⁼b)∧(0∾n-3)≡/∊b",
        "0‿0‿1≡¯3↑∨´˘∘‿5⥊b",
    ],
)
def test_indices_past_32_bits(claim):
    assert evaluate(f"n←5×2⋆29 ⋄ b←(-n)↑1‿0‿1 ⋄ {claim}") == 1


def test_each_leaves_the_owner_of_a_view_whole():
    assert evaluate("{(↕20)≡⊑¨1↓<¨¯1∾↕20}¨↕3 ⋄ (1+↕20)≡{⊑𝕩}¨1↓<¨↕21") == 1
