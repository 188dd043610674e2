"""When a pass may multiply in 16 bits. No such pass ends a fit that is to meet a tolerance."""

import numpy as np

from .._core.types import Array

FEWEST_ROWS, FEWEST_COMPONENTS = 4096, 48
"""On less data, rounding it costs about what the quicker products save."""
FAR, NEAR = 1e-3, 1e-6
"""Turns. The plain step after one that is not far may be the last, and rounding blurs one that is near."""
LEAST_GRADIENT = 4e-4
"""Times the root of the row count: about three times what the rounding adds to each entry."""
LEAST_TOLS = 10
MOST_NEAR_STEPS = 40
"""In case the rounding is worse than that, and holds a descent up."""


def pays(n_rows: int, w: Array) -> bool:
    return n_rows >= FEWEST_ROWS and min(w.shape) >= FEWEST_COMPONENTS


class Coarseness:
    """Follows one descent, to tell whether its next pass may be coarse."""

    def __init__(self, n_rows: int, tol: float) -> None:
        self.is_allowed = False
        self._least_square = LEAST_GRADIENT**2 / n_rows
        self._least_turn = LEAST_TOLS * tol
        self._n_near = 0

    def see(self, gradient: Array, turn: float) -> None:
        self._n_near += turn < NEAR
        is_clear = float(np.vdot(gradient, gradient).real) > self._least_square * gradient.size
        self.is_allowed = is_clear and turn > self._least_turn and self._n_near < MOST_NEAR_STEPS
