"""Maximum likelihood over the components and their densities, by turns."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._core.contrast import Contrast
from ..._core.samples import Samples
from ..._core.types import Array
from ..._result.archive import storable
from ..._solvers.descent import Slope, descent
from ..._solvers.driver import Driver, Run, Step
from ..._solvers.likelihood import Likelihood
from ..._solvers.objective import Objective, Point
from ..._solvers.partitioned import partitioned
from ..._solvers.solution import Solution, starting_at
from .mixtures import Mixtures, histograms, scaled_to_grid

STEPS_PER_REFIT = 5
NEGLIGIBLE_NATS, NEGLIGIBLE_PER_SAMPLE = 0.1, 1e-6
"""For each source. Fitting one parameter to noise gains 0.5 nats; and histograms resolve no less per row."""
ROUGH_TOL, ROUGH_NATS = 1e-5, 0.5
"""Enough to rank two fits, and far below a subsample's own error."""
LOG_DENSITY_SPREAD = 1.0
"""The standard deviation of a Laplace source's log density. A Gaussian's is 0.7."""
CURVATURE_DOUBT = 0.1
"""As a share of the sources' Fisher information beyond a Gaussian's."""


def negligible_gain(n_sources: int, n: int, nats: float = NEGLIGIBLE_NATS) -> float:
    """Of the log likelihood per sample, for n samples."""
    return n_sources * max(nats / n, NEGLIGIBLE_PER_SAMPLE)


def sampling_error_of(samples: Samples) -> float:
    """That of their log likelihood per sample."""
    return LOG_DENSITY_SPREAD * (samples.width / samples.n) ** 0.5


@storable
@dataclass(eq=False)
class Alternation:
    """Components w, which are not of unit length, and the mixtures that go with them."""

    w: Array
    mixtures: Mixtures
    n_steps: int = 0

    @classmethod
    def starting_at(cls, w: Array, samples: Samples, n_parts: int) -> Self:
        w = scaled_to_grid(samples, w)
        return cls(w, Mixtures.first(histograms(samples, w), n_parts, samples.runtime))

    def approach(self, samples: Samples, driver: Driver, most_steps: int) -> None:
        """Improve both roughly."""
        if driver.may_go_on and most_steps > 0:
            tol = max(driver.tol, ROUGH_TOL)
            steps = self._steps(samples, driver.begin(tol, on_subsample=True), ROUGH_NATS)
            driver.run(steps, tol=tol, most_steps=most_steps, on_subsample=True)

    def converge(self, samples: Samples, driver: Driver) -> Solution:
        if not driver.may_go_on:
            return starting_at(self.w)
        return driver.run(self._steps(samples, driver.begin(driver.tol), NEGLIGIBLE_NATS))

    def likelihood(self, samples: Samples) -> float:
        """Per sample. One pass."""
        self.mixtures = self.mixtures.refitted(histograms(samples, self.w), samples.runtime)
        return self.mixtures.likelihood.sum() + np.linalg.slogdet(self.w)[1]

    def _steps(self, samples: Samples, run: Run, negligible_nats: float) -> Iterator[Step]:
        for step in self._by_turns(samples, run, negligible_nats):
            self.w, self.n_steps = step.w, self.n_steps + 1
            yield step

    def _by_turns(self, samples: Samples, run: Run, negligible_nats: float) -> Iterator[Step]:
        """A step meets the tolerance only just after a refit, or once a whole round has gained nothing."""
        negligible = negligible_gain(len(self.w), samples.n, negligible_nats)
        loss = _UnderMixtures(self._refit(samples, self.w), run)
        point = loss.objective.at(self.w)
        minimizer = partitioned(loss, point)
        while True:
            steps = iter(descent(minimizer, point))
            gain = self.mixtures.gain.sum()
            yield replace(next(steps), gain=gain / loss.sampling_error)
            for step in itertools.islice(steps, STEPS_PER_REFIT):
                gain += step.gain * loss.sampling_error
                if step.turns.max() <= run.tol:
                    break
                yield step
            if gain < negligible:
                yield from steps
            loss.objective = self._refit(samples, step.w)
            point = loss.objective.at(step.w, loss.may_be_coarse)

    def _refit(self, samples: Samples, w: Array) -> Objective:
        self.mixtures = self.mixtures.refitted(histograms(samples, w), samples.runtime)
        return Objective(samples, self.mixtures.table(samples.runtime))


class _UnderMixtures(Likelihood):
    """The densities set the sources' scales, so the gradient leaves those alone."""

    def __init__(self, objective: Objective, run: Run) -> None:
        super().__init__(objective, run)
        self.longest_step = Contrast.longest_step  # a few parts are smoother than other tables
        self.sampling_error = sampling_error_of(objective.samples)

    def slope(self, point: Point) -> Slope:
        slope = super().slope(point)
        np.fill_diagonal(slope.gradient, 0)
        return slope

    def least_curvature(self, point: Point) -> Array | float:
        """Under a sharp peak, a measured curvature is the small difference of large terms."""
        sharpness = np.maximum(point.dg * np.vecdot(point.w, point.w), 1)
        doubt = CURVATURE_DOUBT * (np.sqrt(np.outer(sharpness, sharpness)) - 1)
        return np.minimum(super().least_curvature(point) + doubt, 1)
