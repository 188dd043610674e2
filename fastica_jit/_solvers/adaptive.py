"""fun="adaptive": maximum likelihood, with each component's score function fitted to the data."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .._core.linalg import unit_rows
from .._core.samples import Samples
from .._core.types import Array
from . import pair_search
from .densities import REFIT_ROWS, SEARCH_ROWS, shape_significance
from .descent import descent
from .driver import Driver, Step
from .likelihood import Likelihood
from .objective import Objective
from .scores import fit_scores
from .solution import Solution
from .subsamples import about

ADAPTIVE = "adaptive"
SUBSAMPLE_REFITS = 2
SUBSAMPLE_TOL = 1e-6
"""Far below a subsample's own error."""

Run = Callable[[Iterator[Step]], Solution]
Improve = Callable[[Objective, Array, Run, float], Solution]
"""From some components, under their fitted scores, to a tolerance."""


def refine(objective: Objective, start: Solution, driver: Driver) -> Solution:
    """From the logcosh solution."""
    samples = objective.samples
    everything = np.ones(len(start.w), bool)
    if not driver.may_go_on:
        return replace(start, unsettled=everything)
    w = pair_search.search(about(samples, SEARCH_ROWS), start.w, everything)
    subsamples = [about(samples, REFIT_ROWS)] * SUBSAMPLE_REFITS
    found = refit(subsamples, samples, w, _maximize_likelihood, driver)
    return replace(found, significance=shape_significance(samples, found.w), refinements=(ADAPTIVE,))


def refit(
    subsamples: list[Samples], samples: Samples, w: Array, improve: Improve, driver: Driver
) -> Solution:
    """Fit the scores and `improve` w under them, on each subsample and then on all the `samples`."""
    for rows in *subsamples, samples:
        tol = driver.tol if rows is samples else max(driver.tol, SUBSAMPLE_TOL)
        run = functools.partial(driver.run, tol=tol, on_subsample=rows is not samples)
        solution = improve(Objective(rows, fit_scores(rows, w).table), w, run, tol)
        w = solution.w
        if not driver.may_go_on:
            break
    return replace(solution, unsettled=solution.unsettled | (rows is not samples))


def _maximize_likelihood(objective: Objective, w: Array, run: Run, tol: float) -> Solution:
    solution = run(descent(Likelihood(objective, tol).search(), objective.at(w)))
    return replace(solution, w=unit_rows(solution.w))
