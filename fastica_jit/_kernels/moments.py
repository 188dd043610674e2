"""The pass for the mean and covariance of samples."""

import numpy as np

from .._core.moment_requests import Moments, MomentSums
from .._core.types import Array
from .ir import Buffer, Emitter, routine
from .jit import kernel, nested
from .layout import PANEL, TILE, mirrored, zero_totals
from .products import correlate
from .tile_pass import TilePass


class MomentsPass(TilePass[Moments, MomentSums]):
    def run(self, tiles: Array, chosen: Array) -> MomentSums:
        width = tiles.shape[1]
        total = np.zeros(width)
        products = zero_totals(width, width)
        moments(tiles, chosen, total, products)
        return MomentSums(TILE * len(chosen), total, mirrored(products, width))

    def corrected(self, sums: MomentSums, n_zeros: int) -> MomentSums:
        return sums._replace(n=sums.n - n_zeros)


@kernel
def moments(tiles: Array, chosen: Array, total: Array, products: Array) -> None:
    """Add up z and the lower triangle of z z' over tiles[chosen]."""
    for index in chosen:
        _add_sums(tiles[index], total)
        add_lower_products(tiles[index], products)


@nested
def add_lower_products(tile: Array, products: Array) -> None:
    """products += tile @ tile.T, leaving out the panels above the diagonal."""
    for first in range(0, len(tile), PANEL):
        correlate(tile[first : first + PANEL], tile[: first + PANEL], products[first:])


@routine
def _add_sums(emit: Emitter, tile: Buffer, total: Buffer) -> None:
    width = 4 * tile.lanes
    with emit.loop(tile.shape[0]) as channel:
        running = tile.variable(0.0, width)
        with emit.loop(TILE, width) as sample:
            running.add(tile.load(channel, sample, lanes=width))
        total.add(running.fold(), channel)
