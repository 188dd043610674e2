"""Whether doubtful rows would cost a source, judged by quick fits with and without them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._linalg import autocorrelation, real_parts, unit_rows
from .._passes import Extremes, Samples
from .._solvers.default import rough_fit
from .._solvers.densities import entropies
from .._solvers.state import Solution
from .._types import Array
from .prepared import Prepared
from .tails import among_the_others, ordinary_length

SAME_SOURCE = 0.995
"""The correlation between two fits' components that have found the same thing."""
INTACT = 0.9
"""The share of a component's variance that must survive: a correlation of 0.95."""
COLOURED = 0.3
"""The correlation between neighbouring rows from which a Gaussian component is a source, as for `sobi`."""
FEATURELESS = 0.1
"""Significance over the root of the row count. Laplace has 0.6, yet a few hundred rows cannot prove that."""
OVERFIT = 1.0
"""In nats over all rows: by how much each angle of the trial fits their noise."""
TAIL_ROWS = 32


@dataclass(frozen=True)
class Trial:
    """The sources of the `rest`, which leaves out the rows in doubt. It keeps no samples."""

    rest: Prepared
    n: int
    fit: Solution
    tail: Array
    """The energy in each component of the longest rows."""

    @classmethod
    def on(cls, rest: Prepared) -> Self:
        samples = rest.pack()
        fit = rough_fit(samples, rest.axes.random_start(np.random.default_rng(0)))
        rows = np.ascontiguousarray(samples.reduce(Extremes(TAIL_ROWS)).rows, np.float64)
        return cls(rest, samples.n, fit, np.abs(rows.view(fit.w.dtype) @ fit.w.T) ** 2)

    @property
    def tail_lengths(self) -> Array:
        return among_the_others(self.tail.sum(axis=1), self.n)

    @property
    def has_light_tail(self) -> bool:
        return self.tail_lengths.max() < ordinary_length(self.n, len(self.fit.w))

    @property
    def is_noise(self) -> Array:
        return self.fit.gaussian & (autocorrelation(self.rest.opening @ self.fit.w.T) < COLOURED)

    @property
    def is_featureless(self) -> Array:
        """Gaussian beyond doubt."""
        return self.fit.gaussian & (self.fit.significance < FEATURELESS * self.n**0.5)

    def loses_a_source(self, rival: Self, is_gaussian: Array, is_spared: Array | np.bool_) -> bool:
        """Whether the `rival`, which has the rows, does. Those that `is_spared` marks do not count."""
        whole = rival.rest
        # A Gaussian source has no direction to miss, so only whitening or PCA can take it.
        if (self.fade_in(whole) & is_gaussian & ~self.is_noise).any():
            return True
        own = self.fit.w
        found = rival.fit.w @ whole.axes.matrix @ self.rest.axes.inverse
        found = unit_rows(found[found.any(axis=1)])
        overlap = own @ found.conj().T
        nearest = np.abs(overlap).argmax(axis=1)
        agreement = overlap[np.arange(len(own)), nearest]
        differs = (np.abs(agreement) < SAME_SOURCE) & ~is_gaussian & ~is_spared
        if not differs.any():
            return False
        # Without its spikes or pauses, sparse data may give the worse fit of the two.
        rivals = np.where(differs[:, None], found[nearest] * np.sign(agreement)[:, None], own)
        samples = self.rest.pack()
        by_chance = OVERFIT * len(own) * np.count_nonzero(differs) / self.n
        return bool(_dependence(samples, rivals) > _dependence(samples, own) + by_chance)

    def fade_in(self, whole: Prepared) -> Array:
        """Which components the whitening of the `whole` squashes, or its PCA cuts away."""
        patterns = whole.axes.matrix @ self.rest.axes.inverse @ self.fit.w.conj().T
        return np.linalg.norm(patterns, axis=0) ** 2 < INTACT


def _dependence(samples: Samples, w: Array) -> float:
    """The mutual information between the components, up to a constant."""
    parts = real_parts(w)
    return float(entropies(samples, parts).sum() - np.linalg.slogdet(parts)[1])
