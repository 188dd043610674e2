"""FastICA run roughly, and without reporting its steps: a start for other methods, or a trial."""

import numpy as np

from .._contrasts import LogCosh
from .._monitor import Monitor
from .._passes import Samples
from .._types import Array
from . import blind_spots, complex_valued, rotation
from .state import Problem, Solution

START = 1e-4, 60
TRIAL = 1e-5, 100
"""The tolerance and the most steps. A trial's directions are compared to within a few degrees."""


def rough_fastica(samples: Samples, start: Array) -> Solution:
    """By logcosh, for real data."""
    return rotation.solve(Problem(samples, LogCosh(), *START, Monitor()), start, "symmetric", cold=True)


def rough_default(samples: Samples, start: Array) -> Solution:
    """As `fastica` would by default, for real or complex data."""
    problem = Problem(samples, LogCosh(), *TRIAL, Monitor())
    if np.iscomplexobj(start):
        return complex_valued.solve(complex_valued.ComplexProblem.like(problem), start, "symmetric")
    return blind_spots.rescue(problem, rotation.solve(problem, start, "symmetric", cold=True))
