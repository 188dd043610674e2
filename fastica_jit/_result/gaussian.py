"""Which components nothing tells from Gaussian noise of their spectrum: no contrast, skew, peak or shape."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy import fft

from .._core.component_requests import Histogram
from .._core.grid import cell_edges
from .._core.linalg import autocorrelation, real_parts
from .._core.rules import found_by_chance
from .._core.types import Array
from .._prepare.prepared import Prepared
from .._prepare.rounding import stretches_of
from .._solvers.densities import CELLS, CHANCE_INFORMATION, Shape
from .._solvers.solution import Solution, look_gaussian

LEAST_ROWS_PER_COMPONENT = 2
"""With fewer, each component can single out a row of any noise."""
ALIKE = 0.4
"""Neighbours that correlate less inflate a variance by about 13% at most."""
SERIES_ROWS, STRETCHES = 2048, 4
"""A spectrum is measured on so many rows, from several places, since it may change as a siren's does."""
MOST_NUMBERS = 2**21
"""Wide data gets shorter series."""
SPANS = 256
"""A series measures a memory well if it is so many times as long."""
THINNING = 8
PLAIN_SHAPE = 1.0
"""A uniform density's information. A wave with as much is no narrow band of noise."""
INFORMATION_PER_MEMORY = 60.0
"""What each further row that counts as one adds to CHANCE_INFORMATION, which is mostly lone stragglers."""
PEAK_CHANCE, PEAK_FITTING = 0.001, 4.0
"""In d dimensions and n rows that count as m, noise stays under the peak
sqrt(2 log(n d / PEAK_CHANCE)) + sqrt(d min(1, PEAK_FITTING d / m)). The second term is what a search adds.
"""
_LEAST_SIZES = np.abs(np.insert(cell_edges(CELLS), CELLS // 2, 0))
"""The least |y| in each cell of a histogram."""


class Memory(NamedTuple):
    """How many rows of each component count as one: the sums of rho(lag)^3 and of rho(lag)^4 over all lags.

    They inflate the variance of a Gaussian's odd and even statistics. Lower powers do not enter, since the
    mean and the variance are fixed (Lomnicki, 1961).
    """

    odd: Array
    even: Array

    @classmethod
    def of(
        cls, series_of: Callable[[Array, Array], Array], k: int, n: int, length: int = SERIES_ROWS
    ) -> Self:
        """`series_of` gives the chosen of k components at some of n rows. Slow ones get ever sparser rows."""
        memory, is_slow = np.ones((2, k)), np.ones(k, bool)
        stride = 1
        while is_slow.any():
            series = series_of(is_slow, stride * stretches_of(n // stride, STRETCHES, length // STRETCHES))
            found = _sums_over_lags(series) if series.size else np.ones((2, len(series)))
            memory[:, is_slow] = np.maximum(np.where(found > 1, stride * found, 1), memory[:, is_slow])
            is_slow[is_slow] = (SPANS * found[1] > series.shape[1]) & (length * stride < n)
            stride *= THINNING
        return cls(*memory)


def find_gaussian(prepared: Prepared, solution: Solution) -> Array:
    return are_noise(measure_significance(prepared, solution.w, solution.significance))


def are_noise(significance: Array) -> Array:
    return look_gaussian(significance, _reached_by_noise)


def _reached_by_noise(dimensions: Array) -> Array:
    """In one fit of some hundreds. Solvers ask for more, since a false source costs them many steps."""
    return 1 + 2 * dimensions**0.5


def measure_significance(prepared: Prepared, w: Array, by_contrast: Array) -> Array:
    """`overall_significance`, where only the components that the contrast leaves in doubt cost a pass."""
    samples, (k, width) = prepared.samples, w.shape
    if samples.n < LEAST_ROWS_PER_COMPONENT * k:
        return np.zeros(k)
    memory = _memory(prepared, w) if are_alike(w @ prepared.opening.T) else Memory(np.ones(k), np.ones(k))
    significance = by_contrast / memory.even**0.5
    (doubtful,) = np.nonzero(significance < found_by_chance(width))
    if len(doubtful):
        parts = real_parts(w[doubtful])
        each = doubtful.repeat(len(parts) // len(doubtful))  # a complex component has two parts
        counts = samples.reduce(Histogram(parts, CELLS))
        own = Memory(memory.odd[each], memory.even[each])
        np.maximum.at(significance, each, overall_significance(by_contrast[each], counts, own, width - k))
    return significance


def overall_significance(by_contrast: Array, counts: Array, memory: Memory, n_unsought: int = 0) -> Array:
    """How far each component is from noise, in standard errors, by the statistic that shows it best.

    `by_contrast` takes the rows for independent, and `counts` are histograms. All may be stacks of problems.
    """
    n = counts.sum(axis=-1)
    shape = Shape.of_counts(counts, n)
    by_skewness = np.sqrt(n * shape.by_skewness / (3 * memory.odd))
    for_shape = np.where(shape.by_density > PLAIN_SHAPE, memory.odd, np.maximum(*memory))
    excess = n * shape.by_density - CHANCE_INFORMATION - INFORMATION_PER_MEMORY * (for_shape - 1)
    by_shape = np.sqrt(np.maximum(excess, 0) / (2 * for_shape))
    significance = np.maximum(by_contrast / memory.even**0.5, np.maximum(by_skewness, by_shape))

    d = np.maximum(are_noise(significance).sum(axis=-1, keepdims=True) + n_unsought, 1)
    fitted = d * np.minimum(PEAK_FITTING * d * memory.even / n, 1)
    by_chance = np.sqrt(2 * np.log(n * d / PEAK_CHANCE)) + np.sqrt(fitted)
    peaks = np.max(_LEAST_SIZES * (counts > 0), axis=-1)
    return np.where(peaks > by_chance, np.inf, significance)


def are_alike(opening: Array) -> Array:
    """Whether neighbouring rows may be, given each component's first values. They may be a stack."""
    is_silent = (opening[..., :1] == opening[..., -1:]).all(axis=(-2, -1))
    return is_silent | (autocorrelation(opening).max(axis=-1) >= ALIKE)


def _memory(prepared: Prepared, w: Array) -> Memory:
    recording = prepared.recording
    length = min(SERIES_ROWS, max(MOST_NUMBERS // recording.width, 2 * SPANS))

    def memory_of(some: Array) -> Memory:
        def series(is_chosen: Array, index: Array) -> Array:
            return prepared.components(index, some[is_chosen]).T

        return Memory.of(series, len(some), recording.n_rows, length)

    return Memory(*np.hstack([memory_of(some) for some in recording.runtime.batches(w, length)]))


def _sums_over_lags(series: Array) -> Array:
    """(2, components): those of rho^3 and of rho^4."""
    centred = np.ascontiguousarray((series - series.mean(axis=-1, keepdims=True)).real, np.float32)
    spectrum = fft.rfft(centred, 2 << (series.shape[-1] - 1).bit_length())  # padded, so that no lag wraps
    covariances = fft.irfft(spectrum * spectrum.conj())
    rho = covariances / (covariances[..., :1] + np.finfo(np.float32).tiny)
    squares = rho * rho
    return np.array([np.vecdot(squares, rho), np.vecdot(squares, squares)])
