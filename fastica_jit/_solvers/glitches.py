"""Rows so wild that they take a component for themselves, and so cost a true source its own.

Heavy-tailed sources have such rows too, and need them. The difference shows in a fit without
them: a source's extreme lies along that source, and a glitch lies along none.
"""

from collections.abc import Callable

import numpy as np

from .._contrasts import LogCosh
from .._linalg import real_form
from .._passes import Beyond, Projected, Recording, Samples, Score
from .._types import Array
from .whitening import Axes

ROUNDS = 8
"""Removing the largest glitches may reveal smaller ones."""
SILENT = 0.95
"""The mean of 1 - tanh^2 is about the share of the time that a component is near 0."""
SUSPECT_SHARE = 0.01
"""Of one direction's variance. So up to a hundred equal glitches are found."""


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
    x = _centred(recording, wild, axes)
    z = x @ axes.matrix.T
    energy = np.abs(z @ w.T) ** 2
    # Any direction among Gaussian or nearly silent components may be a source that only wild rows reveal.
    sums = recording.without(left_out).reduce(
        Projected(axes.projection(np.float32), Score(real_form(w), LogCosh()))
    )
    vacant = gaussian | (sums.dg.reshape(len(w), -1).min(axis=1) > SILENT * sums.n)
    explained = np.maximum(energy.max(axis=1), energy[:, vacant].sum(axis=1))
    total = energy.sum(axis=1)
    slack = min(
        0.05, max(0.005, 20 * len(w) / sums.n)
    )  # the fit's own error leaks this share into the others
    return wild[total - explained > slack * total + _ordinary_reach(len(w))]


def _centred(recording: Recording, index: Array, axes: Axes) -> Array:
    return np.ascontiguousarray(recording.take(index), np.float64).view(axes.mean.dtype) - axes.mean
