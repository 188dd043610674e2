"""Whitened rows kept in memory, in the layout that the kernels read."""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.block import Block
from .._core.linalg import one_in_each
from .._core.request import Request, Sums
from .._core.samples import Samples
from .._core.types import Array
from .._kernels.layout import TILE, count_tiles, empty_tiles
from .._kernels.registry import tile_pass
from .._runtime.runtime import Runtime
from .numbering import Numbering

BOOTSTRAP_TILES = 50
"""Resampling so many whole tiles varies about as much as resampling their rows."""


class Filled(NamedTuple):
    """What is known about some tiles once they are packed."""

    reach: float
    numberings: list[Numbering]

    def then(self, later: Filled) -> Filled:
        return Filled(max(self.reach, later.reach), self.numberings + later.numberings)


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


class Tiles(Samples):
    def __init__(self, array: TileArray, filled: Filled, runtime: Runtime, origin: int = 0) -> None:
        self.data, self.counts = array.data, array.counts
        self.numbering = Numbering.joined(filled.numberings)
        self.runtime = runtime
        self.width = self.data.shape[1]
        self._reach = filled.reach
        self._origin = origin
        """The first tile's number, if these are a part of a longer recording."""
        self._choose(np.arange(len(self.data)))

    @property
    def reach(self) -> float:
        return self._reach

    def reduce(self, request: Request[Sums]) -> Sums:
        kernel = tile_pass(request, self.data.dtype)

        def work(span: slice) -> Sums | None:
            chosen = self.chosen[span]
            return kernel.run(self.data, chosen) if kernel else self._evaluate(request, chosen)

        numbers_per_tile = TILE * max(self.width, request.height)
        spans = self.runtime.split(len(self.chosen), numbers_per_tile)
        task_numbers = numbers_per_tile * spans.longest + request.answer_size(self.width)
        sums = self.runtime.fold(work, spans, request.merge, task_numbers)
        self.runtime.progress.count(self.n)
        n_zeros = TILE * len(self.chosen) - self.n
        return kernel.corrected(sums, n_zeros) if kernel else sums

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

    def _with(self, chosen: Array) -> Tiles:
        other = copy.copy(self)
        other._choose(chosen)
        return other

    def _copies_at(self, positions: Array) -> Tiles:
        """Copies of the rows at these positions among the chosen tiles' rows."""
        n_tiles = count_tiles(len(positions))
        slots = np.arange(len(positions))
        array = TileArray.empty(n_tiles, self.width, self.data.dtype)
        data = array.claim(0, n_tiles, len(positions))
        data[-1:] = 0
        ends = self.counts[self.chosen].cumsum()
        numbers = np.empty_like(slots)
        for some in self.runtime.batches(slots, self.width):
            places = ends.searchsorted(positions[some], side="right")
            tiles = self.chosen[places]
            lanes = positions[some] - ends[places] + self.counts[tiles]
            data[some // TILE, :, some % TILE] = self.data[tiles, :, lanes]
            numbers[some] = self.numbering.at(TILE * tiles + lanes)
        return Tiles(array, Filled(self.reach, [Numbering(slots, numbers)]), self.runtime)

    def _evaluate(self, request: Request[Sums], chosen: Array) -> Sums | None:
        counts = self.counts[chosen]
        if not counts.any():
            return None
        columns = np.concatenate([self.data[tile, :, :count] for tile, count in zip(chosen, counts)], axis=1)
        return request.evaluate(Block(columns.T, functools.partial(self._row_numbers, chosen)))

    def _row_numbers(self, chosen: Array) -> Array:
        lanes = np.arange(TILE)
        slots = TILE * chosen[:, None] + lanes
        return self.numbering.at(slots[lanes < self.counts[chosen, None]])
