"""The stabilised fixed-point iteration (Hyvarinen, 1999), for as long as it is the quickest way."""

import math
from collections.abc import Callable, Iterator

from .._core import rules
from .._core.linalg import turns
from .._core.types import Array
from . import coarse
from .driver import Step
from .objective import Objective
from .solution import Point

MOST_STEPS = 40
GAINING = 1.02
"""Steps that are not quick are still worthwhile while the sum of the squared bends grows by this factor."""
AT_REST = 0.01
"""A component that has turned by less than this share of the largest turn keeps its last update."""


def plain_steps(
    objective: Objective, w: Array, orthogonalize: Callable[[Array], Array], least_steps: int = 0
) -> Iterator[Step]:
    """They end when progress is slow, though not before `least_steps`."""
    damping = 1.0
    earlier_w = w
    earlier_turn = math.inf
    earlier_strength = 0.0
    point = None
    for count in range(1, MOST_STEPS + 1):
        point = _evaluate(objective, w, point, earlier_turn)
        target = orthogonalize(point.newton)
        if count == 1 and point.is_coarse and turns(target, w).max() < coarse.NEAR:  # a start at the answer
            point = objective.at(w)
            target = orthogonalize(point.newton)
        turn = turns(target, w)
        largest = turn.max()
        is_quick = largest < earlier_turn / rules.QUICK

        if count > max(2, least_steps) and not is_quick:
            damping = rules.damping_after(damping, turn.sum(), turns(target, earlier_w).sum())
        if damping < 1:
            target = orthogonalize(rules.damped(point.newton, point.bend[:, None], w, damping))
        yield Step(target, turn, point, forecast=largest**2 / earlier_turn if count > 1 else math.inf)

        strength = float(point.bend @ point.bend)
        if not (is_quick or strength > GAINING * earlier_strength or count < least_steps):
            return
        earlier_w, earlier_turn, earlier_strength = w, largest, strength
        w = target


def _evaluate(objective: Objective, w: Array, earlier: Point | None, largest_turn: float) -> Point:
    """Far from the answer a pass may be coarse, and leave out the components that have found their source."""
    is_far = largest_turn > coarse.FAR
    if is_far and earlier and earlier.is_coarse:
        is_moving = turns(w, earlier.w) > AT_REST * largest_turn
        if is_moving.any() and not is_moving.all():
            return earlier.with_rows(is_moving, objective.at(w[is_moving], may_be_coarse=True))
    return objective.at(w, may_be_coarse=is_far)
