"""The solving phase. A fit is a list of stages, each of which improves the solution of the one before."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from .._core.contrast import Contrast
from .._core.linalg import polar, unit_rows
from .._core.samples import Samples
from .._core.types import Array
from . import deflation, saddles, symmetric, textbook, warm_up
from .complex_objective import ComplexObjective
from .driver import Driver
from .objective import Objective
from .solution import Solution

Stage = Callable[[Objective, Solution, Driver], Solution]


@dataclass(frozen=True)
class Solver:
    contrast: Contrast
    stages: tuple[Stage, ...]

    def solve(self, samples: Samples, start: Array, driver: Driver) -> Solution:
        """Separate white samples, which are complex if the `start` is."""
        return self.improve(samples, Solution.starting_at(start), driver)

    def improve(self, samples: Samples, solution: Solution, driver: Driver) -> Solution:
        kind = ComplexObjective if np.iscomplexobj(solution.w) else Objective
        return run_stages(self.stages, kind(samples, self.contrast), solution, driver)


def run_stages(stages: Iterable[Stage], objective: Objective, solution: Solution, driver: Driver) -> Solution:
    for stage in stages:
        solution = stage(objective, solution, driver)
    return solution


def make_orthogonal(objective: Objective, start: Solution, driver: Driver) -> Solution:
    """The other stages need that of their start. A random one has it already."""
    return replace(start, w=polar(unit_rows(start.w)))


_SYMMETRIC = symmetric.converge, functools.partial(saddles.escape, symmetric.converge)
_DEFLATION = deflation.converge, functools.partial(saddles.escape, deflation.converge)

FROM_AFAR: dict[str, tuple[Stage, ...]] = {
    "symmetric": (warm_up.before_symmetric, *_SYMMETRIC),
    "deflation": (warm_up.before_deflation, *_DEFLATION),
}
FROM_NEARBY: dict[str, tuple[Stage, ...]] = {
    "symmetric": (make_orthogonal, *_SYMMETRIC),
    "deflation": (make_orthogonal, *_DEFLATION),
}
AS_PUBLISHED: dict[str, tuple[Stage, ...]] = {
    "symmetric": (textbook.all_at_once,),
    "deflation": (textbook.one_by_one,),
}
