"""The variance of noise that is independent between channels, estimated from the data."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize, nnls

from ..._contrasts import LogCosh
from ..._core.linalg import turns, unit_rows
from ..._core.samples import Samples
from ..._core.types import Array
from ..._prepare.axes import Axes
from ..._solvers.driver import Driver, Step
from ..._solvers.objective import Objective, newton_update
from ..._solvers.stages import rough_fastica

PATTERN_TOL, PATTERN_STEPS = 1e-9, 200


def estimate_noise(samples: Samples, axes: Axes, k: int, generator: np.random.Generator) -> Array:
    """A diagonal covariance, for k sources."""
    live, p = axes.is_live, axes.rank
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
        values = np.maximum(values[is_noise], 1e-12)
        vectors = vectors[:, is_noise]
        return np.sum(values - np.log(values) - 1), vectors**2 @ (1 - values)

    start = np.log((1 - k / 2 / len(correlation)) / np.linalg.inv(correlation).diagonal())
    options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 500}
    bounds = [(start.min() - 10, 0)] * len(start)
    return np.exp(minimize(loss, start, jac=True, bounds=bounds, options=options).x)


def _patterns(samples: Samples, k: int, start: Array) -> Array:
    """The mixing columns in white space, up to scale, whatever the noise.

    For a filter that cancels all sources but one, FastICA's update lies along that source's column.
    """
    rough = rough_fastica(samples, start)
    columns = rough.w[np.argsort(-np.abs(rough.kappa))[:k]]
    return Driver(PATTERN_TOL, PATTERN_STEPS).run(_pattern_steps(Objective(samples, LogCosh()), columns)).w.T


def _pattern_steps(objective: Objective, columns: Array) -> Iterator[Step]:
    """Each goes half of the way."""
    while True:
        filters = unit_rows(np.linalg.pinv(columns).T)
        point = objective.at(filters)
        update = unit_rows(newton_update(point.gz, point.dg, filters))
        yield Step(columns, turns(update, columns))
        columns = unit_rows(columns + update * np.sign(np.vecdot(update, columns))[:, None])


def _from_patterns(correlation: Array, patterns: Array) -> Array:
    """With the columns known, the covariance is linear in the variances of the sources and of the noise."""
    columns = np.hstack([patterns, np.eye(len(patterns))])
    design = (columns[:, None] * columns).reshape(-1, columns.shape[1])
    variances, _ = nnls(design, correlation.ravel())
    return variances[patterns.shape[1] :]
