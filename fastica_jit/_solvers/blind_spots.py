"""fun="auto": a second look at the sources that logcosh is blind to, such as on-off, count and skewed ones.

Its information about a source is compared with all there is, which a fitted score function would use.
"""

from dataclasses import replace

import numpy as np

from .._core.linalg import lead_with
from .._core.samples import Recombined, Samples
from .._core.types import Array
from . import pair_search, skewed
from .adaptive import Run, refit
from .densities import REFIT_ROWS, SEARCH_ROWS, Shape, entropies, shape_significance
from .descent import descent
from .driver import Driver
from .objective import Objective
from .rotation import Downhill
from .scores import fit_scores
from .solution import Solution
from .subsamples import about

RESCUED = "rescued"
LEAST_VARIANCE = 1e-12
STRONG = 1.0
"""Information above which logcosh needs no second look. It has 0.5 on a Laplace source, 1.4 on a uniform."""
DISCRETE = 5.0
"""The information in a smoothed histogram that has separate peaks. It cannot pass 16."""
CLEARLY = 8.0
SUBSTANTIAL = 0.03
"""Logcosh is blind where a fitted score's information is SUBSTANTIAL, and CLEARLY greater than its own."""
CLEAR_GAIN = 0.05
"""In nats. On real data nearly every pair offers less, and following those would take seconds."""
CHANCE_GAIN = 10.0
"""In nats, over all rows: what turning a pair gains by fitting their noise."""
INVOLVED = 0.05
"""The share of a component's variance that must come from such sources for it to be turned."""


def information(bend: Array, dg: Array) -> Array:
    """The inverse of logcosh's asymptotic variance, bend^2 / (E[g^2] - E[y g]^2), using g^2 = 1 - g'."""
    return bend**2 / np.maximum(1 - dg - (dg - bend) ** 2, LEAST_VARIANCE)


def may_be_missed(known: Array, shape: Shape) -> Array:
    """The components whose shape holds far more information than the `known`, which logcosh uses."""
    return _may_mislead(known, shape) & (np.maximum(*shape.beyond_chance()) > CLEARLY / 2 * known)


def rescue(objective: Objective, solution: Solution, driver: Driver) -> Solution:
    """Turn the components that hold such sources among themselves, by their fitted scores."""
    if not driver.may_go_on:
        return solution
    samples, w, gaussian = objective.samples, solution.w, solution.gaussian
    known = information(solution.bend, solution.dg)
    is_short = samples.n < 4 * SEARCH_ROWS  # then copying some rows costs more than reading all
    n_rows = REFIT_ROWS if gaussian.any() or is_short else SEARCH_ROWS
    some = about(samples, n_rows)
    missed = may_be_missed(known, Shape.of(some, w))
    if not missed.any() and gaussian.sum() < 2:
        return solution
    # One Gaussian component is fixed by the others; several stay arbitrary unless rescued.
    if gaussian.sum() == 1 and missed[gaussian].all():
        solution = replace(solution, significance=shape_significance(samples, w))

    few = some if n_rows == SEARCH_ROWS else about(samples, SEARCH_ROWS)
    candidates = _with_skewed(some, w, known <= STRONG)
    blind = _blind_sources(objective, few, w, candidates, missed)
    is_involved = ((blind @ w.T) ** 2).sum(axis=0) > INVOLVED
    block = np.flatnonzero(is_involved | gaussian)
    if not len(blind) or len(block) < 2:
        return solution
    start = pair_search.search(
        few, lead_with(blind, w[block]), np.ones(len(block), bool), CHANCE_GAIN / few.n
    )
    if entropies(some, start).sum() > entropies(some, w[block]).sum() + len(block) * CHANCE_GAIN / some.n:
        return solution  # the sources are dependent, and what these gain the others lose

    w = w.copy()
    unsettled = solution.unsettled.copy()
    found = refit([some], samples, start, _turn_within_span, driver)
    w[block], unsettled[block] = found.w, found.unsettled
    gains_noise = solution.gains_noise or found.gains_noise
    significance = shape_significance(samples, w)
    return Solution(w, unsettled, significance, refinements=(RESCUED,), gains_noise=gains_noise)


def _with_skewed(samples: Samples, w: Array, weak: Array) -> Array:
    """w, with the `weak` components turned to skewed directions if that makes them more independent."""
    if weak.sum() < 2:
        return w
    turned = w.copy()
    turned[weak] = lead_with(skewed.directions(samples, w[weak]), w[weak])
    return min(w, turned, key=lambda each: entropies(samples, each[weak]).sum())


def _blind_sources(objective: Objective, few: Samples, w: Array, candidates: Array, missed: Array) -> Array:
    """The sources to which logcosh is blind, found by turning pairs of the `candidates`."""
    suspects = ((candidates @ w[missed].T) ** 2).sum(axis=1) > INVOLVED
    searched = pair_search.search(few, candidates, suspects, CLEAR_GAIN)
    is_new = ((searched @ w.T) ** 2).max(axis=1) < 1 - INVOLVED
    changed = searched[suspects | is_new]
    if not len(changed):
        return changed
    # Judged on all rows: in a short stretch of a real recording, anything may look remarkable.
    point = objective.at(changed)
    known = information(point.bend, point.dg)
    fitted = fit_scores(objective.samples, changed).information
    may_mislead = _may_mislead(known, Shape.of(few, changed))
    return changed[may_mislead & (fitted > np.maximum(CLEARLY * known, SUBSTANTIAL))]


def _may_mislead(known: Array, shape: Shape) -> Array:
    """Logcosh can be precise about a discrete source, and yet prefer an even mixture of two."""
    return (known <= STRONG) | (shape.by_density > DISCRETE)


def _turn_within_span(objective: Objective, w: Array, run: Run, tol: float) -> Solution:
    """Only downhill: a fitted score is so rough that plain steps leap out of the right valley."""
    within = replace(objective, samples=Recombined(objective.samples, w))
    found = run(descent(Downhill(within, tol).search(), within.at(np.eye(len(w)))))
    return replace(found, w=found.w @ w)
