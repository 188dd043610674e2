"""Score functions -p'/p fitted to histograms, by score matching (Hyvarinen, 2005).

A score is a straight line plus soft steps tanh((y - centre) / width). Minimising E[g^2 - 2 g'] is then
linear least squares, and its leave-one-out risk, which weighs the widths, has a closed form.
"""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import allocating_kernel, control, table
from .._compiler.sharing import share
from .._core.grid import Table, cell_edges, cell_middles, pieces_through
from .._core.linalg import identity, inverse
from .._core.samples import Samples
from .._core.types import Array
from .densities import has_fine_structure, shape_weights

SCORE_CELLS = 512
WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125, 0.0625)
N_COARSE = 4
"""The others are nine tenths of the work, and are tried only on a histogram that has structure so fine."""
RIDGE, LINE_RIDGE = 0.3, 1e-6
"""In samples' worth. The steps are held back, and the straight line is all but free."""
TEMPERATURE = 15.0
"""Widths are averaged with weights exp(-n * extra risk / TEMPERATURE)."""
SPAN = 3.0
"""The steps' centres reach so many standard deviations from the mean."""
TAIL_POWER = 1.5
"""Each fitted density falls at least as fast as this power of 1 / |y|. Above 1, it has a finite integral."""
MOST_MISFIT = 0.1
"""In nats. Where score matching works, its density is about as good as the kernel estimate, or better."""
BANDWIDTH = 0.15
FLOOR = 1e-3
"""The weight of the heavy tail under the kernel estimate, which keeps its score finite."""

_EDGES, _MIDDLES = cell_edges(SCORE_CELLS), cell_middles(SCORE_CELLS)
VALUES, SLOPES, AT_EDGES = range(3)


@control
def fisher_information(samples: Samples, w: Array) -> Array:
    """Of each y_i, beyond a Gaussian's and cross-validated. An estimate's error falls with it."""
    return _match_scores(samples.histogram(w, SCORE_CELLS), samples.n, len(WIDTHS))[1]


@control
def fit_scores(samples: Samples, w: Array, n_widths: int = len(WIDTHS)) -> Table:
    """One pass, for components w of unit length."""
    counts = samples.histogram(w, SCORE_CELLS)
    g, _ = _match_scores(counts, samples.n, n_widths)
    matched, smoothed = _candidates(g, counts, samples.n, _bumps(), _grid())
    misfits = _cross_entropy(pieces_through(matched), counts, samples.n, _grid())
    rivals = _cross_entropy(pieces_through(smoothed), counts, samples.n, _grid())
    return Table(pieces_through(_better_fitting(matched, smoothed, misfits, rivals)))


@table
def _grid() -> Array:
    """The cells' middles, their widths, and their right edges."""
    return np.array([_MIDDLES, np.gradient(_MIDDLES), np.r_[_EDGES, np.inf]])


def _basis(width: float, y: Array) -> Array:
    centres = width * np.arange(-np.ceil(SPAN / width), np.ceil(SPAN / width) + 1)
    return np.column_stack([np.ones_like(y), y, np.tanh(y / 2), np.tanh((y[:, None] - centres) / width)])


@table
def _bases() -> Array:
    """(3, cells, functions): those of all widths side by side, as VALUES, SLOPES and AT_EDGES."""

    def at(y: Array) -> Array:
        return np.hstack([_basis(width, y) for width in WIDTHS])

    return np.array([at(_MIDDLES), (at(_MIDDLES + 1e-5) - at(_MIDDLES - 1e-5)) / 2e-5, at(np.r_[_EDGES, 0])])


@table
def _first_functions() -> Array:
    return np.cumsum([0, *(_basis(width, _EDGES).shape[1] for width in WIDTHS)])


@allocating_kernel
def _match_scores(counts: Array, n: int, n_widths: int) -> tuple[Array, Array]:
    """Each histogram's score at the edges of the cells, and its information."""
    g, information = np.empty((len(counts), SCORE_CELLS - 1)), np.empty(len(counts))
    is_fine = has_fine_structure(counts, shape_weights())
    share(_match_score, len(counts), counts, n, n_widths, is_fine, g, information)
    return g, information


@control
def _match_score(
    component: int, counts: Array, n: int, most_widths: int, is_fine: Array, g: Array, information: Array
) -> None:
    n_widths = most_widths if is_fine[component] else min(most_widths, N_COARSE)
    cells, shares = _occupied(counts, component, n)
    candidates, risks = np.empty((n_widths, SCORE_CELLS - 1)), np.empty(n_widths)
    for width in range(n_widths):
        first, last = _first_functions()[width], _first_functions()[width + 1]
        values, slopes, gram = _normal_equations(_bases(), first, last, cells, shares, n)
        weights, risks[width] = _least_squares(values, slopes, inverse(gram), shares, n)
        _evaluate(_bases(), first, last, weights, candidates, width)
    information[component] = _vote(candidates, risks, n, g, component)


