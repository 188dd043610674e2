"""Which requests have a kernel, and the buffers that each kernel needs."""

import functools
from typing import Any

import numpy as np

from .. import _contrasts
from .._kernels import histogram, jit, moments, nonlinearities, project, score
from .._kernels.layout import PANEL, TILE, empty_tiles, zero_totals
from .._passes import Curvature, Histogram, Moments, MomentSums, Projection, Request, Score, ScoreSums
from .._types import Array

WIDEST = 2048
"""With more columns a tile outgrows the caches, and BLAS does better."""


def can_read(rows: Any) -> bool:
    return jit.ENABLED and type(rows) is np.ndarray and rows.shape[1] <= WIDEST


def row_moments(rows: Array, shift: Array, scale: Array) -> MomentSums:
    width = rows.shape[1]
    total, peak, products = np.zeros(width), np.zeros(width), zero_totals(width, width)
    moments.row_moments(rows, shift, scale, empty_tiles(width, dtype=np.float64), total, peak, products)
    return MomentSums(len(rows), total, mirrored(products, width), peak)


def mirrored(lower: Array, size: int) -> Array:
    """The symmetric matrix whose lower triangle a kernel has summed."""
    square = lower[:size, :size]
    return np.where(_lower_triangle(size), square, square.T)


@functools.lru_cache(maxsize=4)
def _lower_triangle(size: int) -> Array:
    return np.tri(size, dtype=bool)


class Projector:
    """A projection as the kernels take it."""

    def __init__(self, projection: Projection) -> None:
        self.dtype = projection.dtype
        self.arithmetic = projection.dtype if projection.benign else np.float64
        # Moving each column's magnitude into `scale` keeps both factors within float32's range.
        scale = np.ldexp(1.0, np.frexp(np.abs(projection.matrix).max(axis=0))[1])
        matrix = np.ascontiguousarray(projection.matrix / scale, self.arithmetic)
        self.height, self.width = matrix.shape
        self.operands = np.array(projection.mean, np.float64), scale, matrix

    def pack(self, rows: Array, tiles: Array) -> float:
        """Fill `tiles`, and return the largest squared length of a row."""
        reach = np.zeros(1)
        project.pack(rows, *self.operands, empty_tiles(self.width, dtype=self.arithmetic), tiles, reach)
        return reach[0]

    def write(self, rows: Array, columns: Array, at: int) -> None:
        """Fill columns[:, at : at + len(rows)]."""
        scratch, z = (
            empty_tiles(self.width, dtype=self.arithmetic),
            empty_tiles(self.height, dtype=self.dtype),
        )
        project.project(rows, *self.operands, scratch, z, columns, at)


def _formula(contrast: _contrasts.Contrast) -> Any:
    """The contrast's vector formula, if it has one. A subclass may compute anything, so it has none."""
    kind, own = type(contrast), vars(contrast)
    if kind in (_contrasts.LogCosh, _contrasts.Exp):
        return getattr(nonlinearities, kind.__name__)(float(own["a"]))
    if kind in (_contrasts.Cube, _contrasts.Skew, _contrasts.Table):
        return getattr(nonlinearities, kind.__name__)(**own)
    return None


class TileWork:
    """A request, prepared once for all the tasks of a pass over tiles."""

    def __init__(self, request: Any, dtype: Any) -> None:
        self.request, self.dtype = request, dtype
        self.w = np.array(request.w, dtype, order="C") if hasattr(request, "w") else np.empty(0)
        self.formula = _formula(request.contrast) if hasattr(request, "contrast") else None
        self.run = {
            Moments: self._moments if getattr(request, "shift", None) is None else None,
            Score: self._score if self.formula is not None else None,
            Curvature: self._curvature if self.formula is not None else None,
            Histogram: self._histogram,
        }.get(type(request) if jit.ENABLED else Request)

    def without_padding(self, sums: Any, n_zeros: int) -> Any:
        """Take back what the zeros that fill tiles have added: g'(0) is not 0."""
        if not n_zeros:
            return sums
        if isinstance(self.request, Moments):
            return sums._replace(n=sums.n - n_zeros)
        if isinstance(self.request, Score):
            _, dg, value = self.request.contrast.terms(np, np.zeros((len(self.w), 1)))
            return ScoreSums(
                sums.n - n_zeros, sums.gz, sums.dg - n_zeros * dg[:, 0], sums.value - n_zeros * value[:, 0]
            )
        if isinstance(self.request, Histogram):
            sums[:, self.request.n_cells // 2] -= n_zeros
        return sums

    def _moments(self, tiles: Array, chosen: Array) -> MomentSums:
        width = tiles.shape[1]
        total, peak, products = np.zeros(width), np.zeros(width), zero_totals(width, width)
        moments.tile_moments(tiles, chosen, total, peak, products)
        return MomentSums(TILE * len(chosen), total, mirrored(products, width), peak)

    def _score(self, tiles: Array, chosen: Array) -> ScoreSums:
        height, width = self.w.shape
        gz, sums = zero_totals(height, width), np.zeros((2, height))
        score.score(tiles, chosen, self.w, self.formula, empty_tiles(PANEL, dtype=self.dtype), gz, sums)
        return ScoreSums(TILE * len(chosen), gz[:height, :width], sums[0], sums[1])

    def _curvature(self, tiles: Array, chosen: Array) -> Array:
        height = len(self.w)
        slopes, squares = empty_tiles(2, height, dtype=self.dtype)
        totals = zero_totals(height, height)
        score.curvature(tiles, chosen, self.w, self.formula, slopes, squares, totals)
        return totals[:height, :height]

    def _histogram(self, tiles: Array, chosen: Array) -> Array:
        counts = np.zeros((len(self.w), self.request.n_cells))
        panel = empty_tiles(PANEL, dtype=self.dtype)
        histogram.histogram(tiles, chosen, self.w, panel, np.empty(TILE, np.int32), counts)
        return counts
