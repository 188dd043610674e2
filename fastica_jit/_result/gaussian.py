"""Which components the data cannot tell from Gaussian noise, given that neighbouring rows may be alike."""

from collections.abc import Callable

import numpy as np

from .._core.linalg import autocorrelation, real_parts
from .._core.types import Array
from .._prepare.prepared import Prepared
from .._solvers.densities import Shape
from .._solvers.solution import Solution, look_gaussian
from .._solvers.subsamples import about

LEAST_ROWS_PER_COMPONENT = 2
"""With fewer, each component can single out a row of any noise."""
ALIKE = 0.4
"""Neighbours that correlate less inflate a variance by about 5% at most."""
SERIES_ROWS = 2048
MOST_NUMBERS = 2**21
"""Wide data gets shorter series."""
SPANS = 64
"""A series measures a memory well if it is so many times as long."""
THINNING = 8
PLAIN_SHAPE = 1.0
"""A uniform density's information. Slow waves and steps have few independent rows, but no less than this."""


def find_gaussian(prepared: Prepared, solution: Solution) -> Array:
    return look_gaussian(allow_for_rows(prepared, solution.w, solution.significance))


def allow_for_rows(prepared: Prepared, w: Array, significance: Array) -> Array:
    """Each component's `significance`, which takes the rows for independent, cut down to what they show."""
    if prepared.samples.n < LEAST_ROWS_PER_COMPONENT * len(w):
        return np.zeros(len(w))
    if not are_alike(w @ prepared.opening.T):
        return significance
    information = Shape.of(about(prepared.samples, SERIES_ROWS), real_parts(w)).by_density
    is_plain = information.reshape(len(w), -1).max(axis=1) > PLAIN_SHAPE
    memory = np.ones(len(w))
    if not is_plain.all():
        memory[~is_plain] = _memory(prepared, w[~is_plain])
    return significance / memory**0.5


def are_alike(opening: Array) -> Array:
    """Whether neighbouring rows may be, given each component's first values. They may be a stack."""
    is_silent = (opening[..., :1] == opening[..., -1:]).all(axis=(-2, -1))
    return is_silent | (autocorrelation(opening).max(axis=-1) >= ALIKE)


def _memory(prepared: Prepared, w: Array) -> Array:
    """How many rows of each component count as one. Slow components are measured on ever sparser rows."""
    length = min(SERIES_ROWS, max(MOST_NUMBERS // prepared.recording.width, 8 * SPANS))
    recording = prepared.recording

    def memory_of(some: Array) -> Array:
        def series(is_chosen: Array, index: Array) -> Array:
            return prepared.components(index, some[is_chosen]).T

        return memory_by(series, len(some), recording.n_rows, length)

    return np.concatenate([memory_of(some) for some in recording.runtime.batches(w, length)])


def memory_by(series_of: Callable[[Array, Array], Array], k: int, n: int, length: int = SERIES_ROWS) -> Array:
    """The same for k components, where `series_of` gives the chosen ones at some of the n rows."""
    memory, is_slow = np.ones(k), np.ones(k, bool)
    stride = 1
    while is_slow.any():
        first = max(0, n - length * stride) // 2
        series = series_of(is_slow, np.arange(first, min(n, first + length * stride), stride))
        found = _inflation(series) if series.size else np.ones(len(series))
        memory[is_slow] = np.maximum(stride * found, memory[is_slow])
        is_slow[is_slow] = (SPANS * found > series.shape[1]) & (length * stride < n)
        stride *= THINNING
    return memory


def _inflation(series: Array) -> Array:
    """The sum of rho(lag)^4 over all lags, by which memory inflates the variance of a Gaussian's kurtosis.

    The other statistics start at the same power, since the mean and variance are fixed (Lomnicki, 1961).
    """
    centred = np.ascontiguousarray((series - series.mean(axis=-1, keepdims=True)).real, np.float32)
    spectrum = np.fft.rfft(centred, 2 << (series.shape[-1] - 1).bit_length())  # padded, so that no lag wraps
    covariances = np.fft.irfft(spectrum * spectrum.conj())
    squares = (covariances / (covariances[..., :1] + np.finfo(np.float32).tiny)) ** 2
    return np.maximum(np.vecdot(squares, squares), 1)
