"""Rows that stand clear of the data's own tail.

A row's length is its squared distance from the mean, under the whitening of the other rows. A tail thins out
gradually, however heavy it is. Rows stand clear if there is a valley between them and the tail.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from .._core.linalg import eigh, real_pairs, squared_lengths
from .._core.moment_requests import Moments, MomentSums
from .._core.recording import NO_ROWS
from .._core.request import Projected, Projection
from .._core.row_requests import Beyond, Extremes
from .._core.samples import Samples
from .._core.types import Array
from .prepared import Prepared

CLEAR = 4.0
"""The ratio of lengths across a valley. In the tails of real recordings it is mostly under 3."""
STRAGGLERS = 0.25
"""Rows that may lie in a valley, for each row beyond it. Even a Cauchy tail has 1."""
TAIL_SHARE = 0.1
"""The share of the rows that is examined. Half as many can be found to stand clear."""
FEWEST_EXAMINED, MOST_EXAMINED = 64, 2**14
BYTES_PER_EXAMINED = 128
"""For each number of those rows: its copies get a quarter of the budget."""
GLANCE_ROWS = 512
"""These tell roughly where the tail begins, so that the other rows need not be copied."""
GROWTH = 16
"""The factor by which the rows set aside grow from one round to the next."""
THINNING = 16
"""Where more rows may stand clear than are examined, they show in a subsample of one in so many."""
SQUEEZED = 0.6
"""An interquartile range. White Laplace data has 1; less means that other rows hold most of the variance."""
MARGIN = 0.9
"""A fence stands a little before its rows, whose lengths are found again in another precision."""
LEAST_VARIANCE = 1e-5
"""What is left of a direction, as far as sums in float32 can tell."""


def find_clear_rows(prepared: Prepared) -> Array:
    """The numbers of the rows beyond the outermost valley, if there is one."""
    if _may_have_any(prepared):
        for samples, fewest in _views(prepared.samples):
            if fence := _peel(_extremes(samples), samples.reduce(Moments()), fewest):
                return fence.rows_beyond(prepared)
    return NO_ROWS


def ordinary_length(n: int, width: int) -> float:
    """Twice the length of the longest of n rows of Laplace sources."""
    return 2 * width + np.log(n * width) ** 2


def among_the_others(lengths: Array, n: int) -> Array:
    """The lengths of some of n white rows, with each one's own part in the whitening taken out."""
    return lengths / np.maximum(1 - (1 + lengths) / n, LEAST_VARIANCE)


class _Fence(NamedTuple):
    """White rows z lie beyond it if the length of matrix @ (z - centre) exceeds the limit."""

    centre: Array
    matrix: Array
    limit: float

    @classmethod
    def before(cls, rows: Array, sums: MomentSums) -> Self | None:
        """None if others like them are still hidden, so that they look ordinary among those."""
        centre, matrix = _whitening_without(rows, sums)
        lengths = squared_lengths((rows - centre) @ matrix)
        limit = max(MARGIN * lengths.min(), ordinary_length(sums.n, len(centre)))
        return cls(centre, matrix, limit) if MARGIN * lengths.max() >= limit else None

    def rows_beyond(self, prepared: Prepared) -> Array:
        """Their numbers, by a pass over the recording itself: samples in float32 blur the fence."""
        axes = prepared.axes
        mean = real_pairs(axes.mean + axes.inverse @ self.centre.view(axes.mean.dtype))
        projection = Projection(mean, self.matrix @ axes.projection().matrix)
        return np.concatenate(prepared.recording.reduce(Projected(projection, Beyond(self.limit))))


def _may_have_any(prepared: Prepared) -> bool:
    """A few wild rows stay long when they are whitened too. Many of them squeeze the others."""
    samples = prepared.samples
    opening = np.sort(prepared.opening.real, axis=0)
    if samples.reach > ordinary_length(samples.n, samples.width) or not len(opening):
        return True
    quarter = len(opening) // 4
    return (opening[-1 - quarter] - opening[quarter]).min() < SQUEEZED


