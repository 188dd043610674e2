"""Which requests have a kernel. Any other is answered by its own `evaluate`, only more slowly."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._compiler import jit
from .._compiler.target import PAIR_PRODUCT
from .._core.block import Block
from .._core.component_requests import (
    CoarseScore,
    ComplexScore,
    ComplexSums,
    Curvature,
    CurvatureSums,
    Histogram,
    Score,
    ScoreSums,
    Slopes,
)
from .._core.model_requests import Posterior, PosteriorSums
from .._core.moment_requests import ColumnSurvey, Fourth, Moments, MomentSums, Survey, SurveySums
from .._core.request import Projected, Request
from .._core.types import Array
from .coarse_score import coarse_score
from .complex_score import complex_score
from .curvature import curvature
from .histogram import histogram
from .layout import TILE, count_tiles, empty_tiles
from .moments import fourth, moments
from .nonlinearities import has_formula, nonlinearity_of
from .posterior import COUNT, G_SUM, LOG_LIKELIHOOD, posterior
from .project import Projector
from .score import score
from .survey import column_survey, survey

WIDEST = 2048
"""With more columns a tile outgrows the caches, and BLAS does better."""

TilePass = Callable[[Any, Array, Array, int], Any]
"""The answer to a request, over the n rows in tiles[chosen]."""


def _score(request: Score, tiles: Array, chosen: Array, n: int) -> ScoreSums:
    return ScoreSums(n, *score(tiles, chosen, n, request.w, nonlinearity_of(request.contrast)))


def _coarse_score(request: CoarseScore, tiles: Array, chosen: Array, n: int) -> ScoreSums:
    if tiles.dtype != np.int32 and not can_round(request, tiles):
        return _score(request, tiles, chosen, n)
    contrast = nonlinearity_of(request.contrast)
    return ScoreSums(n, *coarse_score(tiles.view(np.int32), chosen, n, request.w, contrast))


def can_round(request: CoarseScore, tiles: Array) -> bool:
    """Whether that pass is in 16 bits."""
    return bool(PAIR_PRODUCT) and tiles.dtype == np.float32 and request.contrast.survives_16_bits


def _complex_score(request: ComplexScore, tiles: Array, chosen: Array, n: int) -> ComplexSums:
    return ComplexSums(n, *complex_score(tiles, chosen, n, request.w, nonlinearity_of(request.contrast)))


def _curvature(request: Curvature, tiles: Array, chosen: Array, n: int) -> CurvatureSums:
    return CurvatureSums(
        *curvature(tiles, chosen, request.w, nonlinearity_of(request.contrast), tiles.shape[1])
    )


def _slopes(request: Slopes, tiles: Array, chosen: Array, n: int) -> Array:
    return curvature(tiles, chosen, request.w, nonlinearity_of(request.contrast), 0)[0]


def _posterior(request: Posterior, tiles: Array, chosen: Array, n: int) -> PosteriorSums:
    """What the zeros that fill the tiles have added is measured on a tile of zeros."""
    (height, width), table = request.w.shape, nonlinearity_of(request.contrast)
    n_cells = table.pieces.shape[1] * request.wants_histograms
    arguments = request.w, request.centres, table, request.log_peaks, n_cells
    zeros = empty_tiles(1, width, dtype=tiles.dtype)
    zeros[:] = 0
    sums = posterior(tiles, chosen, *arguments).sum(axis=0)
    sums -= (len(chosen) - n / TILE) * posterior(zeros, np.arange(1), *arguments)[0]
    by_component = sums[:height, :n_cells] if n_cells else sums[:height, [*range(width), -G_SUM]]
    return PosteriorSums(sums[:1, -LOG_LIKELIHOOD], sums[: len(request.log_peaks), -COUNT], by_component)


TILE_PASSES: dict[type, TilePass] = {
    CoarseScore: _coarse_score,
    ComplexScore: _complex_score,
    Curvature: _curvature,
    Fourth: lambda request, tiles, chosen, n: fourth(tiles, chosen, request.size),
    Histogram: lambda request, tiles, chosen, n: histogram(tiles, chosen, n, request.w, request.n_cells),
    Moments: lambda request, tiles, chosen, n: MomentSums(n, *moments(tiles, chosen)),
    Posterior: _posterior,
    Score: _score,
    Slopes: _slopes,
}
"""By the request's exact type, since a subclass may compute anything."""


def tile_pass(request: Request[Any]) -> TilePass | None:
    return TILE_PASSES.get(type(request)) if jit.ENABLED and has_formula(request) else None


def can_read(width: int) -> bool:
    """Whether the kernels that start from the user's rows take so wide ones."""
    return jit.ENABLED and width <= WIDEST


def row_pass[Sums](request: Request[Sums], width: int) -> Callable[[Block], Sums]:
    """The quickest way to answer `request` for a block of NumPy rows."""
    if type(request) is Projected and can_read(width):
        return functools.partial(_projected, Projector(request.projection), request.request)
    if type(request) is Survey and can_read(width):
        return functools.partial(_surveyed, survey, request)
    if type(request) is ColumnSurvey and jit.ENABLED:
        return functools.partial(_surveyed, column_survey, request)
    return request.evaluate


def _projected[Sums](projector: Projector, request: Request[Sums], block: Block) -> Sums:
    """The projection's kernel, and then the request's own if it has one."""
    if not (kernel := tile_pass(request)):
        return request.evaluate(block.holding(projector.project(block.rows)))
    n = len(block.rows)
    tiles = empty_tiles(count_tiles(n), projector.height, dtype=projector.precision)
    projector.pack(block.rows, tiles)
    return kernel(request, tiles, np.arange(len(tiles)), n)


def _surveyed(kernel: Callable[..., Any], request: Survey, block: Block) -> Any:
    total, products, peak, level = kernel(block.rows, request.shift, request.scale)
    return SurveySums(len(block.rows), total, products, peak, level, request.picked(block))
