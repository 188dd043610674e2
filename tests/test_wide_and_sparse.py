import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from fastica_jit import covariance, fastica, whitening
from testbed.mixtures import assert_same_fit, mixture, recovery


def counts(n, p, k=4):
    """Sparse counts driven by k independent programmes, as in single-cell data."""
    rng = np.random.default_rng(0)
    S = rng.exponential(size=(n, k)) ** 2
    return scipy.sparse.csr_array(rng.poisson(S @ (rng.random((k, p)) < 0.04) * 0.5 + 0.005)), S


@pytest.mark.parametrize(("n", "p"), [(300, 5000), (1500, 4000), (3000, 2100)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_data_matches_an_svd_without_its_covariance(n, p, dtype):
    X, S, _ = mixture(n=n, k=4, p=p, condition=2)
    X = (X + 0.01 * np.random.default_rng(1).standard_normal(X.shape) + 5).astype(dtype)
    result = fastica(X, 4, memory=2 * 8 * p * p)  # the covariance route would need more
    axes = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)[2][:4]
    assert_allclose(np.linalg.svd(axes @ np.linalg.qr(result.mixing)[0])[1], 1, atol=1e-7)
    assert_allclose(np.cov(result.transform(X).T, bias=True), np.eye(4), atol=1e-5)
    assert recovery(S, result.transform(X)) > 0.95


@pytest.mark.parametrize("shape", [(200, 3000), (1200, 2400)])
def test_rank_of_wide_data(shape):
    X = mixture(n=shape[0], k=5, p=shape[1])[0].astype(np.float32)
    with pytest.raises(ValueError, match="rank 5"):
        whitening(X, 6)


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array"])
@pytest.mark.parametrize("p", [300, 2500])
def test_sparse_equals_dense(kind, p):
    X, S = counts(3000, p)
    X, dense = getattr(scipy.sparse, kind)(X), X.toarray()
    result = fastica(X, 4)
    assert_same_fit(result, fastica(dense, 4), 1e-3)
    assert_allclose(result.transform(X), result.transform(dense), atol=1e-9)
    assert_allclose(result.remove(X, 0), result.remove(dense, 0), atol=1e-9)
    assert recovery(S, result.transform(X)) > 0.9


def test_sparse_covariance_and_nan():
    X = counts(900, 40)[0].astype(float)
    assert_allclose(covariance(X)[1], np.cov(X.toarray().T, bias=True), atol=1e-12)
    X.data[X.indptr[700]] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7"):
        fastica(X, 2)


def test_sparse_is_never_made_dense():
    X = counts(20_000, 2500)[0]
    fastica(X[:3000], 4)
    tracemalloc.start()
    fastica(X, 4, workers=1)  # with more, the peak depends on how their tasks overlap
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * np.prod(X.shape)
