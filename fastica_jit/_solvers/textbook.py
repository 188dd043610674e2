"""The fixed-point iteration exactly as published (Hyvarinen, 1999)."""

import numpy as np

from .._linalg import polar, turns
from .._types import Array
from .state import Problem, Solution


def symmetric(problem: Problem, w: Array) -> Solution:
    """All rows step at once, and are then made orthogonal with none preferred."""
    w, n_iter = polar(w), 0
    while True:
        point = problem.at(w)
        w, n_iter = polar(point.newton), n_iter + 1
        turn = turns(w, point.w)
        problem.monitor.step(w, turn.max())
        if turn.max() < problem.tol or not problem.may_go_on(n_iter):
            return Solution.near(point, w, ~(turn < problem.tol), n_iter)


def deflation(problem: Problem, start: Array) -> Solution:
    """One row after the other, each kept orthogonal to those found before."""
    w, turn, longest = start / np.linalg.norm(start, axis=1, keepdims=True), np.ones(len(start)), 0
    for row in range(len(w)):
        found, n_iter = w[:row], 0
        while n_iter == 0 or (turn[row] >= problem.tol and problem.may_go_on(n_iter)):
            point = problem.at(w[[row]])
            step = point.newton - point.newton @ found.conj().T @ found
            if not step.any():
                raise ValueError(f"fun is blind to component {row}: its fixed-point update is exactly zero.")
            w[row], n_iter = step / np.linalg.norm(step), n_iter + 1
            turn[row] = turns(w[[row]], point.w)[0]
            if not problem.monitor.stopped:
                problem.monitor.step(w, turn[row])
        longest = max(longest, n_iter)
    return Solution.near(problem.at(w), w, ~(turn < problem.tol), longest)
