"""The solving phase: from a start to the sources, past false solutions, and then a second look."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._compiler.jit import control
from .._contrasts import LogCosh
from .._core.contrast import Contrast
from .._core.linalg import polar, unit_rows
from .._core.samples import Samples
from .._core.types import Algorithm, Array
from . import adaptive, blind_spots, few, saddles, shared_peaks, textbook
from .complex_objective import ComplexObjective
from .deflation import Deflation
from .driver import Driver, SilentDriver
from .objective import Objective
from .solution import Solution, count_unsought, starting_at
from .symmetric import Symmetric

ALGORITHMS = {"symmetric": Symmetric(), "deflation": Deflation()}
RANDOM, GIVEN, NEARBY = range(3)
"""A start is a random rotation, any matrix, or one near the answer."""
START_TOL, START_STEPS = 1e-4, 60
TRIAL_TOL, TRIAL_STEPS = 1e-5, 100
"""A trial's directions are compared to within a few degrees."""
FEW_STEPS = 20
"""By then most of them have found a source, and real ones would crawl on for hundreds."""


@control
def separate(
    algorithm: Any, objective: Objective, w: Array, start: int, rescues: bool, driver: SilentDriver
) -> Solution:
    """FastICA, by a `Symmetric` or `Deflation` algorithm, from a w of the kind `start`."""
    return _rescued(objective, _converged(algorithm, objective, w, start, driver), rescues, driver)


@control
def _converged(algorithm: Any, objective: Objective, w: Array, start: int, driver: SilentDriver) -> Solution:
    if start != RANDOM:
        w = polar(unit_rows(w))
    found = starting_at(w) if start == NEARBY else algorithm.approach(objective, w, driver)
    return saddles.escape(algorithm, objective, algorithm.converge(objective, found, driver), driver)


@control
def _rescued(objective: Objective, found: Solution, rescues: bool, driver: SilentDriver) -> Solution:
    if rescues:
        found = blind_spots.rescue(objective, found, driver)
    found.w = polar(found.w)  # a fit that is cut short may end on a rough step
    return found


@dataclass(frozen=True)
class Solver:
    """FastICA with a user's options."""

    contrast: Contrast
    algorithm: Algorithm = "symmetric"
    second_look: str = ""
    """For real data: "auto" or "adaptive"."""
    unmixes_peaks: bool = False
    is_textbook: bool = False

    def solve(self, samples: Samples, w: Array, driver: Driver, start: int = RANDOM) -> Solution:
        """Separate white samples, which are complex if w is."""
        objective = objective_for(samples, self.contrast, w)
        if self.is_textbook:
            return textbook.ALGORITHMS[self.algorithm](objective, w, driver)
        if count_unsought(w) and start == RANDOM:
            w, start = few.candidates(objective, w, driver)[: len(w)], NEARBY
        found = _converged(ALGORITHMS[self.algorithm], objective, w, start, driver)
        return self.finish(objective, found, driver)

    def finish(self, objective: Objective, found: Solution, driver: Driver) -> Solution:
        """The second look, and what follows it."""
        found = _rescued(objective, found, self.second_look == "auto", driver)
        if self.second_look == "adaptive":
            found = adaptive.refine(objective, found, driver)
        return self.unmixed(objective.samples, found)

    def unmixed(self, samples: Samples, found: Solution) -> Solution:
        return shared_peaks.unmix(samples, found) if self.unmixes_peaks else found


def objective_for(samples: Samples, contrast: Contrast, w: Array) -> Objective:
    return (ComplexObjective if np.iscomplexobj(w) else Objective)(samples, contrast)


def rough_fastica(samples: Samples, w: Array) -> Solution:
    """A start for other methods, from a random rotation."""
    return Solver(LogCosh()).solve(samples, w, Driver(START_TOL, START_STEPS))


def rough_default(samples: Samples, w: Array) -> Solution:
    """The same as a trial, with the second look that `fastica` gives real data by default."""
    solver = Solver(LogCosh(), second_look="" if np.iscomplexobj(w) else "auto")
    return solver.solve(samples, w, Driver(TRIAL_TOL, TRIAL_STEPS))


def rough_few(samples: Samples, w: Array) -> Solution:
    """Fewer sources than there are axes, at that share of the cost."""
    return Driver(START_TOL, FEW_STEPS).run(textbook.symmetric_steps(objective_for(samples, LogCosh(), w), w))
