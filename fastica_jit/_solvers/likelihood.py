"""Maximum likelihood, free of the orthogonality constraint (Ablin, Cardoso and Gramfort, 2018).

The loss is -log |det w| + sum_i E[linear y_i^2 / 2 + sign_i G(y_i)], and steps are w <- (I + step) w. The
components end at their density's own scale, not at unit length.
"""

from collections.abc import Iterator

import numpy as np

from .._core.linalg import single
from .._core.types import Array
from .curvature import Model, common_part, unmeasured_blocks
from .descent import Descent, Slope, descent
from .driver import Run, Step
from .objective import Objective, Point
from .partitioned import partitioned
from .quadratic import solve_pairs

STIFFNESS = 0.1
"""About the curvature between two real sources, along the rotations that whitening leaves open."""
LEAST_CURVATURE = 0.02
LEAST_SCALE_CURVATURE = 1e-3
FIRST_RATE, GREATEST_RATE, RATE_GROWTH = 0.5, 2.0, 1.05
"""Of the natural gradient."""


class Likelihood:
    """The `Loss` under the density exp(-G)."""

    linear = 0.0
    signs: Array

    def __init__(self, objective: Objective, run: Run) -> None:
        self.run = run
        self.objective = objective
        """It may be exchanged for one so like it that what is known of the curvature still holds."""
        self.longest_step = objective.contrast.longest_step
        self.sampling_error = objective.sampling_error
        self.blocks = unmeasured_blocks(growth=1)  # the scales may go on changing
        self.may_be_coarse = False

    def descent_from(self, w: Array) -> Descent:
        point = self.objective.at(w)
        return descent(partitioned(self, point), point)

    def signs_for(self, point: Point) -> Array:
        return np.ones(len(point.w))

    def arrive(self, point: Point) -> tuple[Step, Slope]:
        self._model = self._measure_model(point)
        here = self.slope(point)
        lengths = np.linalg.norm(point.w, axis=1)
        angles = self.precondition(point, here.gradient) * lengths / lengths[:, None]
        turns = np.vecdot(angles, angles) / 2
        mean_square = np.mean(here.gradient**2)
        self.may_be_coarse = self.run.allows_coarse(point, mean_square, turns.max(), self.objective.samples.n)
        return Step(point.w, turns, point), here

    def slope(self, point: Point) -> Slope:
        covariance = point.w @ point.w.T  # the samples are white
        energy = self.linear * covariance.trace() / 2 + self.signs @ point.value
        gradient = (
            self.linear * covariance + self.signs[:, None] * self.objective.gy(point) - np.eye(len(point.w))
        )
        return Slope(energy - np.linalg.slogdet(point.w)[1], gradient, point.noise)

    def precondition(self, point: Point, gradient: Array) -> Array:
        return solve_pairs(self._model.diagonal, gradient)

    def model_at(self, point: Point) -> Model:
        return self._model

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(self.stepped(point, step), self.may_be_coarse)

    def stepped(self, point: Point, step: Array) -> Array:
        return point.w + step @ point.w

    def dual(self, w: Array) -> Array:
        return np.linalg.inv(w.T)

    def least_curvature(self, point: Point) -> Array | float:
        """In the plane of each two components."""
        return LEAST_CURVATURE

    def _measure_model(self, point: Point) -> Model:
        """Row i of the Hessian is E[(linear + sign_i g'(y_i)) y y']."""
        blocks, signs, covariance = self.blocks, self.signs, point.w @ point.w.T
        blocks.follow(self.objective, point)
        common = common_part(blocks.common, point.w)
        own = np.multiply(signs[:, None], blocks.own, dtype=np.float32)
        weights = np.array([self.linear + signs * point.dg, signs], np.float32)
        # Not from the terms above: with heavy tails they nearly cancel, and only when just measured.
        h = self.linear * covariance.diagonal() + signs[:, None] * blocks.slopes
        diagonal = definite(h, self.least_curvature(point)).astype(np.float32)
        return Model(own, single(covariance), common, weights, diagonal, None, STIFFNESS)


class ExtendedLikelihood(Likelihood):
    """Lee, Girolami and Sejnowski's scores: y + g(y) for peaked sources, and y - g(y) for flat ones."""

    linear = 1.0

    def signs_for(self, point: Point) -> Array:
        is_peaked = point.dg * np.vecdot(point.w, point.w) > np.vecdot(point.gz, point.w)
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


def definite(h: Array, least_curvature: Array | float) -> Array:
    """h, raised as far as makes each of its blocks curve upwards."""
    smaller_eigenvalue = (h + h.T - np.hypot(h - h.T, 2)) / 2
    raised = h + np.maximum(least_curvature - smaller_eigenvalue, 0)
    np.fill_diagonal(raised, np.maximum(h.diagonal(), 0) + LEAST_SCALE_CURVATURE)
    return raised
