"""The back end for anything sliceable: HDF5, Zarr, and lists of recordings with the same channels."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._kernels.layout import TILE, empty_tiles
from .._passes import Mean, Projection, Request, Samples, Sums
from .._types import Array, Data
from .memory import Rows
from .runtime import Runtime
from .source import RowMap, Source
from .streamed import Streamed
from .threads import join
from .tiles import Tiles, count_tiles, size_of_tiles

READ_BYTES = 16 * 2**20


@dataclass(frozen=True, eq=False)
class Transposed:
    """A channels-first store, seen with samples as rows."""

    store: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.store.shape)[::-1]

    @property
    def dtype(self) -> Any:
        return self.store.dtype

    @property
    def chunks(self) -> tuple[int, ...] | None:
        chunks = getattr(self.store, "chunks", None)
        return chunks and tuple(chunks)[::-1]

    def __getitem__(self, rows: slice) -> Array:
        return np.asanyarray(self.store[:, rows]).T

    def __setitem__(self, rows: slice, values: Array) -> None:
        self.store[:, rows] = values.T


def chunk_rows(store: Any) -> int:
    """How many rows the store keeps together."""
    chunks = getattr(store, "chunks", None)
    return chunks[0] if isinstance(chunks, tuple) and isinstance(chunks[0], int) else 1


class _Read(NamedTuple):
    part: int
    start: int
    stop: int
    first: int
    """Where `start` falls among the rows of all parts."""


class Stored(Source):
    """Recordings one after the other. One thread reads ahead while the others compute."""

    moves: Sequence[tuple[Array, Array]] = ()
    """For each part, its own mean and the one that it is moved to."""

    def __init__(self, parts: Sequence[Any], runtime: Runtime) -> None:
        lengths = [int(part.shape[0]) for part in parts]
        dtype = np.result_type(*(getattr(part, "dtype", np.float64) for part in parts))
        super().__init__((sum(lengths), parts[0].shape[1]), dtype, runtime)
        self.parts, self.seams = parts, np.cumsum(lengths)[:-1]

    @functools.cached_property
    def _reads(self) -> list[_Read]:
        """Whole chunks, unless those are too large for the budget."""
        row_bytes = self.width * max(self.dtype.itemsize, 4)
        usual = READ_BYTES if self.runtime.fits(16 * READ_BYTES) else self.runtime.memory // 16
        reads = []
        for number, (part, first) in enumerate(zip(self.parts, [0, *self.seams.tolist()])):
            unit = chunk_rows(part)
            if math.lcm(unit, TILE) * row_bytes <= usual:
                unit = math.lcm(unit, TILE)
            elif not self.runtime.fits(8 * unit * row_bytes):
                unit = TILE
            step, length = unit * max(1, usual // (unit * row_bytes)), int(part.shape[0])
            reads += [_Read(number, at, min(at + step, length), first + at) for at in range(0, length, step)]
        return reads

    def _load(self, read: _Read) -> Rows:
        where = f"rows {read.start:,} to {read.stop - 1:,} of X" + (
            f"[{read.part}]" if len(self.parts) > 1 else ""
        )
        try:
            array = np.asanyarray(self.parts[read.part][read.start : read.stop])
        except MemoryError:
            raise
        except Exception as error:
            raise OSError(f"Could not read {where}: {error}") from error
        if array.shape != (read.stop - read.start, self.n_columns):
            raise OSError(f"Reading {where} gave an array of shape {array.shape}. Has the file changed?")
        if self.is_complex and array.dtype.kind != "c":
            array = array.astype(np.complex128)
        rows = Rows(array, self.runtime, read.first).without(self.omitted)
        rows.names = self.names
        rows.move = self.moves[read.part] if self.moves else None
        return rows

    def _blocks(self) -> Iterator[Rows]:
        with ThreadPoolExecutor(1, thread_name_prefix="fastica_jit_reader") as reader:
            upcoming = reader.submit(self._load, self._reads[0])
            for read in self._reads[1:]:
                block = upcoming.result()
                upcoming = reader.submit(self._load, read)
                yield block
            yield upcoming.result()

    def reduce(self, request: Request[Sums]) -> Sums:
        sums: Any = None
        for block in self._blocks():
            sums = join(request.merge, sums, block.reduce(request))
        return sums

    def centred(self) -> Stored:
        if len(self.parts) == 1:
            return self
        stored, request = self.as_stored(), Mean()
        averages: list[Any] = [None] * len(self.parts)
        with np.errstate(over="ignore", invalid="ignore"):
            for read, block in zip(self._reads, stored._blocks()):
                averages[read.part] = join(request.merge, averages[read.part], block.reduce(request))
            whole = functools.reduce(functools.partial(join, request.merge), averages)
        if whole is not None and np.isfinite(whole.mean).all():  # or the next pass names the cause
            stored.moves = [((own or whole).mean, whole.mean) for own in averages]
        return stored

    def as_stored(self) -> Stored:
        other = copy.copy(self)
        other.moves = ()
        return other

    def take(self, index: Array) -> Array:
        found = []
        for read in self._reads:
            inside = index[(index >= read.first) & (index < read.first + read.stop - read.start)]
            if len(inside):
                low, high, offset = int(inside[0]), int(inside[-1]) + 1, read.start - read.first
                found.append(self._load(_Read(read.part, low + offset, high + offset, low)).take(inside))
        return np.concatenate(found) if found else np.empty((0, self.width))

    def pack(self, projection: Projection) -> Samples:
        bounds = np.cumsum([0, *(count_tiles(read.stop - read.start) for read in self._reads)]).tolist()
        n_tiles, width = bounds[-1], len(projection.matrix)
        if not self.runtime.fits(2 * size_of_tiles(n_tiles, width, projection.dtype)):
            return Streamed.of(self, projection)
        data, counts = empty_tiles(n_tiles, width, dtype=projection.dtype), np.empty(n_tiles, np.int64)
        reach = max(
            block.pack_into(projection, data[start:stop], counts[start:stop])
            for block, start, stop in zip(self._blocks(), bounds, bounds[1:])
        )
        return Tiles(data, counts, np.arange(n_tiles), reach, self.runtime)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        result = self.new_output(mapping) if out is None else out
        for block in self._blocks():
            # An output wider than the input is made a few rows at a time, to stay within the budget.
            step = max(1, block.n_rows * self.width // max(mapping.width, self.width))
            for start in range(0, block.n_rows, step):
                piece = Rows(block.array[start : start + step], self.runtime, block.first + start)
                piece.names = self.names
                values = np.ma.filled(piece.apply(mapping), np.nan)
                result[piece.first : piece.first + piece.n_rows] = values
        return result
