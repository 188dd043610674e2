"""Entropy and Fisher information from kernel density estimates on histograms: one pass, and no sorting."""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control, table
from .._contrasts import LogCosh
from .._core.grid import cell_middles
from .._core.samples import Samples
from .._core.types import Array
from .objective import Objective
from .subsamples import about

SEARCH_ROWS = 4096
"""Enough to tell which way to rotate a pair."""
REFIT_ROWS = 32_768
"""Enough to show the shape of a density."""
CELLS = 128
CHANCE_INFORMATION = 250.0
"""n times the information that Gaussian samples do not exceed. Stragglers in the tails make up most of it."""
CHANCE_SKEWNESS = 60.0
"""The same for the information in their skewness alone."""
CHANCE_ERRORS = 4.5
"""Each is as rare as so many standard errors."""
BANDWIDTH = 0.25


@table
def _grid() -> Array:
    """The cells' middles, and their widths."""
    return np.array([cell_middles(CELLS), np.gradient(cell_middles(CELLS))])


def _kernel(grid: Array, bandwidth: float) -> Array:
    """The share of a cell's count that a Gaussian kernel moves to each cell."""
    middles, widths = grid[0], grid[1]
    weights = (np.exp(-np.minimum(((middles[:, None] - middles) / bandwidth) ** 2 / 2, 40)) * widths).copy()
    return weights * (1 / weights.sum(axis=1, keepdims=True))


@control
def smoother(n: int) -> Array:
    """The kernel for the entropies of n rows."""
    return _smoother(_grid(), n)


@formula
def _smoother(grid: Array, n: int) -> Array:
    return _kernel(grid, np.exp(-np.log(1.0 * n) / 5)).astype(np.float32)


@control
def entropies(samples: Samples, w: Array, kernel: Array) -> Array:
    """Of each y_i, for any number of unit components w."""
    return _entropies(samples.histogram(w, CELLS), samples.n, kernel, _grid())


@formula
def _entropies(counts: Array, n: int, kernel: Array, grid: Array) -> Array:
    share = (counts * (1 / n)).astype(np.float32) @ kernel
    return -np.vecdot(share.astype(np.float64), np.log(share * (1 / grid[1]).astype(np.float32).copy()))


@control
def informations(counts: Array, n: int) -> tuple[Array, Array]:
    """Two estimates of each y_i's Fisher information beyond a Gaussian's, with what chance adds to them.

    One is of the smoothed histogram, and smoothing lowers it. The other is of the best quadratic score, which
    shows less but needs far fewer rows.
    """
    return _informations(counts, n, shape_weights())


@table
def shape_weights() -> Array:
    """These take counts to the smoothed ones, their slopes, and the third and fourth moments."""
    middles, kernel = cell_middles(CELLS), _kernel(_grid(), BANDWIDTH)
    slope = kernel * (middles[:, None] - middles) / BANDWIDTH**2
    return np.hstack([kernel, slope, middles[:, None] ** [3, 4]], dtype=np.float32)


@formula
def _informations(counts: Array, n: int, weights: Array) -> tuple[Array, Array]:
    sums = (counts.astype(np.float32) @ weights).astype(np.float64)
    density, slope, third, fourth = sums[:, :CELLS], sums[:, CELLS:-2], sums[:, -2] / n, sums[:, -1] / n
    fisher = np.vecdot(slope, slope / density) * ((1 + BANDWIDTH**2) / n)
    return fisher - 1, third**2 / np.maximum(fourth - 1, 2)


@formula
def has_fine_structure(counts: Array, weights: Array) -> Array:
    """Whether smoothing changes each histogram beyond chance, by Pearson's test. They may have more cells."""
    k, n_cells = counts.shape
    merged = counts.reshape(k, CELLS, n_cells // CELLS).sum(axis=2).astype(np.float32)
    smoothed = (merged @ weights)[:, :CELLS]
    statistic, freedom = (
        ((merged - smoothed) ** 2 / (smoothed + 1)).sum(axis=1),
        (smoothed / (smoothed + 1)).sum(axis=1),
    )
    return statistic > freedom + CHANCE_ERRORS * np.sqrt(2 * freedom)


@control
def shape_significance(samples: Samples, w: Array) -> Array:
    """How far each y_i is from Gaussian, by logcosh or by the shape of its density, in standard errors."""
    by_contrast = Objective(samples, LogCosh()).at(w).significance
    some = about(samples, REFIT_ROWS)
    by_density, by_skewness = informations(some.histogram(w, CELLS), some.n)
    return _in_standard_errors(by_contrast, by_density, by_skewness, some.n, samples.n)


@formula
def _in_standard_errors(
    significance: Array, by_density: Array, by_skewness: Array, n_seen: int, n: int
) -> Array:
    """n times an information is a chi-squared statistic."""
    for information, chance in (by_density, CHANCE_INFORMATION), (by_skewness, CHANCE_SKEWNESS):
        excess = np.maximum(information - chance / n_seen, 0)
        significance = np.maximum(
            significance, CHANCE_ERRORS * np.sqrt(1 + n * excess / chance) * (excess > 0)
        )
    return significance
