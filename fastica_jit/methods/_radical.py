"""RADICAL (Learned-Miller and Fisher, 2003)."""

import numpy as np

from .. import _checks
from .._backends.runtime import Memory
from .._fit import opened, report
from .._monitor import Callback
from .._prepare.whitening import Components
from .._result import ICAResult
from .._types import Array, Data, Seed
from ._pairwise import prepare_in_memory, sweep_pairs, turned

LIMITS = 200_000, 32
REPLICATES = 30
MOST_POINTS = 120_000


def radical(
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
    """ICA by the lowest sum of entropies, each estimated from the spacings of the sorted samples.

    It works in memory, on at most 200,000 rows and 32 components.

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
    >>> fastica_jit.amari_distance(radical(X).unmixing, np.eye(2)) < 0.05
    True
    """
    generator, max_iter = _checks.generator(rng), _checks.count("max_iter", max_iter)
    with opened(X, workers, memory, progress, callback) as source:
        prepared, z = prepare_in_memory(source, n_components, screen, "radical", LIMITS)
        points = _noisy_copies(z, generator)
        solution = sweep_pairs(prepared, points, _entropies, generator, max_iter, source.runtime)
        return report(source, prepared, solution, "radical")


def _noisy_copies(z: Array, generator: np.random.Generator) -> Array:
    """These smooth away the estimator's false minima."""
    n = z.shape[1]
    points = np.tile(z.astype(np.float32), min(REPLICATES, -(-MOST_POINTS // n)))
    points += (0.35 if n < 1000 else 0.175) * generator.standard_normal(points.shape, np.float32)
    return points


def _entropies(pair: Array, angles: Array) -> Array:
    """Vasicek's estimate, up to a constant: the log gaps between points sqrt(n) apart in order."""
    step, sums = int(pair.shape[1] ** 0.5), []
    for angle in angles:
        ordered = np.sort(turned(pair, angle))
        sums.append(np.log(ordered[:, step:] - ordered[:, :-step] + 1e-12).sum(dtype=np.float64))
    return np.array(sums)
