"""Sweeps of plane rotations, and the joint diagonaliser built on them."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..._core.types import Array
from ..._kernels.jacobi import sweep_row
from ..._solvers.driver import Driver, Step
from ..._solvers.solution import Solution, look_gaussian

SWEEPS_BEFORE_RESTING = 15
"""Sweeps after which components that cannot be identified stop being turned among themselves."""
PLAIN_SWEEPS, OVERSHOOT = 10, 1.6
"""Independent sources are apart after so many. On real data sweeps then crawl, and gain by turning each plane
past its best angle (over-relaxation). Any factor under 2 still improves the plane."""

Sweep = Callable[[Array, Array, float], Array]
"""Turns w in place, sparing the planes of two resting components. Returns the (k, k) best angles."""
Significance = Callable[[Array], Array]


def sweep_until_still(sweep: Sweep, k: int, significance: Significance, driver: Driver) -> Solution:
    solution = driver.run(_steps(sweep, np.eye(k), significance))
    return replace(solution, significance=significance(solution.w))


def diagonalize(matrices: Array, significance: Significance, driver: Driver) -> Solution:
    """The rotation that makes all matrices[:, :, m] most nearly diagonal. They are overwritten."""

    def sweep(w: Array, resting: Array, overshoot: float) -> Array:
        angles = np.zeros_like(w)
        for component in range(len(w) - 1):
            sweep_row(matrices, w, component, resting, overshoot, angles)
        return angles

    return sweep_until_still(sweep, len(matrices), significance, driver)


def _steps(sweep: Sweep, w: Array, significance: Significance) -> Iterator[Step]:
    for n_sweeps in itertools.count():
        resting = (
            look_gaussian(significance(w)) if n_sweeps >= SWEEPS_BEFORE_RESTING else np.zeros(len(w), bool)
        )
        angles = sweep(w, resting, OVERSHOOT if n_sweeps >= PLAIN_SWEEPS else 1.0)
        yield Step(w, (angles**2 + angles.T**2).sum(axis=1) / 2)
