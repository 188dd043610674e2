"""The fused FastICA pass."""

from .._compiler.formulas import formula
from .._compiler.jit import allocating_kernel, control
from .._compiler.sharing import share
from .._core.types import Array
from .layout import PANEL, TILE, begin_task, in_precision_of, new_sums, tiles_like
from .nonlinearities import Nonlinearity, activate, at_zero
from .products import correlate, multiply


@allocating_kernel
def score(
    tiles: Array, chosen: Array, n: int, w: Array, contrast: Nonlinearity
) -> tuple[Array, Array, Array]:
    """The sums of g(y) z', g'(y) and G(y) over the n rows in tiles[chosen], with y = w z."""
    k, width = w.shape
    sums = new_sums(len(chosen), k, width, width)
    share(_add_scores, len(sums), tiles, chosen, in_precision_of(tiles, w), contrast, sums)
    return score_sums(sums, k, width, contrast.pieces, TILE * len(chosen) - n)


@formula
def score_sums(sums: Array, k: int, width: int, pieces: Array, n_zeros: int) -> tuple[Array, Array, Array]:
    totals = sums[:, :k].sum(axis=0)
    value, dg = at_zero(pieces, k)
    return totals[:, :width], totals[:, -2] - n_zeros * dg, totals[:, -1] - n_zeros * value


@control
def _add_scores(
    task: int, tiles: Array, chosen: Array, w: Array, contrast: Nonlinearity, all_sums: Array
) -> None:
    own, sums = begin_task(task, chosen, all_sums)
    panel = tiles_like(tiles, 1, PANEL)[0]
    for position in range(len(own)):
        tile, upcoming = tiles[own[position]], tiles[own[min(position + 1, len(own) - 1)]]
        for first in range(0, len(w), PANEL):
            weights = w[first : first + PANEL]
            y = panel[: len(weights)]
            multiply(weights, tile, y)
            activate(contrast, y, first, False, sums, upcoming)
            correlate(y, tile, 1.0, sums[first:])
