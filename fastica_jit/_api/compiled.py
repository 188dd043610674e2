"""Whole fits without the interpreter, for a stack of small problems.

It is the control code of `_prepare`, `_solvers` and `_result`, compiled. A problem is left undone if it may
need more: the screen, or its rank or its units to be found.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._backends.compiled import PlainRows, PlainTiles, contrast_with, traits_of
from .._compiler import jit
from .._compiler.formulas import formula
from .._compiler.jit import allocating_kernel, control
from .._compiler.linking import Strided
from .._compiler.records import record
from .._contrasts import BUILT_IN
from .._core.fits import Fits
from .._core.linalg import gram_schmidt, inverse, product, unit_rows
from .._core.recording import Recording
from .._core.types import Array, Scalar
from .._kernels.series import repeats_a_value
from .._prepare.axes import Axes
from .._prepare.fills import have_fills
from .._prepare.prepared import OPENING_ROWS
from .._prepare.preparing import precision_for
from .._prepare.rounding import Storage, examined_rows, is_above_rounding, noise_of
from .._prepare.spread import PILOT_ROWS, Spread, arithmetic_eps, spread_of
from .._prepare.tails import bulk_stride, bulk_whitening, length_counts, may_have_any, wild_limit
from .._prepare.units import UNIT_GAP, may_differ, one_unit
from .._prepare.whitening import (
    LEAST_DEVIATION,
    SECOND_LOOK,
    axes_of,
    factors_of,
    inflation_of,
    may_be_rounding,
)
from .._result import ICAResult
from .._result.gaussian import find_gaussian
from .._result.order import arranged, by_variance
from .._result.report import Method, ending
from .._result.stacked import result_at, whitening_at
from .._runtime.runtime import FEWEST_NUMBERS, Runtime
from .._solvers.driver import Course, Driver, SilentDriver, silent_driver
from .._solvers.objective import Objective
from .._solvers.shared_peaks import DOMINANT
from .._solvers.solution import Solution
from .._solvers.stages import ALGORITHMS, GIVEN, RANDOM, Solver, separate
from .starts import LEAST_NEW

SMALL_NUMBERS, MOST_WORK = FEWEST_NUMBERS, 2**23
"""A problem is small if n p <= NUMBERS, so that its survey is one task, and n p^2 <= WORK, so that no pass is
coarse and Ctrl-C is soon heard. Beyond, the interpreter takes little of the time."""
LEAST_ROWS_PER_COLUMN = 4
"""With fewer, the rank and the screen have cases of their own."""
MOST_PROBLEMS = 64
BYTES_NEEDED = 2**23
"""For the largest problem that is small, or for a stack of as many numbers."""

NOT_FINITE, UNFIT, ROUNDING, UNITS, FILLS = (2**bit for bit in range(5))
"""What may be wrong with a problem, as bits. The last three call for a closer look."""

_loaded: set[str] = set()


def can_compile(solver: Solver, driver: Driver) -> bool:
    is_plain = type(solver.contrast) in BUILT_IN and solver.second_look != "adaptive" and not driver.callback
    return jit.ENABLED and is_plain and precision_for(driver.tol, solver.contrast) is np.float32


def is_loaded(solver: Solver) -> bool:
    return solver.algorithm in _loaded


def is_small(runtime: Runtime, n: int, p: int) -> bool:
    is_within = n * p <= SMALL_NUMBERS and n * p * p <= MOST_WORK
    return is_within and n >= LEAST_ROWS_PER_COLUMN * p and runtime.budget.fits(BYTES_NEEDED)


def stack_size(n: int, p: int) -> int:
    """So many problems outweigh Python, and still fit the cache."""
    return max(1, min(MOST_PROBLEMS, SMALL_NUMBERS // (n * p)))


class Problems(NamedTuple):
    rows: Array
    """(problems, rows, columns), in float64."""
    lengths: Array
    """The rows that each one has."""
    storage: Storage
    eps: float
    has_one_unit: bool

    @classmethod
    def like(cls, recording: Recording, rows: Array, lengths: Array) -> "Problems":
        """Of rows that are stored as the recording's are."""
        rows = np.require(rows, np.float64, ["ALIGNED"])
        return cls(
            rows, lengths, Storage.of(recording), arithmetic_eps(recording.dtype), recording.has_one_unit
        )


@functools.lru_cache(maxsize=16)
def _entry_type(k: int, p: int) -> np.dtype[Any]:
    """What compiled code writes of each problem, all as float64 and in this order."""
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(
        ["findings", "n_iter", "n_steps", "n_passes", "refinements", "gains_noise"], ()
    )
    shapes |= {"scale": (), "amplification": (), "mean": (p,), "deviation": (p,), "inflation": (p,)}
    shapes |= dict.fromkeys(["variances", "shares", "gaussian", "unsettled", "extraction_order"], (k,))
    shapes |= {"w": (k, k), "unmixing": (k, p), "mixing": (p, k), "matrix": (k, p), "inverse": (p, k)}
    return np.dtype([(name, np.float64, shape) for name, shape in shapes.items()])


