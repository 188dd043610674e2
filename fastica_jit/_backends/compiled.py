"""The back end of compiled code: a plain array, its tiles and a built-in contrast, as records.

They have what control code asks of a `Recording`, `Samples` and a `Contrast`, and call the same kernels.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import compiled_form_of, control, table
from .._compiler.records import record
from .._contrasts import BUILT_IN, LogCosh, Skew
from .._core.contrast import Contrast
from .._core.grid import Table
from .._core.linalg import congruent, numbers, one_in_each, overlaps, product
from .._core.request import balance
from .._core.types import Array
from .._kernels.curvature import curvature
from .._kernels.histogram import histogram
from .._kernels.layout import TILE, count_tiles, in_precision_of, tiles_like
from .._kernels.moments import moments
from .._kernels.nonlinearities import KINDS, Nonlinearity, nonlinearity_of
from .._kernels.project import pack
from .._kernels.score import score
from .._kernels.survey import survey
from .._kernels.transpose import copy_rows
from .._runtime.runtime import MOST_NUMBERS

_LOGCOSH, _SKEW, _TABLE = map(KINDS.index, (LogCosh, Skew, Table))
_TABLE_STEP = Table.longest_step


@record
class PlainContrast:
    nonlinearity: Nonlinearity
    spread: float
    value_spread: float
    ceiling: float
    longest_step: float

    survives_16_bits = False


@functools.lru_cache(maxsize=32)
def traits_of(contrast: Contrast) -> Array:
    """A built-in contrast, as the numbers from which compiled code makes its own."""
    kind, a, pieces = nonlinearity_of(contrast)
    return np.array(
        [
            kind,
            a,
            contrast.spread,
            contrast.value_spread,
            contrast.ceiling,
            contrast.longest_step,
            *pieces.flat,
        ]
    )


@table
def default_traits() -> Array:
    """Of each kind in BUILT_IN."""
    return np.array([traits_of(kind()) for kind in BUILT_IN])


@control
def contrast_with(traits: Array) -> Any:
    nonlinearity = Nonlinearity(int(traits[0]), traits[1], _pieces(traits))
    return PlainContrast(nonlinearity, traits[2], traits[3], traits[4], traits[5])


@formula
def _pieces(traits: Array) -> Array:
    return traits[None, None, -4:]


@compiled_form_of(LogCosh)
def _logcosh() -> PlainContrast:
    return contrast_with(default_traits()[_LOGCOSH])


@compiled_form_of(Skew)
def _skew() -> PlainContrast:
    return contrast_with(default_traits()[_SKEW])


@compiled_form_of(Table)
def _table(pieces: Array) -> PlainContrast:
    return PlainContrast(Nonlinearity(_TABLE, 1.0, pieces), math.nan, math.nan, math.inf, _TABLE_STEP)


@record
class PlainRows:
    rows: Array
    n_read: int = 0
    """Rows that passes have read, of these and of their tiles."""

    def take(self, index: Array) -> Array:
        taken = np.empty((len(index), self.rows.shape[1]))
        for place in range(len(index)):
            for column in range(taken.shape[1]):
                taken[place, column] = self.rows[index[place], column]
        return taken

    def first(self, count: int) -> Array:
        return self.take(numbers(min(count, len(self.rows))))

    def survey(self, shift: Array, scale: Array) -> tuple[int, Array, Array, Array, Array]:
        self.n_read += len(self.rows)
        total, products, peak, level = survey(self.rows, shift, scale)
        return len(self.rows), total, products, peak, level

    def pack(self, mean: Array, matrix: Array, is_benign: bool) -> tuple[Any, float]:
        """As a `Projection` to float32 would; and the largest squared length."""
        (scale, rest), (k, p), n = balance(matrix), matrix.shape, len(self.rows)
        single = np.empty((0, 0, 0), np.float32)
        tiles = tiles_like(single, count_tiles(n), k)
        if is_benign:
            longest = pack(
                self.rows, mean, scale, in_precision_of(single, rest), tiles_like(single, 1, p)[0], tiles
            )
        else:
            longest = pack(self.rows, mean, scale, rest, tiles_like(mean, 1, p)[0], tiles)
        self.n_read += n
        return PlainTiles(self, tiles, numbers(len(tiles)), n, k, rest[:0]), longest


@record
class PlainTiles:
    """All but the last of the tiles are full."""

    origin: PlainRows
    tiles: Array
    chosen: Array
    n: int
    width: int
    basis: Array
    """As in `Recombined`, unless it is empty."""

    task_numbers = MOST_NUMBERS
    is_bound_by_products = True

    def beside(self, matrix: Array) -> Array:
        return matrix

    def recombined(self, basis: Array) -> PlainTiles:
        own = product(basis, self.basis) if len(self.basis) else basis
        return PlainTiles(self.origin, self.tiles, self.chosen, self.n, len(basis), own)

    def thin(self, stride: int) -> PlainTiles:
        chosen, n = _thinned(self.chosen, self.n, stride)
        return PlainTiles(self.origin, self.tiles, chosen, n, self.width, self.basis)

    def scatter(self, stride: int) -> PlainTiles:
        slots = _slots(self.chosen, one_in_each(stride, self.n))
        tiles = tiles_like(self.tiles, count_tiles(len(slots)), self.tiles.shape[1])
        copy_rows(self.tiles, slots, tiles)
        return PlainTiles(self.origin, tiles, numbers(len(tiles)), len(slots), self.width, self.basis)

    def columns(self) -> Array:
        """Of tiles that are all chosen: the samples, with a row for each channel."""
        return _columns(self.tiles, self.n)

    def score(self, w: Array, contrast: PlainContrast, is_coarse: bool) -> tuple[Array, Array, Array]:
        gz, dg, value = score(self.tiles, self.chosen, self.n, self._begin_pass(w), contrast.nonlinearity)
        return overlaps(gz, self.basis) if len(self.basis) else gz, dg, value

    def curvature(self, w: Array, contrast: PlainContrast) -> tuple[Array, Array]:
        filters = self._begin_pass(w)
        slopes, common = curvature(self.tiles, self.chosen, filters, contrast.nonlinearity, filters.shape[1])
        return slopes, congruent(common, self.basis) if len(self.basis) else common

    def slopes(self, w: Array, contrast: PlainContrast) -> Array:
        return curvature(self.tiles, self.chosen, self._begin_pass(w), contrast.nonlinearity, 0)[0]

    def histogram(self, w: Array, n_cells: int) -> Array:
        return histogram(self.tiles, self.chosen, self.n, self._begin_pass(w), n_cells)

    def products(self) -> Array:
        self.origin.n_read += self.n
        _, products = moments(self.tiles, self.chosen)
        return congruent(products, self.basis) if len(self.basis) else products

    def _begin_pass(self, w: Array) -> Array:
        """w, as it applies to the tiles."""
        self.origin.n_read += self.n
        return product(w, self.basis) if len(self.basis) else w


@formula
def _columns(tiles: Array, n: int) -> Array:
    n_tiles, width = tiles.shape[0], tiles.shape[1]
    row = np.arange(width * n_tiles, like=tiles)
    by_channel = tiles.reshape(n_tiles * width, tiles.shape[2])[row % n_tiles * width + row // n_tiles, :TILE]
    return by_channel.reshape(width, n_tiles * TILE)[:, :n]


@formula
def _thinned(chosen: Array, n: int, stride: int) -> tuple[Array, int]:
    kept = chosen[chosen % stride == 0]
    return kept, TILE * kept.size - (TILE * chosen.size - n) * (chosen[-1] % stride == 0)


@formula
def _slots(chosen: Array, positions: Array) -> Array:
    return TILE * chosen[positions // TILE] + positions % TILE
