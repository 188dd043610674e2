"""What the solvers optimise, for real data. Complex and noisy data each have a subclass."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .._core.component_requests import CoarseScore, Curvature, Score
from .._core.contrast import Contrast
from .._core.samples import Samples
from .._core.types import Array
from .._runtime.cached import cached_property
from . import coarse
from .solution import Point
from .subsamples import rungs_of, second_moments


@dataclass(frozen=True)
class Objective:
    """A contrast, averaged over white samples."""

    samples: Samples
    contrast: Contrast
    has_gradient: ClassVar[bool] = True
    """Whether gz is the gradient of E[G], and not just something that vanishes at the sources."""

    def at(self, w: Array, may_be_coarse: bool = False) -> Point:
        """Make one pass."""
        is_coarse = may_be_coarse and self.contrast.largest_g < math.inf and coarse.pays(self.samples.n, w)
        sums = self.samples.reduce((CoarseScore if is_coarse else Score)(w, self.contrast))
        share = 1 / sums.n
        gz, dg, value = sums.gz * share, sums.dg * share, sums.value * share
        bend = dg - np.vecdot(gz, w)
        return Point(w, gz, dg, value, bend, self.contrast.significance(bend, sums.n), is_coarse)

    @property
    def sampling_error(self) -> float:
        """That of the sum of E[G] over all components, or NaN if it is not known."""
        spread = self.contrast.value_spread if self.has_gradient else math.nan
        return spread * (self.samples.width / self.samples.n) ** 0.5

    def slopes(self, w: Array) -> Array:
        """E[g'(y_i) y_j^2], by one pass. It is E[g'(y_i)] unless the two components are loud together."""
        return self.samples.reduce(Curvature(w, self.contrast)).slopes / self.samples.n

    @cached_property
    def ladder(self) -> list[Self]:
        """The same on growing subsamples. It is empty if the data is too short to gain from any."""
        return [replace(self, samples=rung) for rung in rungs_of(self.samples, self.covariance)]

    @staticmethod
    def covariance(samples: Samples) -> Array:
        """The matrix that whitening makes the identity. One pass."""
        return second_moments(samples)
