"""`n_pca`: a few sources among many dimensions."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import fastica, fastica_batch, fixed_point_update, load, orthogonalize, whitening
from fastica_jit._core.samples import Samples
from testbed import recordings
from testbed.mixtures import assert_same_fit, orthonormal, recovery

both_modes = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])


def buried(seed=0, n=20_000, k=3, n_noises=30, share_on=0.05):
    """Faint sparse sources beneath louder noise, and those sources."""
    rng = np.random.default_rng(seed)
    S = rng.standard_normal((n, k)) * (rng.random((n, k)) < share_on)
    noise = rng.standard_normal((n, n_noises)) * rng.uniform(2, 10, n_noises)
    return np.hstack([S, noise]) @ orthonormal(rng, k + n_noises), S


@both_modes
@pytest.mark.parametrize("share_on", [0.01, 0.1, 0.3])
def test_faint_sources_come_back(algorithm, share_on):
    for seed in range(3):
        X, S = buried(seed, k=5, n_noises=200, share_on=share_on)
        result = fastica(X, 5, n_pca="all", algorithm=algorithm, rng=seed)
        assert result.converged and recovery(S, result.transform(X)) > 0.98
        assert result.w.shape == (5, 205) and not result.gaussian.any()
    assert recovery(S, whitening(X, 60).transform(X)) < 0.1, "PCA should discard them"


def test_sources_that_random_starts_would_miss():
    rng = np.random.default_rng(0)
    S = rng.laplace(size=(30_000, 5))
    X = np.hstack([S, rng.standard_normal((len(S), 200))]) @ orthonormal(rng, 205)
    assert recovery(S, fastica(X, 5, n_pca="all").transform(X)) > 0.95


@both_modes
@pytest.mark.parametrize("fun", ["auto", "cube", "adaptive"])
def test_the_result_is_whole(algorithm, fun, tmp_path):
    X, S = buried()
    result = fastica(X, 3, n_pca=33, algorithm=algorithm, fun=fun)
    assert recovery(S, result.transform(X)) > 0.99
    assert_allclose(result.unmixing, result.w @ result.whitening.matrix, atol=1e-12)
    assert_allclose(result.unmixing @ result.mixing, np.eye(3), atol=1e-9)
    assert_allclose(result.transform(result.remove(X, [1])).std(axis=0), [1, 0, 1], atol=1e-6)
    result.save(tmp_path / "few.npz")
    assert_array_equal(load(tmp_path / "few.npz").w, result.w)


@both_modes
def test_the_cost_follows_the_number_sought(algorithm, monkeypatch):
    heights, score = [], Samples.score
    monkeypatch.setattr(
        Samples, "score", lambda self, w, *rest: heights.append(len(w)) or score(self, w, *rest)
    )
    fastica(buried(k=5, n_noises=200)[0], 5, n_pca="all", algorithm=algorithm)
    assert max(heights) < 30 and sum(heights) < 4 * 205


@both_modes
def test_more_than_there_are(algorithm):
    X, S = buried()
    result = fastica(X, 7, n_pca="all", algorithm=algorithm)
    assert result.converged and result.gaussian.sum() == 4
    assert recovery(S, result.transform(X)[:, ~result.gaussian]) > 0.99


@both_modes
def test_real_data_ends_at_a_fixed_point(algorithm):
    X = recordings.eeglab()
    result = fastica(X, 10, n_pca=0.999, algorithm=algorithm, fun="logcosh", screen=False)
    w = result.w[result.extraction_order]
    stepped = orthogonalize(fixed_point_update(result.whitening.transform(X), w), algorithm=algorithm)
    assert result.converged and w.shape[1] > 20
    assert_allclose(np.abs(np.vecdot(stepped, w)), 1, atol=1e-7)


@both_modes
def test_a_start_says_where_to_look(algorithm):
    X, S = buried()
    white = whitening(X)
    Z = white.transform(X)
    for source in range(3):
        loudest = Z[[np.abs(S[:, source]).argmax()]]
        result = fastica(X, 1, n_pca="all", whiten=white, w_init=loudest, algorithm=algorithm)
        assert recovery(S[:, [source]], result.transform(X)) > 0.99
    assert fastica(X, 1, n_pca="all", w_init=result, algorithm=algorithm).n_iter == 1


@both_modes
def test_white_data_files_and_dask(algorithm):
    X, S = buried()
    Z = whitening(X).transform(X)
    for options in {}, {"n_pca": "all"}, {"n_pca": 33, "textbook": True}:
        assert recovery(S, fastica(Z, 3, whiten=False, algorithm=algorithm, **options).transform(Z)) > 0.99
    expected = fastica(X, 3, n_pca="all", algorithm=algorithm)
    for data, options in (da.from_array(X, (7000, -1)), {}), (X, {"memory": "7 MB"}):
        assert_same_fit(fastica(data, 3, n_pca="all", algorithm=algorithm, **options), expected, 1e-3)


@both_modes
def test_complex_data(algorithm):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((20_000, 24)).view(complex)
    S = noise[:, :2] * (rng.random((len(noise), 2)) < 0.1)
    X = np.hstack([S, 5 * noise[:, 2:]]) @ np.linalg.qr(noise[:12])[0]
    sources = fastica(X, 4, n_pca="all", algorithm=algorithm).transform(X)
    assert np.abs(np.corrcoef(S.T, sources.T)[:2, 2:]).max(axis=1).min() > 0.99


@both_modes
def test_a_batch(algorithm):
    problems = [buried(seed, n=3000, n_noises=8)[0] for seed in range(3)]
    problems[2][:, :2], problems[2][:, 2:] = buried(n=3000, k=2)[1], 0
    batch = fastica_batch(problems, 3, n_pca="all", algorithm=algorithm)
    assert batch.unmixing.shape == (3, 3, 11) and batch[2].n_components == 2
    assert_array_equal(batch[1].w, fastica(problems[1], 3, n_pca="all", algorithm=algorithm).w)


def test_as_many_as_are_searched_is_the_ordinary_fit():
    X = recordings.foetal_ecg()
    for n_components in 5, None:
        assert_array_equal(fastica(X, n_components, n_pca=5).unmixing, fastica(X, 5).unmixing)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_pca": 2}, "n_components=3 sources cannot be found in n_pca=2"),
        ({"n_pca": 0.05}, "n_components=3 is more than the 1 directions"),
        ({"n_pca": 35}, "n_pca=35, but X has only 34 columns"),
        ({"n_pca": 34}, "n_pca=34, but X has rank 33"),
        ({"n_pca": "most"}, 'n_pca=.most.: .* or "all"'),
        ({"n_pca": 9, "whiten": False}, "n_pca cannot reduce"),
        ({"n_pca": 9, "w_init": np.eye(3)}, r"shape \(3, 9\)"),
        ({"n_pca": 9, "w_init": np.ones((3, 9))}, "w_init"),
    ],
)
def test_bad_options(options, message):
    X = buried(n=2000)[0]
    with pytest.raises(ValueError, match=message):
        fastica(np.c_[X, X[:, 0]], 3, **options)
