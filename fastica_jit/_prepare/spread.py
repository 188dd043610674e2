"""Means and covariances that hold in any unit and at any offset."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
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
LEAST_SIZE = 2.0**-1020
"""That a scale divides by, so that it stays finite for subnormal columns."""
SURVEYS = 3
LEAST_PEAK, MOST_OFFSET = 1e-100, 1e3
"""A survey is precise if max |x| > LEAST_PEAK, against underflow, and mean(x)^2 <= MOST_OFFSET var(x)."""


class NoVariance(ValueError):
    """There is nothing to whiten."""


@record
class Spread:
    n: int
    mean: Array
    deviation: Array
    """Each column's standard deviation; exactly 0 for a constant one."""
    correlation: Array
    """Left empty by `measure_columns`."""
    has_runs: bool
    """Whether some column that varies also holds one value for many rows on end."""
    is_finite: bool
    rounding: Any = None
    """Gives each column's rounding noise, as a share of its standard deviation."""
    picked: Any = None
    """The rows that were asked for, in pieces."""


@control
def spread_of(rows: Any, pilot: Array, eps: float) -> Spread:
    """One survey, about a centre and on a scale guessed from the `pilot` rows; another if that was poor."""
    mean, scale = _guess(pilot)
    for _ in range(SURVEYS):
        n, total, products, peak, level = rows.survey(mean, scale)
        mean, scale, deviation, correlation, has_runs, is_finite, is_precise = _moments(
            mean, scale, n, total, products, peak, level, eps
        )
        if is_precise:
            break
    return Spread(n, mean, deviation, correlation, has_runs, is_finite)


def _scale_for(size: Array) -> Array:
    return np.where((size > 0) & (size < np.inf), 1 / np.maximum(size, LEAST_SIZE), 1.0)


@formula
def _guess(pilot: Array) -> tuple[Array, Array]:
    """Only differences are summed, so that the centre of a constant column is exact."""
    differences = pilot - pilot[0]
    return pilot[0] + (differences * (1 / pilot.shape[0])).sum(axis=0), _scale_for(
        np.abs(differences).max(axis=0)
    )


@formula
def _moments(
    shift: Array, scale: Array, n: int, total: Array, products: Array, peak: Array, level: Array, eps: float
) -> tuple[Any, ...]:
    offset, is_whole = total / n, products.ndim == 2
    variance = ((products.diagonal() if is_whole else products) / n - offset**2).copy()
    mean, size = shift + offset / scale, peak / scale
    is_finite = (np.abs(variance) < np.inf).all()
    is_precise = (peak == 0) | ((peak > LEAST_PEAK) & (offset**2 <= MOST_OFFSET * variance))
    varies = size > 2 * eps * np.abs(mean)  # or else it only rounds differently
    inverse = np.where(varies, 1 / np.sqrt(np.abs(variance)), 0).copy()
    deviation = np.where(varies, np.sqrt(np.abs(variance)) / scale, 0)
    correlation = (
        (products / n - offset[:, None] * offset) * inverse * inverse[:, None] if is_whole else inverse[:0]
    )
    return (
        mean,
        _scale_for(size),
        deviation,
        correlation,
        (level * varies).any(),
        is_finite,
        is_finite & is_precise.all(),
    )


def measure(recording: Recording, picks: Array | None = None) -> Spread:
    purpose = f"The covariance of {recording.n_columns:,} columns"
    recording.runtime.budget.require(BYTES_PER_COVARIANCE * recording.width**2, purpose)
    return _measure(recording, Survey, picks)


def measure_columns(recording: Recording, picks: Array | None = None) -> Spread:
    """The same without the correlations, which wide data has no room for."""
    return _measure(recording, ColumnSurvey, picks)


def _measure(recording: Recording, survey: type[Survey], picks: Array | None) -> Spread:
    rows = _Surveyor(recording, survey, picks)
    with np.errstate(all="ignore"):
        real = spread_of(rows, _pilot(recording), arithmetic_eps(recording.dtype))
    if not real.is_finite:
        raise ValueError("X holds values so large that their differences overflow. Scale it down.")
    real.rounding = functools.cache(functools.partial(rounding_noise, recording, real.deviation))
    real.picked = rows.picked
    return _as_complex(real) if recording.is_complex else real


@dataclass
class _Surveyor:
    recording: Recording
    request: type[Survey]
    picks: Array | None
    picked: list[Array] = field(default_factory=list)

    def survey(self, shift: Array, scale: Array) -> tuple[int, Array, Array, Array, Array]:
        sums = self.recording.reduce(self.request(shift, scale, self.picks))
        if sums is None or sums.n < 2:
            count = 0 if sums is None else sums.n
            raise NoVariance(f"X has {count} usable sample(s) (rows). At least 2 are needed.")
        if not np.isfinite(sums.total).all() and len(
            (bad := self.recording.reduce(FirstNonFinite())).numbers
        ):
            raise self.recording.non_finite_error(bad.numbers[0], bad.rows[0])
        self.picked = sums.picked
        return sums[:-1]


def arithmetic_eps(dtype: np.dtype[Any]) -> float:
    """That of the arithmetic from which values of this type come. Shorter types are only for storage."""
    return float(np.finfo(np.float32 if dtype == np.float32 else np.float64).eps)


def _pilot(recording: Recording) -> Array:
    n_rows = min(PILOT_ROWS, max(PILOT_NUMBERS // recording.width, FEWEST_PILOT_ROWS), recording.n_rows)
    recording.runtime.budget.require(SCRATCH_PER_NUMBER * n_rows * recording.width, "Reading the first rows")
    rows = recording.take(np.arange(n_rows)).astype(np.float64, copy=False)
    return rows if len(rows) else np.zeros((1, recording.width))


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
