"""What a pass says about some components, and what a solver makes of them in the end."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .._core.linalg import NEVER_ZERO
from .._core.rules import found_by_chance, newton_update
from .._core.types import Array
from .._runtime.cached import cached_property

LOSS_NOISE, COARSE_LOSS_NOISE = 2e-6, 5e-5
"""Smaller changes of a loss drown in the rounding to float32, and to 16 bits."""


@dataclass(frozen=True)
class Point:
    """Means over the samples, for y = w z."""

    w: Array
    gz: Array
    dg: Array
    value: Array
    """E[G(y)]. It is NaN where that is unknown, or where gz is not its gradient."""
    bend: Array
    """E[g'(y) - y g(y)]: the contrast's curvature at a source. It is 0 for a Gaussian (Stein's lemma)."""
    significance: Array
    """The size of the bend, in standard errors."""
    is_coarse: bool = False
    """Whether it comes from a `CoarseScore`."""

    @property
    def noise(self) -> float:
        return COARSE_LOSS_NOISE if self.is_coarse else LOSS_NOISE

    @cached_property
    def gy(self) -> Array:
        """E[g(y_i) y_j]."""
        return self.gz @ self.w.T

    @property
    def newton(self) -> Array:
        return newton_update(self.gz, self.dg[:, None], self.w)

    @cached_property
    def pair_bends(self) -> Array:
        """The curvature in the plane of each two components, if they were independent. It is never 0."""
        half = np.abs(self.bend) / 2 + NEVER_ZERO
        return half + half[:, None]

    @property
    def mean_bend(self) -> float:
        return float(np.abs(self.bend).sum()) / len(self.bend)

    def with_rows(self, chosen: Array, other: Point) -> Point:
        """The same, with the `chosen` components replaced by all of the other's."""
        names = "w", "gz", "dg", "value", "bend", "significance"
        merged = {name: getattr(self, name).copy() for name in names}
        for name, rows in merged.items():
            rows[chosen] = getattr(other, name)
        return replace(self, **merged)

    def change_to(self, other: Point) -> Array:
        """That of E[g(y_i) y_j] in the frame halfway there, less what it is for independent sources."""
        dg = (self.dg + other.dg)[:, None] / 2
        change = other.gz - self.gz - dg * (other.w - self.w)
        return change.astype(np.float32) @ (self.w + other.w).astype(np.float32).T / 2

    @cached_property
    def gaussian(self) -> Array:
        return look_gaussian(self.significance)


@dataclass(frozen=True)
class Solution:
    w: Array
    unsettled: Array
    """Which components have not met the tolerance."""
    significance: Array
    """How far each is from Gaussian by the method's statistic, in standard errors for independent rows."""
    bend: Array = field(default_factory=lambda: np.empty(0))
    dg: Array = field(default_factory=lambda: np.empty(0))
    value: Array = field(default_factory=lambda: np.empty(0))
    """These three are those of a `Point`, if one has been evaluated."""
    refinements: tuple[str, ...] = ()
    """The names of the stages that have taken over from the contrast that was asked for."""
    white_mixing: Array | None = None
    """The mixing in whitened space, where that is not the inverse of w."""
    gains_noise: bool = False
    """Whether it counts as settled because further steps gain less than the sampling error."""

    @classmethod
    def of(cls, w: Array, unsettled: Array, point: Point | None) -> Self:
        """With the statistics of a `point` at w, or one step before."""
        if point is None:
            return cls(w, unsettled, np.full(len(w), np.inf))
        return cls(w, unsettled, point.significance, point.bend, point.dg, point.value)

    @classmethod
    def starting_at(cls, w: Array) -> Self:
        return cls.of(w, np.ones(len(w), bool), None)

    @property
    def gaussian(self) -> Array:
        return look_gaussian(self.significance)


def look_gaussian(significance: Array, by_chance: Callable[[Array], Array] = found_by_chance) -> Array:
    """The largest set of components none of which stands out more than a search in pure noise would."""
    ordered = np.sort(significance)
    is_within = ordered < _chances(by_chance, ordered.shape[-1])
    return significance <= ordered.max(axis=-1, initial=-np.inf, where=is_within, keepdims=True)


@functools.lru_cache(maxsize=16)
def _chances(by_chance: Callable[[Array], Array], k: int) -> Array:
    return by_chance(np.arange(1, k + 1))
