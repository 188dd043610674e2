"""Which compiled fits stand as they are. Each check is one of the general path's, made on a stack."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._contrasts import Skew
from .._core.fits import Fits
from .._core.rules import ABOVE_ROUNDING, found_by_chance
from .._core.types import Array
from .._kernels.small.fit import FAILED, SETTLED, Evidence
from .._kernels.small.maps import WHITE
from .._kernels.small.room import BEND, DG
from .._prepare.fills import have_fills
from .._prepare.rounding import MOST_ROUNDING, examined_rows, noise_of
from .._prepare.tails import have_wild_rows, may_have_any
from .._prepare.units import UNIT_GAP, may_differ
from .._prepare.whitening import LEAST_DEVIATION, SECOND_LOOK
from .._result.gaussian import Memory, are_alike, are_noise, overall_significance
from .._solvers import skewed
from .._solvers.blind_spots import INVOLVED, STRONG, information, may_be_missed, rescue
from .._solvers.densities import Shape
from .._solvers.driver import Driver
from .._solvers.shared_peaks import DOMINANT
from .attempt import Recipe, Stack, attempt

RESTART, RESUME, DONE = range(3)
"""The general path prepares the data anew; or it goes on from the compiled fit; or it is not needed."""


def judge(stack: Stack, fits: Fits, evidence: Evidence, recipe: Recipe) -> Array:
    """A verdict on each fit. It also corrects `gaussian`, which has only asked the contrast."""
    with np.errstate(all="ignore"):  # a failed fit has left zeros
        is_prepared = _is_prepared(stack, fits, evidence, recipe)
        is_done = is_prepared & (evidence.outcome == SETTLED)
        if is_done.any():
            _drop_unfinished(is_done, stack, fits, evidence, recipe)
    return np.add(is_prepared, is_done, dtype=np.int8)


def _is_prepared(stack: Stack, fits: Fits, evidence: Evidence, recipe: Recipe) -> Array:
    """Whether the general path too would find the full rank, one unit, and no row to leave out."""
    deviation = evidence.deviation
    is_sound = (evidence.outcome != FAILED) & (deviation.min(axis=1) > LEAST_DEVIATION)
    if not stack.has_one_unit and deviation.max() > UNIT_GAP**0.5 * deviation.min():
        is_sound &= ~may_differ(np.sort(deviation)[:, ::-1])

    # The inflations' sum bounds the inverse of the correlation's least eigenvalue.
    may_be_rounding = evidence.inflation.sum(axis=1) > (ABOVE_ROUNDING * MOST_ROUNDING) ** -2
    for group, n in _by_length(stack, is_sound & may_be_rounding):
        is_sound[group] = _is_above_rounding(stack, evidence, group, n)

    if recipe.screen:
        for group, n in _by_length(stack, is_sound & evidence.repeats):
            is_sound[group] = ~have_fills(stack.rows[group, :n])
        is_doubtful = may_have_any(evidence.opening, evidence.reach, stack.lengths, fits.w.shape[1])
        for group, n in _by_length(stack, is_sound & is_doubtful):
            is_sound[group] = ~have_wild_rows(_mapped(stack, fits, fits.matrix, group, n))
    return is_sound


def _is_above_rounding(stack: Stack, evidence: Evidence, group: Array, n: int) -> Array:
    inflation = evidence.inflation[group]
    p = inflation.shape[1]
    rows = stack.rows[group, examined_rows(n, p)[:, None]]
    noise = noise_of(rows.reshape(len(rows), -1), evidence.deviation[group].ravel(), stack.storage)
    is_resolved = p * inflation.sum(axis=1) < 1 / SECOND_LOOK
    return is_resolved & (np.vecdot(inflation, noise.reshape(-1, p) ** 2) < ABOVE_ROUNDING**-2)


def _drop_unfinished(is_done: Array, stack: Stack, fits: Fits, evidence: Evidence, recipe: Recipe) -> None:
    """Those to which a second look may have something to add."""
    bend = evidence.point[:, BEND]
    shape = Shape.of_counts(evidence.counts, stack.lengths[:, None])
    if rescue in recipe.second_looks:
        known = information(bend, evidence.point[:, DG])
        is_done &= ~may_be_missed(known, shape).any(axis=1)
        is_done &= evidence.reach < DOMINANT * stack.lengths
        (group,) = (is_done & (fits.gaussian.sum(axis=1) > 1)).nonzero()
        if len(group):
            is_done[group] = ~_hide_skewness(stack.only(group), fits.w[group], known[group], recipe)
    elif recipe.second_looks:
        is_done[:] = False

    is_alike = are_alike(fits.w.astype(np.float32) @ evidence.opening)
    for group, n in _by_length(stack, is_done & (is_alike | fits.gaussian.any(axis=1))):
        memory = np.ones((2, *bend[group].shape))
        memory[:, is_alike[group]] = _memory(_mapped(stack, fits, fits.unmixing, group[is_alike[group]], n))
        by_contrast = recipe.contrast.significance(bend[group], n)
        significance = overall_significance(by_contrast, evidence.counts[group], Memory(*memory))
        fits.gaussian[group] = are_noise(significance)


def _hide_skewness(stack: Stack, w: Array, known: Array, recipe: Recipe) -> Array:
    """Whether some direction is skewed beyond chance, and is not one of the components w already."""
    by_skewness = replace(recipe, contrast=Skew(), algorithm="symmetric")
    fits, evidence = attempt(stack, w, WHITE, by_skewness, Driver(skewed.SETTLED, 2 * skewed.MOST_STEPS))
    significance = Skew().significance(evidence.point[:, BEND], stack.lengths[:, None])
    is_skewed = significance > found_by_chance((known <= STRONG).sum(axis=1, keepdims=True))
    is_new = ((fits.w @ w.mT) ** 2).max(axis=2) < 1 - INVOLVED
    return (is_skewed & is_new).any(axis=1)


def _memory(sources: Array) -> Array:
    """(2, problems, k), for sources of shape (problems, k, n)."""
    series = sources.reshape(-1, sources.shape[2])
    memory = Memory.of(lambda is_chosen, index: series[is_chosen].take(index, axis=1), *series.shape)
    return np.reshape(memory, (2, *sources.shape[:2]))


def _by_length(stack: Stack, is_chosen: Array) -> Iterator[tuple[Array, int]]:
    """The chosen problems, in groups that have one number of rows."""
    (chosen,) = is_chosen.nonzero()
    if len(chosen):
        lengths = stack.lengths[chosen]
        for n in set(lengths.tolist()):
            yield chosen[lengths == n], n


def _mapped(stack: Stack, fits: Fits, matrices: Array, group: Array, n: int) -> Array:
    """(problems, k, n) in float32."""
    centred = stack.rows[group, :n].mT - fits.mean[group, :, None]
    return (matrices[group] @ centred).astype(np.float32)
