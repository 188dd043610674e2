"""Rank and principal axes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._linalg import leading_signs, left_singular, polar, real_form, real_pairs, unit_rows
from .._passes import Projection, Recording
from .._types import Array
from .rounding import MOST_ROUNDING
from .spread import Spread, measure, projected_moments
from .subspace import leading_subspace
from .units import Units, find_units

ABOVE_ROUNDING = 2.5
"""A direction is real if the data varies along it by this many times its rounding noise."""
MANY_COLUMNS = 2000

Components = int | float | None


class NoVariance(ValueError):
    """There is nothing to whiten."""


@dataclass(frozen=True, eq=False)
class Axes:
    """z = matrix @ (x - mean) is white, and x - mean = inverse @ z as far as the axes reach."""

    mean: Array
    matrix: Array
    inverse: Array
    variances: Array
    rank: int
    scale: Array
    """Divisors for the columns, under which each unit counts alike and the total variance is 1."""
    amplification: float
    """By how much `matrix` can magnify a relative error in the centred data."""

    def projection(self, dtype: type = np.float64) -> Projection:
        return Projection(
            real_pairs(self.mean), real_form(self.matrix), dtype, benign=self.amplification < 50
        )

    def shares(self, mixing: Array) -> Array:
        """The share of the total variance that each unit-variance source accounts for."""
        return (np.abs(mixing / self.scale[:, None]) ** 2).sum(axis=0)

    def random_start(self, generator: np.random.Generator) -> Array:
        """A random rotation of white space, drawn so that rescaling a column does not change its sources."""
        standardised = unit_rows(self.inverse[self.inverse.any(axis=1)])
        shape = standardised.shape[::-1]
        filters: Array = generator.standard_normal(shape)
        if np.iscomplexobj(standardised):
            filters = filters + 1j * generator.standard_normal(shape)
        return polar(filters @ standardised)

    def first(self, n_components: Components) -> Self:
        """The leading axes, by count or by share of the variance; all of them if there are fewer."""
        if n_components is None:
            return self
        count = n_components
        if isinstance(count, float):
            count = int(np.searchsorted(np.cumsum(self.shares(self.inverse)), count - 1e-12)) + 1
        return replace(
            self,
            matrix=self.matrix[:count],
            inverse=self.inverse[:, :count],
            variances=self.variances[:count],
        )

    def reduced(self, n_components: Components) -> Self:
        """`first`, for axes that may have been turned away from the principal ones."""
        if n_components is None or n_components == len(self.matrix):
            return self
        turn = np.linalg.svd(self.inverse / self.scale[:, None], full_matrices=False)[2]
        turn = turn[: len(self.variances)]
        principal = replace(self, matrix=turn @ self.matrix, inverse=self.inverse @ turn.conj().T)
        return principal.first(n_components)

    def regularized(self, amount: float) -> Self:
        shrink = np.hypot(1, np.sqrt(amount) / np.sqrt(self.variances))
        return replace(self, matrix=self.matrix / shrink[:, None], inverse=self.inverse * shrink)

    def zero_phase(self) -> Self:
        """Turned back from the principal axes to the columns' own (ZCA)."""
        back = polar(unit_rows(self.inverse.T).T)
        return replace(self, matrix=back @ self.matrix, inverse=self.inverse @ back.conj().T)


def survey(recording: Recording, n_components: Components) -> Spread:
    """The moments that `principal_axes` needs. Wide data gets no columns x columns matrix."""
    is_wide = recording.n_rows < recording.n_columns
    return measure(recording, diagonal=is_wide or _wants_only_leading_axes(recording, n_components))


def _wants_only_leading_axes(recording: Recording, n_components: Components) -> bool:
    n, p = recording.n_rows, recording.n_columns
    is_few = isinstance(n_components, int) and 8 * (n_components + 16) <= min(n, p)
    return is_few and p >= MANY_COLUMNS and 2 * n >= MANY_COLUMNS and not recording.is_complex


