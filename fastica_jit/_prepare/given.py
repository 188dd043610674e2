"""Axes that the user gives, or declares to be those of the data already."""

from dataclasses import replace

import numpy as np

from .._core.linalg import eigh
from .._core.recording import Recording
from .._core.types import Array
from .axes import Axes
from .spread import measure, measure_columns, projected_moments

LEAST_ALLOWANCE, MOST_ALLOWANCE, STANDARD_ERRORS = 0.02, 0.5, 10
"""How far from white data may be that is said to be: so many standard errors, within those bounds."""
WHITE = 1e-7
"""An error that is not worth correcting."""
LOST = 1e-12
"""The share of the largest variance below which the data does not vary along an axis."""


def identity_axes(recording: Recording) -> Axes:
    """For data that is said to be white, which is checked."""
    return _confirm_white(recording)[0]


def corrected_identity_axes(recording: Recording) -> Axes:
    """The same, with what sampling error is left taken out."""
    return corrected(*_confirm_white(recording))


def _confirm_white(recording: Recording) -> tuple[Axes, Array, Array]:
    """The identity, and the data's mean and covariance."""
    spread = measure(recording)
    p = recording.n_columns
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = spread.correlation * spread.deviation * spread.deviation[:, None]
    error = max(np.abs(covariance - np.eye(p)).max(), np.abs(spread.mean).max())
    if not error <= np.clip(STANDARD_ERRORS / np.sqrt(spread.n), LEAST_ALLOWANCE, MOST_ALLOWANCE):
        raise ValueError(
            f"whiten=False, but X is not white: its mean or covariance is off by {error:.2g} from 0 and the "
            "identity. Leave whiten=True, or pass the Whitening to reuse."
        )
    return Axes.of_white(p, spread.mean.dtype), spread.mean, covariance


def reused_axes(recording: Recording, axes: Axes) -> Axes:
    """The given axes, corrected within their subspace if they do not whiten this recording."""
    if np.iscomplexobj(axes.mean) != recording.is_complex:
        raise TypeError("Of X and the given whitening, one is complex and the other real.")
    with np.errstate(invalid="ignore", over="ignore"):
        mean, covariance = projected_moments(recording, axes.projection())
    if not np.isfinite(covariance).all():
        measure_columns(recording)  # names the NaN, if that is the cause
        raise ValueError("X overflows under the given whitening. Are the units the same?")
    return corrected(axes, mean, covariance)


def corrected(axes: Axes, mean: Array, covariance: Array) -> Axes:
    """So that they whiten rows which have that mean and covariance on them."""
    if max(np.abs(covariance - np.eye(len(mean))).max(), np.abs(mean).max()) < WHITE:
        return axes
    values, vectors = eigh(covariance)
    if not values[-1] > 0:
        raise ValueError("X is constant along every axis of the given whitening.")
    kept = values > LOST * values[-1]
    lengths = np.sqrt(values[kept])
    vectors = vectors[:, kept]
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
