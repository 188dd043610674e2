"""The stabilised fixed-point iteration (Hyvarinen, 1999), for as long as it is the quickest way."""

import math

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import compiled_form_of, control
from .._core.linalg import NEVER_ZERO, gram_schmidt, polar, rough_polar, turns
from .._core.types import Array
from .driver import Run, Step
from .objective import Objective, Point, newton_update

MOST_STEPS = 40
QUICK, GAINING = 4, 1.02
"""Steps go on while turn < earlier turn / QUICK, or sum(kappa^2) > GAINING * its earlier value."""
LEAST_DAMPING = 1 / 8
AT_REST = 0.01
"""After a coarse pass, a component with turn < AT_REST * the largest turn keeps its last means."""


@control
def plain_steps(objective: Objective, w: Array, in_order: bool, least_steps: int, run: Run) -> Step:
    """The last of them. They end when progress is slow, though not before `least_steps`."""
    point = objective.at(w, least_steps > 0 or not run.may_be_last(run.driver.latest_turn))
    damping, earlier_w, earlier_turn, earlier_strength = 1.0, w, math.inf, 0.0
    n, count = objective.samples.n, 1
    while True:
        target = _target(point, w, 1.0, in_order)
        each_turn, turn, mean_square, is_swinging, strength = _progress(target, w, earlier_w, point.kappa)
        is_quick = turn < earlier_turn / QUICK
        if is_swinging and not is_quick and count > max(2, least_steps):
            damping = max(damping / 2, LEAST_DAMPING)
        if damping < 1:
            target = _target(point, w, damping, in_order)

        forecast = turn * turn / (earlier_turn + NEVER_ZERO) if count > 1 else math.inf
        step = Step(target, each_turn, point, forecast)
        is_worthwhile = is_quick or strength > GAINING * earlier_strength or count < least_steps
        if run.ends_with(step) or not is_worthwhile or count == MOST_STEPS:
            return step
        earlier_w, earlier_turn, earlier_strength = w, turn, strength
        w, count = target, count + 1
        if run.allows_coarse(point, mean_square * turn, turn * turn, n):  # at best, a step squares the turn
            point = coarse_point(objective, point, w, AT_REST * turn)
        else:
            point = objective.at(w)


def coarse_point(objective: Objective, earlier: Point, w: Array, resting_turn: float) -> Point:
    """Far from the answer a pass may be coarse, and leave out the components that have found their source."""
    if not earlier.is_coarse:
        return objective.at(w, may_be_coarse=True)
    is_moving = turns(w, earlier.w) > resting_turn
    if is_moving.all() or not is_moving.any():
        return objective.at(w, may_be_coarse=True)
    return earlier.with_rows(is_moving, objective.at(w[is_moving], may_be_coarse=True))


@compiled_form_of(coarse_point)
def _exact_point(objective: Objective, earlier: Point, w: Array, resting_turn: float) -> Point:
    """Compiled code has no coarse passes: it is for data too small to gain from them."""
    return objective.at(w)


@control
def _target(point: Point, w: Array, damping: float, in_order: bool) -> Array:
    update = _damped_update(point.gz, point.dg, point.w, point.kappa, w, damping)
    if in_order:
        return gram_schmidt(update)
    return rough_polar(update) if point.is_coarse else polar(update)


@formula
def _damped_update(gz: Array, dg: Array, evaluated: Array, kappa: Array, w: Array, damping: float) -> Array:
    """That share of the way from w to the update. At a fixed point the update is -kappa w."""
    return damping * newton_update(gz, dg, evaluated) - (1 - damping) * kappa[:, None] * w


@formula
def _progress(
    target: Array, w: Array, earlier_w: Array, kappa: Array
) -> tuple[Array, float, float, bool, float]:
    """The turns, the largest, the gradient's mean square, whether two steps lead back, and sum(kappa^2)."""
    each_turn = turns(target, w).copy()
    mean_square = 2 * np.vecdot(each_turn, kappa**2) / w.size
    is_swinging = turns(target, earlier_w).sum() < each_turn.sum() / QUICK
    return each_turn, each_turn.max(), mean_square, is_swinging, np.vecdot(kappa, kappa)
