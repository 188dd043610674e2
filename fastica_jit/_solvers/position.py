"""Where a fit stands: enough to report an estimate, and to go on from there."""

from typing import NamedTuple

import numpy as np

from .._core.types import Array


class Position(NamedTuple):
    w: Array
    """In the solver's order. Its rows need be neither orthogonal nor of unit length."""
    on_subsample: bool
    n_extracted: int
    """In deflation, the leading components that have settled."""
    refitted: Array | None
    """From the second look on, the components that move under fitted scores."""
    gains_noise: bool
    """That of the solution which gets the second look."""


class SecondLook(NamedTuple):
    """Its steps move only w[refitted], and are given in the coordinates of `basis`."""

    w: Array
    gains_noise: bool
    refitted: Array
    basis: Array

    def estimate_after(self, step: Array) -> Array:
        w = self.w.copy()
        if self.refitted.any():
            w[self.refitted] = np.asarray(step) @ self.basis
        return w
