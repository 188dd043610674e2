"""The fused FastICA pass with its two products in 16-bit integers, of which a vector holds twice as many."""

from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, Value, routine
from .._compiler.jit import allocating_kernel, control
from .._compiler.sharing import share
from .._core.types import Array
from .layout import PANEL, TILE, begin_task, new_sums, tiles_like
from .nonlinearities import Nonlinearity, Tally, each_kind
from .products import correlate, multiply
from .rounded import HALF, LARGEST, LENGTH, MASS, STEPS, half_tiles, pair_channels, round_tile
from .score import score_sums

LARGEST_SUM = 0.99 * 2**31
"""Rounding may raise both factors a little."""
LEAST_SIZE = 1e-20
"""Zeros get the scale for numbers of this size."""


@allocating_kernel
def coarse_score(
    tiles: Array, chosen: Array, n: int, w: Array, contrast: Nonlinearity
) -> tuple[Array, Array, Array]:
    """As `score`, on rounded tiles. Or on others, viewed as int32, which are then rounded on the way."""
    k, width = w.shape
    pairs, units, rounding = _rounded(w)
    sums = new_sums(len(chosen), k, width, width)
    share(_add_scores, len(sums), tiles, chosen, pairs, units, contrast, sums)
    gz, dg, value = score_sums(sums, k, width, contrast.pieces, TILE * len(chosen) - n)
    return _unrounded(gz, dg, value, rounding)


@formula
def _rounded(w: Array) -> tuple[Array, Array, Array]:
    """Whole numbers, with neighbouring channels paired; each row's unit; and what is left of w."""
    width = w.shape[1]
    units = (np.sqrt(np.vecdot(w, w)) / LARGEST + LEAST_SIZE).astype(np.float32).copy()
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
    all_sums: Array,
) -> None:
    own, sums = begin_task(task, chosen, all_sums)
    scratch, by_channel = half_tiles(pairs, 1, tiles.shape[1])[0], tiles_like(pairs, 1, pairs.shape[1])[0]
    y_panel, g_panel = tiles_like(units, 1, PANEL)[0], half_tiles(pairs, 1, PANEL)[0]
    for position in range(len(own)):
        tile, upcoming = tiles[own[position]], tiles[own[min(position + 1, len(own) - 1)]]
        by_sample = tile
        if tile.shape[1] > TILE:
            by_sample = scratch
            round_tile(tile, scratch)
        pair_channels(by_sample, by_channel)
        z_unit = by_sample[0, LENGTH] / (STEPS * LARGEST)
        largest_g = min(LARGEST, LARGEST_SUM / by_sample[0, MASS])
        for first in range(0, len(pairs), PANEL):
            weights = pairs[first : first + PANEL]
            y, g = y_panel[: len(weights)], g_panel[: len(weights)]
            multiply(weights, by_channel, y)
            g_unit = _activate(contrast, y, first, units, z_unit, sums, upcoming) / largest_g
            _round_panel(y, 1 / g_unit, g)
            correlate(g, by_sample, z_unit * g_unit, sums[first:])


@routine
def _activate(
    emit: Emitter,
    contrast: Any,
    y: Buffer,
    first: Value,
    w_units: Buffer,
    z_unit: Value,
    sums: Buffer,
    upcoming: Buffer,
) -> Value:
    """As `activate`, roughly, for y in those units. Gives the largest |g|."""
    peak = y.variable(LEAST_SIZE, y.lanes)
    rows_fetched = TILE / upcoming.shape[1] + 1  # of a rounded tile, two are as long as one of y
    for terms_at, abreast in each_kind(contrast, is_rough=True):
        width = abreast * y.lanes
        with emit.loop(y.shape[0]) as row:
            unit = w_units.load(first + row) * z_unit
            tally = Tally(y, width)
            with emit.loop(TILE, width) as sample:
                upcoming.prefetch_row(rows_fetched * (first + row), sample, width)
                terms = terms_at(y.load(row, sample, lanes=width) * unit, first + row)
                y.store(terms.g, row, sample)
                peak.set(peak.max(abs(terms.g).folded_to(y.lanes, Value.max)))
                tally.add(terms)
            tally.add_to(sums, first + row)
    return peak.fold(Value.max).to_float(64)


@routine
def _round_panel(emit: Emitter, g: Buffer, scale: Value, out: Buffer) -> None:
    with emit.loop(g.shape[0]) as row, emit.loop(HALF, g.lanes) as sample:
        early, late = (g.load(row, at, lanes=g.lanes) * scale for at in (sample, sample + HALF))
        out.store(early.pair_with(late), row, sample)
