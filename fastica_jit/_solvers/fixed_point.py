"""The stabilised fixed-point iteration, run for as long as it is the quickest way."""

from collections.abc import Callable

import numpy as np

from .._linalg import turns
from .._types import Array
from .state import Problem, Solution

COLD_STEPS = 10
MOST_STEPS = 40
LEAST_DAMPING = 1 / 8
PATIENCE = 30
"""Steps after which Gaussian-looking components stop being turned among themselves."""


def iterate(
    problem: Problem, w: Array, orthogonalize: Callable[[Array], Array], cold: bool, persist: bool = False
) -> Solution:
    """Step until the tolerance is met or, unless told to `persist`, until progress is slow.

    A `cold` start is given time to take off.
    """
    damping, n_iter = 1.0, 0
    earlier_w, earlier_turn, earlier_strength = w, np.inf, 0.0
    while True:
        point, n_iter = problem.at(w), n_iter + 1
        newton, stay = point.newton, -point.bend[:, None] * w
        if persist and n_iter > PATIENCE:
            # Gaussian components would wander for ever, and drag the others along. So they only follow.
            newton = np.where(point.gaussian[:, None], stay, newton)
        target = orthogonalize(newton)
        turn = turns(target, w)
        largest, strength = turn.max(), float(point.bend @ point.bend)
        if n_iter > 2 and largest > earlier_turn / 4:
            is_swinging = turns(target, earlier_w).sum() < turn.sum() / 4  # two steps lead back to the start
            if is_swinging or n_iter % (2 * PATIENCE) == 0:
                damping = max(damping / 2, LEAST_DAMPING)
        if damping < 1:
            target = orthogonalize(damping * newton + (1 - damping) * stay)
        problem.monitor.step(target, largest)

        # The step just taken is kept. If the next, at the same rate, is far within `tol`, it needs no pass.
        if n_iter > 1 and largest <= 30 * problem.tol and 30 * largest**2 < problem.tol * earlier_turn:
            return Solution.near(point, target, np.zeros(len(w), bool), n_iter)
        is_quick = largest < earlier_turn / 4 or strength > 1.02 * earlier_strength
        is_worthwhile = persist or ((is_quick or (cold and n_iter < COLD_STEPS)) and n_iter < MOST_STEPS)
        if largest <= problem.tol or not is_worthwhile or not problem.may_go_on(n_iter):
            return Solution.near(point, target, problem.is_moving(turn), n_iter)
        earlier_w, earlier_turn, earlier_strength, w = w, largest, strength, target
