"""Subsamples, on which most of the work is done cheaply."""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._core.linalg import NEVER_ZERO, eigh, scaled
from .._core.samples import Samples
from .._core.types import Array
from .objective import Objective

ROWS_PER_COLUMN, FEWEST_ROWS = 200, 4096
"""The first subsample has max(ROWS_PER_COLUMN * columns, FEWEST_ROWS) rows."""
FEWEST_PER_COLUMN = 50
"""Data that is too short for that still gets one, if it can have max(this * columns, FEWEST_ROWS)."""
GROWTH = 8
LEAST_STRIDE = 4
"""A subsample that holds more of the rows costs about as much as it saves."""
REPRESENTATIVE = 0.1
"""The least ratio of a subsample's variances. Below it, a source is nearly silent there."""


@control
def first_stride(n: int, width: int) -> int:
    """A power of two, so that each subsample holds those before. Under LEAST_STRIDE there is none."""
    is_long = n >= LEAST_STRIDE * max(FEWEST_ROWS, FEWEST_PER_COLUMN * width)
    stride = LEAST_STRIDE if is_long else 1
    while 2 * stride * max(FEWEST_ROWS, ROWS_PER_COLUMN * width) <= n:
        stride *= 2
    return stride


@control
def thinned(objective: Objective, stride: int) -> tuple[Objective, int]:
    """The objective on the first good subsample from that stride on, and the next stride; or itself."""
    while stride >= LEAST_STRIDE:
        subsample = objective.samples.thin(stride)
        stride = LEAST_STRIDE if stride == 2 * GROWTH else stride // GROWTH
        if subsample is not None and subsample.n > 2 * subsample.width:
            white, ratio = rewhitened(subsample, objective.covariance(subsample))
            if ratio > REPRESENTATIVE:
                return objective.on(white), stride
    return objective, 0


@control
def about(samples: Samples, n_rows: int) -> Samples:
    """A scattered subsample of n_rows or a few more, if there is a good one; otherwise all rows."""
    stride = samples.n // n_rows
    while stride > 1:
        subsample = samples.scatter(stride)
        stride //= GROWTH
        if subsample is not None and subsample.n > 2 * subsample.width:
            white, ratio = rewhitened(subsample, scaled(1 / subsample.n, subsample.products()))
            if ratio > REPRESENTATIVE:
                return white
    return samples


@control
def rewhitened(samples: Samples, covariance: Array) -> tuple[Samples, float]:
    """Exactly white again, which makes estimates three times as accurate; and the ratio of its variances."""
    values, vectors = eigh(covariance)
    basis, ratio = _inverse_root(values, vectors)
    return samples.recombined(basis), ratio


@formula
def _inverse_root(values: Array, vectors: Array) -> tuple[Array, float]:
    positive = np.maximum(values, NEVER_ZERO)
    return (vectors / np.sqrt(positive)) @ vectors.T, values[0] / positive[-1]
