"""Rank and principal axes."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._core.linalg import GRAM_FLOOR, TALL, eigh, leading_signs, left_singular, real_form, real_pairs, svd
from .._core.recording import Recording
from .._core.request import Projection
from .._core.types import Array, Components
from .axes import Axes, count_of
from .rounding import ABOVE_ROUNDING, MOST_ROUNDING, is_above_rounding
from .spread import NoVariance, Spread, measure, measure_columns, projected_moments
from .subspace import SPARE_VECTORS, GramMatrix, krylov_subspace
from .units import find_units

LEAST_DEVIATION = 1e-300
SECOND_LOOK = 1e-7
"""With a smaller ratio of eigenvalues, the covariance has too few digits left to show the rank."""
RESOLVED = 1e-5
"""With a greater one, it gives the principal axes to 1e-11, and spares an SVD."""
LEAST_SIZE = 1.5e-7
"""Of the largest singular value: the root of what a float64 covariance can resolve."""
LEAST_VARIANCE = 1e-13
"""The same for variances within a subspace."""
NOISE_LET_IN = 1e-4
"""By how much a left inverse may miss the identity on the data."""
MANY_COLUMNS = 2000
FEW_OF_MANY = 8
"""Iteration pays where the shorter side of the data is so many times the vectors that it carries."""
BYTES_PER_WIDE_NUMBER = 72
"""For each value of wide data that is decomposed whole."""


class Factors(NamedTuple):
    """root root' is the correlation of the live columns, as far as k axes go, and left root = I."""

    root: Array
    left: Array
    rank: int


def principal_axes(
    recording: Recording, n_components: Components, picks: Array | None = None
) -> tuple[Axes, Spread]:
    """The leading `n_components` axes, or all up to the rank if there are fewer."""
    factorize = _route(recording, n_components)
    spread = (measure if factorize is _by_covariance else measure_columns)(recording, picks)
    live = spread.deviation > 0
    if not live.any():
        raise NoVariance("Every column of X is constant: there is no variance to analyse.")
    if spread.deviation[live].min() < LEAST_DEVIATION:
        raise ValueError("A column of X varies by less than 1e-300, so whitening it overflows. Scale it up.")
    units = find_units(recording, spread)
    root, left, rank = factorize(recording, spread, units)
    with np.errstate(over="ignore"):  # past 1e154, infinity is the nearest variance there is
        axes = axes_of(spread, units, n_components is not None, root, left, rank, len(left))
    return axes.first(n_components), spread


@control
def axes_of(
    spread: Spread, units: Array, is_cut: bool, root: Array, left: Array, rank: int, count: int
) -> Axes:
    """The first `count` principal axes within some `Factors`."""
    weighted = _weighted(root, spread.deviation, units, is_cut)
    values, vectors = eigh(_gram(weighted))
    is_resolved = values[0] > RESOLVED * values[-1] or len(root) >= TALL * len(left)
    rotation = _falling(vectors) if is_resolved else svd(weighted)[2]
    matrix, inverse, variances, scale, amplification = _principal(
        rotation, weighted, root, left, spread.deviation, units, count
    )
    return Axes(spread.mean, matrix, inverse, variances, rank, scale, amplification)


@formula
def _weighted(root: Array, deviation: Array, units: Array, is_cut: bool) -> Array:
    """PCA in mixed units would discard every column of the smaller unit. With no cut, no harm is done."""
    return root * (deviation / np.where(is_cut, units, units.max()))[deviation > 0, None]


@formula
def _gram(columns: Array) -> Array:
    return columns.conj().T @ columns


@formula
def _falling(eigenvectors: Array) -> Array:
    return eigenvectors.conj().T[
        eigenvectors.shape[1] - 1 - np.arange(eigenvectors.shape[1], like=eigenvectors)
    ]


