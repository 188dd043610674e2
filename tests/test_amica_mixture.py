import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import uniform_filter1d
from scipy.special import logsumexp

from fastica_jit import ConvergenceWarning, amari_distance, load
from fastica_jit.methods import amica, amica_mixture
from testbed import recordings
from testbed.mixtures import alternating, mixture
from testbed.records import assert_equal_records

X, MIXINGS, STATES = alternating(0, 6)
ROUNDING = 3e-6


@pytest.fixture(scope="module")
def fit():
    return amica_mixture(X, 2)


def error(found, mixings):
    return max(min(amari_distance(model.unmixing, A) for model in found.models) for A in mixings)


@pytest.mark.parametrize(("seed", "k"), [(1, 2), (1, 3), (1, 4), (14, 6), (0, 16)])
def test_two_mixings_come_back(seed, k):
    rows, mixings, _ = alternating(seed, k)
    found = amica_mixture(rows, 2)
    assert found.converged and error(found, mixings) < 0.03
    assert np.diff(found.gains).min() > -ROUNDING


def test_smoothed_probabilities_place_the_changes(fit):
    is_first = uniform_filter1d(fit.probabilities(X)[:, 0], 100) > 0.5
    changes, true_changes = (np.flatnonzero(np.diff(each)) for each in (is_first, STATES))
    assert_allclose(changes, true_changes, atol=15)


def test_the_parts_make_the_whole(fit):
    joint = np.log(fit.weights) + np.column_stack([model.log_likelihood(X) for model in fit.models])
    assert_allclose(fit.log_likelihood(X), logsumexp(joint, axis=1))
    probabilities = fit.probabilities(X)
    assert_allclose(probabilities, np.exp(joint - fit.log_likelihood(X)[:, None]), atol=1e-12)
    assert_allclose(probabilities.mean(axis=0), fit.weights, atol=2e-3)
    for model, weights in zip(fit.models, probabilities.T):
        sources = model.transform(X)
        assert_allclose(np.average(sources, 0, weights), 0, atol=0.01)
        assert_allclose(np.average(sources**2, 0, weights), 1, atol=0.01)


def test_the_gains_are_those_of_the_public_likelihood():
    rows = alternating(0, 24, n=10_000)[0]
    early, late = (
        amica_mixture(rows, 2, callback=lambda step, last=last: step.n_iter == last) for last in (1, 30)
    )
    gain = late.log_likelihood(rows).mean() - early.log_likelihood(rows).mean()
    assert gain > 1 and late.gains[-1] == pytest.approx(gain, abs=0.01)


def test_one_model_is_amica():
    rows = mixture(n=10_000, k=4)[0]
    one, plain = amica_mixture(rows, 1), amica(rows)
    assert one.log_likelihood(rows).mean() == pytest.approx(plain.log_likelihood(rows).mean(), abs=0.01)


def test_on_dask_and_from_a_file_that_does_not_fit(tmp_path):
    rows, mixings, _ = alternating(0, 24, 60_000)
    assert error(amica_mixture(da.from_array(rows[:15_000], (8000, 24)), 2, tol=1e-4), mixings) < 0.03
    np.save(tmp_path / "X.npy", rows)
    found = amica_mixture(np.load(tmp_path / "X.npy", mmap_mode="r"), 2, memory="18 MB", tol=1e-4)
    assert error(found, mixings) < 0.03


def test_long_data_starts_on_a_subsample():
    rows, mixings, _ = alternating(0, 12, 600_000)
    found = amica_mixture(rows, 2, tol=1e-5)
    assert error(found, mixings) < 0.01 and len(found.gains) < found.models[0].n_iter


def test_a_model_without_rows_is_reported():
    rows = mixture(n=150, k=5)[0]
    with pytest.warns(ConvergenceWarning) as caught:
        found = amica_mixture(rows, 20, max_iter=50)
    assert any("next to no rows" in str(warning.message) for warning in caught)
    assert np.isfinite([model.unmixing for model in found.models]).all()
    assert np.isfinite(found.log_likelihood(rows)).all()
    assert_allclose(found.probabilities(rows).sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore::fastica_jit.ConvergenceWarning")
def test_rows_in_a_plane_leave_the_likelihood_finite():
    rows = mixture(n=8000, k=3)[0]
    rows[:3000, 0] = 0
    found = amica_mixture(rows, 2, screen=False, max_iter=200)
    assert np.isfinite(found.log_likelihood(rows)).all()
    assert np.diff(found.gains).min(initial=0) > -ROUNDING


def test_labels_and_saving(tmp_path):
    frame = pd.DataFrame(X[:10_000], columns=list("abcdef"))
    found = amica_mixture(frame, 2, 4, tol=1e-4)
    found.save(tmp_path / "mixture.npz")
    assert_equal_records(load(tmp_path / "mixture.npz"), found)
    assert found.probabilities(frame).columns.tolist() == ["model0", "model1"]


@pytest.mark.parametrize("n_models", [0, 33, 1.5])
def test_bad_counts(n_models):
    with pytest.raises((ValueError, TypeError), match="models"):
        amica_mixture(X, n_models)


def test_two_models_gain_on_rows_of_eeg_that_they_have_not_seen():
    eeg = recordings.eeglab()
    is_fitted = np.random.default_rng(0).random(len(eeg)) < 0.8
    fits = amica_mixture(eeg[is_fitted], 2), amica(eeg[is_fitted])
    two, one = (each.log_likelihood(eeg[~is_fitted]).mean() for each in fits)
    assert two - one > 0.25 and np.diff(fits[0].gains).min() > -ROUNDING
