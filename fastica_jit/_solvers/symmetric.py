"""Symmetric FastICA, to convergence.

Its fixed points are the stationary rotations of sum_i sign_i E[G(y_i)], where sign_i is that of the
bend. So when plain steps crawl, as they do on real data, a quasi-Newton method can finish.
"""

import numpy as np

from .._linalg import polar, rotate, turns
from .._passes import Curvature
from .._types import Array
from . import fixed_point
from .lbfgs import MOST_SIGN_CHANGES, Descent, Slope
from .state import Point, Problem, Solution

CURVATURE_EVERY = 12


def converge(problem: Problem, w: Array, cold: bool = False) -> Solution:
    solution = fixed_point.iterate(problem, w, polar, cold)
    if not solution.unsettled.any() or not problem.may_go_on(solution.n_iter):
        return solution
    point = problem.at(solution.w)
    return _quasi_newton(point, np.where(point.bend < 0, -1.0, 1.0), MOST_SIGN_CHANGES, solution.n_iter)


def descend(problem: Problem, w: Array) -> Solution:
    """Only downhill, for a fitted score: that is so rough that plain steps leap out of the right valley."""
    return _quasi_newton(problem.at(w), np.ones(len(w)), 0, 0)


def _quasi_newton(point: Point, signs: Array, most_sign_changes: int, n_before: int) -> Solution:
    problem, w, n_iter = point.problem, point.w, n_before
    sign_changes, free = np.zeros(len(w)), 1 - np.eye(len(w))

    def slope(point: Point) -> Slope:
        signed = signs[:, None] * point.gy
        return Slope(float(signs @ point.value), free * (signed - signed.T) / 2)

    descent = Descent(
        lambda point, step: problem.at(rotate(free * step, point.w)), slope, problem.contrast.longest_step
    )
    while True:
        flipped = (signs * point.bend < 0) & (sign_changes < most_sign_changes)
        if flipped.any():
            signs[flipped] *= -1
            sign_changes += flipped
            descent.forget()
        resting = point.gaussian & (n_iter >= fixed_point.PATIENCE)
        free = (1 - np.eye(len(w))) * ~(resting & resting[:, None])
        turn = _plain_turns(point, slope(point).gradient, problem.tol)
        n_iter += 1
        problem.monitor.step(point.w, turn.max())
        if turn.max() <= problem.tol or not problem.may_go_on(n_iter):
            return Solution.near(point, point.w, problem.is_moving(turn), n_iter)
        if (n_iter - n_before) % CURVATURE_EVERY == 1:
            hessian = _hessian_diagonal(point, signs)
        point = descent.step(point, hessian.__rtruediv__)


def _plain_turns(point: Point, gradient: Array, tol: float) -> Array:
    """How far one plain step would turn each row, leaving out turns among resting components."""
    bend = np.abs(point.bend) + 1e-300
    first_order = ((2 * gradient / (bend + bend[:, None])) ** 2).sum(axis=1) / 2
    if not tol / 100 < first_order.max() <= tol or point.gaussian.any():
        return first_order
    return turns(polar(point.newton), point.w)


def _hessian_diagonal(point: Point, signs: Array) -> Array:
    """The loss's curvature in each plane. Real sources share their loudness, which the bends alone miss."""
    samples = point.problem.samples
    slopes = samples.reduce(Curvature(point.w, point.problem.contrast)) / samples.n
    half = signs[:, None] * (slopes - point.gy.diagonal()[:, None])
    independent = (np.abs(point.bend) + np.abs(point.bend)[:, None]) / 2
    return np.maximum((half + half.T) / 2, np.maximum(0.2 * independent, 0.02 * independent.mean()))
