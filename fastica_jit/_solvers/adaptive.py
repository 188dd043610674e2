"""ICA with score functions fitted to the data: for every component, or only where logcosh is blind."""

from dataclasses import replace

import numpy as np

from .._contrasts import LogCosh
from .._linalg import unit_rows
from .._monitor import Monitor
from .._passes import Samples
from .._types import Array
from . import likelihood, pair_search, symmetric
from .densities import rough_information
from .scores import fit_scores
from .state import Problem, Solution
from .subsamples import Recombined, about

REFITS = 3
SEARCH_ROWS = 4096
REFIT_ROWS = 32_768

STRONG = 1.0
"""Information above which logcosh needs no second look. It has 0.5 on a Laplace source, 1.4 on a uniform."""
CLEARLY = 8.0
SUBSTANTIAL = 0.25
"""A fitted score takes over if it has CLEARLY times the information of logcosh, and at least this much."""


def refine(problem: Problem, start: Solution) -> Solution:
    """fun="adaptive", from the logcosh solution."""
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
    return Solution(w, unsettled, looks_gaussian(problem.samples, w), n_iter, variant="adaptive")


def information(bend: Array, dg: Array) -> Array:
    """The inverse of logcosh's asymptotic variance, bend^2 / (E[g^2] - E[y g]^2), using g^2 = 1 - g'."""
    return bend**2 / np.maximum(1 - dg - (dg - bend) ** 2, 1e-12)


def rescue(problem: Problem, solution: Solution) -> Solution:
    """fun="auto": turn the components that logcosh is blind to among themselves, by their fitted scores."""
    known = information(solution.bend, solution.dg)
    if not problem.may_go_on(solution.n_iter) or known.min() > STRONG:
        return solution
    rough = rough_information(
        about(problem.samples, REFIT_ROWS if solution.gaussian.any() else SEARCH_ROWS), solution.w
    )
    missed = (rough > CLEARLY / 2 * known) & (known <= STRONG)
    if not missed.any():
        return solution
    solution, some = (
        replace(solution, gaussian=solution.gaussian & ~missed),
        about(problem.samples, SEARCH_ROWS),
    )
    searched = pair_search.search(some, solution.w, missed)
    block = np.flatnonzero(missed | solution.gaussian | (searched != solution.w).any(axis=1))
    if len(block) < 2:
        return solution

    rows = searched[block]
    point, fitted = replace(problem, samples=some).at(rows), fit_scores(some, rows).information
    if not (fitted > np.maximum(CLEARLY * information(point.bend, point.dg), SUBSTANTIAL)).any():
        return solution

    n_iter = solution.n_iter
    for samples in some, problem.samples:
        table, within = fit_scores(samples, rows).table, Recombined(samples, rows)
        fitting = Problem(within, table, problem.tol, problem.max_iter - n_iter, problem.monitor)
        found = symmetric.converge(fitting, np.eye(len(rows)))
        rows, n_iter = found.w @ rows, n_iter + found.n_iter
        if not problem.may_go_on(n_iter):
            break
    w, unsettled = solution.w.copy(), solution.unsettled.copy()
    w[block], unsettled[block] = rows, found.unsettled | (samples is not problem.samples)
    return Solution(w, unsettled, looks_gaussian(problem.samples, w), n_iter, variant="rescued")


def looks_gaussian(samples: Samples, w: Array) -> Array:
    """Neither logcosh nor the shape of the density can tell these from Gaussian."""
    by_logcosh = Problem(samples, LogCosh(), 0, 0, Monitor()).at(w).gaussian
    return by_logcosh & (rough_information(about(samples, REFIT_ROWS), w) <= 0)
