"""The fused pass for complex data, whose real and imaginary parts lie in neighbouring rows."""

from typing import Any

import numpy as np

from .._core.component_requests import ComplexSums
from .._core.contrast import TINY
from .._core.types import Array
from .ir import Buffer, Emitter, Value, routine
from .jit import kernel
from .layout import PANEL, TILE, empty_tiles, zero_totals
from .products import correlate, multiply
from .tile_pass import ContrastPass, sums_of_zeros


class ComplexScorePass(ContrastPass[ComplexSums]):
    def run(self, tiles: Array, chosen: Array) -> ComplexSums:
        height, width = self.w.shape
        panel = empty_tiles(PANEL, dtype=self.precision)
        gz = zero_totals(height, width)
        slopes = np.zeros((3, height // 2))
        complex_score(tiles, chosen, self.w, self.formula, panel, gz, slopes)
        return ComplexSums(TILE * len(chosen), gz[:height, :width], slopes)

    def corrected(self, sums: ComplexSums, n_zeros: int) -> ComplexSums:
        dg, _ = sums_of_zeros(self.request.contrast, n_zeros)
        sums.slopes[0] -= dg
        return sums._replace(n=sums.n - n_zeros)


@kernel
def complex_score(
    tiles: Array, chosen: Array, w: Array, contrast: Any, panel: Array, gz: Array, slopes: Array
) -> None:
    """Add the sums of `ComplexScore` over tiles[chosen]."""
    for index in chosen:
        for first in range(0, len(w), PANEL):
            weights = w[first : first + PANEL]
            y = panel[: len(weights)]
            multiply(weights, tiles[index], y)
            _activate(contrast, y, first, slopes)
            correlate(y, tiles[index], gz[first:])


@routine
def _activate(emit: Emitter, contrast: Any, y: Buffer, first: Value, slopes: Buffer) -> None:
    """The vector form of `contrast.modulus_terms`."""
    width = 2 * y.lanes
    with emit.loop(y.shape[0], 2) as row:
        sums = [y.variable(0.0, width) for _ in range(3)]
        with emit.loop(TILE, width) as sample:
            real, imag = y.load(row, sample, lanes=width), y.load(row + 1, sample, lanes=width)
            modulus = (real * real + imag * imag + TINY).call("sqrt")
            terms = contrast.terms(modulus, row)
            inverse = 1 / modulus
            h, cosine, sine = terms.g * inverse, real * inverse, imag * inverse
            y.store(h * real, row, sample)
            y.store(h * imag, row + 1, sample)
            sums[0].add((terms.dg + h) * 0.5)
            sums[1].add((terms.dg - h) * (cosine * cosine - sine * sine) * 0.5)
            sums[2].add((terms.dg - h) * cosine * sine)
        for kind, total in enumerate(sums):
            slopes.add(total.fold(), kind, (first + row) / 2)