@formula
def _occupied(counts: Array, component: int, n: int) -> tuple[Array, Array]:
    cells = np.flatnonzero(counts[component] > 0)
    return cells, counts[component, cells] / n


@formula
def _normal_equations(
    bases: Array, first: int, last: int, cells: Array, shares: Array, n: int
) -> tuple[Array, ...]:
    values, slopes = bases[VALUES, cells, first:last].copy(), bases[SLOPES, cells, first:last]
    gram = (values.T * shares) @ values
    ridge = np.where(np.arange(last - first, like=gram) < 2, LINE_RIDGE, RIDGE) / n
    return values, slopes, gram + ridge * identity(gram)


@formula
def _least_squares(
    values: Array, slopes: Array, inverse_gram: Array, shares: Array, n: int
) -> tuple[Array, float]:
    """The weights of the best score in one basis, and its leave-one-out risk."""
    weights = inverse_gram @ (shares @ slopes)
    g, dg = values @ weights, slopes @ weights
    influence = (slopes - g[:, None] * values).copy()
    optimism = 2 / n * np.vecdot(influence @ inverse_gram, influence)
    return weights, np.vecdot(shares, g * g - 2 * dg + optimism)


@formula
def _evaluate(bases: Array, first: int, last: int, weights: Array, candidates: Array, width: int) -> None:
    candidates[width] = bases[AT_EDGES, :-1, first:last] @ weights


@formula
def _vote(candidates: Array, risks: Array, n: int, g: Array, component: int) -> float:
    best = risks.min()
    votes = np.exp(n * (best - risks) / (TEMPERATURE * np.maximum(-best, 1))).copy()
    g[component] = votes @ candidates / votes.sum()
    return np.maximum(-best - 1, 0)


@table
def _bumps() -> Array:
    """Each cell's Gaussian kernel at the edges, then a faint Cauchy floor; and beside those their slopes."""
    bandwidths = np.maximum(BANDWIDTH, 2 * np.gradient(_MIDDLES))[:, None]
    distance = (_EDGES - _MIDDLES[:, None]) / bandwidths
    kernels = np.exp(-np.minimum(distance**2 / 2, 40)) / (bandwidths * (2 * np.pi) ** 0.5)
    floor = FLOOR / (np.pi * (1 + _EDGES**2))
    slopes = -kernels * distance / bandwidths, -floor * 2 * _EDGES / (1 + _EDGES**2)
    return np.block([[kernels, slopes[0]], [floor, slopes[1]]]).astype(np.float32)


@formula
def _candidates(g: Array, counts: Array, n: int, bumps: Array, grid: Array) -> tuple[Array, Array]:
    """The scores g, made those of proper densities; and those of a kernel estimate.

    A heavy tail's score decays, and the line that is fitted to it ends with the wrong sign.
    """
    y = grid[2, :-1]
    is_mode = (g[:, :-1] < 0) & (g[:, 1:] >= 0)
    below = y - np.where(is_mode, y[:-1], 0).min(axis=1, keepdims=True)
    above = y - np.where(is_mode, y[1:], 0).max(axis=1, keepdims=True)
    least, most = (TAIL_POWER * distance / (distance**2 + SPAN**2) for distance in (above, below))
    falling = np.where(above > 0, np.maximum(g, least), np.where(below < 0, np.minimum(g, most), g))

    shares = np.full((counts.shape[0], SCORE_CELLS + 1), 1, np.float32, like=counts).copy()
    shares[:, :SCORE_CELLS] = counts / n
    estimate = (shares @ bumps).astype(np.float64)
    return falling, -estimate[:, SCORE_CELLS - 1 :] / estimate[:, : SCORE_CELLS - 1]


@formula
def _cross_entropy(pieces: Array, counts: Array, n: int, grid: Array) -> Array:
    """Of each histogram, under the density that is proportional to exp(-G)."""
    middles, widths = grid[0], grid[1]
    energy = (pieces[:, :, 0] + (pieces[:, :, 1] + pieces[:, :, 2] * middles / 2) * middles).copy()
    energy = energy - energy.min(axis=1, keepdims=True)
    return np.vecdot(counts, energy) / n + np.log(np.exp(-energy) @ widths)


@formula
def _better_fitting(matched: Array, smoothed: Array, misfits: Array, rivals: Array) -> Array:
    """Score matching knows nothing of empty stretches, such as those between the states of an on-off source,
    and may put a deeper valley there than any that holds data. A lower loss means more independent components
    only under a density that fits."""
    return np.where((misfits - rivals)[:, None] < MOST_MISFIT, matched, smoothed)
