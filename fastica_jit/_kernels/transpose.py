"""From rows as the user holds them to a tile: tile[j, t] = (rows[t, j] - shift[j]) * scale[j].

The subtraction is always in float64, so an offset costs no precision.
"""

import numpy as np

from .._compiler.ir import Buffer, Emitter, Value, block_of, routine, transposed
from .._compiler.jit import kernel_or, nested
from .._compiler.sharing import share
from .._compiler.target import ROWS, VECTOR_BYTES
from .._core.types import Array
from .layout import TILE

SQUARE = VECTOR_BYTES // 8
AHEAD = 64
"""Rows by which prefetching runs ahead of the transposition."""


@nested
def fill_tile(all_rows: Array, start: int, shift: Array, scale: Array, tile: Array) -> None:
    """Fill `tile` from the rows from `start` on, and with zeros if they run out."""
    rows = all_rows[start:]
    count, channels = rows.shape
    if count >= TILE and rows.strides[0] == rows.itemsize:
        _copy_columns(rows, shift, scale, tile)
    elif count >= TILE and rows.strides[1] == rows.itemsize and channels >= SQUARE:
        _transpose_squares(rows, shift, scale, tile)
    else:
        _gather(rows, shift, scale, tile)


@routine
def _gather(emit: Emitter, rows: Buffer, shift: Buffer, scale: Buffer, tile: Buffer) -> None:
    count = rows.shape[0].min(TILE)
    with emit.loop(rows.shape[1]) as channel:
        centre, factor = shift.load(channel), scale.load(channel)
        with emit.loop(count, ROWS) as first:
            for sample in block_of(count, first, ROWS):
                tile.store((rows.load(sample, channel).to_float(64) - centre) * factor, channel, sample)
        with emit.loop(TILE - count) as spare:
            tile.store(centre.like(0), channel, count + spare)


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
        for offset, line in enumerate(transposed([(x - centre) * factor for x in square])):
            tile.store(line, first + offset, sample)


def _copy_rows_in_numpy(tiles: Array, slots: Array, out: Array) -> None:
    out[-1:], places = 0, np.arange(len(slots))
    out[places // TILE, :, places % TILE] = tiles[slots // TILE, :, slots % TILE]


@kernel_or(_copy_rows_in_numpy)
def copy_rows(tiles: Array, slots: Array, out: Array) -> None:
    """Fill `out` with the rows at these slots, then zeros. Lane j of tile i is slot i * TILE + j."""
    share(_copy_tile, len(out), tiles, slots, out)


@nested
def _copy_tile(number: int, tiles: Array, slots: Array, out: Array) -> None:
    _gather_lanes(number, tiles, slots, out)


@routine
def _gather_lanes(emit: Emitter, number: Value, tiles: Buffer, slots: Buffer, out: Buffer) -> None:
    with emit.loop(tiles.shape[1]) as channel, emit.loop(TILE) as lane:
        place = number * TILE + lane
        slot = slots.load(place.min(slots.shape[0] - 1))
        value = tiles.load(slot / TILE, channel, slot - slot / TILE * TILE)
        out.store(place.compare("<", slots.shape[0]).choose(value, 0), number, channel, lane)
