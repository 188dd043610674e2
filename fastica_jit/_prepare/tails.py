"""Candidates of the second kind: wild rows, which stand clear of the data's own tail.

A row's length L is its squared distance from the mean, under the whitening of the bulk of the rows. With the
rows ranked by it, L * rank ** 2 stays level even in a Cauchy tail, and rises in a lighter one. Wild rows make
it fall, whether they lie beyond a valley, are of every size, or die away as a transient does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.block import Block
from .._core.linalg import eigh, one_in_each, real_pairs, squared_lengths
from .._core.recording import NO_ROWS
from .._core.request import Projected, Projection, Request
from .._core.row_requests import Extremes
from .._core.types import Array
from .._runtime.forking import imported
from .prepared import Prepared

CLEAR = 4.0
"""The factor by which it must fall. In the tails of real recordings it falls by less than 3."""
RANK_OFFSET = 2
"""Added to the ranks, or else a single row would have to be 4 * CLEAR times as long as the next."""
WILD_SHARE = 0.1
"""The most rows that can be wild. The others are the bulk."""
BULK_ROWS, BULK_ROWS_PER_COLUMN = 1024, 8
"""A sample of so many rows measures lengths to within about a seventh."""
SQUEEZED, DISPLACED = 0.6, 2.0
"""An interquartile range, and a quartile. White Laplace data has 1 and 0.5."""
LEAST_VARIANCE = 1e-5
"""What is left of a direction, as far as samples in float32 can tell."""
BINS_PER_OCTAVE = 8
EDGES = 2 ** (np.arange(64 * BINS_PER_OCTAVE, -1, -1) / BINS_PER_OCTAVE)
"""The lower ends of the bins in which lengths are counted, longest first."""
BURST_ROWS, LOUD = 15, 8.0
"""A burst goes on while most of so many neighbouring rows have L > 2 * columns + LOUD."""


def find_wild_rows(prepared: Prepared) -> Array:
    """Their numbers, with those of the bursts around them. Setting them aside may reveal more."""
    samples, axes, opening = prepared.samples, prepared.axes, prepared.opening.real.T
    n, width = samples.n, samples.width
    if opening.size and not may_have_any(opening, samples.reach, n, width):
        return NO_ROWS
    some = samples.scatter(_stride(n, width)) or samples
    centre, matrix = _bulk_whitening(some.reduce(Extremes(min(some.n, 2 * _bulk_rows(width)))).rows)
    limit = _limit(samples.reduce(_LengthCounts(centre, matrix)), n, width)
    if limit is None:
        return NO_ROWS
    mean = real_pairs(axes.mean + axes.inverse @ centre.astype(float).view(axes.mean.dtype))
    projection = Projection(mean, matrix @ axes.projection().matrix)
    return np.concatenate(prepared.recording.reduce(Projected(projection, _Beyond(limit))))


def may_have_any(opening: Array, reach: Any, n: Any, width: int) -> Array:
    """A few wild rows stay long when they are whitened too. Many of them squeeze the others.

    `opening` has a row for each white column. With more axes in front, it is a stack of problems.
    """
    ordered = np.sort(opening)
    quarter = ordered.shape[-1] // 4
    lower, upper = ordered[..., quarter], ordered[..., -1 - quarter]
    is_odd = (upper - lower < SQUEEZED) | (np.maximum(upper, -lower) > DISPLACED)
    return (reach > ordinary_length(n, width)) | is_odd.any(axis=-1)


def have_wild_rows(white: Array) -> Array:
    """For each of a stack of short problems, of shape (columns, rows)."""
    _, width, n = white.shape
    centre, matrix = _bulk_whitening(white.mT[:, one_in_each(_stride(n, width), n)])
    robust = matrix @ (white - centre[..., None])
    return _falls(_histograms(np.square(robust, out=robust).sum(axis=1)), n, width).max(axis=1) > CLEAR


def ordinary_length(n: Any, width: int) -> Any:
    """Twice the length of the longest of n rows of Laplace sources."""
    return 2 * width + np.log(n * width) ** 2


def _bulk_rows(width: int) -> int:
    return max(BULK_ROWS, BULK_ROWS_PER_COLUMN * width)


def _stride(n: int, width: int) -> int:
    return max(1, n // _bulk_rows(width))


def _n_wild(n: int, width: int) -> int:
    """The most there can be. With fewer rows left, each of those would have a direction to itself."""
    return max(0, min(int(WILD_SHARE * n) + 1, (n - width) // 4))


def _bulk_whitening(rows: Array) -> tuple[Array, Array]:
    """The mean and a whitening matrix of all but the longest rows, which may be a stack of problems.

    Wild rows hide each other. So it starts from medians, and trims the rows twice.
    """
    n, width = rows.shape[-2:]
    n_bulk = n - _n_wild(n, width)
    lower, centre, upper = np.moveaxis(np.sort(rows.mT)[..., [n // 4, n // 2, -1 - n // 4]], -1, 0)
    white = (rows - centre[..., None, :]) / (upper - lower + LEAST_VARIANCE**0.5)[..., None, :]
    centre, matrix = _whitening_of_the_shortest(rows, white, n_bulk)
    return _whitening_of_the_shortest(rows, (rows - centre[..., None, :]) @ matrix.mT, n_bulk)


def _whitening_of_the_shortest(rows: Array, white: Array, count: int) -> tuple[Array, Array]:
    shortest = np.argpartition(squared_lengths(white), count - 1)[..., :count]
    bulk = np.take_along_axis(rows, shortest[..., None], axis=-2)
    centre = bulk.mean(axis=-2)
    bulk -= centre[..., None, :]
    values, vectors = eigh(bulk.mT @ bulk / count)
    return centre, vectors.mT / np.sqrt(np.maximum(values, LEAST_VARIANCE))[..., None]


def _histograms(lengths: Array) -> Array:
    """Of each row of `lengths`."""
    steps = (BINS_PER_OCTAVE * np.log2(np.clip(lengths, EDGES[-1], EDGES[0]))).astype(int)
    last_bins = len(EDGES) * np.arange(1, len(lengths) + 1) - 1
    counts = np.bincount((last_bins[:, None] - steps).ravel(), minlength=len(EDGES) * len(lengths))
    return counts.reshape(len(lengths), -1)


def _falls(counts: Array, n: int, width: int) -> Array:
    """For each bin that holds rows, by what factor L * rank ** 2 was higher for rows that may be wild."""
    ranks = np.cumsum(counts, axis=-1)
    weighted = np.maximum(EDGES, width) * (ranks + RANK_OFFSET) ** 2.0
    may_be_wild = (counts > 0) & (ordinary_length(n, width) < EDGES) & (ranks <= _n_wild(n, width))
    return np.maximum.accumulate(weighted * may_be_wild, axis=-1) / weighted * (counts > 0)


def _limit(counts: Array, n: int, width: int) -> float | None:
    """The length in the first valley of the fall; or, if that is gradual, one well above its foot."""
    lengths, falls = EDGES[counts > 0], _falls(counts, n, width)[counts > 0]
    if falls.max() <= CLEAR:
        return None
    foot, ordinary = falls.argmax(), ordinary_length(n, width)
    (valleys,) = np.nonzero(lengths[:foot] > np.maximum(CLEAR * lengths[1 : foot + 1], ordinary))
    tail = lengths[valleys[0] + 1 if len(valleys) else foot]
    return max(CLEAR**0.5 * tail, ordinary)


@dataclass(frozen=True)
class _LengthCounts(Request[Array]):
    """The histogram of the lengths of matrix @ (row - centre)."""

    centre: Array
    matrix: Array

    def evaluate(self, block: Block) -> Array:
        white = block.put(self.matrix) @ (block.rows - block.put(self.centre)).T
        return _histograms(block.to_host(block.xp.sum(white * white, axis=0))[None])[0]


@dataclass(frozen=True)
class _Beyond(Request[list[Array]]):
    """The numbers of the rows whose length exceeds `limit`, and of the bursts around them, block by block."""

    limit: float

    def evaluate(self, block: Block) -> list[Array]:
        ndimage = imported("scipy.ndimage")
        lengths = block.to_host(block.xp.sum(block.rows * block.rows, axis=1))
        is_wild = lengths > self.limit
        is_loud = lengths > 2 * block.rows.shape[1] + LOUD
        in_burst = ndimage.uniform_filter1d(is_loud.astype(float), BURST_ROWS) > 0.5
        onsets = ndimage.binary_opening(is_wild, [True, True]) & in_burst  # a lone row is no burst
        return [block.index[is_wild | ndimage.binary_propagation(onsets, mask=in_burst)]]
