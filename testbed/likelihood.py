"""Likelihoods and independence, for comparing any program's unmixing matrix."""

import numpy as np
from scipy import stats
from scipy.io import loadmat


def _at_best_scale(y, score, penalty):
    """Each row's mean log density, with the row scaled to suit the density."""
    scale = np.ones((len(y), 1))
    for _ in range(60):
        scale /= (score(scale * y) * scale * y).mean(axis=1, keepdims=True) ** 0.5
    return np.log(scale[:, 0]) - penalty(scale * y).mean(axis=1)


def _log_cosh(y):
    return np.logaddexp(y, -y) - np.log(2)


def _sources(X, unmixing):
    y = unmixing @ (X - X.mean(axis=0)).T
    spread = y.std(axis=1, keepdims=True)
    return y / spread, np.linalg.slogdet(unmixing / spread)[1]


def logistic(X, unmixing):
    """Per sample."""
    y, volume = _sources(X, unmixing)
    return (
        volume
        + (_at_best_scale(y, lambda y: np.tanh(y / 2), lambda y: 2 * _log_cosh(y / 2)) - np.log(4)).sum()
    )


def extended(X, unmixing):
    """Per sample, with the better of the peaked and the flat density for each source."""
    (y, volume), grid, each = _sources(X, unmixing), np.linspace(-12, 12, 4001), []
    for sign in 1, -1:

        def penalty(y, sign=sign):
            return y * y / 2 + sign * _log_cosh(y)

        normalizer = np.log(np.trapezoid(np.exp(-penalty(grid)), grid))
        each.append(_at_best_scale(y, lambda y, sign=sign: y + sign * np.tanh(y), penalty) - normalizer)
    return volume + np.max(each, axis=0).sum()


def information_reduction(X, unmixing):
    """In bits per sample, by SciPy's spacing entropies: a judge that shares nothing with our histograms."""
    window = int(len(X) ** 0.5 / 2)
    channels, sources = (
        stats.differential_entropy(each, window_length=window, method="ebrahimi").sum()
        for each in (X, X @ unmixing.T)
    )
    return (np.linalg.slogdet(unmixing)[1] + channels - sources) / np.log(2)


def eeglab_decomposition(folder):
    """The epoched EEGLAB sample, and the unmixing matrix stored with it."""
    stored = loadmat(folder / "eeglab_data_epochs_ica.set", simplify_cells=True)
    stored = stored.get("EEG", stored)
    X = np.fromfile(folder / "eeglab_data_epochs_ica.fdt", "<f4").reshape(-1, 32).astype(float)
    return X, stored["icaweights"] @ stored["icasphere"]
