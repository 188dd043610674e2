"""The fused FastICA pass with its two products in 16-bit integers, which makes them up to twice as fast.

Each tile is rounded on the way, on scales that are as fine as the 32-bit sums allow. So a loud stretch of
the data costs the others no precision, and nothing is stored twice.
"""

import math
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, Value, concatenate, routine
from .._compiler.jit import allocating_kernel, control
from .._compiler.sharing import share
from .._compiler.target import CACHE_LINE
from .._core.linalg import NEVER_ZERO
from .._core.types import Array
from .layout import PANEL, TILE, begin_task, new_sums, tiles_like
from .nonlinearities import Nonlinearity, Tally, each_kind
from .products import correlate, multiply
from .project import largest_square
from .score import score_sums

LARGEST = 32_760
LARGEST_SUM = 0.99 * 2**31
"""Rounding may raise both factors a little."""
LEAST_LENGTH = 1e-6
"""A tile of zeros gets the scale for samples of this length."""
N_BOUNDED = 2
"""The kinds of contrast whose |g| has a bound."""


@allocating_kernel
def coarse_score(
    tiles: Array, chosen: Array, n: int, w: Array, contrast: Nonlinearity, largest_g: float
) -> tuple[Array, Array, Array]:
    """As `score`."""
    k, width = w.shape
    pairs, units, rounding = _rounded(w)
    sums = new_sums(len(chosen), k, width, width)
    share(_add_scores, len(sums), tiles, chosen, pairs, units, contrast, largest_g, sums)
    gz, dg, value = score_sums(sums, k, width, contrast.pieces, TILE * len(chosen) - n)
    return _unrounded(gz, dg, value, rounding)


@formula
def _rounded(w: Array) -> tuple[Array, Array, Array]:
    """Whole numbers, with neighbouring channels paired; each row's unit; and what is left of w."""
    width = w.shape[1]
    units = np.sqrt(np.vecdot(w, w)) / LARGEST + NEVER_ZERO
    whole = np.floor(w / units[:, None] + 0.5)
    even = 2 * np.arange((width + 1) // 2, like=w)
    low, high = whole[:, even], whole[:, np.minimum(even + 1, width - 1)] * (even + 1 < width)
    pairs = low + 2**16 * (high + (low < 0))
    return pairs.astype(np.int32), units, w - whole * units[:, None]


@formula
def _unrounded(gz: Array, dg: Array, value: Array, rounding: Array) -> tuple[Array, Array, Array]:
    """The rounding of w is the same for all samples, and would not average out."""
    return gz + dg[:, None] * rounding, dg, value + np.vecdot(gz, rounding)


@control
def _add_scores(
    task: int,
    tiles: Array,
    chosen: Array,
    pairs: Array,
    units: Array,
    contrast: Nonlinearity,
    largest_g: float,
    all_sums: Array,
) -> None:
    own, sums = begin_task(task, chosen, all_sums)
    y_panel, by_channel = tiles_like(tiles, 1, PANEL)[0], tiles_like(pairs, 1, pairs.shape[1])[0]
    g_panel, by_sample = _half_tile(pairs, PANEL), _half_tile(pairs, tiles.shape[1])
    for position in range(len(own)):
        tile, upcoming = tiles[own[position]], tiles[own[min(position + 1, len(own) - 1)]]
        z_scale = LARGEST / max(math.sqrt(largest_square(tile)), LEAST_LENGTH)
        mass = _pair_off(tile, z_scale, by_channel, by_sample)
        g_scale = min(LARGEST, LARGEST_SUM / mass) / largest_g
        for first in range(0, len(pairs), PANEL):
            weights = pairs[first : first + PANEL]
            y, g = y_panel[: len(weights)], g_panel[: len(weights)]
            multiply(weights, by_channel, y)
            _activate(contrast, y, first, units, 1 / z_scale, g_scale, g, sums, upcoming)
            correlate(g, by_sample, 1 / (z_scale * g_scale), sums[first:])


@formula
def _half_tile(pairs: Array, height: int) -> Array:
    return np.empty_like(pairs, shape=(height, TILE // 2 + CACHE_LINE // 4))


@routine
def _pair_off(emit: Emitter, tile: Buffer, scale: Value, by_channel: Buffer, by_sample: Buffer) -> Value:
    """Round scale * tile into pairs, and give the largest sum of sizes in one lane of a row.

    Each sample is paired with the one half a tile later. An odd last channel is paired with itself.
    """
    lanes, half = tile.lanes, TILE // 2
    mass = tile.variable(1.0, lanes)
    with emit.loop(by_channel.shape[0]) as pair:
        channels = 2 * pair, (2 * pair + 1).min(tile.shape[0] - 1)
        masses = [tile.variable(0.0, lanes) for _ in channels]
        with emit.loop(half, lanes) as sample:
            early = [tile.load(channel, sample, lanes=lanes) for channel in channels]
            late = [tile.load(channel, sample + half, lanes=lanes) for channel in channels]
            for at, (a, b) in (sample, early), (sample + half, late):
                by_channel.store((a * scale).pair_with(b * scale), pair, at)
            for channel, a, b, total in zip(channels, early, late, masses):
                by_sample.store((a * scale).pair_with(b * scale), channel, sample)
                total.add(abs(a) + abs(b))
        mass.set(mass.max(masses[0].max(masses[1]) * scale))
    return mass.fold(Value.max).to_float(64)


@routine
def _activate(
    emit: Emitter,
    contrast: Any,
    y: Buffer,
    first: Value,
    w_units: Buffer,
    z_unit: Value,
    g_scale: Value,
    g: Buffer,
    sums: Buffer,
    upcoming: Buffer,
) -> None:
    """Round g_scale * g(y) into pairs, add up g' and G, and fetch the next tile."""
    for terms_at, abreast in each_kind(contrast, N_BOUNDED):
        lanes, half = abreast * y.lanes // 2, TILE // 2
        with emit.loop(y.shape[0]) as row:
            unit = w_units.load(first + row) * z_unit
            tally = Tally(y, 2 * lanes)
            with emit.loop(half, lanes) as sample:
                upcoming.prefetch_row(first + row, 2 * sample, 2 * lanes)
                early, late = y.load(row, sample, lanes=lanes), y.load(row, sample + half, lanes=lanes)
                terms = terms_at(concatenate([early, late]) * unit, first + row)
                scaled = terms.g * g_scale
                g.store(
                    scaled.pick(range(lanes)).pair_with(scaled.pick(range(lanes, 2 * lanes))), row, sample
                )
                tally.add(terms)
            tally.add_to(sums, first + row)
