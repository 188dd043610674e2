"""Deflation FastICA.

Stepping all components in one pass and then applying Gram-Schmidt has the same fixed points as finding
them one by one, and reads the data k times less. Only those that this leaves unsettled go alone.
"""

import math

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import NEVER_ZERO, count, eigh, flags, gram_schmidt, scaled, take, turns, unit_rows
from .._core.types import Array, Scalar
from .descent import Slope, descent, lbfgs
from .driver import SilentDriver, Step
from .fixed_point import plain_steps
from .objective import LOSS_NOISE, Objective, Point, newton_update
from .rotation import signs_of
from .solution import Solution, look_gaussian
from .symmetric import climb, first_subsample

REORDERINGS = 5
CANDIDATES = 4
"""For one place in the order, if plain steps would not stay at the first."""
NUDGE = 1e-3
"""For a finite difference: well above float32's rounding, and well below the contrast's own scale."""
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
        for place in range(first, stop):
            w, unsettled[place] = _extract(objective, w, place, driver, n_before)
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
def _extract(
    objective: Objective, w: Array, place: int, driver: SilentDriver, n_before: int
) -> tuple[Array, bool]:
    """w, with w[place] at an optimum orthogonal to those before; and whether that is still unsettled.

    A component that plain steps would lead away from its optimum gives way to a later one.
    """
    is_unsettled = False
    for candidate in range(place, min(place + CANDIDATES, len(w))):
        w = _exchanged(w, place, candidate)
        point = objective.at(scaled(1.0, w[place : place + 1]))
        loss = _OneComponent(objective, w, place, objective.contrast.longest_step, point.kappa)
        run = driver.begin(SHARE_OF_TOL * driver.tol)
        run.n_iter = n_before
        found = descent(lbfgs(loss, point.w), point).until_end_of(run)
        w, is_unsettled = gram_schmidt(found.w), found.unsettled[0]
        if is_unsettled or driver.was_stopped or _growth(objective, w, place) < 1:
            break
    return w, is_unsettled


@formula
def _exchanged(w: Array, first: int, second: int) -> Array:
    exchanged = w.copy()
    exchanged[first], exchanged[second] = w[second], w[first]
    return exchanged


@control
def _growth(objective: Objective, w: Array, place: int) -> float:
    """The largest factor by which a plain step multiplies an error of w[place] along the later components.

    The step takes the curvature to be kappa in every direction, as it is for independent sources.
    Where it is over twice that, as beside a weak component of real data, each step overshoots by more.
    """
    free, nudged = _nudged(w, place)
    point = objective.at(nudged)
    values, _ = eigh(_response(point.gz, point.dg, free))
    return max(-values[0], values[-1]) / (2 * abs(point.kappa[0]) + NEVER_ZERO)


@formula
def _nudged(w: Array, place: int) -> tuple[Array, Array]:
    """The free directions; and the optimum, followed by a nudge along each."""
    free = np.concatenate([w[place + 1 :], 1j * w[place + 1 :]]) if w.dtype.kind == "c" else w[place + 1 :]
    return free, np.concatenate([w[place][None], w[place] + NUDGE * free])


@formula
def _response(gz: Array, dg: Array, free: Array) -> Array:
    pulls = ((gz[1:] - gz[0]) @ free.conj().T).real / NUDGE
    return pulls + pulls.T - 2 * dg[0] * np.eye(free.shape[0], like=dg)


@record
class _OneComponent:
    """sign E[G(y)] for the component at one `place` in w, on the sphere and orthogonal to those before."""

    objective: Objective
    w: Array
    place: int
    longest_step: float
    signs: Array

    sampling_error = math.nan

    def signs_for(self, point: Point) -> Array:
        return signs_of(point.kappa, False)

    def arrive(self, point: Point) -> tuple[Step, Slope]:
        here = self.slope(point)
        _put(self.w, self.place, point.w)
        return Step(self.w, _plain_turn(point.w, here.gradient, point.gz, point.dg), point), here

    def slope(self, point: Point) -> Slope:
        sign = self.signs[0]
        return Slope(sign * point.value[0], _tangent(point.gz, sign, point.w, self.w, self.place), LOSS_NOISE)

    def precondition(self, point: Point, gradient: Array) -> Array:
        return scaled(1 / (abs(point.kappa[0]) + NEVER_ZERO), gradient)

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(_moved(point.w, step, self.w, self.place))


@formula
def _put(w: Array, place: int, component: Array) -> None:
    w[place] = component[0]


@formula
def _tangent(vector: Array, factor: float, component: Array, w: Array, place: int) -> Array:
    """Without its parts along the component and those before it."""
    found = w[:place]
    along_found = np.vecdot(found, vector[0]) @ found
    return factor * (vector - along_found - np.vecdot(component, vector)[:, None] * component)


@formula
def _moved(component: Array, step: Array, w: Array, place: int) -> Array:
    return unit_rows((component + _tangent(step, 1.0, component, w, place)).copy())


@formula
def _plain_turn(component: Array, gradient: Array, gz: Array, dg: Array) -> Array:
    along = np.abs(np.vecdot(component, newton_update(gz, dg, component))) + NEVER_ZERO
    return turns(unit_rows(gradient + along[:, None] * component), component)
