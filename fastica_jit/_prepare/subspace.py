"""The leading principal subspace of very wide data, without its covariance matrix."""

import numpy as np

from .._core.linalg import complex_products, eigh, real_form, real_pairs
from .._core.moment_requests import Power, Weighted
from .._core.recording import Recording
from .._core.request import Projected, Projection
from .._core.row_requests import AllRows
from .._core.types import Array
from .._runtime.budget import READING

SPARE_VECTORS = 16
DEPTH = 5
"""Blocks in the Krylov space before it restarts from its best vectors."""
MAX_PASSES = 30
"""Reached only where the spectrum has no gap at the cut; then the rival directions are equally good."""
RESIDUAL = 1e-5
FAINT = 1e-2
"""Axes with less than this share of the largest variance are found only as precisely as one with that."""
FEWEST_GRAM_PASSES, MOST_GRAM_PASSES = 32, 128
"""Each holds its share of the rows, dense. A budget that would take more passes is refused."""
BYTES_PER_HELD_NUMBER = 48
BYTES_PER_KRYLOV_NUMBER = 40
BYTES_PER_GRAM_ENTRY = 48
BYTES_PER_AXIS_NUMBER = 96
"""For each entry of the axes, until they are turned, scaled and inverted."""


def krylov_subspace(recording: Recording, mean: Array, scale: Array, count: int) -> Array:
    """Orthonormal columns along the top `count` principal axes of (rows - mean) * scale, by block Krylov."""
    width = recording.width
    size = count + SPARE_VECTORS
    _require_axes(recording, count, DEPTH * size * BYTES_PER_KRYLOV_NUMBER)
    block = np.linalg.qr(np.random.default_rng(0).standard_normal((width, size)))[0]
    basis, image = np.empty((width, 0)), np.empty((width, 0))
    for _ in range(MAX_PASSES):
        basis = np.hstack([basis, block])
        image = np.hstack([image, recording.reduce(Power(mean, scale, block))])
        values, vectors = eigh(basis.T @ image)
        values, vectors = values[::-1][:size], vectors[:, ::-1][:, :size]
        best, best_image = basis @ vectors, image @ vectors
        block = best_image - best * values
        is_found = np.linalg.norm(block, axis=0) <= RESIDUAL * (values + FAINT * values[0])
        if is_found[:count].all():
            break
        if basis.shape[1] >= DEPTH * size:
            basis, image = best, best_image
        for _ in range(2):  # the second round removes what rounding left of the first
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return best[:, :count]


class GramMatrix:
    """The products between the rows x = (row - mean) * scale. A pass gives those with a few rows."""

    def __init__(self, recording: Recording, mean: Array, scale: Array) -> None:
        self.recording, self.mean, self.scale = recording, mean, scale
        n = recording.n_rows
        budget = recording.runtime.budget
        row_bytes = BYTES_PER_HELD_NUMBER * recording.width
        gram_bytes = BYTES_PER_GRAM_ENTRY * n * n * (2 if recording.is_complex else 1)
        least_rows = -(-n // MOST_GRAM_PASSES)
        budget.require(gram_bytes + least_rows * row_bytes / READING, f"The products between {n:,} rows")
        step = -(-n // FEWEST_GRAM_PASSES)
        if not recording.is_sparse:
            step = max(step, recording.runtime.task_numbers // recording.width)
        if not budget.fits(step * row_bytes, READING):
            step = int(READING * budget.available) // row_bytes
        self._held: Array | None = None
        """All x, if one batch holds them. Then there is no need for passes."""
        if step >= n:
            x = self._held = self._standardised(recording.take_all())
            gram = x @ x.conj().T
        else:
            batches = (recording.take(index) for index in np.split(np.arange(n), range(step, n, step)))
            gram = np.hstack([self._products_with(rows) for rows in batches if len(rows)])
        values, vectors = eigh(gram)
        self.variances = np.maximum(values[::-1], 0) / len(gram)
        self._vectors = vectors[:, ::-1]

    def subspace(self, count: int) -> Array:
        """Orthonormal columns along the top `count` principal axes. One pass."""
        recording = self.recording
        _require_axes(recording, count, count * BYTES_PER_AXIS_NUMBER)
        if self._held is not None:
            return np.linalg.qr(self._held.T @ self._vectors[:, :count].conj())[0]
        weights = np.zeros((recording.n_rows, count), self.mean.dtype)
        weights[self._numbers] = self._vectors[:, :count]
        scale = np.repeat(self.scale, recording.width // recording.n_columns)
        axes = recording.reduce(Weighted(real_pairs(self.mean), scale, real_pairs(weights)))
        return np.linalg.qr(complex_products(axes)[0] if recording.is_complex else axes)[0]

    def _standardised(self, rows: Array) -> Array:
        rows = rows.astype(np.float64, copy=False)
        x = (real_pairs(rows).view(self.mean.dtype) if self.recording.is_complex else rows) - self.mean
        x *= self.scale
        return x

    def _products_with(self, rows: Array) -> Array:
        filters = self._standardised(rows)
        filters *= self.scale  # in two steps, since its square may overflow
        np.conjugate(filters, out=filters)
        projection = Projection(real_pairs(self.mean), real_form(filters))
        blocks = self.recording.reduce(Projected(projection, AllRows()))
        self._numbers, products = map(np.concatenate, zip(*blocks))
        return np.ascontiguousarray(products).view(self.mean.dtype)


def _require_axes(recording: Recording, count: int, bytes_per_column: int) -> None:
    purpose = f"Finding {count:,} principal axes of {recording.n_columns:,} columns (ask for fewer)"
    recording.runtime.budget.require(bytes_per_column * recording.width, purpose)
