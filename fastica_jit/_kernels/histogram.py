"""The histogram pass, from which score functions and entropies are fitted."""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, Value, routine
from .._compiler.jit import allocating_kernel, control
from .._compiler.sharing import share
from .._core.types import Array
from .layout import PANEL, TILE, begin_task, count_tasks, in_precision_of, tiles_like
from .nonlinearities import vector_grid_cell
from .products import multiply


@allocating_kernel
def histogram(tiles: Array, chosen: Array, n: int, w: Array, n_cells: int) -> Array:
    """How many of each y_i fall in each cell, over the n rows in tiles[chosen], with y = w z."""
    k, width = w.shape
    counts = np.empty((count_tasks(len(chosen), k, width, n_cells), k, n_cells))
    share(_add_counts, len(counts), tiles, chosen, in_precision_of(tiles, w), counts)
    return _totals(counts, TILE * len(chosen) - n)


@formula
def _totals(counts: Array, n_zeros: int) -> Array:
    n_cells = counts.shape[2]
    return counts.sum(axis=0) - n_zeros * (np.arange(n_cells, like=counts) == n_cells // 2)


@control
def _add_counts(task: int, tiles: Array, chosen: Array, w: Array, all_counts: Array) -> None:
    own, counts = begin_task(task, chosen, all_counts)
    panel, cells = tiles_like(tiles, 1, PANEL)[0], np.empty(TILE, np.int32)
    for first in range(0, len(w), PANEL):
        weights = w[first : first + PANEL]
        for index in own:
            multiply(weights, tiles[index], panel)
            for row in range(len(weights)):
                _count(panel, row, cells, counts, first + row)


@routine
def _count(emit: Emitter, y: Buffer, row: Value, cells: Buffer, counts: Buffer, component: Value) -> None:
    with emit.loop(TILE, y.lanes) as sample:
        cells.store(vector_grid_cell(y.load(row, sample, lanes=y.lanes), counts.shape[1]), sample)
    with emit.loop(TILE, 4) as sample:
        for offset in range(4):
            cell = cells.load(sample + offset).widen()
            counts.store(counts.load(component, cell) + 1, component, cell)
