"""Whitened rows kept in memory, in the layout that the kernels read."""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.block import Block
from .._core.component_requests import CoarseScore
from .._core.linalg import one_in_each
from .._core.moment_requests import Fourth
from .._core.request import Request
from .._core.samples import Samples
from .._core.types import Array
from .._kernels.layout import MOST_TASKS, TILE, count_tiles, empty_tiles
from .._kernels.registry import TilePass, can_round, tile_pass
from .._kernels.rounded import round_tiles
from .._kernels.transpose import copy_rows
from .._runtime.budget import KEEPING
from .._runtime.runtime import Runtime
from .._runtime.threads import join
from .numbering import Numbering

BOOTSTRAP_TILES = 50
"""Resampling so many whole tiles varies about as much as resampling their rows."""
PASSES_BEFORE_KEEPING = 4
"""Until then each coarse pass rounds the tiles on its way, to the same bits. Clean mixtures need no more."""
WITH_ROUNDED_COPIES = 1.7
"""The memory of the tiles, with a copy in 16 bits of all of them and of a subsample."""


class Filled(NamedTuple):
    """What is known about some tiles once they are packed."""

    largest_square: float
    numberings: list[Numbering]

    def then(self, later: Filled) -> Filled:
        return Filled(max(self.largest_square, later.largest_square), self.numberings + later.numberings)


@dataclass(frozen=True, eq=False)
class TileArray:
    """Room for rows. Lane j of tile i is slot i * TILE + j."""

    data: Array
    counts: Array
    """Rows in each tile. The rest of a tile is zero."""

    @classmethod
    def empty(cls, n_tiles: int, width: int, precision: Any) -> Self:
        return cls(empty_tiles(n_tiles, width, dtype=precision), np.empty(n_tiles, np.int64))

    def claim(self, first_tile: int, n_tiles: int, n_rows: int) -> Array:
        """Some of the tiles, for the caller to fill from the front with so many rows."""
        tiles = slice(first_tile, first_tile + n_tiles)
        self.counts[tiles] = np.minimum(np.maximum(n_rows - TILE * np.arange(n_tiles), 0), TILE)
        return self.data[tiles]