def principal_axes(
    recording: Recording, spread: Spread, n_components: Components, divisors: Units = find_units
) -> Axes:
    """The leading `n_components` axes, or all up to the rank if there are fewer."""
    p = recording.n_columns
    live = spread.deviation > 0
    if not live.any():
        raise NoVariance("Every column of X is constant: there is no variance to analyse.")
    if spread.deviation[live].min() < 1e-300:
        raise ValueError("A column of X varies by less than 1e-300, so whitening it overflows. Scale it up.")
    units = divisors(recording, spread)
    if _wants_only_leading_axes(recording, n_components):
        root, left = _truncated_factors(recording, spread, units, int(n_components or 0))
    else:
        root, left = _factors(recording, spread, live, units)

    # PCA in mixed units would discard every column of the smaller unit; with no cut, the order is harmless.
    weight = (spread.deviation / (units.max() if n_components is None else units))[live, None]
    weighted = root * weight
    if len(root) < 4 * root.shape[1]:
        turn = np.linalg.svd(weighted, full_matrices=False)[2]
    else:
        turn = np.linalg.eigh(weighted.conj().T @ weighted)[1][:, ::-1].conj().T
    turn = turn * leading_signs(weighted @ turn.conj().T).conj()[:, None]
    root, left = root @ turn.conj().T, turn @ left

    matrix, inverse = np.zeros((len(left), p), left.dtype), np.zeros((p, len(left)), left.dtype)
    matrix[:, live], inverse[live] = left / spread.deviation[live], root * spread.deviation[live, None]
    with np.errstate(over="ignore"):  # past 1e154, infinity is the nearest variance there is
        variances = (np.linalg.norm(root * weight, axis=0) * units.max()) ** 2
    scale = units * np.linalg.norm(spread.deviation / units)
    amplification = np.linalg.norm(left, axis=1).max()
    return Axes(spread.mean, matrix, inverse, variances, len(left), scale, amplification).first(n_components)


def _factors(recording: Recording, spread: Spread, live: Array, units: Array) -> tuple[Array, Array]:
    """root (p, rank) with root root' = the correlation of the live columns, and its left inverse."""
    if spread.correlation.size:
        values, vectors = np.linalg.eigh(spread.correlation[live][:, live])
        lengths = np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        root, left = vectors * lengths, (vectors / lengths).conj().T
        if values[0] < 1e-7 * values[-1]:
            # The covariance has squared the condition number: look again, at the roughly whitened data.
            values, vectors = np.linalg.eigh(_covariance_of(recording, spread, live, left))
            root = root @ (vectors * np.sqrt(np.maximum(values, 0)))
        elif lengths[0] > ABOVE_ROUNDING * MOST_ROUNDING:
            return root, left
    else:
        n, p = recording.n_rows, recording.width
        recording.require(56 * n * p, f"Finding every principal axis of {n:,} x {p:,} values (ask for fewer)")
        rows = real_pairs(recording.take(np.arange(n)).astype(np.float64)).view(spread.mean.dtype)
        root = ((rows - spread.mean)[:, live] / spread.deviation[live]).T / np.sqrt(spread.n)

    rounding = spread.rounding()[live, None]
    directions, sizes = left_singular(root / rounding)
    noise = ABOVE_ROUNDING * max(1, (1 + np.sqrt(len(root) / spread.n)) / 2)
    rank = min(max(1, int(np.count_nonzero(sizes > max(noise, 1.5e-7 * sizes[0])))), spread.n - 1)
    root, left = rounding * directions * sizes, (directions[:, :rank] / sizes[:rank] / rounding).conj().T
    if rank < len(root):
        # Many left inverses agree on the data. Prefer the pseudo-inverse, unless it lets rounding noise in.
        weight = (spread.deviation / units)[live]
        span = left_singular(root[:, :rank] * weight[:, None])[0]
        shortest = (left / weight) @ span @ span.conj().T * weight
        if np.abs(shortest @ root - np.eye(rank, root.shape[1])).max() < 1e-4:
            left = shortest
    return root[:, :rank], left


