"""Maximum likelihood, free of the orthogonality constraint (Ablin, Cardoso and Gramfort, 2018).

The loss is -log |det w| + sum_i E[linear_i y_i^2 / 2 + weight_i G(y_i)], and steps are w <- (I + step) w.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._passes import Curvature
from .._types import Array
from .lbfgs import MOST_SIGN_CHANGES, Descent, Slope
from .state import Point, Problem, Solution
from .symmetric import CURVATURE_EVERY

LEAST_CURVATURE = 0.02


class Prior(NamedTuple):
    """Each source's score function is linear * y + weight * g(y)."""

    linear: Array
    weight: Array


def plain_prior(point: Point) -> Prior:
    return Prior(np.zeros(len(point.w)), np.ones(len(point.w)))


def extended_prior(point: Point) -> Prior:
    """Lee, Girolami and Sejnowski's: y + g(y) for peaked sources and y - g(y) for flat ones."""
    is_peaked = point.dg * np.vecdot(point.w, point.w) > point.gy.diagonal()
    return Prior(np.ones(len(point.w)), np.where(is_peaked, 1.0, -1.0))


def slope(point: Point, prior: Prior) -> Slope:
    covariance = point.w @ point.w.T  # the samples are white
    loss = (
        prior.linear @ covariance.diagonal() / 2 + prior.weight @ point.value - np.linalg.slogdet(point.w)[1]
    )
    gradient = prior.linear[:, None] * covariance + prior.weight[:, None] * point.gy - np.eye(len(point.w))
    return Slope(loss, gradient)


@dataclass(frozen=True)
class _Blocks:
    """The Hessian, less the terms that vanish for independent sources: a 2 x 2 block for each pair."""

    curvature: Array

    @classmethod
    def at(cls, point: Point, prior: Prior) -> "_Blocks":
        samples = point.problem.samples
        slopes = samples.reduce(Curvature(point.w, point.problem.contrast)) / samples.n
        h = prior.linear[:, None] * np.vecdot(point.w, point.w) + prior.weight[:, None] * slopes
        smaller = (h + h.T - np.hypot(h - h.T, 2)) / 2
        raised = h + np.maximum(LEAST_CURVATURE - smaller, 0)
        np.fill_diagonal(raised, np.maximum(h.diagonal(), 0) + 1e-3)
        return cls(raised)

    def solve(self, gradient: Array) -> Array:
        h = self.curvature
        step = (h.T * gradient - gradient.T) / np.where(np.eye(len(h)), 1, h * h.T - 1)
        np.fill_diagonal(step, gradient.diagonal() / (1 + h.diagonal()))
        return step


def maximize(problem: Problem, w: Array, choose_prior: Callable[[Point], Prior] = plain_prior) -> Solution:
    """The rows of the answer are at the prior's scale, not of unit length."""
    point, k, n_iter = problem.at(w), len(w), 0
    prior, changes = choose_prior(point), np.zeros(k)
    descent = Descent(
        lambda point, step: problem.at(point.w + step @ point.w),
        lambda point: slope(point, prior),
        problem.contrast.longest_step,
    )
    while True:
        proposed = choose_prior(point)
        changed = (proposed.weight != prior.weight) & (changes < MOST_SIGN_CHANGES)
        if changed.any():
            prior = Prior(*(np.where(changed, new, old) for new, old in zip(proposed, prior)))
            changes += changed
            descent.forget()
        if n_iter % CURVATURE_EVERY == 0 or changed.any():
            blocks = _Blocks.at(point, prior)
        lengths = np.linalg.norm(point.w, axis=1)
        step = blocks.solve(slope(point, prior).gradient) * lengths / lengths[:, None]
        turn, n_iter = (step**2).sum(axis=1) / 2, n_iter + 1
        problem.monitor.step(point.w, turn.max())
        if turn.max() <= problem.tol or not problem.may_go_on(n_iter):
            return Solution.near(point, point.w, problem.is_moving(turn), n_iter)
        point = descent.step(point, blocks.solve)
