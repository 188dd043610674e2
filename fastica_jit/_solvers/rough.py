"""FastICA run roughly, and without reporting its steps: a start for other methods, or a trial."""

import numpy as np

from .._contrasts import LogCosh
from .._core.samples import Samples
from .._core.types import Array
from . import blind_spots
from .driver import Driver
from .solution import Solution
from .stages import FROM_AFAR, Solver

START_TOL, START_STEPS = 1e-4, 60
TRIAL_TOL, TRIAL_STEPS = 1e-5, 100
"""A trial's directions are compared to within a few degrees."""


def rough_fastica(samples: Samples, start: Array) -> Solution:
    """From an orthogonal start."""
    return Solver(LogCosh(), FROM_AFAR["symmetric"]).solve(samples, start, Driver(START_TOL, START_STEPS))


def rough_default(samples: Samples, start: Array) -> Solution:
    """The same, with the second look that `fastica` gives real data by default."""
    second_look = () if np.iscomplexobj(start) else (blind_spots.rescue,)
    solver = Solver(LogCosh(), FROM_AFAR["symmetric"] + second_look)
    return solver.solve(samples, start, Driver(TRIAL_TOL, TRIAL_STEPS))
