"""The phases of a small fit, and the kernel that runs them for a stack of problems."""

import math
from typing import NamedTuple

from ..._core.fits import Fits
from ..._core.types import Array
from ..histogram import histogram
from ..ir import keep_compact
from ..jit import Strided, kernel, nested
from ..layout import TILE
from ..products import multiply_small
from ..project import pack
from .axes import factorize, leading_sign, make_principal, measure
from .orthogonal import normalize, orthogonalize
from .room import DEVIATION, GAUSSIAN, LEVEL, MEAN, ROWS_OF_W, SCALE, STEPS, WEIGHT, Frame, Problem, Search
from .rows import clear, copy, overlap, peak, scale, turn
from .solver import Goal, solve

RANDOM, WHITE, EARLIER = range(3)
"""What a start's rows apply to: the standardised columns, the white ones, or the columns as they are."""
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
        rows, tiles = stack[index, :n], problem.tiles[: -(-n // TILE)]
        if not measure(rows, options.eps, tile, columns, correlation):
            continue
        if peak(columns, LEVEL) and not options.allows_runs:
            continue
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

        order = problem.order
        arrange(w, root[:k], correlation[:k], order)
        write_maps(w, left[:k], root[:k], columns, correlation[:k], fits.unmixing[index], fits.mixing[index])
        copy(w, fits.w[index])
        copy(w, problem.weights)
        chosen = problem.chosen[: len(tiles)]
        histogram(tiles, chosen, problem.weights, problem.panel, cells, evidence.counts[index])
        copy(tiles[0], evidence.opening[index])

        unit = fits.scale[index] = peak(columns, DEVIATION) / peak(columns, WEIGHT)
        for i in range(k):
            evidence.counts[index, i, evidence.counts.shape[2] // 2] -= -n % TILE  # the last tile's zeros
            fits.extraction_order[index, order[i]] = i
            fits.shares[index, i] = overlap(correlation, i, correlation, i)
            fits.variances[index, i] = overlap(root, i, root, i) * unit * unit
            fits.gaussian[index, i] = search.points[0, GAUSSIAN, order[i]]
            for row in range(GAUSSIAN):
                evidence.point[index, row, i] = search.points[0, row, order[i]]
        for j in range(p):
            fits.mean[index, j] = columns[MEAN, j]
            evidence.deviation[index, j] = columns[DEVIATION, j]
            fits.amplification[index] = max(fits.amplification[index], math.sqrt(overlap(left, j, left, j)))
            for i in range(p):
                evidence.inflation[index, j] += left[i, j] * left[i, j]
            for i in range(k):
                fits.matrix[index, i, j] = left[i, j] * columns[SCALE, j]
                fits.inverse[index, j, i] = root[i, j] * unit


@nested
def whiten_start(start: Array, kind: int, root: Array, columns: Array, w: Array) -> None:
    """w = the `start`, as it applies to the leading axes."""
    keep_compact()
    k = len(w)
    clear(w)
    if kind == WHITE:
        copy(start, w)
    else:
        for j in range(start.shape[1]):
            kept = 0.0
            for axis in range(k):
                kept += root[axis, j] * root[axis, j]
            factor = 1.0 if kind == EARLIER else 1 / math.sqrt(kept) if kept else 0.0
            for i in range(k):
                for axis in range(k):
                    w[i, axis] += start[i, j] * factor * root[axis, j]
    if kind != RANDOM:
        for i in range(k):
            normalize(w, i)


@nested
def arrange(w: Array, root: Array, patterns: Array, order: Array) -> None:
    """Sort and sign the rows of w as `by_variance` does. `patterns` becomes w @ root."""
    keep_compact()
    multiply_small(w, root, patterns)
    for last in range(len(w)):
        order[last] = last
        for i in range(last, 0, -1):
            if overlap(patterns, i, patterns, i) <= overlap(patterns, i - 1, patterns, i - 1):
                break
            order[i], order[i - 1] = order[i - 1], order[i]
            turn(0.0, 1.0, patterns, i, i - 1)
            turn(0.0, 1.0, w, i, i - 1)
    for i in range(len(w)):
        scale(leading_sign(patterns, i), w, i)


@nested
def write_maps(
    w: Array, left: Array, root: Array, columns: Array, scratch: Array, unmixing: Array, mixing: Array
) -> None:
    """Those of w, for the columns as they are. `scratch` is left as w @ root."""
    keep_compact()
    unit = peak(columns, DEVIATION) / peak(columns, WEIGHT)
    multiply_small(w, left, scratch)
    for i in range(len(w)):
        for j in range(len(mixing)):
            unmixing[i, j] = scratch[i, j] * columns[SCALE, j]
    multiply_small(w, root, scratch)
    for i in range(len(w)):
        for j in range(len(mixing)):
            mixing[j, i] = scratch[i, j] * unit
