"""The buffers of a small fit. These functions allocate them for callers in Python and in compiled code."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._core.types import Array
from ..layout import CACHE_LINE, PANEL, ROWS, TILE, count_tiles, empty_rows

MEAN, DEVIATION, LEVEL, WEIGHT, SCALE, OFFSET, PEAK = range(7)
"""The rows of a frame's `columns`. The weights are the deviations, as one vector of unit length."""
DG, VALUE, BEND, GAUSSIAN = range(4)
"""The rows of a point, which has a column for each component."""
STEPS, ROWS_OF_W = range(2)
"""What `spent` counts: the steps, and the components that passes were made for."""


class Frame(NamedTuple):
    """z = left @ (x - mean) / deviation is white, and root' z is (x - mean) * weight / deviation."""

    columns: Array
    correlation: Array
    root: Array
    left: Array
    tile: Array


class Problem(NamedTuple):
    """White samples, and what the passes over them need."""

    tiles: Array
    chosen: Array
    panel: Array
    weights: Array
    """w in float32."""
    sums: Array
    """Two padded matrices, for what a pass adds up."""
    matrices: Array
    """Five more, for the steps."""
    spent: Array
    order: Array


class Search(NamedTuple):
    """The best answer so far and a rival, each with its point."""

    ws: Array
    points: Array
    squares: Array
    """Two tiles."""


@register_jitable
def new_frame(p: int) -> Frame:
    factors = padded(2, p, p)
    tile = new_tiles(1, p, np.float64)[0]
    return Frame(padded(1, PEAK + 1, p)[0], padded(1, p + ROWS, p)[0], factors[0], factors[1], tile)


@register_jitable
def new_problem(n: int, k: int) -> Problem:
    """For up to n rows."""
    n_tiles = count_tiles(n)
    tiles, panel = new_tiles(n_tiles, k, np.float32), new_tiles(1, PANEL + 1, np.float32)[0]
    weights, sums = np.empty((k, k), np.float32), padded(2, k + ROWS, k)
    spent, order = np.empty(2, np.int64), np.empty(k, np.int64)
    return Problem(tiles, np.arange(n_tiles), panel, weights, sums, padded(5, k, k), spent, order)


@register_jitable
def new_search(k: int) -> Search:
    return Search(padded(2, k, k), padded(2, GAUSSIAN + 1, k), new_tiles(2, k, np.float32))


@register_jitable
def padded(count: int, rows: int, columns: int) -> Array:
    return np.zeros((count, rows, columns + -columns % (CACHE_LINE // 8)))


@register_jitable
def new_tiles(count: int, height: int, dtype: Any) -> Array:
    rows = empty_rows(count * height, TILE, dtype)
    return rows.reshape((count, height, rows.shape[1]))
