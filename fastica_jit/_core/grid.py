"""The grid of histograms, and contrasts that are tabulated on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .contrast import Contrast
from .types import Array

GRID_KNEE = 2.0
"""Histograms and tables divide y / (GRID_KNEE + |y|) evenly: fine near 0, and no y falls outside."""


def grid_cell(xp: Any, y: Any, n_cells: int) -> Any:
    """The index of the cell that holds y."""
    position = (y / (xp.abs(y) + GRID_KNEE) + 1) * (n_cells / 2)
    return xp.astype(xp.clip(position, 0.0, n_cells - 1.0), xp.int64)


def cells_by_component(xp: Any, y: Any, n_cells: int) -> Any:
    """For (components, rows): flat indices into the components' grids, laid end to end."""
    first_cells = xp.arange(0, y.shape[0] * n_cells, n_cells, device=y.device)
    return xp.reshape(grid_cell(xp, y, n_cells) + first_cells[:, None], (-1,))


def grid_points(positions: Array, n_cells: int) -> Array:
    """The y at positions along the grid: whole numbers are edges of cells, and halves their middles."""
    u = 2 * positions / n_cells - 1
    return GRID_KNEE * u / (1 - np.abs(u))


def cell_edges(n_cells: int) -> Array:
    """The inner ones."""
    return grid_points(np.arange(1, n_cells), n_cells)


def cell_middles(n_cells: int) -> Array:
    return grid_points(np.arange(n_cells) + 0.5, n_cells)


def cell_width(y: Array, n_cells: int) -> Array:
    """That of a cell with its middle at y."""
    return 2 * (GRID_KNEE + np.abs(y)) ** 2 / (GRID_KNEE * n_cells)


@dataclass(frozen=True, eq=False)
class Table(Contrast):
    """A contrast of its own for each component, with g piecewise linear on the grid."""

    pieces: Array
    """(components, cells, 4): in each cell, G(y) = p0 + p1 y + p2 y^2 / 2. The fourth entry pads."""
    longest_step = 0.05  # a fitted score may have a valley for each state of a source
    survives_16_bits = True
    spread = np.nan
    value_spread = np.nan  # a sharp score pins a source far more finely than its value can show

    def of_components(self, chosen: Array) -> "Table":
        return Table(self.pieces[chosen])

    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        cells = cells_by_component(xp, y, self.pieces.shape[1])
        pieces = xp.asarray(self.pieces.reshape(-1, 4), dtype=y.dtype, device=y.device)
        level, offset, slope = (xp.reshape(xp.take(pieces[:, i], cells), y.shape) for i in range(3))
        return offset + slope * y, slope, level + (offset + slope * y / 2) * y


@formula
def pieces_through(g: Array) -> Array:
    """Those of the table through the values g (components, cells - 1) at the inner edges of the cells."""
    n_edges = g.shape[1]
    edge, cell = np.arange(n_edges, like=g), np.arange(n_edges + 1, like=g)
    y = grid_points(edge + 1, n_edges + 1).copy()
    before = np.maximum(edge - 1, 0)
    integral = ((g + g[:, before]) / 2 * (y - y[before])).cumsum(axis=1)
    value = integral - integral[:, n_edges // 2, None]

    # A cell is anchored at its left edge. In the two unbounded cells g stays level.
    left, right = np.maximum(cell - 1, 0), np.minimum(cell, n_edges - 1)
    slope = ((g[:, right] - g[:, left]) / (y[right] - y[left] + (left == right))).copy()
    offset = (g[:, left] - slope * y[left]).copy()
    level = (value[:, left] - (offset + slope * y[left] / 2) * y[left]).copy()
    entry = np.arange(4, like=g)
    return np.where(
        entry < 2,
        np.where(entry == 0, level[:, :, None], offset[:, :, None]),
        slope[:, :, None] * (entry == 2),
    )
