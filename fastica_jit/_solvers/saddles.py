"""False solutions, where two components are each an even mix of two sources.

Turning such a pair by 45 degrees makes both less Gaussian (Tichavsky, Koldovsky and Oja, 2006).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.linalg import NEVER_ZERO, all_pairs
from .._core.rules import ALL_PAIRS_UP_TO, BETTER, ESCAPES, PROMISING, least_to_turn
from .._core.types import Array
from .driver import Driver
from .objective import Objective
from .solution import Point, Solution

_COMPLEX_TURNS = np.array([[[1, phase], [1, -phase]] for phase in 1j ** np.arange(0, 2, 0.5)]) * 0.5**0.5
_REAL_TURNS = _COMPLEX_TURNS[:1].real


def escape(
    converge: Callable[[Objective, Solution, Driver], Solution],
    objective: Objective,
    best: Solution,
    driver: Driver,
) -> Solution:
    """Turn false pairs and `converge` from there, while that helps."""
    strength = objective.contrast.strength
    for _ in range(ESCAPES):
        if not driver.may_go_on or (turned := _turn_false_pairs(objective, best)) is None:
            break
        rival = converge(objective, Solution.starting_at(turned), driver)
        if rival.unsettled.any() or strength(rival.bend).sum() <= BETTER * strength(best.bend).sum():
            break
        best = rival
    return best


def _turn_false_pairs(objective: Objective, solution: Solution) -> Array | None:
    w = solution.w
    if len(w) < 2:
        return None
    quick = objective.ladder[0] if objective.ladder else objective
    pairs = _suspect_pairs(quick, solution)
    if quick is not objective:
        _, gains, _ = _try_turning(quick, w, pairs, quick.at(w, may_be_coarse=True))
        pairs = pairs[gains > PROMISING]
    if not len(pairs):
        return None
    diagonals, gains, significance = _try_turning(objective, w, pairs, solution)
    gaussian = solution.gaussian
    gains[gaussian[pairs].all(axis=1) & (significance < least_to_turn(len(w), gaussian.sum()))] = 0
    n_promising = np.count_nonzero(gains > PROMISING)
    if not n_promising:
        return None
    turned = w.copy()
    is_used = np.zeros(len(w), bool)
    for place in np.argsort(-gains)[:n_promising]:
        pair = pairs[place]
        if not is_used[pair].any():
            turned[pair] = diagonals[place]
            is_used[pair] = True
    return turned


def _try_turning(
    objective: Objective, w: Array, pairs: Array, here: Point | Solution
) -> tuple[Array, Array, Array]:
    """Each pair turned, by what factor that makes it less Gaussian, and the greater significance in it."""
    strength = objective.contrast.strength
    turnings = _COMPLEX_TURNS if np.iscomplexobj(w) else _REAL_TURNS
    diagonals = turnings[:, None] @ w[pairs]
    there = objective.at(diagonals.reshape(-1, w.shape[1]), may_be_coarse=True)
    bends, values = (each.reshape(diagonals.shape[:3]) for each in (there.bend, there.value))
    before = strength(here.bend)[pairs].sum(axis=1)
    after = strength(bends).sum(axis=2)

    # Among dependent sources, one of a pair often gains less than the other loses. Such a pair turns back.
    signs = np.sign(here.bend[pairs[:, :1]])
    is_one_kind = ((np.sign(bends) == signs) & (np.sign(here.bend[pairs]) == signs)).all(axis=2)
    is_uphill = (signs * (values - here.value[pairs])).sum(axis=2) > 0
    after[is_one_kind & is_uphill] = 0
    best = after.argmax(axis=0), np.arange(len(pairs))
    significance = there.significance.reshape(bends.shape).max(axis=2)
    return diagonals[best], after[best] / (before + NEVER_ZERO), significance[best]


def _suspect_pairs(objective: Objective, solution: Solution) -> Array:
    """A mixed pair is loud together, unless its sources' kurtoses cancel; then both look nearly Gaussian."""
    k = len(solution.w)
    pairs = all_pairs(k)
    if k <= ALL_PAIRS_UP_TO:
        return pairs
    weakest = np.argsort(np.abs(solution.bend))[:ALL_PAIRS_UP_TO]
    is_suspect: Any = np.isin(pairs, weakest).all(axis=1)
    slopes = objective.slopes(solution.w)
    excess = np.abs(slopes - np.median(slopes, axis=1, keepdims=True))
    dependence = (excess + excess.T)[tuple(pairs.T)]
    is_suspect[np.argsort(-dependence)[:k]] = True
    return pairs[is_suspect]
