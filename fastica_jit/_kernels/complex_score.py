"""The fused pass for complex data, whose real and imaginary parts lie in neighbouring rows."""

from typing import Any

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, Value, routine
from .._compiler.jit import allocating_kernel, control
from .._compiler.sharing import share
from .._contrasts import BUILT_IN
from .._core.contrast import TINY
from .._core.types import Array
from .layout import PANEL, TILE, begin_task, in_precision_of, new_sums, tiles_like
from .nonlinearities import Nonlinearity, at_zero, each_kind
from .products import correlate, multiply


@allocating_kernel
def complex_score(
    tiles: Array, chosen: Array, n: int, w: Array, contrast: Nonlinearity
) -> tuple[Array, Array]:
    """The sums of `ComplexScore` over the n rows in tiles[chosen]."""
    height, width = w.shape
    sums = new_sums(len(chosen), height, width, width)
    share(_add_scores, len(sums), tiles, chosen, in_precision_of(tiles, w), contrast, sums)
    return _totals(sums, height, width, contrast.pieces, TILE * len(chosen) - n)


@formula
def _totals(sums: Array, height: int, width: int, pieces: Array, n_zeros: int) -> tuple[Array, Array]:
    totals = sums.sum(axis=0)
    slopes = totals[: height // 2, -3:].T.copy()
    slopes[0] = slopes[0] - n_zeros * at_zero(pieces, height // 2)[1]
    return totals[:height, :width], slopes


@control
def _add_scores(
    task: int, tiles: Array, chosen: Array, w: Array, contrast: Nonlinearity, all_sums: Array
) -> None:
    own, sums = begin_task(task, chosen, all_sums)
    panel = tiles_like(tiles, 1, PANEL)[0]
    for index in own:
        for first in range(0, len(w), PANEL):
            weights = w[first : first + PANEL]
            y = panel[: len(weights)]
            multiply(weights, tiles[index], y)
            _activate(contrast, y, first, sums)
            correlate(y, tiles[index], 1.0, sums[first:])


@routine
def _activate(emit: Emitter, contrast: Any, y: Buffer, first: Value, sums: Buffer) -> None:
    """The vector form of `contrast.modulus_terms`. The slopes go to the last three columns of `sums`."""
    width = 2 * y.lanes
    for terms_at, _ in each_kind(contrast, len(BUILT_IN)):
        with emit.loop(y.shape[0], 2) as row:
            slopes = [y.variable(0.0, width) for _ in range(3)]
            with emit.loop(TILE, width) as sample:
                real, imag = y.load(row, sample, lanes=width), y.load(row + 1, sample, lanes=width)
                modulus = (real * real + imag * imag + TINY).call("sqrt")
                terms = terms_at(modulus, row)
                inverse = 1 / modulus
                h, cosine, sine = terms.g * inverse, real * inverse, imag * inverse
                y.store(h * real, row, sample)
                y.store(h * imag, row + 1, sample)
                slopes[0].add((terms.dg + h) * 0.5)
                slopes[1].add((terms.dg - h) * (cosine * cosine - sine * sine) * 0.5)
                slopes[2].add((terms.dg - h) * cosine * sine)
            for column, total in enumerate(slopes, -3):
                sums.add(total.fold(), (first + row) / 2, sums.shape[1] + column)
