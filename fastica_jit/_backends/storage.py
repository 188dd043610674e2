"""The back end for anything sliceable: HDF5, Zarr, and lists of recordings with the same channels."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from typing import Any, NamedTuple

import numpy as np

from .._core.moment_requests import Mean
from .._core.recording import Recording, RowMap
from .._core.request import Projection, Request
from .._core.samples import Samples
from .._core.types import Array, Data
from .._kernels.layout import TILE, count_tiles
from .._runtime.budget import READING
from .._runtime.runtime import Runtime
from .._runtime.threads import join, submit
from .arrays import ArrayRecording
from .kinds import is_sparse
from .stores import as_numpy, chunk_rows, dtype_of, eps_of
from .streamed import StreamedSamples, can_keep
from .tiles import Filled, TileArray, Tiles

READ_BYTES = 16 * 2**20
READS_AT_ONCE = 4
"""Two reads are held at once, and each may be copied to floats."""
CHUNKS_AT_ONCE = 2
"""A chunk too large for that is read in parts, though the store then unpacks it for each."""


class _Read(NamedTuple):
    part: int
    start: int
    stop: int
    first: int
    """Where `start` falls among the rows of all parts."""

    @property
    def n_rows(self) -> int:
        return self.stop - self.start


class StoredRecording(Recording):
    """Stores one after the other. One thread reads ahead while the others compute."""

    moves: Sequence[tuple[Array, Array]] = ()
    """For each part, its own mean and the one that it is moved to."""

    def __init__(self, parts: Sequence[Any], runtime: Runtime) -> None:
        lengths = [int(part.shape[0]) for part in parts]
        super().__init__((sum(lengths), parts[0].shape[1]), np.result_type(*map(dtype_of, parts)), runtime)
        self.parts = parts
        self.seams = np.cumsum(lengths)[:-1]
        self.is_sparse = any(map(is_sparse, parts))

    @property
    def eps(self) -> float:
        return max(map(eps_of, self.parts))

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        sums: Any = None
        for _, rows in self._loaded(self._reads()):
            sums = join(request.merge, sums, rows.reduce(request))
        return sums

    def take(self, index: Array) -> Array:
        found = []
        for read in self._reads():
            inside = index[(index >= read.first) & (index < read.first + read.n_rows)]
            if len(inside):
                low, high = int(inside[0]), int(inside[-1]) + 1
                offset = read.start - read.first
                found.append(self._load(_Read(read.part, low + offset, high + offset, low)).take(inside))
        return np.concatenate(found) if found else np.empty((0, self.width))

    def pack(self, projection: Projection) -> Samples:
        reads = self._reads()
        bounds = np.cumsum([0, *(count_tiles(read.n_rows) for read in reads)]).tolist()
        if not can_keep(bounds[-1], projection, self.runtime):
            return StreamedSamples.of(self, projection)
        array = TileArray.empty(bounds[-1], len(projection.matrix), projection.precision)
        parts = (rows.pack_into(array, at, projection) for (_, rows), at in zip(self._loaded(reads), bounds))
        return Tiles(array, functools.reduce(Filled.then, parts), self.runtime)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        result = self._new_output(mapping) if out is None else out
        for read, rows in self._loaded(self._reads(mapping.width)):
            values = np.empty((mapping.width, read.n_rows), mapping.dtype).T
            result[read.first : read.first + read.n_rows] = rows.apply(mapping, values)
        return result

    def centred(self) -> StoredRecording:
        if len(self.parts) == 1:
            return self
        stored = self.as_stored()
        request = Mean()
        merge = functools.partial(join, request.merge)
        averages: list[Any] = [None] * len(self.parts)
        with np.errstate(over="ignore", invalid="ignore"):
            for read, rows in stored._loaded(self._reads()):
                averages[read.part] = merge(averages[read.part], rows.reduce(request))
            whole = functools.reduce(merge, averages)
        if whole is not None and np.isfinite(whole.mean).all():  # or the next pass names the cause
            stored.moves = [((own or whole).mean, whole.mean) for own in averages]
        return stored

    def as_stored(self) -> StoredRecording:
        other = copy.copy(self)
        other.moves = ()
        return other

    def _reads(self, height: int = 0) -> list[_Read]:
        """Whole chunks and whole tiles, as far as the budget allows. Each row gives `height` numbers."""
        budget = self.runtime.budget
        row_bytes = max(self.width * max(self.dtype.itemsize, 4), 8 * height)
        usual_bytes = READ_BYTES
        if not budget.fits(READS_AT_ONCE * usual_bytes, READING):
            usual_bytes = int(READING * budget.available) // READS_AT_ONCE
        usual_rows = max(1, usual_bytes // row_bytes)
        reads = []
        for number, (part, first) in enumerate(zip(self.parts, [0, *self.seams.tolist()])):
            unit = chunk_rows(part)
            if math.lcm(unit, TILE) <= usual_rows:
                unit = math.lcm(unit, TILE)
            elif not budget.fits(CHUNKS_AT_ONCE * unit * row_bytes, READING):
                unit = min(TILE, usual_rows)
            step = unit * max(1, usual_rows // unit)
            length = int(part.shape[0])
            reads += [_Read(number, at, min(at + step, length), first + at) for at in range(0, length, step)]
        return reads

    def _loaded(self, reads: list[_Read]) -> Iterator[tuple[_Read, ArrayRecording]]:
        upcoming = submit(functools.partial(self._load, reads[0]))
        try:
            for read, following in itertools.pairwise(reads):
                rows = upcoming.result()
                upcoming = submit(functools.partial(self._load, following))
                yield read, rows
            yield reads[-1], upcoming.result()
        finally:
            wait([upcoming])  # after an error, the caller may close the file

    def _load(self, read: _Read) -> ArrayRecording:
        name = f"X[{read.part}]" if len(self.parts) > 1 else "X"
        where = f"rows {read.start:,} to {read.stop - 1:,} of {name}"
        try:
            array = as_numpy(self.parts[read.part][read.start : read.stop])
        except MemoryError:
            raise
        except Exception as error:
            raise OSError(f"Could not read {where}: {error}") from error
        if array.shape != (read.n_rows, self.n_columns):
            raise OSError(f"Reading {where} gave an array of shape {array.shape}. Has the file changed?")
        if self.is_complex and array.dtype.kind != "c":
            array = array.astype(np.complex128)
        rows = ArrayRecording(array, self.runtime, read.first)
        rows.omitted = self.omitted
        rows.names = self.names
        rows.move = self.moves[read.part] if self.moves else None
        return rows
