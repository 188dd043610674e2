import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bench import densities
from fastica_jit import amari_distance, fastica

from . import recordings
from .mixtures import assert_same_fit, mixing, mixture, recovery, sources

BLIND_SPOTS = {
    "on-off": lambda rng, shape: 1.0 * (rng.random(shape) < 0.3),
    "skewed": lambda rng, shape: (rng.random(shape) < 0.2113) + 0.15 * rng.standard_normal(shape),
}


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
@pytest.mark.parametrize("kind", BLIND_SPOTS)
@pytest.mark.parametrize(("n", "others"), [(4000, 0), (4000, 3), (100_000, 2)])
def test_auto_sees_what_logcosh_cannot(kind, algorithm, n, others):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = np.hstack([BLIND_SPOTS[kind](rng, (n, 5)), sources(rng, n, others)])
        X = S @ mixing(rng, 5 + others).T
        result = fastica(X, algorithm=algorithm, rng=seed)
        assert recovery(S, result.transform(X)) > 0.97 and not result.gaussian.any()
        assert_allclose(result.w @ result.w.T, np.eye(5 + others), atol=1e-9)


@pytest.mark.parametrize("name", ["eeglab", "eegbci", "foetal_ecg", "image_patches", None])
def test_auto_is_logcosh_where_that_works(name):
    X = getattr(recordings, name)() if name else mixture()[0]
    auto, plain = fastica(X), fastica(X, fun="logcosh")
    assert_array_equal(auto.unmixing, plain.unmixing)
    assert auto.n_passes <= 1.1 * plain.n_passes


@pytest.mark.parametrize(("k", "n", "runs", "most"), [(2, 250, 180, 6.8), (4, 1000, 40, 6.5)])
@pytest.mark.filterwarnings("ignore:No component can be told")
def test_accuracy_on_the_published_densities(k, n, runs, most):
    recordings.data_path("bach_jordan")
    errors = [
        densities.error(fastica(X, fun="adaptive").unmixing, A) for X, A in densities.trials(k, n, runs, 2)
    ]
    assert np.mean(errors) < most


def test_adaptive_beats_logcosh_and_runs_out_of_core():
    X, _, A = mixture(n=300_000)
    result = fastica(X, fun="adaptive")
    assert amari_distance(result.unmixing, A) < 0.6 * amari_distance(fastica(X).unmixing, A)
    assert_allclose(result.transform(X).std(axis=0), 1)
    assert_allclose(result.inverse_transform(result.transform(X)), X, atol=1e-9)
    assert_same_fit(fastica([X[:1000], X[1000:]], fun="adaptive", memory="6 MB"), result, 1e-3)
