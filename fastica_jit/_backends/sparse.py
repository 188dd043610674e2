"""The back end for SciPy's sparse matrices, which are centred implicitly and never made dense whole."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._core.block import Block
from .._core.moment_requests import ColumnSurvey, Power, SurveySums, Weighted
from .._core.request import Projected, Projection, Request
from .._core.types import Array
from .._kernels.registry import row_pass
from .arrays import ArrayRecording

LONG_TASKS = 8
"""Every task returns sums as wide as the matrix, so it is given so many times the usual numbers."""


class SparseRecording(ArrayRecording):
    """`array` is in CSR format."""

    is_sparse = True

    def take(self, index: Array) -> Array:
        return self._live(self.array[index], index).rows.toarray()

    def take_stretch(self, start: int, stop: int) -> Array:
        return self._block(slice(start, stop)).rows.toarray()

    def _evaluator[Sums](self, request: Request[Sums]) -> Callable[[Block], Any]:
        if sparse_pass := SPARSE_PASSES.get(type(request)):
            return functools.partial(sparse_pass, request)
        evaluate = row_pass(request, self.width)
        return lambda block: functools.reduce(request.merge, map(evaluate, self._dense_pieces(block)))

    def _height[Sums](self, request: Request[Sums]) -> int:
        return request.height if type(request) in SPARSE_PASSES else max(request.height, self.width)

    def _projector(self, function: Callable[[Block], Any]) -> None:
        return None

    def _map(self, function: Callable[[Block], Any], block: Block) -> Array:
        if isinstance(function, Projection):
            return _project(function, block)
        return np.concatenate([function(piece) for piece in self._dense_pieces(block)])

    def _dense_pieces(self, block: Block) -> Iterator[Block]:
        step = max(1, self.runtime.task_numbers // self.width)
        for start in range(0, max(len(block.index), 1), step):
            piece = slice(start, start + step)
            yield Block(block.rows[piece].toarray(), block.index[piece])

    def _numbers_per_row(self) -> int:
        lengthening = 1 if self.runtime.budget.limit else LONG_TASKS
        return max(1, self.array.nnz // (lengthening * self.n_rows))

    def _as_floats(self, rows: Any) -> Any:
        rows = rows.astype(np.float64)  # a copy, so the caller's matrix keeps its duplicates
        rows.sum_duplicates()
        return rows


def _project(projection: Projection, block: Block) -> Array:
    z = block.rows @ projection.matrix.T - projection.matrix @ projection.mean
    if projection.offset is not None:
        z += projection.offset
    return z.astype(projection.precision, copy=False)


def _projected[Sums](request: Projected[Sums], block: Block) -> Sums:
    return request.request.evaluate(block.holding(_project(request.projection, block)))


def _power(request: Power, block: Block) -> Array:
    basis = np.multiply(request.scale[:, None], request.basis, order="C")
    return _times(request, block, block.rows @ basis - request.shift @ basis)


def _weighted(request: Weighted, block: Block) -> Array:
    return _times(request, block, request.weights[block.index])


def _times(request: Power | Weighted, block: Block, y: Array) -> Array:
    """x' y, for x = (row - shift) * scale."""
    product = block.rows.T @ y
    product -= np.outer(request.shift, y.sum(axis=0))
    product *= request.scale[:, None]
    return product


def _column_survey(request: ColumnSurvey, block: Block) -> SurveySums:
    n, width = block.rows.shape
    columns = block.rows.indices
    stored = (block.rows.data - request.shift[columns]) * request.scale[columns]
    zero = -request.shift * request.scale
    n_zeros = n - np.bincount(columns, minlength=width)
    total = np.bincount(columns, stored, width) + n_zeros * zero
    squares = np.bincount(columns, stored**2, width) + n_zeros * zero**2
    peak = np.where(n_zeros, np.abs(zero), 0)
    np.maximum.at(peak, columns, np.abs(stored))
    return SurveySums(n, total, squares, peak, level=np.zeros(width), picked=[])  # its zeros are no fills


SPARSE_PASSES: dict[type, Callable[[Any, Block], Any]] = {
    ColumnSurvey: _column_survey,
    Power: _power,
    Projected: _projected,
    Weighted: _weighted,
}
"""The requests that wide data needs. Any other gets dense blocks, a few rows at a time."""
