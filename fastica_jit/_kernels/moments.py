"""The covariance pass."""

from numba.extending import register_jitable

from .._passes import LEVEL_ROWS
from .._types import Array
from .ir import Emitter, Memory, Value, routine
from .jit import Strided, kernel
from .layout import PANEL, TILE
from .products import correlate
from .transpose import fill_tile


@kernel
def row_moments(
    rows: Strided,
    shift: Array,
    scale: Array,
    tile: Array,
    total: Array,
    peak: Array,
    level: Array,
    products: Array,
) -> None:
    """Add up x, max |x|, level groups and the lower triangle of x x', for x = (row - shift) * scale."""
    for start in range(0, len(rows), TILE):
        fill_tile(rows[start:], shift, scale, tile)
        _add_sums_and_peaks(tile, total, peak)
        _count_level_groups(tile, min(TILE, len(rows) - start), level)
        add_lower_products(tile, products)


@kernel
def tile_moments(tiles: Array, chosen: Array, total: Array, peak: Array, products: Array) -> None:
    """The same sums over tiles[chosen], as they stand."""
    for index in chosen:
        _add_sums_and_peaks(tiles[index], total, peak)
        add_lower_products(tiles[index], products)


@register_jitable
def add_lower_products(tile: Array, products: Array) -> None:
    """products += tile @ tile.T, leaving out the panels above the diagonal."""
    for first in range(0, len(tile), PANEL):
        correlate(tile[first : first + PANEL], tile[: first + PANEL], products[first:])


@register_jitable
def _count_level_groups(tile: Array, count: int, level: Array) -> None:
    for channel in range(len(tile)):
        for group in range(count // LEVEL_ROWS):
            first = group * LEVEL_ROWS
            for sample in range(first + 1, first + LEVEL_ROWS):
                if tile[channel, sample] != tile[channel, first]:
                    break
            else:
                level[channel] += 1


@routine
def _add_sums_and_peaks(emit: Emitter, tile: Memory, total: Memory, peak: Memory) -> None:
    width = 4 * tile.lanes
    with emit.loop(tile.shape[0]) as channel:
        running, largest = tile.variable(0.0, width), tile.variable(0.0, width)
        with emit.loop(TILE, width) as sample:
            x = tile.load(channel, sample, lanes=width)
            running.add(x)
            largest.set(largest.max(abs(x)))
        total.add(running.fold(), channel)
        peak.store(peak.load(channel).max(largest.fold(Value.max)), channel)
