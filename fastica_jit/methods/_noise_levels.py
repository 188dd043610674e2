"""The variance of noise that is independent between channels, estimated from the data."""

import numpy as np
from scipy.optimize import minimize, nnls

from .._contrasts import LogCosh
from .._linalg import turns, unit_rows
from .._monitor import Monitor
from .._passes import Samples
from .._prepare.whitening import Axes
from .._solvers.rough import rough_fastica
from .._solvers.state import Problem
from .._types import Array


def estimate_noise(samples: Samples, axes: Axes, k: int, generator: np.random.Generator) -> Array:
    """A diagonal covariance, for k sources."""
    live, p = axes.inverse.any(axis=1), axes.rank
    if k >= p:
        raise ValueError(
            f"With {k} sources in data of rank {p}, the noise cannot be estimated. Pass noise_cov."
        )
    if p < live.sum():
        raise ValueError(
            f"X has rank {p} in {live.sum()} varying columns (is it average-referenced?), so its "
            "noise is not independent between channels. Pass noise_cov."
        )
    root = unit_rows(axes.inverse[live])
    if (p - k) ** 2 > p + k:  # Ledermann's bound: the covariance alone then has more equations than unknowns
        shares = _factor_analysis(root @ root.T, k)
    else:
        shares = _from_patterns(root @ root.T, root @ _patterns(samples, k, axes.random_start(generator)))
    variances = np.zeros(len(axes.inverse))
    variances[live] = shares * (axes.inverse[live] ** 2).sum(axis=1)
    return np.diag(variances)


def _factor_analysis(correlation: Array, k: int) -> Array:
    """Maximum likelihood, with the loadings profiled out (Joreskog, 1967)."""

    def loss(log_noise: Array) -> tuple[float, Array]:
        scale = np.exp(-log_noise / 2)
        values, vectors = np.linalg.eigh(correlation * scale * scale[:, None])
        is_noise = (np.arange(len(values)) < len(values) - k) | (values < 1)
        values, vectors = np.maximum(values[is_noise], 1e-12), vectors[:, is_noise]
        return np.sum(values - np.log(values) - 1), vectors**2 @ (1 - values)

    start = np.log((1 - k / 2 / len(correlation)) / np.linalg.inv(correlation).diagonal())
    options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 500}
    return np.exp(
        minimize(loss, start, jac=True, bounds=[(start.min() - 10, 0)] * len(start), options=options).x
    )


def _patterns(samples: Samples, k: int, start: Array) -> Array:
    """The mixing columns in white space, up to scale, whatever the noise.

    For a filter that cancels all sources but one, FastICA's update lies along that source's column.
    """
    problem = Problem(samples, LogCosh(), 0, 0, Monitor())
    rough = rough_fastica(samples, start)
    columns = rough.w[np.argsort(-np.abs(rough.bend))[:k]]
    for _ in range(200):
        update = unit_rows(problem.at(unit_rows(np.linalg.pinv(columns).T)).newton)
        if turns(update, columns).max() < 1e-9:
            break
        columns = unit_rows(columns + update * np.sign(np.vecdot(update, columns))[:, None])
    return columns.T


def _from_patterns(correlation: Array, patterns: Array) -> Array:
    """With the columns known, the covariance is linear in the variances of the sources and of the noise."""
    columns = np.hstack([patterns, np.eye(len(patterns))])
    design = (columns[:, None] * columns).reshape(-1, columns.shape[1])
    return nnls(design, correlation.ravel())[0][patterns.shape[1] :]
