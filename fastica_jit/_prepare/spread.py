"""Means and covariances that hold in any unit and at any offset."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core import rules
from .._core.linalg import complex_products
from .._core.moment_requests import ColumnSurvey, Moments, Survey
from .._core.recording import Recording
from .._core.request import Projected, Projection
from .._core.row_requests import FirstNonFinite
from .._core.types import Array
from .._runtime.runtime import SCRATCH_PER_NUMBER
from .rounding import rounding_noise

PILOT_ROWS, FEWEST_PILOT_ROWS = 64, 4
PILOT_NUMBERS = 2**17
"""Very wide data gets a shorter pilot."""
BYTES_PER_COVARIANCE = 80
"""For each entry: the sums in flight, the correlation, and its decomposition."""
GREATEST_EXPONENT = 1020
"""Of a scale, so that it stays finite for subnormal columns."""


class NoVariance(ValueError):
    """There is nothing to whiten."""


@dataclass(frozen=True)
class Spread:
    n: int
    mean: Array
    deviation: Array
    """Each column's standard deviation; exactly 0 for a constant one."""
    correlation: Array
    """Left empty by `measure_columns`."""
    rounding: Callable[[], Array]
    """Each column's rounding noise, as a share of its standard deviation. Computed on demand."""
    has_runs: bool
    """Whether some column that varies also holds one value for many rows on end."""
    picked: list[Array]
    """The rows that were asked for, in pieces."""


def measure(recording: Recording, picks: Array | None = None) -> Spread:
    """One pass, about a centre and on a scale guessed from the first rows; another if the guess was poor."""
    purpose = f"The covariance of {recording.n_columns:,} columns"
    recording.runtime.budget.require(BYTES_PER_COVARIANCE * recording.width**2, purpose)
    return _measure(recording, Survey, picks)


def measure_columns(recording: Recording, picks: Array | None = None) -> Spread:
    """The same without the correlations, which wide data has no room for."""
    return _measure(recording, ColumnSurvey, picks)


def _measure(recording: Recording, survey: type[Survey], picks: Array | None) -> Spread:
    with np.errstate(all="ignore"):
        shift, size = _guess_centre_and_size(recording)
        for _ in range(rules.SURVEYS):
            scale = np.ldexp(1.0, np.minimum(-np.frexp(size)[1], GREATEST_EXPONENT))
            sums = recording.reduce(survey(shift, scale, picks))
            if sums is None or sums.n < 2:
                count = 0 if sums is None else sums.n
                raise NoVariance(f"X has {count} usable sample(s) (rows). At least 2 are needed.")
            offset = sums.total / sums.n
            is_whole = sums.products.ndim == 2
            products = sums.products / sums.n - (offset[:, None] * offset if is_whole else offset**2)
            variance = products.diagonal() if is_whole else products
            is_finite = np.isfinite(variance).all()
            if not is_finite:
                _refuse_non_finite(recording)
            shift, size = shift + offset / scale, sums.peak / scale
            if is_finite and rules.is_precise(offset, variance, sums.peak).all():
                break
    if not is_finite:
        raise ValueError("X holds values so large that their differences overflow. Scale it down.")

    varies = rules.varies(size, shift, arithmetic_eps(recording.dtype))
    spread = np.where(varies, np.sqrt(np.abs(variance)), np.inf)
    deviation = np.where(varies, spread / scale, 0.0)
    correlation = products / spread / spread[:, None] if is_whole else np.empty(0)
    rounding = functools.cache(functools.partial(rounding_noise, recording, deviation))
    has_runs = bool((sums.level * varies).any())
    real = Spread(sums.n, shift, deviation, correlation, rounding, has_runs, sums.picked)
    return _as_complex(real) if recording.is_complex else real


def arithmetic_eps(dtype: np.dtype[Any]) -> float:
    """That of the arithmetic from which values of this type come. Shorter types are only for storage."""
    return float(np.finfo(np.float32 if dtype == np.float32 else np.float64).eps)


def _guess_centre_and_size(recording: Recording) -> tuple[Array, Array]:
    n_rows = min(PILOT_ROWS, max(PILOT_NUMBERS // recording.width, FEWEST_PILOT_ROWS), recording.n_rows)
    recording.runtime.budget.require(SCRATCH_PER_NUMBER * n_rows * recording.width, "Reading the first rows")
    ordered = np.sort(recording.take(np.arange(n_rows)), axis=0).astype(np.float64, copy=False)
    if not len(ordered):
        return np.zeros(recording.width), np.ones(recording.width)
    return ordered[len(ordered) // 2].copy(), ordered[-1] - ordered[0]


def _refuse_non_finite(recording: Recording) -> None:
    bad = recording.reduce(FirstNonFinite())
    if len(bad.numbers):
        raise recording.non_finite_error(bad.numbers[0], bad.rows[0])


def _as_complex(real: Spread) -> Spread:
    deviation = np.hypot(real.deviation[::2], real.deviation[1::2])
    share = real.deviation / np.repeat(np.where(deviation > 0, deviation, 1), 2)
    correlation = real.correlation
    if correlation.size:
        correlation = complex_products(correlation * share * share[:, None])[0]

    def rounding() -> Array:
        return real.rounding().reshape(-1, 2).max(axis=1)

    mean = real.mean.view(np.complex128)
    return replace(real, mean=mean, deviation=deviation, correlation=correlation, rounding=rounding)


def projected_moments(recording: Recording, projection: Projection) -> tuple[Array, Array]:
    """The mean and covariance of rows that the projection has brought to a moderate size."""
    sums = recording.reduce(Projected(projection, Moments()))
    if recording.is_complex:
        return sums.mean.view(np.complex128), complex_products(sums.covariance)[0]
    return sums.mean, sums.covariance
