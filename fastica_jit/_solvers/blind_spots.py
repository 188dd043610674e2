"""fun="auto": a second look at the sources that logcosh is blind to, such as on-off, count and skewed ones.

Its information about a source is compared with all there is, which a fitted score function would use.
"""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._contrasts import Skew
from .._core.linalg import count, flags, identity, lead_with, polar, product, take, turns, with_rows
from .._core.samples import Samples
from .._core.types import Array, Scalar
from . import pairs
from .adaptive import refit
from .densities import (
    CELLS,
    CHANCE_INFORMATION,
    CHANCE_SKEWNESS,
    REFIT_ROWS,
    SEARCH_ROWS,
    entropies,
    informations,
    shape_significance,
    smoother,
)
from .driver import Run, SilentDriver
from .objective import Objective, newton_update
from .rotation import descend
from .scores import fisher_information
from .solution import RESCUED, Solution, look_gaussian, starting_at
from .subsamples import about

LEAST_VARIANCE = 1e-12
STRONG = 1.0
"""Information above which logcosh needs no second look. It has 0.5 on a Laplace source, 1.4 on a uniform."""
DISCRETE = 5.0
"""The information in a smoothed histogram that has separate peaks. It cannot pass 16."""
CLEARLY, SUBSTANTIAL = 8.0, 0.03
"""Logcosh is blind where a fitted score's information > max(CLEARLY * its own, SUBSTANTIAL)."""
CLEAR_GAIN = 0.05
"""In nats. On real data nearly every pair offers less, and following those would take seconds."""
CHANCE_GAIN = 10.0
"""In nats, over all rows: what rotating a pair gains by fitting their noise."""
INVOLVED = 0.05
"""The share of a component's variance that must come from such sources for it to be rotated."""
SKEW_STEPS, SKEW_TOL = 20, 1e-4
"""Skewed sources take about ten steps, from any start."""
CRAWLING = 1.01
"""Dependent ones never settle. Once most are skewed, a step must raise their strength by this factor."""


@control
def rescue(objective: Objective, solution: Solution, driver: SilentDriver) -> Solution:
    """Rotate the components that hold such sources among themselves, by their fitted scores."""
    if not driver.may_go_on:
        return solution
    driver.look_again_at(solution)
    samples, w, gaussian = objective.samples, solution.w, solution.gaussian
    n_gaussian = count(gaussian)
    is_short = samples.n < 4 * SEARCH_ROWS  # then copying some rows costs more than reading all
    n_rows = REFIT_ROWS if n_gaussian or is_short else SEARCH_ROWS
    some = about(samples, n_rows)
    by_density, by_skewness = informations(some.histogram(w, CELLS), some.n)
    missed, weak, shows_shape = _may_be_missed(
        solution.kappa, solution.dg, by_density, by_skewness, some.n, gaussian
    )
    if not count(missed) and n_gaussian < 2:
        return solution
    if n_gaussian == 1 and shows_shape:  # it is fixed by the others; several stay arbitrary unless rescued
        solution.significance = shape_significance(samples, w)

    candidates = _with_skewed(some, w, weak)
    if candidates is w and not count(missed):
        return solution
    few = some if n_rows == SEARCH_ROWS else about(samples, SEARCH_ROWS)
    blind = _blind_sources(objective, few, w, candidates, missed)
    block = _involved(blind, w, gaussian)
    involved = take(w, block)
    if not len(blind) or len(involved) < 2:
        return solution
    start = pairs.search(few, lead_with(blind, involved), flags(involved, True), CHANCE_GAIN / few.n)
    if _entropy_gain(some, involved, start) < -len(involved) * CHANCE_GAIN / some.n:
        return solution  # the sources are dependent, and what these gain the others lose

    return refit_block(samples, some, 1, solution, block, start, driver)


@control
def refit_block(
    samples: Samples,
    some: Samples,
    n_refits: int,
    solution: Solution,
    block: Array,
    start: Array,
    driver: SilentDriver,
) -> Solution:
    """The solution, with that block of its components refitted from `start`."""
    found = refit(_WithinSpan(block), some, n_refits, samples, start, driver)
    rescued = starting_at(with_rows(solution.w, block, found.w))
    rescued.unsettled = with_rows(solution.unsettled, block, found.unsettled)
    rescued.significance = shape_significance(samples, rescued.w)
    rescued.refinements, rescued.gains_noise = RESCUED, solution.gains_noise or found.gains_noise
    return rescued


def logcosh_information(kappa: Array, dg: Array) -> Array:
    """The inverse of its asymptotic variance, kappa^2 / (E[g^2] - E[y g]^2), using g^2 = 1 - g'."""
    return kappa**2 / np.maximum(1 - dg - (dg - kappa) ** 2, LEAST_VARIANCE)


