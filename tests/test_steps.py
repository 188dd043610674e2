import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastica_jit import amari_distance, orthogonalize, whitening
from testbed.mixtures import mixture


def test_pca_whitening_is_the_eigendecomposition():
    X = mixture()[0] * [1e3, 1, 1, 1, 1, 1]
    values, vectors = np.linalg.eigh(np.cov(X.T, bias=True))
    pca = whitening(X)
    assert_allclose(pca.variances, values[::-1], rtol=1e-7)
    assert_allclose(np.abs(pca.matrix @ vectors * values**0.5), np.eye(6)[::-1], atol=1e-7)


@pytest.mark.parametrize("amount", [0, 0.1])
def test_zca_is_the_inverse_square_root(amount):
    X = mixture()[0]
    zca = whitening(X, method="zca", regularization=amount)
    assert_allclose(zca.matrix, zca.matrix.T, atol=1e-12)
    assert_allclose(zca.inverse @ zca.inverse, np.cov(X.T, bias=True) + amount * np.eye(6), atol=1e-12)
    assert_allclose(zca.matrix @ zca.inverse, np.eye(6), atol=1e-12)


@given(st.integers(0, 1000), st.floats(0, 6), st.floats(-150, 150), st.booleans())
def test_whitened_data_is_white(seed, log_condition, log_unit, is_deficient):
    X = mixture(seed, 700, p=6 + 3 * is_deficient, condition=10**log_condition)[0] * 10**log_unit
    assert_allclose(np.cov(whitening(X).transform(X).T, bias=True), np.eye(6), atol=1e-7)


@given(st.integers(1, 9), st.integers(0, 3))
def test_orthogonalize(m, spare):
    W = np.random.default_rng(m).standard_normal((m, m + spare))
    symmetric, deflated = orthogonalize(W), orthogonalize(W, algorithm="deflation")
    for Q in symmetric, deflated:
        assert_allclose(Q @ Q.T, np.eye(m), atol=1e-12)
    assert_allclose(W @ symmetric.T, symmetric @ W.T, atol=1e-12)
    assert_allclose(W @ deflated.T, np.linalg.cholesky(W @ W.T), atol=1e-10)


def test_amari_distance():
    assert amari_distance(np.diag([2, -3, 4])[[2, 0, 1]], np.eye(3)) == 0
    assert amari_distance(np.ones((3, 3)), np.eye(3)) == 1
    assert amari_distance([[1, 0.2], [0, 1]], np.eye(2)) == pytest.approx(0.1)
