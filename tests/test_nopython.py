"""The compiled steps against NumPy at awkward sizes, called from Python and from compiled code."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal

import fastica_jit
from fastica_jit import nopython
from testbed.mixtures import mixture, recovery
from testbed.recordings import eeglab, foetal_ecg

SIZES = [(9, 1), (511, 3), (512, 4), (513, 7), (1024, 8), (1500, 9), (2049, 17)]
LAYOUTS = {
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
}
SCORES = {
    "logcosh": lambda y: (np.tanh(y), np.cosh(y) ** -2),
    "exp": lambda y: (y * np.exp(-y * y / 2), (1 - y * y) * np.exp(-y * y / 2)),
    "cube": lambda y: (y**3, 3 * y**2),
    "skew": lambda y: (y**2, 2 * y),
}
X, S, A = mixture(n=1000, k=4)

each_algorithm = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def with_nan(data):
    data = data.copy()
    data[704, 2] = np.nan
    return data


@each_dtype
@pytest.mark.parametrize(("n", "p"), SIZES)
def test_covariance_and_whitening(n, p, dtype):
    data = (mixture(n, n, p)[0] + 3).astype(dtype)
    expected = np.atleast_2d(np.cov(data.astype(float).T, bias=True))
    mean, covariance = nopython.covariance(data)
    assert_allclose(mean, data.astype(float).mean(axis=0), rtol=1e-13)
    assert_allclose(covariance, expected, atol=1e-12)
    assert_array_equal(covariance, covariance.T)

    k = (p + 1) // 2
    values, vectors = np.linalg.eigh(expected)
    values, vectors = values[::-1][:k], vectors[:, ::-1][:, :k]
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), range(k)])
    white = nopython.whitening(data, k)
    assert white.rank == p
    assert_allclose(white.variances, values, rtol=1e-10)
    assert_allclose(white.matrix, (vectors / values**0.5).T, atol=1e-6)
    assert_allclose(white.inverse, vectors * values**0.5, atol=1e-6)


@each_dtype
@pytest.mark.parametrize("fun", SCORES)
@pytest.mark.parametrize(("n", "k"), SIZES)
def test_update(n, k, fun, dtype):
    rng = np.random.default_rng(n)
    Z, W = rng.laplace(size=(n, k)).astype(dtype), rng.normal(size=(k + 2, k)) / k**0.5
    g, dg = SCORES[fun](W @ Z.T)
    expected = g @ Z / n - dg.mean(axis=1)[:, None] * W
    precision = 1e-4 if dtype is np.float32 else 1e-11
    assert_allclose(nopython.fixed_point_update(Z, W, fun), expected, atol=precision * np.abs(expected).max())


@each_algorithm
@given(st.integers(1, 19), st.integers(0, 3), st.integers(-200, 200), st.integers(0, 5))
def test_orthogonalize(algorithm, m, spare, exponent, digits):
    W = np.random.default_rng(m).normal(size=(m, m + spare)) * np.logspace(0, -digits, m)[:, None]
    expected = fastica_jit.orthogonalize(W, algorithm=algorithm)
    assert_allclose(nopython.orthogonalize(W * 10.0**exponent, algorithm), expected, atol=1e-7)


@each_algorithm
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube"])
@pytest.mark.parametrize(("n", "k", "p"), [(600, 1, 3), (1000, 3, 3), (3000, 5, 9), (9000, 9, 9)])
def test_the_answer_is_that_of_fastica(n, k, p, fun, algorithm):
    data = mixture(1, n, k, p)[0] + 1e-3 * np.random.default_rng(0).normal(size=(n, p))
    fit = nopython.fastica(data, k, algorithm, fun)
    expected = fastica_jit.fastica(data, k, algorithm=algorithm, fun=fun, tol=1e-10)
    assert fit.converged and 0 < fit.n_iter < 50
    if algorithm == "symmetric":
        assert_allclose(fit.unmixing @ expected.mixing, np.eye(k), atol=2e-3)
    assert np.abs(fit.unmixing @ expected.mixing).max(axis=1).min() > 0.995  # deflation's order may differ
    assert_allclose(fit.unmixing @ fit.mixing, np.eye(k), atol=1e-9)
    assert_allclose(fit.mean, expected.mean, atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout(layout):
    data = mixture(n=1300, k=9)[0]
    assert_array_equal(nopython.fastica(layout(data)).unmixing, nopython.fastica(data).unmixing)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e9,
        lambda X: X * 1e-200,
        lambda X: X * 1e200,
        lambda X: X * [1e-40, 1, 1e30, 1e-9],
        lambda X: np.column_stack([X, np.full(len(X), 7.0)]),
        lambda X: np.column_stack([X, -X.sum(axis=1)]),
        lambda X: np.column_stack([X, -X.sum(axis=1)]).astype(np.float32) + np.float32(100),
    ],
)
def test_any_unit_offset_and_rank(change):
    data = change(X)
    fit = nopython.fastica(data)
    assert fit.converged and len(fit.unmixing) == 4
    assert recovery(S, (data - fit.mean) @ fit.unmixing.T) > 0.99


def test_real_data():
    data = foetal_ecg()
    fit, expected = nopython.fastica(data), fastica_jit.fastica(data)
    assert fit.converged
    assert np.abs(fit.unmixing @ expected.mixing).max(axis=1)[:4].min() > 0.99


def test_the_descent_finishes_real_data():
    fit = nopython.fastica(eeglab())
    assert fit.converged and fit.n_iter < 150  # plain steps take several hundred


def test_the_second_look_finds_what_logcosh_is_blind_to():
    rng = np.random.default_rng(3)
    sources = (rng.random((4000, 4)) < 0.2113) + 0.15 * rng.normal(size=(4000, 4))
    data = sources @ A.T
    by_default, by_logcosh = nopython.fastica(data), nopython.fastica(data, fun="logcosh")
    assert (
        recovery(sources, data @ by_default.unmixing.T)
        > 0.99
        > recovery(sources, data @ by_logcosh.unmixing.T)
    )


@each_algorithm
def test_gaussian_components_come_to_rest(algorithm):
    for seed in range(10):
        data = np.column_stack([X, np.random.default_rng(seed).normal(size=(len(X), 8))])
        fit = nopython.fastica(data, 0, algorithm, max_iter=100)
        assert fit.converged and recovery(S, data @ fit.unmixing.T) > 0.9


def test_a_fit_that_runs_out_of_steps_says_so():
    fit = nopython.fastica(X, max_iter=2)
    assert (fit.converged, fit.n_iter) == (False, 2)


@each_algorithm
def test_no_false_solution_in_2000(algorithm):
    for seed in range(2000):
        data, _, mixing = mixture(seed, 1000, 2 + seed % 6)
        assert (
            np.abs(nopython.fastica(data, 0, algorithm, seed=seed).unmixing @ mixing).max(axis=1).min() > 0.8
        )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nopython.fastica(with_nan(X)), "X holds nan at row 704, column 2"),
        (lambda: nopython.fastica(X[:1]), "1 sample"),
        (lambda: nopython.fastica(X[:0]), "0 sample"),
        (lambda: nopython.fastica(X.T), "1,000 columns"),
        (lambda: nopython.fastica(X[:100].T), "pass X.T"),
        (lambda: nopython.fastica(np.ones((9, 2))), "constant"),
        (lambda: nopython.fastica(X, 5), "rank 4"),
        (lambda: nopython.fastica(X, -1), "n_components=-1"),
        (lambda: nopython.fastica(X, 0.9), "n_components=0.9"),
        (lambda: nopython.fastica(X, fun="adaptive"), "fun='adaptive'"),
        (lambda: nopython.fixed_point_update(X, np.eye(4), "auto"), "fun='auto'"),
        (lambda: nopython.fastica(X, algorithm="parallel"), "algorithm='parallel'"),
        (lambda: nopython.fastica(X, tol=np.nan), "tol"),
        (lambda: nopython.fastica(X, max_iter=0), "max_iter"),
        (lambda: nopython.covariance(X * 1e200), "overflows"),
        (lambda: nopython.fixed_point_update(X, np.eye(3)), "same columns"),
        (lambda: nopython.fixed_point_update(with_nan(X), np.eye(4)), "Z holds nan at row 704"),
        (lambda: nopython.orthogonalize(np.ones((2, 2))), "singular"),
        (lambda: nopython.orthogonalize(X), "singular"),
        (lambda: nopython.orthogonalize(np.diag([1, np.inf])), "W holds inf at row 1, column 1"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("data", [X[0], X.astype(int), X + 0j, X.tolist(), np.ma.masked_less(X, 0)])
def test_other_types_are_refused(data):
    with pytest.raises(TypeError, match="2-D arrays of float32 or float64"):
        nopython.fastica(data)


def test_a_wrong_type_is_refused_while_compiling():
    with pytest.raises(TypingError, match="2-D arrays of float32 or float64"):
        numba.njit(lambda data: nopython.covariance(data))(X.astype(int))


def test_a_fit_from_compiled_code():
    @numba.njit
    def fit(data, fun):
        return nopython.fastica(data, algorithm="deflation", fun=fun, seed=3)

    assert_array_equal(fit(X, "exp").mixing, nopython.fastica(X, 0, "deflation", "exp", seed=3).mixing)
    with pytest.raises(ValueError, match="X holds nan at row 704, column 2"):
        fit(with_nan(X), "exp")
    with pytest.raises(ValueError, match="fun='tanh' is unknown"):
        fit(X, "tanh")


def test_the_steps_from_compiled_code():
    @numba.njit
    def own_fastica(data):
        white = nopython.whitening(data)
        Z = (data - nopython.covariance(data)[0]) @ white.matrix.T
        W = np.eye(white.rank)
        for _ in range(30):
            W = nopython.orthogonalize(nopython.fixed_point_update(Z, W))
        return Z @ W.T

    assert recovery(S, own_fastica(np.asfortranarray(X, np.float32))) > 0.99


def test_in_a_parallel_loop():
    """In a process of its own, since Numba's threads do not survive the forks of other tests."""
    script = """if True:
        import numba, numpy as np
        from fastica_jit import nopython

        @numba.njit(parallel=True)
        def each(stack):
            out = np.empty((len(stack), 3, 3))
            for i in numba.prange(len(stack)):
                out[i] = nopython.fastica(stack[i]).unmixing
            return out

        stack = np.random.default_rng(0).laplace(size=(200, 500, 3))
        assert np.array_equal(each(stack), [nopython.fastica(X).unmixing for X in stack])
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_compiled_code_with_fastmath_still_names_nan():
    rows = mixture(n=500)[0]
    rows[7, 2] = np.nan
    with pytest.raises(ValueError, match="nan at row 7, column 2"):
        numba.njit(fastmath=True)(lambda X: nopython.covariance(X))(rows)
