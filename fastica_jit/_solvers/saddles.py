"""False solutions, where two components are each an even mix of two sources.

Turning such a pair by 45 degrees makes both less Gaussian (Tichavsky, Koldovsky and Oja, 2006).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._linalg import all_pairs
from .._passes import Curvature
from .._types import Array
from .state import Problem, Solution

ALL_PAIRS_UP_TO = 5
GAIN = 1.1
ESCAPES = 4
_COMPLEX_TURNS = np.array([[[1, phase], [1, -phase]] for phase in 1j ** np.arange(0, 2, 0.5)]) * 0.5**0.5


def escape(
    full: Problem, quick: Problem, best: Solution, finish: Callable[[Problem, Array], Solution]
) -> Solution:
    """Turn false pairs and `finish` from there, while that helps. Pairs are first tried on `quick`."""
    n_iter = best.n_iter
    for _ in range(ESCAPES):
        if not full.may_go_on(n_iter) or (turned := _turn_false_pairs(full, quick, best)) is None:
            break
        rival = finish(replace(full, max_iter=full.max_iter - n_iter), turned)
        n_iter += rival.n_iter
        before, after = (full.contrast.strength(each.bend).sum() for each in (best, rival))
        if rival.unsettled.any() or after <= 1.0001 * before:
            break
        best = rival
    return best if n_iter == best.n_iter else replace(best, n_iter=n_iter)


def _turn_false_pairs(full: Problem, quick: Problem, solution: Solution) -> Array | None:
    w = solution.w
    if len(w) < 2:
        return None
    pairs = _suspect_pairs(quick, solution)
    if quick.samples is not full.samples:
        pairs = pairs[_try(quick, w, pairs, quick.at(w).bend)[1] > GAIN]
    if not len(pairs):
        return None
    diagonals, gains = _try(full, w, pairs, solution.bend)
    turned, used = w.copy(), np.zeros(len(w), bool)
    resting = solution.gaussian & (len(w) > ALL_PAIRS_UP_TO)  # among few, even a faint hint is worth a try
    for place in np.argsort(-gains)[: np.count_nonzero(gains > GAIN)]:
        if not used[pair := pairs[place]].any() and not resting[pair].all():
            turned[pair], used[pair] = diagonals[place], True
    return turned if used.any() else None


def _try(problem: Problem, w: Array, pairs: Array, bend: Array) -> tuple[Array, Array]:
    """Each pair turned, and by what factor that makes it less Gaussian."""
    turnings = _COMPLEX_TURNS if np.iscomplexobj(w) else _COMPLEX_TURNS[:1].real
    diagonals, strength = turnings[:, None] @ w[pairs], problem.contrast.strength
    after = (
        strength(problem.at(diagonals.reshape(-1, w.shape[1])).bend).reshape(len(turnings), -1, 2).sum(axis=2)
    )
    best = after.argmax(axis=0), np.arange(len(pairs))
    return diagonals[best], after[best] / (strength(bend)[pairs].sum(axis=1) + 1e-300)


def _suspect_pairs(problem: Problem, solution: Solution) -> Array:
    """A mixed pair is loud together, unless its sources' kurtoses cancel; then both look nearly Gaussian."""
    k = len(solution.w)
    pairs = all_pairs(k)
    if k <= ALL_PAIRS_UP_TO:
        return pairs
    chosen: Any = np.isin(pairs, np.argsort(np.abs(solution.bend))[:ALL_PAIRS_UP_TO]).all(axis=1)
    if not np.iscomplexobj(solution.w):
        slopes = problem.samples.reduce(Curvature(solution.w, problem.contrast)) / problem.samples.n
        dependence = np.abs(slopes - np.median(slopes, axis=1, keepdims=True))
        chosen[np.argsort(-(dependence + dependence.T)[tuple(pairs.T)])[:k]] = True
    return pairs[chosen]