@formula
def _principal(
    rotation: Array, weighted: Array, root: Array, left: Array, deviation: Array, units: Array, count: int
) -> tuple[Array, Array, Array, Array, float]:
    patterns = weighted @ rotation.conj().T
    rotation = (rotation * leading_signs(patterns).conj()[:, None]).copy()
    root, left = root @ rotation.conj().T, rotation @ left
    live = np.flatnonzero(deviation > 0)
    matrix = np.full((deviation.size, count), 0, left.dtype, like=left).copy()
    inverse = matrix.copy()
    matrix[live], inverse[live] = (
        left.T[:, :count] / deviation[live, None],
        root[:, :count] * deviation[live, None],
    )
    variances = (np.sqrt((np.abs(patterns[:, :count]) ** 2).sum(axis=0)) * units.max()) ** 2
    scale = units * np.sqrt(((deviation / units) ** 2).sum())
    return matrix.T, inverse, variances, scale, np.sqrt(np.vecdot(left, left).real.max())


@control
def factors_of(spread: Spread) -> tuple[Array, Array, Array]:
    """A root of the live columns' correlation, its inverse, and the rising eigenvalues."""
    values, vectors = eigh(_among_live(spread.correlation, spread.deviation))
    root, left = _scaled_vectors(values, vectors)
    return root, left, values


@formula
def _among_live(correlation: Array, deviation: Array) -> Array:
    live = np.flatnonzero(deviation > 0)
    return correlation[live][:, live]


@formula
def _scaled_vectors(values: Array, vectors: Array) -> tuple[Array, Array]:
    lengths = np.sqrt(np.maximum(values, GRAM_FLOOR * values[-1]))
    return vectors * lengths, (vectors / lengths).conj().T


@control
def may_be_rounding(least_eigenvalue: float) -> bool:
    return least_eigenvalue <= (ABOVE_ROUNDING * MOST_ROUNDING) ** 2


@formula
def inflation_of(left: Array) -> Array:
    """The diagonal of the inverse correlation."""
    return (np.abs(left) ** 2).sum(axis=0)


def _route(recording: Recording, n_components: Components) -> Callable[[Recording, Spread, Array], Factors]:
    """Wide data gets no columns x columns matrix."""
    n, p = recording.n_rows, recording.n_columns
    is_large = p >= MANY_COLUMNS and 2 * n >= MANY_COLUMNS and not recording.is_complex
    if (
        is_large
        and isinstance(n_components, int)
        and FEW_OF_MANY * (n_components + SPARE_VECTORS) <= min(n, p)
    ):
        return functools.partial(_by_iteration, n_components)
    if n >= p:
        return _by_covariance
    is_cut = isinstance(n_components, int) and 2 * n_components <= n
    fits = recording.runtime.budget.fits(BYTES_PER_WIDE_NUMBER * n * recording.width)
    if is_cut or recording.is_sparse or not fits:
        return functools.partial(_by_gram_matrix, n_components)
    return _by_rows


def _by_covariance(recording: Recording, spread: Spread, units: Array) -> Factors:
    root, left, values = factors_of(spread)
    full = Factors(root, left, len(left))
    if values[0] < SECOND_LOOK * values[-1]:
        # The covariance has squared the condition number: look again, at the roughly whitened data.
        values, vectors = eigh(_covariance_of(recording, spread, left))
        return _above_rounding(root @ (vectors * np.sqrt(np.maximum(values, 0))), spread, units)
    if not may_be_rounding(values[0]) or is_above_rounding(
        inflation_of(left), spread.rounding()[spread.deviation > 0]
    ):
        return full
    return _above_rounding(root, spread, units)


def _by_rows(recording: Recording, spread: Spread, units: Array) -> Factors:
    """The standardised rows of wide data are themselves a root."""
    live = spread.deviation > 0
    rows = real_pairs(recording.take(np.arange(recording.n_rows)).astype(np.float64)).view(spread.mean.dtype)
    root = ((rows - spread.mean)[:, live] / spread.deviation[live]).T / np.sqrt(spread.n)
    return _above_rounding(root, spread, units)


