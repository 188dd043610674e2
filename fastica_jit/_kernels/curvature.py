"""The pass for the second derivatives that precondition quasi-Newton steps."""

from typing import Any

from .._core.types import Array
from .ir import Buffer, Emitter, routine
from .jit import kernel
from .layout import PANEL, TILE, empty_tiles, zero_totals
from .nonlinearities import lanes_abreast
from .products import correlate, multiply
from .tile_pass import ContrastPass


class CurvaturePass(ContrastPass[Array]):
    def run(self, tiles: Array, chosen: Array) -> Array:
        k = len(self.w)
        slopes, squares = empty_tiles(2, k, dtype=self.precision)
        totals = zero_totals(k, k)
        curvature(tiles, chosen, self.w, self.formula, slopes, squares, totals)
        return totals[:k, :k]

    def corrected(self, sums: Array, n_zeros: int) -> Array:
        return sums  # each term has a factor y^2


@kernel
def curvature(
    tiles: Array, chosen: Array, w: Array, contrast: Any, slopes: Array, squares: Array, totals: Array
) -> None:
    """Over tiles[chosen], with y = w z: totals[i, j] += g'(y_i) y_j^2."""
    for index in chosen:
        multiply(w, tiles[index], squares)
        _differentiate(contrast, squares, slopes)
        for first in range(0, len(w), PANEL):
            correlate(slopes[first : first + PANEL], squares, totals[first:])


@routine
def _differentiate(emit: Emitter, contrast: Any, y: Buffer, slopes: Buffer) -> None:
    """slopes = g'(y), and y is replaced by its square."""
    width = lanes_abreast(contrast, y)
    with emit.loop(y.shape[0]) as row, emit.loop(TILE, width) as sample:
        values = y.load(row, sample, lanes=width)
        slopes.store(contrast.terms(values, row).dg, row, sample)
        y.store(values * values, row, sample)
