import os
import subprocess
import sys

import numpy as np
import pytest

import rasher

array = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
blocks = pytest.importorskip("rasher.dask")

X = np.arange(60.0).reshape(10, 6)


@pytest.mark.parametrize(
    ("f", "expected"),
    [("2⊸×", 2 * X), ("+´˘", X.sum(1)), ("2‿3⊸⥊˘", X.reshape(10, 2, 3)), ("2⊸↑˘", X[:, :2])],
)
def test_map_blocks(f, expected):
    result = blocks.map_blocks(f, array.from_array(X, (3, 4)))
    assert result.shape == expected.shape and np.array_equal(result.compute(), expected)


def test_a_change_of_length_must_be_declared():
    x = array.arange(10, chunks=4)
    assert blocks.map_blocks("2⊸|⊸/", x, keeps_length=False).compute().tolist() == [1, 3, 5, 7, 9]
    with pytest.raises(ValueError, match="keeps_length"):
        blocks.map_blocks("2⊸|⊸/", x).compute()


def test_results_are_folded_from_the_right():
    assert blocks.fold_blocks("⊑", "⋈", array.arange(6, chunks=2)).compute().tolist() == [0, [2, 4]]


@pytest.mark.footprint
def test_a_cluster_with_less_memory_than_the_data(tmp_path, monkeypatch):
    monkeypatch.delenv("RASHER_THREADS", raising=False)
    limit, rows, block = 400e6, 32_000_000, 250_000
    x = array.arange(4 * rows, chunks=4 * block, dtype=float).reshape(rows, 4)
    assert x.nbytes > 2 * limit
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=limit,
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path,
    )
    with cluster, distributed.Client(cluster):
        remainders = blocks.map_blocks(rasher.eval("{m|𝕩}", m=8), x)
        assert blocks.fold_blocks("+˝", "+", remainders).compute() == [2 * rows, 3 * rows, 4 * rows, 5 * rows]
        with pytest.raises(rasher.BQNError, match="refused"):
            blocks.fold_blocks('"refused"⊸!', "+", x[:5]).compute()


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc")
def test_a_task_starts_no_threads():
    code = """if 1:
        import os, numpy, rasher, rasher.dask
        from rasher.runtime import threads
        threads.set_threads(4)
        total = rasher.dask.fold_blocks("⌈´1⊸+", "⌈", numpy.ones(10**6))
        before = len(os.listdir("/proc/self/task"))
        total.compute(scheduler="synchronous")
        during = len(os.listdir("/proc/self/task"))
        rasher.eval("⌈´1+↕1e6")
        print(during - before, len(os.listdir("/proc/self/task")) - before)
    """
    environment = os.environ | {"RASHER_THREADS": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [b"0", b"3"]
