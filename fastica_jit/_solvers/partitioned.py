"""A quasi-Newton method for losses that are sums over components. It needs half the passes of L-BFGS.

Each step minimises a quadratic model, plus a penalty on the fourth power of how far each component moves.
The model may curve downwards, which leads off the plateaus where real data spends most of its passes. The
penalty stands in for a trust region: it holds back the few components that would leap, and not the others.
"""

import math
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import identity, largest
from .._core.types import Array
from . import quadratic
from .descent import LBFGS, MOST_TRIALS, Slope, lbfgs, shortened
from .objective import Point

FIRST_PENALTY, LEAST_PENALTY = 2.0, 0.01
"""Its weight, in typical curvatures. The floor lets a few failures restore it."""
MOST_PENALTY = 1000.0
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


@record
class Model:
    """What the passes tell of the curvature at one point, as `quadratic` takes it."""

    own: Array
    shared: Array
    """Its matrices side by side."""
    weights: Array
    diagonal: Array
    common: Array
    """The blocks' common part, in the point's frame."""
    resting: Array | None
    """For rotations."""
    stiffness: float
    """A typical curvature, which sets the scale of the penalty."""


@record
class Partitioned:
    loss: Any
    """A `Loss` with `blocks`, and a `model_at` each point."""
    fallback: LBFGS
    secants: Array
    trust: Array
    penalty: float
    n_secants: int = 0

    def advance(self, point: Point, here: Slope) -> tuple[Point, float]:
        loss = self.loss
        if self.penalty > MOST_PENALTY or largest(point.dg) > SHARP:
            return self.fallback.advance(point, here)
        model = loss.model_at(point)
        longest = loss.longest_step
        for n_failures in range(MOST_TRIALS):
            step, size = shortened(self._minimum(model, here.gradient), longest)
            trial = loss.move(point, step)
            rise = here.rise_to(loss.slope(trial), step)
            if math.isfinite(rise):
                self._learn(model, point, step, trial)
            if rise <= 0:
                self.penalty = max(AFTER_SUCCESS * self.penalty, LEAST_PENALTY)
                return trial, rise
            self.penalty *= AFTER_FAILURE
            longest = size * SHRINKING if n_failures else size
        self.penalty = math.inf
        return self.fallback.advance(point, here)

    def forget(self, components: Array) -> None:
        quadratic.forget(self.secants, self.trust, components)
        self.fallback.forget(components)

    def _minimum(self, model: Model, gradient: Array) -> Array:
        return quadratic.minimize(
            model.own,
            model.shared,
            model.weights,
            model.diagonal,
            model.resting,
            self.secants,
            gradient,
            self.penalty * model.stiffness,
        )

    def _learn(self, model: Model, point: Point, step: Array, trial: Point) -> None:
        change = _change(point.w, point.gz, point.dg, trial.w, trial.gz, trial.dg)
        surprise = _surprise(
            change, step, model.common, self.loss.blocks.own, self.loss.signs, model.resting is not None
        )
        least_step = LEAST_COARSE_STEP if point.is_coarse or trial.is_coarse else LEAST_STEP
        quadratic.learn(
            self.secants, self.trust, self.n_secants % quadratic.N_SECANTS, step, surprise, least_step
        )
        self.n_secants += 1


@control
def partitioned(loss: Any, w: Array) -> Partitioned:
    """Without a true gradient there is no model, and L-BFGS does it all."""
    has_model = loss.objective.has_gradient
    secants, trust = quadratic.no_secants(w if has_model else w[:0])
    return Partitioned(loss, lbfgs(loss, w), secants, trust, FIRST_PENALTY if has_model else math.inf)


def side_by_side(left: Array, right: Array) -> Array:
    k = left.shape[0]
    both = np.empty_like(left, shape=(k, 2 * k))
    both[:, :k], both[:, k:] = left, right
    return both


@formula
def _change(w: Array, gz: Array, dg: Array, new_w: Array, new_gz: Array, new_dg: Array) -> Array:
    """That of E[g(y_i) y_j] in the frame halfway there, less what it is for independent sources."""
    change = new_gz - gz - (dg + new_dg)[:, None] / 2 * (new_w - w)
    return change.astype(np.float32) @ ((w + new_w) / 2).astype(np.float32).T


@formula
def _surprise(
    change: Array, step: Array, common: Array, own: Array, signs: Array, is_rotation: bool
) -> Array:
    """What the measured blocks leave of it unexplained. No rotation goes along the diagonal."""
    surprise = signs[:, None] * (change - step.astype(np.float32) @ common - own * step)
    return (surprise * (1 - identity(step) * is_rotation)).astype(np.float32)
