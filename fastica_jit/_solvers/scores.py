"""Score functions -p'/p fitted to histograms, by score matching (Hyvarinen, 2005).

A score is a straight line plus soft steps tanh((y - centre) / width). Minimising E[g^2 - 2 g'] is then
linear least squares, and its leave-one-out risk, which weighs the widths, has a closed form.
"""

import functools
from typing import NamedTuple

import numpy as np

from .._core.component_requests import Histogram
from .._core.grid import Table, cell_edges, cell_middles
from .._core.samples import Samples
from .._core.types import Array

CELLS = 512
WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125, 0.0625)
RIDGE, LINE_RIDGE = 0.3, 1e-6
"""In samples' worth. The steps are held back, and the straight line is all but free."""
NUMBERS_PER_SCORE = 32 * CELLS
"""What fitting one score works on."""
TEMPERATURE = 15.0
"""Widths are averaged with weights that fall by e for so many samples' worth of extra risk."""
SPAN = 3.0
"""The steps' centres reach so many standard deviations from the mean."""
TAIL_POWER = 1.5
"""Each fitted density falls at least as fast as this power of 1 / |y|. Above 1, it has a finite integral."""
MOST_MISFIT = 0.1
"""In nats. Where score matching works, its density is about as good as the kernel estimate, or better."""
BANDWIDTH = 0.15
FLOOR = 1e-3
"""The weight of the heavy tail under the kernel estimate, which keeps its score finite."""

_EDGES = cell_edges(CELLS)
_MIDDLES = cell_middles(CELLS)
_WIDTHS = np.gradient(_MIDDLES)


class FittedScores(NamedTuple):
    table: Table
    information: Array
    """Fisher information beyond a Gaussian's, cross-validated. The error of an estimate falls with it."""


class _Basis(NamedTuple):
    at_edges: Array
    values: Array
    slopes: Array


@functools.cache
def _basis(width: float) -> _Basis:
    centres = width * np.arange(-np.ceil(SPAN / width), np.ceil(SPAN / width) + 1)

    def functions(y: Array) -> Array:
        return np.column_stack([np.ones_like(y), y, np.tanh(y / 2), np.tanh((y[:, None] - centres) / width)])

    slopes = (functions(_MIDDLES + 1e-5) - functions(_MIDDLES - 1e-5)) / 2e-5
    return _Basis(functions(_EDGES), functions(_MIDDLES), slopes)


def fit_scores(samples: Samples, w: Array, widths: tuple[float, ...] = WIDTHS) -> FittedScores:
    """One pass, for components w of unit length."""
    counts = samples.reduce(Histogram(w, CELLS))
    batches = samples.runtime.batches(counts / samples.n, NUMBERS_PER_SCORE)
    pieces, information = zip(*(_fit_to_histograms(share, samples.n, widths) for share in batches))
    return FittedScores(Table(np.concatenate(pieces)), np.concatenate(information))


def _fit_to_histograms(share: Array, n: int, widths: tuple[float, ...]) -> tuple[Array, Array]:
    """The pieces of each score's table, and its information."""
    candidates, risks = zip(*(_match_scores(share, n, _basis(width)) for width in widths))
    best = np.min(risks, axis=0)
    votes = np.exp(n * (best - risks) / (TEMPERATURE * np.maximum(-best, 1)))
    g = np.einsum("ck,cke->ke", votes / votes.sum(axis=0), candidates)
    return _as_densities(_with_falling_tails(g), share).pieces, np.maximum(-best - 1, 0)


def _match_scores(share: Array, n: int, basis: _Basis) -> tuple[Array, Array]:
    """The best scores in one basis, at the edges of the cells, and their leave-one-out risks."""
    is_occupied = share.any(axis=0)
    share, values, slopes = share[:, is_occupied], basis.values[is_occupied], basis.slopes[is_occupied]
    ridge = np.diag(np.r_[LINE_RIDGE, LINE_RIDGE, np.full(values.shape[1] - 2, RIDGE)]) / n
    inverse = np.linalg.inv((values.T * share[:, None, :]) @ values + ridge)
    weights = (inverse @ (share @ slopes)[..., None])[..., 0]
    g, dg = weights @ values.T, weights @ slopes.T
    influence = slopes - g[..., None] * values
    optimism = 2 / n * np.vecdot(share, np.vecdot(influence @ inverse, influence))
    return weights @ basis.at_edges.T, np.vecdot(share, g * g - 2 * dg) + optimism


def _as_densities(g: Array, share: Array) -> Table:
    """The table of the scores g; but of a kernel estimate where exp(-G) is far from the histogram.

    Score matching knows nothing of empty stretches, such as those between the states of an on-off source, and
    may put a deeper valley there than any that holds data. Under a density that fits, a lower loss means
    more independent components.
    """
    bumps, slopes = _bumps()
    smoothed = -(share @ slopes[:-1] + slopes[-1]) / (share @ bumps[:-1] + bumps[-1])
    misfit = _cross_entropy(Table.through(g), share) - _cross_entropy(Table.through(smoothed), share)
    return Table.through(np.where(misfit[:, None] < MOST_MISFIT, g, smoothed))


@functools.cache
def _bumps() -> tuple[Array, Array]:
    """Each cell's Gaussian kernel at the edges, then a faint Cauchy floor; and their slopes."""
    bandwidths = np.maximum(BANDWIDTH, 2 * _WIDTHS)[:, None]
    distance = (_EDGES - _MIDDLES[:, None]) / bandwidths
    kernels = np.exp(-np.minimum(distance**2 / 2, 100)) / (bandwidths * (2 * np.pi) ** 0.5)
    floor = FLOOR / (np.pi * (1 + _EDGES**2))
    slopes = np.vstack([-kernels * distance / bandwidths, -floor * 2 * _EDGES / (1 + _EDGES**2)])
    return np.vstack([kernels, floor]), slopes


def _cross_entropy(table: Table, share: Array) -> Array:
    """Of each histogram, under the density that is proportional to exp(-G)."""
    level, offset, slope, _ = table.pieces.transpose(2, 0, 1)
    energy = level + (offset + slope * _MIDDLES / 2) * _MIDDLES
    energy -= energy.min(axis=1, keepdims=True)
    return np.vecdot(share, energy) + np.log(np.exp(-energy) @ _WIDTHS)


def _with_falling_tails(g: Array) -> Array:
    """The scores of proper densities, under which the likelihood has a maximum.

    A heavy tail's score decays, and the line that is fitted to it ends with the wrong sign.
    """
    y = _EDGES
    is_mode = (g[:, :-1] < 0) & (g[:, 1:] >= 0)
    lowest = np.where(is_mode, y[:-1], 0).min(axis=1, keepdims=True)
    highest = np.where(is_mode, y[1:], 0).max(axis=1, keepdims=True)
    above, below = y - highest, y - lowest
    least, most = (TAIL_POWER * distance / (distance**2 + SPAN**2) for distance in (above, below))
    return np.where(above > 0, np.maximum(g, least), np.where(below < 0, np.minimum(g, most), g))
