"""Deflation FastICA, to convergence.

Stepping all rows in one pass and then applying Gram-Schmidt has the same fixed points as finding
them one by one, and reads the data k times less. Only rows that this leaves unsettled go alone.
"""

import functools

import numpy as np

from .._linalg import gram_schmidt, turns
from .._types import Array
from . import fixed_point
from .lbfgs import MOST_SIGN_CHANGES, Descent, Slope
from .state import Point, Problem, Solution

REORDERINGS = 5
CANDIDATES = 4
"""For one place in the order, if plain steps would not stay at the first."""
NUDGE = 1e-3
"""For a finite difference: well above float32's rounding, and well below the contrast's own scale."""


def converge(problem: Problem, w: Array) -> Solution:
    """Rows are extracted in the order given."""
    together = fixed_point.iterate(problem, w, gram_schmidt, cold=False)
    if not together.unsettled.any() or not problem.may_go_on(together.n_iter):
        return together
    # Only the settled prefix is taken over: for the rest, unstable steps may have done harm.
    first = int(together.unsettled.argmax())
    w = gram_schmidt(np.vstack([together.w[:first], w[first:]]))
    unsettled, gaussian, longest = np.zeros(len(w), bool), together.gaussian, together.n_iter
    for remaining in reversed(range(REORDERINGS)):
        # A Gaussian tail is left as it is, and the last row has no freedom.
        stop = min(len(w) - 1, np.flatnonzero(~gaussian).max(initial=-1) + 1 if remaining else len(w))
        for row in range(first, stop):
            w, unsettled[row], n_iter = _extract(problem, w, row, together.n_iter)
            longest = max(longest, n_iter)
        point = problem.at(w)
        # A row that turns out Gaussian is no firm ground for later ones: it goes last, and they go again.
        order = np.argsort(point.gaussian, kind="stable")
        first = min(max(first, stop), np.flatnonzero(order != np.arange(len(w))).min(initial=len(w)))
        if first >= min(len(w) - 1, int((~point.gaussian).sum())) or not remaining or problem.monitor.stopped:
            break
        w, gaussian, unsettled = w[order], point.gaussian[order], unsettled[order]
    return Solution.near(point, w, unsettled, longest)


def _extract(problem: Problem, w: Array, row: int, n_before: int) -> tuple[Array, bool, int]:
    """`one_unit`, at an optimum that plain steps keep. One that they would leave gives way to a later row."""
    for candidate in range(row, min(row + CANDIDATES, len(w))):
        w[[row, candidate]] = w[[candidate, row]]
        failed, n_iter = one_unit(problem, w, row, n_before)
        w = gram_schmidt(w)
        if failed or problem.monitor.stopped or _growth(problem, w[row], w[row + 1 :]) < 1:
            break
    return w, failed, n_iter


def _growth(problem: Problem, optimum: Array, free: Array) -> float:
    """The largest factor by which a plain step multiplies an error along the rows of `free`.

    The step takes the curvature to be the bend in every direction, as it is for independent sources.
    Where it is over twice that, as beside a weak row of real data, each step overshoots by more.
    """
    point = problem.at(np.vstack([optimum, optimum + NUDGE * free]))
    response = (point.gz[1:] - point.gz[0]) @ free.T / NUDGE - point.dg[0] * np.eye(len(free))
    return np.abs(np.linalg.eigvalsh(response + response.T)).max() / (2 * abs(point.bend[0]) + 1e-300)


def one_unit(problem: Problem, w: Array, row: int, n_iter: int = 0) -> tuple[bool, int]:
    """Move w[row] to an optimum orthogonal to w[:row]. Returns whether that failed, and the step count."""
    found = w[:row]

    def tangent(vector: Array, point: Point) -> Array:
        return vector - vector @ found.T @ found - (vector @ point.w.T) * point.w

    def move(point: Point, step: Array) -> Point:
        moved = point.w + tangent(step, point)
        return problem.at(moved / np.linalg.norm(moved))

    point = problem.at(w[[row]])
    sign, sign_changes = np.copysign(1, point.bend[0]), 0

    def slope(point: Point) -> Slope:
        return Slope(sign * point.value[0], sign * tangent(point.gz, point))

    descent = Descent(move, slope, problem.contrast.longest_step)
    while True:
        if sign * point.bend[0] < 0 and sign_changes < MOST_SIGN_CHANGES:
            sign, sign_changes = -sign, sign_changes + 1
            descent.forget()
        bend = abs(point.bend[0]) + 1e-300
        plain = tangent(point.gz, point) + bend * point.w
        turn = turns(plain / np.linalg.norm(plain), point.w)[0]
        w[row], n_iter = point.w[0], n_iter + 1
        if not problem.monitor.stopped:
            problem.monitor.step(w, turn)
        # A later row takes up the turns of all before it, so each has only a part of the tolerance.
        if turn <= problem.tol / 4 or not problem.may_go_on(n_iter):
            return bool(problem.is_moving(turn)), n_iter
        point = descent.step(point, functools.partial(np.multiply, 1 / bend))
