"""A stack of problems after the quick way, and how the general solver goes on from there."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.fits import Fits
from .._core.types import Array
from .._kernels.small.fit import SETTLED
from .._kernels.small.room import BEND, DG, VALUE
from .._prepare.prepared import Prepared
from .._solvers.driver import Driver
from .._solvers.solution import Solution
from .._solvers.stages import FROM_NEARBY, Solver
from .attempt import Recipe, Stack, attempt
from .doubts import DONE, judge


@dataclass(frozen=True)
class Tried:
    recipe: Recipe
    fits: Fits
    verdicts: Array
    outcomes: Array
    points: Array

    @classmethod
    def on(cls, stack: Stack, starts: Array, start_kind: int, recipe: Recipe, driver: Driver) -> Self:
        """The driver gives only its tolerance and its budget."""
        fits, evidence = attempt(stack, starts, start_kind, recipe, driver)
        verdicts = judge(stack, fits, evidence, recipe)
        if len(verdicts) > 1:  # most of the room for the steps is unused
            fits = fits._replace(history=fits.history[:, : fits.n_iter.max()].copy())
        return cls(recipe, fits, verdicts, evidence.outcome, evidence.point)

    def finish(self, index: int, prepared: Prepared, driver: Driver) -> Solution:
        """Go on from a fit, if there is anything left to do. Its rows are `prepared` on its own axes."""
        fits, recipe = self.fits, self.recipe
        order = fits.extraction_order[index]
        w, point = fits.w[index, order], self.points[index][:, order]
        driver.count(fits.history[index, : fits.n_iter[index]])
        if self.outcomes[index] != SETTLED:
            solver = Solver(recipe.contrast, FROM_NEARBY[recipe.algorithm] + recipe.second_looks)
            return solver.solve(prepared.samples, w, driver)
        unsettled = np.zeros(len(w), bool)
        if self.verdicts[index] == DONE:
            return Solution.of(w, unsettled, None)
        significance = recipe.contrast.significance(point[BEND], prepared.samples.n)
        settled = Solution(w, unsettled, significance, point[BEND], point[DG], point[VALUE])
        return Solver(recipe.contrast, recipe.second_looks).improve(prepared.samples, settled, driver)
