"""The leading principal subspace of very wide data, without its covariance matrix."""

import numpy as np

from .._passes import Power, Recording
from .._types import Array

SPARE_VECTORS = 16
DEPTH = 5
"""Blocks in the Krylov space before it restarts from its best vectors."""
MAX_PASSES = 30
"""Reached only where the spectrum has no gap at the cut; then the rival directions are equally good."""
RESIDUAL = 1e-5


def leading_subspace(recording: Recording, mean: Array, scale: Array, count: int) -> Array:
    """Orthonormal columns along the top `count` principal axes of (rows - mean) * scale, by block Krylov."""
    width, size = recording.width, count + SPARE_VECTORS
    recording.require(32 * DEPTH * size * width, f"Finding {count:,} principal axes of {width:,} columns")
    block = np.linalg.qr(np.random.default_rng(0).standard_normal((width, size)))[0]
    basis, image = np.empty((width, 0)), np.empty((width, 0))
    for _ in range(MAX_PASSES):
        basis = np.hstack([basis, block])
        image = np.hstack([image, recording.reduce(Power(mean, scale, block))])
        values, vectors = np.linalg.eigh(basis.T @ image)
        values, vectors = values[::-1][:size], vectors[:, ::-1][:, :size]
        best, best_image = basis @ vectors, image @ vectors
        block = best_image - best * values
        if (np.linalg.norm(block, axis=0) <= RESIDUAL * (values + 1e-2 * values[0]))[:count].all():
            break
        if basis.shape[1] >= DEPTH * size:
            basis, image = best, best_image
        for _ in range(2):  # the second round removes what rounding left of the first
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return best[:, :count]
