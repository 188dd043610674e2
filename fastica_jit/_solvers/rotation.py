"""The loss of symmetric FastICA.

Its fixed points are the stationary rotations of sum_i sign_i E[G(y_i)], where sign_i is that of the bend.
A step is a skew matrix of angles.
"""

import numpy as np

from .._core.linalg import polar, rotate, turns
from .._core.rules import PATIENCE
from .._core.types import Array
from .._kernels.quadratic import Hessian
from .coarse import Coarseness
from .descent import Loss, Search, Slope
from .driver import Step
from .lbfgs import LBFGS
from .loudness import Loudness
from .objective import Objective
from .partitioned import Model, Partitioned
from .solution import Point

OF_INDEPENDENT, OF_MEAN = 0.2, 0.02
"""A plane's curvature is raised to these shares of that for independent sources, and of the mean of those."""
FIRST_ORDER_RANGE = 100
"""Within this factor below `tol`, the turn is computed exactly."""


class Rotation(Loss[Point]):
    def __init__(self, objective: Objective, tol: float, n_steps: int = 0) -> None:
        self.objective, self.tol = objective, tol
        self.longest_step = objective.contrast.longest_step
        self.sampling_error = objective.sampling_error
        self._n_steps = n_steps
        self._loudness = Loudness(objective, growth=2)  # the steps shrink
        self._coarseness = Coarseness(objective.samples.n, tol)

    def search(self) -> Search[Point]:
        if self.objective.has_gradient:
            return Partitioned(self, self._model_at, self.objective)
        return LBFGS(self, _as_if_independent)

    def signs_for(self, point: Point) -> Array:
        return np.where(point.bend < 0, -1.0, 1.0)

    def arrive(self, point: Point) -> None:
        self._is_free = ~np.eye(len(point.w), dtype=bool)
        if self._n_steps >= PATIENCE and point.gaussian.any():
            self._is_free &= ~(point.gaussian & point.gaussian[:, None])
        self._n_steps += 1

    def propose(self, point: Point, here: Slope) -> Step:
        plain_turns = self._plain_turns(point, here.gradient)
        self._coarseness.see(here.gradient, plain_turns.max())
        return Step(point.w, plain_turns, point)

    def slope(self, point: Point) -> Slope:
        signed = self.signs[:, None] / 2 * point.gy
        gradient = signed - signed.conj().T
        gradient *= self._is_free
        return Slope(float(self.signs @ point.value), gradient, point.noise)

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(rotate(self._is_free * step, point.w), self._coarseness.is_allowed)

    def _plain_turns(self, point: Point, gradient: Array) -> Array:
        """How far one plain step would turn each component, leaving out turns among resting ones."""
        angles = gradient / point.pair_bends
        first_order = np.vecdot(angles, angles).real / 2
        is_near_tol = self.tol / FIRST_ORDER_RANGE < first_order.max() <= self.tol
        if is_near_tol and not point.gaussian.any():
            return turns(polar(point.newton), point.w)
        return first_order

    def _model_at(self, point: Point) -> Model:
        """Row i of the Hessian is sign_i E[g'(y_i) y y'], less the symmetric part of sign gy."""
        excess = self._loudness.at(point)
        signs = self.signs.astype(np.float32)
        halved = np.multiply(signs[:, None] / 2, point.gy, dtype=np.float32)
        pull = halved + halved.T
        own = np.multiply(signs[:, None], excess.own + point.dg[:, None], dtype=np.float32)
        planes = own + signs[:, None] * excess.common.diagonal() - pull.diagonal()[:, None]
        diagonal = np.maximum((planes + planes.T) / 2, _least_curvatures(point), dtype=np.float32)
        if (signs == signs[0]).all():  # one product then does for two
            shared, weights = [excess.common - signs[0] * pull], [signs]
        else:
            shared, weights = [excess.common, -pull], [signs, np.ones_like(signs)]
        hessian = Hessian(own, np.array(shared), np.array(weights), diagonal, self._is_free, is_rotation=True)
        return Model(hessian, excess, stiffness=point.mean_bend)


class Downhill(Rotation):
    """For a fitted score, whose sources all lie at minima."""

    def signs_for(self, point: Point) -> Array:
        return np.ones(len(point.w))


def _as_if_independent(point: Point, gradient: Array) -> Array:
    return gradient / np.maximum(point.pair_bends, _least_curvatures(point))


def _least_curvatures(point: Point) -> Array:
    return np.maximum(OF_INDEPENDENT * point.pair_bends, OF_MEAN * point.mean_bend)
