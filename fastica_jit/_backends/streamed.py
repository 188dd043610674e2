"""Whitened rows that do not fit in memory: each pass projects them anew, and only a sample is kept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._core.block import Block
from .._core.recording import Recording
from .._core.request import Projected, Projection, Request
from .._core.samples import Samples
from .._core.types import Array
from .._kernels.layout import TILE, size_of_tiles
from .._runtime.budget import KEEPING
from .._runtime.runtime import Runtime
from .numbering import Numbering
from .tiles import Filled, TileArray, Tiles

THINNING = 4
"""The sample holds every so-manieth tile, or a power of that."""


def can_keep(n_tiles: int, projection: Projection, runtime: Runtime) -> bool:
    """Whether so many tiles fit in their share of the budget."""
    return runtime.budget.fits(size_of_tiles(n_tiles, len(projection.matrix), projection.precision), KEEPING)


@dataclass(eq=False)
class StreamedSamples(Samples):
    recording: Recording
    projection: Projection
    sample: Tiles
    stride: int
    n: int

    def __post_init__(self) -> None:
        self.width, self.runtime = self.sample.width, self.sample.runtime

    @classmethod
    def of(cls, recording: Recording, projection: Projection) -> Self:
        """Make the one pass that draws as dense a sample as the budget has room for."""
        stride = THINNING
        while (n_tiles := -(-recording.n_rows // (TILE * stride))) > 1:
            if can_keep(n_tiles, projection, recording.runtime):
                break
            stride *= THINNING
        array = TileArray.empty(n_tiles, len(projection.matrix), projection.precision)
        draw = _Draw(stride, array.data, np.zeros((n_tiles, TILE), bool))
        n, largest_square = recording.reduce(Projected(projection, draw))
        filled = Filled(largest_square, draw.close_gaps(array))
        return cls(recording, projection, Tiles(array, filled, recording.runtime), stride, n)

    @property
    def largest_square(self) -> float:
        return self.sample.largest_square

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        return self.recording.reduce(Projected(self.projection, request))

    def thin(self, stride: int) -> Samples | None:
        return self.sample.thin(stride // self.stride) if stride >= self.stride else None

    def scatter(self, stride: int) -> Samples | None:
        return self.sample.scatter(stride // self.stride) if stride >= self.stride else None


class _Extent(NamedTuple):
    n: int
    largest_square: float


@dataclass(frozen=True)
class _Draw(Request[_Extent]):
    """Count the rows, find the longest, and copy every `stride`-th tile into `sample`."""

    stride: int
    sample: Array
    is_filled: Array

    def evaluate(self, block: Block) -> _Extent:
        tile, lane = np.divmod(block.index, TILE)
        is_wanted = tile % self.stride == 0
        tile, lane = tile[is_wanted] // self.stride, lane[is_wanted]
        self.sample[tile, :, lane] = block.rows[is_wanted]
        self.is_filled[tile, lane] = True
        return _Extent(len(block.index), float(np.einsum("ij,ij->i", block.rows, block.rows).max()))

    def merge(self, earlier: _Extent, later: _Extent) -> _Extent:
        return _Extent(earlier.n + later.n, max(earlier.largest_square, later.largest_square))

    def close_gaps(self, array: TileArray) -> list[Numbering]:
        """Move each tile's rows to its front, past those that were masked or omitted."""
        numberings = []
        for number, is_filled in enumerate(self.is_filled):
            lanes = np.flatnonzero(is_filled)
            (tile,) = array.claim(number, 1, len(lanes))
            if len(lanes) < TILE:
                tile[:, : len(lanes)] = tile[:, lanes]
                tile[:, len(lanes) :] = 0
            numberings.append(Numbering.of(TILE * self.stride * number + lanes, TILE * number))
        return numberings