def _above_rounding(root: Array, spread: Spread, units: Array) -> Factors:
    live = spread.deviation > 0
    rounding = spread.rounding()[live, None]
    directions, sizes = left_singular(root / rounding)
    noise = ABOVE_ROUNDING * max(1, (1 + np.sqrt(len(root) / spread.n)) / 2)
    n_real = int(np.count_nonzero(sizes > max(noise, LEAST_SIZE * sizes[0])))
    rank = min(max(1, n_real), spread.n - 1)
    root = rounding * directions * sizes
    left = (directions[:, :rank] / sizes[:rank] / rounding).conj().T
    if rank < len(root):
        # Many left inverses agree on the data. Prefer the pseudo-inverse, unless it lets rounding noise in.
        weight = (spread.deviation / units)[live]
        span, _ = left_singular(root[:, :rank] * weight[:, None])
        shortest = (left / weight) @ span @ span.conj().T * weight
        if np.abs(shortest @ root - np.eye(rank, root.shape[1])).max() < NOISE_LET_IN:
            left = shortest
    return Factors(root[:, :rank], left, rank)


def _by_iteration(count: int, recording: Recording, spread: Spread, units: Array) -> Factors:
    """The rank is then known only to reach `count`."""
    basis = krylov_subspace(recording, spread.mean, (spread.deviation > 0) / units, count)
    return _within(basis, recording, spread, units)


def _by_gram_matrix(n_components: Components, recording: Recording, spread: Spread, units: Array) -> Factors:
    live = spread.deviation > 0
    gram = GramMatrix(recording, spread.mean, live / units)
    widening = max(1, (1 + np.sqrt(live.sum() / spread.n)) / 2)
    weight = widening * spread.deviation / units
    is_real = _exceed(gram.variances[: spread.n - 1], lambda rounding: (weight * rounding).max(), spread)
    rank = max(1, int(np.count_nonzero(is_real)))
    count = min(rank, count_of(n_components, gram.variances / gram.variances.sum()))
    factors = _within(gram.subspace(count), recording, spread, units)
    return factors._replace(rank=rank) if factors.rank == count else factors


def _within(basis: Array, recording: Recording, spread: Spread, units: Array) -> Factors:
    """Within the orthonormal columns `basis`, for the columns of the data divided by their units."""
    live = spread.deviation > 0
    basis, weight = basis[live], (spread.deviation / units)[live]
    values, vectors = eigh(_covariance_of(recording, spread, basis.conj().T * weight))
    axes = basis @ vectors
    gains = np.abs(axes.T * weight) ** 2
    is_real = _exceed(values, lambda rounding: np.sqrt(gains @ rounding[live] ** 2), spread)
    axes = axes[:, is_real]
    lengths = np.sqrt(values[is_real])
    return Factors(axes * lengths / weight[:, None], (axes / lengths).conj().T * weight, len(lengths))


def _exceed(variances: Array, noise_from: Callable[[Array], Array], spread: Spread) -> Array:
    """Which variances stand above the noise from the columns' rounding. That is measured only if in doubt."""

    def given(rounding: Array) -> Array:
        noise = ABOVE_ROUNDING * noise_from(rounding)
        return variances > np.maximum(noise**2, LEAST_VARIANCE * variances.max())

    at_worst = given(np.full(len(spread.deviation), MOST_ROUNDING))
    return at_worst if at_worst.all() else given(spread.rounding())


def _covariance_of(recording: Recording, spread: Spread, left: Array) -> Array:
    """The covariance of left @ (the standardised live columns)."""
    live = spread.deviation > 0
    matrix = np.zeros((len(left), len(live)), left.dtype)
    matrix[:, live] = left / spread.deviation[live]
    _, covariance = projected_moments(recording, Projection(real_pairs(spread.mean), real_form(matrix)))
    return covariance
