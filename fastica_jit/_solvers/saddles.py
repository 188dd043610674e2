"""False solutions, where two components are each an even mix of two sources.

Rotating such a pair by 45 degrees makes both less Gaussian (Tichavsky, Koldovsky and Oja, 2006).
"""

from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._core.linalg import NEVER_ZERO, count, flags, identity
from .._core.types import Array
from .driver import SilentDriver
from .objective import Objective
from .pairs import members, pairs_where, rotate_best
from .solution import Solution, found_by_chance, look_gaussian, starting_at
from .subsamples import first_stride, thinned

ESCAPES = 4
DEPENDENT = 0.25
"""A pair is suspect if its dependence > DEPENDENT * sum |kappa|. A false pair has a factor of 1 or more."""
FAINT_PAIR = 10.0
"""In standard errors. A false pair whose sources' kurtoses cancel shows no more than this."""
WEAKEST = 5
"""Among so few components every suspect pair is tried. Each other component tries only its worst."""
PROMISING = 1.1
"""The factor by which rotating a pair must raise its strength, for the solver to go on from there."""
BETTER = 1.0001
"""The same for the total strength at the end. The same optimum, found again, differs by less."""
LEAST_HEADROOM = 1e-6


@control
def escape(algorithm: Any, objective: Objective, best: Solution, driver: SilentDriver) -> Solution:
    """Rotate false pairs and converge from there, while that helps."""
    for _ in range(ESCAPES):
        if not driver.may_go_on or len(best.w) < 2:
            break
        w, is_rotated = _rotate_false_pairs(objective, best)
        if not count(is_rotated):
            break
        rival = algorithm.converge(objective, starting_at(w), driver)
        if count(rival.unsettled) or not _is_better(rival.kappa, best.kappa, objective.contrast.ceiling):
            break
        best = rival
    return best


@control
def _rotate_false_pairs(objective: Objective, found: Solution) -> tuple[Array, Array]:
    w, phases = found.w, objective.phases
    quick, _ = thinned(objective, first_stride(objective.samples.n, objective.samples.width))
    pairs = _suspects(quick.dependence(w, found.dg), found.kappa, found.significance, len(phases))
    if quick is not objective and len(pairs):
        here = quick.at(w, may_be_coarse=True)
        pairs = _promising(pairs, _try_rotating(quick, w, pairs, here.kappa, here.value)[0])
    if not len(pairs):
        return w, flags(w, False)
    gains, significance = _try_rotating(objective, w, pairs, found.kappa, found.value)
    cosines, sines, gains = _rotations(pairs, phases, gains, significance, found.significance)
    return rotate_best(w, pairs, cosines, sines, gains, PROMISING)


@control
def _try_rotating(
    objective: Objective, w: Array, pairs: Array, kappa: Array, value: Array
) -> tuple[Array, Array]:
    """By what factor that makes each pair less Gaussian, and the significance of the new components."""
    there = objective.at(_diagonals(w, pairs, objective.phases), may_be_coarse=True)
    return _gains(
        pairs, kappa, value, there.kappa, there.value, objective.contrast.ceiling
    ), there.significance


@formula
def _suspects(dependence: Array, kappa: Array, significance: Array, n_phases: int) -> Array:
    """A mixed pair is loud together, unless its sources' kurtoses cancel; then both look nearly Gaussian.

    Each is listed for each phase t, with t k^2 added to its number.
    """
    sizes = np.abs(kappa)
    mutual = ((np.abs(dependence) + np.abs(dependence.T)) * (1 - identity(dependence))).copy()
    is_loud = mutual > DEPENDENT * (sizes + sizes[:, None])
    is_faint = significance + significance[:, None] < 2 * FAINT_PAIR
    worst, is_weak = mutual.max(axis=1), (sizes < sizes[:, None]).sum(axis=1) < WEAKEST
    is_worst = mutual >= np.minimum(worst, worst[:, None])
    pairs = pairs_where((is_loud & is_worst) | ((is_loud | is_faint) & is_weak & is_weak[:, None]))
    return (pairs + mutual.size * np.arange(n_phases, like=kappa)[:, None]).reshape(n_phases * pairs.size)


@formula
def _diagonals(w: Array, pairs: Array, phases: Array) -> Array:
    k = w.shape[0]
    i, j = members(pairs, k)
    other = phases[pairs // (k * k), None] * w[j]
    return np.concatenate([w[i] + other, w[i] - other]) * 0.5**0.5


def _strength(kappa: Array, ceiling: float) -> Array:
    """How far from Gaussian. kappa levels off for sparse data, where a source would hardly beat a mixture."""
    return (kappa / np.maximum(1 - np.maximum(kappa, 0) / ceiling, LEAST_HEADROOM)) ** 2


@formula
def _gains(
    pairs: Array, kappa: Array, value: Array, new_kappa: Array, new_value: Array, ceiling: float
) -> Array:
    i, j = members(pairs, kappa.size)

    def before(values: Array) -> Array:
        return values[i] + values[j]

    def after(values: Array) -> Array:
        return values[: pairs.size] + values[pairs.size :]

    # Among dependent sources, one of a pair often gains less than the other loses. Such a pair rotates back.
    signs = before(np.sign(kappa)) + after(np.sign(new_kappa))
    goes_back = (np.abs(signs) == 4) & (signs * (after(new_value) - before(value)) > 0)
    ratio = after(_strength(new_kappa, ceiling)) / (before(_strength(kappa, ceiling)) + NEVER_ZERO)
    return np.where(goes_back, 0, ratio)


@formula
def _promising(pairs: Array, gains: Array) -> Array:
    return pairs[gains > PROMISING]


@formula
def _rotations(
    pairs: Array, phases: Array, gains: Array, reached: Array, significance: Array
) -> tuple[Array, ...]:
    """Cosines, sines and gains. Among many, two Gaussian components rest unless rotating shows a source."""
    k, gaussian = significance.size, look_gaussian(significance)
    i, j = members(pairs, k)
    is_noise = np.maximum(reached[: pairs.size], reached[pairs.size :]) < found_by_chance(gaussian.sum())
    rests = gaussian[i] & gaussian[j] & is_noise & (k > WEAKEST)
    return np.ones_like(gains) * 0.5**0.5, phases[pairs // (k * k)] * 0.5**0.5, np.where(rests, 0, gains)


@formula
def _is_better(kappa: Array, than: Array, ceiling: float) -> bool:
    return _strength(kappa, ceiling).sum() > BETTER * _strength(than, ceiling).sum()
