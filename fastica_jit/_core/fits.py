"""Many fits of one shape, stacked. Pickles name this module, so it stays where it is."""

from typing import Any, NamedTuple, Self

import numpy as np

from .types import Array


class Fits(NamedTuple):
    """The arrays of an `ICAResult` and of its `Whitening`, with one more axis in front."""

    unmixing: Array
    mixing: Array
    mean: Array
    w: Array
    matrix: Array
    inverse: Array
    variances: Array
    scale: Array
    """One divisor for all the columns."""
    amplification: Array
    n_iter: Array
    n_passes: Array
    shares: Array
    gaussian: Array
    extraction_order: Array
    history: Array
    """With zeros after the last step."""

    @classmethod
    def of_zeros(cls, count: int, k: int, p: int, n_steps: int, dtype: Any = np.float64) -> Self:
        return cls(
            unmixing=np.zeros((count, k, p), dtype),
            mixing=np.zeros((count, p, k), dtype),
            mean=np.zeros((count, p), dtype),
            w=np.zeros((count, k, k)),
            matrix=np.zeros((count, k, p)),
            inverse=np.zeros((count, p, k)),
            variances=np.zeros((count, k)),
            scale=np.zeros(count),
            amplification=np.zeros(count),
            n_iter=np.zeros(count, np.int64),
            n_passes=np.zeros(count),
            shares=np.zeros((count, k)),
            gaussian=np.zeros((count, k), bool),
            extraction_order=np.zeros((count, k), np.int64),
            history=np.zeros((count, n_steps)),
        )
