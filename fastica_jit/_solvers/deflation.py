"""Deflation FastICA, to convergence.

Stepping all components in one pass and then applying Gram-Schmidt has the same fixed points as finding
them one by one, and reads the data k times less. Only those that this leaves unsettled go alone.
"""

import numpy as np

from .._core.linalg import NEVER_ZERO, gram_schmidt, turns
from .._core.types import Array
from .descent import Loss, Slope, descent
from .driver import Driver, Step
from .fixed_point import plain_steps
from .lbfgs import LBFGS
from .objective import Objective
from .solution import Point, Solution

REORDERINGS = 5
CANDIDATES = 4
"""For one place in the order, if plain steps would not stay at the first."""
NUDGE = 1e-3
"""For a finite difference: well above float32's rounding, and well below the contrast's own scale."""
SHARE_OF_TOL = 0.25
"""A later component takes up the turns of all before it, so each has only a part of the tolerance."""


def converge(objective: Objective, start: Solution, driver: Driver) -> Solution:
    """The clearest components are extracted first, which gives the least error."""
    if not driver.may_go_on:
        return start
    bend = start.bend if len(start.bend) else objective.at(start.w).bend
    return extract_in_order(objective, start.w[np.argsort(-np.abs(bend), kind="stable")], driver)


def extract_in_order(objective: Objective, w: Array, driver: Driver) -> Solution:
    together = driver.run(plain_steps(objective, w, gram_schmidt))
    if not together.unsettled.any() or not driver.may_go_on:
        return together
    # Only the settled prefix is taken over: for the rest, unstable steps may have done harm.
    first = int(together.unsettled.argmax())
    w = gram_schmidt(np.vstack([together.w[:first], w[first:]]))
    k = len(w)
    n_before = driver.n_iter
    unsettled = np.zeros(k, bool)
    gaussian = together.gaussian
    for rounds_left in reversed(range(REORDERINGS)):
        # A Gaussian tail is left as it is, and the last component has no freedom.
        tail = np.flatnonzero(~gaussian).max(initial=-1) + 1 if rounds_left else k
        stop = min(k - 1, tail)
        for place in range(first, stop):
            w, unsettled[place] = _extract(objective, w, place, driver, n_before)
        point = objective.at(w)

        # One that turns out Gaussian is no firm ground for later ones: it goes last, and they go again.
        order = np.argsort(point.gaussian, kind="stable")
        first_moved = np.flatnonzero(order != np.arange(k)).min(initial=k)
        first = min(max(first, stop), first_moved)
        is_done = first >= min(k - 1, int((~point.gaussian).sum()))
        if is_done or not rounds_left or driver.was_stopped:
            break
        w, gaussian, unsettled = w[order], point.gaussian[order], unsettled[order]
    return Solution.of(w, unsettled, point)


def _extract(objective: Objective, w: Array, place: int, driver: Driver, n_before: int) -> tuple[Array, bool]:
    """w, with w[place] at an optimum orthogonal to those before; and whether that is still unsettled.

    A component that plain steps would lead away from its optimum gives way to a later one.
    """
    for candidate in range(place, min(place + CANDIDATES, len(w))):
        w[[place, candidate]] = w[[candidate, place]]
        search = LBFGS(_OneComponent(objective, w, place), lambda point, pull: pull / point.pair_bends)
        steps = descent(search, objective.at(w[[place]]))
        found = driver.run(steps, tol=SHARE_OF_TOL * driver.tol, counted_from=n_before)
        w = gram_schmidt(found.w)
        is_unsettled = bool(found.unsettled.any())
        if is_unsettled or driver.was_stopped or _growth(objective, w[place], w[place + 1 :]) < 1:
            break
    return w, is_unsettled


def _growth(objective: Objective, optimum: Array, free: Array) -> float:
    """The largest factor by which a plain step multiplies an error along the components `free`.

    The step takes the curvature to be the bend in every direction, as it is for independent sources.
    Where it is over twice that, as beside a weak component of real data, each step overshoots by more.
    """
    if np.iscomplexobj(free):
        free = np.vstack([free, 1j * free])
    point = objective.at(np.vstack([optimum, optimum + NUDGE * free]))
    pulls = ((point.gz[1:] - point.gz[0]) @ free.conj().T).real / NUDGE
    response = pulls - point.dg[0] * np.eye(len(free))
    return np.abs(np.linalg.eigvalsh(response + response.T)).max() / (2 * abs(point.bend[0]) + NEVER_ZERO)


class _OneComponent(Loss[Point]):
    """sign E[G(y)] for the component at one `place` in w, on the sphere and orthogonal to those before."""

    def __init__(self, objective: Objective, w: Array, place: int) -> None:
        self.objective, self.w, self.place = objective, w, place
        self.longest_step = objective.contrast.longest_step
        self._found = w[:place]

    def signs_for(self, point: Point) -> Array:
        return np.where(point.bend < 0, -1.0, 1.0)

    def propose(self, point: Point, here: Slope) -> Step:
        self.w[self.place] = point.w[0]
        along = np.vecdot(point.w, point.newton)
        plain = self._tangent(point.gz, point) + (np.abs(along) + NEVER_ZERO) * point.w
        return Step(self.w, turns(plain / np.linalg.norm(plain), point.w))

    def slope(self, point: Point) -> Slope:
        (sign,) = self.signs
        return Slope(sign * point.value[0], sign * self._tangent(point.gz, point))

    def move(self, point: Point, step: Array) -> Point:
        moved = point.w + self._tangent(step, point)
        return self.objective.at(moved / np.linalg.norm(moved))

    def _tangent(self, vector: Array, point: Point) -> Array:
        return vector - vector @ self._found.conj().T @ self._found - (vector @ point.w.conj().T) * point.w
