"""Which rows a fit leaves out: gaps, and rows that stand clear of the tail, if they would cost a source.

Doubtful rows are set aside from the outside in, and judged from the inside out. So each is judged by data
in which no glitch is left.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types import Array
from .prepared import Prepared
from .runs import find_gaps
from .tails import ClearRows, find_clear_rows
from .trial import Trial
from .whitening import NoVariance

MOST_TIERS = 32
"""Setting the wildest rows aside may reveal lesser ones, so many times over."""

Without = Callable[[Array], Prepared]
"""Prepares the data without the rows that it is given."""


def screened(without: Without) -> Prepared:
    """The data less its outliers."""
    rest = without(np.empty(0, np.int64))
    gaps = find_gaps(rest) if rest.has_runs else rest.outliers
    if len(gaps):
        rest = _set_aside(without, rest, gaps) or rest

    tiers: list[ClearRows] = []
    while len(tiers) < MOST_TIERS and (clear := find_clear_rows(rest)):
        if not (inner := _set_aside(without, rest, clear.index)):
            break
        rest = inner
        tiers.append(clear)

    trial = None
    for clear in reversed(tiers):
        trial = trial or Trial.on(rest)
        whole = without(np.setdiff1d(rest.outliers, clear.index))
        glitches = trial.glitches_among(clear, whole.axes)
        if len(glitches) < len(clear.index):
            rest = without(np.union1d(whole.outliers, glitches)) if len(glitches) else whole
            trial = None

    if len(gaps):
        # Copies hold no samples, and the memory budget has room for only one set.
        rest, whole, trial = replace(rest), without(np.setdiff1d(rest.outliers, gaps)), None
        w = Trial.on(replace(whole)).fit.w
        return rest if Trial.on(rest).is_harmed_in(whole.axes, w) else whole
    return rest


def _set_aside(without: Without, rest: Prepared, rows: Array) -> Prepared | None:
    """None if nothing else varies: these rows are then the signal."""
    try:
        return without(np.union1d(rest.outliers, rows))
    except NoVariance:
        return None