def _views(samples: Samples) -> Iterator[tuple[Samples, int]]:
    """All rows, then ever fewer; each with the fewest rows that prove a valley in the whole."""
    yield samples, 1
    stride = 1
    while TAIL_SHARE * samples.n > _most_examined(samples) * stride:
        stride *= THINNING
        if (thinned := samples.thin(stride)) and thinned.n:
            yield thinned, THINNING


def _most_examined(samples: Samples) -> int:
    """Only a tight budget lowers it."""
    affordable = samples.runtime.budget.planned_room // (BYTES_PER_EXAMINED * samples.width)
    return max(FEWEST_EXAMINED, min(MOST_EXAMINED, affordable))


def _extremes(samples: Samples) -> Array:
    count = min(max(int(TAIL_SHARE * samples.n), FEWEST_EXAMINED), _most_examined(samples))
    glance = samples.scatter(samples.n // GLANCE_ROWS) if samples.n > 8 * GLANCE_ROWS else None
    least = glance.reduce(Extremes(int(1.5 * TAIL_SHARE * glance.n) + 1)).peaks.min() if glance else 0.0
    return samples.reduce(Extremes(count, least)).rows


def _peel(rows: Array, sums: MomentSums, fewest: int) -> _Fence | None:
    """A fence around all but those of the `rows` that stand clear, if any do.

    Wild rows hide each other, so ever more are set aside.
    """
    width = rows.shape[1]
    ordinary = ordinary_length(sums.n, width)
    # With fewer rows left than this, every one of them would have a direction to itself.
    most = min(len(rows) // 2, (sums.n - width) // 4)
    aside = NO_ROWS
    while most >= fewest:
        centre, matrix = _whitening_without(rows[aside], sums)
        energy = np.square((rows - centre.astype(rows.dtype)) @ matrix.astype(rows.dtype))
        lengths = among_the_others(energy.sum(axis=1), sums.n - len(aside))
        lengths[aside] = energy[aside].sum(axis=1)  # these had no part in it
        order = np.argsort(-lengths)
        count = _beyond_valley(np.maximum(lengths[order], width), fewest, most, ordinary)
        if count and (fence := _Fence.before(rows[order[:count]], sums)):
            return fence
        if len(aside) == most:
            break
        # Many rows along one axis are each no longer than ordinary ones, but they still have higher peaks.
        aside = np.argsort(-energy.max(axis=1))[: min(GROWTH * max(len(aside), 1), most)]
    return None


def _whitening_without(rows: Array, sums: MomentSums) -> tuple[Array, Array]:
    """The mean, and the symmetric whitening matrix."""
    rows = rows.astype(np.float64)
    n = sums.n - len(rows)
    centre = (sums.total - rows.sum(axis=0)) / n
    covariance = (sums.products - rows.T @ rows) / n - np.outer(centre, centre)
    values, vectors = eigh(covariance)
    return centre, (vectors / np.sqrt(np.maximum(values, LEAST_VARIANCE))) @ vectors.T


def _beyond_valley(lengths: Array, fewest: int, most: int, ordinary: float) -> int:
    """How many of the falling `lengths` lie beyond the first valley, stragglers included."""
    lasts = np.arange(fewest, most + 1) - 1
    tails = lasts + 1 + (STRAGGLERS * (lasts + 1)).astype(int)
    is_valley = lengths[lasts] > np.maximum(CLEAR * lengths[tails], ordinary)
    if not is_valley.any():
        return 0
    start = is_valley.argmax()
    stop = start + np.append(is_valley[start:], False).argmin()
    tail = tails[start + np.argmax((lengths[lasts] / lengths[tails])[start:stop])]
    return int(np.count_nonzero(lengths > max(CLEAR**0.5 * lengths[tail], ordinary)))
