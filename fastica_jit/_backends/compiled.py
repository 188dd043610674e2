"""Which requests have a kernel, and the buffers that each kernel needs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _contrasts
from .._kernels import complex_score, fourth, histogram, jit, moments, nonlinearities, project, score
from .._kernels.layout import PANEL, TILE, empty_tiles, zero_totals
from .._passes import (
    ComplexScore,
    ComplexSums,
    Curvature,
    Fourth,
    Histogram,
    Moments,
    MomentSums,
    Projection,
    Score,
    ScoreSums,
)
from .._types import Array

WIDEST = 2048
"""With more columns a tile outgrows the caches, and BLAS does better."""


_FORMULAS: dict[type, Any] = {
    _contrasts.LogCosh: nonlinearities.LogCosh,
    _contrasts.Exp: nonlinearities.Exp,
    _contrasts.Cube: nonlinearities.Cube,
    _contrasts.Skew: nonlinearities.Skew,
    _contrasts.Table: nonlinearities.Table,
}


def can_read(rows: Any) -> bool:
    return jit.ENABLED and type(rows) is np.ndarray and rows.shape[1] <= WIDEST


def row_moments(rows: Array, shift: Array, scale: Array) -> MomentSums:
    width = rows.shape[1]
    total, peak, level = np.zeros((3, width))
    tile, products = empty_tiles(width, dtype=np.float64), zero_totals(width, width)
    moments.row_moments(rows, shift, scale, tile, total, peak, level, products)
    return MomentSums(len(rows), total, mirrored(products, width), peak, level)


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
        matrix: Array = np.ascontiguousarray(projection.matrix / scale, self.arithmetic)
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
    formula = _FORMULAS.get(type(contrast))
    return formula and formula(*vars(contrast).values())


@functools.lru_cache(maxsize=8)
def _at_zero(contrast: _contrasts.Contrast, height: int) -> Array:
    """g'(0) and G(0) for each row."""
    return np.array(contrast.terms(np, np.zeros((height, 1))))[1:, :, 0]


class TileWork:
    """A request, prepared once for all the tasks of a pass over tiles. `run` is None without a kernel."""

    run: Callable[[Array, Array], Any] | None = None

    def __init__(self, request: Any, dtype: Any) -> None:
        self.request, self.dtype, kind = request, dtype, type(request) if jit.ENABLED else None
        if kind is Moments and request.shift is None:
            self.run = self._moments
        elif kind is Fourth:
            self.run = self._fourth
        elif kind is Histogram:
            self.w, self.run = np.array(request.w, dtype, order="C"), self._histogram
        elif kind in (Score, Curvature, ComplexScore) and (formula := _formula(request.contrast)) is not None:
            self.w, self.formula = np.array(request.w, dtype, order="C"), formula
            self.run = (
                self._score
                if kind is Score
                else self._curvature
                if kind is Curvature
                else self._complex_score
            )

    def without_padding(self, sums: Any, n_zeros: int) -> Any:
        """Take back what the zeros that fill tiles have added: g'(0) is not 0."""
        if isinstance(sums, ScoreSums):
            excess = n_zeros * _at_zero(self.request.contrast, len(self.w))
            return ScoreSums(sums.n - n_zeros, sums.gz, sums.dg - excess[0], sums.value - excess[1])
        if isinstance(sums, ComplexSums):
            sums.slopes[0] -= n_zeros * _at_zero(self.request.contrast, 1)[0]
        if isinstance(sums, MomentSums | ComplexSums):
            return sums._replace(n=sums.n - n_zeros)
        if type(self.request) is Histogram:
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

    def _complex_score(self, tiles: Array, chosen: Array) -> ComplexSums:
        height, width = self.w.shape
        gz, slopes, panel = (
            zero_totals(height, width),
            np.zeros((3, height // 2)),
            empty_tiles(PANEL, dtype=self.dtype),
        )
        complex_score.complex_score(tiles, chosen, self.w, self.formula, panel, gz, slopes)
        return ComplexSums(TILE * len(chosen), gz[:height, :width], slopes)

    def _fourth(self, tiles: Array, chosen: Array) -> Array:
        size = tiles.shape[1] * (tiles.shape[1] + 3) // 2
        products = zero_totals(size, size)
        fourth.fourth(tiles, chosen, empty_tiles(size, dtype=self.dtype), products)
        return mirrored(products, size)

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
