"""Which requests have a kernel. Any other is answered by its own `evaluate`, only more slowly."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.block import Block
from .._core.component_requests import CoarseScore, ComplexScore, Curvature, Histogram, Score
from .._core.moment_requests import Fourth, Moments, Survey
from .._core.request import Projected, Request, Sums
from . import jit
from .coarse_score import CoarseScorePass
from .complex_score import ComplexScorePass
from .curvature import CurvaturePass
from .fourth import FourthPass
from .histogram import HistogramPass
from .layout import TILE, count_tiles, empty_tiles
from .moments import MomentsPass
from .project import Projector
from .score import ScorePass
from .survey import SurveyPass
from .tile_pass import TilePass

WIDEST = 2048
"""With more columns a tile outgrows the caches, and BLAS does better."""

TILE_PASSES: dict[type, list[type[TilePass[Any, Any]]]] = {
    CoarseScore: [CoarseScorePass, ScorePass],
    ComplexScore: [ComplexScorePass],
    Curvature: [CurvaturePass],
    Fourth: [FourthPass],
    Histogram: [HistogramPass],
    Moments: [MomentsPass],
    Score: [ScorePass],
}
"""Quickest first, and by the request's exact type, since a subclass may compute anything."""


def tile_pass(request: Request[Sums], precision: Any) -> TilePass[Any, Sums] | None:
    for kind in TILE_PASSES.get(type(request), ()):
        if jit.ENABLED and kind.serves(request, precision):
            return kind(request, precision)
    return None


def can_read(width: int) -> bool:
    """Whether the kernels that start from the user's rows take so wide ones."""
    return jit.ENABLED and width <= WIDEST


def row_pass(request: Request[Sums], width: int) -> Callable[[Block], Sums]:
    """The quickest way to answer `request` for a block of NumPy rows."""
    kind = ROW_PASSES.get(type(request))
    return kind(request) if kind and can_read(width) else request.evaluate


class ProjectedPass:
    """The projection's kernel, and then the request's own if it has one."""

    def __init__(self, projected: Projected[Any]) -> None:
        self.request = projected.request
        self.projector = Projector(projected.projection)
        self.kernel = tile_pass(self.request, self.projector.precision)

    def __call__(self, block: Block) -> Any:
        if self.kernel is None:
            return self.request.evaluate(block.holding(self.projector.project(block.rows)))
        n_tiles = count_tiles(len(block.rows))
        tiles = empty_tiles(n_tiles, self.projector.height, dtype=self.projector.precision)
        self.projector.pack(block.rows, tiles)
        sums = self.kernel.run(tiles, np.arange(n_tiles))
        return self.kernel.corrected(sums, n_tiles * TILE - len(block.rows))


ROW_PASSES: dict[type, Callable[[Any], Callable[[Block], Any]]] = {
    Projected: ProjectedPass,
    Survey: SurveyPass,
}
