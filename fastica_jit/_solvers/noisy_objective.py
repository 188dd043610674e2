"""Sources under Gaussian noise, by quasi-whitening and bias-free fixed points (Hyvarinen, 1999)."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.samples import Samples
from .._core.types import Array
from .objective import Objective, Point


@dataclass(eq=False)
class NoisyObjective(Objective):
    """w acts on basis @ z, in which the signal alone is white."""

    basis: Array
    noise: Array
    """The noise's variance in each of those coordinates."""
    has_gradient = False

    def at(self, w: Array, may_be_coarse: bool = False) -> Point:
        """By Stein's lemma the noise adds E[g'] w noise to E[g z], whatever g is. So that is taken off."""
        spread = self._spread(w)
        seen = self._as_seen.at(w / spread)
        gz = (seen.gz - seen.dg[:, None] * seen.w * self.noise) / spread
        dg = seen.dg / spread[:, 0] ** 2
        return Point(w, gz, dg, np.full(len(w), np.nan), seen.kappa, seen.significance)

    def dependence(self, w: Array, dg: Array) -> Array:
        spread = self._spread(w)
        return self._as_seen.dependence(w / spread, dg * spread[:, 0] ** 2)

    def on(self, samples: Samples) -> Objective:
        return replace(self, samples=samples)

    @property
    def _as_seen(self) -> Objective:
        return Objective(self.samples.recombined(self.basis), self.contrast)

    def _spread(self, w: Array) -> Array:
        """Each component's standard deviation, noise included."""
        return np.sqrt(1 + w**2 @ self.noise)[:, None]
