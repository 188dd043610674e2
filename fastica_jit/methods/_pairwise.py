"""The course of the in-memory methods, which search each pair's angle for the least dependence."""

import functools
from collections.abc import Callable

import numpy as np

from .._backends.runtime import Runtime
from .._backends.source import Source
from .._prepare.prepared import Prepared
from .._prepare.stage import prepare
from .._prepare.whitening import Components
from .._solvers import pair_search
from .._solvers.densities import SEARCH_ROWS, shape_significance
from .._solvers.rough import rough_fastica
from .._solvers.state import Solution, look_gaussian
from .._solvers.subsamples import about
from .._types import Array
from ._shared import disjoint_pairs, turn_pairs, within_limit

Dependence = Callable[[Array, Array], Array]
"""Takes a pair of components (2, n) and some angles, and gives a cost for each angle."""

COARSE_ANGLES = 16


def prepare_in_memory(
    source: Source, n_components: Components, screen: bool, method: str, limits: tuple[int, int]
) -> tuple[Prepared, Array]:
    """The prepared data and its white rows as columns (k, n), within the `limits` on n and k."""
    advice = 'Use fastica(X, fun="adaptive"), which is as accurate and has no limit.'
    within_limit(method, "rows, since it works in memory", source.n_rows, limits[0], advice)
    prepared = prepare(source, n_components, screen)
    within_limit(method, "components", len(prepared.axes.matrix), limits[1], advice)
    source.require(24 * source.n_rows * source.width, f"{method}, which works in memory,")
    return prepared, np.ascontiguousarray(prepared.white(np.arange(source.n_rows)).T)


def sweep_pairs(
    prepared: Prepared,
    points: Array,
    dependence: Dependence,
    generator: np.random.Generator,
    max_iter: int,
    runtime: Runtime,
) -> Solution:
    """The rotation under which each pair of the `points` (k, m) has the least `dependence`."""
    samples, k, n_iter = prepared.samples, len(points), 0
    start = rough_fastica(samples, prepared.axes.random_start(generator)).w
    w = pair_search.search(about(samples, SEARCH_ROWS), start, np.ones(k, bool))
    # A pair is looked at again only if one of it has turned by more than the angles' own sampling error.
    still, moving = 0.5 / samples.n**0.5, np.ones(k, bool)

    def best_angle(pair: Array) -> list[float]:
        return [_minimize(functools.partial(dependence, w[pair].astype(points.dtype) @ points), still / 4)]

    while moving.any() and n_iter < max_iter and not runtime.monitor.stopped:
        largest = np.zeros(k)
        resting = look_gaussian(shape_significance(samples, w)) if n_iter >= 2 else np.zeros(k, bool)
        for pairs in disjoint_pairs(k):
            pairs = pairs[moving[pairs].any(axis=1) & ~resting[pairs].all(axis=1)]
            if len(pairs):
                angles = np.array(runtime.fold(best_angle, list(pairs), list.__add__, 8 * points.shape[1]))
                turn_pairs(w, pairs, angles)
                largest[pairs] = np.maximum(largest[pairs], np.abs(angles)[:, None])
        n_iter += 1
        # The cost is rough at the finest scale, so the threshold rises until the turns end.
        moving = (largest > still * n_iter) & (k > 2)
        runtime.monitor.step(w, 1 - np.cos(largest.max()))
    return Solution(w, moving, shape_significance(samples, w), n_iter)


def _minimize(cost: Callable[[Array], Array], resolution: float) -> float:
    """The best of a coarse grid over a quarter turn, refined by halving the spacing around it."""
    spacing = np.pi / 2 / COARSE_ANGLES
    angles = spacing * np.arange(-COARSE_ANGLES // 2, COARSE_ANGLES // 2)
    costs = cost(angles)
    while spacing > resolution:
        spacing /= 2
        nearby = angles[costs.argmin()] + np.array([-spacing, spacing])
        angles, costs = np.r_[angles, nearby], np.r_[costs, cost(nearby)]
    return angles[costs.argmin()]


def turned(pair: Array, angle: float) -> Array:
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine, sine], [-sine, cosine]], pair.dtype) @ pair
