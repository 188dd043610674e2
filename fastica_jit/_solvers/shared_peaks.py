"""Heavy-tailed sources that peak in the same row.

That one row can correlate them strongly, and no rotation of white data has correlated components: the
lesser peak is cancelled by mixing in the greater source. That source's other extremes show the leak.
"""

from dataclasses import replace

import numpy as np

from .._core.linalg import right_inverse, unit_rows
from .._core.request import Projected, Projection
from .._core.row_requests import Extremes
from .._core.samples import Samples
from .._core.types import Array
from .solution import OBLIQUE, Solution

LEAST_SPREAD = 1e-6
OWNED = 2
"""A row belongs to a source that is so many times larger there than any other."""
DOMINANT = 0.25
"""The share of a source's variance that one row must hold."""
ORDINARY_ROWS = 256
INDEPENDENT = 0.5
"""The share of the extremes that must each belong to one source. Those of dependent sources do not."""
FEWEST_WITNESSES = 5
MOST_WITNESSES = 100
LEAST_LEAK = 0.1
"""A smaller correlation costs under 1% of the variance, which is not worth giving up whiteness for."""
MOST_LEAK = 10.0
"""Steeper slopes are the other component's leak into this one, seen from the wrong side."""
EVIDENCE = 10.0
"""Nats of evidence per unit of median size: large ordinary rows mean lighter tails than Cauchy's."""


def unmix(samples: Samples, solution: Solution) -> Solution:
    """The solution with such leaks taken out."""
    w, n = solution.w, samples.n
    if samples.largest_square < DOMINANT * n or len(w) < 2 or solution.unsettled.any():
        return solution
    if not (some := samples.scatter(max(1, n // ORDINARY_ROWS))):
        return solution
    ordinary = some.reduce(Extremes(some.n)).rows @ w.T
    centre = np.median(ordinary, axis=0)  # the mean follows the peaks
    ordinary = ordinary - centre
    spread = np.median(np.abs(ordinary), axis=0) + LEAST_SPREAD
    in_spreads = Projection(centre @ right_inverse(w).T, w / spread[:, None])
    n_extremes = min(MOST_WITNESSES * len(w), max(samples.runtime.task_numbers // len(w), MOST_WITNESSES))
    extremes = samples.reduce(Projected(in_spreads, Extremes(n_extremes))).rows
    y = extremes * spread
    sizes = np.abs(extremes)
    second, first = np.sort(sizes, axis=1)[:, -2:].T
    owners = np.where(first > OWNED * second, sizes.argmax(axis=1), -1)
    if np.mean(owners >= 0) < INDEPENDENT:
        return solution

    mixing = np.eye(len(w))
    for source in np.flatnonzero((y**2).max(axis=0) > DOMINANT * n).tolist():
        own = y[owners == source]
        if len(own) < FEWEST_WITNESSES:
            continue
        witnesses = own[np.argsort(-np.abs(own[:, source]))[:MOST_WITNESSES]]
        leaks = _leaks(source, witnesses, ordinary, spread)
        mixing[:, source] += leaks * (np.abs(leaks) > LEAST_LEAK)
    if np.count_nonzero(mixing) == len(mixing):
        return solution
    w = unit_rows(np.linalg.solve(mixing, w))
    return replace(solution, w=w, refinements=solution.refinements | OBLIQUE)


def _leaks(source: int, witnesses: Array, ordinary: Array, spread: Array) -> Array:
    """How much of `source` is in each component: the most probable slope under Cauchy noise, or 0.

    The likelihood has a narrow optimum through each far row, so those are the slopes to try.
    """
    y = np.vstack([witnesses, ordinary])
    x = y[:, [source]]
    slopes = np.vstack([np.zeros(len(spread)), witnesses / witnesses[:, [source]]])
    slopes[:, source] = 0
    slopes[np.abs(slopes) > MOST_LEAK] = 0
    terms = []
    for slope in slopes:
        squares = spread**2 + (y - slope * x) ** 2
        far, near = np.split(np.log(squares), [len(witnesses)])
        terms.append((far.sum(axis=0), near.sum(axis=0), (x**2 / squares).sum(axis=0)))
    far, near, sharpness = np.stack(terms, axis=1)
    # Ordinary rows carry the leaks of other sources too, so they may only speak against a slope.
    # Each optimum counts by its height times its width, and the peak's own is very narrow.
    losses = far + np.maximum(near, near[0]) + np.log(sharpness) / 2
    best = np.take_along_axis(slopes, losses.argmin(axis=0)[None], axis=0)[0]
    return best * (losses[0] - losses.min(axis=0) > EVIDENCE * spread)
