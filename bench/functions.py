"""Time the functions around the fit beside what one would write in NumPy, for docs/performance.md."""

import io
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import differential_entropy
from sklearn.decomposition import PCA

import fastica_jit as ours
from fastica_jit import analysis, nopython, plot
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from testbed import recordings

from . import report
from .cases import unmixing_by
from .real_data import patches
from .report import table

BUDGET = 0.5


def _data():
    return recordings.foetal_ecg(), patches("gravel", 6, 500_000)


def _whitening(X):
    variances, axes = np.linalg.eigh(np.cov(X.T, bias=True))
    return (axes / np.sqrt(variances)).T


def _update(Z, W):
    g = np.tanh(W @ Z.T)
    return g @ Z / len(Z) - (1 - g * g).mean(axis=1, keepdims=True) * W


def _polar(W):
    left, _, right = np.linalg.svd(W)
    return left @ right


def _amari(unmixing, mixing):
    gain, k = np.abs(unmixing @ mixing), len(unmixing)
    return sum((gain.sum(axis) / gain.max(axis) - 1).sum() for axis in (0, 1)) / (2 * k * (k - 1))


def _match(mixing, other):
    mixing, other = (each / np.linalg.norm(each, axis=0) for each in (mixing, other))
    return linear_sum_assignment(-np.abs(mixing.T @ other))


def _information_reduction(unmixing, X):
    before, after = (differential_entropy(each, method="vasicek").sum() for each in (X, X @ unmixing.T))
    return (np.linalg.slogdet(unmixing)[1] + before - after) / np.log(2)


def _leaks(S):
    g = np.tanh(S)
    along = (S * g).mean(axis=0)
    kappa, noise = np.abs(1 - (g * g).mean(axis=0) - along), g.var(axis=0) - along**2
    return np.sqrt((noise[:, None] + noise + kappa**2) / (kappa[:, None] + kappa) ** 2 / len(S))


def _pairs(X, folder):
    """For each function, a call of it and one that does the same with NumPy, SciPy or scikit-learn."""
    result = ours.fastica(X)
    W, A, mean, w = result.unmixing, result.mixing, result.mean, result.w
    S, Z = result.transform(X), np.ascontiguousarray(result.whitening.transform(X))
    lead, rough = X[:, 0] - X[:, 1], w + np.eye(len(w)) / 10
    arrays = {"unmixing": W, "mixing": A, "mean": mean}

    def sources():
        return (X - mean) @ W.T

    return {
        "`covariance`": (lambda: ours.covariance(X), lambda: (X.mean(axis=0), np.cov(X.T, bias=True))),
        "`whitening`": (lambda: ours.whitening(X), lambda: _whitening(X)),
        "`fixed_point_update`": (lambda: ours.fixed_point_update(Z, w), lambda: _update(Z, w)),
        "`orthogonalize`": (lambda: ours.orthogonalize(rough), lambda: _polar(rough)),
        "`amari_distance`": (lambda: ours.amari_distance(W, A), lambda: _amari(W, A)),
        "`nopython.covariance`": (lambda: nopython.covariance(X), lambda: (X.mean(axis=0), np.cov(X.T))),
        "`nopython.whitening`": (lambda: nopython.whitening(X), lambda: _whitening(X)),
        "`nopython.fixed_point_update`": (lambda: nopython.fixed_point_update(Z, w), lambda: _update(Z, w)),
        "`nopython.orthogonalize`": (lambda: nopython.orthogonalize(rough), lambda: _polar(rough)),
        "`transform`": (lambda: result.transform(X), sources),
        "`inverse_transform`": (lambda: result.inverse_transform(S), lambda: S @ A.T + mean),
        "`remove`": (lambda: result.remove(X, [0, 1]), lambda: X - (X - mean) @ W[:2].T @ A[:, :2].T),
        "`save`": (lambda: result.save(folder / "fit"), lambda: np.savez(folder / "plain", **arrays)),
        "`load`": (lambda: ours.load(folder / "fit"), lambda: dict(np.load(folder / "plain.npz"))),
        "`correlate`": (
            lambda: analysis.correlate(result, X, lead),
            lambda: np.corrcoef(sources(), lead, rowvar=False),
        ),
        "`match`": (lambda: analysis.match(result, result), lambda: _match(A, A)),
        "`mutual_information_reduction`": (
            lambda: analysis.mutual_information_reduction(result, X),
            lambda: _information_reduction(W, X),
        ),
        "`expected_error`": (lambda: analysis.expected_error(result, X), lambda: _leaks(sources())),
        "`estimate_n_components`": (
            lambda: analysis.estimate_n_components(X),
            lambda: unmixing_by("scikit-learn", X, PCA("mle").fit(X).n_components_),
        ),
        "`plot.sources`": (lambda: _drawn(plot.sources(result, X)), lambda: _drawn(_traces(sources()))),
    }


def _traces(S):
    figure, ax = plt.subplots(figsize=(10, 5))
    ax.plot(S / np.ptp(S, axis=0) + np.arange(S.shape[1]), linewidth=0.5)
    return figure


def _drawn(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def functions():
    cells = {}
    with tempfile.TemporaryDirectory() as folder:
        for X in _data():
            for name, calls in _pairs(X, Path(folder)).items():
                calls[0]()  # compiles
                took, plain = (seconds(call, BUDGET)[0] for call in calls)
                cells.setdefault(name, []).append(f"{duration(took)} ({ratio(plain / took)})")
    sizes = [f"{len(X):,} x {X.shape[1]}" for X in _data()]
    return table(["Function", *sizes], [[name, *row] for name, row in cells.items()])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([functions], __doc__)
