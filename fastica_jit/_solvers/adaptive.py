"""fun="adaptive": maximum likelihood, with each component's score function fitted to the data."""

from dataclasses import replace

import numpy as np

from .._linalg import unit_rows
from . import likelihood, pair_search
from .densities import REFIT_ROWS, SEARCH_ROWS, shape_significance
from .scores import fit_scores
from .state import Problem, Solution
from .subsamples import about

REFITS = 3


def refine(problem: Problem, start: Solution) -> Solution:
    """From the logcosh solution."""
    everything = np.ones(len(start.w), bool)
    if not problem.may_go_on(start.n_iter):
        return replace(start, unsettled=everything)
    w, n_iter = pair_search.search(about(problem.samples, SEARCH_ROWS), start.w, everything), start.n_iter
    some = about(problem.samples, REFIT_ROWS)
    for samples in [some] * (REFITS - 1) + [problem.samples]:
        scores = fit_scores(samples, w)
        tol = problem.tol if samples is problem.samples else max(problem.tol, 1e-6)
        fitted = Problem(samples, scores.table, tol, problem.max_iter - n_iter, problem.monitor)
        solution = likelihood.maximize(fitted, w)
        w, n_iter = unit_rows(solution.w), n_iter + solution.n_iter
        if not problem.may_go_on(n_iter):
            break
    unsettled = solution.unsettled | (samples is not problem.samples)
    return Solution(w, unsettled, shape_significance(problem.samples, w), n_iter, variant="adaptive")
