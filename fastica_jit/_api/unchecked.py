"""The kernels behind `nopython`, which has checked their arguments."""

import math
from typing import Any

import numpy as np

from .._backends.compiled import PlainRows, contrast_with, default_traits
from .._compiler.formulas import formula
from .._compiler.jit import allocating_kernel, kernel
from .._compiler.linking import Strided
from .._core import linalg
from .._core.linalg import numbers
from .._core.types import Array, Scalar
from .._kernels.layout import count_tiles, in_precision_of, tiles_like
from .._kernels.project import pack
from .._kernels.score import score
from .._prepare.axes import Axes
from .._prepare.rounding import ABOVE_ROUNDING
from .._prepare.spread import Spread
from .._prepare.units import one_unit
from .._prepare.whitening import LEAST_VARIANCE, axes_of, factors_of
from .._result.order import arranged, by_variance
from .._solvers.driver import UNLIMITED, silent_driver
from .._solvers.objective import Objective, newton_update
from .._solvers.stages import RANDOM, separate
from . import compiled_fit

DEPENDENT = 1e-14
"""What is left of a unit row that the earlier ones span."""


@kernel
def find_non_finite(rows: Strided) -> tuple[int, int]:
    """The row and the column of the first, or -1."""
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            if not math.isfinite(rows[i, j]):
                return i, j
    return -1, -1


@allocating_kernel
def copied(matrix: Strided) -> Array:
    return PlainRows(matrix).first(len(matrix))


@allocating_kernel
def spread(rows: Strided, eps: float) -> tuple[Array, Array, Array, bool]:
    found = compiled_fit.plain_spread(PlainRows(rows), eps)
    return found.mean, found.deviation, found.correlation, found.is_finite


@formula
def covariance(deviation: Array, correlation: Array) -> Array:
    return (correlation + correlation.T) / 2 * (deviation * deviation[:, None])


@formula
def any_varies(deviation: Array) -> Scalar:
    return deviation.any()


@allocating_kernel
def principal_axes(
    n: int, mean: Array, deviation: Array, correlation: Array, eps: float, count: int
) -> tuple[Any, ...]:
    """The fields of `Axes`. The rank goes by the type of the values alone, and a count of 0 keeps it."""
    measured = Spread(n, mean, deviation, correlation, False, True)
    root, left, eigenvalues = factors_of(measured)
    root, left = _above_rounding(root, left, eigenvalues, mean, deviation, eps, n)
    rank = len(left)
    axes = axes_of(
        measured, one_unit(deviation), False, root, left, rank, min(count, rank) if count else rank
    )
    return mean, axes.matrix, axes.inverse, axes.variances, rank, axes.scale, axes.amplification


@formula
def _above_rounding(
    root: Array, left: Array, eigenvalues: Array, mean: Array, deviation: Array, eps: float, n: int
) -> tuple[Array, Array]:
    noise = ABOVE_ROUNDING * eps * np.where(deviation > 0, 1 + np.abs(mean) / deviation, 0).max()
    n_real = (eigenvalues > np.maximum(noise**2, LEAST_VARIANCE * eigenvalues[-1])).sum()
    first = eigenvalues.size - np.clip(n_real, 1, n - 1)
    return root[:, first:], left[first:]


@allocating_kernel
def fit(
    rows: Strided,
    algorithm: Any,
    mean: Array,
    matrix: Array,
    inverse: Array,
    scale: Array,
    amplification: float,
    kind: int,
    rescues: bool,
    tol: float,
    max_iter: int,
    seed: int,
) -> tuple[Array, Array, bool, int]:
    """The unmixing, the mixing, whether it has converged, and the steps."""
    axes = Axes(mean, matrix, inverse, scale[:0], len(matrix), scale, amplification)
    samples, _ = PlainRows(rows).pack(mean, matrix, axes.is_benign)
    driver, start = silent_driver(tol, max_iter, UNLIMITED), axes.start_from(_noise_like(matrix, seed))
    objective = Objective(samples, contrast_with(default_traits()[kind]))
    found = separate(algorithm, objective, start, RANDOM, rescues, driver)
    mixing = linalg.product(inverse, linalg.inverse(found.w))
    order, signs = by_variance(axes, mixing)
    _, unmixing, mixing, _, _ = arranged(found.w, mixing, matrix, scale, order, signs)
    return unmixing, mixing, not linalg.count(found.unsettled), driver.n_iter


@formula
def _noise_like(matrix: Array, seed: int) -> Array:
    """Numba's own generator has one state for each thread, which is the caller's."""
    counter = np.arange(matrix.size, like=matrix) + linalg.scrambled(seed)
    return (linalg.scrambled(counter) / 2**31 - 0.5).reshape(*matrix.shape)


@allocating_kernel
def update(rows: Strided, w: Array, kind: int) -> Array:
    (n, k), like = rows.shape, np.empty((0, 0, 0), rows.dtype)
    tiles, (shift, scale, unmoved) = tiles_like(like, count_tiles(n), k), _unmoved(w)
    pack(rows, shift, scale, in_precision_of(like, unmoved), tiles_like(like, 1, k)[0], tiles)
    gz, dg, _ = score(tiles, numbers(len(tiles)), n, w, contrast_with(default_traits()[kind]).nonlinearity)
    return linalg.scaled(1 / n, newton_update(gz, dg, w))


@formula
def _unmoved(w: Array) -> tuple[Array, Array, Array]:
    return np.zeros_like(w[0]), np.ones_like(w[0]), linalg.identity(w.T)


@allocating_kernel
def are_independent(w: Array) -> bool:
    return compiled_fit.are_independent(w, DEPENDENT)


@allocating_kernel
def orthogonalized(w: Array, in_order: bool) -> Array:
    return linalg.gram_schmidt(linalg.unit_rows(w)) if in_order else linalg.polar(_moderate(w))


@formula
def _moderate(w: Array) -> Array:
    return w / np.abs(w).max()
