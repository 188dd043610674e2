"""Each kernel as a function of no arguments, beside the NumPy code that it replaces."""

from typing import Any, NamedTuple

import numpy as np

from fastica_jit._backends.arrays import ArrayRecording
from fastica_jit._compiler.sharing import crew_of
from fastica_jit._contrasts import NAMED
from fastica_jit._core.component_requests import Score
from fastica_jit._core.moment_requests import Survey
from fastica_jit._core.recording import RowMap
from fastica_jit._core.request import Projection
from fastica_jit._core.row_requests import AllRows
from fastica_jit._runtime.runtime import Runtime
from testbed.mixtures import orthonormal


class Kernel(NamedTuple):
    ours: Any
    numpy: Any
    flops: int
    dtype: type
    """Of the arithmetic."""
    n_bytes: int
    as_numpy_gives: Any
    """Turns our answer into the list of arrays that `numpy` returns."""


def kernels(n, k):
    rng = np.random.default_rng(0)
    X, w, zero = rng.laplace(size=(n, k)), orthonormal(rng, k), np.zeros(k)
    rows, single, product = (
        ArrayRecording(X, Runtime()),
        Projection(zero, w, np.float32, benign=True),
        2 * n * k * k,
    )

    def numpy_moments():
        centred = X - X.mean(axis=0)
        return [centred.T @ centred]

    def score(dtype, name="logcosh"):
        tiles, Z, W = (
            rows.pack(Projection(zero, np.eye(k), dtype)),
            X.T.astype(dtype, order="C"),
            w.astype(dtype),
        )

        def numpy_score():
            g = np.tanh(W @ Z)
            return g @ Z.T, n - np.einsum("ij,ij->i", g, g)

        @crew_of(rows.runtime.workers)  # as in a fit
        def our_score():
            return tiles.reduce(Score(w, NAMED[name]))

        return Kernel(
            our_score,
            numpy_score if name == "logcosh" else None,
            2 * product,
            dtype,
            Z.nbytes,
            lambda sums: [sums.gz, sums.dg],
        )

    transform = RowMap(Projection(zero, w), k, X.dtype)
    return {
        "covariance": Kernel(
            lambda: rows.reduce(Survey(zero, zero + 1)),
            numpy_moments,
            product // 2,
            np.float64,
            X.nbytes,
            lambda sums: [sums.products - np.outer(sums.total, sums.total) / n],
        ),
        "whitening": Kernel(
            lambda: rows.pack(single),
            lambda: [((X - zero) @ w.T).astype(np.float32)],
            product,
            np.float32,
            3 * X.nbytes // 2,
            lambda tiles: [np.concatenate([block.rows for block in tiles.reduce(AllRows())])],
        ),
        "transform": Kernel(
            lambda: rows.apply(transform),
            lambda: [(X - zero) @ w.T],
            product,
            np.float64,
            2 * X.nbytes,
            lambda Z: [Z],
        ),
        "logcosh, float64": score(np.float64),
        "logcosh": score(np.float32),
        "exp": score(np.float32, "exp"),
        "cube": score(np.float32, "cube"),
    }
