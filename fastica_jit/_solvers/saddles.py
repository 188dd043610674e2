"""False solutions, where two components are each an even mix of two sources.

Turning such a pair by 45 degrees makes both less Gaussian (Tichavsky, Koldovsky and Oja, 2006).
"""

import functools

import numpy as np

from .._passes import Curvature
from .._types import Array
from .state import Problem, Solution

ALL_PAIRS_UP_TO = 5
GAIN = 1.1


def escape(quick: Problem, full: Problem, solution: Solution) -> Array | None:
    """w with its false pairs turned, or None. `quick` holds a subsample on which pairs are tried first."""
    w = solution.w
    if len(w) < 2:
        return None
    pairs = _suspect_pairs(quick, solution)
    if quick.samples is not full.samples:
        pairs = pairs[_gains(quick, w, pairs, quick.at(w).bend) > GAIN]
    if not len(pairs):
        return None
    gains = _gains(full, w, pairs, solution.bend)
    turned, used = w.copy(), np.zeros(len(w), bool)
    for pair in pairs[np.argsort(-gains)[: np.count_nonzero(gains > GAIN)]]:
        if not used[pair].any() and not solution.gaussian[pair].all():
            turned[pair], used[pair] = _diagonals(w, pair[None]), True
    return turned if used.any() else None


def _diagonals(w: Array, pairs: Array) -> Array:
    first, second = w[pairs[:, 0]], w[pairs[:, 1]]
    return np.concatenate([first + second, first - second]) * 0.5**0.5


def _gains(problem: Problem, w: Array, pairs: Array, bend: Array) -> Array:
    strength = problem.contrast.strength
    after = strength(problem.at(_diagonals(w, pairs)).bend).reshape(2, -1).sum(axis=0)
    return after / (strength(bend)[pairs].sum(axis=1) + 1e-300)


@functools.lru_cache(maxsize=16)
def all_pairs(count: int) -> Array:
    return np.column_stack(np.triu_indices(count, 1))


def _suspect_pairs(problem: Problem, solution: Solution) -> Array:
    """A mixed pair is loud together, unless its sources' kurtoses cancel; then both look nearly Gaussian."""
    k = len(solution.w)
    pairs = all_pairs(k)
    if k <= ALL_PAIRS_UP_TO:
        return pairs
    slopes = problem.samples.reduce(Curvature(solution.w, problem.contrast)) / problem.samples.n
    dependence = np.abs(slopes - np.median(slopes, axis=1, keepdims=True))
    chosen = np.isin(pairs, np.argsort(np.abs(solution.bend))[:ALL_PAIRS_UP_TO]).all(axis=1)
    chosen[np.argsort(-(dependence + dependence.T)[tuple(pairs.T)])[:k]] = True
    return pairs[chosen]
