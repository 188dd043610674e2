"""A quick fit without some doubtful rows, and whether a fit with them loses any of its sources."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.linalg import autocorrelation, real_parts, unit_rows
from .._core.row_requests import Extremes
from .._core.samples import Samples
from .._core.types import Array
from .._solvers.densities import entropies
from .._solvers.rough import rough_default
from .._solvers.solution import Solution
from .prepared import Prepared
from .tails import among_the_others, ordinary_length

SAME_SOURCE = 0.995
"""The correlation between two fits' components that have found the same thing."""
INTACT = 0.9
"""Nearly all of a variance or of a length: a correlation of 0.95."""
COLOURED = 0.3
"""The correlation between neighbouring rows from which a component is a source to `sobi`, Gaussian or not."""
FEATURELESS = 0.1
"""Significance over the root of the row count. Laplace has 0.6, yet a few hundred rows cannot prove that."""
TAIL_ROWS = 32
"""Enough to tell the weight of a tail to within a fifth."""


@dataclass(frozen=True)
class Trial:
    """The sources of the `rest`. It keeps no samples, to leave room for those of others."""

    rest: Prepared
    n: int
    fit: Solution
    tail: Array
    """The energy in each component of the longest rows."""

    @classmethod
    def on(cls, rest: Prepared) -> Self:
        samples = rest.pack()
        fit = rough_default(samples, rest.axes.random_start(np.random.default_rng(0)))
        rows = np.ascontiguousarray(samples.reduce(Extremes(TAIL_ROWS)).rows, np.float64)
        return cls(rest, samples.n, fit, np.abs(rows.view(fit.w.dtype) @ fit.w.T) ** 2)

    @property
    def patterns(self) -> Array:
        """(k, p): each component over the channels, with each unit counting alike."""
        return self.fit.w.conj() @ self.rest.axes.inverse.T / self.rest.axes.scale

    @property
    def tail_lengths(self) -> Array:
        return among_the_others(self.tail.sum(axis=1), self.n)

    @property
    def has_light_tail(self) -> bool:
        return self.tail_lengths.max() < ordinary_length(self.n, len(self.fit.w))

    @property
    def is_coloured(self) -> Array:
        """Gaussian components are an arbitrary basis, so one speaks for them all."""
        own = autocorrelation(self.fit.w @ self.rest.opening.T) > COLOURED
        gaussian = self.fit.gaussian
        return own | (gaussian & own[gaussian].any())

    @property
    def is_noise(self) -> Array:
        return self.fit.gaussian & ~self.is_coloured

    def fade_in(self, whole: Prepared) -> Array:
        """Which components the whitening of the `whole` squashes, or its PCA cuts away."""
        patterns = whole.axes.matrix @ self.rest.axes.inverse @ self.fit.w.conj().T
        return np.linalg.norm(patterns, axis=0) ** 2 < INTACT

    def loses_to(self, rival: Self, at_risk: Array) -> bool:
        """Whether a `rival` on more rows misses any of the sources `at_risk`, judged on the rest alone."""
        if (at_risk & self.is_coloured & self.fade_in(rival.rest)).any():
            return True
        own = self.fit.w
        found = rival.fit.w @ rival.rest.axes.matrix @ self.rest.axes.inverse
        found = unit_rows(found[found.any(axis=1)])
        overlap = own @ found.conj().T
        nearest = np.abs(overlap).argmax(axis=1)
        agreement = overlap[np.arange(len(own)), nearest]
        is_featureless = self.fit.gaussian & (self.fit.significance < FEATURELESS * self.n**0.5)
        differs = at_risk & ~is_featureless & (np.abs(agreement) < SAME_SOURCE)
        if not differs.any():
            return False
        # Without its spikes, sparse data may give the worse fit. Each angle gains about a nat by overfitting.
        theirs = np.where(differs[:, None], found[nearest] * np.sign(agreement)[:, None], own)
        samples = self.rest.pack()
        n_angles = len(own) * int(differs.sum())
        return _dependence(samples, theirs) > _dependence(samples, own) + n_angles / self.n


def _dependence(samples: Samples, w: Array) -> float:
    """The mutual information between the components, up to a constant."""
    parts = real_parts(w)
    return float(entropies(samples, parts).sum() - np.linalg.slogdet(parts)[1])
