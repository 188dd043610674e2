"""A quick fit without some doubtful rows, and what keeping them would do to its sources."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._linalg import autocorrelation, real_form, unit_rows
from .._passes import Extremes
from .._solvers.default import rough_fit
from .._solvers.densities import entropies
from .._solvers.state import Solution
from .._types import Array
from .prepared import Prepared
from .tails import ClearRows, ordinary_length
from .whitening import Axes

SURVIVES = 0.9
"""The share of a source's variance that must stay recoverable: a correlation of 0.95."""
SAME_SOURCE = 0.995
"""The correlation between two fits' components that have found the same thing."""
COLOURED = 0.3
"""The correlation between neighbouring rows from which a Gaussian component is a source, as for `sobi`."""
ON_SOURCE = 0.02
"""The share of a row's length that may lie off its source, beyond what the fit's own error explains."""
LUCK = 3.0
"""The significance that a fit gains by having searched for it."""
ANGLE_ERROR = 3.0
"""Over the sum of two components' significances, this is about twice the error of the angle between them."""
FEW = 5
"""Fewer rows than this may be freaks of a heavy tail."""
TAIL_ROWS = 16
MOSTLY = 0.75
DROWNING = 100.0
"""A row that outweighs all others so many times leaves too little of the source that it lies along."""


@dataclass(frozen=True)
class Trial:
    """The sources of the `rest`, which leaves out the rows in doubt."""

    rest: Prepared
    fit: Solution

    @classmethod
    def on(cls, rest: Prepared) -> Self:
        return cls(rest, rough_fit(rest.samples, rest.axes.random_start(np.random.default_rng(0))))

    def glitches_among(self, clear: ClearRows, whole: Axes) -> Array:
        """Those of the rows that must stay out. `whole` has the axes of the rest with all of them."""
        n, everything = self.rest.samples.n, self.rest.with_every_row()
        energy = np.abs(everything.white(clear.index) @ self.fit.w.T) ** 2
        length, owner = energy.sum(axis=1), energy.argmax(axis=1)
        is_signal = self._lie_along_sources(energy) & (everything.share_on_axes(clear.index) > SURVIVES)
        if len(clear.index) < FEW:
            if not self._tail_follows_sources():  # then a row's direction says nothing
                is_signal[:] = not clear.are_implausible
            elif clear.are_implausible:
                is_signal &= length < DROWNING * n

        is_source, fades = ~self._is_noise(), self._fades(whole)
        is_lost = fades & is_source
        is_lost[owner[is_signal]] = False
        # Rows too short to take a direction of the covariance can still take one of the fourth moments.
        has_room = fades.any() or len(whole.matrix) > len(fades)
        is_among_sources = ~is_signal & (energy @ is_source > (1 - SURVIVES) * length)
        bends_a_source = not has_room and np.sum(length[is_among_sources] ** 2) > n
        return clear.index[~is_signal & (is_lost.any() or bends_a_source)]

    def is_harmed_in(self, whole: Axes, w: Array) -> bool:
        """Whether the fit w on the `whole` data has missed a source, judged on the rest alone."""
        found = unit_rows(w @ whole.matrix @ self.rest.axes.inverse + 1e-300)
        overlap = self.fit.w @ found.conj().T
        nearest = np.abs(overlap).argmax(axis=1)
        agreement = overlap[np.arange(len(nearest)), nearest]
        rivals = found[nearest] * np.sign(agreement)[:, None]
        is_more_mixed = self._entropies(rivals) > self._entropies(self.fit.w)
        is_missed = is_more_mixed & (np.abs(agreement) < SAME_SOURCE)
        return bool(np.where(self.fit.gaussian, self._fades(whole) & ~self._is_noise(), is_missed).any())

    def _entropies(self, w: Array) -> Array:
        parts = real_form(w) * 2**0.5 if np.iscomplexobj(w) else w
        return entropies(self.rest.samples, parts).reshape(len(w), -1).sum(axis=1)

    def _fades(self, whole: Axes) -> Array:
        """Which components the `whole` data's whitening would squash, or its PCA cut away."""
        patterns = whole.matrix @ self.rest.axes.inverse @ self.fit.w.conj().T
        return np.linalg.norm(patterns, axis=0) ** 2 < SURVIVES

    def _is_noise(self) -> Array:
        y = self.rest.opening @ self.fit.w.T
        return self.fit.gaussian & (autocorrelation(y) < COLOURED)

    def _lie_along_sources(self, energy: Array) -> Array:
        """For rows with this energy in each component, as far as the fit is precise enough to tell."""
        samples, k = self.rest.samples, len(self.fit.w)
        firmness = np.maximum(self.fit.significance - LUCK, 1e-6)
        tolerance = ON_SOURCE + k * (ANGLE_ERROR / (firmness + firmness[:, None])) ** 2
        np.fill_diagonal(tolerance, np.inf)
        owner = energy.argmax(axis=1)
        allowed = tolerance[owner] * energy.sum(axis=1, keepdims=True) + ordinary_length(samples.n, k)
        return ((energy / allowed).sum(axis=1) <= 1) & ~self.fit.gaussian[owner]

    def _tail_follows_sources(self) -> bool:
        """It does if the sources are independent: they then seldom peak together."""
        rows = self.rest.samples.reduce(Extremes(TAIL_ROWS)).rows
        tail = np.ascontiguousarray(rows, np.float64).view(self.fit.w.dtype)
        return bool(self._lie_along_sources(np.abs(tail @ self.fit.w.T) ** 2).mean() >= MOSTLY)
