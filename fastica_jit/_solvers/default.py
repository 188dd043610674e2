"""FastICA's default, run roughly and without reporting its steps: a start for others, or a trial."""

import numpy as np

from .._contrasts import LogCosh
from .._monitor import Monitor
from .._passes import Samples
from .._types import Array
from . import blind_spots, complex_valued, rotation
from .state import Problem, Solution

TOL = 1e-5
STEPS = 100


def rough_fit(samples: Samples, start: Array) -> Solution:
    problem = Problem(samples, LogCosh(), TOL, STEPS, Monitor())
    if np.iscomplexobj(start):
        return complex_valued.solve(complex_valued.ComplexProblem.like(problem), start, "symmetric")
    return blind_spots.rescue(problem, rotation.solve(problem, start, "symmetric", cold=True))
