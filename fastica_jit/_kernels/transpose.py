"""From rows as the user holds them to a tile: tile[j, t] = (rows[t, j] - shift[j]) * scale[j].

The subtraction is always in float64, so an offset costs no precision.
"""

import numpy as np

from .._core.types import Array
from .ir import Buffer, Emitter, Value, routine
from .jit import nested
from .layout import TILE, VECTOR_BYTES

SQUARE = VECTOR_BYTES // 8
AHEAD = 64
"""Rows by which prefetching runs ahead of the transposition."""


@nested
def fill_tile(rows: Array, shift: Array, scale: Array, tile: Array) -> None:
    """Fill `tile` from the first TILE of `rows`, and with zeros if there are fewer."""
    count, channels = rows.shape
    if count >= TILE and rows.strides[0] == rows.itemsize:
        _copy_columns(rows, shift, scale, tile)
    elif count >= TILE and rows.strides[1] == rows.itemsize and channels >= SQUARE:
        _transpose_squares(rows, shift, scale, tile)
    else:
        for j in range(channels):
            centre, factor = shift[j], scale[j]
            for t in range(min(count, TILE)):
                tile[j, t] = (rows[t, j] - centre) * factor
            for t in range(TILE - count):
                tile[j, np.uint64(count + t)] = 0.0  # a signed index might wrap, which stops vectorising


@routine
def _copy_columns(emit: Emitter, rows: Buffer, shift: Buffer, scale: Buffer, tile: Buffer) -> None:
    with emit.loop(rows.shape[1]) as channel:
        centre, factor = shift.load(channel), scale.load(channel)
        with emit.loop(TILE, SQUARE) as sample:
            rows.prefetch(sample, channel + 1)
            x = rows.load(sample, channel, lanes=SQUARE).to_float(64)
            tile.store((x - centre) * factor, channel, sample)


@routine
def _transpose_squares(emit: Emitter, rows: Buffer, shift: Buffer, scale: Buffer, tile: Buffer) -> None:
    with emit.loop(TILE, SQUARE) as sample, emit.loop(rows.shape[1], SQUARE) as start:
        first = start.min(rows.shape[1] - SQUARE)  # the last square overlaps the one before
        centre, factor = shift.load(first, lanes=SQUARE), scale.load(first, lanes=SQUARE)
        for t in range(SQUARE):
            rows.prefetch(sample + (t + AHEAD), first)
        square = [rows.load(sample + t, first, lanes=SQUARE).to_float(64) for t in range(SQUARE)]
        for offset, line in enumerate(_transposed([(x - centre) * factor for x in square])):
            tile.store(line, first + offset, sample)


def _transposed(square: list[Value]) -> list[Value]:
    """Each round of separating even from odd lanes moves one bit of the column index to the row index."""
    size = len(square)
    for _ in range(size.bit_length() - 1):
        pairs = list(zip(square[::2], square[1::2]))
        square = [a.pick(range(parity, 2 * size, 2), b) for parity in (0, 1) for a, b in pairs]
    return square
