"""Kernel ICA by the kernel generalised variance (Bach and Jordan, 2002)."""

import numpy as np

from .. import _checks
from .._backends.runtime import Memory
from .._fit import opened, report
from .._monitor import Callback
from .._prepare.whitening import Components
from .._result import ICAResult
from .._types import Array, Data, Seed
from ._pairwise import prepare_in_memory, sweep_pairs, turned

LIMITS = 20_000, 16
FARTHEST = 8.0
"""Samples beyond so many standard deviations count as that far, which bounds the factors' rank."""


def kernel_ica(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    max_iter: int = 50,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> ICAResult:
    """ICA by the least correlation between any smooth functions of each pair of components.

    It works in memory, on at most 20,000 rows and 16 components.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, float or None
    screen, max_iter, rng, workers, memory, progress, callback : optional
        As for `fastica`. A step is one sweep over the pairs.

    Returns
    -------
    ICAResult

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).exponential(size=(1000, 2))
    >>> fastica_jit.amari_distance(kernel_ica(X).unmixing, np.eye(2)) < 0.05
    True
    """
    generator, max_iter = _checks.generator(rng), _checks.count("max_iter", max_iter)
    with opened(X, workers, memory, progress, callback) as source:
        prepared, z = prepare_in_memory(source, n_components, screen, "kernel_ica", LIMITS)
        solution = sweep_pairs(prepared, z, _variances, generator, max_iter, source.runtime)
        return report(source, prepared, solution, "kernel_ica")


def _variances(pair: Array, angles: Array) -> Array:
    width, ridge = (1.0, 2e-2) if pair.shape[1] < 1000 else (0.5, 2e-3)
    costs = []
    for angle in angles:
        (first, to_first), (second, to_second) = (_shrunk_basis(y, width, ridge) for y in turned(pair, angle))
        correlations = np.linalg.svd(to_first.T @ (first @ second.T) @ to_second, compute_uv=False)
        costs.append(-np.log1p(-(correlations**2)).sum() / 2)
    return np.array(costs)


def gram_factor(y: Array, width: float) -> Array:
    """F with F' F = exp(-(y_s - y_t)^2 / (2 width^2)): that kernel is the overlap of two narrower bumps."""
    y = np.clip(y / width, -FARTHEST / width, FARTHEST / width)
    spacing = 0.7
    centres = spacing * np.arange(np.floor(y.min() / spacing) - 3, np.ceil(y.max() / spacing) + 4)
    return np.exp(-np.minimum((centres[:, None] - y) ** 2, 100)) * (spacing**2 * 2 / np.pi) ** 0.25


def _shrunk_basis(y: Array, width: float, ridge: float) -> tuple[Array, Array]:
    """The centred factor, and its map to the Gram matrix's eigenvectors, weighted by K / (K + ridge)."""
    factor = gram_factor(y, width)
    factor -= factor.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(factor @ factor.T)
    return factor, vectors * (np.sqrt(np.abs(values)) / (values + len(y) * ridge / 2))
