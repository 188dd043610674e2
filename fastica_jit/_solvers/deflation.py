"""Deflation FastICA.

Stepping all components in one pass and then applying Gram-Schmidt has the same fixed points as finding
them one by one, and reads the data k times less. Only those that this leaves unsettled go alone.
"""

import math

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import count, flags, gram_schmidt, take
from .._core.types import Array, Scalar
from .driver import SilentDriver, Step
from .fixed_point import plain_steps
from .objective import Objective
from .solution import Solution, look_gaussian
from .symmetric import climb, first_subsample
from .window import Window, window_on

REORDERINGS = 5
CANDIDATES = 4
"""For one place in the order, if plain steps would not stay at the first."""
MOST_OVERSHOOT = 0.9
"""Plain steps stay below 1. The rest is for the error of the model that tells it."""
SHARE_OF_TOL = 0.25
"""A later component takes up the turns of all before it, so each has only a part of the tolerance."""


@record
class Deflation:
    def approach(self, objective: Objective, w: Array, driver: SilentDriver) -> Solution:
        """From afar, to a rough symmetric solution, which shows the clearest components."""
        first, stride = first_subsample(objective, w)
        return climb(objective, first, stride, w, driver)

    def converge(self, objective: Objective, start: Solution, driver: SilentDriver) -> Solution:
        """The clearest components are extracted first, which gives the least error."""
        if not driver.may_go_on:
            return start
        kappa = objective.at(start.w).kappa if math.isnan(start.kappa[0]) else start.kappa
        return extract_in_order(objective, _clearest_first(start.w, kappa), driver)


@formula
def _clearest_first(w: Array, kappa: Array) -> Array:
    return w[np.argsort(-np.abs(kappa), stable=True)]


@control
def extract_in_order(objective: Objective, w: Array, driver: SilentDriver) -> Solution:
    run = driver.begin(driver.tol)
    together = run.solution(plain_steps(objective, w, True, 0, run))
    if not count(together.unsettled) or not driver.may_go_on:
        return together
    first, w = _with_settled_prefix(w, together.w, together.unsettled)
    w, k, n_before = gram_schmidt(w), len(w), driver.n_iter
    unsettled, gaussian = flags(w, False), together.gaussian
    rounds_left = REORDERINGS - 1
    while True:
        # A Gaussian tail is left as it is, and the last component has no freedom.
        stop = min(k - 1, _gaussian_tail(gaussian) if rounds_left else k)
        window = window_on(objective, w)
        for place in range(first, stop):
            unsettled[place] = driver.was_stopped or not _extract(window, place, stop, driver, n_before)
        w = gram_schmidt(window.w)
        point = objective.at(w)

        # One that turns out Gaussian is no firm ground for later ones: it goes last, and they go again.
        gaussian = look_gaussian(point.significance)
        order, first_moved = _gaussian_last(gaussian)
        first = min(max(first, stop), first_moved)
        if first >= min(k - 1, k - count(gaussian)) or not rounds_left or driver.was_stopped:
            return Solution(w, unsettled, point.significance, point.kappa, point.dg, point.value)
        w, gaussian, unsettled = take(w, order), take(gaussian, order), take(unsettled, order)
        rounds_left -= 1


@formula
def _with_settled_prefix(w: Array, stepped: Array, unsettled: Array) -> tuple[Scalar, Array]:
    """Its length, and w with it. To the other components, unstable steps may have done harm."""
    first = unsettled.argmax()
    return first, np.where(np.arange(w.shape[0], like=w)[:, None] < first, stepped, w)


@formula
def _gaussian_tail(gaussian: Array) -> int:
    """Where it begins."""
    return np.where(gaussian, 0, np.arange(gaussian.size, like=gaussian) + 1).max()


@formula
def _gaussian_last(gaussian: Array) -> tuple[Array, int]:
    """That order, and the first place that it changes."""
    order, places = np.argsort(1 * gaussian, stable=True), np.arange(gaussian.size, like=gaussian)
    return order, np.where(order == places, gaussian.size, places).min()


@control
def _extract(window: Window, place: int, stop: int, driver: SilentDriver, n_before: int) -> bool:
    """Take that place to an optimum orthogonal to those before. Whether it has settled there.

    A plain step takes the curvature to be kappa in every direction. Where it is over twice that, as beside a
    weak component of real data, each step overshoots by more. Such a component gives way to a later one.
    """
    for candidate in range(place, min(place + CANDIDATES, len(window.w))):
        if candidate > place:
            window.exchange(place, candidate)
        if window.end <= place:
            window.advance(place, stop)
        run = driver.begin(SHARE_OF_TOL * driver.tol)
        run.n_iter = n_before
        while not run.ends_with(Step(window.w, window.turn(place))):
            window.advance(place, stop)
        if not window.turn(place)[0] <= run.tol:
            return False
        if driver.was_stopped or not window.overshoot(place) > MOST_OVERSHOOT:
            break
    return True
