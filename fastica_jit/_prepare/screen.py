"""Which rows a fit leaves out.

Candidates are found generously: fill values (fills.py) and wild rows (tails.py). One test with two sides then
decides. They are left out if keeping them costs a source (trial.py), unless they are a source's own
(explained.py), so that leaving them out would cost one.
"""

import functools
from collections.abc import Callable

import numpy as np

from .._core.recording import NO_ROWS
from .._core.types import Array
from .explained import are_pauses, find_extremes
from .prepared import Prepared
from .spread import NoVariance
from .tails import find_wild_rows
from .trial import Trial, stretches

MOST_TIERS = 32
"""Setting the wildest rows aside may reveal lesser ones, tier by tier."""
ROWS_PER_COMPONENT, LEAST_LEFT = 8, 0.8
"""The rest must have min(ROWS_PER_COMPONENT * k, LEAST_LEFT * n) rows, or the candidates are the data."""
NEGLIGIBLE = 0.02
"""Fill values that change no standard deviation by more than this share need no trial."""

Without = Callable[[Array], Prepared]
"""Prepares the data without the rows that it is given."""


def screened(whole: Prepared, fills: Array, prepare: Without) -> Prepared:
    """The `whole` less its outliers."""
    without = _remembering(whole, prepare)
    if not _leave_enough(without, fills, whole):
        is_at_rest = 2 * len(fills) > whole.n > len(fills)  # then whatever moves would pass for wild
        return whole if is_at_rest else _without_glitches(without, NO_ROWS)
    rest = _without_glitches(without, fills)
    whole = without(np.setdiff1d(rest.outliers, fills))
    if _is_negligible(rest, whole) or not Trial.on(rest, fills).loses_a_source(whole):
        return whole
    rest = rest.without_samples()
    return whole if are_pauses(fills, whole) else rest


def _without_glitches(without: Without, fills: Array) -> Prepared:
    """Tiers are set aside from the outside in. Rows then return, until those that are left fail the test."""
    rest = without(fills)
    tiers: list[Array] = []
    while len(tiers) < MOST_TIERS and _leave_enough(without, tier := find_wild_rows(rest), rest):
        tiers.append(tier)
        rest = without(np.union1d(rest.outliers, tier))
    has_spikes = False
    while tiers:
        trial, whole = Trial.on(rest, np.setdiff1d(rest.outliers, fills)), without(fills)
        signal = find_extremes(trial, whole, tiers[-1], has_spikes)
        if not len(signal) and trial.loses_a_source(whole):
            break
        del trial
        has_spikes |= len(signal) > 0
        returning = signal if len(signal) else tiers[-1]
        tiers = [left for tier in tiers if len(left := np.setdiff1d(tier, returning))]
        rest = without(functools.reduce(np.union1d, tiers, fills))
    return rest


def _remembering(whole: Prepared, prepare: Without) -> Without:
    """The latest axes are kept, but never their samples, for which the budget has room only once."""

    @functools.lru_cache(maxsize=2)
    def remembered(rows: bytes) -> Prepared:
        return prepare(np.frombuffer(rows, np.int64).copy()) if rows else whole

    return lambda rows: remembered(rows.astype(np.int64).tobytes()).without_samples()


def _leave_enough(without: Without, candidates: Array, data: Prepared) -> bool:
    """Whether there are any, and the `data` can be whitened without them."""
    if not len(candidates):
        return False
    try:
        rest = without(np.union1d(data.outliers, candidates))
    except NoVariance:
        return False
    return rest.n >= min(ROWS_PER_COMPONENT * len(data.axes.matrix), LEAST_LEFT * data.n)


def _is_negligible(rest: Prepared, whole: Prepared) -> bool:
    factors = stretches(rest, whole)
    return len(factors) == len(rest.axes.matrix) and np.abs(factors - 1).max() < NEGLIGIBLE
