import os
import signal

import dask.array as da
import h5py
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import fastica
from testbed.mixtures import assert_same_fit, mixture


@pytest.mark.parametrize("chunks", [-1, (7001, 4), (333, 6), ((10, 0, 59_990), (1, 5))])
def test_any_chunking(chunks):
    X = mixture(n=60_000)[0]
    X[40_000, 2] = 1e5
    result = fastica(da.from_array(X, chunks))
    assert_array_equal(result.outliers, [40_000])
    assert_same_fit(result, fastica(X), 2e-5)


def test_without_a_cluster_a_budget_changes_neither_the_answer_nor_the_laziness():
    X = mixture(n=60_000)[0]
    lazy = da.from_array(X, (7001, 4))
    result = fastica(lazy, memory="4 MB")
    assert_same_fit(result, fastica(X), 2e-5)
    assert_allclose(result.transform(lazy, memory="4 MB").compute(), result.transform(X))
    assert_allclose(result.transform(lazy, np.empty_like(X), memory="4 MB"), result.transform(X))


def test_unknown_chunk_sizes():
    X = mixture()[0]
    lazy = da.from_array(X, (1000, 6))
    assert_same_fit(fastica(lazy[lazy[:, 0] < 2]), fastica(X[X[:, 0] < 2]))


def test_transform_is_lazy_and_out_is_checked(tmp_path):
    X, loaded = mixture()[0], []
    result = fastica(X)
    lazy = da.from_array(X, (900, 6)).map_blocks(lambda block: loaded.append(1) or block, meta=X[:0])
    sources = result.transform(lazy)
    assert isinstance(sources, da.Array) and not loaded
    assert_allclose(sources.compute(), result.transform(X))
    assert_allclose(result.remove(lazy, 1, np.empty_like(X)), result.remove(X, 1))
    dataset = h5py.File(tmp_path / "x.h5", "w").create_dataset("x", data=X)
    with pytest.raises(ValueError, match="corrupt"):
        result.remove(da.from_array(dataset)[::-1], 1, dataset)


def test_a_worker_killed_mid_fit_changes_nothing():
    def block(seed):
        return np.random.default_rng(seed.item()).laplace(size=(20_000, 6)) @ np.tri(6)

    X = da.arange(8, chunks=1)[:, None].map_blocks(block, chunks=(20_000, 6), meta=np.empty((0, 0)))
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        expected, killed = fastica(X), []

        def kill(step):
            if step.n_iter == 3:
                busiest = max(client.has_what().items(), key=lambda item: len(item[1]))
                assert busiest[1], "the workers should be holding the tiles"
                killed.append(client.run(os.getpid)[busiest[0]])
                os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

        assert_array_equal(fastica(X, callback=kill).unmixing, expected.unmixing)
        assert killed[0] not in client.run(os.getpid).values()
        assert_same_fit(expected, fastica(X.compute()), 2e-5)
