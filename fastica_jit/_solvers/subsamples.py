"""Subsamples, on which most of the work is done cheaply."""

from collections.abc import Callable

import numpy as np

from .._core.linalg import eigh
from .._core.moment_requests import Moments
from .._core.samples import Recombined, Samples
from .._core.types import Array

ROWS_PER_COLUMN = 200
FEWEST_ROWS = 4096
"""The ladder's first rung has so many rows for each column, and no fewer than this."""
FEWEST_PER_COLUMN = 50
"""Data that is too short for that still gets one rung, if it can have so many."""
GROWTH = 8
LEAST_STRIDE = 4
"""A subsample that holds more of the rows costs about as much as it saves."""
REPRESENTATIVE = 0.1
"""The least ratio of a subsample's variances. Below it, a source is nearly silent there."""

Covariance = Callable[[Samples], Array]


def second_moments(samples: Samples) -> Array:
    return samples.reduce(Moments()).products / samples.n


def rewhitened(
    samples: Samples, least_ratio: float, covariance: Covariance = second_moments
) -> Recombined | None:
    """Made exactly white again, which makes estimates on a subsample about three times as accurate.

    None if its variances differ by more than `least_ratio`.
    """
    values, vectors = eigh(covariance(samples))
    if not values[0] > least_ratio * values[-1]:
        return None
    return Recombined(samples, (vectors / np.sqrt(values)) @ vectors.T)


def about(samples: Samples, n_rows: int) -> Samples:
    """A scattered subsample of n_rows or a few more, if there is a good one; otherwise all rows."""
    stride = samples.n // n_rows
    while stride > 1:
        if found := _representative(samples.scatter(stride), second_moments):
            return found
        stride //= GROWTH
    return samples


def rungs_of(samples: Samples, covariance: Covariance) -> list[Samples]:
    """Growing subsamples, smallest first."""
    largest = samples.n // max(FEWEST_ROWS, ROWS_PER_COLUMN * samples.width)
    if samples.n >= LEAST_STRIDE * max(FEWEST_ROWS, FEWEST_PER_COLUMN * samples.width):
        largest = max(largest, LEAST_STRIDE)
    stride = 1 << max(0, largest.bit_length() - 1)  # a power of two, so that each rung holds those before
    rungs = []
    while stride >= LEAST_STRIDE:
        if rung := _representative(samples.thin(stride), covariance):
            rungs.append(rung)
        stride = LEAST_STRIDE if stride == 2 * GROWTH else stride // GROWTH
    return rungs


def _representative(subsample: Samples | None, covariance: Covariance) -> Samples | None:
    if subsample is None or subsample.n <= 2 * subsample.width:
        return None
    return rewhitened(subsample, REPRESENTATIVE, covariance)
