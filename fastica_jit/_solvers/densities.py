"""Entropy and Fisher information from kernel density estimates on histograms: one pass, and no sorting."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np

from .._contrasts import LogCosh
from .._core.component_requests import Histogram
from .._core.grid import cell_middles
from .._core.samples import Samples
from .._core.types import Array
from .objective import Objective
from .subsamples import about

SEARCH_ROWS = 4096
"""Enough to tell which way to turn a pair."""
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


@functools.lru_cache(maxsize=8)
def _smoother(bandwidth: float) -> tuple[Array, Array, Array]:
    """The share of a cell's count that a Gaussian kernel moves to each cell; its slope; log widths."""
    middles = cell_middles(CELLS)
    widths = np.gradient(middles)
    distance = (middles[:, None] - middles) / bandwidth
    kernel = np.exp(-np.minimum(distance**2 / 2, 40)) * widths
    kernel /= kernel.sum(axis=1, keepdims=True)
    return kernel, kernel * distance / bandwidth, np.log(widths)


@functools.cache
def _shape_weights(dtype: np.dtype[Any]) -> Array:
    """These take counts to the smoothed ones, their slopes, and the third and fourth moments."""
    kernel, slope, _ = _smoother(BANDWIDTH)
    return np.hstack([kernel, slope, cell_middles(CELLS)[:, None] ** [3, 4]], dtype=dtype)


def entropies(samples: Samples, w: Array) -> Array:
    """Of each y_i, for any number of unit components w."""
    kernel, _, log_widths = _smoother(round(samples.n**-0.2, 2))
    share = samples.reduce(Histogram(w, CELLS)) @ kernel / samples.n
    return np.vecdot(share, log_widths - np.log(share))


class Shape(NamedTuple):
    """Two estimates of each y_i's Fisher information beyond a Gaussian's, with what chance adds to them."""

    by_density: Array
    """Of the smoothed histogram. Smoothing lowers it."""
    by_skewness: Array
    """Of the best quadratic score, which shows less but needs far fewer rows."""
    n: Any

    @classmethod
    def of(cls, samples: Samples, w: Array) -> Self:
        return cls.of_counts(samples.reduce(Histogram(w, CELLS)), samples.n)

    @classmethod
    def of_counts(cls, counts: Array, n: Any) -> Self:
        """From histograms along the last axis, of n rows each."""
        sums = (counts.reshape(-1, CELLS) @ _shape_weights(counts.dtype)).reshape(*counts.shape[:-1], -1)
        density, slope = sums[..., :CELLS], sums[..., CELLS:-2]
        fisher = np.vecdot(slope, slope / density) * ((1 + BANDWIDTH**2) / n)
        third, fourth = sums[..., -2] / n, sums[..., -1] / n
        return cls(fisher - 1, third**2 / np.maximum(fourth - 1, 2), n)

    def beyond_chance(self) -> tuple[Array, Array]:
        return self.by_density - CHANCE_INFORMATION / self.n, self.by_skewness - CHANCE_SKEWNESS / self.n


def shape_significance(samples: Samples, w: Array) -> Array:
    """How far each y_i is from Gaussian, by logcosh or by the shape of its density, in standard errors."""
    significance = Objective(samples, LogCosh()).at(w).significance
    excesses = Shape.of(about(samples, REFIT_ROWS), w).beyond_chance()
    for excess, chance in zip(excesses, (CHANCE_INFORMATION, CHANCE_SKEWNESS)):
        # n times an information is a chi-squared statistic.
        in_errors = CHANCE_ERRORS * np.sqrt(1 + samples.n * np.maximum(excess, 0) / chance)
        significance = np.maximum(significance, in_errors * (excess > 0))
    return significance
