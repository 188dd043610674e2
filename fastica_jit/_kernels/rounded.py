"""Tiles in 16 bits, each on a scale that is as fine as 32-bit sums allow.

So a loud stretch of the data costs the others no precision. An int32 entry holds a sample, and the one half
a tile later. The first row's spare line holds the tile's LENGTH and MASS.
"""

import numpy as np
from numba import types

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, Value, routine
from .._compiler.jit import allocating_kernel, nested
from .._compiler.sharing import share
from .._compiler.target import CACHE_LINE
from .._core.types import Array
from .layout import TILE
from .project import emit_largest_square

HALF = TILE // 2
LARGEST = 32_760
LENGTH, MASS = HALF, HALF + 1
"""No sample is longer than LENGTH / STEPS, which becomes LARGEST. No lane of a row sums to over MASS."""
STEPS = 256


@allocating_kernel
def round_tiles(tiles: Array, chosen: Array) -> Array:
    rounded = half_tiles(tiles, len(chosen), tiles.shape[1])
    share(_round_chosen, len(chosen), tiles, chosen, rounded)
    return rounded


@nested
def _round_chosen(position: int, tiles: Array, chosen: Array, rounded: Array) -> None:
    round_tile(tiles[chosen[position]], rounded[position])


@formula
def half_tiles(like: Array, count: int, height: int) -> Array:
    return np.empty_like(like, np.int32, shape=(count, height, HALF + CACHE_LINE // 4))


@nested
def round_tile(tile: Array, out: Array) -> None:
    """The `tile` holds float32, whatever its type says."""
    _round(tile, out)


@routine
def _round(emit: Emitter, untyped: Buffer, out: Buffer) -> None:
    tile, lanes = Buffer(emit.builder, types.float32, untyped.data, untyped.shape), out.lanes
    length = (emit_largest_square(emit, tile).call("sqrt") * STEPS + 1).truncate()
    scale = (LARGEST * STEPS) / length.to_float(32)
    most_mass = tile.variable(0.0, lanes)
    with emit.loop(tile.shape[0]) as channel:
        mass = tile.variable(0.0, lanes)
        with emit.loop(HALF, lanes) as sample:
            early, late = (tile.load(channel, at, lanes=lanes) for at in (sample, sample + HALF))
            out.store((early * scale).pair_with(late * scale), channel, sample)
            mass.add(abs(early) + abs(late))
        most_mass.set(most_mass.max(mass))
    out.store(length, 0, LENGTH)
    out.store((most_mass.fold(Value.max) * scale + 1).truncate(), 0, MASS)


@routine
def pair_channels(emit: Emitter, rounded: Buffer, out: Buffer) -> None:
    """The same numbers, with two channels in each entry. An odd last channel is paired with itself."""
    with emit.loop(out.shape[0]) as pair, emit.loop(HALF, out.lanes) as sample:
        channels = 2 * pair, (2 * pair + 1).min(rounded.shape[0] - 1)
        first, second = (rounded.load(channel, sample, lanes=out.lanes) for channel in channels)
        early, late = first.halves_with(second)
        out.store(early, pair, sample)
        out.store(late, pair, sample + HALF)
