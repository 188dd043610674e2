"""What the solvers optimise, for real data. Complex and noisy data each have a subclass."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.component_requests import Curvature, Score
from .._core.contrast import Contrast
from .._core.samples import Samples
from .._core.types import Array
from .solution import Point
from .subsamples import rungs_of, second_moments


@dataclass(frozen=True)
class Objective:
    """A contrast, averaged over white samples."""

    samples: Samples
    contrast: Contrast

    def at(self, w: Array) -> Point:
        """Make one pass."""
        sums = self.samples.reduce(Score(w, self.contrast))
        share = 1 / sums.n
        gz, dg, value = sums.gz * share, sums.dg * share, sums.value * share
        bend = dg - np.vecdot(gz, w)
        return Point(w, gz, dg, value, bend, self.contrast.significance(bend, sums.n))

    def slopes(self, w: Array) -> Array:
        """E[g'(y_i) y_j^2], by one pass. It is E[g'(y_i)] unless the two components are loud together."""
        return self.samples.reduce(Curvature(w, self.contrast)) / self.samples.n

    def curvatures(self, point: Point) -> Array:
        """The second derivative of E[G(y_i)] as component i turns towards j."""
        return self.slopes(point.w) - point.gy.diagonal()[:, None]

    @functools.cached_property
    def ladder(self) -> list[Self]:
        """The same on growing subsamples. It is empty if the data is too short to gain from any."""
        return [replace(self, samples=rung) for rung in rungs_of(self.samples, self.covariance)]

    @staticmethod
    def covariance(samples: Samples) -> Array:
        """The matrix that whitening makes the identity. One pass."""
        return second_moments(samples)
