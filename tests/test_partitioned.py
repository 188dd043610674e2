"""The partitioned search: its small-matrix kernels against obvious NumPy, and what it saves on real data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import ConvergenceWarning, amari_distance, fastica, load, methods
from fastica_jit._kernels.quadratic import (
    Hessian,
    Iterate,
    advance,
    minimize,
    minimize_alone,
    multiply_rows,
    precondition,
)
from fastica_jit._kernels.secants import MEMORY, Secants, learn
from fastica_jit._solvers import coarse, driver
from testbed import recordings
from testbed.mixtures import assert_same_fit, mixture, recovery

sizes, seeds = st.integers(2, 37), st.integers(0, 100)


def blocks_of(secants):
    half = np.einsum("isj,isl->ijl", secants.u, secants.r, dtype=np.float64)
    return half + half.mT


def taught(rng, k, count):
    """Secants of random symmetric blocks, with the last step and its surprise."""
    truth = rng.standard_normal((k, k, k)) / (10 * k**0.5)
    secants = Secants.none(k)
    for number in range(count):
        step = rng.standard_normal((k, k), np.float32) / 100
        surprise = np.einsum("ijl,il->ij", truth + truth.mT, step).astype(np.float32)
        learn(secants, number % MEMORY, step, surprise.copy(), 1e-9)
    return secants, step, surprise


def random_hessian(rng, k, is_rotation):
    own, is_free = rng.random((2, k, k), np.float32)
    own += 2
    shared = rng.random((2, k, k), np.float32)
    weights = np.float32([[0.1], [-0.2]]) / k * np.ones(k, np.float32)
    is_free = (is_free + is_free.T > 0.5) & ~np.eye(k, dtype=bool)
    diagonal = (own + own.T) / 2 if is_rotation else own
    return Hessian(own, shared + shared.mT, weights, diagonal, is_free, is_rotation)


def allowed(hessian, matrix):
    return hessian.is_free * (matrix - matrix.T) / 2 if hessian.is_rotation else matrix


@given(sizes, st.integers(1, 3 * MEMORY), seeds)
def test_every_block_meets_its_latest_secant(k, count, seed):
    secants, step, surprise = taught(np.random.default_rng(seed), k, count)
    assert_allclose(np.einsum("ijl,il->ij", blocks_of(secants), step), surprise, atol=1e-6)


def test_a_component_that_has_not_moved_learns_nothing():
    secants = Secants.none(5)
    learn(secants, 0, np.diag(np.float32([0, 1, 1, 1, 1])), np.ones((5, 5), np.float32), 1e-6)
    assert np.abs(blocks_of(secants)).max(axis=(1, 2)).round(3).tolist() == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("is_rotation", [True, False])
@given(sizes, seeds, st.sampled_from([0.0, 5.0]))
def test_the_gradients_reach_the_penalised_minimum(is_rotation, k, seed, weight):
    rng = np.random.default_rng(seed)
    hessian, (secants, _, _) = random_hessian(rng, k, is_rotation), taught(rng, k, 3)
    gradient = allowed(hessian, rng.standard_normal((k, k)))
    iterate = Iterate.at_zero(gradient)
    size = advance(hessian, iterate, weight, np.inf)
    for _ in range(40):
        if size > 1e-9:
            for first, last in (0, k // 3), (k // 3, k):
                multiply_rows(hessian, secants, iterate, first, last)
            size = advance(hessian, iterate, weight, size)

    step = iterate.step.astype(np.float64)
    product = hessian.own * step + np.einsum("ti,ij,tjl->il", hessian.weights, step, hessian.shared)
    product += np.einsum("ijl,il->ij", blocks_of(secants), step)
    slope = gradient + (allowed(hessian, product) if is_rotation else product + step.T)
    assert_allclose(iterate.slope, slope, atol=1e-4)
    penalty = weight * (step**2).sum(axis=1, keepdims=True) * step
    assert_allclose(slope + allowed(hessian, penalty), 0, atol=1e-3)


@given(sizes, seeds)
def test_the_preconditioner_solves_each_pair(k, seed):
    rng = np.random.default_rng(seed)
    hessian, damping, gradient = random_hessian(rng, k, False), rng.random(k), rng.standard_normal((k, k))
    step = np.empty((k, k))
    precondition(hessian, damping, gradient, step)
    assert_allclose((hessian.diagonal + damping[:, None]) * step + step.T, gradient, atol=1e-9)


@pytest.mark.parametrize(("fit", "most_passes"), [(fastica, 70), (methods.infomax, 100)])
def test_real_eeg_takes_few_passes(fit, most_passes):
    assert np.mean([fit(recordings.eeglab(), rng=seed).n_passes for seed in range(8)]) < most_passes


def test_coarse_passes_do_not_show_in_the_answer(monkeypatch):
    X, S, _ = mixture(n=30_000, k=50)
    result = fastica(X)
    assert recovery(S, result.transform(X)) > 0.99
    assert fastica(X, w_init=result).n_iter == 1
    monkeypatch.setattr(coarse, "FEWEST_COMPONENTS", 51)
    assert_same_fit(result, fastica(X), atol=2e-4)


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


def test_one_kernel_minimises_as_the_loop_over_threads_does():
    rng = np.random.default_rng(0)
    hessian, (secants, _, _) = random_hessian(rng, 19, True), taught(rng, 19, 3)
    gradient = allowed(hessian, rng.standard_normal((19, 19)))
    alone, looped = Iterate.at_zero(gradient), Iterate.at_zero(gradient)
    minimize_alone(hessian, secants, alone, 5.0)
    minimize(hessian, secants, looped, 5.0, multiply_rows)
    assert_allclose(alone.step, looped.step, atol=1e-6)
    assert np.linalg.norm(alone.residual) < 0.2 * np.linalg.norm(gradient)
