"""Compiled or interpreted, alone or in a batch, watched or not: a fit has one answer."""

import itertools
from dataclasses import fields, replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import ConvergenceWarning, Exp, LogCosh, analysis, fastica, fastica_batch
from fastica_jit._api import compiled, running
from fastica_jit._api.plan import Plan
from fastica_jit._kernels.series import repeats_a_value
from fastica_jit.sklearn import FastICA
from testbed import recordings
from testbed.mixtures import assert_same_fit, mixing, mixture, recovery

pytestmark = pytest.mark.filterwarnings("ignore:.*No component can be told")
each_algorithm = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
X, S, A = mixture(n=2000, k=4)


def interpreted(call, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "MOST_WORK", 0)
        return call(*arguments, **options)


@pytest.fixture
def interpretations(monkeypatch):
    """Small fits are compiled from the first on. This lists those that the interpreter makes all the same."""
    seen, solve = [], Plan.solve
    monkeypatch.setattr(running, "MANY_FITS", 0)
    monkeypatch.setattr(Plan, "solve", lambda *arguments: seen.append(1) or solve(*arguments))
    return seen


def assert_identical(result, expected):
    """To the last bit. The screen's own passes are not counted alike."""
    for field in fields(expected):
        own, other = getattr(result, field.name), getattr(expected, field.name)
        if field.name == "whitening":
            assert_identical(own, other)
        elif field.name != "n_passes":
            assert_array_equal(own, other, field.name, strict=True)


WINDOWS = {
    "eeglab": (300, np.s_[1::11]),
    "eegbci": (4000, np.s_[1::7]),
    "foetal_ecg": (1000, np.s_[:5]),
    "image_patches": (2000, [0, 1, 8, 9]),
}


