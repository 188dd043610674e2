"""The quick way for small data gives what the general one gives, and hands over what it cannot vouch for."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import Exp, LogCosh, analysis, fastica
from fastica_jit._backends.arrays import ArrayRecording
from fastica_jit._core.block import Block
from fastica_jit._core.component_requests import Histogram
from fastica_jit._kernels.layout import TILE
from fastica_jit._kernels.small.axes import repeats_a_value
from fastica_jit._kernels.small.maps import RANDOM
from fastica_jit._prepare.preparing import prepare
from fastica_jit._prepare.tails import find_wild_rows, have_wild_rows
from fastica_jit._runtime.runtime import Runtime
from fastica_jit._small import attempt, tried
from fastica_jit._small.doubts import DONE, RESTART, RESUME
from fastica_jit._solvers.driver import Driver
from fastica_jit.sklearn import FastICA
from testbed.mixtures import assert_same_fit, mixing, mixture, recovery
from testbed.recordings import eeglab, foetal_ecg

pytestmark = pytest.mark.filterwarnings("ignore:No component can be told")
each_algorithm = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
X, S, A = mixture(n=2000, k=4)


def generally(call, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attempt, "MOST_ROWS", 0)
        return call(*arguments, **options)


@pytest.fixture
def verdicts(monkeypatch):
    """Those of the quick fits that the test makes."""
    seen, judge = [], tried.judge

    def watched(*arguments):
        found = judge(*arguments)
        seen.extend(found.tolist())
        return found

    monkeypatch.setattr(tried, "judge", watched)
    return seen


def assert_same_result(result, expected):
    assert_same_fit(result, expected, atol=2e-3)
    for name in "rank", "converged", "method", "algorithm", "fun", "refinements", "stopped_by":
        assert getattr(result, name) == getattr(expected, name)
    for name in "gaussian", "outliers", "extraction_order":
        assert_array_equal(getattr(result, name), getattr(expected, name))
    for name in "mean", "matrix", "inverse", "variances", "scale", "amplification":
        assert_allclose(getattr(result.whitening, name), getattr(expected.whitening, name), 1e-6, 1e-6)
    assert_allclose(result.explained_variance_ratio, expected.explained_variance_ratio, atol=1e-3)
    assert_allclose(result.w @ result.whitening.matrix, result.unmixing, atol=1e-9)
    assert len(result.history) == result.n_iter


@each_algorithm
@pytest.mark.parametrize(
    ("n", "p", "verdict"),
    [(16_383, 3, [DONE]), (16_384, 3, []), (10_922, 24, [DONE]), (10_923, 24, []), (10_000, 25, [])],
)
def test_both_sides_of_the_switch(n, p, verdict, algorithm, verdicts):
    data = mixture(n=n, k=p)[0]
    result = fastica(data, algorithm=algorithm)
    assert verdicts == verdict
    assert_same_result(result, generally(fastica, data, algorithm=algorithm))
    if not verdict:  # the compiled fit would have agreed here too
        with pytest.MonkeyPatch.context() as patch:
            for name in "MOST_ROWS", "MOST_COLUMNS", "MOST_NUMBERS":
                patch.setattr(attempt, name, 10**6)
            assert (
                recovery(result.transform(data), fastica(data, algorithm=algorithm).transform(data)) > 0.999
            )
        assert verdicts == [DONE]


@each_algorithm
@pytest.mark.parametrize("fun", ["auto", "exp", "cube", "skew", "adaptive", LogCosh(1.6), Exp(0.7)], ids=str)
@pytest.mark.parametrize(("n", "k", "p"), [(511, 1, 2), (1025, 3, 3), (4000, 5, 9)])
def test_the_same_answer(n, k, p, fun, algorithm, verdicts):
    rng = np.random.default_rng(n)
    data = rng.exponential(size=(n, k)) @ mixing(rng, k, p).T + 0.05 * rng.uniform(size=(n, p))
    result = fastica(data, k, algorithm=algorithm, fun=fun)
    assert verdicts[0] != RESTART
    assert_same_result(result, generally(fastica, data, k, algorithm=algorithm, fun=fun))


@each_algorithm
@pytest.mark.parametrize("kind", ["matrix", "earlier"])
def test_the_same_answer_from_a_given_start(kind, algorithm, verdicts):
    start = np.random.default_rng(1).normal(size=(4, 4))
    if kind == "earlier":
        start = generally(fastica, X[:1500], textbook=True)
    result = fastica(X, algorithm=algorithm, w_init=start)
    assert verdicts == [DONE]
    assert_same_result(result, generally(fastica, X, algorithm=algorithm, w_init=start))


@given(st.integers(20, 1600), st.integers(1, 5))
def test_the_evidence(n, p):
    data = mixture(n, n, p)[0]
    stack = attempt.Stack.like(ArrayRecording(data, Runtime()), data[None], np.array([n]))
    recipe = attempt.recipe_for(None, LogCosh(), 1e-8, "symmetric", (), screen=True)
    fits, evidence = attempt.attempt(stack, np.eye(p)[None], RANDOM, recipe, Driver(None, 1000))
    z, y = ((data - fits.mean[0]) @ matrix[0].T for matrix in (fits.matrix, fits.unmixing))
    assert_allclose(evidence.opening[0], z[:256].T, atol=1e-5)
    assert_allclose(evidence.reach, (z**2).sum(axis=1).max(), rtol=1e-5)
    assert_allclose(evidence.deviation[0], data.std(axis=0))
    assert_allclose(evidence.inflation[0], np.linalg.inv(np.atleast_2d(np.corrcoef(data.T))).diagonal())
    counts = Histogram(np.eye(p), 128).evaluate(Block(y, np.arange(n)))
    assert np.abs(evidence.counts[0] - counts).sum() <= 2  # rounding may move a value across an edge
    dg = np.mean(np.cosh(y) ** -2, axis=0)
    expected = dg, np.mean(np.log(np.cosh(y)), axis=0), dg - np.mean(y * np.tanh(y), axis=0)
    assert_allclose(evidence.point[0], expected, atol=1e-3)


def spoilt(rows, column, value):
    data = X.copy()
    data[rows, column] = value
    return data


def drawn(draw):
    rng = np.random.default_rng(3)
    return draw(rng) @ mixing(rng, 4).T


HARD = {
    "rank-deficient": (X - X.mean(axis=1, keepdims=True), RESTART),
    "rank-deficient and rounded": (np.rint(200 * (X - X.mean(axis=1, keepdims=True))), RESTART),
    "a constant column": (spoilt(slice(None), 1, 3.0), RESTART),
    "a glitch": (spoilt(77, 2, 1e4), RESTART),
    "a gap": (spoilt(slice(300, 500), 0, -9.0), RESTART),
    "two units": (X * [1, 1, 1e-6, 1e-6], RESTART),
    "blind": (
        drawn(lambda rng: (rng.random((4000, 4)) < 0.2113) + 0.15 * rng.normal(size=(4000, 4))),
        RESUME,
    ),
    "ill-conditioned": (mixture(n=2000, k=4, condition=500)[0], DONE),
    "heavy tails": (drawn(lambda rng: rng.standard_t(4, (4000, 4))), DONE),
    "a huge offset": (X + 1e9, DONE),
    "a huge unit": (X * 1e120, DONE),
}


@pytest.mark.parametrize(("data", "verdict"), HARD.values(), ids=HARD)
def test_who_finishes(data, verdict, verdicts):
    result = fastica(data)
    assert verdicts == [verdict]
    expected = generally(fastica, data)
    assert (result.rank, result.method) == (expected.rank, expected.method)
    assert_array_equal(result.outliers, expected.outliers)
    assert_same_fit(result, expected, atol=0.01 if verdict == RESUME else 2e-3)


def test_skewed_sources_that_look_gaussian_are_handed_over(verdicts):
    """Too few rows for any one mixed component to show its shape."""
    rng = np.random.default_rng(0)
    stack = [rng.poisson(6, (1500, 6)) + rng.normal(0, 0.4, (1500, 6)) for _ in range(20)]
    found = [fastica(data).refinements for data in stack]
    assert found == [generally(fastica, data).refinements for data in stack]
    assert found.count(("rescued",)) > 10


def test_a_shared_peak_is_handed_over():
    sources = np.random.default_rng(1).standard_cauchy((4000, 3))
    sources[9, :2] = 3 * np.abs(sources[:, :2]).max(axis=0)
    data = sources @ A[:3, :3].T
    result = fastica(data, screen=False)
    assert result.refinements == ("oblique",)
    assert_same_fit(result, generally(fastica, data, screen=False), atol=2e-3)


def test_a_failed_fit_leaves_nothing_in_the_buffers(verdicts):
    with pytest.raises(ValueError, match="constant"):
        fastica(np.ones_like(X))
    fastica(X)
    assert verdicts == [RESTART, DONE]


def test_the_descent_finishes_what_plain_steps_leave(monkeypatch, verdicts):
    expected = fastica(foetal_ecg())
    monkeypatch.setattr(attempt, "MOST_STEPS", 25)
    result = fastica(foetal_ecg())
    assert verdicts == [DONE, RESUME]
    assert result.converged and len(result.history) == result.n_iter > 25
    assert_array_equal(result.history[:25], expected.history[:25])
    assert_same_fit(result, expected, atol=0.02)


@pytest.mark.parametrize("n", [400, 2000, 6000])
def test_slow_real_components_are_flagged_alike(n):
    for first in range(0, 24_000, 3000):
        window = eeglab()[first : first + n, ::12]
        result = fastica(window, fun="logcosh")
        expected = generally(fastica, window, fun="logcosh", w_init=result)
        assert_array_equal(result.gaussian, expected.gaussian)


@pytest.mark.parametrize("n", [5, 255, 256, 1001, 9000])
def test_a_repeated_value_is_noticed(n):
    finds = numba.njit(lambda rows, table: repeats_a_value(rows, table))
    rows, table = np.random.default_rng(n).normal(size=(n, 3)), np.empty(TILE)
    assert not finds(rows, table)
    rows[n // 2 :: 3, 2] = rows[-1, 2] = -9999
    assert finds(rows, table)


def test_every_problem_with_wild_rows_is_handed_over():
    rng = np.random.default_rng(0)
    stack = [
        prepare(ArrayRecording(rng.standard_t(1.5, (700, 3)), Runtime()), None, False) for _ in range(60)
    ]
    has_rows = np.array([len(find_wild_rows(each)) > 0 for each in stack])
    is_handed_over = have_wild_rows(np.array([each.white(np.arange(700)).T for each in stack], np.float32))
    assert 10 < has_rows.sum() < 50
    assert_array_equal(is_handed_over, has_rows)


@pytest.mark.parametrize("run", [lambda call, *a, **k: call(*a, **k), generally], ids=["quick", "general"])
def test_a_false_pair_that_looks_gaussian_is_turned(run):
    """A peaked and a flat source, evenly mixed, among too many others for every pair to be tried."""
    for seed in range(10):
        data, sources, _ = mixture(seed, 1000, 6)
        truth = generally(fastica, data)
        peaked, flat = np.abs(truth.transform(data).T @ sources[:, :2]).argmax(axis=0)
        unmixing = truth.unmixing.copy()
        unmixing[[peaked, flat]] = np.array([[1, 1], [1, -1]]) @ unmixing[[peaked, flat]] * 0.5**0.5
        start = replace(truth, unmixing=unmixing)
        result = run(fastica, data, algorithm="deflation", fun="logcosh", w_init=start)
        assert recovery(sources, result.transform(data)) > 0.95


def test_the_class_and_stability_take_the_quick_way(verdicts):
    assert recovery(S, FastICA(random_state=0).fit_transform(X)) > 0.99
    assert recovery(S, FastICA(w_init=np.eye(4)).fit_transform(X)) > 0.99
    found = analysis.stability(X, runs=6)
    assert verdicts == [DONE] * 8
    expected = generally(analysis.stability, X, runs=6)
    assert_allclose(found.quality, expected.quality, atol=0.03)
    assert_same_fit(found.result, expected.result, atol=0.1)
