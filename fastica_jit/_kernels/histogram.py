"""The histogram pass, from which score functions and entropies are fitted."""

from typing import Any

import numpy as np

from .._core.component_requests import Histogram
from .._core.types import Array
from .ir import Buffer, Emitter, routine
from .jit import kernel
from .layout import PANEL, TILE, empty_tiles
from .nonlinearities import vector_grid_cell
from .products import multiply
from .tile_pass import TilePass


class HistogramPass(TilePass[Histogram, Array]):
    def __init__(self, request: Histogram, precision: Any) -> None:
        super().__init__(request, precision)
        self.w = np.array(request.w, precision, order="C")

    def run(self, tiles: Array, chosen: Array) -> Array:
        panel = empty_tiles(PANEL, dtype=self.precision)
        cells = np.empty(TILE, np.int32)
        counts = np.zeros((len(self.w), self.request.n_cells))
        histogram(tiles, chosen, self.w, panel, cells, counts)
        return counts

    def corrected(self, sums: Array, n_zeros: int) -> Array:
        sums[:, self.request.n_cells // 2] -= n_zeros
        return sums


@kernel
def histogram(tiles: Array, chosen: Array, w: Array, panel: Array, cells: Array, counts: Array) -> None:
    """Over tiles[chosen], with y = w z: counts[i, cell of y_i] += 1. `cells` is one row of int32."""
    for first in range(0, len(w), PANEL):
        weights = w[first : first + PANEL]
        for index in chosen:
            multiply(weights, tiles[index], panel)
            for row in range(len(weights)):
                _count(panel[row], cells, counts[first + row])


@routine
def _count(emit: Emitter, y: Buffer, cells: Buffer, counts: Buffer) -> None:
    with emit.loop(TILE, y.lanes) as sample:
        cells.store(vector_grid_cell(y.load(sample, lanes=y.lanes), counts.shape[0]), sample)
    with emit.loop(TILE) as sample:
        cell = cells.load(sample).widen()
        counts.store(counts.load(cell) + 1, cell)
