"""The kernel that fits a stack of small problems."""

import math
from typing import NamedTuple

from ..._core.fits import Fits
from ..._core.types import Array
from ..histogram import histogram
from ..ir import keep_compact
from ..jit import Strided, kernel, spliced
from ..layout import TILE, count_tiles
from ..project import pack
from .axes import factorize, make_principal, measure, repeats_a_value
from .maps import arrange, total_deviation, whiten_start, write_axes, write_maps
from .orthogonal import orthogonalize
from .room import DEVIATION, GAUSSIAN, LEVEL, MEAN, ROWS_OF_W, SCALE, STEPS, Frame, Problem, Search
from .rows import copy, overlap, peak
from .solver import Goal, solve

FAILED, UNSETTLED, SETTLED = range(3)
PASSES_BESIDE_STEPS = 3
"""For the covariance, the whitening and the histograms."""


class Options(NamedTuple):
    goal: Goal
    eps: float
    """The rounding of the type in which the rows are stored."""
    start_kind: int
    allows_runs: bool


class Evidence(NamedTuple):
    """What the checks of each fit need. Its components are in their final order."""

    outcome: Array
    reach: Array
    deviation: Array
    inflation: Array
    """The diagonal of the inverse correlation."""
    point: Array
    repeats: Array
    """Whether a sample of some column has a value twice, as it would a fill value."""
    opening: Array
    """The first white rows, with a row for each axis."""
    counts: Array
    """Each component's histogram."""


@kernel
def fit_each(
    stack: Strided,
    lengths: Array,
    starts: Strided,
    options: Options,
    frame: Frame,
    problem: Problem,
    search: Search,
    cells: Array,
    fits: Fits,
    evidence: Evidence,
) -> None:
    """Fit stack[i, :lengths[i]] from starts[i]. Only rows of full rank get an outcome."""
    keep_compact()
    columns, correlation, root, left, tile = frame
    w, history = search.ws[0], fits.history
    k, p = len(w), len(root)
    for index in range(len(stack)):
        n = lengths[index]
        rows, tiles = stack[index, :n], problem.tiles[: count_tiles(n)]
        if not measure(rows, options.eps, tile, columns, correlation):
            continue
        if peak(columns, LEVEL) and not options.allows_runs:
            continue
        evidence.repeats[index] = repeats_a_value(rows, tile[0])
        if factorize(correlation, columns, options.eps, root, left) < p:
            continue
        make_principal(root, left)
        pack(rows, columns[MEAN], columns[SCALE], left[:k, :p], tile, tiles, evidence.reach[index:])
        whiten_start(starts[index], options.start_kind, root, columns, w)
        if not orthogonalize(w, False, problem.matrices):
            continue
        is_settled = solve(problem, n, options.goal, search, history[index])
        n_iter = fits.n_iter[index] = problem.spent[STEPS]
        # With no step to spare, the search for false pairs may have been cut short.
        evidence.outcome[index] = SETTLED if is_settled and n_iter < history.shape[1] else UNSETTLED
        fits.n_passes[index] = PASSES_BESIDE_STEPS + problem.spent[ROWS_OF_W] / k
        _record_fit(frame, problem, search, fits, index)
        _record_evidence(frame, problem, search, n, cells, evidence, index)


@spliced
def _record_fit(frame: Frame, problem: Problem, search: Search, fits: Fits, index: int) -> None:
    """It leaves w sorted and signed."""
    columns, scratch, root, left, _ = frame
    w, order = search.ws[0], problem.order
    k = len(w)
    arrange(w, root[:k], scratch[:k], order)
    write_maps(w, left[:k], root[:k], columns, scratch[:k], fits.unmixing[index], fits.mixing[index])
    write_axes(frame, fits.matrix[index], fits.inverse[index], fits.variances[index])
    copy(w, fits.w[index])
    fits.scale[index] = total_deviation(columns)
    for i in range(k):
        fits.extraction_order[index, order[i]] = i
        fits.shares[index, i] = overlap(scratch, i, scratch, i)
        fits.gaussian[index, i] = search.points[0, GAUSSIAN, order[i]]
    for j in range(len(left)):
        fits.mean[index, j] = columns[MEAN, j]
        fits.amplification[index] = max(fits.amplification[index], math.sqrt(overlap(left, j, left, j)))


@spliced
def _record_evidence(
    frame: Frame, problem: Problem, search: Search, n: int, cells: Array, evidence: Evidence, index: int
) -> None:
    counts, left, chosen = evidence.counts[index], frame.left, problem.chosen[: count_tiles(n)]
    copy(search.ws[0], problem.weights)
    histogram(problem.tiles, chosen, problem.weights, problem.panel, cells, counts)
    copy(problem.tiles[0], evidence.opening[index])
    for i in range(len(counts)):
        counts[i, counts.shape[1] // 2] -= -n % TILE  # the zeros that fill the last tile
        for row in range(evidence.point.shape[1]):
            evidence.point[index, row, i] = search.points[0, row, problem.order[i]]
    for j in range(len(left)):
        evidence.deviation[index, j] = frame.columns[DEVIATION, j]
        for i in range(len(left)):
            evidence.inflation[index, j] += left[i, j] * left[i, j]
