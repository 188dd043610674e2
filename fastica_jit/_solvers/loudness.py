"""Each component's block of the Hessian, E[g'(y_i) y y'], as far as one pass can tell it.

For independent sources it is E[g'(y_i)] times the covariance. Real ones are loud together, in two ways. Pairs
of them are, which adds to the diagonal. And all are at once, as in an artefact. g' then vanishes, so that
every block holds the covariance of the quiet rows, which may be far from that of all.
"""

from typing import NamedTuple

import numpy as np

from .._core.component_requests import Curvature
from .._core.types import Array
from .objective import Objective
from .solution import Point

FIRST_WAIT = 12
"""Steps until the pass is made again."""


class Excess(NamedTuple):
    """Block i exceeds that for independent sources by common + diag(own[i]). Both are in float32."""

    common: Array
    own: Array

    def times(self, step: Array) -> Array:
        return step @ self.common + self.own * step


class Loudness:
    """Follows one descent."""

    slopes: Array
    """E[g'(y_i) y_j^2], as last measured."""

    def __init__(self, objective: Objective, growth: int) -> None:
        """Each wait for the next pass is `growth` times as long as the one before."""
        self.objective, self._growth = objective, growth
        self._n_steps = 0
        self._next_renewal = 0

    def at(self, point: Point) -> Excess:
        """Called once for each step. The common part stays with the data, the rest with the components."""
        if self._n_steps == self._next_renewal:
            self._measure(point)
            self._next_renewal = self._growth * self._next_renewal + FIRST_WAIT
        self._n_steps += 1
        w = point.w.astype(np.float32)
        return Excess(w @ self._common @ w.T, self._own)

    def _measure(self, point: Point) -> None:
        samples, w = self.objective.samples, point.w
        slopes, common = samples.reduce(Curvature(w, self.objective.contrast))
        common = common / samples.n - point.dg.mean() * np.eye(len(common))
        self.slopes = slopes / samples.n
        own = self.slopes - np.outer(point.dg, np.vecdot(w, w)) - np.vecdot(w @ common, w)
        self._common, self._own = common.astype(np.float32), own.astype(np.float32)
