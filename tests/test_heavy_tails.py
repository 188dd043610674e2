"""Extreme rows that are signal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits

from fastica_jit import fastica
from fastica_jit.sklearn import FastICA
from testbed import recordings
from testbed.mixtures import mixing, recovery, sources

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("compiled_or_not")]

HEAVY = {
    "Cauchy": lambda rng: rng.standard_cauchy((4000, 5)),
    "spikes": lambda rng: rng.standard_normal((4000, 5)) * (rng.random((4000, 5)) < 0.004),
    "spikes in noise": lambda rng: HEAVY["spikes"](rng) + 1e-3 * rng.standard_normal((4000, 5)),
    "one burst": lambda rng: (
        sources(rng, 150_000, 5) * np.where(np.arange(150_000)[:, None] // 300 == 402, 1, [0, 1, 1, 1, 1])
    ),
}


@pytest.mark.parametrize("kind", HEAVY)
@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
def test_heavy_tails_are_kept(kind, algorithm):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        S = HEAVY[kind](rng)
        X = S @ mixing(rng, 5).T
        assert recovery(S, fastica(X, algorithm=algorithm).transform(X)) > 0.95


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_spikes_over_a_noise_floor_are_not_glitches(algorithm, noise):
    # Without the spikes, too little is left to tell where the sources lie.
    for seed in range(40):
        rng = np.random.default_rng(seed)
        S = rng.standard_t(2, (4000, 6)) * (rng.random((4000, 6)) < 0.02)
        X = (S + noise * rng.standard_normal(S.shape)) @ mixing(rng, 6).T
        result = fastica(X, algorithm=algorithm)
        assert recovery(S, result.transform(X)) > 0.95 and len(result.outliers) <= 2, seed


CONTINUOUS = {
    "genes": lambda: np.load(recordings.data_path("genes/golub.npz"))["X"].T,
    "tumours": lambda: load_breast_cancer().data,
    "digits": lambda: load_digits().data,
}


@pytest.mark.parametrize("k", [10, 30, None])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_real_tails_lose_no_row_and_come_out_white(name, k):
    X = CONTINUOUS[name]()
    model = FastICA(k, random_state=0)
    S = model.fit_transform(X)
    assert not len(model.outliers_)
    assert_allclose(np.cov(S.T, bias=True), np.eye(S.shape[1]), atol=1e-6)
    assert "oblique" not in fastica(X, k).method


@pytest.mark.parametrize("name", ["eeglab", "eegbci", "foetal_ecg", "image_patches"])
def test_real_recordings_lose_no_row(name):
    assert not len(fastica(getattr(recordings, name)()).outliers)


def test_freaks_of_dependent_tails_are_kept():
    for seed in range(20, 60):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(sigma=1.5, size=(5000, 1)) * rng.lognormal(size=(5000, 12))
        assert not len(fastica(X, 10, tol=1e-4).outliers), seed


@pytest.mark.parametrize("floor", ["normal", "laplace"])
@pytest.mark.parametrize("is_mixed", [True, False])
def test_spikes_that_stand_clear_of_their_floor_are_kept(floor, is_mixed):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        S = rng.standard_normal((4000, 5)) * (rng.random((4000, 5)) < 0.005)
        S += 0.01 * getattr(rng, floor)(size=S.shape)
        X = S @ mixing(rng, 5).T if is_mixed else S
        assert recovery(S, fastica(X).transform(X)) > 0.95, seed


@pytest.mark.parametrize("signs", [[-1, 1], [1]], ids=["of both signs", "all alike"])
@pytest.mark.parametrize("count", [2, 30])
def test_a_rare_source_takes_a_component_that_would_be_noise(signs, count):
    rng = np.random.default_rng(count)
    S = sources(rng, 20_000, 5)
    S[:, 0] = 0
    S[rng.choice(len(S), count, replace=False), 0] = 500 * np.resize(signs, count)
    X = S @ mixing(rng, 5, 12).T + 0.02 * rng.standard_normal((len(S), 12))
    result = fastica(X, 5)
    assert not len(result.outliers) and recovery(S, result.transform(X)) > 0.99


@pytest.mark.parametrize(
    "options",
    [{}, {"algorithm": "deflation"}, {"fun": "adaptive"}],
    ids=["symmetric", "deflation", "adaptive"],
)
def test_two_sources_that_peak_in_one_row(options):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = rng.standard_cauchy((4000, 4)).clip(-1000, 1000)
        S[77, :2] = 100_000, 3000
        X = S @ mixing(rng, 4).T
        result = fastica(X, **options)
        Y = result.transform(X)
        assert recovery(S, Y) > 0.99, seed
        assert_allclose(np.delete(Y, result.outliers, axis=0).std(axis=0), 1, rtol=1e-6)
        assert_allclose(result.inverse_transform(Y), X, atol=1e-6)


def test_a_shared_peak_under_a_periodic_mask():
    rng = np.random.default_rng(0)
    S = rng.standard_cauchy((4096, 4)).clip(-1000, 1000)
    S[77, :2] = 100_000, 3000
    X = np.ma.array(S @ mixing(rng, 4).T)
    X[::2] = np.ma.masked
    assert recovery(S[1::2], fastica(X).transform(X.data[1::2])) > 0.99


def test_heavy_tails_that_peak_apart_stay_uncorrelated():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = rng.standard_cauchy((4000, 4)).clip(-300, 300)
        S[77, 0], S[99, 1] = 100_000, 3000
        w = fastica(S @ mixing(rng, 4).T).w
        assert_allclose(w @ w.T, np.eye(4), atol=1e-9)
