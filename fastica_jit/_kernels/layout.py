"""The tile that every kernel reads, and how a pass over tiles is cut into tasks.

A tile holds TILE samples, one row per channel, so that vector lanes are samples and the channel
count is free. Samples past the end of the data are zero.
"""

import ctypes
import math

import numpy as np
from numba.core import cgutils
from numpy.typing import DTypeLike

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, routine
from .._compiler.jit import control, nested
from .._compiler.target import CACHE_LINE, ROWS
from .._core.types import Array

TILE = 512
PANEL = 8
"""Rows of y = W z worked on at once: they stay in the first-level cache between their three uses."""
LEAST_PER_TASK, MOST_TASKS = 2**20, 32
"""Multiplications that outweigh posting a task; and tasks whose sums are soon added up."""
ACTIVATION = 12
"""A contrast costs about so many multiplications."""
TASKS_PER_TILE_EACH = 4
"""Adding up a task's sums costs a fifth of a tile. So tasks^2 <= TASKS_PER_TILE_EACH * tiles."""
COLUMNS_PER_TILE = 128
"""A task has a tile for so many columns of its sums, which then take half the memory of the tiles at most."""


def empty_tiles(*shape: int, dtype: DTypeLike, length: int = TILE) -> Array:
    """Of shape (*shape, length + one cache line). The spare line spreads the rows over the cache sets."""
    return empty_aligned((*shape, length + CACHE_LINE // np.dtype(dtype).itemsize), dtype)


def empty_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts a cache line."""
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    skip = (
        -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % CACHE_LINE
    )  # quicker than buffer.ctypes
    return np.ndarray(shape, dtype, buffer.data, skip)


@formula
def tiles_like(array: Array, count: int, height: int) -> Array:
    """`empty_tiles` for kernels, in the precision of the `array`."""
    return np.empty_like(array, shape=(count, height, TILE + CACHE_LINE // array.dtype.itemsize))


@formula
def in_precision_of(tiles: Array, w: Array) -> Array:
    return w.astype(tiles.dtype)


@nested
def count_tasks(n_tiles: int, height: int, width: int, n_columns: int) -> int:
    """For a pass that makes `height` components. It does not depend on the threads, so no answer does."""
    worthwhile = n_tiles * TILE * height * (width + ACTIVATION) // LEAST_PER_TASK
    summable = min(
        int(math.sqrt(TASKS_PER_TILE_EACH * n_tiles)), n_tiles // (n_columns // COLUMNS_PER_TILE + 1)
    )
    count = min(worthwhile, summable, MOST_TASKS)
    return max(1, count - count % 2)  # an even number keeps two threads equally busy


@control
def new_sums(n_tiles: int, height: int, width: int, n_columns: int) -> Array:
    """A matrix for each task. `correlate` writes whole register blocks, hence the spare rows and columns."""
    return np.empty((count_tasks(n_tiles, height, width, n_columns), height + ROWS, n_columns + 2 * ROWS))


@control
def begin_task(task: int, chosen: Array, sums: Array) -> tuple[Array, Array]:
    """Its share of the chosen tiles, and its sums, at zero."""
    clear(sums[task])
    return chosen[len(chosen) * task // len(sums) : len(chosen) * (task + 1) // len(sums)], sums[task]


@routine
def clear(emit: Emitter, out: Buffer) -> None:
    """For a contiguous matrix."""
    cgutils.memset(emit.builder, out.data, (out.shape[0] * out.strides[0]).ir, 0)


@formula
def mirrored(totals: Array, size: int) -> Array:
    """The symmetric matrix whose lower triangle a kernel has summed."""
    square, places = totals[:size, :size], np.arange(size, like=totals)
    return np.where(places <= places[:, None], square, square.T)


@control
def count_tiles(n_rows: int) -> int:
    return -(-n_rows // TILE)


def size_of_tiles(n_tiles: int, width: int, dtype: DTypeLike) -> int:
    return n_tiles * width * (TILE * np.dtype(dtype).itemsize + CACHE_LINE)
