"""What the rotation solvers share: the problem, one evaluated point, and the answer."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import numpy as np

from .._contrasts import Contrast
from .._monitor import Monitor
from .._passes import Samples, Score
from .._types import Array


@dataclass(frozen=True)
class Problem:
    samples: Samples
    contrast: Contrast
    tol: float
    max_iter: int
    monitor: Monitor

    def at(self, w: Array) -> Point:
        """Make one pass."""
        sums = self.samples.reduce(Score(w, self.contrast))
        share = 1 / sums.n
        gz, dg, value = sums.gz * share, sums.dg * share, sums.value * share
        return Point(self, w, gz, dg, value, dg - np.vecdot(gz, w))

    def significance(self, bend: Array) -> Array:
        return self.contrast.significance(bend, self.samples.n)

    def is_moving(self, turn: Array) -> Array:
        """NaN does not pass for convergence."""
        return ~(turn <= self.tol)

    def may_go_on(self, n_iter: int) -> bool:
        return n_iter < self.max_iter and not self.monitor.stopped


@dataclass(frozen=True)
class Point:
    """Means over the samples, for y = w z."""

    problem: Problem
    w: Array
    gz: Array
    dg: Array
    value: Array
    bend: Array
    """E[g'(y) - y g(y)]: the contrast's curvature at a source. It is 0 for a Gaussian (Stein's lemma)."""

    @functools.cached_property
    def gy(self) -> Array:
        """E[g(y_i) y_j]."""
        return self.gz @ self.w.conj().T

    @property
    def newton(self) -> Array:
        """The FastICA update, E[g(y) z'] - E[g'(y)] w."""
        return self.gz - self.dg[:, None] * self.w

    @functools.cached_property
    def significance(self) -> Array:
        return self.problem.significance(self.bend)

    @functools.cached_property
    def gaussian(self) -> Array:
        return look_gaussian(self.significance)


def found_by_chance(dimensions: Array) -> Array:
    """The best of all directions in d Gaussian dimensions scores about 1.8 sqrt(d) standard errors."""
    return 2.5 + 1.8 * np.sqrt(dimensions)


def look_gaussian(significance: Array) -> Array:
    """The largest set of components none of which stands out more than a search in pure noise would."""
    ordered = np.sort(significance)
    within = np.flatnonzero(ordered < found_by_chance(np.arange(1, len(ordered) + 1)))
    return significance <= (ordered[within[-1]] if len(within) else -1.0)


@dataclass(frozen=True)
class Solution:
    w: Array
    unsettled: Array
    """Which components had not met the tolerance."""
    significance: Array
    """How far each is from Gaussian by the method's statistic, in standard errors for independent rows."""
    n_iter: int
    bend: Array = field(default_factory=lambda: np.empty(0))
    dg: Array = field(default_factory=lambda: np.empty(0))
    variant: str = ""
    """Names what took over from the contrast that was asked for, if anything did."""
    white_mixing: Array | None = None
    """The mixing in whitened space, where that is not the inverse of w."""

    @property
    def gaussian(self) -> Array:
        return look_gaussian(self.significance)

    @classmethod
    def near(cls, point: Point, w: Array, unsettled: Array, n_iter: int) -> Solution:
        return cls(w, unsettled, point.significance, n_iter, point.bend, point.dg)
