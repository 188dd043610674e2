"""The fused FastICA pass, and the curvature pass that shares its parts."""

from typing import Any

from .._types import Array
from .ir import Emitter, Memory, Value, routine
from .jit import kernel
from .layout import CACHE_LINE, COLUMNS, PANEL, TILE
from .nonlinearities import Table
from .products import correlate, multiply


@kernel
def score(tiles: Array, chosen: Array, w: Array, contrast: Any, panel: Array, gz: Array, sums: Array) -> None:
    """Over tiles[chosen], with y = w z: gz += g(y) z', sums[0] += g'(y) and sums[1] += G(y)."""
    for position in range(len(chosen)):
        tile, upcoming = tiles[chosen[position]], tiles[chosen[min(position + 1, len(chosen) - 1)]]
        for first in range(0, len(w), PANEL):
            weights = w[first : first + PANEL]
            y = panel[: len(weights)]
            multiply(weights, tile, y)
            _activate(contrast, y, first, sums, upcoming)
            correlate(y, tile, gz[first:])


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


def _width(contrast: Any, y: Memory) -> int:
    """Formulas are long chains, so several registers go through them abreast; look-ups are not."""
    return y.lanes if isinstance(contrast, Table) else COLUMNS * y.lanes


@routine
def _activate(emit: Emitter, contrast: Any, y: Memory, first: Value, sums: Memory, upcoming: Memory) -> None:
    """Replace y by g(y), and add up g' and G. The memory bus is idle here, so it fetches the next tile."""
    width = _width(contrast, y)
    with emit.loop(y.shape[0]) as row:
        dg, value, product = y.variable(0.0, width), y.variable(0.0, width), y.variable(1.0, width)
        with emit.loop(TILE, width) as sample:
            for offset in range(0, width, 8 * CACHE_LINE // y.bits):
                upcoming.prefetch((first + row).min(upcoming.shape[0] - 1), sample + offset)
            terms = contrast.terms(y.load(row, sample, lanes=width), first + row)
            y.store(terms.g, row, sample)
            dg.add(terms.dg)
            value.add(terms.value)
            if terms.factor:
                product.set(product * terms.factor)
        total = value.fold().to_float(64)
        if terms.factor:
            # Factors are at most 2: a lane's 2^64 fits in float32, and a tile's 2^512 in float64.
            total -= product.to_float(64).fold(Value.__mul__).call("log") / terms.log_divisor
        sums.add(dg.fold(), 0, first + row)
        sums.add(total, 1, first + row)


@routine
def _differentiate(emit: Emitter, contrast: Any, y: Memory, slopes: Memory) -> None:
    """slopes = g'(y), and y is replaced by its square."""
    width = _width(contrast, y)
    with emit.loop(y.shape[0]) as row, emit.loop(TILE, width) as sample:
        values = y.load(row, sample, lanes=width)
        slopes.store(contrast.terms(values, row).dg, row, sample)
        y.store(values * values, row, sample)
