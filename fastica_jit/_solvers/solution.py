"""What a solver makes of the data in the end."""

from dataclasses import field

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import flags
from .._core.types import Array
from .objective import Point

REFINEMENTS = "adaptive", "rescued", "oblique"
ADAPTIVE, RESCUED, OBLIQUE = 1, 2, 4
"""The stages that may take over from the contrast that was asked for, as bits."""
CHANCE_OFFSET, CHANCE_FACTOR = 2.5, 1.8
"""The best direction in d Gaussian dimensions scores under OFFSET + FACTOR sqrt(d) standard errors."""

_UNKNOWN = np.empty(0)


@record
class Solution:
    w: Array
    unsettled: Array
    """Which components have not met the tolerance."""
    significance: Array
    """How far each is from Gaussian by the method's statistic, in standard errors for independent rows."""
    kappa: Array = field(default_factory=_UNKNOWN.copy)
    dg: Array = field(default_factory=_UNKNOWN.copy)
    value: Array = field(default_factory=_UNKNOWN.copy)
    """These three are those of a `Point` at w, or one step before. They are NaN until there is one."""
    refinements: int = 0
    gains_noise: bool = False
    """Whether it counts as settled because further steps gain less than the sampling error."""
    white_mixing: Array | None = None
    """The mixing in whitened space, where that is not the inverse of w."""

    @property
    def gaussian(self) -> Array:
        return look_gaussian(self.significance, count_unsought(self.w), CHANCE_OFFSET, CHANCE_FACTOR)


@control
def count_unsought(w: Array) -> int:
    """The dimensions that are searched beyond those of the components."""
    return w.shape[1] - w.shape[0]


@control
def starting_at(w: Array) -> Solution:
    significance, unknown = _unevaluated(w)
    return Solution(w, flags(w, True), significance, unknown, unknown, unknown)


@control
def solution_near(point: Point, w: Array, unsettled: Array) -> Solution:
    """With the statistics of a point at w, or one step before."""
    return Solution(w, unsettled, point.significance, point.kappa, point.dg, point.value)


@formula
def _unevaluated(w: Array) -> tuple[Array, Array]:
    return np.full(w.shape[0], np.inf, like=w), np.full(w.shape[0], np.nan, like=w)


def refinement_names(refinements: int) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(REFINEMENTS) if refinements >> bit & 1)


@formula
def found_by_chance(dimensions: Array | int) -> Array:
    return CHANCE_OFFSET + CHANCE_FACTOR * np.sqrt(1.0 * dimensions)


@formula
def look_gaussian(
    significance: Array, n_unsought: int = 0, offset: float = CHANCE_OFFSET, factor: float = CHANCE_FACTOR
) -> Array:
    """The largest set that all score under offset + factor sqrt(d), as noise in d dimensions would.

    Those are their own, and the unsought ones.
    """
    ranks = (significance <= significance[:, None]).sum(axis=1)
    is_within = significance < offset + factor * np.sqrt(ranks + n_unsought)
    return significance <= np.where(is_within, significance, -np.inf).max()
