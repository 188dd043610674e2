"""The back end for Dask arrays. Workers hold the whitened rows, run the ordinary kernels, and return sums."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array
import numpy as np

from .._core.recording import Recording, RowMap
from .._core.request import Projection, Request
from .._core.samples import Samples
from .._core.types import Array, Data
from .._runtime.budget import KEEPING
from .._runtime.runtime import Runtime
from .._runtime.threads import join
from .arrays import ArrayRecording
from .storage import StoredRecording
from .tiles import Tiles

FEWEST_BYTES, MOST_BYTES = 8 * 2**20, 128 * 2**20
"""Smaller chunks are joined, since each task costs the scheduler a millisecond; larger ones are split."""
FAN_IN = 16


def dask_recording(array: Any, runtime: Runtime) -> Recording:
    """Without a cluster, Dask works in this process, where it would not keep to the budget."""
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    is_sparse = hasattr(dask.array.utils.meta_from_array(array), "tocsr")
    array = _densified(array) if is_sparse else array
    is_here = dask.base.get_scheduler(collections=[array]) in (dask.threaded.get, dask.local.get_sync)
    is_affordable = runtime.budget.limit is None and runtime.budget.fits(4 * array.size, KEEPING)
    recording = (
        DaskStore([array], runtime) if is_here and not is_affordable else DaskRecording(array, runtime)
    )
    recording.is_sparse = is_sparse
    return recording


class DaskStore(StoredRecording):
    """A Dask array that is read like a file. Its mapped rows are still lazy."""

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        if out is None:
            return DaskRecording(self.parts[0], self.runtime).apply(mapping)
        return super().apply(mapping, out)


class DaskRecording(Recording):
    def __init__(self, array: Any, runtime: Runtime) -> None:
        super().__init__(array.shape, array.dtype, runtime)
        self.array = array.rechunk((_partition(array.chunks[0], _row_bytes(array)), -1))
        self.firsts = np.cumsum([0, *self.array.chunks[0]]).tolist()

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        sums = _gather(operator.methodcaller("reduce", request), self._parts(), request.merge)
        self.runtime.progress.count(self.n_rows)
        return sums

    def take(self, index: Array) -> Array:
        rows = ArrayRecording(self.array[index].compute(), self.runtime)
        return rows.take(np.flatnonzero(~self._is_omitted(index)))

    def pack(self, projection: Projection) -> Samples:
        parts = _persist(functools.partial(ArrayRecording.to_tiles, projection=projection), self._parts())
        self.runtime.progress.count(self.n_rows)
        return DaskSamples(parts, len(projection.matrix), self.runtime)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        firsts = self.firsts

        def apply(block: Any, block_id: tuple[int, ...]) -> Array:
            return ArrayRecording(block, Runtime(workers=1), firsts[block_id[0]]).apply(mapping)

        meta = np.empty((0, 0), mapping.dtype)
        lazy = self.array.map_blocks(apply, chunks=(self.array.chunks[0], (mapping.width,)), meta=meta)
        if out is None:
            return lazy
        # Written from here: a worker in another process would fill its own copy of `out`.
        parts = lazy.to_delayed().ravel()
        budget = self.runtime.budget
        part_bytes = max(lazy.chunks[0]) * mapping.width * mapping.dtype.itemsize
        budget.require(2 * part_bytes, "Fetching one partition of the result")
        at_once = min(FAN_IN, budget.available // (2 * part_bytes))
        for start in range(0, len(parts), at_once):
            for first, values in zip(firsts[start:], dask.compute(*parts[start : start + at_once])):
                out[first : first + len(values)] = np.ma.filled(values, np.nan)
        return out

    def _parts(self) -> list[Any]:
        blocks = self.array.to_delayed().ravel()
        return [dask.delayed(_part)(block, first, self.omitted) for block, first in zip(blocks, self.firsts)]


@dataclass(eq=False)
class DaskSamples(Samples):
    """If a worker dies, Dask packs its parts again from the original array."""

    parts: list[Any]
    width: int
    runtime: Runtime
    stride: int = 1

    def __post_init__(self) -> None:
        self.n, self._largest_square = _gather(
            functools.partial(_extent, self.stride), self.parts, _merge_extents
        )

    @property
    def largest_square(self) -> float:
        return self._largest_square

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        sums = _gather(functools.partial(_reduce, request, self.stride), self.parts, request.merge)
        self.runtime.progress.count(self.n)
        return sums

    def thin(self, stride: int) -> Samples:
        return replace(self, stride=self.stride * stride)

    def scatter(self, stride: int) -> Samples:
        parts = _persist(functools.partial(_scatter, self.stride, stride), self.parts)
        return DaskSamples(parts, self.width, self.runtime)


def _row_bytes(array: Any) -> int:
    return max(1, array.shape[1] * array.dtype.itemsize)


def _densified(array: Any) -> Any:
    """Sparse chunks, cut short enough to be made dense one at a time."""
    most = max(1, FEWEST_BYTES // _row_bytes(array))
    by_rows = array.map_blocks(operator.methodcaller("tocsr"), dtype=array.dtype)
    pieces = by_rows.rechunk({0: _cut(array.chunks[0], most)})
    return pieces.map_blocks(operator.methodcaller("toarray"), meta=np.empty((0, 0), array.dtype))


def _partition(chunks: tuple[int, ...], row_bytes: int) -> tuple[int, ...]:
    fewest = max(1, min(FEWEST_BYTES // row_bytes, sum(chunks) // FAN_IN))
    lengths = [0]
    for length in chunks:
        if lengths[-1] >= fewest and length:
            lengths.append(0)
        lengths[-1] += length
    return _cut(lengths, max(1, MOST_BYTES // row_bytes))


def _cut(lengths: Sequence[int], most: int) -> tuple[int, ...]:
    pieces = [min(most, length - start) for length in lengths for start in range(0, length, most)]
    return tuple(pieces or [0])


def _persist(work: Callable[[Any], Tiles], parts: list[Any]) -> list[Any]:
    return list(dask.persist(*map(dask.delayed(work, traverse=False), parts)))


def _gather(work: Callable[[Any], Any], parts: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Merge work(part) in order, in a tree on the workers."""
    level = list(map(dask.delayed(work, traverse=False), parts))
    merge_all = dask.delayed(functools.partial(_merge_all, merge), traverse=False)
    while len(level) > 1:
        level = [merge_all(*level[start : start + FAN_IN]) for start in range(0, len(level), FAN_IN)]
    return level[0].compute()


def _merge_all(merge: Callable[[Any, Any], Any], *sums: Any) -> Any:
    return functools.reduce(functools.partial(join, merge), sums)


def _part(block: Any, first: int, omitted: Array) -> ArrayRecording:
    return ArrayRecording(block, Runtime(workers=1), first).without(omitted)


def _reduce[Sums](request: Request[Sums], stride: int, tiles: Tiles) -> Sums | None:
    tiles = tiles.thin(stride)
    return tiles.reduce(request) if tiles.n else None


def _scatter(thinning: int, stride: int, tiles: Tiles) -> Tiles:
    return tiles.thin(thinning).scatter(stride)


def _extent(stride: int, tiles: Tiles) -> tuple[int, float]:
    return tiles.thin(stride).n, tiles.largest_square


def _merge_extents(earlier: tuple[int, float], later: tuple[int, float]) -> tuple[int, float]:
    return earlier[0] + later[0], max(earlier[1], later[1])
