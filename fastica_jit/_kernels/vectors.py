"""Two operations on rows of float32 that are too short to be worth a call to BLAS."""

import numpy as np

from .._core.types import Array
from .jit import inner


@inner
def dot(a: Array, b: Array) -> float:
    total = np.float32(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return float(total)


@inner
def add_multiple(factor: float, a: Array, out: Array) -> None:
    """out += factor * a."""
    single = np.float32(factor)
    for j in range(len(a)):
        out[j] += single * a[j]
