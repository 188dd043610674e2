"""A quasi-Newton method for losses that are sums over components. It needs half the passes of L-BFGS.

Each step minimises a quadratic model, plus a penalty on the fourth power of how far each component moves.
The model may curve downwards, which leads off the plateaus where real data spends most of its passes. The
penalty stands in for a trust region: it holds back the few components that would leap, and not the others.
"""

import math
from typing import Any

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import largest, single
from .._core.types import Array
from . import lazy, quadratic
from .curvature import Model, excess_times, off_diagonal
from .descent import LBFGS, MEMORY, MOST_TRIALS, Slope, lbfgs, shortened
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


@record
class Partitioned:
    loss: Any
    """A `Loss` with `blocks`, a `model_at` each point, the w that is `stepped` to, and the `dual` of a w:
    the transpose of its inverse."""
    fallback: LBFGS
    secants: Array
    trust: Array
    penalty: float
    anchor: Point
    """Each component, where it was last evaluated."""

    def advance(self, point: Point, here: Slope) -> tuple[Point, float]:
        loss = self.loss
        if self.penalty > MOST_PENALTY or largest(point.dg) > SHARP:
            return self.fallback.advance(point, here)
        if not point.is_predicted:
            self.anchor = point
        model = loss.model_at(point)
        longest = loss.longest_step
        for n_failures in range(MOST_TRIALS):
            step, size = shortened(self._minimum(model, here.gradient), longest)
            trial, anchor, rows = lazy.evaluate(
                loss, model, self.secants, self.anchor, loss.stepped(point, step)
            )
            there = loss.slope(trial)
            rise = here.rise_to(there, step)
            if math.isfinite(rise):
                self._learn(model, _halfway(point.w, trial.w), anchor, rows)
            if rise <= 0:
                relief = AFTER_SUCCESS ** (len(rows) / len(step))  # only those have tested the model
                self.penalty, self.anchor = max(relief * self.penalty, LEAST_PENALTY), anchor
                # The errors of predicted losses cancel over many steps. Those of the gradients would add up.
                return trial, there.loss - here.loss if point.is_predicted or trial.is_predicted else rise
            if n_failures and point.is_predicted:  # the prediction may be to blame
                self.anchor = point = loss.objective.at(point.w, loss.may_be_coarse)
                here = loss.slope(point)
            self.penalty *= AFTER_FAILURE
            longest = size * SHRINKING if n_failures else size
        self.penalty = math.inf
        return self.fallback.advance(point, here)

    def forget(self, components: Array) -> None:
        if self.loss.objective.has_gradient:  # the others have no model
            quadratic.forget(self.secants, self.trust, components)
        self.fallback.forget(components)

    def _minimum(self, model: Model, gradient: Array) -> Array:
        return quadratic.minimize(
            model.own,
            model.shared,
            model.common,
            model.weights,
            model.diagonal,
            model.resting,
            self.secants,
            gradient,
            self.penalty * model.stiffness,
        )

    def _learn(self, model: Model, frame: Array, later: Point, rows: Array) -> None:
        """From the way that those components have come since the anchor."""
        loss, earlier = self.loss, self.anchor
        step, change = _secant(
            earlier.w, earlier.gz, earlier.dg, later.w, later.gz, later.dg, rows, frame, loss.dual(frame)
        )
        step, surprise = _surprise(
            step, change, rows, model.common, loss.blocks.own, loss.signs, model.resting is not None
        )
        least_step = quadratic.least_step(earlier, later)
        quadratic.learn(self.secants, self.trust, rows, step, surprise, least_step)


@control
def partitioned(loss: Any, point: Point) -> Partitioned:
    """Without a true gradient there is no model, and L-BFGS does it all."""
    has_model = loss.objective.has_gradient
    secants, trust = quadratic.no_secants(point.w if has_model else point.w[:0])
    fallback = lbfgs(loss, point.w, quadratic.N_SECANTS if has_model else MEMORY)
    return Partitioned(loss, fallback, secants, trust, FIRST_PENALTY if has_model else math.inf, point)


@formula
def _halfway(w: Array, other: Array) -> Array:
    return single((w + other) / 2)


@formula
def _secant(
    w: Array,
    gz: Array,
    dg: Array,
    new_w: Array,
    new_gz: Array,
    new_dg: Array,
    rows: Array,
    frame: Array,
    dual: Array,
) -> tuple[Array, Array]:
    """Their step in that frame; and the change of E[g(y_i) y_j], less what it is for independent sources."""
    moved = new_w - w
    change = new_gz - gz - (dg + new_dg)[:, None] / 2 * moved
    return single(moved[rows]) @ dual.T, single(change[rows]) @ frame.T


@formula
def _surprise(
    step: Array, change: Array, rows: Array, common: Array, own: Array, signs: Array, is_rotation: bool
) -> tuple[Array, Array]:
    """The step, and what the measured blocks leave of the change unexplained."""
    step = off_diagonal(step, rows, is_rotation).copy()
    surprise = single(signs[rows, None]) * (change - excess_times(step, common, own[rows]))
    return step, off_diagonal(surprise, rows, is_rotation)
