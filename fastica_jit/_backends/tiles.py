"""Whitened rows kept in memory, in the layout that the kernels read."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._kernels.layout import CACHE_LINE, TILE, empty_tiles
from .._linalg import one_in_each
from .._passes import Block, Request, Samples, Sums
from .._types import Array
from .compiled import TileWork
from .runtime import Runtime

BOOTSTRAP_TILES = 50


def count_tiles(n_rows: int) -> int:
    return -(-n_rows // TILE)


def size_of_tiles(n_tiles: int, width: int, dtype: type) -> int:
    return n_tiles * width * (TILE * np.dtype(dtype).itemsize + CACHE_LINE)


def fill_counts(counts: Array, n_rows: int) -> None:
    """How many rows each tile holds when they are filled from the front."""
    counts[:] = np.minimum(np.maximum(n_rows - TILE * np.arange(len(counts)), 0), TILE)


@dataclass(eq=False)
class Tiles(Samples):
    data: Array
    counts: Array
    """Rows in each tile. The rest of a tile is zero."""
    chosen: Array
    reach: float
    runtime: Runtime
    origin: int = 0
    """The first tile's number, if these are a part of a longer recording."""

    def __post_init__(self) -> None:
        self.n, self.width = int(self.counts[self.chosen].sum()), self.data.shape[1]

    def thin(self, stride: int) -> Tiles:
        return replace(self, chosen=self.chosen[(self.chosen + self.origin) % stride == 0])

    def scatter(self, stride: int) -> Tiles:
        return self._rows_at(one_in_each(stride, self.n))

    def resample(self, generator: np.random.Generator) -> Tiles:
        """Whole tiles if there are many, which costs nothing and keeps neighbouring samples together."""
        if len(self.chosen) >= BOOTSTRAP_TILES:
            return replace(self, chosen=generator.choice(self.chosen, len(self.chosen)))
        return self._rows_at(generator.integers(self.n, size=self.n))

    def _rows_at(self, positions: Array) -> Tiles:
        """Copies of the rows at these positions among the chosen tiles' rows."""
        ends = self.counts[self.chosen].cumsum()
        places = ends.searchsorted(positions, side="right")
        tiles = self.chosen[places]
        lanes = positions - ends[places] + self.counts[tiles]

        n_tiles = count_tiles(len(positions))
        data, counts = empty_tiles(n_tiles, self.width, dtype=self.data.dtype), np.empty(n_tiles, np.int64)
        data[-1:] = 0
        new_tiles, new_lanes = np.divmod(np.arange(len(positions)), TILE)
        data[new_tiles, :, new_lanes] = self.data[tiles, :, lanes]
        fill_counts(counts, len(positions))
        return Tiles(data, counts, np.arange(n_tiles), self.reach, self.runtime)

    def reduce(self, request: Request[Sums]) -> Sums:
        work = TileWork(request, self.data.dtype)

        def run(span: slice) -> Sums | None:
            chosen = self.chosen[span]
            return work.run(self.data, chosen) if work.run else self._evaluate(request, chosen)

        numbers = TILE * max(self.width, request.height)
        spans = self.runtime.split(len(self.chosen), numbers)
        sums = self.runtime.fold(run, spans, request.merge, numbers * spans[0].stop)
        self.runtime.monitor.count(self.n)
        n_zeros = TILE * len(self.chosen) - self.n
        return work.without_padding(sums, n_zeros) if work.run else sums

    def _columns(self, chosen: Array) -> Array:
        return np.concatenate([self.data[tile, :, : self.counts[tile]] for tile in chosen], axis=1)

    def _evaluate(self, request: Request[Sums], chosen: Array) -> Sums | None:
        columns = self._columns(chosen)
        return request.evaluate(Block(np, columns.T, np.arange(columns.shape[1]))) if columns.size else None
