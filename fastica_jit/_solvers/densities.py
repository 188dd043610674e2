"""Entropy and Fisher information from kernel density estimates on histograms: one pass, and no sorting."""

import functools

import numpy as np

from .._contrasts import LogCosh, grid_points
from .._monitor import Monitor
from .._passes import Histogram, Samples
from .._types import Array
from .state import Problem
from .subsamples import about

SEARCH_ROWS = 4096
REFIT_ROWS = 32_768
CELLS = 128
ROWS_AT_ONCE = 4096
CHANCE_INFORMATION = 250.0
"""n times the information that Gaussian samples do not exceed. Stragglers in the tails make up most of it."""
CHANCE_SKEWNESS = 60.0
"""The same for the information in their skewness alone: 4.5 standard errors."""
_POWERS = grid_points(np.arange(CELLS) + 0.5, CELLS) ** np.array([[3], [4]])


@functools.lru_cache(maxsize=8)
def _smoother(bandwidth: float) -> tuple[Array, Array, Array]:
    """The share of a cell's count that a Gaussian kernel moves to each cell; its slope; log widths."""
    middles = grid_points(np.arange(CELLS) + 0.5, CELLS)
    widths, distance = np.gradient(middles), (middles[:, None] - middles) / bandwidth
    kernel = np.exp(-np.minimum(distance**2 / 2, 40)) * widths
    kernel /= kernel.sum(axis=1, keepdims=True)
    return kernel, kernel * distance / bandwidth, np.log(widths)


def entropies(samples: Samples, w: Array) -> Array:
    """Of each y_i, for any number of unit rows in w."""
    kernel, _, log_widths = _smoother(round(samples.n**-0.2, 2))
    found = []
    for start in range(0, len(w), ROWS_AT_ONCE):
        share = samples.reduce(Histogram(w[start : start + ROWS_AT_ONCE], CELLS)) @ kernel / samples.n
        found.append(np.vecdot(share, log_widths - np.log(share)))
    return np.concatenate(found)


def rough_information(samples: Samples, w: Array, bandwidth: float = 0.25) -> Array:
    """Each y_i's Fisher information beyond a Gaussian's and beyond chance. Smoothing lowers it."""
    kernel, slope, _ = _smoother(bandwidth)
    counts = samples.reduce(Histogram(w, CELLS))
    fisher = ((counts @ slope) ** 2 / (counts @ kernel)).sum(axis=1) * (1 + bandwidth**2)
    by_density = (fisher - CHANCE_INFORMATION) / samples.n - 1
    # The best quadratic score shows less, but on far fewer rows.
    third, fourth = _POWERS @ counts.T / samples.n
    by_skewness = third**2 / np.maximum(fourth - 1, 2) - CHANCE_SKEWNESS / samples.n
    return np.maximum(by_density, by_skewness)


def shape_significance(samples: Samples, w: Array) -> Array:
    """How far each y_i is from Gaussian, by logcosh or by the shape of its density, in standard errors."""
    by_logcosh = Problem(samples, LogCosh(), 0, 0, Monitor()).at(w).significance
    information = rough_information(about(samples, REFIT_ROWS), w)
    # n times the information is a chi-squared statistic. Halving its root allows for its many terms.
    by_shape = np.sqrt(samples.n * np.maximum(information, 0) + CHANCE_INFORMATION) / 2
    return np.maximum(by_logcosh, by_shape * (information > 0))
