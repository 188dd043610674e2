"""Block sizes for the processor that Numba compiles for, and the tile that every kernel reads.

A tile holds TILE samples, one row per channel, so that vector lanes are samples and the channel
count is free. Samples past the end of the data are zero.
"""

import ctypes
import functools
import math
import platform

import numpy as np
from numba.core import config
from numba.core.codegen import get_host_cpu_features
from numba.extending import overload, register_jitable
from numpy.typing import DTypeLike

from .._core.types import Array

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# A register block is ROWS x COLUMNS vectors of sums: half of the processor's registers.
ROWS = 4
if "+avx512f" in FEATURES:
    VECTOR_BYTES, COLUMNS = 64, 4
elif "+avx" in FEATURES:
    VECTOR_BYTES, COLUMNS = 32, 2
elif "+neon" in FEATURES or platform.machine().lower() in ("arm64", "aarch64"):  # macOS reports no features
    VECTOR_BYTES, COLUMNS = 16, 4
else:
    VECTOR_BYTES, COLUMNS = 16, 2

# The instruction that multiplies pairs of 16-bit integers and adds them up, where that beats float32.
if "+avx512vnni" in FEATURES:
    PAIR_PRODUCT = "avx512.vpdpwssds.512"
elif "+avxvnni" in FEATURES and VECTOR_BYTES == 32:
    PAIR_PRODUCT = "avx512.vpdpwssds.256"
elif "+avx2" in FEATURES and VECTOR_BYTES == 32:
    PAIR_PRODUCT = "avx2.pmadd.wd"
else:
    PAIR_PRODUCT = ""

CACHE_LINE = 64
TILE = 512
PANEL = 8
"""Rows of y = W z worked on at once: they stay in the first-level cache between their three uses."""


def empty_tiles(*shape: int, dtype: DTypeLike, length: int = TILE) -> Array:
    """An aligned array of shape (*shape, length + one cache line)."""
    rows = empty_rows(math.prod(shape), length, dtype)
    return rows.reshape(*shape, rows.shape[1])


def empty_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """One that starts a cache line, and has no gaps."""
    size = math.prod(shape)
    return empty_rows(1, size, dtype)[0, :size].reshape(shape)


@register_jitable
def empty_rows(count: int, length: int, dtype: DTypeLike) -> Array:
    """The same in two dimensions. The spare line keeps rows from all falling into the same cache sets."""
    spare = CACHE_LINE // np.empty(0, dtype).itemsize
    size = count * (length + spare)
    buffer = np.empty(size + spare, dtype)
    skip = _to_next_line(buffer)
    return buffer[skip : skip + size].reshape((count, length + spare))


def _to_next_line(buffer: Array) -> int:
    """The entries before the first whole cache line. `buffer.ctypes` takes several times as long."""
    return -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % CACHE_LINE // buffer.itemsize


overload(_to_next_line, strict=False)(
    lambda _: lambda buffer: -np.int64(buffer.ctypes.data) % CACHE_LINE // buffer.itemsize
)


def zero_totals(rows: int, columns: int) -> Array:
    """Room for `correlate`, which writes whole register blocks. The sums are in [:rows, :columns]."""
    return np.zeros((rows + -rows % ROWS, columns + -columns % COLUMNS))


def mirrored(totals: Array, size: int) -> Array:
    """The symmetric matrix whose lower triangle a kernel has summed."""
    square = totals[:size, :size]
    return np.where(_lower_triangle(size), square, square.T)


@functools.lru_cache(maxsize=4)
def _lower_triangle(size: int) -> Array:
    return np.tri(size, dtype=bool)


@register_jitable
def count_tiles(n_rows: int) -> int:
    return -(-n_rows // TILE)


def size_of_tiles(n_tiles: int, width: int, dtype: DTypeLike) -> int:
    return n_tiles * width * (TILE * np.dtype(dtype).itemsize + CACHE_LINE)
