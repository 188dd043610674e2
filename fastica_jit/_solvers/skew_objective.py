"""Logcosh, with the skew contrast for the components that it is blind to.

It stands in for the second look where a fit has only a step or two, as in a stream.
"""

import numpy as np

from .._contrasts import Skew
from .._core.samples import Samples
from .._core.types import Array
from .blind_spots import STRONG, logcosh_information
from .objective import Objective, Point

GLANCE = 4
"""One row in so many shows which components may be skewed enough."""


class SkewAwareObjective(Objective):
    has_gradient = False

    def at(self, w: Array, may_be_coarse: bool = False) -> Point:
        """Each component takes the contrast by which it is less Gaussian, scaled to the same noise."""
        even = super().at(w, may_be_coarse)
        even.value = np.full(len(w), np.nan)
        some = self.samples.thin(GLANCE) or self.samples
        at_a_glance = Objective(some, Skew()).at(w).significance * (self.samples.n / some.n) ** 0.5
        is_weak = logcosh_information(even.kappa, even.dg) <= STRONG
        (suspects,) = np.nonzero(is_weak & (at_a_glance > even.significance))
        if not len(suspects):
            return even
        odd = Objective(self.samples, Skew()).at(w[suspects])
        is_skewed = odd.significance > even.significance[suspects]
        rows, scale = suspects[is_skewed], self.contrast.spread / Skew().spread
        for name in "gz", "dg", "kappa":
            getattr(even, name)[rows] = scale * getattr(odd, name)[is_skewed]
        even.significance[rows] = odd.significance[is_skewed]
        return even

    def on(self, samples: Samples) -> Objective:
        return SkewAwareObjective(samples, self.contrast)