def _may_mislead(known: Array, by_density: Array) -> Array:
    """Logcosh can be precise about a discrete source, and yet prefer an even mixture of two."""
    return (known <= STRONG) | (by_density > DISCRETE)


@formula
def _may_be_missed(
    kappa: Array, dg: Array, by_density: Array, by_skewness: Array, n: int, gaussian: Array
) -> tuple[Array, Array, Scalar]:
    """The components whose shape holds far more information than logcosh uses; those that it knows little
    of; and whether a Gaussian-looking one is among the first."""
    known = logcosh_information(kappa, dg)
    in_shape = np.maximum(by_density - CHANCE_INFORMATION / n, by_skewness - CHANCE_SKEWNESS / n)
    missed = (_may_mislead(known, by_density) & (in_shape > CLEARLY / 2 * known)).copy()
    return missed, known <= STRONG, (missed & gaussian).any()


@control
def _with_skewed(samples: Samples, w: Array, weak: Array) -> Array:
    """w, with the `weak` components rotated to skewed directions if that makes them more independent.

    No even contrast can see those.
    """
    if count(weak) < 2:
        return w
    span = take(w, weak)
    objective, rotation = Objective(samples.recombined(span), Skew()), identity(span)
    strength = 0.0
    for _ in range(SKEW_STEPS):
        point = objective.at(rotation)
        rotation = polar(newton_update(point.gz, point.dg, point.w))
        is_skewed, has_settled, strength = _skewed(rotation, point.w, point.significance, strength)
        if has_settled:
            break
    if not count(is_skewed):
        return w
    rotated = lead_with(product(take(rotation, is_skewed), span), span)
    return with_rows(w, weak, rotated) if _entropy_gain(samples, span, rotated) > 0 else w


@formula
def _skewed(
    w: Array, earlier: Array, significance: Array, earlier_strength: float
) -> tuple[Array, Scalar, float]:
    """The components that are so beyond chance, whether to stop, and the sum of the squared significances.

    Only those components can settle, and until there is one, none has.
    """
    is_skewed, strength = ~look_gaussian(significance), np.vecdot(significance, significance)
    have_settled = is_skewed.any() & (turns(w, earlier) * is_skewed <= SKEW_TOL).all()
    are_crawling = (2 * is_skewed.sum() > is_skewed.size) & (strength < CRAWLING * earlier_strength)
    return is_skewed, have_settled | are_crawling, strength


@control
def _entropy_gain(samples: Samples, w: Array, rotated: Array) -> float:
    kernel = smoother(samples.n)
    return _fall(entropies(samples, w, kernel), entropies(samples, rotated, kernel))


@formula
def _fall(before: Array, after: Array) -> float:
    return (before - after).sum()


@control
def _blind_sources(objective: Objective, few: Samples, w: Array, candidates: Array, missed: Array) -> Array:
    """The sources to which logcosh is blind, found by rotating pairs of the `candidates`."""
    suspects = _involved(take(w, missed), candidates, flags(w, False))
    changed = _changed(pairs.search(few, candidates, suspects, CLEAR_GAIN), w, suspects)
    if not len(changed):
        return changed
    # Judged on all rows: in a short stretch of a real recording, anything may look remarkable.
    point = objective.at(changed)
    by_density, _ = informations(few.histogram(changed, CELLS), few.n)
    return _blind(changed, point.kappa, point.dg, by_density, fisher_information(objective.samples, changed))


@formula
def _involved(sources: Array, w: Array, also: Array) -> Array:
    """Which components of w hold some of the sources, or are among those that `also` count."""
    return (((sources @ w.T) ** 2).sum(axis=0) > INVOLVED) | also


@formula
def _changed(searched: Array, w: Array, suspects: Array) -> Array:
    is_new = ((searched @ w.T) ** 2).max(axis=1) < 1 - INVOLVED
    return searched[suspects | is_new]


@formula
def _blind(w: Array, kappa: Array, dg: Array, by_density: Array, fitted: Array) -> Array:
    known = logcosh_information(kappa, dg)
    return w[_may_mislead(known, by_density) & (fitted > np.maximum(CLEARLY * known, SUBSTANTIAL))]


@record
class _WithinSpan:
    block: Array

    def improve(self, objective: Objective, w: Array, run: Run) -> Solution:
        """Only downhill: a fitted score is so rough that plain steps leap out of the right valley."""
        run.driver.confine(self.block, w)
        within = objective.on(objective.samples.recombined(w))
        found = descend(within, within.at(identity(w)), run, 0, only_downhill=True)
        found.w = product(found.w, w)
        return found
