"""Deflation FastICA.

Stepping all components in one pass and then applying Gram-Schmidt has the same fixed points as finding
them one by one, and settles independent sources in a few reads. What it leaves is finished by a `Window`.
"""

import math
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import count, flags, gram_schmidt
from .._core.types import Array, Scalar
from .driver import SilentDriver
from .fixed_point import plain_steps
from .objective import Objective, Point
from .solution import Solution, count_unsought, found_by_chance, solution_near
from .symmetric import roughly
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
        return roughly(objective, w, driver)

    def converge(self, objective: Objective, start: Solution, driver: SilentDriver) -> Solution:
        """The clearest components are extracted first, which gives the least error."""
        if not driver.may_go_on:
            return start
        kappa = objective.at(start.w).kappa if math.isnan(start.kappa[0]) else start.kappa
        return extract_in_order(objective, clearest_first(start.w, kappa, 0), driver)


@formula
def clearest_first(w: Array, kappa: Array, first: int) -> Array:
    """Those from `first` on."""
    return np.concatenate([w[:first], w[first:][np.argsort(-np.abs(kappa[first:]), stable=True)]])


@control
def extract_in_order(objective: Objective, w: Array, driver: SilentDriver) -> Solution:
    driver.n_extracted = 0
    run = driver.begin(driver.tol)
    step = plain_steps(objective, w, True, 0, run)
    together = run.solution(step)
    point: Any = step.point
    if not count(together.unsettled) or not driver.may_go_on:
        return together
    first = _first_of(together.unsettled)
    w = gram_schmidt(_with_prefix(w, together.w, first))
    return extract_from(objective, w, first, point, driver.n_iter, driver)


@control
def extract_from(
    objective: Objective, w: Array, first: int, point: Point, n_before: int, driver: SilentDriver
) -> Solution:
    """Those before `first` have settled. The point is at w or near it, and n_before steps have led there."""
    found = solution_near(point, w, flags(w, False))
    for rounds_left in range(REORDERINGS - 1, -1, -1):
        window = window_on(objective, found.w, point)
        first = _extract_until_noise(window, first, found, rounds_left > 0, driver, n_before)
        point = objective.at(gram_schmidt(_with_prefix(found.w, window.w, first)))
        found = solution_near(point, point.w, found.unsettled)
        if not count(_are_sources(found.gaussian, first)) or driver.was_stopped:
            break
        found.w = clearest_first(found.w, found.kappa, first)
    return found


@control
def _extract_until_noise(
    window: Window, first: int, found: Solution, may_stop: bool, driver: SilentDriver, n_before: int
) -> int:
    """Gives the place whose optimum looks Gaussian. That is no firm ground for later components."""
    k, width = found.w.shape
    n_gaussian = count(found.gaussian) + count_unsought(found.w)
    for place in range(first, min(k, width - 1)):  # the last direction has no freedom
        if not count(found.unsettled):
            driver.n_extracted = place
        found.unsettled[place] = not _extract(window, place, driver, n_before)
        if driver.was_stopped:
            found.unsettled = _with_all_from(found.unsettled, place + 1)
            break
        chance = found_by_chance(max(min(n_gaussian, width - place), 1))
        if may_stop and window.significance(place) < chance:
            found.unsettled[place] = False
            return place
    return k


@formula
def _with_all_from(mask: Array, first: int) -> Array:
    return mask | (np.arange(mask.size, like=mask) >= first)


@formula
def _are_sources(gaussian: Array, first: int) -> Array:
    return ~gaussian[first:]


@formula
def _first_of(mask: Array) -> Scalar:
    return mask.argmax()


@formula
def _with_prefix(w: Array, stepped: Array, length: int) -> Array:
    """To the later components, steps that were unstable or that followed noise may have done harm."""
    return np.concatenate([stepped[:length], w[length:]])


@control
def _extract(window: Window, place: int, driver: SilentDriver, n_before: int) -> bool:
    """Take that place to an optimum orthogonal to those before. Whether it has settled there.

    A plain step takes the curvature to be kappa in every direction. Where it is over twice that, as beside a
    weak component of real data, each step overshoots by more. Such a component gives way to a later one.
    """
    for candidate in range(place, min(place + CANDIDATES, len(window.w))):
        if candidate > place:
            window.exchange(place, candidate)
        if window.end <= place:
            window.advance(place, False)
        run = driver.begin(SHARE_OF_TOL * driver.tol)
        run.n_iter = n_before
        while not run.ends_with(window.step(place)):
            window.advance(place, window.allows_coarse(place, run))
        if not run.has_settled:
            return False
        if driver.was_stopped or not window.overshoot(place) > MOST_OVERSHOOT:
            break
    return True
