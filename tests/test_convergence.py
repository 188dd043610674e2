import numpy as np
import pytest

from fastica_jit import ConvergenceWarning, fastica, fixed_point_update, orthogonalize

from . import recordings
from .mixtures import mixing, mixture, recovery, sources

both_modes = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])


@both_modes
@pytest.mark.parametrize("name", ["eeglab", "eegbci", "foetal_ecg", "image_patches"])
def test_real_data_ends_where_further_steps_stay(name, algorithm):
    X = getattr(recordings, name)()
    for seed in range(10):
        result = fastica(X, algorithm=algorithm, rng=seed)
        assert result.converged and result.n_iter < 400
        Z, order = result.whitening.transform(X).astype(np.float32), result.extraction_order
        w = result.w[order]
        for _ in range(200):
            step = fixed_point_update(Z, w)
            if algorithm == "deflation":
                # Half steps: at a weak row's true optimum, the full step can overshoot and oscillate.
                step += np.vecdot(step, w)[:, None] * w
            w = orthogonalize(step, algorithm=algorithm)
        assert np.abs((w * result.w[order]).sum(axis=1))[~result.gaussian[order]].min() > 0.99


@both_modes
def test_no_false_solutions(algorithm):
    for seed in range(2000):
        X, S, _ = mixture(seed, 1000, 2 + seed % 3)
        assert recovery(S, fastica(X, algorithm=algorithm, rng=seed).transform(X)) > 0.9, seed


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
