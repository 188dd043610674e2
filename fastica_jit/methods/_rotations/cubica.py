"""CuBICA (Blaschke and Wiskott, 2004)."""

import functools

import numpy as np

from ..._backends.opening import opened_real
from ..._core.types import Array, Components, Data, Sign
from ..._result import ICAResult
from ..._result.report import Method, report
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.driver import Callback, Driver
from .cumulants import Cumulants, prepare_for_cumulants
from .jacobi import sweep_until_still
from .pairs import disjoint_pairs, rotate_pairs

NODES = 5
"""A pair's contrast holds only the harmonics 0, 4 and 8 of its angle, so five values fix it."""
ORDERS = np.array([4, 8])
ZOOM, ZOOMS = 16, 6
"""Grids that are so much finer, so many times over, find an angle to 5e-8."""


def cubica(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
    tol: float = 1e-10,
    max_iter: int = 1000,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> ICAResult:
    """ICA by third and fourth cumulants together, so skewed sources need no kurtosis.

    It maximises the sum of skewness^2 / 6 + kurtosis^2 / 24 over the components. The memory that it
    needs is that of `jade`.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, float or None
    screen, sign, tol, max_iter, workers, memory, progress, callback : optional
        As for `fastica`. A step is one sweep over all pairs.

    Returns
    -------
    ICAResult

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).random((5000, 3)) < 0.21
    >>> fastica_jit.amari_distance(cubica(X).unmixing, np.eye(3)) < 0.03
    True
    """
    method = Method("cubica", sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        prepared = prepare_for_cumulants(recording, n_components, screen, "cubica")
        cumulants = Cumulants.of(prepared.samples)
        significance = functools.partial(cumulants.significance, with_skewness=True)
        sweep = functools.partial(_sweep, cumulants)
        solution = sweep_until_still(sweep, prepared.samples.width, significance, driver)
        return report(prepared, solution, driver.course, method)


def _sweep(cumulants: Cumulants, w: Array, resting: Array, overshoot: float) -> Array:
    angles = np.zeros_like(w)
    for pairs in disjoint_pairs(len(w)):
        best = _best_angles(cumulants, w[pairs]) * ~resting[pairs].all(axis=1)
        rotate_pairs(w, pairs, overshoot * best)
        angles[tuple(pairs.T)] = best
    return angles


def _best_angles(cumulants: Cumulants, planes: Array) -> Array:
    """For each of the planes (m, 2, k), the turn of at most 45 degrees that maximises the contrast."""
    nodes = np.arange(2 * NODES) * (np.pi / 2 / NODES)
    directions = np.column_stack([np.cos(nodes), np.sin(nodes)]) @ planes
    skewness, kurtosis = cumulants.along(directions.reshape(-1, planes.shape[2]))
    values = (skewness**2 / 6 + kurtosis**2 / 24).reshape(-1, 2, NODES).sum(axis=1)
    harmonics = np.fft.rfft(values)[:, None, 1:]
    best = np.zeros(len(planes))
    reach = np.pi / 4
    for _ in range(ZOOMS):  # ever finer grids around the best point so far
        grid = best[:, None] + np.linspace(-reach, reach, 2 * ZOOM + 1)
        contrast = (harmonics * np.exp(1j * ORDERS * grid[..., None])).real.sum(axis=2)
        best = grid[np.arange(len(grid)), contrast.argmax(axis=1)]
        reach /= ZOOM
    return best
