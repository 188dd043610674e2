"""Directions that stand out by their skewness, which no even contrast can see."""

from .._contrasts import Skew
from .._linalg import polar, turns
from .._monitor import Monitor
from .._passes import Samples
from .._types import Array
from .state import Problem

STEPS = 20
"""Skewed sources take about ten, from any start."""
SETTLED = 1e-4


def directions(samples: Samples, w: Array) -> Array:
    """Those in the span of the orthonormal rows w whose skewness is beyond chance."""
    problem, span = Problem(samples, Skew(), SETTLED, STEPS, Monitor()), w
    for _ in range(STEPS):
        point = problem.at(w)
        w = polar(point.newton @ span.T) @ span
        is_skewed = ~point.gaussian
        if is_skewed.any() and turns(w, point.w)[is_skewed].max() < SETTLED:
            break
    return w[is_skewed]
