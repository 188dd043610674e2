"""Which components the data cannot tell from Gaussian noise, given that neighbouring rows may be alike."""

import numpy as np

from ._linalg import autocorrelation, real_parts
from ._prepare.prepared import Prepared
from ._solvers.densities import CHANCE_INFORMATION, rough_information
from ._solvers.subsamples import about
from ._types import Array

ALIKE = 0.4
"""Neighbours that correlate less inflate a variance by about 5% at most."""
SERIES_ROWS = 4096
MOST_NUMBERS = 2**21
"""Wide data gets shorter series."""
SPANS = 32
"""A series measures a memory well if it is so many times as long."""
THINNING = 8
PLAIN_SHAPE = 1.0
"""A uniform density's information. Slow waves and steps have few independent rows, but no less than this."""


def allow_for_memory(prepared: Prepared, w: Array, significance: Array) -> Array:
    """Each component's `significance`, which takes the rows for independent, cut down to what they show."""
    opening = prepared.opening @ w.T
    if len(opening) and autocorrelation(opening).max() < ALIKE:
        return significance
    some = about(prepared.samples, SERIES_ROWS)
    # Chance is allowed for already, since no significance is raised here.
    information = rough_information(some, real_parts(w)) + CHANCE_INFORMATION / some.n
    is_plain = information.reshape(len(w), -1).max(axis=1) > PLAIN_SHAPE
    return significance / np.where(is_plain, 1, _memory(prepared, w) ** 0.5)


def _memory(prepared: Prepared, w: Array) -> Array:
    """How many rows of each component count as one. Slow components are measured on ever sparser rows."""
    n = prepared.recording.n_rows
    length = min(SERIES_ROWS, max(MOST_NUMBERS // prepared.recording.width, 8 * SPANS))
    memory, is_slow, stride = np.ones(len(w)), np.ones(len(w), bool), 1
    while is_slow.any():
        first = max(0, n - length * stride) // 2
        series = prepared.white(np.arange(first, n, stride)[:length]) @ w[is_slow].T
        found = _inflation(series) if len(series) else np.ones(is_slow.sum())
        memory[is_slow] = np.maximum(stride * found, memory[is_slow])
        is_slow[is_slow] = (SPANS * found > len(series)) & (length * stride < n)
        stride *= THINNING
    return memory


def _inflation(series: Array) -> Array:
    """The sum of rho(lag)^4 over all lags, by which memory inflates the variance of a Gaussian's kurtosis.

    The other statistics start at the same power, since the mean and variance are fixed (Lomnicki, 1961).
    """
    centred = (series - series.mean(axis=0)).T
    power = np.abs(np.fft.fft(centred, 2 * len(series))) ** 2
    covariances = np.abs(np.fft.ifft(power))
    return ((covariances / (covariances[:, :1] + 1e-300)) ** 4).sum(axis=1).clip(1)
