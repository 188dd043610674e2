"""What the solvers optimise, for real data. Complex and noisy data each have a subclass."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import table
from .._compiler.records import record
from .._core.contrast import Contrast
from .._core.linalg import NEVER_ZERO, overlaps, scaled, with_rows
from .._core.samples import Samples
from .._core.types import Array

LOSS_NOISE, COARSE_NOISE_EACH = 2e-6, 1e-6
"""Smaller changes of a loss drown in the rounding to float32; and, for each component, in that to 16 bits."""
LARGE = 2**23
"""With n k^2 > LARGE, passes are most of a fit's time, and it pays to make them rough."""
OVERFITTING = 1.5
"""By how much fitting a score to Gaussian noise inflates its significance."""


@record
class Point:
    """Means over the samples, for y = w z."""

    w: Array
    gz: Array
    dg: Array
    value: Array
    """E[G(y)]. It is NaN where that is unknown, or where gz is not its gradient."""
    kappa: Array
    """E[g'(y) - y g(y)]: the contrast's curvature at a source. It is 0 for a Gaussian (Stein's lemma)."""
    significance: Array
    """|kappa|, in standard errors."""
    is_coarse: bool = False
    """Whether the pass multiplied in 16 bits. No such pass meets a tolerance."""
    is_predicted: bool = False
    """Whether some components were not evaluated, but modelled. No such point ends a fit."""

    @property
    def noise(self) -> float:
        """Of the sum of the values."""
        return LOSS_NOISE + self.is_coarse * COARSE_NOISE_EACH * len(self.w)

    def with_rows(self, rows: Array, other: Point) -> Point:
        names = "w", "gz", "dg", "value", "kappa", "significance"
        merged: dict[str, Any] = {
            name: with_rows(getattr(self, name), rows, getattr(other, name)) for name in names
        }
        return replace(other, **merged)


@record
class Objective:
    """A contrast, averaged over white samples."""

    samples: Samples
    contrast: Contrast

    has_gradient = True
    """Whether gz is the gradient of E[G], and not just something that vanishes at the sources."""

    def at(self, w: Array, may_be_coarse: bool = False) -> Point:
        """Make one pass."""
        n, contrast = self.samples.n, self.contrast
        is_coarse = may_be_coarse and self.is_large and contrast.survives_16_bits
        gz, dg, value = self.samples.score(w, contrast, is_coarse)
        gz, dg, value, kappa, significance = _means(w, gz, dg, value, n, contrast.spread)
        return Point(w, gz, dg, value, kappa, significance, is_coarse)

    def gy(self, point: Point) -> Array:
        """E[g(y_i) y_j]."""
        return overlaps(point.gz, point.w)

    def dependence(self, w: Array, dg: Array) -> Array:
        """E[g'(y_i) y_j^2] - E[g'(y_i)], by one pass. It is 0 for independent components."""
        return _excess(self.samples.slopes(w, self.contrast), dg, self.samples.n)

    def covariance(self, samples: Samples) -> Array:
        """The matrix that whitening makes the identity. One pass."""
        return scaled(1 / samples.n, samples.products())

    def on(self, samples: Samples) -> Objective:
        return Objective(samples, self.contrast)

    @property
    def is_large(self) -> bool:
        return self.samples.n * self.samples.width**2 > LARGE

    @property
    def phases(self) -> Array:
        """The unit factors p by which (w_i + p w_j) / sqrt(2) may be a source, if w_i and w_j are not."""
        return _real_phases()

    @property
    def sampling_error(self) -> float:
        """That of the sum of E[G] over all components, or NaN if it is not known."""
        spread = self.contrast.value_spread if self.has_gradient else math.nan
        return spread * math.sqrt(self.samples.width / self.samples.n)


@table
def _real_phases() -> Array:
    return np.ones(1)


@formula
def _means(w: Array, gz: Array, dg: Array, value: Array, n: int, spread: float) -> tuple[Array, ...]:
    kappa = (dg - np.vecdot(gz, w)) / n
    return gz * (1 / n), dg / n, value / n, kappa, significance_of(kappa, n, spread)


@formula
def _excess(slopes: Array, dg: Array, n: int) -> Array:
    return slopes / n - dg[:, None]


@formula
def significance_of(kappa: Array, n: int, spread: float) -> Array:
    """|kappa| over its standard error for Gaussian y. For a fitted score, n kappa is chi-squared."""
    fitted = np.sqrt(n * np.maximum(kappa, 0)) / OVERFITTING
    return np.where(spread > 0, np.abs(kappa) * np.sqrt(n) / spread, fitted)


@formula
def newton_update(gz: Array, dg: Array, w: Array) -> Array:
    """The FastICA update, E[g(y) z] - E[g'(y)] w."""
    return gz - dg[:, None] * w


def plane_curvatures(kappa: Array) -> Array:
    """In the plane of each two components, if they were independent. They are never 0."""
    half = np.abs(kappa) / 2 + NEVER_ZERO
    return half + half[:, None]
