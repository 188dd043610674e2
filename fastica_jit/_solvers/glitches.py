"""Rows so wild that they take a component for themselves, and so cost a true source its own.

Heavy-tailed sources have such rows too, and need them. The difference shows in a fit without
them: a source's extreme lies along that source, and a glitch lies along none.
"""

from collections.abc import Callable

import numpy as np

from .._contrasts import LogCosh, gaussian_spread
from .._linalg import real_form
from .._passes import Beyond, Projected, Recording, Samples, Score
from .._types import Array
from .whitening import Axes

ROUNDS = 16
"""Removing the largest glitches may reveal smaller ones."""
SILENT = 0.95
"""The mean of 1 - tanh^2 is about the share of the time that a component is near 0."""
SUSPECT_SHARE = 0.01
"""Of one direction's variance. So up to a hundred equal glitches are found."""
CROWD = 3
"""Sizes, each twice the last. Dropouts and clipped values have one size, and a source has many."""


def _ordinary_reach(width: int) -> float:
    return 6 * width + 70


def _harmful_reach(n: int, width: int, bounded: bool) -> float:
    """A row harms through the covariance, or much sooner through a polynomial contrast."""
    return max(n / 4 if bounded else 2 * n**0.5, 2 * _ordinary_reach(width))


def _suspect_reach(n: int, width: int, bounded: bool) -> float:
    return max(min(SUSPECT_SHARE * n, _harmful_reach(n, width, bounded) / 2), _ordinary_reach(width))


def may_have_glitches(samples: Samples, bounded: bool) -> bool:
    return samples.reach > _suspect_reach(samples.n, samples.width, bounded)


def find_wild_rows(
    recording: Recording, axes: Axes, whiten: Callable[[Recording], Axes], n: int, bounded: bool
) -> tuple[Array, Array]:
    """The rows that would dominate a direction of the data without them; and the wider set of suspects."""
    wild = suspects = np.empty(0, np.int64)
    full_rank = axes.rank
    for _ in range(ROUNDS):
        limit = _suspect_reach(n, axes.rank, bounded)
        found = recording.without(suspects).reduce(Projected(axes.projection(np.float32), Beyond(limit)))
        if not found.index:
            break
        more = np.union1d(suspects, found.index)
        try:
            axes = whiten(recording.without(more))
        except ValueError:  # nothing else varies: these rows are the signal
            return more[:0], more[:0]
        if (lost := full_rank - axes.rank) > 0:
            # Rows with a dimension each do no harm, and many rows per dimension are a sparse source.
            return (more, more) if lost < len(more) < 4 * lost else (wild, suspects)
        lengths = (np.abs(_centred(recording, more, axes) @ axes.matrix.T) ** 2).sum(axis=1)
        confirmed, suspects = more[lengths > _harmful_reach(n, axes.rank, bounded)], more
        if len(confirmed) <= len(wild):
            break
        wild = confirmed
    return wild, suspects


def unexplained(
    recording: Recording, wild: Array, left_out: Array, axes: Axes, w: Array, gaussian: Array
) -> Array:
    """Those of the wild rows that no single component of the fit without `left_out` accounts for."""
    energy = np.abs(_centred(recording, left_out, axes) @ axes.matrix.T @ w.T) ** 2
    owners, k = energy.argmax(axis=1), len(w)
    n, dg, variance = _precision(recording.without(left_out), axes, w)
    # Rows of many sizes that point one way may have been all that showed a sparse source. Then the fit
    # without them is poor, and they are held to it only as far as it can be trusted.
    octaves = np.log2(energy.sum(axis=1)) // 2
    is_crowd = np.array([len(set(octaves[owners == each])) >= CROWD for each in range(k)])
    doubt = np.where(is_crowd[:, None], np.maximum(variance, 1), 1)
    np.fill_diagonal(doubt, np.inf)
    astray = energy / doubt[owners]
    # Any direction among Gaussian or nearly silent components may be a source that only wild rows reveal.
    vacant = gaussian | (dg > SILENT)
    astray[np.ix_(vacant[owners], vacant)] = 0
    slack = min(0.05, max(0.005, 20 * k / n))  # the share that a good fit's own error leaks
    is_glitch = astray.sum(axis=1) > slack * energy.sum(axis=1) + _ordinary_reach(k)
    return np.intersect1d(wild, left_out[is_glitch])


def _precision(recording: Recording, axes: Axes, w: Array) -> tuple[int, Array, Array]:
    """The number of rows n, each component's E[g'], and n times the variance of each pair's angle."""
    parts = real_form(w) * (2**0.5 if recording.is_complex else 1)
    sums = recording.reduce(Projected(axes.projection(np.float32), Score(parts, LogCosh())))
    dg, yg = np.reshape([sums.dg, np.vecdot(sums.gz, parts)], (2, len(w), -1)).mean(axis=2) / sums.n
    luck = 3 * gaussian_spread(LogCosh()) / sums.n**0.5  # the fit has sought out the largest bends
    noise, bend = 1 - dg - yg**2, np.maximum(np.abs(dg - yg) - luck, 1e-12)
    return sums.n, dg, (noise + noise[:, None] + bend**2) / (bend + bend[:, None]) ** 2


def _centred(recording: Recording, index: Array, axes: Axes) -> Array:
    return np.ascontiguousarray(recording.take(index), np.float64).view(axes.mean.dtype) - axes.mean