def fill(tiles: Array, z: Array) -> float:
    """What the packing kernel does, for rows that are projected already."""
    tiles[max(len(z) - 1, 0) // TILE :] = 0
    for tile, start in zip(tiles, range(0, len(z), TILE)):
        rows = z[start : start + TILE]
        tile[:, : len(rows)] = rows.T
    return float(np.einsum("ij,ij->i", z, z).max(initial=0))


class Tiles(Samples):
    is_bound_by_products = True
    _rounded: Array | None

    def __init__(self, array: TileArray, filled: Filled, runtime: Runtime, origin: int = 0) -> None:
        self.data, self.counts = array.data, array.counts
        self.numbering = Numbering.joined(filled.numberings)
        self.runtime = runtime
        self.width = self.data.shape[1]
        self._largest_square = filled.largest_square
        self._origin = origin
        """The first tile's number, if these are a part of a longer recording."""
        self._choose(np.arange(len(self.data)))

    @classmethod
    def of(cls, z: Array, runtime: Runtime) -> Self:
        """Rows that are white already."""
        array = TileArray.empty(count_tiles(len(z)), z.shape[1], z.dtype)
        largest_square = fill(array.claim(0, len(array.data), len(z)), z)
        return cls(array, Filled(largest_square, [Numbering.of(np.arange(len(z)), 0)]), runtime)

    @property
    def largest_square(self) -> float:
        return self._largest_square

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        kernel = tile_pass(request)
        numbers_per_tile = TILE * max(self.width, request.height)
        if kernel and type(request) is not Fourth:
            return self._in_rounds(request, kernel, numbers_per_tile)

        def work(span: slice) -> Sums | None:
            chosen = self.chosen[span]
            return kernel(request, self.data, chosen, 0) if kernel else self._evaluate(request, chosen)

        spans = self.runtime.split(len(self.chosen), numbers_per_tile)
        task_numbers = numbers_per_tile * spans.longest + request.answer_size(self.width)
        sums = self.runtime.fold(work, spans, request.merge, task_numbers)
        self.runtime.progress.count(self.n)
        return sums

    def _in_rounds[Sums](self, request: Request[Sums], kernel: TilePass, numbers_per_tile: int) -> Sums:
        """The kernel shares its tasks out itself. Between its calls, Ctrl-C is heard."""
        step = max(1, MOST_TASKS * self.runtime.task_numbers // numbers_per_tile)
        tiles, chosen = self.data, self.chosen
        if type(request) is CoarseScore and (rounded := self._in_16_bits(request)) is not None:
            tiles, chosen = rounded, np.arange(len(rounded))
        sums: Any = None
        for first in range(0, len(chosen), step):
            span = slice(first, first + step)
            n = self.n if step >= len(chosen) else int(self.counts[self.chosen[span]].sum())
            sums = join(request.merge, sums, kernel(request, tiles, chosen[span], n))
            self.runtime.progress.count(n)
        return sums

    def _in_16_bits(self, request: CoarseScore) -> Array | None:
        """A rounded copy of the chosen tiles, once that is worth making and if there is room."""
        self._n_coarse += 1
        is_due = self._n_coarse == PASSES_BEFORE_KEEPING and can_round(request, self.data)
        if is_due and self.runtime.budget.fits(WITH_ROUNDED_COPIES * self.data.nbytes, KEEPING):
            self._rounded = round_tiles(self.data.view(np.int32), self.chosen)
        return self._rounded

    def thin(self, stride: int) -> Tiles:
        return self._with(self.chosen[(self.chosen + self._origin) % stride == 0])

    def scatter(self, stride: int) -> Tiles:
        return self if stride == 1 else self._copies_at(one_in_each(stride, self.n))

    def resample(self, generator: np.random.Generator) -> Tiles:
        """Whole tiles if there are many, which costs nothing and keeps neighbouring samples together."""
        if len(self.chosen) >= BOOTSTRAP_TILES:
            return self._with(generator.choice(self.chosen, len(self.chosen)))
        return self._copies_at(generator.integers(self.n, size=self.n))

    def _choose(self, chosen: Array) -> None:
        self.chosen = chosen
        self.n = int(self.counts[chosen].sum())
        self._n_coarse = 0
        self._rounded = None

    def _with(self, chosen: Array) -> Tiles:
        other = copy.copy(self)
        other._choose(chosen)
        return other

    def _copies_at(self, positions: Array) -> Tiles:
        """Copies of the rows at these positions among the chosen tiles' rows."""
        ends = self.counts[self.chosen].cumsum()
        places = ends.searchsorted(positions, side="right")
        slots = TILE * self.chosen[places] + positions - (ends - self.counts[self.chosen])[places]
        array = TileArray.empty(count_tiles(len(slots)), self.width, self.data.dtype)
        copy_rows(self.data, slots, array.claim(0, len(array.data), len(slots)))
        numbering = Numbering(np.arange(len(slots)), self.numbering.at(slots))
        return Tiles(array, Filled(self.largest_square, [numbering]), self.runtime)

    def _evaluate[Sums](self, request: Request[Sums], chosen: Array) -> Sums | None:
        counts = self.counts[chosen]
        if not counts.any():
            return None
        columns = np.concatenate([self.data[tile, :, :count] for tile, count in zip(chosen, counts)], axis=1)
        return request.evaluate(Block(columns.T, functools.partial(self._row_numbers, chosen)))

    def _row_numbers(self, chosen: Array) -> Array:
        lanes = np.arange(TILE)
        slots = TILE * chosen[:, None] + lanes
        return self.numbering.at(slots[lanes < self.counts[chosen, None]])
