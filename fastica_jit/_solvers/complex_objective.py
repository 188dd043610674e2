"""Complex sources, circular or not, under the contrast G(|y|) (Novey and Adali, 2008)."""

import numpy as np

from .._core.component_requests import ComplexScore
from .._core.linalg import complex_products, phases, real_form, real_parts
from .._core.samples import Samples
from .._core.types import Array
from .._runtime.cached import cached_property
from .objective import Objective
from .solution import Point
from .subsamples import second_moments


class ComplexObjective(Objective):
    """The samples hold each complex number as a pair of real ones."""

    has_gradient = False

    def at(self, w: Array, may_be_coarse: bool = False) -> Point:
        n, gz, slopes = self.samples.reduce(ComplexScore(real_form(w), self.contrast))
        dg = slopes[0] / n
        by_conjugate = (slopes[1] + 1j * slopes[2]) / n
        gz, _ = complex_products(gz / n)
        gz -= by_conjugate[:, None] * (w @ self._pseudo_covariance).conj()
        bend = dg - np.vecdot(w, gz).real
        # For complex Gaussians the bend varies about half as much, over twice as many real dimensions.
        significance = self.contrast.significance(bend, n) * 2**0.5
        return _ComplexPoint(w, gz, dg, np.full(len(w), np.nan), bend, significance)

    def slopes(self, w: Array) -> Array:
        """Those of the real and imaginary parts, averaged."""
        return super().slopes(real_parts(w)).reshape(len(w), 2, len(w), 2).mean(axis=(1, 3))

    @staticmethod
    def covariance(samples: Samples) -> Array:
        covariance, _ = complex_products(second_moments(samples))
        return real_form(covariance)

    @cached_property
    def _pseudo_covariance(self) -> Array:
        """E[z z^T], which is 0 for circular data."""
        _, pseudo_covariance = complex_products(second_moments(self.samples))
        return pseudo_covariance


class _ComplexPoint(Point):
    @cached_property
    def gy(self) -> Array:
        """Without the phase by which the update multiplies each component, since that turns nothing."""
        update = self.newton @ self.w.conj().T
        unwinding = phases(-self.bend * update.diagonal()).conj()
        return unwinding[:, None] * update + np.diag(self.dg)
