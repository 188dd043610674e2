"""A quasi-Newton search for losses that are sums over components. It needs half the passes of L-BFGS.

Each step minimises a quadratic model, plus a penalty on the fourth power of how far each component moves.
The model may curve downwards, which leads off the plateaus where real data spends most of its passes. The
penalty stands in for a trust region: it holds back the few components that would leap, and not the others.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.types import Array
from .._kernels.quadratic import Hessian, Iterate, minimize, minimize_alone, multiply_rows, precondition
from .._kernels.secants import MEMORY, Secants, learn
from .descent import MOST_TRIALS, Loss, Slope
from .lbfgs import LBFGS
from .loudness import Excess
from .objective import Objective
from .solution import Point

FIRST_CAUTION, LEAST_CAUTION = 2.0, 0.01
"""The penalty's weight, in typical curvatures. The floor lets a few failures restore it."""
MOST_CAUTION = 1000.0
"""A loss that needs more is too rough for the model. L-BFGS then takes over."""
SHARP = 30.0
"""It does so at once from this E[g']: a score that is fitted to a narrow peak is rough at any length."""
AFTER_FAILURE, AFTER_SUCCESS = 2.0, 0.9
"""The factors by which the penalty changes. A gain that falls short of the model's is a success too: where
the model errs at every length, shortening such steps would only end in a crawl."""
SHRINKING = 0.3
"""If even a model that has learnt from a failed step fails, the steps get shorter by this factor."""
LEAST_STEP, LEAST_COARSE_STEP = 1e-6, 3e-4
"""Over a shorter step, a component's gradient changes by less than its rounding."""


class Model(NamedTuple):
    """What the passes tell of the curvature at one point."""

    hessian: Hessian
    excess: Excess
    stiffness: float
    """A typical curvature, which sets the scale of the penalty."""

    def precondition(self, gradient: Array) -> Array:
        """About the Newton step's negative."""
        step = np.empty(gradient.shape)
        precondition(self.hessian, np.zeros(len(step)), np.ascontiguousarray(gradient), step)
        return step


class Partitioned:
    def __init__(self, loss: Loss[Point], model_at: Callable[[Point], Model], objective: Objective) -> None:
        self.loss, self._model_at = loss, model_at
        k = objective.samples.width
        self._runtime = objective.samples.runtime
        self._spans = self._runtime.split_products(k, k * k)
        self._secants = Secants.none(k)
        self._n_secants = 0
        self._caution = FIRST_CAUTION
        self._lbfgs = LBFGS(loss, lambda point, gradient: model_at(point).precondition(gradient))

    def advance(self, point: Point, here: Slope) -> tuple[Point, float]:
        if self._caution > MOST_CAUTION or point.dg.max() > SHARP:
            return self._lbfgs.advance(point, here)
        loss = self.loss
        model = self._model_at(point)
        longest = loss.longest_step
        for n_failures in range(MOST_TRIALS):
            step = self._minimize(model, here.gradient, longest)
            trial = loss.move(point, step)
            rise = here.rise_to(loss.slope(trial), step)
            if math.isfinite(rise):
                self._learn(model, point, step, trial)
            if rise <= 0:
                self._caution = max(AFTER_SUCCESS * self._caution, LEAST_CAUTION)
                return trial, rise
            self._caution *= AFTER_FAILURE
            longest = np.abs(step).max() * (SHRINKING if n_failures else 1)
        self._caution = math.inf
        return self._lbfgs.advance(point, here)

    def forget(self, components: Array) -> None:
        self._secants.forget(components)
        self._lbfgs.forget(components)

    def _minimize(self, model: Model, gradient: Array, longest: float) -> Array:
        weight = self._caution * model.stiffness
        iterate = Iterate.at_zero(gradient)
        if len(self._spans) == 1:
            minimize_alone(model.hessian, self._secants, iterate, weight)
        else:
            minimize(model.hessian, self._secants, iterate, weight, self._multiply_on_threads)
        return iterate.step * np.float32(longest / max(float(np.abs(iterate.step).max()), longest))

    def _multiply_on_threads(self, hessian: Hessian, secants: Secants, iterate: Iterate, *_: int) -> None:
        self._runtime.each(
            lambda rows: multiply_rows(hessian, secants, iterate, rows.start, rows.stop), self._spans
        )

    def _learn(self, model: Model, point: Point, step: Array, trial: Point) -> None:
        surprise = point.change_to(trial)
        surprise -= model.excess.times(step)
        surprise *= self.loss.signs[:, None]
        if model.hessian.is_rotation:
            np.fill_diagonal(surprise, 0)  # no step goes that way
        least_step = LEAST_COARSE_STEP if point.is_coarse or trial.is_coarse else LEAST_STEP
        learn(self._secants, self._n_secants % MEMORY, step, surprise, least_step)
        self._n_secants += 1
