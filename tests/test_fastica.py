import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import FastICA

from fastica_jit import ConvergenceWarning, Exp, LogCosh, amari_distance, fastica, orthogonalize, whitening
from fastica_jit import fixed_point_update as update
from fastica_jit._backends.opening import opened
from fastica_jit._prepare.preparing import prepare
from fastica_jit._result.report import Method, report
from fastica_jit._runtime.runtime import Runtime
from fastica_jit._solvers.driver import Driver
from fastica_jit._solvers.likelihood import Likelihood
from fastica_jit._solvers.objective import Objective
from testbed.mixtures import assert_same_fit, mixing, mixture, recovery, white

pytestmark = pytest.mark.usefixtures("compiled_or_not")

both_modes = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])


@both_modes
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube"])
@pytest.mark.parametrize("max_iter", [1, 3, 200])
@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_textbook_follows_scikit_learn(algorithm, fun, max_iter):
    Z, start = white(), np.random.default_rng(1).standard_normal((6, 6))
    options = {"fun": fun, "whiten": False, "w_init": start, "max_iter": max_iter, "tol": 1e-6}
    theirs = FastICA(algorithm=algorithm.replace("symmetric", "parallel"), **options).fit(Z)
    ours = fastica(Z, algorithm=algorithm, textbook=True, **options)
    assert_allclose(ours.unmixing, theirs.components_, atol=1e-10, rtol=0)
    assert ours.n_iter == theirs.n_iter_


@both_modes
@pytest.mark.parametrize(
    "fun", ["auto", "logcosh", "exp", "cube", LogCosh(2), LogCosh(0.01), Exp(0.3)], ids=str
)
def test_separates_and_stops_at_a_fixed_point(algorithm, fun):
    X, S, _ = mixture(n=20_000)
    result = fastica(X, algorithm=algorithm, fun=fun)
    assert result.converged and recovery(S, result.transform(X)) > 0.99
    w = result.w[result.extraction_order]
    stepped = orthogonalize(update(result.whitening.transform(X), w, fun=fun), algorithm=algorithm)
    assert (1 - np.abs((stepped * w).sum(axis=1))).max() <= 1e-8


@both_modes
@pytest.mark.parametrize(("n", "k"), [(300_001, 7), (150_000, 30)])
def test_long_data_is_read_few_times_and_finished_on_all_rows(algorithm, n, k):
    X = mixture(n=n, k=k)[0]
    result = fastica(X, algorithm=algorithm)
    w = result.w[result.extraction_order]
    stepped = orthogonalize(update(result.whitening.transform(X), w), algorithm=algorithm)
    assert (1 - np.abs((stepped * w).sum(axis=1))).max() <= 1e-8
    assert result.n_passes < 8


@both_modes
def test_skew_separates_skewed_sources(algorithm):
    rng = np.random.default_rng(0)
    S = rng.exponential(size=(5000, 4))
    X = S @ mixing(rng, 4).T
    assert recovery(S, fastica(X, algorithm=algorithm, fun="skew").transform(X)) > 0.99


@pytest.mark.parametrize(
    "own",
    [
        lambda y: (np.tanh(y), 1 - np.tanh(y) ** 2),
        lambda y: (np.tanh(y), 1 - np.tanh(y) ** 2, np.log(np.cosh(y))),
        lambda y: (np.tanh(y, y), (1 - y**2).mean(axis=-1)),
    ],
)
def test_own_contrast_equals_the_kernel(own):
    X = mixture()[0]
    assert_same_fit(fastica(X, fun=own), fastica(X, fun="logcosh"))


def test_result_is_sorted_signed_and_consistent():
    X = mixture(p=9)[0] + np.arange(9)
    result = fastica(X)
    S = result.transform(X)
    assert_allclose(S, (X - result.mean) @ result.unmixing.T, atol=1e-10)
    assert_allclose(np.cov(S.T, bias=True), np.eye(6), atol=1e-9)
    assert_allclose(result.unmixing, result.w @ result.whitening.matrix, atol=1e-12)
    assert_allclose(result.mixing, np.linalg.pinv(result.unmixing), atol=1e-9)
    assert_allclose(result.explained_variance_ratio, (result.mixing**2).sum(axis=0) / X.var(axis=0).sum())
    assert (np.diff(result.explained_variance_ratio) <= 0).all()
    assert_array_equal(result.mixing.max(axis=0), np.abs(result.mixing).max(axis=0))
    assert "6 components of 9 columns, rank 6" in repr(result)


def test_reduction_by_count_and_share():
    X, _, A = mixture(k=3, p=10, condition=2)
    X += 0.01 * np.random.default_rng(1).standard_normal(X.shape)
    assert amari_distance(fastica(X, 3).unmixing, A) < 0.03
    assert [fastica(X, share).n_components for share in (0.3, 0.99)] == [1, 3]


def test_remove_keeps_what_pca_left_out():
    X = mixture()[0] + 3
    result = fastica(X, 4)
    assert_array_equal(result.remove(X, []), X)
    expected = X - result.transform(X)[:, [1, 3]] @ result.mixing[:, [1, 3]].T
    for components in [1, 3], {3, 1}, [1, 3, 3, -1], np.array([False, True, False, True]):
        assert_allclose(result.remove(X, components), expected, atol=1e-12)
    with pytest.raises(ValueError, match="from 0 to 3"):
        result.remove(X, [4])


