"""Score functions -p'/p fitted to histograms, by score matching (Hyvarinen, 2005).

A score is a straight line plus soft steps tanh((y - centre) / width). Minimising E[g^2 - 2 g'] is then
linear least squares, and its leave-one-out risk, which weighs the widths, has a closed form.
"""

import functools
from typing import NamedTuple

import numpy as np

from .._contrasts import Table, grid_points
from .._passes import Histogram, Samples
from .._types import Array

CELLS = 512
WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125, 0.0625)
RIDGE = 0.3
TEMPERATURE = 15.0
"""Widths are averaged with weights that fall by e for so many samples' worth of extra risk."""
SPAN = 3.0
"""The steps' centres reach so many standard deviations from the mean."""


class Scores(NamedTuple):
    table: Table
    information: Array
    """Fisher information beyond a Gaussian's, cross-validated. The error of an estimate falls with it."""


class _Basis(NamedTuple):
    at_edges: Array
    values: Array
    slopes: Array


@functools.cache
def _basis(width: float) -> _Basis:
    edges = grid_points(np.arange(1, CELLS), CELLS)
    middles = grid_points(np.arange(CELLS) + 0.5, CELLS)
    centres = width * np.arange(-np.ceil(SPAN / width), np.ceil(SPAN / width) + 1)

    def functions(y: Array) -> Array:
        return np.column_stack([np.ones_like(y), y, np.tanh(y / 2), np.tanh((y[:, None] - centres) / width)])

    return _Basis(
        functions(edges), functions(middles), (functions(middles + 1e-5) - functions(middles - 1e-5)) / 2e-5
    )


def fit_scores(samples: Samples, w: Array, widths: tuple[float, ...] = WIDTHS) -> Scores:
    """One pass, for rows of w that have unit length."""
    n, counts = samples.n, samples.reduce(Histogram(w, CELLS))
    occupied = counts.any(axis=0)
    share, candidates, risks = counts[:, occupied] / n, [], []
    for width in widths:
        basis = _basis(width)
        values, slopes = basis.values[occupied], basis.slopes[occupied]
        ridge = np.diag(np.r_[1e-6, 1e-6, np.full(values.shape[1] - 2, RIDGE)]) / n
        inverse = np.linalg.inv((values.T * share[:, None, :]) @ values + ridge)
        weights = (inverse @ (share @ slopes)[..., None])[..., 0]
        g, dg = weights @ values.T, weights @ slopes.T
        influence = slopes - g[..., None] * values
        optimism = 2 / n * np.vecdot(share, np.vecdot(influence @ inverse, influence))
        candidates.append(weights @ basis.at_edges.T)
        risks.append(np.vecdot(share, g * g - 2 * dg) + optimism)
    best = np.min(risks, axis=0)
    votes = np.exp(n * (best - risks) / (TEMPERATURE * np.maximum(-best, 1)))
    g = np.einsum("ck,cke->ke", votes / votes.sum(axis=0), candidates)
    return Scores(Table.through(g), np.maximum(-best - 1, 0))
