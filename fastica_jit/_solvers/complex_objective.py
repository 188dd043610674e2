"""Complex sources, circular or not, under the contrast G(|y|) (Novey and Adali, 2008)."""

from functools import cached_property

import numpy as np

from .._core.component_requests import ComplexScore
from .._core.linalg import complex_products, phases, real_form, real_parts
from .._core.samples import Samples
from .._core.types import Array
from .objective import Objective, Point, newton_update, significance_of


class ComplexObjective(Objective):
    """The samples hold each complex number as a pair of real ones."""

    has_gradient = False
    phases = 1j ** np.arange(0, 2, 0.5)

    def at(self, w: Array, may_be_coarse: bool = False) -> Point:
        n, gz, slopes = self.samples.reduce(ComplexScore(real_form(w), self.contrast))
        dg = slopes[0] / n
        by_conjugate = (slopes[1] + 1j * slopes[2]) / n
        gz, _ = complex_products(gz / n)
        gz -= by_conjugate[:, None] * (w @ self._pseudo_covariance).conj()
        kappa = dg - np.vecdot(w, gz).real
        # For complex Gaussians kappa varies about half as much, over twice as many real dimensions.
        significance = significance_of(kappa, 2 * n, self.contrast.spread)
        return Point(w, gz, dg, np.full(len(w), np.nan), kappa, significance)

    def gy(self, point: Point) -> Array:
        """Without the phase by which the update multiplies each component, since that rotates nothing."""
        update = newton_update(point.gz, point.dg, point.w) @ point.w.conj().T
        unwinding = phases(-point.kappa * update.diagonal()).conj()
        return unwinding[:, None] * update + np.diag(point.dg)

    def dependence(self, w: Array, dg: Array) -> Array:
        """That of the real and imaginary parts, added up."""
        real, parts = Objective(self.samples, self.contrast), real_parts(w)
        return real.dependence(parts, real.at(parts).dg).reshape(len(w), 2, len(w), 2).sum(axis=(1, 3))

    def covariance(self, samples: Samples) -> Array:
        covariance, _ = complex_products(super().covariance(samples))
        return real_form(covariance)

    def on(self, samples: Samples) -> Objective:
        return ComplexObjective(samples, self.contrast)

    @cached_property
    def _pseudo_covariance(self) -> Array:
        """E[z z^T], which is 0 for circular data."""
        _, pseudo_covariance = complex_products(super().covariance(self.samples))
        return pseudo_covariance
