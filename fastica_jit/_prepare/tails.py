"""Candidates of the second kind: wild rows, which stand clear of the data's own tail.

A row's length L is its squared distance from the mean, under the whitening of the bulk of the rows. With the
rows ranked by it, L * rank ** 2 stays level even in a Cauchy tail, and rises in a lighter one. Wild rows make
it fall, whether they lie beyond a valley, are of every size, or die away as a transient does.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import allocating_kernel, control
from .._core.block import Block
from .._core.contrast import TINY
from .._core.linalg import eigh, identity, real_pairs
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
ONE_WILD_IN = 10
"""The most rows that can be wild. The others are the bulk."""
BULK_ROWS, BULK_ROWS_PER_COLUMN = 1024, 8
"""A sample of so many rows measures lengths to within about a seventh."""
SQUEEZED, DISPLACED = 0.45, 2.0
"""The median distance between two white values, and a quartile. Laplace data has 0.8 and 0.5."""
LEAST_VARIANCE = 1e-5
"""What is left of a direction, as far as samples in float32 can tell."""
BINS_PER_OCTAVE = 8
N_BINS = 64 * BINS_PER_OCTAVE + 1
"""In which lengths are counted, longest first."""
QUARTILE_BOUND, LOG_LENGTH_BOUND, BISECTIONS = 4.0, 64.0, 16
"""A quartile of white data lies within sqrt(3) of 0."""
BURST_ROWS, LOUD = 15, 8.0
"""A burst goes on while most of so many neighbouring rows have L > 2 * columns + LOUD."""


def find_wild_rows(prepared: Prepared) -> Array:
    """Their numbers, with those of the bursts around them. Setting them aside may reveal more."""
    samples, axes, opening = prepared.samples, prepared.axes, prepared.opening.real
    n, width = samples.n, samples.width
    if opening.size and not may_have_any(opening, samples.largest_square, n, width):
        return NO_ROWS
    some = samples.scatter(bulk_stride(n, width)) or samples
    centre, matrix = bulk_whitening(some.reduce(Extremes(min(some.n, 2 * _bulk_rows(width)))).rows.T)
    has_any, limit = wild_limit(samples.reduce(_LengthCounts(centre, matrix)).astype(int), n, width)
    if not has_any:
        return NO_ROWS
    mean = real_pairs(axes.mean + axes.inverse @ centre.view(axes.mean.dtype))
    projection = Projection(mean, matrix @ axes.projection().matrix)
    return np.concatenate(prepared.recording.reduce(Projected(projection, _Beyond(limit))))


@formula
def may_have_any(opening: Array, largest_square: float, n: int, width: int) -> bool:
    """A few wild rows stay long when they are whitened too. Many of them squeeze or displace the others."""
    half = opening.shape[1] // 2
    is_squeezed = 2 * (np.abs(opening[:, :half] - opening[:, half : 2 * half]) < SQUEEZED).sum(axis=1) >= half
    is_displaced = (
        2 * np.maximum((opening > DISPLACED).sum(axis=1), (opening < -DISPLACED).sum(axis=1)) > half
    )
    return (largest_square > ordinary_length(n, width)) | (is_squeezed | is_displaced).any()


def ordinary_length(n: Any, width: int) -> Any:
    """Twice the length of the longest of n rows of Laplace sources."""
    return 2 * width + np.log(1.0 * n * width) ** 2


@control
def _bulk_rows(width: int) -> int:
    return max(BULK_ROWS, BULK_ROWS_PER_COLUMN * width)


@control
def bulk_stride(n: int, width: int) -> int:
    return max(1, n // _bulk_rows(width))


def _n_wild(n: int, width: int) -> int:
    """The most there can be. With fewer rows left, each of those would have a direction to itself."""
    return np.maximum(0, np.minimum(n // ONE_WILD_IN + 1, (n - width) // 4))


@control
def bulk_whitening(columns: Array) -> tuple[Array, Array]:
    """The mean and a whitening matrix of all but the longest of these white samples.

    Wild rows hide each other. So it starts from medians, and trims the rows twice.
    """
    centre, matrix = _by_quartiles(
        columns, _order_statistics(columns, _quartile_ranks(columns), QUARTILE_BOUND)
    )
    for _ in range(2):
        log_lengths, n_bulk = _log_lengths(columns, centre, matrix)
        limit = _order_statistics(log_lengths, n_bulk, LOG_LENGTH_BOUND)
        centre, covariance = _moments_within(columns, log_lengths, limit)
        values, vectors = eigh(covariance)
        matrix = _whitening(values, vectors)
    return centre, matrix


@allocating_kernel
def _order_statistics(series: Array, ranks: Array, bound: float) -> Array:
    """Of each row at each rank, from above and by bisection between -bound and bound."""
    upper, width = _all_at(series, ranks, bound), 2 * bound
    for _ in range(BISECTIONS):
        width /= 2
        upper = _lowered(upper, width, series, ranks)
    return upper


@formula
def _all_at(series: Array, ranks: Array, value: float) -> Array:
    return np.full((series.shape[0], ranks.size), value, np.float32, like=series)


@formula
def _lowered(upper: Array, width: float, series: Array, ranks: Array) -> Array:
    lower = (upper - width).copy()
    return np.where(
        (series[:, None] <= lower[:, :, None]).astype(np.float32).sum(axis=2) >= ranks, lower, upper
    )


@formula
def _quartile_ranks(columns: Array) -> Array:
    return (np.arange(3, like=columns) + 1) * columns.shape[1] // 4 + 1


@formula
def _by_quartiles(columns: Array, quartiles: Array) -> tuple[Array, Array]:
    spread = quartiles[:, 2] - quartiles[:, 0] + LEAST_VARIANCE**0.5
    return quartiles[:, 1].astype(np.float64), identity(columns) / spread[:, None]


def _lengths(columns: Array, centre: Array, matrix: Array) -> Array:
    white = matrix.astype(columns.dtype) @ (columns - centre.astype(columns.dtype)[:, None])
    return (white * white).sum(axis=0)


@formula
def _log_lengths(columns: Array, centre: Array, matrix: Array) -> tuple[Array, Array]:
    """As one row; and how many are the bulk."""
    width, n = columns.shape
    log_lengths = np.log(_lengths(columns, centre, matrix) + TINY).astype(np.float32)
    return log_lengths[None], np.full(1, n - _n_wild(n, width), like=columns)


@formula
def _moments_within(columns: Array, log_lengths: Array, limit: Array) -> tuple[Array, Array]:
    is_bulk = (log_lengths[0] <= limit[0, 0]).astype(columns.dtype).copy()
    count = is_bulk.sum()
    centre = np.vecdot(columns, is_bulk) / count
    bulk = ((columns - centre[:, None]) * is_bulk).copy()
    return centre.astype(np.float64), (bulk @ bulk.T / count).astype(np.float64)


@formula
def _whitening(values: Array, vectors: Array) -> Array:
    return vectors.T / np.sqrt(np.maximum(values, LEAST_VARIANCE))[:, None]


@formula
def length_counts(columns: Array, centre: Array, matrix: Array) -> Array:
    """The histogram of the lengths of matrix @ (sample - centre)."""
    return np.bincount(_bins(np, _lengths(columns, centre, matrix)).astype(int), minlength=N_BINS)


def _bins(xp: Any, lengths: Any) -> Any:
    octaves = xp.log(xp.clip(lengths, 1.0, 2.0**64)) / math.log(2)
    return xp.clip(N_BINS - 1 - xp.floor(BINS_PER_OCTAVE * octaves), 0.0, N_BINS - 1.0)


@formula
def wild_limit(counts: Array, n: int, width: int) -> tuple[bool, float]:
    """Whether there is a fall; and the length in its first valley or, with none, well above its foot."""
    bins = np.flatnonzero(counts > 0)
    places, ranks, ordinary = (
        np.arange(bins.size, like=counts),
        counts[bins].cumsum(),
        ordinary_length(n, width),
    )
    lengths = np.exp((N_BINS - 1 - bins) * (math.log(2) / BINS_PER_OCTAVE)).copy()
    level = (np.maximum(lengths, width) * (ranks + RANK_OFFSET) ** 2).copy()
    of_wild = np.where((lengths > ordinary) & (ranks <= _n_wild(n, width)), level, 0).copy()
    falls = np.where(places <= places[:, None], of_wild, 0).max(axis=1) / level
    foot, longer = falls.argmax(), lengths[np.maximum(places - 1, 0)]
    is_past_valley = longer > np.maximum(CLEAR * lengths, ordinary)
    tail = lengths[np.where(is_past_valley, np.minimum(places, foot), foot).min()]
    return falls.max() > CLEAR, np.maximum(CLEAR**0.5 * tail, ordinary)


@dataclass(frozen=True)
class _LengthCounts(Request[Array]):
    """The histogram of the lengths of matrix @ (row - centre)."""

    centre: Array
    matrix: Array

    def evaluate(self, block: Block) -> Array:
        xp = block.xp
        if xp is np:
            return length_counts(block.rows.T, self.centre, self.matrix)
        white = block.put(self.matrix) @ (block.rows - block.put(self.centre)).T
        return block.count(xp.astype(_bins(xp, xp.sum(white * white, axis=0)), xp.int64), N_BINS)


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
