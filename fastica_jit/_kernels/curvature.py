"""The pass for the second derivatives from which a descent starts."""

from typing import Any

from .._core.component_requests import CurvatureSums
from .._core.types import Array
from .ir import Buffer, Emitter, routine
from .jit import kernel
from .layout import PANEL, TILE, empty_tiles, mirrored, zero_totals
from .nonlinearities import lanes_abreast
from .products import correlate, multiply
from .tile_pass import ContrastPass


class CurvaturePass(ContrastPass[CurvatureSums]):
    def run(self, tiles: Array, chosen: Array) -> CurvatureSums:
        k, width = self.w.shape
        squares, slopes = self.scratch(lambda: empty_tiles(2, k, dtype=self.precision))
        panel = empty_tiles(PANEL + 1, dtype=self.precision)
        totals, common = zero_totals(k, k), zero_totals(width, width)
        curvature(tiles, chosen, self.w, self.formula, slopes, squares, panel[-1], panel[:-1], totals, common)
        return CurvatureSums(totals[:k, :k], common)

    def corrected(self, sums: CurvatureSums, n_zeros: int) -> CurvatureSums:
        """Rows of zeros add nothing, since each term is quadratic in z."""
        k, width = self.w.shape
        return sums._replace(common=mirrored(sums.common, width) / k)


@kernel
def curvature(
    tiles: Array,
    chosen: Array,
    w: Array,
    contrast: Any,
    slopes: Array,
    squares: Array,
    weights: Array,
    panel: Array,
    totals: Array,
    common: Array,
) -> None:
    """Over tiles[chosen], with y = w z: totals[i, j] += g'(y_i) y_j^2, and common += sum(g'(y)) z z'.

    Only the lower triangle of `common` is whole. One without rows saves that work.
    """
    for index in chosen:
        tile = tiles[index]
        multiply(w, tile, squares)
        _differentiate(contrast, squares, slopes, weights)
        for first in range(0, len(w), PANEL):
            correlate(slopes[first : first + PANEL], squares, totals[first:])
        for first in range(0, min(len(tile), len(common)), PANEL):
            channels = tile[first : first + PANEL]
            _weigh(channels, weights, panel)
            correlate(panel[: len(channels)], tile[: first + PANEL], common[first:])


@routine
def _differentiate(emit: Emitter, contrast: Any, y: Buffer, slopes: Buffer, weights: Buffer) -> None:
    """slopes = g'(y), weights = their sum for each sample, and y is replaced by its square."""
    width = lanes_abreast(contrast, y)
    with emit.loop(TILE, width) as sample:
        total = y.variable(0.0, width)
        with emit.loop(y.shape[0]) as row:
            values = y.load(row, sample, lanes=width)
            dg = contrast.terms(values, row).dg
            slopes.store(dg, row, sample)
            total.add(dg)
            y.store(values * values, row, sample)
        weights.store(total, sample)


@routine
def _weigh(emit: Emitter, channels: Buffer, weights: Buffer, out: Buffer) -> None:
    lanes = out.lanes
    with emit.loop(channels.shape[0]) as row, emit.loop(TILE, lanes) as sample:
        out.store(channels.load(row, sample, lanes=lanes) * weights.load(sample, lanes=lanes), row, sample)