@each_algorithm
@pytest.mark.parametrize("name", WINDOWS)
def test_one_answer_on_real_windows(name, algorithm, interpretations):
    n, columns = WINDOWS[name]
    recording = getattr(recordings, name)()[:, columns]
    windows = sliding_window_view(recording, n, axis=0)[:: (len(recording) - n) // 30].mT
    together = fastica_batch(windows, algorithm=algorithm)
    assert not interpretations
    assert_array_equal(together.unmixing, fastica_batch(windows, algorithm=algorithm, workers=1).unmixing)
    for window, result, workers in zip(windows, together, itertools.cycle([1, 2, 5])):
        assert_identical(fastica(window, algorithm=algorithm), result)
        assert_identical(fastica(window, algorithm=algorithm, callback=[].append, workers=workers), result)
    assert len(interpretations) == len(windows)


@each_algorithm
@pytest.mark.parametrize(("n", "p"), [(8200, 5), (40_000, 6), (8000, 32)])
def test_one_answer_where_subsamples_and_tasks_begin(n, p, algorithm, interpretations):
    data = recordings.eegbci()[:n, :p]
    result = fastica(data, algorithm=algorithm, screen=False)
    assert not interpretations
    assert_identical(result, interpreted(fastica, data, algorithm=algorithm, screen=False, workers=3))


@each_algorithm
@pytest.mark.parametrize("fun", ["auto", "exp", "cube", "skew", LogCosh(1.6), Exp(0.7)], ids=str)
@pytest.mark.parametrize(("n", "k", "p"), [(511, 1, 2), (1025, 3, 3), (4000, 5, 9), (900, 2, 11)])
def test_one_answer_for_any_contrast_and_count(n, k, p, fun, algorithm, interpretations):
    rng = np.random.default_rng(n)
    data = rng.exponential(size=(n, k)) @ mixing(rng, k, p).T + 0.05 * rng.uniform(size=(n, p))
    result = fastica(data, k, algorithm=algorithm, fun=fun)
    assert not interpretations
    assert_identical(result, interpreted(fastica, data, k, algorithm=algorithm, fun=fun))


@each_algorithm
@pytest.mark.parametrize("kind", ["matrix", "earlier"])
def test_one_answer_from_a_given_start(kind, algorithm, interpretations):
    start = np.random.default_rng(1).normal(size=(4, 4)) if kind == "matrix" else fastica(X[:1500])
    result = fastica(X, algorithm=algorithm, w_init=start)
    assert not interpretations
    assert_identical(result, interpreted(fastica, X, algorithm=algorithm, w_init=start))


@each_algorithm
def test_one_answer_when_the_steps_run_out(algorithm, interpretations):
    with pytest.warns(ConvergenceWarning, match="in 3 steps") as told:
        result = fastica(X, algorithm=algorithm, max_iter=3)
        assert not interpretations
        assert_identical(result, interpreted(fastica, X, algorithm=algorithm, max_iter=3))
    assert str(told[0].message) == str(told[1].message)


def test_a_few_small_fits_do_not_wait_for_the_compiler(monkeypatch, interpretations):
    monkeypatch.setattr(running, "MANY_FITS", 3)
    monkeypatch.setattr(running, "_small_fits", itertools.count(1))
    monkeypatch.setattr(compiled, "_loaded", set())
    for _ in range(5):
        fastica(X)
    assert len(interpretations) == 2


def spoilt(rows, column, value):
    data = X.copy()
    data[rows, column] = value
    return data


def drawn(draw):
    rng = np.random.default_rng(3)
    return draw(rng) @ mixing(rng, 4).T


HARD = {
    "rank-deficient": (X - X.mean(axis=1, keepdims=True), True),
    "rank-deficient and rounded": (np.rint(200 * (X - X.mean(axis=1, keepdims=True))), True),
    "a constant column": (spoilt(slice(None), 1, 3.0), True),
    "a glitch": (spoilt(77, 2, 1e4), True),
    "a gap": (spoilt(slice(300, 500), 0, -9.0), True),
    "two units": (X * [1, 1, 1e-6, 1e-6], True),
    "blind": (
        drawn(lambda rng: (rng.random((4000, 4)) < 0.2113) + 0.15 * rng.normal(size=(4000, 4))),
        False,
    ),
    "ill-conditioned": (mixture(n=2000, k=4, condition=500)[0], False),
    "heavy tails": (drawn(lambda rng: rng.standard_t(4, (4000, 4))), False),
    "a huge offset": (X + 1e9, False),
    "a huge unit": (X * 1e120, False),
}


@pytest.mark.parametrize(("data", "needs_interpreter"), HARD.values(), ids=HARD)
def test_what_compiled_code_leaves_undone(data, needs_interpreter, interpretations):
    result = fastica(data)
    assert len(interpretations) == needs_interpreter
    assert_identical(result, interpreted(fastica, data))


def test_skewed_sources_that_look_gaussian_are_rescued(interpretations):
    """Too few rows for any one mixed component to show its shape."""
    rng = np.random.default_rng(0)
    stack = [rng.poisson(6, (1500, 6)) + rng.normal(0, 0.4, (1500, 6)) for _ in range(20)]
    found = fastica_batch(stack)
    assert not interpretations
    assert [result.refinements for result in found].count(("rescued",)) > 10
    for data, result in zip(stack, found):
        assert_identical(result, interpreted(fastica, data))


def test_a_shared_peak_is_noticed(interpretations):
    sources = np.random.default_rng(1).standard_cauchy((4000, 3))
    sources[9, :2] = 3 * np.abs(sources[:, :2]).max(axis=0)
    data = sources @ A[:3, :3].T
    result = fastica(data, screen=False)
    assert result.refinements == ("oblique",)


@pytest.mark.parametrize("n", [5, 255, 256, 1001, 9000])
def test_a_repeated_value_is_noticed(n):
    rows = np.random.default_rng(n).normal(size=(n, 3))
    assert not repeats_a_value(rows)
    rows[n // 2 :: 3, 2] = rows[-1, 2] = -9999
    assert repeats_a_value(rows)


def test_every_problem_with_wild_rows_is_screened(interpretations):
    stack = np.random.default_rng(0).standard_t(2.5, (40, 3000, 3))
    stack[::2, 1000:1010] *= 300
    found = fastica_batch(stack, fun="logcosh")
    assert 20 <= len(interpretations) < 40
    for data, result in zip(stack, found):
        assert_identical(result, interpreted(fastica, data, fun="logcosh"))


def test_a_false_pair_that_looks_gaussian_is_rotated():
    """A peaked and a flat source, evenly mixed, among too many others for every pair to be tried."""
    for seed in range(10):
        data, sources, _ = mixture(seed, 1000, 6)
        truth = fastica(data)
        peaked, flat = np.abs(truth.transform(data).T @ sources[:, :2]).argmax(axis=0)
        unmixing = truth.unmixing.copy()
        unmixing[[peaked, flat]] = np.array([[1, 1], [1, -1]]) @ unmixing[[peaked, flat]] * 0.5**0.5
        start = replace(truth, unmixing=unmixing)
        result = fastica(data, algorithm="deflation", fun="logcosh", w_init=start)
        assert recovery(sources, result.transform(data)) > 0.95


def test_the_class_and_stability_are_compiled(interpretations):
    assert recovery(S, FastICA(random_state=0).fit_transform(X)) > 0.99
    assert recovery(S, FastICA(w_init=np.eye(4)).fit_transform(X)) > 0.99
    found = analysis.stability(X, runs=6)
    assert not interpretations
    expected = interpreted(analysis.stability, X, runs=6)
    assert_allclose(found.quality, expected.quality, atol=0.03)
    assert_same_fit(found.result, expected.result, atol=0.1)
