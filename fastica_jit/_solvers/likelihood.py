"""Maximum likelihood, free of the orthogonality constraint (Ablin, Cardoso and Gramfort, 2018).

The loss is -log |det w| + sum_i E[linear y_i^2 / 2 + sign_i G(y_i)], and steps are w <- (I + step) w. The
components end at their density's own scale, not at unit length.
"""

from collections.abc import Iterator

import numpy as np

from .._core.types import Array
from .._kernels.quadratic import Hessian
from .coarse import Coarseness
from .descent import Loss, Search, Slope
from .driver import Step
from .loudness import Loudness
from .objective import Objective
from .partitioned import Model, Partitioned
from .solution import Point

STIFFNESS = 0.1
"""About the curvature between two real sources, along the rotations that whitening leaves open."""
LEAST_CURVATURE = 0.02
LEAST_SCALE_CURVATURE = 1e-3
FIRST_RATE, GREATEST_RATE, RATE_GROWTH = 0.5, 2.0, 1.05
"""Of the natural gradient."""


class Likelihood(Loss[Point]):
    """Under the density exp(-G)."""

    linear = 0.0

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective = objective
        self.longest_step = objective.contrast.longest_step
        self.sampling_error = objective.sampling_error
        self._loudness = Loudness(objective, growth=1)  # the scales may go on changing
        self._coarseness = Coarseness(objective.samples.n, tol)

    def search(self) -> Search[Point]:
        return Partitioned(self, lambda point: self._model, self.objective)

    def switch_to(self, objective: Objective) -> None:
        """Other densities, so like the last that what is known of the curvature still holds."""
        self.objective = self._loudness.objective = objective

    def signs_for(self, point: Point) -> Array:
        return np.ones(len(point.w))

    def arrive(self, point: Point) -> None:
        self._model = self._model_at(point)

    def propose(self, point: Point, here: Slope) -> Step:
        lengths = np.linalg.norm(point.w, axis=1)
        angles = self._model.precondition(here.gradient) * lengths / lengths[:, None]
        turns = np.vecdot(angles, angles) / 2
        self._coarseness.see(here.gradient, turns.max())
        return Step(point.w, turns, point)

    def slope(self, point: Point) -> Slope:
        covariance = point.w @ point.w.T  # the samples are white
        energy = self.linear * covariance.trace() / 2 + self.signs @ point.value
        gradient = self.linear * covariance + self.signs[:, None] * point.gy - np.eye(len(point.w))
        return Slope(energy - np.linalg.slogdet(point.w)[1], gradient, point.noise)

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(point.w + step @ point.w, self._coarseness.is_allowed)

    def least_curvature(self, point: Point) -> Array | float:
        """In the plane of each two components."""
        return LEAST_CURVATURE

    def _model_at(self, point: Point) -> Model:
        """Row i of the Hessian is E[(linear + sign_i g'(y_i)) y y']."""
        excess = self._loudness.at(point)
        own = np.multiply(self.signs[:, None], excess.own, dtype=np.float32)
        shared = np.array([point.w @ point.w.T, excess.common], np.float32)
        weights = np.array([self.linear + self.signs * point.dg, self.signs], np.float32)
        # Not from the terms above: with heavy tails they nearly cancel, and only when just measured.
        h = self.linear * shared[0].diagonal() + self.signs[:, None] * self._loudness.slopes
        diagonal = _definite(h, self.least_curvature(point)).astype(np.float32)
        hessian = Hessian(own, shared, weights, diagonal, np.ones(own.shape, bool), is_rotation=False)
        return Model(hessian, excess, STIFFNESS)


class ExtendedLikelihood(Likelihood):
    """Lee, Girolami and Sejnowski's scores: y + g(y) for peaked sources, and y - g(y) for flat ones."""

    linear = 1.0

    def signs_for(self, point: Point) -> Array:
        is_peaked = point.dg * np.vecdot(point.w, point.w) > point.gy.diagonal()
        return np.where(is_peaked, 1.0, -1.0)


def natural_gradient_steps(loss: Likelihood, point: Point) -> Iterator[Step]:
    """w <- w + rate (I - E[g(y) y']) w, with the rate halved when the loss rises."""
    rate = FIRST_RATE
    while True:
        loss.signs = loss.signs_for(point)
        gradient = loss.slope(point).gradient
        yield Step(point.w, (gradient**2).sum(axis=1) / 2, point)
        trial = loss.move(point, -rate * gradient)
        if np.vdot(loss.slope(trial).gradient + gradient, gradient) < 0:
            rate /= 2
        else:
            point = trial
            rate = min(RATE_GROWTH * rate, GREATEST_RATE)


def _definite(h: Array, least_curvature: Array | float) -> Array:
    """h, raised as far as makes each of its blocks curve upwards."""
    smaller_eigenvalue = (h + h.T - np.hypot(h - h.T, 2)) / 2
    raised = h + np.maximum(least_curvature - smaller_eigenvalue, 0)
    np.fill_diagonal(raised, np.maximum(h.diagonal(), 0) + LEAST_SCALE_CURVATURE)
    return raised
