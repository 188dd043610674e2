"""The loss of symmetric FastICA for fewer components than there are dimensions.

They rotate among themselves, and each may also lean out of their span. A step has the shape of w, so that
nothing of the size of the whole space is ever formed.
"""

import math

import numpy as np

from .._core.linalg import flags, inner_product, polar, squared_lengths
from .._core.types import Array
from .descent import Slope, descent, lbfgs
from .driver import Run, Step
from .objective import Objective, Point
from .rotation import OF_MEAN, STEPS_BEFORE_RESTING, as_if_independent, signs_of, slope_in_planes
from .solution import Solution, count_unsought, look_gaussian


def descend_with_few(objective: Objective, point: Point, run: Run, n_steps: int) -> Solution:
    """From a point that so many steps have led to."""
    return descent(lbfgs(_RotationOfFew(objective, point.w, run, n_steps), point.w), point).until_end_of(run)


class _RotationOfFew:
    signs: Array

    def __init__(self, objective: Objective, w: Array, run: Run, n_steps: int) -> None:
        self.objective, self.run, self.n_steps = objective, run, n_steps
        self.longest_step = objective.contrast.longest_step
        self.sampling_error = objective.sampling_error * math.sqrt(len(w) / w.shape[1])
        self.resting = flags(w, False)
        self.may_be_coarse = False

    def signs_for(self, point: Point) -> Array:
        return signs_of(point.kappa, False)

    def arrive(self, point: Point) -> tuple[Step, Slope]:
        if self.n_steps >= STEPS_BEFORE_RESTING:
            self.resting = look_gaussian(point.significance, count_unsought(point.w))
        self.n_steps += 1
        here = self.slope(point)
        each_turn = np.asarray(squared_lengths(self.precondition(point, here.gradient))) / 2
        mean_square = inner_product(here.gradient, here.gradient) / here.gradient.size
        self.may_be_coarse = self.run.allows_coarse(
            point, mean_square, each_turn.max(), self.objective.samples.n
        )
        return Step(point.w, each_turn, point), here

    def slope(self, point: Point) -> Slope:
        loss, in_planes = slope_in_planes(self.objective.gy(point), point.value, self.signs, self.resting)
        outward = (self.signs * ~self.resting)[:, None] * _parts(point.gz, point.w)[1]
        return Slope(loss, in_planes @ point.w + outward, point.noise)

    def precondition(self, point: Point, gradient: Array) -> Array:
        in_planes, outward = _parts(gradient, point.w)
        curvatures = np.maximum(np.abs(point.kappa), OF_MEAN * np.abs(point.kappa).mean())
        return as_if_independent(in_planes, point.kappa) @ point.w + outward / curvatures[:, None]

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(polar(point.w + step), self.may_be_coarse)


def _parts(vectors: Array, w: Array) -> tuple[Array, Array]:
    """Their coordinates in the span of w, and what lies outside it."""
    coordinates = vectors @ w.conj().T
    return coordinates, vectors - coordinates @ w
