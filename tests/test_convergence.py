import warnings

import numpy as np
import pytest

from fastica_jit import ConvergenceWarning, LogCosh, fastica, orthogonalize, whitening
from fastica_jit._contrasts import Cube
from fastica_jit._runtime.runtime import Runtime
from fastica_jit._solvers import deflation
from fastica_jit._solvers.driver import Driver
from fastica_jit._solvers.objective import Objective, significance_of
from fastica_jit._solvers.solution import look_gaussian
from fastica_jit.methods._models.rows import as_samples
from testbed import recordings
from testbed.mixtures import mixing, mixture, recovery, sources

both_modes = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])


def after_plain_steps(Z, w, algorithm, contrast):
    objective = Objective(as_samples(Z, Runtime()), contrast)
    for _ in range(200):
        point = objective.at(w)
        w = orthogonalize(point.gz - point.dg[:, None] * w, algorithm=algorithm)
    return w


@both_modes
@pytest.mark.parametrize("name", ["eeglab", "eegbci", "foetal_ecg", "image_patches"])
def test_real_data_ends_where_plain_steps_stay(name, algorithm):
    X = getattr(recordings, name)()
    for seed in range(4):
        result = fastica(X, algorithm=algorithm, rng=seed)
        assert result.converged and result.n_iter < 400
        Z, order = result.whitening.transform(X).astype(np.float32), result.extraction_order
        w = after_plain_steps(Z, result.w[order], algorithm, LogCosh())
        y = Z @ result.w[order].T
        kappa = np.mean(1 - np.tanh(y) ** 2 - y * np.tanh(y), axis=0)
        is_held = ~result.gaussian[order] & ~look_gaussian(significance_of(kappa, len(y), LogCosh().spread))
        assert np.abs((w * result.w[order]).sum(axis=1))[is_held].min() > 0.99


def test_a_row_that_plain_steps_would_leave_gives_way():
    # The second source is loud with the first, which makes the curvature at it about 4 times its own kappa.
    rng = np.random.default_rng(0)
    flat = rng.uniform(-(3**0.5), 3**0.5, 200_000)
    weak = rng.triangular(-(6**0.5), 0, 6**0.5, len(flat)) * np.sqrt(0.6 + 0.4 * flat**2)
    S = np.column_stack([weak, flat])
    Z = whitening(S, method="zca").transform(S)
    found = deflation.extract_in_order(
        Objective(as_samples(Z, Runtime()), Cube()), np.eye(2), Driver(1e-8, 1000)
    )
    assert not found.unsettled.any() and abs(found.w[0, 1]) > 0.999
    assert np.abs(np.vecdot(after_plain_steps(Z, found.w, "deflation", Cube()), found.w)).min() > 0.99999


def test_deflation_reads_real_data_a_few_times_for_each_component():
    result = fastica(recordings.eeglab(), algorithm="deflation")
    assert result.converged and result.n_passes < 8 * result.n_components


def test_deflation_can_be_stopped_at_any_step():
    X = recordings.foetal_ecg()
    for last in range(1, len(fastica(X, algorithm="deflation").history)):
        result = fastica(X, algorithm="deflation", callback=lambda step, last=last: step.n_iter == last)
        assert len(result.history) == last and result.stopped_by == "callback"
        np.testing.assert_allclose(result.w @ result.w.T, np.eye(8), atol=1e-12)


@both_modes
def test_no_false_solutions(algorithm):
    for seed in range(2000):
        X, S, _ = mixture(seed, 1000, 2 + seed % 3)
        assert recovery(S, fastica(X, algorithm=algorithm, rng=seed).transform(X)) > 0.9, seed


def test_deflation_of_short_data_does_not_follow_noise():
    trials = (mixture(seed, 200, 2 + seed % 3) for seed in range(2000))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        worst = [recovery(S, fastica(X, algorithm="deflation").transform(X)) for X, S, _ in trials]
    assert np.mean(np.less(worst, 0.95)) < 0.065


@both_modes
def test_noiseless_waves(algorithm):
    t = np.linspace(0, 8, 2000)
    S = np.column_stack([np.sin(2 * t), np.sign(np.sin(3 * t)), t % 1])
    for seed in range(100):
        X = S @ mixing(np.random.default_rng(seed), 3).T
        assert recovery(S, fastica(X, algorithm=algorithm, rng=seed).transform(X)) > 0.98


@both_modes
@pytest.mark.parametrize("k", [2, 12])
def test_a_start_on_a_saddle_point(algorithm, k):
    S = sources(np.random.default_rng(0), 3000, 2 * k)[:, ::2]
    S = np.vstack([S, S[:, [1, 0, *range(2, k)]]])  # exactly symmetric, so no step leaves the saddle
    S -= S.mean(axis=0)
    start = np.eye(k)
    start[:2, :2] = [[1, 1], [1, -1]]
    result = fastica(S / S.std(axis=0), algorithm=algorithm, whiten=False, w_init=start, fun="logcosh")
    assert recovery(S, result.transform(S)) > 0.99


@both_modes
def test_gaussian_components_are_flagged_and_cheap(algorithm):
    rng = np.random.default_rng(0)
    S = sources(rng, 10_000, 4)
    X = np.hstack([S, rng.standard_normal((10_000, 12))]) @ mixing(rng, 16).T
    result = fastica(X, algorithm=algorithm)
    assert result.converged and result.n_passes < 100
    assert result.gaussian.sum() == 12 and "Gaussian: [" in repr(result)
    assert recovery(S, result.transform(X)[:, ~result.gaussian]) > 0.99


@both_modes
@pytest.mark.parametrize(("n", "k"), [(500, 2), (3000, 8), (100_000, 20)])
def test_pure_noise_warns(algorithm, n, k):
    with pytest.warns(ConvergenceWarning, match="No component can be told from Gaussian"):
        result = fastica(np.random.default_rng(0).standard_normal((n, k)), algorithm=algorithm)
    assert result.n_passes < 100
