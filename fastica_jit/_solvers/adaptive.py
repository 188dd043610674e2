"""fun="adaptive": maximum likelihood, with each component's score function fitted to the data."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._compiler.jit import control
from .._core.linalg import flags, polar, unit_rows
from .._core.samples import Samples
from .._core.types import Array
from . import pairs
from .densities import REFIT_ROWS, SEARCH_ROWS, shape_significance
from .driver import Run, SilentDriver
from .likelihood import Likelihood
from .objective import Objective
from .scores import fit_scores
from .solution import ADAPTIVE, Solution, count_unsought, starting_at
from .subsamples import about

SUBSAMPLE_REFITS = 2
SUBSAMPLE_TOL = 1e-6
"""Far below a subsample's own error."""


def refine(objective: Objective, start: Solution, driver: SilentDriver) -> Solution:
    """From the logcosh solution."""
    everything = flags(start.w, True)
    if not driver.may_go_on:
        return replace(start, unsettled=everything)
    driver.look_again_at(start)
    samples, basis = _within_span(objective.samples, start.w)
    few, n_pairs = about(samples, SEARCH_ROWS), math.comb(len(start.w), 2)
    by_chance = math.log(max(n_pairs, 1)) / few.n  # about what the best pair gains by fitting noise
    w = pairs.search(few, start.w @ basis.T, everything, by_chance) @ basis
    return maximize_likelihood(objective.samples, w, SUBSAMPLE_REFITS, driver)


def maximize_likelihood(samples: Samples, w: Array, n_refits: int, driver: SilentDriver) -> Solution:
    samples, basis = _within_span(samples, w)
    driver.confine(flags(w, True), basis)
    found = refit(_ByLikelihood(), about(samples, REFIT_ROWS), n_refits, samples, w @ basis.T, driver)
    significance = shape_significance(samples, found.w)
    return replace(found, w=found.w @ basis, significance=significance, refinements=ADAPTIVE)


def _within_span(samples: Samples, w: Array) -> tuple[Samples, Array]:
    """A likelihood needs a whole basis, so a few components among many keep their span."""
    if not count_unsought(w):
        return samples, np.eye(len(w))
    basis = polar(w)
    return samples.recombined(basis), basis


@control
def refit(
    method: Any, some: Samples, n_refits: int, samples: Samples, w: Array, driver: SilentDriver
) -> Solution:
    """Fit the scores and improve w under them: n_refits times on `some`, and then on all the `samples`."""
    found = starting_at(w)
    for number in range(n_refits + 1):
        rows = some if number < n_refits else samples
        is_subsample = rows is not samples
        run = driver.begin(max(driver.tol, SUBSAMPLE_TOL) if is_subsample else driver.tol, is_subsample)
        found = method.improve(Objective(rows, fit_scores(rows, found.w)), found.w, run)
        if is_subsample:
            found.unsettled = flags(w, True)
        if not driver.may_go_on:
            break
    return found


class _ByLikelihood:
    def improve(self, objective: Objective, w: Array, run: Run) -> Solution:
        found = Likelihood(objective, run).descent_from(w).until_end_of(run)
        return replace(found, w=unit_rows(found.w))
