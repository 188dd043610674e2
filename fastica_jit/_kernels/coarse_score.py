"""The fused FastICA pass with its two products in 16-bit integers, which makes them up to twice as fast.

Each tile is rounded on the way, on scales that are as fine as the 32-bit sums allow. So a loud stretch of
the data costs the others no precision, and nothing is stored twice.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core.component_requests import ScoreSums
from .._core.linalg import NEVER_ZERO, squared_lengths
from .._core.types import Array
from .ir import Buffer, Emitter, Value, concatenate, routine
from .jit import kernel
from .layout import PAIR_PRODUCT, PANEL, TILE, empty_tiles, zero_totals
from .nonlinearities import Tally, lanes_abreast
from .products import correlate_pairs, multiply
from .project import raise_reach
from .score import ScorePass

LARGEST = 32_760
LARGEST_SUM = 0.99 * 2**31
"""Rounding may raise both factors a little."""
LEAST_LENGTH = 1e-6
"""A tile of zeros gets the scale for samples of this length."""


class Filters(NamedTuple):
    """w[i] = units[i] * pairs[i], under a contrast whose |g| is at most `largest_g`."""

    pairs: Array
    units: Array
    largest_g: float


class Scratch(NamedTuple):
    by_channel: Array
    """The tile, with neighbouring channels paired, for y = w z."""
    by_sample: Array
    """The same with samples paired, for g z'."""
    y: Array
    g: Array
    extent: Array


class CoarseScorePass(ScorePass):
    def __init__(self, request: Any, precision: Any) -> None:
        super().__init__(request, precision)
        k, width = self.w.shape
        units = np.sqrt(squared_lengths(request.w)) / LARGEST + NEVER_ZERO
        rounded = np.zeros((k, width + width % 2), np.int16)
        rounded[:, :width] = np.rint(request.w / units[:, None])
        self.rounding = request.w - rounded[:, :width] * units[:, None]
        self.filters = Filters(rounded.view(np.int32), units, request.contrast.largest_g)

    @classmethod
    def serves(cls, request: Any, precision: Any) -> bool:
        is_bounded = super().serves(request, precision) and request.contrast.largest_g < math.inf
        return bool(PAIR_PRODUCT) and precision == np.float32 and is_bounded

    def run(self, tiles: Array, chosen: Array) -> ScoreSums:
        k, width = self.w.shape
        gz = zero_totals(k, width)
        sums = np.zeros((2, k))
        coarse_score(tiles, chosen, self.filters, self.formula, self.scratch(self._allocate), gz, sums)
        return ScoreSums(TILE * len(chosen), gz[:k, :width], dg=sums[0], value=sums[1])

    def corrected(self, sums: ScoreSums, n_zeros: int) -> ScoreSums:
        """The rounding of w is the same for all samples, and would not average out. So it is undone."""
        n, gz, dg, value = super().corrected(sums, n_zeros)
        return ScoreSums(n, gz + dg[:, None] * self.rounding, dg, value + np.vecdot(gz, self.rounding))

    def _allocate(self) -> Scratch:
        by_channel = empty_tiles(self.filters.pairs.shape[1], dtype=np.int32)
        halves = empty_tiles(PANEL + self.w.shape[1], dtype=np.int32, length=TILE // 2)
        return Scratch(
            by_channel, halves[PANEL:], empty_tiles(PANEL, dtype=np.float32), halves[:PANEL], np.empty(1)
        )


@kernel
def coarse_score(
    tiles: Array, chosen: Array, w: Filters, contrast: Any, scratch: Scratch, gz: Array, sums: Array
) -> None:
    """As `score`."""
    by_channel, by_sample, y_panel, g_panel, extent = scratch
    for position in range(len(chosen)):
        tile, upcoming = tiles[chosen[position]], tiles[chosen[min(position + 1, len(chosen) - 1)]]
        extent[0] = LEAST_LENGTH**2
        raise_reach(tile, extent)
        z_scale = LARGEST / math.sqrt(extent[0])
        extent[0] = 1
        _pair_off(tile, z_scale, by_channel, by_sample, extent)
        g_scale = min(LARGEST, LARGEST_SUM / extent[0]) / w.largest_g
        for first in range(0, len(w.pairs), PANEL):
            weights = w.pairs[first : first + PANEL]
            y, g = y_panel[: len(weights)], g_panel[: len(weights)]
            multiply(weights, by_channel, y)
            _activate(contrast, y, first, w.units, 1 / z_scale, g_scale, g, sums, upcoming)
            correlate_pairs(g, by_sample, 1 / (z_scale * g_scale), gz[first:])


@routine
def _pair_off(
    emit: Emitter, tile: Buffer, scale: Value, by_channel: Buffer, by_sample: Buffer, mass: Buffer
) -> None:
    """Round scale * tile into pairs, and raise mass[0] to the largest sum of sizes in one lane of a row.

    Each sample is paired with the one half a tile later. An odd last channel is paired with itself.
    """
    lanes, half = tile.lanes, TILE // 2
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
        mass.store(mass.load(0).max(masses[0].max(masses[1]).fold(Value.max) * scale), 0)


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
    lanes, half = lanes_abreast(contrast, y) // 2, TILE // 2
    with emit.loop(y.shape[0]) as row:
        unit = w_units.load(first + row) * z_unit
        tally = Tally(y, 2 * lanes)
        with emit.loop(half, lanes) as sample:
            upcoming.prefetch_row(first + row, 2 * sample, 2 * lanes)
            early, late = y.load(row, sample, lanes=lanes), y.load(row, sample + half, lanes=lanes)
            terms = contrast.terms(concatenate([early, late]) * unit, first + row)
            scaled = terms.g * g_scale
            g.store(scaled.pick(range(lanes)).pair_with(scaled.pick(range(lanes, 2 * lanes))), row, sample)
            tally.add(terms)
        tally.add_to(sums, first + row)
