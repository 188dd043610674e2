"""Symmetric FastICA, to convergence.

Its fixed points are the stationary rotations of sum_i sign_i E[G(y_i)], where sign_i is that of the
bend. So when plain steps crawl, as they do on real data, a quasi-Newton method can finish.
"""

from collections.abc import Iterator

import numpy as np

from .._core.linalg import NEVER_ZERO, polar, rotate, turns
from .._core.types import Array
from .driver import Driver, Step
from .fixed_point import plain_steps
from .objective import Objective
from .quasi_newton import CURVATURE_EVERY, Loss, Preconditioner, Slope, descent
from .solution import Point, Solution

PATIENCE = 30
"""Steps after which Gaussian-looking components, which would wander for ever, rest among themselves."""
OF_INDEPENDENT, OF_MEAN = 0.2, 0.02
"""A plane's curvature is raised to these shares of that for independent sources, and of the mean of those."""
FIRST_ORDER_RANGE = 100
"""Within this factor below `tol`, the turn is computed exactly."""


def converge(objective: Objective, start: Solution, driver: Driver) -> Solution:
    if not start.unsettled.any() or not driver.may_go_on:
        return start
    return driver.run(symmetric_steps(objective, start.w, driver.tol))


def symmetric_steps(objective: Objective, w: Array, tol: float, least_plain_steps: int = 0) -> Iterator[Step]:
    """Plain ones while they are quick, and then quasi-Newton ones. Turns near `tol` are exact."""
    n_steps = 0
    for step in plain_steps(objective, w, polar, least_plain_steps):
        n_steps += 1
        yield step
    yield from descent(Rotation(objective, tol, n_steps), objective.at(step.w))


class Rotation(Loss[Point]):
    """sum_i sign_i E[G(y_i)] over the rotations of w. A step is a skew matrix of angles."""

    def __init__(self, objective: Objective, tol: float, n_steps: int = 0) -> None:
        self.objective, self.tol = objective, tol
        self.longest_step = objective.contrast.longest_step
        self._n_steps = n_steps
        self._next_curvature = n_steps

    def signs_for(self, point: Point) -> Array:
        return np.where(point.bend < 0, -1.0, 1.0)

    def propose(self, point: Point) -> Step:
        is_resting = point.gaussian & (self._n_steps >= PATIENCE)
        self._is_free = ~(is_resting & is_resting[:, None])
        np.fill_diagonal(self._is_free, False)
        return Step(point.w, self._plain_turns(point), point)

    def preconditioner(self, point: Point) -> Preconditioner:
        if self._n_steps == self._next_curvature:
            self._hessian = self._hessian_diagonal(point)
            self._next_curvature += CURVATURE_EVERY
        self._n_steps += 1
        return lambda gradient: gradient / self._hessian

    def slope(self, point: Point) -> Slope:
        signed = self.signs[:, None] * point.gy
        return Slope(float(self.signs @ point.value), self._is_free * (signed - signed.conj().T) / 2)

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(rotate(self._is_free * step, point.w))

    def _plain_turns(self, point: Point) -> Array:
        """How far one plain step would turn each component, leaving out turns among resting ones."""
        bend = np.abs(point.bend) + NEVER_ZERO
        angles = 2 * self.slope(point).gradient / (bend + bend[:, None])
        first_order = (np.abs(angles) ** 2).sum(axis=1) / 2
        is_near_tol = self.tol / FIRST_ORDER_RANGE < first_order.max() <= self.tol
        if is_near_tol and not point.gaussian.any():
            return turns(polar(point.newton), point.w)
        return first_order

    def _hessian_diagonal(self, point: Point) -> Array:
        """The loss's curvature in each plane. Real sources share their loudness, which the bends miss."""
        half = self.signs[:, None] * self.objective.curvatures(point)
        independent = (np.abs(point.bend) + np.abs(point.bend)[:, None]) / 2
        floor = np.maximum(OF_INDEPENDENT * independent, OF_MEAN * independent.mean())
        return np.maximum((half + half.T) / 2, floor)


class Downhill(Rotation):
    """For a fitted score, whose sources all lie at minima."""

    def signs_for(self, point: Point) -> Array:
        return np.ones(len(point.w))
