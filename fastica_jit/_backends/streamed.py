"""Whitened rows that do not fit in memory: each pass projects them anew, and only a sample is kept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._kernels.layout import TILE, empty_tiles
from .._passes import Block, Projected, Projection, Request, Samples, Sums
from .._types import Array
from .source import Source
from .tiles import Tiles, count_tiles, size_of_tiles


class _Surveyed(NamedTuple):
    n: int
    reach: float


@dataclass(frozen=True)
class _Survey(Request[_Surveyed]):
    """Count the rows, find the longest, and copy every `stride`-th tile into `sample`."""

    stride: int
    sample: Array
    kept: Array

    def evaluate(self, block: Block) -> _Surveyed:
        tile, lane = np.divmod(block.index, TILE)
        wanted = tile % self.stride == 0
        places = tile[wanted] // self.stride, lane[wanted]
        self.sample[places[0], :, places[1]] = block.rows[wanted]
        self.kept[places] = True
        return _Surveyed(len(block.index), float(np.einsum("ij,ij->i", block.rows, block.rows).max()))

    def merge(self, earlier: _Surveyed, later: _Surveyed) -> _Surveyed:
        return _Surveyed(earlier.n + later.n, max(earlier.reach, later.reach))


@dataclass(eq=False)
class Streamed(Samples):
    source: Source
    projection: Projection
    sample: Tiles
    stride: int
    n: int
    width: int
    reach: float

    @classmethod
    def of(cls, source: Source, projection: Projection) -> Streamed:
        """Make the one pass that draws as dense a sample as the budget has room for."""
        width, stride = len(projection.matrix), 4
        while (n_tiles := count_tiles(-(-source.n_rows // stride))) > 1:
            if source.runtime.fits(2 * size_of_tiles(n_tiles, width, projection.dtype)):
                break
            stride *= 4
        data, kept = empty_tiles(n_tiles, width, dtype=projection.dtype), np.zeros((n_tiles, TILE), bool)
        data[:] = 0
        n, reach = source.reduce(Projected(projection, _Survey(stride, data, kept)))
        counts = kept.sum(axis=1)
        for tile in np.flatnonzero(counts < TILE):  # close the gaps that masked rows leave
            data[tile, :, :TILE] = data[tile][:, np.argsort(~kept[tile], kind="stable")]
        sample = Tiles(data, counts, np.arange(n_tiles), reach, source.runtime)
        return cls(source, projection, sample, stride, n, width, reach)

    def reduce(self, request: Request[Sums]) -> Sums:
        return self.source.reduce(Projected(self.projection, request))

    def thin(self, stride: int) -> Samples | None:
        return self.sample.thin(stride // self.stride) if stride >= self.stride else None

    def scatter(self, stride: int) -> Samples | None:
        return self.sample.scatter(stride // self.stride) if stride >= self.stride else None