def _truncated_factors(recording: Recording, spread: Spread, units: Array, count: int) -> tuple[Array, Array]:
    live = spread.deviation > 0
    weight = (spread.deviation / units)[live]
    basis = leading_subspace(recording, spread.mean, live / units, count)[live]
    values, vectors = np.linalg.eigh(_covariance_of(recording, spread, live, basis.T * weight))
    noise = np.linalg.norm((basis @ vectors).T * (weight * spread.rounding()[live]), axis=1)
    real = values > np.maximum((ABOVE_ROUNDING * noise) ** 2, 1e-13 * values[-1])
    axes, lengths = basis @ vectors[:, real], np.sqrt(values[real])
    return axes * lengths / weight[:, None], (axes / lengths).T * weight


def _covariance_of(recording: Recording, spread: Spread, live: Array, left: Array) -> Array:
    """The covariance of left @ (the standardised live columns)."""
    matrix = np.zeros((len(left), len(live)), left.dtype)
    matrix[:, live] = left / spread.deviation[live]
    return projected_moments(recording, Projection(real_pairs(spread.mean), real_form(matrix)))[2]


def confirm_white(recording: Recording, exact: bool) -> Axes:
    """Axes for data that is said to be white. Unless `exact`, they correct what sampling error is left."""
    spread, p = measure(recording), recording.n_columns
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = spread.correlation * spread.deviation * spread.deviation[:, None]
    error = max(np.abs(covariance - np.eye(p)).max(), np.abs(spread.mean).max())
    if not error <= min(0.5, max(0.02, 10 / np.sqrt(spread.n))):
        raise ValueError(
            f"whiten=False, but X is not white: its mean or covariance is off by {error:.2g} from 0 and the "
            "identity. Leave whiten=True, or pass the Whitening to reuse."
        )
    identity = np.eye(p, dtype=spread.mean.dtype)
    axes = Axes(np.zeros_like(spread.mean), identity, identity.copy(), np.ones(p), p, np.full(p, p**0.5), 1.0)
    return axes if exact else _corrected(axes, spread.mean, covariance)


def reuse(recording: Recording, axes: Axes) -> Axes:
    """The given axes, corrected within their subspace if they do not whiten this recording."""
    if np.iscomplexobj(axes.mean) != recording.is_complex:
        raise TypeError("Of X and the given whitening, one is complex and the other real.")
    with np.errstate(invalid="ignore", over="ignore"):
        _, mean, covariance = projected_moments(recording, axes.projection())
    if not np.isfinite(covariance).all():
        measure(recording, diagonal=True)  # names the NaN, if that is the cause
        raise ValueError("X overflows under the given whitening. Are the units the same?")
    return _corrected(axes, mean, covariance)


def _corrected(axes: Axes, mean: Array, covariance: Array) -> Axes:
    if max(np.abs(covariance - np.eye(len(mean))).max(), np.abs(mean).max()) < 1e-7:
        return axes
    values, vectors = np.linalg.eigh(covariance)
    if not values[-1] > 0:
        raise ValueError("X is constant along every axis of the given whitening.")
    kept = values > 1e-12 * values[-1]
    lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
    back = vectors if kept.all() else np.eye(len(lengths))  # the symmetric correction turns the axes least
    inverse = axes.inverse @ (vectors * lengths) @ back.conj().T
    return replace(
        axes,
        mean=axes.mean + axes.inverse @ mean,
        matrix=back @ (vectors / lengths).conj().T @ axes.matrix,
        inverse=inverse,
        variances=np.linalg.norm(inverse, axis=0) ** 2,
        scale=axes.scale * np.sqrt(axes.shares(inverse).sum() / axes.shares(axes.inverse).sum()),
        amplification=axes.amplification * lengths[-1] / lengths[0],
    )
