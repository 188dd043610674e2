"""The course of the in-memory methods, which search each pair's angle for the least dependence."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core import checks
from ..._core.recording import Recording
from ..._core.types import Array, Components
from ..._prepare.prepared import Prepared
from ..._prepare.preparing import prepare
from ..._runtime.runtime import SCRATCH_PER_NUMBER
from ..._solvers import pairs as pair_search
from ..._solvers.densities import SEARCH_ROWS, shape_significance
from ..._solvers.driver import Driver, Step
from ..._solvers.solution import Solution, look_gaussian
from ..._solvers.stages import rough_fastica
from ..._solvers.subsamples import about
from .pairs import disjoint_pairs, rotate_pairs

Dependence = Callable[[Array, Array], Array]
"""Takes a pair of components (2, n) and some angles, and gives a cost for each angle."""

COARSE_ANGLES = 16
SEARCHES_BEFORE_RESTING = 2
"""Sweeps after which Gaussian-looking components rest among themselves."""
BYTES_PER_POINT = 32
"""For each component: the white rows, the points that are made of them, and copies on the way."""


class Limits(NamedTuple):
    method: str
    rows: int
    components: int
    n_points: Callable[[int], int]
    """For so many rows."""
    numbers_per_point: int
    """What judging one pair works on."""


def prepare_in_memory(
    recording: Recording, n_components: Components, screen: bool, limits: Limits
) -> tuple[Prepared, Array]:
    """The prepared data, and its white rows as columns (k, n)."""
    advice = 'Use fastica(X, fun="adaptive"), which is as accurate and has no limit.'
    checks.within_limit(
        limits.method, "rows, since it works in memory", recording.n_rows, limits.rows, advice
    )
    prepared = prepare(recording, n_components, screen)
    k = len(prepared.axes.matrix)
    checks.within_limit(limits.method, "components", k, limits.components, advice)
    per_point = BYTES_PER_POINT * k + SCRATCH_PER_NUMBER * limits.numbers_per_point
    n_bytes = limits.n_points(recording.n_rows) * per_point
    recording.runtime.budget.reserve(n_bytes, f"{limits.method}, which works in memory,")
    return prepared.within_budget(), np.ascontiguousarray(prepared.white(np.arange(recording.n_rows)).T)


def sweep_pairs(
    prepared: Prepared,
    points: Array,
    dependence: Dependence,
    generator: np.random.Generator,
    driver: Driver,
    limits: Limits,
) -> Solution:
    """The rotation under which each pair of the `points` (k, m) has the least `dependence`."""
    samples = prepared.samples
    k = len(points)
    rough = rough_fastica(samples, prepared.axes.random_start(generator))
    w = pair_search.search(about(samples, SEARCH_ROWS), rough.w, np.ones(k, bool))
    angle_error = 0.5 / samples.n**0.5

    def best_angle(pair: Array) -> list[float]:
        plane = w[pair].astype(points.dtype) @ points
        return [_minimize(functools.partial(dependence, plane), angle_error / 4)]

    def steps() -> Iterator[Step]:
        is_moving = np.ones(k, bool)
        for n_sweeps in itertools.count(1):
            largest = np.zeros(k)
            is_resting = (
                look_gaussian(shape_significance(samples, w))
                if n_sweeps > SEARCHES_BEFORE_RESTING
                else np.zeros(k, bool)
            )
            for pairs in disjoint_pairs(k):
                pairs = pairs[is_moving[pairs].any(axis=1) & ~is_resting[pairs].all(axis=1)]
                if len(pairs):
                    numbers = limits.numbers_per_point * points.shape[1]
                    angles = np.array(samples.runtime.fold(best_angle, list(pairs), operator.add, numbers))
                    rotate_pairs(w, pairs, angles)
                    largest[pairs] = np.maximum(largest[pairs], np.abs(angles)[:, None])
            # The cost is rough at the finest scale, so the threshold rises until the turns end.
            # A single pair is at its best after one sweep.
            still = angle_error * n_sweeps if k > 2 else np.pi / 2
            is_moving = largest > still
            yield Step(w, 1 - np.cos(largest), resolution=1 - np.cos(min(still, np.pi / 2)))

    solution = driver.run(steps())
    return replace(solution, significance=shape_significance(samples, solution.w))


def _minimize(cost: Callable[[Array], Array], resolution: float) -> float:
    """The best of a coarse grid over a quarter turn, refined by halving the spacing around it."""
    spacing = np.pi / 2 / COARSE_ANGLES
    angles = spacing * np.arange(-COARSE_ANGLES // 2, COARSE_ANGLES // 2)
    costs = cost(angles)
    while spacing > resolution:
        spacing /= 2
        nearby = angles[costs.argmin()] + np.array([-spacing, spacing])
        angles = np.r_[angles, nearby]
        costs = np.r_[costs, cost(nearby)]
    return angles[costs.argmin()]


def rotated(pair: Array, angle: float) -> Array:
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine, sine], [-sine, cosine]], pair.dtype) @ pair
