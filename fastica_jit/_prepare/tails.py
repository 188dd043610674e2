"""Rows that stand clear of the data's own tail.

A row's length is its squared distance from the mean, under the whitening of the other rows. A tail thins out
gradually, however heavy it is. Rows stand clear if there is a valley between them and the tail.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._linalg import real_pairs
from .._passes import Beyond, Extremes, Moments, MomentSums, Projected, Projection, Samples
from .._types import Array
from .prepared import Prepared

CLEAR = 10.0
"""The ratio of lengths across a valley. In the tails of real recordings it is 1.1 to 3."""
STRAGGLERS = 0.25
"""Rows that may lie in a valley, for each row beyond it. Even a Cauchy tail has 2."""
TAIL_SHARE = 0.1
"""The share of the rows that is examined. Half as many can be found to stand clear."""
FEWEST_EXAMINED, MOST_EXAMINED = 64, 2**14
THINNING = 16
"""Where more rows may stand clear than are examined, they show in a subsample of one in so many."""
SQUEEZED = 0.6
"""An interquartile range. White Laplace data has 1; less means that other rows hold most of the variance."""
LEAST_VARIANCE = 1e-5
"""What is left of a direction, as far as sums in float32 can tell."""
SLOPE_ROWS = 32
"""The rows from which the tail's weight is estimated (Hill, 1975)."""
IMPLAUSIBLE = 10.0
"""In nats: a tail makes such a valley in one data set of 20,000."""


class ClearRows(NamedTuple):
    index: Array  # type: ignore[assignment]
    are_implausible: bool
    """Whether they are too far out even for a freak of this tail. The heaviest tails have valleys often."""


def find_clear_rows(prepared: Prepared) -> ClearRows | None:
    """The rows beyond the outermost valley, if there is one."""
    if not _may_have_any(prepared):
        return None
    for samples, fewest in _views(prepared.samples):
        sums = samples.reduce(Moments())
        count = min(max(int(TAIL_SHARE * samples.n), FEWEST_EXAMINED), MOST_EXAMINED)
        extremes = samples.reduce(Extremes(count)).rows.astype(np.float64)
        if found := _peel(extremes, sums, fewest):
            clear, are_implausible = found
            return ClearRows(_locate(prepared, extremes[clear], sums), are_implausible)
    return None


def ordinary_length(n: int, width: int) -> float:
    """Twice the length of the longest of n rows of Laplace sources."""
    return 2 * width + np.log(n * width) ** 2


def _may_have_any(prepared: Prepared) -> bool:
    """A few wild rows stay long when they are whitened too. Many of them squeeze the others."""
    samples, opening = prepared.samples, np.sort(prepared.opening.real, axis=0)
    if samples.reach > ordinary_length(samples.n, samples.width) or not len(opening):
        return True
    quarter = len(opening) // 4
    return (opening[-1 - quarter] - opening[quarter]).min() < SQUEEZED


def _views(samples: Samples) -> Iterator[tuple[Samples, int]]:
    """All rows, then ever fewer; each with the fewest rows that prove a valley in the whole."""
    yield samples, 1
    stride = 1
    while TAIL_SHARE * samples.n > MOST_EXAMINED * stride:
        stride *= THINNING
        if (thinned := samples.thin(stride)) and thinned.n:
            yield thinned, THINNING


def _peel(extremes: Array, sums: MomentSums, fewest: int) -> tuple[Array, bool] | None:
    """Set ever more rows aside, since wild rows hide each other, until a valley shows."""
    width = extremes.shape[1]
    # With fewer rows left than this, every one of them would have a direction to itself.
    most = min(len(extremes) // 2, (sums.n - width) // 4)
    aside, order = 0, np.arange(len(extremes))
    while most > 0:
        lengths = _lengths(extremes, order[:aside], sums)
        order = np.argsort(-lengths)
        if valley := _valley(np.maximum(lengths[order], width), fewest, most, ordinary_length(sums.n, width)):
            return order[: valley[0]], valley[1]
        if aside == most:
            break
        aside = min(8 * max(aside, 1), most)
    return None


def _lengths(rows: Array, aside: Array, sums: MomentSums) -> Array:
    """Of each row, under the whitening of all the others that are not `aside`."""
    centre, matrix = _whitening_without(rows[aside], sums)
    white = (rows - centre) @ matrix.T
    own = np.vecdot(white, white)
    lengths = own / np.maximum(1 - (1 + own) / (sums.n - len(aside)), LEAST_VARIANCE)  # Sherman-Morrison
    lengths[aside] = own[aside]
    return lengths


def _whitening_without(rows: Array, sums: MomentSums) -> tuple[Array, Array]:
    n = sums.n - len(rows)
    centre = (sums.total - rows.sum(axis=0)) / n
    covariance = (sums.products - rows.T @ rows) / n - np.outer(centre, centre)
    values, vectors = np.linalg.eigh(covariance)
    return centre, (vectors / np.sqrt(np.maximum(values, LEAST_VARIANCE))).T


def _valley(lengths: Array, fewest: int, most: int, ordinary: float) -> tuple[int, bool] | None:
    """How many of the falling `lengths` lie beyond the first valley, and whether it is implausible."""
    counts = np.arange(fewest, most + 1)
    tails = counts + (STRAGGLERS * counts).astype(int)
    depths = lengths[counts - 1] / lengths[tails]
    is_valley = (depths > CLEAR) & (lengths[counts - 1] > ordinary)
    if not is_valley.any():
        return None
    count, tail = counts[is_valley][0], tails[is_valley][0]
    across = lengths[count - 1 : tail + 1]
    count += np.argmax(across[:-1] / across[1:])
    # In a power-law tail, j times the j-th step of the log lengths is exponential, with this mean.
    log_tail = np.log(lengths[tail : tail + SLOPE_ROWS])
    weight = np.mean(log_tail - log_tail[-1])
    return count, count * np.log(across[0] / across[-1]) > IMPLAUSIBLE * weight


def _locate(prepared: Prepared, clear: Array, sums: MomentSums) -> Array:
    """The numbers of all rows that are as far out as the white rows `clear`. One pass."""
    centre, matrix = _whitening_without(clear, sums)
    shortest = np.min(np.sum(((clear - centre) @ matrix.T) ** 2, axis=1))
    axes = prepared.axes
    mean = real_pairs(axes.mean + axes.inverse @ centre.view(axes.mean.dtype))
    projection = Projection(mean, matrix @ axes.projection().matrix)
    return np.concatenate(prepared.recording.reduce(Projected(projection, Beyond(0.9 * shortest))))
