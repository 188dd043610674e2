"""Rows that stand clear of the data's own tail.

A row's length is its squared distance from the mean, under the whitening of the other rows. A tail thins out
gradually, however heavy it is. Rows stand clear if there is a valley between them and the tail.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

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
    whole, opening = prepared.samples, prepared.opening.real.T
    if not opening.size or may_have_any(opening, whole.reach, whole.n, whole.width):
        for samples, fewest in _views(whole):
            if fence := _peel(_extremes(samples), samples.reduce(Moments()), fewest):
                return fence.rows_beyond(prepared)
    return NO_ROWS


def may_have_any(opening: Array, reach: Any, n: Any, width: int) -> Array:
    """A few wild rows stay long when they are whitened too. Many of them squeeze the others.

    `opening` has a row for each white column. With more axes in front, it is a stack of problems.
    """
    ordered = np.sort(opening)
    quarter = ordered.shape[-1] // 4
    ranges = ordered[..., -1 - quarter] - ordered[..., quarter]
    return (reach > ordinary_length(n, width)) | (ranges.min(axis=-1) < SQUEEZED)


def have_a_valley(white: Array) -> Array:
    """For each of a stack of short problems, of shape (columns, rows). Without one, no row stands clear."""
    _, width, n = white.shape
    count = min(n, _n_examined(n))
    highest = np.argpartition(-np.abs(white).max(axis=1), count - 1)[:, :count]
    rows = white.mT[np.arange(len(white))[:, None], highest]
    most = _most_aside(rows, n)
    found = np.zeros(len(white), bool)
    for lengths in _peeled_lengths(rows, MomentSums(n, np.zeros(width), n * np.eye(width)), most):
        falling = np.maximum(np.sort(lengths)[:, ::-1], width)
        found |= _valleys(falling, np.arange(most), ordinary_length(n, width)).any(axis=1)
    return found


def ordinary_length(n: Any, width: int) -> Any:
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


def _n_examined(n: int) -> int:
    return max(int(TAIL_SHARE * n), FEWEST_EXAMINED)


def _extremes(samples: Samples) -> Array:
    count = min(_n_examined(samples.n), _most_examined(samples))
    glance = samples.scatter(samples.n // GLANCE_ROWS) if samples.n > 8 * GLANCE_ROWS else None
    least = glance.reduce(Extremes(int(1.5 * TAIL_SHARE * glance.n) + 1)).peaks.min() if glance else 0.0
    return samples.reduce(Extremes(count, least)).rows


def _peel(rows: Array, sums: MomentSums, fewest: int) -> _Fence | None:
    """A fence around all but those of the `rows` that stand clear, if any do."""
    width = rows.shape[1]
    most = _most_aside(rows, sums.n)
    if most < fewest:
        return None
    for lengths in _peeled_lengths(rows, sums, most):
        order = np.argsort(-lengths)
        falling = np.maximum(lengths[order], width)
        count = _beyond_valley(falling, np.arange(fewest - 1, most), ordinary_length(sums.n, width))
        if count and (fence := _Fence.before(rows[order[:count]], sums)):
            return fence
    return None


def _most_aside(rows: Array, n: int) -> int:
    """With fewer of the n rows left, every one of them would have a direction to itself."""
    count, width = rows.shape[-2:]
    return min(count // 2, (n - width) // 4)


def _peeled_lengths(rows: Array, sums: MomentSums, most: int) -> Iterator[Array]:
    """Wild rows hide each other, so ever more are set aside. The `rows` may be a stack of problems."""
    problems = np.indices((*rows.shape[:-2], 1), sparse=True)[:-1]
    aside = (*problems, NO_ROWS)
    count = 0
    while True:
        centre, matrix = _whitening_without(rows[aside], sums)
        energy = np.square(matrix.astype(rows.dtype) @ (rows - centre[..., None, :].astype(rows.dtype)).mT)
        plain = energy.sum(axis=-2)
        lengths = among_the_others(plain, sums.n - count)
        lengths[aside] = plain[aside]  # these had no part in it
        yield lengths
        if count == most:
            return
        # Many rows along one axis are each no longer than ordinary ones, but they still have higher peaks.
        count = min(GROWTH * max(count, 1), most)
        aside = (*problems, np.argsort(-energy.max(axis=-2))[..., :count])


def _whitening_without(rows: Array, sums: MomentSums) -> tuple[Array, Array]:
    """The mean, and the symmetric whitening matrix."""
    rows = rows.astype(np.float64)
    n = sums.n - rows.shape[-2]
    centre = (sums.total - rows.sum(axis=-2)) / n
    covariance = (sums.products - rows.mT @ rows) / n - centre[..., None] * centre[..., None, :]
    values, vectors = eigh(covariance)
    return centre, (vectors / np.sqrt(np.maximum(values[..., None, :], LEAST_VARIANCE))) @ vectors.mT


def _tails_after(lasts: Array) -> Array:
    """Where the tail would begin, past the stragglers, if each of these rows were the last to stand clear."""
    return lasts + 1 + (STRAGGLERS * (lasts + 1)).astype(int)


def _valleys(lengths: Array, lasts: Array, ordinary: float) -> Array:
    """Which of the `lasts` among the falling `lengths` are followed by one."""
    return lengths[..., lasts] > np.maximum(CLEAR * lengths[..., _tails_after(lasts)], ordinary)


def _beyond_valley(lengths: Array, lasts: Array, ordinary: float) -> int:
    """How many of the falling `lengths` lie beyond the first valley, stragglers included."""
    is_valley = _valleys(lengths, lasts, ordinary)
    if not is_valley.any():
        return 0
    tails = _tails_after(lasts)
    start = is_valley.argmax()
    stop = start + np.append(is_valley[start:], False).argmin()
    tail = tails[start + np.argmax((lengths[lasts] / lengths[tails])[start:stop])]
    return int(np.count_nonzero(lengths > max(CLEAR**0.5 * lengths[tail], ordinary)))
