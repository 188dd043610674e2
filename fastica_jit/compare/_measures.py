"""How good an unmixing matrix is. Plain NumPy, so that no program is judged by its own code."""

import numpy as np

from .._core.linalg import pair_up
from .._core.types import Array

GAUSSIAN_LOG_COSH = 0.374567
SAME_SOURCE = 0.95
"""The correlation from which two programs have found the same source."""


def standardised_sources(X: Array, unmixing: Array) -> Array:
    """(n, k), in float64."""
    sources = (X - X.mean(axis=0, dtype=np.float64)) @ unmixing.T
    sources /= sources.std(axis=0)
    return sources


def quality(sources: Array) -> float:
    """What FastICA maximises: how far each source's mean log cosh is from a Gaussian's, summed."""
    sizes = np.abs(sources)
    log_cosh = sizes.mean(axis=0) + np.log1p(np.exp(-2 * sizes)).mean(axis=0) - np.log(2)
    return float(np.abs(log_cosh - GAUSSIAN_LOG_COSH).sum())


def agreement(sources: Array, others: Array) -> float:
    """The share of the sources that have a partner of their own among the others."""
    correlation = sources.T @ others / len(sources)
    is_shared = np.abs(correlation[pair_up(correlation)]) >= SAME_SOURCE
    return float(is_shared.sum() / len(correlation))