@dataclass(frozen=True)
class Fitted:
    entries: Array
    fits: Fits
    """Views of those. Its history is all the problems', one after the other."""
    is_done: Array

    @property
    def is_finite(self) -> Array:
        return self.entries["findings"] != NOT_FINITE

    @property
    def is_ordinary(self) -> Array:
        """Whether `Fits` can say all that there is to say."""
        entries = self.entries
        is_remarkable = entries["refinements"] + entries["gains_noise"] + entries["unsettled"].sum(axis=1)
        return (is_remarkable == 0) & (entries["n_steps"] == entries["n_iter"])

    def unsettled(self, index: int) -> Array:
        """In the solver's order."""
        return self.entries["unsettled"][index] > 0

    def course(self, index: int) -> Course:
        n_steps = self.entries["n_steps"]
        first = int(n_steps[:index].sum()) if index else 0
        return Course(
            int(self.fits.n_iter[index]), self.fits.history[first : first + int(n_steps[index])].copy(), False
        )

    def result(self, index: int, method: Method, like: Recording) -> ICAResult:
        entry, converged = self.entries[index], not self.unsettled(index).any()
        how = ending(method, self.course(index), converged, int(entry["refinements"]), entry["gains_noise"])
        return result_at(self.fits, index, whitening_at(self.fits, index, like.names, like.dimension), **how)

    def with_histories(self) -> Fits:
        """With a row of history for each ordinary fit."""
        n_steps, is_kept = self.entries["n_steps"].astype(int), self.is_ordinary
        is_step = np.arange(n_steps[is_kept].max(initial=0)) < (n_steps * is_kept)[:, None]
        history = np.zeros(is_step.shape)
        history[is_step] = self.fits.history[is_kept.repeat(n_steps)]
        return self.fits._replace(history=history)


def fit_stack(
    stack: Problems, starts: Array, start_kind: int, solver: Solver, screen: bool, driver: Driver
) -> Fitted:
    """The driver gives only its tolerance and its budget."""
    count, k, p = starts.shape[0], starts.shape[1], stack.rows.shape[2]
    entries = np.zeros(count, _entry_type(k, p))
    history = _fit_each(
        stack.rows,
        stack.lengths,
        np.require(starts, np.float64, ["C", "W"]),
        entries.view(np.float64).reshape(count, -1),
        ALGORITHMS[solver.algorithm],
        traits_of(solver.contrast),
        Options(start_kind, bool(solver.second_look), solver.unmixes_peaks, screen, stack.eps),
        driver.tol,
        driver.max_iter,
        driver.long_fit,
    )
    _loaded.add(solver.algorithm)
    fits = Fits._make([*(entries[name] for name in Fits._fields[:-1]), history])
    findings = entries["findings"].astype(int)
    return Fitted(entries, fits, _are_harmless(findings, stack, entries) if findings.any() else findings == 0)


def _are_harmless(findings: Array, stack: Problems, entries: Array) -> Array:
    """Whether the tests of `_prepare` find the full rank, one unit and no fill value."""
    is_sound = findings & (NOT_FINITE | UNFIT) == 0

    def having(finding: int) -> Iterator[tuple[Array, Array]]:
        """Those problems, in groups of one length, with their rows."""
        (chosen,) = (is_sound & (findings & finding > 0)).nonzero()
        for n in set(stack.lengths[chosen].tolist()):
            group = chosen[stack.lengths[chosen] == n]
            yield group, stack.rows[:, :n] if len(group) == len(findings) else stack.rows[group, :n]

    for group, _ in () if stack.has_one_unit else having(UNITS):
        is_sound[group] = ~may_differ(np.sort(entries["deviation"][group])[:, ::-1])
    for group, rows in having(ROUNDING):
        examined = rows[:, examined_rows(*rows.shape[1:])].transpose(1, 0, 2)
        noise = noise_of(
            examined.reshape(len(examined), -1), entries["deviation"][group].ravel(), stack.storage
        )
        is_sound[group] = is_above_rounding(entries["inflation"][group], noise.reshape(len(group), -1))
    for group, rows in having(FILLS):
        is_sound[group] = ~have_fills(rows)
    return is_sound


class Options(NamedTuple):
    start_kind: int
    rescues: bool
    unmixes_peaks: bool
    screens: bool
    eps: float


@allocating_kernel
def _fit_each(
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
        entries[index, 0] = _fit(rows, starts[index], algorithm, traits, options, driver, entries[index])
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
    if not _write_result(prepared, found, entry[8 + 3 * p :]):
        return UNFIT
    entry[1], entry[2], entry[3] = driver.n_iter, driver.n_steps, rows.n_read / n
    entry[4], entry[5], entry[6], entry[7] = (
        found.refinements,
        found.gains_noise,
        axes.scale[0],
        axes.amplification,
    )
    _write_columns(entry[8:], axes.mean, spread.deviation, left)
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