def test_float32_stays_float32():
    X = mixture()[0].astype(np.float32)
    result = fastica(X)
    S = result.transform(X)
    assert S.dtype == result.inverse_transform(S).dtype == result.remove(X, 0).dtype == np.float32


@both_modes
@pytest.mark.parametrize("textbook", [False, True])
def test_non_convergence_names_the_components(algorithm, textbook):
    with pytest.warns(ConvergenceWarning, match=r"components \[\d") as caught:
        result = fastica(mixture()[0], algorithm=algorithm, max_iter=2, textbook=textbook)
    assert caught[0].filename == __file__
    assert not result.converged and result.n_iter == 2 and "NOT converged" in repr(result)


@both_modes
def test_an_earlier_result_is_a_warm_start(algorithm):
    X = mixture()[0]
    first = fastica(X, algorithm=algorithm)
    again = fastica(X, algorithm=algorithm, w_init=first)
    assert again.n_iter == 1
    assert_same_fit(again, first)


@both_modes
@pytest.mark.parametrize("is_complex", [False, True])
def test_sliding_windows_keep_order_and_sign(algorithm, is_complex):
    X = white(n=20_000, k=4)  # all equally strong, so that a sort by variance is a toss-up
    if is_complex:
        X = 1j ** np.random.default_rng(0).integers(4, size=X.shape) @ np.linalg.qr(X[:4] + 1j * X[4:8])[0]
    earlier = fastica(X[:3000], algorithm=algorithm)
    for start in range(1000, 17_000, 1000):
        later = fastica(X[start : start + 3000], algorithm=algorithm, w_init=earlier)
        assert (later.unmixing @ earlier.mixing).diagonal().real.min() > 0.9
        earlier = later


@pytest.mark.parametrize("k", [2, 3, 6])
def test_a_random_start_is_not_taken_for_a_mixing_matrix(k):
    X, S, _ = mixture(k=k)
    for start in np.eye(k), *np.random.default_rng(0).standard_normal((100, k, k)):
        assert recovery(S, fastica(X, w_init=start).transform(X)) > 0.99


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_result_is_never_non_finite():
    with opened(mixture()[0], Runtime()) as recording:
        prepared, driver = prepare(recording, None, screen=False), Driver(1e-8, 5)
        objective = Objective(prepared.samples, LogCosh())
        lost = driver.run(Likelihood(objective, driver.begin(1e-8)).descent_from(np.full((6, 6), np.nan)))
        assert lost.unsettled.all()
        with pytest.raises(FloatingPointError, match="overflowed"):
            report(prepared, lost, driver.course, Method("infomax"))


@pytest.mark.parametrize("options", [{}, {"method": "zca"}, {"regularization": 0.3}])
def test_a_whitening_is_reused_and_corrected(options):
    X, S, _ = mixture(p=8)
    result = fastica(X[:3000], whiten=whitening(X[1000:], **options))
    assert recovery(S, result.transform(X)) > 0.99
    assert_allclose(np.cov(result.transform(X[:3000]).T, bias=True), np.eye(6), atol=1e-7)
    assert fastica(X, 3, whiten=whitening(X, **options)).n_components == 3


def test_callback_sees_each_step_and_can_stop():
    X, seen = mixture(n=100_000)[0], []
    result = fastica(X, callback=seen.append)
    assert [step.n_iter for step in seen] == list(range(1, result.n_iter + 1))
    assert_array_equal([step.turn for step in seen], result.history)
    for algorithm in "symmetric", "deflation":
        with warnings.catch_warnings(action="error"):
            stopped = fastica(X, algorithm=algorithm, callback=lambda step: step.n_iter == 2)
        assert stopped.n_iter == 2 and not stopped.converged


def test_seeds():
    X = mixture()[0]
    assert_array_equal(fastica(X).unmixing, fastica(X).unmixing)
    assert fastica(X, rng=None).history[0] != fastica(X, rng=None).history[0]


def test_a_tolerance_beyond_float32():
    X = mixture()[0]
    result = fastica(X, tol=1e-15)
    stepped = orthogonalize(update(result.whitening.transform(X), result.w))
    assert_allclose(np.abs(stepped @ result.w.T), np.eye(6), atol=1e-7)


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
def test_a_start_survives_a_change_of_rank(algorithm):
    _, S, A = mixture(n=20_000)
    fewer, full = S[:, 1:] @ A[:, 1:].T, S @ A.T
    for before, after in (full, fewer), (fewer, full):
        earlier = fastica(before, algorithm=algorithm)
        later = fastica(after, algorithm=algorithm, w_init=earlier)
        assert recovery(S[:, 6 - later.n_components :], later.transform(after)) > 0.99
        shared = np.corrcoef(earlier.transform(before).T, later.transform(after).T)
        olds, news = np.nonzero(shared[: earlier.n_components, earlier.n_components :] > 0.9)
        assert len(olds) == 5 and news.tolist() == [0, 1, 2, 3, 4]
    dead = full * [1, 1, 0, 1, 1, 1]
    assert fastica(dead, algorithm=algorithm, w_init=fastica(full)).n_components == 5
