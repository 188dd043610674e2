"""ICA with score functions fitted to the data: for every component, or only where logcosh is blind."""

from dataclasses import replace

import numpy as np

from .._passes import Samples
from .._types import Array
from . import pair_search, symmetric
from .densities import REFIT_ROWS, SEARCH_ROWS, rough_information, shape_significance
from .scores import fit_scores
from .state import Problem, Solution
from .subsamples import Recombined, about

STRONG = 1.0
"""Information above which logcosh needs no second look. It has 0.5 on a Laplace source, 1.4 on a uniform."""
CLEARLY = 8.0
WEAK = 0.25
SUBSTANTIAL = 0.1
"""Logcosh is blind where its information is WEAK, and a fitted score's SUBSTANTIAL and CLEARLY greater."""
CLEAR_GAIN = 0.05
"""In nats. On real data nearly every pair offers less, and following those would take seconds."""
INVOLVED = 0.05
"""The share of a component's variance that must come from such sources for it to be turned."""


def information(bend: Array, dg: Array) -> Array:
    """The inverse of logcosh's asymptotic variance, bend^2 / (E[g^2] - E[y g]^2), using g^2 = 1 - g'."""
    return bend**2 / np.maximum(1 - dg - (dg - bend) ** 2, 1e-12)


def rescue(problem: Problem, solution: Solution) -> Solution:
    """fun="auto": turn the components that logcosh is blind to among themselves, by their fitted scores."""
    known = information(solution.bend, solution.dg)
    if not problem.may_go_on(solution.n_iter) or known.min() > STRONG:
        return solution
    few = about(problem.samples, SEARCH_ROWS)
    some = about(problem.samples, REFIT_ROWS) if solution.gaussian.any() else few
    missed = (rough_information(some, solution.w) > CLEARLY / 2 * known) & (known <= STRONG)
    if not missed.any():
        return solution
    # One Gaussian component is fixed by the others; several stay arbitrary unless rescued.
    if solution.gaussian.sum() == 1:
        solution = replace(solution, significance=np.where(missed, np.inf, solution.significance))
    block, rows = _blind_block(problem, few, solution, missed)
    if len(block) < 2:
        return solution

    n_iter = solution.n_iter
    for samples in few, problem.samples:
        table, within = fit_scores(samples, rows).table, Recombined(samples, rows)
        fitting = Problem(within, table, problem.tol, problem.max_iter - n_iter, problem.monitor)
        found = symmetric.converge(fitting, np.eye(len(rows)))
        rows, n_iter = found.w @ rows, n_iter + found.n_iter
        if not problem.may_go_on(n_iter):
            break
    w, unsettled = solution.w.copy(), solution.unsettled.copy()
    w[block], unsettled[block] = rows, found.unsettled | (samples is not problem.samples)
    return Solution(w, unsettled, shape_significance(problem.samples, w), n_iter, variant="rescued")


def _blind_block(problem: Problem, few: Samples, solution: Solution, missed: Array) -> tuple[Array, Array]:
    """The components that hold sources to which logcosh is blind, and a start for separating them."""
    w = solution.w
    searched = pair_search.search(few, w, missed, CLEAR_GAIN)
    changed = searched[missed | (searched != w).any(axis=1)]
    # Judged on all rows: in a short stretch of a real recording, anything may look remarkable.
    point = problem.at(changed)
    known, fitted = information(point.bend, point.dg), fit_scores(problem.samples, changed).information
    blind = changed[(known < WEAK) & (fitted > np.maximum(CLEARLY * known, SUBSTANTIAL))]
    if not len(blind):
        return np.empty(0, int), blind
    block = np.flatnonzero((((blind @ w.T) ** 2).sum(axis=0) > INVOLVED) | solution.gaussian)
    return block, pair_search.search(few, w[block], np.ones(len(block), bool))
