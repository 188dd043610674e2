"""Sweeps of plane rotations, and the joint diagonaliser built on them."""

from collections.abc import Callable

import numpy as np

from .._kernels.jacobi import sweep_row
from .._monitor import Monitor
from .._solvers.state import Solution, look_gaussian
from .._types import Array

PATIENCE = 15
"""Sweeps after which components that cannot be identified stop being turned among themselves."""


def sweep_until_still(
    sweep: Callable[[Array], Array],
    w: Array,
    significance: Callable[[Array], Array],
    tol: float,
    max_iter: int,
    monitor: Monitor,
) -> Solution:
    """sweep(resting) turns w in place, sparing planes of two resting rows, and returns the (k, k) angles."""
    n_iter = 0
    while True:
        angles = sweep(look_gaussian(significance(w)) if n_iter >= PATIENCE else np.zeros(len(w), bool))
        turn, n_iter = (angles**2 + angles.T**2).sum(axis=1) / 2, n_iter + 1
        monitor.step(w, turn.max())
        if turn.max() <= tol or n_iter >= max_iter or monitor.stopped:
            return Solution(w, ~(turn <= tol), significance(w), n_iter)


def diagonalize(
    matrices: Array, significance: Callable[[Array], Array], tol: float, max_iter: int, monitor: Monitor
) -> Solution:
    """The rotation that makes all matrices[:, :, m] most nearly diagonal. They are turned in place."""
    w = np.eye(len(matrices))

    def sweep(resting: Array) -> Array:
        angles = np.zeros_like(w)
        for row in range(len(w) - 1):
            sweep_row(matrices, w, row, resting, angles)
        return angles

    return sweep_until_still(sweep, w, significance, tol, max_iter, monitor)
