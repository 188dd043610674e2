"""The partitioned search: its small-matrix kernels against obvious NumPy, and what it saves on real data."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import ConvergenceWarning, amari_distance, fastica, load, methods
from fastica_jit._solvers import driver, lazy, objective, quadratic
from fastica_jit._solvers.quadratic import N_SECANTS, learn, minimize, no_secants, solve_pairs
from testbed import recordings
from testbed.mixtures import assert_same_fit, mixture, recovery

sizes, seeds = st.integers(2, 37), st.integers(0, 100)


def blocks_of(secants):
    half = np.einsum("isj,isl->ijl", secants[:, :N_SECANTS], secants[:, N_SECANTS:], dtype=np.float64)
    return half + half.mT


def taught(rng, k, count):
    """Secants of random symmetric blocks, with the last step and its surprise."""
    truth = rng.standard_normal((k, k, k)) / (10 * k**0.5)
    secants, trust = no_secants(np.eye(k))
    for _ in range(count):
        step = rng.standard_normal((k, k), np.float32) / 100
        surprise = np.einsum("ijl,il->ij", truth + truth.mT, step).astype(np.float32)
        learn(secants, trust, np.arange(k), step, surprise, 1e-9)
    return secants, step, surprise


@given(sizes, st.integers(1, 3 * N_SECANTS), seeds)
def test_every_block_meets_its_latest_secant(k, count, seed):
    secants, step, surprise = taught(np.random.default_rng(seed), k, count)
    assert_allclose(np.einsum("ijl,il->ij", blocks_of(secants), step), surprise, atol=1e-6)


def test_a_component_that_has_not_moved_learns_nothing():
    secants, trust = no_secants(np.eye(5))
    learn(
        secants, trust, np.arange(5), np.diag(np.float32([0, 1, 1, 1, 1])), np.ones((5, 5), np.float32), 1e-6
    )
    assert np.abs(blocks_of(secants)).max(axis=(1, 2)).round(3).tolist() == [0, 1, 1, 1, 1]


def test_only_the_given_blocks_learn():
    secants, trust = no_secants(np.eye(5))
    step, surprise = np.random.default_rng(0).standard_normal((2, 2, 5), np.float32)
    learn(secants, trust, np.array([3, 1]), step, surprise, 1e-9)
    assert_allclose(np.matvec(blocks_of(secants)[[3, 1]], step), surprise, atol=1e-5)
    assert not secants[::2].any() and not trust[::2].any()


@pytest.mark.parametrize("is_rotation", [True, False])
@given(sizes | st.just(130), seeds, st.sampled_from([0.0, 5.0]))
def test_the_gradients_reach_the_penalised_minimum(is_rotation, k, seed, weight):
    rng = np.random.default_rng(seed)
    own, shared = 2 + rng.random((k, k), np.float32), rng.random((2, k, k), np.float32)
    shared += shared.mT
    weights = np.float32([[0.1], [-0.2]]) / k * np.ones(k, np.float32)
    weights[1, rng.random(k) < 0.5] = 0
    resting, (secants, _, _) = rng.random(k) < 0.3, taught(rng, k, 3)

    def allowed(matrix):
        return ~np.outer(resting, resting) * (matrix - matrix.T) / 2 if is_rotation else matrix

    gradient, diagonal = allowed(rng.standard_normal((k, k))), (own + own.T) / 2 if is_rotation else own
    model = own, *shared, weights, diagonal, resting if is_rotation else None, secants
    step = minimize(*model, gradient, weight)
    with pytest.MonkeyPatch.context() as patch:  # the same source, left to run on
        patch.setattr(quadratic, "SOLVED", 1e-11)
        patch.setattr(quadratic, "MOST_ITERATIONS", 60)
        exact = minimize.__wrapped__(*model, gradient, weight)

    def residual(step):
        product = own * step + np.einsum("ti,ij,tjl->il", weights, step, shared, optimize=True)
        product += np.einsum("ijl,il->ij", blocks_of(secants), step)
        penalty = weight * (step**2).sum(axis=1, keepdims=True) * step
        return gradient + allowed(product + penalty + (0 if is_rotation else step.T))

    assert_allclose(residual(exact), 0, atol=1e-3)
    assert np.linalg.norm(residual(step)) <= 0.2 * np.linalg.norm(gradient)


@given(sizes, seeds)
def test_the_preconditioner_solves_each_pair(k, seed):
    rng = np.random.default_rng(seed)
    h, gradient = 2 + rng.random((k, k)), rng.standard_normal((k, k))
    step = solve_pairs(h, gradient)
    assert_allclose(h * step + step.T, gradient, atol=1e-9)


@pytest.mark.parametrize(("fit", "most_passes"), [(fastica, 70), (methods.infomax, 100)])
def test_real_eeg_takes_few_passes(fit, most_passes):
    assert np.mean([fit(recordings.eeglab(), rng=seed).n_passes for seed in range(8)]) < most_passes


def test_coarse_passes_do_not_show_in_the_answer(monkeypatch):
    X, S, _ = mixture(n=30_000, k=50)
    result = fastica(X)
    assert recovery(S, result.transform(X)) > 0.99
    assert fastica(X, w_init=result).n_iter == 1
    monkeypatch.setattr(objective, "LARGE", np.inf)
    assert_same_fit(result, fastica(X), atol=2e-4)


@pytest.fixture
def evaluated(monkeypatch):
    """The share of the components that each step of a descent has evaluated."""
    shares, evaluate = [], lazy.evaluate

    def noted(*arguments):
        point, anchor, rows = evaluate(*arguments)
        shares.append(len(rows) / len(point.w))
        return point, anchor, rows

    monkeypatch.setattr(lazy, "evaluate", noted)
    return shares


@pytest.mark.parametrize("fit", [fastica, methods.infomax, methods.amica, partial(fastica, fun="adaptive")])
def test_steps_leave_resting_components_out_but_no_prediction_ends_a_fit(fit, evaluated, monkeypatch):
    last_steps, solution = [], driver.Run.solution
    monkeypatch.setattr(
        driver.Run, "solution", lambda run, step: last_steps.append(step) or solution(run, step)
    )
    assert fit(recordings.eegbci()[:12_000], tol=1e-5).converged
    assert min(evaluated) == 0.5
    assert not last_steps[-1].point.is_predicted and not last_steps[-1].point.is_coarse


def test_on_real_eeg_that_ends_at_a_true_fixed_point(evaluated):
    X = recordings.eegbci()
    result = fastica(X)
    assert np.median(evaluated) == 0.5
    assert fastica(X, w_init=result, tol=2e-8).n_iter == 1


def test_a_prediction_beats_one_for_independent_sources(monkeypatch):
    errors, evaluate = [], lazy.evaluate

    def checked(loss, *arguments):
        point, anchor, rows = evaluate(loss, *arguments)
        if point.is_predicted:
            truth = loss.objective.at(point.w)
            as_independent = anchor.gz + anchor.dg[:, None] * (point.w - anchor.w)
            errors.append(np.linalg.norm(point.gz - truth.gz) / np.linalg.norm(as_independent - truth.gz))
        return point, anchor, rows

    monkeypatch.setattr(lazy, "evaluate", checked)
    fastica(recordings.eegbci()[:20_000], tol=1e-6)
    assert len(errors) > 10 and np.median(errors) < 0.7


def test_long_steps_are_not_predicted(evaluated, monkeypatch):
    monkeypatch.setattr(lazy, "LONGEST_DRIFT", 0.0)
    fastica(recordings.eegbci(), tol=1e-3)
    assert min(evaluated) == 1


def test_tiles_that_are_kept_in_16_bits_give_the_same_bits(monkeypatch):
    X = recordings.eegbci()[:20_000]
    kept = fastica(X, tol=1e-4)
    monkeypatch.setattr("fastica_jit._backends.tiles.WITH_ROUNDED_COPIES", np.inf)
    assert_array_equal(fastica(X, tol=1e-4).unmixing, kept.unmixing)


@pytest.mark.parametrize(("name", "most_steps"), [("eeglab", 200), ("eegbci", 400)])
def test_an_artefact_in_every_channel_does_not_hold_a_fit_up(name, most_steps):
    X = getattr(recordings, name)().copy()
    X[5000 : 5000 + len(X) // 150] *= 10
    results = [fastica(X, tol=1e-9, screen=False, rng=seed) for seed in range(3)]
    assert all(result.stopped_by == "tolerance" for result in results)
    assert np.mean([result.n_iter for result in results]) < most_steps  # rounding moves a single count


def test_scores_fitted_to_narrow_peaks_stay_accurate():
    for seed in range(4):
        S = np.random.default_rng(seed).standard_cauchy((20_000, 4))
        result = fastica(S @ np.tri(4).T, fun="adaptive")
        assert result.stopped_by == "tolerance" and amari_distance(result.unmixing, np.tri(4)) < 3e-4


def test_hundreds_of_components_give_the_same_bits_for_any_workers():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(5000, 210)) * rng.lognormal(0, 0.3, (5000, 1))
    one, three = (fastica(X, workers=count, callback=lambda step: step.n_iter == 30) for count in (1, 3))
    assert one.history[-1] < 0.1, "the descent should have begun"
    assert_array_equal(one.unmixing, three.unmixing)


@pytest.mark.parametrize("fit", [fastica, methods.infomax])
def test_only_the_default_ends_a_long_fit_by_the_sampling_error(fit, monkeypatch, tmp_path):
    monkeypatch.setattr(driver, "LONG_FIT", 30)
    monkeypatch.setattr(driver, "RECENT_STEPS", 20)
    monkeypatch.setattr(
        driver, "_recent_gain", driver._recent_gain.__wrapped__
    )  # compiled code keeps constants
    X = recordings.image_patches()
    default, strict = fit(X), fit(X, tol=1e-8)
    assert (default.stopped_by, strict.stopped_by) == ("sampling_error", "tolerance")
    assert default.converged and 30 <= default.n_iter < strict.n_iter
    sharpness = [np.abs(result.transform(X)).mean() for result in (default, strict)]
    assert_allclose(*sharpness, rtol=2e-3)
    default.save(tmp_path / "long.npz")
    assert load(tmp_path / "long.npz").stopped_by == "sampling_error"
    with pytest.warns(ConvergenceWarning):
        assert fit(X, max_iter=25).stopped_by == "max_iter"
