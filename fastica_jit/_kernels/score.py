"""The fused FastICA pass."""

from typing import Any

import numpy as np

from .._core.component_requests import ScoreSums
from .._core.types import Array
from .ir import Buffer, Emitter, Value, routine
from .jit import kernel
from .layout import PANEL, TILE, empty_tiles, zero_totals
from .nonlinearities import Tally, lanes_abreast
from .products import correlate, multiply
from .tile_pass import ContrastPass, sums_of_zeros


class ScorePass(ContrastPass[ScoreSums]):
    def run(self, tiles: Array, chosen: Array) -> ScoreSums:
        k, width = self.w.shape
        panel = self.scratch(lambda: empty_tiles(PANEL, dtype=self.precision))
        gz = zero_totals(k, width)
        sums = np.zeros((2, k))
        score(tiles, chosen, self.w, self.formula, panel, gz, sums)
        return ScoreSums(TILE * len(chosen), gz[:k, :width], dg=sums[0], value=sums[1])

    def corrected(self, sums: ScoreSums, n_zeros: int) -> ScoreSums:
        dg, value = sums_of_zeros(self.request.contrast, n_zeros)
        return ScoreSums(sums.n - n_zeros, sums.gz, sums.dg - dg, sums.value - value)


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


@routine
def _activate(emit: Emitter, contrast: Any, y: Buffer, first: Value, sums: Buffer, upcoming: Buffer) -> None:
    """Replace y by g(y), and add up g' and G. The memory bus is idle here, so it fetches the next tile."""
    width = lanes_abreast(contrast, y)
    with emit.loop(y.shape[0]) as row:
        tally = Tally(y, width)
        with emit.loop(TILE, width) as sample:
            upcoming.prefetch_row(first + row, sample, width)
            terms = contrast.terms(y.load(row, sample, lanes=width), first + row)
            y.store(terms.g, row, sample)
            tally.add(terms)
        tally.add_to(sums, first + row)
