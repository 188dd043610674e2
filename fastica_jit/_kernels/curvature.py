"""The pass for second derivatives."""

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, routine
from .._compiler.jit import allocating_kernel, control
from .._compiler.sharing import share
from .._compiler.target import ROWS
from .._core.types import Array
from .layout import PANEL, TILE, begin_task, in_precision_of, mirrored, new_sums, tiles_like
from .nonlinearities import Nonlinearity, activate
from .products import correlate, multiply


@allocating_kernel
def curvature(
    tiles: Array, chosen: Array, w: Array, contrast: Nonlinearity, n_common: int
) -> tuple[Array, Array]:
    """The sums of g'(y_i) y_j^2, and of mean(g'(y)) z z' for all n_common channels or for none.

    Rows of zeros add nothing, since each term is quadratic in z.
    """
    k, width = w.shape
    sums = new_sums(len(chosen), k + ROWS + n_common, width, max(k, width))
    share(_add_curvatures, len(sums), tiles, chosen, in_precision_of(tiles, w), contrast, n_common, sums)
    return _totals(sums, k, n_common)


@formula
def _totals(sums: Array, k: int, n_common: int) -> tuple[Array, Array]:
    totals = sums.sum(axis=0)
    return totals[:k, :k], mirrored(totals[k + ROWS :], n_common) / k


@control
def _add_curvatures(
    task: int, tiles: Array, chosen: Array, w: Array, contrast: Nonlinearity, n_common: int, all_sums: Array
) -> None:
    own, sums = begin_task(task, chosen, all_sums)
    k = len(w)
    scratch, panel = tiles_like(tiles, 2, k), tiles_like(tiles, 1, PANEL)[0]
    slopes, squares = scratch[0], scratch[1]
    for index in own:
        tile = tiles[index]
        multiply(w, tile, slopes)
        _square(slopes, squares)
        activate(contrast, slopes, 0, True, sums, tile)
        for first in range(0, k, PANEL):
            correlate(slopes[first : first + PANEL], squares, 1.0, sums[first:])
        _sum_into_first(slopes)
        for first in range(0, n_common, PANEL):
            channels = tile[first : first + PANEL]
            _weigh(channels, slopes, panel)
            correlate(panel[: len(channels)], tile[: first + PANEL], 1.0, sums[k + ROWS + first :])


@routine
def _square(emit: Emitter, y: Buffer, out: Buffer) -> None:
    with emit.loop(y.shape[0]) as row, emit.loop(TILE, y.lanes) as sample:
        values = y.load(row, sample, lanes=y.lanes)
        out.store(values * values, row, sample)


@routine
def _sum_into_first(emit: Emitter, rows: Buffer) -> None:
    with emit.loop(rows.shape[0] - 1) as row, emit.loop(TILE, rows.lanes) as sample:
        rows.add(rows.load(row + 1, sample, lanes=rows.lanes), 0, sample)


@routine
def _weigh(emit: Emitter, channels: Buffer, weights: Buffer, out: Buffer) -> None:
    """By the first row of `weights`."""
    lanes = out.lanes
    with emit.loop(channels.shape[0]) as row, emit.loop(TILE, lanes) as sample:
        out.store(channels.load(row, sample, lanes=lanes) * weights.load(0, sample, lanes=lanes), row, sample)
