"""The back end for SciPy's sparse matrices, which are centred implicitly and never made dense whole."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._passes import Block, Moments, MomentSums, Power, Projected, Projection, Request, Sums
from .._types import Array
from .memory import Rows


class Densified:
    """A CSR matrix as a store of dense blocks, for where the sparse products below do not apply."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype

    def __getitem__(self, rows: slice) -> Array:
        return self.matrix[rows].toarray()


class SparseRows(Rows):
    """`array` is in CSR format."""

    def reduce(self, request: Request[Sums]) -> Sums:
        if isinstance(request, Power):
            scaled = np.ascontiguousarray(request.scale[:, None] * request.basis)
            return self._each_block(functools.partial(_power, request, scaled), request.merge, 0)
        if isinstance(request, Moments) and request.diagonal:
            return self._each_block(functools.partial(_column_moments, request), request.merge, 0)
        if isinstance(request, Projected):
            projection, inner = request.projection, request.request
            return self._each_block(
                lambda block: inner.evaluate(block.holding(self._map(projection, block))),
                request.merge,
                request.height,
            )
        evaluate = self._evaluator(request)
        return self._each_block(
            lambda block: evaluate(block.holding(block.rows.toarray())), request.merge, self.width
        )

    def take(self, index: Array) -> Array:
        return self._live(self.array[index], index).rows.toarray()

    def _map(self, function: Callable[[Block], Any], block: Block) -> Array:
        if isinstance(function, Projection):
            return (block.rows @ function.matrix.T - function.matrix @ function.mean).astype(function.dtype)
        return function(block.holding(block.rows.toarray()))

    def _numbers_per_row(self) -> int:
        # Every task returns sums as wide as the matrix, so tasks are made long.
        return max(1, self.array.nnz // (8 * self.n_rows))

    def _as_floats(self, rows: Any) -> Any:
        rows = rows.astype(np.float64)  # a copy, so the caller's matrix keeps its duplicates
        rows.sum_duplicates()
        return rows


def _power(request: Power, scaled_basis: Array, block: Block) -> Array:
    y = block.rows @ scaled_basis - request.shift @ scaled_basis
    return (block.rows.T @ y - np.outer(request.shift, y.sum(axis=0))) * request.scale[:, None]


def _column_moments(request: Moments, block: Block) -> MomentSums:
    assert request.shift is not None and request.scale is not None
    (n, width), columns = block.rows.shape, block.rows.indices
    stored, zero = (
        (block.rows.data - request.shift[columns]) * request.scale[columns],
        -request.shift * request.scale,
    )
    n_zeros = n - np.bincount(columns, minlength=width)
    peak = np.where(n_zeros, np.abs(zero), 0)
    np.maximum.at(peak, columns, np.abs(stored))
    total, squares = (np.bincount(columns, stored**power, width) + n_zeros * zero**power for power in (1, 2))
    return MomentSums(n, total, squares, peak)
