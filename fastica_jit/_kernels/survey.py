"""The first pass over the user's rows: their covariance, peaks and runs."""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, Value, routine
from .._compiler.jit import allocating_kernel
from .._compiler.linking import Strided
from .._compiler.target import ROWS
from .._core.moment_requests import LEVEL_ROWS
from .._core.types import Array
from .layout import TILE, clear, mirrored, tiles_like
from .moments import add_lower_products
from .transpose import fill_tile


@allocating_kernel
def survey(rows: Strided, shift: Array, scale: Array) -> tuple[Array, Array, Array, Array]:
    """The sums of x and x x', max |x| and the level groups, for x = (row - shift) * scale."""
    n, width = rows.shape
    tile, products = tiles_like(shift, 1, width)[0], np.empty((width + ROWS, width + ROWS))
    columns = np.empty((3, width))
    clear(columns)
    clear(products)
    total, peak, level = columns[0], columns[1], columns[2]
    for start in range(0, n, TILE):
        fill_tile(rows, start, shift, scale, tile)
        _add_sums_and_peaks(tile, total, peak)
        _count_level_groups(tile, min(TILE, n - start), level)
        add_lower_products(tile, products)
    return total, mirrored(products, width), peak, level


@formula
def column_survey(rows: Array, shift: Array, scale: Array) -> tuple[Array, Array, Array, Array]:
    """The same with only the diagonal of x x', along the rows of wide data."""
    x = (rows.astype(np.float64) - shift) * scale
    firsts = LEVEL_ROWS * np.arange(rows.shape[0] // LEVEL_ROWS, like=rows)
    places = firsts[:, None] + np.arange(LEVEL_ROWS, like=rows)
    n_changes = (rows[places] != rows[firsts][:, None]).sum(axis=1)
    return x.sum(axis=0), (x * x).sum(axis=0), np.abs(x).max(axis=0), 1.0 * (n_changes == 0).sum(axis=0)


@routine
def _count_level_groups(emit: Emitter, tile: Buffer, count: Value, level: Buffer) -> None:
    with emit.loop(tile.shape[0]) as channel, emit.loop(count - (LEVEL_ROWS - 1), LEVEL_ROWS) as first:
        x = tile.load(channel, first, lanes=LEVEL_ROWS)
        with x.compare("!=", x.lane(0)).as_bits().if_equal(0):
            level.add(x.lane(0).like(1), channel)


@routine
def _add_sums_and_peaks(emit: Emitter, tile: Buffer, total: Buffer, peak: Buffer) -> None:
    width = 4 * tile.lanes
    with emit.loop(tile.shape[0]) as channel:
        running, largest = tile.variable(0.0, width), tile.variable(0.0, width)
        with emit.loop(TILE, width) as sample:
            x = tile.load(channel, sample, lanes=width)
            running.add(x)
            largest.set(largest.max(abs(x)))
        total.add(running.fold(), channel)
        peak.store(peak.load(channel).max(largest.fold(Value.max)), channel)
