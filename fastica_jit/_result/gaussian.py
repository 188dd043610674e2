"""Which components nothing tells from Gaussian noise of their spectrum: no contrast, skew, peak or shape."""

from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control, table
from .._core.contrast import TINY
from .._core.grid import cell_edges
from .._core.linalg import autocorrelation, product, real_parts, take
from .._core.types import Array
from .._kernels.series import lagged_products
from .._prepare.prepared import Prepared
from .._prepare.rounding import stretches_of
from .._solvers.densities import CELLS, CHANCE_INFORMATION, informations
from .._solvers.solution import Solution, count_unsought, found_by_chance, look_gaussian

NOISE_OFFSET, NOISE_FACTOR = 1.0, 2.0
"""Noise in d dimensions reaches OFFSET + FACTOR sqrt(d) standard errors in one fit of some hundreds. Solvers
ask for more, since a false source costs them many steps."""
LEAST_ROWS_PER_COMPONENT = 2
"""With fewer, each component can single out a row of any noise."""
ALIKE = 0.4
"""Neighbours that correlate less inflate a variance by about 13% at most."""
SERIES_ROWS, STRETCHES = 2048, 4
"""A spectrum is measured on so many rows, from several places, since it may change as a siren's does."""
SERIES_NUMBERS = 2**21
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
ODD, EVEN = range(2)
"""The columns of a *memory*: how many rows count as one, for odd and for even statistics of a Gaussian.

They are the sums of rho(lag)^3 and of rho(lag)^4 over all lags. Lower powers do not enter, since the mean and
the variance are fixed (Lomnicki, 1961).
"""


@control
def find_gaussian(prepared: Prepared, solution: Solution) -> Array:
    return are_noise(
        measure_significance(prepared, solution.w, solution.significance), count_unsought(solution.w)
    )


@control
def are_noise(significance: Array, n_unsought: int = 0) -> Array:
    return look_gaussian(significance, n_unsought, NOISE_OFFSET, NOISE_FACTOR)


@control
def measure_significance(prepared: Prepared, w: Array, by_contrast: Array) -> Array:
    """How far each component is from noise, in standard errors, by the statistic that shows it best.

    `by_contrast` takes the rows for independent. Only the components that it leaves in doubt cost a pass.
    """
    n, (k, width) = prepared.samples.n, w.shape
    if n < LEAST_ROWS_PER_COMPONENT * k:
        return np.zeros(k)
    memory = _memory(prepared, w)
    significance, doubtful = _by_contrast(by_contrast, memory, width)
    if not len(doubtful):
        return significance
    counts = prepared.samples.histogram(real_parts(take(w, doubtful)), CELLS)
    by_density, by_skewness = informations(counts, n)
    return _by_shape(
        significance, doubtful, memory, by_density, by_skewness, counts, _least_sizes(), n, width - k
    )


@formula
def _by_contrast(for_independent_rows: Array, memory: Array, width: int) -> tuple[Array, Array]:
    significance = for_independent_rows / np.sqrt(memory[:, EVEN])
    return significance, np.flatnonzero(significance < found_by_chance(width))


@table
def _least_sizes() -> Array:
    """The least |y| in each cell of a histogram."""
    return np.abs(np.insert(cell_edges(CELLS), CELLS // 2, 0))


@formula
def _by_shape(
    by_contrast: Array,
    doubtful: Array,
    memory: Array,
    by_density: Array,
    by_skewness: Array,
    counts: Array,
    least_sizes: Array,
    n: int,
    n_unsought: int,
) -> Array:
    n_parts = by_density.size // doubtful.size  # a complex component has two
    each = doubtful[np.arange(by_density.size, like=counts) // n_parts].copy()
    odd, even = memory[each, ODD], memory[each, EVEN]
    for_shape = np.where(by_density > PLAIN_SHAPE, odd, np.maximum(odd, even))
    excess = n * by_density - CHANCE_INFORMATION - INFORMATION_PER_MEMORY * (for_shape - 1)
    chi_squared = np.maximum(n * by_skewness / (3 * odd), excess / (2 * for_shape))
    by_part = np.maximum(by_contrast[each], np.sqrt(chi_squared)).copy()

    d = np.maximum(look_gaussian(by_part, 0, NOISE_OFFSET, NOISE_FACTOR).sum() + n_unsought, 1)
    by_chance = np.sqrt(2 * np.log(n * d / PEAK_CHANCE)) + np.sqrt(
        d * np.minimum(PEAK_FITTING * d * even / n, 1)
    )
    by_part = np.where((least_sizes * (counts > 0)).max(axis=1) > by_chance, np.inf, by_part)
    significance = by_contrast.copy()
    significance[doubtful] = by_part.reshape(doubtful.size, n_parts).max(axis=1)
    return significance


@control
def _memory(prepared: Any, w: Array) -> Array:
    """Slow components are looked at again, in ever sparser rows."""
    n, stride = prepared.n_rows, 1
    length = min(SERIES_ROWS, max(SERIES_NUMBERS // len(prepared.axes.mean), 2 * SPANS))
    memory, slow = _at_first_sight(product(w, prepared.opening))
    while len(slow):
        series = _centred(prepared.components(_sparse_rows(n, stride, length), take(w, slow)))
        slow = _lengthen(memory, slow, lagged_products(series), stride, series.shape[1], length * stride < n)
        stride *= THINNING
    return memory


@formula
def _at_first_sight(opening: Array) -> tuple[Array, Array]:
    """No memory; and all components, if neighbouring rows may be alike."""
    k = opening.shape[0]
    is_silent = (opening[:, 1:] == opening[:, :-1]).all()
    are_alike = is_silent | (autocorrelation(opening).max() >= ALIKE)
    return np.full((k, 2), 1.0, like=opening), np.arange(k * are_alike, like=opening)


@formula
def _sparse_rows(n: int, stride: int, length: int) -> Array:
    return stride * stretches_of(n // stride, STRETCHES, length // STRETCHES)


@formula
def _centred(series: Array) -> Array:
    return (series - series.sum(axis=1, keepdims=True) / np.maximum(series.shape[1], 1)).real


@formula
def _lengthen(
    memory: Array, slow: Array, covariances: Array, stride: int, n_seen: int, has_more: bool
) -> Array:
    """Raise the memory of the `slow` components. Gives those that are too slow for so short a series."""
    rho = covariances / (np.abs(covariances).max(axis=1, keepdims=True) + TINY)
    for column, power in (ODD, 3), (EVEN, 4):
        found = 2 * (rho**power).sum(axis=1) - 1
        memory[slow, column] = np.maximum(np.where(found > 1, stride * found, 1), memory[slow, column])
    return slow[(SPANS * found > n_seen) & has_more]
