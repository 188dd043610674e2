import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from fastica_jit import amari_distance, fastica
from fastica_jit._runtime.runtime import Runtime
from fastica_jit._solvers.scores import fit_scores
from fastica_jit.methods._models.rows import as_samples
from testbed import densities, recordings
from testbed.mixtures import assert_same_fit, mixing, mixture, recovery, sources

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


NEARLY_BLIND = {
    **{
        f"on for {duty}": lambda rng, shape, duty=duty: rng.random(shape) < duty
        for duty in (0.14, 0.17, 0.27)
    },
    **{f"counts of {mean}": lambda rng, shape, mean=mean: rng.poisson(mean, shape) for mean in (1, 2, 10)},
    "gamma": lambda rng, shape: rng.gamma(25, size=shape),
    "Rayleigh": lambda rng, shape: rng.rayleigh(size=shape),
}


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
@pytest.mark.parametrize("kind", NEARLY_BLIND)
@pytest.mark.parametrize(("k", "others"), [(2, 0), (3, 2), (8, 0)])
def test_on_off_count_and_skewed_sources(kind, algorithm, k, others):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        S = np.hstack([NEARLY_BLIND[kind](rng, (10_000, k)), sources(rng, 10_000, others)])
        X = S @ mixing(rng, k + others).T
        assert recovery(S, fastica(X, algorithm=algorithm).transform(X)) > 0.97, seed


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
@pytest.mark.parametrize("kind", ["on for 0.17", "counts of 2"])
def test_sorted_rows(kind, algorithm):
    rng = np.random.default_rng(0)
    S = NEARLY_BLIND[kind](rng, (100_000, 5))
    S = S[np.lexsort(S.T)]
    X = S @ mixing(rng, 5).T
    assert recovery(S, fastica(X, algorithm=algorithm).transform(X)) > 0.99


@pytest.mark.parametrize("kind", ["on for 0.14", "on for 0.27", "counts of 1"])
def test_adaptive_on_discrete_sources(kind):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = NEARLY_BLIND[kind](rng, (5000, 4))
        X = S @ mixing(rng, 4).T
        assert recovery(S, fastica(X, fun="adaptive").transform(X)) > 0.99, seed


def test_adaptive_stays_well_conditioned_on_real_eeg():
    assert np.linalg.cond(fastica(recordings.eegbci(), fun="adaptive").w) < 3


@given(st.integers(0, 10_000), st.sampled_from([*NEARLY_BLIND, "heavy"]), st.floats(0, 0.1))
def test_every_fitted_score_is_that_of_a_density_that_fits(seed, kind, blur):
    rng = np.random.default_rng(seed)
    y = rng.standard_t(2, 3000) if kind == "heavy" else NEARLY_BLIND[kind](rng, 3000)
    y = stats.zscore(y + blur * rng.standard_normal(3000))[None]
    table, grid = (
        fit_scores(as_samples(y.T, Runtime()), np.eye(1)),
        np.linspace(-200, 200, 400_001)[None],
    )
    assert (table.terms(np, np.array([[-1e6, -200, 200, 1e6]]))[0] * [-1, -1, 1, 1] > 0).all()
    cross_entropy = table.terms(np, y)[2].mean() + logsumexp(-table.terms(np, grid)[2], b=1e-3)
    assert cross_entropy < stats.norm.entropy() + 0.15


@pytest.mark.parametrize("name", ["eeglab", "eegbci", "foetal_ecg", "image_patches", None])
def test_auto_is_logcosh_where_that_works(name):
    X = getattr(recordings, name)() if name else mixture()[0]
    auto, plain = fastica(X), fastica(X, fun="logcosh")
    assert_array_equal(auto.unmixing, plain.unmixing)
    assert auto.n_passes <= max(1.1 * plain.n_passes, plain.n_passes + 1)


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
