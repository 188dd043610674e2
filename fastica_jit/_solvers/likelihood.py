"""Maximum likelihood, free of the orthogonality constraint (Ablin, Cardoso and Gramfort, 2018).

The loss is -log |det w| + sum_i E[linear y_i^2 / 2 + sign_i G(y_i)], and steps are w <- (I + step) w. The
components end at their density's own scale, not at unit length.
"""

from collections.abc import Iterator

import numpy as np

from .._core.types import Array
from .driver import Step
from .objective import Objective
from .quasi_newton import CURVATURE_EVERY, Loss, Preconditioner, Slope
from .solution import Point

LEAST_CURVATURE = 0.02
LEAST_SCALE_CURVATURE = 1e-3
FIRST_RATE, GREATEST_RATE, RATE_GROWTH = 0.5, 2.0, 1.05
"""Of the natural gradient."""


class Likelihood(Loss[Point]):
    """Under the density exp(-G)."""

    linear = 0.0

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.longest_step = objective.contrast.longest_step
        self._n_steps = 0
        self._blocks: _Blocks | None = None

    def signs_for(self, point: Point) -> Array:
        return np.ones(len(point.w))

    def flip(self, chosen: Array) -> None:
        super().flip(chosen)
        self._blocks = None

    def propose(self, point: Point) -> Step:
        if self._n_steps % CURVATURE_EVERY == 0:
            self._blocks = None
        self._n_steps += 1
        lengths = np.linalg.norm(point.w, axis=1)
        newton = self.preconditioner(point)(self.slope(point).gradient)
        angles = newton * lengths / lengths[:, None]
        return Step(point.w, (angles**2).sum(axis=1) / 2, point)

    def preconditioner(self, point: Point) -> Preconditioner:
        if self._blocks is None:
            variances = np.vecdot(point.w, point.w)
            slopes = self.objective.slopes(point.w)
            self._blocks = _Blocks(self.linear * variances + self.signs[:, None] * slopes)
        return self._blocks.solve

    def slope(self, point: Point) -> Slope:
        covariance = point.w @ point.w.T  # the samples are white
        energy = self.linear * covariance.trace() / 2 + self.signs @ point.value
        gradient = self.linear * covariance + self.signs[:, None] * point.gy - np.eye(len(point.w))
        return Slope(energy - np.linalg.slogdet(point.w)[1], gradient)

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(point.w + step @ point.w)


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


class _Blocks:
    """The Hessian, less the terms that vanish for independent sources: blocks [[h_ij, 1], [1, h_ji]]."""

    def __init__(self, h: Array) -> None:
        smaller_eigenvalue = (h + h.T - np.hypot(h - h.T, 2)) / 2
        self.h = h + np.maximum(LEAST_CURVATURE - smaller_eigenvalue, 0)
        np.fill_diagonal(self.h, np.maximum(h.diagonal(), 0) + LEAST_SCALE_CURVATURE)

    def solve(self, gradient: Array) -> Array:
        h = self.h
        determinants = h * h.T - 1
        np.fill_diagonal(determinants, 1)
        step = (h.T * gradient - gradient.T) / determinants
        np.fill_diagonal(step, gradient.diagonal() / (1 + h.diagonal()))
        return step
