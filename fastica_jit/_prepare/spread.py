"""Means and covariances that hold in any unit and at any offset."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._linalg import complex_products
from .._passes import FirstNonFinite, Moments, Projected, Projection, Recording
from .._types import Array
from .rounding import rounding_noise

PILOT_ROWS = 64


@dataclass(frozen=True)
class Spread:
    n: int
    mean: Array
    deviation: Array
    """Each column's standard deviation; exactly 0 for a constant one."""
    correlation: Array
    """Left empty when only the diagonal was asked for."""
    rounding: Callable[[], Array]
    """Each column's rounding noise, as a share of its standard deviation. Computed on demand."""
    has_runs: bool
    """Whether some column that varies also holds one value for many rows on end."""


def measure(recording: Recording, diagonal: bool = False) -> Spread:
    """One pass, about a centre and on a scale guessed from the first rows; another if the guess was poor."""
    if not diagonal:
        recording.require(48 * recording.width**2, f"The covariance of {recording.n_columns:,} columns")
    recording.require(32 * min(PILOT_ROWS, recording.n_rows) * recording.width, "Reading the first rows")
    pilot = recording.take(np.arange(min(PILOT_ROWS, recording.n_rows)))
    with np.errstate(all="ignore"):
        shift, size = np.zeros(recording.width), np.ones(recording.width)
        if len(pilot):
            ordered = np.sort(pilot.astype(np.float64), axis=0)
            shift, size = ordered[len(pilot) // 2], ordered[-1] - ordered[0]
        for _ in range(3):
            scale = np.ldexp(1.0, np.minimum(-np.frexp(size)[1], 1020))
            sums = recording.reduce(Moments(shift, scale, diagonal))
            if sums is None or sums.n < 2:
                count = 0 if sums is None else sums.n
                raise ValueError(f"X has {count} usable sample(s) (rows). At least 2 are needed.")
            offset, peak = sums.total / sums.n, sums.peak
            products = sums.products / sums.n - (offset**2 if diagonal else offset[:, None] * offset)
            variance = products if diagonal else products.diagonal()
            is_finite = np.isfinite(variance).all()
            if not is_finite and (bad := recording.reduce(FirstNonFinite())).index:
                raise recording.non_finite_error(bad.index[0], bad.values[0])
            shift, size = shift + offset / scale, peak / scale
            if is_finite and ((peak == 0) | ((peak > 1e-100) & (offset**2 <= 1e3 * variance))).all():
                break
    if not is_finite:
        raise ValueError("X holds values so large that their differences overflow. Scale it down.")

    own_eps = np.finfo(recording.dtype if recording.dtype == np.float32 else np.float64).eps
    varies = size > 2 * own_eps * np.abs(shift)
    spread = np.where(varies, np.sqrt(np.abs(variance)), np.inf)
    deviation = np.where(varies, spread / scale, 0.0)
    correlation = np.empty(0) if diagonal else products / spread / spread[:, None]
    rounding = functools.partial(rounding_noise, recording, deviation)
    real = Spread(sums.n, shift, deviation, correlation, rounding, bool((sums.level * varies).any()))
    return _as_complex(real) if recording.is_complex else real


def _as_complex(real: Spread) -> Spread:
    deviation = np.hypot(real.deviation[::2], real.deviation[1::2])
    share = real.deviation / np.repeat(np.where(deviation > 0, deviation, 1), 2)
    correlation = real.correlation
    if correlation.size:
        correlation = complex_products(correlation * share * share[:, None])[0]

    def rounding() -> Array:
        return real.rounding().reshape(-1, 2).max(axis=1)

    return Spread(real.n, real.mean.view(np.complex128), deviation, correlation, rounding, real.has_runs)


def projected_moments(recording: Recording, projection: Projection) -> tuple[int, Array, Array]:
    """The count, mean and covariance of rows that the projection has brought to a moderate size."""
    n, total, products, *_ = recording.reduce(Projected(projection, Moments()))
    mean = total / n
    covariance = products / n - np.outer(mean, mean)
    return (
        (n, mean.view(np.complex128), complex_products(covariance)[0])
        if recording.is_complex
        else (n, mean, covariance)
    )
