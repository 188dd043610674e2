"""Kernel ICA by the kernel generalised variance (Bach and Jordan, 2002)."""

import numpy as np

from ..._backends.opening import opened_real
from ..._core import checks
from ..._core.types import Array, Components, Data, Seed, Sign
from ..._result import ICAResult
from ..._result.report import Method, report
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.driver import Callback, Driver
from .pairwise import Limits, prepare_in_memory, rotated, sweep_pairs

LIMITS = Limits("kernel_ica", rows=20_000, components=16, n_points=int, numbers_per_point=80)
FEW_ROWS = 1000
FOR_FEW, FOR_MANY = (1.0, 2e-2), (0.5, 2e-3)
"""The paper's kernel widths and ridges."""
SPACING = 0.7
"""Of the bumps that make up a kernel, in its widths."""
FARTHEST = 8.0
"""Samples beyond so many standard deviations count as that far, which bounds the factors' rank."""


def kernel_ica(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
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
    screen, sign, max_iter, rng, workers, memory, progress, callback : optional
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
    generator = checks.generator(rng)
    method = Method(LIMITS.method, sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(0, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        prepared, z = prepare_in_memory(recording, n_components, screen, LIMITS)
        solution = sweep_pairs(prepared, z, _variances, generator, driver, LIMITS)
        return report(prepared, solution, driver.course, method)


def _variances(pair: Array, angles: Array) -> Array:
    width, ridge = FOR_FEW if pair.shape[1] < FEW_ROWS else FOR_MANY
    costs = []
    for angle in angles:
        (first, to_first), (second, to_second) = (
            _shrunk_basis(y, width, ridge) for y in rotated(pair, angle)
        )
        correlations = np.linalg.svd(to_first.T @ (first @ second.T) @ to_second, compute_uv=False)
        costs.append(-np.log1p(-(correlations**2)).sum() / 2)
    return np.array(costs)


def gram_factor(y: Array, width: float) -> Array:
    """F with F' F = exp(-(y_s - y_t)^2 / (2 width^2)): that kernel is the overlap of two narrower bumps."""
    y = np.clip(y / width, -FARTHEST / width, FARTHEST / width)
    centres = SPACING * np.arange(np.floor(y.min() / SPACING) - 3, np.ceil(y.max() / SPACING) + 4)
    return np.exp(-np.minimum((centres[:, None] - y) ** 2, 100)) * (SPACING**2 * 2 / np.pi) ** 0.25


def _shrunk_basis(y: Array, width: float, ridge: float) -> tuple[Array, Array]:
    """The centred factor, and its map to the Gram matrix's eigenvectors, weighted by K / (K + ridge)."""
    factor = gram_factor(y, width)
    factor -= factor.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(factor @ factor.T)
    return factor, vectors * (np.sqrt(np.abs(values)) / (values + len(y) * ridge / 2))
