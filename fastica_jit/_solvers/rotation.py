"""The loss of symmetric FastICA.

Its fixed points are the stationary rotations of sum_i sign_i E[G(y_i)], where sign_i is that of the bend.
A step is a skew matrix of angles.
"""

import numpy as np

from .._core.linalg import NEVER_ZERO, polar, rotate, turns
from .._core.types import Array
from .._kernels.quadratic import Hessian
from .descent import Loss, Search, Slope
from .driver import Step
from .lbfgs import LBFGS
from .objective import Loudness, Objective
from .partitioned import Model, Partitioned
from .solution import Point

PATIENCE = 30
"""Steps after which Gaussian-looking components, which would wander for ever, rest among themselves."""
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
        self._loudness = Loudness(objective)

    def search(self) -> Search[Point]:
        if self.objective.has_gradient:
            return Partitioned(self, self._model_at, self.objective)
        return LBFGS(self, lambda point: _floored(_of_independent(point), point))

    def signs_for(self, point: Point) -> Array:
        return np.where(point.bend < 0, -1.0, 1.0)

    def propose(self, point: Point) -> Step:
        is_resting = point.gaussian & (self._n_steps >= PATIENCE)
        self._n_steps += 1
        self._is_free = ~(is_resting & is_resting[:, None])
        np.fill_diagonal(self._is_free, False)
        gradient = self.slope(point).gradient
        plain_turns = self._plain_turns(point, gradient)
        self._may_be_coarse = self.objective.may_be_coarse(gradient, plain_turns.max(), self.tol)
        return Step(point.w, plain_turns, point)

    def slope(self, point: Point) -> Slope:
        signed = self.signs[:, None] / 2 * point.gy
        return Slope(float(self.signs @ point.value), self._is_free * (signed - signed.conj().T), point.noise)

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(rotate(self._is_free * step, point.w), self._may_be_coarse)

    def _plain_turns(self, point: Point, gradient: Array) -> Array:
        """How far one plain step would turn each component, leaving out turns among resting ones."""
        angles = gradient / (_of_independent(point) + NEVER_ZERO)
        first_order = np.vecdot(angles, angles).real / 2
        is_near_tol = self.tol / FIRST_ORDER_RANGE < first_order.max() <= self.tol
        if is_near_tol and not point.gaussian.any():
            return turns(polar(point.newton), point.w)
        return first_order

    def _model_at(self, point: Point) -> Model:
        """Row i of the Hessian is sign_i E[g'(y_i) y y'], less the symmetric part of sign gy."""
        excess = self._loudness.at(point)
        signs = self.signs[:, None].astype(np.float32)
        signed = signs * point.gy.astype(np.float32)
        own = signs * (excess + point.dg[:, None].astype(np.float32))
        in_planes = own - signed.diagonal()[:, None]
        diagonal = _floored((in_planes + in_planes.T) / 2, point)
        weights = np.full(len(own), -0.5, np.float32)
        hessian = Hessian(own, signed + signed.T, weights, diagonal, self._is_free, is_rotation=True)
        return Model(hessian, excess, stiffness=float(np.abs(point.bend).mean()))


class Downhill(Rotation):
    """For a fitted score, whose sources all lie at minima."""

    def signs_for(self, point: Point) -> Array:
        return np.ones(len(point.w))


def _of_independent(point: Point) -> Array:
    """The curvature in each plane, if the sources were independent."""
    half = np.abs(point.bend) / 2
    return half + half[:, None]


def _floored(curvatures: Array, point: Point) -> Array:
    floor = np.maximum(OF_INDEPENDENT * _of_independent(point), OF_MEAN * np.abs(point.bend).mean())
    return np.maximum(curvatures, floor, dtype=curvatures.dtype)
