"""The first pass over the user's rows: their covariance, peaks and runs."""

import numpy as np

from .._core.block import Block
from .._core.moment_requests import LEVEL_ROWS, Survey, SurveySums
from .._core.types import Array
from .ir import Buffer, Emitter, Value, routine
from .jit import Strided, kernel, nested
from .layout import TILE, empty_tiles, mirrored, zero_totals
from .moments import add_lower_products
from .transpose import fill_tile


class SurveyPass:
    def __init__(self, request: Survey) -> None:
        self.request = request

    def __call__(self, block: Block) -> SurveySums:
        n, width = block.rows.shape
        tile = empty_tiles(width, dtype=np.float64)
        total, peak, level = np.zeros((3, width))
        products = zero_totals(width, width)
        survey_rows(block.rows, self.request.shift, self.request.scale, tile, total, peak, level, products)
        return SurveySums(n, total, mirrored(products, width), peak, level, self.request.picked(block))


@kernel
def survey_rows(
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


@nested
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
