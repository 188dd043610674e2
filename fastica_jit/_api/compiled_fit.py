"""The control code of `_prepare`, `_solvers` and `_result`, compiled into one whole fit.

A problem is left undone if it may need more: the screen, or its rank or its units to be found.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._backends.compiled import PlainRows, PlainTiles, contrast_with
from .._compiler.formulas import formula
from .._compiler.jit import allocating_kernel, control
from .._compiler.linking import Strided
from .._compiler.records import record
from .._core.linalg import gram_schmidt, inverse, product, unit_rows
from .._core.types import Array, Scalar
from .._kernels.series import repeats_a_value
from .._prepare.axes import Axes
from .._prepare.prepared import OPENING_ROWS
from .._prepare.spread import PILOT_ROWS, Spread, spread_of
from .._prepare.tails import bulk_stride, bulk_whitening, length_counts, may_have_any, wild_limit
from .._prepare.units import UNIT_GAP, one_unit
from .._prepare.whitening import (
    LEAST_DEVIATION,
    SECOND_LOOK,
    axes_of,
    factors_of,
    inflation_of,
    may_be_rounding,
)
from .._result.gaussian import find_gaussian
from .._result.order import arranged, by_variance
from .._solvers.driver import SilentDriver, silent_driver
from .._solvers.objective import Objective
from .._solvers.shared_peaks import DOMINANT
from .._solvers.solution import Solution
from .._solvers.stages import GIVEN, RANDOM, separate
from .starts import LEAST_NEW

NOT_FINITE, UNFIT, ROUNDING, UNITS, FILLS = (2**bit for bit in range(5))
"""What may be wrong with a problem, as bits. The last three call for a closer look."""

SCALARS = "findings", "n_iter", "n_steps", "n_passes", "refinements", "gains_noise", "scale", "amplification"
FINDINGS, N_ITER, N_STEPS, N_PASSES, REFINEMENTS, GAINS_NOISE, SCALE, AMPLIFICATION, ARRAYS = range(9)
"""Where an entry holds each of those, and where its arrays begin."""


@functools.lru_cache(maxsize=16)
def entry_type(k: int, p: int) -> np.dtype[Any]:
    """What compiled code writes of each problem, all as float64 and in this order."""
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(SCALARS, ())
    shapes |= dict.fromkeys(["mean", "deviation", "inflation"], (p,))
    shapes |= dict.fromkeys(["variances", "shares", "gaussian", "unsettled", "extraction_order"], (k,))
    shapes |= {"w": (k, k), "unmixing": (k, p), "mixing": (p, k), "matrix": (k, p), "inverse": (p, k)}
    return np.dtype([(name, np.float64, shape) for name, shape in shapes.items()])


class Options(NamedTuple):
    start_kind: int
    rescues: bool
    unmixes_peaks: bool
    screens: bool
    eps: float


@allocating_kernel
def fit_each(
    stack: Strided,
    lengths: Array,
    starts: Array,
    entries: Array,
    algorithm: Any,
    traits: Array,
    options: Options,
    tol: float,
    max_iter: int,
    long_fit: int,
) -> Array:
    """Fill the entries, and give the turn of every step."""
    history = np.empty(0)
    for index in range(len(stack)):
        driver = silent_driver(tol, max_iter, long_fit)
        rows = PlainRows(stack[index, : lengths[index]])
        entry = entries[index]
        entry[FINDINGS] = _fit(rows, starts[index], algorithm, traits, options, driver, entry)
        history = _extended(history, driver.turns, driver.n_steps)
    return history


@control
def _fit(
    rows: PlainRows,
    start: Array,
    algorithm: Any,
    traits: Array,
    options: Options,
    driver: SilentDriver,
    entry: Array,
) -> int:
    """Its findings."""
    (n, p), k = rows.rows.shape, len(start)
    spread = plain_spread(rows, options.eps)
    if not spread.is_finite:
        return NOT_FINITE
    all_vary, may_have_units = _survey_deviations(spread.deviation)
    if not all_vary or (spread.has_runs and options.screens):
        return UNFIT
    root, left, eigenvalues = factors_of(spread)
    if eigenvalues[0] < SECOND_LOOK * eigenvalues[-1]:
        return UNFIT
    prepared = plain_prepared(rows, axes_of(spread, one_unit(spread.deviation), False, root, left, p, k))
    if options.unmixes_peaks and prepared.largest_square >= DOMINANT * n:
        return UNFIT
    findings = ROUNDING * may_be_rounding(eigenvalues[0]) + UNITS * may_have_units
    if options.screens:
        if may_have_any(prepared.opening, prepared.largest_square, n, k) and _has_wild_rows(prepared.samples):
            return UNFIT
        findings += FILLS * repeats_a_value(rows.rows)

    axes, w = prepared.axes, start
    if options.start_kind == RANDOM:
        w = axes.start_from(start)
    elif options.start_kind != GIVEN:
        w = product(start, axes.inverse)
    if options.start_kind != RANDOM and not are_independent(w, LEAST_NEW):
        return UNFIT
    found = separate(
        algorithm,
        Objective(prepared.samples, contrast_with(traits)),
        w,
        options.start_kind,
        options.rescues,
        driver,
    )
    if not _write_result(prepared, found, entry[ARRAYS + 3 * p :]):
        return UNFIT
    _write_columns(entry[ARRAYS:], axes.mean, spread.deviation, left)
    entry[N_ITER], entry[N_STEPS], entry[N_PASSES] = driver.n_iter, driver.n_steps, rows.n_read / n
    entry[REFINEMENTS], entry[GAINS_NOISE] = found.refinements, found.gains_noise
    entry[SCALE], entry[AMPLIFICATION] = axes.scale[0], axes.amplification
    return findings


@control
def _has_wild_rows(samples: PlainTiles) -> bool:
    n, width = samples.n, samples.width
    columns, stride = samples.columns(), bulk_stride(n, width)
    centre, matrix = bulk_whitening(samples.scatter(stride).columns() if stride > 1 else columns)
    return wild_limit(length_counts(columns, centre, matrix), n, width)[0]


@control
def _write_result(prepared: Any, found: Solution, out: Array) -> bool:
    """Whether it is finite."""
    axes = prepared.axes
    mixing = product(axes.inverse, inverse(found.w))
    order, signs = by_variance(axes, mixing)
    w, unmixing, mixing, shares, places = arranged(found.w, mixing, axes.matrix, axes.scale, order, signs)
    gaussian = find_gaussian(prepared, found)
    _write_components(out, axes.variances, shares, gaussian, order, found.unsettled, places)
    return _write_matrices(out[5 * len(w) :], w, unmixing, mixing, axes.matrix, axes.inverse)


def _write(out: Array, *parts: Array) -> None:
    first = 0
    for part in parts:
        out[first : first + part.size] = part.reshape(part.size) if part.ndim > 1 else part
        first = first + part.size


@formula
def _write_columns(out: Array, mean: Array, deviation: Array, left: Array) -> None:
    _write(out, mean, deviation, inflation_of(left))


@formula
def _write_components(
    out: Array,
    variances: Array,
    shares: Array,
    gaussian: Array,
    order: Array,
    unsettled: Array,
    places: Array,
) -> None:
    _write(out, variances, shares, gaussian[order], unsettled, places)


@formula
def _write_matrices(
    out: Array, w: Array, unmixing: Array, mixing: Array, matrix: Array, inverse: Array
) -> Scalar:
    _write(out, w, unmixing, mixing, matrix, inverse)
    return (np.abs(w) < np.inf).all()


@formula
def _extended(history: Array, turns: Array, n_steps: int) -> Array:
    return np.concatenate([history, turns[:n_steps]])


@formula
def _survey_deviations(deviation: Array) -> tuple[bool, bool]:
    return deviation.min() >= LEAST_DEVIATION, deviation.max() > UNIT_GAP**0.5 * deviation.min()


@control
def are_independent(w: Array, least_sine: float) -> bool:
    unit = unit_rows(w)
    return _least_overlap(gram_schmidt(unit), unit) > least_sine


@formula
def _least_overlap(rows: Array, others: Array) -> float:
    return np.vecdot(rows, others).min()


@record
class PlainPrepared:
    """A `Prepared`, for compiled code."""

    rows: PlainRows
    axes: Axes
    samples: Any
    """`PlainTiles`."""
    largest_square: float
    opening: Array
    n_rows: int

    def components(self, index: Array, w: Array) -> Array:
        return _projected(self.rows.take(index), self.axes.mean, product(w, self.axes.matrix))


@control
def plain_spread(rows: PlainRows, eps: float) -> Spread:
    return spread_of(rows, rows.first(PILOT_ROWS), eps)


@control
def plain_prepared(rows: PlainRows, axes: Axes) -> PlainPrepared:
    samples, largest_square = rows.pack(axes.mean, axes.matrix, axes.is_benign)
    opening = _opening(samples.tiles, min(samples.n, OPENING_ROWS))
    return PlainPrepared(rows, axes, samples, largest_square, opening, samples.n)


@formula
def _opening(tiles: Array, length: int) -> Array:
    return tiles[0, :, :length].astype(np.float64)


@formula
def _projected(rows: Array, mean: Array, matrix: Array) -> Array:
    return matrix @ (rows - mean).T
