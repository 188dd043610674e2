"""Which rows a fit leaves out: gaps, and rows that stand clear of the tail, if they would cost a source.

Doubtful rows are set aside from the outside in, and judged from the inside out. So each is judged by data
in which no glitch is left.
"""

from collections.abc import Callable

import numpy as np

from .._core.recording import NO_ROWS
from .._core.types import Array
from .gaps import find_gaps, is_pause
from .glitches import glitches_among
from .prepared import Prepared
from .tails import find_clear_rows
from .trial import Trial
from .whitening import NoVariance

MOST_TIERS = 32
"""Setting the wildest rows aside may reveal lesser ones, so many times over."""
NEGLIGIBLE = 0.02
"""Gaps that change no standard deviation by more than this share cannot cost a source."""

Without = Callable[[Array], Prepared]
"""Prepares the data without the rows that it is given."""


def screened(without: Without) -> Prepared:
    """The data less its outliers."""
    rest = without(NO_ROWS.copy())
    gaps = find_gaps(rest) if rest.has_runs else rest.outliers
    if len(gaps):
        rest = _set_aside(without, rest, gaps) or rest

    tiers: list[Array] = []
    while len(tiers) < MOST_TIERS and len(clear := find_clear_rows(rest)):
        if not (inner := _set_aside(without, rest, clear)):
            break
        rest = inner
        tiers.append(clear)
    if len(rest.outliers):
        rest = rest.without_samples()  # to make room for those of the trials
        rest = _judge_tiers(without, rest, tiers)
    return _judge_gaps(without, rest, gaps) if len(gaps) else rest


def _judge_tiers(without: Without, rest: Prepared, tiers: list[Array]) -> Prepared:
    trial = None
    for clear in reversed(tiers):
        trial = trial or Trial.on(rest)
        whole = without(np.setdiff1d(rest.outliers, clear))
        glitches = glitches_among(clear, trial, whole)
        if len(glitches) < len(clear):
            rest = without(np.union1d(whole.outliers, glitches)) if len(glitches) else whole
            trial = None
    return rest


def _judge_gaps(without: Without, rest: Prepared, gaps: Array) -> Prepared:
    whole = without(np.setdiff1d(rest.outliers, gaps))
    stretches = np.linalg.svd(whole.axes.matrix @ rest.axes.inverse, compute_uv=False)
    if np.abs(stretches - 1).max() < NEGLIGIBLE and len(stretches) == len(rest.axes.matrix):
        return whole
    rival = Trial.on(whole)
    if is_pause(gaps, rival):
        return whole
    every_source = np.ones(len(rest.axes.matrix), bool)
    return rest if Trial.on(rest).loses_to(rival, every_source) else whole


def _set_aside(without: Without, rest: Prepared, rows: Array) -> Prepared | None:
    """None if nothing else varies: these rows are then the signal."""
    try:
        return without(np.union1d(rest.outliers, rows))
    except NoVariance:
        return None
