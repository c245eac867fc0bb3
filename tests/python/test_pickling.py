import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

import rasher


def again(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize(
    "source",
    [
        "67⥊1‿0",
        "2‿3⥊π",
        "1↓↕1e5",
        '2‿2⥊"a⍉𝕩d"',
        "<1",
        '⟨1, "a", @, ⟨+, ´⟩⟩',
        '0⥊<"ab"',
        '0‿3⥊""',
        "⟨+´÷≠, -⊢, 1‿2⊸+⌾⊑⟩",
        "•math.Sin‿•Out‿•_while_",
    ],
)
def test_data_and_tacit_functions(source):
    value = rasher.eval(source)
    assert again(value) == value
    assert rasher.eval("≡○(1↑0⥊⊢)")(again(value), value) == 1


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{𝕩+k}", 13),
        ("a←2 ⋄ {b←𝕩 ⋄ {c←𝕩 ⋄ {a×b×c×k×𝕩}} 5} 7", 2100),
        ("Even←{𝕩=0 ? 1; Odd 𝕩-1} ⋄ Odd←{𝕩=0 ? 0; Even 𝕩-1} ⋄ Odd", 1),
        ("_twice←{𝔽𝔽𝕩} ⋄ k⊸+_twice", 23),
        ("{𝕊x: x+k; 𝕊⁼x: x-k}⁼", -7),
        ("k {v←𝕗 ⋄ {v+𝕩}}", 13),
        ("{k←1 ⋄ {𝕩+k}}", 4),
        ("ns←{a⇐4 ⋄ F⇐{a+𝕩+•math.Cbrt 8}} ⋄ {ns.F 𝕩}", 9),
        ("fs←⟨{𝕩>0 ? 1+(⊑fs){𝕎𝕩}𝕩-1; k}⟩ ⋄ ⊑fs", 13),
        ("m←1‿3•HashMap 5‿6 ⋄ 0 m.Set m ⋄ {(m.Get 0).Get 𝕩}", 6),
        ("{G 𝕩}", 6),
        ("e←•ReBQN{primitives⇐⟨'+'‿×⟩} ⋄ E \"{𝕩+𝕩}\"", 9),
    ],
)
def test_functions_take_what_they_capture(source, expected):
    f = rasher.eval(source, k=10, g=math.factorial)
    assert f(3) == again(f)(3) == again(again(f))(3) == expected


def test_sharing_is_kept_within_a_pickle_and_broken_by_it():
    counter = rasher.eval("{n←𝕩 ⋄ Add⇐{n+↩𝕩} ⋄ Get⇐{𝕊: n}} 1")
    add, get, whole = again([counter.add, counter.get, counter])
    add(10)
    assert (get(0), whole.get(0), counter.get(0), copy.deepcopy(whole).add(1), get(0)) == (11, 11, 1, 12, 11)


def test_a_generator_goes_on_from_where_it_was():
    draw = rasher.eval("r←•MakeRand 1 ⋄ r.Range 9 ⋄ {(r.Range 𝕩) ∾ r.Deal 9}")
    assert again(draw)(1000) == draw(1000)


def test_only_what_is_used_is_taken():
    space = rasher.Workspace(big=np.zeros(10**5), unpicklable=lambda x: x, k=1)
    assert len(pickle.dumps(space.eval("{big←𝕩 ⋄ big+k}"))) < 2000


def test_errors_keep_their_place():
    with pytest.raises(rasher.BQNError) as caught:
        again(rasher.eval("a←1\n F←{𝕩+'a'}"))("b")
    assert (again(caught.value).line, again(caught.value).column) == (2, 6)


def test_refusals(monkeypatch):
    with pytest.raises(pickle.PicklingError, match="Lines cannot be pickled"):
        pickle.dumps(rasher.eval("•file.Lines"))
    data = pickle.dumps(rasher.eval("↕3"))
    monkeypatch.setattr(rasher, "__version__", "0")
    with pytest.raises(pickle.UnpicklingError, match="this is 0"):
        pickle.loads(data)


def test_another_process():
    data = pickle.dumps(rasher.eval("{+´w×𝕩}", w=np.arange(1000.0)))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(2))"
    assert subprocess.check_output([sys.executable, "-c", code], input=data).strip() == b"999000"


def test_a_workspace():
    space = rasher.Workspace(n=1)
    space.eval("Add←{n+↩𝕩}")
    other = again(space)
    assert (other.eval("m←Add 5"), other["n"], space["n"], list(other)) == (6, 6, 1, ["n", "add", "m"])


def test_namespace_that_exports_an_earlier_variable():
    workspace = rasher.Workspace(a=1)
    namespace = workspace.eval("a⇐2 ⋄ Increment⇐{a+↩𝕩}")
    copy = pickle.loads(pickle.dumps(namespace))
    assert (namespace.increment(1), copy.increment(10)) == (3, 12)
    assert (workspace["a"], namespace.a, copy.a) == (3, 3, 12)
    assert rasher.eval("a⇐a+1", a=1).a == 2
    assert rasher.eval("a⇐ ⋄ b⇐≠a", a=[1, 2]).a == [1, 2]
    assert workspace.eval("•ns.Values n", n=namespace)[0] == 3
