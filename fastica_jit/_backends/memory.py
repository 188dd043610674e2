"""The back end for NumPy arrays. The others hand it their blocks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.layout import TILE, empty_tiles
from .._passes import Block, Moments, Projected, Projection, Request, Samples, Sums
from .._types import Array, Data
from . import compiled
from .runtime import SCRATCH_PER_NUMBER, Runtime
from .source import RowMap, Source
from .streamed import Streamed
from .tiles import Tiles, count_tiles, fill_counts, size_of_tiles


class Rows(Source):
    """An array of any numeric type and layout, masked or not, that starts at row `first` of the input."""

    move: tuple[Array, Array] | None = None
    """The rows are seen as moved from the one mean to the other."""

    def __init__(self, array: Any, runtime: Runtime, first: int = 0) -> None:
        super().__init__(array.shape, array.dtype, runtime)
        self.array, self.first = array, first

    def reduce(self, request: Request[Sums]) -> Sums:
        return self._each_block(self._evaluator(request), request.merge, request.height)

    def take(self, index: Array) -> Array:
        return self._live(self.array[index - self.first], index).rows

    def pack(self, projection: Projection) -> Samples:
        n_bytes = size_of_tiles(count_tiles(self.n_rows), len(projection.matrix), projection.dtype)
        return self.to_tiles(projection) if self.runtime.fits(2 * n_bytes) else Streamed.of(self, projection)

    def to_tiles(self, projection: Projection) -> Tiles:
        n_tiles = count_tiles(self.n_rows)
        data = empty_tiles(n_tiles, len(projection.matrix), dtype=projection.dtype)
        counts = np.empty(n_tiles, np.int64)
        reach = self.pack_into(projection, data, counts)
        return Tiles(data, counts, np.arange(n_tiles), reach, self.runtime, self.first // TILE)

    def pack_into(self, projection: Projection, data: Array, counts: Array) -> float:
        """Fill the tiles and their counts, and return the largest squared length of a row."""
        projector = compiled.Projector(projection)

        def pack(span: slice) -> float:
            block, tiles = self._block(span), slice(span.start // TILE, count_tiles(span.stop))
            fill_counts(counts[tiles], len(block.index))
            if compiled.can_read(block.rows):
                return projector.pack(block.rows, data[tiles])
            z = self._map(projection, block)
            data[tiles] = 0
            for tile, start in zip(data[tiles], range(0, len(z), TILE)):
                tile[:, : len(z[start : start + TILE])] = z[start : start + TILE].T
            return float(np.einsum("ij,ij->i", z, z).max(initial=0))

        return self._each_span(pack, max)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        result = self.new_output(mapping) if out is None else out
        function = mapping.function
        projector = compiled.Projector(function) if isinstance(function, Projection) else None
        in_place = type(result) is np.ndarray and result.flags.f_contiguous and result.dtype == mapping.dtype

        def write(span: slice) -> None:
            block = self._block(span)
            is_whole = len(block.index) == span.stop - span.start
            if not (projector and compiled.can_read(block.rows)):
                values = self._map(function, block)
                self._check_finite(block, np.asarray(block.rows.sum(axis=1)).ravel())
            elif in_place and is_whole and not self.is_complex:
                projector.write(block.rows, result.T, span.start)
                return self._check_finite(block, result[span, 0])
            else:
                values = np.empty((projector.height, len(block.index)), projector.dtype).T
                projector.write(block.rows, values.T, 0)
                self._check_finite(block, values[:, 0])
            if mapping.dtype.kind == "c":
                values = values[:, ::2] + 1j * values[:, 1::2]
            if is_whole:
                result[span] = values
            else:
                result[span] = np.nan
                result[block.index - self.first] = values

        self._each_span(write, max, mapping.width)
        return np.ma.masked_invalid(result, copy=False) if out is None and np.ma.isMA(self.array) else result

    def _check_finite(self, block: Block, witness: Array) -> None:
        """A row's NaN or infinity spreads to any linear function of it, such as `witness`."""
        if not np.isfinite(witness).all():
            for row in block.index[~np.isfinite(witness)]:
                if not np.isfinite(values := self.take(np.array([row]))[0]).all():
                    raise self.non_finite_error(row, values)

    def _map(self, function: Callable[[Block], Any], block: Block) -> Array:
        return function(block)

    def _evaluator(self, request: Request[Sums]) -> Callable[[Block], Any]:
        """The quickest way to answer `request` for one block."""
        if not compiled.can_read(np.empty((0, self.width))):
            return request.evaluate
        if isinstance(request, Moments) and not request.diagonal:
            shift, scale = request.shift, request.scale
            assert shift is not None and scale is not None, "only projected rows need no shift"
            return lambda block: compiled.row_moments(block.rows, shift, scale)
        if isinstance(request, Projected):
            work = compiled.TileWork(request.request, request.projection.dtype)
            return functools.partial(_project_and_reduce, compiled.Projector(request.projection), work)
        return request.evaluate

    def _each_block(
        self, evaluate: Callable[[Block], Any], merge: Callable[[Any, Any], Any], height: int
    ) -> Any:
        def run(span: slice) -> Any:
            block = self._block(span)
            return evaluate(block) if len(block.index) else None

        return self._each_span(run, merge, height)

    def _each_span(
        self, work: Callable[[slice], Any], merge: Callable[[Any, Any], Any], height: int = 0
    ) -> Any:
        def run(tiles: slice) -> Any:
            span = slice(TILE * tiles.start, min(TILE * tiles.stop, self.n_rows))
            with np.errstate(over="ignore", invalid="ignore"):  # the caller finds and names the cause
                result = work(span)
            self.runtime.monitor.count(span.stop - span.start)
            return result

        numbers = TILE * max(self._numbers_per_row(), height)
        self.require(
            SCRATCH_PER_NUMBER * numbers * min(TILE, self.n_rows) // TILE, "Working on one block of rows"
        )
        spans = self.runtime.split(count_tiles(self.n_rows), numbers)
        return self.runtime.fold(run, spans, merge, numbers * spans[0].stop)

    def _numbers_per_row(self) -> int:
        return self.width

    def _block(self, span: slice) -> Block:
        return self._live(self.array[span], np.arange(self.first + span.start, self.first + span.stop))

    def _live(self, rows: Any, index: Array) -> Block:
        """The rows that count, as floats that the kernels can read."""
        dropped: Any = self._is_omitted(index) if len(self.omitted) else np.False_
        if type(rows) is not np.ndarray and np.ma.isMA(rows):
            rows, dropped = rows.data, dropped | np.ma.getmaskarray(rows).any(axis=1)
        if dropped.any():
            rows, index = rows[~dropped], index[~dropped]
        rows = self._as_floats(rows)
        if self.move is not None:
            rows = rows - self.move[0]  # in two steps, so that a constant column stays exactly so
            rows += self.move[1]
        return Block(np, rows, index)

    def _as_floats(self, rows: Any) -> Any:
        if self.is_complex:
            rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder("=")).view(self.dtype.newbyteorder("="))
        exact = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
        return np.asarray(rows, exact) if rows.flags.aligned else np.array(rows, exact)


def _project_and_reduce(projector: compiled.Projector, work: compiled.TileWork, block: Block) -> Any:
    n_rows = len(block.index)
    if work.run is None:
        columns: Array = np.empty((projector.height, n_rows), projector.dtype)
        projector.write(block.rows, columns, 0)
        return work.request.evaluate(block.holding(columns.T))
    tiles = empty_tiles(count_tiles(n_rows), projector.height, dtype=projector.dtype)
    projector.pack(block.rows, tiles)
    return work.without_padding(work.run(tiles, np.arange(len(tiles))), -n_rows % TILE)
