"""Directions that stand out by their skewness, which no even contrast can see."""

from collections.abc import Iterator

import numpy as np

from .._contrasts import Skew
from .._core.linalg import polar, turns
from .._core.samples import Samples
from .._core.types import Array
from .driver import Driver, Step
from .objective import Objective

MOST_STEPS = 20
"""Skewed sources take about ten, from any start."""
SETTLED = 1e-4


def directions(samples: Samples, w: Array) -> Array:
    """Those in the span of the orthonormal components w whose skewness is beyond chance."""
    found = Driver(SETTLED, MOST_STEPS).run(_steps(Objective(samples, Skew()), w))
    return found.w[~found.gaussian]


def _steps(objective: Objective, span: Array) -> Iterator[Step]:
    """Only the skewed components can settle, and until there is one, none has."""
    w = span
    while True:
        point = objective.at(w)
        w = polar(point.newton @ span.T) @ span
        if point.gaussian.all():
            yield Step(w, np.ones(len(w)), point)
        else:
            yield Step(w, np.where(point.gaussian, 0, turns(w, point.w)), point)
