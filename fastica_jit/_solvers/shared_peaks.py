"""Heavy-tailed sources that peak in the same row.

That one row can correlate them strongly, and no rotation of white data has correlated components: the
lesser peak is cancelled by mixing in the greater source. That source's other extremes show the leak.
"""

from dataclasses import replace

import numpy as np

from .._linalg import unit_rows
from .._passes import Extremes, Projected, Projection, Samples
from .._types import Array
from .state import Solution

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
CAUTION = 10.0
"""Nats of evidence per unit of median size: large ordinary rows mean lighter tails than Cauchy's."""


def unmix(samples: Samples, solution: Solution) -> Solution:
    """The solution with such leaks taken out."""
    w, n = solution.w, samples.n
    if samples.reach < DOMINANT * n or len(w) < 2 or solution.unsettled.any():
        return solution
    if not (some := samples.scatter(max(1, n // ORDINARY_ROWS))):
        return solution
    ordinary = some.reduce(Extremes(some.n)).rows @ w.T
    centre = np.median(ordinary, axis=0)  # the mean follows the peaks
    ordinary = ordinary - centre
    spread = np.median(np.abs(ordinary), axis=0) + 1e-6
    in_spreads = Projection(centre @ np.linalg.inv(w).T, w / spread[:, None])
    sizes = samples.reduce(Projected(in_spreads, Extremes(MOST_WITNESSES * len(w)))).rows
    y, sizes = sizes * spread, np.abs(sizes)
    dominated = np.flatnonzero((y**2).max(axis=0) > DOMINANT * n)
    second, first = np.sort(sizes, axis=1)[:, -2:].T
    owners = np.where(first > 2 * second, sizes.argmax(axis=1), -1)
    if np.mean(owners >= 0) < INDEPENDENT:
        return solution

    mixing = np.eye(len(solution.w))
    for source in dominated.tolist():
        if len(own := y[owners == source]) < FEWEST_WITNESSES:
            continue
        witnesses = own[np.argsort(-np.abs(own[:, source]))[:MOST_WITNESSES]]
        leaks = _leaks(source, witnesses, ordinary, spread)
        mixing[:, source] += leaks * (np.abs(leaks) > LEAST_LEAK)
    if np.count_nonzero(mixing) == len(mixing):
        return solution
    w = unit_rows(np.linalg.solve(mixing, solution.w))
    return replace(solution, w=w, variant=f"{solution.variant} oblique".strip())


def _leaks(source: int, witnesses: Array, ordinary: Array, spread: Array) -> Array:
    """How much of `source` is in each component: the most probable slope under Cauchy noise, or 0.

    The likelihood has a narrow optimum through each far row, so those are the slopes to try.
    """
    y = np.vstack([witnesses, ordinary])
    x, slopes = y[:, [source]], np.vstack([np.zeros(len(spread)), witnesses / witnesses[:, [source]]])
    slopes[:, source] = slopes[np.abs(slopes) > MOST_LEAK] = 0
    squares = spread**2 + (y - slopes[:, None] * x) ** 2
    far, near = (part.sum(axis=1) for part in np.split(np.log(squares), [len(witnesses)], axis=1))
    # Ordinary rows carry the leaks of other sources too, so they may only speak against a slope.
    # Each optimum counts by its height times its width, and the peak's own is very narrow.
    losses = far + np.maximum(near, near[0]) + np.log((x**2 / squares).sum(axis=1)) / 2
    best = np.take_along_axis(slopes, losses.argmin(axis=0)[None], axis=0)[0]
    return best * (losses[0] - losses.min(axis=0) > CAUTION * spread)
