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


class LatestStep(NamedTuple):
    """The last step, as a driver has heard of it."""

    w: Array
    number: int
    turn: float
    tol: float
    on_subsample: bool
    n_extracted: int
    second_look: SecondLook | None

    def __str__(self) -> str:
        found = f"{self.n_extracted} of {len(self.w)} found, " if self.n_extracted else ""
        where = " on a subsample" if self.on_subsample else ""
        return f"{found}step {self.number}{where}, change {self.turn:.1e}, needs {self.tol:.1e}"

    @property
    def position(self) -> Position:
        if (look := self.second_look) is None:
            return Position(np.array(self.w), self.on_subsample, self.n_extracted, None, False)
        return Position(look.estimate_after(self.w), self.on_subsample, 0, look.refitted, look.gains_noise)
