"""RADICAL (Learned-Miller and Fisher, 2003)."""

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

REPLICATES = 30
MOST_POINTS = 120_000
FEW_ROWS = 1000
NOISE_FOR_FEW, NOISE_FOR_MANY = 0.35, 0.175
"""The paper's standard deviations for the copies."""


def _n_points(n_rows: int) -> int:
    return n_rows * min(REPLICATES, -(-MOST_POINTS // n_rows))


LIMITS = Limits("radical", rows=200_000, components=32, n_points=_n_points, numbers_per_point=1)


def radical(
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
    """ICA by the lowest sum of entropies, each estimated from the spacings of the sorted samples.

    It works in memory, on at most 200,000 rows and 32 components.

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
    >>> fastica_jit.amari_distance(radical(X).unmixing, np.eye(2)) < 0.05
    True
    """
    generator = checks.generator(rng)
    method = Method(LIMITS.method, sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(0, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        prepared, z = prepare_in_memory(recording, n_components, screen, LIMITS)
        solution = sweep_pairs(prepared, _noisy_copies(z, generator), _entropies, generator, driver, LIMITS)
        return report(prepared, solution, driver.course, method)


def _noisy_copies(z: Array, generator: np.random.Generator) -> Array:
    """These smooth away the estimator's false minima."""
    n = z.shape[1]
    points = np.tile(z.astype(np.float32), _n_points(n) // n)
    points += (NOISE_FOR_FEW if n < FEW_ROWS else NOISE_FOR_MANY) * generator.standard_normal(
        points.shape, np.float32
    )
    return points


def _entropies(pair: Array, angles: Array) -> Array:
    """Vasicek's estimate, up to a constant: the log gaps between points sqrt(n) apart in order."""
    step = int(pair.shape[1] ** 0.5)
    sums = []
    for angle in angles:
        ordered = np.sort(rotated(pair, angle))
        sums.append(np.log(ordered[:, step:] - ordered[:, :-step] + 1e-12).sum(dtype=np.float64))
    return np.array(sums)
