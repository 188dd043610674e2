"""The back end for NumPy arrays. The others hand it their blocks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.block import Block
from .._core.recording import Recording, RowMap
from .._core.request import Projection, Removal, Request
from .._core.samples import Samples
from .._core.types import Array, Data
from .._kernels.layout import TILE, count_tiles
from .._kernels.project import Projector, Remover
from .._kernels.registry import can_read, row_pass
from .._runtime.budget import TASKS
from .._runtime.runtime import FEWEST_UNDER_A_LIMIT, SCRATCH_PER_NUMBER, Runtime
from .numbering import Numbering
from .streamed import StreamedSamples, can_keep
from .tiles import Filled, TileArray, Tiles, fill

FEWEST_IN_A_BLOCK = 32
"""In a block: enough to show a gap."""


class ArrayRecording(Recording):
    """An array of any numeric type and layout, masked or not, that starts at row `first` of the input."""

    move: tuple[Array, Array] | None = None
    """The rows are seen as moved from the one mean to the other."""

    def __init__(self, array: Any, runtime: Runtime, first: int = 0) -> None:
        super().__init__(array.shape, array.dtype, runtime)
        self.array, self.first = array, first

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        evaluate = self._evaluator(request)

        def work(span: slice) -> Sums | None:
            block = self._block(span)
            return evaluate(block) if len(block.index) else None

        height = self._height(request)
        answer_size = request.answer_size(self.width)
        return self._each_span(work, request.merge, self._unit(height), height, answer_size)

    def take(self, index: Array) -> Array:
        return self._live(self.array[index - self.first], index).rows

    def take_stretch(self, start: int, stop: int) -> Array:
        return self._block(slice(start - self.first, stop - self.first)).rows

    def pack(self, projection: Projection) -> Samples:
        if can_keep(count_tiles(self.n_rows), projection, self.runtime):
            return self.to_tiles(projection)
        return StreamedSamples.of(self, projection)

    def to_tiles(self, projection: Projection) -> Tiles:
        array = TileArray.empty(count_tiles(self.n_rows), len(projection.matrix), projection.precision)
        return Tiles(array, self.pack_into(array, 0, projection), self.runtime, self.first // TILE)

    def pack_into(self, array: TileArray, first_tile: int, projection: Projection) -> Filled:
        projector = self._projector(projection)
        height = len(projection.matrix)
        unit = self._unit(height)

        def work(span: slice) -> Filled:
            block = self._block(span) if projector else self._projected_block(span, unit, projection)
            start = first_tile + span.start // TILE
            tiles = array.claim(start, count_tiles(span.stop - span.start), len(block.index))
            largest_square = projector.pack(block.rows, tiles) if projector else fill(tiles, block.rows)
            return Filled(largest_square, [Numbering.of(block.index, TILE * start)])

        return self._each_span(work, Filled.then, TILE, height)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        result = self._new_output(mapping) if out is None else out
        projector = self._projector(mapping.function)
        is_columns = type(result) is np.ndarray and result.flags.f_contiguous
        is_direct = projector and is_columns and result.dtype == projector.precision

        def work(span: slice) -> None:
            block = self._block(span)
            is_whole = len(block.index) == span.stop - span.start
            if projector and is_direct and is_whole:
                if not projector.write(block.rows, result.T, span.start):
                    self._check_finite(block, result[span])
                return
            values = projector.project(block.rows) if projector else self._map(mapping.function, block)
            values = _as_type(values, mapping.dtype)
            self._check_finite(block, values)
            if is_whole:
                result[span] = values
            else:
                result[span] = np.nan
                result[block.index - self.first] = values

        height = max(mapping.width, mapping.height)
        self._each_span(work, _nothing, self._unit(height), height)
        return np.ma.masked_invalid(result, copy=False) if out is None and np.ma.isMA(self.array) else result

    def _projected_block(self, span: slice, unit: int, projection: Projection) -> Block:
        pieces, numbers = [], []
        for start in range(span.start, span.stop, unit):
            block = self._block(slice(start, min(start + unit, span.stop)))
            pieces.append(self._map(projection, block))
            numbers.append(block.index)
        return Block(np.concatenate(pieces), np.concatenate(numbers))

    def _check_finite(self, block: Block, values: Array) -> None:
        if np.isfinite(values).all():
            return
        row = block.index[np.isfinite(values).all(axis=1).argmin()]
        raise self.mapping_error(row, values.dtype)

    def _evaluator[Sums](self, request: Request[Sums]) -> Callable[[Block], Sums]:
        return row_pass(request, self.width)

    def _height[Sums](self, request: Request[Sums]) -> int:
        return request.height

    def _projector(self, function: Callable[[Block], Any]) -> Projector | None:
        if isinstance(function, Projection) and can_read(max(function.matrix.shape)):
            return Projector(function)
        if isinstance(function, Removal) and can_read(self.width):
            return Remover(function)
        return None

    def _map(self, function: Callable[[Block], Any], block: Block) -> Array:
        return function(block)

    def _each_span(
        self,
        work: Callable[[slice], Any],
        merge: Callable[[Any, Any], Any],
        unit: int,
        height: int,
        answer_size: int = 0,
    ) -> Any:
        """One pass, in tasks that each have a whole number of `unit` rows."""

        def run(units: slice) -> Any:
            span = slice(unit * units.start, min(unit * units.stop, self.n_rows))
            with np.errstate(over="ignore", invalid="ignore"):  # the caller finds and names the cause
                result = work(span)
            self.runtime.progress.count(span.stop - span.start)
            return result

        per_unit = unit * max(self._numbers_per_row(), height)
        spans = self.runtime.split(-(-self.n_rows // unit), per_unit)
        return self.runtime.fold(run, spans, merge, per_unit * spans.longest + answer_size)

    def _unit(self, height: int) -> int:
        """The fewest rows that a task works on at once: a tile, unless the budget is too tight for that."""
        budget = self.runtime.budget
        width = self._numbers_per_row()
        per_row = max(width, height)
        kernel_numbers = TILE * width if can_read(self.width) else 0
        smallest_task = min(FEWEST_UNDER_A_LIMIT, self.n_rows * per_row)
        least_numbers = max(FEWEST_IN_A_BLOCK * per_row, kernel_numbers, smallest_task)
        budget.reserve(SCRATCH_PER_NUMBER * least_numbers, "Working on one block of rows", holder="block")
        affordable = max(least_numbers, int(TASKS * budget.planned) // SCRATCH_PER_NUMBER)
        return min(TILE, affordable // per_row)

    def _numbers_per_row(self) -> int:
        return self.width

    def _block(self, span: slice) -> Block:
        return self._live(self.array[span], np.arange(self.first + span.start, self.first + span.stop))

    def _live(self, rows: Any, index: Array) -> Block:
        """The rows that count, as floats that the kernels can read."""
        is_dropped: Any = self._is_omitted(index) if len(self.omitted) else np.False_
        if type(rows) is not np.ndarray and np.ma.isMA(rows):
            is_dropped = is_dropped | np.ma.getmaskarray(rows).any(axis=1)
            rows = rows.data
        if is_dropped.any():
            rows, index = rows[~is_dropped], index[~is_dropped]
        rows = self._as_floats(rows)
        if self.move is not None:
            own_mean, common_mean = self.move
            rows = rows - own_mean  # in two steps, so that a constant column stays exactly so
            rows += common_mean
        return Block(rows, index)

    def _as_floats(self, rows: Any) -> Any:
        if self.is_complex:
            rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder("=")).view(self.dtype.newbyteorder("="))
        exact = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
        return np.asarray(rows, exact) if rows.flags.aligned else np.array(rows, exact)


def _nothing(earlier: None, later: None) -> None:
    """Merges the answers of tasks that only write."""


def _as_type(values: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "c":
        values = values[:, ::2] + 1j * values[:, 1::2]
    return values.astype(dtype, copy=False)
