"""The histogram pass, from which score functions and entropies are fitted."""

from .._types import Array
from .ir import Emitter, Memory, routine
from .jit import kernel
from .layout import PANEL, TILE
from .nonlinearities import grid_cell
from .products import multiply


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
def _count(emit: Emitter, y: Memory, cells: Memory, counts: Memory) -> None:
    with emit.loop(TILE, y.lanes) as sample:
        cells.store(grid_cell(y.load(sample, lanes=y.lanes), counts.shape[0]), sample)
    with emit.loop(TILE) as sample:
        cell = cells.load(sample).widen()
        counts.store(counts.load(cell) + 1, cell)
