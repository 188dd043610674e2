"""CuBICA (Blaschke and Wiskott, 2004)."""

import functools

import numpy as np

from .. import _checks
from .._backends.runtime import Memory
from .._fit import opened, report
from .._monitor import Callback, Monitor
from .._prepare.stage import prepare
from .._prepare.whitening import Components
from .._result import ICAResult
from .._solvers.state import Solution
from .._types import Array, Data
from ._cumulants import Cumulants, require_room
from ._jacobi import sweep_until_still
from ._shared import disjoint_pairs, turn_pairs

NODES = 5
"""A pair's contrast holds only the harmonics 0, 4 and 8 of its angle, so five values fix it."""


def cubica(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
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
    screen, tol, max_iter, workers, memory, progress, callback : optional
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
    tol, max_iter = _checks.stopping_rule(tol, max_iter)
    with opened(X, workers, memory, progress, callback) as source:
        require_room(source, n_components, "cubica")
        prepared = prepare(source, n_components, screen)
        require_room(source, len(prepared.axes.matrix), "cubica")
        solution = _sweep_pairs(Cumulants.of(prepared.samples), tol, max_iter, source.runtime.monitor)
        return report(source, prepared, solution, "cubica")


def _sweep_pairs(cumulants: Cumulants, tol: float, max_iter: int, monitor: Monitor) -> Solution:
    w = np.eye(cumulants.third.shape[1])

    def sweep(resting: Array) -> Array:
        angles = np.zeros_like(w)
        for pairs in disjoint_pairs(len(w)):
            angles[tuple(pairs.T)] = _best_angles(cumulants, w[pairs]) * ~resting[pairs].all(axis=1)
            turn_pairs(w, pairs, angles[tuple(pairs.T)])
        return angles

    significance = functools.partial(cumulants.significance, with_skewness=True)
    return sweep_until_still(sweep, w, significance, tol, max_iter, monitor)


def _best_angles(cumulants: Cumulants, planes: Array) -> Array:
    """For each of the planes (m, 2, k), the turn of at most 45 degrees that maximises the contrast."""
    nodes = np.arange(2 * NODES) * (np.pi / 2 / NODES)
    directions = np.column_stack([np.cos(nodes), np.sin(nodes)]) @ planes
    skewness, kurtosis = cumulants.along(directions.reshape(-1, planes.shape[2]))
    values = (skewness**2 / 6 + kurtosis**2 / 24).reshape(-1, 2, NODES).sum(axis=1)
    harmonics, orders = np.fft.rfft(values)[:, None, 1:], np.array([4j, 8j])
    best, reach = np.zeros(len(planes)), np.pi / 4
    for _ in range(6):  # ever finer grids around the best point so far
        grid = best[:, None] + np.linspace(-reach, reach, 33)
        contrast = (harmonics * np.exp(orders * grid[..., None])).real.sum(axis=2)
        best, reach = grid[np.arange(len(grid)), contrast.argmax(axis=1)], reach / 16
    return best
