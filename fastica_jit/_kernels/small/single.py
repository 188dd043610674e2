"""The kernels of `nopython`: the same phases for one problem, with nobody to hand it over to."""

import math

from ..._core import rules
from ..._core.types import Array
from ..ir import keep_compact
from ..jit import Strided, kernel
from ..layout import TILE
from ..nonlinearities import AnyFormula
from ..project import pack
from ..score import score
from ..transpose import fill_tile
from .axes import factorize, make_principal, measure
from .maps import RANDOM, arrange, whiten_start, write_maps
from .orthogonal import orthogonalize
from .room import DEVIATION, DG, MEAN, SCALE, Frame, Problem, Search
from .rows import copy, peak, scale
from .solver import Goal, solve

MULTIPLIER, MODULUS = 48_271, 2**31 - 1
"""Park and Miller's generator. Numba's own has one state for each thread, which is the caller's."""


@kernel
def find_non_finite(rows: Strided) -> tuple[int, int]:
    """The row and the column of the first, or -1."""
    keep_compact()
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            if not math.isfinite(rows[i, j]):
                return i, j
    return -1, -1


@kernel
def find_spread(rows: Strided, eps: float, frame: Frame) -> bool:
    return measure(rows, eps, frame.tile, frame.columns, frame.correlation)


@kernel
def write_covariance(frame: Frame, out: Array) -> None:
    keep_compact()
    deviation = frame.columns[DEVIATION]
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = frame.correlation[i, j] * (deviation[i] * deviation[j])


@kernel
def find_axes(frame: Frame, eps: float, count: int) -> int:
    """The rank. The axes are made principal only if it exceeds `count`."""
    rank = factorize(frame.correlation, frame.columns, eps, frame.root, frame.left)
    if rank > count:
        make_principal(frame.root[:rank], frame.left[:rank])
    return rank


@kernel
def separate(
    rows: Strided,
    goal: Goal,
    seed: int,
    frame: Frame,
    problem: Problem,
    search: Search,
    history: Array,
    unmixing: Array,
    mixing: Array,
) -> bool:
    """On the frame's leading axes. Whether it has converged."""
    keep_compact()
    columns, scratch, root, left, tile = frame
    w = search.ws[0]
    k, p = unmixing.shape
    pack(rows, columns[MEAN], columns[SCALE], left[:k, :p], tile, problem.tiles, scratch[0])
    state = seed % (MODULUS - 1) + 1
    for i in range(k):
        for j in range(p):
            state = state * MULTIPLIER % MODULUS * MULTIPLIER % MODULUS
            unmixing[i, j] = state / MODULUS - 0.5
    whiten_start(unmixing, RANDOM, root, columns, w)
    is_settled = orthogonalize(w, False, problem.matrices) and solve(
        problem, len(rows), goal, search, history
    )
    arrange(w, root[:k], scratch[:k], problem.order)
    write_maps(w, left[:k], root[:k], columns, scratch[:k], unmixing, mixing)
    return is_settled


@kernel
def update(
    rows: Strided,
    given: Strided,
    contrast: AnyFormula,
    w: Array,
    tiles: Array,
    chosen: Array,
    sums: Array,
    out: Array,
) -> None:
    """`tiles` is one for the rows and one for the components. `sums` is three padded matrices of zeros."""
    keep_compact()
    copy(given, w)
    n, width = rows.shape
    gz, point, shift, factor = sums[0], sums[1], sums[2, 0], sums[2, 1]
    for j in range(width):
        factor[j] = 1.0
    for start in range(0, n, TILE):
        fill_tile(rows[start:], shift, factor, tiles[0, :width])
        score(tiles[:, :width], chosen, w, contrast, tiles[1], gz, point)
    for i in range(len(w)):
        dg = point[DG, i] - (-n % TILE) * contrast.slope_at_zero
        for j in range(width):
            out[i, j] = rules.newton_update(gz[i, j], dg, given[i, j]) / n


@kernel
def make_orthonormal(w: Strided, in_order: bool, matrices: Array, out: Array) -> bool:
    """`matrices` is three padded ones of zeros, with a row for each column of w."""
    keep_compact()
    rows = matrices[2, : len(w)]
    copy(w, rows)
    if not orthogonalize(rows, True, matrices):
        return False
    if not in_order:
        copy(w, rows)
        largest = 0.0
        for i in range(len(w)):
            largest = max(largest, peak(rows, i))
        for i in range(len(w)):
            scale(1 / largest, rows, i)  # squares of the raw entries may overflow
        if not orthogonalize(rows, False, matrices):
            return False
    copy(rows, out)
    return True
