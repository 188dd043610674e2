"""FastICA run roughly, and without reporting its steps: a start for other methods, or a trial."""

from collections.abc import Iterator

import numpy as np

from .._contrasts import LogCosh
from .._core.linalg import polar, turns
from .._core.samples import Samples
from .._core.types import Array
from . import blind_spots
from .complex_objective import ComplexObjective
from .driver import Driver, Step
from .objective import Objective
from .solution import Solution
from .stages import FROM_AFAR, Solver

START_TOL, START_STEPS = 1e-4, 60
TRIAL_TOL, TRIAL_STEPS = 1e-5, 100
"""A trial's directions are compared to within a few degrees."""
FEW_STEPS = 20
"""By then most of them have found a source, and real ones would crawl on for hundreds."""


def rough_fastica(samples: Samples, start: Array) -> Solution:
    """From an orthogonal start."""
    return Solver(LogCosh(), FROM_AFAR["symmetric"]).solve(samples, start, Driver(START_TOL, START_STEPS))


def rough_default(samples: Samples, start: Array) -> Solution:
    """The same, with the second look that `fastica` gives real data by default."""
    second_look = () if np.iscomplexobj(start) else (blind_spots.rescue,)
    solver = Solver(LogCosh(), FROM_AFAR["symmetric"] + second_look)
    return solver.solve(samples, start, Driver(TRIAL_TOL, TRIAL_STEPS))


def rough_few(samples: Samples, start: Array) -> Solution:
    """Fewer sources than there are axes, at that share of the cost."""
    objective = (ComplexObjective if np.iscomplexobj(start) else Objective)(samples, LogCosh())

    def steps(w: Array) -> Iterator[Step]:
        while True:
            point = objective.at(w)
            w = polar(point.newton)
            yield Step(w, turns(w, point.w), point)

    return Driver(START_TOL, FEW_STEPS).run(steps(start))
