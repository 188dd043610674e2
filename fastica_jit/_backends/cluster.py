"""The back end for Dask arrays. Workers hold the whitened rows, run the ordinary kernels, and return sums."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array
import numpy as np

from .._passes import Projection, Request, Samples, Sums
from .._types import Array, Data
from .memory import Rows
from .runtime import Runtime
from .source import RowMap, Source
from .threads import join
from .tiles import Tiles

PARTITION_BYTES = range(8 * 2**20, 128 * 2**20)
"""Smaller chunks are joined, since each task costs the scheduler a millisecond; larger ones are split."""
FAN_IN = 16


class Distributed(Source):
    def __init__(self, array: Any, runtime: Runtime) -> None:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        super().__init__(array.shape, array.dtype, runtime)
        self.array = array.rechunk((_partition(array.chunks[0], self.width * self.dtype.itemsize), -1))
        self.firsts = np.cumsum([0, *self.array.chunks[0]]).tolist()

    def _parts(self) -> list[Any]:
        blocks = self.array.to_delayed().ravel()
        return [dask.delayed(_rows)(block, first, self.omitted) for block, first in zip(blocks, self.firsts)]

    def reduce(self, request: Request[Sums]) -> Sums:
        sums = _gather(functools.partial(_reduce, request, 1), self._parts(), request.merge)
        self.runtime.monitor.count(self.n_rows)
        return sums

    def take(self, index: Array) -> Array:
        rows = Rows(self.array[index].compute(), self.runtime)
        return rows.take(np.flatnonzero(~self._is_omitted(index)))

    def pack(self, projection: Projection) -> Samples:
        pack = dask.delayed(functools.partial(Rows.to_tiles, projection=projection))
        parts = list(dask.persist(*map(pack, self._parts())))
        self.runtime.monitor.count(self.n_rows)
        return _RemoteTiles(parts, len(projection.matrix), self.runtime)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        firsts = self.firsts

        def apply(block: Any, block_id: tuple[int, ...]) -> Array:
            return Rows(block, Runtime(workers=1), firsts[block_id[0]]).apply(mapping)

        meta = np.empty((0, 0), mapping.dtype)
        lazy = self.array.map_blocks(apply, chunks=(self.array.chunks[0], (mapping.width,)), meta=meta)
        if out is None:
            return lazy
        # Written from here: a worker in another process would fill its own copy of `out`.
        for start in range(0, len(firsts) - 1, FAN_IN):
            for first, values in zip(
                firsts[start:], dask.compute(*lazy.to_delayed().ravel()[start:][:FAN_IN])
            ):
                out[first : first + len(values)] = np.ma.filled(values, np.nan)
        return out


@dataclass(eq=False)
class _RemoteTiles(Samples):
    """If a worker dies, Dask packs its parts again from the original array."""

    parts: list[Any]
    width: int
    runtime: Runtime
    stride: int = 1

    def __post_init__(self) -> None:
        self.n, self.reach = _gather(functools.partial(_size, self.stride), self.parts, _merge_sizes)

    def reduce(self, request: Request[Sums]) -> Sums:
        sums = _gather(functools.partial(_reduce, request, self.stride), self.parts, request.merge)
        self.runtime.monitor.count(self.n)
        return sums

    def thin(self, stride: int) -> Samples:
        return _RemoteTiles(self.parts, self.width, self.runtime, self.stride * stride)

    def scatter(self, stride: int) -> Samples:
        scatter = dask.delayed(functools.partial(_scatter, self.stride, stride), traverse=False)
        return _RemoteTiles(list(dask.persist(*map(scatter, self.parts))), self.width, self.runtime)


def _partition(chunks: tuple[int, ...], row_bytes: int) -> tuple[int, ...]:
    fewest, most = (
        max(1, size // max(row_bytes, 1)) for size in (PARTITION_BYTES.start, PARTITION_BYTES.stop)
    )
    fewest = min(fewest, max(1, sum(chunks) // FAN_IN))
    lengths = [0]
    for length in chunks:
        if lengths[-1] >= fewest and length:
            lengths.append(0)
        lengths[-1] += length
    return tuple(min(most, length - start) for length in lengths for start in range(0, length, most)) or (0,)


def _gather(work: Callable[[Any], Any], parts: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Merge work(part) in order, in a tree on the workers."""
    level = list(map(dask.delayed(work, traverse=False), parts))
    merge_all = dask.delayed(functools.partial(_merge_all, merge), traverse=False)
    while len(level) > 1:
        level = [merge_all(*level[start : start + FAN_IN]) for start in range(0, len(level), FAN_IN)]
    return level[0].compute()


def _merge_all(merge: Callable[[Any, Any], Any], *sums: Any) -> Any:
    return functools.reduce(functools.partial(join, merge), sums)


def _rows(block: Any, first: int, omitted: Array) -> Rows:
    return Rows(block, Runtime(workers=1), first).without(omitted)


def _reduce(request: Request[Sums], stride: int, part: Any) -> Sums | None:
    part = part.thin(stride) if stride > 1 else part
    return None if isinstance(part, Tiles) and not part.n else part.reduce(request)


def _scatter(thinning: int, stride: int, tiles: Tiles) -> Tiles:
    return tiles.thin(thinning).scatter(stride)


def _size(stride: int, tiles: Tiles) -> tuple[int, float]:
    return tiles.thin(stride).n, tiles.reach


def _merge_sizes(earlier: tuple[int, float], later: tuple[int, float]) -> tuple[int, float]:
    return earlier[0] + later[0], max(earlier[1], later[1])
